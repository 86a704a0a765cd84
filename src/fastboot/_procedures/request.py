"""From what a bootstrap is asked for to its run, over lanes and groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.labels import groups
from fastboot._data.samples import TooFewRows
from fastboot._engine.called import Called
from fastboot._engine.execution import Execution
from fastboot._inference import intervals, options
from fastboot._inference.intervals import Replicates
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem, padded
from fastboot._procedures.resampling import NOT_A_CONTINUATION, Resampling
from fastboot._results.bootstrap import BootstrapResult, Deferred, Run
from fastboot._schemes.draw import substream
from fastboot._schemes.scheme import Design, Rules
from fastboot._typing import Floats, Key
from fastboot._warn import warn

_TAIL = 0.025
_TINY_GROUP = 5  # up to this many rows, a statistic that raises is taken to need more


@dataclass(frozen=True)
class Request:
    method: str | None
    n_new: int | None  # None for every distinct resample
    key: Key
    execution: Execution
    earlier: Replicates | None = None
    n_foreign: int = 0

    @classmethod
    def checked(
        cls, method: Any, n_resamples: Any, result: Any, key: Key, execution: Execution
    ) -> "Request":
        """`result` is one to continue, or None."""
        chosen = None if method is None else options.choice("method", method, intervals.METHODS)
        every = isinstance(n_resamples, float) and n_resamples == math.inf
        n_new = (
            None if every else arguments.integer("n_resamples", n_resamples, int(result is None))
        )
        if result is None:
            return cls(chosen, n_new, key, execution)
        if every or getattr(result, "probabilities", None) is not None:
            raise ValueError("`bootstrap_result` cannot be combined with `n_resamples=np.inf`.")
        if isinstance(result, BootstrapResult):
            run = result._run
            return cls(chosen, n_new, run.key, execution, run.replicates, run.n_foreign)
        values = np.asarray(getattr(result, "bootstrap_distribution", 0), dtype=np.float64)
        if values.ndim == 0 or not (values.shape[-1] or n_new):
            raise ValueError("`bootstrap_result` must be the result of an earlier bootstrap.")
        unknown = np.zeros(values.shape[:-1])
        return cls(
            chosen, n_new, key, execution, Replicates(unknown, values, unknown), values.shape[-1]
        )

    def _method_for(self, designs: Sequence[Design]) -> str:
        """One for all: if any part has few clusters, all are studentized."""
        defaults = [design.rules.methods[0] for design in designs]
        method = self.method or max(defaults, key=lambda each: each == "studentized")
        for design in designs:
            design.rules.check(method)
        if method == "studentized" and self.n_foreign:
            raise ValueError("`method='studentized'` can only continue a result of fastboot's.")
        return method

    def run(self, problem: Problem, designs: Sequence[Design] | None = None) -> Run:
        designs = designs or problem.designs(self.key)
        method = self._method_for(designs)
        return self._sound(problem.solve(partial(self._run, problem, designs, method)))

    def _sound(self, run: Run) -> Run:
        """Studentizing by default gives way if it would lose a whole tail of the replicates."""
        errors, chances = run.replicates.errors, run.replicates.probabilities
        if self.method or errors is None:
            return run
        chances = 1 / errors.shape[-1] if chances is None else np.nan_to_num(chances)
        if np.max(((errors == 0) * chances).sum(axis=-1)) <= _TAIL:
            return run
        warn(
            "Too many resamples have no spread to studentize by, so the interval is BCa. With few "
            "clusters it is too short."
        )
        return replace(run, method="BCa")

    def _replicates(self, part: Resampling, earlier: Replicates | None, method: str) -> Replicates:
        if self.n_new is None:
            return part.enumerate(method == "studentized")
        if earlier:
            part.check_continues(earlier, self.n_foreign)
        return part.resample(self.n_new, earlier, method == "studentized")

    def _run(self, problem: Problem, designs: Sequence[Design], method: str) -> Run:
        if self.earlier and self.earlier.estimate.shape != problem.estimate.shape:
            raise ValueError(NOT_A_CONTINUATION)
        pairs = zip(problem.evaluators, designs, strict=True)
        parts = [Resampling(*pair, self.key, self.execution) for pair in pairs]
        drawn = [
            self._replicates(
                part, self.earlier and self.earlier.each(partial(problem.share, i)), method
            )
            for i, part in enumerate(parts)
        ]
        replicates = Replicates.combined(problem.joined, drawn)

        def acceleration() -> Floats:
            pairs = zip(parts, drawn, strict=True)
            return problem.joined([part.acceleration(own.tolerance) for part, own in pairs])

        late = Deferred(acceleration)
        used = max(problem.evaluators, key=lambda each: isinstance(each, Called))
        if "BCa" not in designs[0].rules.methods:
            late = Deferred(None)
        elif method == "BCa" or not isinstance(used, Called):
            replicates = replace(replicates, acceleration=late.get())
        else:
            for part in parts:
                part.detach()
        return Run(
            replicates=replicates,
            late_acceleration=late,
            rules=_shared([design.rules for design in designs], problem),
            method=method,
            uses_extremes=problem.uses_extremes,
            key=self.key,
            n_foreign=self.n_foreign,
            engine=used.engine,
            reason=used.reason,
            labels=problem.labels,
        )

    def run_groups(self, problem: Problem, columns: list[Any]) -> Run:
        """Each group has its own stream. One that is too small is NaN, with a note."""
        rows = groups(columns, problem.data)
        if self.earlier and self.earlier.estimate.shape[:1] != (len(rows),):
            raise ValueError(NOT_A_CONTINUATION)
        usable: dict[int, tuple[Problem, list[Design]]] = {}
        failure: Exception = TooFewRows("`data` has no rows.")
        for i, of_group in enumerate(rows.values()):
            group = problem.restricted(of_group)
            try:
                usable[i] = group, group.designs(substream(self.key, i))
            except TooFewRows as error:
                failure = error
        if not usable:
            raise failure
        method = self._method_for([each for _, designs in usable.values() for each in designs])
        runs = {}
        for i, (group, designs) in usable.items():
            earlier = self.earlier and self.earlier.each(partial(_of_group, i))
            own = replace(self, key=substream(self.key, i), earlier=earlier)
            try:
                runs[i] = group.solve(partial(own._run, group, designs, method))
            except Exception as error:
                error.add_note(f"In the group {list(rows)[i]} of `by`.")
                if min(group.data.sizes) > _TINY_GROUP:
                    raise
                failure = error
        if not runs:
            raise failure

        def stacked(arrays: Sequence[Any], trailing: int = 0) -> Floats:
            arrays = padded(arrays) if trailing else arrays
            if len({array.shape for array in arrays}) > 1:
                raise ValueError("`statistic` must return one shape for every group of `by`.")
            whole = np.full((len(rows), *arrays[0].shape), np.nan)
            whole[list(runs)] = arrays
            return whole

        shown = max(runs.values(), key=lambda run: run.reason is not None)
        notes = tuple("" if i in runs else "too few rows" for i in range(len(rows)))
        late = [run.late_acceleration for run in runs.values()]
        run = replace(
            shown,
            key=self.key,
            rules=_shared([run.rules for run in runs.values()], problem),
            replicates=Replicates.combined(stacked, [run.replicates for run in runs.values()]),
            late_acceleration=Deferred(lambda: stacked([each.get() for each in late])),
            labels=replace(shown.labels, by=tuple(columns), groups=tuple(rows), notes=notes),
        )
        return self._sound(run)


def _shared(rules: Sequence[Rules], problem: Problem) -> Rules:
    """If the parts estimated different settings, the scheme is shown as it was given."""
    alike = all(each.scheme == rules[0].scheme for each in rules)
    return rules[0] if alike else replace(rules[0], scheme=problem.scheme)


def _of_group(group: int, array: Floats, trailing: int) -> Floats:
    return array[group, ...]
