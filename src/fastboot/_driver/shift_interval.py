"""The interval of a permutation test: the shifts that it does not reject.

A shift is taken off the first sample, and the test is made again on the same arrangements.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, Variable
from fastboot._driver.nulls import BoundNull, Permuted
from fastboot._driver.permutation import MOST_LISTED, PermutationTest
from fastboot._driver.problem import Problem
from fastboot._driver.stack import Stack, Stacks
from fastboot._driver.tallies import rough_replicates
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.intervals import tail_of
from fastboot._parallel.task import allocate, run_serially
from fastboot._schemes.scheme import ORDINARY
from fastboot._traits.means import N_PROBES, BuiltinOfMeans
from fastboot._traits.shifts import shifted
from fastboot._traits.two_values import two_values
from fastboot._typing import Floats, Indices, Key, having
from fastboot.stat import mean_difference, student_t

_RESAMPLES_IF_NOT_LISTED = 99_999  # where the exact test did without a list of arrangements
_N_BISECTIONS = 40
_COST_OF_A_RANGE = 3e4  # rough nanoseconds
_ROUNDING = 1e-9


def why_no_shift(test: PermutationTest, data: Data, adjust: str | None) -> str | None:
    """The reason why this design has no shift, or None if it has one."""
    if test.permuted_columns or data.lanes is None:
        return (
            "the test does not know which column of a frame to shift. Pass the outcomes of each "
            "arm as a sample."
        )
    if test.kind == "pairings":
        return "a test of pairings has no shift. For a correlation or a slope, use `bootstrap`."
    if len(data.variables) > 2:
        return "more than two samples have no single shift. Test two of them."
    if not all(map(is_real, data.arrays())):
        return "only numbers can be shifted."
    if adjust:
        return "it would not allow for `adjust`. Run the test without that."
    return None


class ShiftInterval(NamedTuple):
    """All that it takes to run a test again. The problem has its own copy of the data."""

    problem: Problem
    test: PermutationTest
    function: Any  # the user's statistic
    n_resamples: float
    key: Key
    estimate: Floats

    def limits(self, level: float) -> Floats:
        """With the estimate's axes, and then one for the lower and the upper limit."""
        bound = Stacks.of(self.problem, ORDINARY, self.key)
        estimate = bound.joined([stack.evaluator.estimate for stack in bound.stacks])
        is_same = np.array_equal(estimate, self.estimate, equal_nan=True)
        if not (is_same or np.allclose(estimate, self.estimate, rtol=1e-6, equal_nan=True)):
            raise ValueError("The statistic gives another value now than it did in the test.")
        tail = tail_of(level, self.test.alternative)
        done = bound.map(lambda stack: self._of_stack(stack, tail))
        limits = done.joined(done.values, n_last_axes=1)
        if self.test.alternative != "two-sided":
            open_side, infinity = (0, -np.inf) if self.test.alternative == "less" else (1, np.inf)
            limits[..., open_side] = infinity
        limits[np.isnan(self.estimate)] = np.nan
        return limits

    def _of_stack(self, stack: Stack, tail: float) -> Floats:
        data = stack.evaluator.data
        low, high = two_values(np.concatenate(data.arrays(), axis=-1, dtype=np.float64))
        if np.any(low <= high):
            raise ValueError(
                "There is no interval, since an outcome that has only two values cannot be shifted "
                "by a constant. For proportions, use `bootstrap`."
            )
        builtin = stack.traits.as_builtin_of_means(self.function)
        is_like_means = self.test.kind == "independent" and self.test.clusters is None
        linear = (np.mean, mean_difference, *([student_t] if is_like_means else []))
        if builtin and builtin.function in linear and self._acts_as(builtin, stack):
            limits = self._of_means(data, stack.key, tail)
            return -limits[..., ::-1] if builtin.is_reversed else limits
        return self._by_bisection(stack, tail)

    def _acts_as(self, builtin: BuiltinOfMeans, stack: Stack) -> bool:
        """Whether it equals the built-in one under the null too, as the `abs` of that does not."""
        if self.function is builtin.function:
            return True
        evaluators = stack.evaluator, Statistic.of(builtin.function).bind(stack.evaluator.data)
        nulls = [self._null(evaluator, stack.key, shortcuts=False) for evaluator in evaluators]
        own, expected = (run_serially(null.random(), 0, N_PROBES) for null in nulls)
        expected *= -1 if builtin.is_reversed else 1
        return bool(np.allclose(own, expected, rtol=0, atol=1e-6 * np.ptp(expected, -1)[..., None]))

    def _null(self, evaluator: Evaluator, key: Key, shortcuts: bool) -> BoundNull:
        arrangements = self.test.arrangements(evaluator.data)
        if not shortcuts:  # they depend on the ties, which change with the shift
            draws = arrangements.draws
            arrangements = replace(
                arrangements, draws=lambda key: [having(x, shortcuts=False) for x in draws(key)]
            )
        n_resamples = self.n_resamples
        if n_resamples == math.inf and arrangements.total() > MOST_LISTED:
            n_resamples = _RESAMPLES_IF_NOT_LISTED
        return Permuted(arrangements).bind(evaluator, n_resamples, key)

    def _of_means(self, data: Data, key: Key, tail: float) -> Floats:
        """Each arrangement crosses the observed value at one shift (Tritchler 1984).

        The statistic is linear in the shift. Its slope is the same statistic of data that is 1 in
        the first sample and 0 in the second.
        """
        lanes, (x, *others) = data.lanes or (), data.arrays()
        if self.test.kind == "samples":
            differences = np.subtract(x, others[0], dtype=np.float64) if others else x
            null, gaps = self._gaps(np.mean, data, [differences], key)
            _, slopes = self._gaps(np.mean, data, [np.ones(x.shape[-1])], key)
        else:  # how equal rows are dealt depends on all the columns, so these must run together
            arrays = [
                np.stack([x, np.ones(x.shape)]),
                np.stack([*others, np.zeros(others[0].shape)]),
            ]
            null, (gaps, slopes) = self._gaps(mean_difference, data, arrays, key)
            slopes = slopes[(0,) * len(lanes)]
        is_tied = slopes < _ROUNDING  # the samples keep their rows, so it ties at every shift
        crossings = np.divide(gaps, slopes, out=np.full(gaps.shape, np.nan), where=~is_tied)
        crossings.sort()
        n_tied = np.count_nonzero(is_tied)
        rank, limits = _n_needed(null, tail) - n_tied, np.empty((*gaps.shape[:-1], 2))
        if rank < 1:
            limits[...] = -np.inf, np.inf
        else:
            rank = min(rank, null.count - n_tied)
            limits[...] = crossings[..., [rank - 1, null.count - n_tied - rank]]
        return limits

    def _gaps(
        self, function: Any, data: Data, arrays: list[Floats], key: Key
    ) -> tuple[BoundNull, Floats]:
        """A statistic less its replicates, with one of these arrays as each sample's values."""
        samples = [
            replace(sample, variables=(Variable(values),))
            for sample, values in zip(data.samples, arrays, strict=True)
        ]
        evaluator = Statistic.of(function).bind(Data(tuple(samples), arrays[0].shape[:-1]))
        null = self._null(evaluator, key, shortcuts=True)
        replicates = self.test.execution.fill(allocate(null.estimate.shape, null.count), null.task)
        return null, null.estimate[..., None] - replicates

    def _by_bisection(self, stack: Stack, tail: float) -> Floats:
        evaluator = stack.evaluator
        first, *others = (np.asarray(x, dtype=np.float64) for x in evaluator.data.arrays())
        second = others[0] if others else np.zeros(1)
        # Beyond these shifts, the samples no longer overlap.
        least = _finite(first, np.fmin) - _finite(second, np.fmax)
        most = _finite(first, np.fmax) - _finite(second, np.fmin)
        centres, ranges = np.asarray((least + most) / 2), np.asarray(most - least)
        directions = stack.traits.directions_of_shift(centres, ranges)

        limits = np.full((*directions.shape, 2), np.nan)
        for output in np.ndindex(directions.shape[: directions.ndim - centres.ndim]):
            signs = np.nan_to_num(directions[output], nan=1)
            for column, side in enumerate((-1, 1)):
                if self.test.alternative != ("less" if side < 0 else "greater"):
                    search = _Search(self, stack, output, signs, side)
                    far, near = (signs * centres + way * ranges for way in (side, -side))
                    limits[output][..., column] = search.limit(far, near, tail)
        return limits


def _finite(values: Floats, extreme: np.ufunc) -> Floats:
    return extreme.reduce(np.where(np.isfinite(values), values, np.nan), axis=-1)


def _n_needed(null: BoundNull, tail: float) -> int:
    """The fewest replicates that must be as extreme as the data, for a p-value above `tail`."""
    if null.exact:
        return math.floor(tail * null.count + _ROUNDING) + 1
    return math.floor(tail * (null.count + 1) + _ROUNDING)


class _Search(NamedTuple):
    """Bisects for one limit of one output, in every lane at once.

    The shifts have the statistic's own sign, which `signs` turns into the first sample's. `side` is
    -1 for the lower limit and 1 for the upper.
    """

    interval: ShiftInterval
    stack: Stack
    output: tuple[int, ...]
    signs: Floats
    side: int

    def _gaps(self, shifts: Floats, chosen: Indices | None) -> tuple[Floats, BoundNull]:
        """How far the `chosen` replicates, or all, fall short of being as extreme as the data."""
        evaluator, execution = self.stack.evaluator, self.interval.test.execution
        evaluator = evaluator.on(shifted(evaluator.data, np.asarray(-self.signs * shifts)))
        null = self.interval._null(evaluator, self.stack.key, shortcuts=False)
        task, execution = null.task, replace(execution, progress=False)
        if chosen is None or len(chosen) * (task.cost + _COST_OF_A_RANGE) > null.count * task.cost:
            values = execution.fill(allocate(null.estimate.shape, null.count), task)
            values = values if chosen is None else values[..., chosen]
        else:
            values = np.concatenate([task(i, i + 1) for i in chosen.tolist()], axis=-1)
        gaps = self.side * (values - null.estimate[..., None])[self.output]
        return gaps, null

    def limit(self, far: Floats, near: Floats, tail: float) -> Floats:
        """The limit lies between a shift that is `far` out on its side, and one that is `near`.

        A replicate that is on the same side of the data at both ends stays there in between, so
        ever fewer need to be computed.
        """
        gaps, null = self._gaps(near, None)
        tolerance = rough_replicates(null, self.interval.test.execution)[1][self.output][..., None]
        at_near, n_needed = ~(gaps > tolerance), _n_needed(null, tail)
        at_far = ~(self._gaps(far, None)[0] > tolerance)
        is_open = at_far.sum(axis=-1) >= n_needed
        for _ in range(_N_BISECTIONS):
            differs = (at_near != at_far) & ~is_open[..., None]
            undecided = np.flatnonzero(differs.reshape(-1, null.count).any(axis=0))
            if not len(undecided):
                break
            middle, at_middle = (far + near) / 2, at_near.copy()
            at_middle[..., undecided] = ~(self._gaps(middle, undecided)[0] > tolerance)
            is_accepted = at_middle.sum(axis=-1) >= n_needed
            near, far = np.where(is_accepted, middle, near), np.where(is_accepted, far, middle)
            at_near = np.where(is_accepted[..., None], at_middle, at_near)
            at_far = np.where(is_accepted[..., None], at_far, at_middle)
        return np.where(is_open, self.side * np.inf, near)
