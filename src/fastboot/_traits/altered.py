"""Trials of a statistic on altered data, within a number of calls."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.samples import Data, Place
from fastboot._evaluators.base import Evaluator
from fastboot._inference.ties import all_near
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task, with_this_threads_settings
from fastboot._traits.typical_values import Lane
from fastboot._typing import Array, Floats

Change = Callable[[Data], Data]

_BATCH_CELLS = 1 << 13  # the trials of data that is no larger make one batch
_MOST_TRIALS = 200  # a compiled statistic has no budget of calls, but its trials still take time


class Trials:
    """The default interval's trials on one stack. They get the calls that the jackknife leaves.

    `in_other_groups(lane, place, constant)` gives the other values that a column has under `by`.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        execution: Execution,
        in_other_groups: Callable[[Lane, Place, Array], list[Array]],
    ) -> None:
        self.evaluator, self.execution, self._n_made = evaluator, execution, 0
        self.in_other_groups = in_other_groups

    @property
    def n_left(self) -> float:
        return max(min(self.evaluator.spare_calls, _MOST_TRIALS - self._n_made), 0)

    def _spend(self, n_trials: int) -> None:
        self._n_made += n_trials
        self.evaluator.spend_calls(n_trials)

    def estimates(
        self, changes: Sequence[Change], shape: tuple[int, ...] | None = None
    ) -> list[Floats]:
        """The statistic after each change, with this `shape` or the estimate's.

        It is NaN if that is unknown, because the statistic fails or no call is left.
        """
        shape = self.evaluator.estimate.shape if shape is None else shape
        values = np.full((*shape, len(changes)), np.nan)
        changes = changes[: int(self.n_left)]
        self._spend(len(changes))
        called = self.evaluator.called
        if changes and not (called and self._in_one_batch(called, changes, values)):
            run = partial(_estimates, called or self.evaluator, changes, shape)
            if called:
                cost = max(called.call_cost, 1.0)
                task = Task(range, with_this_threads_settings(run), cost, 1, thread_safe=False)
                self.execution.fill(values[..., : len(changes)], task)
            else:
                values[..., : len(changes)] = run(range(len(changes)))
        return [values[..., i] for i in range(values.shape[-1])]

    def _in_one_batch(self, called: Evaluator, changes: Sequence[Change], out: Floats) -> bool:
        """Give a vectorized function all of the trials at once, and the data itself last.

        If the data's value changes, one trial has spoilt the others, as it does under a guard
        against any negative value. Returns whether the batch has worked.
        """
        data = called.data
        is_small = sum(variable.n_cells for variable in data.variables) <= _BATCH_CELLS
        if len(changes) < 2 or not (called.takes_batches and is_small and self.n_left):
            return False
        self._spend(1)
        by_variable = zip(
            *[change(data).arrays() for change in changes], data.arrays(), strict=True
        )
        values = attempt(called.estimates_on_batch, [np.stack(a, axis=-2) for a in by_variable])
        if values is UNKNOWN or not all_near(values[..., -1], called.estimate, 1e-12):
            return False
        out[..., : len(changes)] = values[..., :-1].reshape(*out.shape[:-1], -1)
        return True


def _estimates(
    evaluator: Evaluator, changes: Sequence[Change], shape: tuple[int, ...], numbers: range
) -> Floats:
    values = np.full((*shape, len(numbers)), np.nan)
    for i, number in enumerate(numbers):
        estimate = attempt(evaluator.estimate_on, changes[number](evaluator.data))
        if estimate is not UNKNOWN and estimate.size == values[..., i].size:
            values[..., i] = estimate.reshape(shape)
    return values
