"""Logistic and Poisson regression under the counts, by Newton's method.

It is fast because a resample's fit starts from an offset that is already close, usually the fit to
all the data, so it needs few steps. Rows that are not drawn are dropped first, and the rest pass
through the vector primitives in strips that stay in cache.

The *derivatives* of the log-likelihood are one matrix of shape (p, p + 1). Its row j holds entry j
of the gradient, and then row j of the information matrix.
"""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_MULTIPLY, FB_VECTOR_BYTES, FB_VECTOR_DOUBLES, simd,
)


cdef enum:
    STRIP = 256  # rows whose weighted predictors stay in the first-level cache
    MAX_STEPS = 100

# After a step that moves the linear predictor by less than this, the next would be about 1e-12.
cdef double CONVERGED = 1e-6
cdef double FLAT = 1e-12  # a curvature below this fraction of the typical one counts as none


cdef class Newton(Reducer):
    """The maximum-likelihood coefficients of a logistic or Poisson model.

    The linear predictor is `offset + coefficients @ predictors`, where `predictors` has the shape
    (p, rows). Each row's weight is its entry in `weights` times its count, which must be a double.

    The outputs are the p coefficients and a flag, which is 1 if the fit is regular. It is 0 if the
    steps do not converge, or the likelihood is flat in some direction, as under separation. The
    coefficients are then where the steps stopped.
    """

    cdef const double[:, ::1] columns  # the p predictors, the offset, the response and the weights
    cdef const double[::1] largest_magnitudes  # of each predictor
    cdef Py_ssize_t p
    cdef Py_ssize_t column_stride  # in the copy of the drawn rows
    cdef bint is_poisson

    def __init__(self, predictors, offset, response, weights, is_poisson):
        self.p, self.n_units = predictors.shape
        self.columns = np.ascontiguousarray(np.vstack([predictors, offset, response, weights]))
        self.largest_magnitudes = np.abs(predictors).max(axis=1)
        self.is_poisson = is_poisson
        # Whole vectors, with room for the one extra value that `copy_drawn_rows` may write.
        self.column_stride = (
            (self.n_units + FB_VECTOR_DOUBLES) // FB_VECTOR_DOUBLES * FB_VECTOR_DOUBLES
        )
        self.n_outputs = self.p + 1
        self.n_scratch = (self.p + 3) * (self.column_stride + STRIP + self.p) + FB_VECTOR_DOUBLES

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        # From its first aligned address, the scratch holds the drawn rows, one strip's working
        # columns, the coefficients, a step, and the derivatives.
        cdef double* drawn = (
            tile.scratch + -<uintptr_t>tile.scratch % FB_VECTOR_BYTES // sizeof(double)
        )
        cdef double* strip = drawn + (self.p + 3) * self.column_stride
        cdef double* coefficients = strip + (self.p + 3) * STRIP
        cdef Py_ssize_t r, j, n
        for r in range(tile.n_replicates):
            n = self.copy_drawn_rows(<double*>tile.counts + r * tile.stride, drawn)
            out[self.p * tile.out_stride + r] = self.maximise(drawn, n, strip, coefficients)
            for j in range(self.p):
                out[j * tile.out_stride + r] = coefficients[j]

    cdef Py_ssize_t copy_drawn_rows(self, const double* counts, double* drawn) noexcept nogil:
        """Copy the rows whose count is not 0, and multiply their weights by their counts.

        The copy is padded to whole vectors with rows of zeros. Returns its padded length.
        """
        cdef Py_ssize_t n = 0, j, i
        cdef const double* column
        cdef double* copy
        for j in range(self.p + 3):
            column, copy, n = &self.columns[j, 0], drawn + j * self.column_stride, 0
            for i in range(self.n_units):
                # To avoid a branch, copy every row, and let the next overwrite one that is undrawn.
                copy[n] = column[i] * counts[i] if j == self.p + 2 else column[i]
                n += counts[i] != 0
            memset(copy + n, 0, padding_after(n) * sizeof(double))
        return n + padding_after(n)

    cdef bint maximise(
        self, const double* drawn, Py_ssize_t n, double* strip, double* coefficients
    ) noexcept nogil:
        """Take Newton's steps from coefficients of 0, and return whether the fit is regular."""
        cdef Py_ssize_t p = self.p, j, iteration
        cdef double* step = coefficients + p
        cdef double* derivatives = step + p
        # The slopes of the log-likelihood along the last step, at its start and at its end.
        cdef double slope_at_start = 0, slope_at_end
        cdef double typical_curvature = 0  # the mean of the information's diagonal, at the outset
        cdef double largest_change  # a bound on how far a step moves any row's linear predictor
        cdef bint is_regular
        memset(coefficients, 0, 2 * p * sizeof(double))  # and the step
        for iteration in range(MAX_STEPS):
            self.differentiate(drawn, n, coefficients, strip, derivatives)
            slope_at_end = 0
            for j in range(p):
                slope_at_end += derivatives[j * (p + 1)] * step[j]
                typical_curvature += derivatives[j * (p + 2) + 1] / p if iteration == 0 else 0
            if not slope_at_end >= -slope_at_start / 2:  # it went far past the maximum, so halve it
                slope_at_start /= 2
                for j in range(p):
                    step[j] /= 2
                    coefficients[j] -= step[j]
                continue
            is_regular = solve_for_step(derivatives, p, FLAT * typical_curvature, step)
            slope_at_start = largest_change = 0
            for j in range(p):
                coefficients[j] += step[j]
                slope_at_start += derivatives[j * (p + 1)] * step[j]
                largest_change += fabs(step[j]) * self.largest_magnitudes[j]
            if largest_change < CONVERGED:
                return is_regular
        return False

    cdef void differentiate(
        self, const double* drawn, Py_ssize_t n, const double* coefficients, double* strip,
        double* derivatives,
    ) noexcept nogil:
        """Write the gradient and the information matrix at these coefficients.

        For each strip of rows, `strip` is given the weighted residuals, then each predictor times
        the weighted variances, and then those variances. The derivatives are the dot products of
        the first p + 1 of these with the predictors.
        """
        cdef Py_ssize_t p = self.p, stride = self.column_stride, first = 0, length
        cdef Py_ssize_t panel, j, n_in_panel
        cdef const double* predictor
        cdef double* variances = strip + (p + 1) * STRIP
        memset(derivatives, 0, (p + 1) * p * sizeof(double))
        while first < n:
            length = min(<Py_ssize_t>STRIP, n - first)
            simd.glm_residuals(
                drawn + first, stride, p, coefficients, self.is_poisson, length, strip, variances
            )
            for j in range(p):
                predictor = drawn + j * stride + first
                simd.elementwise(FB_MULTIPLY, variances, predictor, strip + (j + 1) * STRIP, length)
            for panel in range(p // FB_DOT_REPLICATES + 1):
                j = panel * FB_DOT_REPLICATES
                n_in_panel = min(<Py_ssize_t>FB_DOT_REPLICATES, p + 1 - j)
                simd.dot_doubles(
                    strip + j * STRIP, STRIP, n_in_panel, drawn + first, stride, p, length,
                    derivatives + j, p + 1,
                )
            first += length


cdef inline Py_ssize_t padding_after(Py_ssize_t n) noexcept nogil:
    """Return how many values must follow n others to fill the last vector."""
    return -n & (FB_VECTOR_DOUBLES - 1)


cdef bint solve_for_step(
    double* derivatives, Py_ssize_t p, double least_pivot, double* step
) noexcept nogil:
    """Solve information @ step = gradient by Gaussian elimination, in place.

    If a pivot is not above `least_pivot`, the likelihood is flat along that coefficient, and its
    step is 0. Returns whether there is no such pivot.
    """
    cdef Py_ssize_t i, j, k
    cdef double* row  # of the information matrix
    cdef double factor
    cdef bint is_regular = True
    for j in range(p):
        step[j] = derivatives[j * (p + 1)]
    for j in range(p):
        row = derivatives + j * (p + 1) + 1
        is_regular &= row[j] > least_pivot
        row[j] = 1 / row[j] if row[j] > least_pivot else 0  # the pivot gives way to its inverse
        for i in range(j + 1, p):
            factor = row[i] * row[j]
            step[i] -= factor * step[j]
            for k in range(i, p):
                derivatives[i * (p + 1) + 1 + k] -= factor * row[k]
    for j in reversed(range(p)):  # back substitution
        row = derivatives + j * (p + 1) + 1
        for i in range(j + 1, p):
            step[j] -= row[i] * step[i]
        step[j] *= row[j]
    return is_regular
