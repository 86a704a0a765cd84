"""Reductions: the nodes of an expression that read the counts. Each states its own rules."""

from collections.abc import Hashable
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Expression, Reduced, RowCounts, Scalar, is_whole
from fastboot._typing import Array, Floats, Indices

FIXED_SAMPLE = -2  # an outside array, beside samples that are only reordered


def in_lines(value: Floats, lanes: tuple[int, ...], n_replicates: int) -> Floats:
    """An argument of a reduction as the kernel takes it, with a line for each lane."""
    shape = (*lanes, n_replicates)
    whole = value if np.shape(value) == shape else np.broadcast_to(value, shape)
    return whole.reshape(-1, n_replicates)


class Reduction(Scalar):
    """Reduces one sample's rows under a resample's counts, to shape (*lanes, replicates).

    There are two ways to run. One that `is_sum` gives its `terms`, and the engine adds those up in
    whatever way is quickest. Any other gives its own kernel `reducers`. Such a one may have
    `arguments`, which are values of other reductions; it then runs in a later stage than they do.
    """

    sample: int
    lanes: tuple[int, ...]  # of one that has its own reducers
    is_sum = False  # it can then be differentiated, and added up across partitions
    is_size = False  # it is the sum of ones, which most draws know beforehand
    is_counts = False  # it is no reduction at all, but the counts themselves
    pairs_samples = False  # it matches up the rows of two samples
    level: float | None = None  # of the quantile, if it is the order statistics around one
    allows_shortcuts = True  # any draw with the same distribution will do
    has_quick_jackknife = True  # it is a sum, or has `leave_one_out`
    row_cost = 1.0  # rough nanoseconds a row for its reducers, while the rows fit in cache

    def meaning(self, inputs: list[int]) -> Hashable:
        return self.key

    def observed(self, *inputs: Floats) -> Floats:
        """Its value on the data as given, as a single replicate."""
        return _core.totals_of(self.terms())

    def terms(self) -> Array:
        """What each row adds, with shape (*lanes, rows)."""
        raise NotImplementedError

    def lines(self) -> Array:
        """What a partition needs to compute it: a sum's terms, or a quantile's values."""
        return self.terms()

    def arrays(self) -> list[Array | None]:
        """All that it reads of the rows."""
        return []

    def take(self, rows: Indices) -> Self:
        """The same reduction of only these rows, in this order."""
        raise NotImplementedError

    def reducers(self, n_units: int, unit_of_row: Indices | None) -> list[_core.Reducer]:
        """One for each lane."""
        raise NotImplementedError

    def shaped(self, outputs: Floats) -> Floats:
        """Its value, from the stacked outputs of those reducers."""
        raise NotImplementedError

    def leave_one_out(self, observed: Floats) -> Floats:
        """Its value without each row in turn."""
        raise NotImplementedError

    @cached_property
    def _earlier(self) -> list[Expression]:
        return list(map(Expression, self.arguments))

    @property
    def stage(self) -> int:
        return max(len(each.stages) for each in self._earlier) if self.arguments else 0

    def inputs(self, reduced: Reduced, row_counts: RowCounts) -> list[Floats]:
        """The values of its arguments, given those of the earlier stages."""
        return [each.evaluate(reduced, row_counts) for each in self._earlier]


class Size(Reduction):
    """The number of rows in a resample."""

    is_sum = is_size = True

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample, self.key, self.n_rows = sample, (Size, sample), n_rows

    def terms(self) -> Array:
        return np.ones(self.n_rows)

    def observed(self, *inputs: Floats) -> Floats:
        return np.array([float(self.n_rows)])


class Sum(Reduction):
    """The sum over rows of a product of finite arrays."""

    is_sum = True

    def __init__(self, sample: int, *factors: Array) -> None:
        self.sample, self.factors = sample, factors
        self.key = (Sum, sample, *sorted(map(id, factors)))

    def terms(self) -> Array:
        if not self.factors[1:]:
            return self.factors[0]
        with np.errstate(all="ignore"):
            return reduce(np.multiply, self.factors)

    def arrays(self) -> list[Array | None]:
        return list(self.factors)

    def rounding(self) -> Any:
        terms = self.terms()
        if is_whole(terms):
            return None
        one_sign = self.is_sum and (terms.min() >= 0 or terms.max() <= 0)
        return abs(self) if one_sign else 4 * np.abs(terms).sum(axis=-1, keepdims=True)


class CrossSum(Sum):
    """The sum of products of two samples' columns, when each sample is only reordered."""

    is_sum, pairs_samples = False, True

    def __init__(self, samples: tuple[int, int], x: Floats, y: Floats) -> None:
        self.sample, self.samples, self.factors = -1, samples, (x, y)  # it belongs to neither
        self.key = (CrossSum, samples, id(x), id(y))
