"""Ways to run a whole NumPy function on arrays of statistics, which many twins share."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fastboot._compiler.bare_arrays import Shape
from fastboot._compiler.constants import real_value
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    apply_to_batch,
    as_fixed,
    entry_positions,
    gather,
    number_or_array,
)
from fastboot._compiler.numbers import is_number, node_of
from fastboot._compiler.symbolic import Function, Traced, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import lines
from fastboot._statistics.expression import Apply
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats, Mask

MAX_CONDITION_NUMBER = 1e8  # beyond it, the real function decides whether a matrix is singular
_CALL_COST = 5e3  # rough nanoseconds for a call of NumPy from Python


def join_arrays(
    function: Callable[..., Array], pieces: Sequence[Traced], *arguments: Traced, **options: Traced
) -> Traced:
    """Apply `np.concatenate`, `np.stack` or a similar function to numbers and fixed arrays.

    All their entries are put into one flat array. The function is then really called on the
    positions that each piece has in it.
    """
    arrays = [
        piece if isinstance(piece, FixedArray) else as_fixed([piece])
        for piece in map(as_fixed, pieces)
    ]
    shapes = tuple(array._shape for array in arrays)
    *offsets, n_entries = np.cumsum([0, *map(math.prod, shapes)])
    node = Step(
        "pick",
        n_entries,
        _evaluate_flat_join,
        shapes,
        current_trace().n_trailing_axes,
        *(array._node for array in arrays),
    )
    node.joined_arguments = range(2, 2 + len(arrays))
    scalar_type = np.result_type(*(array._scalar_type for array in arrays)).type
    all_entries = FixedArray(node, (int(n_entries),), scalar_type)
    positions = [
        offset + entry_positions(array) for offset, array in zip(offsets, arrays, strict=True)
    ]
    return gather(all_entries, function(positions, *real_value(arguments), **options))


def _evaluate_flat_join(shapes: Sequence[Shape], n_trailing_axes: int, *arrays: Floats) -> Floats:
    """Return the entries of all the arrays in turn, with shape (entries, *lanes, replicates)."""
    trailing_shape = np.broadcast_shapes(*(np.shape(array)[-n_trailing_axes:] for array in arrays))
    flat_arrays = [
        np.broadcast_to(array, shape + trailing_shape).reshape(-1, *trailing_shape)
        for array, shape in zip(arrays, shapes, strict=True)
    ]
    return np.concatenate(flat_arrays)


def linalg_twin(
    function: Callable[..., Array], cannot_invert: Callable[[Floats], Mask] | None = None
) -> Function:
    """Make the twin of a function in `np.linalg`, whose first argument is a matrix.

    The function would raise for a whole batch if one matrix were bad: not finite, or one that it
    `cannot_invert`. Such a matrix is therefore a hazard, and is replaced by the identity.
    """

    def twin(matrix: Traced, *others: Traced) -> Traced:
        matrix = as_fixed(matrix)
        right_sides = list(map(as_fixed, others))
        current_trace().require_no_batch()
        if len(getattr(matrix, "_shape", ())) != 2:
            refuse("does linear algebra on something other than one matrix")
        if right_sides and len(right_sides[0]._shape) == 1:  # a batch needs it as a column
            return twin(matrix, right_sides[0][:, None])[:, 0]
        if cannot_invert is not None:
            is_bad = apply_to_batch(cannot_invert, matrix)
        else:
            is_finite = along_axis(np.all, operate(np.isfinite, matrix))
            is_bad = operate(np.logical_not, is_finite) * 1.0
        current_trace().add_hazard(
            is_bad._node > 0, "a resample's matrix is undefined or nearly singular"
        )
        safe_matrix = apply_to_batch(_identity_where_bad, matrix, as_fixed([is_bad]))
        return apply_to_batch(function, safe_matrix, *right_sides)

    return twin


def is_singular(matrices: Floats) -> Mask:
    """Return which matrices, shape (..., k, k), are nearly singular or not finite.

    They are first scaled to a unit diagonal, so that the variables' scales do not matter.
    """
    scales = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    scales = np.where(scales > 0, scales, 1.0)
    scaled = matrices / scales[..., None] / scales[..., None, :]
    return is_ill_conditioned(scaled, MAX_CONDITION_NUMBER)


def is_ill_conditioned(matrices: Floats, limit: float) -> Mask:
    """Return which matrices are not finite, or have a condition number that reaches the limit."""
    is_finite = np.isfinite(matrices).all(axis=(-2, -1), keepdims=True)
    singular_values = np.linalg.svd(np.where(is_finite, matrices, 0.0), compute_uv=False)
    largest, smallest = singular_values[..., 0], singular_values[..., -1]
    return ~(largest < limit * smallest)


def _identity_where_bad(matrices: Floats, is_bad: Floats) -> Floats:
    """Replace the bad matrices by the identity. The shapes are (..., k, k) and (..., 1)."""
    return np.where(is_bad[..., None] > 0, np.eye(matrices.shape[-1]), matrices)


def call_for_each_replicate(
    function: Function, shape: Shape, *operands: Traced, scalar_type: type = np.float64
) -> Traced:
    """Really call a function of numbers and one-dimensional arrays, once for each replicate.

    It must always return this `shape`.
    """
    arguments: list[Traced] = [
        operand if is_number(operand) else as_varying(operand) for operand in operands
    ]
    arrays = [argument for argument in arguments if isinstance(argument, VaryingArray)]
    current_trace().require_no_batch()
    if not all(array._is_ordered for array in arrays):
        refuse("depends on the order of the rows")
    for array in arrays:
        current_trace().add_hazard(
            Apply(np.equal, array._length, 0.0), "a resample leaves an array empty"
        )
    nodes_and_lengths = []
    for argument in arguments:
        length = argument._length if isinstance(argument, VaryingArray) else None
        nodes_and_lengths += [node_of(argument), length]
    rule = "mix" if scalar_type is np.float64 else "pick"
    node = Step(
        rule, math.prod(shape), lines.call_by_replicate, function, shape, *nodes_and_lengths
    )
    node.cost += _CALL_COST
    return number_or_array(node, shape, scalar_type)
