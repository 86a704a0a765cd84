"""Runs a compiled statistic: reductions in the kernel, and the finish across each range."""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data
from fastboot._engine import delta
from fastboot._engine.evaluator import Evaluator, Studentized
from fastboot._engine.plan import KernelPass, LanewisePass, Plan, Reduced, Reordering, unit_terms
from fastboot._engine.shortcuts import OrderStatistics, shortened
from fastboot._engine.task import Task, whole_tiles
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import (
    CrossSum,
    Expression,
    NotCompiled,
    Reduction,
    RowCounts,
    Size,
    each_row_once,
)
from fastboot._statistics.gradient import Gradient, gradient, smooth_part
from fastboot._statistics.ranks import Neighbours, Ranked
from fastboot._typing import Array, Floats, Indices, Key

# Values that a range holds for each node of the expression, so that the finish stays in cache.
_RANGE_VALUES = 1 << 15


class Native(Evaluator):
    engine = "native"

    def __init__(self, express: Callable[[Data], Expression], data: Data) -> None:
        self.express = express
        self.data = data
        self.expression = express(data)

    def on(self, data: Data) -> "Native":
        return Native(self.express, data)

    @cached_property
    def _observed(self) -> Reduced:
        return self.expression.observed_reductions()

    @cached_property
    def estimate(self) -> Floats:
        return self.expression.evaluate(self._observed, each_row_once)[..., 0]

    @property
    def of_pairs(self) -> bool:
        return any(isinstance(each, CrossSum) for each in self.expression.nodes)

    @property
    def quantile_levels(self) -> set[float]:
        return {each.parameter for each in self.expression.nodes if isinstance(each, Neighbours)}

    def _reductions(self, sample: int) -> list[Reduction]:
        return [each for each in self.expression.reductions.values() if each.sample == sample]

    def _task(
        self, reduce: Callable[[int, int], Reduced], finish: Callable[..., Floats], cost: float
    ) -> Task:
        n_lanes = math.prod(self.data.lanes or ())
        cost += n_lanes * sum(node.cost for node in self.expression.nodes)
        return Task(
            prepare=lambda start, stop: (reduce(start, stop), start, stop),
            finish=lambda prepared: finish(*prepared),
            cost=cost,
            longest=max(1, _RANGE_VALUES // (1 if getattr(reduce, "lanewise", False) else n_lanes)),
            multiple=whole_tiles(cost),
        )

    def _values(
        self, reduce: Callable[[int, int], Reduced], cost: float, counts: Callable[[int], RowCounts]
    ) -> Task:
        def finish(reduced: Reduced, start: int, stop: int) -> Floats:
            values = self.expression.evaluate(reduced, counts(start))
            return _across(values, stop - start)

        return self._task(reduce, finish, cost)

    def replicates(self, draws: Sequence[Draw]) -> Task:
        if draws[0].only_reorders:
            reordering = Reordering(self.expression.reductions.values(), draws)
            return self._values(reordering, reordering.cost, lambda start: each_row_once)
        if self.of_pairs:
            raise NotCompiled("it matches up rows of different samples")
        kernel = _Kernel([self._reductions(sample) for sample in range(len(draws))], draws)
        return self._values(kernel, kernel.cost, kernel.row_counts_from)

    def _delta_method(self, draws: Sequence[Draw], smooth: set[int]) -> tuple[Gradient, Floats]:
        """The estimate's slopes in its sums, and its standard error."""
        with np.errstate(all="ignore"):
            trace = self.expression.trace(self._observed, each_row_once)
            slopes = gradient(self.expression, smooth, trace)
            terms = (unit_terms(self._reductions(i), draw) for i, draw in enumerate(draws))
            variances = map(delta.observed_variance, terms, itertools.repeat(slopes), draws)
            return slopes, np.sqrt(sum(variances, np.zeros(self.estimate.shape)))

    def standard_error(self, draws: Sequence[Draw]) -> Floats:
        smooth = smooth_part(self.expression)
        if smooth is None:
            return super().standard_error(draws)
        return self._delta_method(draws, smooth)[1]

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """Use the delta method where the statistic is a smooth function of sums."""
        expression, smooth = self.expression, smooth_part(self.expression)
        if smooth is None:
            return super().studentized(draws, key)
        slopes, error = self._delta_method(draws, smooth)
        with np.errstate(all="ignore"):
            kernel = _Kernel(list(map(self._reductions, range(len(draws)))), draws, slopes)
        by_unit = sum(10.0 * draw.n_units for draw in draws if not draw.exchangeable)

        def finish(reduced: Reduced, start: int, stop: int) -> Floats:
            trace = expression.trace(reduced, kernel.row_counts_from(start))
            values = _across(trace[expression.last], stop - start)
            with np.errstate(all="ignore"):
                slopes = gradient(expression, smooth, trace)
                parts = [
                    delta.variance(p, slopes, reduced, start, values.shape) for p in kernel.plans
                ]
                return np.stack([values, np.sqrt(sum(parts, np.zeros(values.shape)))])

        return Studentized(self._task(kernel, finish, kernel.cost + by_unit), error)

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        reductions, observed = self._reductions(sample), self._observed
        ranked = [each for each in reductions if isinstance(each, Ranked)]
        # Sums are downdated, and ranks have formulas for a missing row, but not for other changes.
        in_kernel = bool(ranked) and (bool(draw.strata) or draw.size is None)
        deletions = draw.deletions(key if in_kernel else None)

        def counts_from(start: int) -> RowCounts:
            def counts(of: int, cells: tuple[Indices, ...]) -> Array:
                if of != sample:
                    return each_row_once(of, cells)
                return draw.leaving_out(deletions).row_counts(start + cells[-1])

            return counts

        if in_kernel:
            kernel = _Kernel([reductions], [draw.leaving_out(deletions)])
            task = self._values(lambda *span: observed | kernel(*span), kernel.cost, counts_from)
            return task, deletions

        without = {r.key: r.leave_one_out(observed[r.key]) for r in ranked}
        for name, terms in unit_terms(reductions, draw).items():
            without[name] = _core.sums_without_each(terms)
            if deletions.stand_ins is not None:
                without[name] += terms[..., deletions.stand_ins]
        sizes = [r.key for r in reductions if isinstance(r, Size) and not draw.strata]
        fixed = observed | {name: observed[name] - 1 for name in sizes}

        def reduce(start: int, stop: int) -> Reduced:
            return fixed | {name: values[..., start:stop] for name, values in without.items()}

        return self._values(reduce, 1.0, counts_from), deletions


class _Kernel:
    """Every reduction of an expression, for a range of replicates."""

    def __init__(
        self,
        reductions: Sequence[Sequence[Reduction]],
        draws: Sequence[Draw],
        crossed: Collection[Hashable] = (),
    ) -> None:
        self.draws = list(draws)
        self.lanewise = bool(draws[0].lanes)  # then a short range would be many short calls
        self.plans: list[Plan] = []
        self.sources: list[KernelPass | OrderStatistics] = []
        for sample, of_sample in enumerate(reductions):
            route = shortened(of_sample, draws[sample])
            if isinstance(route, Draw):
                self.draws[sample] = route
                self.plans.append(Plan(of_sample, route, crossed))
            else:
                self.sources.append(route)
        for sampler in dict.fromkeys(plan.draw.sampler for plan in self.plans):
            plans = [plan for plan in self.plans if plan.draw.sampler is sampler]
            self.sources.append((LanewisePass if plans[0].draw.lanes else KernelPass)(plans))
        self.cost = sum(source.cost for source in self.sources)

    def __call__(self, start: int, stop: int) -> Reduced:
        return {key: value for source in self.sources for key, value in source(start, stop).items()}

    def row_counts_from(self, start: int) -> RowCounts:
        draws = self.draws
        return lambda sample, cells: draws[sample].row_counts(draws[sample].numbers(start, cells))


def _across(values: Floats, n_replicates: int) -> Floats:
    """A statistic that no resample changes is a single column; repeat it."""
    if values.shape[-1] == n_replicates:
        return values
    return np.broadcast_to(values, (*values.shape[:-1], n_replicates))
