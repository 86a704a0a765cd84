"""Finds by trial the outputs that rest on a column's most extreme rows, as far quantiles do."""

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._data.samples import Place
from fastboot._evaluators.base import Evaluator
from fastboot._typing import Floats
from fastboot._warn import on_trial

_DEEPEST = 8  # rows from the end; a deeper quantile lies beyond the data with a chance below 1e-3


def chances_by_trial(evaluator: Evaluator) -> Floats:
    """As `Evaluator.chances_beyond_data`."""
    data, chances = evaluator.data, np.zeros((*evaluator.estimate.shape, 2))
    if data.samples[0].has_frequencies:  # a few rows are then many observations
        return chances
    columns = {place: numbers_in(column) for place, column in data.columns().items()}
    for place in data.read([k for k, v in columns.items() if v is not None and v.dtype != bool]):
        with on_trial():
            column = _Column(evaluator, place, np.array(columns[place], dtype=np.float64))
            depths = column.deepest, column.deepest + 1
            effects = column.effects([(sign, k, 1) for sign in (-1, 1) for k in depths])
            for sign, (full, further) in ((-1, effects[:2]), (1, effects[2:])):
                if (chance := column.at_one_end(sign, full, further)) is not None:
                    chances = np.fmax(chances, chance)
    return chances


class _Column:
    """Moves its last k rows outwards. Once k passes a quantile, more rows move it no further."""

    def __init__(self, evaluator: Evaluator, place: Place, values: Floats) -> None:
        self.evaluator, self.place, self.values = evaluator, place, values
        self.depths = {sign: (-sign * values).argsort().argsort() for sign in (-1, 1)}
        self.span = (np.fmax.reduce(values, -1) - np.fmin.reduce(values, -1))[..., None]
        self.deepest = min(_DEEPEST, values.shape[-1] - 1)

    def effects(self, moves: list[tuple[int, int, int]]) -> list[Floats]:
        """Each move has a sign, a number of rows, and a length in spans of the data."""
        changes = (
            {self.place: self.values + sign * length * self.span * (self.depths[sign] < k)}
            for sign, k, length in moves
        )
        return [each - self.evaluator.estimate for each in self.evaluator.trials(changes)]

    def at_one_end(self, sign: int, full: Floats, further: Floats) -> Floats | None:
        """Given the effects of moving the deepest number of rows, and one more."""
        size = abs(full) - 1e-9 * abs(self.evaluator.estimate)
        rests = (size > 0) & (abs(further - full) <= 1e-9 * size)
        if rests.any():  # the mean of a small group stops too, if the next rows are not its own
            rests &= abs(self.effects([(sign, self.values.shape[-1], 1)])[0] - full) <= 1e-9 * size
        if not rests.any():
            return None
        fewer = [(sign, k, 1) for k in range(1, self.deepest)]
        farther, *parts = self.effects([(sign, self.deepest, 2), *fewer])
        shares = np.reshape(parts, (-1, *full.shape)) / full
        # A share of rows above a threshold also stops growing, but would not follow a row for ever.
        rests &= abs(farther) > 1.01 * abs(full)
        depth = (1 - np.clip(shares, 0, 1)).sum(axis=0)
        n = np.count_nonzero(~np.isnan(self.values), axis=-1)
        return on_its_side(np.where(rests, (1 - depth / (n - 1)) ** n, 0), full)


def on_its_side(chance: Floats, effect: Floats) -> Floats:
    return np.stack([chance * (effect < 0), chance * (effect > 0)], axis=-1)
