"""A null says how replicates are drawn under a null hypothesis. It does not count them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from fastboot._data.samples import Sample
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.simulated import simulated
from fastboot._inference.tolerance import TieData
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import Task
from fastboot._schemes.draw import with_replacement
from fastboot._schemes.frequencies import draws_from_pooled_tables
from fastboot._schemes.permutations import Arrangements
from fastboot._schemes.scheme import Scheme
from fastboot._schemes.sources import Simulated
from fastboot._typing import Floats, Key, immutable

# The samples that each kind of pooled null draws from.
SOURCES = {"pooled": slice(None), "first": slice(1), "second": slice(1, 2)}


@immutable
class BoundNull:
    """An estimate, and the task for `count` replicates of it under the null hypothesis."""

    estimate: Floats
    task: Task
    count: int
    tie_data: TieData  # the numbers whose rounding errors decide the ties
    exact: bool = False  # the task lists every arrangement
    random_task: Callable[[], Task] | None = None  # if `task` lists them, one that draws them
    shape: tuple[int, ...] | None = None  # of a replicate, if all lanes share it

    def random(self) -> Task:
        """A task for random replicates. The first of a listing are all much like the data."""
        return self.random_task() if self.random_task else self.task

    def reshaped(self, shape: tuple[int, ...]) -> "BoundNull":
        """The same random replicates, with their entries in another shape."""
        finish = self.task.finish
        task = self.task._replace(finish=lambda prepared: finish(prepared).reshape(*shape, -1))
        return replace(self, estimate=self.estimate.reshape(shape), task=task)


class Null(Protocol):
    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        """Prepare up to `n_resamples` replicates of the statistic, from the stream of a key."""


class Permuted(NamedTuple):
    """Rearranging the data changes nothing. If there are few enough ways, all of them are used."""

    arrangements: Arrangements

    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        arrangements = self.arrangements
        total, source = arrangements.total(), observed.drawing_from(arrangements.source)
        tie_data = observed.data if source.data.shuffled_columns else source.data
        if total > n_resamples:
            task = source.replicates(arrangements.draws(key))
            return BoundNull(observed.estimate, task, int(n_resamples), tie_data)
        return BoundNull(
            observed.estimate,
            source.replicates(arrangements.draws(None)),
            int(total),
            tie_data,
            exact=True,
            random_task=lambda: source.replicates(arrangements.draws(FIXED_KEY)),
        )


class Pooled(NamedTuple):
    """The samples share one distribution, so all are drawn from one of the `SOURCES`."""

    source: str

    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        data = observed.data
        pools = data.of([Sample((pool,)) for pool in data.pools(SOURCES[self.source])])
        source = observed.drawing_from(pools)
        if not data.is_weighted:
            return BoundNull(
                observed.estimate, resamples_like(observed, source, key), int(n_resamples), pools
            )
        task = source.replicates(draws_from_pooled_tables(data.samples, SOURCES[self.source], key))
        return BoundNull(observed.estimate, task, int(n_resamples), pools)


class FromDistribution(NamedTuple):
    """Each sample comes from its own of the `samplers`. All lanes share the simulated data."""

    samplers: Sequence[Callable[..., Any]]

    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        estimate, data = observed.estimate, observed.data
        shape = estimate.shape[: estimate.ndim - len(data.lanes or ())]
        task = observed.simulated(self.samplers, shape)
        return BoundNull(estimate, task, int(n_resamples), data, shape=shape)


class Fitted(NamedTuple):
    """The data comes from the model of a scheme that simulates, once that is fitted to it."""

    scheme: Scheme

    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        source = self.scheme.design(observed.data, key, extreme=False).source
        assert isinstance(source, Simulated)
        task = simulated(observed, source, inner=None)
        return BoundNull(observed.estimate, task, int(n_resamples), observed.data)


def resamples_like(observed: Evaluator, source: Evaluator, key: Key) -> Task:
    """The replicates of resamples of `source` that have the observed samples' sizes."""
    sizes = enumerate(zip(source.data.sizes, observed.data.sizes, strict=True))
    return source.replicates(
        [with_replacement(key, sample, n_rows, size) for sample, (n_rows, size) in sizes]
    )
