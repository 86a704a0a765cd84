"""The derivative of an expression with respect to its sums, for the delta method."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastboot._statistics.expression import Expression, stacked, unless
from fastboot._typing import Floats

Gradient = dict[Hashable, Any]

# From a function's value and arguments, its derivative in each argument.
PARTIALS: dict[Callable[..., Any], Callable[..., tuple[Any, ...]]] = {
    np.add: lambda value, a, b: (1.0, 1.0),
    np.subtract: lambda value, a, b: (1.0, -1.0),
    np.multiply: lambda value, a, b: (b, a),
    np.divide: lambda value, a, b: (np.divide(1, b), -value / b),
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


def _differentiated(expression: Expression, place: int) -> list[int]:
    """The arguments through which a node varies smoothly: not conditions."""
    node, inputs = expression.nodes[place], expression.inputs[place]
    if node.function in (None, unless) or node.rule:  # only their first argument varies
        return inputs[:1]
    return inputs[1:] if node.function is np.where else inputs


def smooth_part(expression: Expression) -> set[int] | None:
    """The places of the nodes to differentiate, or None if the delta method does not apply."""
    needed = {expression.last}
    for place, node in reversed(list(enumerate(expression.nodes))):
        if place not in needed:
            continue
        if node.key is not None and not node.is_sum:
            return None
        is_linear = node.rule in ("move", "add")
        if not is_linear and node.function not in (*PARTIALS, np.where, stacked, unless, None):
            return None
        needed.update(each for each in _differentiated(expression, place) if each >= 0)
    return needed


def gradient(expression: Expression, smooth: set[int], values: list[Any]) -> Gradient:
    """Forward differentiation along the values of `Expression.trace`."""
    slopes: dict[int, Gradient] = {}
    for place in sorted(smooth):
        node = expression.nodes[place]
        parts = [slopes.get(each, {}) for each in _differentiated(expression, place)]
        if node.key is not None:
            slopes[place] = {node.key: np.ones(1)}
        elif node.rule:
            first, *others = (values[each] for each in expression.inputs[place])
            zero = np.zeros(np.shape(first))
            slopes[place] = {k: node.function(zero + v, *others) for k, v in parts[0].items()}
        elif node.function not in (None, unless):
            arguments = [values[each] for each in expression.inputs[place]]
            slopes[place] = _chain(node.function, values[place], arguments, parts)
        else:
            slopes[place] = parts[0]
    return slopes[expression.last]


def _chain(
    function: Callable[..., Any], value: Floats, arguments: list[Any], parts: list[Gradient]
) -> Gradient:
    keys = dict.fromkeys(key for part in parts for key in part)
    if function is np.where:
        return {key: np.where(arguments[0], *(p.get(key, 0.0) for p in parts)) for key in keys}
    if function is stacked:
        zero = np.zeros(value.shape[1:])
        return {key: stacked(*(zero + p.get(key, 0.0) for p in parts)) for key in keys}
    partials = list(zip(PARTIALS[function](value, *arguments), parts, strict=True))
    return {key: sum(partial * p[key] for partial, p in partials if key in p) for key in keys}
