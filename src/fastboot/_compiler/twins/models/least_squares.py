"""Least-squares coefficients, from sums of products under each replicate's counts."""

import functools
import operator

import numpy as np

from fastboot._compiler.array_functions import MAX_CONDITION_NUMBER, is_ill_conditioned, linalg_twin
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.correlations import symmetric_matrix
from fastboot._compiler.twins.models import likelihood
from fastboot._compiler.twins.models.matrices import ModelMatrix, fitted_column, observed_values
from fastboot._fits.maximum import KernelMatrix
from fastboot._typing import Floats

# With more coefficients, a column for each of their products costs more than Newton's one step.
_MAX_FOR_SUMS = 12
_MAX_DESIGN_CONDITION = 1e9  # a library would then drop a direction, or lose too many digits
_FAR_FROM_CUTOFF = 1e-3  # a resample of such a design reaches a library's cutoff only if singular
_EPSILON = float(np.finfo(np.float64).eps)


def least_squares(
    matrix: ModelMatrix,
    y: Traced,
    rank_cutoff: float = 0.0,
    is_centred: bool = False,
    weights: Traced = None,
) -> FixedArray:
    """Return the least-squares coefficients of `y` on the matrix.

    A library drops the directions whose singular values are below `rank_cutoff` times the largest,
    or below rounding error. That is a hazard. If `is_centred`, the first column is an intercept,
    and the library takes the singular values of the other columns less their means.

    Each resample solves the normal equations for its change from the fit to the data. It does so in
    a basis that is orthonormal on the data, so that no digits are lost.
    """
    rows, (p, n) = matrix.rows._row_numbers(), matrix.fixed.shape
    is_fixed = isinstance(y, Rows | Table)
    y = matrix.column(matrix.values_of(y)) if is_fixed else fitted_column(y, matrix.rows)
    design, response = matrix.fixed.copy(), y._values if is_fixed else observed_values(y._node)
    for j, column in matrix.varying.items():
        design[j] += observed_values(column._node)
    if not np.isfinite(design[:, rows]).all() or not np.isfinite(response[rows]).all():
        refuse("fits values that are missing or infinite")
    if len(rows) < p:
        refuse("fits more coefficients than it has rows")
    r_factor = np.asarray(np.linalg.qr(design[:, rows].T, mode="r"))
    if not np.linalg.cond(r_factor) < _MAX_DESIGN_CONDITION:
        refuse("fits a singular or ill-conditioned design")
    # What is left of R without the intercept's row and column is that of the centred columns.
    condition_number = np.linalg.cond(r_factor[1:, 1:] if is_centred and p > 1 else r_factor)
    cutoff = max(rank_cutoff, rounding_cutoff(n))
    if condition_number * cutoff >= 1:
        refuse(f"fits a design with a singular value below {cutoff:.2g} of the largest, the cutoff")
    if p > _MAX_FOR_SUMS or weights is not None:  # Newton's step has no hazard for the cutoff
        if condition_number * cutoff > _FAR_FROM_CUTOFF:
            refuse(f"fits an ill-conditioned design with weights or over {_MAX_FOR_SUMS} columns")
        return likelihood.glm("gaussian", matrix, matrix.values_of(y), weights)

    r_inverse = np.linalg.inv(r_factor)
    observed_coefficients = np.linalg.lstsq(design[:, rows].T, response[rows])[0]
    *basis, fitted = _combinations(matrix, np.column_stack([r_inverse, observed_coefficients]))
    gram = symmetric_matrix(basis, operator.matmul)  # on the data, this is the identity
    residuals = y - fitted
    # A resample multiplies the design's condition number by at most the root of that of `gram`.
    limit = min(MAX_CONDITION_NUMBER, (condition_number * cutoff) ** -2)
    solve = linalg_twin(np.linalg.solve, functools.partial(is_ill_conditioned, limit=limit))
    shift = solve(gram, as_fixed([column @ residuals for column in basis]))
    return observed_coefficients + as_fixed(r_inverse) @ shift


def _combinations(matrix: ModelMatrix, weights: Floats) -> list[Traced]:
    """Return the columns of `matrix @ weights`, where `weights` has the shape (p, any number)."""
    combinations = []
    for fixed, of_column in zip(
        KernelMatrix(matrix.fixed).linear_predictors(weights), weights.T, strict=True
    ):
        terms = [column * of_column[j] for j, column in matrix.varying.items() if of_column[j]]
        combinations.append(functools.reduce(operator.add, terms, matrix.column(fixed)))
    return combinations


def rounding_cutoff(n_rows: int) -> float:
    """Return the relative singular value below which any library may drop a direction.

    NumPy's cutoff is epsilon for each row. Twice that allows for a resample with more rows.
    """
    return 2 * n_rows * _EPSILON


def r_squared(matrix: ModelMatrix, y: Traced, coefficients: FixedArray) -> Number:
    """Return R squared of a least-squares fit with an intercept, as cov(fitted, y) / var(y).

    That is right because the fitted values have the same product with `y` as with themselves.
    """
    y = matrix.column(matrix.values_of(y))
    deviations, variance = y - y.mean(), y.var()
    current_trace().add_hazard(~(variance._node > 0), "a resample's response is constant")
    covariances = [((column - column.mean()) * deviations).mean() for column in matrix.columns()]
    return as_fixed(covariances) @ coefficients / variance
