"""The probability that a quantile lies beyond the data.

All n rows lie below the quantile of level q with probability q ** n. Both functions return an array
with a last axis for the lower side and the upper.
"""

from operator import methodcaller
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.columns import Values, numbers_in
from fastboot._data.samples import Place
from fastboot._evaluators.base import Evaluator, Traced
from fastboot._keys import FIXED_KEY, generator
from fastboot._traits.altered import Trials
from fastboot._typing import Array, Floats, Indices, Mask

_SHORT = 1 / 8  # of the range: a move over which most functions are nearly linear
_NEGLIGIBLE = 1e-5
_DEEPEST = 8  # rows from the end; a deeper quantile lies beyond the data with probability < 1e-3


def from_expression(evaluator: Evaluator, traced: Traced) -> Floats | None:
    """Nudge each quantile of the expression outwards, to see which outputs move, and which way."""
    probabilities = None
    quantiles: list[Any] = [r for r in traced.expression.reductions.values() if r.level is not None]
    for quantile in quantiles:
        neighbours, sample = traced.observed[quantile.key], evaluator.data.samples[quantile.sample]
        n = quantile.n_included_rows(sample.weights if sample.has_frequencies else None)
        for sign, level in ((-1, 1 - quantile.level), (1, quantile.level)):
            if level ** (n if isinstance(n, int) else n.min()) <= _NEGLIGIBLE:
                continue
            nudge = 1e-6 * (np.abs(neighbours).max(axis=0) + (neighbours[0] == 0))
            nudged = traced.estimate_with({quantile.key: neighbours + sign * nudge})
            with np.errstate(all="ignore"):
                by_side = _on_side_of(nudged - evaluator.estimate, np.asarray(level**n))
            probabilities = by_side if probabilities is None else np.maximum(probabilities, by_side)
    return probabilities


@np.errstate(all="ignore")
def by_trial(trials: Trials) -> Floats:
    """Find the outputs that rest on a column's most extreme rows, by moving those rows outwards."""
    data, probabilities = trials.evaluator.data, np.zeros((*trials.evaluator.estimate.shape, 2))
    if data.samples[0].has_frequencies:  # a few rows are then many observations
        return probabilities
    columns = {place: _amounts_in(column) for place, column in data.columns().items()}
    amounts = {place: values for place, values in columns.items() if values is not None}
    for place in data.columns_read(list(amounts)):
        column = _MovedColumn(trials, place, amounts[place])
        depths = column.deepest, column.deepest + 1
        effects = column.effects([column.outermost(sign, k) for sign in (-1, 1) for k in depths])
        for sign, (of_deepest, of_one_more) in ((-1, effects[:2]), (1, effects[2:])):
            by_side = column.beyond_one_end(sign, of_deepest, of_one_more)
            if by_side is not None:
                probabilities = np.fmax(probabilities, by_side)
    return probabilities


def _amounts_in(column: Values) -> Array | None:
    """The column as floats or durations, if it holds numbers other than booleans, or durations."""
    numbers = numbers_in(column)
    if numbers is not None:
        return None if numbers.dtype == bool else numbers.astype(np.float64)
    is_duration = (
        column.dtype.kind == "m" if isinstance(column, np.ndarray) else column.dtype == nw.Duration
    )
    return as_array(column).astype("m8[us]") if is_duration else None


class _MovedColumn:
    """Moves a column's outermost rows outwards, by at most the range of the data.

    A quantile follows the first few rows, and then moves no further however many more are moved.
    A *move* is an array with the distance for each row, in ranges.
    """

    def __init__(self, trials: Trials, place: Place, values: Array) -> None:
        self.trials, self.place, self.values = trials, place, values
        least = np.fmin.reduce(values, -1, keepdims=True)
        self.span = np.fmax.reduce(values, -1, keepdims=True) - least
        self.scaled = (values - least) / self.span
        self.depths = {sign: (-sign * self.scaled).argsort().argsort() for sign in (-1, 1)}
        self.deepest = min(_DEEPEST, values.shape[-1] - 1)

    def outermost(self, sign: int, n_rows: int) -> Floats:
        return np.where(self.depths[sign] < n_rows, float(sign), 0.0)

    def effects(self, moves: list[Floats], order: Indices | slice = slice(None)) -> list[Floats]:
        """The change in the estimate after each move, if the column is then put in this order."""
        columns = [(self.values + move * self.span)[..., order] for move in moves]
        changes = [methodcaller("with_column", self.place, column) for column in columns]
        return [moved - self.trials.evaluator.estimate for moved in self.trials.estimates(changes)]

    def beyond_one_end(self, sign: int, of_deepest: Floats, of_one_more: Floats) -> Floats | None:
        """The probability that each output lies past this end; None if none is a quantile there.

        The arguments are the effects of moving the `deepest` outermost rows, and one row more.
        """
        size = abs(of_deepest) - 1e-9 * abs(self.trials.evaluator.estimate)

        def is_same(effect: Floats) -> Mask:
            return (size > 0) & (abs(effect - of_deepest) <= 1e-9 * size)

        if not is_same(of_one_more).any():
            return None
        n_rows, move = self.values.shape[-1], self.outermost(sign, self.deepest)
        # The mean of a small group also stops moving, if the next rows are not its own. Unlike a
        # quantile, it moves further when all rows do, and it changes when the column is shuffled.
        is_quantile = is_same(self.effects([self.outermost(sign, n_rows)])[0])
        has_two_values = np.all((self.scaled == 0) | ~(self.scaled < 1))
        if (is_same(of_one_more) & ~is_quantile).any() and not has_two_values:
            is_quantile |= is_same(
                self.effects([move], generator(FIXED_KEY).permutation(n_rows))[0]
            )
        is_quantile &= is_same(of_one_more)
        if not is_quantile.any():
            return None
        # If each row moves a step less than the one outside it, the effect shows the depth.
        graded = move * (1 - self.depths[sign] / self.deepest)
        of_short, of_graded = self.effects([_SHORT * move, _SHORT * graded])
        # A proportion above a threshold also stops growing, but does not follow a row's value.
        is_quantile &= (of_short != 0) & (abs(of_deepest) > 1.01 * abs(of_short))
        depth = self.deepest * np.clip(1 - of_graded / of_short, 0, 1)
        n = np.count_nonzero(self.values == self.values, axis=-1)
        return _on_side_of(of_deepest, np.where(is_quantile, (1 - depth / (n - 1)) ** n, 0))


def _on_side_of(effect: Floats, probability: Floats) -> Floats:
    """Put each probability on the side to which its output moved."""
    return np.stack([probability * (effect < 0), probability * (effect > 0)], axis=-1)
