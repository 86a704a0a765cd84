"""What validation asks of a model: to be refitted under counts, and to have its losses tallied."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._callables.attempt import call_user, unless_it_fails
from fastboot._data.arrays import is_real
from fastboot._data.samples import Data
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import stop_if_abandoned
from fastboot._schemes.draw import Draw
from fastboot._traits.losses import ResponseMethod
from fastboot._typing import Array, Floats
from fastboot._validation.losses import Loss, Predictions

_COUNT_CELLS = 1 << 20  # the counts that are held at once

# Takes a range of fits. For each, it yields the rows' counts, and the predictions for every row or
# None if the fit is undefined.
Refitter = Callable[[range], Iterator[tuple[Array, Array | None]]]

# Takes a range of fits and the arrays `by_row`, (2, rows), and `by_fit`, (2, fits). It adds to the
# first, which is `row_totals` and `row_counts` of `Losses`. It fills in the second, which is
# `held_out` and `optimism`. For a loss of sets, `by_row` is empty.
Scorer = Callable[[range, Floats, Floats], None]


class Criteria(NamedTuple):
    """The classical measures of a fit to all the data. Each is NaN if the model lacks it."""

    aic: float = np.nan
    aicc: float = np.nan
    bic: float = np.nan
    r_squared: float = np.nan  # centred


class Learner:
    """A model on some data, which predicts in the form that a loss `needs`.

    `response` is the user's `y`, and `y` is that in the form that the loss takes. `classes` holds
    its distinct values, in order, unless the loss takes values.
    """

    engine: str  # as in `Evaluator`
    cost: float  # rough nanoseconds a fit

    def __init__(self, data: Data, needs: Predictions) -> None:
        self.table, self.needs = data.variables[0], needs
        self.y = self.response = data.variables[1].values
        if needs != "values":
            self.classes, codes = np.unique(self.response, return_inverse=True)
            if needs in ("classes", "probabilities", "scores"):
                self.y = codes
            if needs == "scores" and len(self.classes) != 2:
                raise ValueError(
                    f"This `loss` needs two classes in `y`, not {len(self.classes):,}."
                )

    def response_methods(self) -> Sequence[ResponseMethod]:
        """The ways in which the fitted model can predict."""
        return ["predict"]

    def predictions(self) -> Array:
        """Each row's prediction by the fit to all the data."""
        raise NotImplementedError

    def leave_one_out_predictions(self) -> Array | None:
        """Each row's prediction by the fit to the others, if there is a formula for that."""
        return None

    def criteria(self) -> Criteria:
        return Criteria()

    def refitter(self, draw: Draw) -> Refitter:
        """A function that refits the model to any range of the draw's replicates."""
        raise NotImplementedError

    def scorer(self, draw: Draw, loss: Loss, failures: Failures) -> Scorer:
        """A function that refits the model to a range of replicates, and tallies the losses."""
        refit, y = self.refitter(draw), self.y

        def loss_of(outcomes: Array, predicted: Array) -> Any:
            return call_user(loss.function, outcomes, predicted)

        def score_fit(counts: Array, predicted: Array, by_row: Floats) -> tuple[float, float]:
            if by_row.size:
                losses = np.ascontiguousarray(loss_of(y, predicted), dtype=np.float64)
                return _core.tally_losses(losses, counts, by_row)
            is_held_out, drawn = counts == 0, np.repeat(np.arange(len(y)), counts)
            held_out = np.nan
            if is_held_out.any():
                held_out = loss_of(y[is_held_out], predicted[is_held_out])
            return held_out, loss_of(y, predicted) - loss_of(y[drawn], predicted[drawn])

        def score(span: range, by_row: Floats, by_fit: Floats) -> None:
            for i, (counts, predicted) in enumerate(refit(span)):
                if predicted is not None:
                    losses = unless_it_fails(failures, score_fit, counts, predicted, by_row)
                    by_fit[:, i] = np.nan if losses is None else losses

        return score

    def _from_values(self, values: Array) -> Array:
        """Turn predicted values into the form that the loss needs.

        A regression of 0 and 1 estimates a probability, and so can serve as a classifier.
        """
        if self.needs not in ("classes", "probabilities"):
            return values
        if not is_real(self.classes) or self.classes.tolist() != [0, 1]:
            raise ValueError("This `loss` needs a classifier, or a regression of 0 and 1.")
        probability = np.clip(values, 0, 1)
        if self.needs == "classes":
            return probability > 0.5
        return np.column_stack([1 - probability, probability])


def counts_in_pieces(draw: Draw, span: range) -> Iterator[tuple[range, Array]]:
    """Cut a range of fits into pieces, and yield each with its counts, of shape (fits, rows)."""
    length = max(4, _COUNT_CELLS // draw.n_rows)
    for first in range(0, len(span), length):
        stop_if_abandoned()
        piece = span[first : first + length]
        yield piece, np.ascontiguousarray(draw.row_counts(np.array(piece)), dtype=np.uint8)
