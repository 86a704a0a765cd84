"""Runs the bag of little bootstraps."""

import math

import numpy as np

from fastboot._engine.evaluator import Evaluator
from fastboot._engine.execution import Execution
from fastboot._engine.task import allocate
from fastboot._inference import ties
from fastboot._inference.distribution import Distribution
from fastboot._inference.intervals import Replicates
from fastboot._schemes.scheme import Subsets
from fastboot._typing import Floats
from fastboot._warn import warn

_ROUND = 10  # subsets that are fetched together
_SETTLED = 0.02
_UNSETTLED = 0.06


def little_bootstraps(
    evaluator: Evaluator, subsets: Subsets, n_resamples: int, execution: Execution
) -> Replicates:
    """Each replicate is the estimate plus a resample's distance from its own subset's estimate."""
    estimate, period = evaluator.estimate, subsets.period(n_resamples)
    most = subsets.count or max(_ROUND, math.ceil(n_resamples / period))
    shifts = allocate((*estimate.shape, most), period)
    centres = np.empty(shifts.shape[:-1])
    for first in range(0, most, _ROUND):
        count = min(first + _ROUND, most)
        parts = evaluator.subsets([subsets.rows(number) for number in range(first, count)])
        for number, part in enumerate(parts, first):
            centres[..., number] = part.replicates(subsets.draws(None))(0, 1)[..., 0]
            execution.fill(shifts[..., number, :], part.replicates(subsets.draws(number)))
        doubt = _doubt(shifts[..., :count, :])
        if not subsets.count and not doubt > _SETTLED:
            break
    if not subsets.count and doubt > _UNSETTLED:
        warn(
            f"The subsets disagree, so the interval's width is uncertain by {doubt:.0%} and may be "
            "too small. Raise `subset_size`."
        )
    scale = None
    with np.errstate(all="ignore"):
        if not evaluator.estimate_is_known:
            seen = count * min(m / n for m, n in zip(subsets.own_sizes, subsets.sizes, strict=True))
            estimate = np.asarray(centres[..., :count].mean(axis=-1))
            scale = np.full(estimate.shape, math.sqrt(1 + 1 / seen))
            warn(
                "This statistic cannot be computed across partitions, so it is the subsets' mean, "
                f"and its interval is {scale.flat[0]:.2g} times as wide as the full data's."
            )
        shifts = shifts[..., :count, :] - centres[..., :count, None]
        values = estimate[..., None] + shifts.reshape(*estimate.shape, -1)
    tolerance = ties.tolerance(estimate, values, evaluator.data.numbers())
    return Replicates(estimate, values, tolerance, scale=scale, period=period)


def _doubt(replicates: Floats) -> float:
    """The largest relative standard error of a mean of the subsets' standard errors."""
    errors = Distribution(replicates).deviation[..., 0]
    with np.errstate(all="ignore"):
        relative = (
            errors.std(axis=-1) / errors.mean(axis=-1) / math.sqrt(max(errors.shape[-1] - 1, 1))
        )
    return float(np.nan_to_num(relative).max())
