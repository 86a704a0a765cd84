"""Reductions: the nodes of an expression that read the counts. This has the base class and sums."""

import copy
from collections.abc import Hashable
from functools import cached_property, reduce
from typing import Self

import numpy as np

from fastboot import _core
from fastboot._statistics.column import Column
from fastboot._statistics.expression import (
    Expression,
    Reduced,
    RoundingError,
    RowCounts,
    Scalar,
    SomeRows,
    is_whole,
)
from fastboot._typing import Array, Floats, Indices

# Numbers that stand in for a sample's.
BOTH_SAMPLES = -1  # a sum over two samples belongs to neither of them
FIXED_SAMPLE = -2  # an array from outside the data, which stays put while the samples are reordered


def as_kernel_input(value: Floats, lanes: tuple[int, ...], n_replicates: int) -> Floats:
    """Reshape the value of a reduction's argument for the kernel, to (all lanes, replicates)."""
    shape = (*lanes, n_replicates)
    broadcast = value if np.shape(value) == shape else np.broadcast_to(value, shape)
    return broadcast.reshape(-1, n_replicates)


class Reduction(Scalar):
    """Reduces one sample's rows under a resample's counts, to shape (*lanes, replicates).

    There are two ways to run. One that `is_sum` gives its `terms`, and the engine adds those up in
    whatever way is quickest. Any other gives its own kernel `reducers`. Such a one may have
    `arguments`, which are values of other reductions; it then runs in a later stage than they do.
    """

    sample: int
    lanes: tuple[int, ...]  # set only if it has its own reducers
    is_sum = False  # a sum can be differentiated, and added up across partitions
    column: Column | None = None  # if it is the total of one, less any origin
    counts_rows = False  # it is the sum of a mask
    is_size = False  # it is the sum of ones, which most draws know beforehand
    is_counts = False  # it reduces nothing, and its value is the counts themselves
    is_order = False  # it reduces nothing, and its value is the rows in the order drawn
    pairs_samples = False  # it matches up the rows of two samples
    is_cross_table = False  # it counts the rows by the keys of two samples that are paired anew
    is_survival_curve = False  # it summarises a Kaplan-Meier curve
    level: float | None = None  # if it is the order statistics around a quantile, that one's level
    allows_shortcuts = True  # its draw may be replaced by a quicker one with the same distribution
    has_quick_jackknife = True  # it is a sum, or has `leave_one_out`
    takes_row_weights = False  # its reducers can multiply each row's count by `row_weights`
    row_weights: Floats | None = None
    row_cost = 1.0  # rough nanoseconds for each row in its reducers, while the rows fit in cache

    def merge_key(self, inputs: list[Hashable]) -> Hashable:
        return self.key

    def observed(self, *inputs: Floats) -> Floats:
        """Compute its value on the data as given, as one replicate, from its arguments' values."""
        return _core.lane_sums(self.terms())

    def terms(self) -> Array:
        """Return what each row adds to a sum, with shape (*lanes, rows)."""
        raise NotImplementedError

    def row_values(self) -> Array:
        """Return what a partition needs to compute it: a sum's terms, or a quantile's values."""
        return self.terms()

    def arrays(self) -> list[Array | None]:
        """List the arrays that it reads."""
        return []

    def arrays_that_tell_rows_apart(self) -> list[Array]:
        """List arrays such that rows which agree in all of them are interchangeable."""
        return [array for array in self.arrays() if array is not None]

    def take(self, rows: Indices) -> Self:
        """Return the same reduction of only these rows, in this order."""
        raise NotImplementedError

    def with_row_weights(self, weights: Floats) -> Self:
        weighted = copy.copy(self)
        weighted.row_weights = np.ascontiguousarray(weights, dtype=np.float64)
        return weighted

    def reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        """Return a kernel reducer for each lane. `unit_of_row` is None if rows are the units."""
        raise NotImplementedError

    def shaped(self, outputs: Floats) -> Floats:
        """Turn the stacked outputs of its `reducers` into its value."""
        raise NotImplementedError

    def leave_one_out(self, observed: Floats) -> Floats:
        """Compute its value without each row in turn, given its value with all of them."""
        raise NotImplementedError

    @cached_property
    def _argument_expressions(self) -> list[Expression]:
        return list(map(Expression, self.arguments))

    @property
    def stage(self) -> int:
        """The number of stages that must run before it can."""
        if not self.arguments:
            return 0
        return max(len(expression.stages) for expression in self._argument_expressions)

    def inputs(self, reduced: Reduced, row_counts: RowCounts) -> list[Floats]:
        """Evaluate its arguments, given the reductions of the earlier stages."""
        return [argument.evaluate(reduced, row_counts) for argument in self._argument_expressions]


class Size(Reduction):
    """The number of rows in a resample."""

    is_sum = True
    is_size = True
    bounds = (0.0, np.inf)

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample = sample
        self.n_rows = n_rows
        self.key = (Size, sample)

    def terms(self) -> Array:
        return np.ones(self.n_rows)

    def observed(self, *inputs: Floats) -> Floats:
        return np.array([float(self.n_rows)])

    def sliced(self, rows: SomeRows) -> Scalar:
        return Size(self.sample, rows.sizes[self.sample])


class Sum(Reduction):
    """The sum over the drawn rows of a product of finite arrays, each of shape (*lanes, rows)."""

    is_sum = True

    def __init__(self, sample: int, *factors: Array, column: Column | None = None) -> None:
        self.sample, self.column = sample, column
        self.counts_rows = len(factors) == 1 and factors[0].dtype == bool
        if self.counts_rows or (column is not None and column.is_boolean):
            self.bounds = (0.0, np.inf)
        self.factors = factors
        self.key = (Sum, sample, *sorted(map(id, factors)))

    def terms(self) -> Array:
        if len(self.factors) == 1:
            return self.factors[0]
        with np.errstate(all="ignore"):
            return reduce(np.multiply, self.factors)

    def arrays(self) -> list[Array | None]:
        return list(self.factors)

    def sliced(self, rows: SomeRows) -> Scalar:
        if self.pairs_samples:
            return super().sliced(rows)
        factors = [rows.array(self.sample, factor) for factor in self.factors]
        node = Sum(self.sample, *factors, column=self.column and rows.column(self.column))
        node.bounds = self.bounds
        return node

    def rounding(self) -> RoundingError:
        terms = self.terms()
        if is_whole(terms):
            return None
        cannot_cancel = self.is_sum and (terms.min() >= 0 or terms.max() <= 0)
        return abs(self) if cannot_cancel else 4 * np.abs(terms).sum(axis=-1, keepdims=True)


class CrossSum(Sum):
    """The sum of products of two samples' columns, when each sample is only reordered."""

    is_sum = False  # its terms change with the pairing, so they cannot be added under counts
    pairs_samples = True

    def __init__(self, samples: tuple[int, int], x: Floats, y: Floats) -> None:
        """`x` is a column of the first of the two `samples`, and `y` of the second."""
        self.sample = BOTH_SAMPLES
        self.samples = samples
        self.factors = (x, y)
        self.key = (CrossSum, samples, id(x), id(y))
