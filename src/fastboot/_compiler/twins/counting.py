"""Twins of NumPy's functions that count the rows by their values, such as `bincount`."""

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    guard_array_overflow,
    with_type,
)
from fastboot._compiler.grouping import Groups, n_distinct
from fastboot._compiler.numbers import (
    Number,
)
from fastboot._compiler.outside import OutsideArray
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import (
    as_rows,
    column_of,
    require_rows,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import moments

_MAX_BINS = 1 << 22  # of `bincount`


def _bin_totals(bins: Groups, weights: Traced) -> FixedArray:
    """Return the number of drawn rows in each bin, or the sum of their `weights`."""
    if weights is None:
        return bins.sizes()
    return bins.sums(bins.finite_values(as_rows(weights)))[0]


def bincount(x: Traced, weights: Traced = None, minlength: int = 0) -> FixedArray:
    """The twin of `np.bincount`, with the bins that the data as given needs.

    Past `minlength`, the real result ends at the last bin that is drawn, and so may be shorter.
    """
    codes = require_rows(x)._values
    if codes.dtype.kind not in "biu" or not 0 <= codes.min() <= codes.max() < _MAX_BINS:
        refuse(f"counts values that are not whole numbers from 0 up to {_MAX_BINS:,}")
    n_bins = max(int(x._inside_mask(codes).max(initial=0)) + 1, minlength)
    bins = Groups(x, codes.astype(np.intp), n_bins).require_spanning_units()
    totals = _bin_totals(bins, weights)
    is_shorter = bins.sizes()[-1]._node == 0 if n_bins > minlength else None
    return FixedArray(totals._node, totals._shape, totals._scalar_type, lacks_entry=is_shorter)


def histogram(
    a: Traced,
    bins: Traced = 10,
    range: Traced = None,
    density: bool = False,
    weights: Traced = None,
) -> tuple[FixedArray, OutsideArray]:
    """The twin of `np.histogram`, for bins whose edges are the same in every resample."""
    if range is None and np.ndim(real_value(bins)) == 0:
        refuse("counts in bins that follow the resample")
    values = column_of(a).values
    edges = np.histogram_bin_edges([], real_value(bins), real_value(range))
    n_bins = len(edges) - 1
    codes = np.searchsorted(edges, values, "right") - 1
    codes[values == edges[-1]] -= 1  # the last bin includes its right edge
    totals = _bin_totals(Groups(a, np.where(codes < n_bins, codes, -1), n_bins), weights)
    if weights is not None:  # unlike `bincount`, it adds them up in their own type
        totals = with_type(totals, as_rows(weights)._value_type())
        guard_array_overflow(totals)
    if density:
        totals = totals / np.diff(edges) / totals.sum()
    return totals, OutsideArray(edges)


def digitize(x: Traced, bins: Traced, right: bool = False) -> Rows:
    """The twin of `np.digitize`, for rows and constant bins."""
    rows = require_rows(x)
    return rows._with_values(np.digitize(rows._values, real_value(bins), right))


class Distinct(Symbol):
    """The distinct values that `np.unique` gives, which may only be counted."""

    _description = "the distinct values"

    def __init__(self, rows: Rows) -> None:
        current_trace().require_no_batch()
        values = require_rows(rows)._values
        if np.any(values != values):
            refuse("lists distinct values, of which some are missing")
        if values.dtype.kind not in "biuf" or len(classes := np.unique(values)) > 2:
            self._length = n_distinct(rows)
        else:  # one or two numbers need no grouping
            column = column_of(rows)
            is_drawn = [moments.if_drawn(column, values == label, 1.0, 0.0) for label in classes]
            self._length = Number(sum(is_drawn, 0 * moments.count(column)), int)

    def _count(self) -> Number:
        return self._length

    def _attribute(self, name: str) -> Traced:
        return self._length if name == "size" else super()._attribute(name)


def unique(ar: Traced, *, return_counts: bool = False) -> Distinct | tuple[Distinct, VaryingArray]:
    """The twin of `np.unique`, for rows without missing values."""
    distinct = Distinct(ar)
    if not return_counts:
        return distinct
    groups, _ = Groups.by_value(ar)
    sizes = as_varying(groups.require_spanning_units().sizes())
    return distinct, sizes[sizes > 0]


FUNCTIONS: dict[str, Function] = {
    "bincount": bincount,
    "digitize": digitize,
    "histogram": histogram,
    "unique": unique,
}
