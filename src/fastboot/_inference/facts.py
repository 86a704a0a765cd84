"""What the jackknife and the statistic's traits say about an estimate, beyond its replicates.

Every array here starts with the axes of the estimate. NaN means that a fact does not apply to that
entry. A last axis "for the sides" has the lower limit's value and then the upper limit's.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._typing import Floats, Mask

# The limits for a small count of events are some of this many variates, counted from the outermost.
N_EVENT_VARIATES = 2039  # a prime, for the lattice on which they lie
EVENT_RANKS = np.unique(np.geomspace(1, N_EVENT_VARIATES // 2 + 1, 36).round().astype(int)) - 1
EVENT_TAILS = (EVENT_RANKS + 0.5) / N_EVENT_VARIATES

# Makes one array from an array for each part. It is also told how many axes follow the estimate's.
Merge = Callable[[list[Floats], int], Floats]


class JackknifeValues(NamedTuple):
    """The statistic with each unit, or each group of units, left out.

    `values` has those of each sample or stratum in turn along its last axis. The next three arrays
    have a last axis for those samples or strata.
    """

    values: Floats
    n_values: Floats
    n_units: Floats
    df_per_unit: Floats  # the degrees of freedom that one unit is worth
    multiplicities: Floats | None = None  # in a table, the observations that a value stands for


class Expansion(NamedTuple):
    """How far the expanded interval goes beyond BCa (Hesterberg 2015)."""

    se_factor: Floats  # the unbiased standard error over the bootstrap's
    df: Floats  # of that standard error, allowing for the kurtosis of the influence values
    df_if_normal: Floats  # the same, if the influence values were normal


class StudentInterval(NamedTuple):
    """The interval `estimate ± t(df) se`, at any level."""

    se: Floats
    df: Floats


class MissingEvents(NamedTuple):
    """An event that none of some units has had. Both arrays have a last axis for the sides."""

    span: Floats  # how far the statistic would move if all of those units had it
    n_units: Floats  # their effective number


class EventLimits(NamedTuple):
    """Clopper and Pearson's limits for a statistic of counts, of which some are small."""

    limits: Floats  # with axes for the sides, and for `EVENT_TAILS`
    is_ratio: Floats  # 1 if a count is, or may be, in a denominator

    @property
    def applies(self) -> Mask:
        return ~np.isnan(self.is_ratio)


class Facts(NamedTuple):
    """A field is None if it has not been worked out, or applies to no entry."""

    jackknife: JackknifeValues | None = None
    acceleration: Floats | None = None  # BCa's
    expansion: Expansion | None = None
    jackknife_se: Floats | None = None
    lacks_jackknife: Floats | None = None  # 1 if it could not be made
    few_active: StudentInterval | None = None  # of the few units that matter; df 0 for just one
    cluster_inflation: Floats | None = None  # the part of `se_factor` that is due to large clusters
    bias_reduced: StudentInterval | None = None  # for a coefficient that rests on few units
    event_limits: EventLimits | None = None
    # For a Kaplan-Meier curve with few events or few at risk: as `EventLimits.limits`.
    beta_product: Floats | None = None
    # For a function of a result's entries: their own limits, carried through it. Laid out alike.
    entry_limits: Floats | None = None
    missing_events: MissingEvents | None = None
    # By side: the probability that the true value lies beyond all of the data.
    beyond_data: Floats | None = None
    bounds: Floats | None = None  # by side: the ends of the statistic's range

    @classmethod
    def merged(cls, parts: Sequence["Facts"], estimates: Sequence[Floats], merge: Merge) -> "Facts":
        """Merge the facts of several parts, given the estimate of each."""
        shapes = [np.shape(estimate) for estimate in estimates]
        fields = {}
        for name, values in zip(cls._fields, zip(*parts, strict=True), strict=True):
            is_incomplete = name in _FROM_JACKKNIFE and any(value is None for value in values)
            fields[name] = None if is_incomplete else _merged(values, shapes, merge)
        return cls(**fields)


NO_FACTS = Facts()
# These hold for every entry, so a part that lacks one has only not worked it out yet.
_FROM_JACKKNIFE = ("jackknife", "acceleration", "expansion")


def _merged(values: Sequence[Any], shapes: list[tuple[int, ...]], merge: Merge) -> Any:
    """Merge one field, which is an array or a named tuple of arrays. A None is filled with NaN."""
    present = [i for i, value in enumerate(values) if value is not None]
    if not present:
        return None
    example = values[present[0]]
    if isinstance(example, tuple):
        filled = [[None] * len(example) if value is None else value for value in values]
        fields = (_merged(field, shapes, merge) for field in zip(*filled, strict=True))
        return type(example)(*fields)
    last_axes = example.shape[len(shapes[present[0]]) :]
    arrays = [
        np.full(shape + last_axes, np.nan) if value is None else value
        for value, shape in zip(values, shapes, strict=True)
    ]
    return merge(arrays, len(last_axes))
