"""Twins of `argsort`, `argmax` and `argmin`, for drawn rows and for arrays of statistics."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from fastboot._compiler.array_functions import call_for_each_replicate
from fastboot._compiler.constants import is_constant
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, apply_to_batch, as_fixed, bounded
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.numbers import Number
from fastboot._compiler.rounding import error_bound
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Node, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_rows, has_varying_length, require_rows
from fastboot._compiler.twins.searching import guard_nan_in_search
from fastboot._compiler.varying_arrays import as_varying, sort
from fastboot._typing import Floats, Indices, Mask

_REVERSED = slice(None, None, -1)
_STABLE_SORTS = ("stable", "mergesort")


class RowOrder(Symbol):
    """What `np.argsort` gives for some rows, or a `part` of that: one slice or one position.

    Its entries are positions in a resample, so it may only be used to pick from the same rows.
    """

    _description = "the order of the rows"

    def __init__(self, keys: Rows, ascending: bool = True, part: Traced = None) -> None:
        self._keys = keys
        self._ascending = ascending
        self._part = part
        self._picks_several_rows = isinstance(part, slice | None)

    def __getitem__(self, key: Traced) -> "RowOrder":
        is_reversal = isinstance(key, slice) and is_constant(key) and key == _REVERSED
        if not isinstance(key, slice | Number | int | np.integer):
            refuse("picks from an order by more than a slice or a position")
        if is_reversal and np.isnan(self._keys._column().values).any():
            refuse("depends on the order of rows whose sort keys are missing")
        if self._part is None:
            if is_reversal:
                return RowOrder(self._keys, not self._ascending)
            return RowOrder(self._keys, self._ascending, key)
        if not is_reversal or not isinstance(self._part, slice) or self._part.step is not None:
            refuse("takes a part of a part of an order")
        return RowOrder(self._keys, not self._ascending, _mirrored(self._part))

    def _pick_rows(self, rows: Rows) -> Traced:
        """Return `rows[order]`."""
        if self._part is None:
            return rows._as_varying(self._keys, self._ascending)
        return rows._pick_sorted(self._keys, self._ascending, self._part)


def _mirrored(part: slice) -> slice:
    """Return the slice of a reversed array that has the values of `part` of the array itself."""
    for bound in (part.start, part.stop):
        if isinstance(bound, Number):
            current_trace().add_hazard(bound._node == 0, "a resample takes none or all of an order")
    if is_constant(part.stop) and part.stop == 0:
        return slice(0)
    starts_at_front = part.start is None or (is_constant(part.start) and part.start == 0)
    return slice(
        None if part.stop is None else -part.stop, None if starts_at_front else -part.start
    )


class StatisticsOrder(Symbol):
    """What `np.argsort` gives for an array of statistics.

    `is_uncertain` marks the entries that a tie or rounding error decides. They are a hazard only
    if they are used, so that ties among the last do not matter to the top few.
    """

    _description = "the order of some statistics"
    _priority = 3.5

    def __init__(self, positions: FixedArray, is_uncertain: FixedArray, n_sorted: int) -> None:
        self._positions = positions
        self._is_uncertain = is_uncertain
        self._n_sorted = n_sorted

    def _as_fixed(self) -> Traced:
        """Return the positions, as an array or as one number."""
        n_axes = len(getattr(self._positions, "_shape", ()))
        current_trace().add_hazard(
            any_entry(self._is_uncertain._node > 0, n_axes), "a resample's statistics tie"
        )
        return bounded(self._positions, 0, self._n_sorted - 1)

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        return operate(function, *map(as_fixed, operands))

    def __getitem__(self, key: Traced) -> Traced:
        part = StatisticsOrder(self._positions[key], self._is_uncertain[key], self._n_sorted)
        return part if isinstance(part._positions, FixedArray) else part._as_fixed()

    def __iter__(self) -> Iterator[Traced]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self._positions)

    def __contains__(self, value: Traced) -> bool:
        return value in self._as_fixed()

    def _attribute(self, name: str) -> Traced:
        return getattr(self._as_fixed(), name)


def _rounding_error(array: Traced) -> Node | None:
    """Return a bound on the error of each entry. Booleans and integers have none."""
    return error_bound(array._node) if array._scalar_type is np.float64 else None


def _along_last_axis(a: Traced, axis: Traced) -> tuple[FixedArray, FixedArray]:
    """Return statistics with this axis last, and a bound on the rounding error of each."""
    current_trace().require_no_batch()
    array = as_fixed(a)
    if not isinstance(array, FixedArray) or len(array._shape) > 2:
        refuse("orders something other than a vector or matrix of statistics")
    error = _rounding_error(array)
    errors = as_fixed(np.zeros(array._shape)) if error is None else FixedArray(error, array._shape)
    if axis is None:
        return array.ravel(), errors.ravel()
    is_last = range(array.ndim)[axis] == array.ndim - 1
    return (array, errors) if is_last else (array.T, errors.T)


def _positions(function: Function, *arrays: FixedArray) -> Traced:
    positions = apply_to_batch(function, *arrays, rule="pick", scalar_type=np.int64)
    positions._node.gives_positions = True
    return positions


def _stable_order(values: Floats) -> Indices:
    return np.argsort(values, kind="stable")


def _uncertain_places(values: Floats, errors: Floats, breaks_ties: bool) -> Mask:
    """Return which places in sorted order a neighbour might take.

    If the sort `breaks_ties` by position, values that are exactly equal leave no doubt.
    """
    ordered = np.sort(values)
    reach = np.take_along_axis(errors, _stable_order(values), axis=-1)
    gaps, margins = np.diff(ordered), reach[..., 1:] + reach[..., :-1]
    # NaN comes last, so a gap is undefined for a tie among them, and for the first of them.
    is_first_nan = np.isnan(ordered[..., 1:]) & ~np.isnan(ordered[..., :-1])
    are_close = ~(gaps > margins) & ~is_first_nan
    if breaks_ties:
        are_close &= margins != 0
    is_uncertain = np.zeros(values.shape, bool)
    is_uncertain[..., 1:] |= are_close
    is_uncertain[..., :-1] |= are_close
    return is_uncertain


def argsort(a: Traced, axis: Traced = -1, kind: Traced = None, *, stable: Traced = None) -> Traced:
    """The twin of `np.argsort`. Only a stable sort leaves tied statistics in a known order."""
    current_trace().require_no_batch()
    if getattr(a, "_library", "numpy") != "numpy":
        refuse("takes the argsort of a Series")
    if has_varying_length(a):
        current_trace().check_axis(axis)
        return RowOrder(require_rows(a))
    values, errors = _along_last_axis(a, axis)
    breaks_ties = bool(stable) or kind in _STABLE_SORTS
    positions = _positions(_stable_order, values)
    find_uncertain = functools.partial(_uncertain_places, breaks_ties=breaks_ties)
    is_uncertain = _positions(find_uncertain, values, errors)
    if values.ndim == 2 and axis in (0, -2):
        return StatisticsOrder(positions.T, is_uncertain.T, values._shape[-1])
    return StatisticsOrder(positions, is_uncertain, values._shape[-1])


def _has_rival(values: Floats, errors: Floats) -> Mask:
    """Return whether rounding error could make another value the first of the largest."""
    best = np.argmax(values, axis=-1, keepdims=True)
    gaps = np.take_along_axis(values, best, axis=-1) - values
    margins = np.take_along_axis(errors, best, axis=-1) + errors
    is_other = np.arange(values.shape[-1]) != best
    return np.any(is_other & (gaps <= margins) & (margins > 0), axis=-1)


def _extreme_statistic(a: Traced, axis: Traced, is_max: bool) -> Traced:
    """Return the position of the first of the largest or smallest statistics, or of a NaN."""
    values, errors = _along_last_axis(a, axis)
    values = values * (1.0 if is_max else -1.0)
    has_rival = _positions(_has_rival, values, errors)
    current_trace().add_hazard(
        any_entry(has_rival._node > 0, values.ndim - 1), "a resample's statistics tie"
    )
    position = _positions(functools.partial(np.argmax, axis=-1), values)
    return bounded(position, 0, values._shape[-1] - 1)


def _position_of_extreme(function: Function) -> Function:
    """Make the twin of `np.argmax` or `np.argmin`."""
    is_max = function is np.argmax

    def twin(a: Traced, axis: Traced = None) -> Traced:
        if isinstance(a, Table) and axis in (1, -1):
            return as_rows(a)._apply_row_wise(lambda values: function(values, axis=1), function)
        if isinstance(a, Labelled):
            return _extreme_of_series(a, is_max)
        if not has_varying_length(a):
            return _extreme_statistic(a, axis, is_max)
        current_trace().require_no_batch()
        current_trace().check_axis(axis)
        a = as_rows(a)
        if isinstance(a, Rows) and not a._has_known_order():
            if np.isnan(a._column().values).any():
                refuse("searches among missing values")
            return RowOrder(a, ascending=not is_max, part=0)
        array = as_varying(a)
        guard_nan_in_search(array)
        if _rounding_error(array) is not None:
            # Comparing with the runner-up notes the hazard that rounding error decides.
            ordered = sort(array)
            operate(np.less, *((ordered[-2], ordered[-1]) if is_max else (ordered[0], ordered[1])))
        return call_for_each_replicate(function, (), array, scalar_type=np.int64)

    return twin


def _extreme_of_series(series: Labelled, is_max: bool) -> Number:
    """Return the position of a Series' largest or smallest statistic. pandas would skip NaN."""
    if series._template.ndim != 1:
        refuse("searches a frame of statistics")
    values = series._by_position()
    current_trace().add_hazard(any_entry(np.isnan(values._node), 1), "a statistic is missing")
    return _extreme_statistic(values, None, is_max)


def _label_of_extreme(series: Labelled, is_max: bool) -> Traced:
    """The twin of `idxmax` and `idxmin`. The function takes a route for each label."""
    return list(series._template.index)[_extreme_of_series(series, is_max)]


FUNCTIONS: dict[str, Function] = {
    "argmax": _position_of_extreme(np.argmax),
    "argmin": _position_of_extreme(np.argmin),
    "argsort": argsort,
}
LABELLED_METHODS: dict[str, Function] = {
    "argmax": functools.partial(_extreme_of_series, is_max=True),
    "argmin": functools.partial(_extreme_of_series, is_max=False),
    "idxmax": functools.partial(_label_of_extreme, is_max=True),
    "idxmin": functools.partial(_label_of_extreme, is_max=False),
}
