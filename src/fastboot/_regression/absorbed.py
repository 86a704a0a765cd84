"""Factors whose fixed effects are projected out of a fit, so that their levels need no columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastboot import _core
from fastboot._data.labels import renumbered
from fastboot._parallel.task import stop_if_abandoned
from fastboot._typing import Array, Floats, Indices

SparseMatrix = Any  # one of SciPy's, which has no types

# Projections have converged when the levels' means explain this proportion of a sum of squares.
CONVERGED = 1e-25
# In exact arithmetic they need at most a step for each level beyond the first factor's.
_SPARE_STEPS, _STEPS_PER_LEVEL = 1000, 10
_MOST_LEVELS_FOR_RANK = 1500  # beyond the first factor's
_NULL_EIGENVALUE = 1e-11  # of the levels' cross products, once those have a diagonal of 1


class Factors(NamedTuple):
    """Some factors, whose levels are numbered throughout: one factor's after another's."""

    levels: Array  # (factors, rows), as int32
    edges: Indices  # the first level of each factor, and then the number of them all

    @classmethod
    def of(cls, factors: Sequence[Indices]) -> "Factors":
        """Take each factor's codes. Projections are quickest if the first has the most levels."""
        edges = np.cumsum([0, *(codes.max() + 1 for codes in factors)], dtype=np.intp)
        return cls((np.array(factors) + edges[:-1, None]).astype(np.int32), edges)

    @property
    def n_levels(self) -> int:
        return int(self.edges[-1])

    @property
    def most_steps(self) -> int:
        """After so many steps, projections are given up."""
        return _SPARE_STEPS + _STEPS_PER_LEVEL * (self.n_levels - int(self.edges[1]))

    def in_rows(self, rows: Indices | slice) -> "Factors":
        return Factors(np.ascontiguousarray(self.levels[:, rows]), self.edges)

    def cells(self, clusters: Indices | None = None) -> tuple[Indices, Indices]:
        """Merge the rows that share all their levels, and any cluster, into *cells*.

        Returns the cell of each row, and one row of each cell.
        """
        cells = np.zeros(self.levels.shape[1], np.intp) if clusters is None else clusters
        for codes, first, end in zip(self.levels, self.edges, self.edges[1:], strict=False):
            cells = renumbered(cells * (end - first) + (codes - first))
        one_row = np.empty(cells.max() + 1, dtype=np.intp)
        one_row[cells] = np.arange(len(cells))
        return cells, one_row

    def sums_by_unit(self, terms: Floats, units: Indices, n_units: int) -> SparseMatrix:
        """The total of the rows' terms in each level and unit, with the shape (levels, units)."""
        n_factors = len(self.levels)
        places = self.levels.ravel(), np.tile(units, n_factors)
        shape = self.n_levels, n_units
        return scipy.sparse.csr_array((np.tile(terms, n_factors), places), shape=shape)

    def effects(self, sums: Floats, weights: Array, tolerances: Floats) -> Floats:
        """The effects that best fit some variables, given their weighted sums (levels, variables).

        Projections stop when the levels' means explain no more of a variable's sum of squares than
        its tolerance. If that never happens, its effects are NaN.
        """
        n_variables = sums.shape[1]
        padded = _core.zero_columns(*sums.shape)
        padded[:, :n_variables] = sums
        limits = np.zeros(padded.shape[1])
        limits[:n_variables] = tolerances
        effects = _core.fixed_effects(
            self.levels, self.edges, weights, padded, limits, self.most_steps, stop_if_abandoned
        )
        return effects[:, :n_variables]

    def residuals(self, columns: Floats, weights: Floats | None) -> Floats:
        """Each of the columns (any number, rows) less its weighted fit on the factors."""
        weights = np.ones(columns.shape[1]) if weights is None else weights
        cells, one_row = self.cells()
        merged, cell_weights = self.in_rows(one_row), np.bincount(cells, weights)
        n_cells = len(one_row)
        to_levels = merged.sums_by_unit(np.ones(n_cells), np.arange(n_cells), n_cells)
        # Powers of two keep the squares from overflowing, and change no digit.
        scales = np.ldexp(1.0, np.frexp(np.abs(columns).max(axis=1, keepdims=True))[1])
        residuals = columns / scales
        for _ in range(2):  # the second round takes out what rounding left of a large effect
            weighted = residuals * weights
            sums = to_levels @ np.array([np.bincount(cells, column) for column in weighted]).T
            squares = np.einsum("ij,ij->i", weighted, residuals)
            effects = merged.effects(sums, cell_weights, CONVERGED * squares)
            residuals -= (to_levels.T @ effects).T.take(cells, axis=1)
        return residuals * scales

    def n_effects(self) -> int:
        """The degrees of freedom that the factors take: the rank of all their dummies.

        Two factors lose one for each set of levels that rows connect (Abowd, Creecy and Kramarz
        2002). For more there is no such rule. If they are too large for the rank to be computed,
        each is counted against the one before it with which it loses most, which is an upper bound.
        """
        n_factors = len(self.levels)
        if n_factors > 2 and self.n_levels - self.edges[1] <= _MOST_LEVELS_FOR_RANK:
            return int(self.edges[1]) + self._rank_beyond_first()
        n_lost = sum(max(self._n_connected(a, b) for a in range(b)) for b in range(1, n_factors))
        return self.n_levels - n_lost

    def _n_connected(self, a: int, b: int) -> int:
        """The number of connected sets among the levels of two of the factors."""
        links = np.ones(self.levels.shape[1], dtype=bool), (self.levels[a], self.levels[b])
        graph = scipy.sparse.coo_array(links, shape=(self.n_levels, self.n_levels))
        _, sets = scipy.sparse.csgraph.connected_components(graph, directed=False)
        return len(np.unique(sets[self.edges[a] : self.edges[a + 1]]))

    def _rank_beyond_first(self) -> int:
        """The rank of the other factors' dummies, once the first factor is swept out of them."""
        n_rows, n_first = self.levels.shape[1], self.edges[1]
        dummies = self.sums_by_unit(np.ones(n_rows), np.arange(n_rows), n_rows)
        dummies = scipy.sparse.diags_array(dummies.sum(axis=1) ** -0.5) @ dummies
        first, others = dummies[:n_first], dummies[n_first:]
        shared = others @ first.T
        within = (others @ others.T - shared @ shared.T).toarray()
        return int(np.count_nonzero(np.linalg.eigvalsh(within) > _NULL_EIGENVALUE))
