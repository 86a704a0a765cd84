"""Makes one pass over partitions: on Dask's scheduler, or for memory maps, on threads."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task
from fastboot._partitioned.partitions import Partition, Piece

T = TypeVar("T")  # a value that supports `+`, which for lists joins them

_VALUES_PER_SUM = 16  # Dask adds up the values in a tree, this many at each node
_JOB_NANOSECONDS = 1e9  # a nominal cost, high enough that each job is worth a thread


class Job(NamedTuple):
    """One call on one partition: `function(*arguments, *pieces)`."""

    arguments: tuple[object, ...]
    pieces: Partition


def run_pass(
    function: Callable[..., T], job_lists: Sequence[Sequence[Job]], lazy: bool, execution: Execution
) -> list[T]:
    """Call `function` for every job, and return the total of the values of each list of jobs.

    Values are added in the order of their jobs. All the lists share one pass over the partitions.
    `lazy` says that some pieces are Dask's delayed values.
    """
    if lazy:
        return _run_on_dask(function, job_lists, execution)
    return _run_on_threads(function, job_lists, execution)


def _total(*values: T) -> T:
    return functools.reduce(operator.add, values)


def _run_on_dask(
    function: Callable[..., T], job_lists: Sequence[Sequence[Job]], execution: Execution
) -> list[T]:
    import dask

    shared_function = dask.delayed(_Opaque(function), traverse=False)
    totals = []
    for jobs in job_lists:
        values = [
            dask.delayed(_run_job)(shared_function, _Opaque(job.arguments), *job.pieces)
            for job in jobs
        ]
        while len(values) > 1:
            starts = range(0, len(values), _VALUES_PER_SUM)
            values = [dask.delayed(_total)(*values[i : i + _VALUES_PER_SUM]) for i in starts]
        totals += values
    options = {"num_workers": execution.workers} if execution.workers else {}
    return list(dask.compute(*totals, scheduler=execution.executor, **options))


class _Opaque:
    """Wraps a value so that Dask does not search it for tasks.

    It is pickled by cloudpickle, which lets a lambda reach a pool of processes.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.value)

    def __setstate__(self, state: bytes) -> None:
        self.value = cloudpickle.loads(state)


def _run_job(function: _Opaque, arguments: _Opaque, *pieces: Piece) -> object:
    return function.value(*arguments.value, *pieces)


def _run_on_threads(
    function: Callable[..., T], job_lists: Sequence[Sequence[Job]], execution: Execution
) -> list[T]:
    """Run the jobs as a `Task` in which each job stands for one replicate."""
    all_jobs = [job for jobs in job_lists for job in jobs]
    # A task is declared to give arrays of floats, but `Execution.run` only passes its values on.
    values: dict[int, Any] = {}

    def prepare(start: int, stop: int) -> Job:
        return all_jobs[start]

    def finish(job: Job) -> Any:
        return function(*job.arguments, *job.pieces)

    def store(start: int, stop: int, value: object) -> None:
        values[start] = value

    task = Task(prepare, finish, cost=_JOB_NANOSECONDS, longest=1)
    execution.without_executor().run(task, 0, len(all_jobs), store)
    totals = []
    first = 0
    for jobs in job_lists:
        totals.append(_total(*[values.pop(first + i) for i in range(len(jobs))]))
        first += len(jobs)
    return totals
