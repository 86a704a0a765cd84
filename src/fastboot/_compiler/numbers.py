"""The symbol for one number a resample, and the arithmetic that arrays of them share."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from fastboot._compiler.paths import trace
from fastboot._compiler.rounding import near_a_step, too_close_to_call
from fastboot._compiler.symbolic import COMPARISONS, Symbol, as_ufunc, operate, refuse
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, where
from fastboot._statistics.gradient import PARTIALS

PYTHON_TYPES = (bool, int, float)
REAL_TYPES = (*PYTHON_TYPES, np.bool_, np.integer, np.floating)
_LOGICAL = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_TESTS = {np.isnan, np.isinf, np.isfinite, *_LOGICAL, *COMPARISONS}
# Functions with jumps, which rounding error could decide; those lie at whole numbers less this.
_STEPS: dict[Any, float] = dict.fromkeys([np.floor, np.ceil, np.trunc, np.sign], 0.0)
_STEPS |= {np.floor_divide: 0.0, np.remainder: 0.0, np.rint: 0.5}
_MAY_WRAP = {np.add, np.subtract, np.multiply, np.power, np.square, np.negative, np.absolute}
_CONTINUOUS = {*PARTIALS, np.sin, np.cos, np.arctan, np.hypot, np.cbrt, np.fmin, np.fmax}
_CONTINUOUS |= {np.tan, np.arcsin, np.arccos, np.arctan2, np.sinh, np.cosh, np.arcsinh, np.exp2}
_CONTINUOUS |= {np.degrees, np.radians, special.erf, special.xlogy, special.entr, special.gammaln}
_CONTINUOUS |= {special.expit, special.logit, special.ndtr, special.ndtri}


class Number(Symbol):
    """`kind` is the type that the real number would have, which decides how it can fail.

    In a vectorized function, `kept` says whether it has the reduced axis still.
    """

    _noun = "a statistic of the resample"
    _rank = 1
    _counted: Any = None  # the rows, if it is their number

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
        return cls(*elementwise(function, operands), kept_of(operands))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return whole(operate(np.rint, self))
        scale = 10.0**digits
        trace().hazard(abs(self._node * scale % 1 - 0.5) < 1e-9, "rounding error decides a digit")
        return Number(np.rint(self._node * scale) / scale, self._kind, self._kept)

    def __bool__(self) -> bool:
        if trace().vectorized and self._kept is not None:
            refuse("branches on a batch of resamples")
        return trace().branch(condition_of(self))

    def _attribute(self, name: str) -> Any:
        if name in ("ndim", "shape") and self._kept is None and self._kind not in PYTHON_TYPES:
            return getattr(np.float64(0), name)
        if name == "item" and not trace().vectorized:
            return lambda: Number(self._node, type(np.array(self._kind(1)).item()))
        return super()._attribute(name)


def elementwise(
    function: Callable[..., Any],
    operands: Sequence[Any],
    anywhere: Callable[[Any], Any] = lambda test: test,
) -> tuple[Scalar, type]:
    """The node and type of a function's value. `anywhere` makes one hazard of an array's."""
    ufunc, nodes = as_ufunc(function), list(map(node_of, operands))
    if ufunc not in _CONTINUOUS and ufunc not in _TESTS and ufunc not in _STEPS:
        refuse(f"applies {function.__name__} to {Number._noun}")
    kind = type(function(*[e._kind(1) if isinstance(e, Symbol) else e for e in operands]))
    if (ufunc in _TESTS) != (kind in (bool, np.bool_)) or not issubclass(kind, REAL_TYPES):
        refuse(f"applies {function.__name__} to unexpected types")
    node: Scalar = Apply(ufunc, *nodes)
    close = None
    if ufunc in _TESTS:
        node = node * 1.0
    if ufunc in COMPARISONS or ufunc is np.sign:
        close = too_close_to_call(*[*nodes, 0.0][:2])
    elif ufunc in _STEPS:
        close = near_a_step(nodes[0] if ufunc.nin == 1 else Apply(np.divide, *nodes), _STEPS[ufunc])
    if close is not None:
        trace().hazard(anywhere(close), "rounding error decides a comparison in a resample")
    divides = ufunc in (np.floor_divide, np.remainder) or (kind is float and ufunc is np.divide)
    if divides and isinstance(nodes[1], Scalar):
        trace().hazard(anywhere(nodes[1] == 0), "a resample divides a Python number by zero")
    elif kind in (int, float) and ufunc is np.power:
        must_stay_finite(node, nodes, "a power of a Python number")
    if ufunc in _MAY_WRAP:
        must_fit(node, kind, anywhere)
    return node, kind


def whole(value: Number) -> Number:
    """As Python's integer, of a number that is whole already."""
    trace().hazard(~np.isfinite(value._node), "a resample turns NaN into an integer")
    if value._kept is not None:
        refuse("turns a batch into one number")
    return Number(value._node, int)


def _in_place(function: Callable[..., Any]) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if self._kept is not None:  # the real one is an array, which other names may share
            refuse("changes a statistic of the batch in place")
        return operate(function, self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Number, f"__i{_name}__", _in_place(getattr(operator, _name)))


def node_of(value: Any) -> Any:
    if hasattr(value, "_kind"):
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
    return Number(node, kind, kept_of([if_true, if_false, *shaped_like]))


def must_fit(node: Scalar, kind: type, anywhere: Callable[[Any], Any] = lambda test: test) -> None:
    if issubclass(kind, np.integer):
        limits = np.iinfo(kind)
        low, high = max(limits.min, -(2**53)), min(limits.max, 2**53)
        trace().hazard(
            anywhere((node < low) | (node > high)), f"a resample leaves the range of {limits.dtype}"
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


def kept_of(operands: Sequence[Any]) -> bool | None:
    shapes = {getattr(each, "_kept", None) for each in operands} - {None}
    if len(shapes) > 1:
        refuse("mixes statistics with and without `keepdims`")
    return shapes.pop() if shapes else None
