"""Sums over the pairs of rows in a resample, from a matrix with a term for each pair in the data.

Under counts such a sum is a quadratic form. It is fast because a block of the matrix stays in cache
while it serves every replicate, and no resample's own matrix is ever made. Each replicate is added
up in one order, whatever its neighbours are, which a BLAS product would not promise.
"""

import numpy as np

from libc.string cimport memset

from fastboot._kernel.simd cimport FB_DOT_REPLICATES, fb_round_up_to_vector, simd


cdef enum:
    BLOCK_ROWS = 24  # of the matrix, which stay in cache together
    SPARSE_RATIO = 16  # a resample with fewer than one in so many of the pairs visits only those


def quadratic_forms(
    const double[:, ::1] first, const double[:, ::1] matrix, const double[:, ::1] second,
    bint is_lower_triangular,
):
    """Return `first[r] @ matrix @ second[r]` for each replicate r.

    `first` and `second` are counts. The rows of `matrix` and `second` are padded as by
    `zero_columns`, and all values must be finite.
    """
    cdef Py_ssize_t n_replicates = first.shape[0], n_rows = matrix.shape[0], width = matrix.shape[1]
    if (first.shape[1], second.shape[0], second.shape[1]) != (n_rows, n_replicates, width):
        raise ValueError("The counts do not match the matrix.")
    result = np.zeros(n_replicates)
    cdef double[::1] out = result
    cdef Py_ssize_t[::1] drawn_rows = np.empty(n_rows, np.intp)
    cdef Py_ssize_t[::1] drawn_columns = np.empty(width, np.intp)
    cdef unsigned char[::1] is_dense = np.ones(n_replicates, np.uint8)
    cdef Py_ssize_t r, n_drawn_rows, n_drawn_columns, i, j
    cdef double row_total
    with nogil:
        for r in range(n_replicates):
            n_drawn_rows = list_nonzero(&first[r, 0], n_rows, &drawn_rows[0])
            n_drawn_columns = list_nonzero(&second[r, 0], width, &drawn_columns[0])
            if SPARSE_RATIO * n_drawn_rows * n_drawn_columns >= n_rows * width:
                continue
            is_dense[r] = False
            for i in range(n_drawn_rows):
                row_total = 0
                for j in range(n_drawn_columns):
                    row_total += (
                        matrix[drawn_rows[i], drawn_columns[j]] * second[r, drawn_columns[j]]
                    )
                out[r] += first[r, drawn_rows[i]] * row_total
        add_dense_forms(first, matrix, second, is_lower_triangular, &is_dense[0], &out[0])
    return result


cdef Py_ssize_t list_nonzero(const double* counts, Py_ssize_t n, Py_ssize_t* out) noexcept nogil:
    """Write the positions of the counts that are not 0, and return their number."""
    cdef Py_ssize_t i, n_nonzero = 0
    for i in range(n):
        out[n_nonzero] = i
        n_nonzero += counts[i] != 0
    return n_nonzero


cdef void add_dense_forms(
    const double[:, ::1] first, const double[:, ::1] matrix, const double[:, ::1] second,
    bint is_lower_triangular, const unsigned char* is_dense, double* out,
) noexcept nogil:
    """Add the quadratic form of each replicate that `is_dense` to `out`, a block at a time."""
    cdef Py_ssize_t n_replicates = first.shape[0], n_rows = matrix.shape[0], width = matrix.shape[1]
    cdef Py_ssize_t block, top, height, length, group, start, size, r, i
    cdef double row_totals[BLOCK_ROWS * FB_DOT_REPLICATES]
    cdef bint has_dense
    for block in range((n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        top = block * BLOCK_ROWS
        height = min(<Py_ssize_t>BLOCK_ROWS, n_rows - top)
        length = fb_round_up_to_vector(top + height) if is_lower_triangular else width
        for group in range((n_replicates + FB_DOT_REPLICATES - 1) // FB_DOT_REPLICATES):
            start = group * FB_DOT_REPLICATES
            size = min(<Py_ssize_t>FB_DOT_REPLICATES, n_replicates - start)
            has_dense = False
            for r in range(size):
                has_dense |= is_dense[start + r]
            if not has_dense:
                continue
            memset(row_totals, 0, sizeof(row_totals))
            simd.dot_doubles(
                &second[start, 0], width, size, &matrix[top, 0], width, height, length,
                row_totals, FB_DOT_REPLICATES,
            )
            for r in range(size):
                if is_dense[start + r]:
                    for i in range(height):
                        out[start + r] += (
                            first[start + r, top + i] * row_totals[i * FB_DOT_REPLICATES + r]
                        )


def permuted_matrix_products(
    const double[:, ::1] permuted, const double[:, ::1] fixed, const Py_ssize_t[:, ::1] orders,
    bint is_lower_triangular,
):
    """Return `(permuted[np.ix_(order, order)] * fixed).sum()` for each row of `orders`.

    `is_lower_triangular` says that `fixed` has only zeros above its diagonal.
    """
    cdef Py_ssize_t n = orders.shape[1], r, i, j, k, length
    if not n == permuted.shape[0] == permuted.shape[1] == fixed.shape[0] == fixed.shape[1]:
        raise ValueError("The orders do not match the matrices.")
    result = np.zeros(orders.shape[0])
    cdef double[::1] out = result
    cdef double sums[4]  # with several sums, one addition need not wait for the last
    cdef const double* permuted_row
    cdef const double* fixed_row
    cdef const Py_ssize_t* order
    with nogil:
        for r in range(orders.shape[0]):
            order = &orders[r, 0]
            for i in range(n):
                permuted_row, fixed_row = &permuted[order[i], 0], &fixed[i, 0]
                length = i + 1 if is_lower_triangular else n
                memset(sums, 0, sizeof(sums))
                for j in range(0, length - 3, 4):
                    for k in range(4):
                        sums[k] += permuted_row[order[j + k]] * fixed_row[j + k]
                for j in range(length - length % 4, length):
                    sums[0] += permuted_row[order[j]] * fixed_row[j]
                out[r] += (sums[0] + sums[1]) + (sums[2] + sums[3])
    return result
