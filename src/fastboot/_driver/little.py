"""Runs the bag of little bootstraps."""

import math

import numpy as np

from fastboot import _core
from fastboot._driver.stack import Stack
from fastboot._evaluators.base import Evaluator
from fastboot._inference import jackknife
from fastboot._inference.distribution import Distribution
from fastboot._inference.replicates import Replicates
from fastboot._inference.tolerance import tie_tolerance
from fastboot._keys import FIXED_KEY
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate, in_pieces
from fastboot._schemes import folds
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import ordinary_draws
from fastboot._schemes.sources import Subsets
from fastboot._typing import Floats
from fastboot._warn import warn

_ROUND = 10  # subsets that are fetched together
_SETTLED = 0.02
_UNSETTLED = 0.06
_MISSED = 1.15
_FEW_GROUPS = 50
_MISSED_BY_FEW = 1.4  # four times the noise of so few


def little_bootstraps(
    stack: Stack, subsets: Subsets, n_resamples: int, execution: Execution
) -> Replicates:
    """Each replicate is the estimate plus a resample's distance from its own subset's estimate."""
    evaluator = stack.evaluator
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
    tolerance = tie_tolerance(estimate, values, evaluator.data)
    if scale is None and not stack.traits.quantile_levels:
        scale = _correction(stack, shifts, tolerance, execution)
    return Replicates(estimate, values, tolerance, scale=scale, resamples_per_subset=period)


def _correction(stack: Stack, shifts: Floats, tolerance: Floats, execution: Execution) -> Floats:
    """Subsets can all miss a few rows that matter, and agree. The jackknife sees every row."""
    evaluator, estimate = stack.evaluator, stack.evaluator.estimate
    draws, most = ordinary_draws(evaluator.data, FIXED_KEY), _MISSED
    if stack.traits.is_opaque:
        values, most = _without_few_groups(evaluator), _MISSED_BY_FEW
    else:
        values = evaluator.jackknife_values(draws, execution, FIXED_KEY)
    with np.errstate(all="ignore"):
        full = jackknife.summarise(
            estimate, [each - estimate[..., None] for each in values], 0.95
        ).standard_error
        own = Distribution(shifts).sd[..., 0].mean(axis=-1)
        missed = (full > most * own) & (full > 10 * tolerance)
        if np.any(missed & (own <= tolerance)):
            raise ValueError(
                "The subsets hold none of the rows that make the statistic vary. Raise "
                "`subset_size`, or use the ordinary bootstrap."
            )
        if missed.any():
            warn(
                "The subsets miss rows that matter, so the interval is widened to the jackknife's "
                "standard error. Its shape is unsure; the ordinary bootstrap fits such data better."
            )
        return np.where(missed, full / own, 1.0)


def _without_few_groups(evaluator: Evaluator) -> list[Floats]:
    """A short jackknife, since each value takes all the rows."""
    whole = [Draw(_core.Even(n, n), n, n) for n in evaluator.sizes]
    values = []
    for sample, draw in enumerate(whole):
        (groups,) = folds.random_partitions(draw, FIXED_KEY, min(_FEW_GROUPS, draw.n_rows), 1)
        draws = [*whole[:sample], folds.leaving_out(draw, [groups]), *whole[sample + 1 :]]
        values.append(in_pieces(evaluator.replicates(draws), 0, groups.max() + 1))
    return values


def _doubt(replicates: Floats) -> float:
    """The largest relative standard error of a mean of the subsets' standard errors."""
    errors = Distribution(replicates).sd[..., 0]
    with np.errstate(all="ignore"):
        relative = (
            errors.std(axis=-1) / errors.mean(axis=-1) / math.sqrt(max(errors.shape[-1] - 1, 1))
        )
    return float(np.nan_to_num(relative).max())
