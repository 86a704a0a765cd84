"""What the driver asks of a statistic on some data, whichever engine runs it."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import NamedTuple, Protocol

import numpy as np

from fastboot import _core
from fastboot._callables.aliases import UserFunction
from fastboot._callables.outputs import Layout
from fastboot._data.samples import Data
from fastboot._inference.default import Form
from fastboot._inference.facts import StudentInterval
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import Task, run_serially
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._statistics.expression import Expression, Grouped, NotCompiled, Reduced, RowCounts
from fastboot._typing import Array, Floats, Indices, Key, Mask

INNER_RESAMPLES = 100  # that estimate a standard error, where no formula gives it
_ROUNDING = 4 * np.finfo(np.float64).eps  # a smaller relative standard deviation counts as 0

# One of the `rvs` of a Monte Carlo test: `rvs(size=shape)` draws an array of that shape.
RandomVariates = Callable[..., object]


class Studentized(NamedTuple):
    """A task for replicates together with their standard errors."""

    task: Task  # of shape (2, *estimate's shape, replicates), with the standard errors second
    observed_se: Floats | None  # of the estimate; None if the bootstrap's is to be used


class Traced(NamedTuple):
    """A compiled statistic's expression, with the values of its reductions on the data."""

    expression: Expression
    observed: Reduced
    row_counts: RowCounts | None  # of the data as given; None if its rows are not in memory

    def estimate_with(self, changes: Reduced) -> Floats:
        """The estimate that would result if the reductions in `changes` had those values."""
        return self.expression.evaluate(self.observed | changes, self.row_counts)[..., 0]


class EventTable(NamedTuple):
    """A statistic on a table of frequencies, which has the binary columns of some larger data."""

    evaluator: "Evaluator"
    is_exact: Mask  # the entries that read only those columns, and so are the same as on the data


class Evaluator:
    """A statistic bound to data. Its `estimate` has shape (*outputs, *lanes).

    It makes tasks, each of which computes any range of replicates along one more axis. It knows
    how to run the statistic; `Traits` knows the statistic's properties, such as its bounds.
    """

    data: Data
    engine = "native"  # or "python", if only the calling thread may run its tasks
    reason: str | None = None  # why the statistic is not compiled
    batch: int | None = None  # how many resamples a function must receive at a time
    stackable = False  # `on` can take a stack: many data sets at once, each with its own draws
    has_quick_jackknife = True  # so the jackknife is run even if the method does not need it
    estimate_is_known = True  # if not, `estimate` comes from only some of the rows
    allows_trials = True  # it reads nothing but its `data`, so a trial on altered data is valid
    has_users_columns = True  # its `data` is not derived from the user's, so a trial may change it
    groups = Grouped.POSSIBLY  # only an expression can say more
    response_variable: int | None = None  # of a model: the one variable whose values are outcomes
    declared_form: Form = "any"  # what is known of the statistic without an expression or a trial
    declared_bounds: tuple[float, float] | None = None  # the same, of every output's range

    @property
    def estimate(self) -> Floats:
        """The statistic's value on the data, with shape (*outputs, *lanes)."""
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
        """Whether the statistic returns durations, so that its values are in seconds."""
        return False

    @property
    def traced(self) -> Traced | None:
        """The statistic's expression, if it is compiled."""
        return None

    @property
    def functions(self) -> list[UserFunction]:
        """The user's functions, if they are called and not compiled."""
        return []

    @property
    def called(self) -> "Evaluator | None":
        """An evaluator that calls the user's function on the same data, if there can be one."""
        return None

    @property
    def failures(self) -> Failures | None:
        """What becomes of the errors of the user's function, if the procedure gives a choice."""
        return self.called.failures if self.called else None

    @property
    def spare_calls(self) -> float:
        """The calls of the user's function that the budget leaves for the jackknife and trials."""
        return self.called.spare_calls if self.called else math.inf

    @property
    def most_jackknife_values(self) -> float:
        """What the budget allows the default interval. Only a called function has a limit."""
        return math.inf

    def spend_calls(self, n_calls: int) -> None:
        """Take calls from the budget."""
        if self.called:
            self.called.spend_calls(n_calls)

    @property
    def call_cost(self) -> float:
        """The nanoseconds that one call of the user's function takes; 0 if there is none."""
        return self.called.call_cost if self.called else 0.0

    @property
    def takes_batches(self) -> bool:
        """Whether `estimates_on_batch` may be called."""
        return False

    def is_undefined(self) -> bool:
        """Whether some output is NaN on the data as given."""
        return not _core.all_finite(self.estimate) and bool(np.isnan(self.estimate).any())

    def count_missing(self) -> int:
        """The number of rows in which the statistic meets a missing value, over all lanes."""
        return int(sum(map(np.count_nonzero, self.data.missing())))

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Apply a scheme to the data. A model may rule out some schemes and methods.

        `extreme` says that the statistic is known to use a minimum or maximum.
        """
        return scheme.design(self.data, key, extreme)

    def on(self, data: Data) -> "Evaluator":
        """An evaluator of the same statistic on other data."""
        raise NotImplementedError

    def estimate_on(self, data: Data) -> Floats:
        """The statistic's value on other data."""
        # One call of a function costs less than tracing it again.
        return (self.called or self).on(data).estimate

    def estimate_with(self, changes: Reduced) -> Floats:
        """A compiled statistic's value if the reductions in `changes` had those values."""
        assert self.traced is not None
        return self.traced.estimate_with(changes)

    def pilot(self) -> "Evaluator | None":
        """If the data is not in memory, an evaluator that allows trials on some of its rows."""
        return None

    def event_table(self) -> EventTable | None:
        """If the data is not in memory, the counts of its events."""
        return None

    def estimates_on_batch(self, arrays: Sequence[Array]) -> Floats:
        """The statistic's values on several data sets, with shape (*outputs, *lanes, data sets).

        There is an array of shape (*lanes, data sets, rows) for each variable.
        """
        raise NotImplementedError

    def drawing_from(self, source: Data) -> "Evaluator":
        """An evaluator on data that is only to be resampled, such as a test's pooled rows."""
        return self.on(source)

    def as_called(self, reason: str) -> "Evaluator":
        """An evaluator that is not compiled. If this one is, `reason` says why that is given up."""
        return self

    def detached(self) -> "Evaluator":
        """An evaluator on a copy of the data, since the user may change the original."""
        return self.on(self.data.copy())

    def subsets(self, wanted: list[list[Indices]]) -> Iterable["Evaluator"]:
        """An evaluator on each of the `wanted` subsets, which list the rows of each sample."""
        return (self.on(self.data.subset(rows)) for rows in wanted)

    def in_slices(self) -> Iterable[tuple[slice | EllipsisType, "Evaluator"]]:
        """Split the outputs into slices, and give the index and an evaluator of each.

        There is only one, unless the jackknife values of all the outputs would dwarf the data.
        """
        return [(..., self)]

    def replicates(self, draws: Sequence[Draw]) -> Task:
        """A task for the statistic's replicates, given a draw for each sample."""
        raise NotImplementedError

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        """A task for the statistic without each unit of a sample, and what each value leaves out.

        Given a `grouping`, groups of units may be left out instead, where that is much quicker.
        """
        raise NotImplementedError

    def jackknife_values(
        self, draws: Sequence[Draw], execution: Execution, grouping: Grouping | None = None
    ) -> list[Floats]:
        """Run the jackknife. Returns the values of each sample, or of each stratum."""
        jackknives = []
        for sample, draw in enumerate(draws):
            task, deletions = self.jackknife(sample, draw, grouping)
            values = execution.fill(np.empty((*self.estimate.shape, deletions.n_values)), task)
            jackknives += deletions.by_stratum(values, self.estimate)
        return jackknives

    def simulated(self, samplers: Sequence[RandomVariates], shape: tuple[int, ...]) -> Task:
        """For a called statistic: a task for its values on data that the samplers draw.

        There is a sampler for each sample, and `shape` is that of the outputs.
        """
        raise NotImplementedError

    def perturbed(self, source: Perturbed, key: Key) -> Iterable[tuple[slice, Studentized]]:
        """For a model: its replicates under new responses, a few outputs at a time."""
        raise ValueError(source.refusal)

    def null_coefficients(
        self, source: Perturbed, key: Key, se: Floats
    ) -> Iterable[tuple[slice, Task]]:
        """For a model: tasks that give t* as a function of the null value, a few outputs at a time.

        Their values are the coefficients of that function, which `inverted.pyx` defines.
        """
        raise ValueError(source.refusal)

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        """For a model: Bell and McCaffrey's interval, for the outputs that rest on a few units."""
        return None

    def unidentified_outputs(self, design: Design) -> Mask | None:
        """For a model: the outputs whose variance no resample can show, if there are any."""
        return None

    def standard_error(self, draws: Sequence[Draw]) -> Floats:
        """The estimate's standard error, by the method that `studentized` uses for a replicate."""
        return _sd_of_finite(run_serially(self.replicates(draws), 0, INNER_RESAMPLES))

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """A task for the replicates and their standard errors.

        Each standard error comes from an inner bootstrap of that replicate's resample.
        """
        draws = [replace(draw, shortcuts=False) for draw in draws]
        # The inner draws take the streams that follow those of the samples.
        nested = [draw.nested(key, len(draws) + i, INNER_RESAMPLES) for i, draw in enumerate(draws)]
        outer, inner = self.replicates(draws), self.replicates(nested)

        def finish(span: range) -> Floats:
            values = run_serially(inner, span.start * INNER_RESAMPLES, span.stop * INNER_RESAMPLES)
            se = _sd_of_finite(values.reshape(*values.shape[:-1], -1, INNER_RESAMPLES))
            return np.stack([run_serially(outer, span.start, span.stop), se])

        task = Task(
            prepare=range,
            finish=finish,
            cost=INNER_RESAMPLES * inner.cost,
            longest=max(1, outer.longest // INNER_RESAMPLES),
            thread_safe=outer.thread_safe,
        )
        return Studentized(task, observed_se=None)


class Unbound(Protocol):
    """A statistic or a model, before it meets the data."""

    @property
    def name(self) -> str:
        """What a result calls it."""

    @property
    def keys(self) -> tuple[Hashable, ...] | None:
        """The labels of its outputs, if they are known beforehand."""

    @property
    def is_extreme(self) -> bool:
        """Whether it is known by name to be a minimum or maximum."""

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """Make its evaluator on this data.

        If an `obstacle` is given, the evaluator must not be compiled, and that is the reason.
        """


@dataclass(frozen=True)
class Rebindable:
    """An `Unbound` made from an existing evaluator, so that a `Problem` can bind it to any data."""

    evaluator: Evaluator
    name: str = "statistic"
    keys: tuple[Hashable, ...] | None = None
    is_extreme: bool = False
    fallback: Unbound | None = None  # is bound instead if a compiled evaluator must be given up

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        if obstacle is None:
            return self.evaluator if data is self.evaluator.data else self.evaluator.on(data)
        if self.fallback is None:
            raise NotCompiled(obstacle)
        return self.fallback.bind(data, obstacle)


def _sd_of_finite(values: Floats) -> Floats:
    """The standard deviation of the finite values along the last axis.

    It is 0 if it is no more than rounding error, or if fewer than two values are finite.
    """
    is_finite = np.isfinite(values)
    count = is_finite.sum(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        centred = values - np.sum(values, axis=-1, where=is_finite, keepdims=True) / count
        sd = np.sqrt(np.sum(centred**2, axis=-1, where=is_finite) / (count[..., 0] - 1))
        magnitude = np.max(np.abs(values), axis=-1, where=is_finite, initial=0)
    return np.where(sd > _ROUNDING * magnitude, sd, 0.0)
