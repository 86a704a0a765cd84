"""Symbols for frames and matrices of drawn rows, and for arrays from outside the function."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import Constant, is_constant, real_value
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import Drawn, library_of, outside_as_rows, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.rows import DrawnShape, Rows
from fastboot._compiler.symbolic import METHODS, Indexer, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics.expression import signature

# For each library, the twins of its frames' methods; filled in by the allow-list.
FRAME_METHODS: dict[str, dict[str, Callable[..., Any]]] = {"numpy": {}, "pandas": {}, "polars": {}}
_EVERYTHING = slice(None)


def drawn_like(values: Any, like: Drawn) -> Drawn:
    """The symbol for a real container whose rows are those of `like`."""
    if len(values) != like._n_rows or len(values.shape) > 2:
        refuse("changes the shape of the rows")
    kind = Rows if len(values.shape) == 1 else Table
    return kind(values, like._sample, like._where, like._n_rows)


class Table(Drawn):
    """A frame, or an array with a row on each line."""

    _description = "the table"
    _priority = 6
    _is_mutable = True

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        table, other = operands[0], operands[-1]
        is_product = as_ufunc(function) is np.matmul
        if is_product and isinstance(other, FixedArray) and table._library == "numpy":
            if other._shape != table._values.shape[1:]:
                refuse("multiplies such arrays")
            return functools.reduce(operator.add, map(operator.mul, table._columns(), other))
        tables = [each for each in operands if isinstance(each, Table)]
        libraries = {each._library for each in tables}
        if libraries == {"numpy"} and any(
            isinstance(e, Number | FixedArray | LazyTable) for e in operands
        ):
            return LazyTable._operate(function, operands)
        is_plain = all(
            isinstance(e, (Table, *NUMBER_TYPES))
            or (
                is_constant(e)
                and libraries == {"numpy"}
                and np.ndim(real_value(e)) < 2 + is_product
            )
            for e in operands
        )
        if (
            not is_plain
            or len(libraries) > 1
            or (is_product and isinstance(other, Table))
            or "polars" in libraries
        ):
            return super()._operate(function, operands)
        require_same_rows(tables)
        given = [each._values if isinstance(each, Table) else real_value(each) for each in operands]
        return tables[0]._apply_row_wise(
            lambda _: function(*given), function, *(getattr(e, "_values", e) for e in operands)
        )

    def _apply_row_wise(self, change: Callable[[Any], Any], *key: Any) -> Any:
        found = current_trace().cached(
            lambda: drawn_like(change(self._values), self),
            self._values,
            self._sample,
            self._where,
            *key,
        )
        return found._copy() if isinstance(found, Table) else found

    def _copy(self) -> "Table":
        return Table(self._values, self._sample, self._where, self._n_rows)

    def _column_named(self, name: Any) -> Any:
        return self._apply_row_wise(lambda frame: frame[name], name)

    def _with_columns(self, columns: dict[str, Any]) -> Any:
        """A frame with more columns, or with others in place of some."""
        if not all(isinstance(each, Rows) for each in columns.values()):
            return LazyTable(self, lambda name: columns[name] if name in columns else self[name])
        require_same_rows([self, *columns.values()])
        given = {name: each._values for name, each in columns.items()}
        if self._library == "polars":
            return drawn_like(self._values.with_columns(**given), self)
        return drawn_like(self._values.assign(**given), self)

    def __setitem__(self, name: str, values: Any) -> None:
        if self._library != "pandas" or not isinstance(name, str) or not isinstance(values, Rows):
            refuse("changes the table in place")
        self._values = self._with_columns({name: values})._values

    def _filter_rows(self, mask: Any) -> Any:
        if isinstance(mask, DerivedRows | VaryingArray):
            return LazyTable(self, lambda name: self._column_at(name)[mask])
        return super()._filter_rows(mask)

    def _column_at(self, name: Any) -> Any:
        return self[:, name] if self._library == "numpy" else self._column_named(name)

    def _sorted(self, by: Any, is_rising: bool) -> "LazyTable":
        keys = self._column_named(by) if isinstance(by, str) else refuse("sorts by several columns")
        return LazyTable(self, lambda name: self._column_named(name)._as_varying(keys, is_rising))

    def _columns(self) -> list[Any]:
        if self._library != "numpy":
            refuse("reduces a whole frame")
        return [self[_EVERYTHING, j] for j in range(self._values.shape[1])]

    def _pick(self, key: Any, indexer: Callable[[Any], Any], how: str) -> Any:
        rows, *columns = key if type(key) is tuple else (key,)
        if columns and isinstance(columns[0], Rows) and self._is_counted_by(rows):
            require_same_rows([self, columns[0]])
            return self._apply_row_wise(
                lambda values: values[np.arange(len(values)), columns[0]._values], *columns
            )
        table = self if _is_everything(rows) else self._filter_rows(rows)
        if not columns:
            return table
        if isinstance(table, LazyTable):
            return table[columns[0]] if how != "iloc" else refuse("picks columns by position")
        key = (_EVERYTHING, *map(real_value, columns))
        return table._apply_row_wise(lambda values: indexer(values)[key], how, *columns)

    def _is_counted_by(self, rows: Any) -> bool:
        """Whether it is np.arange(len(table))."""
        stop = getattr(rows, "_arange_stop", None)
        return (
            self._library == "numpy"
            and isinstance(stop, Number)
            and signature(stop._node) == signature(self._count()._node)
        )

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if self._library != "numpy" and all(isinstance(name, str) for name in names):
            return self._apply_row_wise(lambda frame: frame[real_value(key)], key)
        if self._library == "pandas" and type(key) is int:
            return self._column_named(key)
        if self._library == "pandas" and not isinstance(key, Rows | DerivedRows | VaryingArray):
            refuse("picks from the table by position")
        return self._pick(key, lambda values: values, "item")

    def _attribute(self, name: str) -> Any:
        library = self._library
        if name == "shape":
            return DrawnShape(self._count(), (self._values.shape[1],))
        if name in ("ndim", "height"):
            return 2 if name == "ndim" else self._count()
        if name == "columns" and library != "numpy":
            return list(self._values.columns)
        if name in FRAME_METHODS[library]:
            return functools.partial(FRAME_METHODS[library][name], self)
        if library == "numpy" and name == "T":
            return Transposed(self._columns())
        if library == "numpy" and name in _OF_MATRICES:
            return functools.partial(METHODS["numpy"][name], self)
        if library != "numpy" and (name == "to_numpy" or (library, name) == ("pandas", "values")):
            matrix = self._apply_row_wise(lambda frame: frame.to_numpy(), "to_numpy")
            return matrix if name == "values" else lambda: matrix
        if library == "pandas" and name == "empty":
            return operate(operator.eq, self._count(), 0)
        if library == "pandas" and name in ("loc", "iloc"):
            return Indexer(lambda key: self._pick(key, lambda frame: getattr(frame, name), name))
        if library == "pandas" and name in self._values and not hasattr(type(self._values), name):
            return self[name]
        return super()._attribute(name)


_OF_MATRICES = ("mean", "sum", "var", "std", "min", "max", "dot", "argmax", "ravel", "reshape")


def _assign(table: Table, **columns: Any) -> Any:
    for name, values in columns.items():
        table = table._with_columns(
            {name: values if isinstance(values, Symbol) or not callable(values) else values(table)}
        )
    return table


def _dropna(table: Table, subset: Any = None) -> Any:
    names = (
        slice(None)
        if subset is None
        else [subset]
        if isinstance(subset, str)
        else real_value(subset)
    )
    return table[
        table._apply_row_wise(
            lambda frame: frame.loc[:, names].notna().all(axis=1), "dropna", names
        )
    ]


FRAME_METHODS["numpy"] |= {
    "copy": Table._copy,
    "astype": lambda table, dtype: table._apply_row_wise(
        lambda e: e.astype(real_value(dtype)), "astype", dtype
    ),
}
FRAME_METHODS["pandas"] |= {
    "assign": _assign,
    "copy": Table._copy,
    "drop": lambda table, *, columns: table._apply_row_wise(
        lambda e: e.drop(columns=real_value(columns)), "drop", columns
    ),
    "dropna": _dropna,
    "nlargest": lambda table, n, columns: table._sorted(columns, False).head(n),
    "sort_values": lambda table, by, ascending=True: table._sorted(by, ascending),
}
FRAME_METHODS["polars"]["sort"] = lambda table, by, descending=False: table._sorted(
    by, not descending
)


class LazyTable(Symbol):
    """A table whose columns depend on the resample, and are each made when they are asked for."""

    _description = "a table that is sorted, or mixed with a statistic"
    _priority = 6.5

    def __init__(self, table: Any, column: Callable[[Any], Any]) -> None:
        self._table, self._library, self._column_at = table, table._library, column

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "LazyTable":
        like = next(getattr(e, "_table", e) for e in operands if isinstance(e, Table | LazyTable))
        width = like._values.shape[1]
        if like._library != "numpy" or as_ufunc(function) is np.matmul:
            refuse(f"applies {function.__name__} to {cls._description}")

        def part(each: Any, j: int) -> Any:
            if isinstance(each, Table | LazyTable):
                if len(each._columns()) != width:
                    refuse("broadcasts a table")
                return each._column_at(j)
            if isinstance(each, (Number, *NUMBER_TYPES)):
                return each
            if as_fixed(each)._shape != (width,):
                refuse("broadcasts a table")
            return as_fixed(each)[j]

        return cls(like, lambda j: operate(function, *(part(each, j) for each in operands)))

    def _columns(self) -> list[Any]:
        return [self._column_at(j) for j in range(self._table._values.shape[1])]

    def _count(self) -> Any:
        return self._column_at(
            0 if self._library == "numpy" else self._table._values.columns[0]
        )._count()

    def __getitem__(self, key: Any) -> Any:
        rows, *names = (
            key if type(key) is tuple else (key,) if isinstance(key, Symbol) else (_EVERYTHING, key)
        )
        if (
            not (_is_everything(rows) or isinstance(rows, Symbol))
            or not all(isinstance(e, str | int) for e in names)
            or (self._library == "numpy" and type(key) is int)
        ):
            refuse("picks from the table by position")
        own = (
            self
            if _is_everything(rows)
            else LazyTable(self._table, lambda name: self._column_at(name)[rows])
        )
        return own._column_at(*names) if names else own

    def _attribute(self, name: str) -> Any:
        if self._library != "numpy" and name == "head":
            return lambda n=5: LazyTable(
                self._table, lambda e: self._column_at(e)._by_position(slice(n))
            )
        if self._library == "numpy" and name in ("T", "mean", "sum", "var", "std"):
            if name == "T":
                return Transposed(self._columns())
            return functools.partial(METHODS["numpy"][name], self)
        if self._library == "pandas" and not hasattr(type(self._table._values), name):
            return self._column_at(name)
        return self if (self._library, name) == ("pandas", "loc") else super()._attribute(name)


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == _EVERYTHING)


class Transposed(Symbol):
    _description = "the transposed table"
    _priority = 7

    def __init__(self, columns: list[Any]) -> None:
        self._columns = columns

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        left, right = operands[0], operands[-1]
        if as_ufunc(function) is not np.matmul or not isinstance(left, cls):
            return super()._operate(function, operands)
        if not isinstance(right, Table | LazyTable):
            return as_fixed([each @ right for each in left._columns])
        return as_fixed([[a @ b for b in right._columns()] for a in left._columns])

    def _attribute(self, name: str) -> Any:
        if name == "dot":
            return functools.partial(operator.matmul, self)
        return super()._attribute(name)

    def __getitem__(self, index: Any) -> Any:
        return self._columns[index] if type(index) is int else refuse("slices a transposed table")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class OutsideArray(Constant):
    """An array, Series or frame that the function did not receive. It can only be read.

    Indexed by drawn row numbers it gives drawn rows. It never meets them side by side, since
    that would depend on their order.
    """

    _description = "an array from outside"
    _priority = 2

    def __init__(self, value: Any) -> None:
        self._value = value
        self._library = library_of(value)

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if any(isinstance(each, Number) for each in operands):
            return FixedArray._operate(function, operands)
        return as_constant(function(*map(real_value, operands)))

    def _pick(self, key: Any, how: str) -> Any:
        source = self._value if how == "item" else getattr(self._value, how)
        rows, *others = key if type(key) is tuple else (key,)
        if (
            isinstance(rows, Number | VaryingArray | FixedArray)
            and not others
            and self._library == "numpy"
        ):
            return as_fixed(self)[rows]
        if (
            isinstance(rows, Rows)
            and rows._values.dtype == bool
            and isinstance(own := outside_as_rows(self, [rows]), Rows)
        ):
            return own[rows]
        if not isinstance(rows, Rows):
            return current_trace().cached(
                lambda: as_constant(source[real_value(key)]), self, how, rows, *others
            )
        numbers, ndim = rows._values, len(self._value.shape)
        if rows._library != "numpy" or numbers.dtype.kind not in "iu" or numbers.ndim > 1:
            refuse("indexes an array from outside by more than row numbers")
        if current_trace().vectorized and (ndim > 1 or self._library != "numpy"):
            refuse("indexes a table with a batch of row numbers")
        if not all(isinstance(each, int | slice | str) for each in others):
            refuse("pairs row numbers with a sequence")
        by_label = self._library == "pandas" and how != "iloc"
        if by_label and (not self._value.index.is_unique or (how, ndim) == ("item", 2)):
            refuse("looks up labels that are not those of single rows")
        full = (numbers, *others) if others else numbers
        return current_trace().cached(
            lambda: drawn_like(source[full], rows), self, how, rows, *others
        )

    def __getitem__(self, key: Any) -> Any:
        return self._pick(key, "item")

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return map(as_constant, self._value)

    def _attribute(self, name: str) -> Any:
        value = self._value
        if self._library == "pandas" and name in ("loc", "iloc"):
            return Indexer(lambda key: self._pick(key, name))
        if name == "take" and len(value.shape) == 1:
            return lambda rows: self._pick(rows, "iloc" if self._library == "pandas" else "item")
        if name in ("mean", "sum", "var", "std", "min", "max", "median", "to_numpy"):
            return lambda: current_trace().cached(
                lambda: as_constant(getattr(value, name)()), self, name
            )
        is_column = self._library == "pandas" and value.ndim == 2 and name in value.columns
        if name in ("values", "shape", "size", "T") or (
            is_column and not hasattr(type(value), name)
        ):
            return current_trace().cached(lambda: as_constant(getattr(value, name)), self, name)
        return super()._attribute(name)


def as_constant(value: Any) -> Any:
    """The symbol for a real value that does not depend on the resample."""
    if value is None or isinstance(value, (str, np.generic, *NUMBER_TYPES)):
        return value
    return tuple(map(as_constant, value)) if type(value) is tuple else OutsideArray(value)
