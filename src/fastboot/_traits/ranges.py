"""Finds by trial the evident ends of a statistic's range, which a widened limit must not pass."""

import numpy as np

from fastboot._callables.attempt import UNKNOWN
from fastboot._data.columns import numbers_in
from fastboot._evaluators.base import Evaluator
from fastboot._traits.altered import NewColumns, estimate_on, estimates_with
from fastboot._typing import Array, Floats, Mask


def evident_bounds(evaluator: Evaluator, replicates: Floats) -> Floats:
    """The lower and upper bound of each output, along a last axis; NaN where there is none.

    A proportion of 0s and 1s lies between them. A statistic that grows with the data's scale but
    ignores its sign is a spread. One that ignores the scale and stays within 1 is like a
    correlation.
    """
    data, estimate = evaluator.data, evaluator.estimate
    columns = {place: numbers_in(column) for place, column in data.columns().items()}
    amounts = {p: v for p, v in columns.items() if v is not None and _is_amount(v)}
    if len(amounts) < len(columns):  # it may read only the others; finding out takes calls of it
        amounts = {place: amounts[place] for place in data.columns_read([*amounts])}
    if not amounts:
        is_proportion = _is_proportion(evaluator)
        return _bounds(is_proportion, is_proportion)
    least, most = np.fmin.reduce(replicates, -1), np.fmax.reduce(replicates, -1)
    is_within_one = (np.maximum(-least, most) <= 1 + 1e-12) & (most > least)
    is_spread = least >= 0
    if (is_within_one | is_spread).any():
        with np.errstate(all="ignore"):
            changes = ({p: factor * v for p, v in amounts.items()} for factor in (2.0, -1.0))
            doubled, mirrored = estimates_with(evaluator, changes)
            ignores_scale = abs(doubled - estimate) <= 1e-9 * abs(estimate)
            rounding = 1e-9 * (most - least)
            is_zero = is_within_one & (abs(estimate) <= rounding)
            if is_zero.any():
                nearby = _ignores_scale_nearby(evaluator, amounts, rounding)
                ignores_scale = np.where(is_zero, nearby, ignores_scale)
            is_within_one &= ignores_scale
            is_spread &= abs(mirrored - estimate) <= 1e-9 * abs(estimate)
            is_spread &= doubled > 1.5 * estimate
    return _bounds(is_spread, is_within_one)


def _bounds(is_non_negative: Mask, is_within_one: Mask) -> Floats:
    upper = np.where(is_within_one, 1.0, np.nan)
    return np.stack([np.where(is_non_negative, 0.0, -upper), upper], axis=-1)


def _is_proportion(evaluator: Evaluator) -> Mask:
    """The outputs that are 0 if all of the data is, and 1 if all of the data is."""
    of_zeros = estimate_on(evaluator, evaluator.data.mapped(np.zeros_like))
    if of_zeros is not UNKNOWN:
        of_ones = estimate_on(evaluator, evaluator.data.mapped(np.ones_like))
        if of_ones is not UNKNOWN:
            return (of_zeros == 0) & (of_ones == 1)
    return np.zeros(evaluator.estimate.shape, dtype=bool)


def _ignores_scale_nearby(evaluator: Evaluator, amounts: NewColumns, rounding: Floats) -> Mask:
    """Doubling leaves any estimate of 0 as it is, so try data with a row repeated at either end."""

    def shifted(values: Array, step: int) -> Array:
        return values.take(np.arange(values.shape[-1]) + step, -1, mode="clip")

    changes = (
        {place: factor * shifted(values, step) for place, values in amounts.items()}
        for factor in (1.0, 2.0)
        for step in (-1, 1)
    )
    plain, doubled = np.split(np.array(estimates_with(evaluator, changes)), 2)
    return np.asarray(np.any((abs(plain) > rounding) & (abs(doubled - plain) <= rounding), axis=0))


def _is_amount(values: Array) -> bool:
    """Whether a column holds anything but 0, 1 and NaN."""
    return bool(np.count_nonzero((values != 0) & (values != 1) & (values == values)))
