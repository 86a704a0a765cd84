"""Bounds on how far an expression's value may be from NumPy's, which adds in another order.

A bound is itself a node, since it differs between resamples. None stands for no error at all.
"""

import operator

import numpy as np

from fastboot._compiler.symbolic import Function, Node
from fastboot._statistics.expression import Apply, Scalar, is_whole, where
from fastboot._statistics.gradient import PARTIALS
from fastboot._typing import Floats

_EPSILON = float(np.finfo(np.float64).eps)
_SAFETY_FACTOR = 64  # by which every bound is widened
_UNKNOWN_RELATIVE_ERROR = 1e3  # in units of epsilon, for a function whose own error is unknown

_KnownErrors = dict[int, Node | None]  # the bounds found so far, by the id of their node


def too_close_to_call(left: Node, right: Node) -> Scalar | None:
    """Return the condition that rounding could decide a comparison; None if both are exact."""
    known: _KnownErrors = {}
    errors = []
    for side in (left, right):
        error = _error(side, known)
        if error is not None:
            errors.append(error)
    if not errors:
        return None
    return abs(Apply(np.subtract, left, right)) < _SAFETY_FACTOR * _EPSILON * sum(errors)


def near_whole_number(node: Node, offset: float) -> Scalar | None:
    """Return the condition that `node + offset` is within rounding error of a whole number.

    It is None if the node is exact.
    """
    error = error_bound(node)
    if error is None:
        return None
    return abs(node + offset - np.rint(node + offset)) < error


def error_bound(node: Node) -> Node | None:
    """Return a bound on a node's absolute rounding error, or None if it is exact."""
    error = _error(node, {})
    if error is None:
        return None
    return _SAFETY_FACTOR * _EPSILON * error


def _error(node: Node, known: _KnownErrors) -> Node | None:
    """Return a bound on a node's error in units of epsilon, working it out once for each node."""
    if id(node) not in known:
        known[id(node)] = _work_out_error(node, known)
    return known[id(node)]


def _work_out_error(node: Node, known: _KnownErrors) -> Node | None:
    """Bound a node's error in units of epsilon, from its function and its arguments' errors."""
    if isinstance(node, np.ndarray):
        return None if is_whole(node) else np.abs(node)
    if not isinstance(node, Scalar):
        return None
    function, arguments = node.function, node.arguments
    if function is None:  # a reduction, for one, knows its own error
        return node.rounding()
    if node.rule:
        return _error_of_step(node, known)

    errors: list[Node] = [_error(argument, known) for argument in arguments]
    if function is np.where:  # the condition's error does not pass into the value
        errors[0] = None
    if all(error is None for error in errors):
        return None
    errors = [0.0 if error is None else error for error in errors]

    if function is np.where:
        return where(arguments[0], *errors[1:])
    if isinstance(function, operator.itemgetter):
        return Apply(function, *errors)
    if function is np.divide and getattr(arguments[1], "is_size", False):  # a mean
        return abs(node) + errors[0] / arguments[1]
    if function in PARTIALS and function not in (np.absolute, np.minimum, np.maximum):
        return Apply(_propagated_error, function, node, *arguments, *errors)
    return abs(node) + sum(errors)


def _error_of_step(step: Node, known: _KnownErrors) -> Node | None:
    """Bound the error of a `Step` in units of epsilon, by what its rule says that it does."""
    if step.gives_positions:
        return None
    values, *other_arguments = step.arguments
    has_exact_inputs = all(
        _error(argument, known) is None
        for argument in step.arguments
        if isinstance(argument, Scalar)
    )
    if has_exact_inputs and (step.rule in ("move", "pick") or step.is_exact):
        return None
    if step.rule not in ("move", "add"):
        if step.magnitude is None:
            return abs(step) * _UNKNOWN_RELATIVE_ERROR
        return abs(step) + step.magnitude
    # Errors are moved or added up as the values are, so the same step is applied to them.
    input_error = _error(values, known)
    term_errors = abs(values) + (0 if input_error is None else input_error)
    return type(step)("pick", step.size, step.function, term_errors, *other_arguments)


def _propagated_error(function: Function, value: Floats, *arguments_and_errors: Floats) -> Floats:
    """Return the error of a function's value: its own rounding, plus each argument's by its slope.

    `arguments_and_errors` has the function's arguments, and then the error of each.
    """
    n_arguments = len(arguments_and_errors) // 2
    arguments, errors = arguments_and_errors[:n_arguments], arguments_and_errors[n_arguments:]
    slopes = PARTIALS[function](value, *arguments)
    total = np.abs(value)
    for slope, error in zip(slopes, errors, strict=True):
        if isinstance(error, np.ndarray) or error > 0:
            total = total + np.where(error > 0, np.abs(slope) * error, 0.0)
    if function in (np.square, np.power, np.multiply):
        # Their slopes vanish at 0, where the second-order term is all that is left.
        second_error = errors[1] if function is np.multiply else errors[0]
        total = total + _SAFETY_FACTOR * _EPSILON * errors[0] * second_error
    return total
