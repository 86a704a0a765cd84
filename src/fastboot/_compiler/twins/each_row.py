"""Twins of the steps that run a function on each row or list the rows, such as `map` and `zip`."""

import sys

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.drawn import Drawn, is_new_index, is_nullable
from fastboot._compiler.row_lists import (
    FrameRow,
    Item,
    RowList,
    as_row_list,
    sealed_for_rows,
    selected,
    zipped,
)
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Container, Function, Traced, refuse
from fastboot._compiler.tables import Table


def _map_series(rows: Rows, call: Function, na_action: str | None = None) -> Drawn:
    """Have pandas map the selected rows through a sealed function, and infer the result's dtype."""
    series = selected(rows)
    if hasattr(series, "cat"):  # pandas maps the categories, which every resample has
        if series.hasnans:
            refuse("maps a categorical with missing values through a function")
        mapped = series.map(call, na_action=na_action)
        return RowList(list(mapped), rows)._as_series(mapped, rows)
    if is_nullable(series) and series.hasnans:  # its type then depends on whether those are drawn
        refuse("maps a column with `pd.NA` through a function")
    results: list[Item] = []
    is_skipped = iter(series.isna().to_numpy() & {None: False, "ignore": True}[na_action])

    def call_and_keep(value: Item) -> Item:
        results.append(value if next(is_skipped) else call(value))
        return results[-1]

    mapped = series.map(call_and_keep)
    row_list = RowList(results, rows)
    row_list._guard_types()
    return row_list._as_series(mapped, rows)


def _map(rows: Rows, func: Traced, na_action: str | None = None) -> Drawn:
    """The twin of `Series.map`, for a function, or for a constant dict or Series as a table."""
    if isinstance(func, dict) or (is_constant(func) and hasattr(real_value(func), "iloc")):
        return rows._with_values(rows._values.map(real_value(func), na_action=na_action))
    return _map_series(rows, sealed_for_rows(func), na_action)


def _apply_to_series(rows: Rows, func: Traced, *, args: Traced = (), **options: Traced) -> Drawn:
    """The twin of `Series.apply`, for a function of one value."""
    if not callable(func) or options.keys() & {"by_row", "convert_dtype"}:
        refuse("applies something other than a function of one value")
    return _map_series(rows, sealed_for_rows(func, *args, **options))


def _labelled_rows(table: Table) -> Container:
    """Return the real frame of the selected rows, whose labels a function of a row may read."""
    if is_new_index(table._values.index):
        refuse("takes the rows of a frame whose index numbers them in the order drawn")
    return selected(table)


def _frame_rows(table: Table) -> list[FrameRow]:
    """Return the selected rows of a frame, with their cells in the one dtype that pandas gives."""
    frame = _labelled_rows(table)
    cells = frame.to_numpy()
    if not frame.columns.is_unique:
        refuse("takes the rows of a frame that has one column name twice")
    if cells.dtype != object and any(is_nullable(column) for _, column in frame.items()):
        refuse("takes the rows of a frame of nullable numbers")
    positions = {name: i for i, name in enumerate(frame.columns)}
    return [FrameRow(row, positions, label) for row, label in zip(cells, frame.index, strict=True)]


def _apply_to_frame(
    table: Table, func: Traced, axis: Traced = 0, *, args: Traced = (), **options: Traced
) -> Drawn:
    """The twin of `DataFrame.apply`, for a function of one row."""
    if axis not in (1, "columns"):
        refuse("applies a function to each column")
    if not callable(func) or options.keys() & {"by_row", "engine", "raw", "result_type"}:
        refuse("applies something other than a function that gives one value for a row")
    call = sealed_for_rows(func, *args, **options)
    results = RowList(list(map(call, _frame_rows(table))), table)
    results._guard_types()
    return results._as_series(sys.modules["pandas"].Series(results._items), table)


def _iterrows(table: Table) -> RowList:
    return RowList([(row._label, row) for row in _frame_rows(table)], table)


def _itertuples(table: Table, index: bool = True, name: str | None = "Pandas") -> RowList:
    frame = _labelled_rows(table) if index else selected(table)
    return RowList(list(frame.itertuples(index, name)), table)


def _to_dict(table: Table, orient: str = "dict") -> RowList:
    if orient != "records":
        refuse("turns a frame into dicts other than one for each row")
    return RowList(selected(table).to_dict("records"), table)


def _iter_rows(table: Table, *, named: bool = False) -> RowList:
    """The twin of polars' `iter_rows` and `rows`."""
    return RowList(selected(table).rows(named=named), table)


def _to_list(rows: Drawn) -> RowList:
    values = selected(rows)
    return RowList(values.tolist() if rows._library == "numpy" else values.to_list(), rows)


def _list(*iterable: Traced) -> Traced:
    row_list = as_row_list(*iterable) if iterable else None
    return list(*iterable) if row_list is None else row_list


def _zip(*iterables: Traced, strict: bool = False) -> Traced:
    row_list = zipped(iterables)
    return zip(*iterables, strict=strict) if row_list is None else row_list


def _map_iterables(function: Traced, *iterables: Traced) -> Traced:
    """The twin of the built-in `map`."""
    source = zipped(iterables)
    if source is None:
        return map(function, *iterables)
    call = sealed_for_rows(function)
    return RowList([call(*items) for items in source._items], source._rows)


# The twins of built-in types, which treat anything but drawn rows as the real ones do.
BUILTINS: dict[type, Function] = {list: _list, map: _map_iterables, zip: _zip}
_SERIES_METHODS: dict[str, Function] = {"apply": _apply_to_series, "map": _map}
METHODS: dict[str, dict[str, Function]] = {
    "numpy": {"tolist": _to_list},
    "pandas": _SERIES_METHODS | dict.fromkeys(["to_list", "tolist"], _to_list),
    "polars": {"to_list": _to_list},
}
FRAME_METHODS: dict[str, dict[str, Function]] = {
    "numpy": {"tolist": _to_list},
    "pandas": {
        "apply": _apply_to_frame,
        "iterrows": _iterrows,
        "itertuples": _itertuples,
        "to_dict": _to_dict,
    },
    "polars": {"iter_rows": _iter_rows, "rows": _iter_rows},
}
