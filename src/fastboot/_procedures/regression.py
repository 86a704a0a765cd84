"""Linear, logistic, Poisson and non-linear regression, with bootstrap intervals and p-values."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.labels import column_names, is_list_of_factors, numbers_by_row
from fastboot._driver.labels import as_text
from fastboot._driver.problem import complete_rows, rows_used
from fastboot._driver.run import Options
from fastboot._procedures.curve import curve_regression
from fastboot._regression.binomial_table import resamples_trials, table_cells
from fastboot._regression.families import FAMILIES, GAUSSIAN
from fastboot._regression.fitted import FittedModel, bootstrap_coefficients
from fastboot._regression.fitter import FITTERS
from fastboot._regression.incidental import ADVICE_ON_SMALL_GROUPS
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.reading import FormulaData, ResponseLike, read_model_data, with_extras
from fastboot._regression.tables import PredictorsLike
from fastboot._results.regression import RegressionResult
from fastboot._schemes.scheme import Scheme
from fastboot._typing import RandomStateLike, RowLabels, Seed, Workers

_EXTRAS_IN_WORDS = {"weights": "weights", "offset": "an offset", "absorb": "absorbed effects"}


def regression(
    X: PredictorsLike,
    y: ResponseLike | None = None,
    *,
    data: FormulaData | None = None,
    intercept: bool = True,
    family: str = "gaussian",
    weights: RowLabels | None = None,
    frequencies: RowLabels | None = None,
    offset: RowLabels | None = None,
    absorb: RowLabels | None = None,
    model: Callable[..., ArrayLike] | None = None,
    start: ArrayLike | None = None,
    scheme: Scheme | None = None,
    method: str | None = None,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> RegressionResult:
    """Fit a linear, logistic or Poisson model, and bootstrap its coefficients.

    Parameters
    ----------
    X : array, Series, DataFrame or formula
        A column for each predictor. A column of text or categories is a factor, with a
        coefficient for each level after the first, in a Categorical's order or else sorted.
        A formula, such as ``"y ~ x * C(g)"``, needs the extra ``formula``.
    y : array, Series or column name
    data : DataFrame or dict, optional
        The data of a formula. It may also come second, in the place of `y`.
    intercept : bool, default True
    family : {"gaussian", "binomial", "poisson"}
        The links are the identity, logit and log. A binomial `y` is 0 and 1, or proportions with
        their numbers of trials as `weights`. By default those trials are then resampled, and the
        interval also allows for overdispersion among the rows.
    weights : array or column name, optional
        Each row's weight in the fit, such as the inverse of its variance. For sampling weights use
        `Survey`, and for counts of equal rows `frequencies`.
    offset : array or column name, optional
        A term whose coefficient is 1, such as the logarithm of an exposure. A formula may also
        have it as ``offset(...)``.
    absorb : labels, column name, or a list of them, optional
        Factors whose fixed effects are fitted but not shown, in least squares.
    model : callable, optional
        A curve ``f(x, *parameters)`` to fit by least squares, as in ``scipy.optimize.curve_fit``.
        Its signature names the parameters. It is quickest if it only uses NumPy's arithmetic.
    start : sequence of float, optional
        For a `model`, the parameters at which the fit starts.
    scheme : optional
        By default rows are resampled (pairs), which assumes only that they are independent. Any
        scheme for rows may be given, such as `Cluster`. `Residual` and `Wild` keep `X` fixed.
    method : str, optional
        As in `bootstrap`. The default for `Residual` is ``"studentized"``. That for `Wild` is
        ``"inverted"``: the null values that its test does not reject. For a `model`, both are
        ``"studentized"``.
    frequencies, n_resamples, confidence_level, nan_policy, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    RegressionResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> low, high = fb.regression(x, 3 * x + noise, rng=1).confidence_interval
    >>> bool(low[1] < 3 < high[1])
    True
    """
    level = _checks.confidence(confidence_level)
    options = Options.of(scheme, method, n_resamples, rng, random_state, workers, progress)
    family = _checks.choice("family", family, FAMILIES)
    if model is not None or start is not None:
        for_linear_predictor = {
            "data": data is not None,
            "intercept": intercept is not True,
            "family": family != GAUSSIAN.name,
            "offset": offset is not None,
            "absorb": absorb is not None,
        }
        if unsuitable := [name for name, is_given in for_linear_predictor.items() if is_given]:
            raise ValueError(
                f"`{unsuitable[0]}` does not apply to a curve: `model` is fitted to `X` and `y` by "
                "least squares, with only the terms that it has itself."
            )
        return curve_regression(
            X, y, model, start, weights, frequencies, nan_policy, options, level
        )
    factors = _as_factors(absorb)
    if factors and not FITTERS[family].is_linear:
        advice = (
            "Give the factor as a predictor." if family == "poisson" else ADVICE_ON_SMALL_GROUPS
        )
        raise ValueError(f"`absorb` is for least squares. {advice}")
    label_columns = [*options.scheme.columns, *column_names(weights, frequencies, offset, *factors)]
    has_y, has_data, has_formula = y is not None, data is not None, isinstance(X, str)
    if has_y == has_data or (has_data and not has_formula):
        raise TypeError("`regression` takes `X` and `y`, or a formula and its `data`.")
    intercept = _checks.flag("intercept", intercept)

    # Read the data. Absorbed effects stand in for an intercept, so factors keep a reference level.
    if isinstance(X, str) and not intercept and not factors:
        X = f"{X} - 1"
    given = read_model_data(X, y if has_y else data, label_columns, allows_offset=True)
    complete = complete_rows(given.data, nan_policy)
    offsets = [] if offset is None else [offset]
    if given.encoded:
        intercept = given.encoded.intercept
        if given.encoded.offset is not None:
            offsets.append(given.encoded.offset)
    in_use, extras = with_extras(complete, weights, offsets, factors)
    predictors = Predictors.of(in_use.variables[0], intercept or bool(factors))
    linear = Model(predictors, FAMILIES[family], extras, options.scheme, given.response_name)
    if not linear.names:
        raise ValueError("The model has no predictor beside the absorbed effects.")

    run, classical_se, imposed_pvalue = bootstrap_coefficients(in_use, linear, options, frequencies)
    about = _describe(
        linear, [] if has_formula else label_columns
    )  # a formula lists its predictors
    if resamples_trials(linear, frequencies) and table_cells(linear, in_use) is not None:
        about += ("The trials are resampled, with an allowance for overdispersion among the rows.",)
    run = replace(run, labels=replace(run.labels, about=about, rows=rows_used(complete)))

    # Keep what predictions, contrasts and joint tests will need.
    row_frequencies = None
    if frequencies is not None:
        row_frequencies = numbers_by_row("frequencies", frequencies, in_use)[0]
    offset_columns = column_names(offset)
    fitted = FittedModel.of(
        in_use,
        linear,
        options,
        scheme=run.conventions.scheme,
        frequencies=row_frequencies,
        formula=given.formula,
        offset_name=offset_columns[0] if offset_columns else None,
    )
    return RegressionResult(run, level, classical_se, imposed_pvalue, fitted)


def _as_factors(absorb: Any) -> list[RowLabels]:
    """The user's `absorb`, in any of its forms, as a list with the labels of each factor."""
    if absorb is None:
        return []
    return list(absorb) if is_list_of_factors(absorb) else [absorb]


def _describe(model: Model, not_predictors: Sequence[Hashable]) -> tuple[str, ...]:
    """The notes that a result prints about its model, and about columns that it left out."""
    notes = []
    if model.extras:
        extras = " and ".join(_EXTRAS_IN_WORDS[role] for role in dict.fromkeys(model.extras))
        notes.append(f"Model: {model.family.title}, with {extras}.")
    elif model.family != GAUSSIAN:
        notes.append(f"Model: {model.family.title}.")
    if not_predictors:
        notes.append(f"Not among the predictors: {as_text(tuple(dict.fromkeys(not_predictors)))}.")
    return tuple(notes)
