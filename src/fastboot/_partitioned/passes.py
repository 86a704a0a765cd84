"""One pass over partitions: on Dask's scheduler, or for memory maps, on threads."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task

# A method's arguments, and then the parts of the partition that it reads.
Job = tuple[tuple[Any, ...], tuple[Any, ...]]

_FAN_IN = 16


def _total(*values: Any) -> Any:
    return functools.reduce(operator.add, values)


def added_up(
    method: Callable[..., Any], rounds: Sequence[Sequence[Job]], lazy: bool, execution: Execution
) -> list[Any]:
    """The total of each round's jobs, added in order. All rounds share the pass."""
    if not lazy:
        return _on_threads(method, rounds, execution)
    import dask

    shared = dask.delayed(_Opaque(method), traverse=False)
    totals = []
    for jobs in rounds:
        values = [
            dask.delayed(_run)(shared, _Opaque(arguments), *parts) for arguments, parts in jobs
        ]
        while len(values) > 1:
            firsts = range(0, len(values), _FAN_IN)
            values = [dask.delayed(_total)(*values[i : i + _FAN_IN]) for i in firsts]
        totals += values
    options = {"num_workers": execution.workers} if execution.workers else {}
    return list(dask.compute(*totals, scheduler=execution.executor, **options))


class _Opaque:
    """Keeps Dask from searching a value for tasks, and lets a lambda reach a process pool."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.value)

    def __setstate__(self, state: bytes) -> None:
        self.value = cloudpickle.loads(state)


def _run(method: _Opaque, arguments: _Opaque, *parts: Any) -> Any:
    return method.value(*arguments.value, *parts)


def _on_threads(
    method: Callable[..., Any], rounds: Sequence[Sequence[Job]], execution: Execution
) -> list[Any]:
    jobs, values = [job for each in rounds for job in each], {}

    def store(start: int, stop: int, value: Any) -> None:
        values[start] = value

    task = Task(lambda i, _: jobs[i], lambda job: method(*job[0], *job[1]), cost=1e9, longest=1)
    execution.local().run(task, 0, len(jobs), store)
    in_order = (values.pop(i) for i in range(len(jobs)))
    return [_total(*(next(in_order) for _ in each)) for each in rounds]
