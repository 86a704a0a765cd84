"""Products, QR factors and normal equations, for least squares.

They are fast because they work on strips that stay in cache. They use no BLAS, which would round a
replicate differently according to its neighbours, and would wake threads that then spin on the
cores that the kernel needs.

A matrix of `columns` has the shape (columns, rows). A symmetric matrix comes *packed*, as its lower
triangle line by line.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from fastboot._kernel.interrupts cimport allow_interrupt
from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.sampler cimport count_t
from fastboot._kernel.simd cimport (
    FB_REFLECTED_ROWS, FB_VECTOR_DOUBLES, TILE, fb_aligned, fb_round_up_to_vector, simd,
)


cdef enum:
    PANEL_WIDTH = 48  # a panel of a product's right factor stays in the first-level cache
    PANEL_DEPTH = 96
    BAND = 8  # columns that are found together in a substitution
    STRIP = 192  # rows that stay in cache while a tile's replicates pass over them
    GRAM_CELLS = 1 << 16  # of those replicates' Gram matrices, which stay in cache too


def ordered_product(left, const double[:, :] right):
    """Return `left @ right`, with each entry added up in the same order whatever the shapes.

    BLAS would round a replicate differently according to how many others are in its range.
    """
    cdef const double[:, ::1] factors = np.ascontiguousarray(left, dtype=np.float64)
    cdef Py_ssize_t height = factors.shape[0], depth = factors.shape[1], n = right.shape[1]
    if depth != right.shape[0]:
        raise ValueError("The shapes of a product's factors do not match.")
    result = np.empty((height, n))
    cdef double[:, ::1] out = result
    cdef double[::1] memory = np.zeros((height + PANEL_DEPTH + 1) * PANEL_WIDTH)
    cdef double* panel = <double*>fb_aligned(&memory[0])
    cdef double* sums = panel + PANEL_DEPTH * PANEL_WIDTH
    cdef Py_ssize_t first = 0, width, top, n_lines, i, j
    cdef double work = 0
    with nogil:
        while first < n and height > 0:
            width, top = min(<Py_ssize_t>PANEL_WIDTH, n - first), 0
            memset(sums, 0, height * PANEL_WIDTH * sizeof(double))
            while top < depth:
                n_lines = min(<Py_ssize_t>PANEL_DEPTH, depth - top)
                for i in range(n_lines):
                    for j in range(width):
                        panel[i * PANEL_WIDTH + j] = right[top + i, first + j]
                simd.add_matrix_product(
                    &factors[0, top], depth, panel, PANEL_WIDTH, height, n_lines,
                    fb_round_up_to_vector(width), sums, PANEL_WIDTH,
                )
                top += n_lines
            for i in range(height):
                memcpy(&out[i, first], sums + i * PANEL_WIDTH, width * sizeof(double))
            first += width
            allow_interrupt(&work, height * depth * width)
    return result


def totals_of_lines(
    const double[:, ::1] lines, const int32_t[::1] codes, factors, Py_ssize_t n_codes
):
    """Return the total of the lines with each code, once they are multiplied by their `factors`.

    The width of `lines` must be a whole number of vectors.
    """
    cdef const double[::1] weights = np.ascontiguousarray(factors, dtype=np.float64)
    cdef const int32_t[::1] numbers = np.arange(lines.shape[0], dtype=np.int32)
    result = np.zeros((n_codes, lines.shape[1]))
    cdef double[:, ::1] out = result
    if result.size and lines.shape[0]:
        with nogil:
            simd.add_rows(
                &lines[0, 0], lines.shape[1], &numbers[0], &codes[0], &weights[0], lines.shape[0],
                &out[0, 0],
            )
    return result


def r_factors(
    const double[:, ::1] columns, const double[::1] response, const Py_ssize_t[::1] edges,
    const Py_ssize_t[::1] rows=None, const double[::1] scales=None,
):
    """Return the R factor of the columns and then the response, in each of some sets of rows.

    Set s is `rows[edges[s]:edges[s + 1]]`, where `rows` is by default all the rows in order. Each
    listed row is first multiplied by its entry of `scales`. The result has the shape (sets,
    columns + 1, columns + 1), and its diagonals may have either sign.
    """
    cdef Py_ssize_t k = columns.shape[0] + 1, n_sets = edges.shape[0] - 1, s, first, n, c, i
    result = np.zeros((n_sets, k, k))
    cdef double[:, :, ::1] out = result
    cdef const double* column
    cdef double[::1] memory = np.empty((k + 1) * FB_REFLECTED_ROWS)
    cdef double* strip = <double*>fb_aligned(&memory[0])
    cdef double* line
    cdef double work = 0
    with nogil:
        for s in range(n_sets):
            first = edges[s]
            while first < edges[s + 1]:
                n = min(<Py_ssize_t>FB_REFLECTED_ROWS, edges[s + 1] - first)
                for c in range(k):
                    line = strip + c * FB_REFLECTED_ROWS
                    column = &columns[c, 0] if c < k - 1 else &response[0]
                    if rows is None:
                        memcpy(line, column + first, n * sizeof(double))
                    else:
                        for i in range(n):
                            line[i] = column[rows[first + i]]
                    if scales is not None:
                        for i in range(n):
                            line[i] *= scales[first + i]
                    for i in range(n, FB_REFLECTED_ROWS):
                        line[i] = 0
                simd.reflect_into_triangle(strip, k, &out[s, 0, 0])
                first += n
                allow_interrupt(&work, k * k * FB_REFLECTED_ROWS)
    return result


def divide_by_r_factor(const double[:, ::1] columns, r_factor, double[:, ::1] out):
    """Solve `r_factor.T @ out = columns` by forward substitution. `out` may be `columns`."""
    cdef Py_ssize_t k = columns.shape[0], n = columns.shape[1], first = 0, width, top, c, earlier, i
    cdef const double[:, ::1] negated = np.ascontiguousarray(-r_factor.T)
    cdef double[::1] memory = np.zeros((k + 1) * STRIP)
    cdef double* strip = <double*>fb_aligned(&memory[0])
    cdef double* line
    cdef double factor, work = 0
    with nogil:
        while first < n:
            width = min(<Py_ssize_t>STRIP, n - first)
            for c in range(k):
                memcpy(strip + c * STRIP, &columns[c, first], width * sizeof(double))
            for c in range(k):
                line, top = strip + c * STRIP, c - c % BAND
                if c == top:  # take the earlier bands out of this whole band
                    simd.add_matrix_product(
                        &negated[c, 0], k, strip, STRIP, min(<Py_ssize_t>BAND, k - c), c,
                        fb_round_up_to_vector(width), line, STRIP,
                    )
                for earlier in range(top, c):
                    factor = negated[c, earlier]
                    for i in range(width):
                        line[i] += factor * strip[earlier * STRIP + i]
                factor = -1 / negated[c, c]
                for i in range(width):
                    line[i] *= factor
                memcpy(&out[c, first], line, width * sizeof(double))
            first += width
            allow_interrupt(&work, k * k * width)


def solve(
    const double[:, :] products, Py_ssize_t k, double least_pivot, Py_ssize_t n_optional=0,
    double null_pivot=0,
):
    """Solve each replicate's k normal equations, and return an array of shape (k, replicates).

    A column of `products` holds a packed Gram matrix, and then the right-hand side. The solution is
    NaN if a pivot is not above `least_pivot`. But each of the first `n_optional` unknowns is just
    left out, as 0, if its pivot is within `null_pivot` of 0.
    """
    cdef Py_ssize_t n_products = products.shape[0], n = products.shape[1], first = 0, i, lane
    if n_products != k * (k + 3) // 2:
        raise ValueError("The products do not match the number of unknowns.")
    result = np.empty((k, n))
    cdef double[:, ::1] out = result
    cdef double[::1] memory = np.empty((n_products + 1) * FB_VECTOR_DOUBLES)
    cdef double* systems = <double*>fb_aligned(&memory[0])
    cdef const double* solutions = systems + (n_products - k) * FB_VECTOR_DOUBLES
    with nogil:
        while first < n:
            for i in range(n_products):
                for lane in range(FB_VECTOR_DOUBLES):  # the last replicate fills any spare lanes
                    systems[i * FB_VECTOR_DOUBLES + lane] = products[i, min(first + lane, n - 1)]
            simd.solve_systems(systems, k, least_pivot, n_optional, null_pivot)
            for i in range(k):
                for lane in range(min(<Py_ssize_t>FB_VECTOR_DOUBLES, n - first)):
                    out[i, first + lane] = solutions[i * FB_VECTOR_DOUBLES + lane]
            first += FB_VECTOR_DOUBLES
    return result


cdef class CrossProducts(Reducer):
    """The products that `solve` takes, summed under the counts without being stored for each row.

    `rows` has the shape (rows, width), and comes from `zero_columns`. Each row holds k predictors
    and then the response. Its count is that of its unit in `units`, times its entry of `weights`.
    Rows that are not drawn cost nothing.
    """

    cdef const double[:, ::1] rows
    cdef const int32_t[::1] units
    cdef const double[::1] weights
    cdef Py_ssize_t k

    def __init__(self, rows, k, units, weights, n_units):
        self.rows, self.k, self.units, self.weights = rows, k, units, weights
        self.n_units = n_units
        self.n_outputs = k * (k + 3) // 2
        size = rows.shape[1] ** 2
        self.n_scratch = max(1, min(TILE, GRAM_CELLS // size)) * size + FB_VECTOR_DOUBLES

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t width = self.rows.shape[1], size = width * width, done = 0, n, r
        cdef double* grams = <double*>fb_aligned(tile.scratch)
        while done < tile.n_replicates:  # as many replicates at a time as have room
            n = min(tile.n_replicates - done, self.n_scratch // size)
            memset(grams, 0, n * size * sizeof(double))
            if tile.counts_are_doubles:
                add_grams(self, <double*>tile.counts + done * tile.stride, tile.stride, n, grams)
            else:
                add_grams(self, <uint8_t*>tile.counts + done * tile.stride, tile.stride, n, grams)
            for r in range(n):
                pack_products(grams + r * size, width, self.k, out + done + r, tile.out_stride)
            done += n


cdef void add_grams(
    CrossProducts reducer, const count_t* counts, Py_ssize_t stride, Py_ssize_t n_replicates,
    double* grams,
) noexcept nogil:
    """Add up the Gram matrices of a few replicates, one strip of rows after another."""
    cdef Py_ssize_t n_rows = reducer.rows.shape[0], width = reducer.rows.shape[1]
    cdef Py_ssize_t first = 0, r, i, n_drawn
    cdef const double* rows = &reducer.rows[0, 0]
    cdef const int32_t* units = &reducer.units[0]
    cdef const double* row_weights = &reducer.weights[0]
    cdef int32_t drawn[STRIP]
    cdef double weights[STRIP]
    cdef count_t count
    while first < n_rows:
        for r in range(n_replicates):
            n_drawn = 0
            for i in range(first, min(first + STRIP, n_rows)):
                # To avoid a branch, list every row, and let the next overwrite one not drawn.
                count = counts[r * stride + units[i]]
                drawn[n_drawn], weights[n_drawn] = i, count * row_weights[i]
                n_drawn += count != 0
            simd.add_cross_products(
                rows, width, rows, width, True, drawn, weights, n_drawn, grams + r * width * width
            )
        first += STRIP


cdef void pack_products(
    const double* gram, Py_ssize_t width, Py_ssize_t k, double* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(k + 1):
        for b in range(min(a + 1, k)):
            out[0] = gram[a * width + b]
            out += out_stride
