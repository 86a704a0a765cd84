"""Least squares on the data as given, in a basis in which resamples are easy to solve."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from fastboot._typing import Floats

_EPSILON = float(np.finfo(np.float64).eps)
_DEPENDENT = 1e-11  # the share of a column that must be its own
_PILOT = 101


class Fit:
    """`columns` are the predictors about a middle value, each near 1 at most.

    `basis` has orthonormal lines, and `columns = triangle.T @ basis`. Coefficients that are called
    *inner* apply to `columns` and `response`.
    """

    def __init__(self, matrix: Floats, y: Floats, names: Sequence[str], intercept: bool) -> None:
        p, n = matrix.shape
        if n <= p:
            raise ValueError(f"{p} coefficient(s) need more than {n} row(s).")
        step = n // _PILOT + 1
        self.centres = np.sort(matrix[:, ::step])[:, n // step // 2] * intercept
        self.centres[:intercept] = 0
        self.origin = float(np.sort(y[::step])[n // step // 2]) if intercept else 0.0
        self.columns, self.response = matrix - self.centres[:, None], y - self.origin
        self.units = np.ldexp(1.0, np.frexp(np.abs(self.columns).max(axis=1))[1])
        self.columns /= self.units[:, None]
        basis, self.triangle = qr(self.columns.T, mode="economic", check_finite=False)
        self.basis: Floats = np.ascontiguousarray(basis.T)
        if dependent := self._dependent(self.triangle, n):
            raise ValueError(
                f"The design is singular: {', '.join(names[j] for j in dependent)} "
                f"{'are linearly dependent' if dependent[1:] else 'is constant'}. Drop one."
            )
        self.inverse: Floats = solve_triangular(self.triangle, np.eye(p), check_finite=False)
        projection = np.einsum("ij,j->i", self.basis, self.response)
        self.inner: Floats = self.inverse @ projection
        self.residuals: Floats = self.response - np.einsum("ij,i->j", self.basis, projection)
        self.intercept = intercept

    def _dependent(self, triangle: Floats, n: float) -> list[int]:
        """The first column that the earlier ones make up, after those that do so."""
        sizes = np.linalg.norm(triangle, axis=0)
        rounding = 16 * _EPSILON * np.abs(self.centres) / self.units * np.sqrt(n)
        for j in np.flatnonzero(np.abs(np.diag(triangle)) <= _DEPENDENT * sizes + rounding):
            parts = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * sizes[:j]
            return [*np.flatnonzero(parts > 1e-6 * sizes[j] + rounding[j]).tolist(), int(j)]
        return []

    @cached_property
    def leverage(self) -> Floats:
        return np.einsum("ij,ij->j", self.basis, self.basis)

    def for_inner(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """`contrasts @ coefficients`, as weights on the inner coefficients and a constant."""
        ones = contrasts[:, 0] * self.intercept
        return (contrasts - ones[:, None] * self.centres) / self.units, ones * self.origin

    def refit(self, counts: Floats) -> Floats:
        """The inner coefficients under counts, from scratch; NaN if they are not determined."""
        rows = np.flatnonzero(counts)
        p = len(self.columns)
        both = np.vstack([self.columns[:, rows], self.response[rows]])
        triangle: Any = np.linalg.qr((both * np.sqrt(counts[rows], dtype=np.float64)).T, mode="r")
        if len(rows) < p or self._dependent(triangle[:p, :p], counts.sum(dtype=np.float64)):
            return np.full(p, np.nan)
        return solve_triangular(triangle[:p, :p], triangle[:p, p], check_finite=False)


def combined(weights: Floats, lines: Floats) -> Floats:
    """`weights @ lines`, added in one order however many replicates the lines hold."""
    return sum((w[:, None] * line for w, line in zip(weights.T, lines, strict=True)), np.zeros(1))
