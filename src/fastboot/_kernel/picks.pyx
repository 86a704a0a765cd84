"""Sums for the wild and residual bootstraps, in which each unit picks one of some values.

Their samplers are `WildWeights` whose values are 0, 1, 2 and so on: the number of each pick.

A wild weight has few values, so a small *group* of units has few *patterns* of picks. Its sums are
fast because those under every pattern are tabulated once for many replicates, each of which then
only looks its own up.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastboot._kernel.interrupts cimport allow_interrupt
from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.sampler cimport Cursor, Sampler, fill_replicate, padded_length
from fastboot._kernel.simd cimport (
    FB_PATTERN_COLUMNS, FB_PATTERN_GROUPS, FB_VECTOR_DOUBLES, fb_aligned, fb_prefetch, simd,
)

from fastboot._kernel.reducer import zero_columns

PATTERN_COLUMNS = FB_PATTERN_COLUMNS

cdef enum:
    MOST_PATTERNS = 16  # of a group, so that the tables stay in the first-level cache
    STRIP = 160  # picked rows that stay in the first-level cache


cdef Py_ssize_t group_size(Py_ssize_t n_values) except -1:
    if not 2 <= n_values <= MOST_PATTERNS:
        raise ValueError("There are too many or too few values to tabulate.")
    cdef Py_ssize_t size = 1, n_patterns = n_values
    while n_patterns * n_values <= MOST_PATTERNS:
        size, n_patterns = size + 1, n_patterns * n_values
    return size


def zero_blocks(Py_ssize_t n_columns, Py_ssize_t n_units, Py_ssize_t n_values):
    """Return zeros for `sums_by_pattern`, of shape (blocks, units rounded up, PATTERN_COLUMNS).

    Column c belongs at `[c // PATTERN_COLUMNS, :n_units, c % PATTERN_COLUMNS]`.
    """
    cdef Py_ssize_t step = FB_PATTERN_GROUPS * group_size(n_values)
    cdef Py_ssize_t n_blocks = (n_columns + FB_PATTERN_COLUMNS - 1) // FB_PATTERN_COLUMNS
    cdef Py_ssize_t length = (n_units + step - 1) // step * step
    return zero_columns(n_blocks * length, FB_PATTERN_COLUMNS).reshape(n_blocks, length, -1)


def patterns_of_picks(Sampler sampler, Py_ssize_t n_values, int64_t start, int64_t stop):
    """Return the patterns of the replicates [start, stop), for `sums_by_pattern`."""
    cdef Py_ssize_t size = group_size(n_values), step = FB_PATTERN_GROUPS * size
    cdef Py_ssize_t n_strips = (sampler.n_units + step - 1) // step, r, strip, group, i
    cdef Py_ssize_t n_patterns = int(n_values) ** int(size)
    result = np.empty((n_strips, stop - start, FB_PATTERN_GROUPS), dtype=np.uint8)
    cdef uint8_t[:, :, ::1] out = result
    cdef double[::1] buffer = np.zeros(padded_length(sampler.n_units) + step)
    cdef const double* picks
    cdef double pattern
    cdef Cursor cursor
    cursor.replicate = -1
    with nogil:
        for r in range(stop - start):
            fill_replicate(sampler, &cursor, start + r, <char*>&buffer[0])
            picks = &buffer[0]
            for strip in range(n_strips):
                for group in range(FB_PATTERN_GROUPS):
                    pattern = 0  # its digits are the picks, with the first unit's last
                    for i in reversed(range(size)):
                        pattern = pattern * n_values + picks[i]
                    out[strip, r, group] = group * n_patterns + <int32_t>pattern
                    picks += size
    return result


def sums_by_pattern(
    const uint8_t[:, :, ::1] patterns, const double[::1] values, const double[:, :, ::1] blocks
):
    """Return each column's sum times the units' picked values: (replicates, columns rounded up)."""
    cdef Py_ssize_t n = patterns.shape[1], size = group_size(values.shape[0]), block, strip, r
    cdef Py_ssize_t step = FB_PATTERN_GROUPS * size
    if blocks.shape[1] != patterns.shape[0] * step:
        raise ValueError("The patterns and the columns are of different units.")
    result = np.empty((n, blocks.shape[0] * FB_PATTERN_COLUMNS))
    cdef double[:, ::1] out = result, sums = zero_columns(n, FB_PATTERN_COLUMNS)
    cdef double[:, ::1] tables = zero_columns(FB_PATTERN_GROUPS * MOST_PATTERNS, FB_PATTERN_COLUMNS)
    cdef double work = 0
    with nogil:
        for block in range(blocks.shape[0]):
            memset(&sums[0, 0], 0, n * FB_PATTERN_COLUMNS * sizeof(double))
            for strip in range(patterns.shape[0]):
                simd.add_by_pattern(
                    &blocks[block, strip * step, 0], size, &values[0], values.shape[0],
                    &patterns[strip, 0, 0], n, &tables[0, 0], &sums[0, 0],
                )
            for r in range(n):
                memcpy(
                    &out[r, block * FB_PATTERN_COLUMNS], &sums[r, 0],
                    FB_PATTERN_COLUMNS * sizeof(double),
                )
            allow_interrupt(&work, n * blocks.shape[1] * FB_VECTOR_DOUBLES)
    return result


def dots_of_runs(
    const double[:, ::1] sums, const Py_ssize_t[::1] lefts, const Py_ssize_t[::1] rights,
    Py_ssize_t length,
):
    """Return dot products within each line of `sums`, with the shape (products, lines).

    Product i is of the `length` entries from `lefts[i]` on, and those from `rights[i]` on.
    """
    result = np.empty((lefts.shape[0], sums.shape[0]))
    cdef double[:, ::1] out = result
    cdef const double* x
    cdef const double* y
    cdef double s0, s1, s2, s3  # with four sums, one addition need not wait for the last
    cdef Py_ssize_t r, i, j
    with nogil:
        for r in range(sums.shape[0]):
            for i in range(lefts.shape[0]):
                x, y = &sums[r, lefts[i]], &sums[r, rights[i]]
                s0 = s1 = s2 = s3 = 0
                for _ in range(length >> 2):
                    s0, s1 = s0 + x[0] * y[0], s1 + x[1] * y[1]
                    s2, s3 = s2 + x[2] * y[2], s3 + x[3] * y[3]
                    x += 4
                    y += 4
                for j in range(length & 3):
                    s0 += x[j] * y[j]
                out[i, r] = (s0 + s2) + (s1 + s3)
    return result


cdef class PickedResiduals(Reducer):
    """Regresses k pairs of resampled residuals on a basis, when every row picks one of the rows.

    `basis` has the shape (rows, width). It may have a further vector for each level of a factor.
    Row i then has the entry `level_basis[i]` in that of level `levels[i]`, and 0 in the others.
    `loadings` has the shape (width + levels, k).

    A line of `residuals` has two halves, each of k rounded up. Let x and y be the picks from column
    j of the two halves. The outputs, of shape (5, k), are the products of loading j with the
    coefficients of x and of y, and then x'x, x'y and y'y of what the basis leaves unexplained.

    With a wide basis it is fast because the rows that picked the same residual are first added up,
    and a third of the residuals are picked by none. With a narrow one, sorting would cost more.
    """

    cdef const double[:, ::1] basis, residuals, loadings
    cdef const int32_t[::1] levels
    cdef const double[::1] level_basis, ones

    def __init__(self, basis, residuals, loadings, levels, level_basis):
        self.levels, self.level_basis = levels, level_basis
        self.basis, self.residuals, self.loadings = basis, residuals, loadings
        self.n_units, width = basis.shape
        self.ones = np.ones(self.n_units)
        self.n_outputs = 5 * loadings.shape[1]
        # The arrays of `reduce`, in their order there. The rest is for the two methods below it.
        self.n_scratch = (
            FB_VECTOR_DOUBLES + STRIP * width + (len(loadings) + 2) * residuals.shape[1]
            + max(3 * (self.n_units // 2 + 2), STRIP * residuals.shape[1])
        )

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t n = self.n_units, width = self.basis.shape[1]
        cdef Py_ssize_t both = self.residuals.shape[1]
        cdef double* strip = <double*>fb_aligned(tile.scratch)
        cdef double* coefficients = strip + STRIP * width
        cdef double* squares = coefficients + self.loadings.shape[0] * both
        cdef double* workspace = squares + 2 * both
        cdef int32_t* pickers = <int32_t*>workspace
        cdef const double* picks
        cdef Py_ssize_t r, i
        for r in range(tile.n_replicates):
            picks = <double*>tile.counts + r * tile.stride
            memset(coefficients, 0, (self.loadings.shape[0] + 2) * both * sizeof(double))
            if width == FB_VECTOR_DOUBLES:
                self.add_by_row(picks, workspace, coefficients, squares)
            else:
                self.add_by_pick(picks, strip, <int32_t*>workspace, coefficients, squares)
            if self.levels is not None:
                for i in range(n):
                    pickers[i] = <int32_t>picks[i]
                simd.add_rows(
                    &self.residuals[0, 0], both, pickers, &self.levels[0], &self.level_basis[0], n,
                    coefficients + width * both,
                )
            self.write_outputs(coefficients, squares, out + r, tile.out_stride)

    cdef void add_by_row(
        self, const double* picks, double* picked, double* coefficients, double* squares
    ) noexcept nogil:
        """Add the products of each strip of the basis and a copy of the residuals it picks."""
        cdef Py_ssize_t n = self.n_units, both = self.residuals.shape[1], first = 0, length, i
        cdef int32_t in_order[STRIP]
        cdef int32_t sources[STRIP]
        for i in range(STRIP):
            in_order[i] = i
        while first < n:
            length = min(<Py_ssize_t>STRIP, n - first)
            for i in range(length):
                sources[i] = <int32_t>picks[first + i]
                fb_prefetch(&self.residuals[sources[i], 0])
                fb_prefetch(&self.residuals[sources[i], both - 1])
            memset(picked, 0, length * both * sizeof(double))
            simd.add_rows(
                &self.residuals[0, 0], both, sources, in_order, &self.ones[0], length, picked
            )
            simd.add_cross_products(
                &self.basis[first, 0], self.basis.shape[1], picked, both, False, in_order,
                &self.ones[0], length, coefficients,
            )
            simd.add_products_of_halves(picked, both // 2, in_order, &self.ones[0], length, squares)
            first += length

    cdef void add_by_pick(
        self, const double* picks, double* strip, int32_t* starts, double* coefficients,
        double* squares,
    ) noexcept nogil:
        """Add the same products, from the total of the basis's rows that picked each residual."""
        cdef Py_ssize_t n = self.n_units, width = self.basis.shape[1]
        cdef Py_ssize_t both = self.residuals.shape[1], first = 0, end, n_picked, i
        cdef int32_t* pickers = starts + n + 2
        cdef int32_t* places = pickers + n
        cdef int32_t picked[STRIP]
        cdef double counts[STRIP]
        sort_by_pick(picks, n, starts, pickers, places)
        while first < n:
            end, n_picked = min(first + STRIP, n), 0
            for i in range(first, end):
                picked[n_picked], counts[n_picked] = i - first, starts[i + 1] - starts[i]
                n_picked += starts[i + 1] > starts[i]
            memset(strip, 0, (end - first) * width * sizeof(double))
            simd.add_rows(
                &self.basis[0, 0], width, pickers + starts[first], places + starts[first],
                &self.ones[0], starts[end] - starts[first], strip,
            )
            simd.add_cross_products(
                strip, width, &self.residuals[first, 0], both, False, picked, &self.ones[0],
                n_picked, coefficients,
            )
            simd.add_products_of_halves(
                &self.residuals[first, 0], both // 2, picked, counts, n_picked, squares
            )
            first = end

    cdef void write_outputs(
        self, const double* coefficients, const double* squares, double* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t half = self.residuals.shape[1] // 2, k = self.loadings.shape[1], a, j
        cdef double x, y, of_x, of_y, xx, xy, yy
        for j in range(k):
            of_x = of_y = 0
            xx, xy, yy = squares[j], squares[half + j], squares[2 * half + j]
            for a in range(self.loadings.shape[0]):
                x, y = coefficients[2 * a * half + j], coefficients[(2 * a + 1) * half + j]
                of_x, of_y = of_x + self.loadings[a, j] * x, of_y + self.loadings[a, j] * y
                xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
            out[j * stride], out[(k + j) * stride] = of_x, of_y
            out[(2 * k + j) * stride], out[(3 * k + j) * stride] = xx, xy
            out[(4 * k + j) * stride] = yy


cdef void sort_by_pick(
    const double* picks, Py_ssize_t n, int32_t* starts, int32_t* pickers, int32_t* places
) noexcept nogil:
    """List the rows that picked row i as `pickers[starts[i]:starts[i + 1]]`, by a counting sort.

    `places` gets the position within its strip of the row that each one picked.
    """
    cdef Py_ssize_t i
    cdef int32_t pick, position
    memset(starts, 0, (n + 2) * sizeof(int32_t))
    for i in range(n):
        starts[<int32_t>picks[i] + 2] += 1
    for i in range(n):
        starts[i + 2] += starts[i + 1]
    for i in range(n):
        pick = <int32_t>picks[i]
        position = starts[pick + 1]
        starts[pick + 1] += 1
        pickers[position], places[position] = i, pick % STRIP
