"""The cross products of a fit's basis and residuals, under the counts of a range of replicates.

They have the shape (pairs, replicates). The pairs are the lower triangle of the Gram matrix, line
by line, and then the residuals with each vector of the basis.
"""

from collections.abc import Callable

import numpy as np

from fastboot import _core
from fastboot._evaluators.passes import Pass, Plan
from fastboot._parallel.task import RANGE_CELLS, stop_if_abandoned
from fastboot._regression.fit import QRFit, UnitRows
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, each_row_once
from fastboot._statistics.reductions import Sum
from fastboot._typing import Array, Floats, Indices

OfSpan = Callable[[int, int], Floats]  # takes the start and stop of a range

# Each unit's products are stored if they are no larger than a few copies of the rows, or are small.
_MOST_COPIES, _FEW_CELLS = 4, 1 << 22
# Many products are quicker to form anew than to read back, unless each unit has several rows.
_MOST_STORED_BY_ROW, _FEWEST_ROWS_PER_UNIT = 120, 3
# The error of a product is about this proportion of the sums of squares, once projections stop.
_CONVERGED = 1e-15
_FEW_LEVEL_SUMS = 1 << 12
_USUAL_STEPS = 10  # of the projections; only for the cost


def products_under_counts(rows: UnitRows) -> tuple[OfSpan, float]:
    """A function for the products of a range, and its cost as in `Task`."""
    (p, n), draw = rows.columns.shape, rows.draw
    n_pairs = p * (p + 3) // 2
    if not p:
        return lambda start, stop: np.empty((0, stop - start)), 0.0
    is_quicker = n_pairs <= _MOST_STORED_BY_ROW or n >= _FEWEST_ROWS_PER_UNIT * draw.n_units
    if is_quicker and has_room_for(n_pairs, rows):
        return _from_stored_products(rows)
    return _from_rows(rows), n * (1 + draw.sampler.cost + n_pairs / 50)


def has_room_for(n_products: int, rows: UnitRows) -> bool:
    """Whether so many products may be stored for each unit of these rows."""
    n_cells = rows.columns.size + rows.response.size
    return n_products * rows.draw.n_units <= max(_FEW_CELLS, _MOST_COPIES * n_cells)


def _from_stored_products(rows: UnitRows) -> tuple[OfSpan, float]:
    """Form each unit's products once, so that under clusters each has one Gram matrix."""
    basis, draw, p = rows.columns, rows.draw, len(rows.columns)
    columns = [*basis, rows.response]
    if draw.unit_of_row is not None:
        stored, first = _core.zero_columns(p * (p + 3) // 2, draw.n_units), 0
        unit_products = UnitProducts(basis, draw)
        for a, column in enumerate(columns):
            products = unit_products(column)[: a + 1]
            stored[first : first + len(products), : draw.n_units] = products
            first += len(products)
        cost = 100 + draw.n_units * (draw.sampler.cost + len(stored) / 30)
        return _reduced(draw, _core.Sums(stored, draw.n_units)), cost

    # A plan knows the quicker ways to sum rows, such as in blocks.
    sums = [Sum(0, columns[a], columns[b]) for a in range(p + 1) for b in range(min(a + 1, p))]
    kernel = Pass([Plan(sums, draw)])

    def of_span(start: int, stop: int) -> Floats:
        reduced: Reduced = {}
        kernel(start, stop, reduced, each_row_once)
        return np.array(list(reduced.values()))

    return of_span, kernel.cost


def _from_rows(rows: UnitRows) -> OfSpan:
    """Form the products of the drawn rows in each replicate, which needs no memory for them."""
    draw, p = rows.draw, len(rows.columns)
    order, units = _rows_and_units(draw)
    lines = _core.zero_columns(len(units), p + 1)
    lines[:, :p], lines[:, p] = rows.columns.T[order], rows.response[order]
    weights = np.ones(len(units)) if draw.row_weights is None else draw.row_weights[order]
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    return _reduced(draw, _core.CrossProducts(lines, p, units, weights, draw.n_units))


def _reduced(draw: Draw, reducer: _core.Reducer) -> OfSpan:
    return lambda start, stop: _core.reduce(draw.sampler, [reducer], [draw.first_unit], start, stop)


def _rows_and_units(draw: Draw) -> tuple[Indices | slice, Array]:
    """The rows that can be drawn, and the unit of each."""
    if draw.unit_of_row is not None:
        return slice(None), draw.unit_of_row.astype(np.int32)
    rows = slice(None) if draw.row_of_unit is None else draw.row_of_unit
    return rows, np.arange(draw.n_units, dtype=np.int32)


class UnitProducts:
    """A quicker `draw.by_unit(columns * values)`, for one set of columns and many of values."""

    def __init__(self, columns: Floats, draw: Draw) -> None:
        self.columns, self.draw = columns, draw
        if draw.unit_of_row is not None:
            self.lines = _core.zero_columns(*columns.T.shape)
            self.lines[:, : len(columns)] = columns.T
            self.units = draw.unit_of_row.astype(np.int32)

    def __call__(self, values: Floats) -> Floats:
        draw = self.draw
        if draw.unit_of_row is None:
            return draw.by_unit(self.columns * values)
        factors = values if draw.row_weights is None else values * draw.row_weights
        sums = _core.totals_of_lines(self.lines, self.units, factors, draw.n_units)
        return sums.T[: len(self.columns)]


class BetweenLevels:
    """The part of the products that is due to each resample's own effects of absorbed factors."""

    def __init__(self, fit: QRFit, draw: Draw) -> None:
        assert fit.factors is not None
        self.draw, self.p = draw, len(fit.basis)
        columns, weights = [*fit.basis, fit.residuals, fit.root_weights], fit.root_weights
        if draw.row_weights is not None:
            weights = weights * draw.row_weights
        rows, self.units = _rows_and_units(draw)
        cells = None
        if draw.unit_of_row is not None:  # rows that share a cluster and their levels move as one
            cells, rows = fit.factors.cells(draw.unit_of_row)
            self.units = self.units[rows]
        self.factors = fit.factors.in_rows(rows)
        self.terms = _core.zero_columns(len(self.units), len(columns))
        for j, column in enumerate(columns):
            terms = column * weights
            self.terms[:, j] = terms[rows] if cells is None else np.bincount(cells, terms)
        self.width = self.terms.shape[1]
        self.tolerances = np.full(self.width, _CONVERGED)
        self.tolerances[self.p] *= np.einsum("i,i", fit.residuals, fit.residuals)

        n_factors = len(self.factors.levels)
        n_passes = n_factors * (1 + _USUAL_STEPS * (n_factors - 1))
        # These two are as in `Task`.
        self.cost = n_passes * self.terms.size / 8 + self.factors.n_levels * self.width**2 / 30
        self.longest = max(_core.TILE_REPLICATES, 8 * RANGE_CELLS // draw.n_units)

        # The sums of a few levels stay in cache for a whole tile of replicates, which is quicker.
        self.keyed_rows, n_sums = None, self.factors.n_levels * self.width
        is_plain = n_factors == 1 and cells is None and not draw.sampler.counts_are_doubles
        if is_plain and n_sums <= min(_FEW_LEVEL_SUMS, 2 * len(self.units)):
            self.keyed_rows = _core.keyed_rows(self.factors.levels[0].astype(np.intp))
            self.terms = self.terms[self.keyed_rows[:, 0], : len(columns)]
            self.longest = min(self.longest, max(_core.TILE_REPLICATES, RANGE_CELLS // n_sums))

    def products(self, start: int, stop: int, level_sums: Floats | None = None) -> Floats:
        """They are NaN for a replicate whose projections do not converge.

        `level_sums`, of shape (replicates, levels, `width`), gets each level's weighted sums of the
        basis and the residuals, and then its total weight.
        """
        counts, n_levels = self.draw.unit_counts(np.arange(start, stop)), self.factors.n_levels
        if self.keyed_rows is not None:
            sums = (
                np.empty((len(counts), n_levels, self.width)) if level_sums is None else level_sums
            )
            by_key = _core.sums_by_key(counts, self.keyed_rows, self.terms, n_levels)
            sums[..., : len(by_key)], sums[..., len(by_key) :] = by_key.transpose(1, 2, 0), 0
            return _core.products_of_level_sums(sums, self.p)
        return _core.products_between_levels(
            counts,
            self.units,
            self.factors.levels,
            self.factors.edges,
            self.terms,
            self.p,
            self.tolerances,
            self.factors.most_steps,
            stop_if_abandoned,
            level_sums,
        )
