"""Each resample's own sandwich estimate of the variances of a least-squares fit."""

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._data.labels import stable_order
from fastboot._parallel.task import RANGE_CELLS, stop_if_abandoned
from fastboot._regression.cross_products import UnitProducts, has_room_for
from fastboot._regression.fit import QRFit
from fastboot._regression.refits import LeastSquaresRefits, Refitted, gram_matrices
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats

_CANCELLED = 1e-9  # a variance this far below its terms is redone unit by unit
_NULL_EIGENVALUE = 1e-13  # of a singular Gram matrix, as a proportion of the largest


class Sandwich:
    """Refits resamples, and finds the variances of estimates with these `loadings`, (k, p).

    A unit's *score* is the sum over its rows of the basis times the residual. When a resample
    shifts the fit, the residuals lose the basis times that shift.
    """

    def __init__(self, fit: QRFit, draw: Draw, loadings: Floats) -> None:
        self.fit, self.draw, self.loadings = fit, draw, loadings
        self.refits, self.rows = LeastSquaresRefits(fit, draw), fit.by_unit(draw)
        self.reducer, n_slopes = self._reducer()
        p = len(fit.basis)
        # These two are as in `Task`, for the refits and their variances together.
        self.cost = self.refits.cost + n_slopes / 2 + draw.n_units * (1 + p * p / 20) + 2e3
        self.longest = min(self.refits.longest, max(1, RANGE_CELLS // (p * max(p, len(loadings)))))

    def _reducer(self) -> tuple[_core.Reducer, int]:
        """The kernel's sum of the scores' products, and the number of slopes that it reads."""
        basis, residuals, draw = self.rows
        p, clusters, unit_edges = len(basis), draw.unit_of_row, None
        if clusters is None:
            at_fit, slopes = draw.by_unit(residuals[None]), draw.by_unit(basis)
        elif draw.row_weights is not None or has_room_for(p * p, self.rows):
            at_fit = draw.by_unit(basis * residuals)
            slopes = np.vstack(list(map(UnitProducts(basis, draw), basis)))
        else:
            order = stable_order(clusters)
            at_fit, slopes = residuals[None, order], basis[:, order]
            unit_edges = np.cumsum(np.r_[0, np.bincount(clusters, minlength=draw.n_units)])
        at_fit, slopes = np.ascontiguousarray(at_fit), np.ascontiguousarray(slopes)
        stratum_edges = np.cumsum([0, *draw.stratum_sizes], dtype=np.intp)
        are_rows = clusters is None
        reducer = _core.ScoreProducts(p, are_rows, at_fit, slopes, stratum_edges, unit_edges)
        return reducer, slopes.size

    def _scores(self, shift: Floats) -> Floats:
        """The units' scores, with shape (p, units), after this shift of the fit."""
        basis, residuals, draw = self.rows
        return draw.by_unit(basis * (residuals - np.einsum("j,jn->n", shift, basis)))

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
        bread = self.loadings @ inverse_gram_matrices(refitted, products)  # (replicates, k, p)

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
            effects = ordered_product(bread[r, needs_scores[r]], self._scores(shifts[:, r]))
            numbers = np.full(len(effects), span[r])
            variances[r, needs_scores[r]] = draw.variance_of_sum(effects, numbers)
        return refitted, variances.T


def inverse_gram_matrices(refitted: Refitted, products: Floats) -> Floats:
    """Invert each replicate's Gram matrix. A nearly singular one gets its pseudo-inverse."""
    p, singular = len(refitted.coefficients), list(refitted.undetermined)
    gram = gram_matrices(products, p)
    gram[np.isnan(refitted.coefficients[0])] = np.eye(p)  # the data has missing values
    if refitted.absent is not None:  # a level without rows has no score either
        levels, replicates = np.nonzero(refitted.absent)
        gram[replicates, levels, levels] = 1
    pseudo_inverses = np.linalg.pinv(gram[singular], _NULL_EIGENVALUE, hermitian=True)
    gram[singular] = np.eye(p)
    inverses: Array = np.linalg.inv(gram)
    inverses[singular] = pseudo_inverses
    return inverses
