"""Bootstrap confidence intervals."""

from dataclasses import replace
from typing import Any

from fastboot._data.labels import by_columns
from fastboot._data.partitions import NeedsMemory, Partitions
from fastboot._inference import options
from fastboot._procedures import arguments
from fastboot._procedures.partitioned import PartitionedProblem
from fastboot._procedures.problem import Problem
from fastboot._procedures.request import Request
from fastboot._results.bootstrap import BootstrapResult, Run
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
    whole_rows: bool | None = None,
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
    method : {"BCa", "percentile", "basic", "BC", "normal", "studentized"}, optional
        The default, BCa, corrects for bias and skewness and respects the statistic's range.
        ``"studentized"`` covers best for the mean of a small skewed sample. The others are
        simpler, and less accurate. A `scheme` has its own default and valid methods.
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
        `Stratified`, `Cluster`, `MovingBlock`, `CircularBlock`, `Stationary`, `Subsample`,
        `Bayesian`, `Parametric` or `BagOfLittleBootstraps`.
    by : column name, array of labels, or a list of them, optional
        Bootstrap each group of rows by itself. The groups, in sorted order or a Categorical's
        own, are the first axis of the result.
    nan_policy : {"propagate", "omit", "raise"}
        Omitting drops whole pairs and rows, for gaps in the columns that the statistic reads.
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
    mark_before = arguments.generator_mark(rng, random_state) if bootstrap_result else ()
    key = arguments.draw_key(rng, random_state)
    request = Request.checked(
        method, n_resamples, bootstrap_result, key, arguments.execution(workers, progress)
    )
    marks = arguments.generator_mark(rng, random_state)
    chosen = arguments.scheme(scheme)
    layout: Any = {
        "paired": arguments.flag("paired", paired),
        "axis": arguments.integer("axis", axis),
        "whole_rows": arguments.optional_flag("whole_rows", whole_rows),
    }

    def in_memory() -> Problem:
        return Problem.read(
            data,
            statistic,
            vectorized=vectorized,
            batch=batch,
            label_columns=by_columns(by, data),
            scheme=chosen,
            nan_policy=nan_policy,
            **layout,
        )

    def in_partitions(partitions: Partitions) -> Problem:
        if by is not None or request.n_new is None:
            raise NeedsMemory("`by` and `n_resamples=np.inf` need the data in memory.")
        subject = arguments.subject(statistic, vectorized, batch, whole_rows=whole_rows)
        subject.weighted_by = chosen if chosen.weighted else None
        return PartitionedProblem(partitions, subject, chosen, nan_policy, request)

    def solve(problem: Problem, request: Request) -> Run:
        if method is None and scheme is None:
            problem.subject.refuse_extreme("Pass `scheme=fb.Subsample(rate=...)`.")
        earlier = bootstrap_result._run if isinstance(bootstrap_result, BootstrapResult) else None
        own = {key, *mark_before}
        if earlier is None:
            run = replace(request.run_by(problem, by), resumed_by=marks)
        elif (
            (rng is None and random_state is None)
            or not request.n_new
            or own & {earlier.key, *earlier.resumed_by}
        ):
            run = request.run_by(problem, by)
            run = replace(run, resumed_by=(*earlier.resumed_by, *marks))
        else:  # check the earlier replicates on their own stream, and then leave it
            checked = replace(request, n_new=0).run_by(problem, by)
            count = checked.replicates.values.shape[-1]
            request = replace(
                request,
                key=key,
                earlier=checked.replicates,
                n_foreign=count,
                earlier_groups=checked.labels.groups,
            )
            run = replace(request.run_by(problem, by), resumed_by=marks)
        if method is None and run.uses_extremes and not run.rules.fits_extremes:
            warn(
                "The statistic uses a minimum or maximum, for which this bootstrap is "
                "inconsistent. See `fb.Subsample`."
            )
        problem.warn_if_undefined(run.defined_estimates)
        return run

    run = None
    if partitions := Partitions.of(data, **layout):
        try:
            local = replace(request, execution=request.execution.local())
            run = solve(in_partitions(partitions), local)
        except NeedsMemory:
            if not partitions.loadable:
                raise
    run = run or solve(in_memory(), request)
    return BootstrapResult(run, run.method, level, alternative)
