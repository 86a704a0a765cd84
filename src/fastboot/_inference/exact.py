"""The distribution of an exact bootstrap, which lists every resample with its probability."""

import numpy as np

from fastboot._typing import Floats

_PROBABILITY_TOLERANCE = 1e-12  # allows for the rounding error in a cumulative probability


def distinct(values: Floats, tolerance: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """Merge the replicates that tie. Return the distinct ones, sorted, with their probabilities.

    `values` has shape (*lanes, replicates). Two replicates are merged only if they tie in every
    lane, to within that lane's `tolerance`. NaNs tie with each other.
    """
    n_replicates = len(probabilities)
    lanes = values.reshape(-1, values.shape[-1])
    # Replicates have the same group number if they tie in all of the lanes seen so far.
    groups = np.zeros(n_replicates, dtype=np.intp)
    for lane, lane_tolerance in zip(lanes, tolerance.ravel(), strict=True):
        order = np.argsort(lane)
        ordered = lane[order]
        with np.errstate(invalid="ignore"):
            is_new_value = (np.diff(ordered) > lane_tolerance) | np.diff(np.isnan(ordered))
        # Combine each group number with the rank in this lane, and then renumber from 0.
        groups *= n_replicates
        groups[order[1:]] += np.cumsum(is_new_value)
        _, first_of_group, groups = np.unique(groups, return_index=True, return_inverse=True)
    return values[..., first_of_group], np.bincount(groups, probabilities).astype(np.float64)


class ExactDistribution:
    """Summaries of values with known probabilities, with the interface of `Distribution`.

    Both arrays have shape (*lanes, values). NaNs are left out. There is no Monte Carlo error, so
    `count` is infinite.
    """

    def __init__(self, values: Floats, probabilities: Floats) -> None:
        order = np.argsort(values)
        self.ordered = np.take_along_axis(values, order, axis=-1)
        is_defined = ~np.isnan(self.ordered)
        with np.errstate(all="ignore"):
            weights = np.take_along_axis(probabilities, order, axis=-1) * is_defined
            self.weights = weights / weights.sum(axis=-1, keepdims=True)
            self.cumulative = np.cumsum(self.weights, axis=-1)
            self.count = np.full((*values.shape[:-1], 1), np.inf)
            self.minimum = self.ordered[..., :1]
            self.maximum = np.fmax.reduce(self.ordered, axis=-1, keepdims=True)
            # Moments are taken about the median, to avoid cancellation. `hypot` avoids overflow.
            origin = np.nan_to_num(self.quantile(np.array([0.5])), posinf=0, neginf=0)
            offsets = np.where(is_defined, self.ordered - origin, 0)
            mean_offset = (self.weights * offsets).sum(axis=-1, keepdims=True)
            self.mean = origin + mean_offset
            weighted_deviations = np.sqrt(self.weights) * (offsets - mean_offset)
            self.sd = np.hypot.reduce(np.abs(weighted_deviations), axis=-1, keepdims=True)

    def quantile(self, levels: Floats) -> Floats:
        """Return, for each level, the least value whose cumulative probability reaches it."""
        search_each_lane = np.vectorize(np.searchsorted, signature="(n),(k)->(k)")
        indices = search_each_lane(self.cumulative, np.clip(levels, 0, 1) - _PROBABILITY_TOLERANCE)
        indices = np.minimum(indices, self.ordered.shape[-1] - 1)
        quantiles = np.take_along_axis(self.ordered, indices, axis=-1)
        return np.where(np.isnan(levels), np.nan, quantiles)

    def limits(self, levels: Floats, variances: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the quantiles, and Monte Carlo errors that are 0 wherever those are finite."""
        limits = self.quantile(levels)
        return limits, 0 * limits

    def proportion_below(self, estimate: Floats, tolerance: Floats) -> Floats:
        """Return the probability of a value below the estimate. A tie counts as half."""
        differences = estimate[..., None] - self.ordered
        signs = np.where(np.abs(differences) > tolerance[..., None], np.sign(differences), 0)
        return 0.5 + (self.weights * signs).sum(axis=-1, keepdims=True) / 2
