"""Samplers for permutation tests: relabellings, sign flips and shuffles, random or enumerated.

A random subset is fast because it needs no shuffle. It starts as one random byte for each unit,
which includes the unit with about the right probability. Uniformly chosen units then change sides
until the size is right. No unit is favoured, so every subset of that size is equally likely.
"""

from math import comb

import numpy as np

from libc.stdint cimport INT8_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_hypergeometric

from fastboot._kernel.sampler cimport (
    BITS, INDICATORS, Cursor, EachUnitOnce, Sampler, padded_length, repeat_units,
)
from fastboot._kernel.simd cimport FB_STEP_BYTES, fb_byte_distribution, simd
from fastboot._kernel.stream cimport BATCH, Stream, as_bit_generator, draw_integers


cdef enum:
    MIN_BERNOULLI_UNITS = 32  # in a smaller stratum, every member is chosen separately
    ONE_HALF = 128  # as a probability in 256ths
    STEP_BITS = 8 * FB_STEP_BYTES  # random bits from one step of the generator


cdef int64_t draw_bernoulli(
    Stream* stream, uint8_t* out, Py_ssize_t n, int p_in_256ths
) noexcept nogil:
    """Write n independent indicators with a probability of 1 to 255 in 256, and return their sum.

    It writes whole steps of the generator, and so may write past the end.
    """
    cdef fb_byte_distribution bernoulli
    if p_in_256ths == ONE_HALF:
        return simd.coin_flips(&stream.slots, out, n)
    memset(&bernoulli, 0, sizeof(bernoulli))
    memset(bernoulli.thresholds, INT8_MAX, sizeof(bernoulli.thresholds))  # no byte exceeds these
    bernoulli.thresholds[0] = INT8_MAX - p_in_256ths
    return simd.byte_counts(&stream.slots, &bernoulli, out, n)


cdef void move_units(
    Stream* stream, uint8_t* source, uint8_t* target, Py_ssize_t n_units, int64_t n_to_move
) noexcept nogil:
    """Move uniformly chosen members of one set to another, or none if `n_to_move` is negative.

    Each set is an indicator for each unit. A chosen unit that is not in `source` changes nothing,
    so the loop needs no branch.
    """
    cdef const uint32_t* units
    cdef Py_ssize_t i, batch
    cdef uint8_t is_member
    while n_to_move > 0:
        batch = min(<int64_t>BATCH, n_to_move)
        units = draw_integers(stream, n_units, batch, 2 * batch)
        for i in range(batch):
            is_member = source[units[i]]
            source[units[i]] = 0
            target[units[i]] |= is_member
            n_to_move -= is_member


cdef inline void deal_rows(
    Stream* stream, Py_ssize_t n_rows, Py_ssize_t n_groups, const int64_t* sizes, uint8_t* out,
    Py_ssize_t stride,
) noexcept nogil:
    """Deal rows into groups of these sizes. Group g's indicators start at `out + g * stride`."""
    cdef Py_ssize_t group, largest = 0  # the largest group takes the rows that are left
    cdef uint8_t saved[FB_STEP_BYTES]
    cdef uint8_t* members
    cdef int64_t n_lacking
    cdef bint is_first_group = True
    for group in range(1, n_groups):
        if sizes[group] > sizes[largest]:
            largest = group
    cdef uint8_t* unassigned = out + largest * stride
    for group in range(n_groups):
        if group == largest:
            continue
        members, n_lacking = out + group * stride, sizes[group]
        # Only the first group can start from random bytes, as all rows are then free.
        if is_first_group and n_rows >= MIN_BERNOULLI_UNITS and 256 * n_lacking >= n_rows:
            # The draw writes past the last row, so restore what is there.
            memcpy(saved, members + n_rows, FB_STEP_BYTES)
            n_lacking -= draw_bernoulli(stream, members, n_rows, 256 * n_lacking // n_rows)
            memcpy(members + n_rows, saved, FB_STEP_BYTES)
        else:
            memset(members, 0, n_rows)
        if is_first_group:
            simd.complement(members, unassigned, n_rows)
            is_first_group = False
        # Add the members that are lacking, or return a surplus. At most one call acts.
        move_units(stream, unassigned, members, n_rows, n_lacking)
        move_units(stream, members, unassigned, n_rows, -n_lacking)
    if is_first_group:  # there is only one group
        memset(unassigned, 1, n_rows)


cdef void deal_kind(
    Stream* stream, int64_t n_rows, Py_ssize_t n_groups, int64_t* room, double* out,
    Py_ssize_t stride,
) noexcept nogil:
    """Deal equal rows into groups that have this much `room`, and take them from it.

    Group g's count is written to `out[g * stride]`.
    """
    cdef bitgen_t generator = as_bit_generator(stream)
    cdef int64_t count, later_room = 0
    cdef Py_ssize_t group
    for group in range(n_groups):
        later_room += room[group]
    for group in range(n_groups):
        later_room -= room[group]
        if later_room == 0 or n_rows == 0 or room[group] == 0:  # nothing is left to chance
            count = min(n_rows, room[group])
        else:
            count = random_hypergeometric(&generator, room[group], later_room, n_rows)
        out[group * stride] = count
        room[group] -= count
        n_rows -= count


cdef inline void copy_as_doubles(const uint8_t* counts, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = counts[i]


cdef class Relabelling(Sampler):
    """Assigns the rows of each stratum to groups at random: `sizes[g, h]` of stratum h to group g.

    The units are one copy of the rows, in order of stratum, for each group. A unit's count is 1 if
    its row is in its group.
    """

    cdef const int64_t[:, ::1] sizes, sizes_by_stratum
    cdef Py_ssize_t n_rows

    def __init__(self, key, sizes, sample=0):
        sizes = np.ascontiguousarray(sizes, dtype=np.int64)
        stratum_sizes = sizes.sum(axis=0).tolist()
        super().__init__(key, sample, stratum_sizes * len(sizes), sizes.ravel().tolist())
        self.sizes, self.sizes_by_stratum = sizes, np.ascontiguousarray(sizes.T)
        self.n_rows = self.n_draws
        self.form = INDICATORS

    def stratum_sizes(self):
        return np.sum(self.sizes, axis=0).tolist()

    def over(self, multiplicities, n_units_by_stratum):
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows."""
        key, sizes = (self.key.low, self.key.high), np.asarray(self.sizes)
        return RelabellingOfKinds(key, self.key.sample, sizes, multiplicities, n_units_by_stratum)

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Py_ssize_t n_groups = self.sizes_by_stratum.shape[1], stratum, first
        for stratum in range(self.sizes_by_stratum.shape[0]):
            first = self.segment_edges[stratum]
            deal_rows(
                &cursor.stream, self.segment_edges[stratum + 1] - first, n_groups,
                &self.sizes_by_stratum[stratum, 0], <uint8_t*>out + first, self.n_rows,
            )


cdef class RelabellingOfKinds(Sampler):
    """A `Relabelling` in which unit i stands for `multiplicities[i]` equal rows.

    Each stratum has its units of several rows first. Their counts are hypergeometric, and the
    single rows then fill what room is left in each group.
    """

    cdef const int64_t[:, ::1] sizes_by_stratum
    cdef const int64_t[::1] multiplicities
    cdef Py_ssize_t indicator_bytes  # for each group, in the workspace

    def __init__(self, key, sample, sizes, multiplicities, n_units_by_stratum):
        n_groups = len(sizes)
        super().__init__(key, sample, n_units_by_stratum * n_groups, sizes.ravel().tolist())
        self.sizes_by_stratum = np.ascontiguousarray(sizes.T)
        self.multiplicities = multiplicities.astype(np.int64)
        self.counts_are_doubles = True
        # The workspace holds the room in each group, and then the indicators of the single rows.
        self.indicator_bytes = padded_length(max(n_units_by_stratum))
        self.n_workspace = padded_length(n_groups * (1 + self.indicator_bytes // sizeof(double)))
        self.cost = 0.5 + 100.0 * np.count_nonzero(multiplicities > 1) / len(multiplicities)

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Py_ssize_t n_groups = self.sizes_by_stratum.shape[1], n_each = end // n_groups
        cdef Py_ssize_t stratum, group, unit, stratum_end
        cdef double* counts = <double*>out
        cdef int64_t* room = <int64_t*>out + padded_length(end)
        cdef uint8_t* indicators = <uint8_t*>(room + n_groups)
        for stratum in range(self.sizes_by_stratum.shape[0]):
            memcpy(room, &self.sizes_by_stratum[stratum, 0], n_groups * sizeof(int64_t))
            unit, stratum_end = self.segment_edges[stratum], self.segment_edges[stratum + 1]
            while unit < stratum_end and self.multiplicities[unit] > 1:
                deal_kind(
                    &cursor.stream, self.multiplicities[unit], n_groups, room, counts + unit, n_each
                )
                unit += 1
            if unit == stratum_end:
                continue
            deal_rows(
                &cursor.stream, stratum_end - unit, n_groups, room, indicators, self.indicator_bytes
            )
            for group in range(n_groups):
                copy_as_doubles(
                    indicators + group * self.indicator_bytes, stratum_end - unit,
                    counts + group * n_each + unit,
                )


def sampler_of_tables(Sampler source, row_totals, column_totals):
    """Return a sampler of the tables that pairing two variables at random gives (Patefield 1981).

    Its units are the cells, row by row. The `column_totals` must be in decreasing order. It takes
    the key of the sampler `source`.
    """
    key, sizes = (source.key.low, source.key.high), row_totals.astype(np.int64)[:, None]
    return RelabellingOfKinds(key, source.key.sample, sizes, column_totals, [len(column_totals)])


cdef class AllRelabellings(Relabelling):
    """Enumerates the relabellings: replicate b is number b. There must be fewer than 2**33."""

    # At [g, h], the ways to choose group g's rows of stratum h from those that earlier groups left.
    cdef const uint64_t[:, ::1] n_ways

    def __init__(self, sizes):
        super().__init__((0, 0), sizes)
        n_free = np.cumsum(np.asarray(self.sizes)[::-1], axis=0)[::-1]
        self.n_ways = np.frompyfunc(comb, 2, 1)(n_free, self.sizes).astype(np.uint64, order="C")
        self.stream_shift = 0

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef Py_ssize_t last_group = self.sizes.shape[0] - 1, stratum, group
        cdef uint8_t* unassigned = <uint8_t*>out + last_group * self.n_rows
        cdef uint64_t number = cursor.replicate, rank, n_ways, n_free, n_wanted
        memset(out, 0, end)
        memset(unassigned, 1, self.n_rows)
        for stratum in range(self.sizes.shape[1]):
            n_free = self.segment_edges[stratum + 1] - self.segment_edges[stratum]
            for group in range(last_group):
                # The replicate's number has a digit for each group in each stratum: the rank of
                # its subset.
                n_ways, n_wanted = self.n_ways[group, stratum], self.sizes[group, stratum]
                number, rank = number // n_ways, number % n_ways
                n_free = move_subset_of_rank(
                    rank, n_ways, n_wanted, n_free, unassigned + self.segment_edges[stratum],
                    <uint8_t*>out + group * self.n_rows + self.segment_edges[stratum],
                )

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the drawn units in increasing order, with no shuffle."""
        cdef Py_ssize_t i
        repeat_units(<uint8_t*>counts, self.n_units, scratch)
        for i in range(self.n_draws):
            out[i] = scratch[i]


cdef uint64_t move_subset_of_rank(
    uint64_t rank, uint64_t n_ways, uint64_t n_wanted, uint64_t n_free, uint8_t* source,
    uint8_t* target,
) noexcept nogil:
    """Move `n_wanted` of the `n_free` members of `source` to `target`, and return how many remain.

    Of the `n_ways` such subsets, it moves the one with this rank in lexicographic order.
    """
    cdef uint64_t n_remaining = n_free - n_wanted, ways_with_row
    cdef Py_ssize_t row = 0
    while n_wanted > 0:
        if source[row]:
            ways_with_row = n_ways * n_wanted // n_free  # these subsets come first
            if rank < ways_with_row:
                source[row], target[row] = 0, 1
                n_ways, n_wanted = ways_with_row, n_wanted - 1
            else:
                rank, n_ways = rank - ways_with_row, n_ways - ways_with_row
            n_free -= 1
        row += 1
    return n_remaining


cdef enum FlipLayout:  # what `SignFlips` writes
    FIRST_HALF_AS_BITS
    FIRST_HALF
    BOTH_HALVES


cdef class SignFlips(Sampler):
    """Flips signs, or swaps within pairs: for each of n rows, takes either unit i or unit n + i.

    The choices are random, unless `is_enumerated`. Replicate b then takes unit n + i if bit i of b
    is set, which enumerates them. `layout` is set by `first_half` and `as_bits`.
    """

    cdef readonly bint is_enumerated

    def __init__(self, key, n_rows, is_enumerated, FlipLayout layout=BOTH_HALVES):
        super().__init__(key, 0, [2 * n_rows], [n_rows])
        self.is_enumerated = is_enumerated
        if layout == FIRST_HALF_AS_BITS:
            self.form = BITS
            self.n_units = (self.n_draws + STEP_BITS - 1) // STEP_BITS * FB_STEP_BYTES  # in bytes
            self.cost = 0.2
        else:
            self.form = INDICATORS
            self.n_units = n_rows if layout == FIRST_HALF else 2 * n_rows
            self.cost = 0.1
        self.block_size = self.n_units

    def first_half(self):
        """Return a sampler that makes the same draws, but writes only the first n units."""
        return SignFlips(*self.arguments, FIRST_HALF)

    def as_bits(self):
        """Return a sampler that makes the same random draws, and writes the first n units as bits.

        Each 64 bytes cover 512 rows. Within those, bit k of byte j is for row 64 k + j.
        """
        return SignFlips(*self.arguments, FIRST_HALF_AS_BITS)

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef uint8_t* unflipped = <uint8_t*>out
        cdef Py_ssize_t row
        if self.form == BITS:
            simd.words(&cursor.stream.slots, <uint64_t*>out, end // 8)
            return
        if self.is_enumerated:
            for row in range(self.n_draws):
                unflipped[row] = ~(cursor.replicate >> row) & 1  # 1 if the row's bit is clear
        else:
            draw_bernoulli(&cursor.stream, unflipped, self.n_draws, ONE_HALF)
        simd.complement(unflipped, unflipped + self.n_draws, end - self.n_draws)

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the chosen unit of each row, in the rows' order."""
        cdef Py_ssize_t row
        for row in range(self.n_draws):
            # The count of unit n + row is 1 if the row is flipped, and otherwise 0.
            out[row] = row + self.n_draws * (<uint8_t*>counts)[self.n_draws + row]


cdef class AllPermutations(EachUnitOnce):
    """Enumerates the permutations within segments: replicate b is number b // period."""

    cdef int64_t period

    def __init__(self, sizes, period):
        super().__init__(sizes)
        self.period = period

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """Write a Fisher-Yates shuffle whose choices are the digits of the permutation's number."""
        cdef int64_t number = replicate // self.period
        cdef Py_ssize_t segment, unit, position
        for segment in range(self.n_segments):
            for unit in range(self.segment_edges[segment], self.segment_edges[segment + 1]):
                position = unit - number % (unit - self.segment_edges[segment] + 1)
                number //= unit - self.segment_edges[segment] + 1
                out[unit] = out[position]
                out[position] = unit


def permuted_dot_products(
    const double[:, ::1] x, const double[:, ::1] y, EachUnitOnce x_sampler, EachUnitOnce y_sampler,
    int64_t start, int64_t stop,
):
    """Return the sum of x * y after each is permuted by its sampler, of shape (lanes, replicates).

    `x` and `y` have the shape (lanes, rows). If `y_sampler` is None, y keeps its order.
    """
    cdef Py_ssize_t n = x_sampler.n_units, lane
    if not x.shape[1] == y.shape[1] == n:
        raise ValueError("The columns do not match the sampler.")
    result = np.empty((x.shape[0], stop - start))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t[::1] x_rows = np.empty(n, np.intp), y_rows = np.arange(n)
    cdef double[::1] x_values = np.empty(n), y_values = np.array(y[0])
    # With one lane, shuffling the values themselves spares looking each one up. Only random
    # permutations can be made in that way.
    cdef bint shuffles_values = (
        x.shape[0] == 1 and AllPermutations not in (type(x_sampler), type(y_sampler))
    )
    cdef int64_t replicate
    with nogil:
        for replicate in range(start, stop):
            if shuffles_values:
                x_sampler.shuffle_values(replicate, &x[0, 0], &x_values[0])
                if y_sampler is not None:
                    y_sampler.shuffle_values(replicate, &y[0, 0], &y_values[0])
                out[0, replicate - start] = dot_product(&x_values[0], &y_values[0], NULL, NULL, n)
                continue
            x_sampler.list_units(replicate, NULL, NULL, &x_rows[0])
            if y_sampler is not None:
                y_sampler.list_units(replicate, NULL, NULL, &y_rows[0])
            for lane in range(x.shape[0]):
                out[lane, replicate - start] = dot_product(
                    &x[lane, 0], &y[lane, 0], &x_rows[0], &y_rows[0], n
                )
    return result


cdef inline double dot_product(
    const double* x, const double* y, const Py_ssize_t* x_rows, const Py_ssize_t* y_rows,
    Py_ssize_t n,
) noexcept nogil:
    """Return the sum of x[x_rows[i]] * y[y_rows[i]], or of x[i] * y[i] if `x_rows` is NULL."""
    cdef double sums[8]  # with several sums, one addition need not wait for the last
    cdef Py_ssize_t i, k
    memset(sums, 0, sizeof(sums))
    for i in range(0, n - 7, 8):
        for k in range(8):
            sums[k] += x[x_rows[i + k]] * y[y_rows[i + k]] if x_rows else x[i + k] * y[i + k]
    for k in range(1, 8):
        sums[0] += sums[k]
    for i in range(n & -8, n):  # those after the last multiple of 8
        sums[0] += x[x_rows[i]] * y[y_rows[i]] if x_rows else x[i] * y[i]
    return sums[0]
