"""Limits and p-values that hold for all the entries of a result at once."""

import math

import numpy as np

from fastboot._inference.intervals import Intervals
from fastboot._inference.quantiles import student_quantiles
from fastboot._typing import Floats

ADJUSTMENTS = ("holm", "fdr", "max-t")
_CHUNK_CELLS = 1 << 20


class Family:
    """Links one entry's error rate to the chance that any errs, by the largest standard score.

    The link is kept between no correction and Bonferroni's, and is Bonferroni's if the replicates
    are no sample of the joint distribution, or some entry has no scale.
    """

    def __init__(self, intervals: Intervals, alternative: str) -> None:
        replicates, distribution = intervals.replicates, intervals.distribution
        self.sides = 2 if alternative == "two-sided" else 1
        low, high = np.moveaxis(intervals.limits(np.array([0.025, 0.975]))[0], -1, 0)
        members = np.flatnonzero(low < high)
        self.size, self.maxima = max(len(members), 1), None
        values = replicates.values.reshape(-1, replicates.values.shape[-1])
        centres, scales = distribution.mean.reshape(-1, 1), distribution.sd.reshape(-1, 1)
        has_scales = np.all((scales[members] > 0) & np.isfinite(scales[members]))
        if replicates.probabilities is not None or not has_scales or self.size == 1:
            return
        maxima, step = np.full(values.shape[-1], -np.inf), max(1, _CHUNK_CELLS // values.shape[-1])
        for some in np.split(members, range(step, len(members), step)):
            scores = (values[some] - centres[some]) / scales[some]
            scores = np.abs(scores) if self.sides == 2 else scores * (-1) ** (alternative == "less")
            maxima = np.fmax(maxima, np.fmax.reduce(scores))
        self.maxima = np.sort(maxima)

    def tail(self, level: float) -> float:
        """Of each entry's limits, for this confidence in them all."""
        own = (1 - level) / self.sides
        if self.maxima is None:
            return own / self.size
        critical = np.quantile(self.maxima, level, method="higher")
        return float(np.clip(math.erfc(critical / math.sqrt(2)) / 2, own / self.size, own))

    def adjusted(self, pvalues: Floats) -> Floats:
        """The inverse: 1 less the level at which the joint limits just reach the null value."""
        joint = np.ones(pvalues.shape)
        if self.maxima is not None:
            scores = -student_quantiles(pvalues / self.sides, np.inf)
            joint = 1 - np.searchsorted(self.maxima, scores) / len(self.maxima)
        return np.clip(joint, pvalues, self.size * pvalues)


def stepwise(pvalues: Floats, adjust: str) -> Floats:
    """Holm's (1979) or Benjamini and Hochberg's (1995) p-values. A NaN is no test."""
    flat = np.array(pvalues, dtype=np.float64).ravel()
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    ranks = np.arange(1, len(order) + 1)
    if adjust == "holm":
        flat[order] = np.maximum.accumulate(flat[order] * ranks[::-1])
    else:
        flat[order] = np.minimum.accumulate((flat[order] * len(order) / ranks)[::-1])[::-1]
    return np.minimum(flat, 1).reshape(np.shape(pvalues))
