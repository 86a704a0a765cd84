"""Symbols for the rows on one side of a statistic of the resample, as in `x[x > x.mean()]`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._compiler.numbers import Number, must_fit
from fastboot._compiler.paths import trace
from fastboot._compiler.rounding import error_bound
from fastboot._compiler.symbolic import METHODS, Symbol, refuse
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply
from fastboot._statistics.ranks import Beyond

# Whether the rows that pass are above the threshold, and whether they may equal it.
SIDES: dict[Any, tuple[bool, bool]] = {
    np.greater: (True, False),
    np.greater_equal: (True, True),
    np.less: (False, False),
    np.less_equal: (False, True),
}


class Cut(Symbol):
    """The mask that compares some rows with a statistic, or else the `picked` rows that pass it."""

    _noun = "rows that are compared with a statistic of the resample"
    _library = "numpy"  # what it allows means the same in pandas

    def __init__(
        self, rows: Any, threshold: Number, side: tuple[bool, bool], picked: Any = None
    ) -> None:
        self._rows, self._threshold, self._side, self._picked = rows, threshold, side, picked
        for each in (rows, rows if picked is None else picked):
            x = each._column()
            if not isinstance(each._values.dtype, np.dtype) or x.ordinal is not x:
                refuse(f"compares rows of {each._values.dtype} with a statistic")
            if not np.isfinite(x.values).all():
                refuse("compares rows with a statistic beside missing or infinite values")

    @classmethod
    def _of(cls, ufunc: np.ufunc, operands: Sequence[Any]) -> "Cut":
        (above, inclusive), swapped = SIDES[ufunc], isinstance(operands[0], Number)
        rows, threshold = operands[::-1] if swapped else operands
        if threshold._kept is False:
            refuse("mixes the rows with a statistic that lacks `keepdims`")
        return cls(rows, threshold, (above != swapped, inclusive))

    def _pick(self, rows: Any) -> "Cut":
        if self._picked is not None:
            refuse("picks the rows by position")
        return Cut(self._rows, self._threshold, self._side, rows)

    def _totals(self) -> tuple[Any, Any]:
        """The number of rows that pass, and the sum of those picked."""
        (above, inclusive), keys, threshold = (
            self._side,
            self._rows._column(),
            self._threshold._node,
        )
        values = keys if self._picked is None else self._picked._column()

        def make() -> Beyond:
            if above:
                return Beyond(keys, values, threshold, inclusive)
            return Beyond(
                Column(keys.sample, -keys.values, keys.where), values, -threshold, inclusive
            )

        beyond = trace().remember(make, keys, values, threshold, self._side)
        count, total, gap = (Apply(operator.itemgetter(i), beyond) for i in range(3))
        if (error := error_bound(threshold)) is not None:
            trace().hazard(gap < error, "rounding error decides a comparison in a resample")
        return count, total

    def _count(self) -> Number:
        return self._rows._count() if self._picked is None else Number(self._totals()[0], int)

    def _reduced(self, name: str, kept: bool | None) -> Number:
        if name not in ("mean", "sum"):
            refuse(f"takes the {name} of {self._noun}")
        count, total = self._totals()
        if self._picked is None:
            count, total = self._rows._count()._node, count
        if name == "mean":
            return Number(total / count, kept=kept)
        kind = type(np.ones(1, bool if self._picked is None else self._picked._values.dtype).sum())
        must_fit(total, kind)
        return Number(total, kind, kept)

    def _attribute(self, name: str) -> Any:
        if name == "size" and not trace().vectorized:
            return self._count()
        if name not in ("mean", "sum"):
            return super()._attribute(name)
        return functools.partial(METHODS["numpy"][name], self)
