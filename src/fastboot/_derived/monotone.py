"""Finds the outputs that are a monotone function of one entry, and tabulates that function."""

import numpy as np

from fastboot._derived.dependence import SEVERAL, Combine
from fastboot._inference.intervals import Intervals
from fastboot._inference.monotone import MonotoneMaps
from fastboot._inference.replicates import Replicates
from fastboot._typing import Floats, Indices

# The limits at these tails are tabulated exactly. Others lie between two neighbouring replicates.
_USUAL_LEVELS = np.array([0.8, 0.9, 0.95, 0.99])
_USUAL_TAILS = np.concatenate([(1 - _USUAL_LEVELS) / 2, 1 - _USUAL_LEVELS])
_DISTANCES = np.geomspace(0.5, 300, 96)  # from the estimate, in standard errors
_ROUNDING = 1e-12


def tabulated_maps(
    combine: Combine,
    intervals: Intervals,
    entries: Replicates,
    limits: Floats,
    sources: Indices,
    outputs: Floats,
) -> MonotoneMaps | None:
    """None if no output is such a function.

    `limits` are those that the entries show, `sources` has the only entry of each output, and
    `outputs` their replicates.
    """
    candidates = np.flatnonzero(sources != SEVERAL)
    if not len(candidates):
        return None
    points = _points(intervals, limits)
    images, directions = combine(points), np.zeros(len(sources))
    for output in candidates:
        entry = sources[output]
        directions[output] = _check_and_trim(
            points[entry], images[output], entries.values[entry], outputs[output]
        )
    return MonotoneMaps(directions, points[sources], images) if directions.any() else None


@np.errstate(all="ignore")
def _points(intervals: Intervals, limits: Floats) -> Floats:
    """Where to tabulate the functions, besides at the replicates. The estimate comes first."""
    estimate = intervals.replicates.estimate[:, None]
    usual, _ = intervals.limits(np.concatenate([_USUAL_TAILS, 1 - _USUAL_TAILS]))
    distances = np.abs(usual - estimate)
    scale = np.max(distances, axis=1, keepdims=True, initial=0, where=np.isfinite(distances)) / 2.5
    grid = estimate + scale * np.concatenate([-_DISTANCES, _DISTANCES])
    bounds = intervals.replicates.facts.bounds
    ends = np.full(limits.shape, [-np.inf, np.inf])
    if bounds is not None:
        ends = np.where(np.isnan(bounds), ends, bounds)
    points = np.hstack([estimate, limits, usual, np.clip(grid, ends[:, :1], ends[:, 1:]), ends])
    return np.where(np.isnan(points), estimate, points)


@np.errstate(all="ignore")
def _check_and_trim(points: Floats, images: Floats, replicates: Floats, outputs: Floats) -> int:
    """1 if the function rises through all the replicates, -1 if it falls, and otherwise 0.

    Beyond them it may turn, or be undefined. No limit can be set from there on, so those `images`
    are made infinite, in place.
    """
    is_defined = ~np.isnan(replicates)
    x, y = np.r_[points, replicates[is_defined]], np.r_[images, outputs[is_defined]]
    if np.isnan(points[0]) or np.isnan(y[0]) or np.isnan(y[len(points) :]).any():
        return 0
    order = np.argsort(x)
    x, y = x[order], y[order]
    # The direction is that of the change nearest to the estimate.
    changed = np.flatnonzero(np.abs(y - images[0]) > _ROUNDING * np.abs(images[0]))
    centre = np.searchsorted(x, points[0])
    if not len(changed):
        return 0
    nearest = changed[np.abs(changed - centre).argmin()]
    direction = np.nan_to_num(np.sign(y[nearest] - images[0]) * np.sign(x[nearest] - points[0]))
    sizes = np.nan_to_num(np.minimum(np.abs(y[1:]), np.abs(y[:-1])), posinf=0)
    is_level = (y[1:] == y[:-1]) | (np.abs(np.diff(y)) <= _ROUNDING * sizes)
    breaks = np.flatnonzero(~(is_level | ((direction * np.diff(y) > 0) & (x[1:] > x[:-1]))))
    low = x[breaks[breaks < centre].max(initial=-1) + 1]
    high = x[breaks[breaks >= centre].min(initial=len(x) - 1)]
    seen = np.r_[points[0], replicates[is_defined]]
    is_inside = (x[breaks] >= seen.min()) & (x[breaks + 1] <= seen.max())
    if not direction or is_inside.any() or seen.min() < low or seen.max() > high:
        return 0
    images[points < low], images[points > high] = -direction * np.inf, direction * np.inf
    return int(direction)
