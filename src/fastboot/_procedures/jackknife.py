"""The jackknife."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._engine.evaluator import Evaluator
from fastboot._engine.execution import Execution
from fastboot._inference import options
from fastboot._inference.jackknife import JackknifeSummary, summarise
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem
from fastboot._results.base import frozen
from fastboot._results.bootstrap import as_interval
from fastboot._results.jackknife import JackknifeResult
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design
from fastboot._typing import Floats, Key
from fastboot._warn import warn


def jackknife(
    data: Any,
    statistic: Any,
    *,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    scheme: Any = None,
    confidence_level: float = 0.95,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> JackknifeResult:
    """Estimate a statistic's bias and standard error by leaving out each row in turn.

    It involves no chance. A compiled statistic takes O(n) time, or O(n log n) if it uses ranks;
    any other is called n times. It is inconsistent for a median or another quantile, and warns
    of that: use `bootstrap` there.

    Parameters
    ----------
    data, statistic, paired, axis, vectorized, whole_rows, confidence_level, nan_policy
        As in `bootstrap`.
    workers, progress
        As in `bootstrap`.
    scheme : Stratified, Cluster or a block scheme, optional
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
    level = options.confidence(confidence_level)
    execution = arguments.execution(workers, progress)
    problem = Problem.read(
        data,
        statistic,
        paired=paired,
        axis=axis,
        vectorized=vectorized,
        whole_rows=whole_rows,
        nan_policy=nan_policy,
        scheme=arguments.scheme(scheme),
    )

    designs = problem.designs((0, 0))

    def one_part(evaluator: Evaluator, design: Design) -> tuple[JackknifeSummary, Floats]:
        draws = design.jackknifed
        if draws is None or design.simulation:
            raise ValueError(f"{scheme!r} has no jackknife; leave `scheme` out.")
        jackknives = leave_out_each(evaluator, draws, execution)
        shifts = _resolved_shifts(evaluator, jackknives, draws, execution)
        summary = summarise(evaluator.estimate, shifts, level)
        if len(jackknives) > len(draws):  # centring within strata removes the evidence
            summary = summary._replace(bias=summary.bias * np.nan)
        return summary, np.concatenate(jackknives, axis=-1)

    parts = problem.solve(lambda: list(map(one_part, problem.evaluators, designs)))
    summaries, values = zip(*parts, strict=True)
    estimate, evaluators = problem.estimate, problem.evaluators
    problem.warn_if_undefined(estimate)
    error = problem.joined([summary.standard_error for summary in summaries])
    if (np.isnan(error) & ~np.isnan(estimate)).any():
        warn("The statistic is undefined or infinite without some row, so the jackknife is NaN.")
    elif evaluators[0].quantile_levels:
        warn("The jackknife's standard error is inconsistent for a quantile; use `bootstrap`.")

    return JackknifeResult(
        statistic=frozen(estimate),
        values=frozen(problem.joined(values, trailing=1)),
        bias=frozen(problem.joined([summary.bias for summary in summaries])),
        standard_error=frozen(error),
        confidence_interval=as_interval(problem.joined([s.limits for s in summaries], trailing=1)),
        confidence_level=level,
        scheme=scheme and designs[0].rules.scheme,
        engine=evaluators[0].engine,
        _reason=evaluators[0].reason,
        _labels=problem.labels,
    )


def _resolved_shifts(
    evaluator: Evaluator, jackknives: list[Floats], draws: Sequence[Draw], execution: Execution
) -> list[Floats]:
    """The jackknife values less the estimate.

    One row of many moves a statistic near 1e9 by less than its rounding error, which the bias then
    multiplies by n. So data far from zero is tried again about its own origin, and that is kept
    if the statistic turns out to move with the data, or not at all.
    """
    data, estimate = evaluator.data, evaluator.estimate[..., None]
    with np.errstate(all="ignore"):
        shifts = [values - estimate for values in jackknives]
        arrays = data.arrays()
        if data.lanes is None or any(array.dtype.kind not in "iuf" for array in arrays):
            return shifts
        origin = np.nan_to_num(arrays[0][..., :1].astype(np.float64), posinf=0, neginf=0)
        rounding = np.spacing(np.abs(origin))
        spread = np.nan_to_num(np.abs(arrays[0] - origin)).mean(axis=-1, keepdims=True)
        blurred = rounding * max(data.sizes) ** 1.5 > 1e-4 * spread
        if not np.any(blurred & (np.abs(origin) > 100 * spread) & (spread > 0)):
            return shifts
        try:
            moved = evaluator.on(data.mapped(lambda values: values - origin))
            again = [v - moved.estimate[..., None] for v in leave_out_each(moved, draws, execution)]
        except Exception:  # it cannot take such data, so it does not move with the data
            return shifts
        gap = estimate - moved.estimate[..., None]
        agrees = np.minimum(np.abs(gap), np.abs(gap - origin)) <= 64 * rounding
        for old, new in zip(shifts, again, strict=True):
            agrees &= np.all(np.abs(old - new) <= 64 * rounding, axis=-1, keepdims=True)
        return [np.where(agrees, new, old) for old, new in zip(shifts, again, strict=True)]


def leave_out_each(
    evaluator: Evaluator, draws: Sequence[Draw], execution: Execution, key: Key | None = None
) -> list[Floats]:
    """The jackknife values of each sample, or of each stratum."""
    jackknives = []
    for sample, draw in enumerate(draws):
        task, deletions = evaluator.jackknife(sample, draw, key)
        values = execution.fill(np.empty((*evaluator.estimate.shape, len(deletions))), task)
        jackknives += deletions.by_stratum(values, evaluator.estimate)
    return jackknives
