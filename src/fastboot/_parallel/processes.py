"""Runs a task that holds the GIL on joblib's processes, which are kept for later calls."""

import contextlib
import itertools
import os
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np

from fastboot._parallel import remote
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import Consumer, Span, Task
from fastboot._typing import Array, Floats
from fastboot._warn import current_filters, silenced

_CaughtWarning = tuple[str, type[Warning], str, int]  # message, category, file name and line
_AGREEMENT_RTOL = 1e-9  # between a worker's values and those computed in this process
_N_CHECKED = 2  # replicates that are computed both ways; a batch is never split


def run(
    payload: bytes,
    task: Task,
    start: int,
    stop: int,
    deliver: Consumer,
    n_processes: int,
    failures: Failures | None,
) -> None:
    """Compute replicates [start, stop) on other processes, and `deliver` each range's values.

    `payload` is `remote.pickled_function(task, failures)`.

    A worker imports the user's modules afresh, and so may not see what has been set in them since.
    So a short first range is also computed in this process. If the two differ, or if a worker
    fails, all the remaining ranges are computed in this process.
    """
    from joblib import Parallel, delayed

    run_id = uuid.uuid4().hex
    # As an array, a large payload is written to disk once, and every process maps it.
    payload_array = np.frombuffer(payload, np.uint8)
    warning_filters, numpy_errors = current_filters().copy(), np.geterr()
    checked_span = (start, min(stop, start + max(_N_CHECKED // task.multiple, 1) * task.multiple))
    unsent = itertools.chain(
        [checked_span], _shrinking_spans(task, checked_span[1], stop, n_processes)
    )
    pending: dict[Span, bytes] = {}  # the arguments of each range that is sent but not delivered
    errors_in_drawing: list[Exception] = []

    def jobs() -> Iterator[object]:
        for span in unsent:
            try:
                pending[span] = remote.pickled_arguments(task, span)
            except Exception as error:  # this range cannot be drawn again, so it ends the run
                errors_in_drawing.append(error)
                return
            yield delayed(_compute_in_worker)(
                run_id,
                payload_array,
                os.getpid(),
                warning_filters,
                numpy_errors,
                span,
                pending[span],
            )

    def compute_here(arguments: bytes) -> Floats:
        return remote.worker_function(task)(*cloudpickle.loads(arguments))

    def agrees_with_this_process(span: Span, values: Floats) -> bool:
        with silenced():
            expected = compute_here(pending[span])
            return np.allclose(values, expected, rtol=_AGREEMENT_RTOL, atol=0, equal_nan=True)

    workers_warnings: list[_CaughtWarning] = []
    outputs = None
    with contextlib.suppress(Exception):
        with silenced():  # joblib warns wherever it cannot start processes
            outputs = Parallel(n_processes, batch_size=1, return_as="generator_unordered")(jobs())
        is_checked, arrived = False, []  # nothing is delivered until the check has passed
        for span, computed, caught in outputs:
            values = computed.values_after_reporting(failures)
            if span == checked_span:
                is_checked = agrees_with_this_process(span, values)
                if not is_checked:
                    break
            arrived.append((span, values, caught))
            while is_checked and arrived:
                done_span, done_values, done_warnings = arrived.pop()
                deliver(done_span[0], done_span[1], done_values)
                workers_warnings += done_warnings
                del pending[done_span]
    with silenced():
        outputs = None  # dropping joblib's generator cancels whatever is still running
    if errors_in_drawing:
        raise errors_in_drawing[0]
    for warning in dict.fromkeys(workers_warnings):  # each distinct warning once
        warnings.warn_explicit(*warning)
    for span in sorted(pending):
        deliver(*span, compute_here(pending[span]))
    for span in unsent:
        deliver(*span, compute_here(remote.pickled_arguments(task, span)))


def _shrinking_spans(task: Task, start: int, stop: int, n_processes: int) -> Iterator[Span]:
    """Cut [start, stop) into ranges that shrink towards the end, so that no process waits long."""
    while start < stop:
        span = next(remote.spans(task, start, stop, n_processes))
        yield span
        start = span[1]


def _compute_in_worker(
    run_id: str,
    payload: Array,
    callers_pid: int,
    warning_filters: Sequence[object],
    numpy_errors: Mapping[str, Any],
    span: Span,
    arguments: bytes,
) -> tuple[Span, remote.Computed | None, list[_CaughtWarning]]:
    """Compute one range under the calling process's warning filters and `np.geterr` settings.

    Returns the range, its values, and the warnings that the calling process is to issue.
    """
    if os.getpid() == callers_pid:  # one of joblib's threads, in which `catch_warnings` is unsafe
        with np.errstate(**numpy_errors):
            return span, remote.compute_in_worker(run_id, payload.data, arguments), []
    with warnings.catch_warnings(record=True) as caught, np.errstate(**numpy_errors):
        current_filters()[:] = warning_filters
        values = remote.compute_in_worker(run_id, payload.data, arguments)
    to_issue = [
        (str(warning.message), warning.category, warning.filename, warning.lineno)
        for warning in caught
    ]
    return span, values, to_issue
