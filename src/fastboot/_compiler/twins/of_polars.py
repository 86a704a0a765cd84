"""Twins of polars' expressions, selections and groups."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from fastboot._compiler.fixed_arrays import FixedArray, any_entry, guard_array_overflow, with_type
from fastboot._compiler.grouping import Groups, n_distinct
from fastboot._compiler.numbers import Number, is_narrow_integer
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import (
    COMPARISONS,
    Container,
    Function,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
)
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.reductions import polars_scalar_type, require_no_polars_nan

_AGGREGATES = ("count", "sum", "mean", "var", "std", "median", "min", "max", "len")
_COUNT_TYPE = np.uint32  # of a number of rows


class Expr(Symbol):
    """A polars expression, such as `pl.col("x").mean()`, which is given its table later.

    `evaluate` takes that table, and its groups or None. `name` is that of the resulting column.
    """

    _description = "a polars expression"
    _priority = 10

    def __init__(self, evaluate: Callable[[Table, Groups | None], Traced], name: str) -> None:
        self._evaluate = evaluate
        self._name = name

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> "Expr":
        def evaluate(table: Table, groups: Groups | None) -> Traced:
            values = [_value_of(operand, table, groups) for operand in operands]
            if as_ufunc(function) in COMPARISONS:
                for value in values:
                    _guard_nan_comparison(value)
            has_rows = any(isinstance(value, Rows) for value in values)
            has_aggregates = any(isinstance(value, FixedArray) for value in values)
            if groups is not None and has_rows and has_aggregates:
                refuse("mixes a group's rows with its statistic")
            return operate(function, *values)

        return cls(evaluate, operands[0]._name if isinstance(operands[0], Expr) else "literal")

    def _attribute(self, name: str) -> Traced:
        if name == "alias":
            return lambda alias: Expr(self._evaluate, alias)
        return lambda *arguments, **options: self._with_method(name, arguments, options)

    def _with_method(
        self, name: str, arguments: Sequence[Traced], options: dict[str, Traced]
    ) -> "Expr":
        """Return the expression that calls a method on this one's value."""

        def evaluate(table: Table, groups: Groups | None) -> Traced:
            rows = self._evaluate(table, groups)
            if groups is not None and name in _AGGREGATES and not arguments:
                return _aggregate_groups(groups, name, rows, options)
            if groups is not None and name == "n_unique":
                refuse("counts the distinct values in groups")
            method = getattr(rows, name)
            values = [_value_of(argument, table, groups) for argument in arguments]
            result = method(*values, **options)
            # Within groups, any other method must treat each row by itself.
            if groups is not None and not (
                isinstance(result, Rows) and result._where is rows._where
            ):
                refuse(f"takes the `{name}` of groups, which is not compiled")
            # Inside an expression, an integer keeps polars' type and does not become Python's.
            if isinstance(result, Number) and result._scalar_type is int:
                return Number(result._node, polars_scalar_type(rows, name))
            return result

        return Expr(evaluate, self._name)


def _guard_nan_comparison(operand: Traced) -> None:
    """Keep NaN out of a comparison, since to polars it equals itself and exceeds all else.

    Rows need no guard, because polars itself compares them.
    """
    if isinstance(operand, Number):
        current_trace().add_hazard(np.isnan(operand._node), "a resample makes polars compare NaN")
    elif isinstance(operand, Symbol):
        if not isinstance(operand, Rows):
            refuse(f"compares {describe(operand)} in polars, which has its own order for NaN")
    elif operand != operand:
        refuse("compares with NaN in polars")


def _aggregate_groups(
    groups: Groups, name: str, rows: Traced, options: dict[str, Traced]
) -> FixedArray:
    """Return polars' aggregate of this name, such as "mean", for each group of the rows."""
    if name == "len":
        return with_type(groups.sizes(), _COUNT_TYPE)
    if not isinstance(rows, Rows):
        refuse(f"takes the `{name}` of {describe(rows)} in each group")
    require_no_polars_nan(rows)
    aggregates = groups.aggregate(name, rows, **options)
    if name in ("count", "sum", "min", "max"):
        aggregates = with_type(aggregates, polars_scalar_type(rows, name))
    if name == "sum" and is_narrow_integer(aggregates._scalar_type):
        guard_array_overflow(aggregates)
    return aggregates


def _value_of(value: Traced, table: Table, groups: Groups | None = None) -> Traced:
    """Return the value of an expression on a table, or any other value unchanged."""
    return value._evaluate(table, groups) if isinstance(value, Expr) else value


def _evaluate_columns(
    table: Table,
    expressions: Sequence[Traced],
    named: dict[str, Traced],
    groups: Groups | None = None,
) -> dict[str, Traced]:
    """Return the columns, by name, that the arguments of `select`, `agg` or `with_columns` make.

    Each of `expressions` is an expression, the name of a column, or a list of those.
    """
    by_name = {}
    for argument in expressions:
        items = argument if isinstance(argument, list) else [argument]
        for item in items:
            expression = col(item) if isinstance(item, str) else item
            by_name[expression._name] = expression
    by_name |= named
    return {name: _value_of(expression, table, groups) for name, expression in by_name.items()}


def col(name: str) -> Expr:
    """The twin of `pl.col`, for the name of one column."""
    if not isinstance(name, str):
        refuse(f"selects columns by {describe(name)}, where only one name is compiled")
    return Expr(lambda table, groups: table[name], name)


def length() -> Expr:
    """The twin of `pl.len`: the number of rows in the table, or in each group."""

    def evaluate(table: Table, groups: Groups | None) -> Traced:
        if groups is None:
            return Number(table._count()._node, _COUNT_TYPE)
        return _aggregate_groups(groups, "len", table, {})

    return Expr(evaluate, "len")


class Selected(Symbol):
    """A polars frame of statistics, with one row or with a row for each of the `groups`.

    `keys` is the real Series of the groups' labels, in sorted order. polars itself gives groups in
    no fixed order, so a column can be taken only after `sort`.
    """

    _description = "a polars selection"

    def __init__(
        self, columns: dict[str, Traced], keys: Container = None, groups: Groups | None = None
    ) -> None:
        column_type = Number if groups is None else FixedArray
        if not all(isinstance(column, column_type) for column in columns.values()):
            refuse("selects more than statistics")
        self._columns = columns
        self._keys = keys
        self._groups = groups
        self._is_sorted = False

    def _require_all_labels(self) -> None:
        """Make it a hazard that a resample lacks one of the groups."""
        if self._groups is not None:
            current_trace().add_hazard(
                any_entry(self._groups.absent(), 1), "a resample lacks a label"
            )

    def item(self) -> Number:
        (value,) = self._columns.values()
        if self._groups is not None:
            refuse("takes one item of many")
        return value.item()

    def sort(self, by: str) -> "Selected":
        if self._keys is None or not isinstance(by, str) or by != self._keys.name:
            refuse(f"sorts by {describe(by)}, where only the name of the groups' key is compiled")
        ordered = Selected(self._columns, self._keys, self._groups)
        ordered._is_sorted = True
        return ordered

    def __getitem__(self, name: str) -> "_SelectedColumn":
        if self._groups is None:
            refuse("takes a column of a selection, where only `.item()` is compiled")
        if not self._is_sorted:
            refuse("takes groups in an order that polars does not fix")
        if not isinstance(name, str) or name not in self._columns:
            refuse(f"indexes groups by {describe(name)}, which names none of their statistics")
        self._require_all_labels()
        values = self._columns[name]
        current_trace().add_hazard(
            any_entry(np.isnan(values._node), 1), "a resample has a missing statistic"
        )
        return _SelectedColumn(values)


class _SelectedColumn(Symbol):
    """A polars Series with a statistic for each group, which may be indexed or converted."""

    _description = "a polars column of statistics"

    def __init__(self, values: FixedArray) -> None:
        self._values = values

    def _as_fixed(self) -> FixedArray:
        return self._values

    def __getitem__(self, index: int) -> Number:
        return self._values[index].item()

    def _attribute(self, name: str) -> Traced:
        methods = {"to_numpy": self._as_fixed, "to_list": self._values.tolist}
        return methods[name] if name in methods else super()._attribute(name)


class _GroupBy(Symbol):
    """The twin of `DataFrame.group_by`, for one column of labels."""

    _description = "the groups"

    def __init__(self, table: Table, by: str, *, maintain_order: bool = False) -> None:
        if not isinstance(by, str):
            refuse(f"groups by {describe(by)}, where only the name of one column is compiled")
        keys = table[by]
        if keys._values.null_count() > 0 or "Categorical" in str(keys._values.dtype):
            refuse("groups by missing labels or a Categorical in polars")
        groups, labels = Groups.by_value(keys)
        self._table = table
        self._groups = groups.require_spanning_units()
        self._keys = sys.modules["polars"].Series(by, labels, keys._values.dtype)

    def agg(self, *expressions: Traced, **named: Traced) -> Selected:
        columns = _evaluate_columns(self._table, expressions, named, self._groups)
        return Selected(columns, self._keys, self._groups)

    def len(self) -> Selected:
        return self.agg(length())


def _select(table: Table, *expressions: Traced, **named: Traced) -> Traced:
    names = (
        expressions[0]
        if len(expressions) == 1 and isinstance(expressions[0], list)
        else expressions
    )
    if names and not named and all(isinstance(name, str) for name in names):
        return table[list(names)]
    return Selected(_evaluate_columns(table, expressions, named))


def _with_columns(table: Table, *expressions: Traced, **named: Traced) -> Traced:
    return table._with_columns(_evaluate_columns(table, expressions, named))


def _n_unique(rows: Rows) -> Number:
    if rows._values.null_count() > 0:
        refuse("counts missing labels")
    return n_distinct(rows)


def _column_aggregate(aggregate: str) -> Callable[[str], Expr]:
    """Make the twin of a shorthand such as `pl.mean("x")`, which means `pl.col("x").mean()`."""
    return lambda name: getattr(col(name), aggregate)()


FRAME_METHODS: dict[str, Function] = {
    "filter": lambda table, mask: table._filter_rows(_value_of(mask, table)),
    "get_column": Table.__getitem__,
    "group_by": _GroupBy,
    "select": _select,
    "with_columns": _with_columns,
}
SERIES_METHODS: dict[str, Function] = {"n_unique": _n_unique}
FUNCTIONS: dict[str, Function] = {
    "col": col,
    "len": length,
    **{name: _column_aggregate(name) for name in ("mean", "sum", "std", "median")},
}
