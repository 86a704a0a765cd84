"""The Wald test of several coefficients at once, with its null distribution from resamples."""

import numpy as np

from fastboot import _core
from fastboot._parallel.task import RANGE_CELLS, Task
from fastboot._regression.fit import Fit, within
from fastboot._regression.refits import Refits, gram_matrices, means_vary
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats


class Wald:
    """Of the estimates `loadings @ shift`, with the HC2 covariance, or for clusters the plain one.

    `own` is the shift that the data makes from the null values.
    """

    def __init__(
        self,
        fit: Fit,
        loadings: Floats,
        own: Floats,
        units: Draw,
        sizes: Floats | None,
        strata: tuple[int, ...],
    ) -> None:
        """`sizes` says how many observations each row stands for, if they are resampled singly.

        Scores are centred within the `strata`, if any are given. That is only for `imposed`, since
        a survey's resample may hold a single cluster of a stratum.
        """
        self.strata = np.array(strata, dtype=np.intp)
        self.fit, self.loadings, self.own, self.units = fit, loadings, own, units
        self.of_rows, sizes = units.unit_of_row is None, np.ones(1) if sizes is None else sizes
        of_groups = np.zeros(1)
        if fit.groups is not None:
            totals = np.bincount(fit.groups, fit.roots**2)
            of_groups = fit.roots**2 / totals[fit.groups]
        self.leverage = fit.leverage + of_groups
        self.factors = leverage_correction(self.leverage / sizes) ** self.of_rows / np.sqrt(sizes)
        self.length = max(1, 2 * RANGE_CELLS // (len(loadings) * len(fit.residuals)))
        self.cost = len(fit.residuals) * (4 + len(loadings) * (3 + len(fit.basis))) + 1e4

    def _of(self, changes: Floats, loadings: Floats, residuals: Floats, counts: Floats) -> Floats:
        """Every argument has a first axis for the replicates."""
        scores = (loadings @ self.fit.basis) * (residuals * self.factors)[:, None]
        if len(sizes := self.strata):
            scores = self.units.by_unit(scores)
            means = np.add.reduceat(scores, np.cumsum(sizes) - sizes, axis=-1) / sizes
            factors = np.sqrt(sizes / np.maximum(sizes - 1, 1)).repeat(sizes)
            scores = (scores - means.repeat(sizes, axis=-1)) * factors
        elif not self.of_rows:
            scores = self.units.by_unit(scores)
        covariance = (scores * counts[:, None]) @ scores.swapaxes(1, 2)
        values, lines = np.linalg.eigh(np.nan_to_num(covariance))
        with np.errstate(all="ignore"):
            parts = (changes[:, None] @ lines)[:, 0] ** 2 / values
        return np.where(values[:, 0] > 1e-12 * values[:, -1], parts.sum(axis=1), np.nan)

    def observed(self) -> Floats:
        one = self.own[None], self.loadings[None], self.fit.residuals[None], np.ones((1, 1))
        return self._of(*one).reshape(())

    def resampled(self) -> Task:
        """Each resample's statistic, with the data's own estimates as its null values."""
        fit, refits = self.fit, Refits(self.fit, self.units)

        def finish(span: range) -> Floats:
            solved, numbers = refits(span.start, span.stop), np.array(span)
            shifts = (fit.triangle @ (solved.inner - fit.inner[:, None])).T
            gram = gram_matrices(solved.products, len(fit.basis))
            loadings = self.loadings @ np.linalg.pinv(gram, 1e-10, hermitian=True)
            counts = (self.units.row_counts if self.of_rows else self.units.unit_counts)(numbers)
            return self._of(
                shifts @ self.loadings.T, loadings, fit.residuals - shifts @ fit.basis, counts
            )

        return Task(range, finish, self.cost + refits.cost, self.length, self.length)

    def imposed(self, picks: _core.Sampler) -> Task:
        """By the wild bootstrap of the fit in which the null values hold."""
        fit, unit_of_row = self.fit, self.units.units_of_rows()
        tested = np.linalg.qr(self.loadings.T)[0].T @ fit.basis
        errors = fit.residuals + np.linalg.lstsq(self.loadings, self.own)[0] @ fit.basis
        errors *= leverage_correction(self.leverage - (tested**2).sum(axis=0)) ** self.of_rows

        def finish(span: range) -> Floats:
            drawn = _core.counts(picks, np.array(span))[:, unit_of_row] * errors
            if fit.groups is not None and means_vary(fit, self.units):
                drawn = within(drawn / fit.roots, fit.groups, fit.roots**2) * fit.roots
            shifts = drawn @ fit.basis.T
            return self._of(
                shifts @ self.loadings.T,
                self.loadings[None],
                drawn - shifts @ fit.basis,
                np.ones((1, 1)),
            )

        return Task(range, finish, self.cost, self.length, self.length)
