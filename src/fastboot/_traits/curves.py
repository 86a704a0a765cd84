"""Which entries of a compiled statistic read Kaplan-Meier curves, and what they read of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._inference.active import MOST_ACTIVE
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Expression
from fastboot._statistics.risk_sets import KaplanMeier
from fastboot._traits.outputs import Output
from fastboot._typing import Mask


def _reductions_of(output: Output) -> list[Any]:
    return list(Expression(output.node).reductions.values())


def read_only_whole_curves(
    outputs: list[Output], shape: tuple[int, ...], draws: Sequence[Draw]
) -> Mask:
    """The entries whose reductions are all of curves, with rows as units or with many clusters."""
    entries = np.zeros(shape, dtype=bool)
    for output in outputs:
        entries[output.entries] = all(
            r.is_survival_curve and not _has_few_clusters(r, draws[r.sample])
            for r in _reductions_of(output)
        )
    return entries


def _has_few_clusters(curve: KaplanMeier, draw: Draw) -> bool:
    clusters = draw.unit_of_row
    if clusters is None:
        return False
    return any(len(np.unique(clusters[rows])) <= MOST_ACTIVE for rows, _ in curve.rows_by_lane())


def read_a_median(outputs: list[Output], shape: tuple[int, ...]) -> Mask:
    """The entries that read the median of some curve."""
    entries = np.zeros(shape, dtype=bool)
    for output in outputs:
        reductions = _reductions_of(output)
        entries[output.entries] = any(r.is_survival_curve and r.is_median for r in reductions)
    return entries


def rows_read(outputs: list[Output], shape: tuple[int, ...]) -> Mask:
    """The rows of the curves that each entry reads. The last axis of `shape` is for the rows."""
    rows = np.zeros(shape, dtype=bool)
    for output in outputs:
        for reduction in _reductions_of(output):
            if reduction.is_survival_curve:
                in_curve = np.broadcast_to(reduction.columns[0].restricted(np.array(True)), shape)
                rows[output.entries] |= in_curve[output.entries]
    return rows
