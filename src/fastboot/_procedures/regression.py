"""Linear, logistic and Poisson regression, with bootstrap intervals and p-values."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.labels import column_names, is_list_of_factors, label_codes, numbers_by_row
from fastboot._data.samples import Data, Variable
from fastboot._data.weights import checked_weights
from fastboot._driver.labels import as_text
from fastboot._driver.problem import complete_rows, rows_used
from fastboot._driver.run import Options
from fastboot._regression.fitted import Fitted, regress
from fastboot._regression.model import FAMILIES, Model
from fastboot._regression.predictors import Predictors, read_model_or_formula
from fastboot._results.regression import RegressionResult
from fastboot._typing import Seed


def regression(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    family: str = "gaussian",
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    absorb: Any = None,
    scheme: Any = None,
    method: str | None = None,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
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
        That of a formula. It may also come second, in the place of `y`.
    intercept : bool, default True
    family : {"gaussian", "binomial", "poisson"}
        With the identity, logit and log link. A binomial `y` is 0 and 1, or shares of `weights`.
    weights : array or column name, optional
        Of each row in the fit, such as the inverse of its variance. For sampling weights use
        `Survey`, and for counts of equal rows `frequencies`.
    offset : array or column name, optional
        A term whose coefficient is 1, such as the logarithm of an exposure.
    absorb : labels, column name, or a list of them, optional
        Factors whose fixed effects are fitted but not shown, in least squares.
    scheme : optional
        By default rows are resampled (pairs), which assumes only that they are independent. Any
        scheme for rows may be given, such as `Cluster`. `Residual` and `Wild` keep `X` fixed.
    method : str, optional
        As in `bootstrap`. The default for `Residual` is ``"studentized"``. That for `Wild` is
        ``"inverted"``: the null values that its test does not reject.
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
    factors = [] if absorb is None else list(absorb) if is_list_of_factors(absorb) else [absorb]
    if factors and family != "gaussian":
        raise ValueError("`absorb` is for least squares. Give the factor as a predictor instead.")
    labels = [*options.scheme.columns, *column_names(weights, frequencies, offset, *factors)]
    if (y is None) == (data is None) or not (data is None or isinstance(X, str)):
        raise TypeError("`regression` takes `X` and `y`, or a formula and its `data`.")
    intercept = _checks.flag("intercept", intercept)
    X = f"{X} - 1" if isinstance(X, str) and not (intercept or factors) else X
    read = read_model_or_formula(X, data if y is None else y, labels)
    complete = complete_rows(read.data, nan_policy)
    data, extras = _with_extras(complete, weights, offset, factors)
    intercept = read.encoded.intercept if read.encoded else intercept
    predictors = Predictors.of(data.variables[0], intercept or bool(factors))
    model = Model(predictors, family, extras, options.scheme, read.response)
    if not model.names:
        raise ValueError("The model has no predictor beside the absorbed effects.")
    run, classical, pvalue = regress(data, model, options, frequencies)
    about = _about(model, [] if read.formula else labels)  # a formula lists its own predictors
    run = replace(run, labels=replace(run.labels, about=about, rows=rows_used(complete)))
    table = None if frequencies is None else numbers_by_row("frequencies", frequencies, data)[0]
    fitted = Fitted.of(
        *(data, model, options, run.conventions.scheme),
        frequencies=table,
        formula=read.formula,
        offset_name=next(iter(column_names(offset)), None),
    )
    return RegressionResult(
        classical,
        pvalue,
        fitted,
        run=run,
        method=run.method,
        confidence_level=level,
        alternative="two-sided",
    )


def _about(model: Model, left_out: list[Any]) -> tuple[str, ...]:
    kinds = {"gaussian": "least squares", "binomial": "logistic", "poisson": "Poisson"}
    words = {"weights": "weights", "offset": "an offset", "absorb": "absorbed effects"}
    extras = " and ".join(words[each] for each in dict.fromkeys(model.extras))
    about = []
    if extras or model.family != "gaussian":
        about.append(f"Model: {kinds[model.family]}{f', with {extras}' * bool(extras)}.")
    if left_out:
        about.append(f"Not among the predictors: {as_text(tuple(dict.fromkeys(left_out)))}.")
    return tuple(about)


def _with_extras(
    data: Data, weights: Any, offset: Any, factors: list[Any]
) -> tuple[Data, tuple[str, ...]]:
    """With a variable for each, and without the rows whose weight is 0."""
    advice = "For several factors, pass a list of names or of arrays."
    extras: list[Any] = [("absorb", label_codes("absorb", e, data, advice)[0]) for e in factors]
    if offset is not None:
        extras.append(("offset", numbers_by_row("offset", offset, data)[0]))
        if n_odd := np.count_nonzero(~np.isfinite(extras[-1][1])):
            raise ValueError(f"`offset` has {n_odd:,} missing or infinite value(s).")
    if weights is not None:
        extras.append(("weights", checked_weights("weights", weights, data)[0]))
    (sample,), more = data.samples, tuple(Variable(values, 0) for _, values in extras)
    data = data.of([replace(sample, variables=sample.variables + more)])
    if weights is not None and not extras[-1][1].all():
        data = data.subset([np.flatnonzero(extras[-1][1])])
    return data, tuple(kind for kind, _ in extras)
