"""The bootstrap of one problem: its replicates, and what its intervals need."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboot._data.samples import Data
from fastboot._engine.evaluator import Evaluator, Studentized
from fastboot._engine.execution import Execution
from fastboot._engine.task import allocate, in_pieces
from fastboot._inference import distribution, ties
from fastboot._inference.intervals import Replicates
from fastboot._procedures.jackknife import leave_out_each
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._typing import Floats, Key

NOT_A_CONTINUATION = "`bootstrap_result` comes from other data, or another statistic or scheme."
_RECHECKED = 8


class Resampling:
    """The bootstrap of one evaluator."""

    def __init__(self, evaluator: Evaluator, key: Key, execution: Execution) -> None:
        self.evaluator = evaluator
        self.key = key
        self.execution = execution
        self.draws = self._draws(evaluator.data)

    def _draws(self, data: Data, first_sample: int = 0) -> Sequence[Draw]:
        return [with_replacement(self.key, i, n) for i, n in enumerate(data.sizes, first_sample)]

    def _studentized(self) -> Studentized:
        return self.evaluator.studentized(self.draws, lambda d: self._draws(d, len(self.draws)))

    def check_continues(self, earlier: Replicates, n_foreign: int) -> None:
        """The last few of the earlier replicates must come out again."""
        stop = earlier.values.shape[-1]
        start = max(stop - _RECHECKED, n_foreign)
        if start == stop:
            return

        def again() -> Floats:
            if earlier.errors is None:
                return in_pieces(self.evaluator.replicates(self.draws), start, stop)
            return in_pieces(self._studentized().task, start, stop)[0]

        values, slack = again(), 1e3 * earlier.tolerance[..., None]
        if np.allclose(earlier.values[..., start:], values, 1e-9, slack, equal_nan=True):
            return
        if np.array_equal(values, again(), equal_nan=True):  # or else the statistic is random
            raise ValueError(NOT_A_CONTINUATION)

    def resample(
        self, n_new: int, earlier: Replicates | None = None, studentize: bool = False
    ) -> Replicates:
        earlier = earlier or Replicates.none_yet(self.evaluator.estimate)
        estimate, start = self.evaluator.estimate, earlier.values.shape[-1]
        errors = observed_error = None
        if studentize:
            both = allocate((2, *estimate.shape), start + n_new)
            values, errors = both
            if earlier.errors is None:
                start = 0  # the same stream gives the earlier replicates again, with their errors
            else:
                both[..., :start] = earlier.values, earlier.errors
            plan = self._studentized()
            self.execution.fill(both, plan.task, start)
            observed_error = plan.observed_error
        else:
            values = allocate(estimate.shape, start + n_new)
            values[..., :start] = earlier.values
            self.execution.fill(values, self.evaluator.replicates(self.draws), start)
        tolerance = ties.tolerance(estimate, values, self.evaluator.data.numbers())
        return Replicates(estimate, values, tolerance, None, errors, observed_error)

    def acceleration(self, tolerance: Floats) -> Floats:
        if not np.isfinite(self.evaluator.estimate).any():
            return np.zeros(tolerance.shape)
        quiet = replace(self.execution, progress=self.execution.progress and None)
        values = leave_out_each(self.evaluator, self.draws, quiet, self.key)
        return distribution.acceleration(values, tolerance)

    def detach(self) -> None:
        """Keep a copy of the data, which the user may change before it is next needed."""
        self.evaluator = self.evaluator.on(self.evaluator.data.copy())
