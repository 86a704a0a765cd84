"""P-values from the counts of `ties.tally`."""

from typing import NamedTuple

import numpy as np

from fastboot._inference import ties
from fastboot._inference.intervals import Replicates
from fastboot._inference.summaries import every_limit
from fastboot._typing import Array, Floats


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
    replicates: Replicates, method: str, value: float, alternative: str, recentre: bool = False
) -> tuple[PValue, Floats, Array]:
    """Each tail is the level at which a one-sided interval just reaches `value`.

    Also returns the limits at every level, and how many of them are undefined.
    """
    limits, estimate = every_limit(replicates, method, recentre), replicates.estimate
    above, below, undefined = ties.tally(
        limits, np.full(estimate.shape, value), replicates.tolerance
    )
    tally = np.array([below, above, undefined])
    return (
        from_tally(tally, estimate, limits.shape[-1], alternative, exact=False),
        limits,
        undefined,
    )
