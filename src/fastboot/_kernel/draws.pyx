"""Samplers of blocks for time series, and of counts that do not fit a byte."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_exponential

from fastboot._kernel.sampler cimport BLOCK, COUNTS, SPANS, Cursor, Remade, Sampler, Span
from fastboot._kernel.simd cimport simd
from fastboot._kernel.stream cimport (
    BATCH, FOR_COUNTS, Stream, as_bit_generator, draw_below, next_fraction, seed_stream,
)


cdef enum:
    CELLS = 4096
    UNSETTLED = 65535


cdef class Law(Remade):
    """Any distribution on 0, 1, 2, ..., by inverting its cumulative probabilities.

    Twelve random bits settle all but a few draws through a table. The rest take 53 more.
    """

    cdef const double[::1] cumulative  # in cells; the last outcome takes whatever is left
    cdef uint16_t outcomes[CELLS]

    def __init__(self, cumulative):
        scaled = np.append(cumulative[:len(cumulative) - 1] * CELLS, INFINITY)
        first = np.searchsorted(scaled, np.arange(CELLS), "right")
        last = np.searchsorted(scaled, np.arange(1, CELLS + 1), "left")
        settled = np.where(first == last, np.minimum(first, UNSETTLED), UNSETTLED)
        cdef const uint16_t[::1] outcomes = settled.astype(np.uint16)
        memcpy(self.outcomes, &outcomes[0], sizeof(self.outcomes))
        self.cumulative = scaled


cdef uint32_t settle(Law law, double position) noexcept nogil:
    cdef Py_ssize_t low = 0, high = law.cumulative.shape[0] - 1, middle
    while low < high:
        middle = (low + high) // 2
        if law.cumulative[middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void draw_from(Law law, Stream* stream, uint32_t* out, Py_ssize_t n) noexcept nogil:
    """n <= BATCH outcomes."""
    cdef uint64_t random[BATCH >> 2]
    cdef uint16_t cells[BATCH]
    cdef Py_ssize_t i
    simd.words(&stream.slots, random, (n + 3) // 4)
    memcpy(cells, random, n * sizeof(uint16_t))
    for i in range(n):
        out[i] = law.outcomes[cells[i] % CELLS]
        if out[i] == UNSETTLED:
            out[i] = settle(law, cells[i] % CELLS + next_fraction(stream))


cdef class Blocks(Sampler):
    """Joins blocks that start anywhere among the first `n_starts` rows, and cuts them to length.

    Each has `length` rows, or given a law, one more than a draw from it. With `spans`, the sampler
    lists each span's first row and end, over units that are the n + 1 gaps around the rows.
    A block that wraps around is two spans.
    """

    cdef Py_ssize_t n_starts, length
    cdef Law extra

    def __init__(self, key, sample, n_rows, n_starts, length, extra, spans=False):
        super().__init__(key, sample, [n_rows + spans], [n_rows])
        self.n_starts, self.length, self.extra = n_starts, length, extra
        self.form, self.wide = SPANS if spans else COUNTS, spans
        self.shift = 0
        self.cost = 2.0 / length + (0 if spans else 0.4)

    def as_spans(self):
        return Blocks(*self.arguments, True)

    def with_stream(self, key, sample):
        return Blocks(key, sample, *self.arguments[2:])

    cdef Py_ssize_t next_spans(self, Stream* stream, Py_ssize_t* left, Span* out) noexcept nogil:
        """Write up to 2 * BATCH spans towards the rows `left`, and return how many."""
        cdef uint32_t extra[BATCH]
        cdef Py_ssize_t n = self.n_draws, rows = left[0], count = 0, i, end, length
        cdef Py_ssize_t batch = min(<Py_ssize_t>BATCH, rows // self.length + 4)
        cdef const uint32_t* starts = draw_below(stream, self.n_starts, batch, 0)
        if self.extra is None:
            for i in range(batch):
                extra[i] = self.length - 1
        else:
            draw_from(self.extra, stream, extra, batch)
        for i in range(batch):
            length = <Py_ssize_t>extra[i] + 1
            end = starts[i] + length
            if end > n or length >= rows:
                length = min(length, rows)
                end = starts[i] + length
                if end > n:
                    out[count], out[count + 1] = Span(starts[i], n), Span(0, end - n)
                else:
                    out[count] = Span(starts[i], end)
                count += 1 + (end > n)
                rows -= length
                if rows == 0:
                    break
            else:
                out[count] = Span(starts[i], end)
                count += 1
                rows -= length
        left[0] = rows
        return count

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Span spans[2 * BATCH]
        cdef Span* listed = <Span*>out
        cdef uint8_t* counts = <uint8_t*>out
        cdef uint8_t running = 0
        cdef Py_ssize_t left = self.n_draws, i
        if self.form == SPANS:
            while left:
                listed += self.next_spans(&at.stream, &left, listed)
            listed[0] = Span(0, 0)
            return
        memset(counts, 0, end + 1)
        while left:
            for i in range(self.next_spans(&at.stream, &left, spans)):
                counts[spans[i].first] += 1
                counts[spans[i].end] -= 1
        for i in range(end):
            running += counts[i]
            counts[i] = running

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef Span spans[2 * BATCH]
        cdef Stream stream
        cdef Py_ssize_t left = self.n_draws, i, row
        seed_stream(&stream, &self.key, FOR_COUNTS, replicate)
        while left:
            for i in range(self.next_spans(&stream, &left, spans)):
                for row in range(spans[i].first, spans[i].end):
                    out[0] = row
                    out += 1


cdef class Dirichlet(Sampler):
    """Rubin's (1981) weights, scaled to add up to the number of units."""

    def __init__(self, key, sample, n_units):
        super().__init__(key, sample, [n_units], [n_units])
        self.wide = self.real = True
        self.cost = 4

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef bitgen_t generator = as_bit_generator(&at.stream)
        cdef double* weights = <double*>out
        cdef double total = 0
        cdef Py_ssize_t unit
        for unit in range(end):
            weights[unit] = random_standard_exponential(&generator)
            total += weights[unit]
        total = end / total
        for unit in range(end):
            weights[unit] *= total


cdef class Even(Sampler):
    """Shares the draws equally among the units."""

    def __init__(self, n_units, draws):
        super().__init__((0, 0), 0, [n_units], [draws])
        self.wide = self.real = True

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Py_ssize_t unit
        for unit in range(end):
            (<double*>out)[unit] = <double>self.n_draws / end


cdef class Crowded(Sampler):
    """Multinomial counts of any size, from a Poisson law whose total falls just short."""

    cdef Law poisson

    def __init__(self, key, sample, n_units, draws, poisson):
        super().__init__(key, sample, [n_units], [draws])
        self.poisson = poisson
        self.wide = True
        self.cost = 1.5

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef double* counts = <double*>out
        cdef uint32_t drawn[BATCH]
        cdef const uint32_t* units
        cdef int64_t left = -1
        cdef Py_ssize_t first, batch, i
        while left < 0:
            left, first = self.n_draws, 0
            while first < end:
                batch = min(<Py_ssize_t>BATCH, end - first)
                draw_from(self.poisson, &at.stream, drawn, batch)
                for i in range(batch):
                    counts[first + i] = drawn[i]
                    left -= drawn[i]
                first += batch
        while left > 0:
            batch = min(<int64_t>BATCH, left)
            units = draw_below(&at.stream, end, batch, 0)
            for i in range(batch):
                counts[units[i]] += 1
            left -= batch


cdef class Picks(Sampler):
    """Gives each unit one of `values`, with equal chances or else by a law."""

    cdef const double[::1] values
    cdef Law law

    def __init__(self, key, n_units, values, law):
        super().__init__(key, 0, [n_units], [n_units])
        self.values, self.law = values, law
        self.wide = self.real = True
        self.block = BLOCK
        self.cost = 1

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef double* weights = <double*>out
        cdef const double* values = &self.values[0]
        cdef uint32_t drawn[BATCH]
        cdef const uint32_t* picked = drawn
        cdef Py_ssize_t batch, i
        while begin < end:
            batch = min(<Py_ssize_t>BATCH, end - begin)
            if self.law is None:
                picked = draw_below(&at.stream, self.values.shape[0], batch, 0)
            else:
                draw_from(self.law, &at.stream, drawn, batch)
            for i in range(batch):
                weights[i] = values[picked[i]]
            weights += batch
            begin += batch
