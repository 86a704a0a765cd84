"""The jackknife."""

from functools import partial

import numpy as np

from fastboot import _checks
from fastboot._data.labels import column_names
from fastboot._driver.jackknife import run_jackknife
from fastboot._driver.problem import Problem, apply_weights
from fastboot._driver.report import labels_of, warnings_of
from fastboot._driver.stack import Stacks
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.jackknife import JackknifeSummary
from fastboot._parallel.execution import Execution
from fastboot._results.base import frozen
from fastboot._results.interval import as_interval
from fastboot._results.jackknife import JackknifeResult
from fastboot._schemes.scheme import Scheme, as_scheme
from fastboot._typing import Floats, RowLabels, Samples, StatisticLike, Workers
from fastboot._warn import warn


def jackknife(
    data: Samples,
    statistic: StatisticLike,
    *,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    scheme: Scheme | None = None,
    frequencies: RowLabels | None = None,
    confidence_level: float = 0.95,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Workers = None,
    progress: bool | None = None,
) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out each row in turn.

    Nothing is random, so there is no seed. A compiled statistic mostly takes O(n) time, or
    O(n log n) if it uses ranks; any other is called n times. The jackknife's standard error is
    inconsistent for a median or another quantile, and a warning says so: use `bootstrap` there.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame.
    statistic : callable, or dict of callables
        A function with one argument for each sample; see `bootstrap`.
    paired : bool, default False
        Leave the same row out of every sample, so that pairs stay together.
    axis : int, default 0
        The axis of each sample along which its rows (observations) lie.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    scheme : Stratified, Cluster, Survey or a block scheme, optional
        Leave out whole clusters or disjoint blocks, or work within strata.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for. The result's ``values`` then have an entry for
        each row whose frequency is not 0: the statistic without one of that row's observations.
    confidence_level : float, default 0.95
        The level of the t interval.
    whole_rows : bool, optional
        Whether `statistic` receives a 2-d array or frame whole, or one column at a time; see
        `bootstrap`.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        What to do about missing values; see `bootstrap`.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        How many threads or processes to use, or where to run; see `bootstrap`.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, on a terminal or
        in a notebook.

    Returns
    -------
    JackknifeResult

    Examples
    --------
    The jackknife finds the whole bias of the plug-in variance:

    >>> import numpy as np, fastboot as fb
    >>> result = fb.jackknife([1, 2, 6], np.var)
    >>> round(float(result.statistic - result.bias), 6)
    7.0
    """
    level = _checks.confidence(confidence_level)
    execution = Execution.of(workers, progress)
    has_scheme, scheme = scheme is not None, as_scheme(scheme)
    user_statistic = Statistic.of(
        statistic,
        vectorized,
        whole_rows=whole_rows,
        scheme=scheme,
        has_frequencies=frequencies is not None,
    )

    samples = user_statistic.read(
        data,
        paired=paired,
        axis=axis,
        label_columns=[*scheme.columns, *column_names(frequencies)],
        nan_policy=nan_policy,
    )
    weighted_statistic, weighted_samples = apply_weights(
        user_statistic, samples, scheme, frequencies, keeps_rows=True
    )
    problem = Problem.of(weighted_statistic, weighted_samples, nan_policy)

    done = Stacks.of(problem, scheme).map(partial(run_jackknife, execution, level))
    summaries, values = zip(*done.values, strict=True)
    estimate = done.joined([stack.evaluator.estimate for stack in done.stacks])
    se = done.joined([summary.standard_error for summary in summaries])
    _warn_of_trouble(done, estimate, se)

    limits = done.joined([summary.limits for summary in summaries], n_last_axes=1)
    return JackknifeResult(
        statistic=frozen(estimate),
        values=frozen(done.joined(values, n_last_axes=1)),
        bias=frozen(done.joined([summary.bias for summary in summaries])),
        standard_error=frozen(se),
        confidence_interval=as_interval(limits),
        confidence_level=level,
        scheme=done.stacks[0].design.conventions.scheme if has_scheme else None,
        engine=done.shown.evaluator.engine,
        _reason=done.shown.evaluator.reason,
        _labels=labels_of(done, estimate.ndim),
    )


def _warn_of_trouble(
    done: Stacks[tuple[JackknifeSummary, Floats]], estimate: Floats, se: Floats
) -> None:
    """Pass on the driver's warnings, and warn if the standard error is NaN or inconsistent."""
    for message in warnings_of(done):
        warn(message)
    if (np.isnan(se) & ~np.isnan(estimate)).any():
        warn("The statistic is undefined or infinite without some row, so the jackknife is NaN.")
    elif done.shown.traits.quantile_levels:
        warn("The jackknife's standard error is inconsistent for a quantile; use `bootstrap`.")
