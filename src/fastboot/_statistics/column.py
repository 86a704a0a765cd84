"""Values derived row by row from one sample, once, before any resampling."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._typing import Array, Floats, Indices, Mask

# Fourth powers of magnitudes within this many doublings of 1 neither overflow nor underflow.
_SAFE_EXPONENT = 128

_serials = itertools.count()
_heads: ContextVar[Sequence[int] | None] = ContextVar("heads", default=None)


@contextlib.contextmanager
def constants_from_first(n_rows: Sequence[int] | None) -> Iterator[None]:
    """Columns made meanwhile take their centre, origin and unit from each sample's first rows."""
    token = _heads.set(n_rows)
    try:
        yield
    finally:
        _heads.reset(token)


class Column:
    """Rows lie along the last axis; the axes before it are independent lanes.

    Reductions skip the rows outside `where`.
    """

    variance: tuple[Any, Any] | None = None  # its node and that of its check, once they are made

    def __init__(self, sample: int, values: Array, where: Mask | None = None) -> None:
        self.sample = sample
        self.values: Floats = np.ascontiguousarray(values, dtype=np.float64)
        self.where = where
        self._integers = values if values.dtype.kind in "iu" else None
        # The finite rows inside `where`, or None if that is all of them.
        self.summable: Mask | None = None
        if where is not None or not _core.all_finite(self.values):
            rows = self.restricted(np.isfinite(self.values))
            self.summable = None if rows.all() else rows
        heads = _heads.get()
        self._head = ..., slice(heads and heads[sample])
        self.serial = next(_serials)  # an order for products that does not depend on addresses

    def take(self, rows: Indices) -> "Column":
        where = None if self.where is None else self.where[..., rows]
        return Column(self.sample, self.values[..., rows], where)

    def restricted(self, rows: Mask) -> Mask:
        return rows if self.where is None else rows & self.where

    def without_nan(self) -> "Column":
        return Column(self.sample, self.values, self.restricted(~np.isnan(self.values)))

    def rescaled(self) -> "Column":
        """The column in safe units, for a statistic that has none."""
        _, exponent = np.frexp(np.abs(self.finite[self._head]).max(axis=-1, keepdims=True))
        if np.abs(exponent).max() < _SAFE_EXPONENT:
            return self
        return Column(self.sample, np.ldexp(self.values, -exponent), self.where)

    @cached_property
    def ordinal(self) -> "Column":
        """For a statistic of order alone: integers that are too long for floats become ranks."""
        if self._integers is None or np.abs(self.values).max() < 2**53:
            return self
        ranks = np.unique(self._integers, return_inverse=True)[1]
        return Column(self.sample, ranks.reshape(self.values.shape), self.where)

    @property
    def finite(self) -> Floats:
        return self.values if self.summable is None else self._with_zeros

    @cached_property
    def _with_zeros(self) -> Floats:
        return np.where(self.summable, self.values, 0.0)  # type: ignore[arg-type]

    @cached_property
    def from_origin(self) -> tuple[Floats | None, Floats]:
        """The value nearest zero, if the values lie far from zero, and `finite` less that.

        Taking it out removes an offset, and cannot cause cancellation.
        """
        origin = _core.nearest_zero(self.finite[self._head])
        return origin, self.finite if origin is None else self.finite - origin

    @cached_property
    def centre(self) -> Floats:
        """A median of the summable rows, which no outlier moves."""
        values = self.values[self._head]
        if self.summable is None:
            middle = values.shape[-1] // 2
            return np.partition(values, middle)[..., middle, None].copy()
        summable = self.summable[self._head]
        ordered = np.sort(np.where(summable, values, np.nan))
        return np.take_along_axis(ordered, summable.sum(axis=-1, keepdims=True) // 2, -1)

    @cached_property
    def centred(self) -> Floats:
        centred = self.values - self.centre
        return centred if self.summable is None else np.where(self.summable, centred, 0.0)
