"""Bootstrap confidence intervals, each with the Monte Carlo error of its limits.

The formulas are in Efron and Tibshirani (1993), chapters 12 to 14, and Davison and Hinkley
(1997), chapter 5.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastboot._inference import ties
from fastboot._inference.distribution import Distribution
from fastboot._typing import Array, Floats, Mask

# Limits and their Monte Carlo errors, each of shape (*lanes, 2).
Limits = tuple[Floats, Floats]


@dataclass(frozen=True)
class Replicates:
    """All that an interval needs. Every field starts with the axes of `estimate`."""

    estimate: Floats
    values: Floats
    tolerance: Floats
    acceleration: Floats | None = None
    errors: Floats | None = None  # of each replicate
    observed_error: Floats | None = None

    @classmethod
    def none_yet(cls, estimate: Floats) -> "Replicates":
        return cls(estimate, np.empty((*estimate.shape, 0)), estimate)

    @classmethod
    def combined(
        cls, combine: Callable[[list[Floats], int], Floats], parts: Sequence["Replicates"]
    ) -> "Replicates":
        """Field by field. `combine` is also told how many axes follow those of the estimate."""
        fields = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        present = {k: v for k, v in fields.items() if all(each is not None for each in v)}
        return cls(**{k: combine(v, int(k in ("values", "errors"))) for k, v in present.items()})

    def each(self, change: Callable[[Floats, int], Floats]) -> "Replicates":
        return self.combined(lambda arrays, trailing: change(arrays[0], trailing), [self])


class Summary(NamedTuple):
    limits: Floats
    limit_errors: Floats
    bias: Floats
    standard_error: Floats
    n_undefined: Array
    degenerate: Mask


def _quantiles(law: Distribution, levels: Floats, level_variance: Floats | None = None) -> Limits:
    """An error in the level becomes one in the limit through the slope of the quantiles there."""
    if level_variance is None:
        level_variance = levels * (1 - levels)
    reach = np.sqrt(level_variance / law.count) * 2
    return law.quantile(levels), (law.quantile(levels + reach) - law.quantile(levels - reach)) / 4


def _percentile(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    return _quantiles(law, tails)


def _basic(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    quantiles, errors = _quantiles(law, tails[::-1])
    return 2 * replicates.estimate[..., None] - quantiles, errors


def _normal(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    z = ndtri(tails)
    scores = (law.ordered - law.mean) / law.deviation
    squares = scores * scores
    skewness = np.nansum(squares * scores, axis=-1, keepdims=True) / law.count
    kurtosis = np.nansum(squares * squares, axis=-1, keepdims=True) / law.count
    variance = np.fmax(1 - z * skewness + z * z * (kurtosis - 1) / 4, 0)
    limits = 2 * replicates.estimate[..., None] - law.mean + z * law.deviation
    return limits, law.deviation * np.sqrt(variance / law.count)


def _adjust(
    replicates: Replicates, law: Distribution, tails: Floats, a: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The share of replicates below the estimate, z0, and BCa's stretch and shift of each tail."""
    below, above, _ = ties.tally(replicates.values, replicates.estimate, replicates.tolerance)
    share = 0.5 + (below - above)[..., None] / (2 * law.count)  # ties count as half
    z0 = ndtri(share)
    z = z0 + ndtri(tails)
    # Past the pole of the transformation, the limit is the end of the distribution. With every
    # replicate on one side, z0 is infinite and the limits are NaN.
    stretch = 1 / np.maximum(1 - a * z, 1e-3)
    return share, z0, stretch, z * stretch + 0 * z0


def every_limit(replicates: Replicates) -> Floats:
    """One-sided BCa limits at evenly spaced levels: one for each defined replicate, then NaN."""
    assert replicates.acceleration is not None
    law = Distribution(replicates.values)
    with np.errstate(all="ignore"):
        tails = (np.arange(law.ordered.shape[-1]) + 0.5) / law.count
        _, z0, _, shift = _adjust(replicates, law, tails, replicates.acceleration[..., None])
        return law.quantile(ndtr(z0 + shift))


def _corrected(replicates: Replicates, law: Distribution, tails: Floats, a: Floats) -> Limits:
    share, z0, stretch, shift = _adjust(replicates, law, tails, a)
    levels = ndtr(z0 + shift)
    # z0 is estimated from the same replicates; `pull` is the level's derivative in `share`.
    pull = np.exp(-shift * (z0 + shift / 2)) * (1 + stretch * stretch)
    covariance = np.minimum(levels, share) - levels * share
    variance = levels * (1 - levels) + pull * (pull * share * (1 - share) - 2 * covariance)
    return _quantiles(law, levels, abs(variance))


def _bias_corrected(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    return _corrected(replicates, law, tails, np.zeros(1))


def _accelerated(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    assert replicates.acceleration is not None
    return _corrected(replicates, law, tails, replicates.acceleration[..., None])


def pivots(replicates: Replicates) -> Floats:
    """Studentized replicates; undefined where a resample has no spread."""
    assert replicates.errors is not None
    usable = np.where(replicates.errors > 0, replicates.errors, np.nan)
    return (replicates.values - replicates.estimate[..., None]) / usable


def _studentized(replicates: Replicates, law: Distribution, tails: Floats) -> Limits:
    quantiles, errors = _quantiles(Distribution(pivots(replicates)), tails[::-1])
    known = replicates.observed_error
    scale = law.deviation
    if known is not None:  # at a stationary point the delta method sees no error at all
        scale = np.where((known > replicates.tolerance)[..., None], known[..., None], scale)
    return replicates.estimate[..., None] - scale * quantiles, scale * errors


METHODS: dict[str, Callable[[Replicates, Distribution, Floats], Limits]] = {
    "BCa": _accelerated,
    "percentile": _percentile,
    "basic": _basic,
    "BC": _bias_corrected,
    "normal": _normal,
    "studentized": _studentized,
}


def summarise(replicates: Replicates, method: str, level: float, alternative: str) -> Summary:
    tail = (1 - level) / 2 if alternative == "two-sided" else 1 - level
    estimate = replicates.estimate
    law = Distribution(replicates.values)
    deviation, n_defined = law.deviation[..., 0], law.count[..., 0]
    with np.errstate(all="ignore"):
        limits, errors = METHODS[method](replicates, law, np.array([tail, 1 - tail]))
        bias = law.mean[..., 0] - estimate
        if method == "studentized":
            n_defined = np.count_nonzero(~np.isnan(pivots(replicates)), axis=-1)
    unknown = np.isnan(estimate)
    degenerate = (law.last[..., 0] <= law.first[..., 0] + replicates.tolerance) & ~unknown

    if np.count_nonzero(degenerate):
        limits = np.where(degenerate[..., None] & np.isnan(limits), law.first, limits)
        errors[degenerate] = 0.0 if replicates.values.shape[-1] > 1 else np.nan
    if alternative != "two-sided":
        side = 0 if alternative == "less" else 1
        limits[..., side], errors[..., side] = (-np.inf, np.inf)[side], 0.0
    if np.count_nonzero(unknown):
        limits[unknown] = errors[unknown] = deviation[unknown] = np.nan
    n_undefined = np.asarray(replicates.values.shape[-1] - n_defined, dtype=np.int64)
    return Summary(limits, errors, bias, deviation, n_undefined, degenerate)
