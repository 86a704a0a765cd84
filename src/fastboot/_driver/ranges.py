"""Finds by trial the evident ends of a statistic's range, which a widened limit must not pass."""

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._evaluators.base import Evaluator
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
            is_unit &= abs(doubled - estimate) <= 1e-9 * abs(estimate)
            is_spread &= abs(mirrored - estimate) <= 1e-9 * abs(estimate)
            is_spread &= doubled > 1.5 * estimate
    return np.stack([np.where(is_spread, 2, is_unit), is_unit], axis=-1)


def _has_scale(values: Array) -> bool:
    return bool(np.count_nonzero((values != 0) & (values != 1) & (values == values)))
