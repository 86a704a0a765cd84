"""Runs the bag of little bootstraps (Kleiner, Talwalkar, Sarkar and Jordan 2014)."""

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
from fastboot._parallel.task import allocate, run_serially
from fastboot._schemes import folds
from fastboot._schemes.deletions import Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import ordinary_draws
from fastboot._schemes.sources import Subsets
from fastboot._typing import Floats
from fastboot._warn import warn

_SUBSETS_PER_ROUND = 10  # the rows of this many are fetched together
# Subsets are added until the standard error's relative uncertainty falls to the first of these.
# If it ends above the second, there is a warning.
_TARGET_UNCERTAINTY, _MOST_UNCERTAINTY = 0.02, 0.06
# The subsets have missed rows that matter if the jackknife's standard error exceeds theirs by this
# factor. A jackknife of few groups needs a larger one, which allows four times its noise.
_LARGEST_SE_RATIO, _LARGEST_SE_RATIO_IF_GROUPED = 1.15, 1.4
_FEW_GROUPS = 50
_LEAST_SE_IN_TOLERANCES = 10  # a smaller standard error may be only rounding error


def little_bootstraps(
    stack: Stack, subsets: Subsets, n_resamples: int, execution: Execution
) -> Replicates:
    """Draw the replicates of a bag of little bootstraps, one subset after another.

    Each replicate is the estimate plus a resample's distance from its own subset's estimate.
    """
    evaluator = stack.evaluator
    estimate = evaluator.estimate
    values, subset_estimates = _resample_subsets(evaluator, subsets, n_resamples, execution)
    n_subsets, resamples_per_subset = values.shape[-2:]
    scale = None
    with np.errstate(all="ignore"):
        if not evaluator.estimate_is_known:
            estimate = np.asarray(subset_estimates.mean(axis=-1))
            scale = np.full(estimate.shape, _inflation_for_mean_of_subsets(subsets, n_subsets))
            warn(
                "This statistic cannot be computed across partitions, so it is the subsets' mean, "
                f"and its interval is {scale.flat[0]:.2g} times as wide as the full data's."
            )
        shifts = values - subset_estimates[..., None]
        del values  # it may be large
        replicates = estimate[..., None] + shifts.reshape(*estimate.shape, -1)
    tolerance = tie_tolerance(estimate, replicates, evaluator.data)
    if scale is None and not stack.traits.quantile_levels:
        scale = _inflation_to_jackknife_se(stack, shifts, tolerance, execution)
    return Replicates(
        estimate, replicates, tolerance, scale=scale, resamples_per_subset=resamples_per_subset
    )


def _resample_subsets(
    evaluator: Evaluator, subsets: Subsets, n_resamples: int, execution: Execution
) -> tuple[Floats, Floats]:
    """The statistic on each resample (..., subsets, resamples), and on each subset (..., subsets).

    Unless the user set their number, subsets are added in rounds until they agree well enough on
    the standard error, or `n_resamples` is used up.
    """
    per_subset = subsets.resamples_per_subset(n_resamples)
    is_adaptive = subsets.n_subsets is None
    most_subsets = subsets.n_subsets or max(_SUBSETS_PER_ROUND, math.ceil(n_resamples / per_subset))
    values = allocate((*evaluator.estimate.shape, most_subsets), per_subset)
    estimates = np.empty(values.shape[:-1])
    for start in range(0, most_subsets, _SUBSETS_PER_ROUND):
        stop = min(start + _SUBSETS_PER_ROUND, most_subsets)
        evaluators = evaluator.subsets([subsets.rows(i) for i in range(start, stop)])
        for i, on_subset in enumerate(evaluators, start):
            estimate_task = on_subset.replicates(subsets.equal_weights())
            estimates[..., i] = estimate_task(0, 1)[..., 0]
            execution.fill(values[..., i, :], on_subset.replicates(subsets.draws(i)))
        uncertainty = _relative_uncertainty_of_se(values[..., :stop, :])
        if is_adaptive and uncertainty <= _TARGET_UNCERTAINTY:
            break
    if is_adaptive and uncertainty > _MOST_UNCERTAINTY:
        warn(
            f"The subsets disagree, so the interval's width is uncertain by {uncertainty:.0%} and "
            "may be too small. Raise `subset_size`."
        )
    return values[..., :stop, :], estimates[..., :stop]


def _inflation_for_mean_of_subsets(subsets: Subsets, n_subsets: int) -> float:
    """The standard error of the mean of the subsets' estimates, relative to the full data's."""
    pairs = zip(subsets.subset_sizes, subsets.sizes, strict=True)
    uses_per_row = n_subsets * min(subset_size / n_rows for subset_size, n_rows in pairs)
    return math.sqrt(1 + 1 / uses_per_row)


def _inflation_to_jackknife_se(
    stack: Stack, shifts: Floats, tolerance: Floats, execution: Execution
) -> Floats:
    """For each entry, the factor that raises the subsets' standard error to the jackknife's.

    The subsets can all miss a few rows that matter, and so agree on too small a value, whereas the
    jackknife sees every row. The factor is 1 unless the jackknife's is clearly larger. `shifts`
    (..., subsets, resamples) are the resamples' distances from their subsets' estimates.
    """
    evaluator, estimate = stack.evaluator, stack.evaluator.estimate
    if stack.traits.is_opaque:
        jackknives, largest_ratio = (
            _jackknife_of_few_groups(evaluator),
            _LARGEST_SE_RATIO_IF_GROUPED,
        )
    else:
        draws = ordinary_draws(evaluator.data, FIXED_KEY)
        jackknives = evaluator.jackknife_values(draws, execution, Grouping(FIXED_KEY))
        largest_ratio = _LARGEST_SE_RATIO
    with np.errstate(all="ignore"):
        jackknife_shifts = [values - estimate[..., None] for values in jackknives]
        jackknife_se = jackknife.summarise(estimate, jackknife_shifts, 0.95).standard_error
        subsets_se = Distribution(shifts).sd[..., 0].mean(axis=-1)
        is_above_rounding = jackknife_se > _LEAST_SE_IN_TOLERANCES * tolerance
        is_too_small = (jackknife_se > largest_ratio * subsets_se) & is_above_rounding
        if np.any(is_too_small & (subsets_se <= tolerance)):
            raise ValueError(
                "The subsets hold none of the rows that make the statistic vary. Raise "
                "`subset_size`, or use the ordinary bootstrap."
            )
        if is_too_small.any():
            warn(
                "The subsets miss rows that matter, so the interval is widened to the jackknife's "
                "standard error. Its shape is unsure; the ordinary bootstrap fits such data better."
            )
        return np.where(is_too_small, jackknife_se / subsets_se, 1.0)


def _jackknife_of_few_groups(evaluator: Evaluator) -> list[Floats]:
    """For each sample, the statistic without each of a few random groups of its rows.

    The groups are few because each value takes a call of the user's function on all the rows.
    """
    whole_samples = [Draw(_core.EqualWeights(n, n), n, size=n) for n in evaluator.sizes]
    jackknives = []
    for sample, draw in enumerate(whole_samples):
        n_groups = min(_FEW_GROUPS, draw.n_rows)
        (group_of_row,) = folds.random_partitions(draw, FIXED_KEY, n_groups, repeats=1)
        draws = list(whole_samples)
        draws[sample] = folds.leaving_out(draw, [group_of_row])
        jackknives.append(run_serially(evaluator.replicates(draws), 0, n_groups))
    return jackknives


def _relative_uncertainty_of_se(values: Floats) -> float:
    """The relative standard error of the mean of the subsets' standard errors, in the worst entry.

    `values` has shape (..., subsets, resamples).
    """
    subset_ses = Distribution(values).sd[..., 0]
    df = max(subset_ses.shape[-1] - 1, 1)
    with np.errstate(all="ignore"):
        relative = subset_ses.std(axis=-1) / subset_ses.mean(axis=-1) / math.sqrt(df)
    return float(np.nan_to_num(relative).max())
