"""The base of every reducer, and the one that sums columns under the counts."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uintptr_t
from libc.string cimport memset

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last
from fastboot._kernel.sampler cimport BITS, LISTED, MEMBERS, SPANS, Remade, Span
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_SLOTS, FB_STEP_BYTES, FB_TALL_TILE, TILE, fb_dot, fb_extent, simd,
)


cdef enum:
    SHORT_COLUMN = 256  # up to this length, and from this many, columns are summed across a tile
    MANY_COLUMNS = 12
    MOST_FOURS = SHORT_COLUMN >> 2
    STRIP = 2048  # units of a column that stay in cache for a tile; divides BLOCK


def zero_columns(Py_ssize_t n_columns, Py_ssize_t n_units):
    """A matrix as `Sums` needs it: each row padded with zeros and aligned to whole vectors."""
    cdef Py_ssize_t width = (n_units + FB_SLOTS - 1) // FB_SLOTS * FB_SLOTS
    cdef cnp.ndarray buffer = np.zeros(n_columns * width + FB_SLOTS)
    cdef Py_ssize_t skip = -<uintptr_t>doubles(buffer) % FB_STEP_BYTES // sizeof(double)
    return buffer[skip:skip + n_columns * width].reshape(n_columns, width)


cdef void add_short_sums(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef double memory[SHORT_COLUMN * TILE + FB_SLOTS]
    cdef double* weights = <double*>((<uintptr_t>memory + FB_STEP_BYTES - 1) & -FB_STEP_BYTES)
    cdef Py_ssize_t width = columns.shape[1], unit, r, at
    for r in range(TILE):
        for unit in range(width):
            at = min(r, tile.n_replicates - 1) * tile.stride + unit
            weights[unit * TILE + r] = (
                (<double*>tile.counts)[at] if tile.wide else (<uint8_t*>tile.counts)[at]
            )
    simd.dot_across(
        weights, TILE, tile.n_replicates, &columns[0, 0], width, columns.shape[0], width,
        out, out_stride,
    )


cdef void add_members(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef uint16_t picks[MOST_FOURS * FB_TALL_TILE]
    cdef double* tables = <double*>((<uintptr_t>tile.scratch + FB_STEP_BYTES - 1) & -FB_STEP_BYTES)
    cdef Py_ssize_t width = columns.shape[1], four, r, subset
    cdef const uint8_t* drawn
    memset(picks, 0, width // 4 * FB_TALL_TILE * sizeof(uint16_t))
    for four in range(width // 4):
        for r in range(tile.n_replicates):
            drawn = <uint8_t*>tile.counts + r * tile.stride + 4 * four
            # Past the last unit the terms are 0, and the bytes may be anything.
            subset = (drawn[0] | drawn[1] << 1 | drawn[2] << 2 | drawn[3] << 3) & 15
            picks[four * FB_TALL_TILE + r] = (16 * four + subset) * FB_SLOTS
    simd.dot_subsets(
        picks, tile.n_replicates, &columns[0, 0], columns.shape[0], width, tables, out, out_stride
    )


cdef void add_changes(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """How much each column changes across each span, added up."""
    cdef const Span* span
    cdef const double* column
    cdef double even, odd  # two chains hide the latency of addition
    cdef Py_ssize_t c, r
    for c in range(columns.shape[0]):
        column = &columns[c, 0]
        for r in range(tile.n_replicates):
            span, even, odd = <Span*>tile.counts + r * tile.stride, 0, 0
            while span[0].end and span[1].end:
                even += column[span[0].end] - column[span[0].first]
                odd += column[span[1].end] - column[span[1].first]
                span += 2
            out[c * out_stride + r] = even + odd + (column[span.end] - column[span.first])


cdef void add_listed(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef const uint32_t* units
    cdef const double* column
    cdef double s0, s1, s2, s3
    cdef Py_ssize_t n = tile.end, c, r, i
    for c in range(columns.shape[0]):
        column = &columns[c, 0]
        for r in range(tile.n_replicates):
            units = <uint32_t*>(<double*>tile.counts + r * tile.stride)
            s0 = s1 = s2 = s3 = 0
            for i in range(0, n - 3, 4):
                s0, s1 = s0 + column[units[i]], s1 + column[units[i + 1]]
                s2, s3 = s2 + column[units[i + 2]], s3 + column[units[i + 3]]
            for i in range(n & -4, n):
                s0 += column[units[i]]
            out[c * out_stride + r] = (s0 + s1) + (s2 + s3)


cdef inline void tabulate_subsets(const double* terms, double* table) noexcept nogil:
    """The 256 sums of eight terms that lie a step apart."""
    cdef Py_ssize_t bit, i
    cdef double* upper
    cdef double term
    table[0], table[1], table[2] = 0, terms[0], terms[FB_STEP_BYTES]
    table[3] = table[1] + table[2]
    for bit in range(2, 8):
        term, upper = terms[bit * FB_STEP_BYTES], table + (1 << bit)
        for i in range(1 << bit):
            upper[i] = table[i] + term


cdef void add_subsets(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """A byte looks up the sum of the units whose bits it sets. A tall tile repays the tables."""
    cdef double t[8][256]
    cdef const uint8_t* b
    cdef Py_ssize_t line, word, first, r, i, stride = tile.stride
    for line in range(columns.shape[0]):
        memset(out, 0, tile.n_replicates * sizeof(double))
        for word in range(tile.end // 8):
            first = 8 * word // FB_STEP_BYTES * 8 * FB_STEP_BYTES + 8 * word % FB_STEP_BYTES
            for i in range(8):
                tabulate_subsets(&columns[line, first + i], t[i])
            b = <uint8_t*>tile.counts + 8 * word
            for r in range(tile.n_replicates):
                out[r] += (
                    (t[0][b[0]] + t[1][b[1]] + t[2][b[2]] + t[3][b[3]])
                    + (t[4][b[4]] + t[5][b[5]] + t[6][b[6]] + t[7][b[7]])
                )
                b += stride
        out += out_stride


cdef void add_sums(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef Py_ssize_t width = columns.shape[1], begin = tile.begin, n, first
    cdef Py_ssize_t end = min((tile.end + FB_SLOTS - 1) // FB_SLOTS * FB_SLOTS, width)
    cdef Py_ssize_t item = sizeof(double) if tile.wide else 1
    cdef fb_dot* dot = simd.dot_doubles if tile.wide else simd.dot_bytes
    if width <= SHORT_COLUMN and columns.shape[0] >= MANY_COLUMNS:
        if begin == 0:
            add_short_sums(tile, columns, out, out_stride)
        return
    if begin == 0:
        for first in range(columns.shape[0]):
            memset(out + first * out_stride, 0, tile.n_replicates * sizeof(double))
    while begin < end:
        n = min(<Py_ssize_t>STRIP, end - begin)
        first = 0
        while first < tile.n_replicates:
            dot(
                tile.counts + (first * tile.stride + begin - tile.begin) * item, tile.stride,
                min(<Py_ssize_t>FB_DOT_REPLICATES, tile.n_replicates - first),
                &columns[0, begin], width, columns.shape[0], n, out + first, out_stride,
            )
            first += FB_DOT_REPLICATES
        begin += n


cdef class Reducer(Remade):
    """Turns the counts of each replicate into `n_outputs` numbers, and never changes."""

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        """Write the tile's outputs, or after the first block, add to them."""


cdef class Sums(Reducer):
    """The sum of each row of a finite matrix from `zero_columns`."""

    cdef const double[:, ::1] columns

    def __init__(self, columns, n_units):
        self.columns = np.ascontiguousarray(columns)
        self.n_outputs = len(columns)
        self.n_units = n_units
        self.by_block = True
        self.tabulates = self.columns.shape[1] <= SHORT_COLUMN and len(columns) >= MANY_COLUMNS
        self.n_scratch = self.tabulates * (4 * self.columns.shape[1] + 1) * FB_SLOTS

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        if tile.form == SPANS:
            add_changes(tile, self.columns, out, tile.out_stride)
        elif tile.form == LISTED:
            add_listed(tile, self.columns, out, tile.out_stride)
        elif tile.form == BITS:
            add_subsets(tile, self.columns, out, tile.out_stride)
        elif tile.form == MEMBERS and self.tabulates:
            add_members(tile, self.columns, out, tile.out_stride)
        else:
            add_sums(tile, self.columns, out, tile.out_stride)


def all_finite(values):
    cdef cnp.ndarray array = contiguous(values)
    cdef Py_ssize_t n_finite, n = array.size
    with nogil:
        n_finite = simd.extent(doubles(array), n).count
    return n_finite == n


def nearest_zero(values):
    """For each lane, its value nearest 0 if that dwarfs their range, or else 0; None for all 0."""
    cdef cnp.ndarray array = contiguous(values), origins = with_last(array, 1)
    cdef Py_ssize_t n = last_length(array), lane
    cdef fb_extent own
    cdef bint moved = False
    for lane in range(<Py_ssize_t>origins.size):
        own = simd.extent(doubles(array) + lane * n, n)
        doubles(origins)[lane] = min(max(own.low, 0.0), own.high)
        doubles(origins)[lane] *= fabs(doubles(origins)[lane]) > own.high - own.low
        moved |= doubles(origins)[lane] != 0
    return origins if moved else None


cdef inline double short_sum(const double* terms, Py_ssize_t n) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0
    for _ in range(n >> 3):
        a, b, c, d = a + terms[0], b + terms[1], c + terms[2], d + terms[3]
        e, f, g, h = e + terms[4], f + terms[5], g + terms[6], h + terms[7]
        terms += 8
    a = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(n & 7):
        a += terms[i]
    return a


cdef double pairwise_sum(const double* terms, Py_ssize_t n) noexcept nogil:
    """By halves, so that rounding errors grow with the logarithm of n. NumPy adds in this order."""
    cdef Py_ssize_t half = n >> 4 << 3
    if n > 128:
        return pairwise_sum(terms, half) + pairwise_sum(terms + half, n - half)
    return short_sum(terms, n)


def totals_of(terms):
    """The sums along the last axis, which is kept."""
    cdef cnp.ndarray array = contiguous(terms), totals = with_last(array, 1)
    cdef Py_ssize_t n = last_length(array), n_lanes = totals.size, lane
    with nogil:
        for lane in range(n_lanes):
            doubles(totals)[lane] = pairwise_sum(doubles(array) + lane * n, n)
    return totals


def sums_without_each(terms):
    """The sum along the last axis with each term left out in turn."""
    cdef cnp.ndarray array = contiguous(terms), totals = totals_of(array)
    cdef Py_ssize_t n = last_length(array), n_lanes = totals.size, lane, i, largest
    cdef cnp.ndarray result = with_last(array, n)
    cdef const double* own
    cdef double* out
    cdef double total, farthest
    cdef fb_extent ends
    with nogil:
        for lane in range(n_lanes):
            own, out = doubles(array) + lane * n, doubles(result) + lane * n
            total, ends = doubles(totals)[lane], simd.extent(own, n)
            farthest = ends.high if ends.high >= -ends.low else ends.low
            for i in range(n):
                out[i] = total - own[i]
            # Subtracting an outlier would leave only its rounding error.
            if n and (ends.count < n or not fabs(farthest) < fabs(total - farthest)):
                largest = 0
                for i in range(n):
                    largest = i if fabs(own[i]) > fabs(own[largest]) else largest
                out[largest] = pairwise_sum(own, largest)
                out[largest] += pairwise_sum(own + largest + 1, n - largest - 1)
    return result
