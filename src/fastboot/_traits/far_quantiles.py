"""The probability that a quantile lies beyond the data.

All n rows lie below the quantile of level q with probability q ** n. Both functions return an array
with a last axis for the lower side and the upper.
"""

from typing import Any

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._data.samples import Place
from fastboot._evaluators.base import Evaluator, Traced
from fastboot._traits.altered import estimates_with
from fastboot._typing import Floats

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


def by_trial(evaluator: Evaluator) -> Floats:
    """Find the outputs that rest on a column's most extreme rows, by moving those rows outwards."""
    data, probabilities = evaluator.data, np.zeros((*evaluator.estimate.shape, 2))
    if data.samples[0].has_frequencies:  # a few rows are then many observations
        return probabilities
    columns = {place: numbers_in(column) for place, column in data.columns().items()}
    numeric = {p: v for p, v in columns.items() if v is not None and v.dtype != bool}
    for place in data.columns_read(list(numeric)):
        with np.errstate(all="ignore"):
            column = _MovedColumn(evaluator, place, np.array(numeric[place], dtype=np.float64))
            depths = column.deepest, column.deepest + 1
            effects = column.effects([(sign, k, 1) for sign in (-1, 1) for k in depths])
            for sign, (of_deepest, of_one_more) in ((-1, effects[:2]), (1, effects[2:])):
                by_side = column.beyond_one_end(sign, of_deepest, of_one_more)
                if by_side is not None:
                    probabilities = np.fmax(probabilities, by_side)
    return probabilities


class _MovedColumn:
    """Moves a column's last k rows outwards. Once k passes a quantile, that moves no further."""

    def __init__(self, evaluator: Evaluator, place: Place, values: Floats) -> None:
        self.evaluator, self.place, self.values = evaluator, place, values
        self.depths = {sign: (-sign * values).argsort().argsort() for sign in (-1, 1)}
        self.span = (np.fmax.reduce(values, -1) - np.fmin.reduce(values, -1))[..., None]
        self.deepest = min(_DEEPEST, values.shape[-1] - 1)

    def effects(self, moves: list[tuple[int, int, int]]) -> list[Floats]:
        """The change in the estimate under each move: a sign, k, and a distance in data ranges."""
        changes = (
            {self.place: self.values + sign * distance * self.span * (self.depths[sign] < k)}
            for sign, k, distance in moves
        )
        return [
            moved - self.evaluator.estimate for moved in estimates_with(self.evaluator, changes)
        ]

    def beyond_one_end(self, sign: int, of_deepest: Floats, of_one_more: Floats) -> Floats | None:
        """The probabilities, given the effects of moving `deepest` rows and of moving one more."""
        size = abs(of_deepest) - 1e-9 * abs(self.evaluator.estimate)
        is_quantile = (size > 0) & (abs(of_one_more - of_deepest) <= 1e-9 * size)
        if is_quantile.any():  # a small group's mean stops too, if the next rows are not its own
            (of_all,) = self.effects([(sign, self.values.shape[-1], 1)])
            is_quantile &= abs(of_all - of_deepest) <= 1e-9 * size
        if not is_quantile.any():
            return None
        fewer_rows = [(sign, k, 1) for k in range(1, self.deepest)]
        twice_as_far, *of_fewer = self.effects([(sign, self.deepest, 2), *fewer_rows])
        # A proportion above a threshold also stops growing, but would not follow a row for ever.
        is_quantile &= abs(twice_as_far) > 1.01 * abs(of_deepest)
        fractions = np.reshape(of_fewer, (-1, *of_deepest.shape)) / of_deepest
        depth = (1 - np.clip(fractions, 0, 1)).sum(axis=0)
        n = np.count_nonzero(~np.isnan(self.values), axis=-1)
        return _on_side_of(of_deepest, np.where(is_quantile, (1 - depth / (n - 1)) ** n, 0))


def _on_side_of(effect: Floats, probability: Floats) -> Floats:
    """Put each probability on the side to which its output moved."""
    return np.stack([probability * (effect < 0), probability * (effect > 0)], axis=-1)
