"""The delta-method variance of a statistic: the spread of each unit's linear effect on it."""

import itertools

import numpy as np

from fastboot._evaluators.passes import Plan
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, in_chunks, in_lanes
from fastboot._statistics.gradient import Gradient
from fastboot._typing import Floats

# Below this share of the terms that were added to get it, a variance is redone unit by unit;
# below the second it is rounding error.
_CANCELLED = 1e-6
_NOISE = 1e-26


def variance(
    plan: Plan, slopes: Gradient, reduced: Reduced, start: int, shape: tuple[int, ...]
) -> Floats:
    """What one sample adds to the variance of replicates `start` onwards."""
    draw, quick, scale = plan.draw, np.zeros(shape), np.zeros(shape)
    if not plan.crossed:
        return quick
    for a, b in itertools.combinations_with_replacement(plan.crossed * draw.exchangeable, 2):
        covariance = reduced[a, b] - reduced[a] * reduced[b] / draw.sampler.n_draws
        quick += (1 if a == b else 2) * slopes[a] * slopes[b] * covariance
        if a == b:
            scale += slopes[a] ** 2 * reduced[a, a]
    doubtful = quick < _CANCELLED * scale if draw.exchangeable else np.ones(shape, dtype=bool)
    for cells in in_chunks(doubtful, draw.n_units):
        parts = [
            np.broadcast_to(slopes[key], shape)[cells][:, None]
            * in_lanes(plan.terms[key], cells, shape)
            for key in plan.crossed
        ]
        if not draw.exchangeable:
            scale[cells] = sum(np.einsum("ij,ij->i", part, part) for part in parts)
        redone = draw.spread(np.asarray(sum(parts)), draw.numbers(start, cells))
        quick[cells] = np.where(redone > _NOISE * scale[cells], redone, 0.0)
    return quick


def observed_variance(terms: Reduced, slopes: Gradient, draw: Draw) -> Floats:
    effects = sum(
        (slopes[key] * terms[key] for key in terms if key in slopes), np.zeros(draw.n_units)
    )
    return draw.spread(effects - effects[..., :1], None)
