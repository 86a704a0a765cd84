"""The symbol for a frame that has been given a column that follows the resample."""

import functools
from collections.abc import Callable

from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.numbers import Number
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import DrawnShape, Rows
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tables import (
    COLUMN_TYPES,
    FRAME_METHODS,
    LazyTable,
    Table,
    as_column,
    become,
    selects_all,
    table_of_columns,
)
from fastboot._compiler.varying_arrays import VaryingArray


class ExtendedFrame(LazyTable):
    """A frame of drawn rows with further `columns` that follow the resample, such as predictions.

    `names` has all its columns, in order.
    """

    _description = "a frame with a column that follows the resample"

    def __init__(self, table: Table, columns: dict[str, Traced], names: list[Traced]) -> None:
        super().__init__(table, lambda name: columns[name] if name in columns else table[name])
        self._varying = columns
        self._names = names

    @classmethod
    def _of(cls, frame: Table) -> "ExtendedFrame":
        return cls(frame._copy(), {}, list(frame._values.columns))

    def _count(self) -> Number:
        return self._table._count()

    def _with_columns(self, columns: dict[str, Traced]) -> Traced:
        table, varying = self._table, self._varying.copy()
        for name, given in columns.items():
            column = as_column(given)
            varying.pop(name, None)
            if isinstance(column, COLUMN_TYPES):
                table = table._with_columns({name: column})
            else:
                varying[name] = _as_column_of(table, column, name)
        return ExtendedFrame(table, varying, list(dict.fromkeys([*self._names, *columns])))

    def __setitem__(self, name: Traced, values: Traced) -> None:
        if self._library != "pandas" or not isinstance(name, str):
            refuse("changes the table in place")
        become(self, self._with_columns({name: values}))

    def __getitem__(self, key: Traced) -> Traced:
        if type(key) is tuple and len(key) == 2 and isinstance(key[0], Rows | slice):  # of `.loc`
            return (self if selects_all(key[0]) else self[key[0]])[key[1]]
        if isinstance(key, Rows):
            varying = {name: column[key] for name, column in self._varying.items()}
            return ExtendedFrame(self._table[key], varying, self._names)
        if not isinstance(key, list):
            return super().__getitem__(key)
        table = self._table[[name for name in key if name not in self._varying]]
        varying = {name: self._varying[name] for name in key if name in self._varying}
        return ExtendedFrame(table, varying, list(key)) if varying else table

    def _as_matrix(self) -> LazyTable:
        columns = [self[name].to_numpy() * 1.0 for name in self._names]
        return table_of_columns(columns, self._table)

    def _attribute(self, name: str) -> Traced:
        if self._library != "pandas":
            return super()._attribute(name)
        attributes: dict[str, Callable[[], Traced]] = {
            "assign": lambda: functools.partial(FRAME_METHODS["pandas"]["assign"], self),
            "columns": lambda: list(self._names),
            "copy": lambda: lambda: self._with_columns({}),
            "shape": lambda: DrawnShape(self._count(), (len(self._names),)),
            "to_numpy": lambda: self._as_matrix,
            "values": self._as_matrix,
        }
        return attributes[name]() if name in attributes else super()._attribute(name)


Table._as_extended = ExtendedFrame._of


def _as_column_of(frame: Table, values: Traced, name: str) -> Traced:
    """Return values that follow the resample as the Series that they become in a frame."""
    if frame._library == "pandas" and isinstance(values, FittedRows | Number):
        fitted = FittedRows._of(values, frame)
        require_same_rows([frame, fitted._rows])
        if fitted._selection is None:
            return FittedRows(fitted._node, frame, fitted._scalar_type)
    elif getattr(values, "_library", None) == frame._library or frame._library == "polars":
        return values
    elif isinstance(values, DerivedRows | VaryingArray):
        return values._as_varying()._in_library("pandas")
    refuse(f"sets the column {name!r} to {describe(values)}")
