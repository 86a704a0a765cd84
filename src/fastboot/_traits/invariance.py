"""Trials of how a statistic responds when rows are repeated, shuffled, rescaled or shifted."""

from collections.abc import Callable, Sequence

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Unbound
from fastboot._keys import FIXED_KEY, generator
from fastboot._parallel.execution import Execution
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices


def grows_with_rows(evaluator: Evaluator) -> bool:
    """Whether doubling every row changes some output by the same factor each time."""
    data, estimate = evaluator.data, evaluator.estimate

    def repeated(times: int) -> Floats:
        return evaluator.on(data.subset([np.arange(n).repeat(times) for n in data.sizes])).estimate

    twice, four_times = attempt(repeated, 2), attempt(repeated, 4)
    if twice is UNKNOWN or four_times is UNKNOWN:
        return False
    with np.errstate(all="ignore"):
        first_step, second_step = np.log(twice / estimate), np.log(four_times / twice)
    grows = (np.abs(first_step) > 0.3) & (np.abs(first_step - second_step) < 0.1)
    if not grows.any():
        return False
    # An output that is 0 but for rounding error may grow by chance.
    columns = data.numeric_columns_read() or [estimate]
    size = max(np.abs(np.nan_to_num(column, posinf=0, neginf=0)).max() for column in columns)
    return bool(np.any(grows & (np.abs(estimate) > 1e-9 * size)))


def ignores_order(evaluator: Evaluator) -> bool:
    """Whether shuffling the rows is known to leave the statistic as it is."""
    data = evaluator.data
    rows = [generator(FIXED_KEY).permutation(n_rows) for n_rows in evaluator.sizes]
    sizes = [np.nanmax(np.abs(column, dtype=float)) for column in data.numeric_columns_read()]
    near_zero = 1e-14 * min([1, *sizes]) ** 2  # for a statistic that is 0 but for rounding error
    shuffled = attempt(evaluator.estimate_on, data.subset(rows))
    return shuffled is not UNKNOWN and np.allclose(
        shuffled, evaluator.estimate, rtol=1e-6, atol=near_zero, equal_nan=True
    )


def ignores_scale(evaluator: Evaluator) -> bool:
    """Whether doubling the data is known to leave the statistic as it is."""
    data = evaluator.data
    if not _is_numeric(data):
        return False
    doubled = attempt(lambda: evaluator.on(data.mapped(lambda values: 2.0 * values)).estimate)
    return doubled is not UNKNOWN and np.allclose(
        doubled, evaluator.estimate, rtol=1e-9, atol=0, equal_nan=True
    )


def precise_shifts(
    evaluator: Evaluator, jackknives: list[Floats], draws: Sequence[Draw], execution: Execution
) -> list[Floats]:
    """The jackknife values less the estimate.

    One row of many moves a statistic near 1e9 by less than its rounding error, which the bias then
    multiplies by n. So data far from zero is tried again with its first value as the origin. Those
    shifts are kept if the statistic turns out to move with the data, or not at all.
    """
    data, estimate = evaluator.data, evaluator.estimate[..., None]
    with np.errstate(all="ignore"):
        shifts = [values - estimate for values in jackknives]
        if not _is_numeric(data):
            return shifts
        first = data.arrays()[0]
        origin = np.nan_to_num(first[..., :1].astype(np.float64), posinf=0, neginf=0)
        rounding = np.spacing(np.abs(origin))
        spread = np.nan_to_num(np.abs(first - origin)).mean(axis=-1, keepdims=True)
        is_blurred = rounding * max(data.sizes) ** 1.5 > 1e-4 * spread
        if not np.any(is_blurred & (np.abs(origin) > 100 * spread) & (spread > 0)):
            return shifts

        def centred_jackknife() -> tuple[Floats, list[Floats]]:
            centred = evaluator.on(data.mapped(lambda values: values - origin))
            return centred.estimate[..., None], centred.jackknife_values(draws, execution)

        outcome = attempt(centred_jackknife)
        if outcome is UNKNOWN:
            return shifts
        new_estimate, new_jackknives = outcome
        new_shifts = [values - new_estimate for values in new_jackknives]
        change = estimate - new_estimate
        agrees = np.minimum(np.abs(change), np.abs(change - origin)) <= 64 * rounding
        for old, new in zip(shifts, new_shifts, strict=True):
            agrees &= np.all(np.abs(old - new) <= 64 * rounding, axis=-1, keepdims=True)
        return [np.where(agrees, new, old) for old, new in zip(shifts, new_shifts, strict=True)]


def needs_more_rows(statistic: Unbound, data: Data) -> bool:
    """Whether the statistic fails on these rows, or on one fewer, but not on many copies."""

    def works(choose: Callable[[Indices], Indices]) -> bool:
        subset = data.subset([choose(np.arange(n_rows)) for n_rows in data.sizes])
        return attempt(statistic.bind, subset, "it is on trial") is not UNKNOWN

    return works(lambda rows: rows.repeat(8)) and not (
        works(lambda rows: rows) and works(lambda rows: rows[1:])
    )


def _is_numeric(data: Data) -> bool:
    """Whether it is arrays of numbers, which can be rescaled and shifted."""
    return data.lanes is not None and all(array.dtype.kind in "iuf" for array in data.arrays())
