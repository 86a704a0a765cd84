"""What a user's loss function is like: what it must be given, and which way is better."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._callables.attempt import UNKNOWN, Unknown, attempt, call_user
from fastboot._callables.caller import parameters
from fastboot._callables.mentions import metrics_used, names_used
from fastboot._typing import Array

LossFunction = Callable[[Array, Array], Any]  # of the outcomes and the predictions

_MOST_OUTCOMES = 200
# The metrics of scikit-learn that take probabilities or scores, and not classes.
_OF_SCORES = {"auc", "roc_auc_score", "roc_curve", "average_precision_score", "det_curve"}
_OF_SCORES |= {"precision_recall_curve", "top_k_accuracy_score", "log_loss", "brier_score_loss"}
_OF_SCORES |= {"d2_log_loss_score", "d2_brier_score"}
_LOGARITHMS = {"log", "log2", "log1p", "xlogy"}


def takes_margins(loss: LossFunction) -> bool:
    """Whether it takes a classifier's decision function."""
    return "hinge_loss" in metrics_used(loss)


def takes_probabilities(loss: LossFunction) -> bool:
    """Judge by the metrics and logarithms that it uses, or by the name of its second parameter."""
    if metrics_used(loss) & _OF_SCORES:
        return True
    if names_used(loss) & _LOGARITHMS and _responds_to_confidence(loss):
        return True
    second_parameter = "".join(list(parameters(loss))[1:2])
    return re.search("prob|score|chance", second_parameter) is not None


def is_score(loss: LossFunction, y: Array, classifies: bool, of_probabilities: bool) -> bool:
    """Whether it is known to be higher for right predictions than for wrong ones, as R² is."""
    distinct = np.unique(y)
    right = outcomes = distinct[:: 1 + len(distinct) // _MOST_OUTCOMES]
    if classifies and of_probabilities:
        table = 0.9 * np.eye(len(outcomes)) + 0.1 / len(outcomes)
        right = table[:, 1] if len(table) == 2 else table
    predictions = [right, np.roll(right, 1, axis=0)]
    if not classifies:  # a signed error is higher on one side of the truth
        if right.dtype.kind not in "biuf":
            return False
        predictions += [right * 0.999, right * 1.001]
    means = _mean_losses(loss, outcomes, predictions)
    if means is UNKNOWN:
        return False
    when_right, when_wrong, *when_near = means
    margin = 1e-9 * (abs(when_right) + abs(when_wrong))
    is_peak = not any(mean > when_right + margin for mean in when_near)
    return when_right > when_wrong + margin and is_peak


def _responds_to_confidence(loss: LossFunction) -> bool:
    """Whether it changes as wrong probabilities grow surer, given as a column or as a table."""
    wrong = [np.array([p, 1 - p]) for p in (0.6, 0.9, 0.99)]
    for predictions in wrong, [np.column_stack([column[::-1], column]) for column in wrong]:
        means = _mean_losses(loss, np.array([0, 1]), predictions)
        if means is not UNKNOWN:
            with np.errstate(invalid="ignore"):
                return bool(np.ptp(means) > 0)
    return True  # it may need more classes than two


def _mean_losses(loss: LossFunction, y: Array, predictions: list[Array]) -> list[float] | Unknown:
    def mean_loss(predicted: Array) -> float:
        return float(np.mean(loss(y.copy(), predicted.copy())))

    return attempt(lambda: [call_user(mean_loss, predicted) for predicted in predictions])
