"""The bootstraps that keep the predictors fixed, and add random errors to the fitted values.

The new coefficients and their variances are functions of a few sums over the units, so no replicate
is refitted. The residual bootstrap is here, the wild bootstrap in `wild.py`, and permutations in
`freedman_lane.py`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._evaluators.base import Studentized
from fastboot._parallel.task import RANGE_CELLS, Task, tile_multiple
from fastboot._regression.fit import QRFit
from fastboot._regression.freedman_lane import PermutedResiduals
from fastboot._regression.picked_sums import unless_cancelled
from fastboot._regression.swept import SweptFit
from fastboot._regression.swept_variances import totals_by
from fastboot._regression.wild import SweptWildBootstrap, WildBootstrap
from fastboot._schemes.residuals import leverage_correction
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key

_SE_OF_EXACT_FIT = 1e-30  # stands in for a standard error of 0
_POWERS_OF_T = np.array([[0], [1], [0], [1], [2]])  # in `null_coefficients_tasks`
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 8, 64  # estimates, in the residual bootstrap under a null value


class _Bootstrap(Protocol):
    """Estimates come as loadings (k, p) of length 1 on the fit's basis."""

    def observed_se(self, loadings: Floats) -> Floats:
        """The standard errors in the data."""

    def tasks(self, loadings: Floats, under_null: bool) -> Iterator[tuple[slice, Task]]:
        """A task for each slice of the estimates, of shape (estimates, terms, replicates).

        The terms are the estimate's change and its variance. Under a null value that is d below
        the estimate, they are (a, b, c, e, f), for the change a + b d and the variance
        c + e d + f d^2.
        """


def _bootstrap_of(source: Perturbed, fit: QRFit, key: Key) -> _Bootstrap:
    if source.wild_weights:
        kind = SweptWildBootstrap if isinstance(fit, SweptFit) else WildBootstrap
        return kind(fit, source.units, key, source.wild_weights)
    if source.units.only_reorders:
        return PermutedResiduals(fit, source.units, key)
    return ResidualBootstrap(fit, key)


def perturbed_tasks(
    source: Perturbed, fit: QRFit, key: Key, loadings: Floats, se_scales: Floats, estimate: Floats
) -> Iterator[tuple[slice, Studentized]]:
    """For each slice of the estimates, a task for their replicates and standard errors.

    `loadings`, `se_scales` and `estimate` are as in `Coefficients`.
    """
    bootstrap = _bootstrap_of(source, fit, key)
    for outputs, task in bootstrap.tasks(loadings, under_null=False):
        observed_se = bootstrap.observed_se(loadings[outputs]) * se_scales[outputs]
        yield (
            outputs,
            Studentized(_in_units(task, se_scales[outputs], estimate[outputs]), observed_se),
        )


def _in_units(task: Task, se_scales: Floats, estimate: Floats) -> Task:
    def finish(span: range) -> Floats:
        changes, variances = task(span.start, span.stop).swapaxes(0, 1)
        replicates = changes * se_scales[:, None] + estimate[:, None]
        return np.stack([replicates, np.sqrt(variances) * se_scales[:, None]])

    return task._replace(prepare=range, finish=finish)


def null_coefficients_tasks(
    source: Perturbed, fit: QRFit, key: Key, loadings: Floats, se: Floats
) -> Iterator[tuple[slice, Task]]:
    """For each slice of the estimates, a task for their t statistics under every null value.

    It gives the coefficients of (a + b t) / sqrt(c + e t + f t^2), where the null value lies t
    standard errors below the estimate. `se` are those standard errors, for loadings of length 1.
    """
    powers_of_se = np.maximum(se, _SE_OF_EXACT_FIT)[:, None, None] ** _POWERS_OF_T
    for outputs, task in _bootstrap_of(source, fit, key).tasks(loadings, under_null=True):
        yield outputs, _times(task, powers_of_se[outputs])
        del task  # its columns may be large, and need not outlive it


def _times(task: Task, factors: Floats) -> Task:
    return task._replace(prepare=range, finish=lambda span: task(span.start, span.stop) * factors)


class ResidualBootstrap:
    """Each row picks a residual. The standard errors are the classical ones."""

    def __init__(self, fit: QRFit, key: Key) -> None:
        self.fit, self.key, self.n_rows = fit, key, len(fit.residuals)
        self.within = fit.within if isinstance(fit, SweptFit) else fit
        self.residual_df = self.n_rows - fit.n_parameters

    def observed_se(self, loadings: Floats) -> Floats:
        variance = np.sum(self.fit.residuals**2) / self.residual_df
        return np.sqrt((loadings**2).sum(axis=1) * variance)

    def tasks(self, loadings: Floats, under_null: bool) -> Iterator[tuple[slice, Task]]:
        if not under_null:
            yield slice(None), self._of_fit(loadings)
            return
        length = int(np.clip(len(self.within.basis), _FEWEST_AT_ONCE, _MOST_AT_ONCE))
        for first in range(0, len(loadings), length):
            outputs = slice(first, first + length)
            yield outputs, self._under_null(loadings[outputs])

    def _of_fit(self, loadings: Floats) -> Task:
        n, p = self.n_rows, len(self.within.basis)
        residuals = _corrected(self.fit.residuals, self.fit.full_leverage)
        shifts_of = self._sums(residuals, self.within.basis)
        squares_of = self._sums(residuals**2, 1)
        variance_factors = (loadings**2).sum(axis=1, keepdims=True) / self.residual_df
        groups, on_basis = self.within.groups, self._on_whole_basis(loadings, p)
        picks = _core.WildWeights(self.key, n, residuals, None)
        longest = max(1, RANGE_CELLS // max(on_basis.shape))
        if groups is not None:
            by_level = totals_by(groups, groups.max() + 1, self.within.level_basis)
            longest = min(longest, max(1, 8 * RANGE_CELLS // n))

        def finish(span: range) -> Floats:
            shifts, (total,) = shifts_of(span.start, span.stop), squares_of(span.start, span.stop)
            if groups is not None:
                shifts = np.vstack([shifts, by_level @ _core.counts(picks, np.array(span)).T])
            unexplained = total - ordered_product(np.ones((1, len(shifts))), shifts**2)[0]
            variances = variance_factors * unless_cancelled(unexplained, total)
            return np.stack([ordered_product(on_basis, shifts), variances], axis=1)

        cost = 50 + n * (2 + 0.05 * p) + on_basis.size / 30
        return Task(range, finish, cost, longest, min(longest, tile_multiple(cost)))

    def _on_whole_basis(self, loadings: Floats, width: int) -> Floats:
        """The loadings on the columns' basis, padded to this width, and then on any levels."""
        p, groups = len(self.within.basis), self.within.groups
        padded = np.zeros((len(loadings), width + (0 if groups is None else groups.max() + 1)))
        padded[:, :p] = loadings[:, loadings.shape[1] - p :]
        if isinstance(self.fit, SweptFit):
            padded[:, width:] = loadings[:, : self.fit.n_dummies]
        return padded

    def _sums(self, values: Floats, columns: Floats | int) -> Callable[[int, int], Floats]:
        """A function of a range, for the sum of each column times the values that rows pick."""
        padded = _core.zero_columns(len(np.atleast_2d(columns)), self.n_rows)
        padded[:, : self.n_rows] = columns
        sampler = _core.WildWeights(self.key, self.n_rows, values, None)
        return partial(_core.reduce, sampler, [_core.Sums(padded, self.n_rows)], [0])

    def _under_null(self, loadings: Floats) -> Task:
        """The fit under a null value has the residuals `residuals + d * direction`."""
        within, (p, n), k = self.within, self.within.basis.shape, len(loadings)
        directions = self.fit.row_weights(loadings)
        leverage = self.fit.full_leverage - directions**2
        basis, halves = _core.zero_columns(n, max(p, 1)), _core.zero_columns(2 * n, k)
        basis[:, :p] = within.basis.T
        halves[0::2, :k] = _corrected(within.residuals, leverage).T
        halves[1::2, :k] = _corrected(directions, leverage).T
        levels, level_basis = None, None
        if within.groups is not None:
            levels, level_basis = within.groups.astype(np.int32), within.level_basis
        on_basis = self._on_whole_basis(loadings, basis.shape[1]).T.copy()
        reducer = _core.PickedResiduals(basis, halves.reshape(n, -1), on_basis, levels, level_basis)
        picks = _core.WildWeights(self.key, n, np.arange(n, dtype=np.float64), None)
        factors = np.array([1, 1, *np.array([1, 2, 1]) / self.residual_df])[:, None]

        def finish(span: range) -> Floats:
            outputs = _core.reduce(picks, [reducer], [0], span.start, span.stop)
            return outputs.reshape(5, k, -1).swapaxes(0, 1) * factors

        cost = 100 + n * (5 + basis.shape[1] * halves.shape[1] / 40)
        return Task(range, finish, cost, max(1, RANGE_CELLS // (5 * k)), tile_multiple(cost))


def _corrected(residuals: Floats, leverage: Floats) -> Floats:
    """Residuals that are corrected for their leverage, and then centred."""
    corrected = residuals * leverage_correction(leverage)
    return corrected - corrected.mean(axis=-1, keepdims=True)
