"""What a scheme hands to the engine for one sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.samples import Sample
from fastboot._schemes.deletions import Deletions
from fastboot._typing import Array, Floats, Indices, Key, having, immutable

_NUMBER_BITS = 48


class Summed(NamedTuple):
    """Another way to the same sums: each is its base plus its column under the sampler."""

    sampler: _core.Sampler
    columns: list[Array]
    bases: list[Floats]  # empty if they are 0


@immutable
class Draw:
    """How the rows of one sample are drawn: a kernel sampler, and the way from its units to rows.

    By default the units are the rows. Counts have shape (replicates, units) or (replicates, rows).
    """

    sampler: _core.Sampler
    n_rows: int
    size: int | None  # rows in a resample, unless that varies
    # A sampler that serves several samples gives each a stretch of its units and of its draws.
    first_unit: int = 0
    first_draw: int = 0
    positions: Indices | None = None  # which of the draws goes to each position
    row_of_unit: Indices | None = None  # when units are some rows, or rows in another order
    unit_of_row: Indices | None = None  # when a unit is several rows
    strata: tuple[int, ...] = ()  # the units in each, if there are several
    shortcuts: bool = False  # the rows are independent, and any way to that distribution will do
    is_rest: bool = False  # in a two-group permutation, it gets the rows that the other does not
    stack: Sequence[_core.Sampler] = ()  # in a stack, the sampler of each data set
    row_weights: Floats | None = None  # a row's count is its unit's times this
    step: float = 1.0  # the observations that a value of the jackknife leaves out of a table's row

    has_independent_units: ClassVar[bool] = True  # within their strata

    @property
    def n_units(self) -> int:
        return self.n_rows if self.row_of_unit is None else len(self.row_of_unit)

    @property
    def exchangeable(self) -> bool:
        """Whether a variance follows from the sums of the units and of their squares."""
        return self.has_independent_units and not self.strata

    @property
    def only_reorders(self) -> bool:
        return isinstance(self.sampler, _core.Whole)

    @property
    def repeats(self) -> bool:
        """Whether a row can be drawn more than once."""
        return not isinstance(self.sampler, _core.Whole | _core.Relabelling | _core.Flips)

    @property
    def draws_each_once(self) -> bool:
        """Whether every unit's count has the mean 1, as in the bootstrap of rows or clusters."""
        sampler = self.sampler
        return type(sampler) is _core.Multinomial and sampler.n_draws == self.n_units

    def by_unit(self, terms: Array) -> Array:
        terms = terms if self.row_weights is None else terms * self.row_weights
        return terms if self.row_of_unit is None else terms[..., self.row_of_unit]

    def by_row(self) -> "Draw":
        """The same counts, from a sampler whose units are the rows, with their weights."""
        weights = np.ones(1) if self.row_weights is None else self.row_weights
        units = self.first_unit + self.units_of_rows()[None]
        sampler = _core.Spread(self.sampler, units, 0, weights, bool((weights % 1).any()))
        return Draw(sampler, self.n_rows, None)

    def relative_to(self, weights: Floats | None) -> "Draw":
        """For a fit whose rows hold their `weights` already."""
        if weights is None:
            return self
        own = np.ones(self.n_rows) if self.row_weights is None else self.row_weights
        ratios = np.divide(own, weights, np.ones(self.n_rows), where=weights > 0)
        return replace(self, size=None, row_weights=None if np.all(ratios == 1) else ratios)

    def multiplicities(self) -> Floats | None:
        """How many of the jackknife's units each of its values stands for, if not one."""
        return None

    def sums_without_each(self, terms: Floats) -> Floats:
        return _core.sums_without_each(terms)

    def freedom(self) -> list[tuple[float, float]]:
        """For each stratum, its independent units and the degrees of freedom that each is worth."""
        return [(n_units, 1.0) for n_units in self.strata or (self.n_units,)]

    def units_of_rows(self) -> Indices:
        if self.unit_of_row is not None:
            return self.unit_of_row
        return np.arange(self.n_rows) if self.row_of_unit is None else np.argsort(self.row_of_unit)

    def summed(self, terms: list[Array]) -> Summed | None:
        """A quicker way to sums of these terms by unit, if there is one and it is as accurate."""
        sampler: Any = self.sampler
        if self.draws_each_once and sampler.tiny and not self.stack:
            is_one_line = len(terms) == 1 == terms[0].ndim
            return Summed(sampler.as_list(), terms, []) if is_one_line else None
        return None

    def rows(self, units: Indices) -> Any:
        """This sample's rows, from the sampler's units for each replicate."""
        own = units[:, self.first_draw :][:, : self.size]
        rows = own - self.first_unit if self.first_unit else own
        rows = rows if self.row_of_unit is None else self.row_of_unit[rows]
        return rows if self.positions is None else rows[:, self.positions]

    def numbers(self, start: int, cells: tuple[Indices, ...]) -> Indices:
        """The replicate numbers of these (*lane, replicate) cells, to pass to `row_counts`."""
        return start + cells[-1]

    def unit_counts(self, replicates: Indices) -> Array:
        counts = _core.counts(self.sampler, np.ascontiguousarray(replicates, dtype=np.int64))
        return counts[:, self.first_unit : self.first_unit + self.n_units]

    def row_counts(self, replicates: Indices) -> Array:
        if self.row_weights is not None:
            return self.by_row().row_counts(replicates)
        drawn = self.unit_counts(replicates)
        if self.row_of_unit is None:
            return drawn if self.unit_of_row is None else drawn[:, self.unit_of_row]
        counts = np.zeros((len(replicates), self.n_rows))
        counts[:, self.row_of_unit] = drawn
        return counts

    def spread(self, effects: Floats, replicates: Indices | None) -> Floats:
        """The variance of a sum of the units' effects, judged from each resample or the data."""
        counts = np.ones(self.n_units) if replicates is None else self.unit_counts(replicates)
        sizes = np.array(self.strata or [self.n_units])
        totals = np.add.reduceat(counts * effects, np.cumsum(sizes) - sizes, axis=-1)
        return (counts * (effects - np.repeat(totals / sizes, sizes, axis=-1)) ** 2).sum(axis=-1)

    def nested(self, key: Key, sample: int, period: int) -> "Draw":
        """Replicates [b * period, (b + 1) * period) of this are drawn from resample b."""
        sizes = self.strata or [self.n_units]
        sampler = _core.Nested(self.sampler, _core.Multinomial(key, sample, sizes, sizes), period)
        return replace(self, sampler=sampler, shortcuts=False)

    def deletions(self, key: Key | None) -> Deletions:
        return Deletions.of(self.strata or (self.n_units,), key, bool(self.strata))

    def leaving_out(self, deletions: Deletions) -> "Draw":
        """Replicate b of this is the b-th jackknife sample."""
        drops_one_row = self.size == self.n_rows == deletions.n_values and not deletions.groups
        size = self.size if self.strata else self.n_rows - 1 if drops_one_row else None
        return having(self, sampler=deletions.sampler(), size=size, shortcuts=False)


@immutable
class StackedDraw(Draw):
    """The ordinary draws of a stack. A replicate's number holds its data set in the upper bits."""

    keys: Sequence[Key] = ()

    @classmethod
    def of(cls, keys: Sequence[Key], sample: int, n_rows: int) -> "StackedDraw":
        stack = [_core.Multinomial(key, sample, [n_rows], [n_rows]) for key in keys]
        return cls(stack[0], n_rows, n_rows, stack=stack, keys=keys)

    def numbers(self, start: int, cells: tuple[Indices, ...]) -> Indices:
        return start + cells[-1] + (cells[-2] << _NUMBER_BITS)

    def unit_counts(self, replicates: Indices) -> Array:
        counts = np.empty((len(replicates), self.n_units), dtype=np.uint8)
        data_sets, numbers = np.divmod(replicates, 1 << _NUMBER_BITS)
        for i in np.unique(data_sets):
            counts[data_sets == i] = _core.counts(self.stack[i], numbers[data_sets == i])
        return counts

    def nested(self, key: Key, sample: int, period: int) -> Draw:
        pairs = zip(self.stack, self.of(self.keys, sample, self.n_rows).stack, strict=True)
        stack = [_core.Nested(outer, inner, period) for outer, inner in pairs]
        return replace(self, sampler=stack[0], stack=stack)

    def leaving_out(self, deletions: Deletions) -> Draw:
        return Draw(deletions.sampler(), self.n_rows, None)


def as_given(sample: Sample) -> Draw:
    """Its one replicate is the data itself."""
    n = sample.n_rows
    if sample.weights is None:
        return Draw(_core.Whole([n]), n, n)
    sampler = _core.Whole([n]) if sample.has_frequencies else _core.Even(n, n)
    return Draw(sampler, n, None, row_weights=sample.weights)


def drawn_rows(draws: Sequence[Draw], start: int, stop: int) -> list[Any]:
    """For each sample, the rows of each replicate in the order that a callable sees."""
    samplers = {draw.sampler for draw in draws}
    units = {sampler: _core.units(sampler, start, stop) for sampler in samplers}
    return [draw.rows(units[draw.sampler]) for draw in draws]


def in_own_positions(strata: Indices) -> Indices | None:
    """`Draw.positions` for draws made stratum by stratum, so that each keeps its places."""
    if np.all(strata[1:] >= strata[:-1]):
        return None
    positions = np.empty(len(strata), dtype=np.intp)
    positions[order_of(strata)] = np.arange(len(strata))
    return positions


def order_of(codes: Indices) -> Indices:
    """A stable argsort, which NumPy does by radix for narrow integers."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")


def with_replacement(key: Key, sample: int, n_rows: int, size: int | None = None) -> Draw:
    size = size or n_rows
    return Draw(_core.Multinomial(key, sample, [n_rows], [size]), n_rows, size, shortcuts=True)
