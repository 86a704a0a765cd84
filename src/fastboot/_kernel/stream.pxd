# Random streams: how they are seeded, and the uniform integers, uniform doubles, binomial draws and
# shuffles that come from them.
#
# They are fast because a stream draws many values at once with the vector generator of `simd.h`,
# and hands them out from a buffer. Every function is inline, so there is no stream.pyx.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport binomial_t, random_binomial

from fastboot._kernel.simd cimport fb_slots, fb_mix, simd, unlikely

# A shuffle takes unit numbers (int32_t) to indices (Py_ssize_t), or else doubles to doubles.
ctypedef fused shuffle_in_t:
    int32_t
    double

ctypedef fused shuffle_out_t:
    Py_ssize_t
    double


cdef enum:
    WORD_BUFFER = 16  # words drawn at a time, for callers that take them one by one
    INTEGERS_PER_STEP = 16  # 32-bit integers from one step of the generator
    BATCH = 512  # the most integers drawn at a time; a whole number of steps
    COPY_STEP = 16  # integers that a caller may copy at a time, and so read past a batch's end
    LARGEST_BATCH_BOUND = 1 << 17  # for a larger bound, too many batches would be rejected


cdef enum Purpose:  # each purpose has a separate stream
    FOR_COUNTS
    FOR_ORDER
    FOR_ORDER_STATISTICS


cdef struct Key:  # identifies the streams of one sample in one call
    uint64_t low  # with `high`, the 128 bits that a call takes from its `rng`
    uint64_t high
    uint64_t sample  # the sample's number, so that each sample has separate streams


cdef struct Stream:  # the generator's state, and values that are drawn but not yet used
    fb_slots slots
    uint64_t words[WORD_BUFFER]
    uint32_t integers[BATCH + COPY_STEP]  # uniform below `bound`
    uint32_t bound
    Py_ssize_t n_words  # the unused values are the first of each buffer
    Py_ssize_t n_integers


cdef inline void seed_stream(
    Stream* stream, const Key* key, Purpose purpose, uint64_t number
) noexcept nogil:
    """Start the stream for a key, a purpose and a number, which is usually a replicate's."""
    cdef uint64_t low = key.low ^ number
    cdef uint64_t high = key.high ^ (key.sample << 8 | <uint64_t>purpose)
    # Four rounds of a Feistel network, which is invertible: distinct inputs give distinct seeds,
    # and neighbouring inputs give unrelated ones.
    high += fb_mix(low)
    low += fb_mix(high)
    high += fb_mix(low)
    low += fb_mix(high)
    simd.seed(&stream.slots, low, high)
    stream.n_words = stream.n_integers = stream.bound = 0


cdef inline uint64_t next_word(void* state) noexcept nogil:
    """Return 64 random bits. `state` is a Stream, which NumPy's distributions pass untyped."""
    cdef Stream* stream = <Stream*>state
    if stream.n_words == 0:
        simd.words(&stream.slots, stream.words, WORD_BUFFER)
        stream.n_words = WORD_BUFFER
    stream.n_words -= 1
    return stream.words[stream.n_words]


cdef inline uint32_t next_half_word(void* state) noexcept nogil:
    """Return 32 random bits."""
    return next_word(state) >> 32


cdef inline double next_uniform(void* state) noexcept nogil:
    """Return a uniform double in [0, 1): 53 random bits over 2**53."""
    return <int64_t>(next_word(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline bitgen_t as_bit_generator(Stream* stream) noexcept nogil:
    """Wrap the stream as a bit generator, from which NumPy's distributions can draw."""
    cdef bitgen_t generator
    generator.state = stream
    generator.next_uint64 = next_word
    generator.next_uint32 = next_half_word
    generator.next_double = next_uniform
    generator.next_raw = next_word
    return generator


cdef inline int64_t draw_binomial(Stream* stream, int64_t n, double p) noexcept nogil:
    cdef bitgen_t generator = as_bit_generator(stream)
    cdef binomial_t cache
    cache.has_binomial = 0
    return random_binomial(&generator, p, n, &cache)


cdef inline int64_t draw_share(
    Stream* stream, int64_t n_draws, int64_t n_rows, int64_t n_all_rows
) noexcept nogil:
    """Draw how many of the draws from all the rows fall on `n_rows` of them."""
    if n_rows == n_all_rows:
        return n_draws
    return draw_binomial(stream, n_draws, <double>n_rows / n_all_rows)


cdef inline uint32_t integer_from_product(
    Stream* stream, uint64_t product, uint32_t bound
) noexcept nogil:
    """Return a uniform integer below `bound`, given 32 random bits times that bound.

    The integer is the product's upper half. To remove the bias, the product is redrawn while its
    lower half is below 2**32 mod bound (Lemire, 2019).
    """
    if unlikely(<uint32_t>product < bound):  # a cheap test first, to spare the division
        while <uint32_t>product < (<uint32_t>0 - bound) % bound:
            product = <uint64_t>next_half_word(stream) * bound
    return product >> 32


cdef inline const uint32_t* draw_integers(
    Stream* stream, uint32_t bound, Py_ssize_t n, Py_ssize_t n_extra
) noexcept nogil:
    """Return a pointer to n <= BATCH uniform integers below `bound`, valid until the next call.

    If the buffer must be refilled, up to `n_extra` more are drawn for later calls with this bound.
    """
    cdef Py_ssize_t i
    if stream.bound != bound or stream.n_integers < n:
        stream.bound = bound
        # The mask rounds the number up to whole steps of the generator.
        stream.n_integers = min(
            (n + n_extra + INTEGERS_PER_STEP - 1) & -INTEGERS_PER_STEP, <Py_ssize_t>BATCH
        )
        if bound <= LARGEST_BATCH_BOUND:
            while not simd.integers_below(&stream.slots, bound, stream.integers, stream.n_integers):
                pass  # the batch was rejected, so draw another
        else:
            for i in range(stream.n_integers):
                stream.integers[i] = integer_from_product(
                    stream, <uint64_t>next_half_word(stream) * bound, bound
                )
    stream.n_integers -= n
    return stream.integers + stream.n_integers


cdef inline void shuffle_into(
    Stream* stream, const shuffle_in_t* source, Py_ssize_t n, shuffle_out_t* out
) noexcept nogil:
    """Write the n items of `source` in random order, by the inside-out Fisher-Yates shuffle."""
    cdef uint64_t products[BATCH]
    cdef Py_ssize_t i, j, begin = 0, first_unplaced, end
    while begin < n:
        end = min(begin + <Py_ssize_t>BATCH, n)
        first_unplaced = simd.shuffle(
            &stream.slots, shuffle_in_t is double, source, begin, end, products, out
        )
        for i in range(first_unplaced, end):
            j = integer_from_product(stream, products[i - begin], i + 1)
            out[i] = out[j]
            out[j] = <shuffle_out_t>source[i]
        begin = end
