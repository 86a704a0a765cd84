"""Twins of Python's own functions: the built-ins, `math`, `statistics` and `warnings`."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.numbers import (
    Number,
    as_python_int,
    choose_number,
    condition_of,
    guard_math_error,
    guard_overflow,
    node_of,
)
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Symbol, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import (
    arrays,
    reductions,
)
from fastboot._compiler.twins.reductions import as_rows
from fastboot._statistics.expression import Apply


def _len(value: Any) -> Any:
    if not arrays.is_line(value):
        return len(value)
    return refuse("takes the length of a batch") if current_trace().vectorized else value._count()


def _python_number(kind: type) -> Callable[[Any], Number]:
    def twin(value: Any) -> Number:
        node = node_of(value)
        if not isinstance(value, Number) or value._keeps_axis is not None:
            raise TypeError
        if kind is int:
            return as_python_int(
                operate(np.trunc, value) if issubclass(value._scalar_type, float) else value
            )
        return Number(condition_of(value) * 1.0 if kind is bool else node, kind)

    return twin


def _sum(values: Any, start: Any = 0) -> Any:
    if not arrays.is_line(values):
        return sum(values, start)
    if values._library != "numpy" and isinstance(values, Rows):  # these yield Python numbers
        _require_complete(values)
    total = reductions.total(as_rows(values))
    kind = float if values._library != "numpy" else total._scalar_type
    if values._library == "numpy" and isinstance(values, Rows):
        kind = type(0 + values._values.dtype.type(1))
        guard_overflow(total._node, kind)
    return start + Number(total._node, kind)


def _require_complete(rows: Rows) -> None:
    if np.isnan(rows._column().values).any():
        refuse("gives missing values to a built-in function")


def _extreme(name: str, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def twin(*values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Rows):
            _require_complete(values[0])
            found = getattr(as_rows(values[0]), name)()
            return found if values[0]._library == "numpy" else Number(found._node, float)

        def better(best: Any, other: Any) -> Any:
            if not isinstance(best, Number) and not isinstance(other, Number):
                return other if beats(other, best) else best
            if any(getattr(each, "_keeps_axis", None) is not None for each in (best, other)):
                raise TypeError
            return choose_number(beats(node_of(other), node_of(best)), other, best)

        return functools.reduce(better, values[0] if len(values) == 1 else values)

    return twin


def _math(ufunc: np.ufunc) -> Callable[..., Any]:
    def twin(*values: Any) -> Number:
        nodes = [_python_number(float)(e)._node if isinstance(e, Symbol) else e for e in values]
        if len(nodes) != ufunc.nin:
            raise TypeError
        node = Apply(ufunc, *nodes)
        if ufunc.__name__.startswith("is"):
            return Number(node * 1.0, bool)
        guard_math_error(node, nodes, "a function of `math`")
        return Number(node, float)

    return twin


def _rounding(ufunc: np.ufunc) -> Callable[[Any], Number]:
    return lambda value: as_python_int(operate(ufunc, _python_number(float)(value)))


def _of_floats(name: str, fewest: int = 1, **options: Any) -> Callable[[Any], Number]:
    """A function of `statistics`, which would keep the type of integers."""

    def twin(rows: Rows) -> Number:
        if rows._values.dtype != np.float64 or not np.isfinite(rows._column().values).all():
            refuse("gives `statistics` other values than finite floats")
        reductions.needs_rows(rows._column(), fewest, "`statistics`")
        return Number(reductions.numpy_reduction(name)(as_rows(rows), **options)._node, float)

    return twin


def example_of(value: Any) -> Any:
    """A real value of the type that a symbol stands for."""
    if isinstance(value, Drawn | Labelled):
        return value._values if isinstance(value, Drawn) else value._template
    if isinstance(value, Number | FixedArray) and value._keeps_axis is None:
        return (
            value._scalar_type(1)
            if isinstance(value, Number)
            else np.ones(value._shape, value._scalar_type)
        )
    return real_value(value)


def _hasattr(value: Any, name: str) -> bool:
    return hasattr(example_of(value), name)


def _ignoring(action: str, *arguments: Any, **options: Any) -> None:
    if action != "ignore":
        refuse("traps warnings")


_MATH = {"sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "tanh", "sin", "cos", "hypot"}
_MATH |= {"isnan", "isinf", "isfinite", "cbrt"}
_MATH |= {"tan", "sinh", "cosh", "exp2", "degrees", "radians"}
_RENAMED_MATH = {
    name: getattr(np, "arc" + name[1:])
    for name in ("asin", "acos", "atan", "atan2", "asinh", "atanh")
}
_RENAMED_MATH |= {"pow": np.power, "fabs": np.absolute, "erf": special.erf}

FUNCTIONS: dict[str, dict[str, Any]] = {
    "builtins": {
        "abs": operator.abs,
        "bool": _python_number(bool),
        "float": _python_number(float),
        "hasattr": _hasattr,
        "isinstance": lambda value, kinds: isinstance(example_of(value), real_value(kinds)),
        "round": round,
        "int": _python_number(int),
        "len": _len,
        "max": _extreme("max", operator.gt),
        "min": _extreme("min", operator.lt),
        "pow": operator.pow,
        "sum": _sum,
    },
    "math": {
        **{name: _math(getattr(np, name)) for name in _MATH},
        **{name: _math(ufunc) for name, ufunc in _RENAMED_MATH.items()},
        **{name: _rounding(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    },
    "statistics": {
        **dict.fromkeys(["fmean", "mean"], _of_floats("mean")),
        "median": _of_floats("median"),
        "pstdev": _of_floats("std"),
        "pvariance": _of_floats("var"),
        "stdev": _of_floats("std", 2, ddof=1),
        "variance": _of_floats("var", 2, ddof=1),
    },
    "warnings": {
        "catch_warnings": contextlib.nullcontext,
        "filterwarnings": _ignoring,
        "simplefilter": _ignoring,
    },
}
