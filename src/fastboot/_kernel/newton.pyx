"""Newton's method under the counts, and the likelihood of a generalised linear model.

It is fast because a resample's fit starts from the fit to all the data, so it needs few steps. The
information matrix is kept from step to step for as long as the steps shrink quickly, and the rows
pass through the vector primitives in strips that stay in cache. `newton.pxd` has the contract.
"""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from fastboot._kernel.arrays cimport contiguous, doubles
from fastboot._kernel.sampler cimport PickledAsArguments, count_t
from fastboot._kernel.simd cimport (
    FB_BINOMIAL, FB_DOT_REPLICATES, FB_GAMMA_INVERSE, FB_GAMMA_LOG, FB_GAUSSIAN, FB_MULTIPLY,
    FB_POISSON, FB_VECTOR_DOUBLES, fb_aligned, fb_round_up_to_vector, simd,
)

from fastboot._kernel.reducer import zero_columns


cdef enum:  # how a fit ends
    MAXIMUM_FOUND
    FLAT_SOMEWHERE  # as under separation; the fit has converged in the other directions
    STEPS_EXHAUSTED

FIT_IS_REGULAR, FIT_IS_FLAT, FIT_HAS_FAILED = MAXIMUM_FOUND, FLAT_SOMEWHERE, STEPS_EXHAUSTED

cdef enum:
    MAX_STEPS = 100

# A fit has converged when the next step is expected to move no linear predictor by this much.
cdef double CONVERGED = 1e-10
cdef double FLAT = 1e-12  # a smaller curvature counts as none, if the counts have a mean of 1
# If the curvature along a step is below this multiple of FLAT, the fit is on its way to infinity.
cdef double FLAT_STEP = 30
# The information costs about p / 2 gradients, so it is computed again only if a step is more than
# some fraction of the one before. That fraction is SLOW_PER_PREDICTOR * p, and at most SLOWEST.
cdef double SLOW_PER_PREDICTOR = 0.005
cdef double SLOWEST = 0.25

FAMILY_CODES = {
    "gaussian": FB_GAUSSIAN,
    "binomial": FB_BINOMIAL,
    "poisson": FB_POISSON,
    "gamma, log link": FB_GAMMA_LOG,
    "gamma, inverse link": FB_GAMMA_INVERSE,
}


cdef class Newton(PickledAsArguments):
    """A likelihood in the linear predictor `offset + shift @ predictors`, and its maximum.

    `predictors` has the shape (p, rows). `order` lists the rows as the subclass wants them. `unit`
    is the size of a linear predictor, against which convergence is judged.
    """

    def __init__(self, predictors, offset, response, weights, order=None, double unit=1):
        self.p, self.n_rows = predictors.shape
        columns = zero_columns(self.p + 3, self.n_rows)
        for column, values in zip(columns, [*predictors, offset, response, weights]):
            column[: self.n_rows] = values if order is None else values[order]
        self.columns, self.order = columns, order
        self.stride, self.n_padded = columns.shape[1], fb_round_up_to_vector(self.n_rows)
        self.largest_magnitudes = np.maximum(predictors.max(axis=1), -predictors.min(axis=1)) / unit

    def maximize(
        self, const count_t[:, :] counts, const double[:, :] factors=None,
        const double[:, ::1] penalty_slopes=None, const double[:, :, ::1] penalties=None,
        check=None,
    ):
        """Return each replicate's best shift, of shape (p, replicates), and how its fit ended.

        `counts` has the shape (replicates, rows), as do any `factors` of the rows' weights. A
        penalty of `slope @ shift + shift @ penalty @ shift / 2` may be taken from each replicate's
        log-likelihood. The shift of a fit that has failed is NaN. `check` is called now and then,
        and may raise.
        """
        cdef Py_ssize_t n_replicates = counts.shape[0], r, j
        cdef bint is_penalised = penalties is not None
        if counts.shape[1] != self.n_rows or (
            factors is not None and np.shape(factors) != (n_replicates, self.n_rows)
        ):
            raise ValueError("The counts are not those of the likelihood's rows.")
        if is_penalised and not penalties.shape[0] == penalty_slopes.shape[0] == n_replicates:
            raise ValueError("Each replicate needs a penalty.")
        shifts, endings = np.empty((self.p, n_replicates)), np.empty(n_replicates, dtype=np.uint8)
        cdef double[:, ::1] shifts_out = shifts
        cdef uint8_t[::1] endings_out = endings
        cdef double mean_count
        cdef Work work
        memory = self.allocate(&work)  # no-cython-lint; it owns the memory
        work.check = <PyObject*>check
        with nogil:
            for r in range(n_replicates):
                mean_count = read_counts(self, &work, counts, factors, r)
                endings_out[r] = self.iterate(
                    &work, FLAT * mean_count,
                    &penalty_slopes[r, 0] if is_penalised else NULL,
                    &penalties[r, 0, 0] if is_penalised else NULL,
                )
                for j in range(self.p):
                    shifts_out[j, r] = NAN if endings_out[r] == STEPS_EXHAUSTED else work.shift[j]
        return shifts, endings

    def derivatives(self, counts, shift):
        """Return the gradient and the information matrix at a shift, under one set of counts."""
        cdef Work work
        memory = self.differentiated(&work, counts, shift)  # no-cython-lint; it owns the memory
        upper = np.triu(<double[:self.p, :self.p]>work.information)
        return np.array(<double[:self.p]>work.gradient), upper + np.triu(upper, 1).T

    cdef object allocate(self, Work* work):
        """Point `work` at new memory, and return the array that owns it."""
        cdef Py_ssize_t n = self.n_padded, p = self.p, n_weighted = FB_DOT_REPLICATES * STRIP
        cdef cnp.ndarray memory = np.zeros(
            FB_VECTOR_DOUBLES + 4 * n + n_weighted + self.n_extra + (3 + p) * p
        )
        work.counts = <double*>fb_aligned(doubles(memory))
        work.weights = work.counts + n
        work.residuals = work.weights + n
        work.variances = work.residuals + n
        work.weighted = work.variances + n
        work.extra = work.weighted + n_weighted
        work.shift = work.extra + self.n_extra
        work.step = work.shift + p
        work.gradient = work.step + p
        work.information = work.gradient + p
        work.operations, work.check = 0, NULL
        return memory

    cdef object differentiated(self, Work* work, counts, shift):
        """Fill a new `work` with the derivatives at a shift, and return its memory."""
        cdef const double[:, :] one_replicate = contiguous(counts).reshape(1, self.n_rows)
        cdef cnp.ndarray shift_array = contiguous(shift).reshape(self.p)
        memory = self.allocate(work)
        read_counts[double](self, work, one_replicate, None, 0)
        memcpy(work.shift, doubles(shift_array), self.p * sizeof(double))
        work.wants_information = work.is_first = True
        with nogil:
            self.differentiate(work)
        return memory

    cdef int iterate(
        self, Work* work, double least_pivot, const double* penalty_slope, const double* penalty
    ) except -1 nogil:
        """Take Newton's steps from a shift of 0, and return how the fit ends."""
        cdef Py_ssize_t p = self.p, j, iteration
        cdef double slow = min(SLOW_PER_PREDICTOR * p, SLOWEST)
        # The slopes of the log-likelihood along the last step, at its start and at its end.
        cdef double slope_at_start = 0, slope_at_end
        # Bounds on how far this step and the one before move any row's linear predictor.
        cdef double change, last_change = INFINITY, shrinkage
        cdef bint is_regular = False
        if not least_pivot > 0:  # no row is drawn, or a weight is not valid
            return STEPS_EXHAUSTED
        memset(work.shift, 0, 2 * p * sizeof(double))  # and the step
        work.wants_information = True
        for iteration in range(MAX_STEPS):
            work.is_first = iteration == 0
            memset(work.gradient, 0, (p + p * p * work.wants_information) * sizeof(double))
            self.differentiate(work)
            if penalty:
                subtract_penalty(work, p, penalty_slope, penalty)
            slope_at_end = dot(work.gradient, work.step, p)
            if not slope_at_end >= -slope_at_start / 2:  # it went far past the maximum, so halve it
                if work.is_first:
                    break
                slope_at_start /= 2
                for j in range(p):
                    work.step[j] /= 2
                    work.shift[j] -= work.step[j]
                work.wants_information, last_change = True, INFINITY
                continue
            if work.wants_information:
                is_regular = factorize(work.information, p, least_pivot)
            solve(work.information, p, work.gradient, work.step)
            slope_at_start, change = dot(work.gradient, work.step, p), 0
            for j in range(p):
                work.shift[j] += work.step[j]
                change += fabs(work.step[j]) * self.largest_magnitudes[j]
            # The next step shrinks as this one did, or by the square if the information is new.
            shrinkage = min(change / last_change, 1) if last_change < INFINITY else 1
            if change * shrinkage * (shrinkage if work.wants_information else 1) < CONVERGED:
                return MAXIMUM_FOUND if is_regular else FLAT_SOMEWHERE
            if slope_at_start < FLAT_STEP * least_pivot * dot(work.step, work.step, p):
                return FLAT_SOMEWHERE
            # After the first step, its own size says how much the information has changed.
            work.wants_information = change > slow * (last_change if last_change < INFINITY else 4)
            last_change = change
        return STEPS_EXHAUSTED

    cdef int differentiate(self, Work* work) except -1 nogil:
        work.gradient[0] = NAN  # every subclass has its own

    cdef void glm_residuals(
        self, Work* work, int family, const double* weights, Py_ssize_t first, Py_ssize_t n
    ) noexcept nogil:
        """Write the residuals and variances of n rows, as this family has them at the shift."""
        cdef const double* predictors = &self.columns[0, first]
        cdef const double* offset = predictors + self.p * self.stride
        simd.linear_predictor(
            predictors, self.stride, self.p, work.shift, offset, n, work.residuals + first
        )
        simd.glm_residuals(
            family, offset + self.stride, weights + first, n, work.residuals + first,
            work.variances + first,
        )

    cdef int add_derivatives(
        self, Work* work, const double* predictors, Py_ssize_t first, Py_ssize_t n
    ) except -1 nogil:
        """Add what the residuals and variances of n rows give to the derivatives."""
        cdef Py_ssize_t j, begin = first, length
        while begin < first + n:
            length, j = min(<Py_ssize_t>STRIP, first + n - begin), 0
            while j < self.p:
                simd.dot_doubles(
                    predictors + j * self.stride + begin, self.stride,
                    min(<Py_ssize_t>FB_DOT_REPLICATES, self.p - j), work.residuals + begin, 0, 1,
                    length, work.gradient + j, 0,
                )
                j += FB_DOT_REPLICATES
            if work.wants_information:
                self.add_information(
                    work, predictors + begin, self.stride, work.variances + begin, length
                )
            begin += length
            allow_stop(work, length * (20 + self.p * (self.p if work.wants_information else 2)))

    cdef void add_information(
        self, Work* work, const double* vectors, Py_ssize_t stride, const double* weights,
        Py_ssize_t n,
    ) noexcept nogil:
        """Add the weighted outer products of a strip of n vectors, which has the shape (p, n)."""
        cdef Py_ssize_t j = 0, k, n_in_panel
        while j < self.p:
            n_in_panel = min(<Py_ssize_t>FB_DOT_REPLICATES, self.p - j)
            for k in range(n_in_panel):
                simd.elementwise(
                    FB_MULTIPLY, weights, vectors + (j + k) * stride, work.weighted + k * STRIP, n
                )
            simd.dot_doubles(
                work.weighted, STRIP, n_in_panel, vectors, stride, j + n_in_panel, n,
                work.information + j, self.p,
            )
            j += n_in_panel


cdef class GeneralizedLinear(Newton):
    """The likelihood of independent rows from one of the `FAMILY_CODES`."""

    cdef int family

    def __init__(self, predictors, offset, response, weights, family, unit):
        super().__init__(predictors, offset, response, weights, None, unit)
        self.family = FAMILY_CODES[family]

    cdef int differentiate(self, Work* work) except -1 nogil:
        cdef Py_ssize_t first = 0, length
        while first < self.n_padded:
            length = min(<Py_ssize_t>STRIP, self.n_padded - first)
            self.glm_residuals(work, self.family, work.weights, first, length)
            self.add_derivatives(work, &self.columns[0, 0], first, length)
            first += length


cdef double read_counts(
    Newton likelihood, Work* work, const count_t[:, :] counts, const double[:, :] factors,
    Py_ssize_t replicate,
) noexcept nogil:
    """Write a replicate's counts and weights, and return the mean count.

    That is NaN if a row is drawn whose factor is negative or NaN.
    """
    cdef Py_ssize_t n = likelihood.n_rows, i, row
    cdef bint is_reordered = likelihood.order is not None, has_factors = factors is not None
    cdef bint is_valid = True
    for i in range(n):
        work.counts[i] = counts[replicate, likelihood.order[i] if is_reordered else i]
    simd.elementwise(
        FB_MULTIPLY, work.counts, &likelihood.columns[likelihood.p + 2, 0], work.weights, n
    )
    if has_factors:
        for i in range(n):
            row = likelihood.order[i] if is_reordered else i
            work.weights[i] *= factors[replicate, row] if work.weights[i] else 0
            is_valid &= work.weights[i] >= 0
    return simd.moments(work.counts, NULL, n, 0, 1, 0).total / n if is_valid else NAN


cdef inline double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += x[i] * y[i]
    return total


cdef void subtract_penalty(
    Work* work, Py_ssize_t p, const double* slope, const double* penalty
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p):
        work.gradient[j] -= slope[j] + dot(penalty + j * p, work.shift, p)
    if work.wants_information:
        for j in range(p * p):
            work.information[j] += penalty[j]


cdef bint factorize(double* matrix, Py_ssize_t p, double least_pivot) noexcept nogil:
    """Do Gaussian elimination on the upper triangle, and replace each pivot by its inverse.

    If a pivot is not above `least_pivot`, the likelihood is flat along that coefficient, which then
    takes no step. Returns whether there is no such pivot.
    """
    cdef Py_ssize_t i, j, k
    cdef double* row
    cdef double factor
    cdef bint is_regular = True
    for j in range(p):
        row = matrix + j * p
        is_regular &= row[j] > least_pivot
        row[j] = 1 / row[j] if row[j] > least_pivot else 0
        for i in range(j + 1, p):
            factor = row[i] * row[j]
            for k in range(i, p):
                matrix[i * p + k] -= factor * row[k]
    return is_regular


cdef void solve(
    const double* factors, Py_ssize_t p, const double* gradient, double* step
) noexcept nogil:
    """Solve information @ step = gradient, with the `factors` that `factorize` left."""
    cdef Py_ssize_t i, j
    cdef const double* row
    cdef double multiple
    memcpy(step, gradient, p * sizeof(double))
    for j in range(p):
        row = factors + j * p
        multiple = row[j] * step[j]
        for i in range(j + 1, p):
            step[i] -= multiple * row[i]
    for j in reversed(range(p)):
        row = factors + j * p
        step[j] = (step[j] - dot(row + j + 1, step + j + 1, p - j - 1)) * row[j]
