"""What a default interval adds to its formula where resamples cannot show the doubt.

`Replicates.safeguards` holds what was learnt from the data itself, in the places named below,
and `widened.pyx` applies it. Zeros change nothing. Each pair is for the lower limit and then
the upper.
"""

import numpy as np

from fastboot._inference.intervals import Law, Replicates
from fastboot._inference.quantiles import student_quantiles
from fastboot._typing import Floats, Mask

N_SAFEGUARDS = 10
LEAST_ERROR = np.s_[..., 0:2]  # a standard error and its freedom, whose t interval must be held
UNBOUNDED = np.s_[..., 2:4]  # the chance that the truth lies beyond all of the data
UNSEEN_SPAN = np.s_[..., 4:6]  # how far the statistic would move if every unit had an unseen event
UNSEEN_UNITS = np.s_[..., 6:8]  # how many units have not had one
UNSEEN = np.s_[..., 4:8]
RANGE = np.s_[..., 8:10]  # 1 if it cannot pass -1 or 1; for the lower limit, 2 if it cannot pass 0

_LOPSIDED = 0.005  # the least share of replicates on each side of an estimate
_FEWEST_TO_TELL = 30
_ROUNDING = 1e-9  # quartiles so much nearer than the tails are one value, as among ties
_POLE_LEVELS = np.geomspace(0.0063 / 16, 0.0063 * 4, 13)
_LOWER = np.concatenate([[0.25], _POLE_LEVELS, _POLE_LEVELS / 5])
_PROBED = np.concatenate([_LOWER, 1 - _LOWER, [0.5]])


def unbounded(limits: Floats, tails: Floats, chance: Floats) -> Floats:
    is_open = chance > np.minimum(tails, 1 - tails)
    return np.where(is_open, np.copysign(np.inf, tails - 0.5), limits)


def chance_of_pole(law: Law) -> Floats | None:
    """About the chance that a denominator has the other sign, which gives Cauchy's tails.

    Those lie many quartile ranges out on both sides, and grow like 1 / level. The factor of four
    makes a 95% interval infinite a little sooner than Fieller's. None if no lane has any.
    """
    found, n = law.quantile(_PROBED), len(_LOWER)
    below, above = found[..., -1:] - found[..., :n], found[..., n:-1] - found[..., -1:]
    widths, near, far = below + above, np.s_[..., 1 : n // 2 + 1], np.s_[..., n // 2 + 1 :]
    quartiles = widths[..., :1]
    shorter = np.minimum(below, above)[near]
    is_pole = (shorter > 6 * quartiles) & (quartiles > _ROUNDING * shorter)
    is_pole &= widths[far] >= 1.8 * widths[near]
    if not np.count_nonzero(is_pole):
        return None
    return 4 * (is_pole * _POLE_LEVELS).max(axis=-1, keepdims=True)


def is_lopsided(replicates: Replicates, law: Law) -> Mask:
    """Whether nearly all of the replicates lie on one side of the estimate."""
    share = law.share_below(replicates.estimate, replicates.tolerance)
    return ((np.minimum(share, 1 - share) < _LOPSIDED) & (law.count >= _FEWEST_TO_TELL))[..., 0]


def near_zero(limits: Floats, tails: Floats, replicates: Replicates, law: Law) -> Floats:
    """For a sum of squares, which no resample makes 0 although the truth may be.

    If it is, the estimate is at most like the bootstrap's bias times a squared normal variate.
    """
    estimate, tail = replicates.estimate[..., None], np.minimum(tails, 1 - tails)
    may_be_zero = estimate < (law.mean - estimate) * student_quantiles(tail / 2, np.inf) ** 2
    wider = np.where(tails > 0.5, np.fmax(limits, law.quantile(tails)), 0.0)
    return np.where(may_be_zero, wider, limits)
