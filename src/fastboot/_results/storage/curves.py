"""The record of a curve's fits. It has the name of the user's function, but never its code."""

from typing import cast, get_args

from fastboot._callables.curve import Layout
from fastboot._fits.optimiser import Frame
from fastboot._regression.curves.estimates import Fits
from fastboot._regression.curves.fitted import FittedCurve
from fastboot._regression.curves.reading import CurvePredictors
from fastboot._results.storage.fits import _predictors_to_record, predictors_from_record
from fastboot._results.storage.record import Plain, Record


def curve_to_record(curve: FittedCurve) -> Plain:
    frame = curve.fits.frame
    module, function = curve.function_name or (None, None)
    return {
        "parameters": frame.centre,
        "axes": frame.axes,
        "unit": frame.unit,
        "how_called": curve.fits.reason,
        "refits": curve.fits.arrays,
        "predictors": _predictors_to_record(curve.predictors.columns),
        "layout": curve.predictors.layout,
        "table": curve.table,
        "fitted_values": curve.fitted_values,
        "module": module,
        "function": function,
    }


def curve_from_record(record: Record) -> FittedCurve:
    parameters = record.array("parameters", (None,))
    frame = Frame(parameters, record.array("axes", 2 * parameters.shape), record.get("unit", float))
    columns = predictors_from_record(record.part("predictors"))
    table = record.array("table", (None, len(columns.terms)))
    module = record.optional("module", str)
    return FittedCurve(
        fits=Fits(frame, record.get("how_called", str), record.arrays("refits")),
        predictors=CurvePredictors(
            columns, cast(Layout, record.choice("layout", get_args(Layout)))
        ),
        table=table,
        fitted_values=record.array("fitted_values", (len(table),)),
        function=None,
        function_name=None if module is None else (module, record.get("function", str)),
    )
