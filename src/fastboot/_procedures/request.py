"""From what a bootstrap is asked for to its run, over lanes and groups."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastboot._data.labels import Groups, groups
from fastboot._data.samples import TooFewRows
from fastboot._engine.called import Called, on_common_labels
from fastboot._engine.caller import Trial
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

T = TypeVar("T")

_TAIL = 0.025
_TINY_GROUP = 5  # up to this many rows, a statistic that raises only marks its group


@dataclass(frozen=True)
class Request:
    method: str | None
    n_new: int | None  # None for every distinct resample
    key: Key
    execution: Execution
    earlier: Replicates | None = None
    n_foreign: int = 0
    earlier_groups: tuple[tuple[Any, ...], ...] = ()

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
            return cls(
                chosen, n_new, run.key, execution, run.replicates, run.n_foreign, run.labels.groups
            )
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
        if (
            method == "studentized"
            and self.n_foreign
            and self.earlier
            and self.earlier.errors is None
        ):
            raise ValueError("`method='studentized'` can only continue one stream of fastboot's.")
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

    def run_by(self, problem: Problem, by: Any) -> Run:
        return (
            self.run(problem) if by is None else self._run_groups(problem, groups(by, problem.data))
        )

    def _run_groups(self, problem: Problem, found: Groups) -> Run:
        """Each group has its own stream. A small one that fails is NaN, with a note."""
        count = len(found.keys)
        if self.earlier and self.earlier.estimate.shape[:1] != (count,):
            raise ValueError(NOT_A_CONTINUATION)
        parts = [problem.restricted(rows) for rows in found.rows]
        keys = [substream(self.key, number) for number in found.streams]
        failures: dict[int, Exception] = {}
        notes = [""] * count

        def each_group(work: Callable[[int], T]) -> dict[int, T]:
            done = {}
            for i in (i for i in range(count) if i not in failures):
                try:
                    done[i] = work(i)
                except Exception as error:
                    error.add_note(f"In the group {found.keys[i]} of `by`.")
                    if not isinstance(error, TooFewRows) and min(parts[i].data.sizes) > _TINY_GROUP:
                        raise
                    failures[i], notes[i] = error, _note(parts[i], error)
            if not done:
                raise failures.get(count - 1, TooFewRows("`data` has no rows."))
            return done

        usable = each_group(lambda i: (parts[i].estimate, parts[i].designs(keys[i]))[1])
        own = [each for i in usable for each in parts[i].evaluators]
        shared = iter(on_common_labels(own))
        for i in usable:
            parts[i].evaluators = [next(shared) for _ in parts[i].evaluators]
        has_absent = any(getattr(e, "widened", None) for i in usable for e in parts[i].evaluators)
        method = self._method_for([each for designs in usable.values() for each in designs])
        places = {key: i for i, key in enumerate(self.earlier_groups)}

        def run_group(i: int) -> Run:
            place = places.get(found.keys[i], found.streams[i])
            earlier = self.earlier and self.earlier.each(partial(_of_group, place))
            own = replace(self, key=keys[i], earlier=earlier)
            return parts[i].solve(partial(own._run, parts[i], usable[i], method))

        runs = each_group(run_group)
        if real := [note for note in notes if note and not note.startswith("too few")]:
            warn(f"{len(real):,} small group(s) of `by` have no result; the first raised {real[0]}")

        def stacked(arrays: Sequence[Any], trailing: int = 0) -> Floats:
            arrays = padded(arrays) if trailing else arrays
            if len({array.shape for array in arrays}) > 1:
                raise ValueError("`statistic` must return one shape for every group of `by`.")
            whole = np.full((count, *arrays[0].shape), np.nan)
            whole[list(runs)] = arrays
            return whole

        shown = max(runs.values(), key=lambda run: run.reason is not None)
        counted: list[Any] = [run.labels.rows for run in runs.values()]
        lanes = max((np.shape(each)[:-2] for each in counted), key=len)
        spare = shown.replicates.estimate.ndim - len(lanes)
        rows = np.zeros((count, *[1] * spare, *lanes, 2, len(problem.n_given)), dtype=np.intp)
        for i, each in zip(runs, counted, strict=True):
            rows[i] = each
        late = [run.late_acceleration for run in runs.values()]
        run = replace(
            shown,
            key=self.key,
            rules=_shared([run.rules for run in runs.values()], problem),
            replicates=Replicates.combined(stacked, [run.replicates for run in runs.values()]),
            late_acceleration=Deferred(lambda: stacked([each.get() for each in late])),
            has_absent_labels=has_absent,
            labels=replace(
                shown.labels,
                by=found.titles,
                groups=found.keys,
                notes=tuple(notes),
                categories=found.categories,
                rows=rows,
            ),
        )
        return self._sound(run)


def _note(group: Problem, error: Exception) -> str:
    """Rows are too few if the statistic fails on them, or on one fewer, but not on many copies."""
    if isinstance(error, TooFewRows):
        return error.note
    data, trial = group.data, Trial(group.subject.caller, group.data)
    rows = [np.arange(n) for n in data.sizes]
    variants = rows, [each[1:] for each in rows], [np.tile(each, 8) for each in rows]
    every, fewer, many = (trial(data.arguments(each)) for each in variants)
    if many is not None and (every is None or fewer is None):
        return TooFewRows.note
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.100}"


def _shared(rules: Sequence[Rules], problem: Problem) -> Rules:
    """If the parts estimated different settings, the scheme is shown as it was given."""
    alike = all(each.scheme == rules[0].scheme for each in rules)
    return rules[0] if alike else replace(rules[0], scheme=problem.scheme)


def _of_group(group: int, array: Floats, trailing: int) -> Floats:
    return array[group, ...]
