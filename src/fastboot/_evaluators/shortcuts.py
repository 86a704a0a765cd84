"""Two quicker ways to draw from the same bootstrap distribution, for large samples.

The quantiles of one column need only a few order statistics, which can be drawn directly. Data with
few distinct rows needs only a count for each of those.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from fastboot import _core
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, RowCounts
from fastboot._statistics.ranks import QuantileNeighbours
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Indices

# Up to this size a compiled statistic always sees the same resamples as a called one.
SHORTCUT_ROWS = 5000
# One binomial variate, for the count of a distinct row, costs as much as drawing this many rows.
_ROWS_PER_DISTINCT = 700
_FIRST_LOOK_STRIDE = _ROWS_PER_DISTINCT // 4  # a look at rows this far apart rules out most data
_ORDER_STATISTIC_COST = 15.0  # rough nanoseconds


class OrderStatistics:
    """Draws the order statistics of one column directly, in constant time for each replicate."""

    def __init__(
        self,
        quantiles: Sequence[QuantileNeighbours],
        sizes: Sequence[Reduction],
        sampler: _core.Multinomial,
    ) -> None:
        self.sampler = sampler
        self.sorted_values = np.sort(quantiles[0].columns[0].values)
        self.size_keys = [size.key for size in sizes]
        ranks_by_key = {quantile.key: quantile.ranks(sampler.n_draws) for quantile in quantiles}
        self.ranks = np.unique(np.array(list(ranks_by_key.values()), dtype=np.int64))
        # Where each quantile's two order statistics lie among those `ranks`.
        self.indices_by_key = {
            key: np.searchsorted(self.ranks, ranks) for key, ranks in ranks_by_key.items()
        }
        self.cost = _ORDER_STATISTIC_COST * len(self.ranks)

    def __call__(self, start: int, stop: int, reduced: Reduced, row_counts: RowCounts) -> None:
        """Add the reductions of replicates [start, stop) to `reduced`, as a `Pass` does."""
        values = self.sorted_values[self.sampler.order_statistics(self.ranks, start, stop)]
        for key in self.size_keys:
            reduced[key] = np.array([float(self.sampler.n_draws)])
        for key, indices in self.indices_by_key.items():
            reduced[key] = values[indices]


def find_shortcut(reductions: Sequence[Reduction], draw: Draw) -> Draw | OrderStatistics | None:
    """A quicker way than this draw to the distribution of one sample's reductions, or None."""
    if not draw.shortcuts or draw.n_rows <= SHORTCUT_ROWS:
        return None
    if not all(reduction.allows_shortcuts for reduction in reductions):
        return None
    sampler = draw.sampler
    if not isinstance(sampler, _core.Multinomial):  # no other sampler has shortcuts
        return None

    quantiles = list(filter(_is_quantile, reductions))
    sizes = [reduction for reduction in reductions if reduction.is_size]
    if len(quantiles) + len(sizes) == len(reductions) and _are_of_one_plain_column(quantiles):
        return OrderStatistics(quantiles, sizes, sampler)

    arrays_by_id: dict[int, Array] = {}
    for reduction in reductions:
        arrays_by_id |= {id(array): array for array in reduction.arrays() if array is not None}
    most_distinct = draw.n_rows // _ROWS_PER_DISTINCT
    codes = codes_of_distinct_rows(list(arrays_by_id.values()), draw.n_rows, most_distinct)
    if codes is None:
        return None
    multiplicities = np.bincount(codes)
    row_of_code = np.empty(len(multiplicities), dtype=np.intp)
    row_of_code[codes] = np.arange(draw.n_rows)  # any row with that code will do
    return replace(draw, sampler=sampler.over(multiplicities), row_of_unit=row_of_code)


def _is_quantile(reduction: Reduction) -> TypeGuard[QuantileNeighbours]:
    return reduction.level is not None


def _are_of_one_plain_column(quantiles: Sequence[QuantileNeighbours]) -> bool:
    """Whether they all are of the same column, which has one lane and leaves out no rows."""
    columns = {quantile.columns[0] for quantile in quantiles}
    if len(columns) != 1:
        return False
    (column,) = columns
    return column.values.ndim == 1 and column.where is None


def codes_of_distinct_rows(arrays: list[Array], n_rows: int, most_distinct: int) -> Indices | None:
    """A code for each row, which equal rows share. None if over `most_distinct` rows differ."""
    lanes = [lane for array in arrays for lane in array.reshape(-1, n_rows)]
    if any(_count_distinct(lane[::_FIRST_LOOK_STRIDE]) > most_distinct for lane in lanes):
        return None
    codes = np.zeros(n_rows, dtype=np.intp)
    for lane in lanes:
        values = np.unique(lane)
        if len(values) > most_distinct:
            return None
        codes = codes * len(values) + np.searchsorted(values, lane)
        codes_in_use = np.unique(codes)
        if len(codes_in_use) > most_distinct:
            return None
        codes = np.searchsorted(codes_in_use, codes)
    return codes


def _count_distinct(values: Array) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))
