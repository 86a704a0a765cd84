"""Values derived row by row from one sample, once, before any resampling."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Scalar
from fastboot._typing import Array, Floats, Indices, Mask

# Fourth powers of magnitudes from 2^-128 to 2^128 neither overflow nor underflow.
_SAFE_EXPONENT = 128
_EXACT_INTEGER_LIMIT = 2**53  # a float holds every integer below this

_serial_numbers = itertools.count()
_n_reference_rows: ContextVar[Sequence[int] | None] = ContextVar("n_reference_rows", default=None)


@contextlib.contextmanager
def using_reference_rows(n_rows: Sequence[int] | None) -> Iterator[None]:
    """Make new columns take their centre, origin and scale from their first rows only.

    `n_rows` says how many for each sample; None means all. Partitions that are given the same first
    rows then have the same constants, so that their sums can be added.
    """
    token = _n_reference_rows.set(n_rows)
    try:
        yield
    finally:
        _n_reference_rows.reset(token)


class Column:
    """A number for each row of a sample, with the forms of it that reductions need.

    Attributes
    ----------
    sample : the number of the sample whose counts apply to it
    values : floats of shape (*lanes, rows)
    where : the rows that take part in reductions, or None for all
    summable : the rows that take part and are finite, or None if that is every row
    possible_values : the only two values that it can have, if those are known
    serial : orders the factors of a product, in a way that does not depend on memory addresses
    """

    # The nodes for its variance and for whether that is accurate, once `moments.py` has made them.
    cached_variance: tuple[Scalar, Scalar] | None = None

    def __init__(self, sample: int, values: Array, where: Mask | None = None) -> None:
        self.sample = sample
        self.values: Floats = np.ascontiguousarray(values, dtype=np.float64)
        self.where = where
        self.is_boolean = values.dtype == bool
        self.possible_values: tuple[float, float] | None = (0, 1) if self.is_boolean else None
        self._integers = values if values.dtype.kind in "iu" else None
        self.summable: Mask | None = None
        if where is not None or not _core.all_finite(self.values):
            is_summable = self.restricted(np.isfinite(self.values))
            self.summable = None if is_summable.all() else is_summable
        n_reference_rows = _n_reference_rows.get()
        stop = None if n_reference_rows is None else n_reference_rows[sample]
        self._reference_rows = (..., slice(stop))  # see `using_reference_rows`
        self.serial = next(_serial_numbers)

    def take(self, rows: Indices) -> "Column":
        """Return a column of only these rows, in this order."""
        where = None if self.where is None else self.where[..., rows]
        return Column(self.sample, self.values[..., rows], where)

    def restricted(self, rows: Mask) -> Mask:
        """Return the mask `rows`, without the rows that take no part in reductions."""
        return rows if self.where is None else rows & self.where

    @property
    def is_finite(self) -> bool:
        """Whether all the rows that take part are finite."""
        return self.summable is None or not self.restricted(~self.summable).any()

    def without_nan(self) -> "Column":
        """Return a column whose reductions skip the missing values."""
        if self.is_boolean:
            return self
        return Column(self.sample, self.values, self.restricted(~np.isnan(self.values)))

    def rescaled(self) -> "Column":
        """Divide by a power of two, if fourth powers might overflow or underflow.

        This is only for statistics that do not depend on the scale, such as a correlation.
        """
        largest = np.abs(self.finite[self._reference_rows]).max(axis=-1, keepdims=True)
        _, exponent = np.frexp(largest)
        if np.abs(exponent).max() < _SAFE_EXPONENT:
            return self
        return Column(self.sample, np.ldexp(self.values, -exponent), self.where)

    @cached_property
    def ordinal(self) -> "Column":
        """A column in the same order, in which integers too long for floats are replaced by ranks.

        This is only for statistics that depend on nothing but the order.
        """
        if self._integers is None or np.abs(self.values).max() < _EXACT_INTEGER_LIMIT:
            return self
        _, ranks = np.unique(self._integers, return_inverse=True)
        return Column(self.sample, ranks.reshape(self.values.shape), self.where)

    @property
    def finite(self) -> Floats:
        """The values, with 0 in the rows that are not summable."""
        return self.values if self.summable is None else self._zero_filled

    @cached_property
    def _zero_filled(self) -> Floats:
        assert self.summable is not None
        return np.where(self.summable, self.values, 0.0)

    @cached_property
    def origin_and_offsets(self) -> tuple[Floats | None, Floats]:
        """An origin for each lane, and `finite` less that origin, which sums more accurately.

        The origin is the value nearest zero, so subtracting it cannot cause cancellation. It is
        None unless the values lie far from zero.
        """
        origin = _core.origins_to_subtract(self.finite[self._reference_rows])
        if origin is None:
            return None, self.finite
        return origin, self.finite - origin

    @cached_property
    def centre(self) -> Floats:
        """The upper median of the summable rows, of shape (*lanes, 1). No outlier moves it."""
        values = self.values[self._reference_rows]
        if self.summable is None:
            middle = values.shape[-1] // 2
            return np.partition(values, middle)[..., middle, None].copy()
        summable = self.summable[self._reference_rows]
        ordered = np.sort(np.where(summable, values, np.nan))
        middles = summable.sum(axis=-1, keepdims=True) // 2
        return np.take_along_axis(ordered, middles, axis=-1)

    @cached_property
    def centred(self) -> Floats:
        """The values less `centre`, with 0 in the rows that are not summable."""
        centred = self.values - self.centre
        return centred if self.summable is None else np.where(self.summable, centred, 0.0)
