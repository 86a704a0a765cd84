"""Runs a statistic on simulated data sets, which it takes side by side as lanes."""

from collections.abc import Sequence

import numpy as np

from fastboot._data.samples import Data
from fastboot._evaluators.base import INNER_RESAMPLES, Evaluator
from fastboot._parallel.task import Task
from fastboot._schemes.draw import Draw
from fastboot._schemes.sources import Simulated
from fastboot._typing import Floats


def simulated(evaluator: Evaluator, simulation: Simulated, inner: Sequence[Draw] | None) -> Task:
    """Given `inner` draws, each value is stacked on its own standard error."""
    batch = simulation.batch

    def prepare(start: int, stop: int) -> list[Data]:
        parts = []
        for number in range(start // batch, -(-stop // batch)):
            made, first = simulation.make(number), number * batch
            begin, end = max(start - first, 0), min(stop - first, batch)
            step = evaluator.batch or batch
            if made[0].lanes == evaluator.data.lanes:
                parts += made[begin:end]
            else:
                parts += [
                    made[0].of_lanes(slice(i, min(i + step, end))) for i in range(begin, end, step)
                ]
        return parts

    def values(data: Data) -> Floats:
        if data.lanes == evaluator.data.lanes:
            return evaluator.estimate_on(data)[..., None]
        own = evaluator.on(data)
        return (
            own.estimate if inner is None else np.stack([own.estimate, own.standard_error(inner)])
        )

    n_cells = sum(variable.n_cells for variable in evaluator.data.variables)
    return Task(
        prepare,
        lambda parts: np.concatenate(list(map(values, parts)), axis=-1),
        cost=20.0 * n_cells * (1 if inner is None else INNER_RESAMPLES / 10)
        + 1e5 * simulation.calls_python,
        longest=batch,
        multiple=batch,
        thread_safe=evaluator.engine == "native" and not simulation.calls_python,
    )
