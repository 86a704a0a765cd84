"""How well a model will predict new data."""

from typing import Any

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._driver.problem import rows_used
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._results.validation import PredictionErrorResult, PredictionErrors
from fastboot._typing import Seed
from fastboot._validation.estimates import FROM_BOOTSTRAP
from fastboot._validation.problem import Splits, Validation, chosen_method


def prediction_error(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    method: str | None = None,
    loss: Any = None,
    n_resamples: float = 200,
    folds: Any = 10,
    scheme: Any = None,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> PredictionErrorResult | PredictionErrors:
    """Estimate a model's loss on new data, by refitting it on resamples or folds.

    Parameters
    ----------
    model : LeastSquares, Logistic, formula, or a scikit-learn estimator or pipeline
        An estimator is cloned for each fit, and is left as it is. A formula is fitted by least
        squares to the data `X`.
    X, y
        As in `regression`. An estimator receives `X` as it was given.
    method : {".632+", ".632", "out-of-bag", "optimism", "k-fold", "leave-one-out", "split-half"}
        The default, ``".632+"``, is steady, and holds up when the model overfits, where ``".632"``
        and ``"optimism"`` are too low. The rest hold rows out, and so are a little too high. A
        model that tunes itself, such as a grid search, gets ``"k-fold"``, and no bootstrap.
    loss : name, callable, or a list of them, optional
        ``"squared"``, ``"absolute"``, ``"0/1"``, ``"brier"``, ``"log"`` or ``"1-auc"``; or a score,
        ``"auc"`` or the calibration ``"slope"``, which overfitting lowers.
        By default ``"0/1"`` for a classifier, and else ``"squared"``. A callable takes
        ``(y, predicted)``, and returns a loss for each row or one for them all. It gets a
        classifier's probabilities if it uses a metric of scores, such as ``log_loss``, or if its
        second parameter is named like ``y_prob`` or ``scores``.
    n_resamples : int, default 200
        The number of fits. K-fold is repeated on new folds to make up about as many.
    folds : int, array or column name, default 10
        For ``"k-fold"``: how many, or the fold of each row.
    scheme : Cluster or Stratified, optional
        Keep clusters whole, or strata in proportion, in resamples and in folds.
    nan_policy : {"propagate", "omit", "raise"}
        By default, missing predictors go to an estimator, and any other gap is an error.
    rng, random_state, workers, progress
        As in `bootstrap`. An estimator is refitted in parallel only if you pass `workers`.

    Returns
    -------
    PredictionErrorResult
        Or for a list of losses, `PredictionErrors`.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> X = np.random.default_rng(0).normal(size=(40, 11))
    >>> result = fb.prediction_error(fb.LeastSquares(), X[:, 1:], X[:, 0], rng=1)
    >>> bool(result.error > 1.5 * result.apparent)
    True
    """
    key, execution = draw_key(rng, random_state), Execution.of(workers, progress)
    splits = Splits.read([model], X, y, scheme, folds, n_resamples, nan_policy, key, execution)
    losses = list(loss) if isinstance(loss, list | tuple) and loss else [loss]
    validations = [Validation(splits.models[0], splits.loss(e), splits) for e in losses]
    method = chosen_method(method, validations)
    if method != "k-fold" and not (isinstance(folds, int) and folds == 10):
        raise ValueError(
            "`folds` needs `method='k-fold'`. To keep groups whole, pass `fb.Cluster`."
        )
    names = [each.loss.name for each in validations]
    names = [f"{e} {i + 1}" if names.count(e) > 1 else e for i, e in enumerate(names)]
    results = tuple(_result(e, method, name) for e, name in zip(validations, names, strict=True))
    return PredictionErrors(results) if isinstance(loss, list | tuple) else results[0]


def _result(validation: Validation, method: str, name: str) -> PredictionErrorResult:
    found, sign, splits = validation.estimates(method), validation.loss.sign, validation.splits
    return PredictionErrorResult(
        method=method,
        loss=name,
        _is_score=sign < 0,
        apparent=sign * float(np.mean(validation.apparent)),
        no_information=sign * validation.no_information if method in FROM_BOOTSTRAP else None,
        n_undefined=validation.n_undefined,
        engine=validation.learner.engine,
        _estimates={
            name: (sign * float(e.error), float(e.monte_carlo_error)) for name, e in found.items()
        },
        _labels=Labels("", tuple(found), library=splits.data.library, rows=rows_used(splits.data)),
    )
