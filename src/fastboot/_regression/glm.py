"""The fitter of generalised linear models, by Newton's method from the fit to all the data."""

from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, Sample
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned
from fastboot._regression.families import BINOMIAL, POISSON, Family
from fastboot._regression.fit import QRFit, has_nonzero_product, ordered_product
from fastboot._regression.model import MODEL_HAS_MISSING, Model, count_observations
from fastboot._regression.refits import FactoredResiduals, Refitted, Separation
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import METHODS_WITHOUT_SE, Scheme
from fastboot._typing import Floats, Mask

# The families that `_core.Newton` knows, with the flag by which it tells them apart.
_IS_POISSON = {BINOMIAL.name: False, POISSON.name: True}
# A row with this proportion of the mean variance is separated: it no longer holds the fit in place.
_SATURATED = 1e-6
_LEAST_VARIANCE = 1e-30  # keeps the working response finite
_NULL_SINGULAR_VALUE = 1e-9  # as a proportion of the largest
_LEAST_TO_BLAME = 1e-6  # the movement of a coefficient, as a proportion of the largest


class Likelihood(NamedTuple):
    """The likelihood of a family, where the linear predictor is `start + shift @ columns`."""

    family: Family
    columns: Floats  # (p, n)
    start: Floats
    y: Floats
    weights: Floats

    def linear_predictor(self, shift: Floats) -> Floats:
        return self.start + np.einsum("i,ij->j", shift, self.columns)

    def maximizer(self) -> _core.Newton:
        """The kernel's reducer, for `_maximize_under`."""
        is_poisson = _IS_POISSON[self.family.name]
        return _core.Newton(self.columns, self.start, self.y, self.weights, is_poisson)

    def maximize(self) -> tuple[Floats, bool]:
        """The best shift for the data as given, and whether it is a regular maximum."""
        n = len(self.y)
        shifts, is_regular = _maximize_under(_core.EqualWeights(n, n), self.maximizer(), 0, 1)
        return shifts[:, 0], bool(is_regular[0])

    def flat_directions(self, shift: Floats, is_drawn: Mask) -> tuple[Floats, Floats]:
        """The directions in which the likelihood of the drawn rows is flat at this shift.

        Returns those on which no drawn row bears, and those on which at most separated rows do.
        The second include the first. Both have shape (p, any number).
        """
        variance = self.family.variance
        is_used = is_drawn & (self.weights > 0)
        least_variance = _SATURATED * variance(self.start).mean()
        holds_fit = is_used & (variance(self.linear_predictor(shift)) > least_variance)
        return _null_space(self.columns[:, is_used]), _null_space(self.columns[:, holds_fit])


def _maximize_under(
    sampler: _core.Sampler, maximizer: _core.Newton, start: int, stop: int
) -> tuple[Floats, Mask]:
    """The best shifts of a range, with shape (p, replicates), and which are regular maxima.

    A shift that is not regular is where Newton's steps stopped.
    """
    outputs = _core.reduce(sampler, [maximizer], [0], start, stop)
    return outputs[:-1], outputs[-1] != 0


def _null_space(columns: Floats) -> Floats:
    """An orthonormal basis, of shape (p, any number), of the shifts that change no row."""
    p = len(columns)
    padded = np.hstack([columns, np.zeros((p, p))])  # there may be fewer rows than columns
    u, s, _ = np.linalg.svd(padded, full_matrices=False)
    return u[:, s <= _NULL_SINGULAR_VALUE * s[0]]


class GLMFitter:
    """A `Fitter` by maximum likelihood.

    Its `linearized` fit is the last step of iteratively reweighted least squares.
    """

    is_linear: ClassVar[bool] = False

    def __init__(self, model: Model, data: Data) -> None:
        family, names, has_intercept = model.family, model.names, model.predictors.intercept
        matrix, y, offset = model.design_matrix(data), model.response(data), model.offset(data)
        weights = model.weights(data)
        if weights is None:
            weights = np.ones(len(y))
        if np.isnan(matrix).any() or np.isnan(y).any():
            raise ValueError(MODEL_HAS_MISSING)

        # Start from least squares on a rough linear predictor, and climb to the maximum.
        rough = QRFit(matrix, family.starting_values(y) - offset, names, has_intercept, weights)
        columns = rough.scaled_columns(matrix)
        fitted = np.einsum("i,ij->j", rough.coefficients * rough.response_scale, columns)
        start = offset + (fitted + rough.response_centre)
        likelihood = Likelihood(family, _unweighted_basis(rough, matrix), start, y, weights)
        shift, is_regular = likelihood.maximize()
        if not is_regular:
            _, flat = likelihood.flat_directions(shift, weights > 0)
            _refuse_irregular(model, matrix, y, np.abs(rough.r_inverse @ flat).max(1, initial=0))

        # Linearise there. Refits start at that maximum, where the information is the identity.
        predictor = likelihood.linear_predictor(shift)
        variances = np.maximum(family.variance(predictor), _LEAST_VARIANCE)
        working_response = predictor - offset + (y - family.mean(predictor)) / variances
        self.linearized = QRFit(matrix, working_response, names, has_intercept, weights * variances)
        self.coefficients = self.linearized.coefficients
        basis = _unweighted_basis(self.linearized, matrix)
        self._likelihood = Likelihood(family, basis, predictor, y, weights)

    def inverse_link(self, linear_predictor: Floats) -> Floats:
        return self._likelihood.family.mean(linear_predictor)

    def classical_se(self, se_scales: Floats, sample: Sample) -> Floats:
        """The dispersion is 1. A survey's weights count as if their mean were 1."""
        mean_weight = 1.0
        if sample.weights is not None:
            mean_weight = sample.weights.sum() / count_observations(sample)
        return se_scales / self.linearized.response_scale * np.sqrt(mean_weight)

    def check_scheme(self, scheme: Scheme) -> None:
        if scheme.imposes_null:
            raise ValueError(f"{scheme!r} is for least squares; resample rows or clusters instead.")

    def allowed_methods(self, scheme: Scheme, methods: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(method for method in methods if method in METHODS_WITHOUT_SE)

    def refits(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        refits = _NewtonRefits(self.linearized, self._likelihood, draw)
        p, n = self._likelihood.columns.shape
        cost = n * (10 + 2 * p + 0.2 * p * p) + 2 * p**3
        return Task(refits.solve, finish, cost, max(1, RANGE_CELLS // p**2))

    def changes_along(self, contrasts: Floats, directions: Floats) -> Mask:
        """Any entry of a direction may have an error in proportion to the largest."""
        magnitudes = np.abs(directions)
        return has_nonzero_product(contrasts, directions, magnitudes + magnitudes.max(initial=0))

    def jackknife_shortcut(self) -> Callable[[slice], Floats] | None:
        return None

    def linear_predictor(self) -> Floats:
        return self._likelihood.start

    def leave_one_out_predictor(self) -> Floats | None:
        return None

    def refitted_predictors(self, draw: Draw) -> Callable[[range], Iterable[Floats]]:
        """A fit that separates predicts from where its steps stopped: all but 0 and 1."""
        refits = _NewtonRefits(self.linearized, self._likelihood, draw)

        def predictors(span: range) -> Iterable[Floats]:
            shifts, _ = refits.maximize(span.start, span.stop)
            return map(self._likelihood.linear_predictor, shifts.T)

        return predictors

    def refitted_residuals(self, draw: Draw) -> FactoredResiduals | None:
        return None


def _unweighted_basis(fit: QRFit, matrix: Floats) -> Floats:
    """The columns that become the fit's orthonormal basis when its weights are applied."""
    return ordered_product(fit.r_inverse.T, fit.scaled_columns(matrix))


def _refuse_irregular(model: Model, matrix: Floats, y: Floats, movements: Floats) -> NoReturn:
    """Say why the likelihood has no regular maximum, and name any predictors that separate.

    `movements` says how far each coefficient moves along the directions in which it is flat.
    """
    response = model.response_name
    if y.min() == y.max():
        raise ValueError(f"{response} is {y[0]:g} in every row, so there is nothing to fit.")
    if model.family == BINOMIAL:  # if one predictor does it alone, the others are not to blame
        failures, successes = matrix[:, y < 1], matrix[:, y > 0]
        separates_alone = failures.max(axis=1) < successes.min(axis=1)
        separates_alone |= successes.max(axis=1) < failures.min(axis=1)
        if separates_alone.any():
            movements = separates_alone.astype(np.float64)
    if not movements.any():
        raise ValueError(f"The {model.family.name} fit of {response} does not converge.")
    moves = movements > _LEAST_TO_BLAME * movements.max()
    names = [model.names[j] for j in np.flatnonzero(moves)]
    names = [name for name in names if name != "intercept"] or names
    raise ValueError(
        f"The data separates: {', '.join(names[:10])} can predict some of {response} "
        "perfectly, so the best coefficients are infinite. Drop or merge those predictors."
    )


class _NewtonRefits:
    """Maximises a likelihood under any range of a draw's replicates."""

    def __init__(self, fit: QRFit, likelihood: Likelihood, draw: Draw) -> None:
        self.fit, self.likelihood, self.draw = fit, likelihood, draw.by_row()
        self.maximizer = likelihood.maximizer()

    def maximize(self, start: int, stop: int) -> tuple[Floats, Mask]:
        return _maximize_under(self.draw.sampler, self.maximizer, start, stop)

    def solve(self, start: int, stop: int) -> Refitted:
        """The fits of a range, with the reason for each one that has no regular maximum."""
        fit = self.fit
        shifts, is_regular = self.maximize(start, stop)
        undetermined, separated = {}, {}
        for r in np.flatnonzero(~is_regular).tolist():
            stop_if_abandoned()
            shift, is_drawn = shifts[:, r], self.draw.row_counts(np.array([start + r]))[0] > 0
            singular, flat = self.likelihood.flat_directions(shift, is_drawn)
            undetermined[r] = fit.r_inverse @ singular
            if np.ptp(self.likelihood.y[is_drawn]) == 0:  # then no slope is better than another
                identity = np.eye(len(shift))
                undetermined[r] = identity[:, 1:] if fit.has_intercept else identity
            if flat.shape[1] > singular.shape[1]:
                directions = fit.r_inverse @ flat
                separated[r] = Separation(directions, taken=directions @ (shift @ flat))
        changes = ordered_product(fit.r_inverse, shifts) / fit.response_scale
        return Refitted(fit.coefficients[:, None] + changes, undetermined, separated)
