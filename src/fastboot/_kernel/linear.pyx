"""Linear algebra for regression: sandwich estimates, and Shapley's R^2.

It is fast because one compiled loop solves the small problems of all the replicates, with no call
of a library for each.

A symmetric matrix comes *packed*, in an array of shape (k (k + 1) / 2, replicates) that holds its
lower triangle row by row.
"""

from math import comb

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_VECTOR_DOUBLES, fb_aligned, fb_round_up_to_vector, simd,
)


cdef enum:
    STRIP = 256  # units whose scores stay in the first-level cache

cdef double COLLINEAR = 1e-12  # a variable with only this fraction of its variance left is singular
cdef double SQUARE_ROOTS[256]  # of every count that fits in a byte
SQUARE_ROOTS[:] = [count**0.5 for count in range(256)]


cdef inline void unpack(
    const double[:, :] packed, Py_ssize_t r, Py_ssize_t k, double* matrix
) noexcept nogil:
    """Copy replicate r's packed matrix into the lower triangle of a k by k matrix."""
    cdef Py_ssize_t i, j, index = 0
    for i in range(k):
        for j in range(i + 1):
            matrix[i * k + j] = packed[index, r]
            index += 1


cdef inline void eliminate(
    const double* matrix, Py_ssize_t k, Py_ssize_t pivot, double* out
) noexcept nogil:
    """Write the cross products of the variables after `pivot`, once they are regressed on it.

    This is one step of Gaussian elimination, on the lower triangle. `out` may be `matrix`.
    """
    cdef Py_ssize_t i, j
    cdef double slope, inverse = 1 / matrix[pivot * k + pivot]
    for i in range(k - 1, pivot, -1):
        slope = matrix[i * k + pivot] * inverse
        for j in range(pivot + 1, i + 1):
            out[i * k + j] = matrix[i * k + j] - slope * matrix[j * k + pivot]


cdef class ScoreProducts(Reducer):
    """The middle of a sandwich estimate: the outer products of the units' scores, under the counts.

    Each replicate's inputs are its *shift*, which is how far it moves the k coefficients. A unit's
    scores are its `base_scores` less its `score_slopes` times that shift. Those arrays have the
    shapes (k, units) and (k * k, units).

    If `units_are_rows`, a score is a residual times a predictor. `base_scores` is then just the
    residuals, of shape (1, units), and `score_slopes` is the predictors, of shape (k, units).

    With `unit_edges`, those two arrays are of rows in the same way, and unit u has the total of the
    scores of the rows [unit_edges[u], unit_edges[u + 1]). That needs less memory for small units.

    The scores are centred within strata, whose boundaries are `stratum_edges`. The counts must be
    bytes. The outputs are a full k by k matrix.
    """

    cdef const double[:, ::1] base_scores, score_slopes
    cdef const Py_ssize_t[::1] stratum_edges, unit_edges
    cdef Py_ssize_t k
    cdef bint units_are_rows

    def __init__(
        self, k, units_are_rows, base_scores, score_slopes, stratum_edges, unit_edges=None
    ):
        self.k = k
        self.units_are_rows = units_are_rows
        self.base_scores = base_scores
        self.score_slopes = score_slopes
        self.stratum_edges = stratum_edges
        self.unit_edges = unit_edges
        self.n_units = base_scores.shape[1] if unit_edges is None else len(unit_edges) - 1
        self.n_inputs = k
        self.n_outputs = k * k
        # The columns of `write_scores`, their cross products, and room for alignment.
        self.n_scratch = (k + 2) * STRIP + (k + 1) * (k + 1) + FB_VECTOR_DOUBLES
        if unit_edges is not None:  # the residuals of a strip's rows
            self.n_scratch += min(STRIP * np.diff(unit_edges).max(), base_scores.shape[1])

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t k = self.k, out_stride = tile.out_stride, r, stratum, first, end, n, a, b
        cdef double* columns = <double*>fb_aligned(tile.scratch)
        # A stratum's cross products of the k scores and a constant, as a lower triangle. So its
        # last row holds the total of each score, and then the total count.
        cdef double* sums = columns + (k + 2) * STRIP
        for r in range(tile.n_replicates):
            for a in range(k * k):
                out[a * out_stride + r] = 0
            for stratum in range(self.stratum_edges.shape[0] - 1):
                memset(sums, 0, (k + 1) * (k + 1) * sizeof(double))
                first, end = self.stratum_edges[stratum], self.stratum_edges[stratum + 1]
                while first < end:
                    n = min(<Py_ssize_t>STRIP, end - first)
                    if self.unit_edges is None:
                        self.write_scores(tile, r, first, n, columns)
                    else:
                        self.write_totals(tile, r, first, n, columns, sums + (k + 1) * (k + 1))
                    add_cross_products(columns, k + 1, n, sums)
                    first += n
                # Centre: sum(a * b) - sum(a) * sum(b) / count.
                for a in range(k):
                    for b in range(k):
                        out[(a * k + b) * out_stride + r] += (
                            sums[max(a, b) * (k + 1) + min(a, b)]
                            - sums[k * (k + 1) + a] * sums[k * (k + 1) + b] / sums[k * (k + 2)]
                        )

    cdef void write_scores(
        self, const Tile* tile, Py_ssize_t r, Py_ssize_t first, Py_ssize_t n, double* columns
    ) noexcept nogil:
        """Write replicate r's k scores and a constant 1, for the n units from `first` on.

        Each is multiplied by the square root of the unit's count, so that their cross products are
        weighted by the count. `columns` has the shape (k + 2, STRIP), and the last is scratch.
        """
        cdef Py_ssize_t k = self.k, i, a, j
        cdef double* root_counts = columns + k * STRIP
        cdef double* shifted = root_counts + STRIP  # one score, or the residual, after the shift
        cdef const uint8_t* counts = <uint8_t*>tile.counts + r * tile.stride + first
        cdef const double* slopes
        cdef const double* predictor
        cdef double shift
        for i in range(n):
            root_counts[i] = SQUARE_ROOTS[counts[i]]
        for a in range(self.base_scores.shape[0]):
            memcpy(shifted, &self.base_scores[a, first], n * sizeof(double))
            for j in range(k):
                slopes = &self.score_slopes[a * k + j, first]
                shift = tile.inputs[j * tile.out_stride + r]
                for i in range(n):
                    shifted[i] -= shift * slopes[i]
            for i in range(n):
                shifted[i] *= root_counts[i]
            if not self.units_are_rows:
                memcpy(columns + a * STRIP, shifted, n * sizeof(double))
                continue
            for j in range(k):
                predictor = &self.score_slopes[j, first]
                for i in range(n):
                    columns[j * STRIP + i] = shifted[i] * predictor[i]

    cdef void write_totals(
        self, const Tile* tile, Py_ssize_t r, Py_ssize_t first, Py_ssize_t n, double* columns,
        double* residuals,
    ) noexcept nogil:
        """Do as `write_scores` does, for units that are several rows."""
        cdef const Py_ssize_t* edges = &self.unit_edges[first]
        cdef Py_ssize_t k = self.k, first_row = edges[0], n_rows = edges[n] - edges[0], u, i, j
        cdef double* root_counts = columns + k * STRIP
        cdef const uint8_t* counts = <uint8_t*>tile.counts + r * tile.stride + first
        cdef const double* predictor
        cdef double shift, total
        for u in range(n):
            root_counts[u] = SQUARE_ROOTS[counts[u]]
        memcpy(residuals, &self.base_scores[0, 0] + first_row, n_rows * sizeof(double))
        for j in range(k):
            predictor = &self.score_slopes[j, 0] + first_row
            shift = tile.inputs[j * tile.out_stride + r]
            for i in range(n_rows):
                residuals[i] -= shift * predictor[i]
        for j in range(k):
            predictor = &self.score_slopes[j, 0] + first_row
            for u in range(n):
                total = 0
                for i in range(edges[u] - first_row, edges[u + 1] - first_row):
                    total += residuals[i] * predictor[i]
                columns[j * STRIP + u] = total * root_counts[u]


cdef void add_cross_products(
    double* columns, Py_ssize_t k, Py_ssize_t n, double* sums
) noexcept nogil:
    """Add the cross products of k columns of n values to at least the lower triangle of `sums`.

    `columns` has the shape (k, STRIP). This first pads each with zeros to whole vectors.
    """
    cdef Py_ssize_t n_padded = fb_round_up_to_vector(n), a
    for a in range(k):
        memset(columns + a * STRIP + n, 0, (n_padded - n) * sizeof(double))
    a = 0
    while a < k:  # a few columns serve as weights for themselves and all later columns
        simd.dot_doubles(
            columns + a * STRIP, STRIP, min(<Py_ssize_t>FB_DOT_REPLICATES, k - a),
            columns + a * STRIP, STRIP, k - a, n_padded, sums + a * (k + 1), k,
        )
        a += FB_DOT_REPLICATES


cdef struct Shapley:  # the state of a walk over all subsets of the groups of predictors
    const Py_ssize_t* group_edges  # the response comes after the last group
    Py_ssize_t n_groups
    Py_ssize_t k  # the number of variables, with the response
    const double* weights  # at [s + 1], the probability that a given s groups are those before one
    double* gains  # a term for each group, and then a term that is common to all
    const double* least_pivots  # a variable whose pivot is not above its entry is singular


cdef void visit_subsets(
    Shapley* shapley, double* matrix, Py_ssize_t first_group, Py_ssize_t size, double* member_total
) noexcept nogil:
    """Add the terms of one subset of `size` groups, and of every subset that extends it.

    Only groups from `first_group` on are added to it, so that each subset is visited once.
    `matrix` holds the covariances that are left after regressing on the subset, and has room after
    it for those of the larger subsets. If U is the response's variance that is left, a group's
    Shapley value has the term U * weights[size + 1] if it is outside the subset, and the term
    -U * weights[size] if it is inside. Every group is first counted as outside, through the common
    term. `member_total` receives what must then be subtracted for a group that is inside all the
    subsets visited.
    """
    cdef Py_ssize_t k = shapley.k, group, pivot
    cdef double unexplained = matrix[k * k - 1], total_with_group
    cdef double* reduced
    shapley.gains[shapley.n_groups] += unexplained * shapley.weights[size + 1]
    member_total[0] = unexplained * (shapley.weights[size] + shapley.weights[size + 1])
    for group in range(first_group, shapley.n_groups):
        reduced = matrix
        for pivot in range(shapley.group_edges[group], shapley.group_edges[group + 1]):
            if not reduced[pivot * k + pivot] > shapley.least_pivots[pivot]:
                shapley.gains[shapley.n_groups] = NAN
            eliminate(reduced, k, pivot, matrix + k * k)
            reduced = matrix + k * k
        visit_subsets(shapley, reduced, group + 1, size + 1, &total_with_group)
        shapley.gains[group] -= total_with_group
        member_total[0] += total_with_group


def shapley_r_squared(const double[:, :] covariances, const Py_ssize_t[::1] edges):
    """Return each group's gain in R^2, averaged over every order of the groups (Shapley's value).

    `covariances` is packed. Group g is the predictors [edges[g], edges[g + 1]), and the response
    comes last. The result has the shape (groups, replicates), and is NaN for a replicate whose
    predictors are collinear.
    """
    cdef Py_ssize_t n_groups = edges.shape[0] - 1, k = edges[n_groups] + 1, r, i
    probabilities = [1 / (n_groups * comb(n_groups - 1, size)) for size in range(n_groups)]
    cdef double[::1] weights = np.array([0.0, *probabilities, 0.0])
    cdef double[::1] gains = np.empty(n_groups + 1)
    cdef double[::1] matrices = np.empty((n_groups + 1) * k * k)  # one for each size of subset
    cdef double[::1] least_pivots = np.empty(k)
    cdef Shapley shapley = Shapley(
        group_edges=&edges[0], n_groups=n_groups, k=k, weights=&weights[0], gains=&gains[0],
        least_pivots=&least_pivots[0],
    )
    result = np.empty((n_groups, covariances.shape[1]))
    cdef double[:, ::1] out = result
    cdef double member_total  # not needed for the empty subset
    with nogil:
        for r in range(covariances.shape[1]):
            unpack(covariances, r, k, &matrices[0])
            for i in range(k):
                least_pivots[i] = COLLINEAR * matrices[i * k + i]
            gains[:] = 0
            visit_subsets(&shapley, &matrices[0], 0, 0, &member_total)
            for i in range(n_groups):  # as a proportion of the response's variance
                out[i, r] = (gains[i] + gains[n_groups]) / matrices[k * k - 1]
    return result
