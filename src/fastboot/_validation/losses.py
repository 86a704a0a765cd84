"""Losses of predictions, each with its value when predictions and outcomes are unrelated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._regression.likelihood import Likelihood
from fastboot._traits.losses import is_score, takes_margins, takes_probabilities
from fastboot._typing import Array, Floats

_PAIRINGS = 200  # of outcomes with other rows' predictions, where there is no formula
_LEAST_PROBABILITY = 1e-15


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

    needs = "chances" if takes_probabilities(given) else "values"
    needs = "margins" if takes_margins(given) else needs
    sign = -1 if is_score(given, y, classifies, needs != "values") else 1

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
