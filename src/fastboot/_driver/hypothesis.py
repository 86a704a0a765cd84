"""The one hypothesis test, behind every procedure that gives p-values."""

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._driver.many_tests import adjusted
from fastboot._driver.problem import Problem
from fastboot._driver.report import labels_of, warnings_of
from fastboot._driver.stack import Stack, Stacks
from fastboot._driver.testing import Null, Outcome, Tally
from fastboot._evaluators.base import Evaluator
from fastboot._inference.pvalues import PValue
from fastboot._keys import FIXED_KEY
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Key
from fastboot._warn import warn

_MANY_TESTS = 200


def hypothesis_test(
    problem: Problem,
    null: Null,
    tally: Tally,
    count: float | None,
    key: Key = FIXED_KEY,
    *,
    adjust: str | None = None,
    scheme: Scheme = ORDINARY,
    cure: str | None = None,
) -> tuple[Outcome, Evaluator, Labels, str | None]:
    """The outcome of all parts, with what to show beside it. `cure` is for missing values.

    Without a `count` it draws 9,999 replicates, or under `adjust` as many as each entry needs.
    """

    def run(evaluator: Evaluator, stack: Stack, count: float) -> Outcome:
        return null(evaluator, tally, count, stack.key)

    bound = Stacks.of(problem, scheme, key)
    is_many = adjust and sum(each.evaluator.estimate.size for each in bound.stacks) > _MANY_TESTS
    first = count or (999 if is_many else 9999)
    done = bound.each(lambda stack: run(stack.evaluator, stack, first))
    outcome = done.values[0] if done.is_whole else _joined(done)
    if adjust:
        outcome = adjusted(outcome, done, adjust, first, None if count else run)
    for message in warnings_of(done, *[cure] if cure else []):
        warn(message)
    if any(outcome.n_undefined.flat) and (
        most := np.max(outcome.n_undefined * ~np.isnan(outcome.estimate))
    ):
        warn(
            f"{most:,} of {outcome.null.shape[-1]:,} replicates are undefined, and count "
            "against rejection; see `n_undefined`."
        )
    return outcome, done.shown, labels_of(done, outcome.estimate.ndim), adjust


def _joined(done: Stacks[Outcome]) -> Outcome:
    parts, chances = done.values, None
    if any(each.probabilities is not None for each in parts):
        even = (np.full(each.null.shape, 1 / each.null.shape[-1]) for each in parts)
        own = [
            e if p.probabilities is None else p.probabilities
            for p, e in zip(parts, even, strict=True)
        ]
        chances = np.nan_to_num(done.joined(own, trailing=1))
    return Outcome(
        done.joined([each.estimate for each in parts]),
        done.joined([each.null for each in parts], trailing=1),
        PValue(*map(done.joined, zip(*(each.pvalue for each in parts), strict=True))),
        done.joined([each.n_undefined for each in parts]),
        all(each.exact for each in parts),
        probabilities=chances,
    )
