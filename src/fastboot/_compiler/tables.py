"""Symbols for frames and matrices of drawn rows, and for arrays from outside the function."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import Constant, is_constant, real
from fastboot._compiler.derived import Derived
from fastboot._compiler.numbers import REAL_TYPES, Number
from fastboot._compiler.paths import trace
from fastboot._compiler.rows import Drawn, Rows, Shape, beside, library_of, same_rows
from fastboot._compiler.sequences import Line
from fastboot._compiler.symbolic import METHODS, Indexer, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.vectors import Vector, vector
from fastboot._statistics.expression import signature

# For each library, the twins of its frames' methods; filled in by the allow-list.
FRAME_METHODS: dict[str, dict[str, Callable[..., Any]]] = {"numpy": {}, "pandas": {}, "polars": {}}
_EVERYTHING = slice(None)


def drawn(values: Any, like: Drawn) -> Drawn:
    """The symbol for a real container whose rows are those of `like`."""
    if len(values) != like._n_rows or len(values.shape) > 2:
        refuse("changes the shape of the rows")
    kind = Rows if len(values.shape) == 1 else Table
    return kind(values, like._sample, like._where, like._n_rows)


class Table(Drawn):
    """A frame, or an array with a row on each line."""

    _noun = "the table"
    _rank = 6

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        table, other = operands[0], operands[-1]
        is_product = as_ufunc(function) is np.matmul
        if is_product and isinstance(other, Vector) and table._library == "numpy":
            if other._shape != table._values.shape[1:]:
                refuse("multiplies such arrays")
            return functools.reduce(operator.add, map(operator.mul, table._columns(), other))
        tables = [each for each in operands if isinstance(each, Table)]
        libraries = {each._library for each in tables}
        if libraries == {"numpy"} and any(
            isinstance(e, Number | Vector | Columns) for e in operands
        ):
            return Columns._operate(function, operands)
        is_plain = all(
            isinstance(e, (Table, *REAL_TYPES))
            or (is_constant(e) and libraries == {"numpy"} and np.ndim(real(e)) < 2 + is_product)
            for e in operands
        )
        if (
            not is_plain
            or len(libraries) > 1
            or (is_product and isinstance(other, Table))
            or "polars" in libraries
        ):
            return super()._operate(function, operands)
        same_rows(tables)
        given = [each._values if isinstance(each, Table) else real(each) for each in operands]
        return tables[0]._derived(
            lambda _: function(*given), function, *(getattr(e, "_values", e) for e in operands)
        )

    def _derived(self, change: Callable[[Any], Any], *key: Any) -> Any:
        found = trace().remember(
            lambda: drawn(change(self._values), self), self._values, self._sample, self._where, *key
        )
        return found._copy() if isinstance(found, Table) else found

    def _copy(self) -> "Table":
        return Table(self._values, self._sample, self._where, self._n_rows)

    def _named(self, name: Any) -> Any:
        return self._derived(lambda frame: frame[name], name)

    def _assigned(self, columns: dict[str, Any]) -> Any:
        """A frame with more columns, or with others in place of some."""
        if not all(isinstance(each, Rows) for each in columns.values()):
            return Columns(self, lambda name: columns[name] if name in columns else self[name])
        same_rows([self, *columns.values()])
        given = {name: each._values for name, each in columns.items()}
        if self._library == "polars":
            return drawn(self._values.with_columns(**given), self)
        return drawn(self._values.assign(**given), self)

    def __setitem__(self, name: str, values: Any) -> None:
        if self._library != "pandas" or not isinstance(name, str) or not isinstance(values, Rows):
            refuse("changes the table in place")
        self._values = self._assigned({name: values})._values

    def _narrowed(self, mask: Any) -> Any:
        if isinstance(mask, Derived | Line):
            return Columns(self, lambda name: self._column_at(name)[mask])
        return super()._narrowed(mask)

    def _column_at(self, name: Any) -> Any:
        return self[:, name] if self._library == "numpy" else self._named(name)

    def _sorted(self, by: Any, is_rising: bool) -> "Columns":
        keys = self._named(by) if isinstance(by, str) else refuse("sorts by several columns")
        return Columns(self, lambda name: self._named(name)._dense(keys, is_rising))

    def _columns(self) -> list[Any]:
        if self._library != "numpy":
            refuse("reduces a whole frame")
        return [self[_EVERYTHING, j] for j in range(self._values.shape[1])]

    def _pick(self, key: Any, indexer: Callable[[Any], Any], how: str) -> Any:
        rows, *columns = key if type(key) is tuple else (key,)
        if columns and isinstance(columns[0], Rows) and self._is_counted_by(rows):
            same_rows([self, columns[0]])
            return self._derived(
                lambda values: values[np.arange(len(values)), columns[0]._values], *columns
            )
        table = self if _is_everything(rows) else self._narrowed(rows)
        if not columns:
            return table
        if isinstance(table, Columns):
            return table[columns[0]] if how != "iloc" else refuse("picks columns by position")
        key = (_EVERYTHING, *map(real, columns))
        return table._derived(lambda values: indexer(values)[key], how, *columns)

    def _is_counted_by(self, rows: Any) -> bool:
        """Whether it is np.arange(len(table))."""
        stop = getattr(rows, "_stop", None)
        return (
            self._library == "numpy"
            and isinstance(stop, Number)
            and signature(stop._node) == signature(self._count()._node)
        )

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if self._library != "numpy" and all(isinstance(name, str) for name in names):
            return self._derived(lambda frame: frame[real(key)], key)
        if self._library == "pandas" and type(key) is int:
            return self._named(key)
        if self._library == "pandas" and not isinstance(key, Rows | Derived | Line):
            refuse("picks from the table by position")
        return self._pick(key, lambda values: values, "item")

    def _attribute(self, name: str) -> Any:
        library = self._library
        if name == "shape":
            return Shape(self._count(), (self._values.shape[1],))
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
            matrix = self._derived(lambda frame: frame.to_numpy(), "to_numpy")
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
        table = table._assigned(
            {name: values if isinstance(values, Symbol) or not callable(values) else values(table)}
        )
    return table


def _dropna(table: Table, subset: Any = None) -> Any:
    names = slice(None) if subset is None else [subset] if isinstance(subset, str) else real(subset)
    return table[
        table._derived(lambda frame: frame.loc[:, names].notna().all(axis=1), "dropna", names)
    ]


FRAME_METHODS["numpy"] |= {
    "copy": Table._copy,
    "astype": lambda table, dtype: table._derived(lambda e: e.astype(real(dtype)), "astype", dtype),
}
FRAME_METHODS["pandas"] |= {
    "assign": _assign,
    "copy": Table._copy,
    "drop": lambda table, *, columns: table._derived(
        lambda e: e.drop(columns=real(columns)), "drop", columns
    ),
    "dropna": _dropna,
    "nlargest": lambda table, n, columns: table._sorted(columns, False).head(n),
    "sort_values": lambda table, by, ascending=True: table._sorted(by, ascending),
}
FRAME_METHODS["polars"]["sort"] = lambda table, by, descending=False: table._sorted(
    by, not descending
)


class Columns(Symbol):
    """A table whose columns depend on the resample, and are each made when they are asked for."""

    _noun = "a table that is sorted, or mixed with a statistic"
    _rank = 6.5

    def __init__(self, table: Any, column: Callable[[Any], Any]) -> None:
        self._table, self._library, self._column_at = table, table._library, column

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Columns":
        like = next(getattr(e, "_table", e) for e in operands if isinstance(e, Table | Columns))
        width = like._values.shape[1]
        if like._library != "numpy" or as_ufunc(function) is np.matmul:
            refuse(f"applies {function.__name__} to {cls._noun}")

        def part(each: Any, j: int) -> Any:
            if isinstance(each, Table | Columns):
                if len(each._columns()) != width:
                    refuse("broadcasts a table")
                return each._column_at(j)
            if isinstance(each, (Number, *REAL_TYPES)):
                return each
            if vector(each)._shape != (width,):
                refuse("broadcasts a table")
            return vector(each)[j]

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
            else Columns(self._table, lambda name: self._column_at(name)[rows])
        )
        return own._column_at(*names) if names else own

    def _attribute(self, name: str) -> Any:
        if self._library != "numpy" and name == "head":
            return lambda n=5: Columns(self._table, lambda e: self._column_at(e)._at(slice(n)))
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
    _noun = "the transposed table"
    _rank = 7

    def __init__(self, columns: list[Any]) -> None:
        self._columns = columns

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        left, right = operands[0], operands[-1]
        if as_ufunc(function) is not np.matmul or not isinstance(left, cls):
            return super()._operate(function, operands)
        if not isinstance(right, Table | Columns):
            return vector([each @ right for each in left._columns])
        return vector([[a @ b for b in right._columns()] for a in left._columns])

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


class Outside(Constant):
    """An array, Series or frame that the function did not receive. It can only be read.

    Indexed by drawn row numbers it gives drawn rows. It never meets them side by side, since
    that would depend on their order.
    """

    _noun = "an array from outside"
    _rank = 2

    def __init__(self, value: Any) -> None:
        self._value = value
        self._library = library_of(value)

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if any(isinstance(each, Number) for each in operands):
            return Vector._operate(function, operands)
        return constant(function(*map(real, operands)))

    def _pick(self, key: Any, how: str) -> Any:
        source = self._value if how == "item" else getattr(self._value, how)
        rows, *others = key if type(key) is tuple else (key,)
        if isinstance(rows, Number | Line | Vector) and not others and self._library == "numpy":
            return vector(self)[rows]
        if (
            isinstance(rows, Rows)
            and rows._values.dtype == bool
            and isinstance(own := beside(self, [rows]), Rows)
        ):
            return own[rows]
        if not isinstance(rows, Rows):
            return trace().remember(lambda: constant(source[real(key)]), self, how, rows, *others)
        numbers, ndim = rows._values, len(self._value.shape)
        if rows._library != "numpy" or numbers.dtype.kind not in "iu" or numbers.ndim > 1:
            refuse("indexes an array from outside by more than row numbers")
        if trace().vectorized and (ndim > 1 or self._library != "numpy"):
            refuse("indexes a table with a batch of row numbers")
        if not all(isinstance(each, int | slice | str) for each in others):
            refuse("pairs row numbers with a sequence")
        by_label = self._library == "pandas" and how != "iloc"
        if by_label and (not self._value.index.is_unique or (how, ndim) == ("item", 2)):
            refuse("looks up labels that are not those of single rows")
        full = (numbers, *others) if others else numbers
        return trace().remember(lambda: drawn(source[full], rows), self, how, rows, *others)

    def __getitem__(self, key: Any) -> Any:
        return self._pick(key, "item")

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return map(constant, self._value)

    def _attribute(self, name: str) -> Any:
        value = self._value
        if self._library == "pandas" and name in ("loc", "iloc"):
            return Indexer(lambda key: self._pick(key, name))
        if name == "take" and len(value.shape) == 1:
            return lambda rows: self._pick(rows, "iloc" if self._library == "pandas" else "item")
        if name in ("mean", "sum", "var", "std", "min", "max", "median", "to_numpy"):
            return lambda: trace().remember(lambda: constant(getattr(value, name)()), self, name)
        is_column = self._library == "pandas" and value.ndim == 2 and name in value.columns
        if name in ("values", "shape", "size", "T") or (
            is_column and not hasattr(type(value), name)
        ):
            return trace().remember(lambda: constant(getattr(value, name)), self, name)
        return super()._attribute(name)


def constant(value: Any) -> Any:
    """The symbol for a real value that does not depend on the resample."""
    if value is None or isinstance(value, (str, np.generic, *REAL_TYPES)):
        return value
    return tuple(map(constant, value)) if type(value) is tuple else Outside(value)
