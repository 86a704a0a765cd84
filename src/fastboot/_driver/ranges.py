"""Finds by trial the evident ends of a statistic's range, which a widened limit must not pass."""

from typing import Any

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._evaluators.base import Columns, Evaluator
from fastboot._typing import Array, Floats
from fastboot._warn import on_trial


def evident_range(evaluator: Evaluator, replicates: Floats) -> Floats:
    """The safeguard `RANGE`.

    A share of 0s and 1s lies between them. A statistic that grows with the data's scale but ignores
    its sign is a spread. One that ignores the scale and stays within 1 is like a correlation.
    """
    data, estimate = evaluator.data, evaluator.estimate
    every = {place: numbers_in(column) for place, column in data.columns().items()}
    scaled = {k: v for k, v in every.items() if v is not None and _has_scale(v)}
    if len(scaled) < len(every):  # it may read only the others; finding out takes calls of it
        scaled = {place: scaled[place] for place in data.read([*scaled])}
    if not scaled:
        is_share = np.zeros(estimate.shape, dtype=bool)
        with on_trial():
            none, full = (
                evaluator.estimate_on(data.mapped(e)) for e in (np.zeros_like, np.ones_like)
            )
            is_share = (none == 0) & (full == 1)
        return np.stack([2 * is_share, is_share], axis=-1)
    least, most = np.fmin.reduce(replicates, -1), np.fmax.reduce(replicates, -1)
    is_unit, is_spread = (np.maximum(-least, most) <= 1 + 1e-12) & (most > least), least >= 0
    if (is_unit | is_spread).any():
        with np.errstate(all="ignore"):
            changes = ({k: factor * v for k, v in scaled.items()} for factor in (2.0, -1.0))
            doubled, mirrored = evaluator.trials(changes)
            ignores_scale = abs(doubled - estimate) <= 1e-9 * abs(estimate)
            rounding = 1e-9 * (most - least)
            if (is_zero := is_unit & (abs(estimate) <= rounding)).any():
                elsewhere = _ignores_scale_elsewhere(evaluator, scaled, rounding)
                ignores_scale = np.where(is_zero, elsewhere, ignores_scale)
            is_unit &= ignores_scale
            is_spread &= abs(mirrored - estimate) <= 1e-9 * abs(estimate)
            is_spread &= doubled > 1.5 * estimate
    return np.stack([np.where(is_spread, 2, is_unit), is_unit], axis=-1)


def _ignores_scale_elsewhere(evaluator: Evaluator, scaled: Columns, rounding: Floats) -> Any:
    """Doubling leaves any estimate of 0 as it is, so try data with a row repeated at either end."""

    def shifted(values: Array, step: int) -> Array:
        return values.take(np.arange(values.shape[-1]) + step, -1, mode="clip")

    changes = (
        {k: factor * shifted(v, step) for k, v in scaled.items()}
        for factor in (1.0, 2.0)
        for step in (-1, 1)
    )
    once, twice = np.split(np.array(evaluator.trials(changes)), 2)
    return np.any((abs(once) > rounding) & (abs(twice - once) <= rounding), axis=0)


def _has_scale(values: Array) -> bool:
    return bool(np.count_nonzero((values != 0) & (values != 1) & (values == values)))
