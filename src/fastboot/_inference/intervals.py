"""Bootstrap confidence intervals, each with the Monte Carlo error of its limits.

The formulas are in Efron and Tibshirani (1993), chapters 12 to 14, and Davison and Hinkley
(1997), chapter 5.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastboot._inference.averaged import AveragedDistribution
from fastboot._inference.distribution import Distribution
from fastboot._inference.exact import ExactDistribution
from fastboot._typing import Array, Floats, Mask

# Limits and their Monte Carlo errors, each of shape (*lanes, 2).
Limits = tuple[Floats, Floats]
Law = Distribution | ExactDistribution

_ATOM = 0.05  # the share of replicates on the estimate that marks a discrete statistic
_EXACT_LEVELS = 9999
_PER_REPLICATE = ("values", "errors", "probabilities")


@dataclass(frozen=True)
class Replicates:
    """All that an interval needs. Every field starts with the axes of `estimate`."""

    estimate: Floats
    values: Floats
    tolerance: Floats
    acceleration: Floats | None = None
    errors: Floats | None = None  # of each replicate
    observed_error: Floats | None = None
    scale: Floats | None = None  # turns a replicate's error into the estimate's
    probabilities: Floats | None = None  # of each replicate, if they were enumerated
    period: int | None = None  # the replicates of each subset, in a bag of little bootstraps

    @classmethod
    def none_yet(cls, estimate: Floats) -> "Replicates":
        return cls(estimate, np.empty((*estimate.shape, 0)), estimate)

    @classmethod
    def combined(
        cls, combine: Callable[[list[Floats], int], Floats], parts: Sequence["Replicates"]
    ) -> "Replicates":
        """Field by field. `combine` is also told how many axes follow those of the estimate."""
        fields = {
            name: [vars(part)[name] for part in parts]
            for name in vars(parts[0])
            if name != "period"
        }
        present = {k: v for k, v in fields.items() if all(each is not None for each in v)}
        return cls(
            **{k: combine(v, int(k in _PER_REPLICATE)) for k, v in present.items()},
            period=parts[0].period,
        )

    def each(self, change: Callable[[Floats, int], Floats]) -> "Replicates":
        return self.combined(lambda arrays, trailing: change(arrays[0], trailing), [self])

    def law(self, values: Floats) -> Law:
        if self.period:
            return AveragedDistribution(values, self.period)
        if self.probabilities is None:
            return Distribution(values)
        return ExactDistribution(values, np.nan_to_num(self.probabilities))

    def adjusted(self, recentre: bool) -> tuple["Replicates", Floats | float]:
        """As errors of the estimate's own size, and how far recentring moved them back."""
        if self.scale is None and not recentre:
            return self, 0.0
        estimate = self.estimate[..., None]
        with np.errstate(all="ignore"):
            shifts = self.values - estimate
            drift = self._drift(shifts) if recentre else np.zeros(estimate.shape)
            shifts = (shifts - drift) * (1 if self.scale is None else self.scale[..., None])
            return replace(self, values=estimate + shifts), drift[..., 0]

    def _drift(self, shifts: Floats) -> Floats:
        """Their mean, unless that is chance, or would move a discrete statistic off its values."""
        law = self.law(shifts)
        tied = np.mean(np.abs(shifts) <= self.tolerance[..., None], axis=-1, keepdims=True)
        by_chance = np.abs(law.mean) < 4 * law.deviation / np.sqrt(law.count)
        unmoved = (tied > _ATOM) | (by_chance & (tied > 0)) | ~np.isfinite(law.mean)
        return np.where(unmoved, 0.0, law.mean)


class Summary(NamedTuple):
    limits: Floats
    limit_errors: Floats
    bias: Floats
    standard_error: Floats
    n_undefined: Array
    degenerate: Mask


def _quantiles(law: Law, levels: Floats, level_variance: Floats | None = None) -> Limits:
    """An error in the level becomes one in the limit through the slope of the quantiles there."""
    if level_variance is None:
        level_variance = levels * (1 - levels)
    reach = np.sqrt(level_variance / law.count) * 2
    return law.quantile(levels), (law.quantile(levels + reach) - law.quantile(levels - reach)) / 4


def _percentile(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    return law.limits(tails) if isinstance(law, AveragedDistribution) else _quantiles(law, tails)


def _basic(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    quantiles, errors = _quantiles(law, 1 - tails)
    return 2 * replicates.estimate[..., None] - quantiles, errors


def _normal(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    z = ndtri(tails)
    scores = (law.ordered - law.mean) / law.deviation
    squares = scores * scores
    skewness = np.nansum(squares * scores, axis=-1, keepdims=True) / law.count
    kurtosis = np.nansum(squares * squares, axis=-1, keepdims=True) / law.count
    variance = np.fmax(1 - z * skewness + z * z * (kurtosis - 1) / 4, 0)
    limits = 2 * replicates.estimate[..., None] - law.mean + z * law.deviation
    return limits, law.deviation * np.sqrt(variance / law.count)


def _adjust(
    replicates: Replicates, law: Law, tails: Floats, a: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The share of replicates below the estimate, z0, and BCa's stretch and shift of each tail."""
    share = law.share_below(replicates.estimate, replicates.tolerance)
    z0 = ndtri(share)
    z = z0 + ndtri(tails)
    # Past the pole of the transformation, the limit is the end of the distribution. With every
    # replicate on one side, z0 is infinite and the limits are NaN.
    stretch = 1 / np.maximum(1 - a * z, 1e-3)
    return share, z0, stretch, z * stretch + 0 * z0


def _corrected(replicates: Replicates, law: Law, tails: Floats, a: Floats) -> Limits:
    share, z0, stretch, shift = _adjust(replicates, law, tails, a)
    levels = ndtr(z0 + shift)
    # z0 is estimated from the same replicates; `pull` is the level's derivative in `share`.
    pull = np.exp(-shift * (z0 + shift / 2)) * (1 + stretch * stretch)
    covariance = np.minimum(levels, share) - levels * share
    variance = levels * (1 - levels) + pull * (pull * share * (1 - share) - 2 * covariance)
    return _quantiles(law, levels, abs(variance))


def _bias_corrected(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    return _corrected(replicates, law, tails, np.zeros(1))


def _accelerated(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    assert replicates.acceleration is not None
    return _corrected(replicates, law, tails, replicates.acceleration[..., None])


def pivots(replicates: Replicates) -> Floats:
    """Studentized replicates; undefined where a resample has no spread."""
    assert replicates.errors is not None
    usable = np.where(replicates.errors > 0, replicates.errors, np.nan)
    return (replicates.values - replicates.estimate[..., None]) / usable


def _studentized(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    quantiles, errors = _quantiles(replicates.law(pivots(replicates)), 1 - tails)
    known = replicates.observed_error
    scale = law.deviation
    if known is not None:  # at a stationary point the delta method sees no error at all
        scale = np.where((known > replicates.tolerance)[..., None], known[..., None], scale)
    return replicates.estimate[..., None] - scale * quantiles, scale * errors


METHODS: dict[str, Callable[[Replicates, Law, Floats], Limits]] = {
    "BCa": _accelerated,
    "percentile": _percentile,
    "basic": _basic,
    "BC": _bias_corrected,
    "normal": _normal,
    "studentized": _studentized,
}


def summaries(
    replicates: Replicates,
    methods: Sequence[str],
    level: float,
    alternative: str,
    recentred: Sequence[str] = (),
) -> list[Summary]:
    """The `recentred` methods measure from the replicates' mean. The methods share their sort."""
    found: dict[str, Summary] = {}
    for recentre in {method in recentred for method in methods}:
        adjusted, drift = replicates.adjusted(recentre)
        law = adjusted.law(adjusted.values)
        own = (method for method in methods if (method in recentred) == recentre)
        found |= {
            method: _summary(adjusted, law, drift, method, level, alternative) for method in own
        }
    return [found[method] for method in methods]


def _summary(
    replicates: Replicates,
    law: Law,
    drift: Floats | float,
    method: str,
    level: float,
    alternative: str,
) -> Summary:
    tail = (1 - level) / 2 if alternative == "two-sided" else 1 - level
    estimate = replicates.estimate
    deviation = law.deviation[..., 0]
    with np.errstate(all="ignore"):
        limits, errors = METHODS[method](replicates, law, np.array([tail, 1 - tail]))
        bias = law.mean[..., 0] - estimate + drift
        undefined = np.isnan(pivots(replicates) if method == "studentized" else replicates.values)
    if replicates.probabilities is not None:
        undefined &= replicates.probabilities > 0  # the rest only pad a shorter lane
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
    return Summary(limits, errors, bias, deviation, undefined.sum(axis=-1), degenerate)


def every_limit(replicates: Replicates, method: str, recentre: bool) -> Floats:
    """One-sided limits at evenly spaced levels: one for each defined replicate, then NaN."""
    replicates = replicates.adjusted(recentre)[0]
    with np.errstate(all="ignore"):
        values = pivots(replicates) if method == "studentized" else replicates.values
        count = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
        tails = (np.arange(values.shape[-1]) + 0.5) / count
        if replicates.probabilities is not None:
            tails = (np.arange(_EXACT_LEVELS) + 0.5) / _EXACT_LEVELS
        limits = METHODS[method](replicates, replicates.law(replicates.values), tails)[0]
        return np.where(tails < 1, limits, np.nan)
