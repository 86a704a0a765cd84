"""The symbol for an array of statistics of a fixed shape, and the operations that its methods need.

Its node has the array's own axes first, and then the *trailing* axes of the lanes and replicates. A
function that only rearranges entries is really run once, on their positions. Any other is run on
all replicates at a time.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastboot._compiler.bare_arrays import BareArray, Shape, as_bare_array
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.numbers import (
    NUMBER_TYPES,
    Number,
    common_keeps_axis,
    elementwise_node,
    guard_overflow,
    is_narrow_integer,
    sum_type,
)
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import METHODS, Function, Node, Traced, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, from_fixed
from fastboot._statistics.bounds import bounds_of
from fastboot._statistics.expression import Scalar, stacked
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats, Mask
from fastboot._warn import silenced

# NumPy's functions along an axis that only pick or count entries, and so add no rounding error.
_PICKING_FUNCTIONS = {"min", "max", "amin", "amax", "nanmin", "nanmax", "sort"}
_PICKING_FUNCTIONS |= {"any", "all", "count_nonzero"}
_METHODS_ALONG_AXIS = {*_PICKING_FUNCTIONS, "sum", "mean", "var", "std", "prod"}
_METHODS_ALONG_AXIS |= {"cumsum", "cumprod"}
_METHODS_ALONG_AXIS -= {"sort"}  # as a method, it changes the array in place
_MAY_OVERFLOW = {"diff", "prod", "nanprod", "cumprod"}
_REARRANGING_METHODS = {"ravel", "flatten", "reshape", "transpose", "squeeze", "diagonal", "item"}


class FixedArray(BareArray):
    """A NumPy array of statistics, with any number of axes and one shape in every resample."""

    _priority = 3
    _is_shared = False  # the real array may share its memory with another

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        operands = list(map(as_fixed, operands))
        if as_ufunc(function) is np.matmul:
            return matmul(*operands)
        arrays = [operand for operand in operands if isinstance(operand, FixedArray)]
        shapes = [array._shape for array in arrays]
        if current_trace().vectorized:
            keeps_axis_settings = {array._keeps_axis for array in arrays}
            if len(set(shapes)) > 1 or len(keeps_axis_settings) > 1:
                refuse("broadcasts arrays of a batch")
        shape = np.broadcast_shapes(*shapes)
        node, scalar_type = elementwise_node(
            function, operands, lambda condition: any_entry(condition, len(shape))
        )
        return FixedArray(node, shape, scalar_type, common_keeps_axis(operands))

    def __getitem__(self, key: Traced) -> Traced:
        if current_trace().vectorized and not isinstance(key, int):
            refuse("indexes a batch of statistics")
        if not is_constant(key):
            return self._index_by_statistics(key)
        node = self._node
        indices = key if type(key) is tuple else (key,)
        if len(indices) == len(self._shape) and all(type(index) is int for index in indices):
            np.empty(self._shape)[key]  # raises NumPy's error if an index is out of range
            # Take an entry from before it was stacked, so that the others need not be computed.
            for index in indices:
                node = node.arguments[index] if getattr(node, "function", None) is stacked else None
            if isinstance(node, Scalar):
                return Number(node, self._scalar_type, self._keeps_axis)
        return rearrange(lambda positions: positions[real_value(key)], self)

    def _index_by_statistics(self, key: Traced) -> Traced:
        """Return a vector's entries at positions, or inside a mask, that follow the resample."""
        if hasattr(key, "_as_fixed") and not hasattr(key, "_count"):
            key = as_fixed(key)
        is_vector = isinstance(key, FixedArray) and len(key._shape) == len(self._shape) == 1
        if not is_vector or not issubclass(key._scalar_type, np.integer):
            return self._as_varying()[key]
        is_outside = (key._node < -len(self)) | (key._node >= len(self))
        current_trace().add_hazard(
            any_entry(is_outside, 1), "a resample has no value at a position"
        )
        return apply_to_batch(_take_entries, self, key, rule="pick", scalar_type=self._scalar_type)

    def __contains__(self, value: Traced) -> bool:
        return bool((self == value).any())

    def _as_varying(self) -> VaryingArray:
        return from_fixed(self)

    def __iter__(self) -> Iterator[Traced]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def _attribute(self, name: str) -> Traced:
        if current_trace().vectorized and name not in ("sum", "mean", "min", "max"):
            return super()._attribute(name)
        if name in ("shape", "ndim", "size"):
            self._node  # noqa: B018 - reading it notes the hazard of a lacking entry
            return getattr(np.empty(self._shape, dtype=bool), name)
        if name in ("argmax", "argmin", "argsort", "astype"):
            return functools.partial(METHODS["numpy"][name], self)
        if name == "T":
            return rearrange(np.transpose, self)
        if name in _REARRANGING_METHODS:
            return functools.partial(self._call_rearranging_method, name)
        if name in _METHODS_ALONG_AXIS:
            return functools.partial(along_axis, getattr(np, name), self)
        methods = {
            "copy": lambda: FixedArray(self._node, self._shape, self._scalar_type),
            "dot": functools.partial(matmul, self),
            "tolist": self._tolist,
            "trace": lambda: self.diagonal().sum(),
        }
        return methods[name] if name in methods else super()._attribute(name)

    def _call_rearranging_method(self, name: str, /, *arguments: Traced) -> Traced:
        return rearrange(lambda positions: getattr(positions, name)(*real_value(arguments)), self)

    def _tolist(self) -> list[Traced]:
        if len(self._shape) > 1:
            return [row.tolist() for row in self]
        return [entry.item() for entry in self]


def _take_entries(values: Floats, positions: Floats) -> Floats:
    """Index each replicate's values by its positions. Those out of range are a hazard already."""
    indices = np.nan_to_num(positions).astype(np.intp) % values.shape[-1]
    return np.take_along_axis(values, indices, axis=-1)


def _in_place_method(function: Function) -> Callable[[FixedArray, Traced], FixedArray]:
    """Make a method such as `__iadd__`, which changes the symbol as NumPy changes the array."""

    def method(self: FixedArray, other: Traced) -> FixedArray:
        result = operate(function, self, other)
        fits_in_place = result._shape == self._shape and result._scalar_type == self._scalar_type
        if not fits_in_place:
            refuse("changes an array in place by values of another shape or type")
        if self._is_shared:
            refuse("changes an array in place that another may share")
        self._unchecked_node = result._node
        self._lacks_entry = None
        return self

    return method


for _name in ("add", "sub", "mul", "truediv"):
    setattr(FixedArray, f"__i{_name}__", _in_place_method(getattr(operator, _name)))


def as_fixed(value: Traced) -> Traced:
    """Return what `np.array` would make of numbers, constants, arrays, and nested lists of them.

    The result is a `FixedArray`, or a single number if the value has no axes.
    """
    if isinstance(value, (FixedArray, Number, *NUMBER_TYPES)):
        return value
    array = as_bare_array(value)
    if type(array) is not BareArray:
        return array
    return FixedArray(array._node, array._shape, array._scalar_type, array._keeps_axis)


def number_or_array(
    node: Node, shape: Shape, scalar_type: type = np.float64, keeps_axis: bool | None = None
) -> Traced:
    """Return the symbol for a node of this shape: a `FixedArray`, or a `Number` if it is ()."""
    if shape:
        return FixedArray(node, shape, scalar_type, keeps_axis)
    return Number(node, scalar_type, keeps_axis)


def bounded(value: Traced, low: float, high: float) -> Traced:
    """Declare that a number, or every entry of an array, lies in this range by its formula."""
    node = value._unchecked_node if isinstance(value, FixedArray) else getattr(value, "_node", None)
    if isinstance(node, Scalar):
        node.bounds = (low, high)
    return value


def with_type(array: FixedArray, scalar_type: type) -> FixedArray:
    """Return the same values in another type, which decides where later arithmetic wraps around."""
    return FixedArray(array._node, array._shape, scalar_type, array._keeps_axis)


def guard_array_overflow(value: Traced) -> None:
    """Note the hazard that a statistic, or an entry of an array, leaves the range of its type."""
    n_axes = len(getattr(value, "_shape", ()))
    guard_overflow(value._node, value._scalar_type, lambda condition: any_entry(condition, n_axes))


def any_entry(condition: Node, n_axes: int) -> Node:
    """Return the condition that `condition` holds for any entry of an array with `n_axes`."""
    if n_axes == 0:
        return condition
    return Step("pick", 1, _evaluate_any, condition, current_trace().n_trailing_axes)


def _evaluate_any(condition: Array, n_trailing_axes: int) -> Mask | np.bool_:
    return condition.any(axis=tuple(range(condition.ndim - n_trailing_axes)))


def entry_positions(array: FixedArray) -> Array:
    """Return a real array of the same shape, which numbers the entries from 1."""
    return np.arange(1, math.prod(array._shape) + 1).reshape(array._shape)


def gather(array: FixedArray, positions: Array, fill: float = 0.0) -> Traced:
    """Return the entries at these positions of the flattened array, in the shape of `positions`.

    Positions count from 1, and 0 stands for the constant `fill`.
    """
    has_nonzero_fill = fill != 0 and not positions.all()
    node = Step(
        "pick" if has_nonzero_fill else "move",
        0,
        _evaluate_gather,
        array._node,
        array._shape,
        positions,
        current_trace().n_trailing_axes,
        fill,
    )
    if not (has_nonzero_fill or positions.all()):  # the zeros that fill it are in its range too
        low, high = bounds_of(array._node)
        node.bounds = min(low, 0.0), max(high, 0.0)
    fits_type = issubclass(array._scalar_type, np.integer) and float(fill).is_integer()
    scalar_type = np.float64 if has_nonzero_fill and not fits_type else array._scalar_type
    return number_or_array(node, positions.shape, scalar_type, array._keeps_axis)


def _evaluate_gather(
    values: Floats, shape: Shape, positions: Array, n_trailing_axes: int, fill: float
) -> Floats:
    """Compute `gather`, from (*shape, *trailing) to (*positions.shape, *trailing)."""
    trailing_shape = values.shape[values.ndim - n_trailing_axes :]
    entries = np.broadcast_to(values, shape + trailing_shape).reshape(-1, *trailing_shape)
    gathered = entries[positions - 1]
    if positions.all():
        return gathered
    is_entry = (positions > 0).reshape(positions.shape + (1,) * n_trailing_axes)
    return np.where(is_entry, gathered, fill)


def rearrange(function: Callable[[Array], object], array: FixedArray) -> Traced:
    """Apply a function that only selects or moves entries, by calling it on their positions."""
    result = gather(array, np.asarray(function(entry_positions(array))))
    array._is_shared = result._is_shared = True  # the real result may be a view
    return result


def apply_to_batch(
    function: Callable[..., Array],
    *arrays: FixedArray,
    rule: str = "mix",
    scalar_type: type = np.float64,
) -> Traced:
    """Apply a real function to the arrays of all replicates at a time.

    The function must take arrays with any further leading axes. `rule` is that of its `Step`.
    """
    shapes = tuple(array._shape for array in arrays)
    # A batch of one shows the shape of the result. Matrices are identities, so as to be regular.
    examples = [
        np.eye(*shape)[None] if len(shape) == 2 else np.ones((1, *shape)) for shape in shapes
    ]
    result_shape = np.shape(function(*examples))[1:]
    node = Step(
        rule,
        sum(map(math.prod, shapes)),
        _evaluate_on_batch,
        function,
        shapes,
        current_trace().n_trailing_axes,
        *(array._node for array in arrays),
    )
    return number_or_array(node, result_shape, scalar_type, arrays[0]._keeps_axis)


def _evaluate_on_batch(
    function: Callable[..., Array], shapes: Sequence[Shape], n_trailing_axes: int, *arrays: Floats
) -> Floats:
    """Call a function with the lanes and replicates moved to the front, and move them back.

    Each replicate's entries are then adjacent, and added up in one order whatever its neighbours.
    """
    trailing_shape = np.broadcast_shapes(*(np.shape(array)[-n_trailing_axes:] for array in arrays))
    last_axes, first_axes = range(-n_trailing_axes, 0), range(n_trailing_axes)
    batches = []
    for array, shape in zip(arrays, shapes, strict=True):
        full = np.broadcast_to(array, shape + trailing_shape)
        batches.append(np.ascontiguousarray(np.moveaxis(full, last_axes, first_axes)))
    result = np.asarray(function(*batches), dtype=np.float64)
    return np.moveaxis(result, first_axes, last_axes)


def along_axis(
    function: Function, a: Traced, axis: Traced = None, *, keepdims: bool = False, **options: Traced
) -> Traced:
    """Apply a function that takes an `axis` as NumPy's do, such as `np.std` or `np.sort`."""
    array, name = as_fixed(a), function.__name__
    # In a vectorized function, only axis 0 of the real array is surely not that of the batch.
    may_cross_batch = current_trace().vectorized and (axis != 0 or keepdims)
    if not isinstance(array, FixedArray):
        refuse(f"takes the {name} of {describe(array)}, which is a single number")
    if "out" in options:
        refuse("passes `out`, which is not compiled")
    if may_cross_batch:
        refuse(f"takes an `axis`, and a {name} of statistics that may run across the batch")
    if axis is None and len(array._shape) > 1:
        if keepdims:
            refuse("passes `keepdims` without an `axis`")
        array = array.ravel()
    options = {key: real_value(value) for key, value in options.items()}
    if keepdims:
        options["keepdims"] = True
    # Count the axis from the end, where it stays when the replicates are put in front.
    axis = range(-len(array._shape), 0)[axis or 0]

    example = np.asarray(function(np.ones(array._shape, array._scalar_type), axis=axis, **options))
    if name in ("sum", "mean") and not options:
        total = _sum_along_axis(array, axis, example.shape)
        return total if name == "sum" else total / array._shape[axis]
    is_exact = name in _PICKING_FUNCTIONS or example.dtype.kind != "f"
    result = apply_to_batch(
        functools.partial(_call_quietly, function, axis=axis, **options),
        array,
        rule="pick" if is_exact else "mix",
        scalar_type=example.dtype.type,
    )
    if name in _MAY_OVERFLOW:
        guard_array_overflow(result)
    return result


def _sum_along_axis(array: FixedArray, axis: int, result_shape: Shape) -> Traced:
    """Return a sum as an "add" step, whose derivatives and rounding error are known."""
    node = Step(
        "add",
        math.prod(array._shape),
        _evaluate_sum,
        array._node,
        array._shape,
        axis,
        current_trace().n_trailing_axes,
    )
    node.is_exact = array._scalar_type is not np.float64
    return number_or_array(node, result_shape, sum_type(array._scalar_type), array._keeps_axis)


def _evaluate_sum(values: Floats, shape: Shape, axis: int, n_trailing_axes: int) -> Floats:
    add_up = functools.partial(np.sum, axis=axis)
    return _evaluate_on_batch(add_up, [shape], n_trailing_axes, values)


def _call_quietly(function: Function, values: Floats, **options: object) -> Array:
    """Call a function without its warnings, such as those of slices that are all NaN."""
    with silenced():
        return function(values, **options)


def matmul(a: Traced, b: Traced) -> Traced:
    """Return `a @ b`, for vectors and matrices of statistics."""
    a, b = as_fixed(a), as_fixed(b)
    current_trace().require_no_batch()
    if not all(len(getattr(array, "_shape", ())) in (1, 2) for array in (a, b)):
        refuse("takes a matrix product of something other than vectors and matrices")
    scalar_type = np.result_type(a._scalar_type, b._scalar_type).type
    if is_narrow_integer(scalar_type):
        refuse(f"takes a matrix product in {scalar_type.__name__}")
    np.empty(a._shape) @ np.empty(b._shape)  # raises NumPy's error if the shapes do not match
    if len(b._shape) == 1:
        return along_axis(np.sum, a * b, axis=-1)
    if len(a._shape) == 1:
        return apply_to_batch(np.matmul, a[None], b)[0]
    return apply_to_batch(np.matmul, a, b)[...]
