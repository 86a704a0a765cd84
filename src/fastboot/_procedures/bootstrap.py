"""Bootstrap confidence intervals."""

from dataclasses import replace
from typing import Any

from fastboot._data.labels import column_names
from fastboot._data.partitions import Partitions
from fastboot._inference import options
from fastboot._procedures import arguments
from fastboot._procedures.partitioned import PartitionedProblem
from fastboot._procedures.problem import Problem
from fastboot._procedures.request import Request
from fastboot._results.bootstrap import BootstrapResult
from fastboot._typing import Seed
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
    scheme: Any = None,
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
        A sample is an array, a list of numbers, a Series or a DataFrame. A Dask collection or a
        large ``numpy.memmap`` is reduced block by block, and never held whole.
    statistic : callable, or dict of callables
        Takes one argument for each sample. NumPy's reductions, those in `fastboot.stat` and most
        short functions of your own run in the kernel; the result says whether this one did. The
        entries of a dict share their resamples.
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
    method : {"BCa", "percentile", "basic", "BC", "normal", "studentized"}, optional
        The default, BCa, corrects for bias and skewness and respects the statistic's range.
        ``"studentized"`` covers best for the mean of a small skewed sample. The others are
        simpler, and less accurate. A `scheme` has its own default and valid methods.
    bootstrap_result : BootstrapResult, optional
        An earlier result on the same data, to extend by `n_resamples`, which may then be 0. Its
        stream goes on, so the outcome is exactly that of one longer run.
    rng : int or numpy.random.Generator, optional
    random_state : int or numpy.random.RandomState, optional
        SciPy's older name; an integer seeds a ``RandomState``.
    scheme : optional
        How to resample, if the rows are not independent or the statistic is an extreme:
        `Stratified`, `Cluster`, `MovingBlock`, `CircularBlock`, `Stationary`, `Subsample`,
        `Bayesian`, `Parametric` or `BagOfLittleBootstraps`.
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
    request = Request.checked(
        method,
        n_resamples,
        bootstrap_result,
        arguments.draw_key(rng, random_state),
        arguments.execution(workers, progress),
    )
    columns = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if by is not None and (not columns or len(column_names(*columns)) < len(columns)):
        raise ValueError("`by` must be the name of a column of `data`, or a list of such names.")
    subject, chosen = arguments.subject(statistic, vectorized, batch), arguments.scheme(scheme)
    layout: Any = {
        "paired": arguments.flag("paired", paired),
        "axis": arguments.integer("axis", axis),
    }
    if partitions := Partitions.of(data, **layout):
        if columns or request.n_new is None:
            raise ValueError("`by` and `n_resamples=np.inf` need the data in memory.")
        problem: Problem = PartitionedProblem(partitions, subject, chosen, nan_policy, request)
        request = replace(request, execution=request.execution.local())
    else:
        read = subject.read(data, label_columns=[*columns, *chosen.columns], **layout)
        problem = Problem(read, subject, scheme=chosen, nan_policy=nan_policy)
    if method is None and scheme is None:
        problem.subject.refuse_extreme(
            "Pass `scheme=fb.Subsample(rate=...)`, or name a `method` to go ahead regardless."
        )
    run = request.run_groups(problem, columns) if columns else request.run(problem)
    if method is None and run.uses_extremes and not run.rules.fits_extremes:
        warn(
            "The statistic uses a minimum or maximum, for which this bootstrap is "
            "inconsistent. See `fb.Subsample`, or name a `method` to silence this."
        )
    problem.warn_if_undefined(run.replicates.estimate[run.labels.usable])
    return BootstrapResult(run, run.method, level, alternative)
