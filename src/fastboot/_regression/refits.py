"""Least squares under counts: sums of cross products, and a small solve for each replicate."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._data.labels import is_nested_in
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned, tile_multiple
from fastboot._regression.cross_products import BetweenLevels, products_under_counts
from fastboot._regression.fit import QRFit, UnitRows, condensed
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Mask

# In the orthonormal basis a pivot is near 1. Below this, a replicate is refitted from its rows.
LEAST_PIVOT = 1e-5
_NULL_PIVOT = 1e-6  # times the least pivot: a dummy with a smaller one has no rows of its own
_SOLVED_TOGETHER = 8  # replicates, so that a shorter range takes as long


class Separation(NamedTuple):
    """How the coefficients run to infinity in a resample that separates."""

    directions: Floats  # (p, any number): those in which they can
    taken: Floats  # (p,): the one in which they did


class Refitted(NamedTuple):
    """The fits of a range of replicates. The dicts' keys are positions in that range."""

    coefficients: Floats  # (p, replicates), scaled as in `QRFit`
    undetermined: dict[int, Floats]  # the directions, (p, any number), that no drawn row fixes
    separated: dict[int, Separation]
    absent: Mask | None = None  # (p, replicates): the coefficients on which no drawn row bears


class FactoredResiduals(NamedTuple):
    """The residuals of a range of refits are `factors(span) @ columns`, but for their sign."""

    factors: Callable[[range], Floats]  # gives shape (replicates, k)
    columns: Floats  # (k, n)


def group_means_vary(fit: QRFit, draw: Draw) -> bool:
    """Whether each resample has its own effects of the absorbed factors."""
    if fit.factors is None:
        return False
    units = draw.unit_of_row
    return units is None or not all(is_nested_in(codes, units) for codes in fit.factors.levels)


def gram_matrices(products: Floats, p: int) -> Floats:
    """Unpack the products of `LeastSquaresRefits.solve` to shape (replicates, p, p)."""
    gram = np.empty((products.shape[1], p, p))
    rows, columns = np.tril_indices(p)
    gram[:, rows, columns] = gram[:, columns, rows] = products[: len(rows)].T
    return gram


class LeastSquaresRefits:
    """Refits a `QRFit` to any range of a draw's replicates.

    It regresses the fit's residuals on its basis, under the counts. The Gram matrix is then near
    the identity, so the normal equations are accurate.
    """

    def __init__(self, fit: QRFit, draw: Draw, sums_levels: bool = False) -> None:
        """With `sums_levels`, `solve` can also give the sums within the absorbed levels."""
        self.fit, self.draw = fit, draw
        p = len(fit.coefficients)
        self._products, self.cost = products_under_counts(fit.by_unit(draw))
        self.cost += 10 + p * p + p**3 / 100  # this and `longest` are as in `Task`
        self.longest = max(_SOLVED_TOGETHER, RANGE_CELLS // (1 + p * (p + 3) // 2))
        self._between, self.width = None, 0
        if sums_levels or group_means_vary(fit, draw):
            self._between = BetweenLevels(fit, draw)
            self.width = self._between.width
            self.cost += self._between.cost
            self.longest = min(self.longest, self._between.longest)

    def task(self, finish: Callable[[Refitted], Floats]) -> Task:
        """A task that refits a range of replicates, and calls `finish` on the fits."""
        multiple = min(tile_multiple(self.cost), self.longest)
        return Task(self._refitted, finish, self.cost, self.longest, multiple)

    def _refitted(self, start: int, stop: int) -> Refitted:
        return self.solve(start, stop)[0]

    def solve(
        self, start: int, stop: int, level_sums: Floats | None = None
    ) -> tuple[Refitted, Floats]:
        """The fits of a range, and their cross products, which have shape (pairs, replicates).

        `level_sums` is as in `BetweenLevels.products`.
        """
        fit, draw, p = self.fit, self.draw, len(self.fit.coefficients)
        products = self._products(start, stop)
        if self._between:
            products -= self._between.products(start, stop, level_sums)
        least_pivot = LEAST_PIVOT * (draw.size or draw.n_rows) / draw.n_rows
        shifts = _core.solve(products, p, least_pivot, fit.n_dummies, _NULL_PIVOT * least_pivot)
        coefficients = fit.coefficients[:, None] + ordered_product(fit.r_inverse, shifts)
        undetermined = {}
        for r in np.flatnonzero(np.isnan(shifts[:1])).tolist():
            # No refit would help if the data has missing values, or projections did not converge.
            if _core.all_finite(products[:, r]):
                stop_if_abandoned()
                coefficients[:, r], undetermined[r] = self._refit_from_rows(start + r)
        absent = None
        if fit.n_dummies:
            dummies = np.arange(fit.n_dummies)
            diagonal = products[dummies * (dummies + 3) // 2]
            absent = np.pad(diagonal == 0, ((0, p - fit.n_dummies), (0, 0)))
        return Refitted(coefficients, undetermined, {}, absent), products

    def _refit_from_rows(self, replicate: int) -> tuple[Floats, Floats]:
        rows = self._condensed_columns
        counts = (rows.draw if rows else self.draw).row_counts(np.array([replicate]))[0]
        return self.fit.refit(counts, rows)

    @cached_property
    def _condensed_columns(self) -> UnitRows | None:
        """The fit's own columns keep the exact zeros that show what is undetermined."""
        if self._between:
            return None
        rows = condensed(self.fit.columns, self.fit.response, self.draw)
        return None if rows.draw is self.draw else rows
