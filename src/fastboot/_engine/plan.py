"""The reductions of one sample, laid out as the kernel's reducers and read back from them."""

import itertools
import math
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from fastboot import _core
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._statistics.expression import CrossSum, Reduction, Size, Sum
from fastboot._statistics.ranks import Ranked
from fastboot._typing import Floats

Reduced = dict[Hashable, Floats]

_LEAST_SHARE = 2.0**-8  # of a total, or its square for a sum of products; ties allow for that
_ORDER_CELLS = 1 << 15


def unit_terms(reductions: Sequence[Reduction], draw: Draw) -> Reduced:
    """What each unit adds to each sum, with shape (*lanes, units). A size that varies is a sum."""
    summed = (Sum, Size) if draw.size is None else Sum
    with np.errstate(all="ignore"):
        return {
            each.key: draw.by_unit(each.terms()) for each in reductions if isinstance(each, summed)
        }


class Plan:
    """`crossed` names sums whose products are summed too, under the key of each pair."""

    def __init__(
        self, reductions: Sequence[Reduction], draw: Draw, crossed: Collection[Hashable] = ()
    ) -> None:
        self.draw = draw
        self.terms = unit_terms(reductions, draw)
        self.sizes = [r.key for r in reductions if isinstance(r, Size) and r.key not in self.terms]
        self.sums = [each for each in reductions if isinstance(each, Sum)]
        self.crossed = [key for key in self.terms if key in crossed]
        for a, b in itertools.combinations_with_replacement(self.crossed * draw.exchangeable, 2):
            self.terms[a, b] = np.multiply(self.terms[a], self.terms[b], dtype=np.float64)
        self.bases: Reduced = {}
        self.sampler = draw.sampler
        self.ranked = [each for each in reductions if isinstance(each, Ranked)]
        if not self.ranked and not self.crossed and (summed := draw.summed([*self.terms.values()])):
            self.sampler = summed.sampler
            self.bases = dict(zip(self.terms, summed.bases, strict=True))
            self.terms = dict(zip(self.terms, summed.columns, strict=True))
        self.reducers: list[_core.Reducer] = [self._sums()] if self.terms else []
        n_columns = sum(reducer.n_outputs for reducer in self.reducers)
        for reduction in self.ranked:
            chosen = reduction if draw.row_of_unit is None else reduction.take(draw.row_of_unit)
            self.reducers += chosen.reducers(draw.n_units, draw.unit_of_row)
        self.n_outputs = sum(reducer.n_outputs for reducer in self.reducers)
        ranking = sum(each.row_cost * math.prod(each.lanes) for each in self.ranked)
        cache_misses = min(10, 1 + draw.n_rows / 50_000)
        self.cost = 0.02 * n_columns * min(draw.n_units, self.sampler.n_units)
        self.cost += ranking * draw.n_rows * cache_misses

    def _sums(self) -> _core.Sums:
        """Move the terms into one matrix, and keep views of it."""
        n_units = next(iter(self.terms.values())).shape[-1]
        heights = [terms.size // n_units for terms in self.terms.values()]
        matrix = self.matrix = _core.zero_columns(sum(heights), n_units)
        edges = itertools.pairwise(itertools.accumulate(heights, initial=0))
        for (key, terms), (first, last) in zip(self.terms.items(), edges, strict=True):
            self.terms[key] = matrix[first:last, :n_units].reshape(terms.shape)
            self.terms[key][...] = terms
        return _core.Sums(matrix, min(n_units, self.sampler.n_units))

    def read(self, outputs: Floats) -> Reduced:
        reduced: Reduced = {key: np.array([self.draw.size], np.float64) for key in self.sizes}
        row = 0
        for key, terms in self.terms.items():
            height = math.prod(terms.shape[:-1])
            reduced[key] = outputs[row : row + height].reshape(*terms.shape[:-1], -1)
            row += height
        for key, base in self.bases.items():
            reduced[key] += base
        for reduction in self.ranked:
            height = math.prod(reduction.lanes) * reduction.n_outputs
            reduced[reduction.key] = reduction.shaped(outputs[row : row + height])
            row += height
        return reduced


def _follows(plan: Plan, plans: Sequence[Plan]) -> bool:
    """Whether its sums can be had from the other sample's, without losing too many digits."""
    if not plan.draw.is_rest or len(plans) != 2 or any(p.ranked or not p.terms for p in plans):
        return False
    if not np.array_equal(plans[0].matrix, plans[1].matrix):
        return False
    sizes, size = np.abs(plan.matrix[:, : plan.draw.n_units]), plan.draw.size or 1
    totals, least = sizes.sum(axis=1), np.partition(sizes, size - 1)[:, :size].sum(axis=1)
    exact = (sizes == np.rint(sizes)).all(axis=1) & (totals < 2**53)
    shares = [
        np.full(plan.terms[e.key].shape[:-1], _LEAST_SHARE ** min(len(e.factors), 2)).ravel()
        for e in plan.sums
    ]
    return bool(np.all(exact | (least >= np.concatenate(shares) * totals)))


class KernelPass:
    """One pass of a sampler, feeding the plans of the samples that it draws."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.sampler = plans[0].sampler
        self.rest = next((plan for plan in plans if _follows(plan, plans)), None)
        self.plans = plans = [plan for plan in plans if plan is not self.rest]
        if self.rest:
            self.totals = self.rest.matrix.sum(axis=1, keepdims=True)
        self.reducers = [reducer for plan in plans for reducer in plan.reducers]
        self.first_units = [plan.draw.first_unit for plan in plans for _ in plan.reducers]
        drawing = self.sampler.n_units * self.sampler.cost
        self.cost = 20 + drawing + min(100, self.sampler.n_units / 2) + sum(p.cost for p in plans)

    def __call__(self, start: int, stop: int) -> Reduced:
        outputs = _core.reduce(self.sampler, self.reducers, self.first_units, start, stop)
        reduced = self.rest.read(self.totals - outputs) if self.rest else {}
        for plan in self.plans:
            reduced |= plan.read(outputs[: plan.n_outputs])
            outputs = outputs[plan.n_outputs :]
        return reduced


class LanewisePass(KernelPass):
    """A pass for each lane, with that lane's sampler, sums and reducers of ranks."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        super().__init__(plans)
        (plan,) = plans
        n_lanes, n_sums = len(plan.draw.lanes), len(plan.matrix) if plan.terms else 0
        ranked = plan.reducers[bool(n_sums) :]
        widths = [1] * n_sums + [reducer.n_outputs for reducer in ranked]
        lane_of_output = np.repeat(np.arange(len(widths)) % n_lanes, widths)
        self.passes = []
        for lane, draw in enumerate(plan.draw.lanes):
            reducers = ranked[lane::n_lanes]
            if n_sums:
                reducers.insert(0, _core.Sums(plan.matrix[lane::n_lanes].copy(), draw.n_units))
            self.passes.append((draw.sampler, reducers, lane_of_output == lane))

    def __call__(self, start: int, stop: int) -> Reduced:
        outputs = np.empty((self.plans[0].n_outputs, stop - start))
        for sampler, reducers, places in self.passes:
            outputs[places] = _core.reduce(sampler, reducers, [0] * len(reducers), start, stop)
        return self.plans[0].read(outputs)


class Reordering:
    """Reductions of samples that are only reordered: all but the cross sums stay as observed."""

    def __init__(self, reductions: Collection[Reduction], draws: Sequence[Draw]) -> None:
        self.draws = draws
        self.fixed = {r.key: r.observed() for r in reductions if not isinstance(r, CrossSum)}
        self.crossed = [each for each in reductions if isinstance(each, CrossSum)]
        self.cost = 20.0 + sum(4 * each.factors[0].size for each in self.crossed)

    def __call__(self, start: int, stop: int) -> Reduced:
        parts: dict[Hashable, list[Floats]] = {each.key: [] for each in self.crossed}
        step = max(1, _ORDER_CELLS // self.draws[0].n_rows)
        for first in range(start, stop, step) if self.crossed else ():
            rows = drawn_rows(self.draws, first, min(first + step, stop))
            for each in self.crossed:
                x, y = (factor.reshape(-1, factor.shape[-1]) for factor in each.factors)
                sums = _core.cross_sums(x, y, *(rows[sample] for sample in each.samples))
                parts[each.key].append(sums.reshape(*each.factors[0].shape[:-1], -1))
        return self.fixed | {key: np.concatenate(sums, axis=-1) for key, sums in parts.items()}
