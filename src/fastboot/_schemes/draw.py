"""The `Draw`: what a scheme says about one sample, for an evaluator to carry out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.labels import stable_order
from fastboot._data.samples import Sample
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._typing import Array, Floats, Indices, Key, having, immutable

# Up to this size a compiled statistic always sees the same resamples as a called one.
SHORTCUT_ROWS = 5000
# In a stack, the lower bits of a replicate's number count the replicates of one data set.
_REPLICATE_BITS = 48

# The rows of each replicate: an array (replicates, rows), or under clusters a list of arrays.
# Callers know which from the draw that they hold, as a type checker cannot.
DrawnRows = Any


class QuickSums(NamedTuple):
    """A quicker way to a draw's sums, with another sampler and other columns.

    Sum i is `bases[i]`, plus the sum of `columns[i]` under the counts of `sampler`.
    """

    sampler: _core.Sampler
    columns: list[Array]
    bases: list[Floats]  # empty if they are all 0
    # If the columns are not those of the sampler's units: makes the reducer for a matrix of them.
    make_reducer: Callable[[Floats], _core.Reducer] | None = None


@immutable
class Draw:
    """How the rows of one sample are drawn: a kernel sampler, and the way from its units to rows.

    By default the units are the rows. Counts have shape (replicates, units) or (replicates, rows).
    """

    sampler: _core.Sampler
    n_rows: int
    size: int | None  # the number of rows in a resample; None if that varies
    # A sampler may serve several samples, as in a permutation test. These say where this sample's
    # part starts, among the sampler's units and among the units that it lists for a replicate.
    first_unit: int = 0
    first_draw: int = 0
    positions: Indices | None = None  # for each position in a resample, which drawn row goes there
    row_of_unit: Indices | None = None  # if the units are some rows, or the rows in another order
    unit_of_row: Indices | None = None  # if a unit is several rows
    strata: tuple[int, ...] = ()  # the number of units in each stratum; empty if unstratified
    # The rows of a stratum are drawn at random and treated alike, so an evaluator may draw a
    # reduction in any way that has the same distribution.
    shortcuts: bool = False
    # In a permutation of two samples, this one gets the rows that the other does not.
    gets_remaining_rows: bool = False
    n_copies: int = 1  # the rows are this many copies of the data; each is drawn from one copy
    stack: Sequence[_core.Sampler] = ()  # in a stack, the sampler of each data set
    row_weights: Floats | None = None  # a row's count is its unit's count times its weight
    # In a table of frequencies, how many of a row's observations a jackknife sample leaves out.
    step: float = 1.0

    has_independent_units: ClassVar[bool] = True  # within their strata

    @property
    def n_units(self) -> int:
        return self.n_rows if self.row_of_unit is None else len(self.row_of_unit)

    @property
    def stratum_sizes(self) -> tuple[int, ...]:
        """The number of units in each stratum. An unstratified sample is one stratum."""
        return self.strata or (self.n_units,)

    @property
    def exchangeable(self) -> bool:
        """Whether the units are independent and unstratified.

        The variance of a sum then follows from the sums of its terms and of their squares.
        """
        return self.has_independent_units and not self.strata

    @property
    def only_reorders(self) -> bool:
        """Whether every resample holds each row exactly once."""
        return isinstance(self.sampler, _core.EachUnitOnce)

    @property
    def repeats(self) -> bool:
        """Whether a row can be drawn more than once."""
        if isinstance(self.sampler, _core.FewUnits):
            return self.sampler.replaces
        return not isinstance(
            self.sampler, _core.EachUnitOnce | _core.Relabelling | _core.SignFlips
        )

    @property
    def has_mean_count_one(self) -> bool:
        """Whether every unit's expected count is 1, as in the bootstrap of rows or clusters."""
        sampler = self.sampler
        return type(sampler) is _core.Multinomial and sampler.n_draws == self.n_units

    def by_unit(self, terms: Array) -> Array:
        """Each unit's weighted total of the terms of its rows: (..., rows) to (..., units)."""
        if self.row_weights is not None:
            terms = terms * self.row_weights
        return terms if self.row_of_unit is None else terms[..., self.row_of_unit]

    def by_row(self) -> "Draw":
        """A draw with the same row counts, whose sampler gives them directly, weights included."""
        weights = np.ones(1) if self.row_weights is None else self.row_weights
        is_fractional = bool((weights % 1).any())
        units = self.first_unit + self.units_of_rows()[None]
        sampler = _core.WeightsFromCounts(self.sampler, units, 0, weights, is_fractional)
        return Draw(sampler, self.n_rows, size=None)

    def relative_to(self, weights: Floats | None) -> "Draw":
        """This draw with its row weights divided by `weights`, for a fit that has applied those."""
        if weights is None:
            return self
        row_weights = np.ones(self.n_rows) if self.row_weights is None else self.row_weights
        ratios = np.divide(row_weights, weights, out=np.ones(self.n_rows), where=weights > 0)
        return replace(self, size=None, row_weights=None if np.all(ratios == 1) else ratios)

    def multiplicities(self) -> Floats | None:
        """The number of observations that each jackknife value stands for; None if it is one."""
        return None

    def leave_one_out_sums(self, terms: Floats) -> Floats:
        """The sum of the terms (..., units) with each unit left out in turn, in the same shape."""
        return _core.leave_one_out_sums(terms)

    def units_and_df(self) -> list[tuple[float, float]]:
        """For each stratum, its number of independent units and the degrees of freedom per unit."""
        return [(n_units, 1.0) for n_units in self.stratum_sizes]

    def units_of_rows(self) -> Indices:
        """The unit that each row belongs to."""
        if self.unit_of_row is not None:
            return self.unit_of_row
        return np.arange(self.n_rows) if self.row_of_unit is None else np.argsort(self.row_of_unit)

    def quick_sums(self, terms: list[Array]) -> QuickSums | None:
        """A quicker way to the sums of these terms (..., units); None if none is as accurate.

        For one column of a tiny sample, or a small part of a large one, adding up the drawn units
        is quicker than counting them.
        """
        sampler = self.sampler
        if isinstance(sampler, _core.FewUnits):
            return QuickSums(sampler.as_list(), terms, bases=[])
        if type(sampler) is _core.Multinomial and sampler.tiny:
            is_one_column = len(terms) == 1 and terms[0].ndim == 1
            if is_one_column and self.has_mean_count_one and not self.stack:
                return QuickSums(sampler.as_list(), terms, bases=[])
        return None

    def rows(self, units: Indices) -> DrawnRows:
        """This sample's rows in each replicate, given the sampler's units (replicates, draws)."""
        rows = units[:, self.first_draw :][:, : self.size]
        if self.first_unit:
            rows = rows - self.first_unit
        if self.row_of_unit is not None:
            rows = self.row_of_unit[rows]
        return rows if self.positions is None else rows[:, self.positions]

    def replicate_numbers(self, start: int, cells: tuple[Indices, ...]) -> Indices:
        """The replicate number of each cell, to pass to `row_counts`.

        `cells` indexes an array (*lanes, replicates) whose first replicate is number `start`.
        """
        return start + cells[-1]

    def unit_counts(self, replicates: Indices) -> Array:
        """How often each unit is drawn in the replicates with these numbers."""
        counts = _core.counts(self.sampler, np.ascontiguousarray(replicates, dtype=np.int64))
        return counts[:, self.first_unit : self.first_unit + self.n_units]

    def row_counts(self, replicates: Indices) -> Array:
        """How often each row is drawn in the replicates with these numbers, times its weight."""
        if self.row_weights is not None:
            return self.by_row().row_counts(replicates)
        unit_counts = self.unit_counts(replicates)
        if self.row_of_unit is None:
            return unit_counts if self.unit_of_row is None else unit_counts[:, self.unit_of_row]
        counts = np.zeros((len(replicates), self.n_rows))
        counts[:, self.row_of_unit] = unit_counts
        return counts

    def variance_of_sum(self, effects: Floats, replicates: Indices | None) -> Floats:
        """Estimate the variance of the sum of the units' `effects` (..., units).

        It is their sum of squares about the means of their strata, in each of these replicates,
        or in the data if `replicates` is None.
        """
        counts = np.ones(self.n_units) if replicates is None else self.unit_counts(replicates)
        sizes = np.array(self.stratum_sizes)
        first_units = np.cumsum(sizes) - sizes
        n_drawn = np.add.reduceat(counts, first_units, axis=-1, dtype=np.float64)
        means = np.add.reduceat(counts * effects, first_units, axis=-1) / n_drawn
        return (counts * (effects - np.repeat(means, sizes, axis=-1)) ** 2).sum(axis=-1)

    def nested(self, key: Key, sample: int, period: int) -> "Draw":
        """The draw of an inner bootstrap, which resamples each resample `period` times.

        Its replicates [b * period, (b + 1) * period) are drawn from resample b.
        """
        sizes = self.stratum_sizes
        inner = _core.Multinomial(key, sample, sizes, sizes)
        return replace(self, sampler=_core.Nested(self.sampler, inner, period), shortcuts=False)

    def deletions(self, grouping: Grouping | None) -> Deletions:
        """The units that each jackknife sample leaves out. A `grouping` may make groups."""
        return Deletions.of(self.stratum_sizes, grouping, has_strata=bool(self.strata))

    def without_strata(self) -> "Draw":
        """The draw whose jackknife only leaves each unit out, and puts no other in its place."""
        return replace(self, strata=(), positions=None)

    def leaving_out(self, deletions: Deletions) -> "Draw":
        """The draw whose replicate b is the b-th jackknife sample."""
        if self.strata:  # a stand-in replaces each unit that is left out
            size = self.size
        elif self.size == self.n_rows == deletions.n_values and not deletions.groups:
            size = self.n_rows - 1
        else:
            size = None
        return having(self, sampler=deletions.sampler(), size=size, shortcuts=False)


@immutable
class StackedDraw(Draw):
    """The ordinary bootstrap of one sample, in every data set of a stack.

    The upper bits of a replicate's number say which data set it belongs to.
    """

    keys: Sequence[Key] = ()  # one for each data set

    @classmethod
    def of(cls, keys: Sequence[Key], sample: int, n_rows: int) -> "StackedDraw":
        stack = [_core.Multinomial(key, sample, [n_rows], [n_rows]) for key in keys]
        return cls(stack[0], n_rows, size=n_rows, stack=stack, keys=keys)

    def replicate_numbers(self, start: int, cells: tuple[Indices, ...]) -> Indices:
        data_sets, replicates = cells[-2], cells[-1]
        return start + replicates + (data_sets << _REPLICATE_BITS)

    def unit_counts(self, replicates: Indices) -> Array:
        counts = np.empty((len(replicates), self.n_units), dtype=np.uint8)
        data_sets, numbers = np.divmod(replicates, 1 << _REPLICATE_BITS)
        for i in np.unique(data_sets):
            counts[data_sets == i] = _core.counts(self.stack[i], numbers[data_sets == i])
        return counts

    def nested(self, key: Key, sample: int, period: int) -> Draw:
        inner_stack = self.of(self.keys, sample, self.n_rows).stack
        stack = [
            _core.Nested(outer, inner, period)
            for outer, inner in zip(self.stack, inner_stack, strict=True)
        ]
        return replace(self, sampler=stack[0], stack=stack)

    def leaving_out(self, deletions: Deletions) -> Draw:
        """Return a plain draw, since every data set leaves out the same rows."""
        return Draw(deletions.sampler(), self.n_rows, size=None)


def as_given(sample: Sample) -> Draw:
    """The draw whose only replicate is the sample itself."""
    n = sample.n_rows
    if sample.weights is None:
        return Draw(_core.EachUnitOnce([n]), n, n)
    # Both samplers give every row the count 1, but `EqualWeights` marks the counts as real weights.
    sampler = _core.EachUnitOnce([n]) if sample.has_frequencies else _core.EqualWeights(n, n)
    return Draw(sampler, n, size=None, row_weights=sample.weights)


def drawn_rows(draws: Sequence[Draw], start: int, stop: int) -> list[DrawnRows]:
    """For each sample, the rows of replicates [start, stop), in the order that a callable sees."""
    samplers = {draw.sampler for draw in draws}  # samples may share one
    units = {sampler: _core.units(sampler, start, stop) for sampler in samplers}
    return [draw.rows(units[draw.sampler]) for draw in draws]


def positions_keeping_strata(stratum_of_row: Indices) -> Indices | None:
    """The `Draw.positions` for rows that are drawn stratum by stratum; None if they are sorted.

    Each resampled row then replaces a row of the same stratum, so a mask built from the original
    labels still works.
    """
    if np.all(stratum_of_row[1:] >= stratum_of_row[:-1]):
        return None
    positions = np.empty(len(stratum_of_row), dtype=np.intp)
    positions[stable_order(stratum_of_row)] = np.arange(len(stratum_of_row))
    return positions


def with_replacement(key: Key, sample: int, n_rows: int, size: int | None = None) -> Draw:
    """The draw of `size` rows with replacement: by default, as many as the sample has."""
    size = size or n_rows
    return Draw(_core.Multinomial(key, sample, [n_rows], [size]), n_rows, size, shortcuts=True)
