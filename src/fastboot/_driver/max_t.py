"""Family-wise p-values, streamed so that no replicate is kept."""

import math
import threading
from collections.abc import Callable

import numpy as np

from fastboot._driver.testing import Outcome, Tally, UnderNull
from fastboot._evaluators.base import Evaluator
from fastboot._inference import family, pvalues, ties
from fastboot._inference.tolerance import tie_tolerance
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate
from fastboot._typing import Array, Floats

_ROUGH = 64  # replicates that give a column's tolerance and rough unit
_PILOT = 512  # replicates that tell whether the columns already share a scale


class MaxT(Tally):
    """Westfall and Young's step-down p-values."""

    keeps_all = False

    def __call__(self, under: UnderNull) -> Outcome:
        execution, alternative = self.execution, self.alternative
        n_replicates, exact, observed = under.count, under.exact, under.observed.estimate
        maxima = allocate((), n_replicates)
        shape, estimate = observed.shape, observed.reshape(-1)
        first = execution.fill(
            allocate(shape, _ROUGH), under.pilot() if under.pilot else under.task
        )
        tolerance = tie_tolerance(observed, first, under.numbers).reshape(-1)
        first = np.column_stack([estimate, first.reshape(len(estimate), -1)])

        with np.errstate(all="ignore"):
            centres, deviations = _scales(under, execution, first, tolerance)
            slopes = (-1 if alternative == "less" else 1) / deviations
            scores = (estimate - centres) * slopes
            two_sided = alternative == "two-sided"
            thresholds = (np.abs(scores) if two_sided else scores) - tolerance / deviations
        members = np.flatnonzero(~np.isnan(thresholds))
        members = members[np.argsort(thresholds[members], kind="stable")]

        def counted(span: slice, values: Floats) -> Array:
            reached, maxima[span] = family.step_down(
                values, centres, slopes, two_sided, members, thresholds
            )
            return np.vstack([reached, ties.tally(values, estimate, tolerance)])

        reached, *tally = _total(under, execution, n_replicates, counted)
        own = pvalues.from_tally(np.array(tally), estimate, n_replicates, alternative, exact)
        counts = np.full(len(estimate), n_replicates)
        counts[members] = np.maximum.accumulate(reached[members][::-1])[::-1]
        joint = pvalues.from_count(counts, n_replicates, exact)
        # With a skewed null, a doubled tail can exceed the share of absolute scores.
        adjusted = (
            np.where(joint.value >= own.value, *pair) for pair in zip(joint, own, strict=True)
        )
        pvalue = pvalues.PValue(*(each.reshape(shape) for each in adjusted))
        return Outcome(
            observed, maxima, pvalue, tally[2].reshape(shape), exact, own.value.reshape(shape), True
        )


def _total(
    under: UnderNull, execution: Execution, stop: int, counted: Callable[[slice, Floats], Array]
) -> Array:
    """Add up what `counted` makes of each range of the first replicates."""
    total: list[Array] = []
    lock = threading.Lock()

    def consume(start: int, stop: int, values: Floats) -> None:
        counts = counted(slice(start, stop), np.ascontiguousarray(values).reshape(-1, stop - start))
        with lock:
            total[:] = [sum(total, counts)]

    execution.run(under.task, 0, stop, consume)
    return total[0]


def _scales(
    under: UnderNull, execution: Execution, first: Floats, tolerance: Floats
) -> tuple[Floats, Floats]:
    """Each column's null mean and deviation; NaN if it is undefined or nothing changes it.

    `first` holds the estimate and then the first replicates.
    """
    finite = np.isfinite(first)
    origins = first.sum(axis=1, where=finite) / finite.sum(axis=1)
    units = np.abs(first - origins[:, None]).sum(axis=1, where=finite) / finite.sum(axis=1)

    def measured(stop: int) -> tuple[Floats, Floats]:
        sums = _total(
            under, execution, stop, lambda _, values: family.moment_sums(values, origins, units)
        )
        if not under.exact:  # the data is one more arrangement
            sums += family.moment_sums(first[:, :1], origins, units)
        centres, deviations = family.moments(sums, origins, units)
        # A null that is symmetric about 0 must tie with its mirror image.
        centres *= np.abs(centres) > 1e-3 * deviations * under.exact
        return centres, np.where(deviations > tolerance, deviations, np.nan)

    if under.exact or under.count <= _PILOT or _has_units(under.observed):
        return measured(under.count)
    return _shared_scale(*measured(_PILOT)) or measured(under.count)


def _has_units(evaluator: Evaluator) -> bool:
    data = evaluator.data
    if data.lanes is None or any(array.dtype.kind not in "iuf" for array in data.arrays()):
        return True
    try:
        again = evaluator.on(data.mapped(lambda values: 2.0 * values)).estimate
    except Exception:  # it cannot take such data
        return True
    return not np.allclose(again, evaluator.estimate, rtol=1e-9, atol=0, equal_nan=True)


def _shared_scale(centres: Floats, deviations: Floats) -> tuple[Floats, Floats] | None:
    """One scale for all, if theirs differ only by chance; their own would only add noise."""
    usable = ~np.isnan(deviations)
    if not usable.any():
        return None
    by_chance = (2 + math.sqrt(2 * math.log(usable.sum()))) / math.sqrt(_PILOT)
    centre, deviation = np.median(centres[usable]), np.median(deviations[usable])
    gaps = (centres - centre) / deviation, np.log(deviations / deviation)
    if np.max(np.abs(gaps)[:, usable]) > by_chance:
        return None
    centre *= abs(centre) > by_chance * deviation
    return np.full(len(usable), centre), np.where(usable, deviation, np.nan)
