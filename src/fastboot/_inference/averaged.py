"""The distribution of a bag of little bootstraps, whose summaries are means over its subsets."""

import numpy as np

from fastboot._inference.distribution import Distribution
from fastboot._typing import Floats


class AveragedDistribution(Distribution):
    """A `Distribution` whose quantiles and standard deviation are averaged over subsets.

    The last axis of `values` has the replicates of each subset in turn.
    """

    def __init__(self, values: Floats, resamples_per_subset: int) -> None:
        super().__init__(values)
        # Each subset is a lane of this distribution: (*lanes, subsets, replicates).
        self.subsets = Distribution(values.reshape(*values.shape[:-1], -1, resamples_per_subset))
        self.resamples_per_subset = resamples_per_subset
        self.sd, _ = _mean_and_se_over_subsets(self.subsets.sd)

    def quantile(self, levels: Floats) -> Floats:
        return self.limits(levels)[0]

    def limits(self, levels: Floats, variances: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the means of the subsets' quantiles, and their Monte Carlo standard errors.

        A quantile too far out for one subset's replicates is taken from all the replicates instead.
        """
        # Blom's positions give the i-th of n values the level (i - 0.375) / (n + 0.25), so that a
        # quantile of few replicates is not biased inwards. `quantile` gives it (i - 1) / (n - 1).
        n = self.subsets.count
        blom_levels = ((n + 0.25) * levels[..., None, :] - 0.625) / (n - 1)
        averaged, mc_errors = _mean_and_se_over_subsets(self.subsets.quantile(blom_levels))
        is_within_subset = np.minimum(levels, 1 - levels) * self.resamples_per_subset >= 0.625
        pooled, _ = super().limits(levels)
        return np.where(is_within_subset, averaged, pooled), mc_errors


def _mean_and_se_over_subsets(values: Floats) -> tuple[Floats, Floats]:
    """Average (*lanes, subsets, k) values over the subsets, and give the mean's standard error."""
    over_subsets = Distribution(values.swapaxes(-1, -2))
    with np.errstate(all="ignore"):
        se = over_subsets.sd / np.sqrt(over_subsets.count)
    return over_subsets.mean[..., 0], se[..., 0]
