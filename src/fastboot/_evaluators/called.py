"""Runs any Python callable on real resamples, a bounded batch at a time."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastboot._callables.attempt import call_user
from fastboot._callables.caller import Caller
from fastboot._callables.copies import Apart, find_copies
from fastboot._callables.observed import ONE_SHAPE, Observed, each_lane, side_by_side
from fastboot._callables.outputs import Layout
from fastboot._data.arrays import as_array
from fastboot._data.samples import Data, Sample, Variable
from fastboot._errors import ShapeChanged
from fastboot._evaluators.base import Evaluator
from fastboot._parallel.task import RANGE_CELLS, Task, with_this_threads_settings
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw, as_given, drawn_rows
from fastboot._typing import Array, Floats, Indices, Key, immutable

_BATCH_CELLS = 1 << 16  # a default batch stays in cache
# Up to here `rvs` is asked for everything at once, as in SciPy, so a seed gives the same p-value.
_SIMULATED_CELLS = 1 << 22


@immutable
class Called(Evaluator):
    """A callable that is given each resample, or each batch of them, as real arrays or frames."""

    observed: Observed  # on the data that the call began with, which sets the outputs' labels
    data: Data
    batch: int | None = None
    # SciPy's tests put the batch ahead of the lanes, and its bootstrap after.
    batch_first: bool = False
    reason: str | None = None
    engine: str = "native"  # as a function in C is; anything else is "python"
    only_drawn_from: bool = False  # the estimate is not that of `data`, but the observed one
    is_check: bool = False  # it only checks a compiled form, and needs no checks of its own
    apart: tuple[Apart, ...] = ()  # for each member, how it is to see the copies of a unit
    # If other groups have further labels: the layout of them all, and what those others are here.
    widened: tuple[Layout, Floats] | None = None

    has_quick_jackknife = False

    def is_undefined(self) -> bool:
        """A label that only other groups have does not count."""
        return bool(np.isnan(self.observed.estimate).any())

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [member.function for member in self._caller.members]

    @property
    def called(self) -> "Called":
        return self

    @property
    def takes_batches(self) -> bool:
        caller = self._caller
        is_plain = caller.vectorized and not (caller.weighted or self.batch or self.layout)
        return is_plain and self.data.lanes is not None

    def estimates_on_batch(self, arrays: Sequence[Array]) -> Floats:
        return self._call_batch(arrays, self.estimate.shape)

    def drawing_from(self, source: Data) -> "Called":
        return replace(self, data=source, only_drawn_from=True)

    def on(self, data: Data) -> "Called":
        return replace(self, data=data, only_drawn_from=False)

    def detached(self) -> "Called":
        data = self.data.copy()
        observed = Observed(self.observed.caller, data)
        vars(observed).update(vars(self.observed), data=data)
        return replace(self, observed=observed, data=data)

    @property
    def _caller(self) -> Caller:
        return self.observed.caller

    @property
    def layout(self) -> Layout | None:
        return self.widened[0] if self.widened else self.observed.layout

    @property
    def in_seconds(self) -> bool:
        return self.observed.read.met_durations

    @cached_property
    def estimate(self) -> Floats:
        if self.only_drawn_from or self.data is self.observed.data:
            return self._widen(self.observed.estimate)
        rows = list(map(np.arange, self.data.sizes))
        arguments = self._caller.with_given_weights(self.data, self.data.arguments())
        return self._widen(self._call(rows, arguments))

    def _widen(self, values: Floats) -> Floats:
        own = self.observed.layout
        if self.widened is None or own is None:
            return values
        (layout, absent), rest = self.widened, values.shape[len(own.shape) :]
        wide = np.multiply.outer(absent, np.ones(rest))
        wide[[layout.places[path] for path in own.paths]] = values.reshape(len(own.paths), *rest)
        return wide.reshape(layout.shape + rest)

    def _call(self, rows: Sequence[Indices], arguments: Sequence[Any]) -> Floats:
        """The statistic of one resample, or of a batch if it is vectorized."""
        caller, data, observed = self._caller, self.data, self.observed
        changes = [partial(each, rows) for each in self.apart]
        lanes, values = caller.lanes_taken_singly(data), []
        for i, own in enumerate(each_lane(arguments, lanes)):
            n_batch_axes = caller.n_batch_axes(data, own)
            entries = observed.read(caller(data, own, changes), n_batch_axes)
            if entries.paths is None and observed.layout is None:
                values.append(entries.values)
                continue
            lane = tuple(map(int, np.unravel_index(i, lanes))) if lanes else ()
            vanishing = partial(observed.vanishing, data, rows, lane, self.apart)
            has_rows = not (caller.weighted or n_batch_axes)
            strict = data is observed.data
            values.append(observed.aligned(entries, vanishing if has_rows else None, strict))
        return side_by_side(values, lanes)

    def _call_batch(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> Floats:
        count = arguments[0].shape[-2]
        is_only_axis = arguments[0].ndim == 2 and not shape  # so it is first already
        if not self.batch_first or self.observed.layout or is_only_axis:
            return _checked(self._call((), arguments), (*shape, count))
        values = self._call((), [np.moveaxis(each, -2, 0) for each in arguments])
        return np.moveaxis(_checked(values, (count, *shape)), 0, -1)

    def _task(self, drawn: Callable[[int, int], Sequence[Any]], rectangular: bool) -> Task:
        """`drawn` gives, for each sample, the rows or weights of each replicate in a range."""
        shape, data = self.observed.estimate.shape, self.data
        if data.lanes != self.observed.data.lanes:
            shape = shape[: len(shape) - len(self.observed.data.lanes or ())] + (data.lanes or ())
        n_cells = sum(variable.n_cells for variable in data.variables)
        batched = rectangular and self._caller.vectorized and data.lanes is not None
        batch = (self.batch or max(1, _BATCH_CELLS // n_cells)) if batched else 1

        if rectangular and not batched and self._gives_one_number():
            return self._one_by_one(drawn, n_cells)

        def arguments(own: list[Any]) -> list[Any]:
            if not self._caller.weighted:
                return data.arguments(own)
            return data.arguments() + [np.tile(each, (*(data.lanes or ()), 1)) for each in own]

        def prepare(start: int, stop: int) -> list[Any]:
            whole = drawn(start, stop)
            parts = (slice(i, i + batch) if batched else i for i in range(0, stop - start, batch))
            return [(own, arguments(own)) for own in ([e[part] for e in whole] for part in parts)]

        def finish(prepared: list[Any]) -> Floats:
            if batched:
                batches = [self._call_batch(each, shape) for _, each in prepared]
                return self._widen(np.concatenate(batches, axis=-1))
            values = [self._call(*each) for each in prepared]
            if odd := {each.shape for each in values} - {shape}:
                values = [_given_up(each, shape, odd) for each in values]
            return self._widen(side_by_side(values, (len(values),)))

        cost = 3.0 * n_cells + self.observed.nanoseconds / batch
        longest = max(1, RANGE_CELLS // n_cells)
        finish = with_this_threads_settings(finish)
        return Task(prepare, finish, cost, longest, batch, thread_safe=self.engine == "native")

    def _gives_one_number(self) -> bool:
        """Of plain arrays, which is the commonest case."""
        caller, data = self._caller, self.data
        is_wrapped = caller.keys or caller.weighted or data.as_series or self.apart or self.layout
        return data.lanes == () == self.observed.estimate.shape and not is_wrapped

    def _one_by_one(self, drawn: Callable[[int, int], Sequence[Any]], n_cells: int) -> Task:
        function = self._caller.members[0].function

        def number(value: Any) -> Any:
            values = self.observed.aligned(self.observed.read(value, None))
            return _given_up(values, (), {values.shape})

        def finish(arrays: list[Any]) -> Floats:
            values = call_user(lambda: [function(*rows) for rows in zip(*arrays, strict=True)])
            return np.array([each if isinstance(each, float) else number(each) for each in values])

        return Task(
            lambda start, stop: self.data.arguments(drawn(start, stop)),
            with_this_threads_settings(finish),
            3.0 * n_cells + self.observed.nanoseconds,
            max(1, RANGE_CELLS // n_cells),
            thread_safe=self.engine == "native",
        )

    def _seeing_copies(self, draws: Sequence[Draw | None], example: Sequence[Indices]) -> "Called":
        """`example` is the rows of a typical resample."""
        repeats = any(draw and draw.repeats for draw in draws)
        units = [draw.unit_of_row if draw else None for draw in draws] if repeats else None
        apart = tuple(
            find_copies(self._caller.alone(member), self.observed.data, self.data, units, example)
            for member in self._caller.members
        )
        return replace(self, apart=apart) if any(apart) else self

    def _may_hold_labels(self, draws: Sequence[Draw]) -> bool:
        clustered = any(draw.unit_of_row is not None for draw in draws)
        return not self.is_check and (
            self.data.lanes is None or (clustered and not self.data.lanes)
        )

    def replicates(self, draws: Sequence[Draw]) -> Task:
        def weights(start: int, stop: int) -> list[Floats]:
            return [draw.row_counts(np.arange(start, stop)).astype(np.float64) for draw in draws]

        if self._caller.weighted:
            return self._task(weights, rectangular=False)
        own = self
        if self._may_hold_labels(draws):
            own = self._seeing_copies(draws, [each[0] for each in drawn_rows(draws, 0, 1)])
        return own._task(partial(drawn_rows, draws), all(draw.size is not None for draw in draws))

    def simulated(self, samplers: Sequence[Callable[..., Any]], shape: tuple[int, ...]) -> Task:
        """The statistic of samples from `sampler(size=(count, n))`, in a single lane."""
        n_cells = sum(self.data.sizes)
        batch = self.batch or max(1, _SIMULATED_CELLS // n_cells)
        piece = self.batch or max(1, _BATCH_CELLS // n_cells)

        def prepare(start: int, stop: int) -> list[Any]:
            sizes = [(stop - start, n_rows) for n_rows in self.data.sizes]
            drawn = [as_array(draw(size=size)) for draw, size in zip(samplers, sizes, strict=True)]
            if [each.shape for each in drawn] != sizes:
                shapes = [each.shape for each in drawn]
                raise ValueError(f"`rvs` returned shapes {shapes} when asked for sizes {sizes}.")
            return drawn

        def values(drawn: list[Any]) -> Floats:
            if self._caller.vectorized:
                return self._call_batch(drawn, shape)
            samples = tuple(Sample((Variable(each),)) for each in drawn)
            return self.on(Data(samples, (len(drawn[0]),))).estimate  # a lane for each data set

        def finish(drawn: list[Any]) -> Floats:
            firsts = range(0, len(drawn[0]), piece)
            return np.concatenate([values([x[i : i + piece] for x in drawn]) for i in firsts], -1)

        # One batch to a range: what `rvs` is asked for must not depend on the threads.
        return Task(prepare, finish, 20.0 * n_cells, 1, batch, thread_safe=False, in_order=True)

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        deletions = draw.deletions(key)
        if self._caller.weighted:
            each = list(map(as_given, self.data.samples))
            each[sample] = draw.leaving_out(deletions)
            return self.replicates(each), deletions

        def rows(start: int, stop: int) -> list[Any]:
            own = draw.rows(deletions.units(start, stop))
            return [
                own if i == sample else np.broadcast_to(np.arange(n), (stop - start, n))
                for i, n in enumerate(self.data.sizes)
            ]

        own = self
        # Within strata, a copy of one unit stands in for the unit that is left out.
        if draw.strata and self._may_hold_labels([draw]):
            draws = [draw if i == sample else None for i in range(len(self.data.samples))]
            own = self._seeing_copies(draws, [each[0] for each in rows(1, 2)])
        return own._task(rows, draw.size is not None), deletions


def on_common_labels(evaluators: Sequence[Evaluator]) -> list[Evaluator]:
    """Evaluators of several groups or columns, each with a place for every label of the others."""
    parts: list[Any] = [each for each in evaluators if each.layout]
    listings = [part.layout.paths for part in parts]
    if all(each == listings[0] for each in listings):
        return list(evaluators)
    evaluators = [each.as_called("its groups have different labels") for each in evaluators]
    parts = [each for each in evaluators if each.layout]
    layout = Layout.of(listings)
    # What each label stands for in a part that lacks it. One such part decides for them all.
    absent, undecided = np.full(len(layout.paths), np.nan), set(layout.paths)
    for owner, paths in zip(parts, listings, strict=True):
        wanted = undecided.intersection(paths)
        undecided -= wanted
        for part in parts if not owner.data.lanes else ():
            if not wanted:
                break
            if not part.data.lanes and (lacking := wanted - part.layout.places.keys()):
                rows = list(map(np.arange, part.data.sizes))
                zero = itertools.compress(paths, owner.observed.vanishing(part.data, rows, (), ()))
                absent[[layout.places[path] for path in lacking.intersection(zero)]] = 0
                wanted -= lacking
    done = {id(part): replace(part, widened=(layout, absent)) for part in parts}
    return [done.get(id(each), each) for each in evaluators]


def _given_up(values: Floats, shape: tuple[int, ...], shapes: set[tuple[int, ...]]) -> Floats:
    """A guard may return a single NaN in place of a vector."""
    if values.shape != shape and (values.ndim or not np.isnan(values)):
        raise ShapeChanged(ONE_SHAPE.format({shape, *shapes}))
    return np.broadcast_to(values, shape)


def _checked(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise ShapeChanged(
            f"`statistic` returned shape {values.shape} for a batch of resamples, not {shape}. "
            "It must always return one shape; if it has an `axis` parameter it must reduce along "
            "that axis, or else pass `vectorized=False`."
        )
    return values
