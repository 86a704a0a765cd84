"""Nodes for a permutation test that reorders each sample by itself, and so pairs the rows anew."""

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Argument, RoundingError, Scalar, is_whole
from fastboot._statistics.keyed import Step
from fastboot._statistics.reductions import BOTH_SAMPLES, FIXED_SAMPLE, Reduction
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


class CrossTable(Reduction):
    """The number of rows with each pair of keys, when two samples are paired anew.

    Its value has the shape (cells, replicates), where the second sample's key varies fastest. With
    `weights`, which belong to the second sample's rows, it adds up those instead.
    """

    is_cross_table = pairs_samples = True
    has_quick_jackknife = False

    def __init__(
        self,
        samples: tuple[int, int],
        keys: tuple[Indices, Indices],
        shape: tuple[int, int],
        weights: Floats | None,
    ) -> None:
        self.sample, self.samples = BOTH_SAMPLES, samples
        self.keys, self.shape, self.weights = keys, shape, weights
        self.key = (CrossTable, samples, *(array.tobytes() for array in keys), id(weights))
        self.size = shape[0] * shape[1]

    def rounding(self) -> RoundingError:
        return None if self.weights is None or is_whole(self.weights) else abs(self)

    def observed(self, *inputs: Floats) -> Floats:
        in_order = np.arange(len(self.keys[0]))[None]
        return self.under(in_order, in_order)

    def under(self, first_order: Indices, second_order: Indices) -> Floats:
        """Its values, given each sample's rows in the order drawn: (replicates, rows)."""
        first_order, second_order = np.broadcast_arrays(first_order, second_order)
        n_replicates, n_cells = len(first_order), int(self.size)
        cells = (self.keys[0] * self.shape[1]).take(first_order)
        cells += self.keys[1].take(second_order)
        cells += n_cells * np.arange(n_replicates)[:, None]
        weights = None if self.weights is None else self.weights.take(second_order).ravel()
        totals = np.bincount(cells.ravel(), weights, n_replicates * n_cells)
        return totals.astype(np.float64, copy=False).reshape(n_replicates, n_cells).T
