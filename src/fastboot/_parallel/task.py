"""A task computes any range of replicates; this cuts a run into such ranges."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastboot import _core
from fastboot._typing import Floats

T = TypeVar("T")
Consumer = Callable[[int, int, Floats], None]

# In nanoseconds. A range is long enough to hide its overhead, and short enough for Ctrl-C.
SHORTEST_RANGE = 300e3
_LONGEST_RANGE = 30e6

MAX_VALUES = 2**33
RANGE_CELLS = 1 << 17  # values that a range holds at once, and that stay in cache

# `failed`, in a thread of a pool, is a list that any of its threads fills to stop the others.
this_thread = threading.local()


class Task(NamedTuple):
    """Computes any range of replicates, with the same values however the run is cut up.

    Replicates [start, stop) are `finish(prepare(start, stop))`, with a last axis of stop - start.
    `prepare` draws, and may run on any thread while `finish` calls the user's function.
    """

    prepare: Callable[[int, int], Any]
    finish: Callable[[Any], Floats]
    cost: float  # rough nanoseconds a replicate
    longest: int  # replicates that fit in a range's memory
    multiple: int = 1  # ranges hold whole tiles or batches of this many
    thread_safe: bool = True  # whether `finish` is; `prepare` always is
    in_order: bool = False  # `prepare` must instead see the ranges one after another

    def __call__(self, start: int, stop: int) -> Floats:
        return self.finish(self.prepare(start, stop))


def whole_tiles(cost: float) -> int:
    """A `multiple` that shares passes over the data, unless that would outlast Ctrl-C."""
    return _core.TILE_REPLICATES if cost * _core.TILE_REPLICATES < 1e8 else int(1e8 / cost) or 1


def allocate(shape: tuple[int, ...], n_replicates: int) -> Floats:
    """Room for the replicates, or a refusal before any work is done."""
    n_values = math.prod(shape) * n_replicates
    try:
        if n_values > MAX_VALUES:
            raise MemoryError
        if n_values > RANGE_CELLS:
            np.empty(3 * n_values)  # summaries need two more copies; untouched pages cost nothing
    except MemoryError:
        raise MemoryError(
            f"`n_resamples` asks for {n_values:,} values, which with their summary need "
            f"{24 * n_values / 1e9:,.0f} GB. Ask for fewer resamples, or fewer columns at a time."
        ) from None
    return np.empty((*shape, n_replicates))


def spans(task: Task, start: int, stop: int, n_threads: int) -> Iterator[tuple[int, int]]:
    """Ranges that shrink towards the end, so that the threads finish together."""
    while start < stop:
        length = stop - start
        if n_threads > 1:
            length = max(length // (n_threads + 1), math.ceil(SHORTEST_RANGE / task.cost))
        length = max(1, min(length, task.longest, int(_LONGEST_RANGE / task.cost)))
        length = -(-length // task.multiple) * task.multiple
        yield start, min(start + length, stop)
        start += length


def with_this_threads_settings(function: Callable[..., T]) -> Callable[..., T]:
    """scikit-learn keeps its configuration by thread; carry it to wherever `function` runs."""
    if "sklearn" not in sys.modules:
        return function
    settings = sys.modules["sklearn"].get_config()

    def configured(*arguments: Any) -> T:
        from sklearn import config_context

        with config_context(**settings):
            return function(*arguments)

    return configured


class Abandoned(Exception):
    """Another thread of this run has failed or been interrupted."""


def stop_if_abandoned() -> None:
    if getattr(this_thread, "failed", None):
        raise Abandoned


def in_pieces(task: Task, start: int, stop: int) -> Floats:
    """Run a task from inside another's range, in bounded memory and ready to stop."""
    pieces = []
    for span in spans(task, start, stop, 1):
        stop_if_abandoned()
        pieces.append(task(*span))
    return np.concatenate(pieces, axis=-1)
