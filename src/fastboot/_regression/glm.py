"""The fitter of generalised linear models, by Newton's method from the fit to all the data."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import ClassVar, NoReturn

import numpy as np

from fastboot._core import ordered_product
from fastboot._data.samples import Data, Sample
from fastboot._fits.likelihoods import GeneralizedLinear
from fastboot._fits.maximum import KernelMatrix, Maximum, NoMaximum
from fastboot._inference.methods import METHODS
from fastboot._parallel.task import Task, stop_if_abandoned
from fastboot._regression.families import BINOMIAL
from fastboot._regression.fit import QRFit, has_nonzero_product
from fastboot._regression.model import MODEL_HAS_MISSING, Model, count_observations
from fastboot._regression.newton_refits import EqualRows, NewtonRefits
from fastboot._regression.refits import FactoredResiduals, Refitted
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Array, Floats, Mask

_LEAST_VARIANCE = 1e-30  # keeps the working response finite
_LEAST_TO_BLAME = 1e-6  # the movement of a coefficient, as a proportion of the largest
_MOST_KINDS_TO_JACKKNIFE = 1000  # with more, it is quicker to leave out random groups of rows


class LikelihoodFitter:
    """What every `Fitter` by maximum likelihood has. A subclass fits the model in `__init__`."""

    is_linear: ClassVar[bool] = False
    linearized: QRFit
    coefficients: Floats
    _model: Model
    _refits: NewtonRefits
    _linear_predictor: Floats

    def inverse_link(self, linear_predictor: Floats) -> Floats:
        return self._model.family.mean(linear_predictor)

    def classical_se(self, se_scales: Floats, loadings: Floats, sample: Sample) -> Floats:
        """The errors from the Fisher information, with a survey's weights scaled to average 1."""
        mean_weight = 1.0
        if sample.weights is not None:
            mean_weight = sample.weights.sum() / count_observations(sample)
        on_shifts = loadings @ self.linearized.r_factor @ self._refits.per_shift
        return se_scales * np.hypot.reduce(np.abs(on_shifts), axis=1) * np.sqrt(mean_weight)

    def check_scheme(self, scheme: Scheme) -> None:
        if scheme.imposes_null:
            raise ValueError(f"{scheme!r} is for least squares; resample rows or clusters instead.")

    def allowed_methods(self, scheme: Scheme, methods: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(method for method in methods if not METHODS[method].needs_se)

    def refits(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        return self._refits.task(draw, finish)

    def changes_along(self, contrasts: Floats, directions: Floats) -> Mask:
        """Any entry of a direction may have an error in proportion to the largest."""
        magnitudes = np.abs(directions)
        return has_nonzero_product(contrasts, directions, magnitudes + magnitudes.max(initial=0))

    def jackknife_shortcut(self) -> Callable[[slice], Floats] | None:
        """Equal rows have the same effect, so one refit serves each kind."""
        equal_rows = self._refits.equal_rows
        if equal_rows is None or len(equal_rows.row_of_kind) > _MOST_KINDS_TO_JACKKNIFE:
            return None
        refitted = self._refits.refitted(1 - np.diag(1 / equal_rows.multiplicities))
        if refitted.undetermined:
            return None
        changes = self.coefficients[:, None] - refitted.coefficients
        shifts = ordered_product(self.linearized.r_factor, changes)
        return lambda rows: shifts[:, equal_rows.kind_of_row[rows]]

    def linear_predictor(self) -> Floats:
        return self._linear_predictor

    def leave_one_out_predictor(self) -> Floats | None:
        return None

    def refitted_predictors(self, draw: Draw) -> Callable[[range], Iterable[Floats]]:
        """A fit that separates predicts from its last step, with probabilities near 0 and 1."""
        # The caller scores each fit by the draw's own counts, so no shortcut may draw others.
        counts_of = self._refits.counts_under(replace(draw, shortcuts=False))
        design = self._design_of_shifts()

        def predictors(span: range) -> Iterable[Floats]:
            counts = counts_of(np.array(span))
            shifts, _ = self._refits.newton.maximize(counts, check=stop_if_abandoned)
            return (design.linear_predictors(shift[:, None])[0] for shift in shifts.T)

        return predictors

    def _design_of_shifts(self) -> KernelMatrix:
        """The design whose coefficients are the shifts of the `NewtonRefits`."""
        raise NotImplementedError

    def refitted_residuals(self, draw: Draw) -> FactoredResiduals | None:
        return None


class GLMFitter(LikelihoodFitter):
    """A logistic or Poisson fit. `linearized` is the last step of its reweighted least squares."""

    def __init__(self, model: Model, data: Data) -> None:
        family, names, has_intercept = model.family, model.names, model.predictors.intercept
        matrix, y, offset = model.design_matrix(data), model.response(data), model.offset(data)
        weights = model.weights(data)
        if weights is None:
            weights = np.ones(len(y))
        if np.isnan(matrix).any() or np.isnan(y).any():
            raise ValueError(MODEL_HAS_MISSING)

        # Least squares checks the design, and gives a basis in which no digits are lost.
        rough = QRFit(matrix, y, names, has_intercept, weights)
        equal_rows = EqualRows.of(matrix, y, offset, weights)
        rows = slice(None) if equal_rows is None else equal_rows.row_of_kind
        multiplicities = 1 if equal_rows is None else equal_rows.multiplicities
        self._model, self._y = model, y[rows]
        likelihood = GeneralizedLinear(family.name, self._y, weights[rows] * multiplicities)
        basis = ordered_product(rough.r_inverse.T, rough.scaled_columns(matrix[:, rows]))
        try:
            self._maximum = Maximum(likelihood, basis, offset[rows])
        except NoMaximum as error:
            _refuse_irregular(model, matrix, y, rough.r_inverse @ error.directions)
        self._kinds = slice(None) if equal_rows is None else equal_rows.kind_of_row
        predictor = self._linear_predictor = self._maximum.linear_predictor[self._kinds]

        variances = np.maximum(family.variance(predictor), _LEAST_VARIANCE)
        working_response = predictor - offset + (y - family.mean(predictor)) / variances
        fit = QRFit(matrix, working_response, names, has_intercept, weights * variances)
        self.linearized, self.coefficients = fit, fit.coefficients
        # The two least-squares fits have the same centres, and differ in their scales.
        rescaling = fit.column_scales / rough.column_scales / fit.response_scale
        per_shift = rescaling[:, None] * rough.r_inverse @ self._maximum.per_shift
        self._refits = NewtonRefits(
            self._maximum.newton, self.coefficients, per_shift, equal_rows, self._slopes_if_constant
        )

    def _slopes_if_constant(self, counts: Array) -> Floats | None:
        """If the drawn responses are all equal, no slope is better than another."""
        if np.ptp(self._y[counts > 0]) > 0:
            return None
        identity = np.eye(len(self.coefficients))
        return identity[:, 1:] if self.linearized.has_intercept else identity

    def _design_of_shifts(self) -> KernelMatrix:
        return KernelMatrix(self._maximum.basis()[:, self._kinds], self._linear_predictor)


def _refuse_irregular(model: Model, matrix: Floats, y: Floats, directions: Floats) -> NoReturn:
    """Say why a GLM has no regular maximum, given the `directions` in which it is flat."""
    if y.min() == y.max():
        raise ValueError(
            f"{model.response_name} is {y[0]:g} in every row, so there is nothing to fit."
        ) from None
    if model.family == BINOMIAL:  # if one predictor does it alone, the others are not to blame
        failures, successes = matrix[:, y < 1], matrix[:, y > 0]
        separates_alone = failures.max(axis=1) < successes.min(axis=1)
        separates_alone |= successes.max(axis=1) < failures.min(axis=1)
        if separates_alone.any():
            directions = separates_alone[:, None].astype(np.float64)
    refuse_separation(model, directions)


def refuse_separation(model: Model, directions: Floats) -> NoReturn:
    """Name the predictors that run to infinity. With no such direction, the fit has failed."""
    response = model.response_name
    if not directions.any():
        raise ValueError(
            f"The {model.family.title} fit of {response} does not converge. The usual cause is "
            "that the predictors order the outcomes perfectly."
        ) from None
    raise ValueError(
        f"The data separates: {names_along(model, directions)} can predict some of {response} "
        "perfectly, so the best coefficients are infinite. Drop or merge those predictors."
    ) from None


def names_along(model: Model, directions: Floats) -> str:
    """The predictors whose scaled coefficients move along these directions, for a message."""
    movements = np.abs(directions).max(axis=1)
    names = [model.names[j] for j in np.flatnonzero(movements > _LEAST_TO_BLAME * movements.max())]
    return ", ".join(([name for name in names if name != "intercept"] or names)[:10])
