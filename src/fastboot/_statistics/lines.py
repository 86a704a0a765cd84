"""Functions of sequences whose length may differ from one replicate to another.

They compute the compiler's `VaryingArray`. A sequence is held as `values`, of shape (longest,
replicates), and `lengths`. Entries past a replicate's length are padding, and mean nothing. Any
argument that is the same in all replicates may have a last axis of 1, or be a plain number.
"""

import contextlib
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _core
from fastboot._statistics.expression import NotCompiled, Value
from fastboot._statistics.keyed import as_counts
from fastboot._typing import Array, Floats, Indices, Mask

# A length or an index for each replicate, or one for all. They are floats, as all values are.
PerReplicate = Floats | float

_MAX_LENGTH = 1 << 28


def _by_replicate(values: Array, lengths: PerReplicate, *others: object) -> tuple[Array, Indices]:
    """Return the values as a (replicates, longest) matrix, and the lengths as integers.

    Both are broadcast to the number of replicates, which the `others` may show if these do not.
    A length that is negative or NaN becomes 0. Indices can be converted in the same way.
    """
    arguments = (values, lengths, *others)
    n_replicates = max([a.shape[-1] for a in arguments if isinstance(a, np.ndarray) and a.ndim])
    integer_lengths = np.empty(n_replicates, np.intp)
    integer_lengths[:] = np.fmax(lengths, 0)
    if values.shape[1:] != (n_replicates,):
        values = np.broadcast_to(values, (len(values), n_replicates))
    return values.T, integer_lengths


def _single_value(numbers: PerReplicate) -> float | None:
    """Return the length or index if just one is given and it is at least 0, and otherwise None."""
    array = np.asarray(numbers)
    return array.item() if array.size == 1 and array.item() >= 0 else None


def _longest(lengths: PerReplicate) -> int:
    """Return the size that the first axis needs for these lengths, which is at least 1."""
    longest = _single_value(lengths)
    if longest is None:
        longest = np.fmax.reduce(lengths, axis=None, initial=0)
    if longest > _MAX_LENGTH:
        raise NotCompiled("it lays out more rows than memory would hold")
    return max(int(longest), 1)


def _padded(values: Array, lengths: PerReplicate, fill: float) -> Array:
    """Return the values as a (replicates, longest) matrix, with `fill` as the padding."""
    matrix, integer_lengths = _by_replicate(values, lengths)
    shortest = _single_value(lengths)
    if shortest is None:
        shortest = integer_lengths.min()
    if shortest == len(values):
        return matrix
    is_within_length = np.arange(len(values)) < integer_lengths[:, None]
    return np.where(is_within_length, matrix, fill)


def repeat_by_counts(counts: Array, rows: Array, values: Floats, lengths: PerReplicate) -> Floats:
    """Write out each resample, repeating `values[i]` as often as row `rows[i]` is drawn."""
    return _core.repeat_by_counts(as_counts(counts), rows, values, _longest(lengths)).T


def counting(start: PerReplicate, lengths: PerReplicate) -> Floats:
    """Return the sequences `start`, `start + 1`, and so on."""
    return np.arange(float(_longest(lengths)))[:, None] + start


def total(values: Floats, lengths: PerReplicate) -> Floats:
    """Sum each sequence."""
    matrix, integer_lengths = _by_replicate(values, lengths)
    if matrix.dtype != np.float64 or matrix.strides[1] != matrix.itemsize:
        matrix = matrix.astype(np.float64, order="C")
    return _core.prefix_sums(matrix, integer_lengths)


def any_true(conditions: Array, lengths: PerReplicate) -> Mask | np.bool_:
    """Tell whether each sequence has any true value."""
    return _padded(conditions, lengths, False).any(axis=1)


def extreme(values: Floats, lengths: PerReplicate, is_max: bool) -> Floats:
    """Return the maximum of each sequence if `is_max`, and otherwise the minimum."""
    if is_max:
        return _padded(values, lengths, -np.inf).max(axis=1)
    return _padded(values, lengths, np.inf).min(axis=1)


def in_order(values: Floats, lengths: PerReplicate) -> Floats:
    """Sort each sequence, with NaN last."""
    return np.sort(_padded(values, lengths, np.nan), axis=1).T


def quantile(
    ordered: Floats, lengths: PerReplicate, q: float, rule: Callable[..., Floats]
) -> Floats:
    """Compute a quantile of each sorted sequence by a `QuantileRule`; NaN if it has any NaN."""
    last_index = lengths - 1
    position = np.multiply(last_index, q)
    lower_index = np.floor(position)
    lower = value_at(ordered, lower_index)
    upper = value_at(ordered, np.minimum(lower_index + 1, last_index))
    has_nan = np.isnan(value_at(ordered, last_index))
    return np.where(has_nan, np.nan, rule(lower, upper, position))


def accumulated(values: Floats, ufunc: np.ufunc) -> Floats:
    """Accumulate along each sequence: for `np.add`, that gives the running totals."""
    if ufunc is np.add:
        return _core.running_totals(values.T.astype(np.float64, copy=False)).T
    return ufunc.accumulate(values.T, axis=1).T


def kept(values: Floats, lengths: PerReplicate, mask: Floats, n_kept: PerReplicate) -> Floats:
    """Select the values where `mask` is true. The new sequences have the lengths `n_kept`."""
    matrix, is_kept = np.broadcast_arrays(values.T, _padded(mask != 0, lengths, False))
    matrix = matrix.astype(np.float64, copy=False)
    return _core.kept(matrix, is_kept.view(np.uint8), _longest(n_kept)).T


def nonnegative_index(index: PerReplicate, length: PerReplicate) -> Floats:
    """Turn a negative index, which counts from the end, into one that counts from the front."""
    return np.atleast_1d(np.where(np.less(index, 0), index + length, index))


def is_outside(index: Floats, length: PerReplicate) -> Mask:
    """Tell whether an index from the front is out of range, or NaN."""
    return ~((index >= 0) & (index < length))


def value_at(values: Floats, index: PerReplicate) -> Floats:
    """Return each sequence's value at its index. An index out of range is clipped."""
    last_index = len(values) - 1
    single_index = _single_value(index)
    if single_index is not None:
        return values[int(min(single_index, last_index))].copy()
    matrix, indices = _by_replicate(values, index)
    return matrix[np.arange(len(indices)), indices.clip(0, last_index)]


def stretch(values: Floats, start: PerReplicate, lengths: PerReplicate) -> Floats:
    """Slice each sequence, taking `lengths` values from the index `start` on."""
    if _single_value(start) == 0 and _single_value(lengths) == len(values):
        return values
    matrix, starts = _by_replicate(values, start, lengths)
    longest = _longest(lengths)
    if starts.min() == starts.max() and 0 <= starts[0] <= len(values) - longest:
        return values[starts[0] : starts[0] + longest]
    indices = (starts[:, None] + np.arange(longest)).clip(0, len(values) - 1)
    return np.take_along_axis(matrix, indices, axis=1).T


def reversed(values: Floats, lengths: PerReplicate) -> Floats:
    """Reverse each sequence, leaving the padding at the end."""
    matrix, integer_lengths = _by_replicate(values, lengths)
    indices = (integer_lengths[:, None] - 1 - np.arange(len(values))).clip(0)
    return np.take_along_axis(matrix, indices, axis=1).T


def concatenated(
    first: Floats, first_lengths: PerReplicate, second: Floats, second_lengths: PerReplicate
) -> Floats:
    """Append each sequence of `second` to that of `first`."""
    first_matrix, first_ends = _by_replicate(first, first_lengths, second, second_lengths)
    second_matrix, _ = _by_replicate(second, second_lengths, first, first_lengths)
    joined = np.hstack([first_matrix, second_matrix])
    if first_ends.min() < len(first):  # the second must move up, over the padding of the first
        indices = first_ends[:, None] + np.arange(len(second))
        np.put_along_axis(joined, indices, second_matrix, axis=1)
    return joined.T[: _longest(first_lengths + second_lengths)]


def call_by_replicate(
    function: Callable[..., ArrayLike], shape: tuple[int, ...], *values_and_lengths: Value
) -> Floats:
    """Call `function` once for each replicate, and return an array of (*shape, replicates).

    Each argument of `function` is given as its values and then its lengths. The lengths are None
    for an argument that is a number instead of a sequence.
    """
    n_replicates = max(np.shape(given)[-1] for given in values_and_lengths if np.ndim(given))
    by_argument = [
        _split_by_replicate(values, lengths, n_replicates)
        for values, lengths in zip(values_and_lengths[::2], values_and_lengths[1::2], strict=True)
    ]
    results = np.full((n_replicates, *shape), np.nan)
    for replicate, arguments in enumerate(zip(*by_argument, strict=True)):
        with contextlib.suppress(ValueError):  # from an empty sequence, which is a hazard already
            results[replicate] = function(*arguments)
    return np.moveaxis(results, 0, -1)


def _split_by_replicate(
    values: Floats, lengths: PerReplicate | None, n_replicates: int
) -> Iterable[object]:
    """List each replicate's sequence without its padding; or its number, if `lengths` is None."""
    if lengths is None:
        return np.broadcast_to(values, n_replicates)
    matrix, integer_lengths = _by_replicate(values, lengths, np.empty(n_replicates))
    return [sequence[:n] for sequence, n in zip(matrix, integer_lengths, strict=True)]
