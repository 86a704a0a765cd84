"""Runs a task that holds the GIL on joblib's processes, which are kept for later calls."""

import uuid
from typing import Any

import numpy as np

from fastboot._parallel import remote
from fastboot._parallel.task import Consumer, Task
from fastboot._typing import Array


def run(payload: bytes, task: Task, start: int, stop: int, deliver: Consumer, count: int) -> None:
    """`payload` is what `remote.packed` made of the task."""
    from joblib import Parallel, delayed

    # As an array, a large payload is written once, and every process maps it.
    token, shared = uuid.uuid4().hex, np.frombuffer(payload, np.uint8)
    calls = (
        delayed(_compute)(token, shared, span, remote.message(task, span))
        for span in remote.spans(task, start, stop, count)
    )
    for span, values in Parallel(count, batch_size=1, return_as="generator_unordered")(calls):
        deliver(span[0], span[1], values)


def _compute(
    token: str, payload: Array, span: tuple[int, int], message: bytes
) -> tuple[tuple[int, int], Any]:
    return span, remote.compute(token, payload.data, message)
