"""A least-squares fit under counts: sums of cross products, and a small solve for each."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.arrays import is_missing, is_real
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Studentized
from fastboot._evaluators.passes import Pass, Plan
from fastboot._inference.methods import METHODS
from fastboot._models.few_rows import bias_reduced_errors
from fastboot._models.fit import Fit, combined
from fastboot._models.perturbed import perturbed, under_null
from fastboot._models.predictors import Predictors
from fastboot._models.sandwich import Sandwich
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned, whole_tiles
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import Linear
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._statistics.expression import Reduced, each_row_once
from fastboot._statistics.reductions import Sum
from fastboot._typing import Array, Floats, Key, Mask
from fastboot._warn import warn

# In the orthonormal basis a pivot is near 1. Below this, a replicate is refitted from its rows.
_LEAST_PIVOT = 1e-5
_BLIND = 0.05  # the share of a variance that may go unseen
_PERTURBED_CELLS = 1 << 23  # bounds how many estimates take one pass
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
    """The fits of a range: `products` is (pairs, replicates), and `inner` (p, replicates)."""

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
            self.kernel = Pass([Plan(sums, draw)])
            self.cost = self.kernel.cost + p**3
        self.longest = max(1, RANGE_CELLS // len(self.pairs))

    def _products(self, start: int, stop: int) -> Floats:
        """The packed Gram matrix of the basis, and then its products with the residuals."""
        if self.kernel:
            reduced: Reduced = {}
            self.kernel(start, stop, reduced, each_row_once)
            return np.array(list(reduced.values()))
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

    has_rows = False

    def __init__(
        self, data: Data, predictors: Predictors, contrasts: Floats, names: Sequence[str] = ()
    ) -> None:
        """`contrasts` has a row for each output, and a column for each coefficient."""
        self.names = names
        self.data, self.predictors, self.contrasts = data, predictors, contrasts
        self.fit = fit_of(data, predictors)
        self.weights, self.constants = self.fit.for_inner(contrasts)
        # Each estimate is its size times its loadings on the basis, whose squares are then safe.
        loadings = self.weights @ self.fit.inverse
        self.sizes_of_errors = np.hypot.reduce(np.abs(loadings), axis=1)
        self.loadings = (
            loadings / np.where(self.sizes_of_errors > 0, self.sizes_of_errors, 1)[:, None]
        )

    def on(self, data: Data) -> "Coefficients":
        return Coefficients(data, self.predictors, self.contrasts)

    def in_slices(self) -> Iterator[tuple[slice, "Coefficients"]]:
        step = max(len(self.fit.inner), _JACKKNIFE_CELLS // len(self.fit.residuals))
        for where in (slice(i, i + step) for i in range(0, len(self.contrasts), step)):
            part = copy.copy(self)
            for name in ("contrasts", "weights", "constants", "sizes_of_errors", "loadings"):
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
        return task._replace(longest=min(task.longest, max(1, RANGE_CELLS // len(self.weights))))

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        fit = self.fit
        if draw.strata or draw.size is None or not fit.leverage.max() < 1 - _LEAST_PIVOT:
            deletions = draw.deletions(key)
            return self.replicates([draw.leaving_out(deletions)]), deletions

        def downdated(rows: slice) -> Floats:
            moved = fit.basis[:, rows] * (fit.residuals[rows] / (1 - fit.leverage[rows]))
            return self.estimate[:, None] - self.sizes_of_errors[:, None] * combined(
                self.loadings, moved
            )

        longest = max(1, RANGE_CELLS // len(self.weights))
        return Task(slice, downdated, self.loadings.size, longest), draw.deletions(None)

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """By each resample's own sandwich estimate."""
        refits = Refits(self.fit, draws[0])
        sandwich = Sandwich(self.fit, draws[0], self.loadings)

        def finish(span: range) -> Floats:
            solved = refits(span.start, span.stop)
            errors = np.sqrt(
                sandwich.variances(span, solved.products, solved.inner, [*solved.singular])
            )
            return np.stack([self._of(solved), self.sizes_of_errors[:, None] * errors])

        cost = refits.cost + sandwich.cost
        task = Task(range, finish, cost, min(refits.longest, sandwich.longest), whole_tiles(cost))
        return Studentized(task, self.sizes_of_errors * np.sqrt(sandwich.observed()))

    def perturbed(self, source: Perturbed, key: Key) -> Iterator[tuple[slice, Studentized]]:
        fit, estimate = self.fit, self.estimate[:, None]
        step = max(
            1, _PERTURBED_CELLS // (len(fit.basis) * source.units.n_units + len(fit.residuals))
        )
        for part in (slice(i, i + step) for i in range(0, len(estimate), step)):
            sizes = self.sizes_of_errors[part]
            task, error = perturbed(
                source, self._linear(self.loadings[part]), key, sizes, estimate[part]
            )
            yield part, Studentized(task, error * sizes)

    def under_null(self, source: Perturbed, key: Key, errors: Floats) -> Iterator[Task]:
        for loading, error, size in zip(self.loadings, errors, self.sizes_of_errors, strict=True):
            yield under_null(source, self._linear(loading[None]), key, error / (size or 1))

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Fitted values can be very many, and inverting a test for each would take too long."""
        design = super().design(scheme, key, extreme)
        methods = design.rules.methods
        if not self.names and METHODS[methods[0]].needs_null:
            methods = (*methods[1:], methods[0])
        return design._replace(rules=replace(design.rules, methods=methods, form="linear"))

    def least_errors(self, design: Design) -> Floats | None:
        scheme = design.rules.scheme
        if scheme.pools_residuals or scheme.in_order or not design.draws:
            return None
        found = bias_reduced_errors(self.fit, self.loadings, design.draws[0])
        return None if found is None else found * self.sizes_of_errors[:, None] ** [1, 0]

    def _linear(self, loadings: Floats) -> Linear:
        return Linear(self.fit.basis, loadings, self.fit.leverage, self.fit.residuals)

    def unseen_errors(self, design: Design) -> Mask | None:
        scheme, units = design.rules.scheme, design.draws[0].unit_of_row if design.draws else None
        if scheme.pools_residuals:
            return None
        left_out = design.source.draws_rows and not scheme.weighted
        blind = self.fit.blind_share(self.loadings, units, left_out) > _BLIND
        if not blind.any():
            return None
        names = [self.names[i] if self.names else f"row[{i}]" for i in np.flatnonzero(blind)[:10]]
        warn(
            f"The fit passes through a single {'row' if units is None else 'cluster'}, so "
            f"resampling cannot show the error of {', '.join(names)}, which is NaN."
        )
        return blind
