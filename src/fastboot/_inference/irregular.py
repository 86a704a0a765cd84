"""What the replicates alone show to be unusual: a single point, a bias, or a pole."""

from typing import NamedTuple

import numpy as np

from fastboot._inference.replicates import BootstrapDistribution, Replicates
from fastboot._typing import Floats, Mask

BIASED, TOO_BIASED = 0.25, 4.0  # standard errors; `bias_and_se` has the first too
_LEAST_ON_EACH_SIDE = 0.005  # the proportion of replicates on each side of an estimate
_FEWEST_TO_TELL = 30  # replicates
_TIED_QUARTILES = 1e-9  # quartiles so much nearer together than the tails are one value
_POLE_LEVELS = np.geomspace(0.0063 / 16, 0.0063 * 4, 13)
_LOWER_LEVELS = np.concatenate([[0.25], _POLE_LEVELS, _POLE_LEVELS / 5])
_PROBED_LEVELS = np.concatenate([_LOWER_LEVELS, 1 - _LOWER_LEVELS, [0.5]])


class Irregularities(NamedTuple):
    """What is unusual about the replicates of each entry. None stands for no entry."""

    is_point: Mask | None = None  # they are all the same
    pole_probability: Floats | None = None  # see `probability_of_pole`
    is_one_sided: Mask | None = None  # they lie too far to one side of the estimate for limits
    is_biased: Mask | None = None


def unless_empty(mask: Mask) -> Mask | None:
    return mask if np.count_nonzero(mask) else None


def is_biased(replicates: Replicates, bias: Floats, se: Floats) -> Mask:
    """Which entries have a bias that matters, or infinite replicates that hide whether they do."""
    is_small = np.abs(bias) <= np.maximum(BIASED * se, replicates.tolerance)
    return np.isfinite(replicates.estimate) & ~(is_small & np.isfinite(bias))


def is_too_biased(distribution: BootstrapDistribution, bias: Floats, se: Floats) -> Mask:
    """Which entries are so biased that the statistic must mean something else on a resample."""
    return (np.abs(bias) > TOO_BIASED * se) & (distribution.count[..., 0] >= _FEWEST_TO_TELL)


def is_one_sided(replicates: Replicates, distribution: BootstrapDistribution) -> Mask:
    """Which entries have nearly all of their replicates on one side of the estimate."""
    below = distribution.proportion_below(replicates.estimate, replicates.tolerance)
    is_extreme = np.minimum(below, 1 - below) < _LEAST_ON_EACH_SIDE
    return (is_extreme & (distribution.count >= _FEWEST_TO_TELL))[..., 0]


def probability_of_pole(distribution: BootstrapDistribution) -> Floats | None:
    """Roughly the probability that a denominator has the other sign; None if it is 0 everywhere.

    Such a ratio has Cauchy's tails, which lie many interquartile ranges out on both sides, and grow
    like 1 / level. The factor of four makes a 95% interval infinite a little sooner than Fieller's.
    Infinite replicates show no pole by themselves, so with those the sign must be seen to change.
    """
    quantiles, n_levels = distribution.quantile(_PROBED_LEVELS), len(_LOWER_LEVELS)
    lower_quartile, upper_quartile = quantiles[..., :1], quantiles[..., n_levels : n_levels + 1]
    if not np.count_nonzero(
        upper_quartile - distribution.minimum > 6 * (upper_quartile - lower_quartile)
    ):
        return None
    median = quantiles[..., -1:]
    below, above = median - quantiles[..., :n_levels], quantiles[..., n_levels:-1] - median
    widths = below + above
    interquartile = widths[..., :1]
    near, far = np.s_[..., 1 : n_levels // 2 + 1], np.s_[..., n_levels // 2 + 1 :]
    has_both_signs = (distribution.minimum < 0) & (distribution.maximum > 0)
    shorter_tail = np.minimum(below, above)[near]
    is_pole = (shorter_tail > 6 * interquartile) & (interquartile > _TIED_QUARTILES * shorter_tail)
    is_pole &= (widths[far] >= 1.8 * widths[near]) & (np.isfinite(widths[far]) | has_both_signs)
    if not np.count_nonzero(is_pole):
        return None
    return 4 * np.where(is_pole, _POLE_LEVELS, 0).max(axis=-1, keepdims=True)
