"""The models that can be validated, and what is known about each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from fastboot import _checks
from fastboot._data.containers import as_frame, names_of

# A model or one of its steps, whose attributes are looked up as they are needed.
SklearnObject = Any

# The ends of the names of wrappers that hand `X` to their `estimator` as it is.
_PASS_COLUMNS_ON = (
    "SearchCV",
    "ClassifierCV",
    "OneVsRestClassifier",
    "OneVsOneClassifier",
    "ThresholdClassifier",
)
_AUTO_STOPPING_ROWS = 10_000  # with more, histogram gradient boosting stops early by default


class Estimator(Protocol):
    """An estimator or pipeline that follows scikit-learn's conventions."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


@dataclass(frozen=True, kw_only=True)
class NativeModel:
    """A model that the kernel refits."""

    columns: Sequence[Hashable] | None = None
    family: ClassVar[str]

    def __post_init__(self) -> None:
        if self.columns is not None:
            is_single = isinstance(self.columns, str | int)
            columns = (self.columns,) if is_single else tuple(self.columns)
            object.__setattr__(self, "columns", columns)


@dataclass(frozen=True, kw_only=True)
class WithIntercept(NativeModel):
    """A native model that may have an intercept."""

    intercept: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.flag("intercept", self.intercept)


class LeastSquares(WithIntercept):
    """A linear model for `prediction_error` and `compare_models`, refitted in the kernel.

    Parameters
    ----------
    columns : sequence, optional
        The predictors: names in a frame, or positions in an array. By default all.
    intercept : bool, default True
        Whether to fit a constant term.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.LeastSquares(columns=["dose"], intercept=False)
    LeastSquares(columns=('dose',), intercept=False)
    """

    family = "gaussian"


class Logistic(WithIntercept):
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


class Cox(NativeModel):
    """A Cox model of censored times, refitted in the kernel. It needs `event`.

    Its loss is ``"concordance"``: Harrell's C of its linear predictor.

    Parameters
    ----------
    columns
        As in `LeastSquares`. The baseline hazard takes the place of an intercept.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, noise = np.random.default_rng(0).gumbel(size=(2, 300))
    >>> time = np.exp(-x - noise)
    >>> result = fb.prediction_error(fb.Cox(), x, np.fmin(time, 1), event=time < 1, rng=1)
    >>> 0.7 < result.error < 0.8
    True
    """

    family = "cox"


ModelLike = NativeModel | Estimator | str  # text is a formula, to be fitted by least squares


def check_models(models: Sequence[object]) -> None:
    """Refuse anything that cannot be refitted."""
    for model in models:
        is_model = isinstance(model, NativeModel) or hasattr(model, "get_params")
        if isinstance(model, type) or not is_model:
            first_line = repr(model).partition("\n")[0]
            raise TypeError(
                f"Pass `fb.LeastSquares()`, `fb.Logistic()`, `fb.Cox()` or a scikit-learn "
                f"estimator, not {first_line:.80}."
            )


def default_loss(models: Sequence[object]) -> str:
    """The name of the loss that suits the models' kind."""
    if isinstance(models[0], Cox):  # then they all are
        return "concordance"
    are_classifiers = [classifies(model) for model in models]
    if any(are_classifiers) and not all(are_classifiers):
        raise ValueError("`models` mixes classifiers and regressions; name a `loss` for them all.")
    return "0/1" if all(are_classifiers) else "squared"


def classifies(model: object) -> bool:
    """Whether the model predicts classes, and not values."""
    if isinstance(model, NativeModel):
        return model.family == Logistic.family
    from sklearn.base import is_classifier

    return bool(is_classifier(model))


def tunes_itself(model: SklearnObject, n_rows: int) -> bool:
    """Whether any of its steps chooses a setting by how well it predicts some of its own rows."""
    if isinstance(model, NativeModel):
        return False
    steps = [model]
    for value in model.get_params().values():
        if hasattr(value, "get_params") and not isinstance(value, type):
            steps.append(value)
    return any(_holds_rows_out(step, n_rows) for step in steps)


def _holds_rows_out(step: SklearnObject, n_rows: int) -> bool:
    """Whether one step stops early, cross-validates, or calibrates probabilities as `SVC` does."""
    settings = step.get_params(deep=False)
    if "early_stopping" in settings:
        stops_early = settings["early_stopping"]
    else:
        stops_early = "validation_fraction" in settings and settings.get("n_iter_no_change")
    if stops_early == "auto":
        stops_early = n_rows > _AUTO_STOPPING_ROWS
    selects = type(step).__name__.endswith(("CV", "IC")) or "cv" in settings
    return bool(stops_early) or selects or settings.get("probability") is True


def columns_used(model: SklearnObject, X: object) -> Sequence[Hashable] | None:
    """The names or positions of the columns that a model reads; None if it may read them all."""
    if isinstance(model, NativeModel):
        return model.columns
    if hasattr(model, "steps"):  # only a pipeline's first step sees `X`
        _, first_step = model.steps[0]
        return columns_used(first_step, X)
    if type(model).__name__.endswith(_PASS_COLUMNS_ON) and not _searches_over_columns(model):
        return columns_used(model.estimator, X)
    if type(model).__name__ == "TransformedTargetRegressor":
        return columns_used(model.regressor, X)
    if getattr(model, "remainder", None) == "drop":
        return _columns_selected(model, X)
    return None


def _columns_selected(transformer: SklearnObject, X: Any) -> list[Hashable] | None:
    """The columns that a `ColumnTransformer` picks; None unless all are names or positions."""
    selected = []
    for _, step, selector in transformer.transformers:
        if step != "drop":
            selected += np.ravel(selector(X) if callable(selector) else selector).tolist()
    frame = as_frame(X)
    names = range(np.shape(X)[-1]) if frame is None else names_of(frame)
    columns: list[Hashable] = []
    for column in selected:
        # To scikit-learn an integer is a position, even in a frame.
        is_position = type(column) is int and -len(names) <= column < len(names)
        name = names[column] if is_position else column
        if type(name) not in (str, int) or name not in names:
            return None
        columns.append(name)
    return columns


def _searches_over_columns(search: SklearnObject) -> bool:
    """Whether a search's grid may change which columns its estimator picks."""
    grid = getattr(search, "param_grid", None) or getattr(search, "param_distributions", None)
    return any(word in str(grid) for word in ("ColumnTransformer", "transformers", "remainder"))
