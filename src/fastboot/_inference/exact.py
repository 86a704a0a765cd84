"""The distribution of an enumerated bootstrap."""

import numpy as np

from fastboot._typing import Floats

_ROUNDING = 1e-12  # of a cumulative probability


def distinct(values: Floats, tolerance: Floats, chances: Floats) -> tuple[Floats, Floats]:
    """The distinct replicates in order, with their probabilities. Ties are one value.

    The replicates of a vector are the same only if every entry is.
    """
    lanes = values.reshape(-1, values.shape[-1])
    kinds = np.zeros(len(chances), dtype=np.intp)
    for lane, tie in zip(lanes, tolerance.ravel(), strict=True):
        order = np.argsort(lane)
        with np.errstate(invalid="ignore"):
            steps = (np.diff(lane[order]) > tie) | np.diff(np.isnan(lane[order]))
        kinds *= len(chances)
        kinds[order[1:]] += np.cumsum(steps)
        _, first, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    return values[..., first], np.bincount(kinds, chances).astype(np.float64)


class ExactDistribution:
    """As `Distribution`, for values with probabilities; it has no Monte Carlo error."""

    def __init__(self, values: Floats, probabilities: Floats) -> None:
        order = np.argsort(values)
        self.ordered = np.take_along_axis(values, order, -1)
        defined = ~np.isnan(self.ordered)
        with np.errstate(all="ignore"):
            weights = np.take_along_axis(probabilities, order, -1) * defined
            self.weights = weights / weights.sum(axis=-1, keepdims=True)
            self.cumulative = np.cumsum(self.weights, axis=-1)
            self.count = np.full((*values.shape[:-1], 1), np.inf)
            self.minimum = self.ordered[..., :1]
            self.maximum = np.fmax.reduce(self.ordered, axis=-1, keepdims=True)
            origin = np.nan_to_num(self.quantile(np.array([0.5])), posinf=0, neginf=0)
            shifts = np.where(defined, self.ordered - origin, 0)
            shift = (self.weights * shifts).sum(axis=-1, keepdims=True)
            self.mean = origin + shift
            weighted = np.sqrt(self.weights) * (shifts - shift)
            self.sd = np.hypot.reduce(np.abs(weighted), axis=-1, keepdims=True)

    def quantile(self, levels: Floats) -> Floats:
        """The least value whose cumulative probability reaches the level."""
        search = np.vectorize(np.searchsorted, signature="(n),(k)->(k)")
        places = search(self.cumulative, np.clip(levels, 0, 1) - _ROUNDING)
        places = np.minimum(places, self.ordered.shape[-1] - 1)
        return np.where(np.isnan(levels), np.nan, np.take_along_axis(self.ordered, places, -1))

    def limits(self, levels: Floats, variances: Floats | None = None) -> tuple[Floats, Floats]:
        limits = self.quantile(levels)
        return limits, 0 * limits

    def proportion_below(self, estimate: Floats, tolerance: Floats) -> Floats:
        gaps = estimate[..., None] - self.ordered
        signs = np.where(np.abs(gaps) > tolerance[..., None], np.sign(gaps), 0)
        return 0.5 + (self.weights * signs).sum(axis=-1, keepdims=True) / 2
