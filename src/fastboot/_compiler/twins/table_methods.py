"""Twins of the plain methods of tables. Their parameters have the libraries' names."""

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse
from fastboot._compiler.tables import Table


def _copy_matrix(table: Table) -> Table:
    copy = table._copy()
    copy._owns_values = True
    return copy


def _astype(table: Table, dtype: Traced) -> Table:
    return table._apply_row_wise(lambda matrix: matrix.astype(real_value(dtype)), "astype", dtype)


def _astype_frame(table: Table, dtype: Traced) -> Table:
    """The twin of `DataFrame.astype`, for numeric types. Categories would follow the resample."""
    dtypes = dtype.values() if isinstance(dtype, dict) else [dtype]
    if not all(np.dtype(real_value(target)).kind in "biuf" for target in dtypes):
        refuse("casts a frame to something other than numbers")
    return _astype(table, dtype)


def _assign(table: Table, **columns: Traced) -> Traced:
    """The twin of `DataFrame.assign`, in which a column may be a function of the frame so far."""
    for name, column in columns.items():
        is_function = callable(column) and not isinstance(column, Symbol)
        table = table._with_columns({name: column(table) if is_function else column})
    return table


def _drop(table: Table, *, columns: Traced) -> Table:
    return table._apply_row_wise(
        lambda frame: frame.drop(columns=real_value(columns)), "drop", columns
    )


def _dropna(table: Table, *, subset: Traced = None) -> Table:
    names: Traced
    if subset is None:
        names = slice(None)
    elif isinstance(subset, str):
        names = [subset]
    else:
        names = real_value(subset)
    is_complete = table._apply_row_wise(
        lambda frame: frame.loc[:, names].notna().all(axis=1), "dropna", names
    )
    return table[is_complete]


MATRIX_METHODS: dict[str, Function] = {"astype": _astype, "copy": _copy_matrix}
PANDAS_METHODS: dict[str, Function] = {
    "assign": _assign,
    "astype": _astype_frame,
    "copy": Table._copy,
    "drop": _drop,
    "dropna": _dropna,
    "nlargest": lambda table, n, columns: table._sorted_by(columns, ascending=False).head(n),
    "nsmallest": lambda table, n, columns: table._sorted_by(columns, ascending=True).head(n),
    "sort_values": lambda table, by, *, ascending=True: table._sorted_by(by, ascending),
}
POLARS_METHODS: dict[str, Function] = {
    "sort": lambda table, by, *, descending=False: table._sorted_by(by, not descending),
}
