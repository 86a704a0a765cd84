"""Samplers that go with a bootstrap: its enumeration, jackknife, inner bootstrap and weights."""

from math import comb

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastboot._kernel.sampler cimport Cursor, Sampler, fill_blocks, fill_whole, padded, weight_t


cdef class AllMultisets(Sampler):
    """Replicate b is the (b // period)-th way to draw each segment's size from it."""

    cdef const int64_t[:, ::1] ways  # to make [d] draws from [u] units
    cdef int64_t period

    def __init__(self, sizes, period):
        super().__init__((0, 0), 0, sizes, sizes)
        numbers = range(max(sizes) + 1)
        ways = [[comb(d + u - 1, d) if u else int(d == 0) for u in numbers] for d in numbers]
        self.ways = np.array(ways, dtype=np.int64)
        self.period = period
        self.shift = 0

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef int64_t number = at.replicate // self.period, rank, left
        cdef Py_ssize_t segment, unit, later
        memset(out, 0, end)
        for segment in range(self.n_segments):
            left = self.draws[segment]
            number, rank = number // self.ways[left, left], number % self.ways[left, left]
            for unit in range(self.edges[segment], self.edges[segment + 1]):
                later = self.edges[segment + 1] - unit - 1
                while rank >= self.ways[left, later]:
                    rank -= self.ways[left, later]
                    left -= 1
                    (<uint8_t*>out)[unit] += 1


cdef class LeaveOut(Sampler):
    """Replicate b lacks `members[ends[b]:ends[b + 1]]`; `stand_ins[b]` may take their places."""

    cdef const Py_ssize_t[::1] members, ends, stand_ins

    def __init__(self, n_units, members, ends, stand_ins):
        super().__init__((0, 0), 0, [n_units], [n_units])
        self.members, self.ends, self.stand_ins = members, ends, stand_ins
        self.wide = stand_ins is not None and np.diff(ends).max() > 254
        self.shift = 0

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        if self.wide:
            leave_out(self, at.replicate, <double*>out)
        else:
            leave_out(self, at.replicate, <uint8_t*>out)


cdef void leave_out(LeaveOut sampler, int64_t group, weight_t* counts) noexcept nogil:
    cdef Py_ssize_t i, first = sampler.ends[group], end = sampler.ends[group + 1]
    for i in range(sampler.n_units):
        counts[i] = 1
    for i in range(first, end):
        counts[sampler.members[i]] = 0
    if sampler.stand_ins is not None:
        counts[sampler.stand_ins[group]] += end - first


cdef class Nested(Sampler):
    """Replicate r is what `inner` draws from resample r // period of `outer`.

    Both draw as many units as they have, in bytes. Past its counts, a row keeps the inner counts
    and the outer resample that it last used.
    """

    cdef Sampler outer, inner
    cdef int64_t period
    cdef Py_ssize_t room  # bytes for one set of counts

    def __init__(self, Sampler outer, Sampler inner, period):
        super().__init__((0, 0), 0, [outer.n_units], [outer.n_draws])
        self.outer, self.inner, self.period = outer, inner, period
        self.key, self.shift = inner.key, inner.shift
        self.cost = 2
        self.room = padded(self.n_units)
        self.n_spare = self.room * (2 + sizeof(Py_ssize_t) + sizeof(int32_t))

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef uint8_t* counts = <uint8_t*>out
        cdef uint8_t* inner_counts = counts + self.room
        cdef Py_ssize_t* resample = <Py_ssize_t*>(counts + 2 * self.room)
        cdef Py_ssize_t number = at.replicate // self.period, i
        cdef Cursor cursor
        if resample[end] != number + 1:  # a row starts as zeros
            cursor.replicate = -1
            fill_whole(self.outer, &cursor, number, <char*>counts)
            self.outer.arrange(number, counts, <int32_t*>(resample + self.room), resample)
            resample[end] = number + 1
        fill_blocks(self.inner, at, <char*>inner_counts)
        memset(counts, 0, end)
        for i in range(end):
            counts[resample[i]] += inner_counts[i]

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef Py_ssize_t* resample = <Py_ssize_t*>(<char*>counts + 2 * self.room)
        cdef Py_ssize_t i
        self.inner.arrange(replicate, <char*>counts + self.room, scratch, out)
        for i in range(self.n_draws):
            out[i] = resample[out[i]]


cdef class Spread(Sampler):
    """Unit i has `bases[i]`, plus `slopes[i]` times the product of its `sources`' counts.

    `sources` has a line for each factor, which names a unit of the inner sampler for each unit.
    Past its counts, a row keeps the inner sampler's.
    """

    cdef Sampler inner
    cdef const Py_ssize_t[:, ::1] sources
    cdef const double[::1] bases, slopes

    def __init__(self, Sampler inner, sources, bases, slopes, real=False):
        n_units = sources.shape[1]
        super().__init__((0, 0), 0, [n_units], [inner.n_draws])
        self.inner, self.sources = inner, np.ascontiguousarray(sources, dtype=np.intp)
        self.bases, self.slopes = np.zeros(n_units) + bases, np.zeros(n_units) + slopes
        self.key, self.shift = inner.key, inner.shift
        self.wide, self.real = True, real or inner.real
        self.cost = 1 + inner.cost * inner.n_units / n_units
        self.n_spare = padded(inner.n_units) + inner.n_spare

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef double* drawn = <double*>out + padded(end)
        fill_blocks(self.inner, at, <char*>drawn)
        if self.inner.wide:
            spread(self, drawn, <double*>out)
        else:
            spread(self, <uint8_t*>drawn, <double*>out)

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """It lists the inner sampler's units."""
        self.inner.arrange(replicate, <double*>counts + padded(self.n_units), scratch, out)


cdef void spread(Spread sampler, const weight_t* drawn, double* out) noexcept nogil:
    cdef const Py_ssize_t* sources = &sampler.sources[0, 0]
    cdef const double* bases = &sampler.bases[0]
    cdef const double* slopes = &sampler.slopes[0]
    cdef Py_ssize_t n = sampler.n_units, n_factors = sampler.sources.shape[0], i, factor
    cdef double product
    for i in range(n):
        product = slopes[i] * drawn[sources[i]]
        for factor in range(1, n_factors):
            product *= drawn[sources[factor * n + i]]
        out[i] = bases[i] + product
