"""Bootstrap confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.labels import column_names, groups
from fastboot._engine.execution import Execution
from fastboot._engine.native import Native
from fastboot._inference import intervals, options
from fastboot._inference.intervals import Replicates
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem, TooFewRows
from fastboot._procedures.resampling import NOT_A_CONTINUATION, Resampling
from fastboot._results.bootstrap import BootstrapResult, Deferred, Run
from fastboot._typing import Floats, Key, Seed
from fastboot._warn import warn


def bootstrap(
    data: Any,
    statistic: Any,
    *,
    n_resamples: float = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str | None = None,
    bootstrap_result: Any = None,
    rng: Seed = None,
    random_state: Any = None,
    by: Any = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, standard error and bias.

    Takes every argument of ``scipy.stats.bootstrap``, with the same meaning.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame.
    statistic : callable, or dict of callables
        Takes one argument for each sample. NumPy's reductions, those in `fastboot.stat` and most
        short functions of your own run in the kernel; the result says whether this one did. The
        entries of a dict share their resamples.
    n_resamples : int, default 9999
    batch : int, optional
        Resamples that a vectorized callable receives at a time. It never changes the result.
    vectorized : bool, optional
        Whether `statistic` takes ``axis``. By default, read from its signature.
    paired : bool, default False
        Draw the same rows from every sample.
    axis : int, default 0
        The axis of the rows.
    confidence_level : float, default 0.95
    alternative : {"two-sided", "less", "greater"}
        ``"less"`` gives an upper bound, ``"greater"`` a lower one.
    method : {"BCa", "percentile", "basic", "BC", "normal", "studentized"}, optional
        The default, BCa, corrects for bias and skewness and respects the statistic's range.
        ``"studentized"`` covers best for the mean of a small skewed sample. The others are
        simpler, and less accurate.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data, to extend by `n_resamples`, which may then be 0. Its
        stream goes on, so the outcome is exactly that of one longer run.
    rng : int or numpy.random.Generator, optional
    random_state : int or numpy.random.RandomState, optional
        SciPy's older name; an integer seeds a ``RandomState``.
    by : column name or list of them, optional
        Bootstrap each group of a frame's rows by itself. The groups, in sorted order, are the
        first axis of the result.
    nan_policy : {"propagate", "omit", "raise"}
        Omitting drops whole pairs.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        Threads, or processes to use instead. By default a compiled statistic uses every core,
        and any other callable is called from this thread alone.
    progress : bool, optional
        By default a bar appears after two seconds, on a terminal or in a notebook.

    Returns
    -------
    BootstrapResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.bootstrap([1, 2, 2, 3, 3, 3, 4, 5, 9], np.median, rng=1)
    >>> [float(limit) for limit in result.confidence_interval]
    [2.0, 5.0]
    """
    level = options.confidence(confidence_level)
    alternative = options.choice("alternative", alternative, options.ALTERNATIVES)
    chosen = options.choice("method", "BCa" if method is None else method, intervals.METHODS)
    n_new = arguments.integer("n_resamples", n_resamples, least=int(bootstrap_result is None))
    execution = arguments.execution(workers, progress)
    key = arguments.draw_key(rng, random_state)
    columns = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if by is not None and (not columns or len(column_names(*columns)) < len(columns)):
        raise ValueError("`by` must be the name of a column of `data`, or a list of such names.")
    problem = Problem(
        data,
        statistic,
        paired=paired,
        axis=axis,
        vectorized=vectorized,
        nan_policy=nan_policy,
        batch=batch,
        label_columns=columns,
    )
    if method is None:
        problem.subject.refuse_extreme(
            "Pass `scheme=fb.Subsample(rate=...)`, or name a `method` to go ahead regardless."
        )
    request = _Request(chosen, n_new, execution, key).continuing(bootstrap_result)
    run = request.run_groups(problem, columns) if columns else request.run(problem)
    if method is None and run.uses_extremes:
        warn(
            "The statistic uses a minimum or maximum, for which the ordinary bootstrap is "
            "inconsistent. See `fb.Subsample`, or name a `method` to silence this."
        )
    problem.warn_if_undefined(run.replicates.estimate[run.labels.usable])
    return BootstrapResult(run, chosen, level, alternative)


@dataclass(frozen=True)
class _Request:
    method: str
    n_new: int
    execution: Execution
    key: Key
    earlier: Replicates | None = None
    n_foreign: int = 0

    def continuing(self, result: Any) -> "_Request":
        if result is None:
            return self
        if isinstance(result, BootstrapResult):
            run = result._run
            return replace(self, key=run.key, earlier=run.replicates, n_foreign=run.n_foreign)
        values = np.asarray(getattr(result, "bootstrap_distribution", 0), dtype=np.float64)
        if values.ndim == 0 or values.shape[-1] + self.n_new == 0:
            raise ValueError("`bootstrap_result` must be the result of an earlier bootstrap.")
        if self.method == "studentized":
            raise ValueError("`method='studentized'` can only continue a result of fastboot's.")
        unknown = np.zeros(values.shape[:-1])
        return replace(
            self, earlier=Replicates(unknown, values, unknown), n_foreign=values.shape[-1]
        )

    def run(self, problem: Problem) -> Run:
        return problem.solve(lambda: self._run(problem))

    def _run(self, problem: Problem) -> Run:
        if self.earlier and self.earlier.estimate.shape != problem.estimate.shape:
            raise ValueError(NOT_A_CONTINUATION)
        parts = [Resampling(each, self.key, self.execution) for each in problem.evaluators]
        drawn = []
        for i, part in enumerate(parts):
            earlier = self.earlier and self.earlier.each(partial(problem.share, i))
            if earlier:
                part.check_continues(earlier, self.n_foreign)
            drawn.append(part.resample(self.n_new, earlier, self.method == "studentized"))
        replicates = Replicates.combined(problem.joined, drawn)

        def acceleration() -> Floats:
            pairs = zip(parts, drawn, strict=True)
            return problem.joined([part.acceleration(own.tolerance) for part, own in pairs])

        late = Deferred(acceleration)
        if self.method == "BCa" or all(isinstance(each, Native) for each in problem.evaluators):
            replicates = replace(replicates, acceleration=late.get())
        else:
            for part in parts:
                part.detach()
        used = max(problem.evaluators, key=lambda each: each.reason is not None)
        return Run(
            replicates=replicates,
            late_acceleration=late,
            key=self.key,
            n_foreign=self.n_foreign,
            engine=used.engine,
            reason=used.reason,
            uses_extremes=bool(used.quantile_levels & {0, 1}),
            labels=problem.labels,
        )

    def run_groups(self, problem: Problem, columns: list[Any]) -> Run:
        """Each group has its own stream. One that is too small is NaN, with a note."""
        rows = groups(columns, problem.data)
        if self.earlier and self.earlier.estimate.shape[:1] != (len(rows),):
            raise ValueError(NOT_A_CONTINUATION)
        runs: dict[int, Run] = {}
        notes = [""] * len(rows)
        for i, of_group in enumerate(rows.values()):
            earlier = self.earlier and self.earlier.each(partial(_of_group, i))
            own = replace(self, key=(self.key[0], self.key[1] ^ i << 32), earlier=earlier)
            try:
                runs[i] = own.run(problem.restricted(of_group))
            except TooFewRows as error:
                notes[i], failure = "too few rows", error
        if not runs:
            raise failure if rows else TooFewRows("`data` has no rows.")

        def stacked(arrays: Sequence[Any], trailing: int = 0) -> Floats:
            if len({array.shape for array in arrays}) > 1:
                raise ValueError("`statistic` must return one shape for every group of `by`.")
            whole = np.full((len(rows), *arrays[0].shape), np.nan)
            whole[list(runs)] = arrays
            return whole

        shown = max(runs.values(), key=lambda run: run.reason is not None)
        return replace(
            shown,
            key=self.key,
            replicates=Replicates.combined(stacked, [run.replicates for run in runs.values()]),
            late_acceleration=Deferred(
                lambda: stacked([r.late_acceleration.get() for r in runs.values()])
            ),
            labels=replace(shown.labels, by=tuple(columns), groups=tuple(rows), notes=tuple(notes)),
        )


def _of_group(group: int, array: Floats, trailing: int) -> Floats:
    return array[group, ...]
