"""Rows that are grouped by their labels: what `groupby`, `bincount` and similar twins share."""

from collections.abc import Hashable

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
    as_fixed,
    bounded,
    guard_array_overflow,
    with_type,
)
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, refuse, require_options_among
from fastboot._compiler.tracing import current_trace
from fastboot._data.coding import as_labels, coded
from fastboot._data.labels import count_runs
from fastboot._statistics.builtin import NUMPY_FORMULAS
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Grouped, Scalar, where
from fastboot._statistics.keyed import sums_by_key
from fastboot._typing import Array, Floats, Indices, Mask

AGGREGATES = ("count", "sum", "mean", "var", "std", "sem", "median", "quantile", "min", "max")
_OPTIONS_OF_AGGREGATE = {"var": ["ddof"], "std": ["ddof"], "sem": ["ddof"], "quantile": ["q"]}
_MAX_GROUPS_FOR_QUANTILES = 100  # each group is a reduction of its own

# A sum of squared deviations is a difference. As a fraction of the sum that it is taken from:
_ZERO_RATIO = 1e-13  # below this, it counts as 0
_CANCELLATION_RATIO = 1e-7  # below this, it has lost too many digits

# Only a trial that draws some cluster twice can show that a call keeps the copies apart. To make
# that likely, the groups must cover this many clusters: fewer will do if they are all there are.
_MIN_CLUSTERS_IF_ALL = 10
_MIN_CLUSTERS_IF_SUBSET = 30


def _grouped_in_time(codes: Indices) -> Grouped:
    """Return whether the groups look like periods: over two, each a run of consecutive rows."""
    n_groups = len(np.unique(codes))
    are_periods = n_groups > 2 and count_runs(codes) == n_groups
    return Grouped.BY_PERIODS if are_periods else Grouped.POSSIBLY


class Groups:
    """A division of some drawn rows into groups, whose labels do not depend on the resample.

    `codes` has the group of each row of the data, from 0 to `n_groups` - 1, or -1 for none. Only
    with `allows_batch` may a vectorized function use it.
    """

    def __init__(
        self, rows: Drawn, codes: Array, n_groups: int, allows_batch: bool = False
    ) -> None:
        if current_trace().vectorized and not allows_batch:
            refuse("groups a batch of resamples")
        self.rows = rows
        self.n_groups = n_groups
        self.row_counts = current_trace().counts(rows._sample)
        self.codes: Indices = codes if rows._where is None else np.where(rows._where, codes, -1)

    @classmethod
    def by_value(cls, rows: Rows) -> tuple["Groups", list[Hashable]]:
        """Group rows by their values. Return the groups, and the distinct values in order.

        Rows with missing values are in no group.
        """
        coding = coded(as_labels(rows._values))
        labels = [coding.labels[code] for code in coding.order()]
        return cls(rows, coding.ranks(), len(labels)), labels

    def lie_within_units(self) -> bool:
        """Return whether each group lies within one cluster, or is a single row of a frame."""
        trace = current_trace()
        grouped = np.flatnonzero(self.codes >= 0)
        if trace.scheme.is_time_series:  # only the user's own groups come here, and not ties
            trace.groups = max(trace.groups, _grouped_in_time(self.codes[grouped]))
        return trace.lie_within_units(self.rows._sample, grouped, self.codes[grouped])

    def require_spanning_units(self) -> "Groups":
        """Refuse groups that each lie within one unit, and otherwise return them.

        A real call would see each copy of such a unit as a new group, which these sums would merge.
        """
        if self.lie_within_units():
            refuse("groups or counts by labels that each belong to one row or cluster")
        return self

    def sums(self, *columns: Array | float) -> list[FixedArray]:
        """Return each column's sums by group over the drawn rows, all found in one pass.

        A column has a finite value for each row of the data, or is one number for all of them.
        """
        nodes = sums_by_key(self.row_counts, self.codes, self.n_groups, *columns)
        arrays = []
        for node, column in zip(nodes, columns, strict=True):
            scalar_type = np.float64 if np.asarray(column).dtype.kind == "f" else np.int64
            arrays.append(FixedArray(node, (self.n_groups,), scalar_type))
        return arrays

    def sizes(self) -> FixedArray:
        """Return the number of drawn rows in each group."""
        return current_trace().cached(lambda: self.sums(1)[0], self, "sizes")

    def absent(self) -> Scalar:
        """Return the condition, for each group, that none of its rows is drawn."""
        return current_trace().cached(lambda: self.sizes()._node == 0, self, "absent")

    def n_present(self) -> Number:
        """Return the number of groups that have a drawn row."""
        return Number(along_axis(np.sum, self.sizes() > 0)._node, int)

    def finite_values(self, rows: Traced, skips_nan: bool = False) -> Floats:
        """Return the real values of the same rows, provided that those in a group are finite.

        If the caller `skips_nan`, they may also be NaN.
        """
        if not isinstance(rows, Rows):
            refuse("groups values that depend on the resample")
        require_same_rows([self.rows, rows])
        values = rows._column().values
        grouped_values = values[self.codes >= 0]
        if np.isinf(grouped_values).any() or (not skips_nan and np.isnan(grouped_values).any()):
            refuse("groups values that are missing or infinite")
        return values

    def aggregate(self, name: str, rows: Rows, **options: Traced) -> FixedArray:
        """Return each group's count, sum, mean, var, std, sem, median, quantile, min or max.

        Missing values are skipped, as in pandas and polars. An absent group gets NaN or 0. The
        result has 64 bits, whatever type the library would give it.
        """
        if name not in AGGREGATES:
            refuse(f"takes the `{name}` of groups, which is not compiled")
        require_options_among(options, _OPTIONS_OF_AGGREGATE.get(name, ()))
        values = self.finite_values(rows, skips_nan=True)
        is_used = (self.codes >= 0) & ~np.isnan(values)
        if name in ("median", "quantile", "min", "max"):
            return self._order_statistics(name, rows._column(), is_used, options)
        if name == "count":
            return self.sums(is_used)[0]
        if name in ("sum", "mean"):
            terms = self._centred(values, np.zeros(self.n_groups), is_used)
            n, total = self._counts_and_sums(is_used, terms)
            if name == "mean":
                means = total / n
                are_proportions = str(rows._values.dtype).lower().startswith("bool")
                return bounded(means, 0, 1) if are_proportions else means
            is_float = "float" in str(rows._values.dtype).lower()
            total = with_type(total, np.float64 if is_float else np.int64)
            guard_array_overflow(total)
            return total

        variance, n_used = self._variances(values, is_used, options.get("ddof", 1))
        if name == "sem":
            variance = variance / n_used
        return FixedArray(variance if name == "var" else np.sqrt(variance), (self.n_groups,))

    def _centred(self, values: Floats, centres: Floats, is_used: Mask) -> Floats:
        """Return each used row's value less its group's centre, and 0 for the other rows."""
        return np.where(is_used, values - centres[self.codes], 0.0)

    def _counts_and_sums(self, is_used: Mask, *columns: Floats) -> list[FixedArray]:
        """Return the number of used rows that are drawn in each group, then each column's sums."""
        counts, *sums = self.sums(is_used, *columns)
        if np.array_equal(is_used, self.codes >= 0):  # these are the sizes, which spares a pass
            current_trace().cached(lambda: counts, self, "sizes")
        return [counts, *sums]

    def _variances(self, values: Floats, is_used: Mask, ddof: float) -> tuple[Scalar, Scalar]:
        """Return the nodes for each group's variance and number of values.

        Sums are taken about the group's median in the data, so that few digits cancel.
        """
        medians, smallest_differences = self._medians_and_smallest_differences(values, is_used)
        centred = self._centred(values, medians, is_used)
        sums = self._counts_and_sums(is_used, centred, centred**2)
        n, total, squares_about_median = (array._node for array in sums)
        squares_about_mean = squares_about_median - total**2 / n

        # A result near 0 is right if the drawn values must all be equal. They must if any two
        # unequal values would have given more than this.
        is_nonzero = squares_about_mean > _ZERO_RATIO * squares_about_median
        least_reliable = _CANCELLATION_RATIO * squares_about_median
        may_vary = is_nonzero | (smallest_differences[:, None] ** 2 < least_reliable)
        has_cancelled = may_vary & (squares_about_mean < least_reliable)
        current_trace().add_hazard(
            any_entry(has_cancelled, 1), "a resample's variance cancels to rounding error"
        )
        return where(n > ddof, squares_about_mean * is_nonzero / (n - ddof), np.nan), n

    def _medians_and_smallest_differences(
        self, values: Floats, is_used: Mask
    ) -> tuple[Floats, Floats]:
        """Return each group's upper median, and its smallest difference between unequal values."""
        used_codes, used_values = self.codes[is_used], values[is_used]
        order = np.lexsort([used_values, used_codes])
        sorted_codes, sorted_values = used_codes[order], used_values[order]

        sizes = np.bincount(sorted_codes, minlength=self.n_groups)
        starts = np.cumsum(sizes) - sizes
        medians = np.append(sorted_values, 0.0)[starts + sizes // 2]  # the last may be empty

        steps = np.diff(sorted_values)
        is_rise_within_group = (steps > 0) & (np.diff(sorted_codes) == 0)
        smallest = np.full(self.n_groups, np.inf)
        np.minimum.at(smallest, sorted_codes[1:][is_rise_within_group], steps[is_rise_within_group])
        return medians, smallest

    def _order_statistics(
        self, name: str, column: Column, is_used: Mask, options: dict[str, Traced]
    ) -> FixedArray:
        """Return each group's median, quantile, min or max."""
        if column.ordinal is not column:
            refuse(f"takes the {name} of groups of integers that are too long for floats")
        if self.n_groups > _MAX_GROUPS_FOR_QUANTILES:
            refuse(f"takes the {name} of over {_MAX_GROUPS_FOR_QUANTILES} groups")
        if name == "quantile":
            level = real_value(options.get("q", 0.5))
            if np.ndim(level) > 0:
                refuse("takes several quantiles of groups at once")
            options["q"] = float(level)
        statistics = []
        for code in range(self.n_groups):
            group_column = Column(column.sample, column.values, is_used & (self.codes == code))
            statistics.append(Number(NUMPY_FORMULAS[name](group_column, **options)))
        return as_fixed(statistics)

    def first_row_mask(self) -> Mask:
        """Return a mask of the first row of each group, for groups that lie within clusters.

        Such a row is drawn once for each copy of its group, and so can stand for those copies.
        """
        trace = current_trace()
        mask = np.zeros(len(self.codes), dtype=bool)
        codes, first_rows = np.unique(self.codes, return_index=True)
        mask[first_rows[codes >= 0]] = True
        clusters = trace.scheme.units(trace.data, self.rows._sample)
        if clusters is None:
            refuse("groups or counts by labels that each occur in only one row")
        if trace.data.is_weighted:
            refuse("groups weighted rows by their clusters")
        n_covered = len(np.unique(clusters[mask]))
        covers_all = n_covered == len(np.unique(clusters))
        if n_covered < (_MIN_CLUSTERS_IF_ALL if covers_all else _MIN_CLUSTERS_IF_SUBSET):
            refuse("groups by the labels of a few clusters")
        trace.by_cluster = True
        return mask


def n_distinct(rows: Rows) -> Number:
    """Return the number of distinct drawn values. Each copy of a cluster's label counts apart."""
    groups, _ = Groups.by_value(rows)
    if not groups.lie_within_units():
        return groups.n_present()
    return Rows(rows._values, rows._sample, groups.first_row_mask(), rows._n_rows)._count()
