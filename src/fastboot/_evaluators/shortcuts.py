"""Two shorter ways to the same bootstrap distribution, for large samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, RowCounts
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array

# Up to this size a compiled statistic always sees the same resamples as a callable.
SHORTCUT_ROWS = 5000
# One binomial variate costs about as much as drawing this many rows.
_ROWS_PER_DISTINCT = 700


class OrderStatistics:
    """Draws order statistics of one column directly, in constant time a replicate."""

    def __init__(self, reductions: Sequence[Reduction], sampler: _core.Multinomial) -> None:
        quantiles: list[Any] = [each for each in reductions if not each.is_size]
        self.sampler = sampler
        self.ordered = np.sort(quantiles[0].columns[0].values)
        self.sizes = [each.key for each in reductions if each.is_size]
        wanted = {each.key: each.ranks(sampler.n_draws) for each in quantiles}
        self.ranks = np.unique(np.array(list(wanted.values()), dtype=np.int64))
        self.places = {key: np.searchsorted(self.ranks, ranks) for key, ranks in wanted.items()}
        self.cost = 15.0 * len(self.ranks)

    def __call__(self, start: int, stop: int, reduced: Reduced, row_counts: RowCounts) -> None:
        values = self.ordered[self.sampler.order_statistics(self.ranks, start, stop)]
        reduced |= {key: np.array([float(self.sampler.n_draws)]) for key in self.sizes}
        reduced |= {key: values[places] for key, places in self.places.items()}


def shortened(reductions: Sequence[Reduction], draw: Draw) -> Draw | OrderStatistics:
    if not draw.shortcuts or draw.n_rows <= SHORTCUT_ROWS:
        return draw
    if not all(each.allows_shortcuts for each in reductions):
        return draw
    sampler: Any = draw.sampler  # only a multinomial has shortcuts
    if _order_statistics_of_one_column(reductions):
        return OrderStatistics(reductions, sampler)
    arrays = {id(a): a for each in reductions for a in each.arrays() if a is not None}
    kinds = _row_kinds(list(arrays.values()), draw.n_rows)
    if kinds is None:
        return draw
    multiplicities = np.bincount(kinds)
    examples = np.empty(len(multiplicities), dtype=np.intp)
    examples[kinds] = np.arange(draw.n_rows)
    return replace(draw, sampler=sampler.over(multiplicities), row_of_unit=examples)


def _order_statistics_of_one_column(reductions: Sequence[Reduction]) -> bool:
    others: list[Any] = [each for each in reductions if not each.is_size]
    if any(each.level is None for each in others) or len({e.columns[0] for e in others}) != 1:
        return False
    (column,) = others[0].columns
    return column.values.ndim == 1 and column.where is None


def _row_kinds(arrays: list[Array], n_rows: int) -> Array | None:
    """A number for each distinct row, or None if there are too many to gain by it."""
    limit = n_rows // _ROWS_PER_DISTINCT
    lanes = [lane for array in arrays for lane in array.reshape(-1, n_rows)]
    if any(_count_distinct(lane[:: _ROWS_PER_DISTINCT // 4]) > limit for lane in lanes):
        return None
    kinds = np.zeros(n_rows, dtype=np.intp)
    for lane in lanes:
        values = np.unique(lane)
        if len(values) > limit:
            return None
        kinds = kinds * len(values) + np.searchsorted(values, lane)
        present = np.unique(kinds)
        if len(present) > limit:
            return None
        kinds = np.searchsorted(present, kinds)
    return kinds


def _count_distinct(values: Array) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))
