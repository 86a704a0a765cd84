"""Runs ranges on threads that live for one call."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

from fastboot._parallel.task import Abandoned, Consumer, Task, this_thread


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
        try:
            self.thread.start()
        except KeyboardInterrupt:
            time.sleep(0.02)  # it may be about to run, and cannot be joined until it does
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.calls.put(None)
        try:
            self._wait()
        finally:  # again, if Ctrl-C cut that short
            self._wait()

    def _wait(self) -> None:
        if self.thread.is_alive():
            self.thread.join()

    def result(self) -> Any:
        value, error = self.outcomes.get()
        if error is not None:
            raise error
        return value


def run_together(
    task: Task, spans: Iterator[tuple[int, int]], deliver: Consumer, n_threads: int
) -> None:
    lock = threading.Lock()
    failed: list[bool] = []

    def work() -> None:
        this_thread.failed = failed
        try:
            while not failed:
                with lock:
                    span = next(spans, None)
                    if span is None:
                        break
                    prepared = task.prepare(*span) if task.in_order else None
                deliver(*span, task.finish(prepared) if task.in_order else task(*span))
        except Abandoned:
            pass
        except BaseException:
            failed.append(True)
            raise
        finally:
            this_thread.failed = None

    with ExitStack() as stack:
        helpers = [stack.enter_context(_Helper()) for _ in range(n_threads - 1)]
        try:
            for helper in helpers:
                helper.calls.put(work)
                helper.calls.put(None)  # so that it need not be woken only to end
            work()
            for helper in helpers:
                helper.result()
        finally:
            failed.append(True)


def run_preparing_ahead(task: Task, spans: Iterator[tuple[int, int]], deliver: Consumer) -> None:
    """This thread finishes every range, in order. If that is quick, it prepares half, too."""
    with _Helper() as helper:
        ready: list[tuple[tuple[int, int], Any]] = []
        preparing = 0.0  # seconds, for the first range
        for span in spans:
            helper.calls.put(functools.partial(task.prepare, *span))
            began = time.perf_counter()
            for earlier, prepared in ready:
                deliver(*earlier, task.finish(prepared))
            finishing = (time.perf_counter() - began) / max(len(ready), 1)
            shared = itertools.islice(spans, int(preparing > 2 * finishing))
            own = [(each, task.prepare(*each)) for each in shared]
            ready = [(span, helper.result()), *own]
            preparing = preparing or time.perf_counter() - began
        for earlier, prepared in ready:
            deliver(*earlier, task.finish(prepared))
