"""Runs a compiled statistic: reductions in the kernel, and the finish across each range."""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboot import _core
from fastboot._callables.outputs import Layout
from fastboot._data.samples import Data
from fastboot._evaluators import delta
from fastboot._evaluators.base import Evaluator, Studentized, Traced
from fastboot._evaluators.called import Called
from fastboot._evaluators.fused import Fused
from fastboot._evaluators.passes import Passes, Reordering, unit_terms
from fastboot._evaluators.shortcuts import SHORTCUT_ROWS
from fastboot._parallel.task import Task, whole_tiles
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Deletions
from fastboot._schemes.draw import Draw, as_given
from fastboot._statistics.expression import (
    Expression,
    Hazard,
    NotCompiled,
    Reduced,
    RowCounts,
    each_row_once,
)
from fastboot._statistics.gradient import Gradient, gradient, smooth_part
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices, Key

# Values that a range holds for each node of the expression, so that the finish stays in cache.
_RANGE_VALUES = 1 << 15
_SHAPED_VALUES = 1 << 17  # the same, for a node that has many values for each replicate
_MANY_LANES = 16  # from here, the finish may cost more than the reductions
_BLOCK_LANES = 1024
_BLOCK_REPLICATES = 64
_WIDE_VALUES = 1 << 22  # that a range holds of all its blocks
_ONE_AT_A_TIME = threading.RLock()  # the kernel's threads take turns at the real function


class Compiled(Evaluator):
    """A statistic that the kernel evaluates. `express` gives its expression on any such data."""

    def __init__(
        self,
        express: Callable[[Data, Layout | None], Expression],
        data: Data,
        called: Called | None = None,
        layout: Layout | None = None,
    ) -> None:
        """`called` is the real function's evaluator, for the replicates that meet a hazard."""
        self.express, self.data, self._called, self._layout = express, data, called, layout
        self.expression = express(data, layout)
        self.reductions: list[Reduction] = [*self.expression.reductions.values()]
        self._observed: Reduced = {}
        self._given: RowCounts = each_row_once  # the counts of the data itself
        if data.is_weighted:
            if self.expression.lays_out_rows or any(e.pairs_samples for e in self.reductions):
                raise NotCompiled("it needs the drawn rows one by one")
            passes = Passes(self.expression, list(map(as_given, data.samples)))
            self._observed, self._given = passes(0, 1), passes.row_counts_from(0)
        self._estimate = self.expression.evaluate(self._observed, self._given)[..., 0]
        self.of_pairs = False  # it matches up the rows of separate samples
        has_lanes = False
        for reduction in self.reductions:
            has_lanes |= not reduction.is_size
            self.of_pairs |= reduction.pairs_samples
            self.has_quick_jackknife &= reduction.has_quick_jackknife
        # Of many rows, a slow jackknife drops random groups, and each data set needs its own.
        self.stackable = self.has_quick_jackknife or max(data.sizes) <= JACKKNIFE_GROUPS
        self.stackable &= has_lanes

    @property
    def estimate(self) -> Floats:
        return self._estimate

    @property
    def layout(self) -> Layout | None:
        return self._layout

    @property
    def traced(self) -> Traced:
        return Traced(self.expression, self._observed, self._given)

    @property
    def called(self) -> Called | None:
        return self._called

    def on(self, data: Data) -> "Compiled":
        return Compiled(self.express, data, self.called and self.called.on(data), self.layout)

    def drawing_from(self, source: Data) -> "Compiled":
        called = self.called and self.called.drawing_from(source)
        return Compiled(self.express, source, called, self.layout)

    def with_real_function(self, called: Called, layout: Layout | None) -> "Compiled":
        """Attach the evaluator of the user's function, and arrange the outputs by its labels."""
        if layout:
            return Compiled(self.express, self.data, called, layout)
        self._called = called
        return self

    def as_called(self, reason: str) -> Evaluator:
        if self.called is None:
            raise ValueError(f"The `statistic` cannot run under weights, since {reason}.")
        return replace(self.called, reason=reason, engine="python")

    def _of_sample(self, sample: int) -> list[Reduction]:
        return [each for each in self.reductions if each.sample == sample]

    def _task(
        self,
        reduce: Callable[[int, int], Reduced],
        cost: float,
        row_counts_from: Callable[[int], RowCounts],
        finish: Callable[[Reduced, int, int], Floats] | None = None,
        stacked: bool = False,
        real: Callable[[Evaluator], Task] | None = None,
        fused: Fused | None = None,
    ) -> Task:
        """`real` gives the real function's task for the same replicates, if it can have one."""
        redo = _Redo(partial(real, self.called)) if real and self.called else None

        def values(reduced: Reduced, start: int, stop: int) -> Floats:
            if fused and (found := fused(reduced, (*lanes, stop - start))) is not None:
                return found
            try:
                found = self.expression.evaluate(reduced, row_counts_from(start))
            except Hazard as hazard:
                if redo is None or self.data.lanes:
                    raise
                found = _across(hazard.values, stop - start).copy()
                for cell in np.flatnonzero(np.broadcast_to(hazard.cells, stop - start)):
                    found[..., cell] = redo(start + int(cell))
            return _across(found, stop - start)

        lanes = self.data.lanes or ()
        n_lanes = math.prod(lanes)
        cost += n_lanes * self.expression.cost
        # In a stack, a short range would be many short calls of the kernel.
        longest = max(1, _RANGE_VALUES // (n_lanes // lanes[-1] if stacked else n_lanes))
        if self.expression.size > _RANGE_VALUES / longest:
            fitting = _SHAPED_VALUES / self.expression.size / n_lanes
            tile = _core.TILE_REPLICATES  # a whole one is worth some more memory
            longest = int(fitting // tile * tile) or max(1, min(tile, int(tile * fitting)))
        return Task(
            lambda start, stop: (reduce(start, stop), start, stop),
            lambda prepared: (finish or values)(*prepared),
            cost,
            longest,
            min(whole_tiles(cost), longest),
        )

    def replicates(self, draws: Sequence[Draw]) -> Task:
        lanes = self.data.lanes or ()
        is_wide = math.prod(lanes) >= _MANY_LANES and max(self.data.sizes) <= SHORTCUT_ROWS
        if is_wide and lanes[-1] > 2 * _BLOCK_LANES and not draws[0].stack:
            return self._in_blocks_of_lanes(draws, lanes[-1])
        real = operator.methodcaller("replicates", draws)
        if draws[0].only_reorders:
            if self.of_pairs and self.expression.stages[1:]:
                raise NotCompiled("it compares rows with a statistic of the pairs")
            reordering = Reordering(self.expression, self._observed, draws)
            return self._task(reordering, reordering.cost, lambda start: each_row_once, real=real)
        if self.of_pairs:
            raise NotCompiled("it matches up rows of different samples")
        if self.expression.lays_out_rows and any(draw.sampler.real for draw in draws):
            raise NotCompiled("it needs the drawn rows one by one")
        passes = Passes(self.expression, draws)
        can_call = self.called and not passes.has_shortcut and all(map(_can_be_listed, draws))
        return self._task(
            *(passes, passes.cost, passes.row_counts_from),
            stacked=bool(draws[0].stack),
            real=real if can_call else None,
            fused=Fused.of(self.expression, passes.sizes(), lanes) if is_wide else None,
        )

    def _in_blocks_of_lanes(self, draws: Sequence[Draw], n_lanes: int) -> Task:
        """Each block's columns and steps stay in cache. All of them draw the same counts."""
        firsts = range(0, n_lanes, _BLOCK_LANES)
        blocks = (self.on(self.data.of_lanes(slice(i, i + _BLOCK_LANES))) for i in firsts)
        tasks, shape = [each.replicates(draws) for each in blocks], self.estimate.shape

        def finish(span: range) -> Floats:
            values = np.empty((*shape, len(span)))
            for first, task in zip(firsts, tasks, strict=True):
                values[..., first : first + _BLOCK_LANES, :] = task(span.start, span.stop)
            return values

        tile = _core.TILE_REPLICATES
        longest = min(_BLOCK_REPLICATES, _WIDE_VALUES // self.estimate.size) // tile * tile or tile
        return Task(range, finish, sum(each.cost for each in tasks), longest, longest)

    def _delta_method(self, draws: Sequence[Draw], smooth: set[int]) -> tuple[Gradient, Floats]:
        """The estimate's slopes in its sums, and its standard error."""
        with np.errstate(all="ignore"):
            trace = self.expression.trace(self._observed, each_row_once)
            slopes = gradient(self.expression, smooth, trace)
            terms = (unit_terms(self._of_sample(i), draw) for i, draw in enumerate(draws))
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
            passes = Passes(expression, draws, slopes)

        def finish(reduced: Reduced, start: int, stop: int) -> Floats:
            trace = expression.trace(reduced, passes.row_counts_from(start))
            values = _across(trace[expression.last], stop - start)
            with np.errstate(all="ignore"):
                slopes = gradient(expression, smooth, trace)
                parts = [
                    delta.variance(p, slopes, reduced, start, values.shape) for p in passes.plans
                ]
                return np.stack([values, np.sqrt(sum(parts, np.zeros(values.shape)))])

        cost = passes.cost + sum(10.0 * draw.n_units for draw in draws if not draw.exchangeable)
        task = self._task(passes, cost, passes.row_counts_from, finish, bool(draws[0].stack))
        return Studentized(task, error)

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        reductions, observed = self._of_sample(sample), self._observed
        # Sums are downdated, and ranks have formulas for a missing row, but not for other changes.
        is_slow = not self.has_quick_jackknife or (
            (draw.strata or draw.size is None) and not all(each.is_sum for each in reductions)
        )

        def real(called: Evaluator) -> Task:
            return called.jackknife(sample, draw, key if is_slow else None)[0]

        if is_slow:
            deletions = draw.deletions(key)
            # A later stage of another sample may use this one's values.
            draws: list[Draw | None] = [
                as_given(each) if self.expression.stages[1:] or self.data.is_weighted else None
                for each in self.data.samples
            ]
            draws[sample] = draw.leaving_out(deletions)
            passes = Passes(self.expression, draws)
            task = self._task(
                lambda *s: observed | passes(*s), passes.cost, passes.row_counts_from, real=real
            )
            return task, deletions

        deletions, fixed, without = draw.deletions(None), observed.copy(), {}
        for name, terms in unit_terms(reductions, draw).items():
            without[name] = draw.sums_without_each(terms)
            if deletions.stand_ins is not None:
                without[name] += terms[..., deletions.stand_ins]
        for each in reductions:
            if not each.is_sum:
                without[each.key] = each.leave_one_out(observed[each.key])
            elif each.is_size and draw.size and not draw.strata:
                fixed[each.key] = np.array([draw.n_rows - 1.0])

        def reduce(start: int, stop: int) -> Reduced:
            return fixed | {name: values[..., start:stop] for name, values in without.items()}

        def row_counts_from(start: int) -> RowCounts:
            def row_counts(of: int, cells: tuple[Indices, ...]) -> Array:
                if of != sample:
                    return self._given(of, cells)
                return draw.leaving_out(deletions).row_counts(start + cells[-1])

            return row_counts

        return self._task(reduce, 1.0, row_counts_from, real=real), deletions


class _Redo:
    """Single replicates by the real function, whose task is made when it is first needed."""

    def __init__(self, make: Callable[[], Task]) -> None:
        self.make = make
        self.task: Task | None = None

    def __call__(self, replicate: int) -> Floats:
        with _ONE_AT_A_TIME:
            self.task = self.task or self.make()
            return self.task(replicate, replicate + 1)[..., 0]


def _can_be_listed(draw: Draw) -> bool:
    return not draw.sampler.real and draw.sampler.n_draws <= 8 * draw.n_rows


def _across(values: Floats, n_replicates: int) -> Floats:
    """A statistic that no resample changes is a single column; repeat it."""
    if values.shape[-1] == n_replicates:
        return values
    return np.broadcast_to(values, (*values.shape[:-1], n_replicates))
