"""Coverage studies: how often intervals hold a known truth."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.arrays import as_array
from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Part, Problem
from fastboot._driver.report import labels_of
from fastboot._driver.run import Options
from fastboot._driver.stack import Stack, Stacks, stack_height
from fastboot._evaluators.base import Ready
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.intervals import SortCache, tail_of
from fastboot._inference.methods import METHODS
from fastboot._keys import draw_key, generator
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task, allocate, stop_if_abandoned
from fastboot._results.coverage import CoverageResult
from fastboot._schemes.scheme import ORDINARY, as_scheme
from fastboot._typing import Floats, Seed

_DEFAULT = "default"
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
        ``"default"`` is exactly what `bootstrap` gives without a ``method``. By default that and
        all that are valid, but ``"studentized"`` only if it needs no inner bootstrap.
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
    level, scheme = _checks.confidence(confidence_level), as_scheme(scheme)
    count = _checks.integer("n_datasets", n_datasets, least=1)
    n_resamples = _checks.integer("n_resamples", n_resamples, least=1)
    key, execution = draw_key(rng, random_state), Execution.of(workers, progress)
    samplers = list(rvs) if isinstance(rvs, Sequence) else [rvs]
    sizes = [
        _checks.integer("n", each, least=2)
        for each in (np.ravel(n).tolist() if np.ndim(n) else [n] * len(samplers))
    ]
    if len(sizes) != len(samplers):
        raise ValueError("`n` must be one number, or one for each of `rvs`.")
    source = generator(key)
    draw = partial(_datasets, [_seeded(each, source) for each in samplers], sizes)
    batch = stack_height(sum(sizes), n_resamples)

    first = draw(min(batch, count))
    to_pair = "rvs` with a last axis for the pairs, such as `multivariate_normal"
    subject = Statistic.of(statistic, vectorized, scheme=scheme, to_pair=to_pair)
    bound = Stacks.of(Problem(subject, first.lane((0,))), scheme, key)
    (example,) = bound.stacks
    shape = example.evaluator.estimate.shape
    labels = labels_of(bound, len(shape))
    names = labels.outputs or ()
    if hasattr(truth, "keys") and set(truth.keys()) == set(names):
        truth = [truth[name] for name in names]
    truths = np.asarray(np.nan if isinstance(truth, Mapping) else truth, dtype=np.float64)
    if truths.shape not in ((), shape) or np.isnan(truths).any():
        raise ValueError(f"`truth` must be numbers of the statistic's shape, {shape}.")
    chosen = _methods(methods, example, subject)
    named = tuple(None if method == _DEFAULT else method for method in chosen)
    ready = Ready(example.evaluator, is_extreme=example.traits.is_extreme, fallback=subject)
    study = partial(_limits, ready, Options(scheme, named, n_resamples, key, _ALONE), level)

    def prepare(start: int, stop: int) -> tuple[int, Data]:
        return start, first if start == 0 else draw(stop - start)

    cost = n_resamples * (20 + 0.3 * sum(sizes))
    task = Task(prepare, study, cost, 1, batch, example.evaluator.engine == "native", in_order=True)
    limits = execution.fill(allocate((2, len(chosen), *shape), count), task)
    return CoverageResult.of(limits, truths, chosen, level, example.evaluator.engine, labels)


def _seeded(rvs: Any, source: np.random.Generator) -> Callable[..., Any]:
    if hasattr(rvs, "sample") and hasattr(rvs, "icdf"):  # SciPy's newer kind of distribution
        return lambda size: rvs.sample(size, rng=source)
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
    return partial(function, **dict.fromkeys(sorted(names)[-1:], source))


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


def _methods(given: Any, example: Stack, statistic: Statistic) -> tuple[str, ...]:
    conventions, quick = example.design.conventions, example.traits.is_smooth
    has_default = not statistic.is_extreme or conventions.scheme != ORDINARY
    if given is None:
        cheap = (
            each for each in conventions.methods[1:] if quick or not METHODS[each].needs_errors
        )
        return conventions.methods[0], *cheap, *[_DEFAULT] * has_default
    listed = [given] if isinstance(given, str) else list(given) or [None]
    methods = tuple(
        dict.fromkeys(_checks.choice("methods", e, [*METHODS, _DEFAULT]) for e in listed)
    )
    if _DEFAULT in methods and not has_default:
        statistic.refuse_extreme("So it has no default interval without a `scheme`.")
    return methods


def _limits(statistic: Ready, options: Options, level: float, batch: tuple[int, Data]) -> Floats:
    """Of shape (2, methods, *outputs, data sets). Batching changes no data set's resamples."""
    first, data = batch
    parts = [Part(lane=(i,), stream=first + i) for i in range((data.lanes or (0,))[0])]

    def limits(own: Sequence[Part]) -> Floats:
        stop_if_abandoned()
        run = resample(Problem(statistic, data, tuple(own)), options)
        sorts: SortCache = {}
        tail = tail_of(level, "two-sided")
        found = [run.intervals(each, sorts).summary(tail, "two-sided") for each in options.methods]
        ties = run.replicates.tolerance[..., None] * [-1, 1]  # a limit on the truth covers it
        return np.moveaxis(np.array([summary.limits + ties for summary in found]), -1, 0)

    # Only stacked parts gain by running together.
    if options.scheme.stackable and len(parts) > 1:
        return limits(parts)
    return np.stack([limits([part]) for part in parts], axis=-1)
