"""The values of a statistic with each unit left out, for BCa and for the jackknife itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._driver.stack import Stack
from fastboot._evaluators.base import Evaluator
from fastboot._inference.influence import influence
from fastboot._inference.jackknife import JackknifeSummary, summarise
from fastboot._parallel.execution import Execution
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Key
from fastboot._warn import on_trial


class Influence(NamedTuple):
    """What `influence` finds, and the values of each sample or stratum if they were kept."""

    acceleration: Floats
    expansion: Floats
    any_silent: bool
    values: list[Floats]


def influence_of(stack: Stack, execution: Execution, tolerance: Floats) -> Influence:
    draws, parts = stack.design.jackknifed or (), []
    units = [each for draw in draws for each in draw.freedom()]
    quiet = replace(execution, progress=None) if execution.progress else execution
    leave_out = _if_possible if stack.design.rules.scheme.in_order else leave_out_each
    for where, part in stack.evaluator.in_slices():
        estimate, values = part.estimate, None
        if _core.all_finite(estimate) or np.isfinite(estimate).any():
            values = leave_out(part, draws, quiet, stack.key)
        values = values or [np.full((*estimate.shape, 1), np.nan)] * len(units)
        parts.append(influence(values, units, estimate, tolerance[where], _multiplicities(draws)))
        if stack.design.rules.is_unbiased:
            parts[-1][1][..., 0] = 1
    if not parts[1:]:
        return Influence(*parts[0], values or [])
    skews, expansions, _ = zip(*parts, strict=True)
    return Influence(np.concatenate(skews), np.concatenate(expansions), False, [])


def _if_possible(*arguments: Any) -> list[Floats]:
    """A statistic of a series may need all of its rows, and can do without the jackknife."""
    with on_trial():
        return leave_out_each(*arguments)
    return []


def _multiplicities(draws: Sequence[Draw]) -> list[Any] | None:
    return None if draws[0].multiplicities() is None else [e.multiplicities() for e in draws]


def jackknifed(execution: Execution, level: float, stack: Stack) -> tuple[JackknifeSummary, Floats]:
    """The summary, and the values behind it."""
    evaluator, design, draws = stack.evaluator, stack.design, stack.design.jackknifed
    if draws is None or not design.source.draws_rows or design.rules.scheme.crossed(evaluator.data):
        raise ValueError(f"{design.rules.scheme!r} has no jackknife; use `bootstrap`.")
    jackknives = leave_out_each(evaluator, draws, execution)
    shifts = _resolved_shifts(evaluator, jackknives, draws, execution)
    step = draws[0].step
    summary = summarise(
        evaluator.estimate, [e / step for e in shifts], level, _multiplicities(draws)
    )
    has_strata = any(draw.strata for draw in draws)  # centring within them removes the evidence
    summary = summary._replace(bias=summary.bias / (np.nan if has_strata else step))
    return summary, np.concatenate(jackknives, axis=-1)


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
        values = execution.fill(np.empty((*evaluator.estimate.shape, deletions.n_values)), task)
        jackknives += deletions.by_stratum(values, evaluator.estimate)
    return jackknives
