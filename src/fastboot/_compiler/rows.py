"""The symbol for one value in each drawn row, and those for its `dtype` and `shape`.

Rows hold the user's real array or Series, and the real library carries out each row-wise
operation on it. So dtypes, wrapping and missing values mean just what they would in a call.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastboot._compiler.constants import Constant, is_constant, real_value
from fastboot._compiler.cuts import SIDES, Clipped, Thresholded
from fastboot._compiler.derived import DerivedRows, operate_on_varying, quick_or_general
from fastboot._compiler.drawn import BareRows, is_nullable, outside_as_rows, require_same_rows
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number, sum_type
from fastboot._compiler.pairs import Pairs, adds_first_axis
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import (
    METHODS,
    Container,
    Function,
    Indexer,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
)
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray


class Rows(BareRows):
    """A one-dimensional array or Series of the resample, with a value for each drawn row."""

    _priority = 4
    # If these are the aggregates of groups: the real Series that make up the levels of their index.
    _group_keys: tuple[Container, ...] = ()

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        ufunc = as_ufunc(function)
        operands = [outside_as_rows(operand, operands) for operand in operands]
        if ufunc is np.matmul:
            return METHODS["numpy"]["dot"](*operands)
        if any(isinstance(operand, Number) for operand in operands):
            return _operate_with_statistic(function, operands)
        samples = {operand._sample for operand in operands if isinstance(operand, Rows)}
        if len(samples) > 1:
            return Polynomial._operate(function, operands)
        return apply_row_wise(function, *operands)

    def __getitem__(self, key: Traced) -> Traced:
        vectorized = current_trace().vectorized
        if hasattr(key, "_pick_rows") and self._library == "numpy":  # as np.argsort gives
            return key._pick_rows(self)
        if type(key) is tuple and key == (slice(None), None) and not vectorized:
            return self.reshape(-1, 1)
        if adds_first_axis(key) and self._library == "numpy":
            return Pairs._along_second_axis(self)
        is_one_array = self._library == "numpy" and not vectorized
        if is_one_array and self._has_known_order() and _are_positions(key):
            array = self._as_varying()
            return array[key] if isinstance(key, slice | int) else as_fixed(array)[key]
        key = outside_as_rows(key, [self])
        if isinstance(key, Rows) and key._sample != self._sample:
            return MaskedByOtherSample(self, key)
        if not isinstance(key, DerivedRows | VaryingArray) or vectorized:
            return self._filter_rows(key)

        # The mask depends on the resample.
        if isinstance(key, FittedRows):
            return quick_or_general(
                lambda: key._select(self), lambda: self._as_varying()._filter(key)
            )

        def select_by_threshold() -> Thresholded:
            if not isinstance(key, Thresholded):
                refuse("selects rows by a mask that is not one comparison with a statistic")
            require_same_rows([self, key._compared_rows])
            return key._select(self)

        return quick_or_general(select_by_threshold, lambda: self._as_varying()._filter(key))

    def _iloc(self, key: Traced) -> Traced:
        if not hasattr(key, "_pick_rows"):
            refuse("picks from the rows by position, with `.iloc`")
        return key._pick_rows(self)

    def _attribute(self, name: str) -> Traced:
        library = self._library
        if name == "shape":
            return DrawnShape(self._count(), None if current_trace().vectorized else ())
        if name == "dtype":
            return Dtype(self._values.dtype)
        if name == "ndim" and not current_trace().vectorized:
            return 1
        if name == "size" and library != "polars" and not current_trace().vectorized:
            return self._count()
        if library == "pandas":
            if name in ACCESSORS:
                return ACCESSORS[name](self)
            if name == "empty":
                return operate(operator.eq, self._count(), 0)
            if name == "values":
                if is_nullable(self._values) and self._values.hasnans:
                    refuse("uses `.values` of a column with `pd.NA`, which is no NumPy array")
                return METHODS["pandas"]["to_numpy"](self)
            if name == "iloc":
                return Indexer(self._iloc)
            if name == "loc":  # it may only take a mask, as plain indexing does
                return self
        if name in METHODS[library]:
            return functools.partial(METHODS[library][name], self)
        return super()._attribute(name)


# The twins of pandas' `.str` and `.dt`; filled in by the allow-list.
ACCESSORS: dict[str, Callable[[Rows], Symbol]] = {}


def _are_positions(key: Traced) -> bool:
    """Return whether an index is a constant slice, an integer or an array of integers."""
    if not is_constant(key) or isinstance(key, tuple):
        return False
    return isinstance(key, slice) or np.asarray(real_value(key)).dtype.kind in "iu"


def _operate_with_statistic(function: Function, operands: Sequence[Traced]) -> Traced:
    """Apply a function to rows and a statistic, in a quick form if there is one for it."""
    ufunc = as_ufunc(function)
    general = functools.partial(operate_on_varying, function, operands)
    if ufunc in SIDES:
        return quick_or_general(lambda: Thresholded._from_comparison(ufunc, operands), general)
    if ufunc in (np.minimum, np.maximum):
        rows, bound = operands[::-1] if isinstance(operands[0], Number) else operands
        low, high = (None, bound) if ufunc is np.minimum else (bound, None)
        return quick_or_general(lambda: Clipped(rows, low, high), general)
    return Polynomial._operate(function, operands)


def apply_row_wise(function: Function, *operands: Traced) -> Rows:
    """Really apply a function that treats each row by itself, to rows and single constants."""
    rows = []
    for operand in operands:
        if isinstance(operand, Rows):
            rows.append(operand)
        elif not isinstance(operand, (str, np.generic, type(None), *NUMBER_TYPES)):
            refuse(f"pairs the rows with {describe(operand)}, by position")
    require_same_rows(rows)

    def make() -> Rows:
        real_operands = [
            operand._values if isinstance(operand, Rows) else operand for operand in operands
        ]
        return rows[0]._with_values(function(*real_operands))

    return current_trace().cached(make, function, *operands)


class MaskedByOtherSample(DerivedRows):
    """The rows of one sample where those of another pass a test, when both are only reordered.

    An example is `x[group == 1]` in a permutation test. Its size, sum and mean have quick forms.
    """

    _description = "rows that another sample selects"
    _library = "numpy"

    def __init__(self, rows: Rows, mask: Rows) -> None:
        current_trace().require_no_batch()
        if mask._values.dtype != bool:
            refuse("picks the rows by position")
        self._rows = rows
        self._mask = mask
        self._sum_type = sum_type(rows._value_type())
        self._product = (rows * 1.0) * (mask * 1.0)

    def _as_varying(self) -> VaryingArray:
        if not self._rows._has_known_order():
            refuse(f"takes more than the size, sum or mean of {self._description}")
        return self._rows._as_varying()._filter(self._mask)

    def _count(self) -> Number:
        return Number(self._mask.sum()._node, int)

    def _reduce(self, name: str, keeps_axis: bool | None, **options: Traced) -> Number:
        if name not in ("mean", "sum") or options:
            refuse(f"takes the {name} of {self._description}")
        total = self._product.sum()
        return total / self._mask.sum() if name == "mean" else Number(total._node, self._sum_type)


class Dtype(Constant):
    """The `dtype` of some rows. A function may compare it, pass it on, or read its `kind`."""

    _description = "a dtype"

    def __init__(self, dtype: object) -> None:
        self._value = dtype

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        return function(*real_value(list(operands)))

    def _attribute(self, name: str) -> Traced:
        return self._value.kind if name == "kind" else super()._attribute(name)


class DrawnShape(Symbol):
    """The `shape` of drawn rows: their number, and then the lengths of any `later_axes`.

    `later_axes` is None in a vectorized function, where the rows are last and no other axis is
    known.
    """

    _description = "a shape"

    def __init__(self, count: Number, later_axes: tuple[int, ...] | None) -> None:
        self._length = count
        self._later_axes = later_axes

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        if as_ufunc(function) not in (np.equal, np.not_equal):
            refuse("computes with a shape")
        return function(*map(tuple, operands))

    def __getitem__(self, axis: Traced) -> Traced:
        if self._later_axes is None and axis != -1:
            refuse("reads the shape of a batch")
        lengths = (self._length, *(self._later_axes or ()))
        return lengths[axis]

    def __len__(self) -> int:
        if self._later_axes is None:
            refuse("reads the shape of a batch")
        return 1 + len(self._later_axes)

    def __iter__(self) -> Iterator[Traced]:
        n_axes = 1 + len(self._later_axes or ())
        return (self[axis] for axis in range(n_axes))
