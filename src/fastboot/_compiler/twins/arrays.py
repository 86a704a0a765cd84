"""Twins of NumPy's functions of whole arrays: sorting, joining, reshaping and choosing."""

import contextlib
from collections.abc import Callable

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.array_functions import join_arrays
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.cuts import Clipped, clip_elementwise
from fastboot._compiler.derived import quick_or_general
from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    as_fixed,
    rearrange,
    with_type,
)
from fastboot._compiler.numbers import (
    Number,
    choose_number,
    condition_of,
    example_number,
    is_number,
    node_of,
)
from fastboot._compiler.pairs import Pairs
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.reasons import describe, named
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table, Transposed, drawn_like, table_of_columns
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    has_varying_length,
    rows_or_constant,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics.expression import NotCompiled, where

_MAX_LOG_PRODUCT = 700  # float64 overflows a little above exp(709)


def _require_axis_of_rows(axis: Traced) -> None:
    """Refuse an `axis` that does not run along the rows."""
    trace = current_trace()
    trace.check_axis(-1 if axis is None and not trace.vectorized else axis)


# Sorting and accumulating.


def sort(a: Traced, axis: Traced = -1, kind: Traced = None) -> Traced:
    """The twin of `np.sort`. Rows are sorted once, in the data, and not in each resample."""
    if not has_varying_length(a):
        return along_axis(np.sort, a, axis)
    _require_axis_of_rows(axis)
    a = as_rows(a)
    if not isinstance(a, Rows):
        return varying_arrays.sort(as_varying(a))
    ordered = a._as_varying(by=a)
    ordered._sorted_rows = a
    return ordered


def accumulation(ufunc: np.ufunc, function: Traced = None) -> Function:
    """Make the twin of `ufunc.accumulate`. Fixed arrays need a `function` such as `np.cumsum`."""

    def twin(a: Traced, axis: Traced = None) -> Traced:
        if not has_varying_length(a):
            if function is None:
                refuse(f"takes a running {ufunc.__name__} of {describe(a)}")
            return along_axis(function, a, axis)
        _require_axis_of_rows(axis)
        return varying_arrays.accumulate(ufunc, as_varying(a))

    return twin


def diff(a: Traced, *, prepend: Traced = None) -> Traced:
    """The twin of `np.diff`, for first differences along the last axis."""
    if prepend is not None:
        a = concatenate([[prepend], a])
    a = as_rows(a)
    return a[1:] - a[:-1] if has_varying_length(a) else along_axis(np.diff, a, -1)


def prod(a: Traced, axis: Traced = None) -> Traced:
    """The twin of `np.prod`. Rows must be positive floats, since their logarithms are summed."""
    if not isinstance(a, Rows):
        return along_axis(np.prod, a, axis)
    column = a._column()
    if "float" not in str(a._values.dtype).lower() or not np.all(column.values > 0):
        refuse("multiplies rows that are not all positive floats")
    logs = operate(np.log, as_rows(a))
    current_trace().add_hazard(
        abs(logs).sum(axis)._node > _MAX_LOG_PRODUCT, "a resample's product may overflow"
    )
    return operate(np.exp, logs.sum(axis))


def trapezoid(y: Traced, x: Traced) -> Number:
    """The twin of `np.trapezoid`: the area under a curve, by the trapezoidal rule."""
    x, y = as_varying(x), as_varying(y)
    return ((x[1:] - x[:-1]) * (y[1:] + y[:-1]) / 2.0).sum()


# Making, joining and reshaping.


def arange(*bounds: Traced, dtype: Traced = None) -> VaryingArray:
    """The twin of `np.arange` with a step of 1, between integers that may follow the resample."""
    if len(bounds) > 2:
        refuse("passes a `step`, which is not compiled")
    start, stop = (0, bounds[0]) if len(bounds) == 1 else bounds
    integers = varying_arrays.integer_range(start, stop)
    integers._arange_stop = stop if start == 0 else None
    return integers if dtype is None else integers * np.dtype(real_value(dtype)).type(1)


def linspace(start: Traced, stop: Traced, num: Traced) -> Traced:
    """The twin of `np.linspace`, any of whose arguments may be a statistic.

    As in NumPy, the last point is `stop` itself, which the steps may miss by rounding error.
    """
    if not (is_number(start) and is_number(stop)):
        refuse("makes a grid between ends that are not single numbers")
    if isinstance(num, Number):
        current_trace().add_hazard(num._node < 2, "a resample has too few values for a grid")
        positions = arange(num)
    else:
        current_trace().require_no_batch()
        if num < 2:
            refuse("makes a grid of under two points")
        positions = as_fixed(np.arange(num))
    start, stop = start * np.float64(1), stop * np.float64(1)
    points = start + positions * ((stop - start) / (num - 1))
    return choose_where(positions == num - 1, stop, points)


def concatenate(arrays: Traced, axis: Traced = 0) -> Traced:
    """The twin of `np.concatenate`. Tables may only be joined side by side."""
    pieces = list(map(rows_or_constant, arrays))
    if any(isinstance(piece, Table | LazyTable) for piece in pieces):
        if axis not in (1, -1):
            refuse("joins the rows of tables")
        return column_stack(pieces)
    if not any(map(has_varying_length, pieces)):
        return join_arrays(np.concatenate, pieces, axis)
    _require_axis_of_rows(axis)
    if all(isinstance(piece, Rows) for piece in pieces):
        return Pooled(pieces)
    return varying_arrays.concatenate(pieces)


def append(arr: Traced, values: Traced, axis: Traced = None) -> Traced:
    """The twin of `np.append`."""
    if axis is not None:
        return concatenate([arr, values], axis)
    return concatenate([arr, [values] if is_number(values) else values])


def column_stack(tup: Traced) -> Traced:
    """The twin of `np.column_stack`, for columns of the same rows or for fixed arrays."""
    pieces = list(map(rows_or_constant, tup))
    varying = list(filter(has_varying_length, pieces))
    if not varying:
        return join_arrays(np.column_stack, pieces)
    current_trace().require_no_lanes()
    counted_rows = [getattr(piece._count(), "_counted_rows", None) for piece in varying]
    drawn = [rows for rows in counted_rows if rows is not None]
    if not drawn:
        return join_arrays(np.column_stack, pieces)
    require_same_rows(drawn)
    like = drawn[0]
    if any(map(is_constant, pieces)):  # even `np.ones(100)` would fail in a jackknife sample
        refuse("stacks the rows with an array of a fixed length, unlike `np.ones(len(x))`")
    if all(isinstance(piece, Drawn) for piece in pieces):
        return drawn_like(np.column_stack([piece._values for piece in pieces]), like)

    # Some columns depend on the resample. Those are floats, and so all the others become floats.
    columns = []
    for piece in pieces:
        columns += piece._columns() if isinstance(piece, Table | LazyTable) else [piece]
    if not any(isinstance(column, Polynomial | FittedRows) for column in columns):
        columns = list(map(as_varying, columns))
        if all(column._scalar_type is not np.float64 for column in columns):
            refuse("stacks columns of integers that depend on the resample")
    return table_of_columns(list(map(as_floats, columns)), like)


def stack(arrays: Traced, axis: int = 0) -> Traced:
    """The twin of `np.stack`."""
    if any(isinstance(array, Rows) for array in arrays):
        return column_stack(arrays) if axis in (1, -1) else column_stack(arrays).T
    return as_fixed(arrays) if axis == 0 else join_arrays(np.stack, arrays, axis)


class Joiner(Symbol):
    """The twin of `np.r_` or `np.c_`, which hands the items of its subscript to `join`."""

    def __init__(self, name: str, join: Callable[[list[Traced]], Traced]) -> None:
        self._description = f"`{name}`"
        self._join = named(self._description, join)

    def __getitem__(self, pieces: Traced) -> Traced:
        return self._join([[piece] if is_number(piece) else piece for piece in pieces])


def _rearranging(function: Function) -> Function:
    """Make the twin of a function that only selects or moves entries, such as `np.diag`."""

    def twin(a: Traced, *arguments: Traced, **options: Traced) -> Traced:
        if function is np.transpose and isinstance(a, Table | Transposed) and not arguments:
            return as_rows(a).T
        return rearrange(
            lambda positions: function(positions, *real_value(arguments), **real_value(options)),
            as_fixed(a),
        )

    return twin


def ravel(a: Traced) -> Traced:
    """The twin of `np.ravel`, which leaves one-dimensional values as they are."""
    a = as_rows(a)
    if isinstance(a, Table | LazyTable) and len(a._columns()) > 1:
        refuse("flattens a table")
    if isinstance(a, Pairs):
        refuse(f"reshapes {describe(a)}")
    if isinstance(a, Table | LazyTable):
        return a[:, 0]
    if has_varying_length(a) and not current_trace().vectorized:
        return a
    return a.ravel()


def reshape(a: Traced, *shape: Traced) -> Traced:
    """The twin of `reshape`. Drawn rows may only become a vector, or a single row or column."""
    if len(shape) == 1 and isinstance(shape[0], tuple):
        shape = shape[0]
    if isinstance(a, Rows) and is_constant(shape) and shape == (1, -1):
        return as_rows(a)[None]
    if isinstance(a, Drawn) and shape and a._has_count(shape[0]):
        shape = (-1, *shape[1:])
    if not isinstance(a, Drawn) or not is_constant(shape) or shape not in ((-1,), (-1, 1)):
        return as_fixed(a).reshape(*shape)
    return ravel(a) if shape == (-1,) else column_stack([ravel(a)])


# Choosing and clipping.


def _type_of_choice(x: Traced, y: Traced) -> type:
    """Return the type of `np.where`'s result. A Python number takes the type of the other."""
    return np.result_type(example_number(x), example_number(y)).type


def choose_where(condition: Traced, x: Traced, y: Traced) -> Traced:
    """The twin of `np.where`: `x` where the condition holds, and `y` elsewhere."""
    operands = [
        operand if is_number(operand) or isinstance(operand, str) else as_rows(operand)
        for operand in (condition, x, y)
    ]
    symbols = [operand for operand in operands if isinstance(operand, Symbol)]
    if isinstance(condition, Number) and all(isinstance(symbol, Number) for symbol in symbols):
        pair = with_type(as_fixed([x, y]), _type_of_choice(x, y))
        return choose_number(condition_of(condition), *pair, condition)
    if any(isinstance(symbol, Pairs) for symbol in symbols):
        return Pairs._operate(np.where, operands)
    if all(isinstance(symbol, Rows) for symbol in symbols):
        return apply_row_wise(np.where, *operands)
    if any(isinstance(symbol, FittedRows) for symbol in symbols):
        with contextlib.suppress(NotCompiled):  # then the general way follows
            return FittedRows._choose(operands)

    model = None  # for a result of varying length
    if any(map(has_varying_length, operands)):
        model, operands = varying_arrays.align(operands)
    mask, *choices = operands
    scalar_type = _type_of_choice(*choices)
    if getattr(mask, "_scalar_type", None) not in (bool, np.bool_):
        refuse("chooses by a condition that is constant, or is not boolean")
    node = where(node_of(mask) != 0, *map(node_of, choices))
    shape = np.broadcast_shapes(*(getattr(operand, "_shape", ()) for operand in operands))
    if model is None:
        return FixedArray(node, shape, scalar_type)
    return model._with_node(node, scalar_type)


def clip(a: Traced, low: Traced = None, high: Traced = None) -> Traced:
    """Clip values to bounds, where either the values or the bounds depend on the resample."""

    def apply_bound(ufunc: np.ufunc, values: Traced, bound: Traced) -> Traced:
        if bound is None:
            return values
        is_general = has_varying_length(values) and not isinstance(values, Pairs)
        return operate(ufunc, as_varying(values) if is_general else values, bound)

    def general() -> Traced:
        return apply_bound(np.minimum, apply_bound(np.maximum, a, low), high)

    are_single_bounds = all(bound is None or is_number(bound) for bound in (low, high))
    if isinstance(a, FittedRows) and are_single_bounds:
        return clip_elementwise(a, low, high)
    if isinstance(a, Rows) and are_single_bounds:
        if a._library == "numpy":
            return quick_or_general(lambda: Clipped(a, low, high), general)
        return Clipped(a, low, high)
    if getattr(a, "_library", "numpy") != "numpy":
        refuse("clips a Series of derived values, or to bounds that are not single numbers")
    return general()


FUNCTIONS: dict[str, Function] = {
    "append": append,
    "arange": arange,
    "atleast_1d": ravel,
    "column_stack": column_stack,
    "concatenate": concatenate,
    "cumprod": accumulation(np.multiply, np.cumprod),
    "cumsum": accumulation(np.add, np.cumsum),
    "diag": _rearranging(np.diag),
    "diagonal": _rearranging(np.diagonal),
    "diff": diff,
    "flip": _rearranging(np.flip),
    "hstack": lambda arrays: concatenate(arrays, -1),
    "linspace": linspace,
    "prod": prod,
    "ravel": lambda a: a.ravel() if isinstance(a, Pairs) else ravel(a),
    "reshape": reshape,
    "sort": sort,
    "squeeze": ravel,
    "stack": stack,
    "transpose": _rearranging(np.transpose),
    "trapezoid": trapezoid,
    "where": choose_where,
}
