"""Sandwich variances for a `SweptFit`, in a time that does not grow with its number of levels.

A *cell* is the rows of one level in one unit. A unit's score on a level's vector of the basis is
that of its cell, so those scores are sparse. Arrays have the replicates last.
"""

from typing import NamedTuple

import numpy as np
import scipy

from fastboot._core import ordered_product
from fastboot._parallel.task import RANGE_CELLS
from fastboot._regression.absorbed import SparseMatrix
from fastboot._regression.fit import condensed, on_rows, ones_for_zeros
from fastboot._regression.refits import Refitted
from fastboot._regression.sandwich import inverse_gram_matrices
from fastboot._regression.swept import SweptFit, SweptRefits
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._typing import Floats, Indices

_ROUNDING_ERROR = 1e-13  # a variance this far below its terms counts as 0


class CellRows(NamedTuple):
    """The rows of a swept fit, with each cell's `condensed` if the units are clusters."""

    levels: Indices
    level_basis: Floats  # each row's entry in its level's vector of the basis
    basis: Floats  # (slopes, rows): the rest of the basis
    residuals: Floats
    units: Draw
    cells: Draw | None  # a draw whose units are the cells; None if those are the rows

    @classmethod
    def of(cls, fit: SweptFit, draw: Draw) -> "CellRows":
        within = fit.within
        if draw.unit_of_row is None:
            return cls(fit.levels, within.level_basis, within.basis, fit.residuals, draw, None)
        assert within.factors is not None
        cell_of_row, one_row = within.factors.cells(draw.unit_of_row)
        cells = ClusterDraw(draw.sampler, draw.n_rows, None, unit_of_row=cell_of_row)
        columns = np.vstack([within.level_basis, within.basis])
        columns, residuals, by_cell = condensed(columns, fit.residuals, cells)
        original = one_row[by_cell.units_of_rows()]
        units = on_rows(draw, draw.unit_of_row[original])
        return cls(fit.levels[original], columns[0], columns[1:], residuals, units, by_cell)


def totals_by(codes: Indices, n_codes: int, factors: Floats | None = None) -> SparseMatrix:
    """The matrix that adds up the lines with each code, once they are multiplied by `factors`."""
    factors = np.ones(len(codes)) if factors is None else factors
    return scipy.sparse.csr_array((factors, (codes, np.arange(len(codes)))), (n_codes, len(codes)))


class SweptScores:
    """Finds the sums of the squared scores of k estimates, from the rows' residuals.

    Most estimates involve the reference level, which therefore counts as one more slope. Of the
    other levels each involves few, so it has an *entry* for only the units that hold those.
    """

    def __init__(self, rows: CellRows, loadings: Floats) -> None:
        self.rows, k = rows, len(loadings)
        self.n_levels = n_levels = loadings.shape[1] - len(rows.basis)
        self.on_levels = scipy.sparse.csr_array(loadings[:, :n_levels])
        self.on_slopes, self.on_reference = loadings[:, n_levels:], loadings[:, :1]
        self.unit_of_row, n_units = rows.units.units_of_rows(), rows.units.n_units
        cell_of_row = rows.cells.units_of_rows() if rows.cells else np.arange(len(rows.levels))
        n_cells = int(cell_of_row.max()) + 1
        self.level_of_cell, self.unit_of_cell = np.empty((2, n_cells), dtype=np.intp)
        self.level_of_cell[cell_of_row] = rows.levels
        self.unit_of_cell[cell_of_row] = self.unit_of_row
        self.by_cell = totals_by(cell_of_row, n_cells, rows.level_basis)
        self.by_level = totals_by(self.level_of_cell, n_levels)
        self.by_unit = [totals_by(self.unit_of_row, n_units, vector) for vector in rows.basis]
        self.cells_by_unit = totals_by(self.unit_of_cell, n_units)
        self.of_reference = totals_by(self.unit_of_cell, n_units, 1.0 * (self.level_of_cell == 0))
        self.of_reference.eliminate_zeros()

        on_cells = (self.on_levels[:, 1:] @ self.by_level[1:]).tocoo()
        places = on_cells.row.astype(np.intp) * n_units + self.unit_of_cell[on_cells.col]
        distinct, entries = np.unique(places, return_inverse=True)
        shape = len(distinct), n_cells
        self.by_entry = scipy.sparse.csr_array((on_cells.data, (entries, on_cells.col)), shape)
        estimate_of_entry, self.unit_of_entry = np.divmod(distinct, n_units)
        self.by_estimate = totals_by(estimate_of_entry, k)

        n_lines, n_dense = len(rows.levels) + len(distinct), len(rows.basis) + 1
        # These two are as in `Task`.
        self.cost = n_lines * (5 + 3 * n_dense) + (n_units + k) * n_dense**2
        self.longest = int(np.clip(4 * RANGE_CELLS // (n_lines + (n_units + k) * n_dense), 1, 32))

    def level_sums(self, values: Floats) -> Floats:
        """The product of each level's vector of the basis with some values (rows, replicates)."""
        return self.by_level @ (self.by_cell @ values)

    def less_fit(self, values: Floats, of_levels: Floats, of_slopes: Floats) -> Floats:
        """Some values (rows, replicates), less the basis times a shift that is in two parts."""
        fitted = of_levels.take(self.rows.levels, axis=0)
        fitted *= self.rows.level_basis[:, None]
        fitted += ordered_product(self.rows.basis.T, of_slopes)
        return np.subtract(values, fitted, out=fitted)

    def variances(self, residuals: Floats) -> Floats:
        """The sums (k, replicates) when the predictors are as given."""
        of_units = [by_unit @ residuals for by_unit in self.by_unit]
        return self.of_scores(self.by_cell @ residuals, of_units, self.on_slopes[..., None])

    def of_scores(self, of_cells: Floats, of_units: list[Floats], on_slopes: Floats) -> Floats:
        """The sums for these scores on the levels (cells, replicates) and on each slope.

        `on_slopes`, the loadings of the latter, has the shape (k, slopes, replicates or 1).
        """
        dense = [self.of_reference @ of_cells, *of_units]
        loadings = [self.on_reference, *on_slopes.swapaxes(0, 1)]
        of_entries = self.by_entry @ of_cells
        squares = self.by_estimate @ of_entries**2
        products, ones = np.zeros_like(squares), np.ones((1, len(dense[0])))
        for a, (loading, scores) in enumerate(zip(loadings, dense, strict=True)):
            mixed = self.by_estimate @ (of_entries * scores.take(self.unit_of_entry, axis=0))
            for b in range(a):
                mixed += loadings[b] * ordered_product(ones, scores * dense[b])
            squares += loading**2 * ordered_product(ones, scores**2)
            products += 2 * loading * mixed
        variances = squares + products
        return np.where(variances <= _ROUNDING_ERROR * squares, 0, variances)


class SweptSandwich:
    """The `Sandwich` of a swept fit, for a draw of exchangeable units without weights."""

    def __init__(self, fit: SweptFit, draw: Draw, loadings: Floats) -> None:
        self.fit, self.draw, self.refits = fit, draw, SweptRefits(fit, draw)
        self.scores = SweptScores(CellRows.of(fit, draw), loadings)
        self.cost = self.refits.within.cost + 2 * self.scores.cost  # these two are as in `Task`
        self.longest = self.scores.longest

    def observed_variances(self) -> Floats:
        return self.scores.variances(self.scores.rows.residuals[:, None])[:, 0]

    def refit(self, span: range) -> tuple[Refitted, Floats]:
        """The fits of a range, and their variances, which have shape (k, replicates)."""
        fit, scores, rows, n_levels = self.fit, self.scores, self.scores.rows, self.fit.n_dummies
        refitted, within, products = self.refits.solve_in_parts(span.start, span.stop)
        changes = refitted.coefficients - fit.coefficients[:, None]
        residuals = scores.less_fit(
            rows.residuals[:, None],
            changes[:n_levels] * fit.r_factor.diagonal()[:n_levels, None],
            ordered_product(fit.within.r_factor, changes[n_levels:]),
        )
        counts = self.draw.unit_counts(np.array(span)).T.take(scores.unit_of_row, axis=0)
        residuals *= np.sqrt(counts, dtype=np.float64)

        # Centre the slopes' basis within the resample's own levels, which makes its Gram matrix
        # block diagonal.
        norms = ones_for_zeros(scores.level_sums(counts * rows.level_basis[:, None]))
        of_cells = scores.by_cell @ residuals
        of_units, on_slopes = [], np.empty((*scores.on_slopes.shape, len(span)))
        for j, vector in enumerate(rows.basis):
            means = scores.level_sums(counts * vector[:, None]) / norms
            of_means = scores.cells_by_unit @ (of_cells * means.take(scores.level_of_cell, axis=0))
            of_units.append(scores.by_unit[j] @ residuals - of_means)
            on_slopes[:, j] = scores.on_slopes[:, j, None] - scores.on_levels @ means
        if len(rows.basis):
            for r, inverse in enumerate(inverse_gram_matrices(within, products)):
                on_slopes[..., r] = ordered_product(on_slopes[..., r], inverse)
        of_cells /= norms.take(scores.level_of_cell, axis=0)
        return refitted, scores.of_scores(of_cells, of_units, on_slopes)
