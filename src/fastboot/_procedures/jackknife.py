"""The jackknife."""

from functools import partial
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.labels import column_names
from fastboot._driver.jackknife import jackknifed
from fastboot._driver.problem import Problem, weighed
from fastboot._driver.report import labels_of, warnings_of
from fastboot._driver.stack import Stacks
from fastboot._evaluators.statistic import Statistic
from fastboot._parallel.execution import Execution
from fastboot._results.base import frozen
from fastboot._results.bootstrap import as_interval
from fastboot._results.jackknife import JackknifeResult
from fastboot._schemes.scheme import as_scheme
from fastboot._warn import warn


def jackknife(
    data: Any,
    statistic: Any,
    *,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    scheme: Any = None,
    frequencies: Any = None,
    confidence_level: float = 0.95,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out each row in turn.

    It involves no chance. A compiled statistic mostly takes O(n) time, or O(n log n) if it uses
    ranks; any other is called n times. It is inconsistent for a median or another quantile, and
    warns of that: use `bootstrap` there.

    Parameters
    ----------
    data, statistic, paired, axis, vectorized, whole_rows, confidence_level, nan_policy
        As in `bootstrap`.
    workers, progress
        As in `bootstrap`.
    frequencies : array, list of arrays, or column name, optional
        As in `bootstrap`. The `values` then leave out one observation of each row that has any.
    scheme : Stratified, Cluster, Survey or a block scheme, optional
        Leave out whole clusters or disjoint blocks, or work within strata.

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
    execution, chosen = Execution.of(workers, progress), as_scheme(scheme)
    subject = Statistic.of(statistic, vectorized, None, whole_rows, chosen, frequencies is not None)
    read = subject.read(
        data,
        paired=paired,
        axis=axis,
        label_columns=[*chosen.columns, *column_names(frequencies)],
        nan_policy=nan_policy,
    )
    both = weighed(subject, read, chosen, frequencies, keeps_rows=True)
    bound = Stacks.of(Problem.of(*both, nan_policy), chosen)
    done = bound.map(partial(jackknifed, execution, level))
    summaries, values = zip(*done.values, strict=True)
    estimate = done.joined([stack.evaluator.estimate for stack in done.stacks])
    error = done.joined([summary.standard_error for summary in summaries])
    for message in warnings_of(done):
        warn(message)
    if (np.isnan(error) & ~np.isnan(estimate)).any():
        warn("The statistic is undefined or infinite without some row, so the jackknife is NaN.")
    elif done.shown.traits.quantile_levels:
        warn("The jackknife's standard error is inconsistent for a quantile; use `bootstrap`.")
    return JackknifeResult(
        statistic=frozen(estimate),
        values=frozen(done.joined(values, n_last_axes=1)),
        bias=frozen(done.joined([summary.bias for summary in summaries])),
        standard_error=frozen(error),
        confidence_interval=as_interval(done.joined([s.limits for s in summaries], n_last_axes=1)),
        confidence_level=level,
        scheme=scheme and done.stacks[0].design.conventions.scheme,
        engine=done.shown.evaluator.engine,
        _reason=done.shown.evaluator.reason,
        _labels=labels_of(done, estimate.ndim),
    )
