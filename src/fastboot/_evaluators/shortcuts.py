"""Two quicker ways to draw from the same bootstrap distribution, for large samples.

The quantiles of one column need only a few order statistics, which can be drawn directly. Rows that
are alike need only one count for them all; see `_schemes/kinds.py`.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from fastboot import _core
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw
from fastboot._schemes.kinds import over_common_kinds
from fastboot._statistics.expression import Reduced, RowCounts
from fastboot._statistics.ranks import QuantileNeighbours
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array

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


def find_shortcuts(
    reductions: Sequence[Reduction], draws: Sequence[Draw | None], needs_effects: bool
) -> dict[int, Draw | OrderStatistics]:
    """A quicker way to the distribution of its reductions, for each sample that has one.

    `needs_effects` says that the delta method will be used.
    """
    by_sampler: dict[_core.Sampler, dict[int, Draw]] = {}
    for sample, draw in enumerate(draws):
        is_allowed = draw and draw.shortcuts and not (needs_effects and draw.strata)
        if draw and is_allowed and draw.n_rows > SHORTCUT_ROWS and draw.row_weights is None:
            by_sampler.setdefault(draw.sampler, {})[sample] = draw
    shortcuts: dict[int, Draw | OrderStatistics] = {}
    for sharing in by_sampler.values():
        theirs = [reduction for reduction in reductions if reduction.sample in sharing]
        shortcuts |= zip(sharing, _shortcuts_of(theirs, list(sharing.values())), strict=False)
    return shortcuts


def _shortcuts_of(
    reductions: Sequence[Reduction], draws: Sequence[Draw]
) -> Sequence[Draw | OrderStatistics]:
    """One for each of some draws that share a sampler, or else none."""
    if not all(reduction.allows_shortcuts for reduction in reductions):
        return []
    sampler = draws[0].sampler
    quantiles = list(filter(_is_quantile, reductions))
    sizes = [reduction for reduction in reductions if reduction.is_size]
    is_ordered = len(quantiles) + len(sizes) == len(reductions) and not draws[0].strata
    if (
        is_ordered
        and isinstance(sampler, _core.Multinomial)
        and _are_of_one_plain_column(quantiles)
    ):
        return [OrderStatistics(quantiles, sizes, sampler)]

    arrays_by_id: dict[int, Array] = {}
    for reduction in reductions:
        arrays_by_id |= {id(array): array for array in reduction.telling_arrays()}
    return over_common_kinds(draws, list(arrays_by_id.values())) or []


def _is_quantile(reduction: Reduction) -> TypeGuard[QuantileNeighbours]:
    return reduction.level is not None


def _are_of_one_plain_column(quantiles: Sequence[QuantileNeighbours]) -> bool:
    """Whether they all are of the same column, which has one lane and leaves out no rows."""
    columns = {quantile.columns[0] for quantile in quantiles}
    if len(columns) != 1:
        return False
    (column,) = columns
    return column.values.ndim == 1 and column.where is None
