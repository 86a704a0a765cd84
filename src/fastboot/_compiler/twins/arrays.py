"""Twins of NumPy's functions of whole arrays: sorting, joining, counting and reshaping."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.array_functions import call_for_each_replicate, join_arrays
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.cuts import Clipped
from fastboot._compiler.derived import quick_or_general
from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed, rearrange
from fastboot._compiler.grouping import Groups, n_distinct
from fastboot._compiler.numbers import NUMBER_TYPES, Number, choose_number, condition_of, node_of
from fastboot._compiler.outside import OutsideArray
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import Symbol, operate, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.reductions import as_rows, column_of
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import moments
from fastboot._statistics.expression import Apply, where

_MOST_BINS = 1 << 22


def is_line(value: Any) -> bool:
    """Whether it has a value for each drawn row, or another number that varies."""
    return hasattr(value, "_count")


def along_rows(axis: Any) -> None:
    current_trace().check_axis(-1 if axis is None and not current_trace().vectorized else axis)


def sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    if not is_line(a):
        return along_axis(np.sort, a, axis)
    along_rows(axis)
    a = as_rows(a)
    return a._as_varying(by=a) if isinstance(a, Rows) else varying_arrays.sort(as_varying(a))


def accumulation(ufunc: np.ufunc, function: Any = None) -> Callable[..., Any]:
    def twin(a: Any, axis: Any = None) -> Any:
        if not is_line(a):
            return along_axis(function, a, axis)
        along_rows(axis)
        return varying_arrays.accumulate(ufunc, as_varying(a))

    return twin


def diff(a: Any, *, prepend: Any = None) -> Any:
    a = a if prepend is None else concatenate([[prepend], a])
    a = as_rows(a)
    return a[1:] - a[:-1] if is_line(a) else along_axis(np.diff, a, -1)


def arange(*bounds: Any, dtype: Any = None) -> VaryingArray:
    start, stop = [0, *bounds][-2:] if len(bounds) < 3 else refuse("counts in steps")
    line = varying_arrays.integer_range(start, stop)
    line._arange_stop = stop if start == 0 else None
    return line if dtype is None else line * np.dtype(real_value(dtype)).type(1)


def linspace(start: Any, stop: Any, num: Any) -> Any:
    if isinstance(num, Number):
        current_trace().add_hazard(num._node < 2, "a resample has too few values for a grid")
        return start + arange(num) * ((stop - start) / (num - 1))
    return start + np.linspace(0, 1, num) * (stop - start)


def filled(value: float) -> Callable[..., Any]:
    """np.ones, for as many values as some rows have."""

    def twin(shape: Any) -> Any:
        count, *others = shape if isinstance(shape, tuple) else (shape,)
        like = getattr(count, "_counted_rows", None) or refuse(
            "makes an array of a length that varies"
        )
        return drawn_like(np.full((like._n_rows, *others), value), like)

    return twin


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [each if is_constant(each) else as_rows(each) for each in arrays]
    if any(isinstance(each, Table) for each in parts):
        return column_stack(parts) if axis in (1, -1) else refuse("joins the rows of tables")
    if not any(map(is_line, parts)):
        return join_arrays(np.concatenate, parts, axis)
    along_rows(axis)
    if all(isinstance(each, Rows) for each in parts):
        return Pooled(parts)
    return varying_arrays.concatenate(parts)


def column_stack(arrays: Any) -> Any:
    parts = list(map(as_rows, arrays))
    if not all(isinstance(each, Drawn) for each in parts):
        return join_arrays(np.column_stack, parts)
    current_trace().require_no_lanes()
    require_same_rows(parts)
    return drawn_like(np.column_stack([each._values for each in parts]), parts[0])


def stack(arrays: Any, axis: int = 0) -> Any:
    if any(isinstance(each, Rows) for each in arrays):
        return column_stack(arrays) if axis in (1, -1) else column_stack(arrays).T
    return as_fixed(arrays) if axis == 0 else join_arrays(np.stack, arrays, axis)


class Joiner(Symbol):
    """np.r_ or np.c_."""

    def __init__(self, join: Callable[[Any], Any]) -> None:
        self._join = join

    def __getitem__(self, parts: Any) -> Any:
        return self._join([[e] if isinstance(e, (Number, *NUMBER_TYPES)) else e for e in parts])


def rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    def twin(a: Any, *arguments: Any, **options: Any) -> Any:
        if function is np.transpose and isinstance(a, Table) and not arguments:
            return as_rows(a).T
        return rearrange(
            lambda positions: function(positions, *real_value(arguments), **real_value(options)),
            as_fixed(a),
        )

    return twin


def flat(a: Any) -> Any:
    """np.ravel, which leaves one line of values as it is."""
    a = as_rows(a)
    if isinstance(a, Table) and a._values.shape[1] == 1:
        return a[:, 0]
    return (
        a
        if is_line(a) and not isinstance(a, Table) and not current_trace().vectorized
        else a.ravel()
    )


def reshape(a: Any, *shape: Any) -> Any:
    shape = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if not isinstance(a, Drawn) or not is_constant(shape) or shape not in ((-1,), (-1, 1)):
        return as_fixed(a).reshape(*shape)
    return flat(a) if shape == (-1,) else column_stack([flat(a)])


def select(condition: Any, x: Any, y: Any) -> Any:
    """np.where."""
    operands = [
        e if isinstance(e, (Number, *NUMBER_TYPES, str)) else as_rows(e) for e in (condition, x, y)
    ]
    if isinstance(condition, Number) and not any(
        isinstance(e, Symbol) and not isinstance(e, Number) for e in operands
    ):
        return choose_number(condition_of(condition), *as_fixed([x, y]), condition)
    if all(isinstance(e, Rows) or not isinstance(e, Symbol) for e in operands):
        return apply_row_wise(np.where, *operands)
    first, own = varying_arrays.align(operands) if any(map(is_line, operands)) else (None, operands)
    kind = np.result_type(*(getattr(e, "_scalar_type", type(e)) for e in own[1:])).type
    if getattr(own[0], "_scalar_type", None) not in (bool, np.bool_):
        raise TypeError
    node = where(node_of(own[0]) != 0, *map(node_of, own[1:]))
    shape = np.broadcast_shapes(*(getattr(e, "_shape", ()) for e in own))
    return first._with_node(node, kind) if first else FixedArray(node, shape, kind)


def clip(a: Any, low: Any = None, high: Any = None) -> Any:
    def by_value() -> Any:
        raised = a if low is None else operate(np.maximum, as_varying(a) if is_line(a) else a, low)
        if high is None:
            return raised
        return operate(np.minimum, as_varying(raised) if is_line(raised) else raised, high)

    if isinstance(a, Rows) and all(
        e is None or isinstance(e, (Number, *NUMBER_TYPES)) for e in (low, high)
    ):
        if a._library == "numpy":
            return quick_or_general(lambda: Clipped(a, low, high), by_value)
        return Clipped(a, low, high)
    if getattr(a, "_library", "numpy") != "numpy":
        refuse("clips such a Series")
    return by_value()


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> FixedArray:
    """Past `minlength`, the real one ends at the last bin that is drawn."""
    codes = as_rows(x)._values
    if codes.dtype.kind not in "biu" or not 0 <= codes.min() <= codes.max() < _MOST_BINS:
        raise TypeError
    inside = codes if x._where is None else codes[x._where]
    count = max(int(inside.max(initial=0)) + 1, minlength)
    groups = Groups(x, codes.astype(np.intp), count).require_spanning_units()
    sums = (
        groups.sizes()
        if weights is None
        else groups.sums(groups.finite_values(as_rows(weights)))[0]
    )
    lacking = groups.sizes()[-1]._node == 0 if count > minlength else None
    return FixedArray(sums._node, sums._shape, sums._scalar_type, lacks_entry=lacking)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> Any:
    if range is None and np.ndim(real_value(bins)) == 0:
        refuse("counts in bins that follow the resample")
    values, edges = (
        column_of(a).values,
        np.histogram_bin_edges([], real_value(bins), real_value(range)),
    )
    codes = np.searchsorted(edges, values, "right") - 1 - (values == edges[-1])
    groups = Groups(a, np.where(codes < len(edges) - 1, codes, -1), len(edges) - 1)
    sums = (
        groups.sizes()
        if weights is None
        else groups.sums(groups.finite_values(as_rows(weights)))[0]
    )
    return (sums / np.diff(edges) / sums.sum() if density else sums), OutsideArray(edges)


def digitize(x: Any, bins: Any, right: bool = False) -> Rows:
    return as_rows(x)._with_values(np.digitize(as_rows(x)._values, real_value(bins), right))


def _needs_no_nan(line: VaryingArray, *numbers: Any) -> None:
    """NumPy's searches take NaN for the largest value."""
    for test in (
        line._any_true(np.isnan(line._node)),
        *(Apply(np.isnan, node_of(e)) for e in numbers),
    ):
        current_trace().add_hazard(test, "a resample searches among undefined values")


def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if is_constant(a) and isinstance(v, Rows):
        return as_rows(v)._with_values(np.searchsorted(real_value(a), as_rows(v)._values, side))
    if not isinstance(v, (Number, *NUMBER_TYPES)):
        return as_fixed([searchsorted(a, each, side) for each in as_fixed(v)])
    line = as_varying(as_rows(a))
    if not line._is_ordered:
        refuse("depends on the order of the rows")
    current_trace().add_hazard(
        varying_arrays.reduce("sum", line[1:] < line[:-1])._node > 0, "a resample is out of order"
    )
    _needs_no_nan(line, v)
    return varying_arrays.reduce("sum", line < v if side == "left" else line <= v)


def interp(x: Any, xp: Any, fp: Any) -> Any:
    if isinstance(x, Rows) and is_constant([xp, fp]):
        return as_rows(x)._with_values(
            np.interp(as_rows(x)._values, real_value(xp), real_value(fp))
        )
    points = x if isinstance(x, (Number, *NUMBER_TYPES)) else as_fixed(x)
    return call_for_each_replicate(
        np.interp,
        getattr(points, "_shape", ()),
        points,
        as_rows(xp) if not is_constant(xp) else xp,
        as_rows(fp) if not is_constant(fp) else fp,
    )


def trapezoid(y: Any, x: Any) -> Any:
    x, y = as_varying(x), as_varying(y)
    return ((x[1:] - x[:-1]) * (y[1:] + y[:-1]) / 2.0).sum()


def argmax(a: Any, axis: Any = None) -> Any:
    if isinstance(a, Table) and axis in (1, -1):
        return as_rows(a)._apply_row_wise(lambda values: values.argmax(axis=1), "argmax")
    line = as_varying(as_rows(a))
    if line._scalar_type is not np.bool_:  # rounding error could decide it
        _needs_no_nan(line)
        line = line >= line.max() if axis in (None, 0) else refuse("takes an argmax along an axis")
    return call_for_each_replicate(np.argmax, (), line, scalar_type=np.int64)


class Distinct(Symbol):
    """What np.unique gives, which may only be counted."""

    _description = "the distinct values"

    def __init__(self, rows: Rows) -> None:
        values = as_rows(rows)._values
        if current_trace().vectorized or np.any(values != values):
            refuse("lists distinct values that may be missing")
        if values.dtype.kind not in "biuf" or len(classes := np.unique(values)) > 2:
            self._length = n_distinct(rows)
        else:
            x = column_of(rows)
            present = [moments.if_drawn(x, values == each, 1.0, 0.0) for each in classes]
            self._length = Number(sum(present, 0 * moments.count(x)), int)

    def _count(self) -> Number:
        return self._length

    def _attribute(self, name: str) -> Any:
        return self._length if name == "size" else super()._attribute(name)


def unique(ar: Any, return_counts: bool = False) -> Any:
    if not return_counts:
        return Distinct(ar)
    if np.any(as_rows(ar)._values != as_rows(ar)._values):
        refuse("lists distinct values that may be missing")
    sizes = as_varying(Groups.by_value(ar)[0].require_spanning_units().sizes())
    return Distinct(ar), sizes[sizes > 0]


def prod(a: Any, axis: Any = None) -> Any:
    if not isinstance(a, Rows):
        return along_axis(np.prod, a, axis)
    x = a._column()
    if "float" not in str(a._values.dtype).lower() or not np.all(x.values > 0):
        refuse("multiplies rows that are not all positive")
    logs = operate(np.log, as_rows(a))
    current_trace().add_hazard(abs(logs).sum(axis)._node > 700, "a resample's product may overflow")
    return operate(np.exp, logs.sum(axis))


class Order(Symbol):
    """What np.argsort gives for some rows. It only serves to sort those rows."""

    _description = "the order of the rows"

    def __init__(self, keys: Rows, is_rising: bool = True) -> None:
        self._keys, self._is_rising = keys, is_rising

    def __getitem__(self, key: Any) -> "Order":
        if key != slice(None, None, -1):
            refuse("takes part of an order")
        return Order(self._keys, not self._is_rising)

    def _sort_rows(self, rows: Rows) -> VaryingArray:
        return rows._as_varying(self._keys, self._is_rising)


def argsort(a: Any, kind: Any = None) -> Order:
    if not isinstance(a, Rows) or a._library != "numpy" or current_trace().vectorized:
        refuse("sorts such values")
    return Order(a)


_BY_OWN_NAME = (
    *(arange, argmax, argsort, bincount, column_stack, concatenate, diff, digitize, histogram),
    *(interp, linspace, prod, reshape, searchsorted, sort, stack, trapezoid, unique),
)
_REARRANGING = (np.diag, np.diagonal, np.transpose, np.tril, np.triu, np.flip)
FUNCTIONS: dict[str, Any] = {
    **{each.__name__: each for each in _BY_OWN_NAME},
    **{each.__name__: rearranging(each) for each in _REARRANGING},
    **dict.fromkeys(["atleast_1d", "ravel", "squeeze"], flat),
    "append": lambda a, b: concatenate([a, [b] if isinstance(b, (Number, *NUMBER_TYPES)) else b]),
    "cumprod": accumulation(np.multiply, np.cumprod),
    "cumsum": accumulation(np.add, np.cumsum),
    "hstack": lambda arrays: concatenate(arrays, -1),
    "ones": filled(1.0),
    "ones_like": lambda a: as_rows(a)._with_values(np.ones_like(as_rows(a)._values)),
    "outer": lambda a, b: as_fixed(a)[:, None] * as_fixed(b),
    "trace": lambda a: as_fixed(a).trace(),
    "vstack": functools.partial(join_arrays, np.vstack),
    "where": select,
    "zeros": filled(0.0),
}
