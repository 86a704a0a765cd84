"""Several models, judged on the same resamples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.samples import Data, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.labels import Labels
from fastboot._driver.problem import Problem, rows_used
from fastboot._driver.run import Options
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.distribution import Distribution
from fastboot._inference.intervals import tail_of
from fastboot._inference.quantiles import student_quantiles
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._results.base import frozen
from fastboot._results.bootstrap import as_interval
from fastboot._results.validation import ModelComparison
from fastboot._typing import Floats, Seed
from fastboot._validation.estimates import FROM_BOOTSTRAP, METHODS, Estimate
from fastboot._validation.problem import Splits, Validation, chosen_method

_INTERVAL_RESAMPLES = 9999
_FULL_FITS = 1 / 5  # the variance of fits to all the rows, as a share of that of fits to half


def compare_models(
    models: Mapping[Any, Any],
    X: Any,
    y: Any = None,
    *,
    method: str | None = None,
    loss: Any = None,
    n_resamples: float = 200,
    folds: Any = 10,
    scheme: Any = None,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> ModelComparison:
    """Estimate the prediction errors of several models, in every way, on shared resamples.

    Parameters
    ----------
    models : dict
        Names, and for each a model as in `prediction_error`.
    method : str, optional
        The estimate that picks the best model, and that the differences refer to. By default
        ``".632+"``, or ``"k-fold"`` if a model tunes itself; its bootstrap errors are then NaN.
    confidence_level : float, default 0.95
    X, y, loss, n_resamples, folds, scheme, nan_policy, rng, random_state, workers, progress
        As in `prediction_error`.

    Returns
    -------
    ModelComparison

    Notes
    -----
    Leave-one-out is left out, unless it is the `method`, where it would take an estimator more
    fits than `n_resamples`.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> models = {"first": fb.LeastSquares(columns=[0]), "second": fb.LeastSquares(columns=[1])}
    >>> fb.compare_models(models, X, X[:, 1] + X[:, 2], rng=1).best
    'second'
    """
    level = _checks.confidence(confidence_level)
    if not isinstance(models, Mapping) or not models:
        raise TypeError("`models` must be a dict of names and models, with at least one entry.")
    key, execution = draw_key(rng, random_state), Execution.of(workers, progress)
    splits = Splits.read(
        [*models.values()], X, y, scheme, folds, n_resamples, nan_policy, key, execution
    )
    shared = splits.loss(loss)
    if shared.sign < 0:
        raise ValueError(
            f"Models are compared by a loss, such as '1-auc', but {shared.name!r} is a score, in "
            "which higher is better. Pass one less it."
        )
    validations = [Validation(model, shared, splits) for model in splits.models]
    learners, by_row = [each.learner for each in validations], validations[0].by_row
    quick = all(each.engine == "native" for each in learners) or splits.draw.n_units <= splits.count
    method = chosen_method(method, validations)
    runs = ["split-half", "k-fold", ".632+"]
    if method == "leave-one-out" or (quick and by_row):
        runs.insert(2, "leave-one-out")

    def every_estimate(own: Validation) -> dict[str, Estimate]:
        valid = runs[:-1] if own.tunes_itself and method not in FROM_BOOTSTRAP else runs
        return {name: each for run in valid for name, each in own.estimates(run).items()}

    found = list(map(every_estimate, validations))
    errors = {
        name: np.array([each[name].error if name in each else np.nan for each in found])
        for name in METHODS
        if any(name in each for each in found)
    }
    if np.isnan(errors[method]).all():
        raise ValueError(
            f"No model has a {method} error, since no held-out set has a defined loss."
        )
    best = int(np.argmin(np.nan_to_num(errors[method], nan=np.inf)))
    difference = errors[method] - errors[method][best]
    gaps = np.array([each[method].terms - found[best][method].terms for each in found])
    halves = np.array([each["split-half"].of_fits for each in found])
    reach = _reach(gaps, halves - halves[best], by_row, splits, level)
    criteria = np.array([each.criteria() for each in learners]).T
    return ModelComparison(
        names=tuple(models),
        best=list(models)[best],
        method=method,
        loss=shared.name,
        apparent=frozen([each.apparent.mean() for each in validations]),
        monte_carlo_error=frozen([each[method].monte_carlo_error for each in found]),
        difference=frozen(difference),
        confidence_interval=as_interval(difference[:, None] + reach),
        confidence_level=level,
        aic=frozen(criteria[0]),
        aicc=frozen(criteria[1]),
        bic=frozen(criteria[2]),
        r_squared=frozen(criteria[3]),
        _errors=errors,
        _labels=Labels("", tuple(models), library=splits.data.library, rows=rows_used(splits.data)),
    )


def _reach(gaps: Floats, halves: Floats, by_row: bool, splits: Splits, level: float) -> Floats:
    """How far each interval extends on either side of its difference.

    `halves` are the differences in each split into halves. Any of the other models could have come
    out best, so they share the chance of a miss.
    """
    tail = tail_of(level, "two-sided") / max(len(gaps) - 1, 1)
    if not by_row:  # each fit's held-out rows are a resample already
        law = Distribution(gaps)
        return law.quantile(np.array([tail, 1 - tail])) - law.mean
    sample = replace(splits.data.samples[0], variables=(Variable(gaps),))
    problem = Problem(Statistic.of(np.nanmean), Data((sample,), gaps.shape[:1]))
    options = Options(splits.scheme, (None,), _INTERVAL_RESAMPLES, splits.key, splits.execution)
    run = resample(problem, options)
    summary = run.intervals(None).summary(tail, "two-sided")
    spread = np.diff(Distribution(halves).quantile(np.array([0.25, 0.75]))) / 1.349  # robustly
    # Scoring half of the rows adds as much variance as the rows have. The rest is the fits' own.
    of_fits = np.fmax(spread**2 - summary.standard_error[:, None] ** 2, 0)
    of_rows = summary.limits - run.replicates.estimate[:, None]
    reach = np.sqrt(of_rows**2 + _FULL_FITS * of_fits * student_quantiles(tail, np.inf) ** 2)
    return reach * [-1, 1] * np.any(np.nan_to_num(gaps), axis=1, keepdims=True)
