"""Runs ranges on a user's `concurrent.futures.Executor` or Dask client.

A worker needs two things. The *payload* is the task's pickled function, which holds the data; the
worker keeps it for the rest of the run. The *arguments* say which range to compute.
"""

import os
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from fastboot._parallel.failures import Failures
from fastboot._parallel.task import Consumer, Span, Task, run_serially
from fastboot._typing import Floats, Submitter

_DaskClient = Any  # Dask is optional

# A range is long enough to hide the cost of a message, and short enough that a cancelled run soon
# ends.
_MIN_RANGE_NANOSECONDS = 20e6
_MAX_RANGE_NANOSECONDS = 250e6
_RANGES_PER_WORKER = 8  # the aim, within those limits, so that the workers finish together
_MAX_PIECES_PER_RANGE = 32  # a worker computes its range in pieces of `Task.longest` replicates
_PENDING_PER_WORKER = 2  # one range to work on, and one waiting


class _LoadedRun(NamedTuple):
    run_id: str
    function: Callable[..., Floats]
    failures: Failures | None  # the worker's copy of the one that the function reports to


class Computed(NamedTuple):
    """What a worker sends back for one range."""

    values: Floats
    first_error: str | None

    def values_after_reporting(self, failures: Failures | None) -> Floats:
        if failures:
            failures.record(self.first_error)
        return self.values


# In a worker, the latest run's unpickled payload, so that its data need arrive only once.
_latest_run: _LoadedRun | None = None


def compute_in_worker(
    run_id: str, payload: bytes | memoryview | None, arguments: bytes
) -> Computed | None:
    """Compute one range. Returns None if this worker lacks the payload, and must be sent it."""
    global _latest_run
    loaded = _latest_run  # read once, since another thread may replace it
    if loaded is None or loaded.run_id != run_id:
        if payload is None:
            return None
        loaded = _latest_run = _LoadedRun(run_id, *cloudpickle.loads(payload))
    values = loaded.function(*cloudpickle.loads(arguments))
    return Computed(values, loaded.failures.first if loaded.failures else None)


def worker_function(task: Task) -> Callable[..., Floats]:
    """Return the part of the task that a worker runs.

    If ranges must be prepared in order, this process prepares them and a worker only finishes them.
    Otherwise a worker does both.
    """
    return task.finish if task.in_order else partial(run_serially, task)


def pickled_function(task: Task, failures: Failures | None) -> bytes:
    """Return the payload of a task."""
    return cloudpickle.dumps((worker_function(task), failures))


def pickled_arguments(task: Task, span: Span) -> bytes:
    """Return the arguments of `worker_function(task)` for one range, preparing it if need be."""
    return cloudpickle.dumps([task.prepare(*span)] if task.in_order else span)


def run(
    executor: Submitter,
    task: Task,
    start: int,
    stop: int,
    deliver: Consumer,
    failures: Failures | None,
) -> None:
    """Compute replicates [start, stop) on the executor, and `deliver` each range's values."""
    global _latest_run
    run_id = f"fastboot-{uuid.uuid4().hex}"
    payload: object = pickled_function(task, failures)
    if _is_dask_client(executor):
        n_workers = _count_dask_threads(executor)
        payload = _stored_on_cluster(executor, payload, key=run_id)
        submit = partial(executor.submit, compute_in_worker, run_id, pure=False)
        n_payloads_to_send = stop - start  # one with every range, since it is only a reference
    else:
        n_workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        submit = partial(executor.submit, compute_in_worker, run_id)
        n_payloads_to_send = n_workers  # after that, only when a worker asks for it

    unsent = spans(task, start, stop, n_workers)
    finished: SimpleQueue[Future[Computed | None]] = SimpleQueue()
    pending: dict[Future[Computed | None], tuple[Span, bytes]] = {}

    def send(span: Span, arguments: bytes, with_payload: bool) -> None:
        future = submit(payload if with_payload else None, arguments)
        pending[future] = span, arguments
        future.add_done_callback(finished.put)

    try:
        while True:
            while len(pending) < _PENDING_PER_WORKER * n_workers and (span := next(unsent, None)):
                send(span, pickled_arguments(task, span), with_payload=n_payloads_to_send > 0)
                n_payloads_to_send -= 1
            if not pending:
                return
            future = finished.get()
            span, arguments = pending.pop(future)
            computed = future.result()
            if computed is None:
                send(span, arguments, with_payload=True)
            else:
                values = computed.values_after_reporting(failures)
                deliver(*span, np.array(values))  # a copy, since Dask's buffers may be misaligned
    finally:
        for future in pending:
            future.cancel()
        _latest_run = None  # if the workers are threads, the data is held in this process


def _is_dask_client(executor: object) -> bool:
    return hasattr(executor, "scatter")


def _count_dask_threads(client: _DaskClient) -> int:
    return max(1, sum(client.nthreads().values()))


def _stored_on_cluster(client: _DaskClient, payload: object, key: str) -> object:
    """Send the payload to a Dask cluster, and return a future that refers to it.

    It is stored as the result of a Dask task, and so can be made again if the worker that holds it
    dies.
    """
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(bytes, payload, key=key)


def spans(task: Task, start: int, stop: int, n_workers: int) -> Iterator[Span]:
    """Cut the replicates [start, stop) into ranges of equal length, one for each message."""
    n_replicates = stop - start
    # What is prepared in this process travels whole, and so must fit in memory at once.
    max_pieces = 1 if task.in_order else _MAX_PIECES_PER_RANGE
    shortest = _MIN_RANGE_NANOSECONDS / task.cost
    longest = min(
        n_replicates / n_workers, _MAX_RANGE_NANOSECONDS / task.cost, task.longest * max_pieces
    )
    length = min(max(n_replicates / (_RANGES_PER_WORKER * n_workers), shortest), longest)
    step = max(1, round(length / task.multiple)) * task.multiple
    return ((first, min(first + step, stop)) for first in range(start, stop, step))
