"""The symbol for an array of numbers of a fixed shape, and NumPy's functions of such arrays.

Its node has the array's own axes first, and then those of the lanes and replicates. A function
that only rearranges values is really run, on their positions. Any other is run on all replicates.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.numbers import (
    NUMBER_TYPES,
    Number,
    common_keeps_axis,
    elementwise_node,
    node_of,
)
from fastboot._compiler.symbolic import Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Apply, Scalar, stacked
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats
from fastboot._warn import silenced

Shape = tuple[int, ...]
_SINGULAR = 1e8  # beyond this condition number, the real function decides


class FixedArray(Symbol):
    """`lacks_entry` says when the real array would be short of an entry, which here is NaN or 0."""

    _description = "an array of statistics"
    _priority = 3

    def __init__(
        self,
        node: Any,
        shape: Shape,
        kind: type = np.float64,
        keeps_axis: bool | None = None,
        lacks_entry: Scalar | None = None,
    ) -> None:
        self._unchecked_node, self._shape, self._scalar_type, self._keeps_axis = (
            node,
            shape,
            kind,
            keeps_axis,
        )
        self._lacking, self._is_shared = lacks_entry, False
        if kind not in (np.float64, np.int64, np.bool_):
            refuse(f"computes in {kind.__name__}")
        if isinstance(node, Scalar):
            node.size = max(node.size, math.prod(shape))
            node.cost = max(node.cost, 0.5 * node.size)

    @property
    def _node(self) -> Any:
        if self._lacking is not None:
            current_trace().add_hazard(self._lacking, "a resample lacks an entry of an array")
        return self._unchecked_node

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        operands = [e if isinstance(e, (Number, *NUMBER_TYPES)) else as_fixed(e) for e in operands]
        if as_ufunc(function) is np.matmul:
            return matmul(*operands)
        shapes = [each._shape for each in operands if isinstance(each, FixedArray)]
        if current_trace().vectorized and (
            len(set(shapes)) > 1
            or len({e._keeps_axis for e in operands if isinstance(e, FixedArray)}) > 1
        ):
            refuse("broadcasts arrays of a batch")
        shape = np.broadcast_shapes(*shapes)
        node, kind = elementwise_node(function, operands, lambda test: any_entry(test, len(shape)))
        return FixedArray(node, shape, kind, common_keeps_axis(operands))

    def __getitem__(self, key: Any) -> Any:
        if current_trace().vectorized and not isinstance(key, int):
            refuse("indexes a batch of statistics")
        if not is_constant(key):
            return self._as_varying()[key]
        node, places = self._node, key if type(key) is tuple else (key,)
        if len(places) == len(self._shape) and all(type(each) is int for each in places):
            np.empty(self._shape)[key]
            for place in places:  # an entry that was stacked is needed by itself
                node = node.arguments[place] if getattr(node, "function", None) is stacked else None
            if isinstance(node, Scalar):
                return Number(node, self._scalar_type, self._keeps_axis)
        return rearrange(lambda positions: positions[real_value(key)], self)

    def _as_varying(self) -> Any:
        from fastboot._compiler.varying_arrays import from_fixed  # which builds on this module

        return from_fixed(self)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def _attribute(self, name: str) -> Any:
        if current_trace().vectorized and name not in ("sum", "mean", "min", "max"):
            return super()._attribute(name)
        if name in ("shape", "ndim", "size"):
            self._node  # noqa: B018 - reading it notes the hazard
            return getattr(np.empty(self._shape, dtype=bool), name)
        if name == "T":
            return rearrange(np.transpose, self)
        if name in ("ravel", "flatten", "reshape", "transpose", "squeeze", "diagonal", "item"):
            return lambda *a: rearrange(lambda e: getattr(e, name)(*real_value(a)), self)
        if name in ALONG:
            return functools.partial(along_axis, getattr(np, name), self)
        methods = {
            "astype": lambda dtype: (
                self * 1.0 if np.dtype(real_value(dtype)) == float else refuse("casts statistics")
            ),
            "copy": lambda: FixedArray(self._node, self._shape, self._scalar_type),
            "dot": functools.partial(matmul, self),
            "tolist": lambda: [each.tolist() if self._shape[1:] else each.item() for each in self],
            "trace": lambda: self.diagonal().sum(),
        }
        return methods[name] if name in methods else super()._attribute(name)


def _in_place(function: Callable[..., Any]) -> Callable[[FixedArray, Any], FixedArray]:
    def method(self: FixedArray, other: Any) -> FixedArray:
        new = operate(function, self, other)
        if self._is_shared or (new._shape, new._scalar_type) != (self._shape, self._scalar_type):
            refuse("changes an array in place that another may share")
        self._unchecked_node, self._lacking = new._node, None
        return self

    return method


for _name in ("add", "sub", "mul", "truediv"):
    setattr(FixedArray, f"__i{_name}__", _in_place(getattr(operator, _name)))


def number_or_array(
    node: Any, shape: Shape, kind: type = np.float64, keeps_axis: bool | None = None
) -> Any:
    return FixedArray(node, shape, kind, keeps_axis) if shape else Number(node, kind, keeps_axis)


def as_fixed(value: Any) -> Any:
    """What np.array would make of numbers, constants, arrays and lists of them."""
    if isinstance(value, (FixedArray, Number, *NUMBER_TYPES)):
        return value
    if is_constant(value):
        array = np.asarray(real_value(value))
        if array.dtype.kind not in "bif" or getattr(value, "_library", "numpy") != "numpy":
            refuse("combines statistics with labelled values or text from outside")
        node = array.astype(np.float64).reshape(
            array.shape + (1,) * current_trace().n_trailing_axes
        )
        if array.ndim:
            return FixedArray(node, array.shape, np.result_type(array, False).type)
        return array[()]
    if not isinstance(value, list | tuple):
        if not hasattr(value, "_as_fixed"):
            refuse(f"uses {getattr(value, '_description', type(value).__name__)} as a number")
        return value._as_fixed()
    parts = list(map(as_fixed, value))
    (shape,) = {getattr(each, "_shape", ()) for each in parts}
    kind = np.result_type(*(getattr(each, "_scalar_type", type(each)) for each in parts)).type
    nodes = list(map(node_of, parts))
    if current_trace().n_trailing_axes > 1:  # a size has no lanes
        nodes[0] = nodes[0] + np.zeros((1,) * current_trace().n_trailing_axes)
    return FixedArray(Apply(stacked, *nodes), (len(parts), *shape), kind, common_keeps_axis(parts))


def any_entry(test: Any, n_axes: int) -> Any:
    return Step("pick", 1, _any, test, current_trace().n_trailing_axes) if n_axes else test


def _any(test: Array, n_last: int) -> Any:
    return test.any(axis=tuple(range(test.ndim - n_last)))


def _gathered(values: Floats, shape: Shape, positions: Array, n_last: int, fill: float) -> Floats:
    """`positions` count from 1, and 0 stands for `fill`."""
    last = values.shape[values.ndim - n_last :]
    flat = np.broadcast_to(values, shape + last).reshape(-1, *last)
    found = flat[positions - 1]
    if positions.all():
        return found
    return np.where((positions > 0).reshape(positions.shape + (1,) * n_last), found, fill)


def entry_positions(a: FixedArray) -> Array:
    return np.arange(1, math.prod(a._shape) + 1).reshape(a._shape)


def gather(a: FixedArray, positions: Array, fill: float = 0.0) -> Any:
    is_filled = fill != 0 and not positions.all()
    node = Step(
        "pick" if is_filled else "move",
        0,
        _gathered,
        a._node,
        a._shape,
        positions,
        current_trace().n_trailing_axes,
        fill,
    )
    return number_or_array(
        node, positions.shape, np.float64 if is_filled else a._scalar_type, a._keeps_axis
    )


def rearrange(function: Callable[[Array], Any], a: FixedArray) -> Any:
    found = gather(a, np.asarray(function(entry_positions(a))))
    a._is_shared = found._is_shared = True  # the real one may be a view
    return found


def join_arrays(
    function: Callable[..., Array], parts: Sequence[Any], *arguments: Any, **options: Any
) -> Any:
    """np.concatenate, or one of its kin."""
    parts = [
        each if isinstance(each, FixedArray) else as_fixed([each]) for each in map(as_fixed, parts)
    ]
    ends = np.cumsum([0, *(math.prod(each._shape) for each in parts)])
    shapes = tuple(each._shape for each in parts)
    node = Step(
        "pick",
        ends[-1],
        _flattened,
        shapes,
        current_trace().n_trailing_axes,
        *(e._node for e in parts),
    )
    whole = FixedArray(
        node, (int(ends[-1]),), np.result_type(*(each._scalar_type for each in parts)).type
    )
    places = [start + entry_positions(each) for start, each in zip(ends, parts, strict=False)]
    return gather(whole, function(places, *real_value(arguments), **options))


def _flattened(shapes: Sequence[Shape], n_last: int, *parts: Floats) -> Floats:
    last = np.broadcast_shapes(*(np.shape(each)[-n_last:] for each in parts))
    pairs = zip(parts, shapes, strict=True)
    return np.concatenate(
        [np.broadcast_to(e, shape + last).reshape(-1, *last) for e, shape in pairs]
    )


def _batched(
    function: Callable[..., Array], shapes: Sequence[Shape], n_last: int, *values: Floats
) -> Floats:
    """With the replicates first, so that each is added up in one order whatever its neighbours."""
    last = np.broadcast_shapes(*(np.shape(each)[-n_last:] for each in values))
    own, back = range(-n_last, 0), range(n_last)
    arrays = (
        np.moveaxis(np.broadcast_to(v, s + last), own, back)
        for v, s in zip(values, shapes, strict=True)
    )
    found = function(*map(np.ascontiguousarray, arrays))
    return np.moveaxis(np.asarray(found, dtype=np.float64), back, own)


def apply_to_batch(
    function: Callable[..., Array], *parts: FixedArray, rule: str = "mix", kind: type = np.float64
) -> Any:
    """`function` takes arrays with any leading axes."""
    shapes, n_last = tuple(each._shape for each in parts), current_trace().n_trailing_axes
    shape = np.shape(
        function(*(np.eye(*s)[None] if len(s) == 2 else np.ones((1, *s)) for s in shapes))
    )[1:]
    step = Step(
        rule,
        sum(map(math.prod, shapes)),
        _batched,
        function,
        shapes,
        n_last,
        *(each._node for each in parts),
    )
    return number_or_array(step, shape, kind, parts[0]._keeps_axis)


def _summed(values: Floats, shape: Shape, axis: int, n_last: int) -> Floats:
    return _batched(functools.partial(np.sum, axis=axis), [shape], n_last, values)


_PICKING = {"min", "max", "amin", "amax", "nanmin", "nanmax", "sort", "any", "all", "count_nonzero"}
ALONG = {*_PICKING, "sum", "mean", "var", "std", "prod", "cumsum", "cumprod"}


def along_axis(
    function: Callable[..., Any],
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """Any function of NumPy's kind that works along an `axis`."""
    a, name = as_fixed(a), function.__name__
    if (
        not isinstance(a, FixedArray)
        or "out" in options
        or (current_trace().vectorized and (axis != 0 or keepdims))
    ):
        refuse(f"takes a {name} of several statistics")
    if axis is None and len(a._shape) > 1:
        if keepdims:
            refuse("keeps the axes of a whole array")
        a = a.ravel()
    options = {key: real_value(value) for key, value in options.items()} | (
        {"keepdims": True} if keepdims else {}
    )
    axis = range(-len(a._shape), 0)[axis or 0]
    example = np.asarray(function(np.ones(a._shape, a._scalar_type), axis=axis, **options))
    if name in ("sum", "mean") and not options:  # these have slopes, and known rounding errors
        node = Step(
            "add",
            math.prod(a._shape),
            _summed,
            a._node,
            a._shape,
            axis,
            current_trace().n_trailing_axes,
        )
        node.is_exact = a._scalar_type is not np.float64
        total = number_or_array(
            node, example.shape, np.result_type(a._scalar_type, np.int64).type, a._keeps_axis
        )
        return total if name == "sum" else total / a._shape[axis]
    rule = "pick" if name in _PICKING or example.dtype.kind != "f" else "mix"
    return apply_to_batch(
        functools.partial(_quietly, function, axis=axis, **options),
        a,
        rule=rule,
        kind=example.dtype.type,
    )


def _quietly(function: Callable[..., Any], values: Floats, **options: Any) -> Any:
    with silenced():  # of slices that are all NaN
        return function(values, **options)


def matmul(a: Any, b: Any) -> Any:
    a, b = as_fixed(a), as_fixed(b)
    if current_trace().vectorized or not all(
        len(getattr(each, "_shape", ())) in (1, 2) for each in (a, b)
    ):
        refuse("multiplies such arrays")
    np.empty(a._shape) @ np.empty(b._shape)
    if len(b._shape) == 1:
        return along_axis(np.sum, a * b, -1)
    return apply_to_batch(np.matmul, a if a._shape[1:] else a[None], b)[... if a._shape[1:] else 0]


def _is_singular(matrices: Floats) -> Array:
    sizes = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    sizes = np.where(sizes > 0, sizes, 1.0)
    scaled = matrices / sizes[..., None] / sizes[..., None, :]
    is_finite = np.isfinite(scaled).all(axis=(-2, -1), keepdims=True)
    values = np.linalg.svd(np.where(is_finite, scaled, 0.0), compute_uv=False)
    return ~(values[..., 0] < _SINGULAR * values[..., -1])


def _or_identity(matrices: Floats, is_bad: Floats) -> Floats:
    return np.where(is_bad[..., None] > 0, np.eye(matrices.shape[-1]), matrices)


def linalg_twin(function: Callable[..., Array], inverts: bool = False) -> Callable[..., Any]:
    """A function of np.linalg, which would raise for a whole batch if one matrix were bad."""

    def twin(matrix: Any, *others: Any) -> Any:
        a, rest = as_fixed(matrix), list(map(as_fixed, others))
        if current_trace().vectorized or len(a._shape) != 2:
            raise TypeError
        if rest and len(rest[0]._shape) == 1:
            return twin(a, rest[0][:, None])[:, 0]
        is_bad = (
            apply_to_batch(_is_singular, a)
            if inverts
            else operate(np.logical_not, along_axis(np.all, operate(np.isfinite, a))) * 1.0
        )
        current_trace().add_hazard(is_bad._node > 0, "a resample's matrix is singular or undefined")
        return apply_to_batch(function, apply_to_batch(_or_identity, a, as_fixed([is_bad])), *rest)

    return twin
