"""The range of an expression's values, from its types and formulas, and never from the data."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._statistics.expression import Bounds, Expression, Scalar, raise_on_hazards

UNBOUNDED: Bounds = (-math.inf, math.inf)
_DEEPEST = 40  # steps; what lies deeper counts as unbounded
_PLAIN = (None, np.add, np.subtract, np.multiply, np.divide, raise_on_hazards)
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def may_be_bounded(expression: Expression) -> bool:
    """A quick test that fails for means, quantiles, and their differences and ratios."""
    for node in expression.nodes:
        if (node.bounds and not getattr(node, "is_size", False)) or node.function not in _PLAIN:
            return True
    return False


def bounds_of(result: object) -> Bounds:
    """The least and the greatest value that a node can have, by interval arithmetic."""
    known: dict[int, Bounds] = {}

    def visit(node: object, depth: int) -> Bounds:
        if not isinstance(node, Scalar):
            return _of_constant(node)
        if node.bounds or depth > _DEEPEST:
            return node.bounds or UNBOUNDED
        if id(node) not in known:
            function, arguments = node.function, node.arguments
            if function in _COMPARISONS:
                known[id(node)] = (0.0, 1.0)
            elif function is raise_on_hazards or isinstance(function, operator.itemgetter):
                known[id(node)] = visit(arguments[0], depth + 1)
            elif node.moved_arguments:
                known[id(node)] = _union(
                    *[visit(arguments[i], depth + 1) for i in node.moved_arguments]
                )
            elif function in _ARITHMETIC:
                known[id(node)] = _ARITHMETIC[function](*[visit(a, depth + 1) for a in arguments])
            else:
                return UNBOUNDED
        return known[id(node)]

    return visit(result, 0)


def _of_constant(value: object) -> Bounds:
    """An array of constants was worked out from the data, so it says nothing. NaN is no value."""
    if not isinstance(value, int | float | np.number):
        return UNBOUNDED
    number = float(value)
    return (math.inf, -math.inf) if math.isnan(number) else (number, number)


def _union(*parts: Bounds) -> Bounds:
    return min(low for low, _ in parts), max(high for _, high in parts)


def _product(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0.0 for x in a for y in b]  # 0 times infinity is 0 here
    return min(corners), max(corners)


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    low, high = b
    if low < 0 < high or not low <= high or low == high == 0:
        return UNBOUNDED
    return _product(a, (1 / high if high else -math.inf, 1 / low if low else math.inf))


def _absolute(a: Bounds) -> Bounds:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    if exponent == (2, 2):
        return _product(_absolute(base), _absolute(base))
    return (0.0, math.inf) if base[0] >= 0 else UNBOUNDED


def _increasing(function: Callable[[Any], Any], least: float = -math.inf) -> Callable[..., Bounds]:
    """The bounds of an increasing function, which is defined from `least` upwards."""

    def of_argument(a: Bounds) -> Bounds:
        with np.errstate(all="ignore"):
            return float(function(max(a[0], least))), float(function(max(a[1], least)))

    return of_argument


_ARITHMETIC: dict[Any, Callable[..., Bounds]] = {
    np.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    np.subtract: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    np.negative: lambda a: (-a[1], -a[0]),
    np.multiply: _product,
    np.divide: _quotient,
    np.absolute: _absolute,
    np.square: lambda a: _power(a, (2, 2)),
    np.power: _power,
    np.sqrt: lambda a: (math.sqrt(max(a[0], 0)), math.sqrt(max(a[1], 0))),
    np.exp: _increasing(np.exp),
    np.log: _increasing(np.log, 0),
    np.minimum: lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    np.maximum: lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    np.where: lambda _, a, b: _union(a, b),
}
