"""What the driver asks of a statistic on some data, whichever engine runs it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, Place
from fastboot._parallel.task import Task, in_pieces
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Floats, Indices, Key, Mask
from fastboot._warn import on_trial

Columns = dict[Place, Array]

INNER_RESAMPLES = 100
_ROUNDING = 4 * np.finfo(np.float64).eps


class Studentized(NamedTuple):
    """A task of shape (2, *estimate's shape, replicates): each replicate, and its error."""

    task: Task
    observed_error: Floats | None  # the estimate's own; None if the bootstrap's is to be used


class Evaluator:
    """A statistic bound to data. Its `estimate` has shape (*outputs, *lanes).

    It makes tasks, each of which computes any range of replicates along one more axis. The
    attributes below are all that the driver knows about it.
    """

    data: Data
    engine = "native"  # or "python", if only the calling thread may run its tasks
    reason: str | None = None  # why the statistic is not compiled
    batch: int | None = None  # the resamples that a callable must receive at a time
    stackable = False  # `on` takes many data sets at once, each with its own draws
    has_quick_jackknife = True  # so it is made even if the method does not need it
    is_smooth = False  # it has standard errors without an inner bootstrap
    is_opaque = False  # nothing is known of how it uses the rows
    may_rank = False  # it may pick values by their order, in ways that only trials can tell
    of_pairs = False  # it is known to match up the rows of separate samples
    quantile_levels: frozenset[float] = frozenset()  # of those that it is known to use
    estimate_is_known = True  # if not, `estimate` is only that of some of the rows
    is_of_quantiles = False  # it is known to use nothing else
    has_no_poles = False  # it is made of ranks, whose long tails are no sign of a denominator
    has_rows = True  # its `data` is all that it reads, and may be changed on trial
    layout: Any = None  # of the outputs, if they have labels
    in_seconds = False  # it returns durations

    @property
    def estimate(self) -> Floats:
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, ...]:
        """The rows of each sample."""
        return self.data.sizes

    def is_undefined(self) -> bool:
        return not _core.all_finite(self.estimate) and bool(np.isnan(self.estimate).any())

    def count_missing(self) -> int:
        return int(sum(map(np.count_nonzero, self.data.missing())))

    def has_regular_output(self) -> bool:
        """Whether any output is known to be more than a minimum or maximum."""
        return True

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        return scheme.informed(self.data, self._without_each).design(self.data, key, extreme)

    def _without_each(self, sample: int, draw: Draw) -> Floats:
        with on_trial():
            task, deletions = self.jackknife(sample, draw)
            return in_pieces(task, 0, deletions.n_values)
        return np.zeros(1)

    def on(self, data: Data) -> "Evaluator":
        """The same statistic on other data."""
        raise NotImplementedError

    def tried_on(self, data: Data) -> "Evaluator":
        """The same, for altered data, which may not suit the same engine."""
        return self.on(data)

    def estimate_on(self, data: Data) -> Floats:
        return self.on(data).estimate

    def trials(self, changes: Iterable[Columns]) -> list[Floats]:
        """The estimate with each of these sets of columns replaced; NaN where that fails."""
        return list(map(self._trial, changes))

    def _trial(self, columns: Columns) -> Floats:
        data = self.data
        with on_trial():
            for place, values in columns.items():
                data = data.with_column(place, values)
            return self.estimate_on(data).reshape(self.estimate.shape)
        return np.full(self.estimate.shape, np.nan)

    def drawing_from(self, source: Data) -> "Evaluator":
        """The same, for data that is only to be resampled, such as a test's pooled rows."""
        return self.on(source)

    def as_called(self, reason: str) -> "Evaluator":
        return self

    def detached(self) -> "Evaluator":
        """On a copy of the data, which the user may change before it is next needed."""
        return self.on(self.data.copy())

    def subsets(self, wanted: list[list[Indices]]) -> Iterable["Evaluator"]:
        """The same statistic on each of several sets of rows."""
        return (self.on(self.data.subset(rows)) for rows in wanted)

    def in_slices(self) -> Iterable[tuple[Any, "Evaluator"]]:
        """A few outputs at a time, if the jackknife values of them all would dwarf the data."""
        return [(..., self)]

    def replicates(self, draws: Sequence[Draw]) -> Task:
        """Given a draw for each sample."""
        raise NotImplementedError

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        """The statistic without each unit of a sample.

        Given a key, random groups of units may be left out instead, where that is much quicker.
        """
        raise NotImplementedError

    def perturbed(self, source: Perturbed, key: Key) -> Iterable[tuple[slice, Studentized]]:
        """For a model: its replicates under new responses, a few outputs at a time."""
        raise ValueError(source.refusal)

    def under_null(self, source: Perturbed, key: Key, errors: Floats) -> Iterable[Task]:
        """For a model: for each output, a task of the five numbers that `inverted` takes."""
        raise ValueError(source.refusal)

    def least_errors(self, design: Design) -> Floats | None:
        """The safeguard `LEAST_ERROR`, for the outputs that rest on a few units."""
        return None

    def chances_beyond_data(self) -> Floats | None:
        """The safeguard `UNBOUNDED`: that a quantile, and so an output, lies past every row."""
        return None

    def unseen_errors(self, design: Design) -> Mask | None:
        """The outputs whose error the design's resamples cannot show, if there are any."""
        return None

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


class Unbound(Protocol):
    """A statistic or a model, before it meets the data."""

    @property
    def name(self) -> str: ...

    @property
    def keys(self) -> tuple[Any, ...] | None:
        """The labels of its outputs, if they are known beforehand."""

    @property
    def is_extreme(self) -> bool:
        """Whether it is known by name to be a minimum or maximum."""

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """An `obstacle` says why a compiled form had to be given up."""


@dataclass(frozen=True)
class Ready:
    """Wraps an existing evaluator, so that a `Problem` can bind it to other data."""

    evaluator: Evaluator
    name: str = "statistic"
    keys: tuple[Any, ...] | None = None
    is_extreme: bool = False
    fallback: Unbound | None = None  # if it is compiled, and that may have to be given up

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        if obstacle is None:
            return self.evaluator if data is self.evaluator.data else self.evaluator.on(data)
        if self.fallback is None:
            raise NotCompiled(obstacle)
        return self.fallback.bind(data, obstacle)


def _defined_deviation(values: Floats) -> Floats:
    defined = np.isfinite(values)
    count = defined.sum(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        centred = values - np.sum(values, axis=-1, where=defined, keepdims=True) / count
        deviation = np.sqrt(np.sum(centred**2, axis=-1, where=defined) / (count[..., 0] - 1))
        size = np.max(np.abs(values), axis=-1, where=defined, initial=0)
    return np.where(deviation > _ROUNDING * size, deviation, 0.0)
