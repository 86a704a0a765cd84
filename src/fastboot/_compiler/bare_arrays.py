"""An array of statistics without any operations, and the making of one from lists and constants.

Arrays of fixed shape and arrays of varying length can each be turned into the other. What they both
need for that is here, so that their modules do not have to import each other.
"""

import math

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.numbers import (
    NUMBER_TYPES,
    Number,
    common_keeps_axis,
    node_of,
    scalar_type_of,
)
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import Node, Symbol, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Apply, Scalar, stacked
from fastboot._statistics.keyed import Step
from fastboot._typing import Floats

Shape = tuple[int, ...]


class BareArray(Symbol):
    """An array of statistics with the same shape in every resample. `FixedArray` adds operations.

    Its node has shape (*shape, *lanes, replicates). `scalar_type` and `keeps_axis` are as for a
    `Number`. `lacks_entry` is the condition that the real array would be short of an entry, which
    here is NaN or 0.
    """

    _description = "an array of statistics"

    def __init__(
        self,
        node: Node,
        shape: Shape,
        scalar_type: type = np.float64,
        keeps_axis: bool | None = None,
        lacks_entry: Scalar | None = None,
    ) -> None:
        self._unchecked_node = node
        self._shape = shape
        self._scalar_type = scalar_type
        self._keeps_axis = keeps_axis
        self._lacks_entry = lacks_entry
        if not issubclass(scalar_type, np.float64 | np.integer | np.bool_):
            refuse(f"computes in {scalar_type.__name__}")
        if isinstance(node, Scalar):
            node.size = max(node.size, math.prod(shape))
            node.cost = max(node.cost, 0.5 * node.size)

    @property
    def _node(self) -> Node:
        """The node, for further computing. Reading it makes a lacking entry a hazard."""
        if self._lacks_entry is not None:
            current_trace().add_hazard(self._lacks_entry, "a resample lacks an entry of an array")
        return self._unchecked_node


def as_bare_array(value: Traced) -> Traced:
    """Return what `np.array` would make of numbers, constants, arrays, and nested lists of them.

    The result is a `BareArray`, or a single number if the value has no axes.
    """
    if isinstance(value, (BareArray, Number, *NUMBER_TYPES)):
        return value
    if is_constant(value):
        return _from_constant(value)
    if isinstance(value, list | tuple):
        return _stack(list(map(as_bare_array, value)))
    if not hasattr(value, "_as_fixed"):
        refuse(f"uses {describe(value)} where only statistics are compiled")
    return value._as_fixed()


def _from_constant(value: Traced) -> Traced:
    """Return a constant list or NumPy array as an array that is the same in every resample."""
    array = np.asarray(real_value(value))
    if getattr(value, "_library", "numpy") != "numpy":
        refuse("combines statistics with a Series or frame from outside")
    if array.dtype.kind not in "biuf":
        refuse(f"uses {describe(value)}, of dtype {array.dtype}, where only numbers are compiled")
    if array.ndim == 0:  # a single number stays one
        return array[()]
    node = array.astype(np.float64).reshape(array.shape + (1,) * current_trace().n_trailing_axes)
    return BareArray(node, array.shape, np.result_type(array, False).type)


def _stack(items: list[Traced]) -> BareArray:
    """Stack numbers, or arrays of one shape, along a new first axis."""
    item_shape, *other_shapes = {getattr(item, "_shape", ()) for item in items}
    if other_shapes:
        refuse("stacks statistics of different shapes")
    scalar_type = np.result_type(*map(scalar_type_of, items)).type
    nodes = list(map(node_of, items))
    n_trailing_axes = current_trace().n_trailing_axes
    if n_trailing_axes > 1:  # a sample's size has no lane axes, so make sure that one node has
        nodes[0] = Step("move", 0, _with_at_least, nodes[0], n_trailing_axes)
    shape = (len(items), *item_shape)
    return BareArray(Apply(stacked, *nodes), shape, scalar_type, common_keeps_axis(items))


def _with_at_least(values: Floats, n_axes: int) -> Floats:
    return np.array(values, copy=None, ndmin=n_axes)
