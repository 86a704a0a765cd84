"""Runs ranges on threads that live for one call."""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from queue import SimpleQueue

from fastboot._parallel.task import Abandoned, Consumer, Prepared, Span, Task, this_thread

_THREAD_START_SECONDS = 0.02  # time enough for a thread that has been started to begin running


class _WorkerThread:
    """A thread that makes the calls that are submitted to it, in turn, within a `with` block.

    A ThreadPoolExecutor would not do: Ctrl-C while waiting on a Future can break its lock.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()  # None ends it
        self._outcomes: SimpleQueue[tuple[object, BaseException | None]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="fastboot", daemon=True)

    def __enter__(self) -> "_WorkerThread":
        try:
            self._thread.start()
        except KeyboardInterrupt:
            # The thread may be about to run, and cannot be joined until it does.
            time.sleep(_THREAD_START_SECONDS)
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._calls.put(None)
        try:
            self._join()
        finally:  # again, in case Ctrl-C cut the first wait short
            self._join()

    def submit(self, call: Callable[[], object]) -> None:
        self._calls.put(call)

    def end_when_done(self) -> None:
        """Let the thread end as soon as it has made the calls submitted so far."""
        self._calls.put(None)

    def result(self) -> object:
        """Wait for the next call to finish, and return its value or raise its exception."""
        value, error = self._outcomes.get()
        if error is not None:
            raise error
        return value

    def _serve(self) -> None:
        while call := self._calls.get():
            try:
                self._outcomes.put((call(), None))
            except BaseException as error:
                self._outcomes.put((None, error))

    def _join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()


def run_together(task: Task, spans: Iterator[Span], deliver: Consumer, n_threads: int) -> None:
    """Compute the ranges on `n_threads` threads, of which this is one.

    Each thread takes the next range whenever it is free. If one fails or is interrupted, the others
    stop, and its exception is raised here.
    """
    lock = threading.Lock()
    stop_requests: list[bool] = []

    def work() -> None:
        this_thread.stop_requests = stop_requests
        try:
            while not stop_requests:
                with lock:
                    span = next(spans, None)
                    if span is None:
                        break
                    # Preparing under the lock keeps the ranges in order.
                    prepared = task.prepare(*span) if task.in_order else None
                deliver(*span, task.finish(prepared) if task.in_order else task(*span))
        except Abandoned:
            pass
        except BaseException:
            stop_requests.append(True)
            raise
        finally:
            this_thread.stop_requests = None

    with ExitStack() as stack:
        threads = [stack.enter_context(_WorkerThread()) for _ in range(n_threads - 1)]
        try:
            for thread in threads:
                thread.submit(work)
                thread.end_when_done()  # so that it need not be woken later only to end
            work()
            for thread in threads:
                thread.result()
        finally:
            stop_requests.append(True)


def run_preparing_ahead(task: Task, spans: Iterator[Span], deliver: Consumer) -> None:
    """Finish every range on this thread, in order, while a second thread prepares the next one.

    This is for a task whose `finish` is not thread-safe. If preparing a range takes more than twice
    as long as finishing one, this thread also prepares every other range.
    """
    with _WorkerThread() as preparer:
        ready: list[tuple[Span, Prepared]] = []
        seconds_to_prepare = 0.0  # measured on the first range, when there is nothing to finish
        for span in spans:
            preparer.submit(functools.partial(task.prepare, *span))
            began = time.perf_counter()
            for ready_span, prepared in ready:
                deliver(*ready_span, task.finish(prepared))
            seconds_to_finish = (time.perf_counter() - began) / max(len(ready), 1)
            prepared_here = []
            if seconds_to_prepare > 2 * seconds_to_finish and (next_span := next(spans, None)):
                prepared_here.append((next_span, task.prepare(*next_span)))
            ready = [(span, preparer.result()), *prepared_here]
            if seconds_to_prepare == 0:
                seconds_to_prepare = time.perf_counter() - began
        for ready_span, prepared in ready:
            deliver(*ready_span, task.finish(prepared))
