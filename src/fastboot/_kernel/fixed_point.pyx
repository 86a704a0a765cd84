"""The sum of a column under the counts, computed in integers.

It is fast because no count is turned into a double, and one instruction multiplies many bytes.

Each value is rounded to a whole multiple of one *resolution*, and that integer is held as up to
seven signed bytes. A *plane* is the same byte of every row. The few *large* values, which are far
larger than the rest, stay doubles and are summed separately.
"""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, ldexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport (
    FB_MAX_PLANES, FB_PLANE_ROWS, FB_PLANE_STEP, FB_VECTOR_BYTES, TILE, fb_aligned, fb_rounding,
    simd,
)

from fastboot._kernel.simd import SIMD_LEVEL

# More columns than this are quicker in doubles, since they share the cost of converting the counts.
if simd.dot_planes == NULL:
    MOST_FIXED_POINT_COLUMNS = 0
elif SIMD_LEVEL == "avx512":
    MOST_FIXED_POINT_COLUMNS = 2
else:
    MOST_FIXED_POINT_COLUMNS = 4

# Up to one row in this many may be large. They are tried in turn, as a heavy tail needs more.
ROWS_PER_LARGE_VALUE = 256, 128, 48

cdef enum:
    MAGNITUDE_BITS = 55  # those of seven bytes, less the sign
    SURELY_DRAWN = 40  # in practice, no resample misses this many given rows
    PILOT_ROWS = 8192  # a subsample of this size is enough to say what is large
    MIN_ROWS_PER_LARGE_VALUE = 16  # with more large values than this allows, the pilot has misled
    CACHED_BYTES = 1 << 17  # planes of this size stay in the second-level cache beside the counts
    N_EXPONENTS = 2048  # that a double can have
    BIAS = 1022  # a double whose stored exponent is e is below 2**(e - BIAS)

# Signed digits cannot quite reach 2**MAGNITUDE_BITS, so only this fraction of the range is used.
cdef double USABLE_RANGE = 0.99
cdef double[256] BYTE_AS_DOUBLE = list(range(256))  # a lookup is quicker than a conversion


cdef inline int stored_exponent(double value) noexcept nogil:
    """Return the 11 bits of a double that hold its exponent."""
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits >> 52 & (N_EXPONENTS - 1)


cdef inline Py_ssize_t lowest_set_bit(uint64_t mask) noexcept nogil:
    """Return the position of the lowest bit that is set."""
    # `mask & -mask` keeps only that bit, and as a double its exponent gives the position.
    return stored_exponent(mask & -mask) - BIAS - 1


cdef inline double large_limit(int top_exponent) noexcept nogil:
    """Return the least absolute value that is large, if the others have up to this exponent."""
    return ldexp(USABLE_RANGE, top_exponent - BIAS)


cdef inline bint is_scalable(int top_exponent) noexcept nogil:
    """Return whether values of this exponent can be scaled with no risk of overflow or underflow.

    An exponent of 0 is that of zeros, and is allowed.
    """
    if top_exponent == 0:
        return True
    return 2 * MAGNITUDE_BITS < top_exponent < N_EXPONENTS - 2 * MAGNITUDE_BITS


cdef class FixedPointSum(Reducer):
    """The sum of one column, under byte counts that draw each row once on average.

    It may be used only if it `is_accurate`, that is, as accurate as a sum of doubles in every
    resample. It must not be made if MOST_FIXED_POINT_COLUMNS is 0, as the primitives are missing.
    """

    cdef readonly bint is_accurate
    cdef readonly Py_ssize_t n_planes
    cdef double resolution  # the value of the integer 1
    cdef int8_t[::1] plane_memory
    cdef int8_t* planes  # of shape (groups of rows, n_planes, FB_PLANE_STEP)
    cdef Py_ssize_t[::1] large_rows
    cdef Py_ssize_t[::1] n_large_before  # for each strip of FB_PLANE_ROWS rows, and for the end
    cdef double[::1] large_values

    def __init__(self, const double[::1] column):
        cdef Py_ssize_t n = column.shape[0], n_large = 0, n_pilot_large = 0, i
        cdef Py_ssize_t pilot_stride = n // PILOT_ROWS | 1  # made odd
        cdef int32_t histogram[N_EXPONENTS]
        cdef int top_exponent = 0, exponent
        self.n_outputs = 1
        self.n_units = n
        self.accepts_blocks = True

        # Count the exponents of an evenly spaced pilot subsample.
        memset(histogram, 0, sizeof(histogram))
        for i in range((n - 1) // pilot_stride + 1):
            exponent = stored_exponent(column[i * pilot_stride] * (1 / USABLE_RANGE))
            histogram[exponent] += 1
            top_exponent = max(top_exponent, exponent)

        # Treat ever more values as large, until the rest can be rounded finely enough.
        for rows_per_large_value in ROWS_PER_LARGE_VALUE:
            n_allowed = n // pilot_stride // rows_per_large_value
            while top_exponent and n_pilot_large + histogram[top_exponent] <= n_allowed:
                n_pilot_large += histogram[top_exponent]
                top_exponent -= 1
            if is_scalable(top_exponent):
                n_large = self.choose_resolution(&column[0], top_exponent)
            if self.is_accurate:
                break

        if self.is_accurate:
            self.large_rows = np.empty(n_large, np.intp)
            self.large_values = np.empty(n_large)
            self.n_large_before = np.empty((n - 1) // FB_PLANE_ROWS + 2, np.intp)
            n_bytes = (n + FB_PLANE_STEP) * self.n_planes + FB_VECTOR_BYTES
            self.plane_memory = np.empty(n_bytes, np.int8)
            self.planes = <int8_t*>fb_aligned(&self.plane_memory[0])
            with nogil:
                self.write_planes(&column[0], large_limit(top_exponent))

    cdef Py_ssize_t choose_resolution(self, const double* column, int top_exponent) noexcept nogil:
        """Set `resolution`, `n_planes` and `is_accurate`, and return the number of large values."""
        cdef double scale = ldexp(1, MAGNITUDE_BITS - (top_exponent - BIAS if top_exponent else 0))
        cdef double limit = large_limit(top_exponent)
        cdef fb_rounding rounding = simd.measure_rounding(column, self.n_units, limit, scale)
        # A low estimate of a resample's sum of absolute values, to which the error of a sum of
        # doubles is proportional. It counts each large value as the largest of the others, and
        # supposes that the resample misses as many of those as it can.
        cdef double low_total = (
            rounding.total + (rounding.n_large - SURELY_DRAWN) * rounding.largest
        )
        cdef uint64_t bits_in_use = 0
        cdef Py_ssize_t i
        self.is_accurate = rounding.error <= 2 * DBL_EPSILON * max(low_total, 0.0)
        self.is_accurate &= rounding.n_large <= self.n_units // MIN_ROWS_PER_LARGE_VALUE
        self.resolution = 1 / scale

        # If nothing is rounded, as with whole numbers, drop the low bits that are 0 in every value.
        if rounding.error == 0:
            for i in range(self.n_units):
                bits_in_use |= <int64_t>(column[i] * scale if fabs(column[i]) < limit else 0)
        while bits_in_use and bits_in_use % 2 == 0:
            bits_in_use //= 2
            rounding.largest /= 2
            self.resolution *= 2

        # Use the fewest planes for which the top digit is at most 127.
        self.n_planes = 1
        while (
            self.n_planes < FB_MAX_PLANES and rounding.largest > ldexp(127, 8 * self.n_planes - 8)
        ):
            self.n_planes += 1
        return rounding.n_large

    cdef void write_planes(self, const double* column, double limit) noexcept nogil:
        """Write the column's planes, and list its large values: those that reach `limit`."""
        cdef Py_ssize_t n_large = 0, first = 0, row
        cdef double padded[FB_PLANE_STEP]
        cdef const double* values
        cdef uint64_t large_mask
        while first < self.n_units:
            values = column + first
            if first % FB_PLANE_ROWS == 0:
                self.n_large_before[first // FB_PLANE_ROWS] = n_large
            if first + FB_PLANE_STEP > self.n_units:
                memset(padded, 0, sizeof(padded))
                memcpy(padded, values, (self.n_units - first) * sizeof(double))
                values = padded
            large_mask = simd.split_planes(
                values, limit, 1 / self.resolution, self.n_planes,
                self.planes + first * self.n_planes,
            )
            while large_mask:
                row = first + lowest_set_bit(large_mask)
                self.large_rows[n_large], self.large_values[n_large] = row, column[row]
                n_large += 1
                large_mask &= large_mask - 1  # clears that bit
            first += FB_PLANE_STEP
        self.n_large_before[self.n_large_before.shape[0] - 1] = n_large

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t begin = tile.begin, end = min(tile.end, self.n_units), strip, n, r, k
        cdef const uint8_t* counts
        cdef double integer_sums[TILE]
        cdef double large_sum
        cdef Py_ssize_t first_large, end_large
        if begin == 0:
            memset(out, 0, tile.n_replicates * sizeof(double))
        while begin < end:
            n, strip = min(<Py_ssize_t>FB_PLANE_ROWS, end - begin), begin // FB_PLANE_ROWS
            counts = <uint8_t*>tile.counts + begin - tile.begin
            simd.dot_planes(  # it prefetches if the planes are too large for the cache
                counts, tile.stride, tile.n_replicates, self.planes + begin * self.n_planes,
                self.n_planes, n, self.n_units * self.n_planes > CACHED_BYTES, integer_sums,
            )
            first_large, end_large = self.n_large_before[strip], self.n_large_before[strip + 1]
            for r in range(tile.n_replicates):
                large_sum = 0
                for k in range(first_large, end_large):
                    large_sum += (
                        BYTE_AS_DOUBLE[counts[self.large_rows[k] - begin]] * self.large_values[k]
                    )
                out[r] += large_sum + self.resolution * integer_sums[r]
                counts += tile.stride
            begin += n
