"""The record of a curve's fits. It has the name of the user's function, but never its code."""

from typing import cast, get_args

from fastboot._callables.curve import Layout
from fastboot._fits.optimiser import Frame
from fastboot._regression.curves.estimates import Fits
from fastboot._regression.curves.fitted import FittedCurve
from fastboot._regression.curves.reading import CurvePredictors
from fastboot._results.storage.fits import predictors_from_record, predictors_to_record
from fastboot._results.storage.record import Plain, Record


def curve_to_record(curve: FittedCurve) -> Plain:
    return {
        "fits": _fits_to_record(curve.fits),
        "predictors": predictors_to_record(curve.predictors.columns),
        "layout": curve.predictors.layout,
        "table": curve.table,
        "fitted_values": curve.fitted_values,
        "function_name": curve.function_name,
    }


def curve_from_record(record: Record) -> FittedCurve:
    columns = predictors_from_record(record.part("predictors"))
    layout = cast(Layout, record.choice("layout", get_args(Layout)))
    table = record.array("table", (None, len(columns.terms)))
    return FittedCurve(
        fits=_fits_from_record(record.part("fits")),
        predictors=CurvePredictors(columns, layout),
        table=table,
        fitted_values=record.array("fitted_values", (len(table),)),
        function=None,
        function_name=record.optional("function_name", str),
    )


def _fits_to_record(fits: Fits) -> Plain:
    jackknives = [{"checksum": key, "points": points} for key, points in fits.jackknives.items()]
    return {
        "parameters": fits.frame.centre,
        "axes": fits.frame.axes,
        "unit": fits.frame.unit,
        "how_called": fits.reason,
        "points": fits.resamples,
        "covariances": fits.covariances,
        "observed_covariance": fits.observed_covariance,
        "jackknives": jackknives,
    }


def _fits_from_record(record: Record) -> Fits:
    parameters = record.array("parameters", (None,))
    p = len(parameters)
    return Fits(
        frame=Frame(parameters, record.array("axes", (p, p)), record.get("unit", float)),
        reason=record.get("how_called", str),
        resamples=record.array("points", (p, None)),
        covariances=record.optional_array("covariances", (p, p, None)),
        observed_covariance=record.optional_array("observed_covariance", (p, p)),
        jackknives={
            part.get("checksum", int): part.array("points", (p, None))
            for part in record.parts("jackknives")
        },
    )
