"""Twins of pandas' functions, and of the methods of its frames and Series."""

import ast
import sys
from collections.abc import Callable, Collection

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.drawn import require_same_rows, with_new_index
from fastboot._compiler.grouping import AGGREGATES, n_distinct
from fastboot._compiler.labelled import Labelled, labelled_frame, labelled_series
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Container, Function, Symbol, Traced, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.correlations import ScaledColumns, symmetric_matrix
from fastboot._compiler.twins.pandas_groups import (
    column_names,
    crosstab,
    groupby,
    pivot_table,
    value_counts,
)

# What may be used of `.str` and of `.dt`.
_TEXT_METHODS = {"startswith", "endswith", "contains", "match", "fullmatch", "isdigit"}
_TEXT_METHODS |= {"len", "lower", "upper", "strip", "slice"}
_TIME_FIELDS = {"year", "quarter", "month", "day", "hour", "minute", "date"}
_TIME_FIELDS |= {"dayofweek", "weekday", "dayofyear", "day_of_week"}

# The syntax that a query may have, beside the names of columns and lists of constants.
_ROW_WISE_SYNTAX = (
    ast.Expression,
    ast.Compare,
    ast.BoolOp,
    ast.BinOp,
    ast.UnaryOp,
    ast.Constant,
    ast.cmpop,
    ast.boolop,
    ast.operator,
    ast.unaryop,
    ast.Load,
)


def _frame_reduction(name: str) -> Function:
    """Make the twin of a frame's method such as `mean`, which reduces each column or each row."""

    def twin(
        table: Table,
        *arguments: Traced,
        axis: Traced = 0,
        numeric_only: bool = False,
        **options: Traced,
    ) -> Traced:
        n_before_axis = 1 if name == "quantile" else 0  # its level comes first
        if len(arguments) > n_before_axis:
            (axis,) = arguments[n_before_axis:]
            arguments = arguments[:n_before_axis]

        def reduce_each_row(frame: Container) -> Container:
            return getattr(frame, name)(*arguments, axis=1, numeric_only=numeric_only, **options)

        if axis in (1, "columns") and is_constant([arguments, options]):
            return table._apply_row_wise(reduce_each_row, name, arguments, options, numeric_only)
        if axis not in (0, "index"):
            refuse(f"takes the {name} of a frame along `axis={axis!r}`")
        results = {
            column: getattr(table._column_named(column), name)(*arguments, **options)
            for column in column_names(table, numeric_only)
        }
        first_result = next(iter(results.values()))
        if isinstance(first_result, Labelled):  # several quantiles
            return labelled_frame(results)
        return labelled_series(results)

    return twin


def _pairwise_method(name: str) -> Callable[..., Labelled]:
    """Make the twin of a frame's `corr` or `cov`, from the Series' method of the same name."""

    def twin(
        table: Table, *arguments: Traced, numeric_only: bool = False, **options: Traced
    ) -> Labelled:
        names = column_names(table, numeric_only)
        columns = list(map(table._column_named, names))
        is_plain = arguments in ((), ("pearson",)) and options in ({}, {"method": "pearson"})
        finite = ScaledColumns.of(columns) if is_plain else None
        if finite is None:
            matrix = symmetric_matrix(
                columns, lambda a, b: getattr(a, name)(b, *arguments, **options)
            )
        else:
            matrix = finite.correlations() if name == "corr" else finite.covariances(ddof=1)
        return Labelled(matrix, sys.modules["pandas"].DataFrame(0, index=names, columns=names))

    return twin


def _describe_series(rows: Rows) -> Labelled:
    """The twin of `Series.describe`, for numbers."""
    if rows._values.dtype.kind not in "iuf":
        refuse(f"describes values of {rows._values.dtype}")
    quartiles = {f"{100 * q:g}%": rows.quantile(q) for q in (0.25, 0.5, 0.75)}
    summary = {name: getattr(rows, name)() * 1.0 for name in ("count", "mean", "std", "min")}
    return labelled_series(summary | quartiles | {"max": rows.max() * 1.0})


def _describe_frame(table: Table) -> Labelled:
    """The twin of `DataFrame.describe`, which describes the numeric columns."""
    names = table._values.select_dtypes("number")
    return labelled_frame({name: _describe_series(table._column_named(name)) for name in names})


def _is_row_wise_query(text: str, columns: Collection[str]) -> bool:
    """Return whether a query only combines the columns of a row with each other and constants."""
    nodes = list(ast.walk(ast.parse(text, mode="eval")))

    # `in` must be followed by a literal list, since a column there would bring in other rows.
    membership_lists = []
    for node in nodes:
        if not isinstance(node, ast.Compare):
            continue
        if any(isinstance(comparison, ast.In | ast.NotIn) for comparison in node.ops):
            if len(node.ops) > 1 or not isinstance(node.comparators[0], ast.List | ast.Tuple):
                return False
            membership_lists.append(node.comparators[0])

    def is_allowed(node: ast.AST) -> bool:
        if node in membership_lists:
            items = ast.iter_child_nodes(node)
            return all(isinstance(item, ast.Constant | ast.Load) for item in items)
        if isinstance(node, ast.Name):
            return node.id in columns
        return isinstance(node, _ROW_WISE_SYNTAX) and not isinstance(node, ast.MatMult)

    return all(map(is_allowed, nodes))


def _eval(table: Table, text: str) -> Traced:
    """The twin of `DataFrame.eval`, for an expression that treats each row by itself."""
    if "@" in text or "`" in text:
        refuse(f"uses @ or a backtick in the query {text!r}")
    if not _is_row_wise_query(text, table._values.columns):
        refuse(f"uses more than columns, constants and operators in the query {text!r}")
    return table._apply_row_wise(lambda frame: frame.eval(text), "eval", text)


class Accessor(Symbol):
    """The twin of a Series' `.str` or `.dt`, according to whether `kind` is "str" or "dt"."""

    def __init__(self, rows: Rows, kind: str) -> None:
        self._rows = rows
        self._accessor_name = kind
        self._description = f"`.{kind}`"

    def _attribute(self, name: str) -> Traced:
        rows = self._rows
        is_text = self._accessor_name == "str"
        if name not in (_TEXT_METHODS if is_text else _TIME_FIELDS):
            return super()._attribute(name)
        if not is_text:
            return rows._with_values(getattr(rows._values.dt, name))
        real_method = getattr(rows._values.str, name)

        def method(*arguments: Traced, **options: Traced) -> Rows:
            return rows._with_values(real_method(*real_value(arguments), **real_value(options)))

        return method


def as_series(values: Traced, index: Traced = None, *, name: Traced = None) -> Traced:
    """The twin of `pd.Series`, for statistics or rows.

    An array of rows gets a new index, by which it must not be aligned with other rows. So it may
    not be a selection of them.
    """
    if not isinstance(values, Rows):
        return labelled_series(values, index, name)
    is_selection_of_array = values._where is not None and values._library != "pandas"
    if index is not None or is_selection_of_array:
        refuse("gives a new index to the rows, or to a selection of them")
    current_trace().require_no_lanes()

    def make() -> Rows:
        series = sys.modules["pandas"].Series(values._values, name=name)
        return values._with_values(
            series if values._library == "pandas" else with_new_index(series)
        )

    return current_trace().cached(make, as_series, values, name)


def as_frame(columns: Traced) -> Traced:
    """The twin of `pd.DataFrame`, for a dict of Series of statistics or of the same rows."""
    if not isinstance(columns, dict):
        refuse(f"makes a frame from {describe(columns)}, where only a dict is compiled")
    first = next(iter(columns.values()))
    if isinstance(first, Labelled):
        return labelled_frame(dict(columns))
    if not all(isinstance(column, Rows) for column in columns.values()):
        refuse("makes a frame whose columns are neither all rows nor all Series of statistics")
    require_same_rows(list(columns.values()))
    if first._where is not None:
        refuse("makes a frame from a selection of the rows")
    current_trace().require_no_lanes()
    real_columns = {name: rows._values for name, rows in columns.items()}
    frame = sys.modules["pandas"].DataFrame(real_columns)
    has_index = any(rows._library == "pandas" for rows in columns.values())
    return drawn_like(frame if has_index else with_new_index(frame), first)


def cut(x: Rows, bins: Traced, **options: Traced) -> Rows:
    """The twin of `pd.cut`, for bins whose edges are given."""
    if np.ndim(real_value(bins)) != 1:
        refuse("cuts at edges that follow the resample")
    if "retbins" in options:
        refuse("passes `retbins`, which is not compiled")
    current_trace().require_no_lanes()
    categories = sys.modules["pandas"].cut(x._values, real_value(bins), **real_value(options))
    return x._with_values(categories)


FRAME_METHODS: dict[str, Function] = {
    **{name: _frame_reduction(name) for name in AGGREGATES},
    "corr": _pairwise_method("corr"),
    "cov": _pairwise_method("cov"),
    "describe": _describe_frame,
    "eval": _eval,
    "groupby": groupby,
    "pivot_table": pivot_table,
    "query": lambda table, text: table[_eval(table, text)],
}
SERIES_METHODS: dict[str, Function] = {
    "describe": _describe_series,
    "groupby": groupby,
    "nunique": n_distinct,
    "value_counts": value_counts,
}
FUNCTIONS: dict[str, Function] = {
    "DataFrame": as_frame,
    "Series": as_series,
    "crosstab": crosstab,
    "cut": cut,
    "isna": lambda rows: as_series(rows).isna(),
    "notna": lambda rows: as_series(rows).notna(),
    "pivot_table": pivot_table,
}
