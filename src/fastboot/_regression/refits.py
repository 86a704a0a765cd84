"""Least squares under counts: sums of cross products, and a small solve for each replicate."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.labels import is_nested_in
from fastboot._evaluators.passes import Pass, Plan
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned, tile_multiple
from fastboot._regression.fit import QRFit, ones_for_zeros, ordered_product
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, each_row_once
from fastboot._statistics.keyed import as_counts
from fastboot._statistics.reductions import Sum
from fastboot._typing import Array, Floats, Indices

# In the orthonormal basis a pivot is near 1. Below this, a replicate is refitted from its rows.
LEAST_PIVOT = 1e-5
# With more coefficients, and past this many cells, products are not kept for every row.
_FEW_COEFFICIENTS = 12
_MOST_PRODUCT_CELLS = 1 << 23


class Separation(NamedTuple):
    """How the coefficients run to infinity in a resample that separates."""

    directions: Floats  # (p, any number): those in which they can
    taken: Floats  # (p,): the one in which they did


class Refitted(NamedTuple):
    """The fits of a range of replicates. The dicts' keys are positions in that range."""

    coefficients: Floats  # (p, replicates), scaled as in `QRFit`
    undetermined: dict[int, Floats]  # the directions, (p, any number), that no drawn row fixes
    separated: dict[int, Separation]


class FactoredResiduals(NamedTuple):
    """The residuals of a range of refits are `factors(span) @ columns`, but for their sign."""

    factors: Callable[[range], Floats]  # gives shape (replicates, k)
    columns: Floats  # (k, n)


class _GroupTerms(NamedTuple):
    """The arguments of `_core.sums_by_key`, for sums within the absorbed groups."""

    keyed_rows: Array
    terms: Floats  # for each of those rows: the basis, the residual and then the weight
    n_groups: int


def group_means_vary(fit: QRFit, draw: Draw) -> bool:
    """Whether each resample has its own means of the absorbed groups."""
    units = draw.unit_of_row
    return fit.groups is not None and (units is None or not is_nested_in(fit.groups, units))


def gram_matrices(products: Floats, p: int) -> Floats:
    """Unpack the products of `LeastSquaresRefits.solve` to shape (replicates, p, p)."""
    gram = np.empty((products.shape[1], p, p))
    rows, columns = np.tril_indices(p)
    gram[:, rows, columns] = gram[:, columns, rows] = products[:-p].T
    return gram


class LeastSquaresRefits:
    """Refits a `QRFit` to any range of a draw's replicates.

    It regresses the fit's residuals on its basis, under the counts. The Gram matrix is then near
    the identity, so the normal equations are accurate.
    """

    def __init__(self, fit: QRFit, draw: Draw) -> None:
        self.fit, self.draw = fit, draw
        p, n = fit.basis.shape
        self._columns = [*fit.basis, fit.residuals]
        # The lower triangle of the Gram matrix, and then the residuals with each of the basis.
        self._pairs = [(a, b) for a in range(p + 1) for b in range(min(a + 1, p))]
        self._kernel = None
        self.cost = n * (20 + 0.1 * len(self._pairs)) + 2e4  # this and `longest` are as in `Task`
        if p <= _FEW_COEFFICIENTS or n * len(self._pairs) <= _MOST_PRODUCT_CELLS:
            sums = [Sum(0, self._columns[a], self._columns[b]) for a, b in self._pairs]
            self._kernel = Pass([Plan(sums, draw)])
            self.cost = self._kernel.cost + p**3
        self.longest = max(1, RANGE_CELLS // len(self._pairs))
        self._group_terms = None
        if fit.groups is not None and group_means_vary(fit, draw):
            keyed_rows, n_groups = _core.keyed_rows(fit.groups), int(fit.groups.max()) + 1
            terms = np.column_stack([*self._columns, fit.root_weights]) * fit.root_weights[:, None]
            self._group_terms = _GroupTerms(keyed_rows, terms[keyed_rows[:, 0]], n_groups)
            self.cost += (p + 2) * (0.2 * n + p * n_groups)
            self.longest = max(1, min(self.longest, 8 * RANGE_CELLS // max(n, (p + 2) * n_groups)))

    def task(self, finish: Callable[[Refitted], Floats]) -> Task:
        """A task that refits a range of replicates, and calls `finish` on the fits."""
        multiple = min(tile_multiple(self.cost), self.longest)
        return Task(self._refitted, finish, self.cost, self.longest, multiple)

    def _refitted(self, start: int, stop: int) -> Refitted:
        return self.solve(start, stop)[0]

    def solve(self, start: int, stop: int) -> tuple[Refitted, Floats]:
        """The fits of a range, and their cross products, which have shape (pairs, replicates)."""
        fit, draw, p = self.fit, self.draw, len(self.fit.coefficients)
        products = self._products(start, stop)
        if self._group_terms:
            products -= self._products_between_groups(self._group_terms, start, stop)
        least_pivot = LEAST_PIVOT * (draw.size or draw.n_rows) / draw.n_rows
        shifts = _core.solve(products[:-p], products[-p:], least_pivot)
        coefficients = fit.coefficients[:, None] + ordered_product(fit.r_inverse, shifts)
        # If the data has missing values, every replicate is NaN, and no refit would help.
        is_nearly_singular = np.isnan(coefficients[0]) & np.isfinite(fit.coefficients).all()
        undetermined = {}
        for r in np.flatnonzero(is_nearly_singular).tolist():
            stop_if_abandoned()
            counts = draw.row_counts(np.array([start + r]))[0]
            coefficients[:, r], undetermined[r] = fit.refit(counts)
        return Refitted(coefficients, undetermined, separated={}), products

    def _products(self, start: int, stop: int) -> Floats:
        """The sum of each pair's products under the counts, with shape (pairs, replicates)."""
        if self._kernel:
            reduced: Reduced = {}
            self._kernel(start, stop, reduced, each_row_once)
            return np.array(list(reduced.values()))
        rows, positions = self._rows_and_positions
        products = []
        for number in range(start, stop):
            counts = self.draw.row_counts(np.array([number]))[0]
            is_drawn = counts > 0
            weighted = rows[is_drawn] * np.sqrt(counts[is_drawn, None], dtype=float)
            products.append((weighted.T @ weighted).take(positions))
        return np.array(products).T

    @cached_property
    def _rows_and_positions(self) -> tuple[Floats, Indices]:
        """The columns with shape (n, p + 1), and each pair's position in their flat Gram matrix."""
        return np.column_stack(self._columns), np.array(self._pairs) @ [len(self._columns), 1]

    def _products_between_groups(self, terms: _GroupTerms, start: int, stop: int) -> Floats:
        """The part of `_products` that is due to each resample's own means of the groups."""
        counts = as_counts(self.draw.row_counts(np.arange(start, stop)))
        *sums, group_weights = _core.sums_by_key(counts, *terms)
        divisors = ones_for_zeros(group_weights)
        means = [column_sums / divisors for column_sums in sums]
        return np.array([np.einsum("rg,rg->r", sums[a], means[b]) for a, b in self._pairs])
