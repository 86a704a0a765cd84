"""Coverage studies: how often intervals hold a known truth."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.arrays import as_array
from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.labels import Labels
from fastboot._driver.problem import Part, Problem
from fastboot._driver.report import labels_of
from fastboot._driver.run import Options
from fastboot._driver.stack import Stack, Stacks, stack_height
from fastboot._evaluators.base import Rebindable
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.intervals import SortCache, tail_of
from fastboot._inference.methods import METHODS
from fastboot._keys import draw_key, generator
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task, allocate, stop_if_abandoned
from fastboot._results.coverage import CoverageResult
from fastboot._schemes.scheme import ORDINARY, Scheme, as_scheme
from fastboot._typing import Floats, RandomStateLike, Seed, StatisticLike, Workers

_DEFAULT = "default"  # among `methods`, it stands for what `bootstrap` does without a `method`
# The batches of data sets run in parallel, so each one's bootstrap uses a single thread.
_ONE_THREAD = Execution(workers=1, progress=False)
_REPLICATE_COST, _ROW_COST = 20, 0.3  # rough nanoseconds for a replicate, and for each of its rows
# It completes "pass ..." in the error for a statistic of pairs.
_HOW_TO_PAIR = "`rvs` with a last axis for the pairs, such as `multivariate_normal`"


class FrozenDistribution(Protocol):
    """A distribution such as ``scipy.stats.norm(0, 1)``."""

    @property
    def rvs(self) -> Callable[..., Any]: ...


class RandomVariable(Protocol):
    """SciPy's newer kind of distribution, such as ``scipy.stats.Normal()``."""

    @property
    def sample(self) -> Callable[..., Any]: ...


Sampler = Callable[..., ArrayLike]  # it takes `size`
Population = FrozenDistribution | RandomVariable | Sampler
Truth = ArrayLike | Mapping[Any, ArrayLike]


def coverage(
    rvs: Population | Sequence[Population],
    statistic: StatisticLike,
    truth: Truth,
    *,
    n: int | Sequence[int],
    n_datasets: float = 1000,
    methods: str | Sequence[str] | None = None,
    confidence_level: float = 0.95,
    n_resamples: float = 9999,
    scheme: Scheme | None = None,
    vectorized: bool | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> CoverageResult:
    """Simulate how often each interval method covers the truth.

    Parameters
    ----------
    rvs : distribution or callable, or a sequence with one for each sample
        The population to simulate: a frozen ``scipy.stats`` distribution, or a callable.
        ``rvs(size=(count, n))`` must return `count` data sets of `n` observations, as an array of
        that shape. For paired variables, add a last axis with an entry for each variable. If the
        callable has an ``rng`` or ``random_state`` parameter, it is passed a generator, so that
        `rng` makes the whole study repeatable.
    statistic : callable, or dict of callables
        A function with one argument for each sample; see `bootstrap`.
    truth : float, array or dict
        The statistic's value in the population. For a statistic with labelled entries, it may be a
        dict with a value for each label.
    n : int or sequence of int
        The sample size: one for all samples, or one for each.
    n_datasets : int, default 1000
        The number of data sets to simulate. Each is bootstrapped independently, and none is kept.
    methods : str or sequence of str, optional
        The interval methods to study, named as in `bootstrap`. The name ``"default"`` stands for
        exactly what `bootstrap` gives without a ``method``. If `methods` is not given, that one and
        all valid methods are studied, but ``"studentized"`` only if it needs no inner bootstrap.
    confidence_level : float, default 0.95
        The nominal level of the intervals, which are two-sided.
    n_resamples : int, default 9999
        The number of resamples of each data set.
    scheme : scheme, optional
        How to resample each data set; see `bootstrap`.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        How many threads or processes to use, or where to run; see `bootstrap`.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, on a terminal or
        in a notebook.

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
    n_datasets = _checks.integer("n_datasets", n_datasets, least=1)
    n_resamples = _checks.integer("n_resamples", n_resamples, least=1)
    key, execution = draw_key(rng, random_state), Execution.of(workers, progress)
    populations = list(rvs) if isinstance(rvs, Sequence) else [rvs]
    sizes = _sample_sizes(n, len(populations))
    data_rng = generator(key)
    samplers = [_seeded_sampler(population, data_rng) for population in populations]

    # The first data set serves as an example, which shows the statistic's shape and valid methods.
    batch_size = stack_height(sum(sizes), n_resamples)
    first_batch = _simulate(samplers, sizes, min(batch_size, n_datasets))
    user_statistic = Statistic.of(statistic, vectorized, scheme=scheme, how_to_pair=_HOW_TO_PAIR)
    # Every data set is a group, but they all share the trials that are made on the example.
    user_statistic.caller.budget.allow(n_resamples)
    user_statistic.caller.budget.n_groups = 1
    example_stacks = Stacks.of(Problem(user_statistic, first_batch.lane((0,))), scheme, key)
    (example,) = example_stacks.stacks
    shape, engine = example.evaluator.estimate.shape, example.evaluator.engine
    labels = labels_of(example_stacks, len(shape))
    true_values = _true_values(truth, labels, shape)
    methods = _methods_to_study(methods, example, user_statistic)

    # Simulate the data sets batch by batch, and keep only the limits of their intervals.
    def numbered_batch(start: int, stop: int) -> tuple[int, Data]:
        return start, first_batch if start == 0 else _simulate(samplers, sizes, stop - start)

    ready = Rebindable(
        example.evaluator, is_extreme=example.traits.is_extreme, fallback=user_statistic
    )
    options = Options(
        scheme=scheme,
        methods=tuple(None if method == _DEFAULT else method for method in methods),
        n_resamples=n_resamples,
        key=key,
        execution=_ONE_THREAD,
    )
    task = Task(
        prepare=numbered_batch,
        finish=partial(_limits_of_batch, ready, options, level),
        cost=n_resamples * (_REPLICATE_COST + _ROW_COST * sum(sizes)),
        longest=1,
        multiple=batch_size,
        thread_safe=engine == "native",
        in_order=True,
    )
    limits = execution.fill(allocate((2, len(methods), *shape), n_datasets), task)
    return CoverageResult.of(limits, true_values, methods, level, engine, labels)


def _sample_sizes(n: int | Sequence[int], n_samples: int) -> list[int]:
    """Check the user's `n`, and return a size for each sample."""
    given = np.ravel(n).tolist() if np.ndim(n) > 0 else [n] * n_samples
    sizes = [_checks.integer("n", size, least=2) for size in given]
    if len(sizes) != n_samples:
        raise ValueError("`n` must be one number, or one for each of `rvs`.")
    return sizes


def _seeded_sampler(population: Population, rng: np.random.Generator) -> Sampler:
    """Return a function of `size` that draws from the population, with `rng` if it takes one."""
    if hasattr(population, "sample") and hasattr(population, "icdf"):  # a `RandomVariable`
        return lambda size: population.sample(size, rng=rng)
    function = getattr(population, "rvs", population)
    if not callable(function):
        raise TypeError(
            "`rvs` must be a distribution, a callable that takes `size`, or a sequence of them."
        )
    try:
        parameters = set(inspect.signature(function).parameters)
    except ValueError:  # some built-in functions have no signature
        parameters = set()
    if "rng" in parameters:
        return partial(function, rng=rng)
    # A family of SciPy's, such as `stats.norm`, takes `random_state` only through its `**kwds`.
    is_scipy_method = hasattr(getattr(function, "__self__", None), "random_state")
    if "random_state" in parameters or is_scipy_method:
        return partial(function, random_state=rng)
    return function


def _simulate(samplers: Sequence[Sampler], sizes: Sequence[int], n_datasets: int) -> Data:
    """Draw a batch of data sets, which are the lanes of the data that is returned."""
    samples = []
    for sampler, n_rows in zip(samplers, sizes, strict=True):
        size = (n_datasets, n_rows)
        values = as_array(sampler(size=size))
        if n_datasets == 1 and values.shape[:1] == (n_rows,):
            values = values[None]  # SciPy's multivariate distributions drop an axis of length 1
        if values.shape[:2] != size or values.ndim > 3:
            raise ValueError(f"`rvs` returned shape {values.shape} when asked for size {size}.")
        by_variable = np.moveaxis(values.reshape(n_datasets, n_rows, -1), -1, 0).copy()
        samples.append(Sample(tuple(map(Variable, by_variable)), n_rows))
    return Data(tuple(samples), lanes=(n_datasets,))


def _true_values(truth: Truth, labels: Labels, shape: tuple[int, ...]) -> Floats:
    """Check the user's `truth`, and return it as one number or an array of the statistic's shape.

    A dict or a Series that has the labels of the statistic's outputs is put in their order.
    """
    names = labels.outputs or ()
    if hasattr(truth, "keys") and set(truth.keys()) == set(names):
        by_name: Any = truth  # a dict or a Series
        truth = [by_name[name] for name in names]
    # A Series with other labels must not be taken by position. One with the default index may be.
    has_labels = hasattr(truth, "keys") and names and list(truth.keys()) != [*range(len(names))]
    if not isinstance(truth, Mapping) and not has_labels:
        values = np.asarray(truth, dtype=np.float64)
        if values.shape in ((), shape) and not np.isnan(values).any():
            return values
    raise ValueError(f"`truth` must be numbers of the statistic's shape, {shape}.")


def _methods_to_study(
    given: str | Sequence[str] | None, example: Stack, statistic: Statistic
) -> tuple[str, ...]:
    """Check the user's `methods` and drop any repeats, or choose them if none were given."""
    conventions, has_quick_se = example.design.conventions, example.traits.is_smooth
    has_default = not statistic.is_extreme or conventions.scheme != ORDINARY
    if given is None:
        first, *others = conventions.methods
        methods = [first]
        methods += [name for name in others if has_quick_se or not METHODS[name].needs_se]
        if has_default:
            methods.append(_DEFAULT)
        return tuple(methods)
    names = [given] if isinstance(given, str) else list(given)
    allowed = [*METHODS, _DEFAULT]
    if not names:
        _checks.choice("methods", None, allowed)  # raises the error that lists them
    methods = [_checks.choice("methods", name, allowed) for name in names]
    if _DEFAULT in methods and not has_default:
        statistic.refuse_extreme("So it has no default interval without a `scheme`.")
    return tuple(dict.fromkeys(methods))


def _limits_of_batch(
    statistic: Rebindable, options: Options, level: float, numbered_batch: tuple[int, Data]
) -> Floats:
    """Bootstrap a batch of data sets, and return limits of shape (2, methods, *outputs, data sets).

    The batch comes with the number of its first data set. A data set's resamples follow from its
    number, so they do not depend on how the study is cut into batches.
    """
    first_number, data = numbered_batch
    assert data.lanes is not None
    parts = [Part(lane=(i,), stream=first_number + i) for i in range(data.lanes[0])]
    tail = tail_of(level, "two-sided")

    def limits_of(datasets: Sequence[Part]) -> Floats:
        stop_if_abandoned()
        run = resample(Problem(statistic, data, tuple(datasets)), options)
        cache: SortCache = {}
        summaries = [
            run.intervals(method, cache).summary(tail, "two-sided") for method in options.methods
        ]
        # A limit that equals the truth, but for rounding error, counts as covering it.
        outwards = run.replicates.tolerance[..., None] * [-1, 1]
        return np.moveaxis(np.array([summary.limits + outwards for summary in summaries]), -1, 0)

    # Only stacked parts gain by running together.
    if options.scheme.stackable and len(parts) > 1:
        return limits_of(parts)
    return np.stack([limits_of([part]) for part in parts], axis=-1)
