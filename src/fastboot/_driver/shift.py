"""The null hypothesis that a statistic has a given value, whatever else is true."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.jackknife import leave_out_each
from fastboot._driver.nulls import Pooled, drawn_like
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options
from fastboot._driver.testing import Outcome, Tally
from fastboot._evaluators.base import Evaluator, Ready
from fastboot._evaluators.statistic import Statistic
from fastboot._inference import pvalues
from fastboot._keys import FIXED_KEY
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate, in_pieces
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.draw import drawn_rows
from fastboot._schemes.scheme import ORDINARY, Scheme, ordinary_draws
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin
from fastboot._typing import Floats, Key, Mask
from fastboot._warn import warn
from fastboot.stat import mean_difference, student_t, welch_t

_ONE_SAMPLE_T = Builtin("one_sample_t", formulas.one_sample_t)
_OF_MEANS: dict[int, list[Any]] = {1: [np.mean], 2: [mean_difference, welch_t, student_t]}
_PROBES = 32
_ROUNDING = 8 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Shifted:
    """A `Null`. Means are moved to the `value`; for anything else, an interval is inverted."""

    function: Any  # the user's statistic
    value: float
    scheme: Scheme = ORDINARY
    count: int = 0
    key: Key = FIXED_KEY

    def __call__(self, observed: Evaluator, tally: Tally, count: Any, key: Key) -> Outcome:
        own = replace(self, count=count, key=key)
        return (own._of_rows if self.scheme is ORDINARY else own._inverted)(observed, tally)

    def _of_rows(self, observed: Evaluator, tally: Tally) -> Outcome:
        data = observed.data
        if match := self._as_builtin(observed):
            statistic, order = match
            arrays = [np.asarray(each, dtype=np.float64) for each in data.arrays()[::order]]
            return self._shifted(observed, tally, statistic, arrays)
        linear, arrays = self._as_means(observed, tally.execution)
        if not linear.any():
            return self._inverted(observed, tally)
        arrays = [np.where(linear[..., None], each, np.nan) for each in arrays]
        shifted = self._shifted(observed, tally, _OF_MEANS[len(arrays)][0], arrays)
        return shifted if linear.all() else shifted.where(linear, self._inverted(observed, tally))

    def _as_builtin(self, observed: Evaluator) -> tuple[Any, int] | None:
        """The built-in of means that the statistic is, and -1 if it takes the samples in reverse.

        This goes by its values on a few resamples, so that its spelling does not matter.
        """
        data = observed.data
        if data.lanes != observed.estimate.shape or not all(map(is_real, data.arrays())):
            return None
        known = _OF_MEANS.get(len(data.variables), [])
        if self.function in known:
            return self.function, 1
        if not all(np.isfinite(each).all() for each in data.arrays()):
            return None
        theirs = _probed(observed)
        for statistic, order in itertools.product(known, [1, -1][: len(data.variables)]):
            if _agree(_probed(Statistic.of(statistic).bind(data)) * order, theirs).all():
                return statistic, order
        return None

    def _as_means(self, observed: Evaluator, execution: Execution) -> tuple[Mask, list[Floats]]:
        """Which outputs are a mean of some value of each row, or a difference of two; and those.

        Larger samples are not searched, since there the inverted interval holds its level.
        """
        data, estimate = observed.data, observed.estimate[..., None]
        if len(data.samples) > 2 or max(data.sizes) > JACKKNIFE_GROUPS:
            return np.zeros(observed.estimate.shape, dtype=bool), []
        draws = ordinary_draws(data, FIXED_KEY)
        jackknives = leave_out_each(observed, draws, replace(execution, progress=False))
        with np.errstate(all="ignore"):
            effects = [(values.shape[-1] - 1) * (estimate - values) for values in jackknives]
            pairs = zip(effects, drawn_rows(draws, 0, _PROBES), strict=True)
            predicted = sum((each[..., rows].mean(axis=-1) for each, rows in pairs), estimate)
            arrays = [effects[0] + estimate, *(-each for each in effects[1:])]
        return _agree(predicted, _probed(observed)) & np.isfinite(predicted).all(axis=-1), arrays

    def _shifted(
        self, observed: Evaluator, tally: Tally, statistic: Any, arrays: list[Floats]
    ) -> Outcome:
        """Efron and Tibshirani's algorithm 16.2."""
        paired, numbers = len(observed.data.samples) == 1, arrays
        in_units = statistic in (np.mean, mean_difference)
        with np.errstate(all="ignore"):
            size = np.max([np.abs(each).max(axis=-1, keepdims=True) for each in arrays], axis=0)
            unit = np.ldexp(1.0, np.frexp(size)[1] - 1)  # in which squares cannot overflow
            arrays = [arrays[0] - arrays[1]] if paired and arrays[1:] and in_units else arrays
            centred = [(each - each.mean(axis=-1, keepdims=True)) / unit for each in arrays]
            centred = [x * (np.ptp(x, axis=-1, keepdims=True) > _ROUNDING) for x in centred]
            error = np.sqrt(sum(x.var(axis=-1, ddof=1) / x.shape[-1] for x in centred))
            moved = [(arrays[0] - self.value) / unit, *(each / unit for each in arrays[1:])]
        pivot = Statistic.of(
            statistic if not in_units else welch_t if arrays[1:] else _ONE_SAMPLE_T
        )
        actual = pivot.bind(_like(moved, paired))
        task = drawn_like(actual, pivot.bind(_like(centred, paired)), self.key)
        values = tally.execution.fill(allocate(actual.estimate.shape, self.count), task)
        if np.isinf(values).mean(axis=-1).max() > 1e-3:
            warn(
                "Some resamples are constant, and their infinite t puts a floor under the p-value. "
                "For rare outcomes, use an exact or a permutation test."
            )
        t = np.where(error == 0, 0.0, actual.estimate)  # constant data is evidence of nothing
        outcome = tally.compared(t, values, numbers)
        if not in_units:
            return replace(outcome, estimate=actual.estimate)
        with np.errstate(all="ignore"):
            null = self.value + error[..., None] * unit * values
        return replace(outcome, estimate=observed.estimate, null=null)

    def _inverted(self, observed: Evaluator, tally: Tally) -> Outcome:
        """Each tail is the level at which the one-sided default interval reaches the null value."""
        options = Options(self.scheme, (None,), self.count, self.key, tally.execution)
        run = resample(Problem(Ready(observed), observed.data), options)
        self.refuse_distance(observed, tally)
        pvalue, limits, undefined = pvalues.by_inversion(
            run.intervals(None), self.value, tally.alternative
        )
        estimate = observed.estimate
        with np.errstate(all="ignore"):
            return Outcome(estimate, self.value + (estimate[..., None] - limits), pvalue, undefined)

    def refuse_distance(self, observed: Evaluator, tally: Tally) -> None:
        """No interval of a statistic such as F reaches 0, even when the samples are alike."""
        data = observed.data
        never_below = ~(observed.estimate < 0)
        alike = data.lanes is not None or len({frozenset(v.names()) for v in data.variables}) == 1
        if self.value != 0 or len(data.samples) < 2 or not alike or not never_below.any():
            return
        never_below &= ~(_probed(observed) < 0).any(axis=-1)
        null = Pooled("pooled")(observed, tally, _PROBES, self.key).null
        if np.any(never_below & ~(null < 0).any(axis=-1) & ((null > 0).mean(axis=-1) > 0.5)):
            raise ValueError(
                "The `statistic` is never below 0, even for samples from one distribution, so "
                "`null='shift'` would always reject. Pass `null='pooled'`, or another `value`."
            )


def _probed(evaluator: Evaluator) -> Floats:
    draws = [replace(each, shortcuts=False) for each in ordinary_draws(evaluator.data, FIXED_KEY)]
    return in_pieces(evaluator.replicates(draws), 0, _PROBES)


def _like(arrays: list[Floats], paired: bool) -> Data:
    together = Data((Sample(tuple(map(Variable, arrays))),), arrays[0].shape[:-1])
    return together if paired else together.unpaired()


def _agree(ours: Floats, theirs: Floats) -> Mask:
    """For each output, to well within the spread of its probes."""
    with np.errstate(all="ignore"):
        # A t statistic of a resample with no spread is infinite, or huge by rounding.
        spreadless = ~np.isfinite(ours) & np.isfinite(ours).any(axis=-1, keepdims=True)
        finite = np.where(spreadless, 0, ours)
        slack = 1e-6 * np.ptp(finite, axis=-1, keepdims=True) + 4 * _ROUNDING * np.abs(ours)
        same = np.isclose(ours, theirs, rtol=0, atol=np.nan_to_num(slack), equal_nan=True)
    return np.asarray((same | spreadless).all(axis=-1))
