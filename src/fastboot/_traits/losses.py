"""Trials of a loss that declares nothing: what it cannot be given, and which way is better.

A trial passes the whole of `y`, since the function may hold a weight for each row.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt, call_user
from fastboot._data.arrays import is_real
from fastboot._typing import Array, Floats, Indices

LossFunction = Callable[[Array, Array], Any]  # of the outcomes and the predictions

# The methods by which a model predicts, under scikit-learn's names. A classifier's give its labels,
# its probabilities and its margins.
ResponseMethod = Literal["predict", "predict_proba", "decision_function"]

_NEARLY_ONE = 1 - 1e-6  # not 1, so that a loss can take the logarithm of the rest
_ROUNDING = 1e-9  # values that differ by this proportion of their size are equal


def possible_methods(
    loss: LossFunction, y: Array, offered: Collection[ResponseMethod]
) -> list[ResponseMethod]:
    """The kinds of a classifier's predictions that the loss could be meant for.

    A kind is ruled out only if the function cannot serve as a loss of it. Probabilities are tried
    even if they are not `offered`, or a loss of them would get the labels of a model that has none.
    """
    trials = _ClassTrials(y)
    possible: list[ResponseMethod] = []
    if np.isfinite(_means(loss, y, trials.labels())).any():
        possible.append("predict")

    # `y != predicted` accepts probabilities, but has the same value for all of them.
    probabilities = [*trials.probabilities(_NEARLY_ONE), *trials.graded_probabilities()]
    of_probabilities = _means(loss, y, probabilities)
    if _varies(of_probabilities):
        possible.append("predict_proba")

    if "decision_function" not in offered:
        return possible
    # A squared error accepts margins, but it rises again as right ones grow.
    of_margins = _means(loss, y, trials.margins([10, 1, -1, -10]))
    if _varies(of_margins) and _is_monotone(of_margins):
        # A function of ranks, such as an AUC, means the same for probabilities and for margins.
        in_same_order = _means(loss, y, [-1 / values for values in probabilities])
        if np.allclose(in_same_order, of_probabilities, rtol=_ROUNDING, atol=0):
            possible = [m for m in possible if m in offered]
            if "predict_proba" in possible:
                return possible
        possible.append("decision_function")
    return possible


def is_score_of_classes(loss: LossFunction, y: Array, method: ResponseMethod) -> bool | None:
    """Whether it is higher for a classifier's better predictions; None if that is unknown."""
    trials = _ClassTrials(y)
    if method == "predict":
        predictions = trials.labels()
    elif method == "predict_proba":
        predictions = trials.probabilities(_NEARLY_ONE)
    else:
        predictions = trials.margins([1, -1])
    return _is_highest_at_first(_means(loss, y, predictions))


def is_score_of_values(loss: LossFunction, y: Array, fitted: Callable[[], Array]) -> bool | None:
    """Whether it is highest for a regression's best predictions; None if that is unknown.

    The trial values lie strictly within the range of `y`, as a deviance needs for counts of 0. If
    the function refuses even those, it is judged on the model's own `fitted` values, which it must
    accept. Any error that it raises for those ends the call.
    """
    if not is_real(y):
        return is_score_of_classes(loss, y, "predict")
    ranks = np.argsort(np.argsort(y, kind="stable"))
    right = _NEARLY_ONE * y.astype(np.float64) + (1 - _NEARLY_ONE) * y.mean(dtype=np.float64)
    # A signed error is no score, and is known by being higher on one side of the truth.
    too_low, too_high = (right + right.min()) / 2, (right + right.max()) / 2
    reversed_order = np.sort(right)[::-1][ranks]
    is_score = _is_highest_at_first(_means(loss, y, [right, reversed_order, too_low, too_high]))
    if is_score is not None:
        return is_score
    ordered = np.sort(fitted())
    means = [np.mean(loss(y.copy(), values[ranks])) for values in (ordered, ordered[::-1])]
    return _is_highest_at_first(np.array(means, dtype=np.float64))


def as_metrics_take(table: Floats) -> Floats:
    """From a column for each class: with two classes only the second's, and otherwise all."""
    return table[:, 1] if table.shape[1] == 2 else table


class _ClassTrials:
    """Predictions of the classes in `y`. Labels and probabilities come as good, then poor."""

    def __init__(self, y: Array) -> None:
        self.classes, self.truth, sizes = np.unique(y, return_inverse=True, return_counts=True)
        n_earlier = np.empty(len(y), dtype=np.intp)  # the earlier rows of the same class
        n_earlier[np.argsort(self.truth, kind="stable")] = np.concatenate(
            [np.arange(size) for size in sizes]
        )
        # The good predictions miss one row of a class, since a ratio of error rates may be
        # undefined for perfect ones. The poor ones miss every other row.
        misses = (n_earlier == 0) & (sizes[self.truth] > 2), n_earlier % 2 == 0
        self.good_and_poor = [(self.truth + is_missed) % len(sizes) for is_missed in misses]

    def labels(self) -> list[Array]:
        return [self.classes[codes] for codes in self.good_and_poor]

    def probabilities(self, confidence: Floats | float) -> list[Floats]:
        """The predicted class has the probability `confidence`, and the others share the rest."""
        rest = (1 - confidence) / max(len(self.classes) - 1, 1)
        return [self._table(codes, confidence, rest) for codes in self.good_and_poor]

    def graded_probabilities(self) -> list[Floats]:
        """Probabilities of all sizes, for a loss that reacts only to some."""
        return self.probabilities(np.linspace(0.5, 0.99, len(self.truth))[:, None])

    def margins(self, sizes: Iterable[float]) -> list[Floats]:
        """For each size, margins that are so far on the right side; a negative one is wrong."""
        return [self._table(self.truth, float(size), -size) for size in sizes]

    def _table(self, codes: Indices, if_predicted: Floats | float, rest: Floats | float) -> Floats:
        is_predicted = codes[:, None] == np.arange(len(self.classes))
        return as_metrics_take(np.where(is_predicted, if_predicted, rest))


def _means(loss: LossFunction, y: Array, predictions: Iterable[Array]) -> Floats:
    """The mean loss of each set of predictions, or NaN where the function fails."""

    def mean_loss(predicted: Array) -> float:
        values = loss(y.copy(), predicted.copy())
        return float(np.mean(values)) if np.shape(values) in ((), y.shape) else np.nan

    means = [attempt(call_user, mean_loss, predicted) for predicted in predictions]
    return np.array([np.nan if mean is UNKNOWN else mean for mean in means])


def _tolerance(means: Floats) -> float:
    return _ROUNDING * np.abs(means[np.isfinite(means)]).max(initial=0)


def _varies(means: Floats) -> bool:
    """Whether some of the values are finite, and they are not all equal."""
    is_finite = np.isfinite(means)
    if not is_finite.all():
        return bool(is_finite.any())
    return bool(np.ptp(means) > _tolerance(means))


def _is_monotone(means: Floats) -> bool:
    if not np.isfinite(means).all():
        return False
    steps, tolerance = np.diff(means), _tolerance(means)
    return bool(np.all(steps >= -tolerance) or np.all(steps <= tolerance))


def _is_highest_at_first(means: Floats) -> bool | None:
    """Whether none of the values exceeds the first; None if one is missing, or all are equal."""
    if np.isnan(means).any() or not _varies(means):
        return None
    # The first predictions are not quite perfect, so a score may have a little left to gain.
    slack = _tolerance(means) + 100 * (1 - _NEARLY_ONE) * np.ptp(means[np.isfinite(means)])
    return bool(means.max() <= means[0] + slack)
