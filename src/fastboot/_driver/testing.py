"""What every hypothesis test has: a null gives replicates, and a tally turns them into p-values."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from fastboot import _checks
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.statistic import Statistic
from fastboot._inference import pvalues, ties
from fastboot._inference.pvalues import PValue
from fastboot._inference.tolerance import tie_tolerance
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task, allocate
from fastboot._statistics.builtin import has_no_sign
from fastboot._typing import Array, Floats, Key, Mask, immutable


@immutable
class UnderNull:
    """A statistic, and the task for `count` replicates of it under the null hypothesis."""

    observed: Evaluator
    task: Task
    count: int
    numbers: Data | Sequence[Array]  # whose rounding errors decide the ties
    exact: bool = False  # the task lists every arrangement
    pilot: Callable[[], Task] | None = None  # of random arrangements, even if `task` lists them all
    shape: tuple[int, ...] | None = None  # of a replicate, if several lanes share it


@immutable
class Outcome:
    """What a test found. Its arrays have the estimate's shape, and `null` the replicates last."""

    estimate: Floats
    null: Floats
    pvalue: PValue
    n_undefined: Array
    exact: bool = False
    unadjusted: Floats | None = None
    has_maxima: bool = False  # `null` holds only each replicate's largest score
    probabilities: Floats | None = None  # of each value in `null`, if those are not equally likely
    most_resamples: int | None = None  # that any entry had, if some had more than `null` holds

    def where(self, chosen: Mask, other: "Outcome") -> "Outcome":
        pvalue = PValue(*np.where(chosen, self.pvalue, other.pvalue))
        null = np.where(chosen[..., None], self.null, other.null)
        return Outcome(
            self.estimate, null, pvalue, np.where(chosen, self.n_undefined, other.n_undefined)
        )


@immutable
class Tally:
    """Keeps every replicate, and counts those that are as extreme as the estimate."""

    alternative: str
    execution: Execution
    keeps_all: ClassVar[bool] = True  # so each entry has a null distribution of its own

    def __call__(self, under: UnderNull) -> Outcome:
        estimate = under.observed.estimate
        shape = estimate.shape if under.shape is None else under.shape
        null = self.execution.fill(allocate(shape, under.count), under.task)
        null = null.reshape(*shape, *[1] * (estimate.ndim - len(shape)), under.count)
        return self.compared(estimate, null, under.numbers, under.exact)

    def compared(
        self, estimate: Floats, null: Floats, data: Data | Sequence[Array], exact: bool = False
    ) -> Outcome:
        shape = (*estimate.shape, null.shape[-1])
        full = null if null.shape == shape else np.broadcast_to(null, shape)
        tally = ties.tally(full, estimate, tie_tolerance(estimate, full, data))
        pvalue = pvalues.from_tally(tally, estimate, null.shape[-1], self.alternative, exact)
        return Outcome(estimate, null, pvalue, tally[2], exact)


class Null(Protocol):
    """Tests one part of a problem, with up to `count` replicates from the stream of a key."""

    def __call__(self, observed: Evaluator, tally: Tally, count: Any, key: Key) -> Outcome: ...


def alternative_for(value: object, statistic: Statistic) -> str:
    """From the user's argument: by default two-sided, or for a statistic without a sign, upper."""
    if value is not None:
        return _checks.choice("alternative", value, _checks.ALTERNATIVES)
    unsigned = {has_no_sign(member.function) for member in statistic.caller.members}
    if len(unsigned) > 1:
        raise ValueError("`fb.stat.f_oneway` has one tail, so give it a test of its own.")
    return "greater" if unsigned.pop() else "two-sided"
