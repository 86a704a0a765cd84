"""The three kinds of rearrangement that a permutation test can make, of rows or of clusters.

Throughout, `strata` has an array for each sample, with the stratum of each of its rows.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._data.labels import is_nested_in, stable_order
from fastboot._data.samples import Data, Sample, Variable
from fastboot._keys import FIXED_KEY
from fastboot._schemes.draw import Draw, QuickSums, positions_keeping_strata
from fastboot._schemes.frequencies import frequencies_of
from fastboot._schemes.groups import ClusterDraw
from fastboot._typing import Array, Floats, Indices, Key, immutable

_MOST_OBSERVATIONS = 10**9  # of a table; NumPy's hypergeometric variates are accurate up to here
_COUNTABLE = math.log(1e18)  # the log of the most arrangements that are counted exactly
# For these numbers of rows, sign flips look up sums of eight rows in a table. With more, too few
# replicates would share a table.
_TABULATED_ROWS = range(512, 1 << 17)
_BITS_PER_STEP = 512  # the kernel makes random signs for this many rows at a time
_MOST_CANCELLATION = 8  # the factor by which a quick sum's terms may exceed the true sum's
_LARGEST_SAFE_INTEGER = 2**62  # int64 surely holds anything smaller, and its negative


@immutable
class Arrangements:
    """All the ways to rearrange some data that are equally likely under the null hypothesis."""

    source: Data  # the rows that the draws refer to
    log_count: float  # the natural log of their number
    count: Callable[[], int]  # computes their exact number, which may be huge
    # With a key, it gives the draws of random arrangements; with None, of each one in turn.
    draws: Callable[[Key | None], Sequence[Draw]]

    def total(self) -> float:
        """The number of arrangements; infinite if there are too many to be worth counting."""
        return self.count() if self.log_count < _COUNTABLE else math.inf


@immutable
class _SignFlips(Draw):
    """Takes, for each of n positions i, either row i or its mirror image, which is row n + i."""

    sampler: _core.SignFlips

    def quick_sums(self, terms: list[Array]) -> QuickSums | None:
        """Start from the total of the mirror images, and add a difference for each row not flipped.

        That reads half as many terms. It gives None if the sums could lose digits to cancellation.
        """
        n = self.n_rows // 2
        halves = [array.astype(np.float64).reshape(*array.shape[:-1], 2, -1) for array in terms]
        for pair in halves:
            magnitudes = np.abs(pair)
            least_sum, most_sum = magnitudes.min(axis=-2).sum(-1), magnitudes.max(axis=-2).sum(-1)
            if not np.all(_MOST_CANCELLATION * least_sum >= most_sum):
                return None
        differences = [pair[..., 0, :] - pair[..., 1, :] for pair in halves]
        bases = [pair[..., 1:, :].sum(-1) for pair in halves]
        is_one_column = sum(array.size for array in differences) == n
        if is_one_column and n in _TABULATED_ROWS and not self.sampler.is_enumerated:
            (column,) = differences
            padding = np.zeros(-n % _BITS_PER_STEP)
            padded = np.append(column, padding).reshape(*column.shape[:-1], -1)
            return QuickSums(self.sampler.as_bits(), [padded], bases)
        return QuickSums(self.sampler.first_half(), differences, bases)


@immutable
class GroupAssignments:
    """The ways to deal some units among groups of fixed sizes, within strata.

    The sampler takes the units in their `order`, or as they lie if that is None. In a table, a unit
    stands for `multiplicities` of observations, which are dealt one by one.
    """

    sizes: list[list[int]]  # of each group, in each stratum
    order: Indices | None = None
    multiplicities: Indices | None = None  # in that order
    n_units_by_stratum: list[int] | None = None

    @classmethod
    def of(
        cls, groups: Indices, strata: Indices | None, frequencies: Floats | None
    ) -> "GroupAssignments":
        """From the group and the stratum that each unit has in the data."""
        strata = (
            np.zeros_like(groups) if strata is None else np.unique(strata, return_inverse=True)[1]
        )
        n_groups, n_strata = groups.max() + 1, strata.max() + 1
        table = np.bincount(groups * n_strata + strata, frequencies, n_groups * n_strata)
        sizes = table.astype(np.int64).reshape(n_groups, n_strata).tolist()
        if frequencies is None:
            return cls(sizes, stable_order(strata) if n_strata > 1 else None)
        if frequencies.sum() >= _MOST_OBSERVATIONS:
            raise ValueError(
                f"In a permutation test, `frequencies` must add up to under {_MOST_OBSERVATIONS:,}."
            )
        order = np.lexsort([frequencies == 1, strata])  # the sampler takes single rows last
        return cls(sizes, order, frequencies[order].astype(np.intp), np.bincount(strata).tolist())

    def sampler(self, key: Key | None) -> _core.Sampler:
        if key is None:
            return _core.AllRelabellings(self.sizes)
        sampler = _core.Relabelling(key, self.sizes)
        if self.multiplicities is None or self.n_units_by_stratum is None:
            return sampler
        return sampler.over(self.multiplicities, self.n_units_by_stratum)

    def log_count(self) -> float:
        if self.multiplicities is not None:
            return math.inf  # those of a table are never listed
        return sum(
            _sum_of_log_factorials([sum(stratum)]) - _sum_of_log_factorials(stratum)
            for stratum in zip(*self.sizes, strict=True)
        )

    def count(self) -> int:
        return math.prod(map(_multinomial_coefficient, zip(*self.sizes, strict=True)))


def _between_samples(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """The arrangements that deal the pooled rows among the samples, within strata."""
    source = data.of([Sample((pool,)) for pool in data.pools()])
    n_rows, n_samples = sum(data.sizes), len(data.sizes)
    assignments = GroupAssignments([[n] for n in data.sizes])
    if strata or data.is_weighted:
        assignments = GroupAssignments.of(
            np.arange(n_samples).repeat(data.sizes),
            np.concatenate(strata) if strata else None,
            np.concatenate(frequencies_of(data.samples)) if data.is_weighted else None,
        )
    if assignments.order is not None:
        source = source.subset([assignments.order] * n_samples)
    largest_sample = data.sizes.index(max(data.sizes))

    def draws(key: Key | None) -> list[Draw]:
        sampler = assignments.sampler(key)
        if data.is_weighted:
            sizes = enumerate(map(sum, assignments.sizes))
            return [Draw(sampler, n_rows, size, first_unit=i * n_rows) for i, size in sizes]
        return [
            Draw(
                sampler,
                n_rows,
                size,
                first_unit=sample * n_rows,
                first_draw=sum(data.sizes[:sample]),
                positions=positions_keeping_strata(strata[sample]) if strata else None,
                gets_remaining_rows=n_samples == 2 and sample == largest_sample,
                shortcuts=key is not None,
            )
            for sample, size in enumerate(data.sizes)
        ]

    if not data.is_weighted:
        source = replace(source, rearrangement="dealt")
    return Arrangements(source, assignments.log_count(), assignments.count, draws)


def _within_rows(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """The arrangements that permute each row's values among the paired variables.

    With a single variable, they flip its signs.
    """
    if strata is not None:
        raise ValueError(
            "`strata` has no meaning for `permutation_type='samples'`, which moves nothing "
            "between rows; leave it out."
        )
    variables = data.variables
    (n_rows,) = data.sizes
    if len(variables) > 2:  # each row is a stratum, with one value in each sample
        return _between_samples(data.unpaired(), [np.arange(n_rows)] * len(variables))
    # The source has the rows, followed by their mirror images.
    if len(variables) == 2:
        x_then_y = data.pools()[0]
        y_then_x = data.pools(slice(None, None, -1))[1]
        source = data.of([Sample((x_then_y, y_then_x))])
    else:
        source = data.of([Sample((_followed_by_negatives(variables[0]),))])
    if data.is_weighted:
        return _flips_of_table(source, frequencies_of(data.samples)[0])

    def draws(key: Key | None) -> list[Draw]:
        in_turn = key is None
        sampler = _core.SignFlips(key or FIXED_KEY, n_rows, in_turn)
        return [_SignFlips(sampler, n_rows=2 * n_rows, size=n_rows)]

    return Arrangements(
        replace(source, rearrangement="flipped"),
        log_count=n_rows * math.log(2),
        count=lambda: 2**n_rows,
        draws=draws,
    )


def _flips_of_table(source: Data, frequencies: Floats) -> Arrangements:
    """Each row's observations are shared at random between the row and its mirror image."""
    n_rows, counts = len(frequencies), frequencies.astype(np.int64).tolist()
    rows_in_pairs = np.arange(2 * n_rows).reshape(2, -1).T.ravel()

    def draws(key: Key | None) -> list[Draw]:
        assert key is not None
        sampler = _core.Multinomial(key, 0, [2] * n_rows, counts)
        return [Draw(sampler, 2 * n_rows, size=sum(counts), row_of_unit=rows_in_pairs)]

    return Arrangements(source, log_count=math.inf, count=lambda: 2 ** sum(counts), draws=draws)


def _pairings(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """The arrangements that reorder each of the paired variables separately, within strata."""
    source = data.unpaired()
    n_samples = len(source.samples)
    (n_rows,) = data.sizes
    stratum_of_row = strata[0] if strata else np.zeros(n_rows, dtype=np.intp)
    counts = np.bincount(stratum_of_row)
    sizes = counts[counts > 0].tolist()
    if len(sizes) > 1:
        source = source.subset([np.argsort(stratum_of_row, kind="stable")] * n_samples)

    def orders_per_sample() -> int:
        return math.prod(map(math.factorial, sizes))

    def sampler_of(sample: int, key: Key | None) -> _core.Sampler:
        if key is None:  # it keeps each order while the earlier samples run through theirs
            return _core.AllPermutations(sizes, orders_per_sample() ** sample)
        return _core.EachUnitOnce(sizes, key, sample)

    def draws(key: Key | None) -> list[Draw]:
        positions = positions_keeping_strata(stratum_of_row)
        is_free = key is not None and len(sizes) == 1  # any row may be paired with any other
        return [
            Draw(sampler_of(sample, key), n_rows, n_rows, positions=positions, shortcuts=is_free)
            for sample in range(n_samples)
        ]

    return Arrangements(
        source,
        log_count=n_samples * _sum_of_log_factorials(sizes),
        count=lambda: orders_per_sample() ** n_samples,
        draws=draws,
    )


# For each `permutation_type`, the function that gives its arrangements of rows.
TYPES = {"independent": _between_samples, "samples": _within_rows, "pairings": _pairings}


def _multinomial_coefficient(sizes: Iterable[int]) -> int:
    """The number of ways to deal `sum(sizes)` rows into groups of these sizes."""
    n_ways, n_dealt = 1, 0
    for size in sizes:
        n_dealt += size
        n_ways *= math.comb(n_dealt, size)
    return n_ways


def _sum_of_log_factorials(sizes: Iterable[int]) -> float:
    return sum([math.lgamma(n + 1) for n in sizes])


def _followed_by_negatives(variable: Variable) -> Variable:
    """A variable with twice the rows: its values, and then their negatives."""
    values = variable.values
    if type(variable) is not Variable or values.dtype.kind not in "biufcm":
        raise TypeError("Flipping signs needs `data` to be one array or Series of numbers.")
    if values.dtype.kind in "biu":  # a narrow or unsigned integer may have no negative
        fits_int64 = np.abs(values, dtype=float).max() < _LARGEST_SAFE_INTEGER
        values = values.astype(np.int64 if fits_int64 else float)
    return Variable(np.concatenate([values, -values], axis=variable.axis), variable.axis)


def of_clusters(
    kind: str, data: Data, strata: Sequence[Indices] | None, clusters: Sequence[Indices]
) -> Arrangements:
    """The arrangements that move whole clusters, for the `permutation_type` named by `kind`.

    They are the arrangements of each cluster's first row, which its other rows follow. `clusters`
    has an array for each sample, with the cluster of each of its rows.
    """
    if kind == "pairings" or (kind == "samples" and len(data.variables) > 2):
        raise ValueError(
            "`clusters` can be dealt among independent samples, or swapped between a pair. "
            "To test a cluster's arm, pass the rows of each arm as a sample."
        )
    cluster_of_row = np.concatenate(clusters)
    first_rows = [np.unique(codes, return_index=True)[1] for codes in clusters]
    n_clusters = sum(map(len, first_rows))
    if n_clusters > cluster_of_row.max() + 1:
        raise ValueError(
            "Some of the `clusters` have rows in more than one sample, so cannot move whole. If "
            "each sample numbers its own, give them different labels. If each cluster was split "
            "between the samples, pass the labels as `strata`."
        )
    if strata is not None and not is_nested_in(cluster_of_row, np.concatenate(strata)):
        raise ValueError("Some of the `clusters` lie in more than one of the `strata`.")
    strata_of_clusters = None if strata is None else _at_rows(strata, first_rows)
    of_first_rows = TYPES[kind](data.subset(first_rows), strata_of_clusters)

    # Its units are the clusters in order of stratum; under "samples", then their mirror images.
    cluster_of_unit = np.concatenate(_at_rows(clusters, first_rows))
    if strata_of_clusters is not None:
        order = np.argsort(np.concatenate(strata_of_clusters), kind="stable")
        cluster_of_unit = cluster_of_unit[order]
    unit_of_row = np.argsort(cluster_of_unit)[cluster_of_row]
    if kind == "samples":
        unit_of_row = np.concatenate([unit_of_row, unit_of_row + n_clusters])

    def draws(key: Key | None) -> list[Draw]:
        return [
            ClusterDraw(
                draw.sampler,
                n_rows=len(unit_of_row),
                size=None,
                first_unit=draw.first_unit,
                first_draw=draw.first_draw,
                unit_of_row=unit_of_row,
                n_clusters_drawn=draw.size,
            )
            for draw in of_first_rows.draws(key)
        ]

    return replace(of_first_rows, source=TYPES[kind](data, None).source, draws=draws)


def _at_rows(codes_by_sample: Sequence[Indices], rows_by_sample: list[Indices]) -> list[Indices]:
    """For each sample, the codes of the chosen rows."""
    return [codes[rows] for codes, rows in zip(codes_by_sample, rows_by_sample, strict=True)]
