"""Runs a statistic on simulated data sets, which it takes side by side as lanes where it can."""

from collections.abc import Sequence

import numpy as np

from fastboot._callables.attempt import batch_unless_it_fails
from fastboot._data.samples import Data
from fastboot._evaluators.base import INNER_RESAMPLES, Evaluator
from fastboot._parallel.task import Task
from fastboot._schemes.draw import Draw
from fastboot._schemes.sources import Simulated
from fastboot._typing import Floats

# Rough nanoseconds to simulate and evaluate one value, and for a data set that Python makes.
_CELL_COST, _PYTHON_COST = 20.0, 1e5
_STANDARD_ERROR_FACTOR = INNER_RESAMPLES / 10  # on that first cost, with an inner bootstrap


def simulated(evaluator: Evaluator, simulation: Simulated, inner: Sequence[Draw] | None) -> Task:
    """A task for the statistic's value on each data set of a simulation.

    Given `inner` draws, the task has a first axis of length 2: the value and its standard error.
    """
    batch = simulation.batch

    def is_one_data_set(data: Data) -> bool:
        """Whether this is one data set, and not several along a further axis of lanes."""
        return data.lanes == evaluator.data.lanes

    def prepare(start: int, stop: int) -> list[Data]:
        pieces = []
        for first in range(start - start % batch, stop, batch):
            data_sets = simulation.make(first // batch)
            begin, end = max(start - first, 0), min(stop - first, batch)  # within this batch
            if is_one_data_set(data_sets[0]):
                pieces += data_sets[begin:end]
            else:
                step = evaluator.batch or batch
                for i in range(begin, end, step):
                    pieces.append(data_sets[0].select_lanes(slice(i, min(i + step, end))))
        return pieces

    def evaluate(data: Data) -> Floats:
        if is_one_data_set(data):
            return evaluator.estimate_on(data)[..., None]
        bound = evaluator.on(data)
        if inner is None:
            return bound.estimate
        return np.stack([bound.estimate, bound.standard_error(inner)])

    def evaluate_unless_it_fails(data: Data) -> Floats:
        shape = evaluator.estimate.shape if inner is None else (2, *evaluator.estimate.shape)
        size = 1 if is_one_data_set(data) else (data.lanes or ())[-1]

        def on_part(part: slice) -> Floats:
            return evaluate(data if part == slice(0, size) else data.select_lanes(part))

        return batch_unless_it_fails(evaluator.failures, on_part, size, shape)

    def finish(pieces: list[Data]) -> Floats:
        return np.concatenate(list(map(evaluate_unless_it_fails, pieces)), axis=-1)

    cost = _CELL_COST * sum(variable.n_cells for variable in evaluator.data.variables)
    if inner is not None:
        cost *= _STANDARD_ERROR_FACTOR
    if simulation.calls_python:
        cost += _PYTHON_COST
    return Task(
        prepare,
        finish,
        cost=cost,
        longest=batch,
        multiple=batch,
        thread_safe=evaluator.engine == "native" and not simulation.calls_python,
    )
