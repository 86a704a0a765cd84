"""Two quicker ways to draw from the same bootstrap distribution, for large samples.

Quantiles of separate groups of rows need only a few order statistics, which can be drawn directly.
Rows that are alike need only one count for them all; see `_schemes/kinds.py`.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import Self, TypeGuard

import numpy as np

from fastboot import _core
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw
from fastboot._schemes.kinds import over_common_kinds
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression, Reduced, RowCounts, raise_on_hazards
from fastboot._statistics.ranks import QuantileNeighbours
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats

_QUANTILE_COST, _GROUP_COST = 30.0, 50.0  # rough nanoseconds
_FEWEST_ROWS_ALWAYS_DRAWN = 40  # a resample practically never lacks all of so many


class OrderStatistics:
    """Draws quantiles' order statistics directly, in a time that does not grow with the rows.

    Each column must have a *group* of rows to itself. Given how many are drawn from each group,
    their order statistics are then independent.
    """

    def __init__(
        self,
        by_group: Sequence[list[QuantileNeighbours]],
        groups_of_counts: dict[Hashable, int],
        size_keys: Sequence[Hashable],
        draw: Draw,
    ) -> None:
        self.sampler, self.replaces = draw.sampler, draw.repeats
        self.groups_of_counts, self.size_keys = groups_of_counts, size_keys
        self.quantiles: list[tuple[QuantileNeighbours, Floats]] = []  # with the sorted values
        group_sizes = []
        for quantiles in by_group:
            column = quantiles[0].columns[0]
            included = column.values if column.where is None else column.values[column.where]
            group_sizes.append(len(included))
            values = np.append(included, np.nan)  # for the position -1, of an empty group
            values[:-1].sort()
            self.quantiles += [(q, values) for q in sorted(quantiles, key=lambda q: q.level)]
        self.group_sizes = np.array(group_sizes, dtype=np.int64)
        self.level_edges = np.cumsum([0, *map(len, by_group)], dtype=np.int64)
        self.levels = np.array([quantile.level for quantile, _ in self.quantiles], np.float64)
        self.cost = _QUANTILE_COST * len(self.levels) + _GROUP_COST * (len(by_group) - 1)

    @classmethod
    def of(cls, reductions: Sequence[Reduction], draw: Draw) -> Self | None:
        """None unless the reductions are only such quantiles, and numbers of rows."""
        by_column: dict[Column, list[QuantileNeighbours]] = {}
        size_keys, counts = [], []
        for reduction in reductions:
            if _is_quantile(reduction) and not reduction.lanes:
                by_column.setdefault(reduction.columns[0], []).append(reduction)
            elif reduction.is_size:
                size_keys.append(reduction.key)
            elif reduction.counts_rows:
                counts.append(reduction)
            else:
                return None
        groups = _groups_by_mask(list(by_column))
        groups_of_counts = {each.key: groups.get(_as_key(each.terms()), -1) for each in counts}
        if not groups or -1 in groups_of_counts.values():
            return None
        return cls(list(by_column.values()), groups_of_counts, size_keys, draw)

    def __call__(self, start: int, stop: int, reduced: Reduced, row_counts: RowCounts) -> None:
        """Add the reductions of replicates [start, stop) to `reduced`, as a `Pass` does."""
        n_drawn, positions = _core.order_statistics(
            self.sampler,
            self.replaces,
            self.group_sizes,
            self.level_edges,
            self.levels,
            start,
            stop,
        )
        for key in self.size_keys:
            reduced[key] = np.array([float(self.sampler.n_draws)])
        for key, group in self.groups_of_counts.items():
            reduced[key] = n_drawn[group]
        for (quantile, sorted_values), neighbours in zip(self.quantiles, positions, strict=True):
            reduced[quantile.key] = sorted_values.take(neighbours)


def _groups_by_mask(columns: Sequence[Column]) -> dict[bytes, int]:
    """The number of each column, by its mask. Empty if any has no rows, or they overlap."""
    masks = [column.restricted(np.ones(len(column.values), dtype=bool)) for column in columns]
    sizes = list(map(np.count_nonzero, masks))
    if not masks or min(sizes) == 0:
        return {}
    if np.count_nonzero(functools.reduce(np.logical_or, masks)) < sum(sizes):  # they overlap
        return {}
    return {_as_key(mask): group for group, mask in enumerate(masks)}


def find_shortcuts(
    expression: Expression, draws: Sequence[Draw | None], needs_effects: bool
) -> dict[int, Draw | OrderStatistics]:
    """A quicker way to the distribution of its reductions, for each sample that has one.

    `needs_effects` says that the delta method will be used, which needs each stratum's own rows.
    """
    by_sampler: dict[_core.Sampler, dict[int, Draw]] = {}
    for sample, draw in enumerate(draws):
        if draw is None or not draw.shortcuts or draw.n_rows <= SHORTCUT_ROWS * draw.n_copies:
            continue
        if draw.row_weights is None and not (needs_effects and draw.strata):
            by_sampler.setdefault(draw.sampler, {})[sample] = draw
    shortcuts: dict[int, Draw | OrderStatistics] = {}
    for sharing in by_sampler.values():
        theirs = [reduction for reduction in expression.stages[0] if reduction.sample in sharing]
        shortcuts |= zip(sharing, _shortcuts_of(theirs, list(sharing.values())), strict=False)
    return {} if shortcuts and _may_need_real_function(expression) else shortcuts


def _may_need_real_function(expression: Expression) -> bool:
    """Whether a resample may lack a small selection of rows, and so have to be written out."""
    if expression.nodes[expression.last].function is not raise_on_hazards:
        return False
    sizes = [each.terms().sum(axis=-1) for each in expression.stages[0] if each.counts_rows]
    return any(np.any((size > 0) & (size < _FEWEST_ROWS_ALWAYS_DRAWN)) for size in sizes)


def _shortcuts_of(
    reductions: Sequence[Reduction], draws: Sequence[Draw]
) -> Sequence[Draw | OrderStatistics]:
    """One for each of some draws that share a sampler, or else none."""
    if not all(reduction.allows_shortcuts for reduction in reductions):
        return []
    if isinstance(draws[0].sampler, _core.Multinomial | _core.FewUnits) and not draws[0].strata:
        order_statistics = OrderStatistics.of(reductions, draws[0])
        if order_statistics:
            return [order_statistics]

    arrays_by_id: dict[int, Array] = {}
    for reduction in reductions:
        arrays_by_id |= {id(array): array for array in reduction.arrays_that_tell_rows_apart()}
    return over_common_kinds(draws, list(arrays_by_id.values())) or []


def _is_quantile(reduction: Reduction) -> TypeGuard[QuantileNeighbours]:
    return reduction.level is not None


def _as_key(mask: Array) -> bytes:
    return np.packbits(mask).tobytes()
