"""Sums of a column in integers, which spares turning each count into a double.

The column becomes whole multiples of one unit, each held as up to seven signed bytes. A *plane* is
the same byte of every row. The few rows that are far larger than the rest stay doubles.
"""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, ldexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport (
    FB_PLANE_ROWS, FB_PLANE_STEP, FB_STEP_BYTES, TILE, fb_rounding, simd,
)

from fastboot._kernel.simd import SIMD_LEVEL

# More columns than this share the cost of turning counts into doubles, and are quicker so.
MOST_FIXED_POINT_COLUMNS = 0 if simd.dot_planes == NULL else 2 if SIMD_LEVEL == "avx512" else 4
LARGE_SHARES = 256, 128, 48  # up to one row in this many stays a double; a heavy tail needs more

cdef enum:
    MOST_PLANES = 7
    BITS = 55  # of a magnitude
    SURELY_DRAWN = 40  # no resample misses this many given rows
    PILOT = 8192  # rows enough to say what is large
    NEAR_BYTES = 1 << 17  # of planes that stay in the second-level cache beside the counts
    N_EXPONENTS = 2048
    BIAS = 1022

cdef double FULLEST = 0.99  # of their power of two, the most that signed digits can reach
cdef double[256] AS_DOUBLE = list(range(256))  # looking a count up is quicker than converting it


cdef inline int exponent_of(double value) noexcept nogil:
    """Of the power of two above it, plus the bias."""
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits >> 52 & (N_EXPONENTS - 1)


cdef inline double limit_of(int top) noexcept nogil:
    """The least magnitude that stays a double, if the others have up to this exponent."""
    return ldexp(FULLEST, top - BIAS)


cdef class FixedPointSum(Reducer):
    """Of a column, under byte counts that draw each row once on average.

    It may be used only if it `is_accurate`: as much so as a sum of doubles, in every resample.
    """

    cdef readonly bint is_accurate
    cdef readonly Py_ssize_t n_planes
    cdef double unit
    cdef int8_t[::1] memory
    cdef int8_t* planes  # for each step of rows, one plane after another
    cdef Py_ssize_t[::1] large_rows, large_before  # and how many precede each stretch
    cdef double[::1] large_values

    def __init__(self, const double[::1] column):
        cdef Py_ssize_t n = column.shape[0], stride = n // PILOT | 1, n_above = 0, i
        cdef int32_t tally[N_EXPONENTS]
        cdef int top = 0, exponent
        cdef Py_ssize_t n_large = 0
        self.n_outputs, self.n_units, self.by_block = 1, n, True
        memset(tally, 0, sizeof(tally))
        for i in range((n - 1) // stride + 1):
            exponent = exponent_of(column[i * stride] * (1 / FULLEST))
            tally[exponent] += 1
            top = max(top, exponent)
        for share in LARGE_SHARES:
            while top and n_above + tally[top] <= n // stride // share:
                n_above, top = n_above + tally[top], top - 1
            if (top == 0 or top > 2 * BITS) and top < N_EXPONENTS - 2 * BITS:
                n_large = self.measure(&column[0], top)
            if self.is_accurate:
                break
        if self.is_accurate:
            self.large_rows, self.large_values = np.empty(n_large, np.intp), np.empty(n_large)
            self.large_before = np.empty((n - 1) // FB_PLANE_ROWS + 2, np.intp)
            self.memory = np.empty((n + FB_PLANE_STEP) * self.n_planes + FB_STEP_BYTES, np.int8)
            self.planes = &self.memory[-<uintptr_t>&self.memory[0] % FB_STEP_BYTES]
            with nogil:
                self.lay_out(&column[0], limit_of(top))

    cdef Py_ssize_t measure(self, const double* column, int top) noexcept nogil:
        """Find the unit, the planes, and whether that rounding matters. Count the large rows."""
        cdef double scale = ldexp(1, BITS - (top - BIAS if top else 0)), limit = limit_of(top)
        cdef fb_rounding found = simd.rounding(column, self.n_units, limit, scale)
        cdef double total = found.total + (found.n_large - SURELY_DRAWN) * found.largest
        cdef uint64_t any_bits = 0
        cdef Py_ssize_t i
        self.is_accurate = found.error <= 2 * DBL_EPSILON * max(total, 0.0)
        self.is_accurate &= found.n_large <= self.n_units // 16  # or the pilot has misled
        self.unit, self.n_planes = 1 / scale, 1
        for i in range(self.n_units if found.error == 0 else 0):
            any_bits |= <int64_t>(column[i] * scale if fabs(column[i]) < limit else 0)
        while any_bits and any_bits % 2 == 0:
            any_bits, found.largest, self.unit = any_bits // 2, found.largest / 2, 2 * self.unit
        while self.n_planes < MOST_PLANES and found.largest > ldexp(127, 8 * self.n_planes - 8):
            self.n_planes += 1
        return found.n_large

    cdef void lay_out(self, const double* column, double limit) noexcept nogil:
        cdef Py_ssize_t n_large = 0, first = 0, row
        cdef double last_step[FB_PLANE_STEP]
        cdef const double* values
        cdef uint64_t large
        while first < self.n_units:
            values = column + first
            if first % FB_PLANE_ROWS == 0:
                self.large_before[first // FB_PLANE_ROWS] = n_large
            if first + FB_PLANE_STEP > self.n_units:
                memset(last_step, 0, sizeof(last_step))
                memcpy(last_step, values, (self.n_units - first) * sizeof(double))
                values = last_step
            large = simd.split_planes(
                values, limit, 1 / self.unit, self.n_planes, self.planes + first * self.n_planes
            )
            while large:
                row = first + exponent_of(large & -large) - BIAS - 1  # its lowest bit
                self.large_rows[n_large], self.large_values[n_large] = row, column[row]
                n_large, large = n_large + 1, large & (large - 1)
            first += FB_PLANE_STEP
        self.large_before[self.large_before.shape[0] - 1] = n_large

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t begin = tile.begin, end = min(tile.end, self.n_units), stretch, n, r, k
        cdef const uint8_t* counts
        cdef double wholes[TILE]
        cdef double large
        cdef Py_ssize_t first, last
        if begin == 0:
            memset(out, 0, tile.n_replicates * sizeof(double))
        while begin < end:
            n, stretch = min(<Py_ssize_t>FB_PLANE_ROWS, end - begin), begin // FB_PLANE_ROWS
            counts = <uint8_t*>tile.counts + begin - tile.begin
            simd.dot_planes(
                counts, tile.stride, tile.n_replicates, self.planes + begin * self.n_planes,
                self.n_planes, n, self.n_units * self.n_planes > NEAR_BYTES, wholes,
            )
            first, last = self.large_before[stretch], self.large_before[stretch + 1]
            for r in range(tile.n_replicates):
                large = 0
                for k in range(first, last):
                    large += AS_DOUBLE[counts[self.large_rows[k] - begin]] * self.large_values[k]
                out[r] += large + self.unit * wholes[r]
                counts += tile.stride
            begin += n
