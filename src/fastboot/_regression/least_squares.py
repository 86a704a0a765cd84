"""The fitter of linear models, with any absorbed fixed effects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import scipy

from fastboot._data.labels import is_nested_in, renumbered
from fastboot._data.samples import Data, Sample
from fastboot._parallel.task import Task
from fastboot._regression.fit import QRFit, demeaned, has_nonzero_product
from fastboot._regression.model import Model, count_observations
from fastboot._regression.predictors import MOST_LEVELS
from fastboot._regression.refits import (
    LEAST_PIVOT,
    FactoredResiduals,
    LeastSquaresRefits,
    Refitted,
)
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import METHODS_WITHOUT_SE, Scheme
from fastboot._typing import Floats, Indices, Mask

_MOST_LEVERAGE = 1 - 1e-6  # above this, the formula for a left-out row's prediction is inaccurate
_DEPENDENT_DUMMY = 1e-9  # times the number of rows: a smaller pivot of the dummies' Gram matrix


class LeastSquaresFitter:
    """A `Fitter` by weighted least squares. The coefficients that are shown come last."""

    is_linear: ClassVar[bool] = True

    def __init__(self, model: Model, data: Data) -> None:
        self._family = model.family
        matrix = model.design_matrix(data)
        self._y = model.response(data) - model.offset(data)
        names, has_intercept, groups = model.names, model.predictors.intercept, None
        factors = [renumbered(codes) for codes in model.extra(data, "absorb")]
        if factors:
            groups = _factor_to_demean(factors, model.scheme, data)
            others = [factor for factor in factors if factor is not groups]
            dummies = _independent_dummies(others, groups, len(self._y))
            matrix = np.vstack([dummies, matrix[1:] if has_intercept else matrix])
            names, has_intercept = ("the absorbed effects",) * len(dummies) + names, False
        self.linearized = QRFit(matrix, self._y, names, has_intercept, model.weights(data), groups)
        self.coefficients = self.linearized.coefficients

    def inverse_link(self, linear_predictor: Floats) -> Floats:
        return self._family.mean(linear_predictor)

    def classical_se(self, se_scales: Floats, loadings: Floats, sample: Sample) -> Floats:
        fit = self.linearized
        residual_df = count_observations(sample) - fit.n_parameters
        return np.linalg.norm(fit.residuals) / np.sqrt(residual_df) * se_scales

    def check_scheme(self, scheme: Scheme) -> None:
        """Every scheme is valid."""

    def allowed_methods(self, scheme: Scheme, methods: tuple[str, ...]) -> tuple[str, ...]:
        """A resample's sandwich estimate does not allow for its own means of absorbed groups."""
        if self.linearized.groups is None or scheme.imposes_null:
            return methods
        return tuple(method for method in methods if method in METHODS_WITHOUT_SE)

    def refits(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        return LeastSquaresRefits(self.linearized, draw).task(finish)

    def changes_along(self, contrasts: Floats, directions: Floats) -> Mask:
        """Each entry of a direction is accurate, since `QRFit.refit` sets the tiny ones to 0."""
        return has_nonzero_product(contrasts, directions, np.abs(directions))

    def jackknife_shortcut(self) -> Callable[[slice], Floats] | None:
        """Leaving out a row takes away its score, divided by 1 less its leverage."""
        fit = self.linearized
        if fit.groups is not None or not fit.leverage.max() < 1 - LEAST_PIVOT:
            return None
        return lambda rows: fit.basis[:, rows] * (fit.residuals[rows] / (1 - fit.leverage[rows]))

    def linear_predictor(self) -> Floats:
        return self._y - self.linearized.response_scale * self.linearized.residuals

    def leave_one_out_predictor(self) -> Floats | None:
        fit = self.linearized
        if fit.leverage.max() > _MOST_LEVERAGE:
            return None
        return self._y - fit.response_scale * fit.residuals / (1 - fit.leverage)

    def refitted_predictors(self, draw: Draw) -> Callable[[range], Iterable[Floats]]:
        fit, refitted_coefficients = self.linearized, self._refitted_coefficients(draw)

        def predictors(span: range) -> Iterator[Floats]:
            for coefficients in refitted_coefficients(span):
                yield np.einsum("i,ij->j", coefficients, fit.columns) + fit.response_centre

        return predictors

    def refitted_residuals(self, draw: Draw) -> FactoredResiduals | None:
        """The response is one more column, whose factor is minus its scale."""
        fit, refitted_coefficients = self.linearized, self._refitted_coefficients(draw)

        def factors(span: range) -> Floats:
            of_response = np.full(len(span), -fit.response_scale)
            return np.column_stack([refitted_coefficients(span), of_response])

        return FactoredResiduals(factors, np.vstack([fit.columns, fit.response]))

    def _refitted_coefficients(self, draw: Draw) -> Callable[[range], Floats]:
        """A function of a range: its coefficients, with shape (replicates, p).

        They apply to the scaled columns, and give values in the response's own units.
        """
        scale = self.linearized.response_scale
        task = self.refits(draw, lambda refitted: refitted.coefficients * scale)
        return lambda span: task(span.start, span.stop).T.copy()


def _factor_to_demean(factors: Sequence[Indices], scheme: Scheme, data: Data) -> Indices | None:
    """The absorbed factor whose means are taken out, so that its levels need no columns.

    It is the one with the most levels. Under a scheme that draws new residuals, those would have
    new means, so the factor must be one whose levels each move as one with their cluster.
    """
    clusters = scheme.units(data, 0)
    if scheme.imposes_null:
        if clusters is None:
            return None
        factors = [factor for factor in factors if is_nested_in(factor, clusters)]
    return max(factors, key=np.max, default=None)


def _independent_dummies(factors: Sequence[Indices], groups: Indices | None, n_rows: int) -> Floats:
    """A column for each level, except those that the others and the demeaned `groups` make up."""
    n_levels = sum(int(factor.max()) + 1 for factor in factors)
    if n_levels > MOST_LEVELS:
        raise ValueError(
            f"`absorb` would need a column for each of {n_levels:,} levels, and the limit is "
            f"{MOST_LEVELS:,}. One factor needs none, if it lies within the scheme's clusters or "
            "the scheme draws rows."
        )
    if not factors:
        return np.empty((0, n_rows))
    indicators = [factor == np.arange(factor.max() + 1)[:, None] for factor in factors]
    dummies = np.vstack(indicators, dtype=float)
    within = dummies if groups is None else demeaned(dummies, groups, None)
    r_factor, order = scipy.linalg.qr(within @ within.T, mode="r", pivoting=True)
    is_independent = np.abs(np.diag(r_factor)) > _DEPENDENT_DUMMY * n_rows
    return dummies[np.sort(order[is_independent])]
