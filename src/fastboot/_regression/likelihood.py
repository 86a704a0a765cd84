"""Logistic and Poisson fits: to the data as given, and from there to each resample."""

from typing import NamedTuple

import numpy as np
import scipy

from fastboot import _core
from fastboot._data.samples import Data
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned
from fastboot._regression.fit import Fit, combined
from fastboot._regression.model import HAS_GAPS, Model
from fastboot._regression.refits import Finish, Solved
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Mask

_SATURATED = 1e-6  # of the mean variance; such a row no longer holds the fit in place


class Likelihood(NamedTuple):
    """The linear predictor is `start`, plus some coefficients times the `lines`."""

    lines: Floats
    start: Floats
    y: Floats
    weights: Floats
    is_poisson: bool

    def mean(self, predictor: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(predictor) if self.is_poisson else scipy.special.expit(predictor)

    def variance(self, predictor: Floats) -> Floats:
        return self.mean(predictor) * (1 if self.is_poisson else self.mean(-predictor))

    def predictor(self, coefficients: Floats) -> Floats:
        return self.start + np.einsum("i,ij->j", coefficients, self.lines)

    def best(self) -> tuple[Floats, bool]:
        """The coefficients under even counts, and whether they are a regular maximum."""
        n = len(self.y)
        found = _core.reduce(_core.Even(n, n), [_core.Newton(*self)], [0], 0, 1)[:, 0]
        return found[:-1], bool(found[-1])

    def open_directions(self, coefficients: Floats, drawn: Mask) -> tuple[Floats, Floats]:
        """Those that no drawn row bears on, and those that only separated rows do."""
        drawn, least = drawn & (self.weights > 0), _SATURATED * self.variance(self.start).mean()
        holding = drawn & (self.variance(self.predictor(coefficients)) > least)
        return _null_space(self.lines[:, drawn]), _null_space(self.lines[:, holding])


def _null_space(lines: Floats) -> Floats:
    padded = np.hstack([lines, np.zeros((len(lines), len(lines)))])
    left, values, _ = np.linalg.svd(padded, full_matrices=False)
    return left[:, values <= 1e-9 * values[0]]


def fit_by_likelihood(model: Model, data: Data) -> tuple[Fit, Likelihood]:
    """The weighted least squares of the last step, and the likelihood about it in that basis."""
    matrix = model.predictors.matrix(data.variables[0])
    y, offset = model.y(data), model.offset(data)
    weights, is_poisson = model.weights(data), model.family == "poisson"
    weights = np.ones(len(y)) if weights is None else weights
    if np.isnan(matrix).any() or np.isnan(y).any():
        raise ValueError(HAS_GAPS)
    rough = np.log(y + (y.mean() or 1) / 10) if is_poisson else 2 * y - 1
    fit = Fit(matrix, rough - offset, model.names, model.predictors.intercept, weights)
    fitted = np.einsum("i,ij->j", fit.inner * fit.unit, fit.unweighted(matrix)) + fit.origin
    lines = combined(fit.inverse.T, fit.unweighted(matrix))
    first = Likelihood(lines, offset + fitted, y, weights, is_poisson)
    coefficients, is_regular = first.best()
    if not is_regular:
        directions = first.open_directions(coefficients, weights > 0)[1]
        _refuse_separation(model, matrix, y, np.abs(fit.inverse @ directions).max(1, initial=0))
    predictor = first.predictor(coefficients)
    variances = np.maximum(first.variance(predictor), 1e-30)
    working = predictor - offset + (y - first.mean(predictor)) / variances
    fit = Fit(matrix, working, model.names, model.predictors.intercept, weights * variances)
    return fit, first._replace(
        lines=combined(fit.inverse.T, fit.unweighted(matrix)), start=predictor
    )


def _refuse_separation(model: Model, matrix: Floats, y: Floats, moved: Floats) -> None:
    """`moved` says how far each coefficient is free to go."""
    if y.min() == y.max():
        raise ValueError(f"{model.response} is {y[0]:g} in every row, so there is nothing to fit.")
    if model.family == "binomial":  # if one predictor does it alone, the others are not to blame
        no, yes = matrix[:, y < 1], matrix[:, y > 0]
        alone = (no.max(axis=1) < yes.min(axis=1)) | (yes.max(axis=1) < no.min(axis=1))
        moved = 1.0 * alone if alone.any() else moved
    if not moved.any():
        raise ValueError(f"The {model.family} fit of {model.response} does not converge.")
    names = [
        name for name, size in zip(model.names, moved, strict=True) if size > 1e-6 * moved.max()
    ]
    names = [name for name in names if name != "intercept"] or names
    raise ValueError(
        f"The data separates: {', '.join(names[:10])} can predict some of {model.response} "
        "perfectly, so the best coefficients are infinite. Drop or merge those predictors."
    )


class Iterated:
    """As `Refits`, by Newton's method from the fit to all the data."""

    def __init__(self, fit: Fit, likelihood: Likelihood, draw: Draw) -> None:
        self.fit, self.likelihood, self.draw = fit, likelihood, draw.by_row()
        self.reducer = _core.Newton(*likelihood)
        p, n = likelihood.lines.shape
        self.cost = n * (10 + 2 * p + 0.2 * p * p) + 2 * p**3

    def shifts(self, start: int, stop: int) -> Floats:
        """The outputs of `Newton`."""
        return _core.reduce(self.draw.sampler, [self.reducer], [0], start, stop)

    def __call__(self, start: int, stop: int) -> Solved:
        fit, found = self.fit, self.shifts(start, stop)
        singular, infinite = {}, {}
        for r in np.flatnonzero(found[-1] == 0).tolist():
            stop_if_abandoned()
            drawn = self.draw.row_counts(np.array([start + r]))[0] > 0
            unseen, free = self.likelihood.open_directions(found[:-1, r], drawn)
            singular[r] = fit.inverse @ unseen
            if np.ptp(self.likelihood.y[drawn]) == 0:  # then no slope is better than another
                singular[r] = np.eye(len(fit.inner))[:, int(fit.intercept) :]
            if free.shape[1] > unseen.shape[1]:
                infinite[r] = fit.inverse @ free, fit.inverse @ free @ (found[:-1, r] @ free)
        inner = fit.inner[:, None] + combined(fit.inverse, found[:-1]) / fit.unit
        return Solved(np.empty(0), inner, singular, infinite)

    def task(self, finish: Finish) -> Task:
        return Task(self, finish, self.cost, max(1, RANGE_CELLS // len(self.fit.inner) ** 2))
