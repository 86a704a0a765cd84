"""Runs any Python function on real resamples, a bounded batch at a time."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastboot._callables.absent import decide_for_every_lane, zero_if_absent, zero_in_other_group
from fastboot._callables.aliases import Argument, Returned, UserFunction
from fastboot._callables.attempt import batch_unless_it_fails, call_user, unless_it_fails
from fastboot._callables.caller import Caller, in_every_lane
from fastboot._callables.copies import find_separator
from fastboot._callables.factors import CopySeparator, UnitsOfRows
from fastboot._callables.observed import (
    SHAPE_CHANGED,
    FoundSeparators,
    Observed,
    arguments_by_lane,
    stack_last,
)
from fastboot._callables.outputs import Layout, Path
from fastboot._data.arrays import as_array
from fastboot._data.samples import Data, Sample, Variable
from fastboot._errors import ShapeChanged
from fastboot._evaluators.base import Evaluator, RandomVariates
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import RANGE_CELLS, Task, with_this_threads_settings
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw, as_given, drawn_rows
from fastboot._statistics.censored import on_resample
from fastboot._typing import Array, Floats, Indices, having, immutable

_BATCH_CELLS = 1 << 16  # values in a default batch, which then stays in cache
# Up to here `rvs` is asked for everything at once, as in SciPy, so a seed gives the same p-value.
_SIMULATED_CELLS = 1 << 22
# Rough nanoseconds to resample one value of the data, and to simulate one.
_RESAMPLING_COST, _SIMULATION_COST = 3.0, 20.0

# Given `start` and `stop`, it returns each sample's rows or weights in those replicates. A sample
# has an array of shape (replicates, rows), or a list of arrays if its resamples differ in size.
_DrawRange = Callable[[int, int], Sequence[Any]]
# What one call needs: each sample's rows or weights, and the function's arguments.
_PreparedCall = tuple[list[Array], list[Argument]]


class CommonLabels(NamedTuple):
    """The labels of all the parts' outputs, where some parts lack labels that others have."""

    layout: Layout
    value_if_absent: Floats  # 0 or NaN, for each path of the layout


@dataclass
class _CallCount:
    n_calls: int = 0


@immutable
class Called(Evaluator):
    """Evaluates a function by giving it each resample, or each batch, as real arrays or frames."""

    observed: Observed  # on the data that the call began with, which sets the outputs' labels
    data: Data
    batch: int | None = None
    # SciPy's tests put the batch ahead of the lanes, and its bootstrap after.
    batch_first: bool = False
    reason: str | None = None
    engine: str = "native"  # which is right for a function in C; anything else is "python"
    only_drawn_from: bool = False  # the estimate is not that of `data`, but the observed one
    ignores_copies: bool = False  # it only checks a compiled form, and so seeks no `separators`
    separators: tuple[CopySeparator, ...] = ()  # one for each member, if any member needs one
    common_labels: CommonLabels | None = None

    has_quick_jackknife = False

    @property
    def _caller(self) -> Caller:
        return self.observed.caller

    @cached_property
    def estimate(self) -> Floats:
        if self.only_drawn_from or self.data is self.observed.data:
            return self._on_common_labels(self.observed.estimate)
        rows = list(map(np.arange, self.data.sizes))
        arguments = self._caller.with_given_weights(self.data, self.data.arguments())
        return self._on_common_labels(self._call(rows, arguments))

    @property
    def layout(self) -> Layout | None:
        return self.common_labels.layout if self.common_labels else self.observed.layout

    @property
    def in_seconds(self) -> bool:
        return self.observed.reader.has_read_durations

    @property
    def functions(self) -> list[UserFunction]:
        return [member.function for member in self._caller.members]

    @property
    def called(self) -> "Called":
        return self

    @property
    def failures(self) -> Failures | None:
        return self._caller.failures

    @property
    def _lets_errors_pass(self) -> bool:
        return self.failures is not None and self.failures.are_undefined

    @cached_property
    def _spent(self) -> _CallCount:
        """The calls for an interval on this data. Each data set of a simulation starts anew."""
        return _CallCount()

    @property
    def spare_calls(self) -> float:
        return self._caller.budget.spare - self._spent.n_calls

    @property
    def most_jackknife_values(self) -> float:
        return self._caller.budget.for_jackknife(self.spare_calls)

    def spend_calls(self, n_calls: int) -> None:
        self._spent.n_calls += n_calls
        self._caller.budget.report_to_shared(self._spent.n_calls)

    @property
    def call_cost(self) -> float:
        return self.observed.nanoseconds

    @property
    def takes_batches(self) -> bool:
        caller = self._caller
        if not caller.vectorized or caller.weighted or self.batch or self.layout:
            return False
        return self.data.lanes is not None

    def is_undefined(self) -> bool:
        """Whether some output is NaN on the data. A label that only other parts have is ignored."""
        return bool(np.isnan(self.observed.estimate).any())

    def on(self, data: Data) -> "Called":
        return replace(self, data=data, only_drawn_from=False)

    def estimates_on_batch(self, arrays: Sequence[Array]) -> Floats:
        return self._call_batch(arrays, self.estimate.shape)

    def drawing_from(self, source: Data) -> "Called":
        return replace(self, data=source, only_drawn_from=True)

    def detached(self) -> "Called":
        data = self.data.copy()
        return replace(self, observed=having(self.observed, data=data), data=data)

    def replicates(self, draws: Sequence[Draw]) -> Task:
        def drawn_weights(start: int, stop: int) -> list[Floats]:
            return [draw.row_counts(np.arange(start, stop)).astype(np.float64) for draw in draws]

        if self._caller.weighted:
            return self._task(drawn_weights, is_rectangular=False)
        evaluator = self
        if self._may_need_separators(draws):
            first_resample = [rows[0] for rows in drawn_rows(draws, 0, 1)]
            evaluator = self._with_separators(draws, first_resample)
        has_fixed_sizes = all(draw.size is not None for draw in draws)
        return evaluator._task(partial(drawn_rows, draws), is_rectangular=has_fixed_sizes)

    def on_rows(self, rows_of: Callable[[int], list[Indices]]) -> Task:
        """A task that takes each sample's rows in a replicate from `rows_of(its number)`."""

        def draw_range(start: int, stop: int) -> list[tuple[Indices, ...]]:
            return list(zip(*map(rows_of, range(start, stop)), strict=True))

        return self._task(draw_range, is_rectangular=False)

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        deletions = draw.deletions(grouping)
        if self._caller.weighted:
            weight_draws = list(map(as_given, self.data.samples))
            weight_draws[sample] = draw.leaving_out(deletions)
            return self.replicates(weight_draws), deletions

        def jackknife_rows(start: int, stop: int) -> list[Indices]:
            kept = draw.rows(deletions.units(start, stop))
            return [
                kept if i == sample else np.broadcast_to(np.arange(n_rows), (stop - start, n_rows))
                for i, n_rows in enumerate(self.data.sizes)
            ]

        evaluator = self
        # Within strata, a copy of the first unit stands in for the unit that is left out. So the
        # second jackknife sample is an example that has a copy.
        if draw.strata and self._may_need_separators([draw]):
            draws = [draw if i == sample else None for i in range(len(self.data.samples))]
            evaluator = self._with_separators(draws, [rows[0] for rows in jackknife_rows(1, 2)])
        return evaluator._task(jackknife_rows, is_rectangular=draw.size is not None), deletions

    def simulated(self, samplers: Sequence[RandomVariates], shape: tuple[int, ...]) -> Task:
        """A task for the statistic of samples from `sampler(size=(count, n))`, in a single lane."""
        n_cells = sum(self.data.sizes)
        drawn_at_once = self.batch or max(1, _SIMULATED_CELLS // n_cells)
        called_at_once = self.batch or max(1, _BATCH_CELLS // n_cells)

        def prepare(start: int, stop: int) -> list[Array]:
            sizes = [(stop - start, n_rows) for n_rows in self.data.sizes]
            arrays = [as_array(rvs(size=size)) for rvs, size in zip(samplers, sizes, strict=True)]
            shapes = [array.shape for array in arrays]
            if shapes != sizes:
                raise ValueError(f"`rvs` returned shapes {shapes} when asked for sizes {sizes}.")
            return arrays

        def evaluate(arrays: list[Array]) -> Floats:
            if self._caller.vectorized:
                return self._call_batch(arrays, shape)
            samples = tuple(Sample((Variable(array),)) for array in arrays)
            return self.on(Data(samples, (len(arrays[0]),))).estimate  # a lane for each data set

        def finish(arrays: list[Array]) -> Floats:
            values = []
            for first in range(0, len(arrays[0]), called_at_once):
                batch = [array[first : first + called_at_once] for array in arrays]
                values.append(self._on_batch(evaluate, batch, shape))
            return np.concatenate(values, axis=-1)

        # A range is exactly one batch: what `rvs` is asked for must not depend on the threads.
        return Task(
            prepare,
            finish,
            cost=_SIMULATION_COST * n_cells,
            longest=1,
            multiple=drawn_at_once,
            thread_safe=False,
            in_order=True,
        )

    def _may_need_separators(self, draws: Sequence[Draw]) -> bool:
        """Whether the arguments may hold labels: they are whole rows, or one lane of clusters."""
        if self.ignores_copies:
            return False
        if self.data.lanes is None:
            return True
        return self.data.lanes == () and any(draw.unit_of_row is not None for draw in draws)

    def _with_separators(
        self, draws: Sequence[Draw | None], example_rows: Sequence[Indices]
    ) -> "Called":
        """An evaluator whose functions can tell apart the copies of a unit under these draws.

        A sample that is not resampled has None for its draw. `example_rows` has each sample's rows
        in a typical resample.
        """
        units = None
        if any(draw is not None and draw.repeats for draw in draws):
            units = [None if draw is None else draw.unit_of_row for draw in draws]
        # What was found for the resamples serves the jackknife too.
        known = self.observed.found_separators if self.data is self.observed.data else []
        found = next((found for found in known if _are_same_units(found.units, units)), None)
        if found is None:
            separators = []
            for member in self._caller.members:
                caller = self._caller.for_member(member)
                separators.append(
                    find_separator(caller, self.observed.data, self.data, units, example_rows)
                )
            found = FoundSeparators(units, tuple(separators))
            known.append(found)
        return replace(self, separators=found.separators) if any(found.separators) else self

    def _task(self, draw_range: _DrawRange, is_rectangular: bool) -> Task:
        """A task that calls the function on the resamples that `draw_range` gives.

        `is_rectangular` says that those are arrays of rows, all of one size, so that several can
        be taken from the data at once.
        """
        data, caller = self.data, self._caller
        shape = self.observed.estimate.shape
        if data.lanes != self.observed.data.lanes:
            n_output_axes = len(shape) - len(self.observed.data.lanes or ())
            shape = shape[:n_output_axes] + (data.lanes or ())
        n_cells = sum(variable.n_cells for variable in data.variables)
        is_batched = is_rectangular and caller.vectorized and data.lanes is not None
        is_plain = is_rectangular and not is_batched and not self._lets_errors_pass
        if is_plain and self._maps_arrays_to_a_number():
            return self._task_for_a_number(draw_range, n_cells)
        batch = (self.batch or max(1, _BATCH_CELLS // n_cells)) if is_batched else 1
        # A function that stands in for its compiled form is seldom called, and can wait for a need.
        if self.engine == "python" and self._may_lack_labels():
            decide_for_every_lane(
                self.observed, self.separators if data is self.observed.data else ()
            )

        def prepare(start: int, stop: int) -> list[_PreparedCall]:
            drawn_by_sample, calls = draw_range(start, stop), []
            for first in range(0, stop - start, batch):
                replicates = slice(first, first + batch) if is_batched else first
                drawn = [of_sample[replicates] for of_sample in drawn_by_sample]
                if caller.weighted:
                    calls.append((drawn, data.arguments() + in_every_lane(drawn, data)))
                else:
                    calls.append((drawn, data.arguments(drawn)))
            return calls

        def finish(calls: list[_PreparedCall]) -> Floats:
            if is_batched:
                call = partial(self._call_batch, shape=shape)
                batches = [self._on_batch(call, arguments, shape) for _, arguments in calls]
                return self._on_common_labels(np.concatenate(batches, axis=-1))
            returned = [unless_it_fails(self.failures, self._call, *call) for call in calls]
            values = [value if value is not None else np.full(shape, np.nan) for value in returned]
            other_shapes = {value.shape for value in values} - {shape}
            if other_shapes:
                values = [_broadcast_lone_nan(value, shape, other_shapes) for value in values]
            return self._on_common_labels(stack_last(values, (len(values),)))

        return Task(
            prepare,
            with_this_threads_settings(finish),
            cost=_RESAMPLING_COST * n_cells + self.observed.nanoseconds / batch,
            longest=max(1, RANGE_CELLS // n_cells),
            multiple=batch,
            thread_safe=self.engine == "native",
        )

    def _on_batch(
        self, call: Callable[[list[Array]], Floats], arrays: list[Array], shape: tuple[int, ...]
    ) -> Floats:
        """Make a call on arrays of shape (..., batch, rows). `shape` is that of one replicate."""

        def on_part(part: slice) -> Floats:
            if not self._lets_errors_pass:
                return call(arrays)
            # The function may change its arguments before it fails, and they are needed again.
            return call([array[..., part, :].copy() for array in arrays])

        return batch_unless_it_fails(self.failures, on_part, arrays[0].shape[-2], shape)

    def _may_lack_labels(self) -> bool:
        """Whether it returns labels, from calls that each have the rows of one resample."""
        caller = self._caller
        takes_batches = caller.vectorized and self.data.lanes is not None
        if self.observed.layout is None or caller.weighted or takes_batches:
            return False
        # The keys of a dict of statistics are always there.
        return not caller.keys or any(len(path) > 1 for path in self.observed.layout.paths)

    def _maps_arrays_to_a_number(self) -> bool:
        """Whether a single function takes plain one-dimensional arrays, and returns one number."""
        caller, data = self._caller, self.data
        if caller.keys or caller.weighted or data.as_series or self.separators or self.layout:
            return False
        return data.lanes == () and self.observed.estimate.shape == ()

    def _task_for_a_number(self, draw_range: _DrawRange, n_cells: int) -> Task:
        """A task with the least overhead for each call, for that commonest kind of function."""
        function = self._caller.members[0].function

        def prepare(start: int, stop: int) -> list[Array]:
            return self.data.arguments(draw_range(start, stop))  # of shape (replicates, rows)

        def as_number(value: Returned) -> Floats:
            values = self.observed.aligned(self.observed.reader(value))
            return _broadcast_lone_nan(values, (), {values.shape})

        def call_on_each(arrays: list[Array]) -> list[Returned]:
            values = []
            for arguments in zip(*arrays, strict=True):
                value = function(*arguments)  # if that is an array, the next call may reuse it
                values.append(value if isinstance(value, float) else copy.copy(value))
            return values

        def finish(arrays: list[Array]) -> Floats:
            values = unless_it_fails(
                self.failures, lambda: on_resample(call_user, call_on_each, arrays)
            )
            assert values is not None  # no error passes on this route, but it gets its note
            return np.array([x if isinstance(x, float) else as_number(x) for x in values])

        return Task(
            prepare,
            with_this_threads_settings(finish),
            cost=_RESAMPLING_COST * n_cells + self.observed.nanoseconds,
            longest=max(1, RANGE_CELLS // n_cells),
            thread_safe=self.engine == "native",
        )

    def _call(self, rows: Sequence[Indices], arguments: Sequence[Argument]) -> Floats:
        """Call the statistic on one resample, or on a batch if it is vectorized.

        `rows` are those of each sample that the arguments hold; a batch needs none. The values are
        arranged by the observed labels.
        """
        caller, data, observed = self._caller, self.data, self.observed
        changes = [partial(separator, rows) for separator in self.separators]
        lanes, values = caller.looped_lanes(data), []
        for i, lane_arguments in enumerate(arguments_by_lane(arguments, lanes)):
            n_batch_axes = caller.n_batch_axes(data, lane_arguments)
            returned: Returned = on_resample(caller.__call__, data, lane_arguments, changes)
            entries = observed.reader(returned, n_batch_axes)
            if entries.paths is None and observed.layout is None:
                values.append(entries.values)
                continue
            find_zeros = None
            if not caller.weighted and not n_batch_axes:  # the trials need one resample's rows
                lane = tuple(map(int, np.unravel_index(i, lanes))) if lanes else ()
                find_zeros = partial(zero_if_absent, observed, data, lane, self.separators)
            values.append(
                observed.aligned(entries, find_zeros, is_from_same_data=data is observed.data)
            )
        return stack_last(values, lanes)

    def _call_batch(self, arrays: Sequence[Array], shape: tuple[int, ...]) -> Floats:
        """Call a vectorized statistic on arrays of shape (*lanes, batch, rows).

        `shape` is that of one replicate. Returns values of shape (*shape, batch).
        """
        batch = arrays[0].shape[-2]
        is_first_already = arrays[0].ndim == 2 and shape == ()
        if not self.batch_first or self.observed.layout or is_first_already:
            return _with_checked_shape(self._call((), arrays), (*shape, batch))
        values = self._call((), [np.moveaxis(array, -2, 0) for array in arrays])
        return np.moveaxis(_with_checked_shape(values, (batch, *shape)), 0, -1)

    def _on_common_labels(self, values: Floats) -> Floats:
        """Rearrange values from the observed layout to that of all the parts, if there is one."""
        observed_layout = self.observed.layout
        if self.common_labels is None or observed_layout is None:
            return values
        layout, value_if_absent = self.common_labels
        other_axes = values.shape[len(observed_layout.shape) :]
        indices = [layout.index_of_path[path] for path in observed_layout.paths]
        all_values = np.multiply.outer(value_if_absent, np.ones(other_axes))
        all_values[indices] = values.reshape(len(indices), *other_axes)
        return all_values.reshape(layout.shape + other_axes)


def _are_same_units(first: UnitsOfRows | None, second: UnitsOfRows | None) -> bool:
    if first is None or second is None:
        return first is second
    return all(a is b for a, b in zip(first, second, strict=True))


def have_same_labels(evaluators: Sequence[Evaluator]) -> bool:
    path_lists = [layout.paths for evaluator in evaluators if (layout := evaluator.layout)]
    return all(paths == path_lists[0] for paths in path_lists)


def on_common_labels(evaluators: Sequence[Evaluator]) -> list[Evaluator]:
    """Give the evaluator of each group or column an output for every label that the others have.

    Unless they all have the same labels already, they are then called and not compiled.
    """
    if have_same_labels(evaluators):
        return list(evaluators)
    path_lists = [layout.paths for evaluator in evaluators if (layout := evaluator.layout)]
    evaluators = [
        evaluator.as_called("its groups have different labels") for evaluator in evaluators
    ]
    # An evaluator that has labels and is not compiled is a `Called`, which mypy cannot know.
    parts: list[Any] = [evaluator for evaluator in evaluators if evaluator.layout]
    layout = Layout.of(path_lists)
    common_labels = CommonLabels(layout, _values_if_absent(layout, parts, path_lists))
    widened_by_id = {id(part): replace(part, common_labels=common_labels) for part in parts}
    return [widened_by_id.get(id(evaluator), evaluator) for evaluator in evaluators]


def _values_if_absent(
    layout: Layout, parts: Sequence[Called], path_lists: Sequence[list[Path]]
) -> Floats:
    """For each path of the layout, its value in a part that lacks it: 0 or NaN.

    The first part that has the path, and the first that lacks it, decide for all. Parts with lanes
    are not tried.
    """
    values = np.full(len(layout.paths), np.nan)
    unclaimed = set(layout.paths)
    for owner, owner_paths in zip(parts, path_lists, strict=True):
        undecided = unclaimed.intersection(owner_paths)
        unclaimed -= undecided
        if owner.data.lanes:
            continue
        for other in parts:
            if not undecided:
                break
            if other.data.lanes or other.layout is None:
                continue
            lacking = undecided - other.layout.index_of_path.keys()
            if lacking:
                is_zero = zero_in_other_group(owner.observed, other.data, other.layout.paths)
                for path in lacking.intersection(itertools.compress(owner_paths, is_zero)):
                    values[layout.index_of_path[path]] = 0
                undecided -= lacking
    return values


def _broadcast_lone_nan(
    values: Floats, shape: tuple[int, ...], other_shapes: set[tuple[int, ...]]
) -> Floats:
    """Return values of this shape, allowing for a guard that returned one NaN for a whole vector.

    Anything else of the wrong shape is an error, whose message lists the `other_shapes` seen.
    """
    if values.shape != shape and (values.ndim > 0 or not np.isnan(values)):
        raise ShapeChanged(SHAPE_CHANGED.format({shape, *other_shapes}))
    return np.broadcast_to(values, shape)


def _with_checked_shape(values: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the values of a batch, after checking that they have this shape."""
    if values.shape != shape:
        raise ShapeChanged(
            f"`statistic` returned shape {values.shape} for a batch of resamples, not {shape}. "
            "It must always return one shape; if it has an `axis` parameter it must reduce along "
            "that axis, or else pass `vectorized=False`."
        )
    return values
