"""Rows on one side of a statistic of the resample, as in `x[x > x.mean()]`, or clipped to it."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._compiler.derived import DerivedRows, operate_on_varying
from fastboot._compiler.numbers import Number, guard_overflow, node_of
from fastboot._compiler.rounding import error_bound
from fastboot._compiler.symbolic import as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, signature
from fastboot._statistics.ranks import Beyond

Side = tuple[bool, bool]  # whether the rows that pass are above the threshold, and may equal it
SIDES: dict[Any, Side] = {
    np.greater: (True, False),
    np.greater_equal: (True, True),
    np.less: (False, False),
    np.less_equal: (False, True),
}
_CANCELLED = 1e5


def _plain_column(rows: Any) -> Column:
    x = rows._column()
    if not isinstance(rows._values.dtype, np.dtype) or x.ordinal is not x:
        refuse(f"compares rows of {rows._values.dtype} with a statistic")
    if not _core.all_finite(x.values):
        refuse("compares rows with a statistic beside missing or infinite values")
    return x


def _beyond(keys: Column, values: Column, threshold: Any, side: Side) -> list[Scalar]:
    """The number of rows that pass, the sum of their values, and the threshold's nearest miss."""
    above, inclusive = side

    def make() -> Beyond:
        own = keys if above else Column(keys.sample, -keys.values, keys.where)
        return Beyond(own, values, threshold if above else -threshold, inclusive)

    beyond = current_trace().cached(make, keys, values, signature(threshold), side)
    return [Apply(operator.itemgetter(i), beyond) for i in range(3)]


class Thresholded(DerivedRows):
    """The mask that compares some rows with a statistic, or else the `picked` rows that pass it."""

    def __init__(self, rows: Any, threshold: Number, side: Side, picked: Any = None) -> None:
        self._rows, self._threshold, self._side, self._picked = rows, threshold, side, picked
        self._library = (rows if picked is None else picked)._library
        self._keys = _plain_column(rows)
        self._terms = self._keys if picked is None else _plain_column(picked)

    @classmethod
    def _of(cls, ufunc: np.ufunc, operands: Sequence[Any]) -> "Thresholded":
        (above, inclusive), swapped = SIDES[ufunc], isinstance(operands[0], Number)
        rows, threshold = operands[::-1] if swapped else operands
        if threshold._keeps_axis is False:
            refuse("mixes the rows with a statistic that lacks `keepdims`")
        return cls(rows, threshold, (above != swapped, inclusive))

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        first = operands[0]
        if as_ufunc(function) is np.logical_not and first._picked is None:
            current_trace().add_hazard(
                np.isnan(first._threshold._node), "a resample's threshold is NaN"
            )
            return cls(first._rows, first._threshold, (not first._side[0], not first._side[1]))
        return operate_on_varying(function, operands)

    def _as_varying(self) -> Any:
        ufunc = next(each for each, side in SIDES.items() if side == self._side)
        mask = operate(ufunc, self._rows._as_varying(), self._threshold)
        return mask if self._picked is None else self._picked._as_varying()._filter(mask)

    def _pick(self, rows: Any) -> "Thresholded":
        if self._picked is not None:
            refuse("picks the rows by position")
        return Thresholded(self._rows, self._threshold, self._side, rows)

    def _totals(self) -> tuple[Any, Any]:
        """The number of rows that pass, and the sum of those picked."""
        count, total, gap = _beyond(self._keys, self._terms, self._threshold._node, self._side)
        if (error := error_bound(self._threshold._node)) is not None:
            current_trace().add_hazard(
                gap < error, "rounding error decides a comparison in a resample"
            )
        return count, total

    def _count(self) -> Number:
        return self._rows._count() if self._picked is None else Number(self._totals()[0], int)

    def _reduce(self, name: str, kept: bool | None, **options: Any) -> Number:
        if name not in ("mean", "sum") or options:
            refuse(f"takes the {name} of {self._description}")
        count, total = self._totals()
        if self._picked is None:
            count, total = self._rows._count()._node, count
        if name == "mean":
            return Number(total / count, keeps_axis=kept)
        kind = type(np.ones(1, bool if self._picked is None else self._picked._values.dtype).sum())
        guard_overflow(total, kind)
        return Number(total, kind, kept)


class Clipped(DerivedRows):
    """Rows that are held between two numbers, either of which may be None."""

    def __init__(self, rows: Any, low: Any, high: Any) -> None:
        self._rows, self._low, self._high, self._library = rows, low, high, rows._library
        self._terms = _plain_column(rows)
        if any(getattr(each, "_keeps_axis", None) is False for each in (low, high)):
            refuse("mixes the rows with a statistic that lacks `keepdims`")
        for each in (low, high):  # pandas would take NaN for no bound
            if isinstance(each, Number):
                current_trace().add_hazard(
                    ~np.isfinite(each._node), "a resample's bound is not finite"
                )
        if low is not None and high is not None:
            current_trace().add_hazard(
                Apply(np.greater, node_of(low), node_of(high)), "a resample's bounds cross"
            )

    def _as_varying(self) -> Any:
        line = self._rows._as_varying()
        line = line if self._low is None else operate(np.maximum, line, self._low)
        return line if self._high is None else operate(np.minimum, line, self._high)

    def _count(self) -> Number:
        return self._rows._count()

    def _reduce(self, name: str, kept: bool | None, **options: Any) -> Number:
        bounds = [each for each in (self._low, self._high) if each is not None]
        is_float = any(
            issubclass(getattr(each, "_scalar_type", type(each)), float) for each in bounds
        )
        if name not in ("mean", "sum") or options or not (is_float or name == "mean"):
            refuse(f"takes the {name} of {self._description}")
        x, n = self._terms, moments.count(self._terms)
        low, high = (None if e is None else node_of(e) + 0 * n for e in (self._low, self._high))
        if high is None:
            count, total, _ = _beyond(x, x, low, (True, True))
            total = total + (n - count) * low
        else:
            count, total, _ = _beyond(x, x, high, (False, True))
            total = total + (n - count) * high
        if low is not None and high is not None:
            count, lowest, _ = _beyond(x, x, low, (False, False))
            total = total - lowest + count * low
            scale = n * (abs(low) + abs(high))
            current_trace().add_hazard(
                abs(lowest) > _CANCELLED * scale, "a resample's outliers swamp its sum"
            )
        return Number(total / n if name == "mean" else total, keeps_axis=kept)
