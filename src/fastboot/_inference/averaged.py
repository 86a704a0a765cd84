"""The distribution of a bag of little bootstraps, whose summaries are means over its subsets."""

import numpy as np

from fastboot._inference.distribution import Distribution
from fastboot._typing import Floats


class AveragedDistribution(Distribution):
    def __init__(self, values: Floats, period: int) -> None:
        super().__init__(values)
        self.subsets = Distribution(values.reshape(*values.shape[:-1], -1, period))
        self.period = period
        self.sd = _mean_and_error(self.subsets.sd)[0]

    def quantile(self, levels: Floats) -> Floats:
        return self.limits(levels)[0]

    def limits(self, levels: Floats, variances: Floats | None = None) -> tuple[Floats, Floats]:
        """Quantiles and their Monte Carlo errors. One beyond a subset's reach comes from all."""
        # At Blom's positions a quantile of few replicates is not biased inwards.
        n = self.subsets.count
        limits, errors = _mean_and_error(
            self.subsets.quantile(((n + 0.25) * levels[..., None, :] - 0.625) / (n - 1))
        )
        in_reach = np.minimum(levels, 1 - levels) * self.period >= 0.625
        return np.where(in_reach, limits, super().limits(levels)[0]), errors


def _mean_and_error(values: Floats) -> tuple[Floats, Floats]:
    """Over the subsets, which are the last axis but one."""
    over = Distribution(values.swapaxes(-1, -2))
    with np.errstate(all="ignore"):
        return over.mean[..., 0], (over.sd / np.sqrt(over.count))[..., 0]
