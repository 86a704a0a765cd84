"""The jackknife."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastboot._engine.evaluator import Evaluator
from fastboot._engine.pool import Execution
from fastboot._inference import options
from fastboot._inference.jackknife import summarise
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem
from fastboot._results.bootstrap import as_interval
from fastboot._results.jackknife import JackknifeResult
from fastboot._results.table import frozen
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._typing import Floats, Key
from fastboot._warn import warn


def jackknife(
    data: Any,
    statistic: Callable[..., Any],
    *,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    workers: int | None = None,
    progress: bool | None = None,
) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out each row in turn.

    It involves no chance. A compiled statistic takes O(n) time, or O(n log n) if it uses ranks;
    any other is called n times. It is inconsistent for a median or another quantile, and warns
    of that: use `bootstrap` there.

    Parameters
    ----------
    data, statistic, paired, axis, vectorized, confidence_level, nan_policy, workers, progress
        As in `bootstrap`.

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
    level = options.confidence(confidence_level)
    execution = arguments.execution(workers, progress)
    problem = Problem(
        data, statistic, paired=paired, axis=axis, vectorized=vectorized, nan_policy=nan_policy
    )
    evaluators = [problem.subject.evaluator(part) for part in problem.parts]
    estimate = problem.joined([evaluator.estimate for evaluator in evaluators])
    problem.warn_if_undefined(estimate)

    summaries, values = [], []
    for evaluator in evaluators:
        draws = [with_replacement((0, 0), 0, n_rows) for n_rows in evaluator.data.sizes]
        jackknives = leave_out_each(evaluator, draws, execution)
        summaries.append(summarise(evaluator.estimate, jackknives, level))
        values.append(np.concatenate(jackknives, axis=-1))
    error = problem.joined([summary.standard_error for summary in summaries])
    if (np.isnan(error) & ~np.isnan(estimate)).any():
        warn("The statistic is undefined or infinite without some row, so the jackknife is NaN.")
    elif evaluators[0].uses_quantiles:
        warn("The jackknife's standard error is inconsistent for a quantile; use `bootstrap`.")

    return JackknifeResult(
        statistic=frozen(estimate),
        values=frozen(problem.joined(_padded(values), trailing=1)),
        bias=frozen(problem.joined([summary.bias for summary in summaries])),
        standard_error=frozen(error),
        confidence_interval=as_interval(problem.joined([s.limits for s in summaries], trailing=1)),
        confidence_level=level,
        engine=evaluators[0].engine,
        _reason=evaluators[0].reason,
        _labels=problem.labels,
    )


def leave_out_each(
    evaluator: Evaluator, draws: Sequence[Draw], execution: Execution, key: Key | None = None
) -> list[Floats]:
    """The jackknife values of each sample."""
    plans = (evaluator.jackknife(sample, draw, key) for sample, draw in enumerate(draws))
    return [execution.fill(np.empty((*evaluator.estimate.shape, n)), task) for task, n in plans]


def _padded(values: list[Floats]) -> list[Floats]:
    """Lanes that omit more rows have fewer values; end them with NaN."""
    longest = max(each.shape[-1] for each in values)
    gaps = (np.full((*each.shape[:-1], longest - each.shape[-1]), np.nan) for each in values)
    return [np.concatenate(pair, axis=-1) for pair in zip(values, gaps, strict=True)]
