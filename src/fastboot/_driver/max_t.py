"""Westfall and Young's step-down p-values, counted so that no entry's replicates are kept."""

import math
from collections.abc import Callable

import numpy as np

from fastboot._driver.nulls import BoundNull
from fastboot._driver.tallies import Outcome, RunningTotal, rough_replicates
from fastboot._inference import family, pvalues, ties
from fastboot._inference.pvalues import PValue
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate
from fastboot._typing import Floats

_PILOT = 512  # replicates that tell whether the entries already share a scale


class MaxT:
    """A `Tally`. Each entry becomes a standard score, by its mean and deviation under the null.

    Finding those takes a pass over the replicates before the one that is counted.
    """

    def __init__(
        self,
        null: BoundNull,
        alternative: str,
        execution: Execution,
        may_have_units: Callable[[], bool],
    ) -> None:
        self.null, self.alternative = null, alternative
        self.estimate = null.estimate.reshape(-1)
        self.maxima = allocate((), null.count)  # each replicate's largest score
        self.counts = RunningTotal()
        rough, tolerance = rough_replicates(null, execution)
        self.tolerance = tolerance.reshape(-1)
        rough = np.column_stack([self.estimate, rough.reshape(len(self.estimate), -1)])
        with np.errstate(all="ignore"):
            self.means, sds = _null_moments(null, execution, may_have_units, rough, self.tolerance)
            self.slopes = (-1 if alternative == "less" else 1) / sds
            scores = (self.estimate - self.means) * self.slopes
            if alternative == "two-sided":
                scores = np.abs(scores)
            self.thresholds = scores - self.tolerance / sds
        defined = np.flatnonzero(~np.isnan(self.thresholds))
        # The entries that take part, from the least extreme to the most.
        self.order = defined[np.argsort(self.thresholds[defined], kind="stable")]

    def add(self, start: int, stop: int, values: Floats) -> None:
        values, two_sided = _by_entry(values, stop - start), self.alternative == "two-sided"
        n_reached, self.maxima[start:stop] = family.step_down(
            values, self.means, self.slopes, two_sided, self.order, self.thresholds
        )
        self.counts.add(np.vstack([n_reached, ties.tally(values, self.estimate, self.tolerance)]))

    def outcome(self) -> Outcome:
        count, exact, shape = self.null.count, self.null.exact, self.null.estimate.shape
        n_reached, tally = self.counts.total[0], self.counts.total[1:]
        unadjusted = pvalues.from_tally(tally, self.estimate, count, self.alternative, exact)
        # No entry may have a smaller p-value than a more extreme one.
        monotone = np.full(len(self.estimate), count)
        monotone[self.order] = np.maximum.accumulate(n_reached[self.order][::-1])[::-1]
        joint = pvalues.from_count(monotone, count, exact)
        # With a skewed null, a doubled tail can exceed the proportion of absolute scores.
        value, error = np.where(joint.value >= unadjusted.value, joint, unadjusted)
        return Outcome(
            self.null.estimate,
            self.maxima,
            PValue(value.reshape(shape), error.reshape(shape)),
            n_undefined=tally[2].reshape(shape),
            exact=exact,
            unadjusted=unadjusted.value.reshape(shape),
            has_maxima=True,
        )


def _by_entry(values: Floats, n_replicates: int) -> Floats:
    return np.ascontiguousarray(values).reshape(-1, n_replicates)


def _null_moments(
    null: BoundNull,
    execution: Execution,
    may_have_units: Callable[[], bool],
    rough: Floats,
    tolerance: Floats,
) -> tuple[Floats, Floats]:
    """Each entry's null mean and standard deviation; NaN if it is undefined or constant.

    `rough` has a row for each entry: its estimate, and then a few replicates.
    """
    is_finite = np.isfinite(rough)
    origins = rough.sum(axis=1, where=is_finite) / is_finite.sum(axis=1)
    scales = np.abs(rough - origins[:, None]).sum(axis=1, where=is_finite) / is_finite.sum(axis=1)

    def of_first(n_replicates: int) -> tuple[Floats, Floats]:
        sums = RunningTotal()

        def add(start: int, stop: int, values: Floats) -> None:
            sums.add(family.moment_sums(_by_entry(values, stop - start), origins, scales))

        execution.run(null.task, 0, n_replicates, add)
        if not null.exact:  # the data is one more arrangement
            sums.add(family.moment_sums(rough[:, :1], origins, scales))
        means, sds = family.moments(sums.total, origins, scales)
        # A null that is symmetric about 0 must tie with its mirror image.
        means *= np.abs(means) > (1e-3 if null.exact else 0) * sds
        return means, np.where(sds > tolerance, sds, np.nan)

    if null.exact or null.count <= _PILOT or may_have_units():
        return of_first(null.count)
    return _common_moments(*of_first(_PILOT)) or of_first(null.count)


def _common_moments(means: Floats, sds: Floats) -> tuple[Floats, Floats] | None:
    """One mean and deviation for all entries, if theirs differ by no more than Monte Carlo error.

    That is so for t statistics, whose own moments would only add noise.
    """
    is_usable = ~np.isnan(sds)
    if not is_usable.any():
        return None
    noise = (2 + math.sqrt(2 * math.log(is_usable.sum()))) / math.sqrt(_PILOT)
    mean, sd = np.median(means[is_usable]), np.median(sds[is_usable])
    differences = (means - mean) / sd, np.log(sds / sd)
    if np.max(np.abs(differences)[:, is_usable]) > noise:
        return None
    if abs(mean) <= noise * sd:
        mean = np.float64(0)
    return np.full(len(is_usable), mean), np.where(is_usable, sd, np.nan)
