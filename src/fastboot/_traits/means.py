"""Recognises a mean or a difference of means, however it is spelled, by its values on resamples."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._callables.budget import KEPT_FOR_INTERVAL
from fastboot._data.arrays import is_real
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.statistic import Statistic
from fastboot._keys import FIXED_KEY
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import run_serially
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.draw import drawn_rows
from fastboot._schemes.scheme import ordinary_draws
from fastboot._typing import Floats, Mask
from fastboot.stat import mean_difference, student_t, welch_t

N_PROBES = 32  # resamples
_BUILTINS: dict[int, list[Any]] = {1: [np.mean], 2: [mean_difference, welch_t, student_t]}
_ROUNDING = 32 * np.finfo(np.float64).eps


class BuiltinOfMeans(NamedTuple):
    function: Any  # `np.mean`, `mean_difference`, `welch_t` or `student_t`
    is_reversed: bool  # it takes the two samples in the other order


class Means(NamedTuple):
    """The outputs that are the mean of `values[0]`, less that of `values[1]` if there is one."""

    is_mean: Mask
    values: list[Floats]  # for each sample, of shape (*outputs, rows); NaN for the other outputs


def as_builtin(evaluator: Evaluator, function: Any) -> BuiltinOfMeans | None:
    """The built-in statistic of means that the user's `function` equals, if there is one."""
    data = evaluator.data
    if data.lanes != evaluator.estimate.shape or not all(map(is_real, data.arrays())):
        return None
    candidates = _BUILTINS.get(len(data.variables), [])
    if function in candidates:
        return BuiltinOfMeans(function, False)
    if not all(np.isfinite(array).all() for array in data.arrays()):
        return None
    actual = _probes(evaluator)
    if not _varies(actual).all():
        return None
    for candidate in candidates:
        expected = _probes(Statistic.of(candidate).bind(data))
        if _agree(expected, actual).all():
            return BuiltinOfMeans(candidate, False)
        if len(data.variables) == 2 and _agree(-expected, actual).all():
            return BuiltinOfMeans(candidate, True)
    return None


def as_means(evaluator: Evaluator, execution: Execution) -> Means | None:
    """Find the outputs whose resamples are exactly what their influence values predict.

    Large samples are not searched, since there an inverted interval holds its level anyway. Nor is
    a function whose jackknife would pass its budget of calls.
    """
    data, estimate = evaluator.data, evaluator.estimate[..., None]
    if len(data.samples) > 2 or max(data.sizes) > JACKKNIFE_GROUPS:
        return None
    if evaluator.functions:
        if sum(data.sizes) > evaluator.spare_calls - KEPT_FOR_INTERVAL:
            return None
        evaluator.spend_calls(sum(data.sizes))
    draws = ordinary_draws(data, FIXED_KEY)
    jackknives = evaluator.jackknife_values(draws, replace(execution, progress=False))
    with np.errstate(all="ignore"):
        influences = [(values.shape[-1] - 1) * (estimate - values) for values in jackknives]
        predicted = estimate
        for influence, rows in zip(influences, drawn_rows(draws, 0, N_PROBES), strict=True):
            predicted = predicted + influence[..., rows].mean(axis=-1)
        values = [influences[0] + estimate, *(-influence for influence in influences[1:])]
    actual = _probes(evaluator)
    is_mean = _agree(predicted, actual) & np.isfinite(predicted).all(axis=-1) & _varies(actual)
    if not is_mean.any():
        return None
    return Means(is_mean, [np.where(is_mean[..., None], sample, np.nan) for sample in values])


def is_never_negative(evaluator: Evaluator) -> Mask:
    is_negative = evaluator.estimate < 0
    if not is_negative.all():
        is_negative = is_negative | (_probes(evaluator) < 0).any(axis=-1)
    return ~is_negative


def _probes(evaluator: Evaluator) -> Floats:
    """The statistic on a few ordinary resamples, which are the same for every statistic."""
    draws = [replace(draw, shortcuts=False) for draw in ordinary_draws(evaluator.data, FIXED_KEY)]
    return run_serially(evaluator.replicates(draws), 0, N_PROBES)


def _varies(probes: Floats) -> Mask:
    """Whether each output varies. On constant data, other statistics could pass for a mean."""
    return np.asarray((probes != probes[..., :1]).any(axis=-1))


def _agree(expected: Floats, actual: Floats) -> Mask:
    """For each output, whether its probes agree to well within their own range."""
    with np.errstate(all="ignore"):
        # A t statistic of a constant resample is infinite, or by rounding error only huge.
        is_infinite = ~np.isfinite(expected) & np.isfinite(expected).any(axis=-1, keepdims=True)
        spread = np.ptp(np.where(is_infinite, 0, expected), axis=-1, keepdims=True)
        tolerance = np.nan_to_num(1e-6 * spread + _ROUNDING * np.abs(expected))
        is_close = np.isclose(expected, actual, rtol=0, atol=tolerance, equal_nan=True)
    return np.asarray((is_close | is_infinite).all(axis=-1))
