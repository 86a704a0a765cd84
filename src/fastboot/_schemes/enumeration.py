"""Every distinct resample of a bootstrap, with its probability."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from fastboot import _core
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats

MOST_RESAMPLES = 10**7
_MOST_UNITS = 13  # in one stratum, within that limit
_CHUNK_CELLS = 1 << 18


def enumerated(draws: Sequence[Draw]) -> tuple[list[Draw], int]:
    """Draws whose replicates run through every combination of resamples, and how many there are."""
    every, count = [], 1
    for draw in draws:
        sizes, period = draw.strata or [draw.n_units], count
        for n in sizes:
            count *= math.comb(2 * n - 1, n) if n <= _MOST_UNITS else MOST_RESAMPLES + 1
            if count > MOST_RESAMPLES:
                raise MemoryError(
                    f"`n_resamples=np.inf` is limited to {MOST_RESAMPLES:,} distinct resamples, "
                    f"which one sample of {_MOST_UNITS} rows fills, and these have about "
                    f"10^{_digits(draws):,.0f}. Pass a number."
                )
        every.append(replace(draw, sampler=_core.AllMultisets(sizes, period), shortcuts=False))
    return every, count


def _digits(draws: Sequence[Draw]) -> float:
    sizes = [n for draw in draws for n in draw.strata or [draw.n_units]]
    logs = (math.lgamma(2 * n) - math.lgamma(n + 1) - math.lgamma(n) for n in sizes)
    return sum(logs) / math.log(10)


def probabilities(draws: Sequence[Draw], count: int) -> Floats:
    factorials = scipy.special.factorial(np.arange(_MOST_UNITS + 1))
    chances = np.ones(count)
    for draw in draws:
        step = max(1, _CHUNK_CELLS // draw.n_units)
        for start in range(0, count, step):
            counts = draw.unit_counts(np.arange(start, min(start + step, count)))
            chances[start : start + step] /= factorials[counts].prod(axis=-1)
    return chances / chances.sum()
