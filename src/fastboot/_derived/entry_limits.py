"""Carries the entries' own limits through a function, where their replicates show too little.

A group without events has constant replicates, yet an interval of some width. So each such entry's
replicates are replaced by its limits at the levels of their ranks. That keeps the dependence
between the entries, and gives each the spread of its own interval. The quantiles of the function
are then limits for it, as for a generalized pivotal quantity (Weerahandi 1993).
"""

import numpy as np

from fastboot._derived.dependence import Combine
from fastboot._driver.run import Run
from fastboot._inference.default import interpolated
from fastboot._inference.distribution import Distribution
from fastboot._inference.facts import EVENT_TAILS, N_EVENT_VARIATES, Facts
from fastboot._inference.intervals import Intervals
from fastboot._inference.methods import METHODS
from fastboot._keys import FIXED_KEY, generator
from fastboot._schemes.replicate_weights import scales_of
from fastboot._typing import Floats, Mask

_FEWEST_VARIATES = 4 * N_EVENT_VARIATES
_BOTH_SIDES = np.concatenate([EVENT_TAILS, np.nextafter(1 - EVENT_TAILS, 1)])


def has_few_events(run: Run) -> Mask:
    """The entries whose limits follow Clopper and Pearson's for a small count, or for none."""
    is_count = np.zeros(run.replicates.estimate.shape, dtype=bool)
    if run.is_default or METHODS[run.method].needs_expansion:
        is_count |= _is_count(run.replicates.facts)
    if run.monotone:
        is_mapped = run.monotone.maps.directions != 0
        is_count = np.where(is_mapped, has_few_events(run.monotone.source), is_count)
    return is_count


def _is_count(facts: Facts) -> Mask | np.bool_:
    is_count = np.False_ if facts.event_limits is None else facts.event_limits.applies
    if facts.missing_events is None:
        return is_count
    return is_count | (facts.missing_events.span > 0).any(axis=-1)


def has_limits_of_its_own(run: Run) -> Mask:
    """The entries whose interval rests on more than their replicates and jackknife values."""
    replicates, method = run.replicates, METHODS[run.method]
    facts, is_special = replicates.facts, np.zeros(replicates.estimate.shape, dtype=bool)
    if method.needs_se or method.needs_null:
        return ~is_special
    if run.is_default or method.needs_expansion:
        is_special |= _is_count(facts)
        if facts.beyond_data is not None:
            is_special |= (facts.beyond_data > EVENT_TAILS[0]).any(axis=-1)
        for table in facts.beta_product, facts.entry_limits:
            if table is not None:
                is_special |= ~np.isnan(table).all(axis=(-2, -1))
        for interval in facts.few_active, facts.bias_reduced:
            if interval is not None:
                is_special |= ~np.isnan(interval.df)
    if run.monotone:
        is_mapped = run.monotone.maps.directions != 0
        is_special = np.where(is_mapped, has_limits_of_its_own(run.monotone.source), is_special)
    return is_special


def carried_limits(
    run: Run, intervals: Intervals, is_special: Mask, combine: Combine, applies: Mask
) -> Floats:
    """As `Facts.entry_limits`, for the outputs of a flat run to which it `applies`."""
    rng = generator(FIXED_KEY, 0)
    variates = _joint_variates(run, intervals, rng)
    limits, _ = intervals.limits(_BOTH_SIDES)
    counts = run.replicates.facts.event_limits
    if counts is not None and run.monotone is None:  # resamples reach 0, which the truth cannot be
        of_counts = counts.limits.reshape(limits.shape)
        limits = np.where(np.isnan(of_counts), limits, of_counts)
    n = variates.shape[1]
    for entry in np.flatnonzero(is_special):
        shuffled = rng.permutation(n)  # this breaks ties at random
        order = shuffled[np.argsort(variates[entry, shuffled], kind="stable")]
        order = order[: n - np.isnan(variates[entry]).sum()]
        tails = (np.arange(len(order)) + 0.5) / max(len(order), 1)
        with np.errstate(all="ignore"):
            variates[entry, order] = interpolated(limits[entry].reshape(2, -1), tails)
    table = np.full((len(applies), len(_BOTH_SIDES)), np.nan)
    table[applies] = Distribution(combine(variates)[applies]).quantile(_BOTH_SIDES)
    return table.reshape(len(applies), 2, -1)


def _joint_variates(run: Run, intervals: Intervals, rng: np.random.Generator) -> Floats:
    """Equally likely values of all the entries, and enough of them for the farthest tail."""
    replicates = intervals.replicates
    values, n_replicates = replicates.values, replicates.values.shape[1]
    if replicates.df is not None:  # a survey's replicates give a covariance, and no distribution
        deviations = np.nan_to_num(values - replicates.estimate[:, None])
        deviations *= np.sqrt(scales_of(run.conventions.scheme, n_replicates))
        normal = rng.standard_normal((n_replicates, _FEWEST_VARIATES))
        return replicates.estimate[:, None] + deviations @ normal
    if replicates.probabilities is not None:
        cumulative = np.cumsum(np.nan_to_num(replicates.probabilities), axis=1)
        levels = (np.arange(_FEWEST_VARIATES) + 0.5) / _FEWEST_VARIATES
        picks = [np.searchsorted(row, levels * row[-1]) for row in cumulative]
        return np.take_along_axis(values, np.array(picks), axis=1)
    return np.tile(values, -(-_FEWEST_VARIATES // n_replicates))
