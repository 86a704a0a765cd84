"""How well a model will predict new data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._driver.problem import rows_used
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._regression.reading import ResponseLike
from fastboot._regression.tables import PredictorsLike
from fastboot._results.validation import PredictionErrorResult, PredictionErrors
from fastboot._schemes.scheme import Scheme
from fastboot._typing import RandomStateLike, RowLabels, Seed, Workers
from fastboot._validation.estimates import BOOTSTRAP_METHODS
from fastboot._validation.estimators import ModelLike
from fastboot._validation.reading import LossLike
from fastboot._validation.splits import Splits
from fastboot._validation.validation import Validation, choose_method

_DEFAULT_FOLDS = 10  # as in the signature, where an editor should show the number


def prediction_error(
    model: ModelLike,
    X: PredictorsLike,
    y: ResponseLike | None = None,
    *,
    event: RowLabels | None = None,
    method: str | None = None,
    loss: LossLike | Sequence[LossLike] | Mapping[str, LossLike] | None = None,
    n_resamples: float = 200,
    folds: int | RowLabels = 10,
    scheme: Scheme | None = None,
    nan_policy: str = "propagate",
    errors: str = "raise",
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> PredictionErrorResult | PredictionErrors:
    """Estimate a model's loss on new data, by refitting it on resamples or folds.

    Parameters
    ----------
    model : LeastSquares, Logistic, Cox, formula, or a scikit-learn estimator or pipeline
        An estimator is cloned for each fit, and is left as it is. A formula is fitted by least
        squares to the data `X`.
    X, y, event
        As in `regression`. An estimator receives `X` as it was given.
    method : {".632+", ".632", "out-of-bag", "optimism", "k-fold", "leave-one-out", "split-half"}
        The default, ``".632+"``, has a low variance, and stays accurate when the model overfits,
        where ``".632"`` and ``"optimism"`` are too low. The rest hold rows out, and so are a little
        too high. A model that tunes itself, such as a grid search, gets ``"k-fold"``.
    loss : name, scorer, Metric or callable, or a list or dict of them, optional
        ``"squared"``, ``"absolute"``, ``"0/1"``, ``"brier"``, ``"log"`` or ``"1-auc"``; or a score,
        ``"auc"`` or the calibration ``"slope"``, which overfitting lowers.
        By default ``"0/1"`` for a classifier, and else ``"squared"``. A Cox model has the
        score ``"concordance"``.
        A scikit-learn scorer, or its name, keeps the sign that ``cross_val_score`` shows: higher is
        better, and ``"neg_log_loss"`` is negative.
        A callable takes ``(y, predicted)``, and returns a loss for each row or one for them all.
        If it could take either a classifier's labels or its probabilities, declare which with
        `Metric`. A dict's keys name its losses.
    n_resamples : int, default 200
        The number of fits. K-fold is repeated on new folds to make up about as many.
    folds : int, array or column name, default 10
        For ``"k-fold"``: how many, or the fold of each row.
    scheme : Cluster or Stratified, optional
        Keep clusters whole, or strata in proportion, in resamples and in folds.
    nan_policy : {"propagate", "omit", "raise"}
        By default, missing predictors go to an estimator, and any other missing value is an error.
    errors : {"raise", "undefined"}, default "raise"
        What to do if an estimator or a loss raises an error on a resample or fold: end the run, or
        leave that fit out and show the first error. An error on all the data always ends the run.
    rng, random_state, workers, progress
        As in `bootstrap`. An estimator is refitted in parallel only if you pass `workers`.

    Returns
    -------
    PredictionErrorResult
        Or for a list or dict of losses, `PredictionErrors`.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> X = np.random.default_rng(0).normal(size=(40, 11))
    >>> result = fb.prediction_error(fb.LeastSquares(), X[:, 1:], X[:, 0], rng=1)
    >>> bool(result.error > 1.5 * result.apparent)
    True
    """
    splits = Splits.read(
        [model],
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
    (model,) = splits.models
    validations = [Validation(model, given, splits) for given in _listed(loss)]
    method = choose_method(method, validations)
    has_default_folds = isinstance(folds, int) and folds == _DEFAULT_FOLDS
    if method != "k-fold" and not has_default_folds:
        raise ValueError(
            "`folds` needs `method='k-fold'`. To keep groups whole, pass `fb.Cluster`."
        )
    own_names = [validation.loss.name for validation in validations]
    names = _distinct(list(map(str, loss)) if isinstance(loss, Mapping) else own_names)
    results = tuple(
        _result(validation, method, name)
        for validation, name in zip(validations, names, strict=True)
    )
    return PredictionErrors(results) if isinstance(loss, list | tuple | Mapping) else results[0]


def _listed(loss: Any) -> list[LossLike | None]:
    """The user's `loss`, in any of its forms, as a list. An empty one is left to be refused."""
    if isinstance(loss, Mapping) and loss:
        return list(loss.values())
    return list(loss) if isinstance(loss, list | tuple) and loss else [loss]


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with its position in the list after each one that occurs more than once."""
    return [f"{name} {i}" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def _result(validation: Validation, method: str, loss_name: str) -> PredictionErrorResult:
    """Run one validation. A score was negated to make it a loss, and gets its sign back here."""
    estimates = validation.estimates(method)
    sign, data = validation.loss.sign, validation.splits.data
    return PredictionErrorResult(
        method=method,
        loss=loss_name,
        _is_score=sign < 0,
        apparent=sign * float(np.mean(validation.apparent)),
        no_information=sign * validation.no_information if method in BOOTSTRAP_METHODS else None,
        n_undefined=validation.n_undefined,
        engine=validation.learner.engine,
        _estimates={
            name: (sign * float(estimate.error), float(estimate.monte_carlo_error))
            for name, estimate in estimates.items()
        },
        _labels=Labels(
            "",
            tuple(estimates),
            library=data.library,
            rows=rows_used(data),
            first_error=validation.splits.failures.first,
        ),
    )
