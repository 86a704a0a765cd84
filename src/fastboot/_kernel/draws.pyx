"""Samplers of blocks for time series, of subsamples, and of counts that do not fit in a byte.

They are fast because they draw their random numbers in batches, look most discrete outcomes up in a
table, and handle a block by its two ends instead of row by row.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_gamma

from fastboot._kernel.sampler cimport (
    BLOCK, COUNTS, SPANS, UNIT_LIST, Cursor, PickledAsArguments, Sampler, Span, bytes_per_count,
    padded_length,
)
from fastboot._kernel.simd cimport FB_STEP_BYTES, simd
from fastboot._kernel.stream cimport (
    BATCH, FOR_COUNTS, Stream, as_bit_generator, draw_integers, next_uniform, seed_stream,
)


cdef enum:
    N_CELLS = 4096  # equal pieces of the interval from 0 to 1, of which 12 random bits choose one
    UNSETTLED = 65535  # marks a cell that holds several outcomes, or one too large for the table
    WEIGHTS_BLOCK = 2048  # doubles that stay in the first-level cache; one strip of `Sums`


cdef class DiscreteDistribution(PickledAsArguments):
    """A distribution on 0, 1, 2, ..., drawn by inverting its `cumulative` probabilities.

    The last outcome takes whatever probability is left. Twelve random bits settle all but a few
    draws through a table. The rest take 53 more bits.
    """

    cdef const double[::1] cumulative  # times N_CELLS
    cdef uint16_t cell_outcomes[N_CELLS]

    def __init__(self, cumulative):
        scaled = np.append(cumulative[:len(cumulative) - 1] * N_CELLS, INFINITY)
        first_in_cell = np.searchsorted(scaled, np.arange(N_CELLS), "right")
        last_in_cell = np.searchsorted(scaled, np.arange(1, N_CELLS + 1), "left")
        is_settled = first_in_cell == last_in_cell
        table = np.where(is_settled, np.minimum(first_in_cell, UNSETTLED), UNSETTLED)
        cdef const uint16_t[::1] cell_outcomes = table.astype(np.uint16)
        memcpy(self.cell_outcomes, &cell_outcomes[0], sizeof(self.cell_outcomes))
        self.cumulative = scaled


cdef uint32_t search_outcome(DiscreteDistribution distribution, double position) noexcept nogil:
    """Return the outcome at a position between 0 and N_CELLS, by binary search."""
    cdef Py_ssize_t low = 0, high = distribution.cumulative.shape[0] - 1, middle
    while low < high:
        middle = (low + high) // 2
        if distribution.cumulative[middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void draw_outcomes(
    DiscreteDistribution distribution, Stream* stream, uint32_t* out, Py_ssize_t n
) noexcept nogil:
    """Write n <= BATCH independent draws from the distribution."""
    cdef uint64_t words[BATCH >> 2]  # each word serves four draws
    cdef uint16_t random[BATCH]
    cdef Py_ssize_t i
    simd.words(&stream.slots, words, (n + 3) // 4)
    memcpy(random, words, n * sizeof(uint16_t))
    for i in range(n):
        out[i] = distribution.cell_outcomes[random[i] % N_CELLS]
        if out[i] == UNSETTLED:
            out[i] = search_outcome(distribution, random[i] % N_CELLS + next_uniform(stream))


cdef class Blocks(Sampler):
    """The block bootstrap: joins blocks of consecutive rows, and cuts the series to `n_rows`.

    A block starts at any of the first `n_starts` rows, and has `length` rows. Given a distribution
    of `extra_rows`, it has one row more than a draw from that, and `length` is only a rough mean.

    With `write_spans`, the sampler lists each span's first row and end instead of counts. Its units
    are then the n_rows + 1 boundaries around the rows. A block that wraps around is two spans.
    """

    cdef Py_ssize_t n_starts, length
    cdef DiscreteDistribution extra_rows

    def __init__(self, key, sample, n_rows, n_starts, length, extra_rows, write_spans=False):
        n_units = n_rows + 1 if write_spans else n_rows
        super().__init__(key, sample, [n_units], [n_rows])
        self.n_starts, self.length, self.extra_rows = n_starts, length, extra_rows
        self.form = SPANS if write_spans else COUNTS
        self.counts_are_doubles = write_spans  # a span is as large as a double
        self.stream_shift = 0
        self.cost = 2.0 / length + (0 if write_spans else 0.4)

    def as_spans(self):
        """Return a sampler that writes the same blocks as a list of spans."""
        return Blocks(*self.arguments, True)

    def with_stream(self, key, sample):
        """Return the same kind of sampler with other random streams."""
        return Blocks(key, sample, *self.arguments[2:])

    cdef Py_ssize_t draw_spans(
        self, Stream* stream, Py_ssize_t* rows_left, Span* out
    ) noexcept nogil:
        """Draw a batch of blocks, write their spans (at most 2 * BATCH), and return how many.

        `rows_left` holds the rows that the resample still lacks, and is reduced by those drawn.
        """
        cdef uint32_t extra_rows[BATCH]
        cdef Py_ssize_t n_rows = self.n_draws, n_lacking = rows_left[0], n_spans = 0, i, end, length
        cdef Py_ssize_t batch = min(<Py_ssize_t>BATCH, n_lacking // self.length + 4)
        cdef const uint32_t* starts = draw_integers(stream, self.n_starts, batch, 0)
        if self.extra_rows is None:
            for i in range(batch):
                extra_rows[i] = self.length - 1
        else:
            draw_outcomes(self.extra_rows, stream, extra_rows, batch)
        for i in range(batch):
            length = <Py_ssize_t>extra_rows[i] + 1
            end = starts[i] + length
            if end > n_rows or length >= n_lacking:  # the block wraps around, or is the last
                length = min(length, n_lacking)
                end = starts[i] + length
                if end > n_rows:
                    out[n_spans], out[n_spans + 1] = Span(starts[i], n_rows), Span(0, end - n_rows)
                else:
                    out[n_spans] = Span(starts[i], end)
                n_spans += 1 + (end > n_rows)  # two if it wraps
                n_lacking -= length
                if n_lacking == 0:
                    break
            else:
                out[n_spans] = Span(starts[i], end)
                n_spans += 1
                n_lacking -= length
        rows_left[0] = n_lacking
        return n_spans

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Span spans[2 * BATCH]
        cdef Span* next_span = <Span*>out
        cdef uint8_t* counts = <uint8_t*>out
        cdef uint8_t cumulative = 0
        cdef Py_ssize_t rows_left = self.n_draws, i
        if self.form == SPANS:
            while rows_left:
                next_span += self.draw_spans(&cursor.stream, &rows_left, next_span)
            next_span[0] = Span(0, 0)
            return
        # Mark +1 where each span starts and -1 where it ends. The cumulative sums of those marks
        # are the counts, even though a negative mark wraps around in a byte.
        memset(counts, 0, end + 1)
        while rows_left:
            for i in range(self.draw_spans(&cursor.stream, &rows_left, spans)):
                counts[spans[i].first] += 1
                counts[spans[i].end] -= 1
        for i in range(end):
            cumulative += counts[i]
            counts[i] = cumulative

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """Write the rows block by block. The counts lack that order, so draw the blocks again."""
        cdef Span spans[2 * BATCH]
        cdef Stream stream
        cdef Py_ssize_t rows_left = self.n_draws, i, row
        seed_stream(&stream, &self.key, FOR_COUNTS, replicate)
        while rows_left:
            for i in range(self.draw_spans(&stream, &rows_left, spans)):
                for row in range(spans[i].first, spans[i].end):
                    out[0] = row
                    out += 1


cdef class Dirichlet(Sampler):
    """The Bayesian bootstrap's weights (Rubin, 1981), scaled to add up to the number of rows.

    If `is_large`, the exponential variates come from vector logarithms. Rows are then taken in
    blocks that stay in cache, and each block's share of the weight is a beta variate. With
    `multiplicities`, unit i stands for that many equal rows, and gets their total weight.
    """

    cdef bint is_large
    cdef const int64_t[::1] multiplicities
    cdef const Py_ssize_t[::1] kinds  # the units that stand for more than one row

    def __init__(self, key, sample, n_rows, is_large, multiplicities=None):
        n_units = n_rows if multiplicities is None else len(multiplicities)
        super().__init__(key, sample, [n_units], [n_rows])
        self.is_large, self.multiplicities = is_large, multiplicities
        self.kinds = np.flatnonzero([] if multiplicities is None else multiplicities > 1)
        if is_large and multiplicities is None:
            self.block_size = WEIGHTS_BLOCK
        self.counts_are_doubles = self.real = True
        self.cost = 1 if is_large else 4

    def stratum_sizes(self):
        return [self.n_units]

    def over(self, multiplicities, sizes):
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows."""
        return Dirichlet(*self.arguments, multiplicities.astype(np.int64))

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef bitgen_t generator = as_bit_generator(&cursor.stream)
        cdef double* weights = <double*>out
        cdef double total = 0, of_block, scale, weight
        cdef Py_ssize_t n = end - begin, i, unit
        if self.is_large:
            simd.words(&cursor.stream.slots, <uint64_t*>out, n)
            total = simd.to_exponentials(weights, n)
            memset(weights + n, 0, FB_STEP_BYTES)  # spare words, which may read as NaN
        else:
            for unit in range(n):
                weights[unit] = random_standard_exponential(&generator)
                total += weights[unit]
        for i in range(self.kinds.shape[0]):  # the first row of a kind has its variate already
            unit = self.kinds[i]
            weight = random_standard_gamma(&generator, self.multiplicities[unit] - 1)
            weights[unit] += weight
            total += weight

        if begin == 0:
            cursor.weight_left = self.n_draws
        of_block = cursor.weight_left
        if end < self.n_units:  # this block's total is itself the first gamma variate of the beta
            of_block *= total / (total + random_standard_gamma(&generator, self.n_units - end))
        cursor.weight_left -= of_block
        scale = of_block / total
        for unit in range(n):
            weights[unit] *= scale


cdef class FewUnits(Sampler):
    """Draws a small part of the units, with replacement if it `replaces`, for `Subsample`.

    The time follows the draws, and not the units. A buffer's workspace lists the units that were
    last drawn into it, so only those need clearing. With `as_unit_list`, the buffer is that list,
    and its workspace has a bit for each unit.
    """

    cdef readonly bint replaces
    cdef Py_ssize_t n_rows

    def __init__(self, key, sample, n_rows, n_draws, replaces, as_unit_list=False):
        super().__init__(key, sample, [n_rows], [n_draws])
        self.replaces, self.n_rows = replaces, n_rows
        if as_unit_list:
            self.form, self.counts_are_doubles = UNIT_LIST, True  # which makes room for the list
            self.n_units = self.block_size = n_draws
            self.n_workspace = padded_length(n_rows // 64 + 1)
        else:
            self.n_workspace = padded_length(n_draws * sizeof(uint32_t))
        self.cost = 4.0 * n_draws / self.n_units

    def as_list(self):
        """Return a sampler that writes the same draws as a list of units."""
        return FewUnits(*self.arguments, True)

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef bint is_list = self.form == UNIT_LIST
        cdef uint8_t* workspace = <uint8_t*>out + padded_length(end) * bytes_per_count(self)
        cdef uint32_t* drawn = <uint32_t*>(out if is_list else workspace)
        cdef uint8_t* marks = workspace if is_list else <uint8_t*>out  # bits, or else counts
        cdef Py_ssize_t n_drawn = 0, n_draws = self.n_draws, batch, i
        cdef int shift = 3 if is_list else 0  # from a unit to its byte
        cdef bint replaces = self.replaces
        cdef const uint32_t* units
        cdef uint8_t bit
        for i in range(n_draws):
            marks[drawn[i] >> shift] = 0
        while n_drawn < n_draws:
            batch = min(<Py_ssize_t>BATCH, n_draws - n_drawn)
            units = draw_integers(&cursor.stream, self.n_rows, batch, 0)
            for i in range(batch):
                drawn[n_drawn] = units[i]
                if replaces:
                    marks[units[i] >> shift] += 1
                    n_drawn += 1
                else:  # the next unit overwrites one that was drawn before
                    bit = 1 << (units[i] & 7 if is_list else 0)
                    n_drawn += (marks[units[i] >> shift] & bit) == 0
                    marks[units[i] >> shift] |= bit

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the units in the order drawn, which is random already."""
        cdef const uint32_t* drawn = <uint32_t*>(<uint8_t*>counts + padded_length(self.n_units))
        cdef Py_ssize_t i
        for i in range(self.n_draws):
            out[i] = drawn[i]


cdef class EqualWeights(Sampler):
    """Gives every unit the same weight, draws / n_units, in every replicate."""

    def __init__(self, n_units, draws):
        super().__init__((0, 0), 0, [n_units], [draws])
        self.counts_are_doubles = self.real = True

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Py_ssize_t unit
        for unit in range(end):
            (<double*>out)[unit] = <double>self.n_draws / end


cdef class LargeCountMultinomial(Sampler):
    """Multinomial counts of any size, for when the draws far outnumber the units.

    Each unit's count is drawn from `poisson`, whose rate should leave the total just short of
    `draws`. Uniform draws make up the rest. `multinomial.pyx` says why that is exact.
    """

    cdef DiscreteDistribution poisson

    def __init__(self, key, sample, n_units, draws, poisson):
        super().__init__(key, sample, [n_units], [draws])
        self.poisson = poisson
        self.counts_are_doubles = True
        self.cost = 1.5

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef double* counts = <double*>out
        cdef uint32_t poisson_counts[BATCH]
        cdef const uint32_t* units
        cdef int64_t draws_left = -1
        cdef Py_ssize_t first_unit, batch, i
        while draws_left < 0:  # start again if the Poisson total is too large
            draws_left, first_unit = self.n_draws, 0
            while first_unit < end:
                batch = min(<Py_ssize_t>BATCH, end - first_unit)
                draw_outcomes(self.poisson, &cursor.stream, poisson_counts, batch)
                for i in range(batch):
                    counts[first_unit + i] = poisson_counts[i]
                    draws_left -= poisson_counts[i]
                first_unit += batch
        while draws_left > 0:
            batch = min(<int64_t>BATCH, draws_left)
            units = draw_integers(&cursor.stream, end, batch, 0)
            for i in range(batch):
                counts[units[i]] += 1
            draws_left -= batch


cdef class WildWeights(Sampler):
    """Gives each unit an independent draw from `values` as its weight, as the wild bootstrap does.

    The index of the value is drawn from `distribution`, or uniformly if that is None.
    """

    cdef const double[::1] values
    cdef DiscreteDistribution distribution

    def __init__(self, key, n_units, values, distribution):
        super().__init__(key, 0, [n_units], [n_units])
        self.values, self.distribution = values, distribution
        self.counts_are_doubles = self.real = True
        self.block_size = BLOCK
        self.cost = 1

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef double* weights = <double*>out
        cdef const double* values = &self.values[0]
        cdef uint32_t outcomes[BATCH]
        cdef const uint32_t* indices = outcomes
        cdef Py_ssize_t batch, i
        while begin < end:
            batch = min(<Py_ssize_t>BATCH, end - begin)
            if self.distribution is None:
                indices = draw_integers(&cursor.stream, self.values.shape[0], batch, 0)
            else:
                draw_outcomes(self.distribution, &cursor.stream, outcomes, batch)
            for i in range(batch):
                weights[i] = values[indices[i]]
            weights += batch
            begin += batch
