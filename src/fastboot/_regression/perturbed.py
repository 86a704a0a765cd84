"""Runs the residual and wild bootstraps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastboot import _core
from fastboot._parallel.task import RANGE_CELLS, Task, whole_tiles
from fastboot._regression.fit import combined
from fastboot._schemes.residuals import Linear
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key

_EXACT_FIT = 1e-30  # stands in for a standard error of 0


def perturbed(
    source: Perturbed, fit: Linear, key: Key, sizes: Floats, estimate: Floats
) -> tuple[Task, Floats]:
    """A task for `estimate` plus `sizes` times each change, stacked on the standard error of that.

    Also the observed standard errors, for sizes of 1.
    """
    perturbation = source.scheme.perturb(fit, source.units)
    values, law, columns = perturbation.values, perturbation.law, perturbation.columns
    sums = _summer(key, values, law, columns)
    if perturbation.needs_picks:
        squares: Callable[[range], Floats] = partial(
            _picks, _core.Picks(key, columns.shape[1], values, law)
        )
    else:
        squares = _summer(key, values**2, law, perturbation.for_squares)

    def finish(span: range) -> Floats:
        shift, variances = perturbation.finish(sums(span), squares(span))
        changes, errors = combined(fit.loadings, shift), np.sqrt(variances)
        return np.stack([changes * sizes[:, None] + estimate, errors * sizes[:, None]])

    task = _task(finish, columns)
    if perturbation.needs_picks:  # BLAS rounds alike only in ranges that are alike
        length = max(1, min(64, 8 * RANGE_CELLS // columns.shape[1]))
        task = task._replace(cost=3 * task.cost, longest=length, multiple=length)
    return task, perturbation.observed_error


def _picks(sampler: _core.Sampler, span: range) -> Floats:
    return _core.counts(sampler, np.array(span))


def under_null(source: Perturbed, fit: Linear, key: Key, error: float) -> Task:
    """A task for the five numbers of `inverted`, for one estimate with this standard error."""
    imposed = source.scheme.impose(fit, source.units, fit.loadings[0] @ fit.basis)
    summers = [_summer(key, values, imposed.law, columns) for values, columns in imposed.jobs]
    in_errors = max(error, _EXACT_FIT) ** np.array([[0], [1], [0], [1], [2]])

    def finish(span: range) -> Floats:
        return np.concatenate(imposed.finish(*(each(span) for each in summers))) * in_errors

    return _task(finish, imposed.jobs[0][1])


def _task(finish: Callable[[range], Floats], columns: Floats) -> Task:
    cost = 50 + columns.shape[1] * (2 + 0.1 * len(columns)) + 2 * len(columns)
    return Task(range, finish, cost, max(1, RANGE_CELLS // len(columns)), whole_tiles(cost))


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
