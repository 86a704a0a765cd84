"""Exact multinomial counts from one random byte a unit.

Independent Poisson counts are multinomial given their total, and further uniform draws keep
them so. A Poisson law is split into a coarse part, with probabilities in 256ths on 0 to 4,
which a single byte draws, and a remainder of about 1%, which overwrites units chosen by a
Poisson process. The rate is set so that the total falls just short.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, ldexp, log, sqrt
from libc.stdint cimport UINT64_MAX, int8_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_poisson, random_standard_gamma

from fastboot._kernel.sampler cimport BLOCK, LISTED, SHARED_SHIFT, Cursor, Sampler, seek
from fastboot._kernel.simd cimport FB_CUTS, FB_STEP_BYTES, fb_grades, simd, unlikely
from fastboot._kernel.stream cimport (
    BATCH, FOR_ORDER_STATISTICS, LISTED_STEP, Stream, as_bit_generator, draw_below, draw_binomial,
    next_fraction, seed_stream,
)


cdef enum:
    RATE_STEPS = 512  # rates are tabulated in these parts of 1, from a half upwards
    N_RATES = RATE_STEPS // 2
    N_TERMS = 24  # beyond these, the remainder's mass is below 2**-64
    GUIDE_BITS = 11
    IN_DOUBT = 128  # added to an entry of a guide, if the lower bits may raise the count
    FEWEST_POISSON_UNITS = 256
    SMALL_MEAN = 10  # from here, NumPy has a quicker way to a Poisson number
    LARGEST_BYTE_MEAN = 32  # a count of this mean passes 255 with probability below 1e-130

cdef double SHORTFALL = 1.6  # standard deviations by which the total aims below the draws
cdef double OVERWRITE_COST = 3  # in units of one uniform draw


cdef struct PoissonSplit:
    fb_grades grades
    double overwrites  # expected number a unit
    uint64_t tail[N_TERMS]  # of the remainder: P(count > j) * 2**64
    uint8_t guide[1 << GUIDE_BITS]  # the least count for each value of a word's top bits


cdef void tabulate_grades(fb_grades* grades) noexcept:
    cdef int upper, first, cut, j
    grades.is_tabulated = True
    for upper in range(16):
        first = <int8_t>(16 * upper)
        grades.least[upper], grades.within[upper] = 0, 127
        for j in range(FB_CUTS):
            cut = grades.cuts[j]
            grades.least[upper] += cut < first
            if first <= cut < first + 15:
                grades.is_tabulated &= grades.within[upper] == 127
                grades.within[upper] = cut


cdef void split_poisson(double rate, PoissonSplit* split) noexcept:
    cdef double mass[N_TERMS]
    cdef int coarse[FB_CUTS + 1]
    cdef double kept = 1, tail = 0
    cdef int j, best, used = 0

    mass[0] = exp(-rate)
    for j in range(1, N_TERMS):
        mass[j] = mass[j - 1] * rate / j
    for j in range(FB_CUTS + 1):
        coarse[j] = <int>(256 * mass[j])
        used += coarse[j]
    for _ in range(256 - used):
        best = 0
        for j in range(1, FB_CUTS + 1):
            if mass[j] / (coarse[j] + 1) > mass[best] / (coarse[best] + 1):
                best = j
        coarse[best] += 1
        kept = 256 * mass[best] / coarse[best]

    used = 0
    for j in range(FB_CUTS + 1):
        mass[j] = max(mass[j] - kept * coarse[j] / 256, 0.0)
        used += coarse[j]
        if j < FB_CUTS:
            split.grades.cuts[j] = used - 129
    split.overwrites = -log(kept)
    for j in reversed(range(N_TERMS)):
        split.tail[j] = UINT64_MAX if tail >= 1 else <uint64_t>ldexp(tail, 64)
        tail += mass[j] / (1 - kept)


cdef void tabulate_guide(PoissonSplit* split) noexcept:
    cdef Py_ssize_t count, part, end = 1 << GUIDE_BITS
    for count in range(N_TERMS):
        part = split.tail[count] >> (64 - GUIDE_BITS)
        if part < end:
            memset(split.guide + part, count, end - part)
            split.guide[part] |= IN_DOUBT
            end = part


cdef PoissonSplit splits[N_RATES]
cdef PoissonSplit* cheapest_split[N_RATES]  # among those of this rate or below


cdef void tabulate_splits() noexcept:
    cdef double rate, cost, least = INFINITY
    cdef int i, cheapest = 0
    for i in range(N_RATES):
        rate = <double>(N_RATES + i) / RATE_STEPS
        split_poisson(rate, &splits[i])
        cost = 1 - rate + OVERWRITE_COST * splits[i].overwrites
        if cost < least:
            least, cheapest = cost, i
            tabulate_grades(&splits[i].grades)  # no other split is ever used
            tabulate_guide(&splits[i])
        cheapest_split[i] = &splits[cheapest]


tabulate_splits()


cdef struct Recipe:  # for `draws` among `n` units
    Py_ssize_t n
    int64_t draws
    const PoissonSplit* split  # NULL if they are all drawn one by one
    double overwrites  # their expected number
    double chance_of_none


cdef Recipe recipe_for(Py_ssize_t n, int64_t draws) noexcept nogil:
    cdef Recipe recipe = Recipe(n, draws, NULL, 0, 1)
    cdef int64_t step = -1
    if n >= FEWEST_POISSON_UNITS:
        step = <int64_t>(RATE_STEPS * (draws - SHORTFALL * sqrt(draws)) / n) - N_RATES
    if step >= 0:
        recipe.split = cheapest_split[min(step, N_RATES - 1)]
        recipe.overwrites = n * recipe.split.overwrites
        recipe.chance_of_none = exp(-recipe.overwrites) if recipe.overwrites < SMALL_MEAN else 0
    return recipe


cdef inline int64_t count_overwrites(Stream* stream, const Recipe* recipe) noexcept nogil:
    """A Poisson number. For a small mean it multiplies fractions (Knuth), as NumPy would."""
    cdef bitgen_t generator
    if recipe.overwrites >= SMALL_MEAN:
        generator = as_bit_generator(stream)
        return random_poisson(&generator, recipe.overwrites)
    cdef double product = next_fraction(stream)
    cdef int64_t count = 0
    while product > recipe.chance_of_none:
        product *= next_fraction(stream)
        count += 1
    return count


cdef int64_t draw_poisson_counts(
    Stream* stream, const Recipe* recipe, uint8_t* counts, Py_ssize_t ahead
) noexcept nogil:
    cdef const PoissonSplit* split = recipe.split
    cdef Py_ssize_t n = recipe.n
    cdef const uint32_t* units
    cdef uint64_t random[BATCH]
    cdef int64_t left = count_overwrites(stream, recipe)
    cdef int64_t total = simd.grade(&stream.slots, &split.grades, counts, n)
    cdef Py_ssize_t i, batch, count
    while left > 0:
        batch = min(<int64_t>BATCH, left)
        units = draw_below(stream, n, batch, ahead)
        simd.words(&stream.slots, random, batch)
        for i in range(batch):
            count = split.guide[random[i] >> (64 - GUIDE_BITS)]
            if unlikely(count >= IN_DOUBT):
                count -= IN_DOUBT
                while random[i] < split.tail[count]:
                    count += 1
            total += count - counts[units[i]]
            counts[units[i]] = count
        left -= batch
    return total


cdef inline void add_draws(
    Stream* stream, uint8_t* counts, Py_ssize_t n, int64_t draws, Py_ssize_t ahead
) noexcept nogil:
    cdef const uint32_t* units
    cdef Py_ssize_t i, batch
    while draws > 0:
        batch = min(<int64_t>BATCH, draws)
        units = draw_below(stream, n, batch, ahead)
        for i in range(0, batch - 3, 4):  # unrolled, since the loop costs as much as its body
            counts[units[i]] += 1
            counts[units[i + 1]] += 1
            counts[units[i + 2]] += 1
            counts[units[i + 3]] += 1
        for i in range(1, 4):  # the rest, without a branch to guess wrong
            counts[units[max(batch - i, 0)]] += i <= (batch & 3)
        draws -= batch


cdef void draw_multinomial(
    Stream* stream, const Recipe* recipe, uint8_t* counts, Py_ssize_t ahead
) noexcept nogil:
    cdef int64_t total = recipe.draws + 1 if recipe.split else 0
    if recipe.split == NULL:
        memset(counts, 0, recipe.n)
    while total > recipe.draws:
        total = draw_poisson_counts(stream, recipe, counts, ahead)
    add_draws(stream, counts, recipe.n, recipe.draws - total, ahead)


cdef class Multinomial(Sampler):
    """Draws with replacement within each segment, every unit equally likely."""

    cdef Py_ssize_t ahead  # integers worth drawing early, since the next replicate can use them
    cdef readonly bint tiny  # so small that walking the segments would cost as much as the draws
    cdef Recipe first_recipe  # of the first segment, which is often the only one
    cdef const int64_t[::1] totals  # of a single segment, if its draws vary by replicate

    def __init__(self, key, sample, sizes, draws, totals=None, listed=False):
        super().__init__(key, sample, sizes, draws)
        self.totals = totals
        for i in range(self.n_segments):
            self.wide |= self.draws[i] > max(255, LARGEST_BYTE_MEAN * <int64_t>sizes[i])
        self.block, self.first_recipe = BLOCK, recipe_for(self.edges[1], self.draws[0])
        self.cost = 50 if self.wide else 0.1 + min(1, 100.0 * (self.n_segments - 1) / self.n_units)
        self.ahead = BATCH if self.shift and min(sizes) == max(sizes) else 0
        self.tiny = len(sizes) == 1 and self.n_units <= FB_STEP_BYTES and not self.wide
        self.tiny &= totals is None and self.n_draws <= BATCH
        if listed:
            self.form, self.wide = LISTED, True

    def as_list(self):
        """The same draws, if it is `tiny`: adding up so few rows is quicker than counting them."""
        return Multinomial(*self.arguments, None, True)

    @cython.final
    cdef inline void fill_tiny(self, Stream* stream, void* out) noexcept nogil:
        cdef const uint32_t* units = draw_below(stream, self.n_units, self.n_draws, BATCH)
        cdef Py_ssize_t i = 0
        if self.form != LISTED:
            simd.tally(units, self.n_draws, self.n_units, <uint8_t*>out)
            return
        while i < self.n_draws:  # a fixed size needs no call
            memcpy(<uint32_t*>out + i, units + i, LISTED_STEP * sizeof(uint32_t))
            i += LISTED_STEP

    cdef void fill_tile(
        self, Cursor* at, int64_t first, Py_ssize_t n_replicates, char* rows, Py_ssize_t row_bytes
    ) noexcept nogil:
        cdef Py_ssize_t r
        if not self.tiny:
            Sampler.fill_tile(self, at, first, n_replicates, rows, row_bytes)
            return
        for r in range(n_replicates):
            seek(self, at, first + r, rows)
            self.fill_tiny(&at.stream, rows)
            rows += row_bytes

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Py_ssize_t unit = begin, edge, piece
        cdef int64_t draws
        cdef Recipe recipe = self.first_recipe
        if self.tiny:
            self.fill_tiny(&at.stream, out)
            return
        if begin == 0:
            at.segment = -1
        while unit < end:
            if unit == self.edges[at.segment + 1]:
                at.segment += 1
                at.draws_left = (
                    self.draws[at.segment] if self.totals is None else self.totals[at.replicate]
                )
            edge = self.edges[at.segment + 1]
            piece = 1 if self.wide else min(edge, end) - unit
            draws = at.draws_left
            if unit + piece < edge:
                draws = draw_binomial(&at.stream, draws, <double>piece / (edge - unit))
            if self.wide:
                (<double*>out)[unit - begin] = draws
            else:
                if piece != recipe.n or draws != recipe.draws:
                    recipe = recipe_for(piece, draws)
                draw_multinomial(&at.stream, &recipe, <uint8_t*>out + unit - begin, self.ahead)
            at.draws_left -= draws
            unit += piece

    def over(self, multiplicities):
        """The same law, over units that each stand for this many equal rows."""
        key = (self.key.low, self.key.high)
        return Categorical(key, self.key.sample, multiplicities, self.n_draws)

    def order_statistics(self, const int64_t[::1] ranks, int64_t start, int64_t stop):
        """Where among the sorted units each resample's values of these rising ranks fall.

        Uniform order statistics are running sums of gamma spacings over their total, so a
        replicate costs the same at any sample size.
        """
        cdef Py_ssize_t n_ranks = ranks.shape[0], j, position
        cdef Py_ssize_t[:, ::1] out = np.empty((n_ranks, stop - start), dtype=np.intp)
        cdef double[::1] running = np.empty(n_ranks)
        cdef Stream stream
        cdef bitgen_t generator = as_bit_generator(&stream)
        cdef int64_t replicate, previous
        cdef double total
        with nogil:
            for replicate in range(start >> SHARED_SHIFT << SHARED_SHIFT, stop):
                if replicate % (1 << SHARED_SHIFT) == 0:
                    seed_stream(&stream, &self.key, FOR_ORDER_STATISTICS, replicate)
                total, previous = 0, -1
                for j in range(n_ranks):
                    total += random_standard_gamma(&generator, ranks[j] - previous)
                    running[j], previous = total, ranks[j]
                total += random_standard_gamma(&generator, self.n_draws - previous)
                if replicate >= start:
                    for j in range(n_ranks):
                        position = <Py_ssize_t>(running[j] / total * self.n_units)
                        out[j, replicate - start] = min(position, self.n_units - 1)
        return np.asarray(out)


cdef class Categorical(Sampler):
    """Draws with replacement from units that each stand for a number of equal rows."""

    cdef const int64_t[::1] multiplicities
    cdef int64_t n_rows

    def __init__(self, key, sample, multiplicities, draws):
        super().__init__(key, sample, [len(multiplicities)], [draws])
        self.multiplicities = np.asarray(multiplicities, dtype=np.int64)
        self.n_rows = np.sum(multiplicities)
        self.wide = True
        self.cost = 50

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef int64_t draws, draws_left = self.n_draws, rows_left = self.n_rows
        cdef Py_ssize_t unit
        for unit in range(end - 1):
            draws = draw_binomial(
                &at.stream, draws_left, <double>self.multiplicities[unit] / rows_left
            )
            (<double*>out)[unit] = draws
            draws_left -= draws
            rows_left -= self.multiplicities[unit]
        (<double*>out)[end - 1] = draws_left
