"""Twins of the NumPy functions that make a design matrix: its constant and indicator columns."""

import numpy as np

from fastboot._compiler.array_functions import join_arrays
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.numbers import Number, observed_integer
from fastboot._compiler.outside import as_constant
from fastboot._compiler.pair_positions import DIAGONAL, PairPositions
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import DrawnShape
from fastboot._compiler.symbolic import Function, Traced, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.arrays import column_stack
from fastboot._compiler.twins.operands import as_rows, has_varying_length, require_rows


def full(shape: Traced, fill_value: Traced, dtype: Traced = None) -> Drawn:
    """The twin of `np.full`, whose length must be the number of some rows."""
    length, *later_axes = shape if isinstance(shape, tuple | list | DrawnShape) else (shape,)
    rows = getattr(length, "_counted_rows", None)
    if rows is None:
        refuse("makes an array whose length is a statistic other than a number of rows")
    current_trace().require_no_lanes()
    if np.ndim(real_value(fill_value)) > 0:
        refuse("fills an array with several values")
    real_shape = (rows._n_rows, *real_value(later_axes))
    array = drawn_like(np.full(real_shape, real_value(fill_value), real_value(dtype)), rows)
    if isinstance(array, Table):
        array._owns_values = True
    return array


def full_like(a: Traced, fill_value: Traced, dtype: Traced = None) -> Traced:
    """The twin of `np.full_like`, for rows, a table or an array of statistics."""
    a = as_rows(a)
    fill_value, dtype = real_value(fill_value), real_value(dtype)
    if np.ndim(fill_value) > 0:
        refuse("fills an array with several values")
    if isinstance(a, Table):
        return drawn_like(np.full_like(a._values, fill_value, dtype), a)
    if has_varying_length(a):
        rows = require_rows(a)
        return rows._with_values(np.full_like(rows._values, fill_value, dtype))
    current_trace().require_no_batch()
    return as_fixed(np.full_like(np.empty(a._shape, a._scalar_type), fill_value, dtype))


def repeat(a: Traced, repeats: Traced) -> Drawn:
    """The twin of `np.repeat`, for one constant that is repeated for each row."""
    if not isinstance(repeats, Number):
        refuse(f"repeats values by {describe(repeats)}")
    return full(repeats, a)


def eye(N: Traced, *, dtype: Traced = float) -> Traced:
    """The twin of `np.eye`, whose size may be a statistic such as `labels.max() + 1`."""
    if getattr(N, "_counted_rows", None) is not None:
        if np.dtype(real_value(dtype)) != bool:
            refuse("makes an identity matrix with a row for each row, other than as a mask")
        return PairPositions(DIAGONAL, N, is_mask=True)
    return as_constant(np.eye(observed_integer(N), dtype=real_value(dtype)))


def insert(arr: Traced, obj: Traced, values: Traced, axis: Traced = None) -> Traced:
    """The twin of `np.insert`, for a constant column that is put into a table."""
    is_one_column = type(obj) is int and is_constant(values) and np.ndim(real_value(values)) == 0
    if not isinstance(arr, Table) or axis not in (1, -1) or not is_one_column:
        refuse("inserts something other than one constant column into a table")
    return as_rows(arr)._apply_row_wise(
        lambda matrix: np.insert(matrix, obj, real_value(values), axis=1), insert, obj, values
    )


def vander(x: Traced, N: Traced = None, increasing: bool = False) -> Drawn:
    """The twin of `np.vander`: the first `N` powers of a column."""
    if N is None:
        refuse("makes a column of powers for each row")
    rows = require_rows(x)
    current_trace().require_no_lanes()
    return drawn_like(np.vander(rows._values, real_value(N), increasing), rows)


def vstack(tup: Traced) -> Traced:
    """The twin of `np.vstack`, for columns of the same rows or for fixed arrays."""
    pieces = list(tup)
    if any(isinstance(piece, Table) for piece in pieces):
        refuse("joins the rows of tables")
    if any(map(has_varying_length, pieces)):
        return column_stack(pieces).T
    return join_arrays(np.vstack, pieces)


FUNCTIONS: dict[str, Function] = {
    "eye": eye,
    "full": full,
    "full_like": full_like,
    "identity": lambda n, dtype=float: eye(n, dtype=dtype),
    "insert": insert,
    "ones": lambda shape, dtype=None: full(shape, 1.0, dtype),
    "ones_like": lambda a, dtype=None: full_like(a, 1, dtype),
    "repeat": repeat,
    "vander": vander,
    "vstack": vstack,
    "zeros": lambda shape, dtype=None: full(shape, 0.0, dtype),
    "zeros_like": lambda a, dtype=None: full_like(a, 0, dtype),
}
