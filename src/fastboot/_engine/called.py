"""Runs any Python callable on real resamples, a bounded batch at a time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.samples import Data
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.pool import Task
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Key

JACKKNIFE_GROUPS = 1000
_BATCH_CELLS = 1 << 16  # a default batch stays in cache
_RANGE_CELLS = 1 << 17


@dataclass(frozen=True)
class Called(Evaluator):
    function: Callable[..., Any]
    data: Data
    vectorized: bool
    batch: int | None
    reason: str | None = None

    engine = "python"

    def on(self, data: Data) -> "Called":
        return replace(self, data=data)

    @property
    def estimate(self) -> Floats:
        return self._timed_estimate[0]

    @cached_property
    def _timed_estimate(self) -> tuple[Floats, int]:
        arguments = self._arguments([np.arange(n_rows) for n_rows in self.data.sizes])
        began = time.perf_counter_ns()
        value = self._call(arguments)
        return value, time.perf_counter_ns() - began

    @property
    def _in_batches(self) -> bool:
        return self.vectorized and self.data.lanes is not None

    def _arguments(self, rows: Sequence[Indices]) -> list[Any]:
        pairs = zip(self.data.samples, rows, strict=True)
        return [variable.take(each) for sample, each in pairs for variable in sample.variables]

    def _call(self, arguments: Sequence[Any]) -> Floats:
        """The statistic of one resample, or of a batch if it is vectorized."""
        if self.vectorized:
            return _as_numbers(self.function(*arguments, axis=self.data.variables[0].axis))
        lanes = self.data.lanes
        if not lanes:
            return _as_numbers(self.function(*arguments))
        values = [self.function(*(each[lane] for each in arguments)) for lane in np.ndindex(lanes)]
        joined = _joined([_as_numbers(value) for value in values])
        return joined.reshape(joined.shape[:-1] + lanes)

    def _task(self, rows: Callable[[int, int], Sequence[Any]]) -> Task:
        """`rows` gives, for each sample, the rows of each replicate in a range."""
        shape = self.estimate.shape
        n_cells = sum(variable.n_cells for variable in self.data.variables)
        batch = (self.batch or max(1, _BATCH_CELLS // n_cells)) if self._in_batches else 1

        def prepare(start: int, stop: int) -> list[list[Any]]:
            drawn = rows(start, stop)
            parts: Sequence[Any] = range(stop - start)
            if self._in_batches:
                parts = [slice(first, first + batch) for first in range(0, stop - start, batch)]
            return [self._arguments([each[part] for each in drawn]) for part in parts]

        def finish(calls: list[list[Any]]) -> Floats:
            if not self._in_batches:
                return _checked(_joined(list(map(self._call, calls))), (*shape, len(calls)))
            shapes = [(*shape, arguments[0].shape[-2]) for arguments in calls]
            return np.concatenate(list(map(_checked, map(self._call, calls), shapes)), axis=-1)

        cost = 3.0 * n_cells + self._timed_estimate[1] / batch
        longest = max(1, _RANGE_CELLS // n_cells)
        return Task(prepare, finish, cost, longest, multiple=batch, thread_safe=False)

    def replicates(self, draws: Sequence[Draw]) -> Task:
        return self._task(lambda start, stop: [draw.rows(start, stop) for draw in draws])

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, int]:
        groups = np.arange(draw.n_units)[:, None]
        if key is not None and draw.n_units > JACKKNIFE_GROUPS:
            size = math.ceil(draw.n_units / JACKKNIFE_GROUPS)
            shuffled = np.random.default_rng(key).permutation(draw.n_units)
            groups = np.resize(shuffled, (math.ceil(draw.n_units / size), size))

        def rows(start: int, stop: int) -> list[Any]:
            drawn = [np.broadcast_to(np.arange(n), (stop - start, n)) for n in self.data.sizes]
            kept = np.ones((stop - start, draw.n_units), dtype=bool)
            np.put_along_axis(kept, groups[start:stop], False, axis=-1)
            drawn[sample] = drawn[sample][kept].reshape(stop - start, -1)
            return drawn

        return self._task(rows), len(groups)


def _as_numbers(value: Any) -> Floats:
    if isinstance(value, float):
        return np.array(value)
    array = as_array(value) if value is not None else np.array(None)
    if not is_real(array):
        raise TypeError(f"`statistic` must return real numbers, but it returned {value!r:.80}.")
    return array.astype(np.float64, copy=False)


def _joined(values: list[Floats]) -> Floats:
    """The values side by side, along a new last axis."""
    shapes = {value.shape for value in values}
    if len(shapes) > 1:
        raise ValueError(f"`statistic` must always return one shape, but it returned {shapes}.")
    return np.moveaxis(np.array(values), 0, -1)


def _checked(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise ValueError(
            f"`statistic` returned shape {values.shape} for {shape[-1]} resample(s), but "
            f"{shape[:-1]} for the data. It must always return one shape; if it has an `axis` "
            "parameter it must reduce along that axis, or else pass `vectorized=False`."
        )
    return values
