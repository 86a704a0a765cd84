"""pandas' methods of frames, groups and columns, over the compiler's own symbols."""

import ast
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, any_entry, as_fixed, gather
from fastboot._compiler.grouping import Groups, n_distinct
from fastboot._compiler.labelled import Labelled, labelled_frame, labelled_series
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Symbol, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Apply

_AGGREGATES = ("count", "sum", "mean", "var", "std", "sem", "median", "quantile", "min", "max")
_MOST_APPLIED = 50
_TEXT_METHODS = "startswith endswith contains match fullmatch len lower upper strip isdigit slice"
_TIME_FIELDS = "year quarter month day hour minute dayofweek weekday dayofyear day_of_week date"
_ROW_WISE_SYNTAX: tuple[type, ...] = (
    ast.Expression,
    ast.Compare,
    ast.BoolOp,
    ast.BinOp,
    ast.UnaryOp,
    ast.Constant,
)
_ROW_WISE_SYNTAX += (ast.cmpop, ast.boolop, ast.operator, ast.unaryop, ast.Load)


class Grouped(Symbol):
    """`source` is a table or one column. `keys` are real Series with its rows."""

    _description = "the groups"

    def __init__(self, source: Any, keys: list[Any], is_sorted: bool, lists_all: bool) -> None:
        self._source, self._keys = source, keys
        self._is_sorted, self._lists_all = is_sorted, lists_all

        def make() -> tuple[Groups, Any]:
            inside = np.ones(source._n_rows, bool) if source._where is None else source._where
            own = [key[inside].reset_index(drop=True) for key in keys]
            real_groups = own[0].groupby(own if own[1:] else own[0], observed=True)
            codes, like = np.full(len(inside), -1), real_groups.size()
            codes[inside] = real_groups.ngroup().fillna(-1)
            return Groups(source, codes, len(like)), like

        self._groups, self._template = current_trace().cached(
            make, Grouped, keys, source._sample, source._where
        )

    def _labelled(self, values: FixedArray, name: str) -> Labelled:
        fill = None if self._lists_all else 0.0 if name in ("count", "sum", "size") else np.nan
        return Labelled(values, self._template, self._groups.absent(), fill, not self._is_sorted)

    def _of(self, name: Any, rows: Any, **options: Any) -> Any:
        if not isinstance(name, str):
            refuse("aggregates groups by a function")
        if self._groups.lie_within_units():
            return self._for_each_copy(name, rows, options)
        if name == "size":
            return self._labelled(self._groups.sizes(), name)
        if name == "count":
            return self._labelled(self._groups.aggregate("sum", rows.notna()), name)
        return self._labelled(self._groups.aggregate(name, rows, **options), name)

    def _for_each_copy(self, name: str, rows: Any, options: dict[str, Any]) -> Rows:
        """Each copy of a cluster has its value in the data, which one of its rows then holds."""
        if name not in (*_AGGREGATES, "size", "nunique") or not is_constant(options):
            refuse(f"takes the {name} of groups")
        groups, values = self._groups, self._keys[0] if name == "size" else rows._values
        spread = values.groupby(groups.codes).transform(name, **options)
        copies = Rows(spread, rows._sample, groups.first_row_mask(), rows._n_rows)
        copies._group_keys = tuple(self._keys)
        return copies

    def _aggregate(self, name: Any, *arguments: Any, **options: Any) -> Any:
        options |= dict(zip(["q" if name == "quantile" else "ddof"], arguments, strict=False))
        if isinstance(self._source, Rows) or name == "size":
            return self._of(name, self._source, **options)
        taken = {key.name for key in self._keys}
        names = [
            e for e in _numeric(self._source, options.pop("numeric_only", False)) if e not in taken
        ]
        return labelled_frame(
            {each: self._of(name, self._source[each], **options) for each in names}
        )

    def _agg(self, how: Any = None, **named: Any) -> Any:
        source = self._source
        if isinstance(how, str) and not named:
            return self._aggregate(how)
        if isinstance(source, Rows):
            pairs = named or {each: each for each in how}
            return labelled_frame({key: self._of(name, source) for key, name in pairs.items()})
        pairs = named or {column: (column, name) for column, name in how.items()}
        return labelled_frame({key: self._of(name, source[c]) for key, (c, name) in pairs.items()})

    def __getitem__(self, key: Any) -> "Grouped":
        return Grouped(self._source[key], self._keys, self._is_sorted, self._lists_all)

    def __iter__(self) -> Iterator[Any]:
        groups, source = self._groups.require_spanning_units(), self._source
        if groups.n_groups > _MOST_APPLIED or not self._is_sorted or self._keys[1:]:
            refuse("loops over many groups")
        current_trace().add_hazard(any_entry(groups.absent(), 1), "a resample lacks a label")
        for i, key in enumerate(self._template.index):
            yield (
                key,
                type(source)(source._values, source._sample, groups.codes == i, source._n_rows),
            )

    def _attribute(self, name: str) -> Any:
        if name in (*_AGGREGATES, "size", "nunique"):
            return functools.partial(self._aggregate, name)
        if name in ("agg", "aggregate"):
            return self._agg
        if name == "apply":
            return lambda function, include_groups=False: labelled_series(
                [function(e) for _, e in self], self._template.index
            )
        is_column = isinstance(self._source, Table) and name in self._source._values
        if is_column and not hasattr(type(self._template.groupby(level=0)), name):
            return self[name]
        return super()._attribute(name)


def _as_series(rows: Any, like: Drawn, name: Any = None) -> Any:
    """The real Series of some rows, which are those of `like`."""
    if not isinstance(rows, Rows):
        refuse("groups by something other than the rows' own labels")
    if rows._where is not None or like._where is None or rows._library != "pandas":
        require_same_rows([rows, like])
    make = functools.partial(sys.modules["pandas"].Series, rows._values, name=name)
    if rows._library == "pandas":
        return rows._values
    return current_trace().cached(make, _as_series, rows, name)


def _key(source: Any, name: Any) -> Any:
    if not isinstance(name, str):
        return name
    if not isinstance(source, Rows):
        return source[name]
    levels = [each for each in source._group_keys if each.name == name]
    if len(levels) != 1:
        refuse("groups by a level of the index")
    return Rows(levels[0], source._sample, None, source._n_rows)


def groupby(
    source: Any, by: Any, *, observed: bool | None = None, sort: bool = True, dropna: bool = True
) -> Grouped:
    given = [_key(source, each) for each in (by if isinstance(by, list) else [by])]
    if not dropna:
        raise TypeError
    keys = [_as_series(each, source) for each in given]
    # Without `observed=True`, some versions of pandas list the absent categories too.
    categorical = [] if observed else [each for each in keys if hasattr(each, "cat")]
    if observed is False and any(e.nunique() < len(e.cat.categories) for e in categorical):
        refuse("lists a category that the data lacks")
    return Grouped(source, keys, sort, bool(categorical))


def value_counts(rows: Rows, normalize: bool = False, sort: bool = True) -> Labelled:
    grouped = groupby(rows, rows, observed=False)
    sizes = grouped._groups.require_spanning_units().sizes()
    values = sizes / along_axis(np.sum, sizes) if normalize else sizes
    fill = None if grouped._lists_all else 0.0
    return Labelled(values, grouped._template, grouped._groups.absent(), fill, order_varies=True)


def _table_of(cells: Labelled, fill: float) -> Labelled:
    """The last level unstacked. It has an absent cell's place, unless a whole line is absent."""
    like = cells._template.unstack()
    positions = np.nan_to_num(like.to_numpy(float)).astype(np.intp)
    present = gather(
        FixedArray(Apply(np.subtract, 1.0, cells._absent), cells._values._shape), positions
    )
    for axis in (0, 1):
        current_trace().add_hazard(
            any_entry(along_axis(np.sum, present, axis)._node == 0, 1), "a resample lacks a label"
        )
    return Labelled(gather(cells._values, positions, fill), like)


def crosstab(index: Any, columns: Any, normalize: Any = False) -> Labelled:
    keys = [_as_series(e, index, name) for e, name in ((index, "row_0"), (columns, "col_0"))]
    grouped = Grouped(index, keys, True, False)
    table = _table_of(
        grouped._labelled(grouped._groups.require_spanning_units().sizes(), "size"), 0.0
    )
    axis = {False: ..., True: None, "all": None, "index": 1, "columns": 0}[normalize]
    if axis is ...:
        return table
    totals = along_axis(np.sum, table._values, axis)
    return table._with_values(table._values / (totals[:, None] if axis == 1 else totals))


def pivot_table(
    table: Table,
    values: Any = None,
    index: Any = None,
    columns: Any = None,
    aggfunc: str = "mean",
    fill_value: Any = None,
    observed: Any = None,
) -> Labelled:
    if not all(isinstance(each, str) for each in (values, index, columns or "", aggfunc)):
        raise TypeError
    grouped = groupby(table, [index] + [columns] * (columns is not None), observed=observed)
    grouped._groups.require_spanning_units()
    if aggfunc in ("var", "std", "sem") or table[values]._values.isna().any():
        refuse("pivots values that may be missing")  # pandas drops a line of those
    cells = grouped[values]._aggregate(aggfunc)
    if grouped._lists_all or aggfunc in ("sum", "count", "size") or fill_value is not None:
        cells._require_all_labels()
    if columns is None:
        return labelled_frame({values: cells})
    return _table_of(cells, np.nan if fill_value is None else fill_value)


def _numeric(table: Table, only: bool) -> list[Any]:
    frame = table._values
    return list((frame.select_dtypes(["number", "bool"], "timedelta") if only else frame).columns)


def _of_columns(name: str) -> Callable[..., Any]:
    def twin(
        table: Table, *arguments: Any, axis: Any = 0, numeric_only: bool = False, **options: Any
    ) -> Any:
        if name != "quantile" and arguments:
            (axis,), arguments = arguments, ()
        if axis in (1, "columns") and is_constant([arguments, options]):
            return table._apply_row_wise(
                lambda e: getattr(e, name)(
                    *arguments, axis=1, numeric_only=numeric_only, **options
                ),
                name,
                arguments,
                options,
                numeric_only,
            )
        if axis not in (0, "index"):
            raise TypeError
        found = {
            e: getattr(table._column_named(e), name)(*arguments, **options)
            for e in _numeric(table, numeric_only)
        }
        if isinstance(next(iter(found.values())), Labelled):
            return labelled_frame(found)
        return labelled_series(found)

    return twin


def _pairwise(name: str) -> Callable[..., Labelled]:
    def twin(table: Table, *arguments: Any, numeric_only: bool = False, **options: Any) -> Labelled:
        names = _numeric(table, numeric_only)
        columns = list(map(table._column_named, names))
        lower = [
            [getattr(a, name)(b, *arguments, **options) for b in columns[: i + 1]]
            for i, a in enumerate(columns)
        ]
        entries = [
            [lower[max(i, j)][min(i, j)] for j in range(len(names))] for i in range(len(names))
        ]
        return Labelled(as_fixed(entries), sys.modules["pandas"].DataFrame(0, names, names))

    return twin


def describe(rows: Rows) -> Labelled:
    if rows._values.dtype.kind not in "iuf":
        refuse("describes labels")
    quartiles = {f"{100 * q:g}%": rows.quantile(q) for q in (0.25, 0.5, 0.75)}
    first = {name: getattr(rows, name)() * 1.0 for name in ("count", "mean", "std", "min")}
    return labelled_series(first | quartiles | {"max": rows.max() * 1.0})


def _is_row_wise(text: str, names: Any) -> bool:
    """Whether a query only compares the columns of a row with one another and with constants."""
    nodes, lists = list(ast.walk(ast.parse(text, mode="eval"))), []
    for node in nodes:
        if isinstance(node, ast.Compare) and any(
            isinstance(e, ast.In | ast.NotIn) for e in node.ops
        ):
            if node.ops[1:] or not isinstance(node.comparators[0], ast.List | ast.Tuple):
                return False
            lists.append(node.comparators[0])

    def is_fine(node: ast.AST) -> bool:
        if node in lists:
            return all(isinstance(e, ast.Constant | ast.Load) for e in ast.iter_child_nodes(node))
        if isinstance(node, ast.Name):
            return node.id in names
        return isinstance(node, _ROW_WISE_SYNTAX) and not isinstance(node, ast.MatMult)

    return all(map(is_fine, nodes))


def evaluated(table: Table, text: str) -> Any:
    if "@" in text or "`" in text or not _is_row_wise(text, table._values.columns):
        refuse("has a query that is not compiled")
    return table._apply_row_wise(lambda frame: frame.eval(text), "eval", text)


class Accessor(Symbol):
    """`.str` or `.dt`."""

    _description = "the text or times"

    def __init__(self, rows: Rows, kind: str) -> None:
        self._rows, self._accessor = rows, kind

    def _attribute(self, name: str) -> Any:
        rows, kind = self._rows, self._accessor
        if name not in (_TEXT_METHODS if kind == "str" else _TIME_FIELDS).split():
            return super()._attribute(name)
        member = getattr(getattr(rows._values, kind), name)
        if kind == "dt":
            return rows._with_values(member)
        return lambda *arguments, **options: rows._with_values(
            member(*real_value(arguments), **real_value(options))
        )


def as_series(values: Any, index: Any = None, name: Any = None) -> Any:
    """pd.Series. One of rows gets a new index, by which it must not be aligned with another."""
    if not isinstance(values, Rows):
        return labelled_series(values, index, name)
    if (
        index is not None
        or np.ndim(values._values) > 1
        or (values._where is not None and values._library != "pandas")
    ):
        raise TypeError
    return current_trace().cached(
        lambda: values._with_values(sys.modules["pandas"].Series(values._values, name=name)),
        as_series,
        values,
        name,
    )


def as_frame(columns: Any) -> Any:
    """pd.DataFrame, of a dict."""
    first = next(iter(columns.values()))
    if isinstance(first, Labelled):
        return labelled_frame(dict(columns))
    require_same_rows(list(columns.values()))
    if first._where is not None or np.ndim(first._values) > 1:
        raise TypeError
    return drawn_like(
        sys.modules["pandas"].DataFrame({k: v._values for k, v in columns.items()}), first
    )


def cut(x: Rows, bins: Any, **options: Any) -> Rows:
    if np.ndim(real_value(bins)) != 1 or np.ndim(x._values) > 1 or "retbins" in options:
        refuse("cuts at edges that follow the resample")
    return x._with_values(
        sys.modules["pandas"].cut(x._values, real_value(bins), **real_value(options))
    )


def mapped(rows: Rows, table: Any) -> Rows:
    if not is_constant(table) or not (
        isinstance(table, dict) or hasattr(real_value(table), "index")
    ):
        refuse("maps the rows through a function")
    return rows._with_values(rows._values.map(real_value(table)))


FRAME_METHODS: dict[str, Callable[..., Any]] = {
    **{name: _of_columns(name) for name in _AGGREGATES},
    "corr": _pairwise("corr"),
    "cov": _pairwise("cov"),
    "describe": lambda table: labelled_frame(
        {e: describe(table._column_named(e)) for e in table._values.select_dtypes("number")}
    ),
    "eval": evaluated,
    "groupby": groupby,
    "pivot_table": pivot_table,
    "query": lambda table, text: table[evaluated(table, text)],
}
SERIES_METHODS: dict[str, Callable[..., Any]] = {
    "describe": describe,
    "groupby": groupby,
    "map": mapped,
    "nunique": n_distinct,
    "value_counts": value_counts,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "DataFrame": as_frame,
    "Series": as_series,
    "crosstab": crosstab,
    "cut": cut,
    "isna": lambda rows: as_series(rows).isna(),
    "notna": lambda rows: as_series(rows).notna(),
    "pivot_table": pivot_table,
}
