"""Lays out an expression's reductions as the kernel's reducers, and reads back their values.

A `Plan` holds one sample's reductions in one stage. A `Pass` runs the plans that share a sampler,
and `Passes` runs every pass of every stage. A cost is in rough nanoseconds for each replicate.
"""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence

import numpy as np

from fastboot import _core
from fastboot._evaluators.shortcuts import OrderStatistics, find_shortcuts
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Expression, Reduced, RowCounts, each_row_once
from fastboot._statistics.reductions import Reduction, as_kernel_input
from fastboot._typing import Array, Floats, Indices

# A sum is found by subtraction only if it is sure to be this proportion of the total, or for a sum
# of products, the square of this.
_LEAST_PROPORTION = 2.0**-8
_FEWEST_TERMS_TO_SUBTRACT = 256  # with fewer, checking that costs more than subtraction saves
_LARGEST_EXACT_INTEGER = 2**53  # in a float
_FEWEST_FIXED_POINT_UNITS = 256  # for sums in integers to be worth setting up

_TERM_COST = 0.02  # of adding one term to a sum
_TERM_OF_CELL_COST = 0.1  # the same, under crossed clusters
_REPLICATE_COST = 20.0  # of starting a replicate
_MOST_EXTRA_COST = 100  # of drawing the first units, which are slower than the rest
# Other reducers miss the cache, and cost once more for each so many rows, up to a limit.
_ROWS_IN_CACHE, _MOST_SLOWDOWN = 50_000, 10


def unit_terms(reductions: Sequence[Reduction], draw: Draw) -> Reduced:
    """What each unit adds to each of the sums among these reductions, with shape (*lanes, units).

    The number of rows counts as a sum only if it varies between resamples.
    """
    terms = {}
    for reduction in reductions:
        if reduction.is_sum and not (reduction.is_size and draw.size):
            terms[reduction.key] = draw.by_unit(reduction.terms())
    return terms


class Plan:
    """One sample's reductions in one stage, as the kernel's reducers.

    The sums come first. Their terms are views of one `matrix`, which has a row for each sum and
    lane, and a column for each unit.

    `differentiated` names the sums that the delta method uses. If the units are exchangeable, the
    products of each two of their terms are summed too, under the pair of their keys.
    """

    def __init__(
        self, reductions: Sequence[Reduction], draw: Draw, differentiated: Collection[Hashable] = ()
    ) -> None:
        if draw.row_weights is not None and not all(
            reduction.is_sum or reduction.takes_row_weights for reduction in reductions
        ):
            draw = draw.by_row()
        self.reductions = reductions
        self.draw = draw
        self.sampler = draw.sampler
        self.cost = 0.0

        self.terms = unit_terms(reductions, draw)
        self.differentiated: list[Hashable] = []
        if differentiated:
            self.differentiated = [key for key in self.terms if key in differentiated]
        if self.differentiated and draw.exchangeable:
            for a, b in itertools.combinations_with_replacement(self.differentiated, 2):
                self.terms[a, b] = np.multiply(self.terms[a], self.terms[b], dtype=np.float64)

        self.fixed_sizes: Reduced = {}  # that every resample shares
        self.non_sums: list[tuple[Reduction, list[_core.Reducer]]] = []  # a reducer for each lane
        n_units = draw.n_units
        for reduction in reductions:
            if reduction.is_size and draw.size:
                self.fixed_sizes[reduction.key] = np.array([draw.size], np.float64)
            elif not reduction.is_sum:
                taken = reduction if draw.row_of_unit is None else reduction.take(draw.row_of_unit)
                if draw.row_weights is not None:
                    taken = taken.with_row_weights(draw.row_weights)
                reducers = taken.reducers(n_units, draw.unit_of_row)
                self.non_sums.append((reduction, reducers))
                n_read = draw.n_rows if draw.row_of_unit is None else n_units
                slowdown = min(_MOST_SLOWDOWN, 1 + n_read / _ROWS_IN_CACHE)
                self.cost += reduction.row_cost * len(reducers) * n_read * slowdown

        # The draw may know a quicker way to plain sums, with another sampler and other terms.
        self.offsets: Reduced = {}  # which are then added to the kernel's sums
        self._make_reducer: Callable[[Floats], _core.Reducer] | None = None
        if self.terms and not self.non_sums and not self.differentiated:
            quicker = draw.quick_sums(list(self.terms.values()))
            if quicker is not None:
                self.sampler, self._make_reducer = quicker.sampler, quicker.make_reducer
                self.offsets = dict(zip(self.terms, quicker.bases, strict=False))
                self.terms = dict(zip(self.terms, quicker.columns, strict=True))
        self.n_summed_units = self._move_terms_to_matrix()
        if self._make_reducer:
            self.cost += _TERM_OF_CELL_COST * self.matrix.size
        else:
            self.cost += _TERM_COST * len(self.matrix) * min(n_units, self.sampler.n_units)

    def _move_terms_to_matrix(self) -> int:
        """Copy the terms into one `matrix`, and keep views of it. Returns how many units to sum."""
        height = n_units = 0
        for terms in self.terms.values():
            n_units = terms.shape[-1]
            height += terms.size // n_units
        self.matrix = _core.zero_columns(height, n_units)
        start = 0
        for key, terms in self.terms.items():
            stop = start + terms.size // n_units
            view = self.matrix[start:stop, :n_units].reshape(terms.shape)
            view[...] = terms
            self.terms[key] = view
            start = stop
        return min(n_units, self.sampler.n_units)

    def reducers(self, data_set: int = 0, n_data_sets: int = 1) -> list[_core.Reducer]:
        """The reducers of one data set, with those of the sums first.

        In a stack of k data sets, number i owns the lanes i, i + k, i + 2k and so on.
        """
        lanes = slice(data_set, None, n_data_sets)
        reducers: list[_core.Reducer] = []
        if self.terms:
            reducers += self._sum_reducers(self.matrix[lanes])
        for _, reducer_of_lane in self.non_sums:
            reducers += reducer_of_lane[lanes]
        return reducers

    def _sum_reducers(self, matrix: Floats) -> list[_core.Reducer]:
        """Reducers that sum each row of a matrix of terms.

        A few long rows are summed in fixed point, if that is as accurate.
        """
        if self._make_reducer:
            return [self._make_reducer(matrix)]
        n_units = self.n_summed_units
        is_long = n_units >= _FEWEST_FIXED_POINT_UNITS
        if (
            is_long
            and len(matrix) <= _core.MOST_FIXED_POINT_COLUMNS
            and self.draw.has_mean_count_one
        ):
            reducers = [_core.FixedPointSum(terms[:n_units]) for terms in matrix]
            if all(reducer.is_accurate for reducer in reducers):
                return [*reducers]
        return [_core.Sums(matrix, n_units)]

    def take_outputs(self, outputs: Floats, reduced: Reduced) -> Floats:
        """Put this plan's values into `reduced`, and return the outputs that remain.

        The kernel's `outputs` have shape (outputs, replicates), and begin with this plan's.
        """
        reduced |= self.fixed_sizes
        start = 0
        for key, terms in self.terms.items():
            lanes = terms.shape[:-1]
            stop = start + math.prod(lanes)
            reduced[key] = outputs[start:stop].reshape(*lanes, -1)
            start = stop
        for key, offset in self.offsets.items():
            reduced[key] += offset
        for reduction, reducers in self.non_sums:
            stop = start + len(reducers) * reducers[0].n_outputs
            reduced[reduction.key] = reduction.shaped(outputs[start:stop])
            start = stop
        return outputs[start:]


def _follows_by_subtraction(plan: Plan, other: Plan) -> bool:
    """Whether a plan's sums can be found as the totals less the other's, and keep enough digits.

    This is for a permutation of two groups, in which one gets the rows that the other does not.
    """
    if not plan.draw.gets_remaining_rows or plan.non_sums or other.non_sums or not plan.terms:
        return False
    if plan.matrix.size < _FEWEST_TERMS_TO_SUBTRACT:
        return False
    if not np.array_equal(plan.matrix, other.matrix):
        return False
    magnitudes, group_size = np.abs(plan.matrix[:, : plan.draw.n_units]), plan.draw.size or 1
    totals = magnitudes.sum(axis=1)
    least_possible = np.partition(magnitudes, group_size - 1)[:, :group_size].sum(axis=1)
    is_exact = (magnitudes == np.rint(magnitudes)).all(axis=1) & (totals < _LARGEST_EXACT_INTEGER)
    least_proportions = []
    for reduction in plan.reductions:
        if reduction.key in plan.terms:
            lanes, power = plan.terms[reduction.key].shape[:-1], min(len(reduction.arrays()), 2)
            least_proportions.append(np.full(lanes, _LEAST_PROPORTION**power).ravel())
    return bool(np.all(is_exact | (least_possible >= np.concatenate(least_proportions) * totals)))


class Pass:
    """One pass of a sampler over a range of replicates, for the plans of the samples it serves."""

    def __init__(self, plans: list[Plan]) -> None:
        first = plans[0]
        self.plans = plans  # those that the kernel runs
        self.subtracted: Plan | None = None  # its sums are the `totals` less those of the other
        if len(plans) == 2:
            for plan, other in (plans, plans[::-1]):
                if _follows_by_subtraction(plan, other):
                    self.plans, self.subtracted = [other], plan
                    self.totals = plan.matrix.sum(axis=1)

        # For each data set of a stack, or for the only one: the first arguments of `_core.reduce`.
        self.kernel_calls: list[tuple[_core.Sampler, list[_core.Reducer], list[int]]] = []
        samplers = first.draw.stack or [first.sampler]
        for data_set, sampler in enumerate(samplers):
            reducers, first_units = [], []
            for plan in self.plans:
                plan_reducers = plan.reducers(data_set, len(samplers))
                reducers += plan_reducers
                first_units += [plan.draw.first_unit] * len(plan_reducers)
            self.kernel_calls.append((sampler, reducers, first_units))
        if first.draw.stack:
            self.lane_order = _lane_order(first, len(samplers))

        n_units = first.sampler.n_units
        extra_cost = min(_MOST_EXTRA_COST, n_units / 2)
        self.cost = len(samplers) * (_REPLICATE_COST + n_units * first.sampler.cost + extra_cost)
        self.has_inputs = False  # some reduction takes values from an earlier stage
        for plan in self.plans:
            self.cost += plan.cost
            for reduction, _ in plan.non_sums:
                self.has_inputs |= bool(reduction.arguments)

    def _inputs(self, n_replicates: int, reduced: Reduced, row_counts: RowCounts) -> list[Floats]:
        """The values that its reductions take from earlier stages, each as (lanes, replicates)."""
        inputs = []
        for plan in self.plans:
            for reduction, _ in plan.non_sums:
                for value in reduction.inputs(reduced, row_counts):
                    inputs.append(as_kernel_input(value, reduction.lanes, n_replicates))
        return inputs

    def __call__(self, start: int, stop: int, reduced: Reduced, row_counts: RowCounts) -> None:
        """Add the reductions of replicates [start, stop) to `reduced`, after earlier stages'."""
        inputs = self._inputs(stop - start, reduced, row_counts) if self.has_inputs else []
        n_data_sets, outputs_by_data_set = len(self.kernel_calls), []
        for data_set, (sampler, reducers, first_units) in enumerate(self.kernel_calls):
            data_set_inputs = None
            if inputs:
                data_set_inputs = np.concatenate([value[data_set::n_data_sets] for value in inputs])
            outputs_by_data_set.append(
                _core.reduce(sampler, reducers, first_units, start, stop, data_set_inputs)
            )
        if n_data_sets > 1:
            outputs = np.concatenate(outputs_by_data_set)[self.lane_order]
        else:
            outputs = outputs_by_data_set[0]
        if self.subtracted:
            self.subtracted.take_outputs(_core.remainders(self.totals, outputs), reduced)
        for plan in self.plans:
            outputs = plan.take_outputs(outputs, reduced)


def _lane_order(plan: Plan, n_data_sets: int) -> Indices:
    """The indices that put a stack's outputs back in the order of the lanes.

    The kernel returns all the outputs of one data set, and then those of the next.
    """
    n_outputs = [1] * len(plan.matrix)  # of each lane of each reduction
    for _, reducers in plan.non_sums:
        n_outputs += [reducer.n_outputs for reducer in reducers]
    data_set_of_output = np.repeat(np.arange(len(n_outputs)) % n_data_sets, n_outputs)
    return np.argsort(np.argsort(data_set_of_output, kind="stable"))


class Passes:
    """Computes every reduction of an expression, stage by stage.

    Streams repeat, so a later stage draws the very counts that the earlier ones saw. A sample whose
    draw is None is skipped. `differentiated` is as in `Plan`.
    """

    def __init__(
        self,
        expression: Expression,
        draws: Sequence[Draw | None],
        differentiated: Collection[Hashable] = (),
    ) -> None:
        self.draws = list(draws)
        self.plans: list[Plan] = []
        self.steps: list[Pass | OrderStatistics] = []

        self.count_nodes: list[Reduction] = []  # their values are the counts themselves
        allows_shortcut = len(expression.stages) == 1
        for reduction in expression.stages[0]:
            if reduction.is_counts:
                allows_shortcut = False
                if draws[reduction.sample] is not None:
                    self.count_nodes.append(reduction)

        shortcuts = {}
        if allows_shortcut:
            shortcuts = find_shortcuts(expression, draws, bool(differentiated))
        # With a shortcut, a replicate has no resample whose rows could be given to a function.
        self.has_shortcut = bool(shortcuts)

        for stage in expression.stages:
            plans_by_sampler: dict[_core.Sampler, list[Plan]] = {}
            for sample, draw in enumerate(draws):
                reductions = [
                    node for node in stage if node.sample == sample and not node.is_counts
                ]
                if draw is None or not reductions:
                    continue
                shortcut = shortcuts.get(sample)
                if isinstance(shortcut, OrderStatistics):
                    self.steps.append(shortcut)
                    continue
                if shortcut is not None:
                    draw = self.draws[sample] = shortcut
                plan = Plan(reductions, draw, differentiated)
                self.plans.append(plan)
                plans_by_sampler.setdefault(plan.draw.sampler, []).append(plan)
            self.steps += map(Pass, plans_by_sampler.values())
        self.cost = sum([step.cost for step in self.steps])

    def __call__(self, start: int, stop: int) -> Reduced:
        """Return the value of each reduction in replicates [start, stop)."""
        reduced: Reduced = {}
        row_counts = self.row_counts_from(start)
        for node in self.count_nodes:
            reduced[node.key] = row_counts(node.sample, (np.arange(stop - start),))
        for step in self.steps:
            step(start, stop, reduced, row_counts)
        return reduced

    def fixed_sizes(self) -> Reduced:
        """The sizes of the samples whose resamples all have the same number of rows."""
        return {key: size for plan in self.plans for key, size in plan.fixed_sizes.items()}

    def row_counts_from(self, start: int) -> RowCounts:
        """A function that gives the rows' counts, for a range that begins at replicate `start`."""

        def row_counts(sample: int, cells: tuple[Indices, ...]) -> Array:
            draw = self.draws[sample]
            if draw is None:
                return each_row_once(sample, cells)
            return draw.row_counts(draw.replicate_numbers(start, cells))

        return row_counts
