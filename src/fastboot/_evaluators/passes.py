"""An expression's reductions, laid out as the kernel's reducers and read back from them."""

import itertools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._evaluators.shortcuts import OrderStatistics, shortened
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Expression, Reduced, RowCounts, each_row_once
from fastboot._statistics.reductions import FIXED_SAMPLE, Reduction, in_lines
from fastboot._typing import Floats

# A sum is found by subtraction only if it is this share of the total (squared, for products).
_LEAST_SHARE = 2.0**-8
_FEWEST_FOLLOWING = 256  # terms; with fewer, finding that out costs more than it saves
_FEWEST_FIXED_POINT_UNITS = 256


def unit_terms(reductions: Sequence[Reduction], draw: Draw) -> Reduced:
    """What each unit adds to each sum, with shape (*lanes, units). A size that varies is a sum."""
    terms = {}
    for each in reductions:
        if each.is_sum and not (each.is_size and draw.size):
            terms[each.key] = draw.by_unit(each.terms())
    return terms


class Plan:
    """One sample's reductions in one stage, as the kernel's reducers.

    All sums share the first reducer, whose `matrix` has a line for each sum and lane.
    `crossed` names sums whose products are summed too, under the key of each pair.
    """

    def __init__(
        self, reductions: Sequence[Reduction], draw: Draw, crossed: Collection[Hashable] = ()
    ) -> None:
        if draw.row_weights is not None and not all(each.is_sum for each in reductions):
            draw = draw.by_row()
        self.draw, self.sampler, self.terms = draw, draw.sampler, unit_terms(reductions, draw)
        self.reductions = reductions
        self.fixed: Reduced = {}  # sizes that every resample shares
        self.bases: Reduced = {}  # added to the kernel's sums
        self.crossed = [key for key in self.terms if key in crossed] if crossed else []
        paired = self.crossed if self.crossed and draw.exchangeable else ()
        for a, b in itertools.combinations_with_replacement(paired, 2):
            self.terms[a, b] = np.multiply(self.terms[a], self.terms[b], dtype=np.float64)
        self.others: list[tuple[Reduction, list[_core.Reducer]]] = []
        self.cost, n_units = 0.0, draw.n_units
        for each in reductions:
            if each.is_size and draw.size:
                self.fixed[each.key] = np.array([draw.size], np.float64)
            elif not each.is_sum:
                chosen = each if draw.row_of_unit is None else each.take(draw.row_of_unit)
                self.others.append((each, reducers := chosen.reducers(n_units, draw.unit_of_row)))
                cache_misses = min(10, 1 + draw.n_rows / 50_000)
                self.cost += each.row_cost * len(reducers) * draw.n_rows * cache_misses
        if not self.others and not self.crossed and (summed := draw.summed([*self.terms.values()])):
            self.sampler = summed.sampler
            self.bases = dict(zip(self.terms, summed.bases, strict=False))
            self.terms = dict(zip(self.terms, summed.columns, strict=True))
        self.n_summed = self._lay_out_terms()
        self.cost += 0.02 * len(self.matrix) * min(n_units, self.sampler.n_units)

    def _lay_out_terms(self) -> int:
        """Move the terms into one matrix, keep views of it, and say how many units it covers."""
        n_lines = n_units = 0
        for terms in self.terms.values():
            n_units = terms.shape[-1]
            n_lines += terms.size // n_units
        self.matrix, line = _core.zero_columns(n_lines, n_units), 0
        for key, terms in self.terms.items():
            height = terms.size // n_units
            own = self.terms[key] = self.matrix[line : line + height, :n_units].reshape(terms.shape)
            own[...] = terms
            line += height
        return min(n_units, self.sampler.n_units)

    def reducers(self, data_set: int = 0, n_data_sets: int = 1) -> list[_core.Reducer]:
        """In a stack of k data sets, number i owns the lanes i, i + k, i + 2k and so on."""
        own = slice(data_set, None, n_data_sets)
        reducers: list[_core.Reducer] = []
        if self.terms:
            reducers += self._summing(self.matrix[own])
        for _, of_lanes in self.others:
            reducers += of_lanes[own]
        return reducers

    def _summing(self, lines: Floats) -> list[_core.Reducer]:
        is_long = self.n_summed >= _FEWEST_FIXED_POINT_UNITS
        if is_long and len(lines) <= _core.MOST_FIXED_POINT_COLUMNS and self.draw.draws_each_once:
            sums = [_core.FixedPointSum(line[: self.n_summed]) for line in lines]
            if all(each.is_accurate for each in sums):
                return [*sums]
        return [_core.Sums(lines, self.n_summed)]

    def read(self, outputs: Floats, reduced: Reduced) -> Floats:
        """Put its own outputs, which are the first, into `reduced`, and return the others."""
        reduced |= self.fixed
        line = 0
        for key, terms in self.terms.items():
            height = math.prod(terms.shape[:-1])
            reduced[key] = outputs[line : line + height].reshape(*terms.shape[:-1], -1)
            line += height
        for key, base in self.bases.items():
            reduced[key] += base
        for reduction, reducers in self.others:
            height = len(reducers) * reducers[0].n_outputs
            reduced[reduction.key] = reduction.shaped(outputs[line : line + height])
            line += height
        return outputs[line:]


def _follows(plan: Plan, other: Plan) -> bool:
    """Whether its sums are the totals less the other sample's, without losing too many digits."""
    if not plan.draw.is_rest or plan.others or other.others or not plan.terms:
        return False
    if plan.matrix.size < _FEWEST_FOLLOWING or not np.array_equal(plan.matrix, other.matrix):
        return False
    sizes, size = np.abs(plan.matrix[:, : plan.draw.n_units]), plan.draw.size or 1
    totals, least = sizes.sum(axis=1), np.partition(sizes, size - 1)[:, :size].sum(axis=1)
    exact = (sizes == np.rint(sizes)).all(axis=1) & (totals < 2**53)
    shares = [
        np.full(plan.terms[e.key].shape[:-1], _LEAST_SHARE ** min(len(e.arrays()), 2)).ravel()
        for e in plan.reductions
        if e.key in plan.terms
    ]
    return bool(np.all(exact | (least >= np.concatenate(shares) * totals)))


class Pass:
    """One pass of a sampler over a range of replicates, feeding the plans of its samples."""

    def __init__(self, plans: list[Plan]) -> None:
        first, self.rest, self.has_inputs = plans[0], None, False
        for plan, other in (plans, plans[::-1]) if len(plans) == 2 else ():
            if _follows(plan, other):
                self.rest, self.totals, plans = plan, plan.matrix.sum(1), [other]
        self.plans, samplers = plans, first.draw.stack or [first.sampler]
        self.calls: list[tuple[Any, Any, Any]] = []  # the arguments of `reduce`, for each data set
        for i, sampler in enumerate(samplers):
            reducers, first_units = [], []
            for plan in plans:
                reducers += (own := plan.reducers(i, len(samplers)))
                first_units += [plan.draw.first_unit] * len(own)
            self.calls.append((sampler, reducers, first_units))
        n_units = first.sampler.n_units
        self.cost = len(samplers) * (20 + n_units * first.sampler.cost + min(100, n_units / 2))
        for plan in plans:
            self.cost += plan.cost
            for each, _ in plan.others:
                self.has_inputs |= bool(each.arguments)
        if first.draw.stack:
            # The kernel returns one data set after another; `order` restores that of the lanes.
            heights = [1] * len(first.matrix) + [r.n_outputs for _, e in first.others for r in e]
            owners = np.repeat(np.arange(len(heights)) % len(samplers), heights)
            self.order = np.argsort(np.argsort(owners, kind="stable"))

    def _inputs(self, count: int, reduced: Reduced, row_counts: RowCounts) -> list[Floats]:
        return [
            in_lines(value, each.lanes, count)
            for plan in self.plans
            for each, _ in plan.others
            for value in each.inputs(reduced, row_counts)
        ]

    def __call__(self, start: int, stop: int, reduced: Reduced, row_counts: RowCounts) -> None:
        """Add its reductions to `reduced`, which holds those of earlier stages."""
        inputs = self._inputs(stop - start, reduced, row_counts) if self.has_inputs else ()
        parts, step = [], len(self.calls)
        for i, call in enumerate(self.calls):
            own = np.concatenate([each[i::step] for each in inputs]) if inputs else None
            parts.append(_core.reduce(*call, start, stop, own))
        outputs = np.concatenate(parts)[self.order] if parts[1:] else parts[0]
        if self.rest:
            self.rest.read(_core.remainders(self.totals, outputs), reduced)
        for plan in self.plans:
            outputs = plan.read(outputs, reduced)


class Passes:
    """Every reduction of an expression, stage by stage. A sample whose draw is None is skipped.

    Streams repeat, so a later stage draws the very counts that the earlier ones saw.
    """

    def __init__(
        self,
        expression: Expression,
        draws: Sequence[Draw | None],
        crossed: Collection[Hashable] = (),
    ) -> None:
        self.draws = list(draws)
        counted = [each for each in expression.stages[0] if each.is_counts]
        self.has_shortcut = False  # some replicates are then of no resample that could be listed
        self.plans: list[Plan] = []
        self.steps: list[Pass | OrderStatistics] = []
        for stage in expression.stages:
            by_sampler: dict[_core.Sampler, list[Plan]] = {}
            for sample, draw in enumerate(draws):
                own = [each for each in stage if each.sample == sample and not each.is_counts]
                if draw is None or not own:
                    continue
                route = draw if expression.stages[1:] or counted else shortened(own, draw)
                self.has_shortcut |= route is not draw
                if isinstance(route, Draw):
                    self.draws[sample] = route
                    self.plans.append(Plan(own, route, crossed))
                    by_sampler.setdefault(self.plans[-1].draw.sampler, []).append(self.plans[-1])
                else:
                    self.steps.append(route)
            self.steps += map(Pass, by_sampler.values())
        self.cost = sum([step.cost for step in self.steps])
        self.counted = counted and [each for each in counted if draws[each.sample] is not None]

    def __call__(self, start: int, stop: int) -> Reduced:
        reduced: Reduced = {}
        for each in self.counted:
            reduced[each.key] = self.row_counts_from(start)(each.sample, (np.arange(stop - start),))
        for step in self.steps:
            step(start, stop, reduced, self.row_counts_from(start))
        return reduced

    def sizes(self) -> Reduced:
        """Those that every resample shares."""
        return {key: size for plan in self.plans for key, size in plan.fixed.items()}

    def row_counts_from(self, start: int) -> RowCounts:
        def row_counts(sample: int, cells: Any) -> Any:
            draw = self.draws[sample]
            if draw is None:
                return each_row_once(sample, cells)
            return draw.row_counts(draw.numbers(start, cells))

        return row_counts


class Reordering:
    """Reductions of samples that are only reordered: all but the cross sums stay as observed."""

    def __init__(self, expression: Expression, observed: Reduced, draws: Sequence[Draw]) -> None:
        self.draws, self.observed = draws, observed
        self.crossed: list[Any] = [e for e in expression.reductions.values() if e.pairs_samples]
        self.cost = 20.0 + sum(
            each.factors[0].size + 2.0 * draws[0].n_rows for each in self.crossed
        )
        self.factors = list(map(self._laid_out, self.crossed))

    def _laid_out(self, cross: Any) -> list[Any]:
        """The arguments of `cross_sums`, in which an outside array comes second."""
        pairs = sorted(zip(cross.samples, cross.factors, strict=True), key=lambda e: -e[0])
        (first, x), (second, y) = ((i, each.reshape(-1, each.shape[-1])) for i, each in pairs)
        positions = self.draws[0].positions
        if second != FIXED_SAMPLE:
            return [x, y, self.draws[first].sampler, self.draws[second].sampler]
        y = y if positions is None else y.take(np.argsort(positions), axis=1)
        return [x, y, self.draws[first].sampler, None]

    def __call__(self, start: int, stop: int) -> Reduced:
        return self.observed | {
            each.key: _core.cross_sums(x, y, a, b, start, stop).reshape(
                *each.factors[0].shape[:-1], -1
            )
            for each, (x, y, a, b) in zip(self.crossed, self.factors, strict=True)
        }
