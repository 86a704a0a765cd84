"""How far an expression's value may be from NumPy's, which adds in another order."""

import operator
from typing import Any

import numpy as np

from fastboot._statistics.expression import Apply, Scalar, is_whole, where
from fastboot._statistics.gradient import PARTIALS
from fastboot._typing import Floats

_EPSILON = float(np.finfo(np.float64).eps)
_ULPS = 64
_MIXED = 1e3  # for a function whose own error is unknown


def too_close_to_call(a: Any, b: Any) -> Scalar | None:
    """When rounding could decide a comparison; None if both sides are exact."""
    known: dict[int, Any] = {}
    errors = [error for each in (a, b) if (error := _error(each, known)) is not None]
    return abs(Apply(np.subtract, a, b)) < _ULPS * _EPSILON * sum(errors) if errors else None


def near_a_step(node: Any, offset: float) -> Scalar | None:
    """When rounding could decide on which side of a whole number, less `offset`, it lies."""
    error = error_bound(node)
    return None if error is None else abs(node + offset - np.rint(node + offset)) < error


def error_bound(node: Scalar) -> Any:
    """None if it is exact."""
    error = _error(node, {})
    return None if error is None else _ULPS * _EPSILON * error


def _error(node: Any, known: dict[int, Any]) -> Any:
    """A bound in units of epsilon, or None for a value that has no error."""
    if id(node) not in known:
        known[id(node)] = _own_error(node, known)
    return known[id(node)]


def _own_error(node: Any, known: dict[int, Any]) -> Any:
    if isinstance(node, np.ndarray):
        return None if is_whole(node) else np.abs(node)
    if not isinstance(node, Scalar):
        return None
    if node.function is None:
        return node.rounding()
    if node.rule:
        return _error_of_step(node, known)
    errors = [_error(argument, known) for argument in node.arguments]
    if node.function is np.where:
        errors[0] = None
    if all(error is None for error in errors):
        return None
    errors = [0.0 if error is None else error for error in errors]
    if node.function is np.where:
        return where(node.arguments[0], *errors[1:])
    if isinstance(node.function, operator.itemgetter):
        return Apply(node.function, *errors)
    if node.function is np.divide and getattr(node.arguments[1], "is_size", False):  # a mean
        return abs(node) + errors[0] / node.arguments[1]
    if node.function in PARTIALS and node.function not in (np.absolute, np.minimum, np.maximum):
        return Apply(_carried, node.function, node, *node.arguments, *errors)
    return abs(node) + sum(errors)


def _error_of_step(node: Any, known: dict[int, Any]) -> Any:
    first, *others = node.arguments
    is_exact = all(_error(e, known) is None for e in node.arguments if isinstance(e, Scalar))
    if is_exact and (node.rule in ("move", "pick") or node.is_exact):
        return None
    if node.rule not in ("move", "add"):
        return abs(node) * _MIXED if node.magnitude is None else abs(node) + node.magnitude
    error = _error(first, known)
    return type(node)(
        "pick", node.size, node.function, abs(first) + (0 if error is None else error), *others
    )


def _carried(function: Any, value: Floats, *arguments_and_errors: Any) -> Floats:
    n = len(arguments_and_errors) // 2
    slopes = PARTIALS[function](value, *arguments_and_errors[:n])
    errors, carried = arguments_and_errors[n:], np.abs(value)
    for slope, error in zip(slopes, errors, strict=True):
        if isinstance(error, np.ndarray) or error > 0:
            carried = carried + np.where(error > 0, np.abs(slope) * error, 0.0)
    if function in (np.square, np.power, np.multiply):  # their slopes vanish at 0
        carried = carried + _ULPS * _EPSILON * errors[0] * errors[-(function is np.multiply)]
    return carried
