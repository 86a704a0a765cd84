"""The replicates of a bootstrap, in the form that the interval methods take."""

from collections.abc import Callable, Sequence

import numpy as np

from fastboot._inference.averaged import AveragedDistribution
from fastboot._inference.distribution import Distribution
from fastboot._inference.exact import ExactDistribution
from fastboot._inference.facts import NO_FACTS, Facts, Merge
from fastboot._typing import Floats, having, immutable

BootstrapDistribution = Distribution | ExactDistribution

_DISCRETE = 0.05  # a statistic is discrete if this proportion of its replicates tie the estimate


@immutable
class Replicates:
    """All that an interval is computed from. Every array starts with the axes of `estimate`.

    `values`, `standard_errors` and `probabilities` have one more axis, for the replicates.
    """

    estimate: Floats
    values: Floats
    tolerance: Floats  # the largest difference that is a tie
    standard_errors: Floats | None = None  # of each replicate, if they are studentized
    observed_se: Floats | None = None  # that of the estimate, by the same formula
    df: Floats | None = None  # of `observed_se`, if that comes from a survey's replicate weights
    # If resamples are smaller than the data: turns a replicate's error into the estimate's.
    scale: Floats | None = None
    probabilities: Floats | None = None  # of each replicate, if all resamples were listed
    # The five coefficients of `inverted.pyx` for each replicate, flattened into one last axis.
    null_coefficients: Floats | None = None
    resamples_per_subset: int | None = None  # in a bag of little bootstraps
    facts: Facts = NO_FACTS

    having = having

    @property
    def are_random(self) -> bool:
        """Whether they have Monte Carlo error: they are neither all resamples, nor a survey's."""
        return self.probabilities is None and self.df is None

    @classmethod
    def merged(cls, parts: Sequence["Replicates"], merge: Merge) -> "Replicates":
        """Merge several parts, field by field. An array that any of them lacks is left out."""
        first = parts[0]
        arrays = {}
        for name in vars(first).keys() - {"resamples_per_subset", "facts"}:
            values = [getattr(part, name) for part in parts]
            if all(value is not None for value in values):
                arrays[name] = merge(values, np.ndim(values[0]) - np.ndim(first.estimate))
        estimates = [part.estimate for part in parts]
        facts = Facts.merged([part.facts for part in parts], estimates, merge)
        return cls(**arrays, resamples_per_subset=first.resamples_per_subset, facts=facts)

    def mapped(self, change: Callable[[Floats, int], Floats]) -> "Replicates":
        """Change every array. `change` is also told how many axes follow those of the estimate."""
        return self.merged([self], lambda arrays, n_last_axes: change(arrays[0], n_last_axes))

    def distribution(self, values: Floats) -> BootstrapDistribution:
        """The distribution of `values`, which has one value for each of these replicates."""
        if self.resamples_per_subset:
            return AveragedDistribution(values, self.resamples_per_subset)
        if self.probabilities is None:
            return Distribution(values)
        return ExactDistribution(values, np.nan_to_num(self.probabilities))

    def rescaled(self, recentre: bool) -> tuple["Replicates", Floats | None]:
        """Apply `scale` to the replicates' errors, after moving their mean to 0 if `recentre`.

        Also returns the bias that recentring removed, or None if nothing was changed.
        """
        if self.scale is None and not recentre:
            return self, None
        estimate = self.estimate[..., None]
        with np.errstate(all="ignore"):
            errors = self.values - estimate
            bias = self._removable_bias(errors) if recentre else np.zeros(estimate.shape)
            errors = (errors - bias) * (1 if self.scale is None else self.scale[..., None])
            return self.having(values=estimate + errors), bias[..., 0]

    def _removable_bias(self, errors: Floats) -> Floats:
        """The mean error, or 0 where removing it would move a discrete statistic off its values."""
        distribution = self.distribution(errors)
        tied = np.mean(np.abs(errors) <= self.tolerance[..., None], axis=-1, keepdims=True)
        is_noise = np.abs(distribution.mean) < 4 * distribution.sd / np.sqrt(distribution.count)
        is_kept = (tied > _DISCRETE) | (is_noise & (tied > 0)) | ~np.isfinite(distribution.mean)
        return np.where(is_kept, 0.0, distribution.mean)
