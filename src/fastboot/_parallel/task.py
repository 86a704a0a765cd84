"""Tasks, which compute any range of replicates, and how a run is cut into such ranges."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastboot import _core
from fastboot._typing import Floats

T = TypeVar("T")
Span = tuple[int, int]  # the start and stop of a range of replicates
Consumer = Callable[[int, int, Floats], None]  # receives a range's start, stop and values
Prepared = Any  # whatever a task's `prepare` hands to its `finish`

# A range is long enough to hide its overhead, and short enough that Ctrl-C is soon noticed.
MIN_RANGE_NANOSECONDS = 300e3
_MAX_RANGE_NANOSECONDS = 30e6
_MAX_TILE_NANOSECONDS = 1e8

MAX_VALUES = 2**33  # the limit on the replicates of a run, times the values in each
RANGE_CELLS = 1 << 17  # how many values a range may hold at once, so that they stay in cache
_COPIES_OF_REPLICATES = 3  # the replicates themselves, and two more while they are summarised
_BYTES_PER_VALUE = 8

# While a thread works on a run with others, its attribute `stop_requests` is a list that they all
# share. Any of them appends to it to stop the rest.
this_thread = threading.local()


class Task(NamedTuple):
    """A recipe for any range of replicates, with the same values however the run is cut up.

    Replicates [start, stop) are `finish(prepare(start, stop))`, an array whose last axis has length
    stop - start. `prepare` draws the resamples, and may run on any thread while `finish` calls the
    user's function.
    """

    prepare: Callable[[int, int], Prepared]
    finish: Callable[[Prepared], Floats]
    cost: float  # the rough time for one replicate, in nanoseconds
    longest: int  # the most replicates that a range has the memory for
    multiple: int = 1  # the length of a range is a multiple of this: a whole tile or batch
    thread_safe: bool = True  # whether `finish` is; `prepare` always is, unless `in_order`
    in_order: bool = False  # whether `prepare` must see the ranges one after another

    def __call__(self, start: int, stop: int) -> Floats:
        return self.finish(self.prepare(start, stop))


def tile_multiple(cost: float) -> int:
    """Choose the `multiple` of a kernel's task, in which a replicate takes `cost` nanoseconds.

    The replicates of a *tile* share each pass over the data, so a range should hold whole tiles.
    It holds fewer replicates only if a tile would keep Ctrl-C waiting too long.
    """
    if cost * _core.TILE_REPLICATES < _MAX_TILE_NANOSECONDS:
        return _core.TILE_REPLICATES
    return max(1, int(_MAX_TILE_NANOSECONDS / cost))


def allocate(shape: tuple[int, ...], n_replicates: int) -> Floats:
    """Return an empty array of shape (*shape, n_replicates).

    If there is no room for it and its summary, this raises a MemoryError before any work is done.
    """
    n_values = math.prod(shape) * n_replicates
    try:
        if n_values > MAX_VALUES:
            raise MemoryError
        if n_values > RANGE_CELLS:
            np.empty(_COPIES_OF_REPLICATES * n_values)  # only a test; untouched pages cost nothing
    except MemoryError:
        gigabytes = _COPIES_OF_REPLICATES * _BYTES_PER_VALUE * n_values / 1e9
        raise MemoryError(
            f"`n_resamples` asks for {n_values:,} values, which with their summary need "
            f"{gigabytes:,.0f} GB. Ask for fewer resamples, or fewer columns at a time."
        ) from None
    return np.empty((*shape, n_replicates))


def spans(task: Task, start: int, stop: int, n_threads: int) -> Iterator[Span]:
    """Cut the replicates [start, stop) into ranges for this many threads.

    With several threads, the ranges shrink towards the end, so that the threads finish together.
    """
    while start < stop:
        length = stop - start
        if n_threads > 1:
            shortest = math.ceil(MIN_RANGE_NANOSECONDS / task.cost)
            length = max(length // (n_threads + 1), shortest)
        length = max(1, min(length, task.longest, int(_MAX_RANGE_NANOSECONDS / task.cost)))
        n_multiples = (length + task.multiple - 1) // task.multiple  # rounded up
        length = n_multiples * task.multiple
        yield start, min(start + length, stop)
        start += length


def with_this_threads_settings(function: Callable[..., T]) -> Callable[..., T]:
    """Wrap `function` so that, on any thread, it runs under this thread's scikit-learn settings.

    scikit-learn keeps a separate configuration for each thread.
    """
    if "sklearn" not in sys.modules:
        return function
    settings = sys.modules["sklearn"].get_config()

    def configured(*arguments: object) -> T:
        from sklearn import config_context

        with config_context(**settings):
            return function(*arguments)

    return configured


class Abandoned(Exception):
    """Another thread of this run has failed or been interrupted."""


def stop_if_abandoned() -> None:
    """Raise `Abandoned` if this thread's run is over. Long loops call this now and then."""
    if getattr(this_thread, "stop_requests", None):
        raise Abandoned


def run_serially(task: Task, start: int, stop: int) -> Floats:
    """Compute replicates [start, stop) on this thread, one range at a time.

    This is for a task that runs inside a range of another. It bounds the working memory, and stops
    between ranges if the outer run is abandoned.
    """
    pieces = []
    for span in spans(task, start, stop, n_threads=1):
        stop_if_abandoned()
        pieces.append(task(*span))
    return np.concatenate(pieces, axis=-1)
