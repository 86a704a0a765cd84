"""Sums of many columns, when each unit's values are multiplied by a weight that it picks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._parallel.task import RANGE_CELLS, Task
from fastboot._schemes.residuals import weight_distribution
from fastboot._typing import Array, Floats, Key

_ROUNDING_ERROR = 1e-12  # a difference of sums of squares that is relatively smaller counts as 0
_REPLICATES_PER_TABLE = 256  # enough to repay the kernel's tables, and few enough to stay in cache
_LONGEST_NANOSECONDS = 1.5e8  # of a range, so that Ctrl-C is soon noticed


class Picks(NamedTuple):
    """The wild weights: each unit picks one of a few `values`."""

    values: Floats
    of_numbers: _core.Sampler  # gives the number of each unit's value
    of_values: _core.Sampler  # gives that same value

    @classmethod
    def of_wild_weights(cls, key: Key, n_units: int, name: str) -> "Picks":
        values, distribution = weight_distribution(name)
        numbers = np.arange(len(values), dtype=np.float64)
        return cls(
            values,
            _core.WildWeights(key, n_units, numbers, distribution),
            _core.WildWeights(key, n_units, values, distribution),
        )

    def values_of(self, span: range) -> Floats:
        """The weights of a range, with shape (replicates, units)."""
        return _core.counts(self.of_values, np.array(span))

    def patterns(self, span: range) -> Array:
        """The weights of a range, in the form that `PickedSums` takes."""
        return _core.patterns_of_picks(self.of_numbers, len(self.values), span.start, span.stop)

    def sums_under_squares(self, columns: Floats) -> Callable[[Array], Floats]:
        """A function of `patterns`, for the sums of columns (..., units) times the squared weights.

        Its values broadcast to the shape (..., replicates).
        """
        squares = self.values**2
        if squares.min() == squares.max():  # as those of random signs are
            constant = squares[0] * columns.sum(axis=-1, keepdims=True)
            return lambda patterns: constant
        shape, flat = columns.shape[:-1], columns.reshape(-1, columns.shape[-1])
        sums = PickedSums(self._replace(values=squares), len(flat))
        sums.add(flat)
        return lambda patterns: sums.under(patterns)[:, : len(flat)].T.reshape(*shape, -1)


class PickedSums:
    """Holds up to `n_columns` columns, in the kernel's layout."""

    def __init__(self, picks: Picks, n_columns: int) -> None:
        self.values, self.n_units, self.n_added = picks.values, picks.of_numbers.n_units, 0
        self.blocks = _core.zero_blocks(n_columns, self.n_units, len(self.values))

    def add(self, columns: Floats) -> int:
        """Add columns of shape (any number, units), and return the position of the first."""
        first = self.n_added
        while len(columns):
            block, place = divmod(self.n_added, _core.PATTERN_COLUMNS)
            n = min(len(columns), _core.PATTERN_COLUMNS - place)
            self.blocks[block, : self.n_units, place : place + n] = columns[:n].T
            columns, self.n_added = columns[n:], self.n_added + n
        return first

    def under(self, patterns: Array) -> Floats:
        """The sums, with the shape (replicates, columns rounded up)."""
        return _core.sums_by_pattern(patterns, self.values, self.blocks)

    def task(self, finish: Callable[[range], Floats]) -> Task:
        """A task whose cost and memory are mostly those of these sums."""
        cost = 50 + self.n_units * (2 + self.n_added / 150) + self.n_added
        multiple = int(np.clip(_LONGEST_NANOSECONDS / cost, 1, _REPLICATES_PER_TABLE))
        longest = max(multiple, RANGE_CELLS // (self.n_added + self.n_units // 32))
        return Task(range, finish, cost, longest, multiple)


def unless_cancelled(difference: Floats, total: Floats) -> Floats:
    """A sum of squares that was found by subtraction from `total`, or 0 if it is rounding error."""
    return np.where(difference <= _ROUNDING_ERROR * total, 0, difference)
