"""Intervals for estimates that rest on a few rows or clusters (Bell and McCaffrey 2002).

Each unit's residuals are multiplied by (I - H) ** -1/2, where H is its block of the hat matrix.
That comes to the same as correcting the rows' weights in an estimate.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from fastboot._core import ordered_product
from fastboot._data.labels import stable_order
from fastboot._inference.facts import StudentInterval
from fastboot._parallel.task import stop_if_abandoned
from fastboot._regression.absorbed import SparseMatrix
from fastboot._regression.cross_products import UnitProducts
from fastboot._regression.fit import QRFit, ones_for_zeros
from fastboot._regression.swept import SweptFit
from fastboot._regression.swept_variances import CellRows
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats

_FEW_DF = 8  # an estimate with fewer degrees of freedom gets the interval
_UNITS_PER_DF = 4  # so many effective units give an estimate at least one degree of freedom
_MANY_UNITS = _UNITS_PER_DF * _FEW_DF
_SLIGHT_LEVERAGE = 0.02  # a cluster with less needs no correction
_CELLS_AT_ONCE = 1 << 17  # of the estimates' row weights
_DENSE_CELLS_PER_ENTRY = 16  # a matrix that is any sparser is multiplied as a sparse one


def bias_reduced_interval(fit: QRFit, loadings: Floats, draw: Draw) -> StudentInterval | None:
    """The HC2 or CR2 standard error and its degrees of freedom, for estimates that have few.

    Both are 0 for the other estimates, and the result is None if no estimate has few. The standard
    errors are for `loadings` of length 1.
    """
    may_be_few = _largest_shares(fit, loadings, draw) > 1 / _MANY_UNITS
    if not may_be_few.any():
        return None
    se, df = np.full((2, len(loadings)), np.inf)
    se[may_be_few], df[may_be_few] = bias_reduced_errors(fit, loadings[may_be_few], draw, _FEW_DF)
    is_few = df < _FEW_DF
    if not is_few.any():
        return None
    return StudentInterval(np.where(is_few, se, 0), np.where(is_few, df, 0))


def _largest_shares(fit: QRFit, loadings: Floats, draw: Draw) -> Floats:
    """For each estimate, an upper bound on the share of its variance that any one unit has."""
    if not isinstance(fit, SweptFit):
        return np.full(len(loadings), draw.by_unit(fit.leverage).max())
    of_levels = np.zeros(fit.n_dummies)
    np.maximum.at(of_levels, fit.levels, fit.within.cell_shares(draw))
    on_levels, on_slopes = np.split(loadings**2, [fit.n_dummies], axis=1)
    of_slopes = on_slopes.sum(axis=1) * draw.by_unit(fit.within.leverage).max()
    return (np.sqrt(on_levels @ of_levels) + np.sqrt(of_slopes)) ** 2


def bias_reduced_errors(fit: QRFit, loadings: Floats, draw: Draw, most_df: int) -> StudentInterval:
    """The HC2 or CR2 standard error of every estimate, and its degrees of freedom.

    Where those are surely above `most_df`, the effective number of units stands in for them.
    """
    rows = _SweptRows(fit, draw) if isinstance(fit, SweptFit) else _Rows(fit, draw)
    se, df = np.zeros((2, len(loadings)))
    step = max(1, _CELLS_AT_ONCE // len(rows.residuals))
    for first in range(0, len(loadings), step):
        stop_if_abandoned()
        outputs = slice(first, first + step)
        weights = rows.corrected_weights(loadings[outputs])
        variances = rows.draw.by_unit(weights**2)
        scores = rows.draw.by_unit(weights * rows.residuals)
        se[outputs] = np.sqrt(np.einsum("ij,ij->i", scores, scores))
        with np.errstate(all="ignore"):
            df[outputs] = variances.sum(axis=1) ** 2 / np.einsum("ij,ij->i", variances, variances)
        for i in np.flatnonzero(~(df[outputs] > _UNITS_PER_DF * most_df)):
            df[first + i] = _satterthwaite_df(variances[i], *rows.projections(weights[i]))
    return StudentInterval(se, df)


def _satterthwaite_df(variances: Floats, explained: Floats, gram_squares: float) -> float:
    """The degrees of freedom of the sum of the units' squared scores: trace(C)² / trace(C²).

    If the errors have a variance of 1, the scores have the covariance `C = diag(variances) - P'P`,
    where P (p, units) projects each unit's row weights on the basis. `explained` is the diagonal of
    P'P, and `gram_squares` the sum of the squares of all its entries.
    """
    with np.errstate(all="ignore"):
        trace_of_square = (variances * (variances - 2 * explained)).sum() + gram_squares
        return (variances - explained).sum() ** 2 / trace_of_square


def _diagonal_and_squares(projections: Floats | SparseMatrix) -> tuple[Floats, float]:
    """The diagonal of P'P, and the sum of the squares of all its entries."""
    p, n_units = projections.shape
    # Both products have the same sum of squares, so take the smaller.
    gram = projections @ projections.T if p < n_units else projections.T @ projections
    return (projections**2).sum(axis=0), (gram**2).sum()


class _Rows:
    """The rows of a fit, with each cluster's condensed."""

    def __init__(self, fit: QRFit, draw: Draw) -> None:
        self.basis, self.residuals, self.draw = fit.by_unit(draw)
        self.unit_products = UnitProducts(self.basis, self.draw)
        self.corrected_basis = _times_in_units(self.basis, self.draw, leverage_correction)

    def corrected_weights(self, loadings: Floats) -> Floats:
        """The corrected row weights of some k estimates, with the shape (k, rows)."""
        return ordered_product(loadings, self.corrected_basis)

    def projections(self, weights: Floats) -> tuple[Floats, float]:
        """What `_satterthwaite_df` needs of P, for one estimate's corrected weights."""
        return _diagonal_and_squares(self.unit_products(weights))


class _SweptRows:
    """The same for a `SweptFit`, without a line for each level.

    A *cell* is the rows of one level in one unit. The hat matrix of the levels is a share of each
    cell's mean, and is corrected for first. The slopes' is then corrected for in what is left. The
    two steps are as unbiased as one symmetric step, and equal to it for single rows.
    """

    def __init__(self, fit: SweptFit, draw: Draw) -> None:
        self.n_levels, rows = fit.n_dummies, CellRows.of(fit, draw)
        self.levels, self.level_basis, self.basis, self.residuals, self.draw, self.cells = rows
        self.unit_products = UnitProducts(self.basis, self.draw)
        self.level_factors = leverage_correction(self._by_cell(self.level_basis**2))
        self.inflated = self._corrected_for_levels(self.basis)
        self.excess = _times_in_units(self.inflated, self.draw, _excess_of_correction)

    def _by_cell(self, terms: Floats) -> Floats:
        """For each row, the total of the terms in its cell."""
        if self.cells is None:
            return terms
        return self.cells.by_unit(terms).take(self.cells.units_of_rows(), axis=-1)

    def _corrected_for_levels(self, values: Floats) -> Floats:
        if self.cells is None:
            return values * self.level_factors
        shares = ones_for_zeros(self._by_cell(self.level_basis**2))
        means = self._by_cell(values * self.level_basis) * (self.level_basis / shares)
        return values + (self.level_factors - 1) * means

    def corrected_weights(self, loadings: Floats) -> Floats:
        on_levels, on_slopes = np.split(loadings, [self.n_levels], axis=1)
        weights = on_levels.take(self.levels, axis=1) * self.level_basis
        weights += ordered_product(on_slopes, self.basis)
        if self.cells is None:
            return weights * self._row_factors
        units, corrected = self.draw.units_of_rows(), weights.copy()
        for inflated, excess in zip(self.inflated, self.excess, strict=True):
            corrected += excess * self.draw.by_unit(inflated * weights).take(units, axis=1)
        return self._corrected_for_levels(corrected)

    @cached_property
    def _row_factors(self) -> Floats:
        return leverage_correction(self.level_basis**2 + (self.basis**2).sum(axis=0))

    def projections(self, weights: Floats) -> tuple[Floats, float]:
        of_slopes, n_units = self.unit_products(weights), self.draw.n_units
        terms, units = self.level_basis * weights, self.draw.units_of_rows()
        if self.n_levels * n_units <= _DENSE_CELLS_PER_ENTRY * len(terms):
            of_levels = np.bincount(self.levels * n_units + units, terms, self.n_levels * n_units)
            return _diagonal_and_squares(np.vstack([of_levels.reshape(-1, n_units), of_slopes]))
        sparse = scipy.sparse.csr_array((terms, (self.levels, units)), (self.n_levels, n_units))
        level_diagonal, level_squares = _diagonal_and_squares(sparse)
        slope_diagonal, slope_squares = _diagonal_and_squares(of_slopes)
        mixed_squares = ((sparse @ of_slopes.T) ** 2).sum()
        return level_diagonal + slope_diagonal, level_squares + 2 * mixed_squares + slope_squares


def _excess_of_correction(leverage: Floats) -> Floats:
    """f(h) such that 1 + h f(h) is the `leverage_correction` of h."""
    return (leverage_correction(leverage) - 1) / ones_for_zeros(leverage)


def _times_in_units(basis: Floats, draw: Draw, function: Callable[[Floats], Floats]) -> Floats:
    """The basis, with each unit's rows times this function of its block of the hat matrix."""
    leverage, clusters = np.einsum("ij,ij->j", basis, basis), draw.unit_of_row
    if clusters is None:
        return basis * function(leverage)
    changed = basis * function(np.zeros(1))
    order, ends = stable_order(clusters), np.cumsum(np.r_[0, np.bincount(clusters)])
    for cluster in np.flatnonzero(draw.by_unit(leverage) > _SLIGHT_LEVERAGE):
        rows = order[ends[cluster] : ends[cluster + 1]]
        block = basis[:, rows]
        is_wide = len(block) < len(rows)  # the smaller Gram matrix has the same eigenvalues
        values, vectors = np.linalg.eigh(block @ block.T if is_wide else block.T @ block)
        factor = vectors * function(values) @ vectors.T
        changed[:, rows] = factor @ block if is_wide else block @ factor
    return changed
