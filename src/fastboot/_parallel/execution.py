"""Where a task runs, and the progress bar."""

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
from fastboot._parallel.task import SHORTEST_RANGE, Consumer, Task, spans, stop_if_abandoned
from fastboot._parallel.threads import run_preparing_ahead, run_together
from fastboot._typing import Floats

_QUIET_SECONDS = 2.0
_WORTH_A_THREAD = 1e6  # nanoseconds; with less, waking a core costs as much as it saves
_LONG_RUN = 100e6  # nanoseconds; a shorter one would not repay other processes
_LARGE_BLOCK = 1 << 24


def default_threads() -> int:
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _usable_cores(os.getpid())
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


@functools.cache
def _usable_cores(process: int) -> int:
    import joblib  # slow to import, and small jobs never ask

    return joblib.cpu_count()


@functools.cache
def _keep_freed_memory() -> None:
    """Once a large block is freed, malloc stops returning each range's memory to the system."""
    np.empty(_LARGE_BLOCK, np.uint8)


@dataclass(frozen=True)
class Execution:
    """Where tasks run: on up to `workers` threads or processes, or on the user's `executor`."""

    workers: int | None = None
    executor: Any = None
    progress: bool | None = None

    @classmethod
    def of(cls, workers: Any, progress: Any) -> "Execution":
        """From the user's arguments."""
        if workers is None and progress is None:
            return _AUTOMATIC
        shown = _checks.optional_flag("progress", progress)
        if hasattr(workers, "submit"):
            return cls(executor=workers, progress=shown)
        if workers is not None and not isinstance(workers, numbers.Real):
            raise ValueError(
                f"`workers` must be a number, an Executor or a Dask client, not {workers!r}."
            )
        # As in SciPy and scikit-learn, -1 asks for every core.
        threads = default_threads() if workers == -1 else _checks.optional_count("workers", workers)
        return cls(workers=threads, progress=shown)

    def local(self) -> "Execution":
        return replace(self, executor=None)

    def fill(self, out: Floats, task: Task, start: int = 0) -> Floats:
        """Write the replicates from `start` onwards into their places in `out`."""

        def store(start: int, stop: int, values: Floats) -> None:
            out[..., start:stop] = values

        self.run(task, start, out.shape[-1], store)
        return out

    def run(self, task: Task, start: int, stop: int, consume: Consumer) -> None:
        """Hand each range's values to `consume`, in any order and from any thread."""
        count = stop - start
        is_short = count <= max(task.longest, task.multiple) and count * task.cost < SHORTEST_RANGE
        if count and is_short and self.executor is None and not self.progress:
            consume(start, stop, task.finish(task.prepare(start, stop)))
            return
        _keep_freed_memory()
        with _Progress(stop - start, self.progress) as progress:

            def deliver(start: int, stop: int, values: Floats) -> None:
                consume(start, stop, values)
                progress.advance(stop - start)

            if self.executor is not None:
                remote.run(self.executor, task, start, stop, deliver)
                return
            if payload := self._for_processes(task, stop - start):
                processes.run(payload, task, start, stop, deliver, self.workers or 1)
                return
            worthwhile = max(1, int((stop - start) * task.cost / _WORTH_A_THREAD))
            n_threads = 1 if worthwhile == 1 else min(worthwhile, self.workers or default_threads())
            if n_threads == 1 or (task.in_order and not (task.thread_safe or self.workers)):
                for span in spans(task, start, stop, 1):
                    stop_if_abandoned()
                    deliver(*span, task(*span))
            elif task.thread_safe or self.workers:
                run_together(task, spans(task, start, stop, n_threads), deliver, n_threads)
            else:
                run_preparing_ahead(task, spans(task, start, stop, 1), deliver)

    def _for_processes(self, task: Task, count: int) -> bytes | None:
        """A long task of Python code, packed, unless it cannot leave this process."""
        if (self.workers or 1) > 1 and not task.thread_safe and count * task.cost > _LONG_RUN:
            with contextlib.suppress(Exception):  # objects refuse to be pickled in many ways
                return remote.packed(task)
        return None


_AUTOMATIC = Execution()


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
            elif time.monotonic() >= self.due and sys.stderr is not None:
                from tqdm import tqdm  # as text, which needs no widgets in a notebook

                in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
                self.bar = tqdm(
                    total=self.total,
                    initial=self.done,
                    unit=" resamples",
                    leave=self.forced,
                    disable=False if self.forced or in_notebook else None,
                )
