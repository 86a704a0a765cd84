"""A least-squares fit under counts: sums of cross products, and a small solve for each."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.arrays import is_missing, is_real
from fastboot._data.predictors import Predictors
from fastboot._data.samples import Data
from fastboot._engine.evaluator import Evaluator, Studentized
from fastboot._engine.plan import KernelPass, Plan
from fastboot._engine.task import RANGE_CELLS, Task, stop_if_abandoned, whole_tiles
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Sum
from fastboot._statistics.linear import Fit, combined
from fastboot._typing import Array, Floats, Key

# In the orthonormal basis a pivot is near 1. Below this, a replicate is refitted from its rows.
_LEAST_PIVOT = 1e-5
_JACKKNIFE_CELLS = 1 << 19
# With more coefficients, and past this many cells, products are not kept for every row.
_NARROW = 12
_PRODUCT_CELLS = 1 << 23


def fit_of(data: Data, predictors: Predictors) -> Fit:
    table, response = data.variables
    y = response.values
    if not is_real(y):
        raise ValueError(f"Least squares needs `y` to hold numbers, but it holds {_odd_cell(y)}.")
    if np.isinf(y).any():
        raise ValueError("Least squares needs `y` to hold finite numbers.")
    return Fit(
        predictors.matrix(table), y.astype(np.float64), predictors.names, predictors.intercept
    )


def _odd_cell(values: Array) -> str:
    """What keeps a column from being numbers."""
    if values.dtype.kind not in "OU":
        return str(values.dtype)
    for cell in values[~is_missing(values)].tolist():
        try:
            float(cell)
        except (TypeError, ValueError):
            return f"text or other objects, such as {cell!r:.40}"
    return "them as text"


class Solved(NamedTuple):
    products: Floats
    inner: Floats
    singular: dict[int, Floats]  # for such replicates of the range, the directions left open


class Refits:
    """The inner coefficients of a fit, for a range of a draw's replicates."""

    def __init__(self, fit: Fit, draw: Draw) -> None:
        self.fit, self.draw = fit, draw
        p, n = fit.basis.shape
        self.lines = [*fit.basis, fit.residuals]
        self.pairs = [(a, b) for a in range(p + 1) for b in range(min(a + 1, p))]
        self.kernel = None
        self.cost = n * (20 + 0.1 * len(self.pairs)) + 2e4
        if p <= _NARROW or n * len(self.pairs) <= _PRODUCT_CELLS:
            sums = [Sum(0, self.lines[a], self.lines[b]) for a, b in self.pairs]
            self.kernel = KernelPass([Plan(sums, draw)])
            self.cost = self.kernel.cost + p**3
        self.longest = max(1, RANGE_CELLS // len(self.pairs))

    def _products(self, start: int, stop: int) -> Floats:
        """The packed Gram matrix of the basis, and then its products with the residuals."""
        if self.kernel:
            return np.array(list(self.kernel(start, stop).values()))
        lines, places = np.array(self.lines), tuple(np.transpose(self.pairs))
        counts = (self.draw.row_counts(np.array([number]))[0] for number in range(start, stop))
        weighted = (lines[:, each > 0] * np.sqrt(each[each > 0], dtype=float) for each in counts)
        return np.stack([(each @ each.T)[places] for each in weighted], axis=-1)

    def __call__(self, start: int, stop: int) -> Solved:
        fit, draw = self.fit, self.draw
        p, products = len(fit.inner), self._products(start, stop)
        least = _LEAST_PIVOT * (draw.size or draw.n_rows) / draw.n_rows
        shifts = _core.solve(products[:-p], products[-p:], least)
        inner, singular = fit.inner[:, None] + combined(fit.inverse, shifts), {}
        for r in (
            np.flatnonzero(np.isnan(inner[0])).tolist() if np.isfinite(fit.inner).all() else ()
        ):
            stop_if_abandoned()
            inner[:, r], singular[r] = fit.refit(draw.row_counts(np.array([start + r]))[0])
        return Solved(products, inner, singular)

    def task(self, finish: Callable[[Solved], Floats]) -> Task:
        return Task(self, finish, self.cost, self.longest, whole_tiles(self.cost))


class Coefficients(Evaluator):
    """Linear combinations of the coefficients: themselves, or the fitted values of new rows."""

    engine = "native"

    def __init__(self, data: Data, predictors: Predictors, contrasts: Floats) -> None:
        self.data, self.predictors, self.contrasts = data, predictors, contrasts
        self.fit = fit_of(data, predictors)
        self.weights, self.constants = self.fit.for_inner(contrasts)
        # Each estimate is its size times its loadings on the basis, whose squares are then safe.
        loadings = self.weights @ self.fit.inverse
        self.sizes = np.hypot.reduce(np.abs(loadings), axis=1)
        self.loadings = loadings / np.where(self.sizes > 0, self.sizes, 1)[:, None]

    def on(self, data: Data) -> "Coefficients":
        return Coefficients(data, self.predictors, self.contrasts)

    def in_slices(self) -> Iterator[tuple[slice, "Coefficients"]]:
        step = max(len(self.fit.inner), _JACKKNIFE_CELLS // len(self.fit.residuals))
        for where in (slice(i, i + step) for i in range(0, len(self.contrasts), step)):
            part = copy.copy(self)
            for name in ("contrasts", "weights", "constants", "sizes", "loadings"):
                setattr(part, name, getattr(self, name)[where])
            yield where, part

    def _of(self, solved: Solved) -> Floats:
        """In a singular resample, only the estimates that it leaves open are undefined."""
        values = combined(self.weights, solved.inner) + self.constants[:, None]
        for r, directions in solved.singular.items():
            moved = np.abs(self.weights @ directions) > 1e-7 * np.abs(self.weights) @ np.abs(
                directions
            )
            values[moved.any(axis=1), r] = np.nan
        return values

    @property
    def estimate(self) -> Floats:
        return combined(self.weights, self.fit.inner[:, None])[:, 0] + self.constants

    def replicates(self, draws: Sequence[Draw]) -> Task:
        task = Refits(self.fit, draws[0]).task(self._of)
        return replace(task, longest=min(task.longest, max(1, RANGE_CELLS // len(self.weights))))

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        fit = self.fit
        if draw.strata or draw.size is None or not fit.leverage.max() < 1 - _LEAST_PIVOT:
            deletions = draw.deletions(key)
            return self.replicates([draw.leaving_out(deletions)]), deletions

        def downdated(rows: slice) -> Floats:
            moved = fit.basis[:, rows] * (fit.residuals[rows] / (1 - fit.leverage[rows]))
            return self.estimate[:, None] - self.sizes[:, None] * combined(self.loadings, moved)

        longest = max(1, RANGE_CELLS // len(self.weights))
        return Task(slice, downdated, self.loadings.size, longest), draw.deletions(None)

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """By each resample's own sandwich estimate."""
        fit, (draw,) = self.fit, draws
        refits, p = Refits(fit, draw), len(fit.inner)
        own = draw.by_unit(fit.basis * fit.residuals)
        grams = None
        if draw.unit_of_row is not None:
            grams = np.array([draw.by_unit(fit.basis * line) for line in fit.basis])
        basis = draw.by_unit(fit.basis)

        def finish(span: range) -> Floats:
            products, inner, _ = solved = refits(span.start, span.stop)
            shifts = combined(fit.triangle, inner - fit.inner[:, None])
            gram = np.empty((len(span), p, p))
            below, beside = np.tril_indices(p)
            gram[:, below, beside] = gram[:, beside, below] = products[:-p].T
            gram[np.isnan(inner[0])] = np.eye(p)  # the data has missing values
            if grams is None:
                scores = own - basis * combined(shifts.T, basis)[:, None]
            else:
                scores = own - combined(shifts.T, grams.reshape(p, -1)).reshape(len(span), p, -1)
            pulls = self.loadings @ np.linalg.pinv(gram, 1e-13, hermitian=True)
            effects = ((pulls[:, i, None] @ scores)[:, 0] for i in range(len(self.loadings)))
            variances = [draw.spread(each, np.array(span)) for each in effects]
            return np.stack([self._of(solved), self.sizes[:, None] * np.sqrt(variances)])

        cells = draw.n_units * max(p, len(self.weights))
        task = Task(range, finish, refits.cost + 20.0 * cells, max(1, RANGE_CELLS // cells))
        observed = [draw.spread(loading @ own, None) for loading in self.loadings]
        return Studentized(task, self.sizes * np.sqrt(observed))
