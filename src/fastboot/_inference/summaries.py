"""Applies interval methods to replicates, and deals with what they all meet alike."""

from collections.abc import Sequence

import numpy as np

from fastboot._inference.distribution import centre_and_spread, count_undefined
from fastboot._inference.intervals import Law, Replicates, Summary
from fastboot._inference.methods import METHODS, pivots
from fastboot._typing import Floats

_EXACT_LEVELS = 9999


@np.errstate(all="ignore")
def summaries(
    replicates: Replicates,
    methods: Sequence[str],
    level: float,
    alternative: str,
    recentred: Sequence[str] = (),
) -> list[Summary]:
    """The `recentred` methods measure from the replicates' mean. The methods share their sort."""
    sorted_by: dict[bool, tuple[Replicates, Floats | None, Law]] = {}
    found = {}
    for method in dict.fromkeys(methods):
        if (recentre := method in recentred) not in sorted_by:
            adjusted, drift = replicates.adjusted(recentre)
            sorted_by[recentre] = adjusted, drift, adjusted.law(adjusted.values)
        found[method] = _summary(*sorted_by[recentre], method, level, alternative)
    return list(map(found.__getitem__, methods))


def _summary(
    replicates: Replicates,
    drift: Floats | None,
    law: Law,
    method: str,
    level: float,
    alternative: str,
) -> Summary:
    tail = (1 - level) / 2 if alternative == "two-sided" else 1 - level
    estimate, values, needs = replicates.estimate, replicates.values, METHODS[method]
    limits, errors = needs.limits(replicates, law, np.array([tail, 1 - tail]))
    bias, deviation, degenerate, regular = centre_and_spread(law, estimate, replicates.tolerance)
    counted = pivots(replicates) if needs.needs_errors else values
    if replicates.probabilities is not None:  # those of probability 0 only pad a shorter lane
        counted = np.where(replicates.probabilities > 0, counted, 0.0)
    if not regular:
        limits = np.where(degenerate[..., None] & np.isnan(limits), law.first, limits)
        errors[degenerate] = 0.0 if values.shape[-1] > 1 else np.nan
    if alternative != "two-sided":
        side = 0 if alternative == "less" else 1
        limits[..., side], errors[..., side] = (-np.inf, np.inf)[side], 0.0
    if not regular:
        limits[np.isnan(estimate)] = errors[np.isnan(estimate)] = np.nan
    bias = bias if drift is None else bias + drift
    return Summary(limits, errors, bias, deviation, count_undefined(counted), degenerate)


def every_limit(replicates: Replicates, method: str, recentre: bool) -> Floats:
    """One-sided limits at evenly spaced levels: one for each defined replicate, then NaN."""
    replicates = replicates.adjusted(recentre)[0]
    with np.errstate(all="ignore"):
        values = pivots(replicates) if METHODS[method].needs_errors else replicates.values
        count = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
        tails = (np.arange(values.shape[-1]) + 0.5) / count
        if replicates.probabilities is not None:
            tails = (np.arange(_EXACT_LEVELS) + 0.5) / _EXACT_LEVELS
        limits = METHODS[method].limits(replicates, replicates.law(replicates.values), tails)[0]
        return np.where(tails < 1, limits, np.nan)
