"""The one place to ask what a statistic is like.

Each answer comes from what the statistic declares, then from its compiled expression, and only then
from trials. The attributes cost nothing. The methods may call the user's function, and say what
they return if that fails.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._evaluators.base import Evaluator
from fastboot._inference.default import Form
from fastboot._inference.facts import EventLimits, MissingEvents
from fastboot._inference.replicates import Replicates
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import run_serially
from fastboot._schemes.deletions import Grouping
from fastboot._schemes.draw import Draw
from fastboot._statistics.bounds import may_be_bounded
from fastboot._statistics.builtin import is_extreme, is_of_censored_times
from fastboot._statistics.expression import Scalar
from fastboot._statistics.gradient import differentiable_nodes
from fastboot._statistics.reductions import Reduction
from fastboot._traits import (
    beta_product,
    curves,
    far_quantiles,
    few_events,
    invariance,
    means,
    missing_events,
    outputs,
    shifts,
    sums,
)
from fastboot._traits.altered import Trials
from fastboot._traits.typical_values import OtherGroups
from fastboot._typing import Floats, Indices, Mask


class Traits:
    """What is known about a statistic on some data.

    `is_declared_extreme` says that it is a minimum or maximum by name, as `np.max` is.
    `other_groups` is given if the data is one group of `by`.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        is_declared_extreme: bool = False,
        other_groups: OtherGroups | None = None,
    ) -> None:
        self.other_groups = other_groups
        self.evaluator, self._traced = evaluator, evaluator.traced
        self._reductions: list[Reduction] = []
        if self._traced:
            self._reductions += self._traced.expression.reductions.values()
        # The levels of the quantiles that it is known to use.
        self.quantile_levels = {r.level for r in self._reductions if r.level is not None}
        # It is known to use a minimum or maximum.
        self.is_extreme = is_declared_extreme or not self.quantile_levels.isdisjoint((0, 1))
        # It is only called, so nothing is known of how it uses the rows.
        self.is_opaque = bool(evaluator.functions)

    def of(self, evaluator: Evaluator) -> "Traits":
        """The traits of the same statistic, on other data or under another engine."""
        has_same_lanes = evaluator.data.lanes == self.evaluator.data.lanes
        return Traits(evaluator, self.is_extreme, self.other_groups if has_same_lanes else None)

    @property
    def form(self) -> Form:
        """Whether it is known to have no denominator that can be 0, as a quantile has none."""
        if not self._traced or self._sums():
            return self.evaluator.declared_form
        functions = [node.function for node in self._traced.expression.nodes]
        return "no poles" if {np.divide, np.power}.isdisjoint(functions) else "any"

    def _sums(self) -> list[Reduction]:
        return [r for r in self._reductions if r.is_sum and not r.is_size]

    @property
    def is_smooth(self) -> bool:
        """Whether it is a smooth function of sums, so that the delta method gives its errors."""
        return (
            self._traced is not None and differentiable_nodes(self._traced.expression) is not None
        )

    @property
    def uses_only_quantiles(self) -> bool:
        return bool(self._traced) and all(
            r.is_size or r.level is not None for r in self._reductions
        )

    @property
    def uses_survival_curves(self) -> bool:
        return any(r.is_survival_curve for r in self._reductions)

    @property
    def uses_only_survival_curves(self) -> bool:
        return self.uses_survival_curves and all(
            r.is_size or r.is_survival_curve for r in self._reductions
        )

    @property
    def may_rank(self) -> bool:
        """Whether it may pick values by their order, in ways that only trials can tell."""
        return self.is_opaque or bool(self._traced and self._traced.expression.lays_out_rows)

    @property
    def mixes_extremes_with_others(self) -> bool:
        """For an extreme: whether some output is known to be more than a minimum or maximum."""
        evaluator = self.evaluator
        if evaluator.estimate.size <= math.prod(evaluator.data.lanes or ()):
            return False
        if self.is_opaque:
            return not all(map(is_extreme, evaluator.functions))
        has_amounts = any(total.terms().dtype != bool for total in self._sums())
        return has_amounts or bool(self.quantile_levels - {0, 1})

    # For the default interval

    @cached_property
    def _outputs(self) -> list[outputs.Output]:
        return outputs.outputs_of(self._traced) if self._traced else []

    def bounds(self) -> Floats | None:
        """The ends of its range, as `Facts.bounds`, if declared or shown by an expression."""
        if self.evaluator.declared_bounds:
            return np.full(
                (*self.evaluator.estimate.shape, 2), self.evaluator.declared_bounds, float
            )
        if not (self._traced and may_be_bounded(self._traced.expression)):
            return None
        return outputs.bounds_by_entry(self._outputs, self.evaluator.estimate.shape)

    def differences(self) -> Mask | None:
        """The entries that are a difference of two smooth statistics, if there are any."""
        if self.quantile_levels or self.is_extreme:  # a range cannot be negative
            return None
        is_difference = None
        for node, entries in self._outputs:
            if node.function is np.subtract and all(isinstance(x, Scalar) for x in node.arguments):
                if is_difference is None:
                    is_difference = np.zeros(self.evaluator.estimate.shape, dtype=bool)
                is_difference[entries] = True
        return is_difference

    @cached_property
    def may_count_events(self) -> bool:
        """Whether its expression may sum a column that has only two values."""
        return self._traced is not None and few_events.may_count_events(self._traced)

    def event_limits(self) -> EventLimits | None:
        """For independent rows: the limits of the outputs that rest on a small count of events."""
        return few_events.limits(self.evaluator, self._outputs) if self.may_count_events else None

    def beta_product_limits(self, draws: Sequence[Draw]) -> Floats | None:
        """The limits of the outputs that rest on a sparse part of a Kaplan-Meier curve."""
        assert self._traced is not None
        return beta_product.limits(self._traced, self.evaluator.data, draws)

    def rests_on_whole_curves(self, draws: Sequence[Draw]) -> Mask:
        """The entries that read only survival curves, none of which has just a few clusters.

        Every row of such a curve counts, even if leaving it out changes nothing: a median, or a
        curve that has reached 0, often moves for a single row only.
        """
        if not self.uses_survival_curves:
            return np.zeros(self.evaluator.estimate.shape, dtype=bool)
        return curves.read_only_whole_curves(self._outputs, self.evaluator.estimate.shape, draws)

    def reads_median_survival(self) -> Mask:
        """The entries that read the median of a survival curve."""
        return curves.read_a_median(self._outputs, self.evaluator.estimate.shape)

    def rows_in_curves(self) -> Mask:
        """For one sample: the rows of the survival curves that each entry reads, on a last axis."""
        shape = (*self.evaluator.estimate.shape, self.evaluator.sizes[0])
        return curves.rows_read(self._outputs, shape)

    def missing_events(
        self,
        trials: Trials,
        draws: Sequence[Draw],
        jackknife: list[Floats] | None,
        replicates: Replicates,
    ) -> MissingEvents | None:
        """The events that the data lacks. `jackknife` may have each sample's values."""
        candidates = []
        if self.evaluator.has_users_columns:
            candidates += missing_events.missing_events(trials, draws, jackknife, replicates)
        if self._traced and self.may_count_events:
            candidates += few_events.of_constant_sums(self.evaluator, self._traced, draws)
        return missing_events.widest(candidates)

    def beyond_data(self, trials: Trials) -> Floats | None:
        """The probability that the truth is past every row, as `Facts.beyond_data`; or None."""
        if not self.evaluator.allows_trials:
            return None
        if self._traced and len(self._traced.expression.stages) == 1 and not self.may_rank:
            return far_quantiles.from_expression(self.evaluator, self._traced)
        return far_quantiles.by_trial(trials)

    # For schemes

    def jackknife_if_possible(
        self, draws: Sequence[Draw], execution: Execution, grouping: Grouping
    ) -> list[Floats] | None:
        """The jackknife values, or None if it fails without some of its rows."""
        values = attempt(self.evaluator.jackknife_values, draws, execution, grouping)
        return None if values is UNKNOWN else values

    def without_each_unit(self, sample: int, draw: Draw) -> Floats:
        """One sample's jackknife values, for choosing a block length; a single 0 if unknown."""

        def jackknife() -> Floats:
            task, deletions = self.evaluator.jackknife(sample, draw)
            self.evaluator.spend_calls(deletions.n_values * self.is_opaque)
            return run_serially(task, 0, deletions.n_values)

        values = attempt(jackknife)
        return np.zeros(1) if values is UNKNOWN else values

    def grows_with_rows(self) -> bool:
        """Whether it is known to depend on the number of rows, as a sum or a t statistic does."""
        return invariance.grows_with_rows(self.evaluator)

    def may_depend_on_order(self) -> bool:
        """Whether the order of the rows may matter. No compiled statistic depends on it."""
        return self.is_opaque and not invariance.ignores_order(self.evaluator)

    # For the jackknife and tests

    @property
    def of_censored_times(self) -> bool:
        """Whether it is a built-in statistic whose first two variables are times and events."""
        if self._traced:
            return self._traced.expression.of_censored_times
        return self.is_opaque and all(map(is_of_censored_times, self.evaluator.functions))

    def precise_shifts(
        self, jackknives: list[Floats], draws: Sequence[Draw], execution: Execution
    ) -> list[Floats]:
        """The jackknife values less the estimate, without the rounding error of a large offset."""
        return invariance.precise_shifts(self.evaluator, jackknives, draws, execution)

    def may_have_units(self) -> bool:
        """False only if it is known not to change with the data's scale, as a t statistic is."""
        return not invariance.ignores_scale(self.evaluator)

    def as_builtin_of_means(self, function: Any) -> means.BuiltinOfMeans | None:
        """The mean, difference of means or t statistic that the user's `function` equals."""
        return means.as_builtin(self.evaluator, function)

    def as_means(self, execution: Execution) -> means.Means | None:
        """The outputs that are a mean of some value of each row, or a difference of two such."""
        return means.as_means(self.evaluator, execution)

    def is_never_negative(self) -> Mask:
        """The outputs that are not negative on the data, nor on a few resamples."""
        return means.is_never_negative(self.evaluator)

    @property
    def follows_mean_difference(self) -> bool:
        """Whether it ranks the relabellings of two samples as their difference of means does."""
        data = self.evaluator.data
        if len(self._outputs) != 1 or data.lanes is None or len(data.variables) != 2:
            return False
        relation = self._outputs[0].node.follows_mean_difference
        if relation is None or self.evaluator.estimate.shape != data.lanes:
            return False
        *columns, needs_equal_sizes = relation
        are_the_samples = all(
            x.sample == i and x.summable is None and np.array_equal(x.values, values)
            for i, (x, values) in enumerate(zip(columns, data.arrays(), strict=True))
        )
        return are_the_samples and not (needs_equal_sizes and len(set(data.sizes)) > 1)

    def directions_of_shift(self, centres: Floats, ranges: Floats) -> Floats:
        """Whether each entry rises or falls with the first sample; see `shifts.directions`."""
        return shifts.directions(self.evaluator, centres, ranges)

    def as_sums(
        self, source: Evaluator, draws: Sequence[Draw], strata: Sequence[Indices] | None
    ) -> list[sums.LinearInSum] | None:
        """For a permutation test: each output as a linear function of a sum of whole scores."""
        return sums.as_sums(self.evaluator, source, draws, strata)
