"""A least-squares fit under counts: sums of cross products, and a small solve for each."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.labels import lies_within
from fastboot._evaluators.passes import Pass, Plan
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned, whole_tiles
from fastboot._regression.fit import Fit, combined
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Reduced, each_row_once
from fastboot._statistics.keyed import as_counts
from fastboot._statistics.reductions import Sum
from fastboot._typing import Floats, Indices

# In the orthonormal basis a pivot is near 1. Below this, a replicate is refitted from its rows.
LEAST_PIVOT = 1e-5
# With more coefficients, and past this many cells, products are not kept for every row.
_NARROW = 12
_PRODUCT_CELLS = 1 << 23


class Solved(NamedTuple):
    """The fits of a range: `products` is (pairs, replicates), and `inner` (p, replicates)."""

    products: Floats
    inner: Floats
    singular: dict[int, Floats]  # for such replicates of the range, the directions left open
    # For those that separate: the directions in which they can, and the one that they took.
    infinite: dict[int, tuple[Floats, Floats]]


Finish = Callable[[Solved], Floats]


def means_vary(fit: Fit, draw: Draw) -> bool:
    """Whether each resample has its own means of the absorbed groups."""
    units = draw.unit_of_row
    return fit.groups is not None and (units is None or not lies_within(fit.groups, units))


def gram_matrices(products: Floats, p: int) -> Floats:
    """Of shape (replicates, p, p), from `Solved.products`."""
    gram, (below, beside) = np.empty((products.shape[1], p, p)), np.tril_indices(p)
    gram[:, below, beside] = gram[:, beside, below] = products[:-p].T
    return gram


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
        self.by_group = None
        if fit.groups is not None and means_vary(fit, draw):
            keyed, n_groups = _core.keyed_rows(fit.groups), int(fit.groups.max()) + 1
            terms = np.column_stack([*self.lines, fit.roots]) * fit.roots[:, None]
            self.by_group = keyed, terms[keyed[:, 0]], n_groups
            self.cost += (p + 2) * (0.2 * n + p * n_groups)
            self.longest = max(1, min(self.longest, 8 * RANGE_CELLS // max(n, (p + 2) * n_groups)))

    def _between_groups(self, start: int, stop: int) -> Floats:
        """The part of the products that the resample's own means of the groups make up."""
        assert self.by_group is not None
        counts = as_counts(self.draw.row_counts(np.arange(start, stop)))
        *sums, sizes = _core.sums_by_key(counts, *self.by_group)
        means = [each / (sizes + (sizes == 0)) for each in sums]
        return np.array([np.einsum("rg,rg->r", sums[a], means[b]) for a, b in self.pairs])

    @cached_property
    def _dense(self) -> tuple[Floats, Indices]:
        """The lines side by side, and the place of each pair in their square of products."""
        return np.column_stack(self.lines), np.array(self.pairs) @ [len(self.lines), 1]

    def _products(self, start: int, stop: int) -> Floats:
        """The packed Gram matrix of the basis, and then its products with the residuals."""
        if self.kernel:
            reduced: Reduced = {}
            self.kernel(start, stop, reduced, each_row_once)
            return np.array(list(reduced.values()))
        rows, places = self._dense
        counts = (self.draw.row_counts(np.array([number]))[0] for number in range(start, stop))
        weighted = (rows[e > 0] * np.sqrt(e[e > 0, None], dtype=float) for e in counts)
        return np.array([(each.T @ each).take(places) for each in weighted]).T

    def __call__(self, start: int, stop: int) -> Solved:
        fit, draw = self.fit, self.draw
        p, products = len(fit.inner), self._products(start, stop)
        if self.by_group:
            products -= self._between_groups(start, stop)
        least = LEAST_PIVOT * (draw.size or draw.n_rows) / draw.n_rows
        shifts = _core.solve(products[:-p], products[-p:], least)
        inner, singular = fit.inner[:, None] + combined(fit.inverse, shifts), {}
        for r in np.flatnonzero(np.isnan(inner[0]) & np.isfinite(fit.inner).all()).tolist():
            stop_if_abandoned()
            inner[:, r], singular[r] = fit.refit(draw.row_counts(np.array([start + r]))[0])
        return Solved(products, inner, singular, {})

    def task(self, finish: Finish) -> Task:
        return Task(
            self, finish, self.cost, self.longest, min(whole_tiles(self.cost), self.longest)
        )
