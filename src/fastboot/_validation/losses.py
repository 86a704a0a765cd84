"""Losses of predictions, each with its value when predictions and outcomes are unrelated."""

import contextlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._callables.mentions import metrics_used, names_used
from fastboot._regression.likelihood import Likelihood
from fastboot._typing import Array, Floats
from fastboot._warn import silenced

_PAIRINGS = 200  # of outcomes with other rows' predictions, where there is no formula
_LEAST_PROBABILITY = 1e-15
_OF_SCORES = {"auc", "roc_auc_score", "roc_curve", "average_precision_score", "det_curve"}
_OF_SCORES |= {"precision_recall_curve", "top_k_accuracy_score", "log_loss", "brier_score_loss"}
_OF_SCORES |= {"d2_log_loss_score", "d2_brier_score"}
_LOGARITHMS = {"log", "log2", "log1p", "xlogy"}


@dataclass(frozen=True)
class Loss:
    """`of(y, predicted)` gives a loss for each row, or one for the whole set.

    `needs` is "values", or where `y` numbers the classes, "classes", "probabilities" or "scores".
    A user's loss may need "chances" or "margins": `y` as given, and the probabilities or the
    decision function as scikit-learn's metrics take them.
    """

    name: str
    of: Callable[[Array, Array], Any]
    needs: str = "values"
    formula: Callable[[Array, Array], float] | None = None
    sign: int = 1  # -1 for a score, in which higher is better; `of` then gives its negative

    def no_information(self, y: Array, predicted: Array) -> float:
        """The mean loss over all pairs of an outcome and a prediction, without forming them."""
        if self.formula:
            return self.formula(y, predicted)
        outcomes, counts = np.unique(y, return_counts=True)
        if len(outcomes) <= _PAIRINGS and np.ndim(self.of(y, predicted)):
            losses = [np.mean(self.of(np.full_like(y, each), predicted)) for each in outcomes]
            return float(np.average(losses, weights=counts))
        rng = np.random.default_rng(0)
        return float(
            np.mean([np.mean(self.of(rng.permutation(y), predicted)) for _ in range(_PAIRINGS)])
        )


def _squared(y: Array, predicted: Array) -> Floats:
    errors = np.subtract(predicted, y, dtype=np.float64)
    return np.square(errors, out=errors)


def _mean_distance(y: Array, predicted: Array) -> float:
    ordered, predicted = np.sort(y - y.mean()), predicted - y.mean()
    below = np.searchsorted(ordered, predicted)
    totals = np.append(0, np.cumsum(ordered))
    return float(
        np.mean((2 * below - len(y)) * predicted + totals[-1] - 2 * totals[below]) / len(y)
    )


def _of_outcome(y: Array, probabilities: Floats) -> Floats:
    return probabilities[np.arange(len(y)), y]


def _brier(y: Array, probabilities: Floats) -> Floats:
    """With two classes, the squared error of one probability; with more, the sum over all."""
    total = (probabilities**2).sum(axis=1) - 2 * _of_outcome(y, probabilities) + 1
    return total / 2 if probabilities.shape[1] == 2 else total


def _log(y: Array, probabilities: Floats) -> Floats:
    return -np.log(np.maximum(_of_outcome(y, probabilities), _LEAST_PROBABILITY))


def _misordered(y: Array, scores: Floats) -> float:
    negatives, positives = np.sort(scores[y == 0]), scores[y == 1]
    wins = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    pairs = len(negatives) * len(positives)
    return float(1 - wins / (2 * pairs)) if pairs else np.nan


def _calibration_slope(y: Array, probabilities: Floats) -> float:
    """That of a logistic regression of the outcomes on the predicted log odds."""
    if probabilities.shape[1] != 2:
        raise ValueError("The calibration slope needs two classes in `y`.")
    no, yes = np.log(np.maximum(probabilities, _LEAST_PROBABILITY)).T
    lines, ones = np.array([np.ones(len(y)), yes - no]), np.ones(len(y))
    (_, slope), is_regular = Likelihood(lines, 0 * ones, 1.0 * y, ones, False).best()
    return slope if is_regular else np.nan


LOSSES = {
    loss.name: loss
    for loss in (
        Loss(
            "squared", _squared, formula=lambda y, p: y.var() + p.var() + (y.mean() - p.mean()) ** 2
        ),
        Loss(
            "absolute", lambda y, p: np.abs(np.subtract(p, y, dtype=float)), formula=_mean_distance
        ),
        Loss("0/1", np.not_equal, "classes"),
        Loss("brier", _brier, "probabilities"),
        Loss("log", _log, "probabilities"),
        Loss("1-auc", _misordered, "scores", lambda y, scores: 0.5),
        Loss("auc", lambda y, s: _misordered(y, s) - 1, "scores", lambda y, s: -0.5, -1),
        Loss(
            "slope", lambda y, p: -_calibration_slope(y, p), "probabilities", lambda y, p: 0.0, -1
        ),
    )
}


def loss_for(given: Any, y: Array, classifies: bool) -> Loss:
    if not callable(given):
        name = given.replace(" ", "") if isinstance(given, str) else given
        return LOSSES[_checks.choice("loss", name, LOSSES)]
    name = getattr(given, "__name__", "")
    name = name if name.isidentifier() else "custom"

    needs = "chances" if _takes_scores(given) else "values"
    needs = "margins" if "hinge_loss" in metrics_used(given) else needs
    sign = -1 if _rewards_accuracy(given, y, needs, classifies) else 1

    def of_copies(y: Array, predicted: Array) -> Any:  # which it may change
        value = given(y.copy(), predicted.copy())
        return value if sign > 0 else np.negative(value, dtype=np.float64)

    def of_chances(y: Array, chances: Array) -> Any:
        try:
            return of_copies(y, chances)
        except ValueError:
            if len(np.unique(y)) < (chances.shape[1] if chances.ndim > 1 else 2):
                return np.nan  # these rows lack a class
            raise

    return Loss(name, of_copies if needs == "values" else of_chances, needs, sign=sign)


def _rewards_accuracy(loss: Callable[..., Any], y: Array, needs: str, classifies: bool) -> bool:
    """Whether it is a score, as R² is: higher for right predictions than for wrong ones."""
    with contextlib.suppress(Exception), silenced():
        distinct = np.unique(y)
        right = outcomes = distinct[:: 1 + len(distinct) // _PAIRINGS]
        if classifies and needs != "values":
            table = 0.9 * np.eye(len(outcomes)) + 0.1 / len(outcomes)
            right = table[:, 1] if len(table) == 2 else table
        # A signed error is higher on one side of the truth.
        near = [] if classifies else [right * 0.999, right * 1.001]
        best, worst, *others = (
            np.mean(loss(outcomes.copy(), each.copy()))
            for each in (right, np.roll(right, 1, axis=0), *near)
        )
        margin = 1e-9 * (abs(best) + abs(worst))
        return bool(best > worst + margin) and not any(each > best + margin for each in others)
    return False


def _grades(loss: Callable[..., Any]) -> bool:
    """Whether it changes as wrong probabilities grow surer, in either shape that they may have."""
    y = np.array([0, 1])
    for as_table in (False, True):
        wrong = [
            np.array([[1 - p, p], [p, 1 - p]] if as_table else [p, 1 - p]) for p in (0.6, 0.9, 0.99)
        ]
        with contextlib.suppress(Exception), silenced():
            return bool(np.ptp([np.mean(loss(y.copy(), each)) for each in wrong]) > 0)
    return True  # it may need more classes than two


def _takes_scores(loss: Callable[..., Any]) -> bool:
    """Going by the metrics and logarithms that it uses, or by the name of its second parameter."""
    try:
        second = [*inspect.signature(loss).parameters][1:2]
    except ValueError:  # some built-in functions have no signature
        second = []
    uses = metrics_used(loss) & _OF_SCORES or (names_used(loss) & _LOGARITHMS and _grades(loss))
    return bool(uses or re.search("prob|score|chance", "".join(second)))
