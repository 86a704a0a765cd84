"""Applies an interval method to replicates, and deals with what all methods meet alike."""

from typing import Any, Protocol

import numpy as np

from fastboot._inference import safeguards
from fastboot._inference.distribution import centre_and_spread, count_undefined
from fastboot._inference.influence import few_units
from fastboot._inference.intervals import Replicates, Summary
from fastboot._inference.methods import METHODS, Limits, pivots
from fastboot._inference.widened import safeguarded
from fastboot._typing import Floats

# Below this tail, or this many replicates in it, a limit may lie beyond the last replicate.
_FAR_TAIL = 0.02
_FEW_IN_TAIL = 20


class Conventions(Protocol):
    """What the scheme and the statistic say about their intervals; see `Rules`."""

    @property
    def recentred(self) -> tuple[str, ...]: ...
    @property
    def fits_extremes(self) -> bool: ...
    @property
    def has_strata(self) -> bool: ...
    @property
    def form(self) -> str: ...


class Intervals:
    """The limits that one method gives at any level. A `promised` one has the safeguards too.

    Several methods may share a dict in `sorts`, so that the replicates are sorted only once.
    """

    def __init__(
        self,
        replicates: Replicates,
        method: str,
        rules: Conventions,
        promised: bool = False,
        sorts: dict[bool, Any] | None = None,
    ) -> None:
        self.method, self.rules = METHODS[method], rules
        self.promised = promised or self.method.needs_expansion
        sorts, recentre = {} if sorts is None else sorts, method in rules.recentred
        if recentre not in sorts:
            adjusted, drift = replicates.adjusted(recentre)
            sorts[recentre] = adjusted, drift, adjusted.law(adjusted.values)
        self.replicates, self.drift, self.law = sorts[recentre]
        self.bias, self.deviation, self.degenerate, self.regular = centre_and_spread(
            self.law, replicates.estimate, replicates.tolerance
        )
        self.lopsided: Any = None
        self.pole = None
        if self.regular or rules.fits_extremes:
            return
        with np.errstate(all="ignore"):
            if rules.form != "squares" or not self.promised:
                self.lopsided = safeguards.is_lopsided(self.replicates, self.law) & ~self.degenerate
            if rules.form == "any" and self.promised:
                self.pole = safeguards.chance_of_pole(self.law)
            if self.pole is not None:
                self.lopsided &= self.pole[..., 0] == 0

    @np.errstate(all="ignore")
    def limits(self, tails: Floats, is_central: bool = False) -> Limits:
        """The truth lies below each with the chance in `tails`, which is (k,) or (*lanes, k).

        `is_central` vouches that many replicates lie beyond each of them.
        """
        replicates, law = self.replicates, self.law
        limits, errors = self.method.limits(replicates, law, tails)
        has_points = not self.regular and any(self.degenerate.flat)
        if has_points:
            limits = np.where(self.degenerate[..., None] & np.isnan(limits), law.first, limits)
            errors[self.degenerate] = 0.0 if replicates.values.shape[-1] > 1 else np.nan
        if self.promised and not self.method.needs_null:
            if not self.method.needs_expansion:  # the spread was not estimated
                replicates = replicates.having(expansion=None)
            plain, expansion = limits, replicates.expansion
            few = None if expansion is None else few_units(expansion)
            if few is not None or replicates.safeguards is not None or not is_central:
                limits = safeguarded(limits, tails, replicates, law, few)
            if self.rules.form == "squares":
                limits = safeguards.near_zero(limits, tails, replicates, law)
            if self.pole is not None:
                limits = safeguards.unbounded(limits, tails, self.pole)
            if has_points:  # a ratio to no events at all says nothing of the other side
                is_open = self.degenerate & np.isinf(replicates.estimate)
                limits = safeguards.unbounded(limits, tails, 1.0 * is_open[..., None])
            if limits is not plain or not self.regular:
                errors[np.isinf(limits)] = 0.0
        if not self.regular:
            unknown = np.isnan(replicates.estimate) | (law.count[..., 0] == 0)
            if self.promised and self.lopsided is not None:
                unknown = unknown | self.lopsided
            limits[unknown] = errors[unknown] = np.nan
        return limits, errors

    def summary(self, tail: float, alternative: str) -> Summary:
        """Each limit that the `alternative` has misses the truth with the chance `tail`."""
        replicates = self.replicates
        counted = pivots(replicates) if self.method.needs_errors else replicates.values
        is_central = tail >= _FAR_TAIL and tail * counted.shape[-1] >= _FEW_IN_TAIL
        limits, errors = self.limits(np.array([tail, 1 - tail]), is_central)
        if replicates.probabilities is not None:  # those of probability 0 only pad a shorter lane
            counted = np.where(replicates.probabilities > 0, counted, 0.0)
        if alternative != "two-sided":
            side, known = (0 if alternative == "less" else 1), ~np.isnan(replicates.estimate)
            limits[known, side], errors[known, side] = (-np.inf, np.inf)[side], 0.0
        bias, deviation = self.bias, self.deviation
        if self.rules.has_strata and self.method.needs_expansion:
            deviation = deviation * replicates.expansion[..., 0]
        bias = bias if self.drift is None else bias + self.drift
        return Summary(limits, errors, bias, deviation, count_undefined(counted), self.degenerate)


def tail_of(level: float, alternative: str) -> float:
    return (1 - level) / 2 if alternative == "two-sided" else 1 - level
