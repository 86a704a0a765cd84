"""Samplers that go with a bootstrap: its enumeration, its jackknife, its inner resamples, and the
weights that its counts give to rows, or that a survey gives in their place.

They are fast because they too only write counts, so every reducer serves them and no data is
copied.
"""

from math import comb

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastboot._kernel.sampler cimport (
    Cursor, Sampler, count_t, fill_all_blocks, fill_replicate, padded_length,
)


cdef count_multisets(n_draws, n_units):
    """Return the number of ways to draw with replacement from some units, ignoring order."""
    if n_units == 0:
        return 1 if n_draws == 0 else 0
    return comb(n_draws + n_units - 1, n_draws)


cdef class AllMultisets(Sampler):
    """Enumerates the distinct bootstrap resamples, in which each segment keeps its size.

    Replicate b is resample number b // period, so that several samples can be crossed.
    """

    cdef const int64_t[:, ::1] n_ways  # at [d, u], the ways to make d draws from u units
    cdef int64_t period

    def __init__(self, sizes, period):
        super().__init__((0, 0), 0, sizes, sizes)
        numbers = range(max(sizes) + 1)
        n_ways = []
        for n_draws in numbers:
            n_ways.append([count_multisets(n_draws, n_units) for n_units in numbers])
        self.n_ways = np.array(n_ways, dtype=np.int64)
        self.period = period
        self.stream_shift = 0

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef int64_t number = cursor.replicate // self.period, rank, draws_left, n_multisets
        cdef Py_ssize_t segment, unit, n_later_units
        memset(out, 0, end)
        for segment in range(self.n_segments):
            # The resample's number has one digit for each segment: the rank of its multiset.
            draws_left = self.segment_draws[segment]
            n_multisets = self.n_ways[draws_left, draws_left]
            number, rank = number // n_multisets, number % n_multisets
            for unit in range(self.segment_edges[segment], self.segment_edges[segment + 1]):
                n_later_units = self.segment_edges[segment + 1] - unit - 1
                # The multisets that give this unit no further draw come first.
                while rank >= self.n_ways[draws_left, n_later_units]:
                    rank -= self.n_ways[draws_left, n_later_units]
                    draws_left -= 1
                    (<uint8_t*>out)[unit] += 1


cdef class LeaveOut(Sampler):
    """The jackknife: replicate b leaves out the units `members[ends[b]:ends[b + 1]]`.

    If there are `stand_ins`, unit `stand_ins[b]` is counted once more for each unit left out.
    """

    cdef const Py_ssize_t[::1] members, ends, stand_ins

    def __init__(self, n_units, members, ends, stand_ins):
        super().__init__((0, 0), 0, [n_units], [n_units])
        self.members, self.ends, self.stand_ins = members, ends, stand_ins
        self.n_replicates = len(ends) - 1
        # A stand-in's count is 1 plus the size of the group, which may not fit in a byte.
        self.counts_are_doubles = stand_ins is not None and np.diff(ends).max() > 254
        self.stream_shift = 0

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        if self.counts_are_doubles:
            leave_out(self, cursor.replicate, <double*>out)
        else:
            leave_out(self, cursor.replicate, <uint8_t*>out)


cdef void leave_out(LeaveOut sampler, int64_t group, count_t* counts) noexcept nogil:
    """Write the counts of the jackknife sample that leaves out this group."""
    cdef Py_ssize_t i, first = sampler.ends[group], end = sampler.ends[group + 1]
    for i in range(sampler.n_units):
        counts[i] = 1
    for i in range(first, end):
        counts[sampler.members[i]] = 0
    if sampler.stand_ins is not None:
        counts[sampler.stand_ins[group]] += end - first


cdef class Nested(Sampler):
    """The inner bootstrap: replicate r is what `inner` draws from resample r // period of `outer`.

    Both must make as many draws as they have units, and count in bytes. A buffer holds four arrays,
    each of `array_length` elements:

    1. the counts of the original units;
    2. the inner sampler's counts, which are of positions in the outer resample;
    3. the units of the outer resample that was last used, followed by its number plus 1;
    4. scratch for listing those units.
    """

    cdef Sampler outer, inner
    cdef int64_t period
    cdef Py_ssize_t array_length

    def __init__(self, Sampler outer, Sampler inner, period):
        super().__init__((0, 0), 0, [outer.n_units], [outer.n_draws])
        self.outer, self.inner, self.period = outer, inner, period
        self.key, self.stream_shift = inner.key, inner.stream_shift
        self.cost = 2
        self.array_length = padded_length(self.n_units)
        self.n_workspace = self.array_length * (2 + sizeof(Py_ssize_t) + sizeof(int32_t))

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef uint8_t* counts = <uint8_t*>out
        cdef uint8_t* inner_counts = counts + self.array_length
        cdef Py_ssize_t* outer_units = <Py_ssize_t*>(counts + 2 * self.array_length)
        cdef Py_ssize_t outer_replicate = cursor.replicate // self.period, i
        cdef Cursor outer_cursor
        # Draw the outer resample unless the buffer holds it. A new buffer is all zeros, which is
        # why 1 is added to the number.
        if outer_units[end] != outer_replicate + 1:
            outer_cursor.replicate = -1
            fill_replicate(self.outer, &outer_cursor, outer_replicate, <char*>counts)
            self.outer.list_units(
                outer_replicate, counts, <int32_t*>(outer_units + self.array_length), outer_units
            )
            outer_units[end] = outer_replicate + 1
        fill_all_blocks(self.inner, cursor, <char*>inner_counts)
        memset(counts, 0, end)
        for i in range(end):
            counts[outer_units[i]] += inner_counts[i]

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the inner sampler's draws, and translate them through the outer resample."""
        cdef Py_ssize_t* outer_units = <Py_ssize_t*>(<char*>counts + 2 * self.array_length)
        cdef Py_ssize_t i
        self.inner.list_units(replicate, <char*>counts + self.array_length, scratch, out)
        for i in range(self.n_draws):
            out[i] = outer_units[out[i]]


cdef class WeightsFromCounts(Sampler):
    """Turns the counts of an `inner` sampler into weights, as surveys and crossed clusters need.

    Unit i's weight is `bases[i]`, plus `slopes[i]` times the product of the counts of the inner
    units `sources[:, i]`. So `sources` has the shape (factors, units). `real` says that a weight
    may be fractional. In a buffer, the inner sampler's counts follow the weights.
    """

    cdef Sampler inner
    cdef const Py_ssize_t[:, ::1] sources
    cdef const double[::1] bases, slopes

    def __init__(self, Sampler inner, sources, bases, slopes, real=False):
        n_units = sources.shape[1]
        super().__init__((0, 0), 0, [n_units], [inner.n_draws])
        self.inner, self.n_replicates = inner, inner.n_replicates
        self.sources = np.ascontiguousarray(sources, dtype=np.intp)
        self.bases = np.zeros(n_units) + bases  # either may be given as a single number
        self.slopes = np.zeros(n_units) + slopes
        self.key, self.stream_shift = inner.key, inner.stream_shift
        self.counts_are_doubles = True
        self.real = real or inner.real
        self.cost = 1 + inner.cost * inner.n_units / n_units
        self.n_workspace = padded_length(inner.n_units) + inner.n_workspace

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef double* inner_counts = <double*>out + padded_length(end)
        fill_all_blocks(self.inner, cursor, <char*>inner_counts)
        if self.inner.counts_are_doubles:
            write_weights(self, inner_counts, <double*>out)
        else:
            write_weights(self, <uint8_t*>inner_counts, <double*>out)

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the units that the inner sampler draws, in that sampler's numbering."""
        cdef double* inner_counts = <double*>counts + padded_length(self.n_units)
        self.inner.list_units(replicate, inner_counts, scratch, out)


cdef void write_weights(
    WeightsFromCounts sampler, const count_t* inner_counts, double* out
) noexcept nogil:
    """Write each unit's weight, given the inner sampler's counts."""
    cdef const Py_ssize_t* sources = &sampler.sources[0, 0]
    cdef const double* bases = &sampler.bases[0]
    cdef const double* slopes = &sampler.slopes[0]
    cdef Py_ssize_t n_units = sampler.n_units, n_factors = sampler.sources.shape[0], i, factor
    cdef double product
    for i in range(n_units):
        product = slopes[i] * inner_counts[sources[i]]
        for factor in range(1, n_factors):
            product *= inner_counts[sources[factor * n_units + i]]
        out[i] = bases[i] + product


cdef class GivenWeights(Sampler):
    """Replicate b has line b of `weights`, of shape (replicates, units).

    Past the last line it starts again from the first.
    """

    cdef const double[:, ::1] weights

    def __init__(self, weights):
        n_units = weights.shape[1]
        super().__init__((0, 0), 0, [n_units], [n_units])
        self.weights = np.ascontiguousarray(weights, dtype=np.float64)
        self.counts_are_doubles = self.real = True
        self.stream_shift = 0

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Py_ssize_t line = cursor.replicate % self.weights.shape[0]
        memcpy(out, &self.weights[line, begin], (end - begin) * sizeof(double))


cdef class GivenCounts(Sampler):
    """Replicate b has the counts `table[b, units]`, which another sampler has drawn before.

    The `units` must increase.
    """

    cdef const uint8_t[:, ::1] table
    cdef const Py_ssize_t[::1] units

    def __init__(self, table, units):
        super().__init__((0, 0), 0, [len(units)], [len(units)])
        self.table, self.units = table, units
        self.n_replicates = len(table)
        self.stream_shift = 0
        self.cost = 0.5

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef const uint8_t* line = &self.table[cursor.replicate, 0]
        cdef const Py_ssize_t* units = &self.units[0]
        cdef Py_ssize_t i
        if units[end - 1] == end - 1:  # they increase, so these are the first units
            memcpy(out, line, end)
            return
        for i in range(end):
            (<uint8_t*>out)[i] = line[units[i]]
