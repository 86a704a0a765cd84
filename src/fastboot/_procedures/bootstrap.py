"""Bootstrap confidence intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.labels import by_columns, column_names
from fastboot._driver.bootstrap import resample
from fastboot._driver.labels import Labels
from fastboot._driver.problem import Problem, weighed
from fastboot._driver.run import Options, Run
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.replicates import Replicates
from fastboot._keys import generator_mark
from fastboot._partitioned.evaluator import Partitioned
from fastboot._partitioned.partitions import NeedsMemory, Partitions
from fastboot._results.bootstrap import BootstrapResult
from fastboot._schemes.scheme import ORDINARY, Conventions
from fastboot._typing import Seed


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
    whole_rows: bool | None = None,
    scheme: Any = None,
    by: Any = None,
    frequencies: Any = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, standard error and bias.

    Takes every argument of ``scipy.stats.bootstrap``, with the same meaning.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame. A Dask collection or a
        large ``numpy.memmap`` is reduced block by block, and never held whole.
    statistic : callable, or dict of callables
        Takes one argument for each sample. NumPy's reductions, those in `fastboot.stat` and most
        short functions of your own run in the kernel; the result says whether this one did. The
        entries of a dict share their resamples. It may return a number, an array, a dict, a named
        tuple, a Series or a frame; labelled values are matched by label.
    n_resamples : int or np.inf, default 9999
        ``np.inf`` lists every distinct resample with its probability, up to ten million.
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
    method : {"expanded", "BCa", "percentile", "basic", "BC", "normal", "studentized"}, optional
        The default, ``"expanded"``, aims to hold the truth as often as it says. It is BCa, widened
        for small or heavy-tailed samples, and is infinite where the data sets no limit. The others
        are textbook formulas. A `scheme` may have its own default and valid methods.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data, to extend by `n_resamples`, which may then be 0. With
        no `rng`, the same seed, or the generator as that call left it, its stream goes on, and the
        outcome is exactly that of one longer run. Any other `rng` adds replicates of its own.
    rng : int or numpy.random.Generator, optional
        By default fresh entropy, or NumPy's global generator once ``np.random.seed`` has set it.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older name; an integer seeds a ``RandomState``.
    whole_rows : bool, optional
        True gives the statistic each 2-d array or frame whole, as rows; False gives it one column
        at a time. By default scikit-learn's metrics and functions of a frame take them whole, and
        anything else goes by column. A function that could mean either must be told.
    scheme : optional
        How to resample, if the rows are not independent or the statistic is an extreme:
        `Stratified`, `Cluster`, `Survey`, `MovingBlock`, `CircularBlock`, `Stationary`, `Sieve`,
        `Subsample`, `Bayesian`, `Parametric` or `BagOfLittleBootstraps`.
    by : column name, array of labels, or a list of them, optional
        Bootstrap each group of rows by itself. The groups, in sorted order or a Categorical's
        own, are the first axis of the result.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for. The result is that of the data written out.
    nan_policy : {"propagate", "omit", "raise"}
        Omitting drops whole pairs and rows, for gaps in the columns that the statistic reads.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        By default a compiled statistic uses every core, and any other callable is called from
        this thread alone. Given a number, a long run of such a callable uses that many processes.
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
    level = _checks.confidence(confidence_level)
    alternative = _checks.choice("alternative", alternative, _checks.ALTERNATIVES)
    marks = () if bootstrap_result is None else generator_mark(rng, random_state)
    fewest = int(bootstrap_result is None)
    options = Options.of(scheme, method, n_resamples, rng, random_state, workers, progress, fewest)
    subject = Statistic.of(
        statistic, vectorized, batch, whole_rows, options.scheme, frequencies is not None
    )
    if method is None and scheme is None:
        subject.refuse_extreme("Pass `scheme=fb.Subsample(rate=...)`.")
    earlier, resumed_by = None, generator_mark(rng, random_state)
    if bootstrap_result is not None:
        earlier = _earlier_run(bootstrap_result, options)
        is_known = not {options.key, *marks}.isdisjoint([earlier.key, *earlier.resumed_by])
        if is_known or not options.n_resamples or (rng is None and random_state is None):
            options, resumed_by = options._replace(key=earlier.key), earlier.resumed_by + resumed_by

    run = None
    if partitions := Partitions.of(data, paired, axis, whole_rows):
        try:
            is_plain = by is None and frequencies is None and options.n_resamples is not None
            if not is_plain or not options.scheme.by_size:
                raise NeedsMemory(
                    "`by`, `frequencies`, `n_resamples=np.inf` and any `scheme` but "
                    "`BagOfLittleBootstraps` need the data in memory: `.compute()` or "
                    "`np.asarray` it."
                )
            source = Partitioned(partitions, subject, nan_policy, options.key, options.execution)
            local = options._replace(execution=options.execution.local())
            run = resample(Problem(source, source.data), local, earlier)
        except NeedsMemory:
            if not partitions.loadable:
                raise
    if run is None:
        labels = []
        if not (scheme is frequencies is by is None):
            labels = [*options.scheme.columns, *column_names(frequencies), *by_columns(by, data)]
        read = subject.read(
            data, paired=paired, axis=axis, label_columns=labels, nan_policy=nan_policy
        )
        both = weighed(subject, read, options.scheme, frequencies, obstacle=options.needs_rows)
        run = resample(Problem.of(*both, nan_policy, by), options, earlier)
    run = replace(run, resumed_by=resumed_by) if resumed_by else run
    return BootstrapResult(run, run.method, level, alternative)


def _earlier_run(result: Any, options: Options) -> Run:
    """Of fastboot's, or else just the replicates of another library's result."""
    if options.n_resamples is None or getattr(result, "probabilities", None) is not None:
        raise ValueError("`bootstrap_result` cannot be combined with `n_resamples=np.inf`.")
    if isinstance(result, BootstrapResult):
        return result._run
    values = np.asarray(getattr(result, "bootstrap_distribution", 0), dtype=np.float64)
    if values.ndim == 0 or not (values.shape[-1] or options.n_resamples):
        raise ValueError("`bootstrap_result` must be the result of an earlier bootstrap.")
    unknown = np.zeros(values.shape[:-1])
    replicates, count = Replicates(unknown, values, unknown), values.shape[-1]
    return Run(
        replicates,
        Conventions(ORDINARY),
        method="",
        key=options.key,
        engine="",
        labels=Labels(None),
        n_foreign=count,
    )
