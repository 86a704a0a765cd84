"""Rows that are grouped by their labels: what `groupby`, `bincount` and their kin share."""

from typing import Any

import numpy as np

from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, any_entry, as_fixed
from fastboot._compiler.numbers import Number, guard_overflow
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tracing import current_trace
from fastboot._data.coding import as_labels, coded
from fastboot._data.labels import lies_within
from fastboot._statistics.builtin import NUMPY_FORMULAS
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar, where
from fastboot._statistics.keyed import sums_by_key
from fastboot._typing import Array, Indices

_MOST_RANKED_GROUPS = 100
_ROUNDING = 1e-13  # a sum of squares this far below its terms is 0
_CANCELLED = 1e-7


class Groups:
    """`codes` has the group of each of these rows, from 0 up to `count`, or -1 for none."""

    def __init__(self, rows: Drawn, codes: Array, count: int, allows_batch: bool = False) -> None:
        if current_trace().vectorized and not allows_batch:
            refuse("groups a batch of resamples")
        self.rows, self.n_groups, self.row_counts = (
            rows,
            count,
            current_trace().counts(rows._sample),
        )
        self.codes: Indices = codes if rows._where is None else np.where(rows._where, codes, -1)

    @classmethod
    def by_value(cls, rows: Rows) -> tuple["Groups", list[Any]]:
        """With the distinct values in order. Missing ones are in no group."""
        found = coded(as_labels(rows._values))
        labels = [found.labels[i] for i in found.order()]
        return cls(rows, found.ranks(), len(labels)), labels

    def lie_within_units(self) -> bool:
        """Whether each group is within a cluster, or a frame's row. Its copies are then apart."""
        sample, inside = self.rows._sample, self.codes >= 0
        units = current_trace().scheme.units(current_trace().data, sample)
        if units is None:
            is_frame = current_trace().data.lanes is None
            return is_frame and np.bincount(self.codes[inside], minlength=1).max() <= 1
        return not inside.any() or lies_within(self.codes[inside], units[inside])

    def require_spanning_units(self) -> "Groups":
        if self.lie_within_units():
            refuse("groups by the labels of rows or clusters")
        return self

    def sums(self, *columns: Any) -> list[FixedArray]:
        kinds = [np.float64 if np.asarray(e).dtype.kind == "f" else np.int64 for e in columns]
        nodes = sums_by_key(self.row_counts, self.codes, self.n_groups, *columns)
        return [
            FixedArray(node, (self.n_groups,), kind)
            for node, kind in zip(nodes, kinds, strict=True)
        ]

    def sizes(self) -> FixedArray:
        return current_trace().cached(lambda: self.sums(1)[0], self, "sizes")

    def absent(self) -> Scalar:
        return current_trace().cached(lambda: self.sizes()._node == 0, self, "absent")

    def n_present(self) -> Number:
        return Number(along_axis(np.sum, self.sizes() > 0)._node, int)

    def finite_values(self, rows: Any, skips_nan: bool = False) -> Array:
        if not isinstance(rows, Rows):
            refuse("groups values that depend on the resample")
        require_same_rows([self.rows, rows])
        values = rows._column().values
        inside = values[self.codes >= 0]
        if np.isinf(inside).any() or (not skips_nan and np.isnan(inside).any()):
            refuse("groups values that are missing or infinite")
        return values

    def aggregate(self, name: str, rows: Rows, **options: Any) -> FixedArray:
        """As in pandas and polars, which skip missing values. An absent group is NaN or 0."""
        if name == "nunique":
            refuse("counts the distinct values in groups")
        values = self.finite_values(rows, skips_nan=True)
        is_known = (self.codes >= 0) & ~np.isnan(values)
        if name in ("median", "quantile", "min", "max"):
            return self._ranked(name, rows._column(), is_known, options)
        ddof = options.pop("ddof", 1) if name in ("var", "std", "sem") else 1
        if options or name not in ("count", "sum", "mean", "var", "std", "sem"):
            refuse(f"takes the {name} of groups")
        if name == "count":
            return self.sums(is_known)[0]
        is_plain = name in ("sum", "mean")
        centres = np.zeros(self.n_groups)
        if not is_plain:
            centres, finest = self._medians_and_gaps(values, is_known)
        centred = np.where(is_known, values - centres[self.codes], 0.0)
        n, total, *squares = self.sums(is_known, centred, *[centred**2] * (not is_plain))
        if np.array_equal(is_known, self.codes >= 0):  # which spares a pass for the sizes
            current_trace().cached(lambda: n, self, "sizes")
        if name == "sum":
            kind = np.float64 if "float" in str(rows._values.dtype).lower() else np.int64
            guard_overflow(total._node, kind, lambda test: any_entry(test, 1))
            return FixedArray(total._node, total._shape, kind)
        if name == "mean":
            return total / n
        raw = squares[0]._node
        left = raw - total._node**2 / n._node
        could_vary = (left > _ROUNDING * raw) | (finest[:, None] ** 2 < _CANCELLED * raw)
        is_doubtful = could_vary & (left < _CANCELLED * raw)
        current_trace().add_hazard(
            any_entry(is_doubtful, 1), "a resample's variance cancels to rounding error"
        )
        variance = where(n._node > ddof, left * (left > _ROUNDING * raw) / (n._node - ddof), np.nan)
        variance = variance / n._node if name == "sem" else variance
        return FixedArray(variance if name == "var" else np.sqrt(variance), (self.n_groups,))

    def _medians_and_gaps(self, values: Array, inside: Array) -> tuple[Array, Array]:
        """Of each group: a median, and the least difference between unequal values."""
        order = np.lexsort([values[inside], self.codes[inside]])
        codes, ordered = self.codes[inside][order], values[inside][order]
        sizes, gaps = np.bincount(codes, minlength=self.n_groups), np.diff(ordered)
        finest, counted = np.full(self.n_groups, np.inf), (gaps > 0) & (np.diff(codes) == 0)
        np.minimum.at(finest, codes[1:][counted], gaps[counted])
        return np.append(ordered, 0.0)[np.cumsum(sizes) - sizes + sizes // 2], finest

    def _ranked(self, name: str, x: Column, inside: Array, options: dict[str, Any]) -> FixedArray:
        if self.n_groups > _MOST_RANKED_GROUPS or x.ordinal is not x:
            refuse(f"takes the {name} of over {_MOST_RANKED_GROUPS} groups")
        if name == "quantile":
            options["q"] = float(options.get("q", 0.5))
        columns = (
            Column(x.sample, x.values, inside & (self.codes == k)) for k in range(self.n_groups)
        )
        return as_fixed([Number(NUMPY_FORMULAS[name](each, **options)) for each in columns])

    def first_row_mask(self) -> Array:
        """A mask of one row for each group. Where groups lie within clusters, it counts copies."""
        mask = np.zeros(len(self.codes), dtype=bool)
        labels, firsts = np.unique(self.codes, return_index=True)
        mask[firsts[labels >= 0]] = True
        units = current_trace().scheme.units(current_trace().data, self.rows._sample)
        if units is None:
            refuse("groups by the labels of rows")
        if current_trace().data.is_weighted:
            refuse("groups weighted rows by their clusters")
        # Only a trial that draws some cluster twice can show that a call keeps the copies apart.
        n_inside, n_units = len(np.unique(units[mask])), len(np.unique(units))
        if n_inside < (10 if n_inside == n_units else 30):
            refuse("groups by the labels of a few clusters")
        current_trace().by_cluster = True
        return mask


def n_distinct(rows: Rows) -> Number:
    groups, _ = Groups.by_value(rows)
    if not groups.lie_within_units():
        return groups.n_present()
    return Rows(rows._values, rows._sample, groups.first_row_mask(), rows._n_rows)._count()
