"""The derivative of an expression with respect to its sums, for the delta method."""

from collections.abc import Callable, Hashable

import numpy as np

from fastboot._statistics.expression import (
    Expression,
    NodeFunction,
    Value,
    raise_on_hazards,
    stacked,
)
from fastboot._typing import Floats

# The derivative of a value with respect to each sum that it depends on, by the sum's key.
Gradient = dict[Hashable, Value]

# For each function: given its value and its arguments, the partial derivative in each argument.
PARTIALS: dict[NodeFunction, Callable[..., tuple[Value, ...]]] = {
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

# A node with one of these functions has the derivative of its first argument. None is the function
# of a `Guarded` node, and of a reduction.
_PASS_THROUGH = (None, raise_on_hazards)
_DIFFERENTIABLE = (*PARTIALS, np.where, stacked, *_PASS_THROUGH)
_LINEAR_RULES = ("move", "add")  # a `Step` with such a rule is linear in its first argument


def _smooth_inputs(expression: Expression, position: int) -> list[int]:
    """Return the positions of the arguments in which a node varies smoothly.

    That leaves out conditions, checks, hazards, and the lengths and indices that a step takes.
    """
    node, inputs = expression.nodes[position], expression.inputs[position]
    if node.function in _PASS_THROUGH or node.rule:
        return inputs[:1]
    if node.function is np.where:
        return inputs[1:]
    return inputs


def differentiable_nodes(expression: Expression) -> set[int] | None:
    """Find the positions of the nodes to differentiate; None if the delta method does not apply.

    It applies if the result is a differentiable function of sums.
    """
    needed = {expression.last}
    for position, node in reversed(list(enumerate(expression.nodes))):
        if position not in needed:
            continue
        is_reduction = node.key is not None
        if is_reduction and not node.is_sum:
            return None
        if node.rule not in _LINEAR_RULES and node.function not in _DIFFERENTIABLE:
            return None
        # A negative position is that of a constant.
        needed.update(source for source in _smooth_inputs(expression, position) if source >= 0)
    return needed


def gradient(expression: Expression, smooth: set[int], values: list[Value]) -> Gradient:
    """Differentiate the result with respect to each sum, in forward mode.

    `smooth` comes from `differentiable_nodes`, and `values` from `Expression.node_values`.
    """
    gradients: dict[int, Gradient] = {}
    for position in sorted(smooth):
        node, inputs = expression.nodes[position], expression.inputs[position]
        of_inputs = [gradients.get(source, {}) for source in _smooth_inputs(expression, position)]
        if node.key is not None:
            gradients[position] = {node.key: np.ones(1)}
        elif node.rule:
            # The step is linear, so it acts on a derivative just as it does on a value.
            first, *others = (values[source] for source in inputs)
            zeros = np.zeros(np.shape(first))
            gradients[position] = {
                key: node.function(zeros + derivative, *others)
                for key, derivative in of_inputs[0].items()
            }
        elif node.function in _PASS_THROUGH:
            gradients[position] = of_inputs[0]
        else:
            arguments = [values[source] for source in inputs]
            gradients[position] = _chain_rule(node.function, values[position], arguments, of_inputs)
    return gradients[expression.last]


def _chain_rule(
    function: NodeFunction, value: Floats, arguments: list[Value], of_inputs: list[Gradient]
) -> Gradient:
    """Return the gradient of `value = function(*arguments)`, given those of its smooth inputs."""
    keys = dict.fromkeys(key for of_input in of_inputs for key in of_input)
    if function is np.where:
        condition = arguments[0]
        if_true, if_false = of_inputs
        return {
            key: np.where(condition, if_true.get(key, 0.0), if_false.get(key, 0.0)) for key in keys
        }
    result: Gradient = {}
    if function is stacked:
        zeros = np.zeros(value.shape[1:])
        for key in keys:
            result[key] = stacked(*(zeros + of_input.get(key, 0.0) for of_input in of_inputs))
        return result
    links = list(zip(PARTIALS[function](value, *arguments), of_inputs, strict=True))
    for key in keys:
        result[key] = sum(partial * of_input[key] for partial, of_input in links if key in of_input)
    return result
