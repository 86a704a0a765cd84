"""What the procedures ask of a statistic on some data, whichever engine runs it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data
from fastboot._engine.task import Task, in_pieces
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Key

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
    batch: int | None = None  # the resamples that a callable must receive at a time

    @property
    def output_labels(self) -> tuple[tuple[Any, ...] | None, ...]:
        """For the first axes of the estimate, the labels that the statistic returns, or None."""
        return ()

    @property
    def in_seconds(self) -> bool:
        """Whether the statistic returns durations."""
        return False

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

    @property
    def estimate_is_known(self) -> bool:
        """If not, `estimate` is only that of some of the rows."""
        return True

    def on(self, data: Data) -> "Evaluator":
        """The same statistic on other data."""
        raise NotImplementedError

    def detached(self) -> "Evaluator":
        """On a copy of the data, which the user may change before it is next needed."""
        return self.on(self.data.copy())

    def in_slices(self) -> Iterable[tuple[Any, "Evaluator"]]:
        """A few outputs at a time, if the jackknife values of them all would dwarf the data."""
        return [(..., self)]

    def subsets(self, wanted: list[list[Indices]]) -> Iterable["Evaluator"]:
        """The same statistic on each of several sets of rows."""
        return (self.on(self.data.subset(rows)) for rows in wanted)

    def replicates(self, draws: Sequence[Draw]) -> Task:
        raise NotImplementedError

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        """The statistic without each unit of a sample.

        Given a key, random groups of units may be left out instead, where that is much quicker.
        """
        raise NotImplementedError

    def standard_error(self, draws: Sequence[Draw]) -> Floats:
        """The estimate's, found as `studentized` finds each replicate's."""
        return _defined_deviation(in_pieces(self.replicates(draws), 0, INNER_RESAMPLES))

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """Each replicate's standard error comes from a bootstrap of that resample."""
        draws = [replace(draw, shortcuts=False) for draw in draws]
        nested = [draw.nested(key, len(draws) + i, INNER_RESAMPLES) for i, draw in enumerate(draws)]
        outer, inner = self.replicates(draws), self.replicates(nested)

        def finish(span: range) -> Floats:
            values = in_pieces(inner, span.start * INNER_RESAMPLES, span.stop * INNER_RESAMPLES)
            errors = _defined_deviation(values.reshape(*values.shape[:-1], -1, INNER_RESAMPLES))
            return np.stack([in_pieces(outer, span.start, span.stop), errors])

        longest = max(1, outer.longest // INNER_RESAMPLES)
        cost = INNER_RESAMPLES * inner.cost
        return Studentized(Task(range, finish, cost, longest, thread_safe=outer.thread_safe), None)


def _defined_deviation(values: Floats) -> Floats:
    defined = np.isfinite(values)
    count = defined.sum(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        centred = values - np.sum(values, axis=-1, where=defined, keepdims=True) / count
        deviation = np.sqrt(np.sum(centred**2, axis=-1, where=defined) / (count[..., 0] - 1))
        size = np.max(np.abs(values), axis=-1, where=defined, initial=0)
    return np.where(deviation > _ROUNDING * size, deviation, 0.0)
