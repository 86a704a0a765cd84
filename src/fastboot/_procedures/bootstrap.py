"""Bootstrap confidence intervals."""

from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.labels import column_names, grouping_column_names
from fastboot._driver.bootstrap import resample
from fastboot._driver.labels import Labels
from fastboot._driver.problem import Problem, apply_weights
from fastboot._driver.run import Options, Run
from fastboot._driver.traced_once import traced_once
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.replicates import Replicates
from fastboot._keys import generator_state_hash
from fastboot._parallel.failures import Failures
from fastboot._partitioned.evaluator import Partitioned
from fastboot._partitioned.partitions import NeedsMemory, Partitions
from fastboot._results.bootstrap import BootstrapResult
from fastboot._schemes.scheme import ORDINARY, Conventions, Scheme
from fastboot._typing import Key, RandomStateLike, RowLabels, Samples, Seed, StatisticLike, Workers


class HasReplicates(Protocol):
    """The result of another library's bootstrap, such as SciPy's."""

    @property
    def bootstrap_distribution(self) -> ArrayLike: ...


def bootstrap(
    data: Samples,
    statistic: StatisticLike,
    *,
    n_resamples: float = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str | None = None,
    bootstrap_result: BootstrapResult | HasReplicates | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
    whole_rows: bool | None = None,
    scheme: Scheme | None = None,
    by: RowLabels | None = None,
    frequencies: RowLabels | None = None,
    nan_policy: str = "propagate",
    errors: str = "raise",
    workers: Workers = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, standard error and bias.

    Takes every argument of ``scipy.stats.bootstrap``, with the same meaning.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame. A Dask collection or a
        large ``numpy.memmap`` is processed block by block, and is never loaded whole.
    statistic : callable, or dict of callables
        A function with one argument for each sample. It may return a number, an array, a dict, a
        named tuple, a Series or a frame; labelled values are matched by label from one resample to
        the next. The functions in a dict are all computed on the same resamples.

        NumPy's reductions, those in `fastboot.stat` and most short functions of your own are
        compiled, which is much faster. The result's ``engine`` says whether this one was.
    n_resamples : int or np.inf, default 9999
        The number of resamples. ``np.inf`` gives the exact bootstrap distribution, by listing every
        distinct resample with its probability; there may be up to ten million of them.
    batch : int, optional
        How many resamples a vectorized callable receives at a time. It never changes the result.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    paired : bool, default False
        Draw the same rows from every sample, so that pairs stay together.
    axis : int, default 0
        The axis of each sample along which its rows (observations) lie.
    confidence_level : float, default 0.95
        The level of the interval, between 0 and 1.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        ``"less"`` gives an upper bound, ``"greater"`` a lower one.
    method : {"expanded", "BCa", "percentile", "basic", "BC", "normal", "studentized"}, optional
        How the interval is computed. The default, ``"expanded"``, aims for the nominal coverage
        even in small or heavy-tailed samples. It is BCa, widened for those, and has an infinite
        limit where the data cannot set one. The others are textbook formulas. A `scheme` may have a
        different default, and may allow only some of the methods.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data. Its replicates are kept, and `n_resamples` more are
        added; that number may then be 0. The outcome is exactly that of one longer run if you pass
        no `rng`, the same seed, or the same generator without having used it since. With any other
        `rng`, the new replicates are drawn from that.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable. Without one, each call draws different
        resamples; but once ``np.random.seed`` has been called, NumPy's global generator is used.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`. An integer seeds a ``RandomState``.
    whole_rows : bool, optional
        If True, `statistic` receives each 2-d array or frame whole, with all of its columns. If
        False, it is applied to each column separately. By default, scikit-learn's metrics and
        functions written for a frame receive it whole, and any other function goes column by
        column. If a function could be meant either way, an error asks you to choose.
    scheme : scheme, optional
        How to resample, if the rows are not independent or the statistic is a minimum or maximum:
        `Stratified`, `Cluster`, `Survey`, `MovingBlock`, `CircularBlock`, `Stationary`, `Sieve`,
        `Subsample`, `Bayesian`, `Parametric` or `BagOfLittleBootstraps`. By default, rows are drawn
        independently and with replacement.
    by : column name, array of labels, or a list of them, optional
        Bootstrap each group of rows separately. The groups are the first axis of the result. They
        are in sorted order, or for a Categorical in the order of its categories.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for. The data is treated as if each row were repeated
        that many times.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        What to do about missing values: pass them on to `statistic`, leave them out, or raise an
        error. ``"omit"`` drops a whole row or pair if it has a missing value in a column that
        `statistic` reads.
    errors : {"raise", "undefined"}, default "raise"
        What to do if `statistic` raises an error on a resample: end the run, or count that
        replicate in ``n_undefined`` and go on. The result then shows the first error. An error on
        the data as given always ends the run.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        How many threads or processes to use, or where to run. By default a compiled statistic uses
        every core, and any other is called only from the calling thread. If you give a number, a
        long run of a statistic that is not compiled is shared among that many processes.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, on a terminal or
        in a notebook.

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
    level = _checks.confidence(confidence_level)
    alternative = _checks.choice("alternative", alternative, _checks.ALTERNATIVES)
    is_new = bootstrap_result is None
    # `Options.of` advances the user's generator, whose state is noted before and after. By those
    # marks a later call can tell that it was given the generator as this one left it.
    marks_before = () if is_new else generator_state_hash(rng, random_state)
    fewest_resamples = 1 if is_new else 0
    options = Options.of(
        scheme, method, n_resamples, rng, random_state, workers, progress, fewest_resamples
    )
    failures = Failures(errors)
    if failures.are_undefined:
        options = options._replace(execution=options.execution.reporting_to(failures))
    has_frequencies = frequencies is not None
    user_statistic = Statistic.of(
        statistic, vectorized, batch, whole_rows, options.scheme, has_frequencies, failures=failures
    )
    if "studentized" in options.methods:
        user_statistic = user_statistic._replace(needs_sums=True)
    if method is None and scheme is None:
        user_statistic.refuse_extreme("Pass `scheme=fb.Subsample(rate=...)`.")
    resumed_by = generator_state_hash(rng, random_state)

    earlier = None
    if bootstrap_result is not None:
        earlier = _earlier_run(bootstrap_result, options)
        has_rng = rng is not None or random_state is not None
        if not has_rng or _continues_stream(earlier, options, marks_before):
            options = options._replace(key=earlier.key)
            resumed_by = earlier.resumed_by + resumed_by
    budget = user_statistic.caller.budget
    if options.n_resamples is not None:
        budget.allow(options.n_resamples + (earlier.replicates.values.shape[-1] if earlier else 0))

    # Read the data and resample it: block by block if it is partitioned, and otherwise in memory.
    run = None
    partitions = Partitions.of(data, paired, axis, whole_rows)
    if partitions is not None:
        needs_all_rows = by is not None or has_frequencies
        run = _resample_partitions(
            partitions, user_statistic, options, earlier, nan_policy, needs_all_rows
        )
    if run is None:
        label_columns = []
        if scheme is not None or has_frequencies or by is not None:
            label_columns = [
                *options.scheme.columns,
                *column_names(frequencies),
                *grouping_column_names(by, data),
            ]
        samples = user_statistic.read(
            data, paired=paired, axis=axis, label_columns=label_columns, nan_policy=nan_policy
        )
        weighted_statistic, weighted_samples = apply_weights(
            user_statistic, samples, options.scheme, frequencies, obstacle=options.needs_rows
        )
        problem = Problem.of(weighted_statistic, weighted_samples, nan_policy, by)
        budget.n_groups = len(problem.groups.keys) if problem.groups else 1
        if problem.groups and not has_frequencies:
            problem = traced_once(problem, user_statistic)
        run = resample(problem, options, earlier)

    if resumed_by:
        run = replace(run, resumed_by=resumed_by)
    return BootstrapResult(run, run.method, level, alternative)


def _earlier_run(result: BootstrapResult | HasReplicates, options: Options) -> Run:
    """Check the user's `bootstrap_result`, and return the run that is to be extended.

    Another library's result gives a run that has nothing but its replicates.
    """
    if options.n_resamples is None or getattr(result, "probabilities", None) is not None:
        raise ValueError("`bootstrap_result` cannot be combined with `n_resamples=np.inf`.")
    if isinstance(result, BootstrapResult):
        return result._run
    values = np.asarray(getattr(result, "bootstrap_distribution", 0), dtype=np.float64)
    if values.ndim == 0 or values.shape[-1] + options.n_resamples == 0:
        raise ValueError("`bootstrap_result` must be the result of an earlier bootstrap.")
    unknown = np.zeros(values.shape[:-1])
    return Run(
        replicates=Replicates(estimate=unknown, values=values, tolerance=unknown),
        conventions=Conventions(ORDINARY),
        method="",
        key=options.key,
        engine="",
        labels=Labels(None),
        n_foreign=values.shape[-1],
    )


def _continues_stream(earlier: Run, options: Options, generator_marks: tuple[Key, ...]) -> bool:
    """Whether a call that was given an `rng` should go on with the earlier run's random stream.

    It should if it draws nothing new, has the same seed, or has a generator as that run left it.
    """
    if options.n_resamples == 0:
        return True
    known = {earlier.key, *earlier.resumed_by}
    return options.key in known or not known.isdisjoint(generator_marks)


def _resample_partitions(
    partitions: Partitions,
    statistic: Statistic,
    options: Options,
    earlier: Run | None,
    nan_policy: str,
    needs_all_rows: bool,
) -> Run | None:
    """Bootstrap data block by block, without loading it.

    Returns None if that cannot be done but the data is small enough to load. `needs_all_rows` says
    that the user passed `by` or `frequencies`.
    """
    try:
        if needs_all_rows or options.n_resamples is None or not options.scheme.needs_only_sizes:
            raise NeedsMemory(
                "`by`, `frequencies`, `n_resamples=np.inf` and any `scheme` but "
                "`BagOfLittleBootstraps` need the data in memory: `.compute()` or "
                "`np.asarray` it."
            )
        partitioned = Partitioned(partitions, statistic, nan_policy, options.key, options.execution)
        # `partitioned` sends its own work to any executor, so the driver stays in this process.
        local_options = options._replace(execution=options.execution.without_executor())
        return resample(Problem(partitioned, partitioned.data), local_options, earlier)
    except NeedsMemory:
        if partitions.loadable:
            return None
        raise
