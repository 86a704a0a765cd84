"""Runs a compiled statistic: its reductions in the kernel, and then the finish that combines them.

The finish runs in NumPy, across a range of replicates. A replicate that meets a hazard is given to
the real function instead.
"""

import contextlib
import copy
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastboot import _core
from fastboot._callables.outputs import Layout
from fastboot._data.distinct import DistinctRows
from fastboot._data.samples import Data
from fastboot._evaluators import delta
from fastboot._evaluators.base import Evaluator, Studentized, Traced
from fastboot._evaluators.called import Called
from fastboot._evaluators.fused import Fused
from fastboot._evaluators.passes import Passes, unit_terms
from fastboot._evaluators.reordering import Reordering
from fastboot._evaluators.tables import FrequencyTable, as_table
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import Task, run_serially, tile_multiple
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Deletions, Grouping
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw, as_given
from fastboot._schemes.frequencies import table_draws
from fastboot._statistics.expression import (
    Expression,
    Hazard,
    NotCompiled,
    Reduced,
    RowCounts,
    each_row_once,
)
from fastboot._statistics.gradient import Gradient, differentiable_nodes, gradient
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices, Key

# Values that a range holds for each node of the expression, so that the finish stays in cache.
_RANGE_VALUES = 1 << 15
_LARGE_NODE_VALUES = 1 << 17  # that limit, for a node that has many values for each replicate
_MANY_LANES = 16  # from here, the finish may cost more than the reductions
# Very many lanes run in blocks. A range then has at most so many replicates, and values in all.
_BLOCK_LANES = 1024
_BLOCK_REPLICATES, _BLOCK_VALUES = 64, 1 << 22
_MOST_DRAWS_PER_ROW = 8  # a larger resample is not written out for the real function
# Rough nanoseconds for one unit's effect in the delta method, and for a value of a quick jackknife.
_EFFECT_COST, _QUICK_JACKKNIFE_COST = 10.0, 1.0

_REAL_FUNCTION_LOCK = threading.RLock()  # the kernel's threads take turns at the real function

# Each of these is for the replicates [start, stop).
_Reduce = Callable[[int, int], Reduced]
_Finish = Callable[[Reduced, int, int], Floats]
# Given the real function's evaluator, it makes the task for the same replicates.
_RealTask = Callable[[Called], Task]

_NEEDS_WHOLE_ROWS = "it sorts or ranks the rows, or mixes them with a statistic, under weights"


class Compiled(Evaluator):
    """Evaluates a statistic in the kernel, from its expression."""

    def __init__(
        self,
        express: Callable[[Data, Layout | None], Expression],
        data: Data,
        called: Called | None = None,
        layout: Layout | None = None,
        expression: Expression | None = None,
    ) -> None:
        """Build the expression, and evaluate it on the data. Raises `NotCompiled` if that fails.

        `express` gives the statistic's expression on any such data, with its outputs arranged by
        the `layout`. `called` is the real function's evaluator, for replicates that meet a hazard.
        The `expression` may be given, if it is known already.
        """
        self.express = express
        self.data = data
        self._called = called
        self._layout = layout
        self.expression = expression or express(data, layout)
        self.reductions: list[Reduction] = list(self.expression.reductions.values())

        self.pairs_samples = False  # it matches up the rows of separate samples
        reads_values = False  # and not only the samples' sizes
        for reduction in self.reductions:
            self.pairs_samples |= reduction.pairs_samples
            self.has_quick_jackknife &= reduction.has_quick_jackknife
            reads_values |= not reduction.is_size
        # With many rows, a slow jackknife drops random groups, and each data set needs its own.
        can_share_jackknife = self.has_quick_jackknife or max(data.sizes) <= JACKKNIFE_GROUPS
        self.stackable = reads_values and can_share_jackknife
        self.groups = self.expression.groups

        # The reductions and the rows' counts in the data as given. `evaluate` fills in the former.
        self._observed: Reduced = {}
        self._observed_counts: RowCounts = each_row_once
        if data.is_weighted:
            if self.pairs_samples:
                raise NotCompiled("it matches up rows of different samples")
            if self.expression.lays_out_rows:
                raise NotCompiled(_NEEDS_WHOLE_ROWS)
            passes = Passes(self.expression, list(map(as_given, data.samples)))
            self._observed, self._observed_counts = passes(0, 1), passes.row_counts_from(0)
        self._estimate = self.expression.evaluate(self._observed, self._observed_counts)[..., 0]
        self._real_estimate: Floats | None = None  # see `with_real_estimate`

    @property
    def estimate(self) -> Floats:
        return self._estimate if self._real_estimate is None else self._real_estimate

    @property
    def layout(self) -> Layout | None:
        return self._layout

    @property
    def traced(self) -> Traced:
        return Traced(self.expression, self._observed, self._observed_counts)

    @property
    def called(self) -> Called | None:
        return self._called

    def on(self, data: Data) -> "Compiled":
        called = None if self._called is None else self._called.on(data)
        evaluator = Compiled(self.express, data, called, self._layout)
        evaluator.has_users_columns = self.has_users_columns
        return evaluator

    def drawing_from(self, source: Data) -> "Compiled":
        called = None if self._called is None else self._called.drawing_from(source)
        return Compiled(self.express, source, called, self._layout)

    def with_real_function(self, called: Called | None, layout: Layout | None) -> "Compiled":
        """Attach the evaluator of the user's function, and arrange the outputs by its labels.

        Without a layout, this evaluator itself is changed and returned.
        """
        if layout:
            arrange = self.expression.arrange
            return Compiled(self.express, self.data, called, layout, arrange and arrange(layout))
        self.expression.arrange = None  # which frees the trace
        self._called = called
        return self

    def with_real_estimate(self, real_estimate: Floats | None) -> "Compiled":
        """Make the real function's value the estimate, for a fit that stops short of its optimum.

        This evaluator itself is changed and returned.
        """
        self._real_estimate = real_estimate
        return self

    def detached(self) -> "Compiled":
        return self.on(self.data.copy()).with_real_estimate(self._real_estimate)

    def as_called(self, reason: str) -> Evaluator:
        if self._called is None:
            raise ValueError(f"The `statistic` cannot run under weights, since {reason}.")
        return replace(self._called, reason=reason, engine="python")

    def replicates(self, draws: Sequence[Draw]) -> Task:
        lanes, is_stack = self.data.lanes or (), bool(draws[0].stack)
        is_wide = math.prod(lanes) >= _MANY_LANES and max(self.data.sizes) <= SHORTCUT_ROWS
        if is_wide and lanes[-1] > 2 * _BLOCK_LANES and not is_stack:
            return self._replicates_in_blocks(draws, lanes[-1])

        if all(map(_is_plain_bootstrap, draws)) and self._on_table:
            on_table, table = self._on_table
            return on_table.replicates(list(map(_over_kinds, draws, table.kinds)))

        def real_task(called: Called) -> Task:
            if draws[0].only_reorders and reordering.tables:
                return called.on_rows(reordering.tables.rows)
            return called.replicates(draws)

        if draws[0].only_reorders:
            if self.pairs_samples and len(self.expression.stages) > 1:
                raise NotCompiled("it compares rows with a statistic of the pairs")
            reordering = Reordering(self.expression, self._observed, draws)
            finish = self._finish(lambda start: each_row_once, real_task)
            return self._task(reordering, finish, reordering.cost)
        if self.pairs_samples:
            raise NotCompiled("it matches up rows of different samples")
        if self.expression.lays_out_rows and any(draw.sampler.real for draw in draws):
            raise NotCompiled(_NEEDS_WHOLE_ROWS)

        passes = Passes(self.expression, draws)
        can_call = self._called and not passes.has_shortcut and all(map(self._can_list_rows, draws))
        finish = self._finish(
            passes.row_counts_from,
            real_task=real_task if can_call else None,
            fused=Fused.of(self.expression, passes.fixed_sizes(), lanes) if is_wide else None,
        )
        return self._task(passes, finish, passes.cost, is_stack)

    @cached_property
    def _on_table(self) -> "tuple[Compiled, FrequencyTable] | None":
        """The statistic on a table of the distinct rows, if it has no other shortcut."""
        expression = self.expression
        reads_counts = any(reduction.is_counts for reduction in self.reductions)
        if not (reads_counts or len(expression.stages) > 1) or expression.has_iterative_fit:
            return None
        table = None if expression.lays_out_rows else as_table(self.data)
        if table is None:
            return None
        called = self._called and self._called.drawing_from(table.data.unweighted())
        try:
            on_table = Compiled(self.express, table.data, called, self._layout)
        except NotCompiled:
            return None
        if not np.allclose(on_table.estimate, self.estimate, rtol=1e-9, atol=0):
            return None  # the function treats a frequency differently from repeated rows
        return on_table, table

    def _can_list_rows(self, draw: Draw) -> bool:
        """Whether a resample can be written out: its counts are whole, and not too large."""
        assert self._called is not None
        n_rows = max(draw.n_rows, *self._called.observed.data.sizes)
        return not draw.sampler.real and draw.sampler.n_draws <= _MOST_DRAWS_PER_ROW * n_rows

    def _replicates_in_blocks(self, draws: Sequence[Draw], n_lanes: int) -> Task:
        """A task that takes the last axis of lanes in blocks, so that each stays in cache.

        All the blocks draw the same counts.
        """
        blocks = [slice(first, first + _BLOCK_LANES) for first in range(0, n_lanes, _BLOCK_LANES)]
        tasks = [self.on(self.data.select_lanes(block)).replicates(draws) for block in blocks]
        shape = self.estimate.shape

        def finish(span: range) -> Floats:
            values = np.empty((*shape, len(span)))
            for block, task in zip(blocks, tasks, strict=True):
                values[..., block, :] = task(span.start, span.stop)
            return values

        tile = _core.TILE_REPLICATES
        n_fitting = min(_BLOCK_REPLICATES, _BLOCK_VALUES // self.estimate.size)
        length = max(1, n_fitting // tile) * tile
        cost = sum(task.cost for task in tasks)
        return Task(prepare=range, finish=finish, cost=cost, longest=length, multiple=length)

    def standard_error(self, draws: Sequence[Draw]) -> Floats:
        smooth = differentiable_nodes(self.expression)
        if smooth is None:
            return super().standard_error(draws)
        _, se = self._delta_method(draws, smooth)
        return se

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """A task for the replicates and their standard errors.

        Those come from the delta method if the statistic is a smooth function of sums, and
        otherwise from an inner bootstrap.
        """
        expression, smooth = self.expression, differentiable_nodes(self.expression)
        if smooth is None:
            return super().studentized(draws, key)
        observed_derivatives, observed_se = self._delta_method(draws, smooth)
        with np.errstate(all="ignore"):
            passes = Passes(expression, draws, differentiated=observed_derivatives.keys())

        def finish(reduced: Reduced, start: int, stop: int) -> Floats:
            node_values = expression.node_values(reduced, passes.row_counts_from(start))
            values = _for_each_replicate(node_values[expression.last], stop - start)
            shape = values.shape
            with np.errstate(all="ignore"):
                derivatives = gradient(expression, smooth, node_values)
                variance = np.zeros(shape)
                for plan in passes.plans:
                    variance += delta.replicate_variances(plan, derivatives, reduced, start, shape)
                return np.stack([values, np.sqrt(variance)])

        effects_cost = sum(_EFFECT_COST * draw.n_units for draw in draws if not draw.exchangeable)
        task = self._task(passes, finish, passes.cost + effects_cost, is_stack=bool(draws[0].stack))
        return Studentized(task, observed_se)

    def _delta_method(self, draws: Sequence[Draw], smooth: set[int]) -> tuple[Gradient, Floats]:
        """Return the estimate's derivative in each of its sums, and its standard error.

        `smooth` has the places of the nodes to differentiate.
        """
        with np.errstate(all="ignore"):
            node_values = self.expression.node_values(self._observed, each_row_once)
            derivatives = gradient(self.expression, smooth, node_values)
            variance = np.zeros(self.estimate.shape)
            for sample, draw in enumerate(draws):
                terms = unit_terms(self._reductions_of(sample), draw)
                variance = variance + delta.observed_variance(terms, derivatives, draw)
            return derivatives, np.sqrt(variance)

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        reductions = self._reductions_of(sample)
        # Sums can be downdated for any unit. Ranks have formulas only for a single missing row.
        drops_one_row = not draw.strata and draw.size is not None
        if self.has_quick_jackknife and (
            drops_one_row or all(reduction.is_sum for reduction in reductions)
        ):
            return self._jackknife_by_formula(sample, draw, reductions)
        if _is_plain_bootstrap(draw) and self._on_table:
            with contextlib.suppress(NotCompiled):  # a hazard, which needs the real function
                return self._jackknife_by_kind(sample, draw, *self._on_table)
        return self._jackknife_in_kernel(sample, draw, grouping)

    def _jackknife_by_kind(
        self, sample: int, draw: Draw, on_table: "Compiled", table: FrequencyTable
    ) -> tuple[Task, Deletions]:
        """A jackknife that leaves out one row of each kind, and gives its value to all of them."""
        _, table_jackknives = table_draws(table.data.samples, FIXED_KEY)
        alone = copy.copy(on_table).with_real_function(None, None)
        task, deletions = alone.jackknife(sample, table_jackknives[sample])
        by_kind, kinds = run_serially(task, 0, deletions.n_values), table.kinds[sample].kind_of_row
        look_up = Task(
            prepare=lambda start, stop: kinds[start:stop],
            finish=lambda kinds_in_range: by_kind[..., kinds_in_range],
            cost=_QUICK_JACKKNIFE_COST * self.estimate.size,
            longest=len(kinds),
        )
        return look_up, draw.deletions(None)

    def _jackknife_by_formula(
        self, sample: int, draw: Draw, reductions: Sequence[Reduction]
    ) -> tuple[Task, Deletions]:
        """A jackknife whose values of the sample's `reductions` follow from the observed ones."""
        deletions = draw.deletions(None)
        fixed = self._observed.copy()  # the reductions that are the same in every jackknife sample
        varying: Reduced = {}  # the others, with a last axis for the unit that is left out
        for key, terms in unit_terms(reductions, draw).items():
            varying[key] = draw.leave_one_out_sums(terms)
            if deletions.stand_ins is not None:
                varying[key] += terms[..., deletions.stand_ins]
        for reduction in reductions:
            if not reduction.is_sum:
                varying[reduction.key] = reduction.leave_one_out(self._observed[reduction.key])
            elif reduction.is_size and draw.size and not draw.strata:
                fixed[reduction.key] = np.array([draw.n_rows - 1.0])

        def reduce(start: int, stop: int) -> Reduced:
            return fixed | {key: values[..., start:stop] for key, values in varying.items()}

        def row_counts_from(start: int) -> RowCounts:
            def row_counts(wanted_sample: int, cells: tuple[Indices, ...]) -> Array:
                if wanted_sample != sample:
                    return self._observed_counts(wanted_sample, cells)
                return draw.leaving_out(deletions).row_counts(start + cells[-1])

            return row_counts

        finish = self._finish(row_counts_from, lambda called: called.jackknife(sample, draw)[0])
        return self._task(reduce, finish, _QUICK_JACKKNIFE_COST), deletions

    def _jackknife_in_kernel(
        self, sample: int, draw: Draw, grouping: Grouping | None
    ) -> tuple[Task, Deletions]:
        """A jackknife that reduces each jackknife sample anew, as if it were a resample."""
        deletions = draw.deletions(grouping)
        # The other samples keep their observed reductions, unless they have weights, or a later
        # stage of theirs may use this sample's values.
        draws: list[Draw | None] = [None] * len(self.data.samples)
        if len(self.expression.stages) > 1 or self.data.is_weighted:
            draws = list(map(as_given, self.data.samples))
        draws[sample] = draw.leaving_out(deletions)
        passes, observed = Passes(self.expression, draws), self._observed

        def reduce(start: int, stop: int) -> Reduced:
            return observed | passes(start, stop)

        def real_task(called: Called) -> Task:
            return called.jackknife(sample, draw, grouping)[0]

        finish = self._finish(passes.row_counts_from, real_task)
        if self._real_estimate is None:
            return self._task(reduce, finish, passes.cost), deletions

        # One unit may move the estimate less than the library's tolerance does.
        with np.errstate(all="ignore"):
            shortfall = np.nan_to_num(self._real_estimate - self._estimate)[..., None]

        def finish_about_real_estimate(reduced: Reduced, start: int, stop: int) -> Floats:
            return finish(reduced, start, stop) + shortfall

        return self._task(reduce, finish_about_real_estimate, passes.cost), deletions

    def _reductions_of(self, sample: int) -> list[Reduction]:
        return [reduction for reduction in self.reductions if reduction.sample == sample]

    def _finish(
        self,
        row_counts_from: Callable[[int], RowCounts],
        real_task: _RealTask | None,
        fused: Fused | None = None,
    ) -> _Finish:
        """Make the function that turns a range's reductions into the statistic's values.

        A replicate that meets a hazard is computed by the `real_task`. Without one, or with lanes,
        the `Hazard` is raised, except that a replicate of an iterative fit is then undefined. A
        `fused` program is tried before NumPy.
        """
        lanes = self.data.lanes or ()
        real_function = None
        if real_task and self._called and not lanes:
            real_function = _RealFunction(real_task, self._called)

        def finish(reduced: Reduced, start: int, stop: int) -> Floats:
            n_replicates = stop - start
            values = fused(reduced, (*lanes, n_replicates)) if fused else None
            if values is not None:
                return values
            try:
                values = self.expression.evaluate(reduced, row_counts_from(start))
            except Hazard as hazard:
                if real_function is None and not self.expression.has_iterative_fit:
                    raise
                values = _for_each_replicate(hazard.values, n_replicates).copy()
                for i in np.flatnonzero(np.broadcast_to(hazard.cells, n_replicates)):
                    values[..., i] = (
                        real_function.replicate(start + int(i)) if real_function else np.nan
                    )
            return _for_each_replicate(values, n_replicates)

        return finish

    def _task(
        self, reduce: _Reduce, finish: _Finish, reducing_cost: float, is_stack: bool = False
    ) -> Task:
        """A task that reduces and then finishes, in ranges whose values stay in cache."""
        lanes, expression = self.data.lanes or (), self.expression
        n_lanes = math.prod(lanes)
        cost = reducing_cost + n_lanes * expression.cost
        # In a stack, a short range would be many short calls of the kernel.
        lanes_of_data_set = n_lanes // lanes[-1] if is_stack else n_lanes
        longest = max(1, _RANGE_VALUES // lanes_of_data_set)
        if expression.size > _RANGE_VALUES / longest:
            longest = _range_length(n_fitting=_LARGE_NODE_VALUES / expression.size / n_lanes)
        return Task(
            prepare=lambda start, stop: (reduce(start, stop), start, stop),
            finish=lambda prepared: finish(*prepared),
            cost=cost,
            longest=longest,
            multiple=min(tile_multiple(cost), longest),
        )


class _RealFunction:
    """Computes single replicates with the user's function. Its task is made when first needed."""

    def __init__(self, make_task: _RealTask, called: Called) -> None:
        self.make_task = make_task
        self.called = called
        self.task: Task | None = None

    def replicate(self, number: int) -> Floats:
        with _REAL_FUNCTION_LOCK:
            if self.task is None:
                self.task = self.make_task(self.called)
            return self.task(number, number + 1)[..., 0]


def _range_length(n_fitting: float) -> int:
    """The most replicates in a range, given that `n_fitting` of them stay in cache.

    It is a number of whole tiles if it can be, since a whole one is worth some more memory.
    """
    tile = _core.TILE_REPLICATES
    if n_fitting >= tile:
        return int(n_fitting // tile * tile)
    return max(1, min(tile, int(tile * n_fitting)))


def _is_plain_bootstrap(draw: Draw) -> bool:
    """Whether it is the ordinary bootstrap of a large sample, and may take a shortcut."""
    is_large = draw.shortcuts and draw.n_rows > SHORTCUT_ROWS
    return is_large and draw.has_mean_count_one and not draw.strata


def _over_kinds(draw: Draw, kinds: DistinctRows) -> Draw:
    """The same bootstrap, as a draw of the table's rows."""
    assert isinstance(draw.sampler, _core.Multinomial)
    n_kinds = len(kinds.first_rows)
    return Draw(draw.sampler.over(kinds.multiplicities, [n_kinds]), n_kinds, draw.size)


def _for_each_replicate(values: Floats, n_replicates: int) -> Floats:
    """Broadcast the last axis to the replicates. It has length 1 if no resample changes a value."""
    if values.shape[-1] == n_replicates:
        return values
    return np.broadcast_to(values, (*values.shape[:-1], n_replicates))
