"""Runs a task that holds the GIL on joblib's processes, which are kept for later calls."""

import contextlib
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from fastboot._parallel import remote
from fastboot._parallel.task import Consumer, Task
from fastboot._typing import Array
from fastboot._warn import silenced

Span = tuple[int, int]


def run(payload: bytes, task: Task, start: int, stop: int, deliver: Consumer, count: int) -> None:
    """`payload` is what `remote.packed` made of the task.

    A worker imports the user's modules afresh, and so may not see what was set in them since. So
    the first range is also computed here. If that differs, or a worker fails, the rest is too.
    """
    from joblib import Parallel, delayed

    # As an array, a large payload is written once, and every process maps it.
    shared = uuid.uuid4().hex, np.frombuffer(payload, np.uint8), warnings.filters[:], np.geterr()
    ranges, sent = remote.spans(task, start, stop, count), {}

    def calls() -> Iterator[Any]:
        for span in ranges:
            sent[span] = remote.message(task, span)
            yield delayed(_compute)(*shared, span, sent[span])

    def here(message: bytes) -> Any:
        return remote.function_of(task)(*cloudpickle.loads(message))

    heard, outputs = [], None
    with contextlib.suppress(Exception):
        with silenced():  # joblib remarks on where it cannot start processes
            outputs = Parallel(count, batch_size=1, return_as="generator_unordered")(calls())
        for i, (span, values, caught) in enumerate(outputs):
            with silenced():
                if i == 0 and not np.allclose(values, here(sent[span]), 1e-9, 0, equal_nan=True):
                    break
            deliver(span[0], span[1], values)
            heard += caught
            del sent[span]
    with silenced():
        outputs = None  # which cancels what is still running
    for each in dict.fromkeys(heard):
        warnings.warn_explicit(*each)
    for span in sorted(sent):
        deliver(*span, here(sent[span]))
    for span in ranges:
        deliver(*span, here(remote.message(task, span)))


def _compute(
    token: str, payload: Array, filters: Any, errors: Any, span: Span, message: bytes
) -> tuple[Span, Any, list[Any]]:
    """Under the caller's own treatment of warnings, which go back with the values."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(**errors):
        warnings.filters[:] = filters  # type: ignore[index]
        values = remote.compute(token, payload.data, message)
    return span, values, [(str(e.message), e.category, e.filename, e.lineno) for e in caught]
