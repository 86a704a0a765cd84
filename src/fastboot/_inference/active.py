"""Student's interval from the few units that change a statistic when they are left out."""

from collections.abc import Sequence

import numpy as np

from fastboot._inference.contain import extent
from fastboot._inference.facts import EventLimits, StudentInterval
from fastboot._inference.replicates import Replicates
from fastboot._inference.ties import tally
from fastboot._typing import Floats, Mask

MOST_ACTIVE = 10  # with more, resamples reach far enough
_OFTEN_UNDEFINED = 0.2  # a unit is absent from at least a quarter of the resamples


@np.errstate(all="ignore")
def few_active_units(
    jackknives: Sequence[Floats],
    multiplicities: Sequence[Floats] | None,
    estimate: Floats,
    tolerance: Floats,
    is_exempt: Mask,
    is_grouped: bool,
) -> StudentInterval | None:
    """As `Facts.few_active`, from each sample's jackknife values; None if it applies to no entry.

    `is_grouped` says that a value leaves out several units. A single active group then shows a
    single active unit only if the statistic is undefined without it.
    """
    is_candidate = np.ones(estimate.shape, dtype=bool)
    if not multiplicities:  # a quick count spares most entries the arithmetic below
        n_moved = sum(tally(values, estimate, 2 * tolerance).sum(axis=0) for values in jackknives)
        is_candidate = np.asarray(n_moved <= MOST_ACTIVE)
    if not is_candidate.any():
        return None
    interval = _of_entries(
        [values[is_candidate] for values in jackknives],
        multiplicities,
        estimate[is_candidate],
        tolerance[is_candidate],
        is_exempt[is_candidate],
        is_grouped,
    )
    if interval is None:
        return None
    se, df = np.full(estimate.shape, np.nan), np.full(estimate.shape, np.nan)
    se[is_candidate], df[is_candidate] = interval
    return StudentInterval(se, df)


def _of_entries(
    jackknives: Sequence[Floats],
    multiplicities: Sequence[Floats] | None,
    estimate: Floats,
    tolerance: Floats,
    is_exempt: Mask,
    is_grouped: bool,
) -> StudentInterval | None:
    n_active, n_samples, variance, n_units = *np.zeros((3, *estimate.shape)), 0.0
    for i, values in enumerate(jackknives):
        shifts = values - estimate[..., None]
        counts = multiplicities[i] if multiplicities else np.ones(shifts.shape[-1])
        is_active = ~(np.abs(shifts) <= tolerance[..., None])
        m = is_active @ counts
        if extent(m)[0] > MOST_ACTIVE:
            return None
        mean = np.where(is_active, shifts, 0) @ counts / m
        squares = np.where(is_active, (shifts - mean[..., None]) ** 2, 0) @ counts
        variance = variance + np.where(m > 0, squares * (m - 1) / m, 0)
        n_active, n_samples, n_units = n_active + m, n_samples + (m > 0), n_units + counts.sum()
        is_exempt = is_exempt | np.isinf(values).any(axis=-1)
    applies = (n_active > 0) & (n_active <= MOST_ACTIVE) & (n_active < n_units)
    applies &= np.isfinite(estimate) & ~is_exempt
    if is_grouped:
        applies &= (n_active > n_samples) | np.isnan(variance)
    if not applies.any():
        return None
    se, df = np.sqrt(variance), n_active - n_samples
    return StudentInterval(np.where(applies, se, np.nan), np.where(applies, df, np.nan))


def with_essential_units(
    few_active: StudentInterval | None,
    jackknives: Sequence[Floats],
    replicates: Replicates,
    counts: EventLimits | None,
) -> StudentInterval | None:
    """Mark the entries that are undefined without one unit, as the mean of a group of one is.

    No resample shows how that unit might have varied, however many others are active.
    """
    is_undefined = np.isnan(np.concatenate(jackknives, axis=-1)).any(axis=-1)
    is_often_undefined = np.isnan(replicates.values).mean(axis=-1) > _OFTEN_UNDEFINED
    rests_on_one = is_undefined & is_often_undefined & np.isfinite(replicates.estimate)
    if counts is not None:  # a single event has limits of its own
        rests_on_one = rests_on_one & ~counts.applies
    if not rests_on_one.any():
        return few_active
    se, df = few_active or np.full((2, *rests_on_one.shape), np.nan)
    return StudentInterval(np.asarray(se), np.where(rests_on_one, 0.0, df))
