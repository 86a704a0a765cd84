"""Symbols for one number a resample, and for small arrays of them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from fastboot._compiler.paths import trace
from fastboot._compiler.rounding import too_close_to_call
from fastboot._compiler.symbolic import COMPARISONS, Symbol, as_ufunc, operate, refuse
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, where
from fastboot._statistics.gradient import PARTIALS
from fastboot._typing import Array

PYTHON_TYPES = (bool, int, float)
REAL_TYPES = (*PYTHON_TYPES, np.bool_, np.integer, np.floating)
_LOGICAL = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_TESTS = {np.isnan, np.isinf, np.isfinite, *_LOGICAL, *COMPARISONS}
# Functions with jumps are left out, since rounding error would decide them.
_CONTINUOUS = {*PARTIALS, np.sin, np.cos, np.arctan, np.hypot, np.cbrt, np.fmin, np.fmax}
_CONTINUOUS |= {np.tan, np.arcsin, np.arccos, np.arctan2, np.sinh, np.cosh, np.arcsinh, np.exp2}
_CONTINUOUS |= {
    np.degrees,
    np.radians,
    special.erf,
    special.expit,
    special.logit,
    special.ndtr,
    special.ndtri,
}


class Number(Symbol):
    """`kind` is the type that the real number would have, which decides how it can fail.

    In a vectorized function, `kept` says whether it has the reduced axis still.
    """

    _noun = "a statistic of the resample"
    _rank = 1

    def __init__(
        self,
        node: Scalar,
        kind: type = np.float64,
        kept: bool | None = None,
        mean_of: Column | None = None,
    ) -> None:
        self._node, self._kind, self._kept, self._mean_of = node, kind, kept, mean_of
        if issubclass(kind, np.floating) and kind is not np.float64:
            refuse(f"computes in {kind.__name__}")

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Number":
        ufunc = as_ufunc(function)
        nodes = [node_of(each) for each in operands]
        if ufunc not in _CONTINUOUS and ufunc not in _TESTS:
            refuse(f"applies {function.__name__} to {cls._noun}")
        kind = type(function(*(e._kind(1) if isinstance(e, Number) else e for e in operands)))
        if (ufunc in _TESTS) != (kind in (bool, np.bool_)) or not issubclass(kind, REAL_TYPES):
            refuse(f"applies {function.__name__} to unexpected types")
        node: Scalar = Apply(ufunc, *nodes)
        if ufunc in _TESTS:
            node = node * 1.0
        if ufunc in COMPARISONS:
            _beware_of_rounding(*nodes)
        elif kind is float and ufunc is np.divide and isinstance(nodes[1], Scalar):
            trace().hazard(nodes[1] == 0, "a resample divides a Python number by zero")
        elif kind in (int, float) and ufunc is np.power:
            must_stay_finite(node, nodes, "a power of a Python number")
        if ufunc in (
            np.add,
            np.subtract,
            np.multiply,
            np.power,
            np.square,
            np.negative,
            np.absolute,
        ):
            must_fit(node, kind)
        return cls(node, kind, _shape_of(operands))

    def __bool__(self) -> bool:
        if trace().vectorized and self._kept is not None:
            refuse("branches on a batch of resamples")
        return trace().branch(condition_of(self))

    def _attribute(self, name: str) -> Any:
        if name == "item" and not trace().vectorized:
            return lambda: Number(self._node, type(np.array(self._kind(1)).item()))
        return super()._attribute(name)


def _in_place(function: Callable[..., Any]) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if self._kept is not None:  # the real one is an array, which other names may share
            refuse("changes a statistic of the batch in place")
        return operate(function, self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Number, f"__i{_name}__", _in_place(getattr(operator, _name)))


def node_of(value: Any) -> Any:
    if isinstance(value, Number):
        return value._node
    if not isinstance(value, REAL_TYPES):
        refuse(f"uses {getattr(value, '_noun', type(value).__name__)} as a number")
    return float(value)


def condition_of(value: Number) -> Scalar:
    if value._kind not in (bool, np.bool_):
        _beware_of_rounding(value._node, 0.0)
    return value._node != 0


def choose(condition: Scalar, if_true: Any, if_false: Any, *shaped_like: Any) -> Number:
    """Its real type depends on the choice, so take the one that can fail in more ways."""
    kinds = {e._kind if isinstance(e, Number) else type(e) for e in (if_true, if_false)}
    if len(kinds) > 1 and not kinds <= {int, float, np.int64, np.float64}:
        refuse("chooses between numbers of different types")
    kind = kinds.pop() if len(kinds) == 1 else float if kinds & {int, float} else np.float64
    node = where(condition, node_of(if_true), node_of(if_false))
    return Number(node, kind, _shape_of([if_true, if_false, *shaped_like]))


def must_fit(node: Scalar, kind: type) -> None:
    if issubclass(kind, np.integer):
        limits = np.iinfo(kind)
        low, high = max(limits.min, -(2**53)), min(limits.max, 2**53)
        trace().hazard(
            (node < low) | (node > high), f"a resample leaves the range of {limits.dtype}"
        )


def must_stay_finite(node: Scalar, inputs: Sequence[Any], what: str) -> None:
    """Where NumPy gives NaN or infinity, Python raises."""
    failed = ~np.isfinite(node)
    for each in inputs:
        failed = failed & (each == each)
    trace().hazard(failed, f"a resample makes {what} fail")


def _beware_of_rounding(a: Any, b: Any) -> None:
    close = too_close_to_call(a, b)
    if close is not None:
        trace().hazard(close, "rounding error decides a comparison in a resample")


def _shape_of(operands: Sequence[Any]) -> bool | None:
    shapes = {each._kept for each in operands if isinstance(each, Number)} - {None}
    if len(shapes) > 1:
        refuse("mixes statistics with and without `keepdims`")
    return shapes.pop() if shapes else None


class Vector(Symbol):
    """An array of numbers and constants, of a fixed shape."""

    _noun = "an array of statistics"
    _rank = 3

    def __init__(self, items: Array) -> None:
        self._items = items

    @classmethod
    def _of(cls, nested: Any) -> Any:
        """What np.array would make: every item takes the common type."""
        items = items_of(nested)
        kinds = [e._kind if isinstance(e, Number) else type(e) for e in items.flat]
        kind = np.result_type(*kinds).type
        for index, item in np.ndenumerate(items):
            is_number = isinstance(item, Number)
            items[index] = Number(item._node, kind, item._kept) if is_number else kind(item)
        return cls(items) if items.ndim else items[()]

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if as_ufunc(function) is np.matmul or trace().vectorized:
            return super()._operate(function, operands)
        arrays = np.broadcast_arrays(*map(items_of, operands))
        items = np.empty(arrays[0].shape, dtype=object)
        for index in np.ndindex(items.shape):
            items[index] = operate(function, *(array[index] for array in arrays))
        return cls(items)

    def __getitem__(self, key: Any) -> Any:
        if trace().vectorized and not isinstance(key, int):
            refuse("indexes a batch of statistics")
        found = self._items[key]
        return Vector(found) if isinstance(found, np.ndarray) else found

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self._items)


def items_of(nested: Any) -> Array:
    """A new array of objects from numbers, constants, vectors and lists of them."""
    if isinstance(nested, Vector):
        return nested._items.copy()
    if isinstance(nested, list | tuple):
        return np.stack([items_of(each) for each in nested])
    node_of(nested)
    single = np.empty((), dtype=object)
    single[()] = nested
    return single
