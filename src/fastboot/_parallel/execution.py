"""Decides where a task runs, and shows the progress bar."""

import contextlib
import functools
import math
import numbers
import os
import sys
import threading
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._parallel import processes, remote
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import MIN_RANGE_NANOSECONDS, Consumer, Task, spans, stop_if_abandoned
from fastboot._parallel.threads import run_preparing_ahead, run_together
from fastboot._typing import Floats, Submitter, Workers

_QUIET_SECONDS = 2.0  # how long a run lasts before a progress bar appears unasked
_SLOW_SECONDS = 10.0  # the bar of a longer run on one core gives the hint
_WORKERS_HINT = "workers=-1 would use every core"
_MIN_NANOSECONDS_PER_THREAD = 1e6  # with less work, waking a core costs as much as it saves
_MIN_NANOSECONDS_FOR_PROCESSES = 100e6  # a shorter run would not repay other processes
_LARGE_BLOCK_BYTES = 1 << 24


def default_threads() -> int:
    """Return the number of usable cores, or `OMP_NUM_THREADS` if that is set and smaller."""
    # The variable may list a number for each level of nesting, with the outermost first.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    n_cores = _usable_cores(os.getpid())
    if limit.isdecimal() and int(limit) > 0:
        return min(n_cores, int(limit))
    return n_cores


@functools.cache
def _usable_cores(process_id: int) -> int:
    """Count the usable cores. `process_id` only keys the cache, so that a fork counts again."""
    import joblib  # slow to import, and small jobs never ask

    return joblib.cpu_count()


@functools.cache
def _keep_freed_memory() -> None:
    """Allocate and free one large block, once in the life of the process.

    After that, malloc keeps each range's memory for the next, and does not return it to the system.
    """
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)


@dataclass(frozen=True)
class Execution:
    """Where tasks run: on up to `workers` threads or processes, or on the user's `executor`."""

    workers: int | None = None  # None leaves the number to fastboot
    executor: Submitter | None = None
    progress: bool | None = None  # whether to show a progress bar; None does so for long runs
    failures: Failures | None = None  # it learns of the first error in another process

    @classmethod
    def of(cls, workers: Workers, progress: bool | None) -> "Execution":
        """Check the user's `workers` and `progress` arguments, and make an `Execution` of them."""
        if workers is None and progress is None:
            return _AUTOMATIC
        progress = _checks.optional_flag("progress", progress)
        if workers is not None and hasattr(workers, "submit"):
            return cls(executor=workers, progress=progress)
        if workers is not None and not isinstance(workers, numbers.Real):
            raise ValueError(
                f"`workers` must be a number, an Executor or a Dask client, not {workers!r}."
            )
        if workers == -1:  # as in SciPy and scikit-learn, this asks for every core
            return cls(workers=default_threads(), progress=progress)
        return cls(workers=_checks.optional_count("workers", workers), progress=progress)

    def reporting_to(self, failures: Failures) -> "Execution":
        return replace(self, failures=failures) if failures.are_undefined else self

    def without_executor(self) -> "Execution":
        """Return the same settings without the user's executor."""
        return replace(self, executor=None)

    def fill(self, out: Floats, task: Task, start: int = 0) -> Floats:
        """Compute the replicates `out[..., start:]` in place, and return `out`."""

        def store(start: int, stop: int, values: Floats) -> None:
            out[..., start:stop] = values

        self.run(task, start, out.shape[-1], store)
        return out

    def run(self, task: Task, start: int, stop: int, consume: Consumer) -> None:
        """Compute replicates [start, stop), and pass the values of each range to `consume`.

        The ranges may arrive in any order, and from any thread.
        """
        n_replicates = stop - start
        fits_one_range = 0 < n_replicates <= max(task.longest, task.multiple)
        is_quick = n_replicates * task.cost < MIN_RANGE_NANOSECONDS
        if fits_one_range and is_quick and self.executor is None and not self.progress:
            consume(start, stop, task.finish(task.prepare(start, stop)))
            return
        _keep_freed_memory()
        is_on_one_core = not task.thread_safe and self.workers is None and self.executor is None
        with _Progress(n_replicates, self.progress, is_on_one_core) as progress:

            def deliver(start: int, stop: int, values: Floats) -> None:
                consume(start, stop, values)
                progress.advance(stop - start)

            if self.executor is not None:
                remote.run(self.executor, task, start, stop, deliver, self.failures)
            elif payload := self._payload_for_processes(task, n_replicates):
                processes.run(payload, task, start, stop, deliver, self.workers or 1, self.failures)
            else:
                self._run_on_threads(task, start, stop, deliver)

    def _payload_for_processes(self, task: Task, n_replicates: int) -> bytes | None:
        """Return the pickled task if it is to run on other processes, and otherwise None.

        That takes a long task of Python code that can be pickled, and several `workers`.
        """
        has_several_workers = self.workers is not None and self.workers > 1
        is_long = n_replicates * task.cost > _MIN_NANOSECONDS_FOR_PROCESSES
        if has_several_workers and is_long and not task.thread_safe:
            with contextlib.suppress(Exception):  # objects refuse to be pickled in many ways
                return remote.pickled_function(task, self.failures)
        return None

    def _run_on_threads(self, task: Task, start: int, stop: int, deliver: Consumer) -> None:
        """Run the task in this process, on as many threads as are allowed and worthwhile."""
        n_threads = max(1, int((stop - start) * task.cost / _MIN_NANOSECONDS_PER_THREAD))
        if n_threads > 1:
            n_threads = min(n_threads, self.workers or default_threads())
        # By passing `workers`, the user allows calls of their function from other threads.
        can_finish_on_any_thread = task.thread_safe or bool(self.workers)
        if n_threads > 1 and can_finish_on_any_thread:
            run_together(task, spans(task, start, stop, n_threads), deliver, n_threads)
        elif n_threads > 1 and not task.in_order:
            run_preparing_ahead(task, spans(task, start, stop, n_threads=1), deliver)
        else:
            for span in spans(task, start, stop, n_threads=1):
                stop_if_abandoned()
                deliver(*span, task(*span))


_AUTOMATIC = Execution()


class _Progress:
    """A progress bar that any thread may advance.

    If `wanted` is None, it appears only once the run has proved long, and never in a pipe. With
    `may_hint`, it mentions `workers` as soon as the run looks like being slow.
    """

    def __init__(self, total: int, wanted: bool | None, may_hint: bool = False) -> None:
        self.total = total
        self.may_hint = may_hint
        self.began = time.monotonic()
        self.was_requested = bool(wanted)
        if wanted is None:
            delay = _QUIET_SECONDS
        elif wanted:
            delay = 0.0
        else:
            delay = math.inf
        self.time_to_appear = self.began + delay
        self.n_done = 0
        self.bar: Any = None  # a `tqdm`, which is imported only when a bar appears
        self.lock = threading.Lock()

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, n_replicates: int) -> None:
        """Count these replicates as done, and show the bar if it is time to."""
        with self.lock:
            self.n_done += n_replicates
            if self.bar is not None:
                self.bar.update(n_replicates)
            elif time.monotonic() >= self.time_to_appear and sys.stderr is not None:
                from tqdm import tqdm  # the text version, which needs no widgets in a notebook

                in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
                self.bar = tqdm(
                    total=self.total,
                    initial=self.n_done,
                    unit=" resamples",
                    leave=self.was_requested,
                    # None hides the bar unless stderr is a terminal.
                    disable=False if self.was_requested or in_notebook else None,
                )
            if self.may_hint and self.bar is not None and self._looks_slow():
                self.bar.set_postfix_str(_WORKERS_HINT)
                self.may_hint = False

    def _looks_slow(self) -> bool:
        """Whether the whole run will be slow, at its speed so far."""
        return (time.monotonic() - self.began) * self.total > _SLOW_SECONDS * self.n_done
