"""The interval methods, each with the Monte Carlo error of its limits.

The formulas are in Efron and Tibshirani (1993), chapters 12 to 14, and Davison and Hinkley
(1997), chapter 5.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastboot._inference.distribution import corrected_levels
from fastboot._inference.intervals import Law, Replicates
from fastboot._inference.inverted import critical_t
from fastboot._inference.quantiles import student_quantiles
from fastboot._typing import Floats

Limits = tuple[Floats, Floats]  # and their Monte Carlo errors, each with a last axis for the tails


class Method(NamedTuple):
    """`limits(replicates, their distribution, tail probabilities)`, and what that must be given."""

    limits: Callable[[Replicates, Law, Floats], Limits]
    needs_jackknife: bool = False  # for `Replicates.acceleration`
    needs_errors: bool = False  # a standard error for each replicate
    needs_expansion: bool = False  # and it always has the safeguards
    needs_null: bool = False  # replicates with each null value imposed
    title: str | None = None  # if it is not printed by its name


def _percentile(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    return law.limits(tails)


def _basic(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    quantiles, errors = law.limits(1 - tails)
    return 2 * replicates.estimate[..., None] - quantiles, errors


def _normal(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    z = student_quantiles(tails, np.inf)
    scores = (law.ordered - law.mean) / law.deviation
    squares = scores * scores
    skewness = np.nansum(squares * scores, axis=-1, keepdims=True) / law.count
    kurtosis = np.nansum(squares * squares, axis=-1, keepdims=True) / law.count
    variance = np.fmax(1 - z * skewness + z * z * (kurtosis - 1) / 4, 0)
    limits = 2 * replicates.estimate[..., None] - law.mean + z * law.deviation
    return limits, law.deviation * np.sqrt(variance / law.count)


def _corrected(replicates: Replicates, law: Law, tails: Floats, *shape: Any) -> Limits:
    share = law.share_below(replicates.estimate, replicates.tolerance)
    return law.limits(*corrected_levels(share, tails, *shape))


def _bias_corrected(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    return _corrected(replicates, law, tails, np.zeros(replicates.estimate.shape))


def _accelerated(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    return _corrected(replicates, law, tails, replicates.acceleration)


def _expanded(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    """Hesterberg's (2015) wider levels, at Welch and Satterthwaite's degrees of freedom."""
    return _corrected(replicates, law, tails, replicates.acceleration, replicates.expansion)


def _inverted(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    estimate, errors = replicates.estimate, replicates.observed_error
    assert replicates.under_null is not None
    assert errors is not None
    tails = np.broadcast_to(tails, (*estimate.shape, tails.shape[-1]))
    critical, doubts = np.empty((2, *tails.shape))
    for place, tail in np.ndenumerate(tails):
        five = replicates.under_null[place[:-1]].reshape(5, -1)
        reach = np.sqrt(tail * (1 - tail) / five.shape[1])
        critical[place] = critical_t(five, tail, 30)
        doubts[place] = (
            abs(critical_t(five, tail + reach, 8) - critical_t(five, tail - reach, 8)) / 2
        )
    errors = errors[..., None]
    return estimate[..., None] - np.where(errors > 0, errors * critical, 0), errors * doubts


@np.errstate(all="ignore")
def pivots(replicates: Replicates) -> Floats:
    """Studentized replicates; undefined where a resample has no spread."""
    assert replicates.errors is not None
    usable = np.where(replicates.errors > 0, replicates.errors, np.nan)
    return (replicates.values - replicates.estimate[..., None]) / usable


def _studentized(replicates: Replicates, law: Law, tails: Floats) -> Limits:
    quantiles, errors = replicates.law(pivots(replicates)).limits(1 - tails)
    known = replicates.observed_error
    scale = law.deviation
    if known is not None:  # at a stationary point the delta method sees no error at all
        scale = np.where((known > replicates.tolerance)[..., None], known[..., None], scale)
    return replicates.estimate[..., None] - scale * quantiles, scale * errors


METHODS = {
    "expanded": Method(_expanded, needs_jackknife=True, needs_expansion=True, title="expanded BCa"),
    "BCa": Method(_accelerated, needs_jackknife=True),
    "percentile": Method(_percentile),
    "basic": Method(_basic),
    "BC": Method(_bias_corrected),
    "normal": Method(_normal),
    "studentized": Method(_studentized, needs_errors=True),
    "inverted": Method(_inverted, needs_null=True, title="inverted-test"),
}
