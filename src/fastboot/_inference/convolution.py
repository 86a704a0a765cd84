"""Exact permutation distributions of sums, by Streitberg and Röhmel's (1986) shift algorithm."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fastboot._typing import Array, Floats, Indices

MOST_DECIMALS = 6
MOST_STEPS = 10**10
_MOST_CELLS = 1 << 25


def as_whole(values: Floats) -> Array | None:
    """In units of their last decimal place; None if they have too many."""
    is_single = np.array_equal(values, values.astype(np.float32))
    for decimals in range(MOST_DECIMALS + 1):
        whole = np.rint(values * 10.0**decimals)
        back = whole / 10.0**decimals
        near = back.astype(np.float32) if is_single else back
        if np.allclose(near, values, 1e-14, 0) and np.abs(whole).max() < 2**50:
            return whole.astype(np.int64)
    return None


def pmf_of_subset_sums(strata: Sequence[Indices], sizes: Sequence[int]) -> Floats | None:
    """The chance of each total from 0 up, when so many of each stratum's scores are picked.

    The scores are whole, and at least 0. None if that is beyond the limit.
    """
    pairs = [(np.sort(each), size) for each, size in zip(strata, sizes, strict=True)]
    widths = [1.0 + each[::-1][:size].sum(dtype=float) for each, size in pairs]
    cells = [(size + 1) * width for (_, size), width in zip(pairs, widths, strict=True)]
    steps = sum(len(each) * n for each, n in zip(strata, cells, strict=True))
    if max(cells) > _MOST_CELLS or steps + sum(widths) ** 2 * bool(strata[1:]) > MOST_STEPS:
        return None
    return reduce(np.convolve, (_law_of_subset(*pair) for pair in pairs))


def _law_of_subset(scores: Indices, size: int) -> Floats:
    """Each score is picked by itself with some chance, and then `size` of them are asked for."""
    n, chance, running = len(scores), size / len(scores), np.cumsum([0, *scores])
    law = np.zeros((size + 1, running[-1] - running[n - size] + 1))
    law[0, 0] = 1
    for i, score in enumerate(scores):
        # Only these numbers of picks can have been made, and can still come to `size`.
        fewest, most = max(0, size - n + i), min(i, size)
        reach = min(running[i] - running[i - most], law.shape[1] - 1 - score) + 1
        picked = chance * law[fewest : min(most + 1, size), : max(reach, 0)]
        law[fewest : most + 1, : running[i] - running[i - most] + 1] *= 1 - chance
        law[fewest + 1 : fewest + 1 + len(picked), score : score + picked.shape[1]] += picked
    return law[size] / law[size].sum()


def pmf_under_sign_flips(scores: Indices) -> Floats | None:
    """The same, when each score is picked with the chance of a half."""
    total = scores.sum(dtype=float)
    if total > _MOST_CELLS or total * len(scores) > MOST_STEPS:
        return None
    law, reach = np.zeros(int(total) + 1), 1
    law[0] = 1
    for score in np.sort(scores):
        law[:reach] /= 2
        law[score : score + reach] += law[:reach]
        reach += score
    return law
