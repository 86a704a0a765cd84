"""What the driver asks of a statistic on some data, whichever engine runs it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastboot import _core
from fastboot._callables.outputs import Layout
from fastboot._data.samples import Data
from fastboot._inference.default import Form
from fastboot._inference.facts import StudentInterval
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task, in_pieces
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._statistics.expression import Expression, NotCompiled, Reduced, RowCounts
from fastboot._typing import Array, Floats, Indices, Key, Mask

INNER_RESAMPLES = 100
_ROUNDING = 4 * np.finfo(np.float64).eps


class Studentized(NamedTuple):
    """A task of shape (2, *estimate's shape, replicates): each replicate, and its error."""

    task: Task
    observed_se: Floats | None  # the estimate's own; None if the bootstrap's is to be used


class Traced(NamedTuple):
    """A compiled statistic's expression, with the values of its reductions on the data."""

    expression: Expression
    observed: Reduced
    row_counts: RowCounts  # of the data as given

    def estimate_with(self, changes: Reduced) -> Floats:
        """The estimate if some reductions had other values."""
        return self.expression.evaluate(self.observed | changes, self.row_counts)[..., 0]


class Evaluator:
    """A statistic bound to data. Its `estimate` has shape (*outputs, *lanes).

    It makes tasks, each of which computes any range of replicates along one more axis. What the
    statistic is like, as opposed to how it runs, is for `Traits` to say.
    """

    data: Data
    engine = "native"  # or "python", if only the calling thread may run its tasks
    reason: str | None = None  # why the statistic is not compiled
    batch: int | None = None  # the resamples that a callable must receive at a time
    stackable = False  # `on` takes many data sets at once, each with its own draws
    has_quick_jackknife = True  # so it is made even if the method does not need it
    estimate_is_known = True  # if not, `estimate` is only that of some of the rows
    can_be_tried = True  # its `data` is all that it reads, and a trial may alter that
    declared_form: Form = "any"

    @property
    def estimate(self) -> Floats:
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of rows in each sample."""
        return self.data.sizes

    @property
    def layout(self) -> Layout | None:
        """The labels of the outputs, if the statistic returns any."""
        return None

    @property
    def in_seconds(self) -> bool:
        """Whether the statistic returns durations."""
        return False

    @property
    def traced(self) -> Traced | None:
        """The statistic's expression, if it is compiled."""
        return None

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions, if they are called and not compiled."""
        return []

    @property
    def called(self) -> "Evaluator | None":
        """An evaluator that calls the user's function on the same data, if there can be one."""
        return None

    @property
    def takes_batches(self) -> bool:
        """Whether it has `estimates_on_batch`."""
        return False

    def is_undefined(self) -> bool:
        """Whether some output is NaN on the data as given."""
        return not _core.all_finite(self.estimate) and bool(np.isnan(self.estimate).any())

    def count_missing(self) -> int:
        return int(sum(map(np.count_nonzero, self.data.missing())))

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Apply a scheme to the data. A model may rule out some schemes and methods."""
        return scheme.design(self.data, key, extreme)

    def on(self, data: Data) -> "Evaluator":
        """The same statistic on other data."""
        raise NotImplementedError

    def estimate_on(self, data: Data) -> Floats:
        """The statistic of other data. One call of a function costs less than tracing it again."""
        return (self.called or self).on(data).estimate

    def estimates_on_batch(self, arrays: Sequence[Array]) -> Floats:
        """The statistic of several data sets, which lie along the arrays' last axis but one."""
        raise NotImplementedError

    def drawing_from(self, source: Data) -> "Evaluator":
        """The same statistic on data that is only to be resampled, such as a test's pooled rows."""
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

    def jackknife_values(
        self, draws: Sequence[Draw], execution: Execution, key: Key | None = None
    ) -> list[Floats]:
        """Run the jackknife. Returns the values of each sample, or of each stratum."""
        jackknives = []
        for sample, draw in enumerate(draws):
            task, deletions = self.jackknife(sample, draw, key)
            values = execution.fill(np.empty((*self.estimate.shape, deletions.n_values)), task)
            jackknives += deletions.by_stratum(values, self.estimate)
        return jackknives

    def simulated(self, samplers: Sequence[Callable[..., Any]], shape: tuple[int, ...]) -> Task:
        """For a called statistic: its values, of this `shape`, on data that the samplers draw."""
        raise NotImplementedError

    def perturbed(self, source: Perturbed, key: Key) -> Iterable[tuple[slice, Studentized]]:
        """For a model: its replicates under new responses, a few outputs at a time."""
        raise ValueError(source.refusal)

    def null_coefficients(self, source: Perturbed, key: Key, se: Floats) -> Iterable[Task]:
        """For a model: for each output, a task for the coefficients in `inverted.pyx`."""
        raise ValueError(source.refusal)

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        """For a model: Bell and McCaffrey's interval, for the outputs that rest on a few units."""
        return None

    def unidentified_outputs(self, design: Design) -> Mask | None:
        """For a model: the outputs whose error no resample can show, if there are any."""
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
