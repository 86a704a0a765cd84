"""The covariance matrix of many columns, as one reduction instead of a sum for each pair.

A symmetric matrix is *packed*: its lower triangle lies line by line along the first axis.
"""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from fastboot import _core
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Guarded, RowCounts, Scalar
from fastboot._statistics.keyed import Step
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices, Mask

# A variance below this proportion of the raw second moment is recomputed in two passes.
_LEAST_VARIANCE_RATIO = 1 / 64
# With more products than this in all the rows, the jackknife leaves out groups of rows.
_MOST_JACKKNIFE_PRODUCTS = 1 << 22


class Gram(Reduction):
    """The packed sums of products of some columns, of which the first is all ones.

    `matrix` has the shape (rows, columns). It is finite, and 0 in the rows that take no part.
    """

    lanes = ()
    takes_row_weights = True
    allows_shortcuts = False

    def __init__(self, sample: int, matrix: Floats) -> None:
        self.sample, self.matrix = sample, matrix
        self.key = (Gram, sample, id(matrix))
        n_rows, n_columns = matrix.shape
        self.size = n_columns * (n_columns + 1) // 2
        self.row_cost = 1 + self.size / 50
        self.has_quick_jackknife = n_rows * self.size <= _MOST_JACKKNIFE_PRODUCTS

    def take(self, rows: Indices) -> Self:
        taken = copy.copy(self)
        taken.matrix = self.matrix[rows]
        return taken

    def reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        n_rows, n_columns = self.matrix.shape
        rows = _core.zero_columns(n_rows, n_columns + 1)  # the reducer's response stays 0
        rows[:, :n_columns] = self.matrix
        units = np.arange(n_rows) if unit_of_row is None else unit_of_row
        weights = np.ones(n_rows) if self.row_weights is None else self.row_weights
        return [_core.CrossProducts(rows, n_columns, units.astype(np.int32), weights, n_units)]

    def shaped(self, outputs: Floats) -> Floats:
        return outputs[: int(self.size)]

    def observed(self, *inputs: Floats) -> Floats:
        n_rows = len(self.matrix)
        sampler = _core.EachUnitOnce([n_rows])
        return self.shaped(_core.reduce(sampler, self.reducers(n_rows, None), [0], 0, 1))

    def leave_one_out(self, observed: Floats) -> "_WithoutEachRow":  # type: ignore[override]
        return _WithoutEachRow(observed, np.ascontiguousarray(self.matrix.T))


class _WithoutEachRow:
    """Stands for the array (products, rows) of a jackknife. It is made a few rows at a time."""

    def __init__(self, totals: Floats, columns: Floats) -> None:
        self.totals, self.columns = totals, columns

    def __getitem__(self, index: tuple[object, slice]) -> Floats:
        columns = self.columns[:, index[-1]]
        first, second = np.tril_indices(len(columns))
        products = columns.take(first, axis=0)
        products *= columns.take(second, axis=0)
        sums = np.subtract(self.totals, products, out=products)
        # Subtracting an outlier leaves mostly rounding error, so have that value recomputed.
        is_square = first == second
        has_cancelled = sums[is_square] < _LEAST_VARIANCE_RATIO * self.totals[is_square]
        sums[0, has_cancelled.any(axis=0)] = np.nan
        return sums


def packed_positions(n_columns: int) -> Indices:
    """The position in a packed matrix of each entry of the whole one."""
    numbers = np.arange(n_columns)
    row, column = np.maximum.outer(numbers, numbers), np.minimum.outer(numbers, numbers)
    return row * (row + 1) // 2 + column


def _moments_from_sums(sums: Floats, positions: Indices, first: Indices, second: Indices) -> Floats:
    """The packed covariances, with divisor n. `positions` locates the entries of the `sums`."""
    means = sums[positions[0, 1:]] / sums[0]
    covariances = sums.take(positions[first + 1, second + 1], axis=0)
    covariances *= 1 / sums[0]
    products = means.take(first, axis=0)
    products *= means.take(second, axis=0)
    covariances -= products
    return covariances


def _is_accurate(covariances: Floats, sums: Floats, positions: Indices) -> Mask:
    """Whether no variance of a replicate has cancelled. The check also fails on NaN."""
    n_columns = len(positions) - 1
    variances = covariances[positions.diagonal()[:n_columns]]
    raw_moments = sums[positions.diagonal()[1:]] / sums[0]
    return (variances >= _LEAST_VARIANCE_RATIO * raw_moments).all(axis=0)


def _two_pass_covariances(weights: Array, matrix: Floats) -> Floats:
    """The packed covariances under one replicate's counts. A constant column's are exactly 0."""
    drawn = np.flatnonzero(weights)
    if len(drawn) == 0:
        return np.full(1, np.nan)
    shares = weights[drawn] / weights.sum(dtype=np.float64)
    deviations = matrix[drawn] - matrix[drawn[0]]
    deviations -= np.einsum("r,rc->c", shares, deviations)
    covariances = np.einsum("ra,rb->ab", deviations * shares[:, None], deviations)
    return covariances[np.tril_indices(len(covariances))]


class _GuardedMatrix(Guarded):
    """Packed covariances, of which a replicate's are all recomputed if any is inaccurate."""

    def corrected(self, row_counts: RowCounts | None, quick: Floats, is_accurate: Mask) -> Floats:
        if row_counts is None or is_accurate.all():
            return quick
        values, matrix = quick.copy(), np.column_stack(self.columns)
        for replicate in np.flatnonzero(~is_accurate):
            (counts,) = row_counts(self.sample, (np.array([replicate]),))
            values[:, replicate] = self.from_rows(counts * self.included, matrix)
        return values

    def rounding(self) -> Scalar:
        largest = max(np.abs(column).max() for column in self.columns)
        return 16 * abs(self) + largest**2


def _included_rows(column: Column) -> Mask:
    return np.ones(len(column.values), dtype=bool) if column.where is None else column.where


def packed_covariances(columns: Sequence[Column]) -> Scalar:
    """Make the node for the covariances, with divisor n, of finite columns of the same rows."""
    sample, included = columns[0].sample, _included_rows(columns[0])
    sums = Gram(sample, np.column_stack([included, *(column.centred for column in columns)]))
    positions, (first, second) = packed_positions(len(columns) + 1), np.tril_indices(len(columns))
    quick = Step("mix", len(first), _moments_from_sums, sums, positions, first, second)
    is_accurate = Step("pick", len(columns), _is_accurate, quick, sums, positions)
    values = [column.finite for column in columns]
    return _GuardedMatrix(quick, is_accurate, _two_pass_covariances, sample, included, values)


def packed_sums_of_products(columns: Sequence[Column]) -> Scalar:
    """Make the node for the plain sums of products, in which a sum of zeros is exactly 0."""
    sample, included = columns[0].sample, _included_rows(columns[0])
    sums = Gram(sample, np.column_stack([included, *(column.finite for column in columns)]))
    sums.has_quick_jackknife = False  # nothing here would recompute a sum that has cancelled
    positions = packed_positions(len(columns) + 1)[1:, 1:][np.tril_indices(len(columns))]
    return Step("pick", len(positions), _at_positions, sums, positions)


def _at_positions(sums: Floats, positions: Indices) -> Floats:
    return sums.take(positions, axis=0)


def _to_correlations(covariances: Floats, first: Indices, second: Indices) -> Floats:
    inverse_sds = 1 / np.sqrt(covariances[first == second])
    correlations = inverse_sds.take(first, axis=0)
    correlations *= inverse_sds.take(second, axis=0)
    correlations *= covariances
    return np.clip(correlations, -1.0, 1.0, out=correlations)


def packed_correlations(columns: Sequence[Column]) -> Scalar:
    first, second = np.tril_indices(len(columns))
    covariances = packed_covariances([column.rescaled() for column in columns])
    node = Step("mix", len(first), _to_correlations, covariances, first, second)
    node.bounds = (-1.0, 1.0)
    return node
