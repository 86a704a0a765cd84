"""A function's value on the data as given, with which its values on resamples are lined up."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._callables.aliases import Argument, Returned
from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._callables.caller import Caller
from fastboot._callables.factors import CopySeparator, UnitsOfRows
from fastboot._callables.outputs import Entries, Layout, OutputReader, Path, Position
from fastboot._data.samples import Data
from fastboot._errors import NotNumbers, ShapeChanged, UnsuitableOutput
from fastboot._typing import Floats, Indices, Mask

_N_SINGLE_ROWS = 5  # with one resample, these show which columns of a returned frame are keys

SHAPE_CHANGED = (
    "`statistic` must always return one shape, but it returned {}. If an entry can be absent, "
    "return labelled values, as a dict or a Series with a named index does."
)


class PathPattern(NamedTuple):
    """Stands for the `flattened` paths of this length that have these steps at these depths."""

    length: int
    depths: tuple[int, ...]
    steps: tuple[Hashable, ...]

    @classmethod
    def of(cls, path: Path, depths: tuple[int, ...]) -> "PathPattern":
        return cls(len(path), depths, tuple(path[depth] for depth in depths))


def flattened(path: Path) -> Path:
    """The path with a step for each level of a label that has several, as in a MultiIndex."""
    steps: list[Hashable] = []
    for step in path:
        steps += step if isinstance(step, tuple) else [step]
    return tuple(steps)


class AbsentRule(NamedTuple):
    """Which entries are 0 when their label is absent, as `absent.py` finds. The rest are NaN."""

    is_total: Mask  # for each path of the layout
    # The entries that are proportions with one denominator. If all are absent, so may that be.
    parts_of_wholes: dict[PathPattern, Indices]
    has_seen_absence: bool  # some trial lacked a label
    n_calls: int  # that the trials took

    def zeros(self, paths: list[Path]) -> Mask:
        """For each path of the layout, whether it is 0 if a call that gave these paths lacks it."""
        if not self.parts_of_wholes:
            return self.is_total.copy()
        is_zero, paths = self.is_total.copy(), list(map(flattened, paths))
        for length, depths in {(whole.length, whole.depths) for whole in self.parts_of_wholes}:
            present = {PathPattern.of(path, depths) for path in paths if len(path) == length}
            for pattern in present & self.parts_of_wholes.keys():
                is_zero[self.parts_of_wholes[pattern]] = True
        return is_zero


class FoundSeparators(NamedTuple):
    """The separator of each member of a statistic, when these units of its data are drawn."""

    units: UnitsOfRows | None
    separators: tuple[CopySeparator, ...]


class Observed:
    """The statistic on the data as given. It is called when its value is first needed."""

    def __init__(self, caller: Caller, data: Data) -> None:
        self.caller = caller
        self.data = data
        self.reader = OutputReader(data, lambda: self._values_on_trial_resamples)
        self.nanoseconds = 0  # that the call on the data took
        # A cache, by the lane and by whether the copies of a unit are told apart.
        self.absent_rules: dict[tuple[tuple[int, ...], bool], AbsentRule] = {}
        # By lane, the rules that were settled before the first resample.
        self.counted_absent_rules: dict[tuple[int, ...], AbsentRule] = {}
        self.found_separators: list[FoundSeparators] = []  # a cache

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
        """What the statistic returns on a resample, and on some single rows."""
        caller, data, rng = self.caller, self.data, np.random.default_rng(0)
        if data.lanes:
            return []
        resample = [rng.integers(n, size=n) for n in data.sizes]
        values = []
        for rows in [resample, *_extreme_single_rows(data, rng)]:
            arguments = caller.with_given_weights(data, data.arguments(rows))
            caller.budget.spend()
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
        zero_if_absent: Callable[[list[Path]], Mask] | None = None,
        is_from_same_data: bool = False,
    ) -> Floats:
        """Arrange the entries of any call by the `layout`, to shape (*outputs, *batch axes).

        An absent entry is NaN, or 0 where the mask `zero_if_absent(entries.paths)` is true.
        `is_from_same_data` says that the call was on rows of this very data, which should bring no
        new labels.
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


def _extreme_single_rows(data: Data, rng: np.random.Generator) -> Iterator[list[Indices]]:
    """Yield a single row of each sample, a few times. Even a maximum takes new values on those.

    Each time it is a row that has the most of the columns' extremes that no earlier row had.
    """
    extremes: list[list[Mask]] = [[] for _ in data.sizes]  # for each sample, the rows at each one
    for (variable, _), column in data.numeric_columns().items():
        finite = column[np.isfinite(column)]
        if column.ndim == 1 and len(finite):
            extremes[data.sample_of(variable)] += [column == finite.min(), column == finite.max()]
    for _ in range(_N_SINGLE_ROWS):
        rows: list[Indices] = []
        for sample, n_rows in enumerate(data.sizes):
            n_extremes = sum(extremes[sample], np.zeros(n_rows))
            row = rng.choice(np.flatnonzero(n_extremes == n_extremes.max()))
            extremes[sample] = [mask for mask in extremes[sample] if not mask[row]]
            rows.append(np.array([row]))
        yield rows


def _placed_by_label(
    layout: Layout,
    paths: list[Path],
    values: Floats,
    zero_if_absent: Callable[[list[Path]], Mask] | None,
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
    # A new label may have displaced another, as among the three commonest, whose count is not 0.
    has_new_labels = is_from_same_data and np.any(indices < 0)
    if is_absent.any() and zero_if_absent:
        is_zero = zero_if_absent(paths)
        if not has_new_labels:
            placed[is_absent & is_zero] = 0
        is_absent &= ~is_zero
    if has_new_labels and is_absent.mean() > 0.5:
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
