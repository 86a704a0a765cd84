"""The fitter of linear models, with any absorbed fixed effects."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import numpy as np
import scipy

from fastboot._data.labels import is_nested_in, renumbered
from fastboot._data.samples import Data, Sample
from fastboot._fits.group_means import demeaned
from fastboot._inference.methods import METHODS
from fastboot._parallel.task import Task, run_serially
from fastboot._regression.fit import QRFit, has_nonzero_product
from fastboot._regression.model import Model, count_observations
from fastboot._regression.predictors import MOST_LEVELS
from fastboot._regression.refits import (
    LEAST_PIVOT,
    FactoredResiduals,
    LeastSquaresRefits,
    Refitted,
)
from fastboot._regression.swept import LargeFactor, SweptFit, SweptRefits
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Floats, Indices, Mask

_MOST_LEVERAGE = 1 - 1e-6  # above this, the formula for a left-out row's prediction is inaccurate
_DEPENDENT_DUMMY = 1e-9  # times the number of rows: a smaller pivot of the dummies' Gram matrix
# Up to this many levels, dummies are quicker than subtracting the levels' means. The larger limit
# applies where those means are the same in every resample.
_FEW_LEVELS, _SOME_LEVELS = 24, 200
_MOST_DUMMY_CELLS = 1 << 22  # bounds their memory
_TINY = 4  # a factor among the predictors with at most this many dummies is never swept out


class LeastSquaresFitter:
    """A `Fitter` by weighted least squares. The coefficients that are shown come last."""

    is_linear: ClassVar[bool] = True

    def __init__(self, model: Model, data: Data, may_sweep: bool = True) -> None:
        """If it `may_sweep`, a large factor among the predictors gets no columns."""
        self._family, predictors, weights = model.family, model.predictors, model.weights(data)
        coded = predictors.coded(data.variables[0]).T
        self._y = y = model.response(data) - model.offset(data)
        absorbed = [renumbered(codes) for codes in model.extra(data, "absorb")]
        factor = None
        if may_sweep and not absorbed and len(y) > len(model.names):
            most_dummies = _SOME_LEVELS if model.scheme.imposes_null else _FEW_LEVELS
            most_dummies = min(most_dummies, max(_MOST_DUMMY_CELLS // len(y), _TINY))
            factor = LargeFactor.find(predictors, coded, weights, most_dummies)
        self.linearized: QRFit
        if factor:
            self.linearized = SweptFit(predictors, coded, factor, y, weights)
        elif absorbed:
            matrix = predictors.expanded(coded)[int(predictors.intercept) :]
            projected, others = _divide_factors(absorbed, model.scheme, data)
            self.linearized = _absorbing(matrix, y, model.names, weights, projected, others)
        else:
            matrix = predictors.expanded(coded)
            self.linearized = QRFit(matrix, y, model.names, predictors.intercept, weights)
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
        return tuple(method for method in methods if not METHODS[method].needs_se)

    def refits(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        if isinstance(self.linearized, SweptFit):
            return SweptRefits(self.linearized, draw).task(finish)
        return LeastSquaresRefits(self.linearized, draw).task(finish)

    def changes_along(self, contrasts: Floats, directions: Floats) -> Mask:
        """Each entry of a direction is accurate, since `QRFit.refit` sets the tiny ones to 0.

        Only those of a swept factor's levels have an error in proportion to the largest.
        """
        magnitudes = np.abs(directions)
        if isinstance(self.linearized, SweptFit):
            magnitudes[: self.linearized.n_dummies] += magnitudes.max(axis=0)
        return has_nonzero_product(contrasts, directions, magnitudes)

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
        return lambda span: fit.fitted_values(refitted_coefficients(span)) + fit.response_centre

    def refitted_residuals(self, draw: Draw) -> FactoredResiduals | None:
        """The response is one more column, whose factor is minus its scale."""
        if isinstance(self.linearized, SweptFit):
            return None
        fit, refitted_coefficients = self.linearized, self._refitted_coefficients(draw)

        def factors(span: range) -> Floats:
            of_response = np.full(len(span), -fit.response_scale)
            return np.column_stack([refitted_coefficients(span), of_response])

        return FactoredResiduals(factors, np.vstack([fit.columns, fit.response]))

    def _refitted_coefficients(self, draw: Draw) -> Callable[[range], Floats]:
        """A function of a range: its coefficients, with shape (replicates, p).

        They apply to the scaled columns, and give values in the response's own units.
        """
        fit = self.linearized

        def finish(refitted: Refitted) -> Floats:
            if isinstance(fit, SweptFit):
                return fit.shortest_coefficients(refitted) * fit.response_scale
            return refitted.coefficients * fit.response_scale

        task = self.refits(draw, finish)
        return lambda span: run_serially(task, span.start, span.stop).T.copy()


def _divide_factors(
    absorbed: Sequence[Indices], scheme: Scheme, data: Data
) -> tuple[list[Indices], list[Indices]]:
    """Choose the absorbed factors to project out, the largest first, and those that get dummies."""
    factors: list[Indices] = []
    for factor in sorted(absorbed, key=np.max, reverse=True):
        if not any(is_nested_in(finer, factor) for finer in factors):  # else it adds nothing
            factors.append(factor)

    def are_few(others: Sequence[Indices], most_levels: int) -> bool:
        n_levels = sum(int(factor.max()) + 1 for factor in others)
        return n_levels <= most_levels and n_levels * data.sizes[0] <= _MOST_DUMMY_CELLS

    # Levels that each move as one with their cluster keep their means in every resample.
    clusters = scheme.units(data, 0)
    for i, factor in enumerate(factors):
        others = factors[:i] + factors[i + 1 :]
        if (
            clusters is not None
            and is_nested_in(factor, clusters)
            and are_few(others, _SOME_LEVELS)
        ):
            return [factor], others
    if scheme.imposes_null and are_few(factors, _SOME_LEVELS):
        return [], factors
    # Projections give no leverage, by which the residuals of single rows must be corrected.
    needs_leverage = scheme.imposes_null and clusters is None
    if needs_leverage or are_few(factors[1:], _FEW_LEVELS):
        return factors[:1], factors[1:]
    return factors, []


def _absorbing(
    matrix: Floats,
    y: Floats,
    names: tuple[str, ...],
    weights: Floats | None,
    projected: Sequence[Indices],
    with_dummies: Sequence[Indices],
) -> QRFit:
    """The fit that absorbs some factors by projections, and others by their dummies."""
    groups = projected[0] if projected else None
    dummies = _independent_dummies(with_dummies, groups, len(y))
    fit = QRFit(
        np.vstack([dummies, matrix]) if len(dummies) else matrix,
        y,
        ("the absorbed effects",) * len(dummies) + names,
        has_intercept=False,
        weights=weights,
        groups=groups,
        other_groups=projected[1:],
    )
    fit.n_dummies = len(dummies)
    return fit


def _independent_dummies(factors: Sequence[Indices], groups: Indices | None, n_rows: int) -> Floats:
    """A column for each level, except those that the others and the demeaned `groups` make up."""
    n_levels = sum(int(factor.max()) + 1 for factor in factors)
    if n_levels > MOST_LEVELS:
        raise ValueError(
            f"The absorbed factors beside the largest have {n_levels:,} levels, and under "
            f"`Residual`, or `Wild` without clusters, the limit is {MOST_LEVELS:,}. Resample rows "
            "or clusters, or give `Wild` its `clusters`."
        )
    if not factors:
        return np.empty((0, n_rows))
    indicators = [factor == np.arange(factor.max() + 1)[:, None] for factor in factors]
    dummies = np.vstack(indicators, dtype=float)
    within = dummies if groups is None else demeaned(dummies, groups)
    r_factor, order = scipy.linalg.qr(within @ within.T, mode="r", pivoting=True)
    is_independent = np.abs(np.diag(r_factor)) > _DEPENDENT_DUMMY * n_rows
    return dummies[np.sort(order[is_independent])]
