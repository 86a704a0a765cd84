"""The interval methods, each with the Monte Carlo error of its limits.

The formulas are in Efron and Tibshirani (1993), chapters 12 to 14, and Davison and Hinkley
(1997), chapter 5. `tails` holds the probability that the truth lies below each limit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._inference.distribution import bca_levels
from fastboot._inference.facts import Expansion
from fastboot._inference.inverted import N_COEFFICIENTS, critical_t
from fastboot._inference.quantiles import student_quantiles
from fastboot._inference.replicates import BootstrapDistribution, Replicates
from fastboot._typing import Floats

Limits = tuple[Floats, Floats]  # and their Monte Carlo errors, each with a last axis for the tails

# Halvings in the search for an inverted test's limit, and for the rougher ones that give its error.
_FINE_SEARCH, _ROUGH_SEARCH = 30, 8


class Method(NamedTuple):
    """An interval formula, and what it needs beyond the replicates."""

    limits: Callable[[Replicates, BootstrapDistribution, Floats], Limits]
    needs_jackknife: bool = False  # for the acceleration
    needs_se: bool = False  # a standard error for each replicate
    needs_expansion: bool = False  # such a method always has the default interval's rules
    needs_null: bool = False  # replicates with each null value imposed
    needs_df: bool = False  # a standard error with its degrees of freedom, from replicate weights
    title: str | None = None  # if it is not printed by its name


def _percentile(
    replicates: Replicates, distribution: BootstrapDistribution, tails: Floats
) -> Limits:
    return distribution.limits(tails)


def _basic(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    quantiles, mc_errors = distribution.limits(1 - tails)
    return 2 * replicates.estimate[..., None] - quantiles, mc_errors


def _normal(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    mean, sd, count = distribution.mean, distribution.sd, distribution.count
    z = student_quantiles(tails, np.inf)
    limits = 2 * replicates.estimate[..., None] - mean + z * sd
    # The Monte Carlo variance of `z sd - mean` depends on the replicates' higher moments.
    scores = (distribution.ordered - mean) / sd
    squares = scores * scores
    skewness = np.nansum(squares * scores, axis=-1, keepdims=True) / count
    kurtosis = np.nansum(squares * squares, axis=-1, keepdims=True) / count
    variance = np.fmax(1 - z * skewness + z * z * (kurtosis - 1) / 4, 0)
    return limits, sd * np.sqrt(variance / count)


def _at_corrected_levels(
    replicates: Replicates,
    distribution: BootstrapDistribution,
    tails: Floats,
    acceleration: Floats | None,
    expansion: Expansion | None = None,
) -> Limits:
    """The quantiles at BCa's levels (Efron and Tibshirani, section 14.3)."""
    assert acceleration is not None
    below = distribution.proportion_below(replicates.estimate, replicates.tolerance)
    if expansion and not _core.all_finite(replicates.estimate):
        # Infinite replicates do not tie with an infinite estimate, so they show no bias.
        below = np.where(np.isinf(replicates.estimate)[..., None], 0.5, below)
    return distribution.limits(*bca_levels(below, tails, acceleration, expansion))


def _bc(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    no_acceleration = np.zeros(replicates.estimate.shape)
    return _at_corrected_levels(replicates, distribution, tails, no_acceleration)


def _bca(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    return _at_corrected_levels(replicates, distribution, tails, replicates.facts.acceleration)


def _expanded(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    """BCa at Hesterberg's (2015) wider levels, with Welch and Satterthwaite's df."""
    facts = replicates.facts
    return _at_corrected_levels(
        replicates, distribution, tails, facts.acceleration, facts.expansion
    )


def _inverted(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    """The farthest null values that a bootstrap t test does not reject."""
    assert replicates.null_coefficients is not None
    assert replicates.observed_se is not None
    estimate, se = replicates.estimate[..., None], replicates.observed_se[..., None]
    tails = np.broadcast_to(tails, (*replicates.estimate.shape, tails.shape[-1]))
    critical, mc_errors = np.empty((2, *tails.shape))
    for index, tail in np.ndenumerate(tails):
        coefficients = replicates.null_coefficients[index[:-1]].reshape(N_COEFFICIENTS, -1)
        critical[index] = critical_t(coefficients, tail, _FINE_SEARCH)
        tail_se = np.sqrt(tail * (1 - tail) / coefficients.shape[1])
        one_way = critical_t(coefficients, tail + tail_se, _ROUGH_SEARCH)
        other_way = critical_t(coefficients, tail - tail_se, _ROUGH_SEARCH)
        mc_errors[index] = abs(one_way - other_way) / 2
    return estimate - np.where(se > 0, se * critical, 0), se * mc_errors


@np.errstate(all="ignore")
def pivots(replicates: Replicates) -> Floats:
    """The studentized replicates. One is NaN if its resample has a standard error of 0."""
    assert replicates.standard_errors is not None
    usable = np.where(replicates.standard_errors > 0, replicates.standard_errors, np.nan)
    return (replicates.values - replicates.estimate[..., None]) / usable


def _studentized(
    replicates: Replicates, distribution: BootstrapDistribution, tails: Floats
) -> Limits:
    quantiles, mc_errors = replicates.distribution(pivots(replicates)).limits(1 - tails)
    se, observed_se = distribution.sd, replicates.observed_se
    if observed_se is not None:  # at a stationary point the delta method gives 0, which is no use
        se = np.where((observed_se > replicates.tolerance)[..., None], observed_se[..., None], se)
    return replicates.estimate[..., None] - se * quantiles, se * mc_errors


def _student(replicates: Replicates, distribution: BootstrapDistribution, tails: Floats) -> Limits:
    """With no degrees of freedom, the limits are infinite."""
    assert replicates.observed_se is not None
    assert replicates.df is not None
    se, df = replicates.observed_se[..., None], replicates.df[..., None]
    distances = se * student_quantiles(tails, np.maximum(df, 1))
    distances = np.where(df == 0, np.where(tails > 0.5, np.inf, -np.inf), distances)
    return replicates.estimate[..., None] + distances, np.zeros(distances.shape)


METHODS = {
    "expanded": Method(_expanded, needs_jackknife=True, needs_expansion=True, title="expanded BCa"),
    "BCa": Method(_bca, needs_jackknife=True),
    "percentile": Method(_percentile),
    "basic": Method(_basic),
    "BC": Method(_bc),
    "normal": Method(_normal),
    "studentized": Method(_studentized, needs_se=True),
    "inverted": Method(_inverted, needs_null=True, title="inverted-test"),
    "t": Method(_student, needs_df=True),
}
