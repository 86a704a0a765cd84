"""The cluster-mass test of Maris and Oostenveld (2007), for a statistic along time or space."""

import math
import numbers
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastboot._driver.nulls import BoundNull
from fastboot._driver.tallies import Clusters, Outcome, RunningTotal, rough_replicates
from fastboot._inference import pvalues, ties
from fastboot._inference.cluster_mass import largest_masses
from fastboot._inference.pvalues import PValue
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate
from fastboot._typing import Array, Floats

Adjacency = Any  # a square matrix, sparse or dense; SciPy has no types
_ROUNDING = 1e-9  # masses that differ by this proportion are tied


class ClusterRule(NamedTuple):
    """Which entries form a cluster."""

    threshold: float  # above 0
    adjacency: Adjacency | None
    n_unordered_axes: int = 0  # the first axes, such as that of a dict's keys, join no clusters

    @classmethod
    def of(
        cls, adjust: str | None, threshold: object, adjacency: Adjacency, alternative: str
    ) -> "ClusterRule | None":
        """Check the user's arguments. None unless they ask for this test."""
        if adjust != "cluster":
            if threshold is not None or adjacency is not None:
                raise ValueError("`threshold` and `adjacency` are only for `adjust='cluster'`.")
            return None
        if threshold is None:
            raise ValueError(
                "`adjust='cluster'` needs a `threshold`, beyond which the statistic joins a "
                "cluster. For a t statistic, 2 is usual."
            )
        is_number = isinstance(threshold, numbers.Real) and not isinstance(threshold, bool)
        value = float(threshold) if is_number else math.nan  # type: ignore[arg-type]
        size = abs(value) if alternative == "less" else value
        if not 0 < size < math.inf:
            raise ValueError(f"`threshold` must be one positive number, not {threshold!r:.60}.")
        return cls(size, adjacency)

    def earlier_neighbours(self, shape: tuple[int, ...]) -> Adjacency:
        """A sparse matrix with a row for each entry, which marks its neighbours that come earlier.

        The `adjacency` covers the last axes. Along any other ordered axis, an entry is joined to
        the one before it.
        """
        n_unordered = min(self.n_unordered_axes, len(shape))
        graphs = [scipy.sparse.csr_array((n, n)) for n in shape[:n_unordered]]
        graphs += [scipy.sparse.eye_array(n, k=-1, format="csr") for n in shape[n_unordered:]]
        if not shape[n_unordered:] and self.adjacency is None:
            raise ValueError(
                "`adjust='cluster'` needs a statistic with an entry for each point of an ordered "
                "axis. Pass the data with a column for each point."
            )
        if self.adjacency is not None:
            sizes = [math.prod(shape[axis:]) for axis in range(len(shape))]
            given = np.shape(self.adjacency)
            if len(given) != 2 or given[0] != given[1] or given[0] not in sizes:
                allowed = " or ".join(f"{n:,} by {n:,}" for n in sizes or [1])
                raise ValueError(
                    f"`adjacency` has shape {given}, but the statistic has shape {shape}, so it "
                    f"must be {allowed}."
                )
            joined = scipy.sparse.csr_array(self.adjacency) != 0
            graphs[sizes.index(given[0]) :] = [scipy.sparse.tril(joined + joined.T, k=-1) * 1.0]
        return reduce(scipy.sparse.kronsum, reversed(graphs)).tocsr()


class ClusterMass:
    """A `Tally` that compares each cluster's mass with the largest mass of each replicate."""

    def __init__(
        self, null: BoundNull, alternative: str, execution: Execution, rule: ClusterRule
    ) -> None:
        self.null, self.alternative, self.threshold = null, alternative, rule.threshold
        graph = rule.earlier_neighbours(null.estimate.shape)
        graph.eliminate_zeros()
        self.graph = graph.indptr.astype(np.int32), graph.indices.astype(np.int32)
        self.estimate = np.ascontiguousarray(null.estimate).reshape(-1)
        self.tolerance = rough_replicates(null, execution)[1].reshape(-1)
        beyond = np.where(np.isnan(self.estimate), np.nan, rule.threshold + self.tolerance)
        self.lows = -beyond - (np.inf if alternative == "greater" else 0)
        self.highs = beyond + (np.inf if alternative == "less" else 0)
        self.maxima, self.counts = allocate((), null.count), RunningTotal()

    def _largest_masses(self, values: Floats, parents: Array) -> Floats:
        return largest_masses(values, self.lows, self.highs, *self.graph, parents)

    def add(self, start: int, stop: int, values: Floats) -> None:
        values = np.ascontiguousarray(values).reshape(-1, stop - start)
        self.maxima[start:stop] = self._largest_masses(values, np.empty(values.shape, np.int32))
        self.counts.add(ties.tally(values, self.estimate, self.tolerance))

    def _observed_clusters(self) -> Array:
        """The number of each entry's cluster, or -1."""
        parents = np.full(len(self.estimate), -1, dtype=np.int32)
        self._largest_masses(self.estimate[:, None], parents[:, None])
        members = np.flatnonzero(parents >= 0)
        while not np.array_equal(parents[members], parents[parents[members]]):
            parents[members] = parents[parents[members]]
        parents[members] = np.unique(parents[members], return_inverse=True)[1]
        return parents

    def outcome(self) -> Outcome:
        count, exact, shape = self.null.count, self.null.exact, self.null.estimate.shape
        numbers = self._observed_clusters()
        masses = np.bincount(numbers[numbers >= 0], self.estimate[numbers >= 0]).astype(float)
        n_smaller = np.searchsorted(np.sort(self.maxima), np.abs(masses) * (1 - _ROUNDING))
        of_clusters = pvalues.from_count(count - n_smaller, count, exact)
        # The number -1 picks the last item, which is for the entries outside all clusters.
        is_undefined = np.isnan(self.estimate)
        value = np.where(is_undefined, np.nan, np.append(of_clusters.value, 1)[numbers])
        error = np.where(is_undefined, np.nan, np.append(of_clusters.error, 0)[numbers])
        tally = self.counts.total
        unadjusted = pvalues.from_tally(tally, self.estimate, count, self.alternative, exact)
        return Outcome(
            self.null.estimate,
            self.maxima,
            PValue(value.reshape(shape), error.reshape(shape)),
            n_undefined=tally[2].reshape(shape),
            exact=exact,
            unadjusted=unadjusted.value.reshape(shape),
            has_maxima=True,
            clusters=Clusters(numbers.reshape(shape), masses, self.threshold),
        )
