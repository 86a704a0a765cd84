"""Twins of `np.searchsorted` and `np.interp`, which look values up in a sorted array."""

import functools

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.array_functions import call_for_each_replicate
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
    as_fixed,
    gather,
)
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import (
    is_number,
    node_of,
)
from fastboot._compiler.rounding import error_bound
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Node, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import (
    as_rows,
    rows_or_constant,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics.expression import Apply, Scalar
from fastboot._typing import Array


def guard_nan_in_search(array: VaryingArray, *targets: Traced) -> None:
    """Note the hazard that a search meets NaN, which NumPy takes for the largest value."""
    conditions = [array._any_true(np.isnan(array._node))]
    conditions += [Apply(np.isnan, node_of(target)) for target in targets]
    for has_nan in conditions:
        current_trace().add_hazard(has_nan, "a resample searches among undefined values")


def searchsorted(a: Traced, v: Traced, side: Traced = "left") -> Traced:
    """The twin of `np.searchsorted`, which counts the values of `a` that come before `v`."""
    if is_constant(a) and isinstance(v, Rows):
        rows = as_rows(v)
        return rows._with_values(np.searchsorted(real_value(a), rows._values, side))
    if isinstance(a, VaryingArray) and a._sorted_rows is not None and is_constant(v):
        targets = np.asarray(real_value(v))
        if targets.ndim > 0 and targets.size > 0:
            return _count_before_targets(a._sorted_rows, targets, side)
    targets = v if is_number(v) else as_fixed(v)
    if len(getattr(targets, "_shape", ())) > 1:
        return as_fixed([searchsorted(a, line, side) for line in targets])
    array = as_varying(as_rows(a))
    if not array._is_ordered:
        refuse("depends on the order of the rows")
    if not array._is_sorted:  # the copies of a row are equal, whatever their rounding error
        later, earlier = array[1:], array[:-1]
        has_descent = later._any_true(Apply(np.less, later._node, earlier._node))
        current_trace().add_hazard(has_descent, "a resample is out of order")
    if not is_number(v):
        guard_nan_in_search(array)
        return _search_in_each_replicate(array, targets, side)
    guard_nan_in_search(array, v)
    return varying_arrays.reduce("sum", array < v if side == "left" else array <= v)


def _search_in_each_replicate(array: VaryingArray, targets: FixedArray, side: str) -> Traced:
    """Search for many targets by NumPy's bisection, which beats a pass over the array for each."""

    def positions(node: Node) -> Traced:
        search = functools.partial(np.searchsorted, side=side)
        moved = FixedArray(node, targets._shape)
        return call_for_each_replicate(search, targets._shape, array, moved, scalar_type=np.int64)

    error: Node = error_bound(targets._node) if isinstance(targets._node, Scalar) else None
    of_values = error_bound(array._node)
    if of_values is not None:
        largest = varying_arrays.reduce(
            "max", array._with_node(0 * array._node + of_values, np.float64)
        )
        error = largest._node if error is None else error + largest._node
    if error is None:
        return positions(targets._node)
    below, above = positions(targets._node - error), positions(targets._node + error)
    is_unsure = any_entry((below._node != above._node) | np.isnan(error), 1)
    current_trace().add_hazard(is_unsure, "rounding error decides a resample's search")
    return below


def _count_before_targets(rows: Rows, targets: Array, side: str) -> Traced:
    """Count the drawn rows between neighbouring targets, in one pass, and accumulate those."""
    ordered, positions = np.unique(targets, return_inverse=True)
    other_side: Traced = {"left": "right", "right": "left"}[side]
    gaps = np.searchsorted(ordered, rows._values, other_side)  # the first target that counts it
    counts = Groups(rows, gaps, len(ordered) + 1).sizes()
    return gather(along_axis(np.cumsum, counts), positions.reshape(targets.shape) + 1)


def interp(x: Traced, xp: Traced, fp: Traced) -> Traced:
    """The twin of `np.interp`. If the curve follows the resample, each replicate calls NumPy."""
    if isinstance(x, Rows) and is_constant([xp, fp]):
        rows = as_rows(x)
        return rows._with_values(np.interp(rows._values, real_value(xp), real_value(fp)))
    points = as_fixed(x)
    shape = getattr(points, "_shape", ())
    return call_for_each_replicate(
        np.interp, shape, points, rows_or_constant(xp), rows_or_constant(fp)
    )


FUNCTIONS: dict[str, Function] = {
    "interp": interp,
    "searchsorted": searchsorted,
}
