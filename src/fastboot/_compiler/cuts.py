"""Rows on one side of a statistic of the resample, as in `x[x > x.mean()]`, or clipped to it."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._compiler.derived import DerivedRows, operate_on_varying
from fastboot._compiler.drawn import BareRows
from fastboot._compiler.numbers import Number, guard_overflow, node_of, scalar_type_of, sum_type
from fastboot._compiler.rounding import error_bound
from fastboot._compiler.symbolic import Function, Node, Traced, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, signature
from fastboot._statistics.ranks import AboveThreshold


class Side(NamedTuple):
    """Which rows pass a comparison with a threshold."""

    above: bool  # those above it, rather than those below
    inclusive: bool  # and those equal to it


# The side that passes in `comparison(rows, threshold)`.
SIDES: dict[np.ufunc, Side] = {
    np.greater: Side(above=True, inclusive=False),
    np.greater_equal: Side(above=True, inclusive=True),
    np.less: Side(above=False, inclusive=False),
    np.less_equal: Side(above=False, inclusive=True),
}
_COMPARISON_OF_SIDE = {side: comparison for comparison, side in SIDES.items()}

# Subtracting a sum that is this many times the size of the result would lose too many digits.
_MAX_CANCELLATION = 1e5


def _finite_column(rows: BareRows) -> Column:
    """Return the rows' column, provided that floats hold its values exactly and all are finite."""
    column = rows._column()
    if not isinstance(rows._values.dtype, np.dtype) or column.ordinal is not column:
        refuse(f"compares rows of {rows._values.dtype} with a statistic")
    if not _core.all_finite(column.values):
        refuse("compares rows with a statistic beside missing or infinite values")
    return column


def _totals_on_side(keys: Column, values: Column, threshold: Node, side: Side) -> list[Scalar]:
    """Reduce the drawn rows whose keys lie on one side of a threshold.

    Return their number, the sum of their values, and how near the threshold is to any drawn key.
    """

    def make() -> AboveThreshold:
        if side.above:
            return AboveThreshold(keys, values, threshold, side.inclusive)
        # `AboveThreshold` only looks above, so negate the keys and the threshold.
        negated_keys = Column(keys.sample, -keys.values, keys.where)
        return AboveThreshold(negated_keys, values, -threshold, side.inclusive)

    reduction = current_trace().cached(make, keys, values, signature(threshold), side)
    return [Apply(operator.itemgetter(i), reduction) for i in range(3)]


class Thresholded(DerivedRows):
    """The mask that compares some rows with a statistic, such as `x > x.mean()`.

    With `selected_rows`, it is instead those of them that pass, such as `y[x > x.mean()]`.
    """

    def __init__(
        self,
        compared_rows: BareRows,
        threshold: Number,
        side: Side,
        selected_rows: BareRows | None = None,
    ) -> None:
        self._compared_rows = compared_rows
        self._threshold = threshold
        self._side = side
        self._selected_rows = selected_rows
        self._keys = _finite_column(compared_rows)
        if selected_rows is None:
            self._library = compared_rows._library
            self._summands = self._keys
        else:
            self._library = selected_rows._library
            self._summands = _finite_column(selected_rows)

    @classmethod
    def _from_comparison(cls, comparison: np.ufunc, operands: Sequence[Traced]) -> "Thresholded":
        """Return the mask that compares rows and a statistic, given in either order."""
        side = SIDES[comparison]
        if isinstance(operands[0], Number):
            threshold, rows = operands
            side = Side(above=not side.above, inclusive=side.inclusive)
        else:
            rows, threshold = operands
        if threshold._keeps_axis is False:
            refuse("mixes the rows with a statistic that lacks `keepdims`")
        return cls(rows, threshold, side)

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        mask = operands[0]
        if as_ufunc(function) is np.logical_not and mask._selected_rows is None:
            # The complement is the other side, unless the threshold is NaN and no row is on either.
            current_trace().add_hazard(
                np.isnan(mask._threshold._node), "a resample's threshold is NaN"
            )
            other_side = Side(above=not mask._side.above, inclusive=not mask._side.inclusive)
            return cls(mask._compared_rows, mask._threshold, other_side)
        return operate_on_varying(function, operands)

    def _as_varying(self) -> VaryingArray:
        comparison = _COMPARISON_OF_SIDE[self._side]
        mask = operate(comparison, self._compared_rows._as_varying(), self._threshold)
        if self._selected_rows is None:
            return mask
        return self._selected_rows._as_varying()._filter(mask)

    def _select(self, rows: BareRows) -> "Thresholded":
        """Return `rows[self]`, for which this must be a mask."""
        if self._selected_rows is not None:
            refuse("picks the rows by position")
        return Thresholded(self._compared_rows, self._threshold, self._side, rows)

    def _count_and_sum_passing(self) -> tuple[Scalar, Scalar]:
        """Return the number of rows that pass, and the sum of their selected values."""
        threshold = self._threshold._node
        count, total, distance = _totals_on_side(self._keys, self._summands, threshold, self._side)
        error = error_bound(threshold)
        if error is not None:
            current_trace().add_hazard(
                distance < error, "rounding error decides a comparison in a resample"
            )
        return count, total

    def _count(self) -> Number:
        if self._selected_rows is None:
            return self._compared_rows._count()
        count, _ = self._count_and_sum_passing()
        return Number(count, int)

    def _reduce(self, name: str, keeps_axis: bool | None, **options: Traced) -> Number:
        if name not in ("mean", "sum") or options:
            refuse(f"takes the {name} of {self._description}")
        n_passing, sum_passing = self._count_and_sum_passing()
        if self._selected_rows is None:  # a mask has a 1 for each row that passes
            count, total, dtype = self._compared_rows._count()._node, n_passing, bool
        else:
            count, total, dtype = n_passing, sum_passing, self._selected_rows._values.dtype
        if name == "mean":
            return Number(total / count, keeps_axis=keeps_axis)
        scalar_type = sum_type(np.dtype(dtype).type)
        guard_overflow(total, scalar_type)
        return Number(total, scalar_type, keeps_axis)


def clip_elementwise(values: Traced, low: Traced, high: Traced) -> Traced:
    """Return `np.clip(values, low, high)` as a maximum and then a minimum. A bound may be None."""
    if low is not None:
        values = operate(np.maximum, values, low)
    return values if high is None else operate(np.minimum, values, high)


class Clipped(DerivedRows):
    """Rows that are clipped to two bounds, each a statistic, a plain number or None."""

    def __init__(self, rows: BareRows, low: Traced, high: Traced) -> None:
        self._rows = rows
        self._low = low
        self._high = high
        self._library = rows._library
        self._summands = _finite_column(rows)
        statistics = [bound for bound in (low, high) if isinstance(bound, Number)]
        if any(bound._keeps_axis is False for bound in statistics):
            refuse("mixes the rows with a statistic that lacks `keepdims`")
        for bound in statistics:  # pandas would take NaN for no bound
            current_trace().add_hazard(
                ~np.isfinite(bound._node), "a resample's bound is not finite"
            )
        if low is not None and high is not None:
            current_trace().add_hazard(
                Apply(np.greater, node_of(low), node_of(high)), "a resample's bounds cross"
            )

    def _as_varying(self) -> VaryingArray:
        return clip_elementwise(self._rows._as_varying(), self._low, self._high)

    def _count(self) -> Number:
        return self._rows._count()

    def _reduce(self, name: str, keeps_axis: bool | None, **options: Traced) -> Number:
        # Without a float among the bounds, the real sum might be an integer.
        has_float_bound = any(
            issubclass(scalar_type_of(bound), float) for bound in (self._low, self._high)
        )
        has_quick_form = name == "mean" or (name == "sum" and has_float_bound)
        if options or not has_quick_form:
            refuse(f"takes the {name} of {self._description}")
        n = moments.count(self._summands)
        total = self._total(n)
        return Number(total / n if name == "mean" else total, keeps_axis=keeps_axis)

    def _total(self, n: Scalar) -> Scalar:
        """Return the sum of the `n` clipped values: each outside the bounds counts as its bound."""
        x = self._summands
        # Adding 0 * n makes a node of a plain number.
        low: Node = None if self._low is None else node_of(self._low) + 0 * n
        high: Node = None if self._high is None else node_of(self._high) + 0 * n
        if high is None:
            n_within, sum_within, _ = _totals_on_side(x, x, low, SIDES[np.greater_equal])
            return sum_within + (n - n_within) * low
        n_within, sum_within, _ = _totals_on_side(x, x, high, SIDES[np.less_equal])
        total = sum_within + (n - n_within) * high
        if low is None:
            return total
        n_below, sum_below, _ = _totals_on_side(x, x, low, SIDES[np.less])
        largest_total = n * (abs(low) + abs(high))
        current_trace().add_hazard(
            abs(sum_below) > _MAX_CANCELLATION * largest_total,
            "a resample's outliers swamp its sum",
        )
        return total - sum_below + n_below * low
