"""Runs the residual and wild bootstraps."""

from collections.abc import Callable

import numpy as np

from fastboot import _core
from fastboot._models.fit import combined
from fastboot._parallel.task import RANGE_CELLS, Task, whole_tiles
from fastboot._schemes.residuals import Linear
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key

_ONE = np.ones(1)


def perturbed(
    source: Perturbed,
    fit: Linear,
    residuals: Floats,
    leverage: Floats,
    key: Key,
    sizes: Floats = _ONE,
    estimate: Floats | float = 0.0,
) -> tuple[Task, Floats]:
    """A task for `estimate` plus `sizes` times each change, stacked on the standard error of that.

    Also the observed standard errors, for sizes of 1.
    """
    perturbation = source.scheme.perturb(fit, source.units, residuals, leverage)
    values, law, columns = perturbation.values, perturbation.law, perturbation.columns
    sums = _summer(key, values, law, columns)
    squares = _summer(key, values**2, law, perturbation.for_squares)

    def finish(span: range) -> Floats:
        shift, variances = perturbation.finish(sums(span), squares(span))
        changes, errors = combined(fit.loadings, shift), np.sqrt(variances)
        return np.stack([changes * sizes[:, None] + estimate, errors * sizes[:, None]])

    cost = 50 + columns.shape[1] * (2 + 0.1 * len(columns)) + 2 * len(columns)
    task = Task(range, finish, cost, max(1, RANGE_CELLS // len(columns)), whole_tiles(cost))
    return task, perturbation.observed_error


def _summer(
    key: Key, values: Floats, law: _core.Law | None, columns: Floats
) -> Callable[[range], Floats]:
    if values.min() == values.max():
        constant = values[0] * columns.sum(axis=1, keepdims=True)
        return lambda span: np.repeat(constant, len(span), axis=1)
    n_units = columns.shape[1]
    matrix = _core.zero_columns(*columns.shape)
    matrix[:, :n_units] = columns
    sampler, reducer = _core.Picks(key, n_units, values, law), _core.Sums(matrix, n_units)
    return lambda span: _core.reduce(sampler, [reducer], [0], span.start, span.stop)
