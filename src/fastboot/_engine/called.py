"""Runs any Python callable on real resamples, a bounded batch at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.samples import Data, index_of
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.task import RANGE_CELLS, Task
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._typing import Floats, Indices, Key

_BATCH_CELLS = 1 << 16  # a default batch stays in cache
# Up to here `rvs` is asked for everything at once, as in SciPy, so a seed gives the same p-value.
_SIMULATED_CELLS = 1 << 22


@dataclass(frozen=True)
class Called(Evaluator):
    function: Callable[..., Any]
    data: Data
    vectorized: bool
    batch: int | None = None
    batch_first: bool = (
        False  # SciPy's tests put the batch ahead of the lanes, and its bootstrap after
    )
    reason: str | None = None
    observed: "Called | None" = None  # whose estimate this is, if `data` is only drawn from
    engine: str = "python"  # "native" for a function that is compiled and safe on any thread
    weighted: bool = False  # it is given all of the data, and `weights`

    def on(self, data: Data) -> "Called":
        return replace(self, data=data, observed=None)

    @property
    def estimate(self) -> Floats:
        return self._timed_estimate[0]

    @property
    def output_names(self) -> tuple[Any, ...] | None:
        return self._timed_estimate[2]

    @cached_property
    def _timed_estimate(self) -> tuple[Floats, int, tuple[Any, ...] | None]:
        if self.observed:
            return self.observed._timed_estimate
        if self.weighted:
            arguments = self._weighted_arguments(list(map(np.ones, self.data.sizes)))
        else:
            arguments = self._arguments(list(map(np.arange, self.data.sizes)))
        began = time.perf_counter_ns()
        indexes: list[Any] = []
        value = self._call(arguments, indexes)
        names = None if indexes[0] is None or len(indexes[0]) != len(value) else tuple(indexes[0])
        return value, time.perf_counter_ns() - began, names

    def _arguments(self, rows: Sequence[Indices]) -> list[Any]:
        pairs = zip(self.data.samples, rows, strict=True)
        return [variable.take(each) for sample, each in pairs for variable in sample.variables]

    def _weighted_arguments(self, weights: Sequence[Floats]) -> list[Any]:
        """All of the data, and then each sample's weights."""
        lanes = self.data.lanes or ()
        whole = self._arguments(list(map(np.arange, self.data.sizes)))
        return whole + [np.tile(each, (*lanes, 1)) for each in weights]

    def _call(self, arguments: Sequence[Any], indexes: list[Any] | None = None) -> Floats:
        """The statistic of one resample, or of a batch if it is vectorized."""

        def call(*samples: Any, **options: Any) -> Floats:
            if self.weighted:
                samples, weights = (
                    samples[: -len(self.data.samples)],
                    samples[-len(self.data.samples) :],
                )
                options["weights"] = weights if weights[1:] else weights[0]
            value = self.function(*samples, **options)
            if indexes is not None:
                if value is None:
                    raise TypeError("`statistic` must return real numbers, but it returned None.")
                indexes.append(index_of(value))
            return as_numbers(value)

        if self.vectorized:
            return call(*arguments, axis=self.data.variables[0].axis)
        lanes = () if self.data.lanes is None else arguments[0].shape[:-1]
        if not lanes:
            return call(*arguments)
        joined = _joined([call(*(each[lane] for each in arguments)) for lane in np.ndindex(lanes)])
        return joined.reshape(joined.shape[:-1] + lanes)

    def _call_batch(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> Floats:
        count = arguments[0].shape[-2]
        if not self.batch_first:
            return _checked(self._call(arguments), (*shape, count))
        values = self._call([np.moveaxis(each, -2, 0) for each in arguments])
        return np.moveaxis(_checked(values, (count, *shape)), 0, -1)

    def _task(
        self,
        drawn: Callable[[int, int], Sequence[Any]],
        arguments: Callable[[Sequence[Any]], list[Any]],
        rectangular: bool,
    ) -> Task:
        """`drawn` gives, for each sample, the rows or weights of each replicate in a range."""
        shape = self.estimate.shape
        n_cells = sum(variable.n_cells for variable in self.data.variables)
        batched = rectangular and self.vectorized and self.data.lanes is not None
        batch = (self.batch or max(1, _BATCH_CELLS // n_cells)) if batched else 1

        def prepare(start: int, stop: int) -> list[Any]:
            whole = drawn(start, stop)
            parts = (slice(i, i + batch) if batched else i for i in range(0, stop - start, batch))
            return [arguments([each[part] for each in whole]) for part in parts]

        def finish(prepared: list[Any]) -> Floats:
            if batched:
                return np.concatenate([self._call_batch(each, shape) for each in prepared], axis=-1)
            return _checked(_joined(list(map(self._call, prepared))), (*shape, len(prepared)))

        cost = 3.0 * n_cells + self._timed_estimate[1] / batch
        longest = max(1, RANGE_CELLS // n_cells)
        return Task(prepare, finish, cost, longest, batch, thread_safe=self.engine == "native")

    def replicates(self, draws: Sequence[Draw]) -> Task:
        if not self.weighted:
            rectangular = all(draw.size is not None for draw in draws)
            return self._task(partial(drawn_rows, draws), self._arguments, rectangular)

        def weights(start: int, stop: int) -> list[Floats]:
            return [draw.row_counts(np.arange(start, stop)).astype(np.float64) for draw in draws]

        return self._task(weights, self._weighted_arguments, rectangular=False)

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

        def finish(drawn: list[Any]) -> Floats:
            # Unless it is vectorized, the data sets are taken one by one, as lanes are.
            call = partial(self._call_batch, shape=shape) if self.vectorized else self._call
            firsts = range(0, len(drawn[0]), piece)
            return np.concatenate([call([x[i : i + piece] for x in drawn]) for i in firsts], -1)

        # One batch to a range: what `rvs` is asked for must not depend on the threads.
        return Task(prepare, finish, 20.0 * n_cells, 1, batch, thread_safe=False, in_order=True)

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        deletions = draw.deletions(key)

        def rows(start: int, stop: int) -> list[Any]:
            drawn = [np.broadcast_to(np.arange(n), (stop - start, n)) for n in self.data.sizes]
            drawn[sample] = draw.rows(deletions.units(start, stop))
            return drawn

        return self._task(rows, self._arguments, draw.size is not None), deletions


def as_numbers(value: Any) -> Floats:
    if isinstance(value, float):
        return np.array(value)
    array = as_array(value)  # None, which is what polars makes of no rows, becomes NaN
    if not is_real(array):
        raise TypeError(f"`statistic` must return real numbers, but it returned {value!r:.80}.")
    return array.astype(np.float64)  # a copy, since the function may reuse its output


def _joined(values: list[Floats]) -> Floats:
    """The values side by side, along a new last axis."""
    shapes = {value.shape for value in values}
    if len(shapes) > 1:
        raise ValueError(f"`statistic` must always return one shape, but it returned {shapes}.")
    return np.moveaxis(np.array(values), 0, -1)


def _checked(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise ValueError(
            f"`statistic` returned shape {values.shape} for a batch of resamples, not {shape}. "
            "It must always return one shape; if it has an `axis` parameter it must reduce along "
            "that axis, or else pass `vectorized=False`."
        )
    return values
