"""Twins of the pandas functions that put columns or rows together: `concat` and `get_dummies`."""

import sys
from collections.abc import Sequence

import numpy as np

from fastboot._compiler.array_functions import join_arrays
from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import Drawn, is_nullable, require_same_rows, with_new_index
from fastboot._compiler.fixed_arrays import any_entry, gather
from fastboot._compiler.grouping import Groups
from fastboot._compiler.labelled import Labelled, positions_in
from fastboot._compiler.numbers import is_narrow_integer
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Traced, refuse
from fastboot._compiler.tables import LazyTable, Table, drawn_like
from fastboot._compiler.tracing import current_trace


def concat(
    objs: Traced, *, axis: Traced = 0, ignore_index: bool = False, keys: Traced = None
) -> Traced:
    """The twin of `pd.concat`: for columns of the same rows, sets of rows, or statistics."""
    if isinstance(objs, dict):
        if keys is not None:
            refuse("passes both a dict and `keys`")
        objs, keys = objs.values(), list(objs)
    pieces = list(objs)
    axis = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}[axis]
    options = {"axis": axis, "ignore_index": ignore_index, "keys": real_value(keys)}
    current_trace().require_no_batch()
    if all(isinstance(piece, Labelled) for piece in pieces):
        return _concat_statistics(pieces, options)
    for piece in pieces:
        if not isinstance(piece, Drawn) or piece._library != "pandas":
            refuse(f"joins {describe(piece)}, where only Series and frames of rows are compiled")
    if axis == 1:
        require_same_rows(pieces)
        joined = sys.modules["pandas"].concat([piece._values for piece in pieces], **options)
        return drawn_like(joined, pieces[0])
    if keys is not None:
        refuse("labels joined rows by `keys`")
    if all(isinstance(piece, Rows) for piece in pieces):
        return _concat_series(pieces, ignore_index)
    first = pieces[0]
    if not all(
        isinstance(piece, Table) and piece._values.columns.equals(first._values.columns)
        for piece in pieces
    ):
        refuse("joins the rows of frames whose columns differ")
    frames = [piece._copy() for piece in pieces]  # the function may go on to change the originals
    return LazyTable(
        frames[0],
        lambda name: _concat_series([frame._column_named(name) for frame in frames], ignore_index),
    )


def _concat_series(pieces: Sequence[Rows], ignore_index: bool) -> Pooled:
    """Return the rows of several Series, one after another."""
    dtypes = {piece._values.dtype for piece in pieces}
    if len(dtypes) > 1 or is_nullable(pieces[0]._values):
        refuse("joins Series whose dtypes differ, or are nullable")
    return Pooled(pieces, has_new_index=ignore_index)


def _concat_statistics(pieces: Sequence[Labelled], options: dict[str, Traced]) -> Labelled:
    """Join Series or frames of statistics. pandas itself joins the positions of their entries."""
    if options["ignore_index"]:
        arrays = [piece._by_position() for piece in pieces]
    else:
        arrays = [piece._require_all_labels() for piece in pieces]
    types = {array._scalar_type for array in arrays}
    has_narrow = any(map(is_narrow_integer, types)) or np.bool_ in types
    if (has_narrow and len(types) > 1) or any(piece._entry_types is not None for piece in pieces):
        refuse("joins statistics of different types")
    templates, n_earlier = [], 0
    for piece in pieces:
        templates.append(piece._template + n_earlier)
        n_earlier += piece._template.size
    template = sys.modules["pandas"].concat(templates, **options)
    positions = positions_in(template)
    entries = join_arrays(np.concatenate, arrays, axis=None)
    order_varies = any(piece._order_varies for piece in pieces)
    return Labelled(gather(entries, positions, np.nan), template, order_varies=order_varies)


def get_dummies(
    data: Traced,
    prefix: Traced = None,
    prefix_sep: Traced = "_",
    dummy_na: bool = False,
    columns: Traced = None,
    *,
    drop_first: bool = False,
    dtype: Traced = None,
) -> Drawn:
    """The twin of `pd.get_dummies`, with a column for each level in the data.

    The real one has no column for a level that a resample lacks, so that is a hazard. Only a
    categorical keeps its levels.
    """
    is_selected_array = (
        isinstance(data, Rows) and data._library == "numpy" and data._where is not None
    )
    if is_selected_array:
        refuse("gives a new index to a selection of the rows")
    if not isinstance(data, Drawn) or data._library == "polars":
        refuse(f"makes indicators of {describe(data)}")
    current_trace().require_no_lanes()
    if isinstance(data, Rows):
        factors = [data]
    elif columns is not None:
        factors = [data._column_named(name) for name in real_value(columns)]
    else:
        dtypes = data._values.dtypes
        factors = [data._column_named(name) for name, of in dtypes.items() if of.kind in "OSU"]
    for factor in factors:
        levels, _ = Groups.by_value(factor._with_values(factor._values.take(data._stand_ins())))
        levels.require_spanning_units()
        if not hasattr(factor._values, "cat"):
            current_trace().add_hazard(any_entry(levels.absent(), 1), "a resample lacks a level")

    options = {"prefix": prefix, "prefix_sep": prefix_sep, "dummy_na": dummy_na}
    options |= {"columns": columns, "drop_first": drop_first, "dtype": dtype}
    selected = data._values.take(data._stand_ins(), axis=0)
    dummies = sys.modules["pandas"].get_dummies(selected, **real_value(options))
    if data._library == "pandas":
        return drawn_like(dummies.set_axis(data._values.index), data)
    return drawn_like(with_new_index(dummies), data)


def _reset_index(rows: Drawn, *, drop: bool = False) -> Drawn:
    """The twin of `reset_index(drop=True)`, for all the rows."""
    if not drop or rows._where is not None:
        refuse("turns the index into a column, or gives a new index to a selection of the rows")
    return drawn_like(with_new_index(rows._values), rows)


def _to_frame(rows: Rows, *name: Traced) -> Drawn:
    current_trace().require_no_lanes()
    return drawn_like(rows._values.to_frame(*real_value(name)), rows)


def _rename(rows: Rows, index: Traced) -> Rows:
    """The twin of `Series.rename`, for a new name."""
    if not isinstance(index, str):
        refuse("changes the labels of the rows")
    return rows._with_values(rows._values.rename(index))


FUNCTIONS: dict[str, Function] = {"concat": concat, "get_dummies": get_dummies}
FRAME_METHODS: dict[str, Function] = {"reset_index": _reset_index}
SERIES_METHODS: dict[str, Function] = {
    "rename": _rename,
    "reset_index": _reset_index,
    "to_frame": _to_frame,
}
