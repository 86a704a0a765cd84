"""The symbol for one number a resample, and the arithmetic that arrays of them share."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from fastboot._compiler.rounding import near_a_step, too_close_to_call
from fastboot._compiler.symbolic import COMPARISONS, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, where
from fastboot._statistics.gradient import PARTIALS

PYTHON_NUMBER_TYPES = (bool, int, float)
NUMBER_TYPES = (*PYTHON_NUMBER_TYPES, np.bool_, np.integer, np.floating)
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

    In a vectorized function, `keeps_axis` says whether it has the reduced axis still.
    """

    _description = "a statistic of the resample"
    _priority = 1
    _counted_rows: Any = None  # the rows, if it is their number

    def __init__(
        self,
        node: Scalar,
        kind: type = np.float64,
        keeps_axis: bool | None = None,
        mean_of: Column | None = None,
    ) -> None:
        self._node, self._scalar_type, self._keeps_axis, self._mean_of = (
            node,
            kind,
            keeps_axis,
            mean_of,
        )
        if issubclass(kind, np.floating) and kind is not np.float64:
            refuse(f"computes in {kind.__name__}")

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Number":
        return cls(*elementwise_node(function, operands), common_keeps_axis(operands))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return as_python_int(operate(np.rint, self))
        scale = 10.0**digits
        current_trace().add_hazard(
            abs(self._node * scale % 1 - 0.5) < 1e-9, "rounding error decides a digit"
        )
        return Number(np.rint(self._node * scale) / scale, self._scalar_type, self._keeps_axis)

    def __bool__(self) -> bool:
        if current_trace().vectorized and self._keeps_axis is not None:
            refuse("branches on a batch of resamples")
        return current_trace().branch(condition_of(self))

    def _attribute(self, name: str) -> Any:
        if (
            name in ("ndim", "shape")
            and self._keeps_axis is None
            and self._scalar_type not in PYTHON_NUMBER_TYPES
        ):
            return getattr(np.float64(0), name)
        if name == "item" and not current_trace().vectorized:
            return lambda: Number(self._node, type(np.array(self._scalar_type(1)).item()))
        return super()._attribute(name)


def elementwise_node(
    function: Callable[..., Any],
    operands: Sequence[Any],
    anywhere: Callable[[Any], Any] = lambda test: test,
) -> tuple[Scalar, type]:
    """The node and type of a function's value. `anywhere` makes one hazard of an array's."""
    ufunc, nodes = as_ufunc(function), list(map(node_of, operands))
    if ufunc not in _CONTINUOUS and ufunc not in _TESTS and ufunc not in _STEPS:
        refuse(f"applies {function.__name__} to {Number._description}")
    kind = type(function(*[e._scalar_type(1) if isinstance(e, Symbol) else e for e in operands]))
    if (ufunc in _TESTS) != (kind in (bool, np.bool_)) or not issubclass(kind, NUMBER_TYPES):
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
        current_trace().add_hazard(
            anywhere(close), "rounding error decides a comparison in a resample"
        )
    divides = ufunc in (np.floor_divide, np.remainder) or (kind is float and ufunc is np.divide)
    if divides and isinstance(nodes[1], Scalar):
        current_trace().add_hazard(
            anywhere(nodes[1] == 0), "a resample divides a Python number by zero"
        )
    elif kind in (int, float) and ufunc is np.power:
        guard_math_error(node, nodes, "a power of a Python number")
    if ufunc in _MAY_WRAP:
        guard_overflow(node, kind, anywhere)
    return node, kind


def as_python_int(value: Number) -> Number:
    """As Python's integer, of a number that is whole already."""
    current_trace().add_hazard(~np.isfinite(value._node), "a resample turns NaN into an integer")
    if value._keeps_axis is not None:
        refuse("turns a batch into one number")
    return Number(value._node, int)


def _in_place(function: Callable[..., Any]) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if self._keeps_axis is not None:  # the real one is an array, which other names may share
            refuse("changes a statistic of the batch in place")
        return operate(function, self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Number, f"__i{_name}__", _in_place(getattr(operator, _name)))


def node_of(value: Any) -> Any:
    if hasattr(value, "_scalar_type"):
        return value._node
    if not isinstance(value, NUMBER_TYPES):
        refuse(f"uses {getattr(value, '_description', type(value).__name__)} as a number")
    return float(value)


def condition_of(value: Number) -> Scalar:
    if value._scalar_type not in (bool, np.bool_):
        _beware_of_rounding(value._node, 0.0)
    return value._node != 0


def choose_number(condition: Scalar, if_true: Any, if_false: Any, *shaped_like: Any) -> Number:
    """Its real type depends on the choice, so take the one that can fail in more ways."""
    kinds = {e._scalar_type if isinstance(e, Number) else type(e) for e in (if_true, if_false)}
    if len(kinds) > 1 and not kinds <= {int, float, np.int64, np.float64}:
        refuse("chooses between numbers of different types")
    kind = kinds.pop() if len(kinds) == 1 else float if kinds & {int, float} else np.float64
    node = where(condition, node_of(if_true), node_of(if_false))
    return Number(node, kind, common_keeps_axis([if_true, if_false, *shaped_like]))


def guard_overflow(
    node: Scalar, kind: type, anywhere: Callable[[Any], Any] = lambda test: test
) -> None:
    if issubclass(kind, np.integer):
        limits = np.iinfo(kind)
        low, high = max(limits.min, -(2**53)), min(limits.max, 2**53)
        current_trace().add_hazard(
            anywhere((node < low) | (node > high)), f"a resample leaves the range of {limits.dtype}"
        )


def guard_math_error(node: Scalar, inputs: Sequence[Any], what: str) -> None:
    """Where NumPy gives NaN or infinity, Python raises."""
    failed = ~np.isfinite(node)
    for each in inputs:
        failed = failed & (each == each)
    current_trace().add_hazard(failed, f"a resample makes {what} fail")


def _beware_of_rounding(a: Any, b: Any) -> None:
    close = too_close_to_call(a, b)
    if close is not None:
        current_trace().add_hazard(close, "rounding error decides a comparison in a resample")


def common_keeps_axis(operands: Sequence[Any]) -> bool | None:
    shapes = {getattr(each, "_keeps_axis", None) for each in operands} - {None}
    if len(shapes) > 1:
        refuse("mixes statistics with and without `keepdims`")
    return shapes.pop() if shapes else None
