"""The base class of every reducer, the reducer `Sums`, and a few sums and scans of plain arrays.

`Sums` is fast because it has a loop for each form in which a sampler can write its counts, and
because each strip of a column stays in cache while all the replicates of a tile pass over it.

A *column* is one variable of the data. A matrix of `columns` has the shape (columns, units), so
that the values of each are adjacent in memory.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uintptr_t
from libc.string cimport memset

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last
from fastboot._kernel.sampler cimport BITS, INDICATORS, SPANS, UNIT_LIST, PickledAsArguments, Span
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_STEP_BYTES, FB_TALL_TILE, FB_VECTOR_BYTES, FB_VECTOR_DOUBLES, TILE,
    fb_aligned, fb_dot, fb_extent, fb_round_up_to_vector, simd,
)


cdef enum:
    # At least MANY_COLUMNS columns, of at most SHORT_COLUMN units, have special loops.
    SHORT_COLUMN = 256
    MANY_COLUMNS = 12
    MAX_GROUPS_OF_FOUR = SHORT_COLUMN >> 2
    STRIP = 2048  # units of a column that stay in cache for a tile; divides BLOCK
    LONGEST_UNSPLIT_SUM = 128  # as in NumPy's pairwise summation


def zero_columns(Py_ssize_t n_columns, Py_ssize_t n_units):
    """Return a matrix of zeros for `Sums`, of shape (n_columns, n_units rounded up).

    Each column of data is aligned in memory, and padded to whole vectors.
    """
    cdef Py_ssize_t length = fb_round_up_to_vector(n_units)
    cdef cnp.ndarray memory = np.zeros(n_columns * length + FB_VECTOR_DOUBLES)
    cdef Py_ssize_t first_aligned = -<uintptr_t>doubles(memory) % FB_VECTOR_BYTES // sizeof(double)
    return memory[first_aligned:first_aligned + n_columns * length].reshape(n_columns, length)


cdef void sum_short_columns(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write the sums of many short columns, by first transposing the tile's counts."""
    cdef double memory[SHORT_COLUMN * TILE + FB_VECTOR_DOUBLES]
    cdef double* weights = <double*>fb_aligned(memory)  # of shape (units, TILE)
    cdef Py_ssize_t length = columns.shape[1], unit, r, index
    for r in range(TILE):
        for unit in range(length):
            # A short tile is filled up with copies of its last replicate.
            index = min(r, tile.n_replicates - 1) * tile.stride + unit
            weights[unit * TILE + r] = (
                (<double*>tile.counts)[index] if tile.counts_are_doubles
                else (<uint8_t*>tile.counts)[index]
            )
    simd.dot_transposed(
        weights, TILE, tile.n_replicates, &columns[0, 0], length, columns.shape[0], length,
        out, out_stride,
    )


cdef void sum_under_indicators(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write the sums of many short columns under counts of 0 or 1.

    The counts of each group of four units pick one of that group's 16 tabulated subset sums.
    """
    cdef uint16_t offsets[MAX_GROUPS_OF_FOUR * FB_TALL_TILE]
    cdef double* tables = <double*>fb_aligned(tile.scratch)
    cdef Py_ssize_t length = columns.shape[1], group, r, subset
    cdef const uint8_t* counts
    memset(offsets, 0, length // 4 * FB_TALL_TILE * sizeof(uint16_t))
    for group in range(length // 4):
        for r in range(tile.n_replicates):
            counts = <uint8_t*>tile.counts + r * tile.stride + 4 * group
            # Pack four counts into four bits. Past the last unit the bytes may be anything, hence
            # the mask; the values there are 0, so those bits do no harm.
            subset = (counts[0] | counts[1] << 1 | counts[2] << 2 | counts[3] << 3) & 15
            offsets[group * FB_TALL_TILE + r] = (16 * group + subset) * FB_VECTOR_DOUBLES
    simd.dot_subsets(
        offsets, tile.n_replicates, &columns[0, 0], columns.shape[0], length, tables,
        out, out_stride,
    )


cdef void sum_over_spans(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write the sums over each replicate's spans of rows, given columns of cumulative sums.

    A span's sum is the difference between the cumulative sums at its two ends.
    """
    cdef const Span* span
    cdef const double* cumulative
    cdef double even_sum, odd_sum  # with two sums, one addition need not wait for the last
    cdef Py_ssize_t c, r
    for c in range(columns.shape[0]):
        cumulative = &columns[c, 0]
        for r in range(tile.n_replicates):
            span = <Span*>tile.counts + r * tile.stride
            even_sum = odd_sum = 0
            while span[0].end and span[1].end:
                even_sum += cumulative[span[0].end] - cumulative[span[0].first]
                odd_sum += cumulative[span[1].end] - cumulative[span[1].first]
                span += 2
            # What is left is one last span, or the empty one that ends the list.
            out[c * out_stride + r] = (
                even_sum + odd_sum + (cumulative[span.end] - cumulative[span.first])
            )


cdef void sum_over_unit_lists(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write the sums over each replicate's list of drawn units."""
    cdef const uint32_t* units
    cdef const double* column
    cdef double s0, s1, s2, s3  # with four sums, one addition need not wait for the last
    cdef Py_ssize_t n_draws = tile.end, c, r, i
    for c in range(columns.shape[0]):
        column = &columns[c, 0]
        for r in range(tile.n_replicates):
            units = <uint32_t*>(<double*>tile.counts + r * tile.stride)  # `stride` is in doubles
            s0 = s1 = s2 = s3 = 0
            for i in range(0, n_draws - 3, 4):
                s0, s1 = s0 + column[units[i]], s1 + column[units[i + 1]]
                s2, s3 = s2 + column[units[i + 2]], s3 + column[units[i + 3]]
            for i in range(n_draws & -4, n_draws):  # those after the last multiple of 4
                s0 += column[units[i]]
            out[c * out_stride + r] = (s0 + s1) + (s2 + s3)


cdef inline void tabulate_subset_sums(const double* terms, double* table) noexcept nogil:
    """Write the 256 subset sums of eight terms that lie FB_STEP_BYTES elements apart.

    Bit k of an index into the table says whether term k is in the subset.
    """
    cdef Py_ssize_t bit, i
    cdef double* with_term
    cdef double term
    table[0], table[1], table[2] = 0, terms[0], terms[FB_STEP_BYTES]
    table[3] = table[1] + table[2]
    for bit in range(2, 8):  # each further term doubles the table
        term = terms[bit * FB_STEP_BYTES]
        with_term = table + (1 << bit)
        for i in range(1 << bit):
            with_term[i] = table[i] + term


cdef void sum_under_bits(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write the sums under counts that are packed as bits, in the layout of `SignFlips.as_bits`.

    Each byte looks up the sum of the rows whose bits it sets. A tall tile repays the cost of the
    tables. Here `tile.end` is a number of bytes.
    """
    cdef double tables[8][256]  # one for each byte of a word
    cdef const uint8_t* bits
    cdef Py_ssize_t c, word, first_row, r, i, stride = tile.stride
    for c in range(columns.shape[0]):
        memset(out, 0, tile.n_replicates * sizeof(double))
        for word in range(tile.end // 8):
            # The row of the word's first bit: 512 for each earlier step of 64 bytes, plus the
            # position of the word's first byte within its step.
            first_row = 8 * word // FB_STEP_BYTES * 8 * FB_STEP_BYTES + 8 * word % FB_STEP_BYTES
            for i in range(8):
                tabulate_subset_sums(&columns[c, first_row + i], tables[i])
            bits = <uint8_t*>tile.counts + 8 * word
            for r in range(tile.n_replicates):
                out[r] += (
                    tables[0][bits[0]] + tables[1][bits[1]]
                    + tables[2][bits[2]] + tables[3][bits[3]]
                ) + (
                    tables[4][bits[4]] + tables[5][bits[5]]
                    + tables[6][bits[6]] + tables[7][bits[7]]
                )
                bits += stride
        out += out_stride


cdef void sum_under_counts(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Write each column's sum under each replicate's counts, or add it after the first block."""
    cdef Py_ssize_t length = columns.shape[1], begin = tile.begin, n_in_strip, c, r
    cdef Py_ssize_t end = min(fb_round_up_to_vector(tile.end), length)
    cdef Py_ssize_t count_bytes = sizeof(double) if tile.counts_are_doubles else 1
    cdef fb_dot* dot = simd.dot_doubles if tile.counts_are_doubles else simd.dot_bytes
    if length <= SHORT_COLUMN and columns.shape[0] >= MANY_COLUMNS:
        if begin == 0:
            sum_short_columns(tile, columns, out, out_stride)
        return
    if begin == 0:
        for c in range(columns.shape[0]):
            memset(out + c * out_stride, 0, tile.n_replicates * sizeof(double))
    while begin < end:
        n_in_strip = min(<Py_ssize_t>STRIP, end - begin)
        r = 0
        while r < tile.n_replicates:
            dot(
                tile.counts + (r * tile.stride + begin - tile.begin) * count_bytes, tile.stride,
                min(<Py_ssize_t>FB_DOT_REPLICATES, tile.n_replicates - r),
                &columns[0, begin], length, columns.shape[0], n_in_strip, out + r, out_stride,
            )
            r += FB_DOT_REPLICATES
        begin += n_in_strip


cdef class Reducer(PickledAsArguments):
    """Turns the counts of each replicate into `n_outputs` numbers.

    A reducer never changes once it is made, so threads can share it.
    """

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        """Write the outputs of the tile's replicates, or add to them after the first block."""


cdef class Sums(Reducer):
    """The sum of each column of data under the counts.

    `columns` comes from `zero_columns`, and its values must be finite.
    """

    cdef const double[:, ::1] columns

    def __init__(self, columns, n_units):
        self.columns = np.ascontiguousarray(columns)
        self.n_outputs = len(columns)
        self.n_units = n_units
        self.accepts_blocks = True
        cdef Py_ssize_t length = self.columns.shape[1]
        self.wants_tall_tile = length <= SHORT_COLUMN and len(columns) >= MANY_COLUMNS
        if self.wants_tall_tile:
            # 16 vectors of subset sums for each four units, and one to allow for alignment.
            self.n_scratch = (4 * length + 1) * FB_VECTOR_DOUBLES

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        if tile.form == SPANS:
            sum_over_spans(tile, self.columns, out, tile.out_stride)
        elif tile.form == UNIT_LIST:
            sum_over_unit_lists(tile, self.columns, out, tile.out_stride)
        elif tile.form == BITS:
            sum_under_bits(tile, self.columns, out, tile.out_stride)
        elif tile.form == INDICATORS and self.wants_tall_tile:
            sum_under_indicators(tile, self.columns, out, tile.out_stride)
        else:
            sum_under_counts(tile, self.columns, out, tile.out_stride)


def all_finite(values):
    """Return whether no value is infinite or NaN."""
    cdef cnp.ndarray array = contiguous(values)
    cdef Py_ssize_t n_finite, n = array.size
    with nogil:
        n_finite = simd.extent(doubles(array), n).count
    return n_finite == n


def origins_to_subtract(values):
    """Return an origin to subtract from each lane, of shape (*lanes, 1), or None if all are 0.

    A lane's origin is its value nearest 0, if all its values have one sign and that one is farther
    from 0 than their range is wide. Otherwise it is 0.
    """
    cdef cnp.ndarray array = contiguous(values), origins = with_last(array, 1)
    cdef Py_ssize_t n = last_length(array), lane
    cdef fb_extent extent
    cdef double nearest
    cdef bint is_far, any_nonzero = False
    for lane in range(<Py_ssize_t>origins.size):
        extent = simd.extent(doubles(array) + lane * n, n)
        nearest = min(max(extent.low, 0.0), extent.high)
        is_far = fabs(nearest) > extent.high - extent.low
        doubles(origins)[lane] = nearest * is_far  # 0 unless it is far
        any_nonzero |= doubles(origins)[lane] != 0
    return origins if any_nonzero else None


cdef inline double unsplit_sum(const double* terms, Py_ssize_t n) noexcept nogil:
    """Return the sum of a few terms, by way of eight interleaved partial sums."""
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0, s5 = 0, s6 = 0, s7 = 0, total
    for _ in range(n >> 3):  # the whole groups of eight
        s0, s1, s2, s3 = s0 + terms[0], s1 + terms[1], s2 + terms[2], s3 + terms[3]
        s4, s5, s6, s7 = s4 + terms[4], s5 + terms[5], s6 + terms[6], s7 + terms[7]
        terms += 8
    total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for i in range(n & 7):  # the rest
        total += terms[i]
    return total


cdef double pairwise_sum(const double* terms, Py_ssize_t n) noexcept nogil:
    """Return the sum of n terms by halves, so that rounding error grows only as log(n).

    NumPy adds in this same order.
    """
    cdef Py_ssize_t half = n >> 4 << 3  # n / 2, rounded down to a multiple of 8
    if n > LONGEST_UNSPLIT_SUM:
        return pairwise_sum(terms, half) + pairwise_sum(terms + half, n - half)
    return unsplit_sum(terms, n)


def lane_sums(terms):
    """Return the sums along the last axis, of shape (*lanes, 1)."""
    cdef cnp.ndarray array = contiguous(terms), totals = with_last(array, 1)
    cdef Py_ssize_t n = last_length(array), n_lanes = totals.size, lane
    with nogil:
        for lane in range(n_lanes):
            doubles(totals)[lane] = pairwise_sum(doubles(array) + lane * n, n)
    return totals


def leave_one_out_sums(terms):
    """Return the leave-one-out sums along the last axis, in the shape of `terms`."""
    cdef cnp.ndarray array = contiguous(terms), totals = lane_sums(array)
    cdef Py_ssize_t n = last_length(array), n_lanes = totals.size, lane, i, largest
    cdef cnp.ndarray result = with_last(array, n)
    cdef const double* lane_terms
    cdef double* out
    cdef double total, extreme
    cdef fb_extent extent
    with nogil:
        for lane in range(n_lanes):
            lane_terms = doubles(array) + lane * n
            out = doubles(result) + lane * n
            total = doubles(totals)[lane]
            extent = simd.extent(lane_terms, n)
            extreme = extent.high if extent.high >= -extent.low else extent.low
            for i in range(n):
                out[i] = total - lane_terms[i]
            # Subtracting an outlier would leave only its rounding error. So if a term is not
            # finite, or one outweighs all the others, sum afresh without the largest.
            if n and (extent.count < n or not fabs(extreme) < fabs(total - extreme)):
                largest = 0
                for i in range(n):
                    largest = i if fabs(lane_terms[i]) > fabs(lane_terms[largest]) else largest
                out[largest] = pairwise_sum(lane_terms, largest)
                out[largest] += pairwise_sum(lane_terms + largest + 1, n - largest - 1)
    return result
