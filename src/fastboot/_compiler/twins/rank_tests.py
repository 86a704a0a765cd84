"""Twins of SciPy's rank tests, of which only the statistic is compiled.

A resample's ranks follow from how often it draws each value. A permutation leaves the pooled ranks
as they are, so there they are found once, and a rank sum is a plain sum.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    column_of,
    difference,
    guard_too_few_rows,
    require_rows,
)
from fastboot._compiler.twins.scipy_results import ResultTuple, result_of_test
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas, moments
from fastboot._statistics.expression import Apply, Scalar
from fastboot._statistics.keyed import discordant_pairs
from fastboot._statistics.ranks import Ranking
from fastboot._statistics.reductions import Sum
from fastboot._typing import Array, Floats, Indices


def rows_to_rank(rows: Traced) -> Rows:
    """Return rows as NumPy's, provided that none of their values is missing."""
    if np.isnan(column_of(rows).values).any():
        refuse("ranks missing values")
    return as_rows(rows)


def _counts_by_pooled_value(samples: Sequence[Rows]) -> list[VaryingArray]:
    """Return how often each sample draws each value that any has, in increasing order."""
    all_values = np.concatenate([sample._values for sample in samples])
    pooled_values, all_codes = np.unique(all_values, return_inverse=True)
    ends, counts = np.cumsum([sample._n_rows for sample in samples]), []
    for sample, codes in zip(samples, np.split(all_codes, ends[:-1]), strict=True):
        groups = Groups(sample, codes, len(pooled_values), allows_batch=True)
        counts.append(as_varying(groups.sums(1.0)[0]))
    return counts


def _samples_to_rank(samples: Sequence[Traced], axis: Traced) -> list[Rows]:
    current_trace().check_axis(axis)
    current_trace().require_no_lanes()
    checked = list(map(rows_to_rank, samples))
    for sample in checked:
        guard_too_few_rows(sample._column(), 1, "a test")
    return checked


def _have_fixed_pooled_ranks(samples: Sequence[Rows]) -> bool:
    """Whether every replicate only divides the same pooled values among these samples."""
    data, first = current_trace().data, samples[0]
    return (
        data.rearrangement == "dealt"
        and sorted(sample._sample for sample in samples) == list(range(len(data.samples)))
        and all(np.array_equal(sample._values, first._values) for sample in samples)
        and all(np.array_equal(sample._row_numbers(), first._row_numbers()) for sample in samples)
    )


def _fixed_ranks(values: Array, rows: Indices) -> tuple[Floats, Floats]:
    """Return the midranks among these rows, 0 for the others, and the size of each row's tie."""
    ranking, ranks = Ranking(values[rows]), np.zeros(len(values))
    ranks[rows] = (ranking.scores + len(rows) + 1) / 2  # a score is twice the centred midrank
    return ranks, (len(rows) - ranking.n_different()).astype(np.float64)


def _varying_ranks(sizes: VaryingArray) -> VaryingArray:
    """Return the midrank of each value, given how often each is drawn."""
    return varying_arrays.accumulate(np.add, sizes) - (sizes - 1) / 2


def _rank_sums(samples: Sequence[Rows]) -> tuple[list[Scalar], Scalar | float]:
    """Return each sample's sum of the pooled midranks, and the sum of the cubed sizes of ties."""
    if _have_fixed_pooled_ranks(samples):
        ranks, tie_sizes = _fixed_ranks(samples[0]._values, samples[0]._row_numbers())
        return [Sum(sample._sample, ranks) for sample in samples], (tie_sizes**2).sum()
    counts = _counts_by_pooled_value(samples)
    sizes = functools.reduce(operator.add, counts)
    midranks = _varying_ranks(sizes)
    return [(of_sample @ midranks)._node for of_sample in counts], (sizes * sizes @ sizes)._node


def mannwhitneyu(
    x: Traced, y: Traced, *, alternative: str = "", axis: Traced = 0, method: str = ""
) -> ResultTuple:
    """The twin of `mannwhitneyu`: the number of pairs with x above y, with ties as half."""
    samples = _samples_to_rank([x, y], axis)
    (rank_sum, _), _ = _rank_sums(samples)
    n = moments.count(samples[0]._column())
    return result_of_test(rank_sum - n * (n + 1) / 2, axis)


def kruskal(*groups: Traced, axis: Traced = 0) -> ResultTuple:
    """The twin of `kruskal`: Kruskal and Wallis's H, corrected for ties."""
    samples = _samples_to_rank(list(map(as_floats, groups)), axis)
    rank_sums, cubed_ties = _rank_sums(samples)
    sizes = [moments.count(sample._column()) for sample in samples]
    n = functools.reduce(operator.add, sizes)
    squares = [
        (total - size * (n + 1) / 2) ** 2 / size
        for total, size in zip(rank_sums, sizes, strict=True)
    ]
    twelve_total_squares = n**3 - cubed_ties  # 12 times the ranks' sum of squares about their mean
    current_trace().add_hazard(twelve_total_squares <= 0, "all the values of a resample are equal")
    between = functools.reduce(operator.add, squares)
    return result_of_test(12 * (n - 1) * between / twelve_total_squares, axis)


def wilcoxon(
    x: Traced,
    y: Traced = None,
    zero_method: str = "wilcox",
    correction: bool = False,
    alternative: str = "two-sided",
    method: str = "auto",
    *,
    axis: Traced = 0,
) -> ResultTuple:
    """The twin of `wilcoxon`: the positive differences' rank sum, or if two-sided, the lesser."""
    given = [require_rows(rows) for rows in (x, y) if rows is not None]
    if any(rows._values.dtype.itemsize < np.dtype(np.float64).itemsize for rows in given):
        refuse("ranks differences of a narrow type, in which SciPy may find other ties")
    (differences,) = _samples_to_rank([as_floats(x) if y is None else difference(x, y)], axis)
    values, rows = differences._values, differences._row_numbers()
    is_nonzero = differences._column().restricted(values != 0)
    n_nonzero = moments.count_of(differences._sample, len(values), is_nonzero)
    current_trace().add_hazard(n_nonzero == 0, "all the differences of a resample are 0")

    ranked = rows[values[rows] != 0] if zero_method == "wilcox" else rows
    share_of_zero = 0.5 if zero_method == "zsplit" else 0.0
    above, below = _signed_rank_sums(differences, ranked, share_of_zero)
    lesser = Apply(np.minimum, above, below)
    return result_of_test(lesser if alternative == "two-sided" else above, axis)


def _signed_rank_sums(differences: Rows, ranked: Indices, share_of_zero: float) -> list[Scalar]:
    """Return the rank sums of the positive differences and of the negative ones.

    The absolute values of the `ranked` rows are ranked. A zero gives `share_of_zero` to each sum.
    """
    values = differences._values
    shares = [np.heaviside(values, share_of_zero), np.heaviside(-values, share_of_zero)]
    magnitudes = np.full(len(values), -1.0)  # which marks a row that is not ranked
    magnitudes[ranked] = np.abs(values[ranked])
    is_flipped = current_trace().data.rearrangement == "flipped"
    n_pairs = len(values) // 2
    if is_flipped and np.array_equal(magnitudes[:n_pairs], magnitudes[n_pairs:]):
        ranks = np.tile(_fixed_ranks(magnitudes[:n_pairs], ranked[ranked < n_pairs])[0], 2)
        # The rank sums add up to a constant, so only their difference is summed under the flips.
        total = (ranks * (shares[0] + shares[1])).sum() / 2
        excess = Sum(differences._sample, ranks * np.sign(values))
        return [(total + excess) / 2, (total - excess) / 2]
    distinct, codes = np.unique(magnitudes, return_inverse=True)
    groups = Groups(differences, codes, len(distinct), allows_batch=True)
    is_ranked = 1.0 * (magnitudes >= 0)
    sizes, *signed = map(as_varying, groups.sums(is_ranked, *(is_ranked * s for s in shares)))
    midranks = _varying_ranks(sizes)
    return [(counts @ midranks)._node for counts in signed]


def ks_2samp(data1: Traced, data2: Traced, *, method: str = "", axis: Traced = 0) -> ResultTuple:
    """The twin of `ks_2samp`: the largest distance between two empirical distribution functions."""

    def ecdf(counts: VaryingArray) -> VaryingArray:
        cumulative = varying_arrays.accumulate(np.add, counts)
        n = varying_arrays.reduce("sum", counts, axis=-1, keepdims=current_trace().vectorized)
        return cumulative / n

    samples = _samples_to_rank([data1, data2], axis)
    if _have_fixed_pooled_ranks(samples):  # the second has the rows that the first lacks
        first, second = (sample._column() for sample in samples)
        from_pool = formulas.kolmogorov_distance(first.ordinal)
        return result_of_test(from_pool * (1 + moments.count(first) / moments.count(second)), axis)
    first_counts, second_counts = _counts_by_pooled_value(samples)
    distances = abs(ecdf(first_counts) - ecdf(second_counts))
    return result_of_test(varying_arrays.reduce("max", distances, axis=-1)._node, axis)


def kendalltau(x: Traced, y: Traced, *, alternative: str = "") -> ResultTuple:
    """The twin of `kendalltau`, for its default variant, tau-b."""
    x, y = rows_to_rank(x), rows_to_rank(y)
    require_same_rows([x, y])
    by_x, _ = Groups.by_value(x)
    by_y, _ = Groups.by_value(y)
    cells, cell_codes = np.unique(by_x.codes * by_y.n_groups + by_y.codes, return_inverse=True)
    by_both = Groups(x, cell_codes, len(cells))

    # With the rows sorted by x and then y, the discordant pairs are the inversions of y's ranks.
    sorted_rows = np.lexsort([by_y.codes, by_x.codes])
    sorted_rows = sorted_rows[by_x.codes[sorted_rows] >= 0]
    _, y_ranks = np.unique(by_y.codes[sorted_rows], return_inverse=True)
    n = x._count() * 1.0

    def n_untied_pairs(groups: Groups) -> Number:
        sizes = groups.sums(1.0)[0]
        return (n * n - sizes @ sizes) / 2

    differ_in_x = n_untied_pairs(by_x)
    differ_in_y = n_untied_pairs(by_y)
    differ_in_both = differ_in_x + differ_in_y - n_untied_pairs(by_both)
    discordant = Number(discordant_pairs(by_x.row_counts, sorted_rows, y_ranks))
    concordant_less_discordant = differ_in_both - 2 * discordant
    tau = concordant_less_discordant / operate(np.sqrt, differ_in_x * differ_in_y)
    return result_of_test(tau._node, axis=None)
