"""What the symbols for drawn rows share: whose rows they are, and how they become columns.

Such a symbol holds the user's real array, Series or frame, with each row of the data once. It
stands for the resample of those rows that a call would receive.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastboot._compiler.constants import Constant
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import METHODS, Container, Symbol, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, drawn_values
from fastboot._data.arrays import as_array, is_real
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import signature
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._statistics.reordered import in_drawn_order
from fastboot._typing import Array, Indices, Mask

_HALF_AND_LONG_DOUBLE = "eg"  # their `dtype.char`
_NEW_INDEX = object()
# Up to this many permuted rows are written out in order. With more, calling NumPy is as quick.
_MAX_ORDERED_ROWS = 10_000


def library_of(container: Container) -> str:
    """Return "numpy", "pandas" or "polars". Others are refused, as are subclasses of `ndarray`."""
    library = type(container).__module__.partition(".")[0]
    if library not in METHODS or (library == "numpy" and type(container) is not np.ndarray):
        refuse(f"works on a {type(container).__name__}")
    return library


def is_nullable(series: Container) -> bool:
    """Return whether a pandas Series has a dtype whose missing value is `pd.NA`, and not NaN."""
    return getattr(series.dtype, "na_value", None) is sys.modules["pandas"].NA


def is_column_attribute(frame: Container, name: str) -> bool:
    """Return whether `frame.name` looks up a label. pandas' own attributes take precedence."""
    return name in frame and not hasattr(type(frame), name)


class Drawn(Symbol):
    """Something with a row for each drawn row of a sample, or for those inside the mask `where`.

    `values` always has all `n_rows` of the data: selecting rows only changes the mask.
    """

    _is_mutable = False  # the user's function can change the symbol in place

    def __init__(self, values: Container, sample: int, where: Mask | None, n_rows: int) -> None:
        self._values: Any = values  # with the alias, mypy picks the wrong overloads of NumPy
        self._sample = sample
        self._where = where
        self._n_rows = n_rows
        self._library = library_of(values)
        if self._library == "pandas" and values.ndim == 1 and is_nullable(values):
            current_trace().has_nullable_columns = True

    def _count(self) -> Number:
        """Return the number of drawn rows.

        Twins recognise the symbols whose length follows the resample by their having this method.
        """
        count = Number(moments.count_of(self._sample, self._n_rows, self._where), int)
        count._counted_rows = self
        return count

    def _has_count(self, value: Traced) -> bool:
        """Return whether a value is the number of these rows, as `len` gives it."""
        return isinstance(value, Number) and signature(value._node) == signature(
            self._count()._node
        )

    def _row_numbers(self) -> Indices:
        """Return the numbers of the rows inside the mask."""
        return np.arange(self._n_rows) if self._where is None else np.flatnonzero(self._where)

    def _mask(self) -> Mask:
        """Return the mask as an array, which is all true if `where` is None."""
        return np.ones(self._n_rows, bool) if self._where is None else self._where

    def _inside_mask(self, values: Array) -> Array:
        """Return, from an array with a value for each row of the data, those inside the mask."""
        return values if self._where is None else values[self._where]

    def _stand_ins(self) -> Indices:
        """Return each row's number, or for a row outside the mask, that of the first inside it.

        A real function of these rows meets only values that a resample can hold.
        """
        rows = np.arange(self._n_rows)
        if self._where is None:
            return rows
        if not self._where.any():
            refuse("selects no rows")
        return np.where(self._where, rows, np.argmax(self._where))

    def _filter_rows(self, mask: Traced) -> Traced:
        """Return the rows for which a boolean mask of the same rows is true."""
        trace = current_trace()
        if trace.vectorized:
            refuse("selects rows in a batch of resamples")
        if isinstance(mask, Constant):
            refuse(f"picks from {self._description} by position, with {mask._description}")
        if not isinstance(mask, BareRows) or "bool" not in str(mask._values.dtype).lower():
            refuse(f"picks from {self._description} by position")
        require_same_rows([self, mask])

        def combine_masks() -> Mask:
            if mask._values.dtype == bool:
                is_true = np.asarray(mask._values)
            else:  # a type that can hold missing values, which count as false
                is_true = np.asarray(as_array(mask._values) == 1)
            return is_true if self._where is None else is_true & self._where

        where = trace.cached(combine_masks, mask, "where")
        make = functools.partial(type(self), self._values, self._sample, where, self._n_rows)
        if self._is_mutable:
            return make()
        return trace.cached(make, self, mask)


def require_same_rows(symbols: Sequence[Drawn]) -> None:
    """Refuse symbols unless they have the same sample and mask, and in pandas the same index."""
    first = symbols[0]
    for other in symbols[1:]:
        same_mask = first._where is other._where or np.array_equal(first._where, other._where)  # type: ignore[arg-type]
        if other._sample != first._sample or not same_mask:
            refuse("combines different sets of rows")
    _require_same_index(symbols)


def are_complete_columns_of_shuffled_frame(symbols: Sequence["BareRows"]) -> bool:
    """Whether they pair by position, although they come from both sides of a frame's shuffle."""
    if not current_trace().data.shuffled_columns:
        return False
    _require_same_index(symbols)
    return all(x._where is None and not np.isnan(x._column().values).any() for x in symbols)


def _require_same_index(symbols: Sequence[Drawn]) -> None:
    indexes = [symbol._values.index for symbol in symbols if symbol._library == "pandas"]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) or is_new_index(index) != is_new_index(indexes[0]):
            refuse("aligns pandas objects by their indexes")


def with_new_index(values: Container) -> Container:
    """Return a real Series or frame with the index 0, 1, ... that pandas gives to an array.

    Drawn rows keep the labels that they had in the data. A new index may equal those labels on the
    data, but not in a resample, so it is marked by its name.
    """
    return values.set_axis(sys.modules["pandas"].RangeIndex(len(values), name=_NEW_INDEX))


def is_new_index(index: Container) -> bool:
    """Return whether an index holds positions in a resample, and not labels of the rows."""
    return index.name is _NEW_INDEX


class BareRows(Drawn):
    """One value for each drawn row. `Rows` adds the operations that a user's function can apply.

    The symbols that those operations return are built on this class. Any axes of `values` before
    the last are lanes, which the function does not see.
    """

    _description = "the rows"

    def _with_values(self, values: Container) -> Self:
        """Return a symbol for the same rows, with other real values."""
        if np.shape(values) != np.shape(self._values):
            refuse("changes the shape of the rows")
        return type(self)(values, self._sample, self._where, self._n_rows)

    def _value_type(self) -> type:
        """Return the NumPy type of a value in an array or pandas Series; float64 if it has none."""
        dtype = getattr(self._values.dtype, "numpy_dtype", self._values.dtype)
        return dtype.type if isinstance(dtype, np.dtype) else np.float64

    def _column(self) -> Column:
        """Return the values as a `Column` for reductions, which is the same object each time."""

        def make() -> Column:
            dtype = self._values.dtype
            is_numpy = self._library == "numpy"
            is_float32 = dtype == np.float32 if is_numpy else str(dtype).lower() == "float32"
            if is_float32:
                refuse("computes in float32")
            values = self._values if is_numpy else as_array(self._values)
            if not is_real(values) or values.dtype.char in _HALF_AND_LONG_DOUBLE:
                refuse(f"reduces values of dtype {values.dtype}")
            return Column(self._sample, values, self._where)

        return current_trace().cached(make, self, Column)

    def _as_varying(self, by: "BareRows | None" = None, ascending: bool = True) -> VaryingArray:
        """Return the drawn values as an array, sorted `by` another column of these rows if given.

        Without `by`, their order is unspecified unless `_has_known_order()` holds.
        """
        if by is not None and by is not self and self._differs_within_ties(by).any():
            refuse("depends on the order of rows whose sort keys are tied")
        return self._as_varying_unchecked(by, ascending)

    def _has_known_order(self) -> bool:
        """Return whether these are all the rows, and are laid out in the order drawn."""
        is_short = self._n_rows <= _MAX_ORDERED_ROWS
        return current_trace().only_reorders and self._where is None and is_short

    def _as_varying_unchecked(self, by: "BareRows | None", ascending: bool) -> VaryingArray:
        """As `_as_varying`, but with the rows whose keys are tied in any order."""
        array = current_trace().cached(
            lambda: self._make_varying(by, ascending), self, by, ascending, VaryingArray
        )
        return array._with_node(array._node)  # the same node, so that equal steps are merged

    def _make_varying(self, by: "BareRows | None", ascending: bool) -> VaryingArray:
        column = self._column()
        trace = current_trace()
        counts = trace.counts(self._sample)
        is_polars = self._library == "polars"
        dtype = self._values.to_numpy().dtype if is_polars else self._values.dtype
        if not isinstance(dtype, np.dtype) or (is_polars and np.isnan(column.values).any()):
            refuse(f"sorts values of nullable {self._values.dtype}, or mixes them with a statistic")

        rows = self._row_numbers()
        row_identity: tuple[int | None, ...]
        row_identity = self._sample, None if self._where is None else hash(self._where.tobytes())
        if by is not None:
            keys = by._column().ordinal.values[rows]
            rows = rows[np.argsort(keys if ascending else -keys)]
            row_identity += (id(by._column()), ascending)
        array = drawn_values(
            counts,
            rows,
            column.values[rows].astype(dtype),
            self._count()._node,
            row_identity=row_identity,
            is_ordered=by is not None,
            library=self._library,
        )
        if by is None and self._has_known_order():
            node = trace.cached(
                lambda: in_drawn_order(self._sample, column.values), column, "order"
            )
            return array._with_node(node, length=float(self._n_rows), is_ordered=True)
        return array

    def _differs_within_ties(self, by: "BareRows") -> Mask:
        """Return which rows share their key in `by` with a row that has another value here."""
        require_same_rows([self, by])
        rows = self._row_numbers()
        keys, values = by._column().ordinal.values[rows], self._column().values[rows]
        if np.isnan(keys).any():
            refuse("depends on the order of rows whose sort keys are missing")
        _, first_of_tie, tie_of_row = np.unique(keys, return_index=True, return_inverse=True)
        first_values = values[first_of_tie][tie_of_row]
        differs = (values != first_values) & ~(np.isnan(values) & np.isnan(first_values))
        mask = np.zeros(self._n_rows, bool)
        mask[rows] = (np.bincount(tie_of_row, differs) > 0)[tie_of_row]
        return mask

    def _pick_sorted(self, by: "BareRows", ascending: bool, key: Traced) -> Traced:
        """Return the value at a position, or those in a slice, once sorted `by` other values.

        A sort may leave rows with tied keys in any order. If they differ here, a slice of them has
        no known order, and it is a hazard that it takes only some rows of a tie.
        """
        if by is self or not (is_ambiguous := self._differs_within_ties(by)).any():
            return self._as_varying_unchecked(by, ascending)._by_position(key)
        tied_keys = np.where(is_ambiguous, by._column().ordinal.values, np.nan)
        tied_rows = BareRows(tied_keys, self._sample, self._where, self._n_rows)
        ties = tied_rows._as_varying_unchecked(by, ascending)
        ties._guard_cuts_between_equals(key, "a resample's tied rows are only partly picked")
        picked = self._as_varying_unchecked(by, ascending)._by_position(key)
        return picked._with_node(picked._node, is_ordered=False) if type(key) is slice else picked


def outside_as_rows(value: Traced, others: Sequence[Traced]) -> Traced:
    """Return an outside array as rows, if it may be paired with the rows among `others`.

    It may if resamples only reorder those rows: it is then a sample that keeps its order. Any other
    value is returned unchanged.
    """
    if not isinstance(value, Constant):
        return value
    trace = current_trace()
    if not trace.only_reorders or trace.has_lanes:
        return value
    rows = next(other for other in others if isinstance(other, BareRows))
    has_same_length = np.shape(value._value) == (rows._n_rows,)
    if not has_same_length or rows._where is not None or rows._library != "numpy":
        return value

    def make() -> BareRows:
        return type(rows)(np.asarray(value._value), FIXED_SAMPLE, None, rows._n_rows)

    return trace.cached(make, value, outside_as_rows)
