"""Samplers that draw with replacement, as the ordinary bootstrap does.

They are fast because exact multinomial counts cost about one random byte for each unit:

1. Independent Poisson counts are multinomial given their total, and further uniform draws keep them
   so. The Poisson rate is set so that the total falls just short of the draws that are wanted, and
   uniform draws make up the rest. A total that is too large is rejected.
2. The Poisson distribution is split into a mixture. Its *coarse* component has probabilities in
   256ths on the counts 0 to 4, so that a single byte draws it. Its *remainder* has a weight of
   about 1%.
3. Every unit is given a coarse count. A Poisson process then chooses the units whose counts are
   *overwritten* by draws from the remainder.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, ldexp, log, sqrt
from libc.stdint cimport (
    INT8_MAX, UINT64_MAX, int8_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_poisson

from fastboot._kernel.binomial cimport draw_quick_share
from fastboot._kernel.sampler cimport BLOCK, SLACK, UNIT_LIST, Cursor, Sampler, seek
from fastboot._kernel.simd cimport (
    FB_N_THRESHOLDS, FB_VECTOR_BYTES, fb_byte_distribution, simd, unlikely,
)
from fastboot._kernel.stream cimport (
    BATCH, COPY_STEP, Stream, as_bit_generator, draw_binomial, draw_integers, draw_share,
    next_uniform,
)


cdef enum:
    RATE_STEPS = 512  # Poisson rates are tabulated in steps of 1 / RATE_STEPS, from 1/2 up to 1
    N_RATES = RATE_STEPS // 2
    N_COUNTS = 24  # the remainder's probability of a count of this or more is below 2**-64
    GUIDE_BITS = 11  # the top bits of a random word, which look up a count from the remainder
    UNSETTLED = 128  # added to an entry of that table if the lower bits may raise the count
    MIN_POISSON_UNITS = 256  # with fewer units, each draw is made separately
    SMALL_MEAN = 10  # from this mean up, NumPy has a quicker way to draw a Poisson number
    LARGEST_BYTE_MEAN = 32  # a count of this mean passes 255 with probability below 1e-130
    MOST_ROWS_IN_SMALL_UNIT = 64  # so many rows are quicker to draw than one binomial variate
    FEW_VARIATES = 32  # so few binomial variates in a replicate take little time by any method

cdef double SHORTFALL = 1.6  # standard deviations by which the Poisson total aims below the draws
cdef double OVERWRITE_COST = 3  # the time of one overwrite, relative to that of one uniform draw


cdef struct PoissonSplit:  # a Poisson distribution, as a coarse component and a remainder
    fb_byte_distribution coarse
    double overwrite_rate  # the expected number of overwrites for each unit
    uint64_t survival[N_COUNTS]  # of the remainder: P(count > j) * 2**64
    uint8_t guide[1 << GUIDE_BITS]  # the remainder's least count for each value of the top bits


cdef void tabulate_byte_groups(fb_byte_distribution* distribution) noexcept:
    """Fill in the tables of a distribution from its thresholds, and say whether they are usable.

    There is an entry for each group of 16 signed bytes that share their upper four bits.
    """
    cdef int group, lowest_byte, threshold, j
    distribution.is_tabulated = True
    for group in range(16):
        lowest_byte = <int8_t>(16 * group)
        distribution.group_least_count[group] = 0
        distribution.group_threshold[group] = INT8_MAX  # which no byte exceeds
        for j in range(FB_N_THRESHOLDS):
            threshold = distribution.thresholds[j]
            if threshold < lowest_byte:
                distribution.group_least_count[group] += 1
            elif threshold < lowest_byte + 15:  # it divides the group
                if distribution.group_threshold[group] != INT8_MAX:
                    distribution.is_tabulated = False
                distribution.group_threshold[group] = threshold


cdef void split_poisson(double rate, PoissonSplit* split) noexcept:
    """Split the Poisson distribution of this rate, giving the coarse component the most weight."""
    cdef double mass[N_COUNTS]
    cdef int coarse[FB_N_THRESHOLDS + 1]  # probabilities in 256ths
    cdef double coarse_weight = 1, survival = 0
    cdef int j, best, n_allotted = 0, cumulative = 0

    mass[0] = exp(-rate)
    for j in range(1, N_COUNTS):
        mass[j] = mass[j - 1] * rate / j

    # Round the probabilities down. The coarse weight can be at most the least ratio of a true
    # probability to a coarse one, so give each 256th that is left over to the count where that
    # ratio stays highest.
    for j in range(FB_N_THRESHOLDS + 1):
        coarse[j] = <int>(256 * mass[j])
        n_allotted += coarse[j]
    for _ in range(256 - n_allotted):
        best = 0
        for j in range(1, FB_N_THRESHOLDS + 1):
            if mass[j] / (coarse[j] + 1) > mass[best] / (coarse[best] + 1):
                best = j
        coarse[best] += 1
        coarse_weight = 256 * mass[best] / coarse[best]

    # Take the coarse component out of `mass`, which leaves the remainder.
    for j in range(FB_N_THRESHOLDS + 1):
        mass[j] = max(mass[j] - coarse_weight * coarse[j] / 256, 0.0)
        cumulative += coarse[j]
        if j < FB_N_THRESHOLDS:
            # Signed bytes start at -128, so exactly `cumulative` of them do not exceed this.
            split.coarse.thresholds[j] = cumulative - 129
    split.overwrite_rate = -log(coarse_weight)  # so that P(no overwrite) is the coarse weight
    for j in reversed(range(N_COUNTS)):
        split.survival[j] = UINT64_MAX if survival >= 1 else <uint64_t>ldexp(survival, 64)
        survival += mass[j] / (1 - coarse_weight)


cdef void tabulate_guide(PoissonSplit* split) noexcept:
    """Fill in the guide table, which speeds up inverting the remainder's survival function.

    A random word gives the first count whose `survival` is not above it.
    """
    cdef Py_ssize_t count, cell, end = 1 << GUIDE_BITS
    for count in range(N_COUNTS):
        cell = split.survival[count] >> (64 - GUIDE_BITS)
        if cell < end:
            memset(split.guide + cell, count, end - cell)
            split.guide[cell] |= UNSETTLED
            end = cell


cdef PoissonSplit splits[N_RATES]
cdef PoissonSplit* cheapest_split[N_RATES]  # for each rate, among the splits of that rate or below


cdef void tabulate_splits() noexcept:
    """Fill in `splits` and `cheapest_split`.

    A lower rate needs more uniform draws afterwards, but may need far fewer overwrites.
    """
    cdef double rate, cost, least_cost = INFINITY
    cdef int i, cheapest = 0
    for i in range(N_RATES):
        rate = <double>(N_RATES + i) / RATE_STEPS
        split_poisson(rate, &splits[i])
        cost = 1 - rate + OVERWRITE_COST * splits[i].overwrite_rate
        if cost < least_cost:  # no other split is ever used, so only these need tables
            least_cost, cheapest = cost, i
            tabulate_byte_groups(&splits[i].coarse)
            tabulate_guide(&splits[i])
        cheapest_split[i] = &splits[cheapest]


tabulate_splits()


cdef struct DrawPlan:  # how to make `n_draws` draws among `n_units` units
    Py_ssize_t n_units
    int64_t n_draws
    const PoissonSplit* split  # NULL if every draw is made separately
    double mean_overwrites
    double p_no_overwrites  # set only if the mean is below SMALL_MEAN


cdef DrawPlan plan_draws(Py_ssize_t n_units, int64_t n_draws) noexcept nogil:
    """Choose the Poisson rate for these draws, or none if there are too few units or draws."""
    cdef DrawPlan plan = DrawPlan(
        n_units=n_units, n_draws=n_draws, split=NULL, mean_overwrites=0, p_no_overwrites=1
    )
    cdef int64_t rate_index = -1
    if n_units >= MIN_POISSON_UNITS:
        rate_index = (
            <int64_t>(RATE_STEPS * (n_draws - SHORTFALL * sqrt(n_draws)) / n_units) - N_RATES
        )
    if rate_index >= 0:
        plan.split = cheapest_split[min(rate_index, N_RATES - 1)]
        plan.mean_overwrites = n_units * plan.split.overwrite_rate
        plan.p_no_overwrites = (
            exp(-plan.mean_overwrites) if plan.mean_overwrites < SMALL_MEAN else 0
        )
    return plan


cdef inline int64_t draw_n_overwrites(Stream* stream, const DrawPlan* plan) noexcept nogil:
    """Draw the Poisson number of overwrites.

    For a small mean this multiplies uniform numbers (Knuth's method), as NumPy would.
    """
    cdef bitgen_t generator
    if plan.mean_overwrites >= SMALL_MEAN:
        generator = as_bit_generator(stream)
        return random_poisson(&generator, plan.mean_overwrites)
    cdef double product = next_uniform(stream)
    cdef int64_t count = 0
    while product > plan.p_no_overwrites:
        product *= next_uniform(stream)
        count += 1
    return count


cdef int64_t draw_poisson_counts(
    Stream* stream, const DrawPlan* plan, uint8_t* counts, Py_ssize_t n_extra
) noexcept nogil:
    """Write an independent Poisson count for each unit, and return their total.

    Here and below, `n_extra` is passed on to `draw_integers`.
    """
    cdef const PoissonSplit* split = plan.split
    cdef Py_ssize_t n_units = plan.n_units
    cdef const uint32_t* units
    cdef uint64_t words[BATCH]
    cdef int64_t overwrites_left = draw_n_overwrites(stream, plan)
    cdef int64_t total = simd.byte_counts(&stream.slots, &split.coarse, counts, n_units)
    cdef Py_ssize_t i, batch, count
    while overwrites_left > 0:
        batch = min(<int64_t>BATCH, overwrites_left)
        units = draw_integers(stream, n_units, batch, n_extra)
        simd.words(&stream.slots, words, batch)
        for i in range(batch):
            count = split.guide[words[i] >> (64 - GUIDE_BITS)]
            if unlikely(count >= UNSETTLED):
                count -= UNSETTLED
                while words[i] < split.survival[count]:
                    count += 1
            total += count - counts[units[i]]
            counts[units[i]] = count
        overwrites_left -= batch
    return total


cdef inline void add_uniform_draws(
    Stream* stream, uint8_t* counts, Py_ssize_t n_units, int64_t n_draws, Py_ssize_t n_extra
) noexcept nogil:
    """Add 1 to the count of a uniformly chosen unit, `n_draws` times."""
    cdef const uint32_t* units
    cdef Py_ssize_t i, batch
    while n_draws > 0:
        batch = min(<int64_t>BATCH, n_draws)
        units = draw_integers(stream, n_units, batch, n_extra)
        for i in range(0, batch - 3, 4):  # unrolled, since the loop costs as much as its body
            counts[units[i]] += 1
            counts[units[i + 1]] += 1
            counts[units[i + 2]] += 1
            counts[units[i + 3]] += 1
        # That leaves the last batch % 4 draws. To avoid a mispredicted branch, visit the last three
        # regardless, and add 0 for any that is already counted.
        for i in range(1, 4):
            counts[units[max(batch - i, 0)]] += i <= (batch & 3)
        n_draws -= batch


cdef void draw_multinomial(
    Stream* stream, const DrawPlan* plan, uint8_t* counts, Py_ssize_t n_extra
) noexcept nogil:
    """Write multinomial counts with equal probabilities: Poisson counts, and then uniform draws."""
    # With a split, start from a total that is too large, so that Poisson counts are drawn.
    cdef int64_t total = plan.n_draws + 1 if plan.split else 0
    if plan.split == NULL:
        memset(counts, 0, plan.n_units)
    while total > plan.n_draws:
        total = draw_poisson_counts(stream, plan, counts, n_extra)
    add_uniform_draws(stream, counts, plan.n_units, plan.n_draws - total, n_extra)


cdef class Multinomial(Sampler):
    """Draws with replacement within each segment, with every unit equally likely.

    If the number of draws from a single segment varies, `totals[b]` gives it for replicate b.
    `as_unit_list` is set by `as_list`.
    """

    cdef Py_ssize_t n_extra  # integers worth drawing early, since the next replicate can use them
    cdef readonly bint tiny  # so small that looping over segments would cost as much as the draws
    cdef bint has_only_small_segments  # several, whose draws are all made separately
    cdef DrawPlan first_plan  # for the first segment, which is often the only one
    cdef const int64_t[::1] totals

    def __init__(self, key, sample, sizes, draws, totals=None, as_unit_list=False):
        super().__init__(key, sample, sizes, draws)
        self.totals = totals
        if totals is not None:
            self.n_replicates = len(totals)
        for i in range(self.n_segments):
            if self.segment_draws[i] > max(255, LARGEST_BYTE_MEAN * <int64_t>sizes[i]):
                self.counts_are_doubles = True  # a count might not fit in a byte
        self.block_size = BLOCK
        self.first_plan = plan_draws(self.segment_edges[1], self.segment_draws[0])
        if self.counts_are_doubles:
            self.cost = 50
        else:
            self.cost = 0.1 + min(1, 100.0 * (self.n_segments - 1) / self.n_units)
        # Extra integers can be used only if the stream is shared and their bound stays the same.
        self.n_extra = BATCH if self.stream_shift and min(sizes) == max(sizes) else 0
        self.tiny = (
            self.n_segments == 1
            and self.n_units <= FB_VECTOR_BYTES
            and self.n_draws <= BATCH
            and not self.counts_are_doubles
            and totals is None
        )
        self.has_only_small_segments = (
            self.n_segments > 1
            and max(sizes) < MIN_POISSON_UNITS
            and max(draws) <= BATCH
            and not self.counts_are_doubles
            and totals is None
        )
        if as_unit_list:
            self.form = UNIT_LIST
            self.counts_are_doubles = True  # to make the buffer large enough for the list

    def as_list(self):
        """Return a sampler that writes the same draws as a list of units. This must be `tiny`.

        Adding up so few rows is quicker than counting them first.
        """
        return Multinomial(*self.arguments, None, True)

    @cython.final
    cdef inline void fill_tiny(self, Stream* stream, void* out) noexcept nogil:
        """Write one replicate of a `tiny` sampler, from a single batch of uniform draws."""
        cdef const uint32_t* units = draw_integers(stream, self.n_units, self.n_draws, BATCH)
        cdef Py_ssize_t i = 0
        if self.form != UNIT_LIST:
            simd.count_units(units, self.n_draws, self.n_units, <uint8_t*>out)
            return
        while i < self.n_draws:  # a copy of a fixed size compiles to moves, with no call
            memcpy(<uint32_t*>out + i, units + i, COPY_STEP * sizeof(uint32_t))
            i += COPY_STEP

    @cython.final
    cdef inline Py_ssize_t fill_small_segments(
        self, Cursor* cursor, Py_ssize_t end, uint8_t* counts
    ) noexcept nogil:
        """Draw the next segments that lie wholly before `end`, and return the unit after them.

        The draws are those that the loop in `fill` would make, with less overhead for each segment.
        `counts` starts at the first of them.
        """
        cdef const int64_t* edges = self.segment_edges
        cdef const uint32_t* units
        cdef Py_ssize_t segment = cursor.segment + 1, n_extra = self.n_extra, size, n_draws, i
        memset(counts, 0, end - edges[segment])
        while segment < self.n_segments and edges[segment + 1] <= end:
            size, n_draws = edges[segment + 1] - edges[segment], self.segment_draws[segment]
            if n_draws:
                units = draw_integers(&cursor.stream, size, n_draws, n_extra)
                for i in range(n_draws):
                    counts[units[i]] += 1
            counts += size
            segment += 1
        cursor.segment = segment - 1
        return edges[segment]

    cdef void fill_tile(
        self, Cursor* cursor, int64_t first_replicate, Py_ssize_t n_replicates, char* buffers,
        Py_ssize_t buffer_bytes,
    ) noexcept nogil:
        """Write the counts of consecutive replicates. If `tiny`, skip the calls of `fill`."""
        cdef Py_ssize_t r
        if not self.tiny:
            Sampler.fill_tile(self, cursor, first_replicate, n_replicates, buffers, buffer_bytes)
            return
        for r in range(n_replicates):
            seek(self, cursor, first_replicate + r, buffers)
            self.fill_tiny(&cursor.stream, buffers)
            buffers += buffer_bytes

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        """Write the counts of a block, one *piece* at a time.

        A piece is the overlap of the block with a segment, or a single unit if the counts are
        doubles. The number of the segment's remaining draws that fall in it is binomial.
        """
        cdef Py_ssize_t unit = begin, segment_end, piece_size
        cdef int64_t n_draws
        cdef DrawPlan plan = self.first_plan
        if self.tiny:
            self.fill_tiny(&cursor.stream, out)
            return
        if begin == 0:
            cursor.segment = -1
        while unit < end:
            if unit == self.segment_edges[cursor.segment + 1]:
                if self.has_only_small_segments:
                    unit = self.fill_small_segments(cursor, end, <uint8_t*>out + unit - begin)
                    if unit == end:
                        return
                cursor.segment += 1
                cursor.draws_left = (
                    self.segment_draws[cursor.segment] if self.totals is None
                    else self.totals[cursor.replicate]
                )
            segment_end = self.segment_edges[cursor.segment + 1]
            piece_size = 1 if self.counts_are_doubles else min(segment_end, end) - unit
            n_draws = cursor.draws_left
            if unit + piece_size < segment_end:
                n_draws = draw_binomial(
                    &cursor.stream, n_draws, <double>piece_size / (segment_end - unit)
                )
            if self.counts_are_doubles:
                (<double*>out)[unit - begin] = n_draws
            else:
                if piece_size != plan.n_units or n_draws != plan.n_draws:
                    plan = plan_draws(piece_size, n_draws)
                draw_multinomial(&cursor.stream, &plan, <uint8_t*>out + unit - begin, self.n_extra)
            cursor.draws_left -= n_draws
            unit += piece_size

    def stratum_sizes(self):
        return [self.segment_edges[i + 1] - self.segment_edges[i] for i in range(self.n_segments)]

    def over(self, multiplicities, sizes):
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows.

        `sizes` has the number of those units in each segment.
        """
        key = (self.key.low, self.key.high)
        draws = [self.segment_draws[i] for i in range(self.n_segments)]
        draws_rows = not self.counts_are_doubles
        return Categorical(key, self.key.sample, multiplicities, sizes, draws, draws_rows)


cdef class Categorical(Sampler):
    """Draws rows with replacement, where unit i stands for `multiplicities[i]` equal rows.

    Each unit's count is binomial given the earlier ones, so the cost does not grow with the rows.

    `draws_rows` allows two shortcuts, for which a row's count must fit in a byte. A unit of few
    rows is then *small*, and its rows are drawn as `Multinomial` draws them. And if many units
    are large, their counts come from `draw_quick_share`.
    """

    cdef const int64_t[::1] multiplicities
    cdef const int64_t[::1] segment_rows  # how many rows each segment has
    cdef const Py_ssize_t[::1] large_units, small_units
    # Where each segment starts in those two, and then where the last ends.
    cdef const Py_ssize_t[::1] large_edges, small_edges
    cdef bint has_many_large_units
    cdef bint small_units_are_rows  # and in each segment, they are consecutive

    def __init__(self, key, sample, multiplicities, sizes, draws, draws_rows):
        super().__init__(key, sample, sizes, draws)
        multiplicities = np.ascontiguousarray(multiplicities, dtype=np.int64)
        edges = np.cumsum([0, *sizes])
        is_small = (multiplicities <= MOST_ROWS_IN_SMALL_UNIT) & bool(draws_rows)
        large_units, small_units = np.flatnonzero(~is_small), np.flatnonzero(is_small)
        self.multiplicities = multiplicities
        self.has_many_large_units = draws_rows and len(large_units) > FEW_VARIATES
        self.segment_rows = np.add.reduceat(multiplicities, edges[:len(sizes)])
        self.large_units, self.small_units = large_units, small_units
        self.large_edges = np.searchsorted(large_units, edges)
        self.small_edges = np.searchsorted(small_units, edges)
        starts_of_runs = np.flatnonzero(np.diff(small_units) != 1) + 1
        are_consecutive = np.isin(starts_of_runs, self.small_edges).all()
        self.small_units_are_rows = are_consecutive and np.all(multiplicities[small_units] == 1)
        self.counts_are_doubles = True
        n_small_rows = multiplicities[small_units].sum()
        self.cost = (30.0 * len(large_units) + 0.5 * n_small_rows) / self.n_units

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        cdef double* counts = <double*>out
        cdef int64_t count, n_rows, draws_left, rows_left
        cdef Py_ssize_t segment, i, unit
        if not self.small_units_are_rows:
            memset(counts, 0, end * sizeof(double))
        for segment in range(self.n_segments):
            draws_left, rows_left = self.segment_draws[segment], self.segment_rows[segment]
            for i in range(self.large_edges[segment], self.large_edges[segment + 1]):
                unit = self.large_units[i]
                n_rows = self.multiplicities[unit]
                if self.has_many_large_units:
                    count = draw_quick_share(&cursor.stream, draws_left, n_rows, rows_left)
                else:
                    count = draw_share(&cursor.stream, draws_left, n_rows, rows_left)
                counts[unit] = count
                draws_left -= count
                rows_left -= n_rows
            self.draw_small_units(&cursor.stream, segment, draws_left, rows_left, counts)

    @cython.final
    cdef void draw_small_units(
        self, Stream* stream, Py_ssize_t segment, int64_t draws_left, int64_t rows_left,
        double* counts,
    ) noexcept nogil:
        """Share the draws that are left among a segment's small units, in blocks of rows."""
        cdef uint8_t row_counts[BLOCK + SLACK]
        cdef Py_ssize_t position = self.small_edges[segment], n_rows, row, unit, length
        cdef int64_t n_taken = 0  # of the current unit's rows, by earlier blocks
        cdef uint16_t count_before[BLOCK + 1]  # these wrap around, but a unit's own count fits
        cdef uint16_t total
        cdef double* consecutive
        cdef DrawPlan plan
        while rows_left:
            n_rows = min(<int64_t>BLOCK, rows_left)
            plan = plan_draws(n_rows, draw_share(stream, draws_left, n_rows, rows_left))
            draw_multinomial(stream, &plan, row_counts, 0)
            draws_left, rows_left = draws_left - plan.n_draws, rows_left - n_rows
            if self.small_units_are_rows:
                consecutive = counts + self.small_units[position]
                for row in range(n_rows):
                    consecutive[row] = row_counts[row]
                position += n_rows
                continue
            total = 0
            for row in range(n_rows):  # with running totals, no loop has a unit's own length
                count_before[row] = total
                total += row_counts[row]
            count_before[n_rows], row = total, 0
            while row < n_rows:
                unit = self.small_units[position]
                length = min(self.multiplicities[unit] - n_taken, n_rows - row)
                counts[unit] += <uint16_t>(count_before[row + length] - count_before[row])
                row, n_taken = row + length, n_taken + length
                if n_taken == self.multiplicities[unit]:
                    position, n_taken = position + 1, 0
