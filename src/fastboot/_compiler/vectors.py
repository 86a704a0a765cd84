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

from fastboot._compiler.constants import is_constant, real
from fastboot._compiler.numbers import REAL_TYPES, Number, elementwise, kept_of, node_of
from fastboot._compiler.paths import trace
from fastboot._compiler.symbolic import Symbol, as_ufunc, operate, refuse
from fastboot._statistics.expression import Apply, Scalar, stacked
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats
from fastboot._warn import silenced

Shape = tuple[int, ...]
_SINGULAR = 1e8  # beyond this condition number, the real function decides


class Vector(Symbol):
    """`lacking` says when the real array would be short of an entry, which here is NaN or 0."""

    _noun = "an array of statistics"
    _rank = 3

    def __init__(
        self,
        node: Any,
        shape: Shape,
        kind: type = np.float64,
        kept: bool | None = None,
        lacking: Scalar | None = None,
    ) -> None:
        self._whole, self._shape, self._kind, self._kept = node, shape, kind, kept
        self._lacking, self._is_shared = lacking, False
        if kind not in (np.float64, np.int64, np.bool_):
            refuse(f"computes in {kind.__name__}")
        if isinstance(node, Scalar):
            node.size = max(node.size, math.prod(shape))
            node.cost = max(node.cost, 0.5 * node.size)

    @property
    def _node(self) -> Any:
        if self._lacking is not None:
            trace().hazard(self._lacking, "a resample lacks an entry of an array")
        return self._whole

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        operands = [e if isinstance(e, (Number, *REAL_TYPES)) else vector(e) for e in operands]
        if as_ufunc(function) is np.matmul:
            return matmul(*operands)
        shapes = [each._shape for each in operands if isinstance(each, Vector)]
        if trace().vectorized and (
            len(set(shapes)) > 1 or len({e._kept for e in operands if isinstance(e, Vector)}) > 1
        ):
            refuse("broadcasts arrays of a batch")
        shape = np.broadcast_shapes(*shapes)
        node, kind = elementwise(function, operands, lambda test: anywhere(test, len(shape)))
        return Vector(node, shape, kind, kept_of(operands))

    def __getitem__(self, key: Any) -> Any:
        if trace().vectorized and not isinstance(key, int):
            refuse("indexes a batch of statistics")
        if not is_constant(key):
            return self._dense()[key]
        node, places = self._node, key if type(key) is tuple else (key,)
        if len(places) == len(self._shape) and all(type(each) is int for each in places):
            np.empty(self._shape)[key]
            for place in places:  # an entry that was stacked is needed by itself
                node = node.arguments[place] if getattr(node, "function", None) is stacked else None
            if isinstance(node, Scalar):
                return Number(node, self._kind, self._kept)
        return moved(lambda positions: positions[real(key)], self)

    def _dense(self) -> Any:
        from fastboot._compiler.sequences import of_vector  # which builds on this module

        return of_vector(self)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def _attribute(self, name: str) -> Any:
        if trace().vectorized and name not in ("sum", "mean", "min", "max"):
            return super()._attribute(name)
        if name in ("shape", "ndim", "size"):
            self._node  # noqa: B018 - reading it notes the hazard
            return getattr(np.empty(self._shape, dtype=bool), name)
        if name == "T":
            return moved(np.transpose, self)
        if name in ("ravel", "flatten", "reshape", "transpose", "squeeze", "diagonal", "item"):
            return lambda *a: moved(lambda e: getattr(e, name)(*real(a)), self)
        if name in ALONG:
            return functools.partial(along, getattr(np, name), self)
        methods = {
            "astype": lambda dtype: (
                self * 1.0 if np.dtype(real(dtype)) == float else refuse("casts statistics")
            ),
            "copy": lambda: Vector(self._node, self._shape, self._kind),
            "dot": functools.partial(matmul, self),
            "tolist": lambda: [each.tolist() if self._shape[1:] else each.item() for each in self],
            "trace": lambda: self.diagonal().sum(),
        }
        return methods[name] if name in methods else super()._attribute(name)


def _in_place(function: Callable[..., Any]) -> Callable[[Vector, Any], Vector]:
    def method(self: Vector, other: Any) -> Vector:
        new = operate(function, self, other)
        if self._is_shared or (new._shape, new._kind) != (self._shape, self._kind):
            refuse("changes an array in place that another may share")
        self._whole, self._lacking = new._node, None
        return self

    return method


for _name in ("add", "sub", "mul", "truediv"):
    setattr(Vector, f"__i{_name}__", _in_place(getattr(operator, _name)))


def shaped(node: Any, shape: Shape, kind: type = np.float64, kept: bool | None = None) -> Any:
    return Vector(node, shape, kind, kept) if shape else Number(node, kind, kept)


def vector(value: Any) -> Any:
    """What np.array would make of numbers, constants, arrays and lists of them."""
    if isinstance(value, (Vector, Number, *REAL_TYPES)):
        return value
    if is_constant(value):
        array = np.asarray(real(value))
        if array.dtype.kind not in "bif" or getattr(value, "_library", "numpy") != "numpy":
            refuse("combines statistics with labelled values or text from outside")
        node = array.astype(np.float64).reshape(array.shape + (1,) * trace().n_last_axes)
        if array.ndim:
            return Vector(node, array.shape, np.result_type(array, False).type)
        return array[()]
    if not isinstance(value, list | tuple):
        if not hasattr(value, "_fixed"):
            refuse(f"uses {getattr(value, '_noun', type(value).__name__)} as a number")
        return value._fixed()
    parts = list(map(vector, value))
    (shape,) = {getattr(each, "_shape", ()) for each in parts}
    kind = np.result_type(*(getattr(each, "_kind", type(each)) for each in parts)).type
    nodes = list(map(node_of, parts))
    if trace().n_last_axes > 1:  # a size has no lanes
        nodes[0] = nodes[0] + np.zeros((1,) * trace().n_last_axes)
    return Vector(Apply(stacked, *nodes), (len(parts), *shape), kind, kept_of(parts))


def anywhere(test: Any, n_axes: int) -> Any:
    return Step("pick", 1, _any, test, trace().n_last_axes) if n_axes else test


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


def positions_of(a: Vector) -> Array:
    return np.arange(1, math.prod(a._shape) + 1).reshape(a._shape)


def gathered(a: Vector, positions: Array, fill: float = 0.0) -> Any:
    is_filled = fill != 0 and not positions.all()
    node = Step(
        "pick" if is_filled else "move",
        0,
        _gathered,
        a._node,
        a._shape,
        positions,
        trace().n_last_axes,
        fill,
    )
    return shaped(node, positions.shape, np.float64 if is_filled else a._kind, a._kept)


def moved(function: Callable[[Array], Any], a: Vector) -> Any:
    found = gathered(a, np.asarray(function(positions_of(a))))
    a._is_shared = found._is_shared = True  # the real one may be a view
    return found


def joined(
    function: Callable[..., Array], parts: Sequence[Any], *arguments: Any, **options: Any
) -> Any:
    """np.concatenate, or one of its kin."""
    parts = [each if isinstance(each, Vector) else vector([each]) for each in map(vector, parts)]
    ends = np.cumsum([0, *(math.prod(each._shape) for each in parts)])
    shapes = tuple(each._shape for each in parts)
    node = Step(
        "pick", ends[-1], _flattened, shapes, trace().n_last_axes, *(e._node for e in parts)
    )
    whole = Vector(node, (int(ends[-1]),), np.result_type(*(each._kind for each in parts)).type)
    places = [start + positions_of(each) for start, each in zip(ends, parts, strict=False)]
    return gathered(whole, function(places, *real(arguments), **options))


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


def batched(
    function: Callable[..., Array], *parts: Vector, rule: str = "mix", kind: type = np.float64
) -> Any:
    """`function` takes arrays with any leading axes."""
    shapes, n_last = tuple(each._shape for each in parts), trace().n_last_axes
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
    return shaped(step, shape, kind, parts[0]._kept)


def _summed(values: Floats, shape: Shape, axis: int, n_last: int) -> Floats:
    return _batched(functools.partial(np.sum, axis=axis), [shape], n_last, values)


_PICKING = {"min", "max", "amin", "amax", "nanmin", "nanmax", "sort", "any", "all", "count_nonzero"}
ALONG = {*_PICKING, "sum", "mean", "var", "std", "prod", "cumsum", "cumprod"}


def along(
    function: Callable[..., Any],
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """Any function of NumPy's kind that works along an `axis`."""
    a, name = vector(a), function.__name__
    if (
        not isinstance(a, Vector)
        or "out" in options
        or (trace().vectorized and (axis != 0 or keepdims))
    ):
        refuse(f"takes a {name} of several statistics")
    if axis is None and len(a._shape) > 1:
        if keepdims:
            refuse("keeps the axes of a whole array")
        a = a.ravel()
    options = {key: real(value) for key, value in options.items()} | (
        {"keepdims": True} if keepdims else {}
    )
    axis = range(-len(a._shape), 0)[axis or 0]
    example = np.asarray(function(np.ones(a._shape, a._kind), axis=axis, **options))
    if name in ("sum", "mean") and not options:  # these have slopes, and known rounding errors
        node = Step(
            "add", math.prod(a._shape), _summed, a._node, a._shape, axis, trace().n_last_axes
        )
        node.is_exact = a._kind is not np.float64
        total = shaped(node, example.shape, np.result_type(a._kind, np.int64).type, a._kept)
        return total if name == "sum" else total / a._shape[axis]
    rule = "pick" if name in _PICKING or example.dtype.kind != "f" else "mix"
    return batched(
        functools.partial(_quietly, function, axis=axis, **options),
        a,
        rule=rule,
        kind=example.dtype.type,
    )


def _quietly(function: Callable[..., Any], values: Floats, **options: Any) -> Any:
    with silenced():  # of slices that are all NaN
        return function(values, **options)


def matmul(a: Any, b: Any) -> Any:
    a, b = vector(a), vector(b)
    if trace().vectorized or not all(len(getattr(each, "_shape", ())) in (1, 2) for each in (a, b)):
        refuse("multiplies such arrays")
    np.empty(a._shape) @ np.empty(b._shape)
    if len(b._shape) == 1:
        return along(np.sum, a * b, -1)
    return batched(np.matmul, a if a._shape[1:] else a[None], b)[... if a._shape[1:] else 0]


def _is_singular(matrices: Floats) -> Array:
    sizes = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    sizes = np.where(sizes > 0, sizes, 1.0)
    scaled = matrices / sizes[..., None] / sizes[..., None, :]
    is_finite = np.isfinite(scaled).all(axis=(-2, -1), keepdims=True)
    values = np.linalg.svd(np.where(is_finite, scaled, 0.0), compute_uv=False)
    return ~(values[..., 0] < _SINGULAR * values[..., -1])


def _or_identity(matrices: Floats, is_bad: Floats) -> Floats:
    return np.where(is_bad[..., None] > 0, np.eye(matrices.shape[-1]), matrices)


def of_matrix(function: Callable[..., Array], inverts: bool = False) -> Callable[..., Any]:
    """A function of np.linalg, which would raise for a whole batch if one matrix were bad."""

    def twin(matrix: Any, *others: Any) -> Any:
        a, rest = vector(matrix), list(map(vector, others))
        if trace().vectorized or len(a._shape) != 2:
            raise TypeError
        if rest and len(rest[0]._shape) == 1:
            return twin(a, rest[0][:, None])[:, 0]
        is_bad = (
            batched(_is_singular, a)
            if inverts
            else operate(np.logical_not, along(np.all, operate(np.isfinite, a))) * 1.0
        )
        trace().hazard(is_bad._node > 0, "a resample's matrix is singular or undefined")
        return batched(function, batched(_or_identity, a, vector([is_bad])), *rest)

    return twin
