# Random streams: the dispatcher, seeding, and bounded integers.

cdef extern from "simd.h" nogil:
    enum:
        FB_LANES
        FB_STEP_BYTES
        FB_CUTS
        FB_DOT_REPLICATES
        TILE "FB_TILE"
        FB_MAX_LEVELS

    ctypedef struct fb_lanes:
        pass

    ctypedef void fb_dot(
        const void*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t,
        Py_ssize_t, double*, Py_ssize_t
    ) noexcept nogil

    ctypedef struct fb_primitives:
        const char* name
        void (*seed)(fb_lanes*, uint64_t, uint64_t) noexcept nogil
        void (*words)(fb_lanes*, uint64_t*, Py_ssize_t) noexcept nogil
        bint (*below)(fb_lanes*, uint32_t, uint32_t*, Py_ssize_t) noexcept nogil
        int64_t (*grade)(fb_lanes*, const int8_t*, uint8_t*, Py_ssize_t) noexcept nogil
        int64_t (*coins)(fb_lanes*, uint8_t*, Py_ssize_t) noexcept nogil
        void (*complement)(const uint8_t*, uint8_t*, Py_ssize_t) noexcept nogil
        fb_dot* dot_bytes
        fb_dot* dot_doubles
        fb_dot* dot_across
        void (*square_errors)(
            const double*, const double*, Py_ssize_t, Py_ssize_t, const uint8_t*, Py_ssize_t,
            double*, double*, double*
        ) noexcept nogil

    uint64_t fb_mix(uint64_t)
    int fb_supported(const fb_primitives**)


cdef const fb_primitives* levels[FB_MAX_LEVELS]
SIMD_LEVELS = tuple(levels[i].name.decode() for i in range(fb_supported(levels)))
SIMD_LEVEL = os.environ.get("FASTBOOT_SIMD", "").lower() or SIMD_LEVELS[0]
if SIMD_LEVEL not in SIMD_LEVELS:
    raise ImportError(
        f"FASTBOOT_SIMD={SIMD_LEVEL} is not a level that this processor runs; "
        f"unset it, or choose from {', '.join(SIMD_LEVELS)}."
    )
cdef const fb_primitives* simd = levels[SIMD_LEVELS.index(SIMD_LEVEL)]


cdef enum:
    SPARE_WORDS = 16
    BATCH = 512  # integers drawn at a time; a whole number of steps
    LARGEST_BATCH_BOUND = 1 << 17  # above it, too many batches would be rejected


cdef enum Purpose:
    FOR_COUNTS
    FOR_ORDER
    FOR_ORDER_STATISTICS


cdef struct Key:
    uint64_t low
    uint64_t high
    uint64_t sample


cdef struct Stream:
    fb_lanes lanes
    uint64_t spare[SPARE_WORDS]  # for those who draw one word at a time
    uint32_t integers[BATCH]  # unused ones, all below `bound`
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
    simd.seed(&stream.lanes, low, high)
    stream.n_spare = stream.n_integers = stream.bound = 0


cdef inline uint64_t next_word(void* state) noexcept nogil:
    cdef Stream* stream = <Stream*>state
    if stream.n_spare == 0:
        simd.words(&stream.lanes, stream.spare, SPARE_WORDS)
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


cdef inline uint32_t scale_below(Stream* stream, uint32_t random, uint32_t bound) noexcept nogil:
    """Turn 32 random bits into an unbiased integer below `bound` (Lemire, 2019)."""
    cdef uint64_t product = <uint64_t>random * bound
    if <uint32_t>product < bound:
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
            while not simd.below(&stream.lanes, bound, stream.integers, stream.n_integers):
                pass
        else:
            for i in range(stream.n_integers):
                stream.integers[i] = scale_below(stream, next_half_word(stream), bound)
    stream.n_integers -= n
    return stream.integers + stream.n_integers


cdef void shuffle_into(
    Stream* stream, const int32_t* source, Py_ssize_t n, Py_ssize_t* out
) noexcept nogil:
    """Fisher and Yates's shuffle, inside out."""
    cdef uint64_t random[BATCH]
    cdef Py_ssize_t i, j, done = 0, batch
    while done < n:
        batch = min(<Py_ssize_t>BATCH, n - done)
        simd.words(&stream.lanes, random, batch)
        for i in range(done, done + batch):
            j = scale_below(stream, random[i - done] >> 32, i + 1)
            out[i] = out[j]
            out[j] = source[i]
        done += batch
