"""Simultaneous limits and adjusted p-values, which hold for all the entries of a result at once."""

import math

import numpy as np

from fastboot._inference.intervals import Intervals
from fastboot._inference.quantiles import student_quantiles
from fastboot._typing import Floats, Indices

ADJUSTMENTS = ("holm", "fdr", "max-t")
_MAX_CHUNK_VALUES = 1 << 20  # entries times replicates that are standardized at a time


class MaxTCorrection:
    """Converts between each entry's error rate and the family-wise one, by the max-t method.

    The correction comes from the distribution of each replicate's largest standard score, and is
    kept between no correction and Bonferroni's. It is Bonferroni's if the replicates are not a
    random sample of the joint distribution, or if some entry has no finite, positive standard
    deviation. Entries whose 95% interval has no width are not counted in the family.
    """

    def __init__(self, intervals: Intervals, alternative: str) -> None:
        intervals = intervals.for_joint_limits
        replicates, distribution = intervals.replicates, intervals.distribution
        limits, _ = intervals.limits(np.array([0.025, 0.975]))
        members = np.flatnonzero(limits[..., 0] < limits[..., 1])
        self.n_members = max(len(members), 1)
        self.n_sides = 2 if alternative == "two-sided" else 1
        self.sorted_maxima: Floats | None = None  # None means Bonferroni's correction

        values = replicates.values.reshape(-1, replicates.values.shape[-1])
        means, sds = distribution.mean.reshape(-1, 1), distribution.sd.reshape(-1, 1)
        can_standardize = np.all((sds[members] > 0) & np.isfinite(sds[members]))
        if replicates.are_random and can_standardize and self.n_members > 1:
            self.sorted_maxima = np.sort(_largest_scores(values, means, sds, members, alternative))

    def tail(self, level: float) -> float:
        """Return the tail probability for each limit, so that all hold with confidence `level`."""
        unadjusted = (1 - level) / self.n_sides
        bonferroni = unadjusted / self.n_members
        if self.sorted_maxima is None:
            return bonferroni
        critical_score = np.quantile(self.sorted_maxima, level, method="higher")
        normal_tail = math.erfc(critical_score / math.sqrt(2)) / 2
        return float(np.clip(normal_tail, bonferroni, unadjusted))

    def adjusted(self, pvalues: Floats) -> Floats:
        """Adjust p-values for the family, by inverting `tail`.

        Each becomes 1 less the level at which the simultaneous limits just reach the null value.
        """
        if self.sorted_maxima is None:
            family_wise = np.ones(pvalues.shape)
        else:
            scores = -student_quantiles(pvalues / self.n_sides, np.inf)
            family_wise = 1 - np.searchsorted(self.sorted_maxima, scores) / len(self.sorted_maxima)
        return np.clip(family_wise, pvalues, self.n_members * pvalues)


def _largest_scores(
    values: Floats, means: Floats, sds: Floats, members: Indices, alternative: str
) -> Floats:
    """Return each replicate's most extreme standard score among the `members`, ignoring NaN.

    `values` has shape (entries, replicates), and `means` and `sds` have shape (entries, 1).
    """
    n_replicates = values.shape[-1]
    maxima = np.full(n_replicates, -np.inf)
    chunk_size = max(1, _MAX_CHUNK_VALUES // n_replicates)
    for start in range(0, len(members), chunk_size):
        entries = members[start : start + chunk_size]
        scores = (values[entries] - means[entries]) / sds[entries]
        if alternative == "two-sided":
            scores = np.abs(scores)
        elif alternative == "less":
            scores = -scores
        maxima = np.fmax(maxima, np.fmax.reduce(scores))
    return maxima


def holm_or_fdr(pvalues: Floats, adjust: str) -> Floats:
    """Adjust p-values by Holm's (1979) method, or for "fdr" by Benjamini and Hochberg's (1995).

    A NaN stays NaN, and does not count as a test.
    """
    flat = np.array(pvalues, dtype=np.float64).ravel()
    n_tests = np.count_nonzero(~np.isnan(flat))
    order = np.argsort(flat)[:n_tests]  # NaN sorts last
    ranks = np.arange(1, n_tests + 1)
    if adjust == "holm":
        flat[order] = np.maximum.accumulate(flat[order] * ranks[::-1])
    else:
        scaled = flat[order] * n_tests / ranks
        flat[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(flat, 1).reshape(np.shape(pvalues))
