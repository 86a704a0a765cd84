"""A tally counts the replicates that are as extreme as the estimate, and gives p-values."""

import threading
from typing import NamedTuple, Protocol

import numpy as np

from fastboot._driver.nulls import BoundNull
from fastboot._inference import pvalues, ties
from fastboot._inference.pvalues import PValue
from fastboot._inference.tolerance import TieData, tie_tolerance
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate
from fastboot._typing import Array, Floats, Mask, immutable

_ROUGH = 64  # replicates that give an entry's tolerance and rough scale


class Clusters(NamedTuple):
    """The clusters that a cluster-mass test found in the data."""

    numbers: Array  # of each entry's cluster; -1 for none
    masses: Floats
    threshold: float


@immutable
class Outcome:
    """What a test found. Its arrays have the estimate's shape, and `null` the replicates last."""

    estimate: Floats
    null: Floats
    pvalue: PValue
    n_undefined: Array
    exact: bool = False
    unadjusted: Floats | None = None  # the p-values, if `pvalue` allows for many tests
    has_maxima: bool = False  # `null` holds only each replicate's largest score
    probabilities: Floats | None = None  # of each value in `null`, if those are not equally likely
    most_resamples: int | None = None  # that any entry had, if some had more than `null` holds
    clusters: Clusters | None = None

    def where(self, chosen: Mask, other: "Outcome") -> "Outcome":
        """This outcome for the `chosen` entries, and the `other` for the rest."""
        return Outcome(
            self.estimate,
            np.where(chosen[..., None], self.null, other.null),
            PValue(*np.where(chosen, self.pvalue, other.pvalue)),
            np.where(chosen, self.n_undefined, other.n_undefined),
        )


class Tally(Protocol):
    """Only counts. It is given each range of replicates once, in any order and from any thread."""

    def add(self, start: int, stop: int, values: Floats) -> None: ...

    def outcome(self) -> Outcome: ...


class EachEntry:
    """A `Tally` that keeps every replicate, and compares each entry with its own."""

    def __init__(self, null: BoundNull, alternative: str) -> None:
        self.null, self.alternative = null, alternative
        shape = null.estimate.shape if null.shape is None else null.shape
        self.replicates = allocate(shape, null.count)

    def add(self, start: int, stop: int, values: Floats) -> None:
        self.replicates[..., start:stop] = values

    def outcome(self) -> Outcome:
        null, replicates = self.null, self.replicates
        shared_lanes = [1] * (null.estimate.ndim + 1 - replicates.ndim)
        replicates = replicates.reshape(*replicates.shape[:-1], *shared_lanes, null.count)
        return compare(null.estimate, replicates, null.tie_data, self.alternative, null.exact)


class OnlyCounts:
    """A `Tally` that compares each entry with its own replicates, and keeps none of them."""

    def __init__(self, null: BoundNull, alternative: str, execution: Execution) -> None:
        self.null, self.alternative, self.counts = null, alternative, RunningTotal()
        _, self.tolerance = rough_replicates(null, execution)

    def add(self, start: int, stop: int, values: Floats) -> None:
        self.counts.add(ties.tally(values, self.null.estimate, self.tolerance))

    def outcome(self) -> Outcome:
        null, counts = self.null, self.counts.total
        pvalue = pvalues.from_tally(counts, null.estimate, null.count, self.alternative, null.exact)
        return Outcome(
            null.estimate,
            np.empty((*null.estimate.shape, 0)),
            pvalue,
            counts[2],
            null.exact,
            most_resamples=null.count,
        )


class RunningTotal:
    """A sum of arrays that several threads add to."""

    def __init__(self) -> None:
        self.total: Array = np.zeros((), dtype=np.int8)
        self._lock = threading.Lock()

    def add(self, values: Array) -> None:
        with self._lock:
            self.total = self.total + values


def rough_replicates(null: BoundNull, execution: Execution) -> tuple[Floats, Floats]:
    """A few replicates, and each entry's tolerance for ties, which follows from them."""
    rough = execution.fill(allocate(null.estimate.shape, _ROUGH), null.random())
    return rough, tie_tolerance(null.estimate, rough, null.tie_data)


def compare(
    estimate: Floats, replicates: Floats, tie_data: TieData, alternative: str, exact: bool = False
) -> Outcome:
    """The p-value of each estimate among its replicates, which may be shared by several lanes."""
    count = replicates.shape[-1]
    shape = (*estimate.shape, count)
    by_entry = replicates if replicates.shape == shape else np.broadcast_to(replicates, shape)
    counts = ties.tally(by_entry, estimate, tie_tolerance(estimate, by_entry, tie_data))
    pvalue = pvalues.from_tally(counts, estimate, count, alternative, exact)
    return Outcome(estimate, replicates, pvalue, n_undefined=counts[2], exact=exact)
