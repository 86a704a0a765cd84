"""The delta-method variance of a statistic: the spread of each unit's linear effect on it."""

import itertools

import numpy as np

from fastboot._engine.plan import Plan, Reduced
from fastboot._statistics.expression import in_chunks, in_lanes
from fastboot._statistics.gradient import Gradient
from fastboot._statistics.moments import deviations
from fastboot._typing import Array, Floats

# Below this share of the terms that were added to get it, a variance is redone unit by unit;
# below the second it is rounding error.
_CANCELLED = 1e-6
_NOISE = 1e-28


def variance(
    plan: Plan, slopes: Gradient, reduced: Reduced, start: int, shape: tuple[int, ...]
) -> Floats:
    """What one sample adds to the variance of replicates `start` onwards."""
    quick, scale = np.zeros(shape), np.zeros(shape)
    for a, b in itertools.combinations_with_replacement(plan.crossed, 2):
        covariance = reduced[a, b] - reduced[a] * reduced[b] / plan.draw.size
        quick += (1 if a == b else 2) * slopes[a] * slopes[b] * covariance
        if a == b:
            scale += slopes[a] ** 2 * reduced[a, a]
    for cells in in_chunks(quick < _CANCELLED * scale, plan.draw.n_units):
        effects = sum(
            np.broadcast_to(slopes[key], shape)[cells][:, None]
            * in_lanes(plan.terms[key], cells, shape)
            for key in plan.crossed
        )
        redone = _spread(np.asarray(effects), plan.draw.unit_counts(start + cells[-1]))
        quick[cells] = np.where(redone > _NOISE * scale[cells], redone, 0.0)
    return quick


def observed_variance(terms: Reduced, slopes: Gradient) -> Floats:
    effects = np.atleast_1d(sum(slopes[key] * terms[key] for key in terms if key in slopes))
    return _spread(effects, np.ones(effects.shape))


def _spread(effects: Floats, counts: Array) -> Floats:
    return (counts * deviations(effects, counts) ** 2).sum(axis=-1)
