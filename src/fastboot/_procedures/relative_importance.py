"""How much of a regression's R^2 each predictor accounts for."""

from fastboot import _checks
from fastboot._driver.problem import complete_rows
from fastboot._driver.run import Options
from fastboot._regression.importance import bootstrap_shares
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.reading import ResponseLike, read_model_data
from fastboot._regression.tables import PredictorsLike
from fastboot._results.bootstrap import BootstrapResult
from fastboot._schemes.scheme import Scheme
from fastboot._typing import RandomStateLike, Seed, Workers


def relative_importance(
    X: PredictorsLike,
    y: ResponseLike,
    *,
    normalize: bool = False,
    scheme: Scheme | None = None,
    method: str | None = None,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Split the R^2 of a linear model with an intercept among its predictors.

    A predictor's share is the R^2 that it adds, averaged over every order in which the predictors
    could enter (Lindeman, Merenda and Gold 1980). The time doubles with each predictor, and the
    limit is 16. A factor counts as one, up to 48 columns in all.

    Parameters
    ----------
    X, y
        As in `regression`.
    normalize : bool, default False
        Make the shares add up to 1, not to R^2.
    scheme, method, n_resamples, confidence_level, nan_policy, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    BootstrapResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> X = np.random.default_rng(0).normal(size=(5000, 3))
    >>> y = X @ [2, 1, 1]
    >>> fb.relative_importance(X[:, :2], y, n_resamples=999, rng=1).statistic.round(1)
    array([0.7, 0.2])
    """
    level = _checks.confidence(confidence_level)
    options = Options.of(scheme, method, n_resamples, rng, random_state, workers, progress)
    normalize = _checks.flag("normalize", normalize)
    given = read_model_data(X, y, options.scheme.columns)
    data = options.scheme.with_weights(complete_rows(given.data, nan_policy))
    predictors = Predictors.of(data.variables[0], intercept=True)
    if given.encoded:
        terms = given.encoded.terms
    else:
        terms = {term.name: term.names for term in predictors.terms}
    model = Model(predictors, response_name=given.response_name)
    run = bootstrap_shares(data, model, terms, normalize, options)
    return BootstrapResult(run, run.method, level, "two-sided")
