"""Regression of every kind, with bootstrap intervals and p-values."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.labels import column_names, is_list_of_factors, numbers_by_row
from fastboot._driver.labels import Labels, as_text
from fastboot._driver.problem import complete_rows, rows_used
from fastboot._driver.run import Options
from fastboot._procedures.curve import curve_regression, refuse_for_curve
from fastboot._regression.absorbed_groups import (
    groups_to_resample_whole,
    without_uninformative_groups,
)
from fastboot._regression.binomial_table import resamples_trials, table_cells
from fastboot._regression.families import BINOMIAL, COX, FAMILIES, GAUSSIAN
from fastboot._regression.fitted import FittedModel, bootstrap_coefficients
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.reading import (
    FormulaData,
    ResponseLike,
    read_model_data,
    with_events,
    with_extras,
)
from fastboot._regression.responses import ManyResponses
from fastboot._regression.tables import PredictorsLike
from fastboot._results.regression import RegressionResult
from fastboot._results.responses import MultipleResponseResult
from fastboot._schemes.groups import Cluster
from fastboot._schemes.scheme import Scheme
from fastboot._typing import RandomStateLike, RowLabels, Seed, Workers

_EXTRAS_IN_WORDS = {"absorb": "absorbed effects", "offset": "an offset", "weights": "weights"}


def regression(
    X: PredictorsLike,
    y: ResponseLike | None = None,
    *,
    data: FormulaData | None = None,
    intercept: bool = True,
    family: str = "gaussian",
    event: RowLabels | None = None,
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
) -> RegressionResult | Any:  # so that a type checker lets the usual result's methods pass
    """Fit a linear, logistic, Poisson, Cox or non-linear model, and bootstrap its coefficients.

    Parameters
    ----------
    X : array, Series, DataFrame or formula
        A column for each predictor. A column of text or categories is a factor, with a
        coefficient for each level after the first, in a Categorical's order or else sorted.
        A formula, such as ``"y ~ x * C(g)"``, needs the extra ``formula``.
    y : array, Series or column name
        The response. Under `Permutation`, it may be a matrix or a frame with a column for each of
        many responses, or a list of their names.
    data : DataFrame or dict, optional
        The data of a formula. It may also come second, in the place of `y`.
    intercept : bool, default True
        Whether to fit a constant term.
    family : {"gaussian", "binomial", "poisson", "cox"}
        The links are the identity, logit and log. A binomial `y` is 0 and 1, or proportions with
        their numbers of trials as `weights`. By default those trials are then resampled, and the
        interval also allows for overdispersion among the rows. Under ``"cox"``, `y` is a time, the
        coefficients are log hazard ratios, and ties are treated by Efron's rule.
    event : array or column name, optional
        For a Cox model: 1 where the time is that of an event, and 0 where it is censored.
    weights : array or column name, optional
        Each row's weight in the fit, such as the inverse of its variance. For sampling weights use
        `Survey`, and for counts of equal rows `frequencies`.
    offset : array or column name, optional
        A term whose coefficient is 1, such as the logarithm of an exposure. A formula may also
        have it as ``offset(...)``.
    absorb : labels, column name, or a list of them, optional
        Factors whose fixed effects are fitted but not shown. In a Cox model they are strata. A
        logistic fit takes one factor, and is conditional on it. Outside least squares, groups that
        carry no information are dropped, and small groups are by default resampled whole.
    model : callable, optional
        A curve ``f(x, *parameters)`` to fit by least squares, as in ``scipy.optimize.curve_fit``.
        Its signature names the parameters. It is quickest if it only uses NumPy's arithmetic.
    start : sequence of float, optional
        For a `model`, the parameters at which the fit starts.
    scheme : optional
        By default rows are resampled (pairs), which assumes only that they are independent. Any
        scheme for rows may be given, such as `Cluster`. `Residual`, `Wild` and `Permutation` keep
        `X` fixed.
    method : str, optional
        As in `bootstrap`. The default for `Residual` is ``"studentized"``. That for `Wild` and
        `Permutation` is ``"inverted"``: the null values that the test does not reject. For a
        `model`, it is always ``"studentized"`` under those.
    frequencies, n_resamples, confidence_level, nan_policy, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    RegressionResult
        Or for a matrix of responses, a `MultipleResponseResult`.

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
        refuse_for_curve(intercept, family, data=data, event=event, offset=offset, absorb=absorb)
        if options.scheme.permutes_residuals:
            raise ValueError("`Permutation` is for linear models. For a `model`, use `Residual`.")
        return curve_regression(
            X, y, model, start, weights, frequencies, nan_policy, options, level
        )
    factors = _as_factors(absorb)
    if (family == COX.name) != (event is not None):
        raise ValueError("`family='cox'` and `event` go together: it says which times are events.")
    if family == BINOMIAL.name and len(factors) > 1:
        raise ValueError(
            "A logistic fit can absorb only one factor. Give any other as a predictor."
        )
    by_row = event, weights, frequencies, offset, *factors
    label_columns = [*options.scheme.columns, *column_names(*by_row)]
    has_y, has_data, has_formula = y is not None, data is not None, isinstance(X, str)
    if has_y == has_data or (has_data and not has_formula):
        raise TypeError("`regression` takes `X` and `y`, or a formula and its `data`.")
    intercept = _checks.flag("intercept", intercept)

    # Read the data. A baseline stands in for an intercept, so factors keep a reference level.
    has_baseline = bool(factors) or family == COX.name
    if isinstance(X, str) and not intercept and not has_baseline:
        X = f"{X} - 1"
    given = read_model_data(
        X,
        y if has_y else data,
        label_columns,
        allows_offset=True,
        allows_matrix=options.scheme.permutes_residuals,
    )
    complete = complete_rows(
        given.data if event is None else with_events(given.data, event), nan_policy
    )
    offsets = [] if offset is None else [offset]
    if given.encoded:
        intercept = given.encoded.intercept
        if given.encoded.offset is not None:
            offsets.append(given.encoded.offset)
    in_use, extras = with_extras(complete, weights, offsets, factors)
    extras = extras if event is None else ("event", *extras)
    predictors = Predictors.of(in_use.variables[0], intercept or has_baseline)
    linear = Model(predictors, FAMILIES[family], extras, options.scheme, given.response_name)
    if not linear.names:
        baseline = "the absorbed effects" if factors else "the baseline hazard"
        raise ValueError(f"The model has no predictor beside {baseline}.")
    if in_use.variables[1].values.ndim > 1:
        if family != GAUSSIAN.name or factors or frequencies is not None or method is not None:
            raise ValueError(
                "A matrix of responses is fitted by least squares, and takes no `family`, "
                "`absorb`, `frequencies` or `method`."
            )
        fits = ManyResponses.of(linear, in_use, options, given.response_names)
        about = _describe(linear, [] if has_formula else label_columns)
        labels = Labels(
            "coefficient",
            linear.names,
            given.response_names,
            in_use.library,
            rows=rows_used(complete),
            about=about,
        )
        entries = np.arange(fits.coefficients.size).reshape(fits.coefficients.shape)
        return MultipleResponseResult(fits, entries, labels, given.formula)
    n_complete = in_use.sizes[0]
    in_use, n_groups_dropped = without_uninformative_groups(linear, in_use, frequencies)
    whole = groups_to_resample_whole(linear, in_use, factors)
    if whole is not None and scheme is None and frequencies is None:
        options = options._replace(scheme=Cluster(whole))
        linear = replace(linear, scheme=options.scheme)

    run, classical_se, imposed_pvalue = bootstrap_coefficients(in_use, linear, options, frequencies)
    # A formula lists its own predictors.
    about = _describe(linear, [] if has_formula else label_columns)
    if resamples_trials(linear, frequencies) and table_cells(linear, in_use) is not None:
        about += ("The trials are resampled, with an allowance for overdispersion among the rows.",)
    if n_rows_dropped := n_complete - in_use.sizes[0]:
        about += (
            f"Dropped: {n_groups_dropped:,} absorbed group(s) and {n_rows_dropped:,} row(s) in "
            "all, which carry no information.",
        )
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
        n_groups_dropped=n_groups_dropped,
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
    title, in_words = model.family.title, _EXTRAS_IN_WORDS
    if model.family == COX:
        in_words = in_words | {"absorb": "strata"}
    elif model.family == BINOMIAL and "absorb" in model.extras:
        title = "conditional logistic"
    if extras := [words for role, words in in_words.items() if role in model.extras]:
        notes.append(f"Model: {title}, with {' and '.join(extras)}.")
    elif model.family != GAUSSIAN:
        notes.append(f"Model: {title}.")
    if not_predictors:
        notes.append(f"Not among the predictors: {as_text(tuple(dict.fromkeys(not_predictors)))}.")
    return tuple(notes)
