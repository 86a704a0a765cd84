"""The wild bootstrap of least squares, with sandwich standard errors: HC2 for rows, else CR0.

No replicate is refitted (Roodman, MacKinnon, Nielsen and Webb 2019). A replicate's errors are some
residuals times their units' weights w. They move the fit by `shifts @ w`, and an estimate then has
the units' scores

    w * scores - slopes.T @ shifts @ w,

whose second term is what the refit takes out of the errors. The variance is their sum of squares.

Under a null value that is d below the estimate, the residuals are `first + d * second`. The
estimate then changes by a + b d, and its variance is c + e d + f d^2.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned
from fastboot._regression.absorbed import SparseMatrix
from fastboot._regression.cross_products import UnitProducts
from fastboot._regression.fit import QRFit, UnitRows
from fastboot._regression.picked_sums import PickedSums, Picks, unless_cancelled
from fastboot._regression.refits import group_means_vary
from fastboot._regression.swept import SweptFit
from fastboot._regression.swept_variances import CellRows, SweptScores
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats, Indices, Key

_FEW_COEFFICIENTS = 12  # with more, forming each replicate's residuals is quicker than sums
_FEW_UNITS = 1000  # with no more, absorbed effects are projected out once for each unit
_STORED_CELLS = 1 << 22  # bounds the memory, and so the number of estimates, that one pass takes
_DIRECTIONS_AT_ONCE = 32
_LONGEST_DENSE_RANGE = 64  # replicates
_CONVERGED = 1e-22  # as in `absorbed.py`, for one replicate's errors


class _Errors:
    """Residuals that the weights multiply."""

    def __init__(self, wild: "WildBootstrap", residuals: Floats) -> None:
        self.wild, self.residuals = wild, residuals

    @cached_property
    def shifts(self) -> Floats:
        """Shape (p, units)."""
        return self.wild.unit_products(self.residuals)

    @cached_property
    def level_sums(self) -> SparseMatrix:
        """Shape (absorbed levels, units)."""
        return self.wild.level_sums(self.residuals)


class _Estimate(NamedTuple):
    """What an estimate's replicates are made from. There are m sets of errors: one or two."""

    errors: Sequence[_Errors]
    changes: Floats  # (m, units): the estimate changes by `changes @ w`
    scores: Floats  # (m, units)
    influence: _Errors  # each row's weight in the scores, whose `shifts` are the slopes


class WildBootstrap:
    """Makes tasks for estimates with some loadings, in slices that fit in memory.

    A task's values have the shape (estimates, terms, replicates). The terms are the change and its
    variance, or under a null value (a, b, c, e, f).
    """

    def __init__(
        self, fit: QRFit, units: Draw, key: Key, weights: str, keeps_rows: bool = False
    ) -> None:
        """With `keeps_rows`, absorbed effects are refitted even if they lie within the units."""
        self.fit, self.picks = fit, Picks.of_wild_weights(key, units.n_units, weights)
        self.units_are_rows = units.unit_of_row is None
        self.effects_vary = keeps_rows or group_means_vary(fit, units)
        rows = UnitRows(fit.basis, fit.residuals, units)
        self.basis, self.residuals, self.units = rows if self.effects_vary else fit.by_unit(units)
        self.unit_products = UnitProducts(self.basis, self.units)
        self.correction = leverage_correction(fit.full_leverage) if self.units_are_rows else 1.0

    def observed_se(self, loadings: Floats) -> Floats:
        """The standard errors in the data."""
        corrected = self.correction * self.residuals
        scores = (self.units.by_unit(weights * corrected) for weights in self._directions(loadings))
        return np.array([np.linalg.norm(of_estimate) for of_estimate in scores])

    def _directions(self, loadings: Floats) -> Iterator[Floats]:
        """Each estimate's weights of the rows.

        For a coefficient, they are the part of its predictor that the others do not explain.
        """
        for outputs in _slices(len(loadings), min(len(self.basis), _DIRECTIONS_AT_ONCE)):
            yield from self._row_weights(loadings[outputs])

    def _row_weights(self, loadings: Floats) -> Floats:
        return ordered_product(loadings, self.basis)

    def tasks(self, loadings: Floats, under_null: bool) -> Iterator[tuple[slice, Task]]:
        """A task for each slice of the estimates."""
        (p, n), n_units = self.basis.shape, self.units.n_units
        n_sets = 2 if under_null else 1
        errors = _Errors(self, self.correction * self.residuals)
        is_direct = self.effects_vary and n_units > _FEW_UNITS
        forms_residuals = self.units_are_rows and p > _FEW_COEFFICIENTS
        if forms_residuals and not (under_null or self.effects_vary):
            for outputs in _slices(len(loadings), max(p, _STORED_CELLS // n)):
                yield outputs, self._from_residuals(loadings[outputs], errors.residuals)
            return
        stores_scores = not is_direct and (self.effects_vary or n_units <= p)
        n_columns = n_sets * (1 + (n_units if stores_scores else n_sets * p))
        most_cells = max(_STORED_CELLS, _core.PATTERN_COLUMNS * n_units)
        make = self._direct if is_direct else self._stored if stores_scores else self._expanded
        directions = self._directions(loadings)
        for outputs in _slices(len(loadings), most_cells // (n_columns * n_units + n)):
            of_slice = islice(directions, len(loadings[outputs]))
            yield outputs, make([self._estimate(row, errors, under_null) for row in of_slice])

    def _estimate(self, direction: Floats, errors: _Errors, under_null: bool) -> _Estimate:
        stop_if_abandoned()
        influence, sets = _Errors(self, direction * self.correction), [errors]
        if under_null and self.units_are_rows:
            correction = leverage_correction(self.fit.full_leverage - direction**2)
            sets = [_Errors(self, part * correction) for part in (self.residuals, direction)]
        elif under_null:
            sets = [errors, influence]
        residuals = np.array([errors.residuals for errors in sets])
        changes = self.units.by_unit(direction * residuals)
        scores = self.units.by_unit(influence.residuals * residuals)
        return _Estimate(sets, changes, scores, influence)

    def _expanded(self, estimates: Sequence[_Estimate]) -> Task:
        """Multiply out the sum of squares, which leaves sums of 2 p columns for each set of errors:

        sum(w^2 scores^2) + (shifts @ w) @ (slopes @ slopes.T @ shifts - 2 slopes * scores) @ w
        """
        p, n_sets = len(self.basis), len(estimates[0].errors)
        distinct = dict.fromkeys(errors for estimate in estimates for errors in estimate.errors)
        sums = PickedSums(self.picks, len(estimates) * n_sets * (1 + p) + len(distinct) * p)
        first_shift = {errors: sums.add(errors.shifts) for errors in distinct}
        lefts, rights = [], []
        for estimate in estimates:
            stop_if_abandoned()
            slopes = estimate.influence.shifts
            gram = ordered_product(slopes, slopes.T)
            for errors, scores in zip(estimate.errors, estimate.scores, strict=True):
                columns = ordered_product(gram, errors.shifts)
                columns -= slopes * (2 * scores)
                lefts.append(first_shift[errors])
                rights.append(sums.add(columns))
        return self._task_of_sums(estimates, sums, lefts, rights, p, adds_squares=True)

    def _stored(self, estimates: Sequence[_Estimate]) -> Task:
        """With few units, keep the matrix that turns the weights into the scores."""
        n_units, n_sets = self.units.n_units, len(estimates[0].errors)
        identity, step = np.eye(n_units), self._longest_range()
        parts = [
            list(self._scores(estimates, identity[:, first : first + step]))
            for first in range(0, n_units, step)
        ]
        sums = PickedSums(self.picks, len(estimates) * n_sets * (1 + n_units))
        firsts = [
            sums.add(matrix)
            for of_estimate in zip(*parts, strict=True)
            for matrix in np.concatenate(of_estimate, axis=-1)
        ]
        return self._task_of_sums(estimates, sums, firsts, firsts, n_units, adds_squares=False)

    def _task_of_sums(
        self,
        estimates: Sequence[_Estimate],
        sums: PickedSums,
        lefts: Sequence[int],
        rights: Sequence[int],
        length: int,
        adds_squares: bool,
    ) -> Task:
        """A task whose variances are dot products of runs of `length` sums.

        For each estimate and set of errors in turn, they start at `lefts` and `rights`.
        """
        k, m = len(estimates), len(estimates[0].errors)
        first_change = sums.add(np.concatenate([estimate.changes for estimate in estimates]))
        left, right = _all_pairs(np.reshape(lefts, (k, m)), np.reshape(rights, (k, m)))
        scores = np.array([estimate.scores for estimate in estimates])
        squares = self.picks.sums_under_squares(_powers_of_d(scores[:, :, None] * scores[:, None]))

        def finish(span: range) -> Floats:
            patterns = self.picks.patterns(span)
            values, total_squares = sums.under(patterns), squares(patterns)
            changes = values[:, first_change : first_change + k * m].T.reshape(k, m, -1)
            dots = _core.dots_of_runs(values, left, right, length).reshape(k, m, m, -1)
            variances = _powers_of_d(dots) + total_squares if adds_squares else _powers_of_d(dots)
            if m == 1:
                variances = unless_cancelled(variances, total_squares)
            return np.concatenate([changes, variances], axis=1)

        return sums.task(finish)

    def _direct(self, estimates: Sequence[_Estimate]) -> Task:
        """With absorbed effects and many units, project each replicate's errors anew."""
        changes = np.concatenate([estimate.changes for estimate in estimates])
        k, m, n_units = len(estimates), len(estimates[0].errors), self.units.n_units
        starts = n_units * np.arange(m)[None]
        left, right = _all_pairs(starts, starts)

        def finish(span: range) -> Floats:
            weights = np.ascontiguousarray(self.picks.values_of(span).T)
            dots = [
                _core.dots_of_runs(scores.reshape(m * n_units, -1).T.copy(), left, right, n_units)
                for scores in self._scores(estimates, weights)
            ]
            variances = _powers_of_d(np.reshape(dots, (k, m, m, -1)))
            values = np.concatenate(
                [ordered_product(changes, weights).reshape(k, m, -1), variances], 1
            )
            return np.where(np.isnan(variances).any(axis=1, keepdims=True), np.nan, values)

        length = self._longest_range()
        cost = k * m * (5 * len(self.residuals) + self.units.n_units * (5 + len(self.basis) / 20))
        return Task(range, finish, cost, length, min(length, _core.TILE_REPLICATES // 2))

    def _longest_range(self) -> int:
        """How many sets of weights `_scores` has the memory for."""
        n_levels = self.fit.factors.n_levels if self.fit.factors else 0
        return int(np.clip(4 * RANGE_CELLS // (self.units.n_units + n_levels), 8, 64))

    def _scores(self, estimates: Sequence[_Estimate], weights: Floats) -> Iterator[Floats]:
        """Each estimate's scores (m, units, replicates), under the weights (units, replicates)."""
        refits: dict[_Errors, tuple[Floats, Floats | None]] = {}
        for estimate in estimates:
            stop_if_abandoned()
            # Estimates may share a set of errors, which is then refitted only once.
            refits = {e: refits.get(e) or self._refit(e, weights) for e in estimate.errors}
            scores = estimate.scores[:, :, None] * weights
            for of_set, (shift, effects) in zip(scores, refits.values(), strict=True):
                of_set -= ordered_product(estimate.influence.shifts.T, shift)
                if effects is not None:
                    of_set -= estimate.influence.level_sums.T @ effects
            yield scores

    def _refit(self, errors: _Errors, weights: Floats) -> tuple[Floats, Floats | None]:
        """The shift of the fit and the absorbed effects, for each replicate's errors."""
        shift = ordered_product(errors.shifts, weights)
        if not self.effects_vary:
            return shift, None
        squares = self.units.by_unit(errors.residuals**2)
        tolerances = _CONVERGED * ordered_product(squares[None], weights**2)[0]
        return shift, self._effects_of(errors.level_sums @ weights, tolerances)

    @cached_property
    def _effects_of(self) -> Callable[[Floats, Floats], Floats]:
        assert self.fit.factors is not None
        cells, one_row = self.fit.factors.cells()
        merged = self.fit.factors.in_rows(one_row)
        cell_weights = np.bincount(cells, self.fit.root_weights**2)
        return lambda sums, tolerances: merged.effects(sums, cell_weights, tolerances)

    def level_sums(self, values: Floats) -> SparseMatrix:
        """The products of some values with each absorbed level's dummy, within each unit."""
        assert self.fit.factors is not None
        terms, units = values * self.fit.root_weights, self.units
        return self.fit.factors.sums_by_unit(terms, units.units_of_rows(), units.n_units)

    def _from_residuals(self, loadings: Floats, residuals: Floats) -> Task:
        """For rows and many coefficients, it is quicker to form each replicate's residuals."""
        basis, (p, n) = self.basis, self.basis.shape
        squared_influence = (ordered_product(loadings, basis) * self.correction) ** 2
        by_row = np.ascontiguousarray(basis.T)

        def finish(span: range) -> Floats:
            errors = self.picks.values_of(span) * residuals
            shifts = ordered_product(errors, by_row)
            errors -= ordered_product(shifts, basis)
            errors *= errors
            variances = ordered_product(errors, squared_influence.T).T
            return np.stack([ordered_product(loadings, shifts.T), variances], axis=1)

        length = int(np.clip(8 * RANGE_CELLS // n, 8, _LONGEST_DENSE_RANGE))
        return Task(range, finish, n * (5 + (2 * p + len(loadings)) / 30), length, 8)


class SweptWildBootstrap(WildBootstrap):
    """The same for a `SweptFit`, whose levels are refitted as absorbed ones are."""

    def __init__(self, fit: QRFit, units: Draw, key: Key, weights: str) -> None:
        assert isinstance(fit, SweptFit)
        super().__init__(fit.within, units, key, weights, keeps_rows=True)
        self.whole, self.rows = fit, CellRows.of(fit, units)

    def _row_weights(self, loadings: Floats) -> Floats:
        return self.whole.row_weights(loadings)

    def observed_se(self, loadings: Floats) -> Floats:
        corrected = self.correction * self.rows.residuals
        return np.sqrt(SweptScores(self.rows, loadings).variances(corrected[:, None])[:, 0])

    def tasks(self, loadings: Floats, under_null: bool) -> Iterator[tuple[slice, Task]]:
        if under_null:
            yield from super().tasks(loadings, under_null)
            return
        for outputs in _slices(len(loadings), 2 * len(self.whole.coefficients)):
            yield outputs, self._from_sparse_scores(SweptScores(self.rows, loadings[outputs]))

    def _from_sparse_scores(self, scores: SweptScores) -> Task:
        correction = np.reshape(self.correction, (-1, 1))
        residuals = self.rows.residuals[:, None] * correction

        def finish(span: range) -> Floats:
            errors = self.picks.values_of(span).T.take(scores.unit_of_row, axis=0)
            errors *= residuals
            of_levels = scores.level_sums(errors)
            of_slopes = ordered_product(self.rows.basis, errors)
            changes = scores.on_levels @ of_levels + ordered_product(scores.on_slopes, of_slopes)
            variances = scores.variances(scores.less_fit(errors, of_levels, of_slopes) * correction)
            return np.stack([changes, variances], axis=1)

        return Task(range, finish, scores.cost, scores.longest)


def _slices(total: int, length: int) -> list[slice]:
    length = max(length, 1)
    return [slice(first, first + length) for first in range(0, total, length)]


def _all_pairs(lefts: Indices, rights: Indices) -> tuple[Indices, Indices]:
    """For each of k estimates, pair each of its m `lefts` with each of its m `rights`."""
    m = lefts.shape[1]
    return lefts.repeat(m), np.tile(rights, m).ravel()


def _powers_of_d(products: Floats) -> Floats:
    """Collect the products of m sets of errors (k, m, m, ...) by their power of d."""
    if products.shape[1] == 1:
        return products[:, 0]
    mixed = products[:, 0, 1] + products[:, 1, 0]
    return np.stack([products[:, 0, 0], mixed, products[:, 1, 1]], axis=1)
