"""The delta-method variance of a statistic that is a smooth function of sums.

A unit's *effect* is what it adds to each sum, times the statistic's derivative in that sum. The
variance is that of the total of the drawn units' effects.
"""

import itertools

import numpy as np

from fastboot._evaluators.passes import Plan
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, chunks_of_cells, rows_of_cells
from fastboot._statistics.gradient import Gradient
from fastboot._typing import Floats

# These are proportions of the squared terms that were added up to get a variance.
_CANCELLED = 1e-6  # a smaller variance has lost too many digits, and is redone unit by unit
_ROUNDING = 1e-26  # a smaller variance is rounding error, and counts as 0


def replicate_variances(
    plan: Plan, derivatives: Gradient, reduced: Reduced, start: int, shape: tuple[int, ...]
) -> Floats:
    """What the plan's sample adds to the variance of each replicate, from `start` onwards.

    `reduced` has the replicates' sums, and `derivatives` the statistic's derivative in each. The
    result has the replicates' `shape`, which is (*outputs, *lanes, replicates).
    """
    draw, keys = plan.draw, plan.differentiated
    variance, scale = np.zeros(shape), np.zeros(shape)
    if not keys:
        return variance
    if draw.exchangeable:  # the kernel has summed the products of each pair of terms
        for a, b in itertools.combinations_with_replacement(keys, 2):
            covariance = reduced[a, b] - reduced[a] * reduced[b] / draw.sampler.n_draws
            variance += (1 if a == b else 2) * derivatives[a] * derivatives[b] * covariance
            if a == b:
                scale += derivatives[a] ** 2 * reduced[a, a]
        needs_effects = variance < _CANCELLED * scale
    else:
        needs_effects = np.ones(shape, dtype=bool)

    for cells in chunks_of_cells(needs_effects, draw.n_units):
        effects_by_sum = [  # each of shape (cells, units)
            np.broadcast_to(derivatives[key], shape)[cells][:, None]
            * rows_of_cells(plan.terms[key], cells, shape)
            for key in keys
        ]
        if not draw.exchangeable:
            scale[cells] = sum(np.einsum("ij,ij->i", effect, effect) for effect in effects_by_sum)
        from_effects = draw.variance_of_sum(
            np.asarray(sum(effects_by_sum)), draw.replicate_numbers(start, cells)
        )
        variance[cells] = np.where(from_effects > _ROUNDING * scale[cells], from_effects, 0.0)
    return variance


def observed_variance(terms: Reduced, derivatives: Gradient, draw: Draw) -> Floats:
    """What one sample adds to the estimate's variance, given each unit's `terms` in its sums."""
    effects = np.zeros(draw.n_units)
    for key in terms:
        if key in derivatives:
            effects = effects + derivatives[key] * terms[key]
    # Equal effects then become exact zeros, whose variance has no rounding error.
    return draw.variance_of_sum(effects - effects[..., :1], None)
