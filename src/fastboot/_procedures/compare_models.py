"""Several models, judged on the same resamples."""

from collections.abc import Mapping
from typing import Any

from fastboot import _checks
from fastboot._driver.labels import Labels
from fastboot._driver.problem import rows_used
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._regression.reading import ResponseLike
from fastboot._regression.tables import PredictorsLike
from fastboot._results.base import frozen
from fastboot._results.interval import as_interval
from fastboot._results.validation import ModelComparison
from fastboot._schemes.scheme import Scheme
from fastboot._typing import RandomStateLike, RowLabels, Seed, Workers
from fastboot._validation.comparison import compare
from fastboot._validation.estimators import ModelLike
from fastboot._validation.reading import LossLike
from fastboot._validation.splits import Splits
from fastboot._validation.validation import Validation, choose_method


def compare_models(
    models: Mapping[Any, ModelLike],
    X: PredictorsLike,
    y: ResponseLike | None = None,
    *,
    event: RowLabels | None = None,
    method: str | None = None,
    loss: LossLike | None = None,
    n_resamples: float = 200,
    folds: int | RowLabels = 10,
    scheme: Scheme | None = None,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    errors: str = "raise",
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> ModelComparison:
    """Estimate and compare the prediction errors of several models, on shared resamples.

    Parameters
    ----------
    models : dict
        Names, and for each a model as in `prediction_error`.
    method : str, optional
        The estimate that picks the best model, and that the differences refer to. By default
        ``".632+"``, or ``"k-fold"`` if a model tunes itself; its bootstrap errors are then NaN.
    loss : name, scorer, Metric or callable, optional
        One loss or score, as in `prediction_error`. By a score, such as ``"roc_auc"`` or
        ``"neg_log_loss"``, the best model has the highest value, and no difference is positive.
    confidence_level : float, default 0.95
        The level of the intervals for the differences.
    X, y, event, n_resamples, folds, scheme
        As in `prediction_error`.
    nan_policy, errors, rng, random_state, workers, progress
        As in `prediction_error`.

    Returns
    -------
    ModelComparison

    Notes
    -----
    Unless it is the `method`, leave-one-out is skipped if it would take an estimator more fits than
    `n_resamples`, or if the loss scores a whole set.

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
    splits = Splits.read(
        list(models.values()),
        X,
        y,
        event=event,
        scheme=scheme,
        folds=folds,
        n_resamples=n_resamples,
        nan_policy=nan_policy,
        key=draw_key(rng, random_state),
        execution=Execution.of(workers, progress),
        failures=Failures(errors),
    )
    validations = [Validation(model, loss, splits) for model in splits.models]
    method = choose_method(method, validations)
    comparison = compare(validations, splits, method, level)
    criteria = [validation.learner.criteria() for validation in validations]
    names, shared_loss = tuple(models), validations[0].loss
    apparent = [shared_loss.sign * validation.apparent.mean() for validation in validations]
    direction = "Higher is better." if shared_loss.sign < 0 else "Lower is better."
    data = splits.data
    return ModelComparison(
        names=names,
        best=names[comparison.best],
        method=method,
        loss=shared_loss.name,
        apparent=frozen(apparent),
        monte_carlo_error=frozen(comparison.monte_carlo_error),
        difference=frozen(comparison.difference),
        confidence_interval=as_interval(comparison.limits),
        confidence_level=level,
        aic=frozen([model.aic for model in criteria]),
        aicc=frozen([model.aicc for model in criteria]),
        bic=frozen([model.bic for model in criteria]),
        r_squared=frozen([model.r_squared for model in criteria]),
        _errors=comparison.errors,
        _labels=Labels(
            "",
            names,
            library=data.library,
            rows=rows_used(data),
            about=(direction,),
            first_error=splits.failures.first,
        ),
    )
