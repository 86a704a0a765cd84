"""Weighted least squares by QR, whose orthonormal basis makes resamples easy to solve."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from fastboot._errors import UnsuitableData
from fastboot._typing import Array, Floats, Indices, Mask

_EPSILON = float(np.finfo(np.float64).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# A column is dependent if the earlier ones explain all but this proportion of its norm.
_DEPENDENT = 1e-11
_INVOLVED = 1e-6  # a column that supplies less of a dependent one's norm is not named with it
_NEGLIGIBLE_ENTRY = 1e-9  # an entry of a singular vector below this is rounding error
_NEGLIGIBLE_CHANGE = 1e-7  # a sum this far below its terms is rounding error
_EXACT_LEVERAGE = 1 - 1e-8  # above this, the fit passes through the unit
_PILOT_ROWS = 101  # at most so many, evenly spaced, give each column's centre and precision
_MANY_COEFFICIENTS = 100  # a range then has so few replicates that a loop over them is the shorter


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
    """

    def __init__(
        self,
        matrix: Floats,
        y: Floats,
        names: Sequence[str],
        has_intercept: bool,
        weights: Floats | None = None,
        groups: Indices | None = None,
    ) -> None:
        """An intercept is the first column of `matrix`. The columns' `names` are for messages."""
        p, n = matrix.shape
        self.has_intercept, self.groups = has_intercept, groups
        self.n_parameters = p if groups is None else p + int(groups.max()) + 1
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
        if groups is None:
            columns, response = matrix - self.column_centres[:, None], y - self.response_centre
        else:
            columns = demeaned(matrix, groups, weights)
            response = demeaned(y[None], groups, weights)[0]
        self.root_weights = np.ones(n) if weights is None else np.sqrt(weights)
        if weights is not None:
            columns, response = columns * self.root_weights, response * self.root_weights
        self.column_scales = _power_of_two_above(np.abs(columns).max(axis=1))
        self.response_scale = float(_power_of_two_above(np.abs(response).max()))
        columns /= self.column_scales[:, None]
        response /= self.response_scale
        self.columns, self.response = columns, response
        self._rounding_errors = _rounding_errors(pilot, self.column_centres) * (
            self.root_weights.mean() / self.column_scales
        )

        # Factorise it, and solve.
        self.basis, self.r_factor = _gram_schmidt(columns)
        if dependent := self._dependent_columns(self.r_factor, n):
            raise UnsuitableData(
                f"The design is singular: {', '.join(dict.fromkeys(names[j] for j in dependent))} "
                f"{'are linearly dependent' if len(dependent) > 1 else 'is constant'}"
                f"{'' if groups is None else ' within the absorbed groups'}. Drop one."
            )
        self.r_inverse: Floats = scipy.linalg.lapack.dtrtri(self.r_factor)[0]
        projection = np.einsum("ij,j->i", self.basis, response)
        self.coefficients: Floats = self.r_inverse @ projection
        self.residuals: Floats = response - np.einsum("ij,i->j", self.basis, projection)

    def _dependent_columns(self, r_factor: Floats, n_rows: float) -> list[int]:
        """The first linear dependence: the earlier columns involved, then the one they make up.

        The list is empty if the columns are independent.
        """
        norms = np.linalg.norm(r_factor, axis=0)
        rounding = self._rounding_errors * np.sqrt(n_rows)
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

    def refit(self, counts: Floats) -> tuple[Floats, Floats]:
        """Refit from the rows under these counts, which is slow but copes with a singular design.

        Returns the coefficients, and the directions in which they are undetermined, with shape
        (p, any number).
        """
        rows, p = np.flatnonzero(counts), len(self.columns)
        augmented = np.vstack([self.columns[:, rows], self.response[rows]])
        if self.groups is not None:
            root_weights = self.root_weights[rows]
            unweighted = augmented / ones_for_zeros(root_weights)
            augmented = demeaned(unweighted, self.groups[rows], counts[rows] * root_weights**2)
            augmented *= root_weights
        augmented *= np.sqrt(counts[rows], dtype=np.float64)
        # Rows of zeros give the factor its full size, however few rows were drawn.
        factor = np.asarray(np.linalg.qr(np.pad(augmented.T, ((0, p + 1), (0, 0))), mode="r"))
        r_factor, projection = factor[:p, :p], factor[:p, p]
        if self._dependent_columns(r_factor, counts.sum(dtype=np.float64)):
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

    def unidentified_proportion(
        self, loadings: Floats, unit_of_row: Indices | None, omits_units: bool
    ) -> Floats:
        """The proportion of each estimate's variance from units that the fit passes through.

        Such a unit has no residual to resample. If resamples also omit units, that shows its
        error, unless the design is singular without it. `loadings` are as in `Coefficients`.
        """
        units = np.arange(len(self.leverage)) if unit_of_row is None else unit_of_row
        proportion = np.zeros(len(loadings))
        for unit in np.flatnonzero(np.bincount(units, self.leverage) > _EXACT_LEVERAGE):
            unit_basis = self.basis[:, units == unit]
            eigenvalues, eigenvectors = np.linalg.eigh(unit_basis @ unit_basis.T)
            fitted_exactly = eigenvectors[:, eigenvalues > _EXACT_LEVERAGE]
            if fitted_exactly.size and (not omits_units or self._is_singular_on(units != unit)):
                proportion += ((loadings @ fitted_exactly) ** 2).sum(axis=1)
        return proportion

    def _is_singular_on(self, rows: Mask) -> bool:
        _, undetermined = self.refit(rows.astype(np.float64))
        return undetermined.size > 0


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


def _gram_schmidt(columns: Floats) -> tuple[Floats, Floats]:
    """The basis and the R factor, by Gram and Schmidt's process done twice over.

    It is as accurate as LAPACK's QR, which would wake threads that then spin on the cores that the
    kernel needs.
    """
    basis, r_factor = columns.copy(), np.zeros((len(columns), len(columns)))
    for j, column in enumerate(basis):
        if j > 0:
            for _ in range(2):
                projection = np.einsum("ij,j->i", basis[:j], column)
                column -= np.einsum("ij,i->j", basis[:j], projection)
                r_factor[:j, j] += projection
        r_factor[j, j] = np.sqrt(np.einsum("i,i", column, column))
        column /= r_factor[j, j] or 1
    return basis, r_factor


def ones_for_zeros(divisors: Array) -> Floats:
    """Replace each 0 by 1, for a division whose numerator is 0 there too."""
    return np.where(divisors == 0, 1.0, divisors)


def demeaned(columns: Floats, groups: Indices, weights: Floats | None) -> Floats:
    """Each column less its weighted mean in each group, for `columns` of shape (any number, n).

    A column that is constant within the groups becomes exactly 0, since one row of each group is
    subtracted first.
    """
    weights = np.ones(len(groups)) if weights is None else weights
    group_weights = ones_for_zeros(np.bincount(groups, weights))
    one_row_of_group = np.empty(groups.max() + 1, dtype=np.intp)
    one_row_of_group[groups] = np.arange(len(groups))
    deviations = columns - columns[:, one_row_of_group[groups]]
    deviations[np.abs(deviations) <= 8 * _EPSILON * np.abs(columns)] = 0
    for column in deviations:
        column -= (np.bincount(groups, weights * column) / group_weights)[groups]
    return deviations


def ordered_product(matrix: Floats, by_replicate: Floats) -> Floats:
    """`matrix @ by_replicate`, of shapes (k, p) and (p, replicates), summed in a fixed order.

    BLAS would round a replicate differently according to how many others are in its range.
    """
    if len(by_replicate) > _MANY_COEFFICIENTS:
        replicates = by_replicate.T.copy()
        return np.column_stack([np.einsum("ij,j->i", matrix, vector) for vector in replicates])
    terms = (column[:, None] * row for column, row in zip(matrix.T, by_replicate, strict=True))
    return sum(terms, np.zeros(1))


def has_nonzero_product(contrasts: Floats, directions: Floats, magnitudes: Floats) -> Mask:
    """Which contrasts have a product with some direction that is more than rounding error.

    The error of each entry of `directions` is in proportion to its entry of `magnitudes`.
    """
    tolerance = _NEGLIGIBLE_CHANGE * np.abs(contrasts) @ magnitudes
    return np.any(np.abs(contrasts @ directions) > tolerance, axis=1)
