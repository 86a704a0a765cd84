"""The one hypothesis test, behind every procedure that gives p-values."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._driver.cluster_mass import ClusterMass
from fastboot._driver.joint import NO_ADJUSTMENT, Adjustment
from fastboot._driver.labels import Labels
from fastboot._driver.many_tests import Test, adjusted, with_holm_or_fdr
from fastboot._driver.max_t import MaxT
from fastboot._driver.nulls import BoundNull, Null
from fastboot._driver.problem import Problem
from fastboot._driver.report import OMIT_THEM, labels_of, warnings_of
from fastboot._driver.stack import Stacks
from fastboot._driver.tallies import EachEntry, OnlyCounts, Outcome, Tally
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.pvalues import PValue
from fastboot._keys import FIXED_KEY
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._statistics.builtin import is_upper_tailed
from fastboot._traits.traits import Traits
from fastboot._typing import Key, immutable
from fastboot._warn import warn

DEFAULT_RESAMPLES = 9999
_MANY_TESTS = 200  # more than these start with a short round of resamples
_MOST_KEPT = 1 << 24  # replicates of all the entries


@immutable
class ResamplingTest:
    """A `Test` in which a null draws the replicates and a tally counts them."""

    null: Null
    alternative: str
    execution: Execution
    adjustment: Adjustment = NO_ADJUSTMENT  # only max-t and cluster mass are applied here
    keeps_replicates: bool = True

    def without_replicates(self) -> Test:
        return replace(self, keeps_replicates=False)

    def __call__(self, traits: Traits, n_resamples: float, key: Key) -> Outcome:
        null = self.null.bind(traits.evaluator, n_resamples, key)
        return _tallied(
            null,
            self.alternative,
            self.execution,
            self.adjustment,
            self.keeps_replicates,
            traits.may_have_units,
        )


def _tallied(
    null: BoundNull,
    alternative: str,
    execution: Execution,
    adjustment: Adjustment,
    keeps_replicates: bool,
    may_have_units: Callable[[], bool],
) -> Outcome:
    tally: Tally
    if adjustment.clusters:
        tally = ClusterMass(null, alternative, execution, adjustment.clusters)
    elif adjustment.is_joint:
        tally = MaxT(null, alternative, execution, may_have_units)
    elif keeps_replicates:
        tally = EachEntry(null, alternative)
    else:
        tally = OnlyCounts(null, alternative, execution)
    execution.run(null.task, 0, null.count, tally.add)
    return tally.outcome()


def outcome_of_null(
    null: BoundNull, alternative: str, execution: Execution, adjustment: Adjustment
) -> Outcome:
    """Test a model's t or F statistics. Their replicates are kept only if they are not too many."""
    keeps_replicates = null.estimate.size * null.count <= _MOST_KEPT
    outcome = _tallied(null, alternative, execution, adjustment, keeps_replicates, lambda: False)
    if adjustment.name and not adjustment.is_joint:
        return with_holm_or_fdr(outcome, outcome.pvalue, adjustment.name)
    return outcome


class HypothesisReport(NamedTuple):
    """The outcome of all parts, with what a result shows beside it."""

    outcome: Outcome
    labels: Labels
    engine: str
    reason: str | None  # why the statistic is not compiled
    adjustment: str | None = None  # for many tests


def hypothesis_test(
    problem: Problem,
    test: Test,
    n_resamples: float | None,
    key: Key = FIXED_KEY,
    *,
    adjust: str | None = None,
    scheme: Scheme = ORDINARY,
    advice_on_missing: str = OMIT_THEM,
) -> HypothesisReport:
    """Run a test on each part of a problem, and join the outcomes.

    By default it draws 9,999 replicates, or under `adjust` as many as each entry needs.
    """
    bound = Stacks.of(problem, scheme, key)
    is_many = adjust and sum(stack.evaluator.estimate.size for stack in bound.stacks) > _MANY_TESTS
    count = n_resamples or (999 if is_many else DEFAULT_RESAMPLES)
    done = bound.map(lambda stack: test(stack.traits, count, stack.key))
    outcome = done.values[0] if done.is_whole else _joined(done)
    if adjust:
        outcome = adjusted(outcome, done, adjust, count, None if n_resamples else test)
    for message in warnings_of(done, advice_on_missing):
        warn(message)
    if any(outcome.n_undefined.flat):
        most = np.max(np.where(np.isnan(outcome.estimate), 0, outcome.n_undefined))
        if most:
            warn(
                f"{most:,} of {outcome.null.shape[-1]:,} replicates are undefined, and count "
                "against rejection; see `n_undefined`."
            )
    labels, shown = labels_of(done, outcome.estimate.ndim), done.shown.evaluator
    return HypothesisReport(outcome, labels, shown.engine, shown.reason, adjust)


def _joined(done: Stacks[Outcome]) -> Outcome:
    parts, probabilities = done.values, None
    if any(part.probabilities is not None for part in parts):
        by_part = [
            np.full(part.null.shape, 1 / part.null.shape[-1])
            if part.probabilities is None
            else part.probabilities
            for part in parts
        ]
        probabilities = np.nan_to_num(done.joined(by_part, n_last_axes=1))
    return Outcome(
        estimate=done.joined([part.estimate for part in parts]),
        null=done.joined([part.null for part in parts], n_last_axes=1),
        pvalue=PValue(*map(done.joined, zip(*(part.pvalue for part in parts), strict=True))),
        n_undefined=done.joined([part.n_undefined for part in parts]),
        exact=all(part.exact for part in parts),
        probabilities=probabilities,
    )


def alternative_for(given: str | None, statistic: Statistic) -> str:
    """Check the user's `alternative`. By default it is two-sided, or "greater" for F or chi²."""
    if given is not None:
        return _checks.choice("alternative", given, _checks.ALTERNATIVES)
    is_unsigned = {is_upper_tailed(member.function) for member in statistic.caller.members}
    if len(is_unsigned) > 1:
        raise ValueError(
            "A statistic such as `fb.stat.f_oneway` or `fb.stat.logrank` has one tail, so give it "
            "a test of its own."
        )
    return "greater" if is_unsigned.pop() else "two-sided"
