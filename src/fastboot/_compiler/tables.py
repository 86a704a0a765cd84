"""Symbols for frames and matrices of drawn rows, and for arrays from outside the function."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence, ValuesView
from typing import Any

import numpy as np

from fastboot._compiler.numbers import REAL_TYPES, Number, Vector
from fastboot._compiler.paths import trace
from fastboot._compiler.rows import Drawn, Rows, Shape, library_of
from fastboot._compiler.symbolic import COMPARISONS, METHODS, Symbol, as_ufunc, operate, refuse

_LARGEST_VECTOR = 64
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
        if as_ufunc(function) is np.matmul and isinstance(table, Table):
            return table._derived(lambda values: values @ real(other), function, other)
        return super()._operate(function, operands)

    def _derived(self, change: Callable[[Any], Any], *key: Any) -> Any:
        return trace().remember(lambda: drawn(change(self._values), self), self, *key)

    def _columns(self) -> list[Any]:
        if self._library != "numpy":
            refuse("reduces a whole frame")
        return [self[_EVERYTHING, j] for j in range(self._values.shape[1])]

    def _pick(self, key: Any, indexer: Callable[[Any], Any], how: str) -> Any:
        rows, *columns = key if type(key) is tuple else (key,)
        table = self if _is_everything(rows) else self._narrowed(rows)
        if not columns:
            return table
        key = (_EVERYTHING, *map(real, columns))
        return table._derived(lambda values: indexer(values)[key], how, *columns)

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if self._library != "numpy" and all(isinstance(name, str) for name in names):
            return self._derived(lambda frame: frame[real(key)], key)
        if self._library == "pandas" and not isinstance(key, Rows):
            refuse("picks from the table by position")
        return self._pick(key, lambda values: values, "item")

    def _attribute(self, name: str) -> Any:
        library = self._library
        if name == "shape":
            return Shape(self._count(), (self._values.shape[1],))
        if library == "numpy" and name == "T":
            return Transposed(self._columns())
        if library == "numpy" and name in ("mean", "sum", "var", "std", "min", "max"):
            return functools.partial(METHODS["numpy"][name], self)
        if library != "numpy" and (name == "to_numpy" or (library, name) == ("pandas", "values")):
            matrix = self._derived(lambda frame: frame.to_numpy(), "to_numpy")
            return matrix if name == "values" else lambda: matrix
        if library == "pandas" and name == "empty":
            return operate(operator.eq, self._count(), 0)
        if library == "pandas" and name == "dropna":
            return lambda: self[self._derived(lambda frame: frame.notna().all(axis=1), name)]
        if library == "pandas" and name in ("loc", "iloc"):
            return Indexer(lambda key: self._pick(key, lambda frame: getattr(frame, name), name))
        if library == "pandas" and name in self._values and not hasattr(type(self._values), name):
            return self[name]
        if library == "polars" and name in _POLARS_METHODS:
            return _POLARS_METHODS[name](self)
        return super()._attribute(name)


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == _EVERYTHING)


class Indexer(Symbol):
    _noun = "an indexer"

    def __init__(self, pick: Callable[[Any], Any]) -> None:
        self._pick = pick

    def __getitem__(self, key: Any) -> Any:
        return self._pick(key)


class Transposed(Symbol):
    _noun = "the transposed table"

    def __init__(self, columns: list[Any]) -> None:
        self._columns = columns

    def __getitem__(self, index: Any) -> Any:
        return self._columns[index] if type(index) is int else refuse("slices a transposed table")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)


class Lazy(Symbol):
    """A polars expression: a function of the table that it is later given."""

    _noun = "a polars expression"
    _rank = 7

    def __init__(self, on: Callable[[Table], Any]) -> None:
        self._on = on

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Lazy":
        def on(table: Table) -> Any:
            values = [_resolved(each, table) for each in operands]
            for each in values if as_ufunc(function) in COMPARISONS else ():
                if isinstance(each, Number):  # to polars, NaN equals itself and exceeds all else
                    trace().hazard(np.isnan(each._node), "a resample makes polars compare NaN")
                elif isinstance(each, float) and np.isnan(each):
                    refuse("compares with NaN in polars")
            return operate(function, *values)

        return cls(on)

    def _attribute(self, name: str) -> Any:
        def on(table: Table, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
            rows = self._on(table)
            value = getattr(rows, name)(*(_resolved(each, table) for each in arguments), **options)
            if isinstance(value, Number) and value._kind is int:  # here it is not Python's integer
                return Number(value._node, polars_kind(rows, name))
            return value

        return lambda *arguments, **options: Lazy(lambda table: on(table, arguments, options))


def polars_kind(rows: Rows, reduction: str) -> type:
    """The type of a reduction inside a polars expression."""
    expression = getattr(sys.modules["polars"].first(), reduction)()
    return rows._values.drop_nulls().head(1).to_frame().select(expression).to_numpy().dtype.type


def _resolved(value: Any, table: Table) -> Any:
    return value._on(table) if isinstance(value, Lazy) else value


class Selected(Symbol):
    _noun = "a polars selection"

    def __init__(self, value: Any) -> None:
        self._value = value if isinstance(value, Number) else refuse("selects more than a number")

    def item(self) -> Number:
        return self._value.item()


_POLARS_METHODS: dict[str, Callable[[Table], Any]] = {
    "height": Table._count,
    "get_column": lambda table: table.__getitem__,
    "filter": lambda table: lambda mask: table._narrowed(_resolved(mask, table)),
    "select": lambda table: lambda expression: Selected(_resolved(expression, table)),
}


class Outside(Symbol):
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
            return operate(function, *(e._vector() if isinstance(e, cls) else e for e in operands))
        return constant(function(*map(real, operands)))

    def _vector(self) -> Any:
        if self._library != "numpy" or self._value.size > _LARGEST_VECTOR:
            refuse("combines a statistic with a large array from outside")
        return Vector._of([self._value.dtype.type(e) for e in self._value])

    def _pick(self, key: Any, how: str) -> Any:
        source = self._value if how == "item" else getattr(self._value, how)
        rows, *others = key if type(key) is tuple else (key,)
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


class Twin(Symbol):
    """A library's function or type. On constants alone, it is the real one that runs."""

    _noun = "a function"

    def __init__(self, original: Any, twin: Callable[..., Any]) -> None:
        self._original, self._twin = original, twin

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._twin(*arguments, **options)
        except TypeError:
            name = getattr(self._original, "__name__", "a function")
            refuse(f"calls {name} with arguments or options that are not compiled")


def is_constant(value: Any) -> bool:
    if isinstance(value, list | tuple | dict | set | ValuesView):
        return all(map(is_constant, value))
    return isinstance(value, Outside | Twin) or not isinstance(value, Symbol | Iterator)


def constant(value: Any) -> Any:
    """The symbol for a real value that does not depend on the resample."""
    if value is None or isinstance(value, (str, np.generic, *REAL_TYPES)):
        return value
    return tuple(map(constant, value)) if type(value) is tuple else Outside(value)


def real(value: Any) -> Any:
    """The inverse of `constant`. An array comes read-only, so that no option can write to it."""
    if isinstance(value, Outside) and value._library == "numpy":
        return np.broadcast_to(value._value, value._value.shape)
    if isinstance(value, Outside | Twin):
        return value._value if isinstance(value, Outside) else value._original
    if isinstance(value, Symbol):
        refuse(f"needs the value of {value._noun}")
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(real, value))
    return value
