"""The derivative of an expression with respect to its sums, for the delta method."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastboot._statistics.expression import (
    Apply,
    Expression,
    Guarded,
    Reduction,
    Scalar,
    Size,
    Sum,
    stacked,
)
from fastboot._typing import Floats

Gradient = dict[Hashable, Any]

# From a function's value and arguments, its derivative in each argument.
_PARTIALS: dict[Callable[..., Any], Callable[..., tuple[Any, ...]]] = {
    np.add: lambda value, a, b: (1.0, 1.0),
    np.subtract: lambda value, a, b: (1.0, -1.0),
    np.multiply: lambda value, a, b: (b, a),
    np.divide: lambda value, a, b: (1 / b, -value / b),
    np.power: lambda value, a, b: (b * np.power(a, b - 1.0), value * np.log(a)),
    np.minimum: lambda value, a, b: (a <= b, a > b),
    np.maximum: lambda value, a, b: (a >= b, a < b),
    np.negative: lambda value, a: (-1.0,),
    np.positive: lambda value, a: (1.0,),
    np.absolute: lambda value, a: (np.sign(a),),
    np.square: lambda value, a: (2 * a,),
    np.sqrt: lambda value, a: (0.5 / value,),
    np.exp: lambda value, a: (value,),
    np.expm1: lambda value, a: (value + 1,),
    np.log: lambda value, a: (1 / a,),
    np.log1p: lambda value, a: (1 / (1 + a),),
    np.log2: lambda value, a: (1 / (a * np.log(2)),),
    np.log10: lambda value, a: (1 / (a * np.log(10)),),
    np.tanh: lambda value, a: (1 - value * value,),
    np.arctanh: lambda value, a: (1 / (1 - a * a),),
}


def _differentiated(node: Scalar) -> tuple[Any, ...]:
    """The arguments through which a node varies smoothly: not conditions."""
    if isinstance(node, Guarded):
        return node.arguments[:1]
    is_choice = isinstance(node, Apply) and node.function is np.where
    return node.arguments[1:] if is_choice else node.arguments


def smooth_part(expression: Expression) -> set[int] | None:
    """The ids of the nodes to differentiate, or None if the delta method does not apply."""
    needed = {id(expression.nodes[-1])}
    for node in reversed(expression.nodes):
        if id(node) not in needed:
            continue
        if isinstance(node, Reduction) and not isinstance(node, Sum | Size):
            return None
        if isinstance(node, Apply) and node.function not in (*_PARTIALS, np.where, stacked):
            return None
        needed.update(map(id, _differentiated(node)))
    return needed


def gradient(expression: Expression, smooth: set[int], trace: list[Any]) -> Gradient:
    """Forward differentiation along the values of `Expression.trace`."""
    values = dict(zip(map(id, expression.nodes), trace, strict=True))
    slopes: dict[int, Gradient] = {}
    for node in expression.nodes:
        if id(node) not in smooth:
            continue
        parts = [slopes.get(id(argument), {}) for argument in _differentiated(node)]
        if isinstance(node, Reduction):
            slopes[id(node)] = {node.key: np.ones(1)}
        elif isinstance(node, Apply):
            arguments = [values.get(id(argument), argument) for argument in node.arguments]
            slopes[id(node)] = _chain(node.function, values[id(node)], arguments, parts)
        else:
            slopes[id(node)] = parts[0]
    return slopes[id(expression.nodes[-1])]


def _chain(
    function: Callable[..., Any], value: Floats, arguments: list[Any], parts: list[Gradient]
) -> Gradient:
    keys = dict.fromkeys(key for part in parts for key in part)
    if function is np.where:
        return {key: np.where(arguments[0], *(p.get(key, 0.0) for p in parts)) for key in keys}
    if function is stacked:
        zero = np.zeros(value.shape[1:])
        return {key: stacked(*(zero + p.get(key, 0.0) for p in parts)) for key in keys}
    partials = list(zip(_PARTIALS[function](value, *arguments), parts, strict=True))
    return {key: sum(partial * p[key] for partial, p in partials if key in p) for key in keys}
