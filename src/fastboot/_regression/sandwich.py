"""Each resample's own sandwich estimate of the variances of a least-squares fit."""

from collections.abc import Iterable

import numpy as np

from fastboot import _core
from fastboot._parallel.task import RANGE_CELLS, stop_if_abandoned
from fastboot._regression.fit import Fit, combined
from fastboot._regression.refits import gram_matrices
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats

_CANCELLED = 1e-9  # a variance this far below its terms is redone unit by unit


class Sandwich:
    """Each resample's variances of estimates with these `loadings`, of shape (estimates, p).

    A unit's *score* is the sum over its rows of the basis times the residual. When a resample
    moves the fit by some shift, the scores become `own` less `pulls` times that shift.
    """

    def __init__(self, fit: Fit, draw: Draw, loadings: Floats) -> None:
        self.fit, self.draw, self.loadings = fit, draw, loadings
        p, self.of_rows = len(fit.basis), draw.unit_of_row is None
        pulls: Iterable[Floats]
        if self.of_rows:  # the basis is then a factor of both, and is left out of `own`
            own, pulls = fit.residuals[None], fit.basis
        else:
            own, pulls = fit.basis * fit.residuals, (fit.basis * line for line in fit.basis)
        self.own = np.ascontiguousarray(draw.by_unit(own))
        self.pulls = np.vstack([draw.by_unit(each) for each in pulls])
        edges = np.cumsum([0, *(draw.strata or [draw.n_units])], dtype=np.intp)
        self.reducer = _core.ScoreProducts(p, self.of_rows, self.own, self.pulls, edges)
        self.cost = draw.n_units * (1 + len(self.pulls) / 2 + p * p / 20) + 2e3
        self.longest = max(1, RANGE_CELLS // (p * max(p, len(loadings))))

    def _scores(self, shift: Floats) -> Floats:
        moved = np.einsum("j,ajn->an", shift, self.pulls.reshape(len(self.own), len(shift), -1))
        return (self.own - moved) * (self.pulls if self.of_rows else 1)

    def observed(self) -> Floats:
        scores = self._scores(np.zeros(len(self.fit.basis)))
        return np.array([self.draw.spread(loading @ scores, None) for loading in self.loadings])

    def variances(
        self, span: range, products: Floats, inner: Floats, singular: list[int]
    ) -> Floats:
        """Of shape (estimates, replicates), given what `Refits` found for this range."""
        fit, draw, p = self.fit, self.draw, len(self.fit.basis)
        shifts = combined(fit.triangle, inner - fit.inner[:, None])
        gram = gram_matrices(products, p)
        gram[np.isnan(inner[0])] = np.eye(p)  # the data has missing values
        pseudo, gram[singular] = np.linalg.pinv(gram[singular], 1e-13, hermitian=True), np.eye(p)
        inverse = np.linalg.inv(gram)
        inverse[singular] = pseudo
        weights = self.loadings @ inverse  # of each replicate's scores, in each estimate

        variances, doubtful = np.empty(weights.shape[:2]), np.ones(weights.shape[:2], dtype=bool)
        if draw.has_independent_units:
            sums = _core.reduce(draw.sampler, [self.reducer], [0], span.start, span.stop, shifts)
            middle = np.ascontiguousarray(sums.T).reshape(-1, p, p)
            variances = ((weights @ middle) * weights).sum(axis=-1)
            terms = (weights**2).sum(axis=-1) * np.trace(middle, axis1=1, axis2=2)[:, None]
            doubtful = variances < _CANCELLED * terms
        for r in np.flatnonzero(doubtful.any(axis=1)):
            stop_if_abandoned()
            scores, number = self._scores(shifts[:, r]), np.array([span[r]])
            for i in np.flatnonzero(doubtful[r]):
                variances[r, i] = draw.spread(weights[r, i, None] @ scores, number)[0]
        return variances.T
