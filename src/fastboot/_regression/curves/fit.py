"""Fits a curve to the data as given, and finds its tangent model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy

from fastboot._callables.curve import Curve
from fastboot._data.samples import Data, Variable
from fastboot._fits.frames import NoMinimum, count_pilots, frame_near, pilot_weights
from fastboot._fits.objectives import LeastSquares, central_differences
from fastboot._fits.optimiser import CENTRAL_STEP, Frame
from fastboot._regression.model import Model, count_observations
from fastboot._regression.predictors import Predictors, Term
from fastboot._typing import Floats
from fastboot._warn import silenced

_MOST_EVALUATIONS = 1000  # of the curve, for each parameter
_CONVERGED = (1, 2, 3, 4, 6, 7, 8)  # the codes of `leastsq`; from 6, rounding error stopped it
# Even if the fit is exact, the standard errors count as moving the curve by this proportion of it.
_LEAST_RELATIVE_ERROR = 1e-8


def parameters_as_predictors(names: Sequence[str]) -> Predictors:
    """The predictors of a tangent model, which has a column for each parameter."""
    terms = tuple(Term(position, name) for position, name in enumerate(names))
    return Predictors(terms, intercept=False, columns=tuple(range(len(terms))), by_name=False)


def fit_curve(curve: Curve, start: Floats, model: Model, data: Data) -> Frame:
    """The frame at the least-squares fit, or a ValueError that says why there is none."""
    (sample,), y, names = data.samples, model.response(data), model.names
    if min(len(y), count_observations(sample)) <= len(names):
        raise ValueError(f"{len(names)} parameter(s) need more than {len(y)} row(s).")
    row_weights = np.prod([np.ones(len(y)), *model.extra(data, "weights")], axis=0)
    counts = np.ones(len(y)) if sample.weights is None else sample.weights
    weights = row_weights * counts

    with silenced(), np.errstate(all="ignore"):
        _check_start(curve, start, names)
        # Only this first fit may start far away. It takes the steps that `curve_fit` would.
        parameters, status = scipy.optimize.leastsq(
            lambda trial: (curve.values_or_nan(trial) - y) * np.sqrt(weights),
            start,
            maxfev=_MOST_EVALUATIONS * (len(start) + 1),
        )
        on_data = LeastSquares(curve, y[None], weights[None])
        pilots = pilot_weights(counts, sample.has_frequencies, count_pilots(len(y)))
        on_pilots = replace(on_data, weights=row_weights * pilots)
        least_unit = _LEAST_RELATIVE_ERROR**2 * np.sum(weights * y**2)
        try:
            if status in _CONVERGED:
                return frame_near(parameters, on_data, on_pilots, least_unit)
        except NoMinimum as failure:
            if failure.undetermined:
                flat = ", ".join(names[j] for j in failure.undetermined)
                raise ValueError(
                    f"The fit from `start` stops at {_written_out(names, parameters)}, where the "
                    f"data do not determine {flat}: the curve is the same for other values. Try a "
                    "`start` nearer the data, or a `model` with fewer parameters."
                ) from None
    raise ValueError(
        f"The fit from `start` does not converge; it reached {_written_out(names, parameters)}. "
        "Try a `start` nearer the data. If a parameter runs away, or to the edge of the values "
        "that `model` allows, the data may have no best fit."
    )


def _check_start(curve: Curve, start: Floats, names: Sequence[str]) -> None:
    is_undefined = ~np.isfinite(curve.values(start))
    if is_undefined.any():
        x = ", ".join(f"{value:g}" for value in curve.table[is_undefined][0])
        raise ValueError(
            f"At `start` ({_written_out(names, start)}), `model` is NaN or infinite in "
            f"{np.count_nonzero(is_undefined):,} row(s), such as that where x is {x}."
        )


def _written_out(names: Sequence[str], parameters: Floats) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, parameters, strict=True))


def derivatives(function: Callable[[Floats], Floats], frame: Frame) -> Floats:
    """The Jacobian of a function's k values in the p parameters, at the fit: shape (k, p)."""
    changes = np.concatenate(central_differences(function, frame, frame.centre[:, None]))
    scales = np.abs(frame.axes).max(axis=1)  # so that the parameters' units lose no digits
    along_axes = changes / (2 * CENTRAL_STEP)
    return np.linalg.solve(frame.axes.T / scales, along_axes).T / scales


def tangent_data(curve: Curve, frame: Frame, y: Floats, data: Data) -> Data:
    """The data with the curve's derivatives as predictors, and a response to match."""
    with silenced(), np.errstate(all="ignore"):
        jacobian, residuals = derivatives(curve, frame), y - curve.values(frame.centre)
    (sample,) = data.samples
    tangent = Variable(jacobian, 0), Variable(jacobian @ frame.centre + residuals, 0)
    return data.of([replace(sample, variables=(*tangent, *sample.variables[2:]))])
