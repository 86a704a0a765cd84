"""Bootstrap confidence intervals."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data
from fastboot._engine.evaluator import Evaluator, Studentized
from fastboot._engine.pool import Execution, allocate, in_pieces
from fastboot._inference import distribution, intervals, options, ties
from fastboot._inference.intervals import Replicates
from fastboot._procedures import arguments
from fastboot._procedures.jackknife import leave_out_each
from fastboot._procedures.problem import Problem
from fastboot._results.bootstrap import BootstrapResult, Deferred, Run
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._typing import Floats, Key, Seed

_RECHECKED = 8
_NOT_A_CONTINUATION = "`bootstrap_result` comes from other data, or another statistic or scheme."


def bootstrap(
    data: Any,
    statistic: Callable[..., Any],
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
    nan_policy: str = "propagate",
    workers: int | None = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, standard error and bias.

    Takes every argument of ``scipy.stats.bootstrap``, with the same meaning.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame.
    statistic : callable
        Takes one argument for each sample. NumPy's reductions and those in `fastboot.stat` run
        in the kernel; the result's ``engine`` says whether this one did.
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
    nan_policy : {"propagate", "omit", "raise"}
        Omitting drops whole pairs.
    workers : int, optional
        Threads. By default a compiled statistic uses every core, and any other callable is called
        from this thread alone.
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
    problem = Problem(
        data,
        statistic,
        paired=paired,
        axis=axis,
        vectorized=vectorized,
        nan_policy=nan_policy,
        batch=batch,
    )
    if method is None:
        problem.subject.refuse_extreme(
            "Pass `scheme=fb.Subsample(rate=...)`, or name a `method` to go ahead regardless."
        )

    evaluators = [problem.subject.evaluator(part) for part in problem.parts]
    estimate = problem.joined([evaluator.estimate for evaluator in evaluators])
    earlier = _earlier(bootstrap_result, estimate, chosen)
    n_foreign = earlier.values.shape[-1]
    if isinstance(bootstrap_result, BootstrapResult):
        key, n_foreign = bootstrap_result._run.key, bootstrap_result._run.n_foreign
    if earlier.values.shape[-1] + n_new == 0:
        raise ValueError("`n_resamples` must be positive, since `bootstrap_result` is empty.")
    problem.warn_if_undefined(estimate)

    parts = [Resampling(evaluator, key, execution) for evaluator in evaluators]
    for i, part in enumerate(parts):
        part.check_continues(_share(problem, earlier, i), n_foreign)
    drawn = [
        part.resample(n_new, _share(problem, earlier, i), studentize=chosen == "studentized")
        for i, part in enumerate(parts)
    ]
    replicates = _joined(problem, drawn)

    def acceleration() -> Floats:
        return problem.joined(
            [p.acceleration(r.tolerance) for p, r in zip(parts, drawn, strict=True)]
        )

    late = Deferred(acceleration)
    if chosen == "BCa" or evaluators[0].engine == "native":
        replicates = replace(replicates, acceleration=late.get())
    else:
        for part in parts:
            part.detach()
    run = Run(
        replicates, late, key, n_foreign, evaluators[0].engine, evaluators[0].reason, problem.labels
    )
    return BootstrapResult(run, chosen, level, alternative)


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
            raise ValueError(_NOT_A_CONTINUATION)

    def resample(
        self, n_new: int, earlier: Replicates | None = None, studentize: bool = False
    ) -> Replicates:
        earlier = earlier or _none_yet(self.evaluator.estimate)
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
        tolerance = ties.tolerance(estimate, values, self.evaluator.data.arrays())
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


def _none_yet(estimate: Floats) -> Replicates:
    return Replicates(estimate, np.empty((*estimate.shape, 0)), estimate)


def _earlier(result: Any, estimate: Floats, method: str) -> Replicates:
    """The replicates that this run continues from."""
    if result is None:
        return _none_yet(estimate)
    if not hasattr(result, "bootstrap_distribution"):
        raise ValueError("`bootstrap_result` must be the result of an earlier bootstrap.")
    values = np.asarray(result.bootstrap_distribution, dtype=np.float64)
    if values.ndim == 0 or values.shape[:-1] != estimate.shape:
        raise ValueError(_NOT_A_CONTINUATION)
    if isinstance(result, BootstrapResult):
        return result._run.replicates
    if method == "studentized":
        raise ValueError("`method='studentized'` can only continue a fastboot `bootstrap_result`.")
    return Replicates(estimate, values, estimate)


_PER_REPLICATE = ("values", "errors")


def _share(problem: Problem, replicates: Replicates, part: int) -> Replicates:
    present = {
        f.name: a for f in fields(Replicates) if (a := getattr(replicates, f.name)) is not None
    }
    return Replicates(
        **{k: problem.share(a, part, k in _PER_REPLICATE) for k, a in present.items()}
    )


def _joined(problem: Problem, parts: list[Replicates]) -> Replicates:
    names = [f.name for f in fields(Replicates) if getattr(parts[0], f.name) is not None]
    return Replicates(
        **{k: problem.joined([getattr(p, k) for p in parts], k in _PER_REPLICATE) for k in names}
    )
