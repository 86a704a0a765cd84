"""Twins of the methods of a pandas Series or frame of statistics, such as `rank` and `diff`."""

import operator
from collections.abc import Hashable
from typing import NoReturn

import numpy as np

from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
)
from fastboot._compiler.labelled import ORDER_VARIES, Labelled
from fastboot._compiler.numbers import is_narrow_integer
from fastboot._compiler.symbolic import (
    Function,
    Traced,
    refuse,
)
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import where

_TIE_TOLERANCE = 1e-9  # rounding error could decide the ranks of values that are relatively closer


def _rank(series: Labelled, *, ascending: bool = True) -> Labelled:
    """The twin of `Series.rank`. Statistics that tie, or nearly, are a hazard."""
    from scipy.stats import rankdata  # slow to import

    if series._template.ndim != 1:
        refuse("ranks a frame of statistics")
    values = series._require_all_labels() * 1.0
    ordered = along_axis(np.sort, values)
    lower, upper = ordered[:-1]._node, ordered[1:]._node
    are_apart = upper - lower > _TIE_TOLERANCE * abs(upper)
    current_trace().add_hazard(any_entry(~are_apart, 1), "a resample's statistics tie")
    return series._with_values(along_axis(rankdata, values if ascending else -values) * 1.0)


def _fillna(labelled: Labelled, value: float) -> Labelled:
    values = labelled._require_all_labels()
    filled = where(np.isnan(values._node), float(value), values._node)
    scalar_type = values._scalar_type if is_narrow_integer(values._scalar_type) else np.float64
    return labelled._with_values(FixedArray(filled, values._shape, scalar_type))


def _shifted(labelled: Labelled) -> Labelled:
    """Return the values one label later, as `shift()` does. A missing value is a hazard."""
    is_missing = np.isnan(labelled._by_position()._node)
    current_trace().add_hazard(
        any_entry(is_missing, labelled._template.ndim), "a statistic is missing"
    )
    return labelled._rearrange(lambda template: template.shift())


def _diff(labelled: Labelled) -> Labelled:
    """The twin of `diff`, which subtracts integers in their own type."""
    if is_narrow_integer(labelled._values._scalar_type):
        along_axis(np.diff, labelled._by_position(), axis=0)  # for the hazard that they wrap around
    return labelled - _shifted(labelled)


def _get(labelled: Labelled, key: Traced, default: Traced = None) -> Traced:
    return labelled[key] if key in labelled._template else default


def _items(labelled: Labelled) -> list[tuple[Hashable, Traced]]:
    """The twin of `items`: the labels and values of a Series, or the columns of a frame."""
    labelled._require_fixed_order()
    return [(label, labelled[label]) for label in labelled._template.axes[-1]]


class _ByKeyOnly(dict[Hashable, Traced]):
    """A dict whose real order would follow the resample, and which so cannot be looped over."""

    def _refuse_order(self) -> NoReturn:
        refuse(ORDER_VARIES)

    __iter__ = __reversed__ = keys = values = items = popitem = copy = _refuse_order


def _to_dict(series: Labelled) -> dict[Hashable, Traced]:
    if series._template.ndim > 1:
        refuse("turns a frame of statistics into nested dicts")
    entries = {label: series[label] for label in series._template.index}
    return _ByKeyOnly(entries) if series._order_varies else entries


LABELLED_METHODS: dict[str, Function] = {
    "abs": operator.abs,
    "diff": _diff,
    "fillna": _fillna,
    "get": _get,
    "items": _items,
    "pct_change": lambda labelled: labelled / _shifted(labelled) - 1,
    "rank": _rank,
    "to_dict": _to_dict,
    "to_numpy": Labelled._as_fixed,
    "tolist": lambda labelled: labelled._as_fixed().tolist(),
}
