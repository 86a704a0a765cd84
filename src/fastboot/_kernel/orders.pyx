"""Samplers without replacement: relabellings, flips and shuffles, at random or all in turn.

A random subset starts as one random byte a unit at about the right density. Uniformly chosen
units then change sides until the size fits. No unit is favoured, so every subset is as likely.
"""

from math import comb

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastboot._kernel.sampler cimport BITS, MEMBERS, Cursor, Sampler, Whole, expand
from fastboot._kernel.simd cimport FB_STEP_BYTES, fb_grades, simd
from fastboot._kernel.stream cimport BATCH, Stream, draw_below


cdef enum:
    FEWEST_GRADED_UNITS = 32


cdef int64_t draw_bits(Stream* stream, uint8_t* out, Py_ssize_t n, int in_256) noexcept nogil:
    """Set each unit with a chance of 1 to 255 in 256, and return how many are set."""
    cdef fb_grades grades
    if in_256 == 128:
        return simd.coins(&stream.slots, out, n)
    memset(&grades, 0, sizeof(grades))
    memset(grades.cuts, 127, sizeof(grades.cuts))
    grades.cuts[0] = 127 - in_256
    return simd.grade(&stream.slots, &grades, out, n)


cdef void move_units(
    Stream* stream, uint8_t* source, uint8_t* target, Py_ssize_t n, int64_t count
) noexcept nogil:
    """Move `count` uniformly chosen members of one set to another."""
    cdef const uint32_t* units
    cdef Py_ssize_t i, batch
    cdef uint8_t member
    while count > 0:
        batch = min(<int64_t>BATCH, count)
        units = draw_below(stream, n, batch, 2 * batch)
        for i in range(batch):
            member = source[units[i]]
            source[units[i]] = 0
            target[units[i]] |= member
            count -= member


cdef class Relabelling(Sampler):
    """Deals the rows of each stratum among groups: `sizes[g, h]` to group g from stratum h.

    The units are one copy of the rows, in order of stratum, for each group.
    """

    cdef const int64_t[:, ::1] sizes
    cdef const int64_t[::1] largest  # the group of each stratum that takes what is left
    cdef Py_ssize_t n_rows

    def __init__(self, key, sizes, sample=0):
        sizes = np.ascontiguousarray(sizes, dtype=np.int64)
        strata = sizes.sum(axis=0).tolist()
        super().__init__(key, sample, strata * len(sizes), sizes.ravel().tolist())
        self.sizes = sizes
        self.largest = sizes.argmax(axis=0).astype(np.int64)
        self.n_rows, self.form = self.n_draws, MEMBERS

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Py_ssize_t stratum, group, n
        cdef uint8_t* rows
        cdef uint8_t* rest
        cdef uint8_t* members
        cdef uint8_t following[FB_STEP_BYTES]
        cdef int64_t lacking
        cdef bint untouched
        for stratum in range(self.sizes.shape[1]):
            rows = <uint8_t*>out + self.edges[stratum]
            n = self.edges[stratum + 1] - self.edges[stratum]
            rest = rows + self.largest[stratum] * self.n_rows
            untouched = True
            for group in range(self.sizes.shape[0]):
                members, lacking = rows + group * self.n_rows, self.sizes[group, stratum]
                if members == rest:
                    continue
                if untouched and n >= FEWEST_GRADED_UNITS and 256 * lacking >= n:
                    # The bits are written in whole steps, past the end of the stratum.
                    memcpy(following, members + n, FB_STEP_BYTES)
                    lacking -= draw_bits(&at.stream, members, n, 256 * lacking // n)
                    memcpy(members + n, following, FB_STEP_BYTES)
                else:
                    memset(members, 0, n)
                if untouched:
                    simd.complement(members, rest, n)
                    untouched = False
                move_units(&at.stream, rest, members, n, lacking)
                move_units(&at.stream, members, rest, n, -lacking)
            if untouched:
                memset(rest, 1, n)


cdef class AllRelabellings(Relabelling):
    """Replicate b is the b-th relabelling. There must be fewer than 2**33."""

    cdef const uint64_t[:, ::1] ways  # to pick each group's share of what the earlier ones left

    def __init__(self, sizes):
        super().__init__((0, 0), sizes)
        left = np.cumsum(np.asarray(self.sizes)[::-1], axis=0)[::-1]
        self.ways = np.frompyfunc(comb, 2, 1)(left, self.sizes).astype(np.uint64, order="C")
        self.shift = 0

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Py_ssize_t last = self.sizes.shape[0] - 1, stratum, group
        cdef uint8_t* rest = <uint8_t*>out + last * self.n_rows
        cdef uint64_t number = at.replicate, rank, ways, free, wanted
        memset(out, 0, end)
        memset(rest, 1, self.n_rows)
        for stratum in range(self.sizes.shape[1]):
            free = self.edges[stratum + 1] - self.edges[stratum]
            for group in range(last):
                ways, wanted = self.ways[group, stratum], self.sizes[group, stratum]
                number, rank = number // ways, number % ways
                free = unrank_subset(
                    rank, ways, wanted, free, rest + self.edges[stratum],
                    <uint8_t*>out + group * self.n_rows + self.edges[stratum],
                )

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        expand(<uint8_t*>counts, self.n_units, scratch)
        for i in range(self.n_draws):
            out[i] = scratch[i]


cdef uint64_t unrank_subset(
    uint64_t rank, uint64_t ways, uint64_t wanted, uint64_t free, uint8_t* source, uint8_t* target
) noexcept nogil:
    """Move the subset of this lexicographic rank, and return how many members are left."""
    cdef uint64_t left = free - wanted, with_row
    cdef Py_ssize_t row = 0
    while wanted > 0:
        if source[row]:
            with_row = ways * wanted // free
            if rank < with_row:
                source[row], target[row] = 0, 1
                ways, wanted = with_row, wanted - 1
            else:
                rank, ways = rank - with_row, ways - with_row
            free -= 1
        row += 1
    return left


cdef class Flips(Sampler):
    """Takes, at each position i, unit i or unit n + i: at random, or by the bits of b."""

    cdef readonly bint in_turn

    def __init__(self, key, n_rows, in_turn, halves=2):
        super().__init__(key, 0, [2 * n_rows], [n_rows])
        self.in_turn = in_turn
        self.form = MEMBERS if halves else BITS
        self.n_units = self.block = halves * n_rows or (n_rows + 511) // 512 * FB_STEP_BYTES
        self.cost = 0.1 if halves else 0.2

    def first_half(self):
        """The same draws, for reducers that read only the first n units."""
        return Flips(*self.arguments, 1)

    def as_bits(self):
        """The same again: bit k of byte j in each 64 is for row 64 k + j of each 512."""
        return Flips(*self.arguments, 0)

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef uint8_t* kept = <uint8_t*>out
        cdef Py_ssize_t row
        if self.form == BITS:
            simd.words(&at.stream.slots, <uint64_t*>out, end // 8)
            return
        if self.in_turn:
            for row in range(self.n_draws):
                kept[row] = ~(at.replicate >> row) & 1
        else:
            draw_bits(&at.stream, kept, self.n_draws, 128)
        simd.complement(kept, kept + self.n_draws, end - self.n_draws)

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(self.n_draws):
            out[row] = row + self.n_draws * (<uint8_t*>counts)[self.n_draws + row]


cdef class AllOrders(Whole):
    """Replicate b is the (b // period)-th order of the units within their segments."""

    cdef int64_t period

    def __init__(self, sizes, period):
        super().__init__(sizes)
        self.period = period

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef int64_t number = replicate // self.period
        cdef Py_ssize_t segment, unit, other
        for segment in range(self.n_segments):
            for unit in range(self.edges[segment], self.edges[segment + 1]):
                other = unit - number % (unit - self.edges[segment] + 1)
                number //= unit - self.edges[segment] + 1
                out[unit] = out[other]
                out[other] = unit


def cross_sums(
    const double[:, ::1] x, const double[:, ::1] y, Whole first, Whole second, int64_t start,
    int64_t stop,
):
    """For each lane and replicate, the sum of x * y in the samplers' orders. y may have none."""
    cdef Py_ssize_t n = first.n_units, lane
    if not x.shape[1] == y.shape[1] == n:
        raise ValueError("The columns do not match the sampler.")
    result = np.empty((x.shape[0], stop - start))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t[::1] x_rows = np.empty(n, np.intp), y_rows = np.arange(n)
    cdef double[::1] x_values = np.empty(n), y_values = np.array(y[0])
    cdef bint moves_values = x.shape[0] == 1 and AllOrders not in (type(first), type(second))
    cdef int64_t replicate
    with nogil:
        for replicate in range(start, stop):
            if moves_values:  # which spares looking each one up
                first.reorder(replicate, &x[0, 0], &x_values[0])
                if second is not None:
                    second.reorder(replicate, &y[0, 0], &y_values[0])
                out[0, replicate - start] = products(&x_values[0], &y_values[0], NULL, NULL, n)
                continue
            first.arrange(replicate, NULL, NULL, &x_rows[0])
            if second is not None:
                second.arrange(replicate, NULL, NULL, &y_rows[0])
            for lane in range(x.shape[0]):
                out[lane, replicate - start] = products(
                    &x[lane, 0], &y[lane, 0], &x_rows[0], &y_rows[0], n
                )
    return result


cdef inline double products(
    const double* x, const double* y, const Py_ssize_t* x_rows, const Py_ssize_t* y_rows,
    Py_ssize_t n,
) noexcept nogil:
    """Their sum over these pairs of rows, or without any, over the values as they lie."""
    cdef double sums[8]
    cdef Py_ssize_t i, k
    memset(sums, 0, sizeof(sums))
    for i in range(0, n - 7, 8):
        for k in range(8):
            sums[k] += x[x_rows[i + k]] * y[y_rows[i + k]] if x_rows else x[i + k] * y[i + k]
    for k in range(1, 8):
        sums[0] += sums[k]
    for i in range(n & -8, n):
        sums[0] += x[x_rows[i]] * y[y_rows[i]] if x_rows else x[i] * y[i]
    return sums[0]
