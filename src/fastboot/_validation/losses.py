"""Losses of predictions, each with its value when predictions and outcomes are unrelated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastboot._core import concordance_of_scores
from fastboot._fits.likelihoods import GeneralizedLinear
from fastboot._fits.maximum import Maximum, NoMaximum
from fastboot._traits.losses import LossFunction, ResponseMethod
from fastboot._typing import Array, Floats

# What a loss must be given as its predictions.
Predictions = Literal[
    "values",  # on the scale of `y`, which is as given
    # With these three, `y` is the number of each row's class.
    "classes",  # numbered in the same way
    "probabilities",  # of shape (rows, classes)
    "scores",  # any values that are higher for the second of two classes
    "risks",  # higher for an earlier event; `y` has two columns, the times and the events
    # These two are for a user's loss of a classifier, and `y` is as given.
    "predict_proba",  # of shape (rows, classes)
    "decision_function",  # as that method of scikit-learn's returns them
]

_PAIRINGS = 200  # of outcomes with other rows' predictions, where there is no formula
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Loss:
    """`function(y, predicted)` gives a loss for each row, or one for the whole set of rows."""

    name: str
    function: LossFunction
    needs: Predictions = "values"
    no_information_formula: Callable[[Array, Array], float] | None = None
    sign: int = 1  # -1 for a score, in which higher is better; `function` then gives its negative

    def no_information(self, y: Array, predicted: Array) -> float:
        """The mean loss over all pairs of an outcome and a prediction, without forming them."""
        if self.no_information_formula:
            return self.no_information_formula(y, predicted)
        outcomes, counts = np.unique(y, return_counts=True)
        if len(outcomes) <= _PAIRINGS and np.ndim(self.function(y, predicted)) > 0:
            losses = [self._mean(np.full_like(y, outcome), predicted) for outcome in outcomes]
            return float(np.average(losses, weights=counts))
        rng = np.random.default_rng(0)
        return float(np.mean([self._mean(rng.permutation(y), predicted) for _ in range(_PAIRINGS)]))

    def _mean(self, y: Array, predicted: Array) -> np.floating[Any]:
        return np.mean(self.function(y, predicted))


def _squared_error(y: Array, predicted: Array) -> Floats:
    errors = np.subtract(predicted, y, dtype=np.float64)
    return np.square(errors, out=errors)


def _squared_error_of_all_pairs(y: Array, predicted: Array) -> float:
    return y.var() + predicted.var() + (y.mean() - predicted.mean()) ** 2


def _absolute_error(y: Array, predicted: Array) -> Floats:
    return np.abs(np.subtract(predicted, y, dtype=float))


def _absolute_error_of_all_pairs(y: Array, predicted: Array) -> float:
    """The mean distance from a prediction to an outcome, by running totals of the sorted `y`."""
    ordered, predicted = np.sort(y - y.mean()), predicted - y.mean()
    n_below = np.searchsorted(ordered, predicted)
    totals = np.append(0, np.cumsum(ordered))
    total_distances = (2 * n_below - len(y)) * predicted + totals[-1] - 2 * totals[n_below]
    return float(np.mean(total_distances) / len(y))


def _probability_of_outcome(y: Array, probabilities: Floats) -> Floats:
    return probabilities[np.arange(len(y)), y]


def _brier_score(y: Array, probabilities: Floats) -> Floats:
    """With two classes, the squared error of one probability; with more, the sum over all."""
    total = (probabilities**2).sum(axis=1) - 2 * _probability_of_outcome(y, probabilities) + 1
    return total / 2 if probabilities.shape[1] == 2 else total


def _log_loss(y: Array, probabilities: Floats) -> Floats:
    return -np.log(np.maximum(_probability_of_outcome(y, probabilities), _LEAST_PROBABILITY))


def _one_minus_auc(y: Array, scores: Floats) -> float:
    """The proportion of pairs from the two classes that are out of order; a tie counts half."""
    negatives, positives = np.sort(scores[y == 0]), scores[y == 1]
    n_below = np.searchsorted(negatives, positives, "left").sum()
    n_below_or_tied = np.searchsorted(negatives, positives, "right").sum()
    n_pairs = len(negatives) * len(positives)
    return float(1 - (n_below + n_below_or_tied) / (2 * n_pairs)) if n_pairs else np.nan


def _negative_auc(y: Array, scores: Floats) -> float:
    return _one_minus_auc(y, scores) - 1


def _negative_concordance(y: Array, risks: Floats) -> float:
    time, event = y.T
    return -float(concordance_of_scores(np.ones((1, 1), np.uint8), risks[None], time, event)[0])


def _negative_calibration_slope(y: Array, probabilities: Floats) -> float:
    """Minus the slope of a logistic regression of the outcomes on the predicted log odds."""
    if probabilities.shape[1] != 2:
        raise ValueError("The calibration slope needs two classes in `y`.")
    log_first, log_second = np.log(np.maximum(probabilities, _LEAST_PROBABILITY)).T
    ones = np.ones(len(y))
    likelihood = GeneralizedLinear("binomial", y.astype(np.float64), ones)
    try:
        fit = Maximum(likelihood, np.array([ones, log_second - log_first]), np.zeros(len(y)))
    except NoMaximum:
        return np.nan
    return -fit.coefficients[1]


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("squared", _squared_error, "values", _squared_error_of_all_pairs),
        Loss("absolute", _absolute_error, "values", _absolute_error_of_all_pairs),
        Loss("0/1", np.not_equal, "classes"),
        Loss("brier", _brier_score, "probabilities"),
        Loss("log", _log_loss, "probabilities"),
        Loss("1-auc", _one_minus_auc, "scores", lambda y, predicted: 0.5),
        Loss("auc", _negative_auc, "scores", lambda y, predicted: -0.5, sign=-1),
        Loss("concordance", _negative_concordance, "risks", lambda y, predicted: -0.5, sign=-1),
        Loss(
            "slope", _negative_calibration_slope, "probabilities", lambda y, predicted: 0.0, sign=-1
        ),
    )
}


def missing_method(loss: str, offered: Sequence[ResponseMethod]) -> ValueError:
    """The error for a model that cannot predict in the form that a `loss`, so described, needs."""
    methods = " and ".join(f"`{method}`" for method in offered)
    message = (
        f"{loss} needs predictions that this model does not make: it has only {methods}. Choose "
        "another loss or another model."
    )
    if "decision_function" in offered and "predict_proba" not in offered:
        message += " Wrapped in `CalibratedClassifierCV`, this one would give probabilities."
    return ValueError(message)
