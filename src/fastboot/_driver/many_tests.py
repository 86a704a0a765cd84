"""Holm's and the false discovery rate's p-values, with more resamples where they are needed.

The least p-value of 9,999 resamples is too large to stand out among thousands of tests. So entries
that few replicates have passed are tried again with ten times as many (Besag and Clifford 1991).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._driver.stack import Stack, Stacks
from fastboot._driver.testing import Outcome
from fastboot._evaluators.base import Evaluator
from fastboot._inference.joint import stepwise
from fastboot._inference.pvalues import PValue
from fastboot._typing import Floats, Mask

_ENOUGH_PASSED = 100  # replicates, which give a p-value to within a tenth
_SETTLED = 1e-3  # an adjusted p-value below this needs no more digits
_RESAMPLES_PER_TEST = 100  # past this many, the least p-value is significant by any adjustment
_MOST_VALUES = 10**7  # held at once

Retry = Callable[[Evaluator, Stack, int], Outcome]  # the test again, with this many resamples


def adjusted(
    first: Outcome, done: Stacks[Outcome], adjust: str, count: Any, retry: Retry | None
) -> Outcome:
    pvalues, errors = np.array(first.pvalue.value), np.array(first.pvalue.error)
    undecided = np.ones(pvalues.shape, dtype=bool)
    while retry and count < max(9999, _RESAMPLES_PER_TEST * pvalues.size):
        undecided &= (errors > 0) & (stepwise(pvalues, adjust) > _SETTLED)
        undecided &= pvalues * (count + 1) < 2 * _ENOUGH_PASSED
        if not undecided.any():
            break
        count = 10 * count + 9
        parts = [_again(stack, done.share(stack, undecided), count, retry) for stack in done.stacks]
        again = done.joined(parts, trailing=1)
        pvalues[undecided], errors[undecided] = again[undecided].T
    joint = stepwise(pvalues, adjust)
    pvalue = PValue(joint, errors * joint / pvalues)
    return replace(
        first, pvalue=pvalue, unadjusted=pvalues, most_resamples=count if retry else None
    )


def _again(stack: Stack, wanted: Mask, count: int, retry: Retry) -> Floats:
    """The p-values of these entries, beside their errors."""
    evaluator, found = stack.evaluator, np.full((*wanted.shape, 2), np.nan)
    lanes = evaluator.data.lanes
    if not wanted.any():
        return found
    if not lanes or wanted.shape[-1:] != lanes[-1:]:
        return np.stack(retry(evaluator, stack, count).pvalue, axis=-1)
    columns = np.flatnonzero(wanted.reshape(-1, lanes[-1]).any(axis=0))
    step = max(1, _MOST_VALUES // count // (wanted.size // lanes[-1]))
    for some in np.split(columns, range(step, len(columns), step)):
        own = evaluator.on(evaluator.data.of_lanes(some))
        found[..., some, :] = np.stack(retry(own, stack, count).pvalue, axis=-1)
    return found
