"""The exact bootstrap: every distinct resample, with its probability.

A stratum of n units has comb(2n - 1, n) distinct resamples (Hall 1992, appendix I).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from fastboot import _core
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats

MOST_RESAMPLES = 10**7
_MOST_UNITS = 13  # a larger stratum alone has more than `MOST_RESAMPLES`
_COUNTS_PER_CHUNK = 1 << 18  # limits the memory that `probabilities` takes


def enumerated(draws: Sequence[Draw]) -> tuple[list[Draw], int]:
    """Draws that run through every combination of the samples' resamples, and their number."""
    exhaustive_draws, n_resamples = [], 1
    for draw in draws:
        sizes = draw.stratum_sizes
        # This sample keeps each of its resamples while the earlier samples run through theirs.
        period = n_resamples
        for n in sizes:
            if n > _MOST_UNITS:
                raise _too_many_resamples(draws)
            n_resamples *= math.comb(2 * n - 1, n)
            if n_resamples > MOST_RESAMPLES:
                raise _too_many_resamples(draws)
        sampler = _core.AllMultisets(sizes, period)
        exhaustive_draws.append(replace(draw, sampler=sampler, shortcuts=False))
    return exhaustive_draws, n_resamples


def _too_many_resamples(draws: Sequence[Draw]) -> MemoryError:
    """The error for draws that cannot be enumerated, which says how many resamples they have."""
    sizes = [n for draw in draws for n in draw.stratum_sizes]
    log_count = sum(math.lgamma(2 * n) - math.lgamma(n + 1) - math.lgamma(n) for n in sizes)
    return MemoryError(
        f"`n_resamples=np.inf` is limited to {MOST_RESAMPLES:,} distinct resamples, "
        f"which one sample of {_MOST_UNITS} rows fills, and these have about "
        f"10^{log_count / math.log(10):,.0f}. Pass a number."
    )


def probabilities(draws: Sequence[Draw], n_resamples: int) -> Floats:
    """The multinomial probability of each resample of the draws that `enumerated` returned.

    It is proportional to 1 over the product of the factorials of the resample's counts.
    """
    factorials = scipy.special.factorial(np.arange(_MOST_UNITS + 1))
    weights = np.ones(n_resamples)
    for draw in draws:
        step = max(1, _COUNTS_PER_CHUNK // draw.n_units)
        for start in range(0, n_resamples, step):
            counts = draw.unit_counts(np.arange(start, min(start + step, n_resamples)))
            weights[start : start + step] /= factorials[counts].prod(axis=-1)
    return weights / weights.sum()
