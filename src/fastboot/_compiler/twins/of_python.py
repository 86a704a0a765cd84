"""Twins of Python's own functions: the built-ins, `math`, `statistics` and `warnings`."""

import contextlib
import functools
import operator
from collections.abc import Callable

import numpy as np
from scipy import special

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import Drawn, is_nullable
from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.numbers import (
    Number,
    as_python_int,
    choose_number,
    condition_of,
    guard_math_error,
    guard_overflow,
    is_narrow_integer,
    node_of,
)
from fastboot._compiler.pairs import Pairs
from fastboot._compiler.reasons import describe
from fastboot._compiler.row_lists import RowList
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import reductions
from fastboot._compiler.twins.operands import (
    as_rows,
    guard_too_few_rows,
    has_varying_length,
    require_rows,
)
from fastboot._statistics.expression import Apply


def _len(value: Traced) -> Traced:
    """The twin of `len`, which for drawn rows is a statistic."""
    if not has_varying_length(value):
        return len(value)
    if current_trace().vectorized:
        refuse("takes the length of a batch")
    return value._count()


def _conversion_to(python_type: type) -> Callable[[Traced], Number]:
    """Make the twin of `bool`, `int` or `float`, for a single statistic."""

    def twin(value: Traced) -> Number:
        node = node_of(value)
        if not isinstance(value, Number):
            refuse(f"turns {describe(value)} into one number")
        if value._keeps_axis is not None:
            refuse("turns a batch into one number")
        if python_type is int:
            is_float = issubclass(value._scalar_type, float)
            return as_python_int(operate(np.trunc, value) if is_float else value)
        if python_type is bool:
            return Number(condition_of(value) * 1.0, bool)
        return Number(node, python_type)

    return twin


_float = _conversion_to(float)


def _sum(values: Traced, start: Traced = 0) -> Traced:
    """The twin of the built-in `sum`, which adds an array's values in their own dtype."""
    if not has_varying_length(values):
        return sum(values, start)
    if isinstance(values, RowList):
        rows, scalar_type = _numbers_in(values)
        scalar_type = type(0 + scalar_type(1))
        total = rows.sum()
        guard_overflow(total._node, scalar_type)
        return start + Number(total._node, scalar_type)
    if isinstance(values, Table | LazyTable | Pairs):
        refuse(f"loops over {describe(values)}")
    is_series = values._library != "numpy"  # which yields Python's numbers
    if is_series and isinstance(values, Rows):
        _require_plain_numbers(values)
    total = reductions.total(as_rows(values))
    scalar_type = float if is_series else total._scalar_type
    if not is_series and isinstance(values, Rows):
        scalar_type = type(0 + values._values.dtype.type(1))
        guard_overflow(total._node, scalar_type)
    return start + Number(total._node, scalar_type)


def _numbers_in(values: RowList) -> tuple[Rows, type]:
    """Return a list's numbers as rows, and their type, which is Python's if they differ."""
    rows, types = require_rows(values._as_rows()), set(map(type, values._items))
    if len(types) == 1:
        return rows, types.pop()
    if not types <= {bool, int, float, np.int64, np.float64}:
        refuse("gives values of different types to a built-in function")
    return rows, float if rows._values.dtype.kind == "f" else int


def _require_plain_numbers(rows: Rows) -> None:
    """Refuse rows that have missing values, or that yield narrow integers from a Series."""
    if (
        rows._library == "pandas"
        and is_nullable(rows._values)
        and is_narrow_integer(rows._value_type())
    ):
        refuse(f"gives a Series of {rows._values.dtype} to a built-in function")
    if np.isnan(rows._column().values).any():
        refuse("gives missing values to a built-in function")


def _min_or_max(name: str, beats: Function) -> Function:
    """Make the twin of `min` or `max`. A later value replaces the best so far if it `beats` it."""

    def better_of(best: Traced, other: Traced) -> Traced:
        if not isinstance(best, Number) and not isinstance(other, Number):
            return other if beats(other, best) else best
        if any(getattr(value, "_keeps_axis", None) is not None for value in (best, other)):
            refuse(f"takes Python's {name} of a batch")
        return choose_number(beats(node_of(other), node_of(best)), other, best)

    def twin(*arguments: Traced) -> Traced:
        values = arguments[0] if len(arguments) == 1 else arguments
        if isinstance(values, RowList):
            rows, scalar_type = _numbers_in(values)
            _require_plain_numbers(rows)
            return Number(getattr(rows, name)()._node, scalar_type)
        if not isinstance(values, Rows):
            return functools.reduce(better_of, values)
        _require_plain_numbers(values)
        extreme = getattr(as_rows(values), name)()
        return extreme if values._library == "numpy" else Number(extreme._node, float)

    return twin


def _math_function(ufunc: np.ufunc) -> Function:
    """Make the twin of a function in `math`, which raises where its ufunc gives NaN or infinity."""

    def twin(*values: Traced) -> Number:
        nodes = [_float(value)._node if isinstance(value, Symbol) else value for value in values]
        if len(nodes) != ufunc.nin:
            refuse(f"passes {len(nodes)} arguments to a step that is compiled for {ufunc.nin}")
        node = Apply(ufunc, *nodes)
        if ufunc in (np.isnan, np.isinf, np.isfinite):
            return Number(node * 1.0, bool)
        guard_math_error(node, nodes, "a function of `math`")
        return Number(node, float)

    return twin


def _rounding_function(ufunc: np.ufunc) -> Callable[[Traced], Number]:
    """Make the twin of `math.floor`, `ceil` or `trunc`, which return Python's `int`."""
    return lambda value: as_python_int(operate(ufunc, _float(value)))


def _statistics_function(name: str, min_rows: int = 1, **options: int) -> Callable[[Rows], Number]:
    """Make the twin of a function in `statistics`, from NumPy's reduction of this name.

    It takes only floats, since the real one would keep the type of integers.
    """

    def twin(rows: Rows) -> Number:
        if rows._values.dtype != np.float64 or not np.isfinite(rows._column().values).all():
            refuse("gives `statistics` other values than finite floats")
        guard_too_few_rows(rows._column(), min_rows, "`statistics`")
        return Number(reductions.numpy_reduction(name)(as_rows(rows), **options)._node, float)

    return twin


def example_of(value: Traced) -> Traced:
    """Return a real value of the type that a symbol stands for, for tests such as `isinstance`."""
    if isinstance(value, Drawn):
        return value._values
    if isinstance(value, Labelled):
        return value._template
    if isinstance(value, Number) and value._keeps_axis is None:
        return value._scalar_type(1)
    if isinstance(value, FixedArray) and value._keeps_axis is None:
        return np.ones(value._shape, value._scalar_type)
    return real_value(value)


def _hasattr(value: Traced, name: str) -> bool:
    return hasattr(example_of(value), name)


def _filter_warnings(action: str, *arguments: object, **options: object) -> None:
    """The twin of `filterwarnings` and `simplefilter`, which may only ignore warnings."""
    if action != "ignore":
        refuse(f"sets warnings to {action!r}")


# The functions in `math` whose ufuncs have the same names, and then those with other names.
_MATH_NAMES = ["sqrt", "cbrt", "hypot", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10"]
_MATH_NAMES += ["sin", "cos", "tan", "sinh", "cosh", "tanh", "degrees", "radians"]
_MATH_NAMES += ["isnan", "isinf", "isfinite"]
_OTHER_MATH_UFUNCS = {
    "acos": np.arccos,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "erf": special.erf,
    "fabs": np.absolute,
    "pow": np.power,
}

_BUILTINS: dict[str, Function] = {
    "abs": operator.abs,
    "bool": _conversion_to(bool),
    "float": _float,
    "hasattr": _hasattr,
    "isinstance": lambda value, kinds: isinstance(example_of(value), real_value(kinds)),
    "round": round,
    "int": _conversion_to(int),
    "len": _len,
    "max": _min_or_max("max", operator.gt),
    "min": _min_or_max("min", operator.lt),
    "pow": operator.pow,
    "sum": _sum,
}
_MATH: dict[str, Function] = {
    **{name: _math_function(getattr(np, name)) for name in _MATH_NAMES},
    **{name: _math_function(ufunc) for name, ufunc in _OTHER_MATH_UFUNCS.items()},
    **{name: _rounding_function(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
}
_STATISTICS: dict[str, Function] = {
    "fmean": _statistics_function("mean"),
    "mean": _statistics_function("mean"),
    "median": _statistics_function("median"),
    "pstdev": _statistics_function("std"),
    "pvariance": _statistics_function("var"),
    "stdev": _statistics_function("std", min_rows=2, ddof=1),
    "variance": _statistics_function("var", min_rows=2, ddof=1),
}
_WARNINGS: dict[str, Function] = {
    "catch_warnings": contextlib.nullcontext,
    "filterwarnings": _filter_warnings,
    "simplefilter": _filter_warnings,
}
FUNCTIONS: dict[str, dict[str, Function]] = {
    "builtins": _BUILTINS,
    "math": _MATH,
    "statistics": _STATISTICS,
    "warnings": _WARNINGS,
}
