"""P-values, from counts of the replicates under a null hypothesis or by inverting intervals."""

from typing import NamedTuple

import numpy as np

from fastboot._inference import ties
from fastboot._inference.intervals import Intervals
from fastboot._inference.inverted import N_COEFFICIENTS, tail_counts
from fastboot._inference.methods import pivots
from fastboot._inference.replicates import Replicates
from fastboot._typing import Array, Floats

_N_EXACT_LEVELS = 9999  # the levels at which the interval of an exact bootstrap is inverted
_MAX_LOG_ODDS = 35  # one less a tail probability with these log odds is still below 1 as a float
_N_BISECTIONS = 35
_MAX_T = 1e9  # an infinite t is cut to this, so that its square is finite


class PValue(NamedTuple):
    """P-values, with the shape of the estimate."""

    value: Floats
    error: Floats  # the Monte Carlo standard error of each


def from_count(count: Array, n_replicates: int, exact: bool) -> PValue:
    """Return the p-value when `count` replicates are at least as extreme as the data.

    `exact` says that the replicates list every arrangement. The data is one of the arrangements, so
    with a random sample of them it is counted once more (Phipson and Smyth 2010). No p-value is 0.
    """
    if exact:
        return PValue(np.maximum(count, 1) / n_replicates, np.zeros(count.shape))
    proportion = (count + 1) / (n_replicates + 1)
    return PValue(proportion, np.sqrt(proportion * (1 - proportion) / n_replicates))


def from_tally(
    tally: Array, estimate: Floats, n_replicates: int, alternative: str, exact: bool
) -> PValue:
    """Return the p-value from the counts of `ties.tally`. It is NaN where the estimate is.

    Ties and undefined replicates count in both tails. A two-sided test doubles the smaller tail.
    """
    n_below, n_above, _ = tally
    if alternative == "two-sided":
        n_less_extreme, n_sides = np.maximum(n_below, n_above), 2
    elif alternative == "less":
        n_less_extreme, n_sides = n_above, 1
    else:
        n_less_extreme, n_sides = n_below, 1
    one_sided = from_count(n_replicates - n_less_extreme, n_replicates, exact)
    factor = np.where(np.isnan(estimate), np.nan, n_sides)
    return PValue(np.minimum(factor * one_sided.value, 1), factor * one_sided.error)


def by_inversion(
    intervals: Intervals, value: float, alternative: str
) -> tuple[PValue, Floats, Array]:
    """Test a null `value` by counting the evenly spaced levels whose one-sided limit reaches it.

    There is a level for each defined replicate, so the limits can be counted as null replicates
    are. Returns the p-value, those limits, and how many of them are undefined.
    """
    replicates, estimate = intervals.replicates, intervals.replicates.estimate
    if replicates.are_random:
        values = pivots(replicates) if intervals.method.needs_se else replicates.values
        n_defined = np.sum(~np.isnan(values), axis=-1, keepdims=True)
        with np.errstate(all="ignore"):
            tails = (np.arange(values.shape[-1]) + 0.5) / n_defined
    else:
        tails = (np.arange(_N_EXACT_LEVELS) + 0.5) / _N_EXACT_LEVELS
    # Each undefined replicate leaves one tail above 1.
    limits = np.where(tails < 1, intervals.limits(tails)[0], np.nan)
    n_below, n_above, n_undefined = ties.tally(
        limits, np.full(estimate.shape, value), replicates.tolerance
    )
    # A limit above the null value stands for a null replicate below the estimate.
    tally = np.array([n_above, n_below, n_undefined])
    pvalue = from_tally(tally, estimate, limits.shape[-1], alternative, exact=False)
    return pvalue, limits, n_undefined


def from_intervals(intervals: Intervals, value: Floats, alternative: str) -> Floats:
    """Return 1 less the confidence level at which the interval just reaches the null `value`.

    Unlike a p-value from a count, it can be all but 0.
    """
    if intervals.method.needs_null:
        tails = _tails_under_imposed_null(intervals.replicates, value)
        if intervals.has_rules and intervals.replicates.facts.missing_events is not None:
            tails = np.maximum(tails, _tails_by_bisection(intervals, value))
    else:
        tails = _tails_by_bisection(intervals, value)
    of_lower_limit, of_upper_limit = tails[..., 0], tails[..., 1]
    if alternative == "two-sided":
        pvalue = 2 * np.minimum(of_lower_limit, of_upper_limit)
    elif alternative == "less":
        pvalue = of_upper_limit
    else:
        pvalue = of_lower_limit
    return np.minimum(pvalue, 1)


def _tails_by_bisection(intervals: Intervals, value: Floats) -> Floats:
    """Find the tail probabilities at which the lower and the upper limit just reach `value`.

    The result has a last axis for the two limits. The search bisects the log odds of each tail.
    """
    outwards = np.array([-1.0, 1.0])
    # A limit reaches the value, or ties with it, if `limit * outwards` is at least this.
    target = value[..., None] * outwards - intervals.replicates.tolerance[..., None]
    log_odds = np.zeros((*value.shape, 2))
    for step in _MAX_LOG_ODDS / 2.0 ** np.arange(1, _N_BISECTIONS + 1):
        # `limits` takes the tail itself for the lower limit, and 1 less the tail for the upper.
        limits, _ = intervals.limits(1 / (1 + np.exp(log_odds * outwards)))
        log_odds += np.where(limits * outwards >= target, step, -step)
    return np.where(np.isnan(limits), np.nan, 1 / (1 + np.exp(-log_odds)))


def _tails_under_imposed_null(replicates: Replicates, value: Floats) -> Floats:
    """Return the one-sided p-values of the bootstrap t test that imposes the null `value`.

    The last axis has those for the alternatives "greater" and "less", which are the tail
    probabilities at which the lower and the upper limit reach the value.
    """
    assert replicates.null_coefficients is not None
    assert replicates.observed_se is not None
    with np.errstate(all="ignore"):
        observed_t = np.nan_to_num((replicates.estimate - value) / replicates.observed_se)
    tails = np.full((*value.shape, 2), np.nan)
    for lane, t in np.ndenumerate(observed_t.clip(-_MAX_T, _MAX_T)):
        coefficients = replicates.null_coefficients[lane].reshape(N_COEFFICIENTS, -1)
        if np.isnan(coefficients[0, 0]):
            continue
        n_at_or_below, n_at_or_above = tail_counts(coefficients, t)
        n_replicates = coefficients.shape[1]
        tails[lane] = (np.array([n_at_or_above, n_at_or_below]) + 1) / (n_replicates + 1)
    return tails
