"""Replicates as the interval methods take them, and what a method makes of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._inference.averaged import AveragedDistribution
from fastboot._inference.distribution import Distribution
from fastboot._inference.exact import ExactDistribution
from fastboot._typing import Array, Floats, Mask, having, immutable

Law = Distribution | ExactDistribution

_ATOM = 0.05  # the share of replicates on the estimate that marks a discrete statistic
_WITH_AN_AXIS = ("values", "errors", "probabilities", "expansion", "safeguards", "under_null")


@immutable
class Replicates:
    """All that an interval needs. Every field starts with the axes of `estimate`.

    `values`, `errors` and `probabilities` have one more axis, for the replicates. So have the last
    three fields, for their parts.
    """

    estimate: Floats
    values: Floats
    tolerance: Floats  # the largest difference that is a tie
    acceleration: Floats | None = None
    errors: Floats | None = None  # of each replicate
    observed_error: Floats | None = None
    scale: Floats | None = None  # turns a replicate's error into the estimate's
    probabilities: Floats | None = None  # of each replicate, if they were enumerated
    period: int | None = None  # the replicates of each subset, in a bag of little bootstraps
    expansion: Floats | None = None  # from `influence`
    safeguards: Floats | None = None  # see that module
    under_null: Floats | None = None  # the five numbers of `inverted`, for each replicate

    @classmethod
    def combined(
        cls, combine: Callable[[list[Floats], int], Floats], parts: Sequence["Replicates"]
    ) -> "Replicates":
        """Field by field. `combine` is also told how many axes follow those of the estimate."""
        fields = {
            name: [vars(part)[name] for part in parts]
            for name in vars(parts[0])
            if name != "period"
        }
        if known := [each for each in fields["safeguards"] if each is not None]:
            blanks = (np.zeros(each.estimate.shape + known[0].shape[-1:]) for each in parts)
            pairs = zip(fields["safeguards"], blanks, strict=True)
            fields["safeguards"] = [blank if own is None else own for own, blank in pairs]
        present = {k: v for k, v in fields.items() if all(each is not None for each in v)}
        return cls(
            **{k: combine(v, int(k in _WITH_AN_AXIS)) for k, v in present.items()},
            period=parts[0].period,
        )

    def each(self, change: Callable[[Floats, int], Floats]) -> "Replicates":
        return self.combined(lambda arrays, trailing: change(arrays[0], trailing), [self])

    having = having

    def law(self, values: Floats) -> Law:
        if self.period:
            return AveragedDistribution(values, self.period)
        if self.probabilities is None:
            return Distribution(values)
        return ExactDistribution(values, np.nan_to_num(self.probabilities))

    def adjusted(self, recentre: bool) -> tuple["Replicates", Floats | None]:
        """As errors of the estimate's own size, and how far recentring moved them back."""
        if self.scale is None and not recentre:
            return self, None
        estimate = self.estimate[..., None]
        with np.errstate(all="ignore"):
            shifts = self.values - estimate
            drift = self._drift(shifts) if recentre else np.zeros(estimate.shape)
            shifts = (shifts - drift) * (1 if self.scale is None else self.scale[..., None])
            return self.having(values=estimate + shifts), drift[..., 0]

    def _drift(self, shifts: Floats) -> Floats:
        """Their mean, unless that is chance, or would move a discrete statistic off its values."""
        law = self.law(shifts)
        tied = np.mean(np.abs(shifts) <= self.tolerance[..., None], axis=-1, keepdims=True)
        by_chance = np.abs(law.mean) < 4 * law.deviation / np.sqrt(law.count)
        unmoved = (tied > _ATOM) | (by_chance & (tied > 0)) | ~np.isfinite(law.mean)
        return np.where(unmoved, 0.0, law.mean)


class Summary(NamedTuple):
    """One method's outcome. The limits and their errors end with an axis of low and high."""

    limits: Floats
    limit_errors: Floats
    bias: Floats
    standard_error: Floats
    n_undefined: Array
    degenerate: Mask
