"""Takes a compiled statistic apart, so that each output is judged as if it stood alone."""

from types import EllipsisType
from typing import NamedTuple

import numpy as np

from fastboot._evaluators.base import Traced
from fastboot._statistics.bounds import UNBOUNDED, bounds_of
from fastboot._statistics.expression import Scalar, raise_on_hazards
from fastboot._typing import Floats, Mask


class Output(NamedTuple):
    """A node, and the entries of the estimate that hold its values."""

    node: Scalar
    entries: Mask | EllipsisType


def outputs_of(traced: Traced) -> list[Output]:
    """Look through the last steps, which only arrange the outputs or watch for hazards."""
    expression = traced.expression
    root = expression.nodes[expression.last]
    while root.function is raise_on_hazards and isinstance(root.arguments[0], Scalar):
        root = root.arguments[0]
    if not root.moved_arguments:
        return [Output(root, ...)]
    values = expression.node_values(traced.observed, traced.row_counts)
    position_of = {id(node): position for position, node in enumerate(expression.nodes)}
    sources: list[Scalar] = []

    def source_numbers(node: object, value: Floats) -> Floats:
        """For each of a node's values, its place in `sources` from 1; or 0 for a constant."""
        if not isinstance(node, Scalar):
            return np.zeros(np.shape(value))
        if not node.moved_arguments or node.function is None or id(node) not in position_of:
            sources.append(node)
            return np.full(np.shape(value), float(len(sources)))
        arguments = [values[i] for i in expression.inputs[position_of[id(node)]]]
        for i in node.moved_arguments:
            arguments[i] = source_numbers(node.arguments[i], arguments[i])
        return node.function(*arguments)

    numbers = source_numbers(root, values[expression.last])[..., 0]
    return [Output(sources[int(n) - 1], numbers == n) for n in np.unique(numbers) if n > 0]


def bounds_by_entry(outputs: list[Output], shape: tuple[int, ...]) -> Floats | None:
    """As `Facts.bounds`, for an estimate of this shape; None if no output has any."""
    bounds = None
    for node, entries in outputs:
        pair = bounds_of(node)
        if pair != UNBOUNDED and pair[0] <= pair[1]:
            if bounds is None:
                bounds = np.full((*shape, 2), np.nan)
            bounds[entries] = pair
    return bounds
