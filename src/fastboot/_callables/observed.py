"""A function's value on the data as given, with which its values on resamples are lined up."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._callables.aliases import Argument, Returned
from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._callables.caller import Caller
from fastboot._callables.mentions import groups_rows
from fastboot._callables.outputs import Entries, Layout, OutputReader, Path, Position
from fastboot._data.samples import Data
from fastboot._errors import NotNumbers, ShapeChanged, UnsuitableOutput
from fastboot._typing import Floats, Mask

_TRIAL_RESAMPLES = 24  # that show which columns of a returned frame are keys

SHAPE_CHANGED = (
    "`statistic` must always return one shape, but it returned {}. If an entry can be absent, "
    "return labelled values, as a dict or a Series with a named index does."
)


class Scaling(NamedTuple):
    """How each entry of a statistic depends on the amount of data, as `absent.py` finds."""

    is_total: Mask  # it doubles with the data, and adds up over rows or over clusters
    shrinks: Mask  # it falls when the data is doubled, which no proportion does


class Observed:
    """The statistic on the data as given. It is called when its value is first needed."""

    def __init__(self, caller: Caller, data: Data) -> None:
        self.caller = caller
        self.data = data
        self.reader = OutputReader(data, lambda: self._values_on_trial_resamples)
        self.nanoseconds = 0  # that the call on the data took
        # A cache, by the lane and by whether the copies of a unit are told apart.
        self.scalings: dict[tuple[tuple[int, ...], bool], Scaling] = {}

    @cached_property
    def entries_by_lane(self) -> list[Entries]:
        """What the statistic returns for each lane, or a single item if one call covers them."""
        caller, data = self.caller, self.data
        all_arguments = caller.with_given_weights(data, data.arguments())
        began = time.perf_counter_ns()
        entries = []
        for arguments in arguments_by_lane(all_arguments, caller.looped_lanes(data)):
            n_batch_axes = caller.n_batch_axes(data, arguments)
            value = caller(data, arguments)
            if value is None and data.library != "polars":  # there, None is a missing value
                raise NotNumbers("`statistic` must return real numbers, but it returned None.")
            entries.append(self.reader(value, n_batch_axes))
        self.nanoseconds = time.perf_counter_ns() - began
        return entries

    @cached_property
    def _values_on_trial_resamples(self) -> list[Returned]:
        """What the statistic returns on some resamples, if its code groups rows."""
        caller, data, rng = self.caller, self.data, np.random.default_rng(0)
        if data.lanes or not any(groups_rows(member.function) for member in caller.members):
            return []
        values = []
        for i in range(_TRIAL_RESAMPLES):
            # Every other one is a single row, on which even a maximum takes new values.
            is_single_row = i % 2 == 1
            rows = [rng.integers(n, size=1 if is_single_row else n) for n in data.sizes]
            arguments = caller.with_given_weights(data, data.arguments(rows))
            value = attempt(caller.__call__, data, arguments)
            if value is not UNKNOWN:
                values.append(value)
        return values

    @cached_property
    def layout(self) -> Layout | None:
        """The arrangement of the outputs' labels, or None if they have no labels."""
        path_lists = [lane.paths for lane in self.entries_by_lane if lane.paths is not None]
        return Layout.of(path_lists) if path_lists else None

    @cached_property
    def estimate(self) -> Floats:
        """The statistic's value, with shape (*outputs, *lanes)."""
        values = [self.aligned(entries) for entries in self.entries_by_lane]
        return stack_last(values, self.caller.looped_lanes(self.data))

    def aligned(
        self,
        entries: Entries,
        zero_if_absent: Callable[[], Mask] | None = None,
        is_from_same_data: bool = False,
    ) -> Floats:
        """Arrange the entries of any call by the `layout`, to shape (*outputs, *batch axes).

        An absent entry is NaN, or 0 where the mask `zero_if_absent()` is true. `is_from_same_data`
        says that the call was on rows of this very data, which should bring no new labels.
        """
        layout, (paths, values) = self.layout, entries
        if layout is None and paths is None:
            return values
        if layout is not None and paths is None and np.isnan(values).all():
            # A guard in the function returned NaN in place of its labelled values.
            batch_shape = values.shape if self.caller.vectorized else ()
            return np.full(layout.shape + batch_shape, np.nan)
        if layout is None or paths is None:
            raise ShapeChanged(SHAPE_CHANGED.format("values with labels and values without"))
        if paths != layout.paths:
            values = _placed_by_label(layout, paths, values, zero_if_absent, is_from_same_data)
        return values.reshape(layout.shape + values.shape[1:])


def _placed_by_label(
    layout: Layout,
    paths: list[Path],
    values: Floats,
    zero_if_absent: Callable[[], Mask] | None,
    is_from_same_data: bool,
) -> Floats:
    """Move each value to its path's index in the layout, as `Observed.aligned` describes."""
    n_entries = len(layout.paths)
    if len(set(paths)) < len(paths) or len(layout.index_of_path) < n_entries:
        raise UnsuitableOutput(
            "`statistic` returned one label twice, so its values cannot be matched by label. "
            "If they are ranked, as the three largest are, return `.to_numpy()`."
        )
    # A label that the data lacks gets the index -1, which is a spare entry at the end.
    indices = np.array([layout.index_of_path.get(path, -1) for path in paths], dtype=np.intp)
    with_spare = np.full((n_entries + 1, *values.shape[1:]), np.nan)
    with_spare[indices] = values
    placed = with_spare[:-1]
    is_absent = np.bincount(indices + 1, minlength=n_entries + 1)[1:] == 0

    if len(paths) != n_entries or is_absent.any():
        _check_vector_lengths(layout.paths, paths)
    if is_absent.any() and zero_if_absent:
        is_zero = zero_if_absent()
        placed[is_absent & is_zero] = 0
        is_absent &= ~is_zero
    if is_from_same_data and np.any(indices < 0) and is_absent.mean() > 0.5:
        new_path = paths[indices.argmin()]
        new_label = new_path if len(new_path) > 1 else new_path[0]
        raise UnsuitableOutput(
            f"The labels that `statistic` returns change with the resample, as those of "
            f"`pd.qcut` or `nlargest` do; one is {new_label!r}. If the values "
            "are ranked, return `.to_numpy()` to match them by position."
        )
    return placed


def _check_vector_lengths(expected_paths: list[Path], actual_paths: list[Path]) -> None:
    """Refuse a vector without labels whose length changed, since it cannot say which entry did."""
    expected, actual = _vector_lengths(expected_paths), _vector_lengths(actual_paths)
    for vector in expected.keys() & actual.keys():
        if expected[vector] != actual[vector]:
            lengths = f"{expected[vector]} values and {actual[vector]}"
            raise ShapeChanged(SHAPE_CHANGED.format(lengths))


def _vector_lengths(paths: list[Path]) -> dict[Path, int]:
    """The length of each axis that has no labels, by the steps that lead to it."""
    lengths = {}
    for path in paths:
        for depth, step in enumerate(path):
            if type(step) is Position:
                lengths[path[:depth]] = step + 1  # the last position comes last
    return lengths


def arguments_by_lane(
    arguments: Sequence[Argument], lanes: tuple[int, ...]
) -> Iterator[Sequence[Argument]]:
    """The arguments of each lane in turn. If the shape `lanes` is (), they come once, whole."""
    if not lanes:
        return iter([arguments])
    return ([argument[lane] for argument in arguments] for lane in np.ndindex(lanes))


def stack_last(values: list[Floats], shape: tuple[int, ...]) -> Floats:
    """Stack a statistic's values along new last axes of this shape. They must all be alike."""
    if not shape:
        return values[0]
    value_shapes = {value.shape for value in values}
    if len(value_shapes) > 1:
        raise ShapeChanged(SHAPE_CHANGED.format(value_shapes))
    return np.moveaxis(np.array(values), 0, -1).reshape(values[0].shape + shape)


def data_in_lane(data: Data, lane: tuple[int, ...]) -> Data:
    """The data of the lane with this index, or all of the data if the index is ()."""
    return data.lane(lane) if lane else data
