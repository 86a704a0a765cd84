"""Least-squares regression, with bootstrap intervals and p-values."""

from typing import Any

from fastboot import _checks
from fastboot._driver.problem import complete_rows
from fastboot._driver.regression import Fitted, regress
from fastboot._driver.run import Options
from fastboot._models.predictors import Predictors, read_model
from fastboot._results.regression import RegressionResult
from fastboot._typing import Seed


def regression(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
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
    """Fit a linear model by least squares, and bootstrap its coefficients.

    Parameters
    ----------
    X : array, Series or DataFrame
        A column for each predictor. A column of text or categories is a factor, with a
        coefficient for each level after the first, in a Categorical's order or else sorted.
    y : array, Series or column name
    intercept : bool, default True
    scheme : optional
        By default rows are resampled (pairs), which assumes only that they are independent. Any
        scheme for rows may be given, such as `Cluster`. `Residual` and `Wild` keep `X` fixed.
    method : str, optional
        As in `bootstrap`. The default for `Residual` is ``"studentized"``. That for `Wild` is
        ``"inverted"``: the null values that its test does not reject.
    n_resamples, confidence_level, nan_policy, rng, random_state, workers, progress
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
    data = complete_rows(read_model(X, y, options.scheme.columns), nan_policy)
    predictors = Predictors.of(data.variables[0], _checks.flag("intercept", intercept))
    run, classical, pvalue = regress(data, predictors, options)
    fitted = Fitted.of(data, predictors, options, run.rules.scheme)
    return RegressionResult(
        classical,
        pvalue,
        fitted,
        run=run,
        method=run.method,
        confidence_level=level,
        alternative="two-sided",
    )
