"""Runs ranges on a user's `concurrent.futures.Executor` or Dask client."""

import os
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any

import cloudpickle
import numpy as np

from fastboot._parallel.task import Consumer, Task, in_pieces
from fastboot._typing import Floats

# In nanoseconds: long enough to hide a message, and short enough that a cancelled run soon ends.
_SHORTEST_RANGE = 20e6
_LONGEST_RANGE = 250e6
_RANGES_IN_A_MESSAGE = 32  # of those that fit in memory

# In a worker: the latest run's token and function, so that its data arrives only once.
_held: list[tuple[str, Callable[..., Floats]] | None] = [None]


def compute(token: str, payload: Any, arguments: bytes) -> Floats | None:
    """None asks for the payload."""
    held = _held[0]
    if held is None or held[0] != token:
        if payload is None:
            return None
        held = _held[0] = token, cloudpickle.loads(payload)
    return held[1](*cloudpickle.loads(arguments))


def function_of(task: Task) -> Callable[..., Floats]:
    """What draws in order stays here, and only what it has drawn travels."""
    return task.finish if task.in_order else partial(in_pieces, task)


def packed(task: Task) -> bytes:
    return cloudpickle.dumps(function_of(task))


def message(task: Task, span: tuple[int, int]) -> bytes:
    return cloudpickle.dumps([task.prepare(*span)] if task.in_order else span)


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scatter")


def run(executor: Any, task: Task, start: int, stop: int, deliver: Consumer) -> None:
    token = f"fastboot-{uuid.uuid4().hex}"
    payload = packed(task)
    if _is_dask(executor):
        import dask

        n_workers = max(1, sum(executor.nthreads().values()))
        # As the result of a task, it can be made again if the worker that holds it dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            payload = executor.submit(bytes, payload, key=token)
        submit, n_unsent = partial(executor.submit, compute, token, pure=False), stop - start
    else:
        n_workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        submit, n_unsent = partial(executor.submit, compute, token), n_workers

    ranges = spans(task, start, stop, n_workers)
    finished: SimpleQueue[Any] = SimpleQueue()
    pending: dict[Any, tuple[tuple[int, int], Any]] = {}

    def send(span: tuple[int, int], arguments: Any, with_payload: bool) -> None:
        future = submit(payload if with_payload else None, arguments)
        pending[future] = span, arguments
        future.add_done_callback(finished.put)

    try:
        while True:
            while len(pending) < 2 * n_workers and (span := next(ranges, None)):
                send(span, message(task, span), n_unsent > 0)
                n_unsent -= 1
            if not pending:
                return
            future = finished.get()
            span, arguments = pending.pop(future)
            values = future.result()
            if values is None:
                send(span, arguments, with_payload=True)
            else:
                deliver(*span, np.array(values))  # Dask's buffers may be out of alignment
    finally:
        for future in pending:
            future.cancel()
        _held[0] = None  # a pool of threads has kept it in this process


def spans(task: Task, start: int, stop: int, n_workers: int) -> Iterator[tuple[int, int]]:
    length = max((stop - start) / (8 * n_workers), _SHORTEST_RANGE / task.cost)
    length = min(length, (stop - start) / n_workers, _LONGEST_RANGE / task.cost)
    length = min(length, task.longest * (1 if task.in_order else _RANGES_IN_A_MESSAGE))
    step = max(1, round(length / task.multiple)) * task.multiple
    return ((first, min(first + step, stop)) for first in range(start, stop, step))
