"""Runs the residual and wild bootstraps, as sums of columns under each unit's random pick.

The schemes, in `_schemes/residuals.py`, say which values are picked and which columns are summed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastboot import _core
from fastboot._evaluators.base import Studentized
from fastboot._parallel.task import RANGE_CELLS, Task, tile_multiple
from fastboot._regression.fit import ordered_product
from fastboot._schemes.perturbation import LinearFit
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key

_SE_OF_EXACT_FIT = 1e-30  # stands in for a standard error of 0
_POWERS_OF_T = np.array([[0], [1], [0], [1], [2]])  # in `null_coefficients_task`
_LONGEST_DENSE_RANGE = 64  # replicates

OfRange = Callable[[range], Floats]  # computes something for a range of replicates


def perturbed_task(
    source: Perturbed, fit: LinearFit, key: Key, se_scales: Floats, estimate: Floats
) -> Studentized:
    """A task for the replicates and their standard errors, with the observed standard errors.

    `se_scales` and `estimate` are as in `Coefficients`, with an entry for each of the loadings.
    """
    perturbation = source.scheme.perturb(fit, source.units)
    values, distribution, columns = (
        perturbation.values,
        perturbation.distribution,
        perturbation.columns,
    )
    n_units = columns.shape[1]
    sums = _sums_under_picks(key, values, distribution, columns)
    for_variances: OfRange
    if perturbation.needs_picks:
        for_variances = partial(
            _picked_values, _core.WildWeights(key, n_units, values, distribution)
        )
    else:
        for_variances = _sums_under_picks(key, values**2, distribution, perturbation.for_squares)

    def finish(span: range) -> Floats:
        shifts, variances = perturbation.finish(sums(span), for_variances(span))
        replicates = ordered_product(fit.loadings, shifts) * se_scales[:, None] + estimate[:, None]
        return np.stack([replicates, np.sqrt(variances) * se_scales[:, None]])

    task = _task(finish, columns)
    if perturbation.needs_picks:  # BLAS rounds alike only in ranges that are alike
        length = max(1, min(_LONGEST_DENSE_RANGE, 8 * RANGE_CELLS // n_units))
        task = task._replace(cost=3 * task.cost, longest=length, multiple=length)
    return Studentized(task, perturbation.observed_se * se_scales)


def null_coefficients_task(source: Perturbed, fit: LinearFit, key: Key, se: float) -> Task:
    """A task for each replicate's t statistic under every null value, for one estimate.

    It gives the coefficients of (a + b t) / sqrt(c + d t + e t^2), where the null value lies t
    standard errors below the estimate. `se` is that standard error, for a loading of length 1.
    """
    imposed = source.scheme.perturb_under_null(fit, source.units, fit.loadings[0] @ fit.basis)
    jobs = [
        _sums_under_picks(key, values, imposed.distribution, columns)
        for values, columns in imposed.jobs
    ]
    powers_of_se = max(se, _SE_OF_EXACT_FIT) ** _POWERS_OF_T

    def finish(span: range) -> Floats:
        sums = [job(span) for job in jobs]
        return np.concatenate(imposed.finish(*sums)) * powers_of_se

    _, first_columns = imposed.jobs[0]
    return _task(finish, first_columns)


def _task(finish: OfRange, columns: Floats) -> Task:
    """A task whose cost and memory are mostly those of summing these columns."""
    n_columns, n_units = columns.shape
    cost = 50 + n_units * (2 + 0.1 * n_columns) + 2 * n_columns
    return Task(range, finish, cost, max(1, RANGE_CELLS // n_columns), tile_multiple(cost))


def _picked_values(picks: _core.Sampler, span: range) -> Floats:
    """The value that each unit picks, with shape (replicates, units)."""
    return _core.counts(picks, np.array(span))


def _sums_under_picks(
    key: Key, values: Floats, distribution: _core.DiscreteDistribution | None, columns: Floats
) -> OfRange:
    """A function for the sum of each column times the units' picks: (columns, replicates).

    Each unit picks one of the `values`, with equal probabilities unless there is a `distribution`.
    """
    if values.min() == values.max():  # as the squares of random signs are
        constant = values[0] * columns.sum(axis=1, keepdims=True)
        return lambda span: np.repeat(constant, len(span), axis=1)
    n_units = columns.shape[1]
    padded = _core.zero_columns(*columns.shape)
    padded[:, :n_units] = columns
    sampler, reducer = (
        _core.WildWeights(key, n_units, values, distribution),
        _core.Sums(padded, n_units),
    )
    return lambda span: _core.reduce(sampler, [reducer], [0], span.start, span.stop)
