"""Weighted least squares by QR, whose orthonormal basis makes resamples easy to solve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._errors import UnsuitableData
from fastboot._fits.group_means import demeaned
from fastboot._regression.absorbed import Factors
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._typing import Array, Floats, Indices, Mask, having

_EPSILON = float(np.finfo(np.float64).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# A column is dependent if the earlier ones explain all but this proportion of its norm.
_DEPENDENT = 1e-11
_INVOLVED = 1e-6  # a column that supplies less of a dependent one's norm is not named with it
_NEGLIGIBLE_ENTRY = 1e-9  # an entry of a singular vector below this is rounding error
_NEGLIGIBLE_CHANGE = 1e-7  # a sum this far below its terms is rounding error
_PILOT_ROWS = 101  # at most so many, evenly spaced, give each column's centre and precision
_WELL_CONDITIONED = 30  # with no larger entry in the inverse of R, one pass gives a good basis
_PROJECTION_ERROR = 1e-9  # at most this proportion of a column may be effects that projections left
_SUM_OF_EFFECTS = 64 * _EPSILON  # the rounding error of a column that absorbed factors make up
_ROUNDING_OF_FIT = 1e-14  # of a centred response's norm
_FEWEST_CELLS_TO_CONDENSE = 1 << 13


class UnitRows(NamedTuple):
    """Rows of some columns and a response, and the draw that resamples them."""

    columns: Floats  # (p, rows)
    response: Floats  # (rows,)
    draw: Draw


class QRFit:
    """A weighted least-squares fit, on data that is centred and scaled so that it is accurate.

    Attributes
    ----------
    columns : (p, n)
    response : (n,)
        The design matrix and the response, each less its centre, times the `root_weights`, and
        divided by its scale: a power of two that keeps it below 1. A centre is a rough median, or 0
        without an intercept.
    basis : (p, n)
    r_factor, r_inverse : (p, p)
        The QR factors, `columns = r_factor.T @ basis`, and the inverse of R. The basis is
        orthonormal. A *shift* is a change in the fit, in coordinates on that basis.
    coefficients : (p,)
    residuals : (n,)
        Those of `response` on `columns`, and so scaled too. See `scaled_contrasts`.
    groups : (n,) or None
        Each row's level of an absorbed factor, whose means are taken out in place of the centres.
    factors : Factors or None
        That factor, and any others whose effects are taken out too.
    n_dummies : int
        The number of leading columns that are dummies, whose levels a resample may lack.
    """

    n_dummies = 0
    _condensed: tuple[Indices, UnitRows] | None = None  # with the clusters that it is for

    def __init__(
        self,
        matrix: Floats,
        y: Floats,
        names: Sequence[str],
        has_intercept: bool,
        weights: Floats | None = None,
        groups: Indices | None = None,
        other_groups: Sequence[Indices] = (),
        groups_name: str = "the absorbed groups",
    ) -> None:
        """An intercept is the first column of `matrix`. The names are for messages.

        Beside `groups`, further factors may be absorbed as `other_groups`.
        """
        p, n = matrix.shape
        self.has_intercept, self.groups = has_intercept, groups
        self.factors = None if groups is None else Factors.of([groups, *other_groups])
        self.n_parameters = p if self.factors is None else p + self.factors.n_effects()
        if n <= self.n_parameters:
            raise UnsuitableData(f"{self.n_parameters} coefficient(s) need more than {n} row(s).")

        # Centre, weight and scale the data.
        step = n // _PILOT_ROWS + 1
        pilot, middle = matrix[:, ::step], n // step // 2
        medians = np.sort(pilot)[:, middle]
        if has_intercept:
            self.column_centres = medians.copy()
            self.column_centres[0] = 0
            self.response_centre = float(np.sort(y[::step])[middle])
        else:
            # These zeros keep their signs, on which the last bit of an SVD can depend.
            self.column_centres, self.response_centre = 0 * medians, 0.0
        self.root_weights = np.ones(n) if weights is None else np.sqrt(weights)
        errors = _rounding_errors(pilot, self.column_centres)
        if groups is None:
            columns = np.subtract(matrix, self.column_centres[:, None], order="C")
            response = y - self.response_centre
        else:
            both = self.without_effects(np.vstack([matrix, y]), weights)
            columns, response = both[:p], both[p]
        if other_groups:
            errors += _PROJECTION_ERROR * np.abs(columns).mean(axis=1)
            errors += _SUM_OF_EFFECTS * np.abs(matrix).mean(axis=1)
            if np.isnan(both).any() and not (np.isnan(matrix).any() or np.isnan(y).any()):
                raise UnsuitableData(
                    "The absorbed effects do not converge: too few rows link the levels of one "
                    "factor to those of another."
                )
        if weights is not None:
            columns *= self.root_weights
            response *= self.root_weights
        largest = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        self.column_scales = _power_of_two_above(largest)
        self.response_scale = float(_power_of_two_above(np.abs(response).max()))
        columns /= self.column_scales[:, None]
        response /= self.response_scale
        self.columns, self.response = columns, response
        self.rounding_errors = errors * (self.root_weights.mean() / self.column_scales)

        # Factorise it, and solve.
        self.r_factor, projection = _r_factor(columns, response)
        if dependent := self._dependent_columns(self.r_factor, n):
            raise UnsuitableData(
                f"The design is singular: {', '.join(dict.fromkeys(names[j] for j in dependent))} "
                f"{'are linearly dependent' if len(dependent) > 1 else 'is constant'}"
                f"{'' if groups is None else f' within {groups_name}'}. Drop one."
            )
        self.basis = np.empty((p, n))
        _core.divide_by_r_factor(columns, self.r_factor, self.basis)
        self.r_inverse = _inverse_of_triangle(self.r_factor)
        norms = np.linalg.norm(self.r_factor, axis=0)
        if np.abs(self.r_inverse * norms[:, None]).max(initial=0) > _WELL_CONDITIONED:
            # The basis is then not quite orthonormal, which factorising it again mends.
            correction, projection = _r_factor(self.basis, response)
            _core.divide_by_r_factor(self.basis, correction, self.basis)
            self.r_factor = ordered_product(correction, self.r_factor)
            self.r_inverse = _inverse_of_triangle(self.r_factor)
        self.coefficients: Floats = self.r_inverse @ projection
        self.residuals: Floats = response - np.einsum("ij,i->j", self.basis, projection)

    @property
    def _groups(self) -> Indices:
        assert self.groups is not None
        return self.groups

    def without_effects(
        self, columns: Floats, weights: Floats | None, rows: Indices | slice = slice(None)
    ) -> Floats:
        """The residuals of some columns on the absorbed factors, in these rows with these weights.

        A column is NaN if its projections do not converge, and exactly 0 if the factors make it up.
        """
        within = demeaned(columns, self._groups[rows], weights)
        if self.factors is None or len(self.factors.levels) == 1:
            return within
        residuals = self.factors.in_rows(rows).residuals(within, weights)
        largest, largest_before = np.abs(residuals).max(axis=1), np.abs(columns).max(axis=1)
        residuals[largest <= _SUM_OF_EFFECTS * largest_before] = 0
        return residuals

    def by_unit(self, draw: Draw) -> UnitRows:
        """The basis and the residuals, `condensed` for this draw. The last answer is kept."""
        clusters = draw.unit_of_row
        if clusters is None or draw.row_weights is not None:
            return UnitRows(self.basis, self.residuals, draw)
        if self._condensed is None or not np.array_equal(clusters, self._condensed[0]):
            self._condensed = clusters, condensed(self.basis, self.residuals, draw)
        basis, residuals, earlier = self._condensed[1]
        if basis is self.basis:
            return UnitRows(basis, residuals, draw)
        return UnitRows(basis, residuals, on_rows(draw, earlier.units_of_rows()))

    def _dependent_columns(self, r_factor: Floats, n_rows: float) -> list[int]:
        """The first linear dependence: the earlier columns involved, then the one they make up.

        The list is empty if the columns are independent.
        """
        norms = np.linalg.norm(r_factor, axis=0)
        rounding = self.rounding_errors * np.sqrt(n_rows)
        dependent = np.flatnonzero(np.abs(np.diag(r_factor)) <= _DEPENDENT * norms + rounding)
        if not len(dependent):
            return []
        j = int(dependent[0])
        contributions = np.abs(np.linalg.solve(r_factor[:j, :j], r_factor[:j, j])) * norms[:j]
        involved = np.flatnonzero(contributions > _INVOLVED * norms[j] + rounding[j])
        return [*involved.tolist(), j]

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, without what any absorbed `groups` add to it."""
        return np.einsum("ij,ij->j", self.basis, self.basis)

    @cached_property
    def full_leverage(self) -> Floats:
        """The `leverage`, with what the absorbed `groups` add to it."""
        return self.leverage if self.groups is None else self.leverage + self.level_basis**2

    @cached_property
    def level_basis(self) -> Floats:
        """Each row's entry in the vector of length 1 that spans its level of the `groups`."""
        totals = np.bincount(self._groups, self.root_weights**2)
        return self.root_weights / np.sqrt(ones_for_zeros(totals))[self._groups]

    def cell_shares(self, draw: Draw) -> Floats:
        """For each row, the share of its level of the `groups` that lies in the row's unit."""
        shares = self.level_basis**2
        if draw.unit_of_row is None:
            return shares
        cells, _ = Factors.of([self._groups]).cells(draw.unit_of_row)
        return np.bincount(cells, shares).astype(np.float64)[cells]

    def row_weights(self, loadings: Floats, rows: slice = slice(None)) -> Floats:
        """`loadings @ basis`: the weight of each of these rows in some k estimates."""
        return ordered_product(loadings, self.basis[:, rows])

    def fitted_values(self, coefficients: Floats) -> Floats:
        """`coefficients @ columns`, of shape (fits, n), if the fit has no weights."""
        return ordered_product(coefficients, self.columns)

    def scaled_columns(self, matrix: Floats) -> Floats:
        """Centre and scale a design matrix of shape (p, rows) as the fit's was, without weights."""
        return (matrix - self.column_centres[:, None]) / self.column_scales[:, None]

    def scaled_contrasts(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """Rewrite contrasts, of shape (k, p), of the coefficients in the data's own units.

        Returns `scaled` and `constants`, such that the values are
        `scaled @ self.coefficients + constants`.
        """
        on_intercept = contrasts[:, 0] if self.has_intercept else 0 * contrasts[:, 0]
        centred = contrasts - on_intercept[:, None] * self.column_centres
        scaled = centred * (self.response_scale / self.column_scales)
        return scaled, on_intercept * self.response_centre

    def refit(self, counts: Floats, source: UnitRows | None = None) -> tuple[Floats, Floats]:
        """Refit from the rows under these counts, which is slower but copes with a singular design.

        Returns the coefficients, and the directions in which they are undetermined, with shape
        (p, any number). The counts may be those of the `columns` and `response` once `condensed`,
        which are then the `source`.
        """
        p, drawn = len(self.coefficients), np.flatnonzero(counts)
        columns, response = source[:2] if source else (self.columns, self.response)
        root_counts = np.sqrt(counts[drawn], dtype=np.float64)
        if self.groups is None or source:
            r_factor, projection = _r_factor(columns, response, drawn, root_counts)
        else:
            roots = self.root_weights[drawn]
            both = np.vstack([columns[:, drawn], response[drawn]]) / ones_for_zeros(roots)
            both = self.without_effects(both, counts[drawn] * roots**2, drawn)
            r_factor, projection = _r_factor(both[:p], both[p], None, root_counts * roots)
        if self._dependent_columns(r_factor, counts.mean(dtype=np.float64) * len(self.response)):
            return self._solve_singular(r_factor, projection)
        coefficients = scipy.linalg.solve_triangular(r_factor, projection, check_finite=False)
        return coefficients, np.empty((p, 0))

    def _solve_singular(self, r_factor: Floats, projection: Floats) -> tuple[Floats, Floats]:
        """The solution whose slopes have the least norm, and the undetermined directions.

        That norm is in the data's own units and leaves out the intercept, as in scikit-learn.
        """
        norms = ones_for_zeros(np.linalg.norm(r_factor, axis=0))
        u, s, vt = np.linalg.svd(r_factor / norms)
        rank = min(np.count_nonzero(s > 100 * _DEPENDENT * s[0]), len(s) - 1)
        solution = vt[:rank].T @ (projection @ u[:, :rank] / s[:rank]) / norms
        null_space = np.where(np.abs(vt[rank:]) > _NEGLIGIBLE_ENTRY, vt[rank:], 0)
        directions = null_space.T / norms[:, None]
        penalty = self.column_scales.min() / self.column_scales
        if self.has_intercept:
            penalty[0] = 0
        excess = np.linalg.lstsq(directions * penalty[:, None], solution * penalty)[0]
        return solution - directions @ excess, directions


def condensed(columns: Floats, response: Floats, draw: Draw) -> UnitRows:
    """Fewer rows that give each cluster the same cross products, if the draw is of clusters.

    A cluster with more rows than there are columns is replaced by the lines of its R factor.
    """
    k = len(columns) + 1
    is_small = columns.size < _FEWEST_CELLS_TO_CONDENSE
    if is_small or not isinstance(draw, ClusterDraw) or draw.row_weights is not None:
        return UnitRows(columns, response, draw)
    sizes, order = draw.cluster_sizes, draw.rows_by_cluster
    is_large = sizes > k
    if not is_large.any():
        return UnitRows(columns, response, draw)
    in_large = np.repeat(is_large, sizes)
    edges = np.cumsum(np.r_[0, sizes[is_large]], dtype=np.intp)
    lines = _core.r_factors(columns, response, edges, order[in_large]).reshape(-1, k).T
    kept = order[~in_large]
    clusters = np.r_[np.flatnonzero(is_large).repeat(k), draw.unit_of_row[kept]]
    return UnitRows(
        np.ascontiguousarray(np.hstack([lines[:-1], columns[:, kept]])),
        np.r_[lines[-1], response[kept]],
        on_rows(draw, clusters),
    )


def on_rows(draw: Draw, clusters: Indices) -> Draw:
    """The same draw of clusters, for rows that belong to these."""
    changed = replace(draw, unit_of_row=clusters, n_rows=len(clusters), size=None)
    return having(changed, cluster_sizes=np.bincount(clusters, minlength=draw.n_units))


def _power_of_two_above(values: Floats) -> Floats:
    return np.ldexp(1.0, np.frexp(values)[1])


def _rounding_errors(pilot: Floats, centres: Floats) -> Floats:
    """The rounding error of a value in each column, which is large if it was once a float32."""
    with np.errstate(over="ignore"):
        fits_single = (pilot == pilot.astype(np.float32)).all(axis=1)
        was_single = fits_single & (pilot % 1 != 0).any(axis=1)  # whole numbers are exact
    return np.where(
        was_single, _SINGLE_EPSILON * np.abs(pilot).mean(axis=1), 16 * _EPSILON * np.abs(centres)
    )


def _r_factor(
    columns: Floats, response: Floats, rows: Indices | None = None, scales: Floats | None = None
) -> tuple[Floats, Floats]:
    """The R factor of the columns in these rows, and the response's projection on their basis."""
    edges = np.array([0, len(response if rows is None else rows)], dtype=np.intp)
    factor = _core.r_factors(columns, response, edges, rows, scales)[0, :-1]
    factor *= np.copysign(1.0, factor.diagonal())[:, None]
    return factor[:, :-1], factor[:, -1]


def _inverse_of_triangle(r_factor: Floats) -> Floats:
    identity = np.eye(len(r_factor))
    _core.divide_by_r_factor(identity, r_factor, identity)
    return identity.T


def ones_for_zeros(divisors: Array) -> Floats:
    """Replace each 0 by 1, for a division whose numerator is 0 there too."""
    return np.where(divisors == 0, 1.0, divisors)


def has_nonzero_product(contrasts: Floats, directions: Floats, magnitudes: Floats) -> Mask:
    """Which contrasts have a product with some direction that is more than rounding error.

    The error of each entry of `directions` is in proportion to its entry of `magnitudes`.
    """
    tolerance = _NEGLIGIBLE_CHANGE * np.abs(contrasts) @ magnitudes
    return np.any(np.abs(contrasts @ directions) > tolerance, axis=1)


def rounding_error_of(responses: Floats, centres: Floats) -> Floats:
    """The norm of the residuals that a perfect fit may leave, for each centred response.

    The first term is the fit's own rounding error, and the second that of the stored values.
    """
    of_fit = _ROUNDING_OF_FIT * np.linalg.norm(responses, axis=-1)
    return of_fit + _EPSILON * np.linalg.norm(responses + centres, axis=-1)
