"""Bootstraps a curve: its parameters at once, and whatever is asked of it later."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastboot._callables.curve import Curve, CurveFunction, curves_agree
from fastboot._core import ordered_product
from fastboot._data.samples import Data
from fastboot._driver.run import Options, Run
from fastboot._fits.optimiser import Frame
from fastboot._regression.coefficients import Coefficients, Contrasts
from fastboot._regression.curves.estimates import CurveEstimates, Fits
from fastboot._regression.curves.fit import derivatives
from fastboot._regression.curves.reading import CurvePredictors
from fastboot._regression.curves.refits import CurveRefits
from fastboot._regression.fitted import FittedModel, bind_contrasts
from fastboot._regression.model import Model
from fastboot._regression.tables import PredictorsLike
from fastboot._typing import Floats, Indices, RowLabels
from fastboot._warn import silenced

_SAME_FUNCTION = 1e-6  # the proportion by which another version of a solver may change a curve


def bootstrap_parameters(
    curve: Curve,
    frame: Frame,
    y: Floats,
    tangent: tuple[Model, Data],
    options: Options,
    frequencies: RowLabels | None,
) -> tuple[Run, Fits, Floats]:
    """Refit the curve to each resample. Also returns the fits, and the classical errors."""
    model, data = tangent
    linear = bind_contrasts(
        Contrasts(model, np.eye(len(model.names)), model.names), data, options, frequencies
    )
    # A table of frequencies may have been written out, or lost its empty rows.
    rows = np.searchsorted(_given_rows(data), _given_rows(linear.data))
    weights = model.weights(linear.data)
    if weights is None:
        weights = np.ones(len(rows))
    refits = CurveRefits(curve, frame, rows, y[rows], weights)
    if refits.curve.broadcasts:
        fits = Fits(frame, "`model` is called, for many resamples at a time")
    else:
        fits = Fits(frame, "`model` does not broadcast, and is called for one resample at a time")
    run = CurveEstimates(linear, np.transpose, fits, options, refits).run(model.names)
    return run, fits, linear.classical_se


def _given_rows(data: Data) -> Indices:
    (sample,) = data.samples
    return np.arange(sample.n_rows) if sample.rows is None else sample.rows


def importable_name(function: CurveFunction) -> str | None:
    """The module and name under which a function can be found again, if there are any."""
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    return name if _look_up(name) is function else None


def _look_up(name: str) -> CurveFunction | None:
    """Nothing is imported, so that opening a result runs no code."""
    module, _, attribute = name.rpartition(".")
    return vars(sys.modules[module]).get(attribute) if module in sys.modules else None


@dataclass(frozen=True)
class FittedCurve:
    """All that a later question needs, beside the tangent model. No resample is fitted again."""

    fits: Fits
    predictors: CurvePredictors
    table: Floats  # (rows in use, columns)
    fitted_values: Floats  # by which the function is recognised
    function: CurveFunction | None  # None in a stored result
    function_name: str | None  # see `importable_name`

    def bootstrap_contrasts(
        self, tangent: FittedModel, matrix: Floats, names: Sequence[str], method: str | None
    ) -> Run:
        """Bootstrap `matrix @ parameters`, which has a name for each row."""
        options = tangent.options._replace(methods=(method,))
        linear = tangent.evaluator_of(matrix, tuple(names), options)
        outputs = partial(_weighted_sums, matrix)
        return CurveEstimates(linear, outputs, self.fits, options).run(tuple(names))

    def bootstrap_predictions(
        self, tangent: FittedModel, curve: Curve, method: str | None, of_observations: bool
    ) -> Run:
        """Bootstrap the curve's values, or one new response at each of its rows."""
        frame = self.fits.frame
        with silenced(), np.errstate(all="ignore"):
            gradients = derivatives(curve, frame)
        if n_undefined := np.count_nonzero(~np.isfinite(gradients).all(axis=1)):
            raise ValueError(f"`model` is NaN or infinite in {n_undefined:,} row(s) of `X`.")

        def resample_means(linear: Coefficients, options: Options) -> Run:
            return CurveEstimates(linear, curve, self.fits, options).run(None)

        if of_observations:
            offsets = np.zeros(len(gradients))
            return tangent.bootstrap_observations(gradients, offsets, method, resample_means)
        options = tangent.options._replace(methods=(method,))
        return resample_means(tangent.evaluator_of(gradients, None, options), options)

    def curve_at(self, X: PredictorsLike, function: CurveFunction | None) -> Curve:
        """The fitted function at new rows. The user may give it again, as `function`."""
        function = function or self.function
        if function is None and self.function_name:
            function = _look_up(self.function_name)
        if function is None:
            raise ValueError(
                "A stored result does not hold the code of its curve. Pass the same function "
                "again, as in `result.predict(X, model=f)`."
            )
        table, parameters = self.predictors.new_rows(X), self.fits.frame.centre
        with silenced(), np.errstate(all="ignore"):
            curve = self.predictors.curve(function, self.table, parameters)
            if not curves_agree(curve.values(parameters), self.fitted_values, _SAME_FUNCTION):
                raise ValueError(
                    "This is not the curve that was fitted: it now gives other values on the "
                    "data. Pass the same function, as in `result.predict(X, model=f)`."
                )
            curve = curve.at(table)
            curve.values(parameters)  # any error of the function's is raised here, and not hidden
        return curve.broadcasting(parameters)


def _weighted_sums(matrix: Floats, parameters: Floats) -> Floats:
    return ordered_product(matrix, parameters).T
