"""Trials of a statistic on altered data."""

from collections.abc import Iterable

import numpy as np

from fastboot._callables.attempt import UNKNOWN, Unknown, attempt
from fastboot._data.samples import Data, Place
from fastboot._evaluators.base import Evaluator
from fastboot._inference.ties import all_near
from fastboot._typing import Array, Floats

NewColumns = dict[Place, Array]

_BATCH_CELLS = 1 << 13  # the trials of data that is no larger make one batch


def estimate_on(evaluator: Evaluator, data: Data) -> Floats | Unknown:
    """The statistic on other data. It is unknown if that fails, or has another number of values."""
    values = attempt(evaluator.estimate_on, data)
    if values is UNKNOWN or values.size != evaluator.estimate.size:
        return UNKNOWN
    return values.reshape(evaluator.estimate.shape)


def estimates_with(evaluator: Evaluator, changes: Iterable[NewColumns]) -> list[Floats]:
    """The statistic with each of these sets of columns replaced; NaN where it is unknown."""
    called, data = evaluator.called, evaluator.data
    n_cells = sum(variable.n_cells for variable in data.variables)
    if called and called.takes_batches and n_cells <= _BATCH_CELLS:
        changes = list(changes)
        estimates = _in_one_batch(called, changes)
        if estimates is not UNKNOWN:
            return estimates
    return [_estimate_with(evaluator, columns) for columns in changes]


def _estimate_with(evaluator: Evaluator, columns: NewColumns) -> Floats:
    data = evaluator.data
    for place, values in columns.items():
        data = data.with_column(place, values)
    estimate = estimate_on(evaluator, data)
    return np.full(evaluator.estimate.shape, np.nan) if estimate is UNKNOWN else estimate


def _in_one_batch(called: Evaluator, changes: list[NewColumns]) -> list[Floats] | Unknown:
    """Give a vectorized function all of the trials at once, and the data itself last.

    If the data's value changes, one trial has spoilt the others, as it does under a guard against
    any negative value.
    """
    batch = []
    for i, unchanged in enumerate(called.data.arrays()):
        arrays = [columns.get((i, 0), unchanged) for columns in changes] + [unchanged]
        batch.append(np.concatenate([array[..., None, :] for array in arrays], axis=-2))
    values = attempt(called.estimates_on_batch, batch)
    if values is UNKNOWN or not all_near(values[..., -1], called.estimate, 1e-12):
        return UNKNOWN
    return [values[..., i] for i in range(len(changes))]
