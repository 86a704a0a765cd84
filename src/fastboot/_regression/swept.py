"""Least squares with a large factor among its predictors, whose levels get no columns.

The factor is *swept out*: the other predictors are fitted within its levels, and its effects then
follow from the levels' means.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._core import ordered_product
from fastboot._parallel.task import RANGE_CELLS, Task
from fastboot._regression.fit import QRFit, ones_for_zeros
from fastboot._regression.predictors import Predictors
from fastboot._regression.refits import LeastSquaresRefits, Refitted
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats, Indices

_PILOT_ROWS = 64  # enough for a rough median, or to show that most columns are no dummies
_FAR = 1e8  # times the usual distance from the median
_ROUNDING = 8 * np.finfo(np.float64).eps


class LargeFactor(NamedTuple):
    """A factor among the predictors. With an intercept, level 0 is the one that has no dummy."""

    terms: range  # the predictors' terms that hold it: one factor, or a run of its dummies
    codes: Indices  # each row's level

    @classmethod
    def find(
        cls, predictors: Predictors, coded: Floats, weights: Floats | None, most_dummies: int
    ) -> "LargeFactor | None":
        """The factor with the most levels, if it has over `most_dummies` and can be swept out.

        `coded` has the shape (terms, n). A run of dummies counts too, as a formula makes them.
        """
        if len(predictors.names) <= most_dummies:
            return None
        largest, runs = None, _runs_of_dummies(predictors, coded, most_dummies)
        for factor in [*_declared_factors(predictors, coded), *runs]:
            n_dummies = sum(len(predictors.terms[i].names) for i in factor.terms)
            if n_dummies <= most_dummies or factor.codes.min() < 0:
                continue
            totals = np.bincount(factor.codes, weights, n_dummies + predictors.intercept)
            if totals.all():  # else the design is singular, and the dummies will show where
                largest, most_dummies = factor, n_dummies
        return None if largest is None or any(map(_has_far_outlier, coded)) else largest


def _has_far_outlier(column: Floats) -> bool:
    """Whether one value would round the others of its level away, once their mean is taken out.

    Resamples that lack it need those digits, which dummies keep.
    """
    distances = np.abs(column - _rough_median(column))
    others = distances[distances > 0]
    return bool(len(others) and others.max() > _FAR * _rough_median(others))


def _rough_median(values: Floats) -> float:
    pilot = np.sort(values[:: len(values) // _PILOT_ROWS + 1])
    return float(pilot[(len(pilot) - 1) // 2])


def _declared_factors(predictors: Predictors, coded: Floats) -> list[LargeFactor]:
    """Without an intercept, a row that has no dummy gets the level -1, as does a missing one."""
    factors = []
    for i, term in enumerate(predictors.terms):
        if term.levels is not None:
            codes = np.nan_to_num(coded[i] - term.first + predictors.intercept, nan=-1)
            factors.append(LargeFactor(range(i, i + 1), codes.astype(np.intp)))
    return factors


def _runs_of_dummies(predictors: Predictors, coded: Floats, short: int) -> list[LargeFactor]:
    """The runs of adjacent columns of 0 and 1 in which no row has a second 1.

    Runs of at most `short` columns may be omitted.
    """
    runs: list[LargeFactor] = []
    no_dummy = 0 if predictors.intercept else -1
    pilot = coded[:, :_PILOT_ROWS]
    for i in np.flatnonzero(((pilot == 0) | (pilot == 1)).all(axis=1)).tolist():
        rows = np.flatnonzero(coded[i])
        if predictors.terms[i].levels is not None or not np.all(coded[i, rows] == 1):
            continue
        if runs and runs[-1].terms.stop == i and np.all(runs[-1].codes[rows] == no_dummy):
            terms, codes = runs.pop()
        else:
            if runs and len(runs[-1].terms) <= short:
                runs.pop()
            terms, codes = range(i, i), np.full(coded.shape[1], no_dummy)
        codes[rows] = no_dummy + len(terms) + 1
        runs.append(LargeFactor(range(terms.start, i + 1), codes))
    return runs


class SweptFit(QRFit):
    """A `QRFit` whose first columns indicate the levels, and whose others are centred in those.

    So its coefficients are the mean of the response in each level, and then the slopes, and
    `scaled_contrasts` turns them into the user's. `basis` and `columns` are as large as the
    dummies, and are built only if they are read.

    Attributes
    ----------
    within : QRFit
        The fit of the other predictors, with the factor absorbed.
    """

    def __init__(
        self,
        predictors: Predictors,
        coded: Floats,
        factor: LargeFactor,
        y: Floats,
        weights: Floats | None,
    ) -> None:
        terms, names, self.levels = predictors.terms, predictors.names, factor.codes
        starts = np.cumsum([predictors.intercept, *(len(term.names) for term in terms)])
        self._dummies = slice(starts[factor.terms.start], starts[factor.terms.stop])
        self._slopes = np.r_[starts[0] : self._dummies.start, self._dummies.stop : len(names)]
        self._has_reference = predictors.intercept
        others = [i for i in range(len(terms)) if i not in factor.terms]
        blocks = [terms[i].design_columns(coded[i]) for i in others]
        matrix = np.concatenate([np.empty((0, len(y))), *blocks])
        self.within = within = QRFit(
            matrix,
            y,
            [names[j] for j in self._slopes],
            has_intercept=False,
            weights=weights,
            groups=self.levels,
            groups_name=f"the levels of {_name_of(predictors, factor)}",
        )
        self.has_intercept, self.groups, self.factors = False, None, None
        self.n_parameters, self.n_dummies = within.n_parameters, int(self.levels.max()) + 1
        self.root_weights, self.residuals = within.root_weights, within.residuals
        self.response_scale, self.leverage = within.response_scale, within.full_leverage

        # The levels' means are measured from a centre, so that a large offset costs no digits.
        totals = np.bincount(self.levels, self.root_weights**2)

        def level_means(column: Floats) -> Floats:
            return np.bincount(self.levels, column * self.root_weights**2) / totals

        self.response_centre = _rough_median(y)
        self._centres = np.array([_rough_median(column) for column in matrix])
        centred = (y - self.response_centre) / self.response_scale
        self.response = centred * self.root_weights
        means = [level_means(column) for column in matrix - self._centres[:, None]]
        self._column_means = np.reshape(means, (-1, len(totals)))
        self.coefficients = np.r_[level_means(centred), within.coefficients]
        self.r_factor = _block_diagonal(totals**0.5, within.r_factor)
        self.r_inverse = _block_diagonal(totals**-0.5, within.r_inverse)
        self.column_scales = np.r_[np.ones(len(totals)), within.column_scales]
        self.rounding_errors = np.r_[np.zeros(len(totals)), within.rounding_errors]

    @cached_property
    def basis(self) -> Floats:  # type: ignore[override]
        return self._with_dummies(self.within.level_basis, self.within.basis)

    @cached_property
    def columns(self) -> Floats:  # type: ignore[override]
        return self._with_dummies(self.root_weights, self.within.columns)

    def _with_dummies(self, entries: Floats, others: Floats) -> Floats:
        matrix = np.zeros((len(self.coefficients), len(entries)))
        matrix[self.levels, np.arange(len(entries))] = entries
        matrix[self.n_dummies :] = others
        return matrix

    def scaled_contrasts(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """A level's effect is its mean response, less the slopes times its mean predictors."""
        on_levels = contrasts[:, self._dummies]
        total = on_levels.sum(axis=1)
        if self._has_reference:  # its effect is the intercept, from which the others are measured
            on_reference, total = contrasts[:, 0] - total, contrasts[:, 0]
            on_reference[np.abs(on_reference) <= _ROUNDING * np.abs(on_levels).sum(axis=1)] = 0
            on_levels = np.column_stack([on_reference, on_levels])
        on_slopes = contrasts[:, self._slopes] - total[:, None] * self._centres
        on_slopes -= ordered_product(on_levels, self._column_means.T)
        scaled = np.hstack([on_levels, on_slopes]) * (self.response_scale / self.column_scales)
        return scaled, total * self.response_centre

    def row_weights(self, loadings: Floats, rows: slice = slice(None)) -> Floats:
        on_levels, on_slopes = np.split(loadings, [self.n_dummies], axis=1)
        weights = on_levels.take(self.levels[rows], axis=1)
        weights *= self.within.level_basis[rows]
        weights += self.within.row_weights(on_slopes, rows)
        return weights

    def fitted_values(self, coefficients: Floats) -> Floats:
        means, slopes = np.split(coefficients, [self.n_dummies], axis=1)
        return self.within.fitted_values(slopes) + means.take(self.levels, axis=1)

    def shortest_coefficients(self, refitted: Refitted) -> Floats:
        """Give undetermined coefficients the least norm, as `QRFit.refit` does with dummies."""
        assert refitted.absent is not None
        coefficients = refitted.coefficients.copy()
        is_open = np.asarray(refitted.absent.any(axis=0))
        is_open[list(refitted.undetermined)] = True
        for r in np.flatnonzero(is_open).tolist():
            to_slopes, constants = self._penalised
            absent = np.flatnonzero(refitted.absent[:, r])
            directions = refitted.undetermined.get(r, np.empty((len(coefficients), 0)))
            changes = np.hstack([to_slopes[:, absent], to_slopes @ directions])
            excess = np.linalg.lstsq(changes, to_slopes @ coefficients[:, r] + constants)[0]
            coefficients[absent, r] -= excess[: len(absent)]
            coefficients[:, r] -= directions @ excess[len(absent) :]
        return coefficients

    @cached_property
    def _penalised(self) -> tuple[Floats, Floats]:
        """The `scaled_contrasts` of all the user's coefficients but the intercept."""
        return self.scaled_contrasts(np.eye(len(self.coefficients))[int(self._has_reference) :])


def _name_of(predictors: Predictors, factor: LargeFactor) -> str:
    first, last = (predictors.terms[factor.terms[i]].name for i in (0, -1))
    return first if len(factor.terms) == 1 else f"the dummies {first} to {last}"


def _block_diagonal(diagonal: Array, block: Floats) -> Floats:
    matrix = np.diag(np.r_[diagonal, np.zeros(len(block))])
    matrix[len(diagonal) :, len(diagonal) :] = block
    return matrix


class SweptRefits:
    """Refits a `SweptFit` to any range of a draw's replicates."""

    def __init__(self, fit: SweptFit, draw: Draw) -> None:
        self.fit = fit
        self.within = LeastSquaresRefits(fit.within, draw, sums_levels=True)

    def task(self, finish: Callable[[Refitted], Floats]) -> Task:
        """A task that refits a range of replicates, and calls `finish` on the fits."""
        n_levels, task = self.fit.n_dummies, self.within.task(finish)
        longest = max(1, min(task.longest, 8 * RANGE_CELLS // (n_levels * self.within.width)))
        cost = task.cost + n_levels * (self.within.width + n_levels / 40)
        return Task(self.solve, finish, cost, longest, min(task.multiple, longest))

    def solve(self, start: int, stop: int) -> Refitted:
        return self.solve_in_parts(start, stop)[0]

    def solve_in_parts(self, start: int, stop: int) -> tuple[Refitted, Refitted, Floats]:
        """The fits of a range, and what `LeastSquaresRefits.solve` gave for their slopes.

        A level's mean moves by the mean of its drawn rows' residuals from the new slopes.
        """
        fit, within = self.fit, self.fit.within
        q, n_levels = len(within.coefficients), fit.n_dummies
        level_sums = np.empty((stop - start, n_levels, self.within.width))
        of_slopes, products = self.within.solve(start, stop, level_sums)
        slopes, undetermined = of_slopes.coefficients, {}
        shifts = ordered_product(within.r_factor, slopes - within.coefficients[:, None])
        residual_sums, totals = level_sums[..., q].copy(), level_sums[..., q + 1]
        for j in range(q):
            residual_sums -= level_sums[..., j] * shifts[j, :, None]
        divisors = ones_for_zeros(totals)
        means = fit.coefficients[:n_levels] + residual_sums / divisors
        for r, directions in of_slopes.undetermined.items():
            of_means = level_sums[r, :, :q] @ within.r_factor @ directions / divisors[r, :, None]
            undetermined[r] = np.vstack([-of_means, directions])
        absent = np.pad(totals.T == 0, ((0, q), (0, 0)))
        return Refitted(np.vstack([means.T, slopes]), undetermined, {}, absent), of_slopes, products
