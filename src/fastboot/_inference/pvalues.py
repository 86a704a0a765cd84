"""P-values from the counts of `ties.tally`."""

from typing import NamedTuple

import numpy as np

from fastboot._inference import ties
from fastboot._inference.intervals import Intervals
from fastboot._inference.inverted import N_COEFFICIENTS, tail_counts
from fastboot._inference.methods import pivots
from fastboot._inference.replicates import Replicates
from fastboot._typing import Array, Floats

_EXACT_LEVELS = 9999
_WIDEST_ODDS = 35  # as a logarithm; one less such a tail is still below 1
_HALVINGS = 36


class PValue(NamedTuple):
    value: Floats
    error: Floats  # its Monte Carlo standard deviation


def from_count(count: Array, n_replicates: int, exact: bool) -> PValue:
    """`count` replicates are at least as extreme as the data. No p-value is 0.

    The data is one of the arrangements, so a random draw of them counts it once more (Phipson and
    Smyth 2010).
    """
    if exact:
        return PValue(np.maximum(count, 1) / n_replicates, np.zeros(count.shape))
    share = (count + 1) / (n_replicates + 1)
    return PValue(share, np.sqrt(share * (1 - share) / n_replicates))


def from_tally(
    tally: Array, estimate: Floats, n_replicates: int, alternative: str, exact: bool
) -> PValue:
    """Ties and undefined replicates are in both tails. Two sides double the smaller tail."""
    below, above, _ = tally
    less_extreme = {"less": above, "greater": below, "two-sided": np.maximum(below, above)}
    tail = from_count(n_replicates - less_extreme[alternative], n_replicates, exact)
    sides = np.where(np.isnan(estimate), np.nan, 2 if alternative == "two-sided" else 1)
    return PValue(np.minimum(sides * tail.value, 1), sides * tail.error)


def by_inversion(
    intervals: Intervals, value: float, alternative: str
) -> tuple[PValue, Floats, Array]:
    """Each tail is the share of evenly spaced levels whose one-sided limit reaches `value`.

    Also returns those limits, one for each defined replicate, and how many are undefined.
    """
    replicates, estimate = intervals.replicates, intervals.replicates.estimate
    values = pivots(replicates) if intervals.method.needs_errors else replicates.values
    with np.errstate(all="ignore"):
        tails = (np.arange(values.shape[-1]) + 0.5) / np.sum(values == values, -1, keepdims=True)
    if replicates.probabilities is not None:
        tails = (np.arange(_EXACT_LEVELS) + 0.5) / _EXACT_LEVELS
    limits = np.where(tails < 1, intervals.limits(tails)[0], np.nan)
    above, below, undefined = ties.tally(
        limits, np.full(estimate.shape, value), replicates.tolerance
    )
    tally = np.array([below, above, undefined])
    return from_tally(tally, estimate, limits.shape[-1], alternative, False), limits, undefined


def from_intervals(intervals: Intervals, value: Floats, alternative: str) -> Floats:
    """One less the level at which the interval just reaches `value`. It can be all but 0."""
    replicates = intervals.replicates
    tails = (
        _of_imposed_null(replicates, value)
        if intervals.method.needs_null
        else _bisected(intervals, value)
    )
    lower, upper = tails[..., 0], tails[..., 1]
    sides = {"greater": lower, "less": upper, "two-sided": 2 * np.minimum(lower, upper)}
    return np.minimum(sides[alternative], 1)


def _bisected(intervals: Intervals, value: Floats) -> Floats:
    """The tails at which the lower and the upper limit reach it, searched by their log odds."""
    outwards = np.array([-1.0, 1.0])
    edge = value[..., None] * outwards - intervals.replicates.tolerance[..., None]
    odds = np.zeros((*value.shape, 2))
    for step in _WIDEST_ODDS / 2.0 ** np.arange(1, _HALVINGS):
        limits = intervals.limits(1 / (1 + np.exp(odds * outwards)))[0]
        odds += np.where(limits * outwards >= edge, step, -step)
    return np.where(np.isnan(limits), np.nan, 1 / (1 + np.exp(-odds)))


def _of_imposed_null(replicates: Replicates, value: Floats) -> Floats:
    assert replicates.null_coefficients is not None
    assert replicates.observed_se is not None
    with np.errstate(all="ignore"):
        ts = np.nan_to_num((replicates.estimate - value) / replicates.observed_se).clip(-1e9, 1e9)
    tails = np.full((*value.shape, 2), np.nan)
    for lane, t in np.ndenumerate(ts):
        coefficients = replicates.null_coefficients[lane].reshape(N_COEFFICIENTS, -1)
        if not np.isnan(coefficients[0, 0]):
            tails[lane] = (np.array(tail_counts(coefficients, t))[::-1] + 1) / (
                coefficients.shape[1] + 1
            )
    return tails
