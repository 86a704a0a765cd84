"""Least squares on the data as given, in a basis in which resamples are easy to solve."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastboot._typing import Floats, Indices

_EPSILON = float(np.finfo(np.float64).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_DEPENDENT = 1e-11  # the share of a column that must be its own
_THROUGH = 1e-8  # how near 1 a leverage must be
_PILOT = 101
_MANY_LINES = 100  # a range then has so few replicates that a loop over them is the shorter


class Fit:
    """`columns` and `response` are the data about a middle value, in units that keep it below 1.

    `basis` has orthonormal lines, and `columns = triangle.T @ basis`. Coefficients that are called
    *inner* apply to `columns` and `response`.
    """

    def __init__(
        self,
        matrix: Floats,
        y: Floats,
        names: Sequence[str],
        intercept: bool,
        weights: Floats | None = None,
        groups: Indices | None = None,
    ) -> None:
        """Each row is multiplied by the root of its weight. `groups` have their means taken out."""
        p, n = matrix.shape
        self.groups = groups
        self.n_parameters = p + (0 if groups is None else int(groups.max()) + 1)
        if n <= self.n_parameters:
            raise ValueError(f"{self.n_parameters} coefficient(s) need more than {n} row(s).")
        self.roots = np.ones(n) if weights is None else np.sqrt(weights)
        step = n // _PILOT + 1
        self.centres = np.sort(matrix[:, ::step])[:, n // step // 2] * intercept
        self.centres[:intercept] = 0
        self.origin = float(np.sort(y[::step])[n // step // 2]) if intercept else 0.0
        self.columns, self.response = matrix - self.centres[:, None], y - self.origin
        if groups is not None:
            self.columns = within(matrix, groups, weights)
            self.response = within(y[None], groups, weights)[0]
        if weights is not None:
            self.columns, self.response = self.columns * self.roots, self.response * self.roots
        self.units = np.ldexp(1.0, np.frexp(np.abs(self.columns).max(axis=1))[1])
        self.columns /= self.units[:, None]
        self.unit = float(np.ldexp(1.0, np.frexp(np.abs(self.response).max())[1]))
        self.response /= self.unit
        pilot = matrix[:, ::step]
        with np.errstate(over="ignore"):
            single = (pilot == pilot.astype(np.float32)).all(axis=1) & (pilot % 1 != 0).any(axis=1)
        # The rounding error of a value in each column.
        self._grain = np.where(
            single,
            _SINGLE_EPSILON * np.abs(pilot).mean(axis=1),
            16 * _EPSILON * np.abs(self.centres),
        ) * (self.roots.mean() / self.units)
        self.basis, self.triangle = _orthonormalised(self.columns)
        if dependent := self._dependent(self.triangle, n):
            raise ValueError(
                f"The design is singular: {', '.join(dict.fromkeys(names[j] for j in dependent))} "
                f"{'are linearly dependent' if dependent[1:] else 'is constant'}"
                f"{'' if groups is None else ' within the absorbed groups'}. Drop one."
            )
        self.inverse: Floats = scipy.linalg.lapack.dtrtri(self.triangle)[0]
        projection = np.einsum("ij,j->i", self.basis, self.response)
        self.inner: Floats = self.inverse @ projection
        self.residuals: Floats = self.response - np.einsum("ij,i->j", self.basis, projection)
        self.intercept = intercept

    def _dependent(self, triangle: Floats, n: float) -> list[int]:
        """The first column that the earlier ones make up, after those that do so."""
        sizes = np.linalg.norm(triangle, axis=0)
        rounding = self._grain * np.sqrt(n)
        for j in np.flatnonzero(np.abs(np.diag(triangle)) <= _DEPENDENT * sizes + rounding):
            parts = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * sizes[:j]
            return [*np.flatnonzero(parts > 1e-6 * sizes[j] + rounding[j]).tolist(), int(j)]
        return []

    @cached_property
    def leverage(self) -> Floats:
        return np.einsum("ij,ij->j", self.basis, self.basis)

    def unweighted(self, matrix: Floats) -> Floats:
        """The lines to which the inner coefficients apply."""
        return (matrix - self.centres[:, None]) / self.units[:, None]

    def for_inner(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """`contrasts @ coefficients`, as weights on the inner coefficients and a constant."""
        ones = contrasts[:, 0] * self.intercept
        weights = (contrasts - ones[:, None] * self.centres) * (self.unit / self.units)
        return weights, ones * self.origin

    def refit(self, counts: Floats) -> tuple[Floats, Floats]:
        """The inner coefficients under counts, from scratch, and the directions left open.

        Along those it takes the shortest slopes, as scikit-learn does.
        """
        rows, p = np.flatnonzero(counts), len(self.columns)
        both = np.vstack([self.columns[:, rows], self.response[rows]])
        if self.groups is not None:
            roots = self.roots[rows] + (self.roots[rows] == 0)
            both = within(both / roots, self.groups[rows], counts[rows] * self.roots[rows] ** 2)
            both *= self.roots[rows]
        both *= np.sqrt(counts[rows], dtype=np.float64)
        reduced: Any = np.linalg.qr(np.pad(both.T, ((0, p + 1), (0, 0))), mode="r")
        triangle, right = reduced[:p, :p], reduced[:p, p]
        if not self._dependent(triangle, counts.sum(dtype=np.float64)):
            inner = scipy.linalg.solve_triangular(triangle, right, check_finite=False)
            return inner, np.empty((p, 0))
        sizes = np.linalg.norm(triangle, axis=0)
        sizes[sizes == 0] = 1
        left, values, lines = np.linalg.svd(triangle / sizes)
        rank = min(np.count_nonzero(values > 100 * _DEPENDENT * values[0]), p - 1)
        inner = lines[:rank].T @ (right @ left[:, :rank] / values[:rank]) / sizes
        open_ = np.where(np.abs(lines[rank:]) > 1e-9, lines[rank:], 0).T / sizes[:, None]
        cost = self.units.min() / self.units * (np.arange(p) >= self.intercept)
        return inner - open_ @ np.linalg.lstsq(open_ * cost[:, None], inner * cost)[0], open_

    def blind_share(self, loadings: Floats, unit_of_row: Indices | None, left_out: bool) -> Floats:
        """How much of each estimate's variance comes from units that the fit passes through.

        Such a unit has no residual to resample. If units are also `left_out`, that shows its
        error, unless the design is singular without it. `loadings` have length 1.
        """
        units = np.arange(len(self.leverage)) if unit_of_row is None else unit_of_row
        share = np.zeros(len(loadings))
        for unit in np.flatnonzero(np.bincount(units, self.leverage) > 1 - _THROUGH):
            part = self.basis[:, units == unit]
            values, lines = np.linalg.eigh(part @ part.T)
            through = lines[:, values > 1 - _THROUGH]
            if through.size and (not left_out or self.refit(1.0 * (units != unit))[1].size):
                share += ((loadings @ through) ** 2).sum(axis=1)
        return share


def within(lines: Floats, groups: Indices, weights: Floats | None) -> Floats:
    """Each line less its mean in each group: exactly 0 if that is all that there is to it."""
    weights = np.ones(len(groups)) if weights is None else weights
    sizes, firsts = np.bincount(groups, weights), np.empty(groups.max() + 1, dtype=np.intp)
    firsts[groups] = np.arange(len(groups))
    left = lines - lines[:, firsts[groups]]
    left[np.abs(left) <= 8 * _EPSILON * np.abs(lines)] = 0
    for line in left:
        line -= (np.bincount(groups, weights * line) / (sizes + (sizes == 0)))[groups]
    return left


def _orthonormalised(columns: Floats) -> tuple[Floats, Floats]:
    """Gram and Schmidt's process, twice over, which is as accurate as LAPACK's QR.

    That would wake threads which then spin on the cores that the kernel needs.
    """
    basis, triangle = columns.copy(), np.zeros((len(columns), len(columns)))
    for j, line in enumerate(basis):
        for _ in range(2 * (j > 0)):
            parts = np.einsum("ij,j->i", basis[:j], line)
            line -= np.einsum("ij,i->j", basis[:j], parts)
            triangle[:j, j] += parts
        triangle[j, j] = np.sqrt(np.einsum("i,i", line, line))
        line /= triangle[j, j] or 1
    return basis, triangle


def combined(weights: Floats, lines: Floats) -> Floats:
    """`weights @ lines`, added in one order however many replicates the lines hold."""
    if len(lines) > _MANY_LINES:
        return np.column_stack([np.einsum("ij,j->i", weights, each) for each in lines.T.copy()])
    return sum((w[:, None] * line for w, line in zip(weights.T, lines, strict=True)), np.zeros(1))
