"""What the procedures ask of a statistic on some data, whichever engine runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._data.samples import Data
from fastboot._engine.task import Task, in_pieces
from fastboot._schemes.draw import Draw, one_resample
from fastboot._typing import Floats, Key

INNER_RESAMPLES = 100
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Studentized:
    """A task that yields each replicate stacked on its standard error."""

    task: Task
    # The estimate's own standard error; None if the bootstrap's is to be used.
    observed_error: Floats | None


class Evaluator:
    engine: str
    data: Data
    reason: str | None = None  # why the statistic is not compiled

    @property
    def output_names(self) -> tuple[Any, ...] | None:
        """The index of a statistic that returns a Series."""
        return None

    @property
    def of_pairs(self) -> bool:
        """Whether the statistic is known to match up the rows of separate samples."""
        return False

    @property
    def quantile_levels(self) -> set[float]:
        """Of the quantiles that the statistic is known to use."""
        return set()

    @property
    def estimate(self) -> Floats:
        raise NotImplementedError

    def on(self, data: Data) -> "Evaluator":
        """The same statistic on other data."""
        raise NotImplementedError

    def replicates(self, draws: Sequence[Draw]) -> Task:
        raise NotImplementedError

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, int]:
        """The statistic without each unit of a sample, and how many values that makes.

        Given a key, random groups of units may be left out instead, where that is much quicker.
        """
        raise NotImplementedError

    def studentized(
        self, draws: Sequence[Draw], inner: Callable[[Data], Sequence[Draw]]
    ) -> Studentized:
        """Each replicate's standard error comes from a bootstrap of that resample."""

        def replicate(number: int) -> Floats:
            resample = self.data.subset(one_resample(draws, number))
            evaluator = self.on(resample)
            first = number * INNER_RESAMPLES
            task = evaluator.replicates(inner(resample))
            values = in_pieces(task, first, first + INNER_RESAMPLES)
            return np.stack([evaluator.estimate, _defined_deviation(values)])

        outer = self.replicates(draws)
        task = Task(
            prepare=range,
            finish=lambda numbers: np.stack([replicate(number) for number in numbers], axis=-1),
            cost=INNER_RESAMPLES * outer.cost + 1e5,
            longest=outer.longest,
            thread_safe=outer.thread_safe,
        )
        return Studentized(task, None)


def _defined_deviation(values: Floats) -> Floats:
    defined = np.isfinite(values)
    count = defined.sum(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        centred = values - np.sum(values, axis=-1, where=defined, keepdims=True) / count
        deviation = np.sqrt(np.sum(centred**2, axis=-1, where=defined) / (count[..., 0] - 1))
        size = np.max(np.abs(values), axis=-1, where=defined, initial=0)
    return np.where(deviation > _ROUNDING * size, deviation, 0.0)
