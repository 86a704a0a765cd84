"""Exact permutation distributions of sums, by Streitberg and Röhmel's (1986) shift algorithm.

Scores are whole numbers of at least 0. A pmf has the probability of each sum from 0 up.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fastboot._typing import Array, Floats, Indices

MOST_DECIMALS = 6  # data with more decimal places is not turned into whole numbers
_MOST_OPERATIONS = 10**10  # limits the time
_MOST_TABLE_ENTRIES = 1 << 25  # limits the memory
_WHOLE_LIMIT = 2**50  # floats hold smaller whole numbers with room to spare


def as_scaled_integers(values: Floats) -> Array | None:
    """Scale values to integers by a power of ten; None if they have too many digits."""
    is_float32 = np.array_equal(values, values.astype(np.float32))
    for decimals in range(MOST_DECIMALS + 1):
        whole = np.rint(values * 10.0**decimals)
        rounded = whole / 10.0**decimals
        if is_float32:
            rounded = rounded.astype(np.float32)
        if np.allclose(rounded, values, rtol=1e-14, atol=0) and np.abs(whole).max() < _WHOLE_LIMIT:
            return whole.astype(np.int64)
    return None


def is_within_limits(strata: Sequence[Indices], sizes: Sequence[int] | None) -> bool:
    """Whether there is time and memory for a pmf. Without `sizes`, it is that of sign flips."""
    if sizes is None:
        total = strata[0].sum(dtype=float)
        return total <= _MOST_TABLE_ENTRIES and total * len(strata[0]) <= _MOST_OPERATIONS
    n_operations, total_width = 0.0, 0.0
    for scores, size in zip(strata, sizes, strict=True):
        greatest_sum = np.sort(scores)[::-1][:size].sum(dtype=float)
        width = 1 + greatest_sum  # the sums start at 0
        n_entries = (size + 1) * width
        if n_entries > _MOST_TABLE_ENTRIES:
            return False
        n_operations += len(scores) * n_entries
        total_width += width
    if len(strata) > 1:  # their pmfs must be convolved
        n_operations += total_width**2
    return n_operations <= _MOST_OPERATIONS


def pmf_of_subset_sums(strata: Sequence[Indices], sizes: Sequence[int]) -> Floats:
    """The pmf of the sum when `sizes[i]` of the scores in `strata[i]` are picked at random."""
    return reduce(np.convolve, map(_pmf_in_stratum, map(np.sort, strata), sizes))


def _pmf_in_stratum(scores: Indices, size: int) -> Floats:
    """Return the pmf of the sum of a random subset of `size` of the sorted scores.

    Each score is picked independently with probability size / n, and the result is conditioned on
    there being `size` picks.
    """
    n = len(scores)
    probability = size / n
    cumulative = np.cumsum([0, *scores])
    n_sums = cumulative[-1] - cumulative[n - size] + 1
    # The probability of each number of picks and each sum, among the scores seen so far.
    joint = np.zeros((size + 1, n_sums))
    joint[0, 0] = 1
    for i, score in enumerate(scores):
        # Only these numbers of picks can have been made, and can still come to `size`.
        fewest, most = max(0, size - n + i), min(i, size)
        greatest_sum = cumulative[i] - cumulative[i - most]
        # If this score is picked, the probabilities shift by one pick and by the score.
        n_shifted_sums = max(min(greatest_sum, n_sums - 1 - score) + 1, 0)
        if_picked = probability * joint[fewest : min(most + 1, size), :n_shifted_sums]
        joint[fewest : most + 1, : greatest_sum + 1] *= 1 - probability
        height, width = if_picked.shape
        joint[fewest + 1 : fewest + 1 + height, score : score + width] += if_picked
    return joint[size] / joint[size].sum()


def pmf_under_sign_flips(scores: Indices) -> Floats:
    """The pmf of the sum when each score is picked independently with probability 1/2."""
    pmf = np.zeros(scores.sum() + 1)
    pmf[0] = 1
    n_sums = 1  # only the sums below this are possible so far
    for score in np.sort(scores):
        pmf[:n_sums] /= 2
        pmf[score : score + n_sums] += pmf[:n_sums]
        n_sums += score
    return pmf
