"""Fits a curve to resamples of the rows, or to new responses."""

from collections.abc import Callable

import numpy as np

from fastboot import _core
from fastboot._callables.curve import Curve
from fastboot._fits.merged import MergedResponses, SumsByKind
from fastboot._fits.objectives import LeastSquares, central_differences
from fastboot._fits.optimiser import CENTRAL_STEP, Frame, Limits, minimise
from fastboot._parallel.task import RANGE_CELLS, Task
from fastboot._regression.fit import ones_for_zeros
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import leverage_correction, wild_weight_sampler
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Indices, Key
from fastboot._warn import silenced

_LIMITS = Limits(most_iterations=300, least_pivot=1e-10)
_TYPICAL_EVALUATIONS = 4  # for each parameter
_ROW_COST = 5.0  # rough nanoseconds to draw a row and add it to its kind


class CurveRefits:
    """Makes tasks for a curve's fits, as points of its frame. One that fails to converge is NaN."""

    def __init__(
        self, curve: Curve, frame: Frame, rows: Indices, y: Floats, weights: Floats
    ) -> None:
        """`rows` says which row of the curve's table each of the responses `y` belongs to."""
        self.frame, self.y, self.weights = frame, y, weights
        merged, kinds = curve.merged(frame.centre)
        self.kinds, self.n_kinds = kinds[rows], len(merged.table)
        self.curve = merged.broadcasting(frame.centre)

    def _fit(self, responses: Floats, weights: Floats) -> Floats:
        return minimise(LeastSquares(self.curve, responses, weights), self.frame, _LIMITS)

    def _task(self, fit_range: Callable[[range], Floats], values_per_row: float) -> Task:
        p, n = len(self.frame.centre), len(self.y)

        def quietly(span: range) -> Floats:
            with silenced(), np.errstate(all="ignore"):
                return fit_range(span)

        cost = _TYPICAL_EVALUATIONS * (p + 1) * self.curve.cost(self.frame.centre) + _ROW_COST * n
        longest = int(RANGE_CELLS // max(2 * self.n_kinds + p * p, n * values_per_row))
        return Task(range, quietly, cost, max(1, longest), thread_safe=False)

    def under_counts(self, draw: Draw) -> Task:
        """A task of shape (p, replicates), for a draw whose counts multiply the weights."""
        merged = MergedResponses(self.kinds, self.n_kinds, self.y, self.weights)
        return self._task(lambda span: self._fit(*merged(draw.row_counts(np.array(span)))), 0.25)

    def under_new_responses(self, source: Perturbed, key: Key) -> tuple[Task, Floats]:
        """A task for each fit and its covariance matrix, and that matrix for the data.

        The task has shape (1 + p, p, replicates), with the fit first.
        """
        p, n = len(self.frame.centre), len(self.y)
        roots, centre = np.sqrt(self.weights), np.zeros((p, 1))
        with silenced(), np.errstate(all="ignore"):
            fitted = self._fitted(centre)[0]
            leverage = _leverage(*self._jacobians_and_influence(centre))[0]
            observed = self._covariances(source, centre, self.y[None])[..., 0]
        new_errors = _error_sampler(source, key, (self.y - fitted) * roots, leverage)
        weighted_sums = SumsByKind(self.kinds, self.n_kinds, self.weights)
        kind_weights = weighted_sums(np.ones((1, n)))[0]

        def fit_range(span: range) -> Floats:
            responses = fitted + new_errors(np.array(span)) / roots
            means = weighted_sums(responses)[0] / ones_for_zeros(kind_weights)
            points = self._fit(means, np.broadcast_to(kind_weights, means.shape))
            covariances = np.full((p, p, len(span)), np.nan)
            converged = np.flatnonzero(np.isfinite(points[0]))
            if len(converged):
                fits = points[:, converged], responses[converged]
                covariances[..., converged] = self._covariances(source, *fits)
            return np.concatenate([points[None], covariances])

        return self._task(fit_range, p), observed

    def _fitted(self, points: Floats) -> Floats:
        return self.curve(self.frame.parameters(points)).take(self.kinds, axis=1)

    def _jacobians_and_influence(self, points: Floats) -> tuple[Floats, Floats]:
        """The weighted derivatives of the curve, and those of the fit in the weighted responses.

        Both have shape (replicates, p, rows).
        """
        changes = central_differences(self.curve, self.frame, self.frame.parameters(points))
        jacobians = np.stack(changes, axis=1).take(self.kinds, axis=2)
        jacobians *= np.sqrt(self.weights) / (2 * CENTRAL_STEP)
        information = _products(jacobians, jacobians)
        # `inv` would raise for the whole range if one matrix were singular.
        is_regular = np.linalg.slogdet(np.nan_to_num(information)).sign > 0
        inverses = np.full(information.shape, np.nan)
        inverses[is_regular] = np.linalg.inv(information[is_regular])
        return jacobians, np.einsum("rij,rjn->rin", inverses, jacobians)

    def _covariances(self, source: Perturbed, points: Floats, responses: Floats) -> Floats:
        """Each fit's estimate of its covariance matrix, with shape (p, p, replicates).

        As in linear regression, it is classical under `Residual`, and HC2 or CR0 under `Wild`.
        """
        jacobians, influence = self._jacobians_and_influence(points)
        residuals = (responses - self._fitted(points)) * np.sqrt(self.weights)
        if source.wild_weights is None:
            variances = (residuals**2).sum(axis=1) / (len(self.y) - len(points))
            effects = influence * np.sqrt(variances)[:, None, None]
        else:
            if source.units.unit_of_row is None:
                residuals *= leverage_correction(_leverage(jacobians, influence))
            effects = np.ascontiguousarray(source.units.by_unit(influence * residuals[:, None]))
        return np.moveaxis(_products(effects, effects), 0, -1)


def _products(a: Floats, b: Floats) -> Floats:
    """`a @ b.T` for each replicate, without BLAS, whose rounding depends on its threads."""
    return np.einsum("rin,rjn->rij", a, b)


def _leverage(jacobians: Floats, influence: Floats) -> Floats:
    return np.einsum("rin,rin->rn", jacobians, influence)


def _error_sampler(
    source: Perturbed, key: Key, residuals: Floats, leverage: Floats
) -> Callable[[Indices], Floats]:
    """A function of the replicates' numbers, for their new errors of shape (replicates, rows)."""
    units = source.units
    if units.unit_of_row is None:
        residuals = residuals * leverage_correction(leverage)
    if source.wild_weights is None:
        picks = _core.WildWeights(key, len(residuals), residuals - residuals.mean(), None)
        return lambda numbers: _core.counts(picks, numbers)
    signs = wild_weight_sampler(key, units.n_units, source.wild_weights)
    unit_of_row = units.units_of_rows()
    return lambda numbers: _core.counts(signs, numbers).take(unit_of_row, axis=1) * residuals
