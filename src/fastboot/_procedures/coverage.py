"""Coverage studies: how often intervals hold a known truth."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.samples import Data, Sample, Variable
from fastboot._engine.choose import Subject
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.execution import Execution
from fastboot._engine.native import Native
from fastboot._engine.task import Task, allocate, stop_if_abandoned
from fastboot._inference import intervals, options
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem
from fastboot._procedures.resampling import Resampling
from fastboot._results.coverage import CoverageResult
from fastboot._schemes.draw import Lanewise, substream
from fastboot._schemes.scheme import ORDINARY, Design, Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._statistics.gradient import smooth_part
from fastboot._typing import Floats, Key, Seed

_BATCH_VALUES = 1 << 17
_MOST_BATCHED_ROWS = 2000  # beyond this, a data set's own overhead no longer matters
_ALONE = Execution(workers=1, progress=False)


def coverage(
    rvs: Any,
    statistic: Any,
    truth: Any,
    *,
    n: int | Sequence[int],
    n_datasets: float = 1000,
    methods: str | Sequence[str] | None = None,
    confidence_level: float = 0.95,
    n_resamples: float = 9999,
    scheme: Any = None,
    vectorized: bool | None = None,
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> CoverageResult:
    """Simulate how often each interval method covers the truth.

    Parameters
    ----------
    rvs : distribution or callable, or a sequence of them for several samples
        A frozen ``scipy.stats`` distribution, or a callable. ``rvs(size=(count, n))`` returns a
        data set on each line; one more axis holds paired variables. If it has an ``rng`` or
        ``random_state`` parameter it is given a generator, so that `rng` fixes the whole study.
    statistic : callable, or dict of callables
    truth : float or array
        The statistic's value in the population.
    n : int or sequence of int
        Rows in each sample.
    n_datasets : int, default 1000
        Each gets its own resamples, and none is kept.
    methods : str or sequence of str, optional
        By default all that are valid, but ``"studentized"`` only if it needs no inner bootstrap.
    confidence_level, n_resamples, scheme, vectorized, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    CoverageResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> from scipy import stats
    >>> study = fb.coverage(stats.expon(), np.mean, 1, n=10, n_resamples=999, rng=1)
    >>> bool(study.coverage["percentile"] < 0.9 < study.coverage["studentized"])
    True
    """
    level, scheme = options.confidence(confidence_level), arguments.scheme(scheme)
    count = arguments.integer("n_datasets", n_datasets, least=1)
    n_resamples = arguments.integer("n_resamples", n_resamples, least=1)
    key, execution = arguments.draw_key(rng, random_state), arguments.execution(workers, progress)
    samplers = list(rvs) if isinstance(rvs, Sequence) else [rvs]
    sizes = [
        arguments.integer("n", each, least=2)
        for each in (np.ravel(n).tolist() if np.ndim(n) else [n] * len(samplers))
    ]
    if len(sizes) != len(samplers):
        raise ValueError("`n` must be one number, or one for each of `rvs`.")
    generator = np.random.default_rng(key)
    draw = partial(_datasets, [_seeded(each, generator) for each in samplers], sizes)
    batch = max(1, min(64, _BATCH_VALUES // max(n_resamples, 64 * sum(sizes))))

    first = draw(min(batch, count))
    subject = arguments.subject(statistic, vectorized)
    problem = Problem(
        first.lane((0,)),
        subject,
        scheme=scheme,
        to_pair="rvs` with a last axis for the pairs, such as `multivariate_normal",
    )
    (evaluator,), (design,) = problem.evaluators, problem.designs(key)
    names = problem.labels.outputs or ()
    if hasattr(truth, "keys") and set(truth.keys()) == set(names):
        truth = [truth[name] for name in names]
    truths = np.asarray(np.nan if isinstance(truth, Mapping) else truth, dtype=np.float64)
    if truths.shape not in ((), problem.estimate.shape) or np.isnan(truths).any():
        raise ValueError(
            f"`truth` must be numbers of the statistic's shape, {problem.estimate.shape}."
        )
    chosen = _methods(methods, design, evaluator)
    study = _Study(
        subject, evaluator, scheme, problem.uses_extremes, chosen, level, n_resamples, key
    )

    def prepare(start: int, stop: int) -> tuple[int, Data]:
        return start, first if start == 0 else draw(stop - start)

    cost = n_resamples * (20 + 0.3 * sum(sizes))
    task = Task(prepare, study.limits, cost, 1, batch, evaluator.engine == "native", in_order=True)
    limits = execution.fill(allocate((2, len(chosen), *problem.estimate.shape), count), task)
    return CoverageResult.of(limits, truths, chosen, level, evaluator.engine, problem.labels)


def _seeded(rvs: Any, generator: np.random.Generator) -> Callable[..., Any]:
    if hasattr(rvs, "sample") and hasattr(rvs, "icdf"):  # SciPy's newer kind of distribution
        return lambda size: rvs.sample(size, rng=generator)
    function = getattr(rvs, "rvs", rvs)
    if not callable(function):
        raise TypeError(
            "`rvs` must be a distribution, a callable that takes `size`, or a sequence of them."
        )
    try:
        names = inspect.signature(function).parameters.keys() & {"rng", "random_state"}
    except ValueError:  # some built-in functions have no signature
        names = set()
    if not names and hasattr(getattr(function, "__self__", None), "random_state"):
        names = {"random_state"}  # a family of SciPy's hides it among its keywords
    return partial(function, **dict.fromkeys(sorted(names)[-1:], generator))


def _datasets(samplers: Sequence[Callable[..., Any]], sizes: Sequence[int], count: int) -> Data:
    samples = []
    for rvs, n_rows in zip(samplers, sizes, strict=True):
        values = as_array(rvs(size=(count, n_rows)))
        if count == 1 and values.shape[:1] == (n_rows,):  # SciPy's multivariate ones squeeze
            values = values[None]
        if values.shape[:2] != (count, n_rows) or values.ndim > 3:
            raise ValueError(
                f"`rvs` returned shape {values.shape} when asked for size {(count, n_rows)}."
            )
        columns = np.moveaxis(values.reshape(count, n_rows, -1), -1, 0).copy()
        samples.append(Sample(tuple(map(Variable, columns)), n_rows))
    return Data(tuple(samples), (count,))


def _methods(given: Any, design: Design, evaluator: Evaluator) -> tuple[str, ...]:
    if given is None:
        quick = isinstance(evaluator, Native) and smooth_part(evaluator.expression) is not None
        default, *others = design.rules.methods
        return default, *(each for each in others if quick or each != "studentized")
    listed = [given] if isinstance(given, str) else list(given) or [None]
    methods = tuple(
        dict.fromkeys(options.choice("methods", each, intervals.METHODS) for each in listed)
    )
    for method in methods:
        design.rules.check(method)
    return methods


@dataclass(frozen=True)
class _Study:
    subject: Subject
    evaluator: Evaluator
    scheme: Scheme
    extreme: bool
    methods: tuple[str, ...]
    level: float
    n_resamples: int
    key: Key

    def limits(self, prepared: tuple[int, Data]) -> Floats:
        """Of shape (2, methods, *outputs, data sets). Batching changes no data set's resamples."""
        first, data = prepared
        keys = [substream(self.key, first + i) for i in range((data.lanes or (0,))[0])]
        small = max(data.sizes) <= _MOST_BATCHED_ROWS
        if isinstance(self.evaluator, Native) and self.scheme == ORDINARY and small:
            designs = [ORDINARY.design(data, key, self.extreme) for key in keys]
            draws = list(
                map(
                    Lanewise.of,
                    zip(*(each.draws for each in designs), strict=True),
                    [keys] * len(data.samples),
                )
            )
            try:
                return self._limits(
                    self.evaluator.on(data), replace(designs[0], draws=draws), keys[0]
                )
            except NotCompiled:
                pass
        return np.stack([self._of_one(data.lane((i,)), key) for i, key in enumerate(keys)], axis=-1)

    def _of_one(self, data: Data, key: Key) -> Floats:
        design = self.scheme.design(data, key, self.extreme)
        try:
            return self._limits(self.evaluator.on(data), design, key)
        except NotCompiled as obstacle:
            if self.scheme.weighted:
                raise ValueError(
                    f"{self.scheme!r} needs a compiled `statistic`, but {obstacle}."
                ) from None
            return self._limits(self.subject.called(data, None), design, key)

    def _limits(self, evaluator: Evaluator, design: Design, key: Key) -> Floats:
        stop_if_abandoned()
        resampling = Resampling(evaluator, design, key, _ALONE)
        replicates = resampling.resample(self.n_resamples, studentize="studentized" in self.methods)
        if "BCa" in self.methods:
            replicates = replace(
                replicates, acceleration=resampling.acceleration(replicates.tolerance)
            )
        summaries = intervals.summaries(
            replicates, self.methods, self.level, "two-sided", design.rules.recentred
        )
        ties = replicates.tolerance[..., None] * [-1, 1]  # a limit on the truth covers it
        return np.moveaxis(np.array([summary.limits + ties for summary in summaries]), -1, 0)
