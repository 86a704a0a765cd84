"""The models that can be validated, and the loss that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastboot import _checks
from fastboot._data.containers import as_frame, names_of
from fastboot._typing import Array
from fastboot._validation.losses import Loss, loss_for

# The ends of the names of wrappers that hand `X` to their `estimator` as it is.
_PASS_COLUMNS_ON = (
    "SearchCV",
    "ClassifierCV",
    "OneVsRestClassifier",
    "OneVsOneClassifier",
    "ThresholdClassifier",
)


@dataclass(frozen=True, kw_only=True)
class NativeModel:
    """One that the kernel refits."""

    columns: Sequence[Any] | None = None
    intercept: bool = True
    family: ClassVar[str]

    def __post_init__(self) -> None:
        _checks.flag("intercept", self.intercept)
        if self.columns is not None:
            columns = [self.columns] if isinstance(self.columns, str | int) else self.columns
            object.__setattr__(self, "columns", tuple(columns))


class LeastSquares(NativeModel):
    """A linear model for `prediction_error` and `compare_models`, refitted in the kernel.

    Parameters
    ----------
    columns : sequence, optional
        The predictors: names in a frame, or positions in an array. By default all.
    intercept : bool, default True

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.LeastSquares(columns=["dose"], intercept=False)
    LeastSquares(columns=('dose',), intercept=False)
    """

    family = "gaussian"


class Logistic(NativeModel):
    """A logistic regression of two classes, without a penalty, refitted in the kernel.

    Parameters
    ----------
    columns, intercept
        As in `LeastSquares`.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, noise = np.random.default_rng(0).logistic(size=(2, 300))
    >>> result = fb.prediction_error(fb.Logistic(), x, x > noise, loss="auc", rng=1)
    >>> round(result.error, 1)
    0.9
    """

    family = "binomial"


def chosen_loss(given: Any, models: Sequence[Any], y: Array) -> Loss:
    for model in models:
        if isinstance(model, type) or not (
            isinstance(model, NativeModel) or hasattr(model, "get_params")
        ):
            raise TypeError(
                f"Pass `fb.LeastSquares()`, `fb.Logistic()` or a scikit-learn estimator, "
                f"not {repr(model).partition(chr(10))[0]:.80}."
            )
    kinds = set(map(_classifies, models))
    if given is None and len(kinds) > 1:
        raise ValueError("`models` mixes classifiers and regressions; name a `loss` for them all.")
    default = "0/1" if any(kinds) else "squared"
    return loss_for(default if given is None else given, y, any(kinds))


def tunes_itself(model: Any, n_rows: int) -> bool:
    """Whether any step of it chooses a setting by how well it predicts some of its own rows."""
    if isinstance(model, NativeModel):
        return False
    steps = (each for each in model.get_params().values() if hasattr(each, "get_params"))
    for step in [model, *(each for each in steps if not isinstance(each, type))]:
        own = step.get_params(deep=False)
        stops = own.get(
            "early_stopping", "validation_fraction" in own and own.get("n_iter_no_change")
        )
        if stops == "auto":  # as histogram gradient boosting decides it
            stops = n_rows > 10_000
        by_name = type(step).__name__.endswith(("CV", "IC"))
        if stops or by_name or "cv" in own or own.get("probability") is True:
            return True
    return False


def columns_used(model: Any, X: Any) -> Sequence[Any] | None:
    """Names or positions; None if it may use them all. A pipeline's first step may pick some."""
    if isinstance(model, NativeModel):
        return model.columns
    if hasattr(model, "steps"):
        return columns_used(model.steps[0][1], X)
    if type(model).__name__.endswith(_PASS_COLUMNS_ON) and not _varies_columns(model):
        return columns_used(model.estimator, X)
    if type(model).__name__ == "TransformedTargetRegressor":
        return columns_used(model.regressor, X)
    if getattr(model, "remainder", None) != "drop":
        return None
    picks = [e(X) if callable(e) else e for _, step, e in model.transformers if step != "drop"]
    columns = [column for each in picks for column in np.ravel(each).tolist()]
    frame = as_frame(X)
    names = range(np.shape(X)[-1]) if frame is None else names_of(frame)
    # To scikit-learn an integer is a position, even in a frame.
    columns = [names[e] if type(e) is int and -len(names) <= e < len(names) else e for e in columns]
    return columns if all(type(e) in (str, int) and e in names for e in columns) else None


def _varies_columns(search: Any) -> bool:
    grid = getattr(search, "param_grid", None) or getattr(search, "param_distributions", None)
    return any(word in str(grid) for word in ("ColumnTransformer", "transformers", "remainder"))


def _classifies(model: Any) -> bool:
    if isinstance(model, NativeModel):
        return model.family == "binomial"
    from sklearn.base import is_classifier

    return bool(is_classifier(model))
