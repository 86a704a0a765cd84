"""Nodes for a permutation test that reorders each sample by itself, and so pairs the rows anew."""

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Argument, Scalar, is_whole
from fastboot._statistics.keyed import Step
from fastboot._statistics.reductions import FIXED_SAMPLE, Reduction
from fastboot._typing import Array, Floats, Indices

_LONG_RESAMPLE = 4096  # rows


class DrawnOrder(Reduction):
    """The row that stands at each position of a reordered sample, with shape (replicates, rows)."""

    is_order = True
    pairs_samples = True  # a position is what pairs a row with those of other samples
    has_quick_jackknife = False

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample = sample
        self.n_rows = n_rows
        self.key = (DrawnOrder, sample)
        # No pass over the data is shared here, so long resamples are best taken a few at a time.
        self.size = n_rows if n_rows < _LONG_RESAMPLE else n_rows * _core.TILE_REPLICATES
        self.cost = 3.0 * n_rows

    def observed(self, *inputs: Floats) -> Array:
        return np.arange(self.n_rows)[None]


def _order_of(sample: int, n_rows: int) -> Argument:
    return np.arange(n_rows)[None] if sample == FIXED_SAMPLE else DrawnOrder(sample, n_rows)


def _take_in_order(order: Indices, values: Floats) -> Floats:
    return values.take(order).T


def in_drawn_order(sample: int, values: Floats) -> Scalar:
    """Make the node for a column's values in the order drawn, with shape (rows, replicates)."""
    return Step("pick", len(values), _take_in_order, _order_of(sample, len(values)), values)


def _match_positions(order: Indices, other_order: Indices) -> Indices:
    if len(other_order) > 1 and other_order.strides[0] == 0:  # that sample keeps its order
        return order
    order, other_order = np.broadcast_arrays(order, other_order)
    partners = np.empty(order.shape, np.intp)
    np.put_along_axis(partners, other_order, order, axis=1)
    return partners


def partners(sample: int, other_sample: int, n_rows: int) -> Scalar:
    """Make the node for the row of `sample` beside each row of the other: (replicates, rows)."""
    if other_sample == FIXED_SAMPLE:
        return DrawnOrder(sample, n_rows)
    orders = _order_of(sample, n_rows), _order_of(other_sample, n_rows)
    return Step("pick", n_rows, _match_positions, *orders)


def _add_by_cell(
    partner_rows: Indices, first_cells: Indices, keys: Indices, weights: Floats | None, n_cells: int
) -> Floats:
    n_replicates = len(partner_rows)
    cells = first_cells.take(partner_rows)
    cells += keys
    cells += n_cells * np.arange(n_replicates)[:, None]
    all_weights = None if weights is None else np.tile(weights, n_replicates)
    totals = np.bincount(cells.ravel(), all_weights, n_replicates * n_cells)
    return totals.astype(np.float64, copy=False).reshape(n_replicates, n_cells).T


def cross_tabulation(
    partner_rows: Scalar,
    partner_keys: Indices,
    keys: Indices,
    shape: tuple[int, int],
    weights: Floats | None,
) -> Scalar:
    """Count the rows, or add up their `weights`, by their partner's key and then by their own.

    `shape` has the numbers of those two kinds of key. The node has shape (cells, replicates).
    """
    n_cells = shape[0] * shape[1]
    rule = "pick" if weights is None or is_whole(weights) else "mix"
    size = max(n_cells, len(keys))
    first_cells = partner_keys.astype(np.intp) * shape[1]
    step = Step(rule, size, _add_by_cell, partner_rows, first_cells, keys, weights, n_cells)
    step.cost = 6.0 * size
    return step
