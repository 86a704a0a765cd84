"""The test that a statistic has a given value, whatever else is true.

Means are studentized and moved to the null value. For any other statistic, the default interval is
inverted.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.hypothesis import ResamplingTest
from fastboot._driver.nulls import BoundNull, Pooled, resamples_like
from fastboot._driver.problem import Problem
from fastboot._driver.rare_values import count_test, has_rare_values, rounded
from fastboot._driver.run import Options
from fastboot._driver.tallies import Outcome
from fastboot._evaluators.base import Evaluator, Rebindable
from fastboot._evaluators.statistic import Statistic
from fastboot._inference import pvalues
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin
from fastboot._traits.means import N_PROBES
from fastboot._traits.traits import Traits
from fastboot._traits.typical_values import OtherGroups
from fastboot._typing import Floats, Key, immutable
from fastboot._warn import warn
from fastboot.stat import mean_difference, welch_t

_ONE_SAMPLE_T = Builtin("one_sample_t", formulas.one_sample_t)
_MOST_INFINITE = 1e-3  # the proportion of the t statistics
_ROUNDING = 8 * np.finfo(np.float64).eps


@immutable
class ShiftTest:
    """A `Test` that the user's `function` equals `value`."""

    function: Any
    value: float
    scheme: Scheme
    alternative: str
    execution: Execution

    def without_replicates(self) -> None:
        return None

    def __call__(self, traits: Traits, n_resamples: float, key: Key) -> Outcome:
        if self.scheme is not ORDINARY or traits.evaluator.data.is_weighted:
            return self._by_inversion(traits, n_resamples, key)
        builtin = traits.as_builtin_of_means(self.function)
        if builtin:
            arrays = [np.asarray(x, dtype=np.float64) for x in traits.evaluator.data.arrays()]
            if builtin.is_reversed:
                arrays.reverse()
            return self._of_means(
                traits, builtin.function, arrays, traits.other_groups, n_resamples, key
            )
        means = traits.as_means(self.execution)
        if means is None:
            return self._by_inversion(traits, n_resamples, key)
        function = np.mean if len(means.values) == 1 else mean_difference
        outcome = self._of_means(traits, function, means.values, None, n_resamples, key)
        if means.is_mean.all():
            return outcome
        return outcome.where(means.is_mean, self._by_inversion(traits, n_resamples, key))

    def _of_means(
        self,
        traits: Traits,
        function: Any,
        arrays: list[Floats],
        other_groups: OtherGroups | None,
        n_resamples: float,
        key: Key,
    ) -> Outcome:
        """Test a mean, a difference of means or a t statistic of these arrays."""
        is_paired = len(traits.evaluator.data.samples) == 1
        is_t = function not in (np.mean, mean_difference)
        null = ShiftedMeans(arrays, is_paired, self.value, function if is_t else None)
        outcome = ResamplingTest(null, self.alternative, self.execution)(traits, n_resamples, key)
        # Constant data has no t statistic, and that of a constant resample is infinite.
        has_infinite_t = np.isinf(outcome.null).mean(axis=-1) > _MOST_INFINITE
        if has_rare_values(arrays, is_paired):
            data = _as_data(arrays if other_groups else rounded(arrays), is_paired)
            counted = count_test(
                data, other_groups, self.value, self.alternative, key, self.execution
            )
            is_by_count = counted.can_stand_alone & ((null.se == 0) | has_infinite_t)
            t_pvalue = np.where(is_by_count, 1 / (n_resamples + 1), outcome.pvalue.value)
            outcome = replace(
                outcome,
                pvalue=outcome.pvalue._replace(
                    value=np.where(counted.pvalue > t_pvalue, counted.pvalue, t_pvalue)
                ),
                n_undefined=np.where(is_by_count, 0, outcome.n_undefined),
            )
            has_infinite_t = has_infinite_t & ~is_by_count
        if has_infinite_t.any():
            warn(
                "Some resamples are constant, and their infinite t puts a floor under the p-value. "
                "For rare outcomes, use an exact or a permutation test."
            )
        if is_t:
            return replace(outcome, estimate=null.observed_t.estimate)
        with np.errstate(all="ignore"):
            in_data_units = self.value + null.se[..., None] * null.unit * outcome.null
        return replace(outcome, estimate=traits.evaluator.estimate, null=in_data_units)

    def _by_inversion(self, traits: Traits, n_resamples: float, key: Key) -> Outcome:
        """Each tail is the level at which the one-sided default interval reaches the null value."""
        observed = traits.evaluator
        options = Options(self.scheme, (None,), int(n_resamples), key, self.execution)
        problem = Problem(Rebindable(observed), observed.data, other_groups=traits.other_groups)
        run = resample(problem, options)
        self.refuse_distance(traits, key)
        is_simulated = self.scheme.simulates_a_model
        if is_simulated and self.value == 0 and (run.replicates.values > 0).all(axis=-1).any():
            warn(
                "This tests that the statistic's true value is 0, and every replicate is positive. "
                "To test the fit of the simulated model, use `monte_carlo_test`."
            )
        pvalue, limits, n_undefined = pvalues.by_inversion(
            run.intervals(None), self.value, self.alternative
        )
        with np.errstate(all="ignore"):
            null = self.value + (observed.estimate[..., None] - limits)
        return Outcome(observed.estimate, null, pvalue, n_undefined)

    def refuse_distance(self, traits: Traits, key: Key) -> None:
        """No interval of a statistic such as F reaches 0, even when the samples are alike."""
        data = traits.evaluator.data
        columns = {frozenset(variable.names()) for variable in data.variables}
        can_be_pooled = len(data.samples) > 1 and (data.lanes is not None or len(columns) == 1)
        if self.value != 0 or not can_be_pooled or (traits.evaluator.estimate < 0).all():
            return
        is_never_negative = traits.is_never_negative()
        pooled = ResamplingTest(Pooled("pooled"), self.alternative, self.execution)
        null = pooled(traits, N_PROBES, key).null
        is_positive_under_null = ~(null < 0).any(axis=-1) & ((null > 0).mean(axis=-1) > 0.5)
        if np.any(is_never_negative & is_positive_under_null):
            raise ValueError(
                "The `statistic` is never below 0, even for samples from one distribution, so "
                "`null='shift'` would always reject. Pass `null='pooled'`, or another `value`."
            )


class ShiftedMeans:
    """A `Null` that resamples each sample about its mean (Efron and Tibshirani, algorithm 16.2).

    Its replicates are of the t statistic `pivot`: by default Welch's, or the one-sample t.
    """

    @np.errstate(all="ignore")
    def __init__(self, arrays: list[Floats], is_paired: bool, value: float, pivot: Any) -> None:
        self.arrays = arrays
        size = np.max([np.abs(x).max(axis=-1, keepdims=True) for x in arrays], axis=0)
        self.unit = np.ldexp(1.0, np.frexp(size)[1] - 1)  # in which squares cannot overflow
        if pivot is None:
            if is_paired and len(arrays) == 2:
                arrays = [arrays[0] - arrays[1]]
            pivot = welch_t if len(arrays) == 2 else _ONE_SAMPLE_T
        centred = [(x - x.mean(axis=-1, keepdims=True)) / self.unit for x in arrays]
        # A sample that varies only by rounding error is constant.
        centred = [x * (np.ptp(x, axis=-1, keepdims=True) > _ROUNDING) for x in centred]
        self.se = np.sqrt(sum(x.var(axis=-1, ddof=1) / x.shape[-1] for x in centred))
        from_value = [(arrays[0] - value) / self.unit, *(x / self.unit for x in arrays[1:])]
        statistic = Statistic.of(pivot)
        self.observed_t = statistic.bind(_as_data(from_value, is_paired))
        self.source = statistic.bind(_as_data(centred, is_paired))

    def bind(self, observed: Evaluator, n_resamples: float, key: Key) -> BoundNull:
        t = np.where(self.se == 0, 0.0, self.observed_t.estimate)  # constant data is no evidence
        task = resamples_like(self.observed_t, self.source, key)
        return BoundNull(t, task, int(n_resamples), self.arrays)


def _as_data(arrays: list[Floats], is_paired: bool) -> Data:
    paired = Data((Sample(tuple(map(Variable, arrays))),), arrays[0].shape[:-1])
    return paired if is_paired else paired.unpaired()
