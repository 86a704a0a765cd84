"""polars' expressions, selections and groups, over the compiler's own symbols."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.fixed_arrays import FixedArray, any_entry
from fastboot._compiler.grouping import Groups, n_distinct
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import COMPARISONS, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.reductions import polars_kind

_AGGREGATES = ("count", "sum", "mean", "var", "std", "median", "min", "max", "len")


class Lazy(Symbol):
    """An expression: a function of the table that it is later given, and of its groups if any."""

    _description = "a polars expression"
    _priority = 10

    def __init__(self, on: Callable[[Table, Groups | None], Any], name: str) -> None:
        self._on, self._name = on, name

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Lazy":
        def on(table: Table, groups: Groups | None) -> Any:
            values = [_resolved(each, table, groups) for each in operands]
            for each in values if as_ufunc(function) in COMPARISONS else ():
                if isinstance(each, Number):  # to polars, NaN equals itself and exceeds all else
                    current_trace().add_hazard(
                        np.isnan(each._node), "a resample makes polars compare NaN"
                    )
                elif not isinstance(each, Rows) and (isinstance(each, Symbol) or each != each):
                    refuse("compares with NaN in polars")
            if groups and all(
                any(isinstance(e, kind) for e in values) for kind in (Rows, FixedArray)
            ):
                refuse("mixes a group's rows with its statistic")
            return operate(function, *values)

        return cls(on, operands[0]._name if isinstance(operands[0], Lazy) else "literal")

    def _attribute(self, name: str) -> Any:
        def on(
            table: Table, groups: Groups | None, arguments: Sequence[Any], options: dict[str, Any]
        ) -> Any:
            rows = self._on(table, groups)
            if groups and name in _AGGREGATES and not arguments:
                return _of_groups(groups, name, rows, options)
            value = getattr(rows, name)(
                *(_resolved(e, table, groups) for e in arguments), **options
            )
            if groups and not (isinstance(value, Rows) and value._where is rows._where):
                refuse(f"takes `{name}` of groups")
            if (
                isinstance(value, Number) and value._scalar_type is int
            ):  # here it is not Python's integer
                return Number(value._node, polars_kind(rows, name))
            return value

        if name == "alias":
            return lambda alias: Lazy(self._on, alias)
        return lambda *arguments, **options: Lazy(
            lambda t, g: on(t, g, arguments, options), self._name
        )


def _of_groups(groups: Groups, name: str, rows: Any, options: dict[str, Any]) -> FixedArray:
    if name == "len":
        return Unsigned(groups.sizes()._node, (groups.n_groups,))
    values = rows._values
    if np.count_nonzero(np.isnan(rows._column().values)) != values.null_count():
        refuse("reduces a polars column that holds NaN")
    found = groups.aggregate(name, rows, **options)
    if name not in ("sum", "count") or str(values.dtype) == "Int64":
        return found
    return _unsigned(found, values)


def _unsigned(totals: FixedArray, values: Any) -> FixedArray:
    """Narrow integers would wrap, so those of polars' own types are only divided or returned."""
    return totals * 1.0 if values.dtype.is_float() else Unsigned(totals._node, totals._shape)


class Unsigned(FixedArray):
    _priority = FixedArray._priority + 1

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        is_safe = as_ufunc(function) is np.divide or any(type(each) is float for each in operands)
        if not is_safe:
            refuse("computes in narrow integers")
        return FixedArray._operate(function, operands)


def _resolved(value: Any, table: Table, groups: Groups | None = None) -> Any:
    return value._on(table, groups) if isinstance(value, Lazy) else value


def _named(expressions: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    listed = [e for each in expressions for e in (each if isinstance(each, list) else [each])]
    return {each._name: each for each in map(_as_lazy, listed)} | named


def _as_lazy(value: Any) -> Lazy:
    return column(value) if isinstance(value, str) else value


def column(name: str) -> Lazy:
    if not isinstance(name, str):
        refuse("selects by type")
    return Lazy(lambda table, groups: table[name], name)


def length() -> Lazy:
    return Lazy(
        lambda table, groups: (
            _of_groups(groups, "len", table, {})
            if groups
            else Number(table._count()._node, np.uint32)
        ),
        "len",
    )


class Selected(Symbol):
    """A frame of statistics: one row, or with `keys` a row for each group, in sorted order."""

    _description = "a polars selection"

    def __init__(
        self, columns: dict[str, Any], keys: Any = None, groups: Groups | None = None
    ) -> None:
        if not all(isinstance(each, FixedArray if groups else Number) for each in columns.values()):
            refuse("selects more than statistics")
        self._columns, self._keys, self._groups, self._is_sorted = columns, keys, groups, False

    def _require_all_labels(self) -> None:
        if self._groups:
            current_trace().add_hazard(
                any_entry(self._groups.absent(), 1), "a resample lacks a label"
            )

    def item(self) -> Number:
        (value,) = self._columns.values()
        return refuse("takes one item of many") if self._groups else value.item()

    def sort(self, by: str) -> "Selected":
        if self._keys is None or by != self._keys.name:
            refuse("sorts groups by their statistics")
        ordered = Selected(self._columns, self._keys, self._groups)
        ordered._is_sorted = True
        return ordered

    def __getitem__(self, name: str) -> Any:
        if not self._is_sorted:
            refuse("takes groups in an order that polars does not fix")
        self._require_all_labels()
        values = self._columns[name]
        current_trace().add_hazard(
            any_entry(np.isnan(values._node), 1), "a resample has a missing statistic"
        )
        return _Column(values)


class _Column(Symbol):
    _description = "a polars column of statistics"

    def __init__(self, values: FixedArray) -> None:
        self._values = values

    def _as_fixed(self) -> FixedArray:
        return self._values

    def __getitem__(self, index: int) -> Any:
        return self._values[index].item()

    def _attribute(self, name: str) -> Any:
        methods = {"to_numpy": self._as_fixed, "to_list": self._values.tolist}
        return methods[name] if name in methods else super()._attribute(name)


class _GroupBy(Symbol):
    _description = "the groups"

    def __init__(self, table: Table, by: str, maintain_order: bool = False) -> None:
        keys = table[by] if isinstance(by, str) else refuse("groups by several keys in polars")
        if keys._values.null_count() or "Categorical" in str(keys._values.dtype):
            refuse("groups by missing labels or a Categorical in polars")
        groups, labels = Groups.by_value(keys)
        self._table, self._groups = table, groups.require_spanning_units()
        self._keys = sys.modules["polars"].Series(by, labels, keys._values.dtype)

    def agg(self, *expressions: Any, **named: Any) -> Selected:
        found = _named(expressions, named).items()
        columns = {name: _resolved(each, self._table, self._groups) for name, each in found}
        return Selected(columns, self._keys, self._groups)

    def len(self) -> Selected:
        return self.agg(length())


def _with_columns(table: Table, *expressions: Any, **named: Any) -> Any:
    return table._with_columns(
        {k: _resolved(v, table) for k, v in _named(expressions, named).items()}
    )


FRAME_METHODS: dict[str, Callable[..., Any]] = {
    "filter": lambda table, mask: table._filter_rows(_resolved(mask, table)),
    "get_column": Table.__getitem__,
    "group_by": _GroupBy,
    "select": lambda table, *given, **named: Selected(
        {k: _resolved(v, table) for k, v in _named(given, named).items()}
    ),
    "with_columns": _with_columns,
}
SERIES_METHODS: dict[str, Callable[..., Any]] = {
    "n_unique": lambda rows: (
        refuse("counts missing labels") if rows._values.null_count() else n_distinct(rows)
    )
}


def _of_column(aggregate: str) -> Callable[[str], Any]:
    return lambda name: getattr(column(name), aggregate)()


FUNCTIONS: dict[str, Callable[..., Any]] = {"col": column, "len": length}
FUNCTIONS |= {each: _of_column(each) for each in ("mean", "sum", "std", "median")}
