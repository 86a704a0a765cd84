"""A user's loss function, with a declaration of what it takes."""

from dataclasses import KW_ONLY, dataclass
from typing import get_args

from fastboot import _checks
from fastboot._traits.losses import LossFunction, ResponseMethod

RESPONSE_METHODS: tuple[ResponseMethod, ...] = get_args(ResponseMethod)


@dataclass(frozen=True)
class Metric:
    """A loss or score for `prediction_error` and `compare_models`, and the predictions it takes.

    It does the job of scikit-learn's ``make_scorer`` without that library, and results show the
    function's own values, with no change of sign.

    Parameters
    ----------
    function : callable
        It takes ``(y, predicted)``, and returns a value for each row or one for them all.
    response_method : {"predict", "predict_proba", "decision_function"}
        Whether it gets a classifier's labels, probabilities or margins. The last two have a column
        for each class, in sorted order; with two classes, they are just the second's values. A
        regression has only ``"predict"``.
    greater_is_better : bool, optional
        True for a score, and False for a loss. By default the function is tried on good and on
        poor predictions, and is refused if that does not tell.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, noise = np.random.default_rng(0).logistic(size=(2, 300))
    >>> brier = fb.Metric(lambda y, p: (y - p) ** 2, response_method="predict_proba")
    >>> round(fb.prediction_error(fb.Logistic(), x, x > noise, loss=brier, rng=1).error, 2)
    0.15
    """

    function: LossFunction
    _: KW_ONLY
    response_method: ResponseMethod
    greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"`function` must be callable, not {self.function!r:.80}.")
        method = _checks.choice("response_method", self.response_method, RESPONSE_METHODS)
        object.__setattr__(self, "response_method", method)
        if self.greater_is_better is not None:
            _checks.flag("greater_is_better", self.greater_is_better)
