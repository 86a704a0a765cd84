"""Finds by trial the outputs that rest on a column's most extreme rows, as far quantiles do."""

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._data.samples import Place
from fastboot._evaluators.base import Evaluator
from fastboot._typing import Floats
from fastboot._warn import on_trial

_DEEPEST = 8  # rows from the end; a deeper quantile lies beyond the data with a chance below 1e-3


def chances_by_trial(evaluator: Evaluator) -> Floats:
    """As `Evaluator.chances_beyond_data`."""
    data, chances = evaluator.data, np.zeros((*evaluator.estimate.shape, 2))
    if data.samples[0].has_frequencies:  # a few rows are then many observations
        return chances
    columns = {place: numbers_in(column) for place, column in data.columns().items()}
    for place in data.read([k for k, v in columns.items() if v is not None and v.dtype != bool]):
        for sign in (-1, 1):
            with on_trial():
                values = np.array(columns[place], dtype=np.float64)
                chances = np.fmax(chances, _at_one_end(evaluator, place, values, sign))
    return chances


def _at_one_end(evaluator: Evaluator, place: Place, values: Floats, sign: int) -> Floats:
    """Move the last k rows outwards. Once k passes a quantile, more rows move it no further."""
    depths = np.argsort(np.argsort(-sign * values))
    step = sign * (np.fmax.reduce(values, -1) - np.fmin.reduce(values, -1))[..., None]
    n = np.count_nonzero(~np.isnan(values), axis=-1)
    deepest = min(_DEEPEST, values.shape[-1] - 1)

    def effect(k: int) -> Floats:
        moved = evaluator.data.with_column(place, values + step * (depths < k))
        return evaluator.estimate_on(moved) - evaluator.estimate

    full = effect(deepest)
    size = np.abs(full) - 1e-9 * np.abs(evaluator.estimate)
    rests = (size > 0) & (np.abs(effect(deepest + 1) - full) <= 1e-9 * size)
    if rests.any():  # the mean of a small group stops too, if the next rows are not its own
        rests &= np.abs(effect(values.shape[-1]) - full) <= 1e-9 * size
    if not rests.any():
        return np.zeros((*full.shape, 2))
    shares = np.array([effect(k) / full for k in range(1, deepest)]).reshape(-1, *full.shape)
    # A share of rows above a threshold also stops growing, but would not follow a row for ever.
    step = 2 * step
    rests &= np.abs(effect(deepest)) > 1.01 * np.abs(full)
    depth = (1 - np.clip(shares, 0, 1)).sum(axis=0)
    return on_its_side(np.where(rests, (1 - depth / (n - 1)) ** n, 0), full)


def on_its_side(chance: Floats, effect: Floats) -> Floats:
    return np.stack([chance * (effect < 0), chance * (effect > 0)], axis=-1)
