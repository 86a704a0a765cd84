"""`regression` with a `model`: a curve of the user's, fitted by least squares."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastboot._callables.curve import CurveFunction, parameter_names
from fastboot._data.arrays import as_array, is_real
from fastboot._data.labels import column_names, numbers_by_row
from fastboot._data.weights import with_frequencies
from fastboot._driver.problem import complete_rows, rows_used
from fastboot._driver.run import Options
from fastboot._regression.curves.fit import fit_curve, parameters_as_predictors, tangent_data
from fastboot._regression.curves.fitted import FittedCurve, bootstrap_parameters, importable_name
from fastboot._regression.curves.reading import CurvePredictors, layout_of, with_rows_first
from fastboot._regression.families import GAUSSIAN
from fastboot._regression.fitted import FittedModel
from fastboot._regression.model import MODEL_HAS_MISSING, Model
from fastboot._regression.reading import ResponseLike, read_model_data, with_extras
from fastboot._regression.tables import PredictorsLike
from fastboot._results.curve import CurveResult
from fastboot._typing import Floats, RowLabels
from fastboot._warn import silenced


def refuse_for_curve(intercept: bool, family: str, **others: object) -> None:
    """Refuse the options of a linear predictor. The `others` are None unless they were given."""
    given = [name for name, value in others.items() if value is not None]
    if family != GAUSSIAN.name:
        given.append("family")
    if not intercept:
        given.append("intercept")
    if given:
        raise ValueError(
            f"`{given[0]}` does not apply to a curve: `model` is fitted to `X` and `y` by least "
            "squares, with only the terms that it has itself."
        )


def curve_regression(
    X: PredictorsLike,
    y: ResponseLike | None,
    function: CurveFunction | None,
    start: ArrayLike | None,
    weights: RowLabels | None,
    frequencies: RowLabels | None,
    nan_policy: str,
    options: Options,
    confidence_level: float,
) -> CurveResult:
    """Fit the curve, and bootstrap its parameters."""
    if not callable(function):
        raise TypeError(f"`model` must be a function `f(x, *parameters)`, not {function!r:.60}.")
    if isinstance(X, str) or y is None:
        raise TypeError("A `model` takes `X` and `y`, and not a formula.")
    starting_values = _checked_start(start)
    names = parameter_names(function, len(starting_values))

    # Read the data.
    layout = layout_of(X, None if column_names(y) else as_array(y).size)
    label_columns = [*options.scheme.columns, *column_names(weights, frequencies)]
    given = read_model_data(with_rows_first(X, layout), y, label_columns)
    complete = complete_rows(given.data, nan_policy)
    in_use, extras = with_extras(complete, weights, offsets=[], factors=[])
    predictors = CurvePredictors.of(in_use.variables[0], layout)
    model = Model(
        parameters_as_predictors(names), GAUSSIAN, extras, options.scheme, given.response_name
    )
    table, response = predictors.columns.coded(in_use.variables[0]), model.response(in_use)
    if np.isnan(table).any() or np.isnan(response).any():
        raise ValueError(MODEL_HAS_MISSING)

    # Fit the curve to it, and then to its resamples.
    curve = predictors.curve(function, table, starting_values)
    if frequencies is None:
        weighted, row_frequencies = options.scheme.with_weights(in_use), None
    else:
        weighted = with_frequencies(in_use, frequencies)
        row_frequencies = numbers_by_row("frequencies", frequencies, in_use)[0]
    frame = fit_curve(curve, starting_values, model, weighted)
    linearised = tangent_data(curve, frame, response, in_use)
    run, fits, classical_se = bootstrap_parameters(
        curve, frame, response, (model, linearised), options, frequencies
    )
    about = (f"Model: non-linear least squares{', with weights' if extras else ''}.",)
    run = replace(run, labels=replace(run.labels, about=about, rows=rows_used(complete)))

    # Keep what predictions, contrasts and joint tests will need.
    tangent = FittedModel.of(
        linearised,
        model,
        options,
        scheme=run.conventions.scheme,
        frequencies=row_frequencies,
        formula=None,
        offset_name=None,
    )
    with silenced(), np.errstate(all="ignore"):
        fitted_values = curve.values(frame.centre).copy()
    fitted = FittedCurve(
        fits, predictors, table, fitted_values, function, importable_name(function)
    )
    return CurveResult(run, confidence_level, classical_se, tangent, fitted)


def _checked_start(start: ArrayLike | None) -> Floats:
    if start is None:
        raise TypeError("A `model` needs `start`: a rough value for each of its parameters.")
    values = np.atleast_1d(as_array(start))
    if not (is_real(values) and values.ndim == 1 and values.size and np.isfinite(values).all()):
        raise ValueError(
            f"`start` must list a finite number for each parameter, but it is {start!r:.80}."
        )
    return values.astype(np.float64)
