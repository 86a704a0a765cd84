# Random streams: seeding, and bounded integers. All of it is inline, so there is no stream.pyx.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport binomial_t, random_binomial

from fastboot._kernel.simd cimport fb_slots, fb_mix, simd, unlikely

ctypedef fused item_t:
    int32_t
    double

ctypedef fused placed_t:
    Py_ssize_t
    double


cdef enum:
    SPARE_WORDS = 16
    BATCH = 512  # integers drawn at a time; a whole number of steps
    LISTED_STEP = 16  # integers copied at a time, which may pass the end of a batch
    LARGEST_BATCH_BOUND = 1 << 17  # above it, too many batches would be rejected


cdef enum Purpose:  # each has its own stream
    FOR_COUNTS
    FOR_ORDER
    FOR_ORDER_STATISTICS


cdef struct Key:
    uint64_t low  # with `high`, the 128 bits that a call takes from its `rng`
    uint64_t high
    uint64_t sample  # so that each sample has its own stream


cdef struct Stream:
    fb_slots slots
    uint64_t spare[SPARE_WORDS]  # for those who draw one word at a time
    uint32_t integers[BATCH + LISTED_STEP]  # unused ones, all below `bound`
    uint32_t bound
    Py_ssize_t n_spare
    Py_ssize_t n_integers


cdef inline void seed_stream(
    Stream* stream, const Key* key, Purpose purpose, uint64_t number
) noexcept nogil:
    # A Feistel network: distinct inputs give distinct seeds, and neighbours share nothing.
    cdef uint64_t low = key.low ^ number
    cdef uint64_t high = key.high ^ (key.sample << 8 | <uint64_t>purpose)
    high += fb_mix(low)
    low += fb_mix(high)
    high += fb_mix(low)
    low += fb_mix(high)
    simd.seed(&stream.slots, low, high)
    stream.n_spare = stream.n_integers = stream.bound = 0


cdef inline uint64_t next_word(void* state) noexcept nogil:
    cdef Stream* stream = <Stream*>state
    if stream.n_spare == 0:
        simd.words(&stream.slots, stream.spare, SPARE_WORDS)
        stream.n_spare = SPARE_WORDS
    stream.n_spare -= 1
    return stream.spare[stream.n_spare]


cdef inline uint32_t next_half_word(void* state) noexcept nogil:
    return next_word(state) >> 32


cdef inline double next_fraction(void* state) noexcept nogil:
    return <int64_t>(next_word(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline bitgen_t as_bit_generator(Stream* stream) noexcept nogil:
    """The stream as NumPy's distributions take it."""
    cdef bitgen_t generator
    generator.state = stream
    generator.next_uint64 = next_word
    generator.next_uint32 = next_half_word
    generator.next_double = next_fraction
    generator.next_raw = next_word
    return generator


cdef inline int64_t draw_binomial(Stream* stream, int64_t n, double p) noexcept nogil:
    cdef bitgen_t generator = as_bit_generator(stream)
    cdef binomial_t cache
    cache.has_binomial = 0
    return random_binomial(&generator, p, n, &cache)


cdef inline uint32_t unbiased(Stream* stream, uint64_t product, uint32_t bound) noexcept nogil:
    """An integer below `bound`, from 32 random bits times that bound (Lemire, 2019)."""
    if unlikely(<uint32_t>product < bound):
        while <uint32_t>product < (<uint32_t>0 - bound) % bound:
            product = <uint64_t>next_half_word(stream) * bound
    return product >> 32


cdef inline const uint32_t* draw_below(
    Stream* stream, uint32_t bound, Py_ssize_t n, Py_ssize_t ahead
) noexcept nogil:
    """n <= BATCH uniform integers, valid until the next call.

    If it has to draw, it draws `ahead` more, which later calls with this bound use up.
    """
    cdef Py_ssize_t i
    if stream.bound != bound or stream.n_integers < n:
        stream.bound = bound
        stream.n_integers = min((n + ahead + 15) & -16, <Py_ssize_t>BATCH)
        if bound <= LARGEST_BATCH_BOUND:
            while not simd.below(&stream.slots, bound, stream.integers, stream.n_integers):
                pass
        else:
            for i in range(stream.n_integers):
                stream.integers[i] = unbiased(
                    stream, <uint64_t>next_half_word(stream) * bound, bound
                )
    stream.n_integers -= n
    return stream.integers + stream.n_integers


cdef inline void shuffle_into(
    Stream* stream, const item_t* source, Py_ssize_t n, placed_t* out
) noexcept nogil:
    """Fisher and Yates's shuffle, inside out: of doubles, or of units into indices."""
    cdef uint64_t products[BATCH]
    cdef Py_ssize_t i, j, begin = 0, first, end
    while begin < n:
        end = min(begin + <Py_ssize_t>BATCH, n)
        first = simd.shuffle(&stream.slots, item_t is double, source, begin, end, products, out)
        for i in range(first, end):
            j = unbiased(stream, products[i - begin], i + 1)
            out[i] = out[j]
            out[j] = <placed_t>source[i]
        begin = end
