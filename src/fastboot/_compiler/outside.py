"""The symbol for an array from outside the user's function, such as a global or a default."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastboot._compiler.constants import Constant, real_value
from fastboot._compiler.drawn import is_column_attribute, library_of, outside_as_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.pair_positions import PairPositions
from fastboot._compiler.pairs import Pairs, look_up_pairs, masked_outside, outside_as_pairs
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Container, Function, Indexer, Traced, refuse
from fastboot._compiler.tables import drawn_like
from fastboot._compiler.tracing import current_trace

_METHODS_WITHOUT_ARGUMENTS = {"mean", "sum", "var", "std", "min", "max", "median", "to_numpy"}
_METHODS_WITHOUT_ARGUMENTS |= {"argmax", "argmin", "argsort", "flatten", "ravel"}


class OutsideArray(Constant):
    """An array, Series or frame that the function did not receive. It can only be read.

    Indexed by drawn row numbers, it gives drawn rows. It is not paired with drawn rows value by
    value, since that would depend on their order; `outside_as_rows` makes the one exception.
    """

    _description = "an array from outside"
    _priority = 2

    def __init__(self, value: Container) -> None:
        self._value = value
        self._library = library_of(value)

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        if any(isinstance(operand, Number) for operand in operands):
            return FixedArray._operate(function, operands)
        return as_constant(function(*map(real_value, operands)))

    def __getitem__(self, key: Traced) -> Traced:
        return self._index(key, None)

    def _index(self, key: Traced, indexer: str | None) -> Traced:
        """Return `array[key]`, or the same through pandas' `indexer`, "loc" or "iloc"."""
        source = self._value if indexer is None else getattr(self._value, indexer)
        rows, *columns = key if type(key) is tuple else (key,)
        has_drawn_columns = any(isinstance(column, Rows | Pairs) for column in columns)
        if has_drawn_columns or isinstance(rows, Pairs | PairPositions):
            return self._index_by_pairs(key)
        is_statistic = isinstance(rows, Number | FixedArray) or hasattr(rows, "_as_fixed")
        if is_statistic and not columns and self._library == "numpy":
            return as_fixed(self)[rows]
        if not isinstance(rows, Rows):
            return current_trace().cached(
                lambda: as_constant(source[real_value(key)]), self, indexer, rows, *columns
            )
        if self._library == "numpy" and rows._library != "numpy":  # NumPy takes it as an array
            rows = rows.to_numpy()
        if rows._values.dtype == bool:
            fixed_sample = outside_as_rows(self, [rows])
            if isinstance(fixed_sample, Rows):
                return fixed_sample[rows]

        self._require_row_numbers(rows, columns, indexer)
        real_key = (rows._values, *columns) if columns else rows._values
        return current_trace().cached(
            lambda: drawn_like(source[real_key], rows), self, indexer, rows, *columns
        )

    def _index_by_pairs(self, key: Traced) -> Traced:
        """Return entries of a matrix, such as one of distances, that has a row for each row."""
        if self._library != "numpy" or self._value.ndim != 2:
            refuse("indexes something other than a NumPy matrix from outside by pairs of rows")
        if isinstance(key, Pairs):  # a mask
            return masked_outside(self, key)
        first, second = key if type(key) is tuple else (key, None)
        if isinstance(first, PairPositions):
            return outside_as_pairs(self)[key]
        return look_up_pairs(self._value, first, second)

    def _require_row_numbers(self, rows: Rows, columns: list[Traced], indexer: str | None) -> None:
        """Refuse an index unless each drawn value in `rows` picks one row of the array."""
        row_numbers, ndim = rows._values, len(self._value.shape)
        if rows._library != "numpy" or row_numbers.dtype.kind not in "iu" or row_numbers.ndim > 1:
            refuse("indexes an array from outside by more than row numbers")
        if current_trace().vectorized and (ndim > 1 or self._library != "numpy"):
            refuse("indexes a table with a batch of row numbers")
        if not all(isinstance(column, int | slice | str) for column in columns):
            refuse("indexes an array from outside by row numbers and a sequence of columns")
        if self._library == "pandas" and indexer != "iloc":
            picks_columns = indexer is None and ndim == 2
            if picks_columns or not self._value.index.is_unique:
                refuse("looks up labels that are not those of single rows")

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Traced]:
        return map(as_constant, self._value)

    def _attribute(self, name: str) -> Traced:
        value = self._value
        is_pandas = self._library == "pandas"
        if is_pandas and name in ("loc", "iloc"):
            return Indexer(lambda key: self._index(key, name))
        if name == "take" and len(value.shape) == 1:
            return lambda rows: self._index(rows, "iloc" if is_pandas else None)
        if name in _METHODS_WITHOUT_ARGUMENTS:

            def method() -> Traced:
                return current_trace().cached(
                    lambda: as_constant(getattr(value, name)()), self, name
                )

            return method
        is_column = is_pandas and value.ndim == 2 and is_column_attribute(value, name)
        if is_column or name in ("values", "shape", "size", "T"):
            return current_trace().cached(lambda: as_constant(getattr(value, name)), self, name)
        return super()._attribute(name)


def as_constant(value: object) -> Traced:
    """Return a real value that does not depend on the resample, as the traced function sees it."""
    if value is None or isinstance(value, (str, np.generic, *NUMBER_TYPES)):
        return value
    if type(value) is tuple:
        return tuple(map(as_constant, value))
    return OutsideArray(value)
