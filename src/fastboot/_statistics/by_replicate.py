"""Steps on values that each replicate computes anew for every row, such as a fit's predictions.

Such values have the shape (rows, replicates), or broadcast to it. Counts have (replicates, rows).
The values of a row that is not drawn mean nothing, and may be NaN.
"""

import numpy as np

from fastboot import _core
from fastboot._statistics.keyed import as_counts
from fastboot._typing import Array, Floats, Indices, Mask


def aligned(counts: Array, values: Array) -> tuple[Array, Floats]:
    """Return both with the shape (replicates, rows), and with each replicate's rows adjacent."""
    counts, values = as_counts(counts), np.asarray(values, dtype=np.float64).T
    shape = np.broadcast_shapes(counts.shape, values.shape)
    values = np.broadcast_to(values, shape)
    if values.strides[1] != values.itemsize:
        values = np.ascontiguousarray(values)
    return np.broadcast_to(counts, shape), values


def counts_where(counts: Array, is_kept: Array) -> Array:
    """Return the counts, with 0 for the rows that are not kept."""
    return counts * (is_kept.T != 0)


def total(values: Array, counts: Array) -> Floats:
    return _core.sums_of_drawn(*aligned(counts, values))


def total_and_count_without_nan(values: Floats, counts: Array, n_drawn: Floats) -> Floats:
    """Return the shape (2, replicates). `n_drawn` is the count that includes any NaN."""
    totals = total(values, counts)
    if np.isnan(totals).any():
        counts = counts_where(counts, ~np.isnan(values))
        totals, n_drawn = total(values, counts), total(np.ones((1, 1)), counts)
    return np.stack(np.broadcast_arrays(totals, n_drawn))


def any_drawn(condition: Array, counts: Array) -> Mask:
    """Return whether the condition holds for any drawn row."""
    if not condition.any():
        return np.zeros(1, dtype=bool)
    return counts_where(counts, condition).any(axis=1)


def at_rows(values: Floats, rows: Floats) -> Floats:
    """Return the values of the listed `rows`, of shape (any number, replicates).

    Past the end of a replicate's list, an entry may be anything.
    """
    positions = np.nan_to_num(rows.T).clip(0, len(values) - 1).astype(np.intp)
    return np.take_along_axis(values.T, positions, axis=1).T


def auc(scores: Floats, counts: Array, is_positive: Mask) -> Floats:
    counts, scores = aligned(counts, scores)
    sorted_rows: Indices = np.argsort(scores)
    return _core.auc_of_scores(counts, scores, sorted_rows, is_positive.astype(np.uint8))


def concordance(risks: Floats, counts: Array, time: Array, event: Array) -> Floats:
    return _core.concordance_of_scores(*aligned(counts, risks), time, event)
