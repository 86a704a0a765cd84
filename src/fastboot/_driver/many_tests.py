"""Holm's and the false discovery rate's p-values, with more resamples where they are needed.

The least p-value of 9,999 resamples is too large to stand out among thousands of tests. So entries
that few replicates have passed are tested again with ten times as many (Besag and Clifford 1991).
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from fastboot._driver.stack import Stack, Stacks
from fastboot._driver.tallies import Outcome
from fastboot._inference.joint import holm_or_fdr
from fastboot._inference.pvalues import PValue
from fastboot._traits.traits import Traits
from fastboot._typing import Floats, Key, Mask

_ENOUGH_PASSED = 100  # replicates, which give a p-value to within a tenth
_SETTLED = 1e-3  # an adjusted p-value below this needs no more digits
_RESAMPLES_PER_TEST = 100  # past this many, the least p-value is significant by any adjustment
_MOST_VALUES = 10**7  # held at once


class Test(Protocol):
    def __call__(self, traits: Traits, n_resamples: float, key: Key) -> Outcome:
        """Test one part of a problem, with up to so many resamples from the stream of a key."""

    def without_replicates(self) -> "Test | None":
        """The same test, keeping no replicates; None if it needs them for its p-values."""


def adjusted(
    first: Outcome, done: Stacks[Outcome], adjust: str, count: float, test: Test | None
) -> Outcome:
    """Adjust the p-values of a first round of `count` resamples. Given the `test`, draw more."""
    pvalues, mc_errors = np.array(first.pvalue.value), np.array(first.pvalue.error)
    is_undecided = np.ones(pvalues.shape, dtype=bool)
    while test and count + 1 < max(10_000, _RESAMPLES_PER_TEST * pvalues.size):
        is_undecided &= (mc_errors > 0) & (holm_or_fdr(pvalues, adjust) > _SETTLED)
        is_undecided &= pvalues * (count + 1) < 2 * _ENOUGH_PASSED
        if not is_undecided.any():
            break
        count = 10 * count + 9
        parts = [
            _retest(stack, done.piece_of(stack, is_undecided), int(count), test)
            for stack in done.stacks
        ]
        retested = done.joined(parts, n_last_axes=1)
        pvalues[is_undecided], mc_errors[is_undecided] = retested[is_undecided].T
    outcome = with_holm_or_fdr(first, PValue(pvalues, mc_errors), adjust)
    return replace(outcome, most_resamples=int(count) if test else None)


def with_holm_or_fdr(outcome: Outcome, unadjusted: PValue, adjust: str) -> Outcome:
    joint = holm_or_fdr(unadjusted.value, adjust)
    pvalue = PValue(joint, unadjusted.error * joint / unadjusted.value)
    return replace(outcome, pvalue=pvalue, unadjusted=unadjusted.value)


def _retest(stack: Stack, is_wanted: Mask, count: int, test: Test) -> Floats:
    """New p-values for at least the wanted entries, with their errors along a last axis."""
    evaluator, pvalues = stack.evaluator, np.full((*is_wanted.shape, 2), np.nan)
    lanes = evaluator.data.lanes
    if not is_wanted.any():
        return pvalues
    lean_test = test.without_replicates()
    test = lean_test or test
    if not lanes or is_wanted.shape[-1:] != lanes[-1:]:
        return np.stack(test(stack.traits, count, stack.key).pvalue, axis=-1)
    columns = np.flatnonzero(is_wanted.reshape(-1, lanes[-1]).any(axis=0))
    step = max(1, _MOST_VALUES // count // (is_wanted.size // lanes[-1]))
    if lean_test:
        step = len(columns)
    for block in np.split(columns, range(step, len(columns), step)):
        traits = stack.traits.of(evaluator.on(evaluator.data.select_lanes(block)))
        pvalues[..., block, :] = np.stack(test(traits, count, stack.key).pvalue, axis=-1)
    return pvalues
