"""The fixed effects of one or more factors, under any weights.

The first factor is swept out exactly, by its means. The effects of the others are then found by
conjugate gradients (Hestenes and Stiefel 1952). A step costs as much as one of alternating
projections, and about the square root as many are needed.

It is fast because a step reads only the rows' levels and weights, and serves a whole vector of
variables at once. Each variable stops when it has converged, so its neighbours change no bit of it.

`levels` has the shape (factors, rows). The levels are numbered throughout, so that those of factor
f are [edges[f], edges[f + 1]). Arrays of sums and of effects have a line for each level, and their
*width* is a whole number of vectors.
"""

import numpy as np

cimport cython
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastboot._kernel.interrupts cimport allow_interrupt
from fastboot._kernel.matrices cimport pack_products
from fastboot._kernel.sampler cimport count_t
from fastboot._kernel.simd cimport simd

from fastboot._kernel.reducer import zero_columns


cdef enum:
    STRIP = 192  # levels whose sums stay in cache while they are multiplied


@cython.final
cdef class Solver:
    """One thread's working memory. Its first `n_rows` levels and weights are the rows in use."""

    cdef const Py_ssize_t[::1] edges
    cdef Py_ssize_t n_factors, n_levels, n_rows, width, most_steps
    cdef int32_t[:, ::1] levels
    cdef double[::1] weights
    cdef double[::1] totals, inverse_totals  # of each level's weights; both are 0 if it is absent
    cdef double[:, ::1] effects, residuals, direction, image
    cdef double[:, ::1] swept_sums  # the sums that are left once the first factor is swept out
    cdef double[:, ::1] by_variable  # four lines of scratch
    cdef double work
    cdef object check  # a function that is called now and then, and may raise

    def __init__(self, edges, n_rows, width, most_steps, check):
        self.edges, self.width, self.most_steps, self.check = edges, width, most_steps, check
        self.n_factors, self.n_levels = len(edges) - 1, edges[len(edges) - 1]
        self.levels = np.empty((self.n_factors, n_rows), dtype=np.int32)
        self.weights = np.empty(n_rows)
        self.totals, self.inverse_totals = np.zeros((2, self.n_levels))
        arrays = zero_columns(5 * self.n_levels, width).reshape(5, self.n_levels, width)
        self.effects, self.residuals, self.direction, self.image, self.swept_sums = arrays
        self.by_variable = np.empty((4, width))

    cdef void set_total(self, Py_ssize_t level, double total) noexcept nogil:
        self.totals[level] = total
        self.inverse_totals[level] = inverse_or_zero(total)

    cdef void add_across(
        self, const double* values, Py_ssize_t source, Py_ssize_t target, double* out
    ) noexcept nogil:
        """For each row, add the values of its level of one factor to its level of another."""
        simd.add_rows(
            values, self.width, &self.levels[source, 0], &self.levels[target, 0], &self.weights[0],
            self.n_rows, out,
        )

    cdef void sweep_first(self, const double* sums, double* effects) noexcept nogil:
        """Set the first factor's effects to the best, given the others'. `sums` may be NULL."""
        cdef Py_ssize_t width = self.width, factor, level, j
        cdef double inverse
        memset(effects, 0, self.edges[1] * width * sizeof(double))
        for factor in range(1, self.n_factors):
            self.add_across(effects, factor, 0, effects)
        for level in range(self.edges[1]):
            inverse = self.inverse_totals[level]
            for j in range(level * width, (level + 1) * width):
                effects[j] = ((sums[j] if sums else 0) - effects[j]) * inverse

    cdef void sum_fitted_values(self, const double* effects, double* out) noexcept nogil:
        """Sum the fitted values of these effects, in the levels of all factors but the first."""
        cdef Py_ssize_t width = self.width, source, target, level, j
        cdef double total
        for level in range(self.edges[1], self.n_levels):
            total = self.totals[level]
            for j in range(level * width, (level + 1) * width):
                out[j] = total * effects[j]
        for target in range(1, self.n_factors):
            for source in range(self.n_factors):
                if source != target:
                    self.add_across(effects, source, target, out)

    cdef int solve(self, const double* sums, const double* tolerances) except -1 nogil:
        """Find the `effects` of variables with these sums, and the sums of their `residuals`.

        A variable has converged when the levels' means of its residuals have a weighted sum of
        squares within its tolerance. If that does not happen, its effects are NaN.
        """
        cdef Py_ssize_t width = self.width, first = self.edges[1] * width
        cdef Py_ssize_t end = self.n_levels * width, step, level, i, j
        cdef double* effects = &self.effects[0, 0]
        cdef double* residuals = &self.residuals[0, 0]
        cdef double* direction = &self.direction[0, 0]
        cdef double* image = &self.image[0, 0]
        cdef double* squares = &self.by_variable[0, 0]
        cdef double* last_squares = &self.by_variable[1, 0]
        cdef double* ratios = &self.by_variable[2, 0]
        cdef double* curvatures = &self.by_variable[3, 0]
        cdef double inverse
        cdef bint is_done

        # Start from the first factor's means.
        memset(effects + first, 0, (end - first) * sizeof(double))
        memset(direction, 0, end * sizeof(double))
        for level in range(self.edges[1]):
            for i in range(level * width, (level + 1) * width):
                effects[i] = sums[i] * self.inverse_totals[level]
        self.sum_fitted_values(effects, image)
        for i in range(first, end):
            residuals[i] = sums[i] - image[i]
        memcpy(&self.swept_sums[0, 0], residuals, end * sizeof(double))

        for step in range(self.most_steps + 1):
            memcpy(last_squares, squares, width * sizeof(double))
            memset(squares, 0, width * sizeof(double))
            for level in range(self.edges[1], self.n_levels):
                inverse, i = self.inverse_totals[level], level * width
                for j in range(width):
                    squares[j] += residuals[i + j] * residuals[i + j] * inverse
            is_done = True
            for j in range(width):
                is_done &= not squares[j] > tolerances[j]
                ratios[j] = squares[j] / last_squares[j] if step and last_squares[j] > 0 else 0
            if is_done or step == self.most_steps:
                break

            # Turn the direction, and go to the minimum along it.
            for level in range(self.edges[1], self.n_levels):
                inverse, i = self.inverse_totals[level], level * width
                for j in range(width):
                    direction[i + j] = residuals[i + j] * inverse + ratios[j] * direction[i + j]
            self.sweep_first(NULL, direction)
            self.sum_fitted_values(direction, image)
            memset(curvatures, 0, width * sizeof(double))
            for level in range(self.edges[1], self.n_levels):
                for j in range(width):
                    curvatures[j] += direction[level * width + j] * image[level * width + j]
            for j in range(width):
                ratios[j] = squares[j] / curvatures[j] if squares[j] > tolerances[j] else 0
            for level in range(self.edges[1], self.n_levels):
                i = level * width
                for j in range(width):
                    effects[i + j] += ratios[j] * direction[i + j]
                    residuals[i + j] -= ratios[j] * image[i + j]
            self.allow_stop(self.n_factors**2 * self.n_rows * width)

        for j in range(width):
            if not squares[j] <= tolerances[j]:
                for level in range(self.edges[1], self.n_levels):
                    effects[level * width + j] = NAN
        return 0

    cdef int allow_stop(self, double more_work) except -1 nogil:
        return allow_interrupt(&self.work, more_work, <PyObject*>self.check)


def fixed_effects(
    levels, edges, weights, const double[:, ::1] sums, const double[::1] tolerances, most_steps,
    check,
):
    """Return the effects that best fit some variables, given their weighted sums in each level.

    `tolerances` is as in `Solver.solve`. `check` is called now and then, and may raise.
    """
    cdef Solver solver = Solver(edges, len(weights), sums.shape[1], most_steps, check)
    np.asarray(solver.levels)[:], np.asarray(solver.weights)[:] = levels, weights
    solver.n_rows = len(weights)
    cdef Py_ssize_t factor, level, i
    with nogil:
        for factor in range(solver.n_factors):
            for i in range(solver.n_rows):
                solver.totals[solver.levels[factor, i]] += solver.weights[i]
        for level in range(solver.n_levels):
            solver.set_total(level, solver.totals[level])
        solver.solve(&sums[0, 0], &tolerances[0])
        solver.sweep_first(&sums[0, 0], &solver.effects[0, 0])
    return np.array(solver.effects)


def products_between_levels(
    const count_t[:, :] counts, const int32_t[::1] units, const int32_t[:, ::1] levels, edges,
    const double[:, ::1] terms, Py_ssize_t k, const double[::1] tolerances, most_steps, check,
    double[:, :, ::1] level_sums=None,
):
    """Return the part of each replicate's cross products that the fixed effects explain.

    The result is laid out as `matrices.solve` takes it, and is NaN for a replicate that does not
    converge. Row i has the count `counts[r, units[i]]`, and a replicate's counts must be adjacent
    in memory. The `terms` of a row are k predictors and the response, each times the row's weight,
    and then that weight. Each replicate's sums of the terms are also written to `level_sums`, of
    shape (replicates, levels, width), if that is given.
    """
    cdef Py_ssize_t n_rows = terms.shape[0], width = terms.shape[1], r, i, n = 0, factor, level
    cdef Solver solver = Solver(edges, n_rows, width, most_steps, check)
    cdef Py_ssize_t n_first = solver.edges[1], n_levels = solver.n_levels
    result = np.empty((k * (k + 3) // 2, counts.shape[0]))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] sums = zero_columns(n_levels, width), gram = zero_columns(width, width)
    cdef double[:, ::1] effects = solver.effects
    cdef int32_t[::1] drawn = np.arange(n_rows, dtype=np.int32)
    cdef const int32_t[::1] numbers = np.arange(n_levels, dtype=np.int32)
    cdef const double[::1] ones = np.ones(n_levels)
    cdef double* weights = &solver.weights[0]
    cdef int32_t* drawn_levels
    with nogil:
        for r in range(counts.shape[0]):
            memset(&sums[0, 0], 0, n_levels * width * sizeof(double))
            if solver.n_factors == 1:  # for one pass, it does not pay to list the drawn rows
                write_counts(&counts[r, 0], &units[0], n_rows, weights)
                simd.add_rows(
                    &terms[0, 0], width, &drawn[0], &levels[0, 0], weights, n_rows, &sums[0, 0]
                )
            else:
                n = solver.n_rows = list_drawn(&counts[r, 0], &units[0], n_rows, &drawn[0], weights)
                for factor in range(solver.n_factors):
                    drawn_levels = &solver.levels[factor, 0]
                    for i in range(n):
                        drawn_levels[i] = levels[factor, drawn[i]]
                    simd.add_rows(
                        &terms[0, 0], width, &drawn[0], drawn_levels, weights, n, &sums[0, 0]
                    )
            if level_sums is not None:
                memcpy(&level_sums[r, 0, 0], &sums[0, 0], n_levels * width * sizeof(double))
            for level in range(n_levels):
                solver.set_total(level, sums[level, k + 1])
                sums[level, k + 1] = 0

            memset(&gram[0, 0], 0, width * width * sizeof(double))
            add_products(sums, sums, numbers, solver.inverse_totals, 0, n_first, gram)
            if solver.n_factors > 1:
                for i in range(n):
                    weights[i] *= terms[drawn[i], k + 1]
                solver.solve(&sums[0, 0], &tolerances[0])
                # With the second term, the error is only the square of that in the effects.
                add_products(effects, solver.swept_sums, numbers, ones, n_first, n_levels, gram)
                add_products(solver.residuals, effects, numbers, ones, n_first, n_levels, gram)
            if k > 0:
                pack_products(&gram[0, 0], width, k, &out[0, r], out.shape[1])
            solver.allow_stop(n_rows * width)
    return result


def products_of_level_sums(const double[:, :, ::1] sums, Py_ssize_t k):
    """Return what `products_between_levels` does for one factor, given its `level_sums`."""
    cdef Py_ssize_t n_levels = sums.shape[1], width = sums.shape[2], r, level
    result = np.empty((k * (k + 3) // 2, sums.shape[0]))
    cdef double[:, ::1] out = result, gram = zero_columns(width, width)
    cdef const int32_t[::1] numbers = np.arange(n_levels, dtype=np.int32)
    cdef double[::1] inverse_totals = np.empty(n_levels)
    with nogil:
        for r in range(sums.shape[0]):
            for level in range(n_levels):
                inverse_totals[level] = inverse_or_zero(sums[r, level, k + 1])
            memset(&gram[0, 0], 0, width * width * sizeof(double))
            simd.add_cross_products(
                &sums[r, 0, 0], width, &sums[r, 0, 0], width, True, &numbers[0],
                &inverse_totals[0], n_levels, &gram[0, 0],
            )
            if k > 0:
                pack_products(&gram[0, 0], width, k, &out[0, r], out.shape[1])
    return result


cdef inline double inverse_or_zero(double total) noexcept nogil:
    return 1 / total if total > 0 else 0


cdef void write_counts(
    const count_t* counts, const int32_t* units, Py_ssize_t n_rows, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        out[i] = counts[units[i]]


cdef Py_ssize_t list_drawn(
    const count_t* counts, const int32_t* units, Py_ssize_t n_rows, int32_t* drawn, double* out
) noexcept nogil:
    """Write the numbers of the drawn rows and their counts, and return how many there are."""
    cdef Py_ssize_t n = 0, i
    cdef count_t count
    for i in range(n_rows):
        # To avoid a branch, list every row, and let the next overwrite one not drawn.
        count = counts[units[i]]
        drawn[n], out[n] = i, count
        n += count != 0
    return n


cdef void add_products(
    const double[:, ::1] left, const double[:, ::1] right, const int32_t[::1] numbers,
    const double[::1] weights, Py_ssize_t first, Py_ssize_t end, double[:, ::1] gram,
) noexcept nogil:
    """Add the weighted cross products of the levels [first, end) to `gram`'s lower triangle."""
    cdef Py_ssize_t width = gram.shape[0]
    while first < end:
        simd.add_cross_products(
            &left[0, 0], width, &right[0, 0], width, True, &numbers[first], &weights[first],
            min(<Py_ssize_t>STRIP, end - first), &gram[0, 0],
        )
        first += STRIP
