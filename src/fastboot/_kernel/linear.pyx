"""Small linear algebra, once for each replicate, on sums of cross products.

A symmetric matrix comes packed: the rows of its lower triangle, with a column a replicate.
"""

from math import comb

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memcpy, memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport FB_DOT_REPLICATES, FB_SLOTS, FB_STEP_BYTES, simd


cdef inline void unpack(
    const double[:, :] packed, Py_ssize_t r, Py_ssize_t k, double* matrix
) noexcept nogil:
    cdef Py_ssize_t i, j, at = 0
    for i in range(k):
        for j in range(i + 1):
            matrix[i * k + j] = packed[at, r]
            at += 1


cdef inline void eliminate(
    const double* matrix, Py_ssize_t k, Py_ssize_t pivot, double* out
) noexcept nogil:
    """What is left of the later variables once they are regressed on this one."""
    cdef Py_ssize_t i, j
    cdef double slope, inverse = 1 / matrix[pivot * k + pivot]
    for i in range(k - 1, pivot, -1):
        slope = matrix[i * k + pivot] * inverse
        for j in range(pivot + 1, i + 1):
            out[i * k + j] = matrix[i * k + j] - slope * matrix[j * k + pivot]


def solve(const double[:, :] gram, const double[:, :] right, double least_pivot):
    """The solution for each replicate, or NaN if a pivot is not above `least_pivot`."""
    cdef Py_ssize_t k = right.shape[0], r, i, j
    result = np.array(right, order="C")
    cdef double[:, ::1] x = result, matrix = np.empty((k, k))
    with nogil:
        for r in range(right.shape[1]):
            unpack(gram, r, k, &matrix[0, 0])
            for j in range(k):
                if not matrix[j, j] > least_pivot:
                    matrix[j, j] = NAN
                eliminate(&matrix[0, 0], k, j, &matrix[0, 0])
                x[j, r] /= matrix[j, j]
                for i in range(j + 1, k):
                    x[i, r] -= matrix[i, j] * x[j, r]
            for j in reversed(range(k)):
                for i in range(j + 1, k):
                    x[j, r] -= matrix[i, j] * x[i, r] / matrix[j, j]
    return result


cdef enum:
    SCORE_STRIP = 256  # units whose scores stay in the first-level cache


cdef class ScoreProducts(Reducer):
    """The middle of a sandwich estimate: the products of the units' scores, summed under counts.

    The inputs are how far each replicate moves the k coefficients. A unit's scores are its lines of
    `own`, less its k by k lines of `pulls` times that shift. If it is `of_rows`, `own` is just
    their residuals and `pulls` their k predictors. Scores are centred within the strata between
    `edges`. The outputs are a full k by k matrix.
    """

    cdef const double[:, ::1] own, pulls
    cdef const Py_ssize_t[::1] edges
    cdef Py_ssize_t k
    cdef bint of_rows

    def __init__(self, k, of_rows, own, pulls, edges):
        self.of_rows = of_rows
        self.own, self.pulls, self.edges = own, pulls, edges
        self.n_units, self.k, self.n_inputs, self.n_outputs = own.shape[1], k, k, k * k
        self.n_scratch = (k + 2) * SCORE_STRIP + (k + 1) * (k + 1) + FB_SLOTS

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t k = self.k, step = tile.out_stride, r, stratum, first, end, n, a, b
        cdef double* lines = <double*>(
            (<uintptr_t>tile.scratch + FB_STEP_BYTES - 1) & -FB_STEP_BYTES
        )
        cdef double* sums = lines + (k + 2) * SCORE_STRIP
        for r in range(tile.n_replicates):
            for a in range(k * k):
                out[a * step + r] = 0
            for stratum in range(self.edges.shape[0] - 1):
                memset(sums, 0, (k + 1) * (k + 1) * sizeof(double))
                first, end = self.edges[stratum], self.edges[stratum + 1]
                while first < end:
                    n = min(<Py_ssize_t>SCORE_STRIP, end - first)
                    self.write_scores(tile, r, first, n, lines)
                    add_products(lines, k + 1, n, sums)
                    first += n
                for a in range(k):
                    for b in range(k):
                        out[(a * k + b) * step + r] += (
                            sums[max(a, b) * (k + 1) + min(a, b)]
                            - sums[k * (k + 1) + a] * sums[k * (k + 1) + b] / sums[k * (k + 2)]
                        )

    cdef void write_scores(
        self, const Tile* tile, Py_ssize_t r, Py_ssize_t first, Py_ssize_t n, double* lines
    ) noexcept nogil:
        """k lines of scores and a line of ones, each times the root of the unit's count."""
        cdef Py_ssize_t k = self.k, i, a, j
        cdef double* roots = lines + k * SCORE_STRIP
        cdef double* left = roots + SCORE_STRIP
        cdef const uint8_t* counts = <uint8_t*>tile.counts + r * tile.stride + first
        cdef const double* source
        cdef double shift
        for i in range(n):
            roots[i] = ROOTS[counts[i]]
        for a in range(self.own.shape[0]):
            memcpy(left, &self.own[a, first], n * sizeof(double))
            for j in range(k):
                source, shift = &self.pulls[a * k + j, first], tile.inputs[j * tile.out_stride + r]
                for i in range(n):
                    left[i] -= shift * source[i]
            for i in range(n):
                left[i] *= roots[i]
            if not self.of_rows:
                memcpy(lines + a * SCORE_STRIP, left, n * sizeof(double))
                continue
            for j in range(k):
                source = &self.pulls[j, first]
                for i in range(n):
                    lines[j * SCORE_STRIP + i] = left[i] * source[i]


cdef double ROOTS[256]
ROOTS[:] = [count**0.5 for count in range(256)]


cdef void add_products(double* lines, Py_ssize_t k, Py_ssize_t n, double* sums) noexcept nogil:
    """Add the products of k lines of n values to at least the lower triangle of `sums`."""
    cdef Py_ssize_t whole = (n + FB_SLOTS - 1) // FB_SLOTS * FB_SLOTS, a
    for a in range(k):
        memset(lines + a * SCORE_STRIP + n, 0, (whole - n) * sizeof(double))
    a = 0
    while a < k:
        simd.dot_doubles(
            lines + a * SCORE_STRIP, SCORE_STRIP, min(<Py_ssize_t>FB_DOT_REPLICATES, k - a),
            lines + a * SCORE_STRIP, SCORE_STRIP, k - a, whole, sums + a * (k + 1), k,
        )
        a += FB_DOT_REPLICATES


cdef struct Subsets:
    const Py_ssize_t* edges  # of the groups of variables; the response comes after them
    Py_ssize_t n_groups
    Py_ssize_t k
    const double* chances  # that exactly a given set of this size comes just before a group
    double* shares
    const double* floors  # a pivot not above its floor is singular


cdef void visit(
    Subsets* sets, double* matrix, Py_ssize_t first, Py_ssize_t size, double* within
) noexcept nogil:
    """Credit a set of groups, and each that adds later groups to it.

    `within` gathers, over all of those, the weight of a group that they contain.
    """
    cdef Py_ssize_t k = sets.k, group, pivot
    cdef double unexplained = matrix[k * k - 1], inside
    cdef double* source
    # Every group first counts as absent from this set; being present adds the difference.
    sets.shares[sets.n_groups] += unexplained * sets.chances[size + 1]
    within[0] = unexplained * (sets.chances[size] + sets.chances[size + 1])
    for group in range(first, sets.n_groups):
        source = matrix
        for pivot in range(sets.edges[group], sets.edges[group + 1]):
            if not source[pivot * k + pivot] > sets.floors[pivot]:
                sets.shares[sets.n_groups] = NAN
            eliminate(source, k, pivot, matrix + k * k)
            source = matrix + k * k
        visit(sets, source, group + 1, size + 1, &inside)
        sets.shares[group] -= inside
        within[0] += inside


def explained_by_each(const double[:, :] covariances, const Py_ssize_t[::1] edges):
    """Each group's gain in R^2, averaged over every order of the groups (Shapley's value)."""
    cdef Py_ssize_t n_groups = edges.shape[0] - 1, k = edges[n_groups] + 1, r, i
    chances = [1 / (n_groups * comb(n_groups - 1, size)) for size in range(n_groups)]
    cdef double[::1] weights = np.array([0.0, *chances, 0.0]), shares = np.empty(n_groups + 1)
    cdef double[::1] matrices = np.empty((n_groups + 1) * k * k), floors = np.empty(k)
    cdef Subsets sets = Subsets(&edges[0], n_groups, k, &weights[0], &shares[0], &floors[0])
    result = np.empty((n_groups, covariances.shape[1]))
    cdef double[:, ::1] out = result
    cdef double unused
    with nogil:
        for r in range(covariances.shape[1]):
            unpack(covariances, r, k, &matrices[0])
            for i in range(k):
                floors[i] = 1e-12 * matrices[i * k + i]
            shares[:] = 0
            visit(&sets, &matrices[0], 0, 0, &unused)
            for i in range(n_groups):
                out[i, r] = (shares[i] + shares[n_groups]) / matrices[k * k - 1]
    return result
