"""Each resample's own sandwich estimate of the variances of a least-squares fit."""

from collections.abc import Iterable

import numpy as np

from fastboot import _core
from fastboot._parallel.task import RANGE_CELLS, stop_if_abandoned
from fastboot._regression.fit import QRFit, ordered_product
from fastboot._regression.refits import LeastSquaresRefits, Refitted, gram_matrices
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats

_CANCELLED = 1e-9  # a variance this far below its terms is redone unit by unit
_NULL_EIGENVALUE = 1e-13  # of a singular Gram matrix, as a proportion of the largest


class Sandwich:
    """Refits resamples, and finds the variances of estimates with these `loadings`, (k, p).

    A unit's *score* is the sum over its rows of the basis times the residual. When a resample
    shifts the fit, the scores become `at_fit` less `slopes` times that shift. If the units are
    rows, the basis is a factor of both and is left out: `at_fit` is then just the residuals.
    """

    def __init__(self, fit: QRFit, draw: Draw, loadings: Floats) -> None:
        self.fit, self.draw, self.loadings = fit, draw, loadings
        self.refits = LeastSquaresRefits(fit, draw)
        self.units_are_rows = draw.unit_of_row is None
        slopes: Iterable[Floats]
        if self.units_are_rows:
            at_fit, slopes = fit.residuals[None], fit.basis
        else:
            at_fit, slopes = fit.basis * fit.residuals, (fit.basis * column for column in fit.basis)
        self.at_fit = np.ascontiguousarray(draw.by_unit(at_fit))  # (1 or p, units)
        self.slopes = np.vstack([draw.by_unit(block) for block in slopes])  # (p or p * p, units)

        p = len(fit.basis)
        stratum_edges = np.cumsum([0, *(draw.strata or [draw.n_units])], dtype=np.intp)
        self.reducer = _core.ScoreProducts(
            p, self.units_are_rows, self.at_fit, self.slopes, stratum_edges
        )
        # These two are as in `Task`, for the refits and their variances together.
        cost_of_variances = draw.n_units * (1 + len(self.slopes) / 2 + p * p / 20) + 2e3
        self.cost = self.refits.cost + cost_of_variances
        self.longest = min(self.refits.longest, max(1, RANGE_CELLS // (p * max(p, len(loadings)))))

    def _scores(self, shift: Floats) -> Floats:
        """The units' scores, with shape (p, units), after this shift of the fit."""
        slopes = self.slopes.reshape(len(self.at_fit), len(shift), -1)
        shifted = self.at_fit - np.einsum("j,ajn->an", shift, slopes)
        return shifted * self.slopes if self.units_are_rows else shifted

    def observed_variances(self) -> Floats:
        """The sandwich estimates on the data as given."""
        scores = self._scores(np.zeros(len(self.fit.basis)))
        return np.array(
            [self.draw.variance_of_sum(loading @ scores, None) for loading in self.loadings]
        )

    def refit(self, span: range) -> tuple[Refitted, Floats]:
        """The fits of a range, and their variances, which have shape (k, replicates)."""
        fit, draw, p = self.fit, self.draw, len(self.fit.basis)
        refitted, products = self.refits.solve(span.start, span.stop)
        shifts = ordered_product(fit.r_factor, refitted.coefficients - fit.coefficients[:, None])
        bread = self.loadings @ _inverse_gram_matrices(refitted, products)  # (replicates, k, p)

        if draw.has_independent_units:
            sums = _core.reduce(draw.sampler, [self.reducer], [0], span.start, span.stop, shifts)
            meat = np.ascontiguousarray(sums.T).reshape(-1, p, p)
            variances = ((bread @ meat) * bread).sum(axis=-1)
            magnitudes = (bread**2).sum(axis=-1) * np.trace(meat, axis1=1, axis2=2)[:, None]
            needs_scores = variances < _CANCELLED * magnitudes
        else:
            variances = np.empty(bread.shape[:2])
            needs_scores = np.ones(bread.shape[:2], dtype=bool)
        for r in np.flatnonzero(needs_scores.any(axis=1)):
            stop_if_abandoned()
            scores, number = self._scores(shifts[:, r]), np.array([span[r]])
            for i in np.flatnonzero(needs_scores[r]):
                variances[r, i] = draw.variance_of_sum(bread[r, i, None] @ scores, number)[0]
        return refitted, variances.T


def _inverse_gram_matrices(refitted: Refitted, products: Floats) -> Floats:
    """Invert each replicate's Gram matrix. A nearly singular one gets its pseudo-inverse."""
    p, singular = len(refitted.coefficients), list(refitted.undetermined)
    gram = gram_matrices(products, p)
    gram[np.isnan(refitted.coefficients[0])] = np.eye(p)  # the data has missing values
    pseudo_inverses = np.linalg.pinv(gram[singular], _NULL_EIGENVALUE, hermitian=True)
    gram[singular] = np.eye(p)
    inverses: Array = np.linalg.inv(gram)
    inverses[singular] = pseudo_inverses
    return inverses
