"""Runs ranges of replicates on a pool of threads that lives for one call."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np

from fastboot._typing import Floats

Consumer = Callable[[int, int, Floats], None]

# In nanoseconds. A range is long enough to hide its overhead, and short enough for Ctrl-C.
_SHORTEST_RANGE = 300e3
_LONGEST_RANGE = 30e6
_QUIET_SECONDS = 2.0

MAX_VALUES = 2**33

_thread = threading.local()


@dataclass(frozen=True)
class Task:
    """Replicates [start, stop) are `finish(prepare(start, stop))`, of shape (*shape, count)."""

    prepare: Callable[[int, int], Any]
    finish: Callable[[Any], Floats]
    cost: float  # rough nanoseconds a replicate
    longest: int  # replicates that fit in a range's memory
    multiple: int = 1  # ranges hold whole tiles or batches of this many
    thread_safe: bool = True  # whether `finish` is; `prepare` always is
    in_order: bool = False  # `prepare` must instead see the ranges one after another

    def __call__(self, start: int, stop: int) -> Floats:
        return self.finish(self.prepare(start, stop))


def default_threads() -> int:
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _usable_cores(os.getpid())
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


@functools.cache
def _usable_cores(process: int) -> int:
    import joblib  # slow to import, and small jobs never ask

    return joblib.cpu_count()


def allocate(shape: tuple[int, ...], n_replicates: int) -> Floats:
    """Room for the replicates, or a refusal before any work is done."""
    n_values = math.prod(shape) * n_replicates
    try:
        if n_values > MAX_VALUES:
            raise MemoryError
        np.empty(3 * n_values)  # summaries need two more copies; untouched pages cost nothing
    except MemoryError:
        raise MemoryError(
            f"`n_resamples` asks for {n_values:,} values, which with their summary need "
            f"{24 * n_values / 1e9:,.0f} GB. Ask for fewer resamples, or fewer columns at a time."
        ) from None
    return np.empty((*shape, n_replicates))


@dataclass(frozen=True)
class Execution:
    workers: int | None = None
    progress: bool | None = None

    def fill(self, out: Floats, task: Task, start: int = 0) -> Floats:
        """Write the replicates from `start` onwards into their places in `out`."""

        def store(start: int, stop: int, values: Floats) -> None:
            out[..., start:stop] = values

        self.run(task, start, out.shape[-1], store)
        return out

    def run(self, task: Task, start: int, stop: int, consume: Consumer) -> None:
        """Hand each range's values to `consume`, in any order and from any thread."""
        worthwhile = max(1, int((stop - start) * task.cost / _SHORTEST_RANGE))
        n_threads = 1 if worthwhile == 1 else min(worthwhile, self.workers or default_threads())
        with _Progress(stop - start, self.progress) as progress:

            def deliver(start: int, stop: int, values: Floats) -> None:
                consume(start, stop, values)
                progress.advance(stop - start)

            if n_threads == 1 or (task.in_order and not self.workers):
                for span in _spans(task, start, stop, 1):
                    deliver(*span, task(*span))
            elif task.thread_safe or self.workers:
                _run_together(task, _spans(task, start, stop, n_threads), deliver, n_threads)
            else:
                _run_preparing_ahead(task, _spans(task, start, stop, 1), deliver)


def _spans(task: Task, start: int, stop: int, n_threads: int) -> Iterator[tuple[int, int]]:
    """Ranges that shrink towards the end, so that the threads finish together."""
    while start < stop:
        length = stop - start
        if n_threads > 1:
            length = max(length // (n_threads + 1), math.ceil(_SHORTEST_RANGE / task.cost))
        length = max(1, min(length, task.longest, int(_LONGEST_RANGE / task.cost)))
        length = -(-length // task.multiple) * task.multiple
        yield start, min(start + length, stop)
        start += length


class _Abandoned(Exception):
    """Another thread of this run has failed or been interrupted."""


def in_pieces(task: Task, start: int, stop: int) -> Floats:
    """Run a task from inside another's range, in bounded memory and ready to stop."""
    pieces = []
    for span in _spans(task, start, stop, 1):
        if getattr(_thread, "failed", None):
            raise _Abandoned
        pieces.append(task(*span))
    return np.concatenate(pieces, axis=-1)


class _Helper:
    """A thread that runs calls in turn.

    Not a ThreadPoolExecutor: Ctrl-C while waiting on a Future can break its lock.
    """

    def __init__(self) -> None:
        self.calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self.thread = threading.Thread(target=self._serve, name="fastboot", daemon=True)

    def _serve(self) -> None:
        while call := self.calls.get():
            try:
                self.outcomes.put((call(), None))
            except BaseException as error:
                self.outcomes.put((None, error))

    def __enter__(self) -> "_Helper":
        self.thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.calls.put(None)
        self.thread.join()

    def result(self) -> Any:
        value, error = self.outcomes.get()
        if error is not None:
            raise error
        return value


def _run_together(
    task: Task, spans: Iterator[tuple[int, int]], deliver: Consumer, n_threads: int
) -> None:
    lock = threading.Lock()
    failed: list[bool] = []

    def work() -> None:
        _thread.failed = failed
        try:
            while not failed:
                with lock:
                    span = next(spans, None)
                    if span is None:
                        break
                    prepared = task.prepare(*span) if task.in_order else None
                deliver(*span, task.finish(prepared) if task.in_order else task(*span))
        except _Abandoned:
            pass
        except BaseException:
            failed.append(True)
            raise
        finally:
            _thread.failed = None

    with ExitStack() as stack:
        helpers = [stack.enter_context(_Helper()) for _ in range(n_threads - 1)]
        try:
            for helper in helpers:
                helper.calls.put(work)
            work()
            for helper in helpers:
                helper.result()
        finally:
            failed.append(True)


def _run_preparing_ahead(task: Task, spans: Iterator[tuple[int, int]], deliver: Consumer) -> None:
    with _Helper() as helper:
        span = next(spans)
        prepared = task.prepare(*span)
        for following in spans:
            helper.calls.put(functools.partial(task.prepare, *following))
            deliver(*span, task.finish(prepared))
            span, prepared = following, helper.result()
        deliver(*span, task.finish(prepared))


class _Progress:
    """By default, a bar that appears only once a run is long, and never in a pipe."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self.total = total
        self.forced = bool(wanted)
        self.due = time.monotonic() + {True: 0.0, None: _QUIET_SECONDS, False: math.inf}[wanted]
        self.done = 0
        self.bar: Any = None
        self.lock = threading.Lock()

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, count: int) -> None:
        with self.lock:
            self.done += count
            if self.bar is not None:
                self.bar.update(count)
            elif time.monotonic() >= self.due:
                from tqdm.auto import tqdm

                self.bar = tqdm(
                    total=self.total,
                    initial=self.done,
                    unit=" resamples",
                    leave=self.forced,
                    disable=False if self.forced else None,
                )
