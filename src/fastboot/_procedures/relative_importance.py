"""How much of a regression's R^2 each predictor accounts for."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.samples import Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem, complete_rows
from fastboot._driver.run import Options
from fastboot._evaluators.statistic import Statistic
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors, read_model_or_formula
from fastboot._results.bootstrap import BootstrapResult
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin
from fastboot._typing import Seed

MOST_PREDICTORS = 16
MOST_COLUMNS = 48
_LEAST_OWN = 1e-5  # of a column; covariances hold its square


def relative_importance(
    X: Any,
    y: Any,
    *,
    normalize: bool = False,
    scheme: Any = None,
    method: str | None = None,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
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
    read = read_model_or_formula(X, y, options.scheme.columns)
    data = options.scheme.weighing(complete_rows(read.data, nan_policy))
    predictors = Predictors.of(data.variables[0], intercept=True)
    terms = read.encoded.terms if read.encoded else {e.name: e.names for e in predictors.terms}
    edges = np.cumsum([0, *map(len, terms.values())], dtype=np.intp)
    if not 1 <= len(terms) <= MOST_PREDICTORS or edges[-1] > MOST_COLUMNS:
        raise ValueError(
            f"`X` has {len(terms)} predictors in {edges[-1]} columns, but needs 1 to "
            f"{MOST_PREDICTORS} in at most {MOST_COLUMNS}."
        )
    fit = Model(predictors, response=read.response).fit(data.unweighted())
    own = np.abs(np.diag(fit.triangle)) / np.linalg.norm(fit.triangle, axis=0)
    if own.min() < _LEAST_OWN:
        raise ValueError(
            f"{predictors.names[own.argmin()]} is too nearly made up of the other predictors for "
            "shares to be accurate. Centre a variable before taking its powers."
        )
    columns = tuple(map(Variable, np.vstack([fit.columns[1:], fit.response])))
    data = replace(data, samples=(replace(data.samples[0], variables=columns),), lanes=())
    formula = partial(
        formulas.shares_of_r_squared, edges=edges, normalize=_checks.flag("normalize", normalize)
    )
    subject = Statistic.of(Builtin("share", formula, None, of_pairs=True), scheme=options.scheme)
    run = resample(Problem(subject, data), options)
    labels = replace(run.labels, outputs=tuple(terms))
    run = replace(run, labels=labels, form="sum of squares")
    return BootstrapResult(run, run.method, level, "two-sided")
