"""The bootstrap of one problem: its replicates, and what its intervals need."""

from dataclasses import replace

import numpy as np

from fastboot._engine.evaluator import Evaluator, Studentized
from fastboot._engine.execution import Execution
from fastboot._engine.simulated import simulated
from fastboot._engine.task import Task, allocate, in_pieces
from fastboot._inference import distribution, exact
from fastboot._inference.intervals import Replicates
from fastboot._inference.tolerance import tie_tolerance
from fastboot._procedures.jackknife import leave_out_each
from fastboot._procedures.little import little_bootstraps
from fastboot._schemes import enumeration
from fastboot._schemes.scheme import Design
from fastboot._typing import Floats, Key

NOT_A_CONTINUATION = "`bootstrap_result` comes from other data, or another statistic or scheme."
_RECHECKED = 8


class Resampling:
    """The bootstrap of one evaluator."""

    def __init__(
        self, evaluator: Evaluator, design: Design, key: Key, execution: Execution
    ) -> None:
        self.evaluator = evaluator
        self.design = design
        self.key = key
        self.execution = execution

    def _replicates(self) -> Task:
        if self.design.simulation:
            return simulated(self.evaluator, self.design.simulation, None)
        return self.evaluator.replicates(self.design.draws)

    def _studentized(self) -> Studentized:
        evaluator, design = self.evaluator, self.design
        if design.simulation:
            task = simulated(evaluator, design.simulation, design.draws)
            return Studentized(task, evaluator.standard_error(design.draws))
        return evaluator.studentized(design.draws, self.key)

    def check_continues(self, earlier: Replicates, n_foreign: int) -> None:
        """The last few of the earlier replicates must come out again."""
        if self.design.subsets or earlier.period:
            raise ValueError("A bag of little bootstraps cannot be continued; raise `n_subsets`.")
        stop = earlier.values.shape[-1]
        start = max(stop - _RECHECKED, n_foreign)
        if start == stop:
            return

        def again() -> Floats:
            if earlier.errors is None:
                return in_pieces(self._replicates(), start, stop)
            return in_pieces(self._studentized().task, start, stop)[0]

        values, slack = again(), 1e3 * earlier.tolerance[..., None]
        if np.allclose(earlier.values[..., start:], values, 1e-9, slack, equal_nan=True):
            return
        if np.array_equal(values, again(), equal_nan=True):  # or else the statistic is random
            raise ValueError(NOT_A_CONTINUATION)

    def resample(
        self, n_new: int, earlier: Replicates | None = None, studentize: bool = False
    ) -> Replicates:
        if self.design.subsets:
            return little_bootstraps(self.evaluator, self.design.subsets, n_new, self.execution)
        if self.design.smaller:
            self._refuse_growth()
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
            self.execution.fill(values, self._replicates(), start)
        tolerance = tie_tolerance(estimate, values, self.evaluator.data)
        scale = None if self.design.scale == 1 else np.full(estimate.shape, self.design.scale)
        return Replicates(estimate, values, tolerance, None, errors, observed_error, scale)

    def _refuse_growth(self) -> None:
        """Repeating every row changes a sum or a t statistic by the same factor each time."""
        data, once = self.evaluator.data, self.evaluator.estimate
        twice, again = (
            self.evaluator.on(
                data.subset([np.repeat(np.arange(n), k) for n in data.sizes])
            ).estimate
            for k in (2, 4)
        )
        with np.errstate(all="ignore"):
            first, second = np.log(twice / once), np.log(again / twice)
        grows = (np.abs(first) > 0.3) & (np.abs(first - second) < 0.1)
        if not grows.any():
            return
        spread = np.abs(once) > 1e-9 * max(
            np.abs(np.nan_to_num(each, posinf=0, neginf=0)).max()
            for each in data.numbers() or [once]
        )
        if np.any(spread & grows):
            raise ValueError(
                f"The `statistic` depends on the number of rows, as a sum or a t does, so "
                f"{self.design.rules.scheme!r} cannot rescale it. Use a mean or a difference."
            )

    def enumerate(self, studentize: bool) -> Replicates:
        scheme = self.design.rules.scheme
        if not scheme.enumerable:
            raise ValueError(f"The resamples of {scheme!r} cannot be listed; give `n_resamples`.")
        draws, count = enumeration.enumerated(self.design.draws)
        listed = Resampling(
            self.evaluator, replace(self.design, draws=draws), self.key, self.execution
        )
        every = listed.resample(count, studentize=studentize)
        both = np.stack([every.values] if every.errors is None else [every.values, every.errors])
        tolerance = np.broadcast_to(every.tolerance, both.shape[:-1])
        both, chances = exact.distinct(both, tolerance, enumeration.probabilities(draws, count))
        return replace(
            every,
            values=both[0],
            errors=both[1] if studentize else None,
            probabilities=np.broadcast_to(chances, both.shape[1:]),
        )

    def acceleration(self, tolerance: Floats) -> Floats:
        draws = self.design.jackknifed
        if draws is None or not np.isfinite(self.evaluator.estimate).any():
            return np.zeros(tolerance.shape)
        quiet = replace(self.execution, progress=self.execution.progress and None)
        parts = [
            distribution.acceleration(
                leave_out_each(part, draws, quiet, self.key), tolerance[where]
            )
            for where, part in self.evaluator.in_slices()
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def detach(self) -> None:
        """Keep a copy of the data, which the user may change before it is next needed."""
        self.evaluator = self.evaluator.detached()
