"""Two shorter ways to the same bootstrap distribution, for large samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._engine.plan import Reduced
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduction, Size, Sum
from fastboot._statistics.ranks import Neighbours, Ranked
from fastboot._typing import Array

# Up to this size a compiled statistic always sees the same resamples as a callable.
SHORTCUT_ROWS = 5000
# One binomial variate costs about as much as drawing this many rows.
_ROWS_PER_DISTINCT = 700


class OrderStatistics:
    """Draws order statistics of one column directly, in constant time a replicate."""

    def __init__(self, reductions: Sequence[Reduction], sampler: _core.Multinomial) -> None:
        quantiles = [each for each in reductions if isinstance(each, Neighbours)]
        self.sampler = sampler
        self.ordered = np.sort(quantiles[0].columns[0].values)
        self.sizes = [each.key for each in reductions if isinstance(each, Size)]
        wanted = {each.key: each.ranks(sampler.n_draws) for each in quantiles}
        self.ranks = np.unique(np.array(list(wanted.values()), dtype=np.int64))
        self.places = {key: np.searchsorted(self.ranks, ranks) for key, ranks in wanted.items()}
        self.cost = 15.0 * len(self.ranks)

    def __call__(self, start: int, stop: int) -> Reduced:
        values = self.ordered[self.sampler.order_statistics(self.ranks, start, stop)]
        sizes: Reduced = {key: np.array([float(self.sampler.n_draws)]) for key in self.sizes}
        return sizes | {key: values[places] for key, places in self.places.items()}


def shortened(reductions: Sequence[Reduction], draw: Draw) -> Draw | OrderStatistics:
    sampler = draw.sampler
    if not draw.shortcuts or draw.n_rows <= SHORTCUT_ROWS:
        return draw
    assert isinstance(sampler, _core.Multinomial)
    if _order_statistics_of_one_column(reductions):
        return OrderStatistics(reductions, sampler)
    kinds = _row_kinds(_arrays(reductions), draw.n_rows)
    if kinds is None:
        return draw
    multiplicities = np.bincount(kinds)
    examples = np.empty(len(multiplicities), dtype=np.intp)
    examples[kinds] = np.arange(draw.n_rows)
    return replace(draw, sampler=sampler.over(multiplicities), row_of_unit=examples)


def _order_statistics_of_one_column(reductions: Sequence[Reduction]) -> bool:
    others = [each for each in reductions if not isinstance(each, Size)]
    quantiles = [each for each in others if isinstance(each, Neighbours)]
    columns = {each.columns[0] for each in quantiles}
    if len(quantiles) < len(others) or len(columns) != 1:
        return False
    column = columns.pop()
    return column.values.ndim == 1 and column.where is None


def _arrays(reductions: Sequence[Reduction]) -> list[Array]:
    """Every array that the reductions read, once."""
    arrays: list[Array | None] = []
    for each in reductions:
        if isinstance(each, Sum):
            arrays += each.factors
        elif isinstance(each, Ranked):
            arrays += [array for x in each.columns for array in (x.values, x.where)]
    return list({id(array): array for array in arrays if array is not None}.values())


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
