/* The random generator, and the integers, shuffles and counts that are made from its words.
 *
 * It is fast because the generator's state stays in registers for a whole array, and each step
 * yields 64 random bytes, which become 64 counts without a branch. simd.h says what each primitive
 * does.
 */

/* `thresholds_exceeded` returns, in each byte, how many thresholds that signed byte exceeds. */
#if WIDTH > 1
#ifndef COUNT_IF_ABOVE
/* Adds 1 to the counts where v is above the threshold. A vector comparison gives -1 for true. */
#define COUNT_IF_ABOVE(counts, v, threshold) ((counts) - (byte_vec)((v) > (threshold)))
#endif

INLINE word_vec NAMED(thresholds_exceeded)(word_vec random, const int8_t *thresholds) {
    const byte_vec zero = {0};
    byte_vec counts = zero;
    UNROLLED for (int j = 0; j < FB_N_THRESHOLDS; j++)
        counts = COUNT_IF_ABOVE(counts, (byte_vec)random, zero + thresholds[j]);
    return (word_vec)counts;
}
#else
INLINE word_vec NAMED(thresholds_exceeded)(word_vec random, const int8_t *thresholds) {
    word_vec counts = 0;
    for (int shift = 0; shift < 64; shift += 8)
        for (int j = 0; j < FB_N_THRESHOLDS; j++)
            counts += (word_vec)((int8_t)(random >> shift) > thresholds[j]) << shift;
    return counts;
}
#endif

/* Turns each random byte into a count from the distribution. Only x86 can use its tables. */
INLINE word_vec NAMED(bytes_to_counts)(word_vec random, const fb_byte_distribution *distribution,
                                       const int use_tables) {
#ifdef X86
    if (use_tables) {
        /* Each byte's upper four bits index the tables; shuffle_epi8 is a lookup of 16 entries. */
        const word_vec group = (random >> 4) & (15 * ONE_IN_EACH_BYTE);
        const byte_vec least_count =
            (byte_vec)X86(shuffle_epi8, REPEAT_TABLE(distribution->group_least_count), group);
        const byte_vec threshold =
            (byte_vec)X86(shuffle_epi8, REPEAT_TABLE(distribution->group_threshold), group);
        return (word_vec)COUNT_IF_ABOVE(least_count, (byte_vec)random, threshold);
    }
#endif
    (void)use_tables;
    return NAMED(thresholds_exceeded)(random, distribution->thresholds);
}

/* A local copy of the generator's state, which the compiler can keep in registers. */
typedef struct {
    word_vec state[4][N_REGISTERS];
} generator_registers;

INLINE void NAMED(load_generator)(generator_registers *generator, const fb_slots *slots) {
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
            generator->state[i][reg] = NAMED(load_words)(&slots->state[i][reg * WIDTH]);
}

INLINE void NAMED(store_generator)(const generator_registers *generator, fb_slots *slots) {
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
            memcpy(&slots->state[i][reg * WIDTH], &generator->state[i][reg], sizeof(word_vec));
}

/* Advances the slots in one register by a step of xoshiro256++, and returns their words. */
INLINE word_vec NAMED(next_words)(generator_registers *generator, int reg) {
    word_vec s0 = generator->state[0][reg], s1 = generator->state[1][reg];
    word_vec s2 = generator->state[2][reg], s3 = generator->state[3][reg];
    word_vec sum = s0 + s3, mixed = s3 ^ s1;
    generator->state[0][reg] = s0 ^ mixed;
    generator->state[1][reg] = s0 ^ s1 ^ s2;
    generator->state[2][reg] = s0 ^ s2 ^ (s1 << 17);
    generator->state[3][reg] = (mixed << 45) | (mixed >> 19); /* rotated left by 45 bits */
    return ((sum << 23) | (sum >> 41)) + s0;
}

/* Returns the sum of a register's words. */
INLINE uint64_t NAMED(sum_of_words)(word_vec v) {
    uint64_t elements[WIDTH], total = 0;
    memcpy(elements, &v, sizeof v);
    for (int i = 0; i < WIDTH; i++) total += elements[i];
    return total;
}

/* The even words of the state are the first 16 outputs of SplitMix64 from `low`, and the odd words
 * are those from `high`. */
TARGET static void NAMED(seed)(fb_slots *slots, uint64_t low, uint64_t high) {
    static const uint64_t output_number[2 * FB_SLOTS] = {1, 2,  3,  4,  5,  6,  7,  8,
                                                         9, 10, 11, 12, 13, 14, 15, 16};
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) {
            word_vec z = NAMED(load_words)(&output_number[i / 2 * FB_SLOTS + reg * WIDTH]);
            z = z * FB_GOLDEN + (i % 2 ? high : low);
            FB_MIX(z);
            memcpy(&slots->state[i][reg * WIDTH], &z, sizeof z);
        }
}

TARGET static void NAMED(words)(fb_slots *slots, uint64_t *out, ptrdiff_t n) {
    generator_registers generator;
    NAMED(load_generator)(&generator, slots);
    for (ptrdiff_t i = 0; i < n; i += FB_SLOTS)
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) {
            word_vec random = NAMED(next_words)(&generator, reg);
            memcpy(out + i + reg * WIDTH, &random, sizeof random);
        }
    NAMED(store_generator)(&generator, slots);
}

/* Lemire's (2019) method, on both halves of each word: multiply 32 random bits by the bound, take
 * the upper half of the product, and reject it if the lower half is below 2^32 mod bound. Rejecting
 * the whole batch keeps the loop free of branches, and what is accepted is still independent and
 * uniform. */
TARGET static int NAMED(integers_below)(fb_slots *slots, uint32_t bound, uint32_t *out,
                                        ptrdiff_t n) {
    const uint64_t reject_below = (uint32_t)(0u - bound) % bound;
    const word_vec zero = {0}, bounds = zero + (uint64_t)bound;
    word_vec least_low_half = ~zero;
    generator_registers generator;
    NAMED(load_generator)(&generator, slots);
    for (ptrdiff_t i = 0; i < n; i += 2 * FB_SLOTS)
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) {
            word_vec random = NAMED(next_words)(&generator, reg);
            word_vec even_products = MULTIPLY_LOW(random, bounds);
            word_vec odd_products = MULTIPLY_LOW(random >> 32, bounds);
            word_vec integers = HIGH_HALVES(even_products, odd_products);
            least_low_half = MINIMUM_LOW(least_low_half, MINIMUM_LOW(even_products, odd_products));
            memcpy(out + i + 2 * reg * WIDTH, &integers, sizeof integers);
        }
    NAMED(store_generator)(&generator, slots);
    /* The top bit of the difference is set in any slot that met a product to reject. */
    return NAMED(sum_of_words)(((least_low_half & 0xffffffffu) - reject_below) >> 63) == 0;
}

/* One step of the inside-out Fisher-Yates shuffle: item i takes position j, and what was there
 * moves to position i. */
INLINE void NAMED(place_item)(const int of_doubles, const void *source, ptrdiff_t i, ptrdiff_t j,
                              void *out) {
    if (of_doubles) { /* copied as bits, so as not to compete with the generator for vector units */
        memmove((double *)out + i, (double *)out + j, sizeof(double));
        memcpy((double *)out + j, (const double *)source + i, sizeof(double));
    } else {
        ((ptrdiff_t *)out)[i] = ((ptrdiff_t *)out)[j];
        ((ptrdiff_t *)out)[j] = ((const int32_t *)source)[i];
    }
}

/* The body of `shuffle`, compiled once for each type of item. The generator keeps the processor's
 * vector units busy and the swaps its scalar ones, so one loop does both, with the swaps `lag`
 * items behind. */
INLINE ptrdiff_t NAMED(shuffle_one_type)(fb_slots *slots, const int of_doubles, const void *source,
                                         ptrdiff_t begin, ptrdiff_t end, uint64_t *products,
                                         void *out) {
    static const uint64_t one_to_eight[FB_SLOTS] = {1, 2, 3, 4, 5, 6, 7, 8};
    const ptrdiff_t lag = 4 * FB_SLOTS;
    word_vec n_positions = NAMED(load_words)(one_to_eight) + (uint64_t)begin; /* i + 1 for item i */
    ptrdiff_t first_suspect = end; /* the first item whose draw may be biased */
    generator_registers generator;
    NAMED(load_generator)(&generator, slots);
    for (ptrdiff_t i = begin; i < end; i += FB_SLOTS, products += FB_SLOTS) {
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++, n_positions += WIDTH) {
            word_vec product = MULTIPLY_LOW(NAMED(next_words)(&generator, reg) >> 32, n_positions);
            memcpy(products + reg * WIDTH, &product, sizeof product);
        }
        if (i < begin + lag || first_suspect < end) continue;
        UNROLLED for (int k = 0; k < FB_SLOTS; k++) {
            const uint64_t product = products[k - lag];
            /* Lemire's method can reject only a product whose lower half is this small. */
            if (RARELY((uint32_t)product < (uint32_t)end)) {
                first_suspect = i - lag + k;
                break;
            }
            NAMED(place_item)(of_doubles, source, i - lag + k, product >> 32, out);
        }
    }
    NAMED(store_generator)(&generator, slots);
    const ptrdiff_t n_placed = (end - begin + FB_SLOTS - 1) / FB_SLOTS * FB_SLOTS - lag;
    return first_suspect < end ? first_suspect : begin + (n_placed > 0 ? n_placed : 0);
}

TARGET static ptrdiff_t NAMED(shuffle)(fb_slots *slots, int of_doubles, const void *source,
                                       ptrdiff_t begin, ptrdiff_t end, uint64_t *products,
                                       void *out) {
    return of_doubles ? NAMED(shuffle_one_type)(slots, 1, source, begin, end, products, out)
                      : NAMED(shuffle_one_type)(slots, 0, source, begin, end, products, out);
}

/* Replaces each word by the sum of its eight bytes. */
INLINE word_vec NAMED(sum_bytes_in_words)(word_vec v) {
#ifdef X86
    return X86(sad_epu8, v, v ^ v); /* the sum of absolute differences from 0 */
#else
    /* Add neighbouring bytes, then neighbouring pairs, and then the two halves. */
    v = (v & UINT64_C(0x00ff00ff00ff00ff)) + ((v >> 8) & UINT64_C(0x00ff00ff00ff00ff));
    v += v >> 16;
    return (v + (v >> 32)) & 0xffff;
#endif
}

/* Returns words that add up to the total of the bytes that the last step wrote past out[n - 1]. */
INLINE word_vec NAMED(total_past_end)(const uint8_t *out, ptrdiff_t n) {
    /* Read from the right offset, this masks out the first `n_used` bytes of a step. */
    static const uint64_t zeros_then_ones[2 * FB_SLOTS] = {
        0, 0, 0, 0, 0, 0, 0, 0, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull};
    const ptrdiff_t n_used = n % FB_STEP_BYTES;
    word_vec byte_totals = {0};
    UNROLLED for (int offset = 0; n_used && offset < FB_STEP_BYTES; offset += 8 * WIDTH)
        byte_totals +=
            NAMED(load_words)(out + n - n_used + offset) &
            NAMED(load_words)((const uint8_t *)zeros_then_ones + FB_STEP_BYTES - n_used + offset);
    return NAMED(sum_bytes_in_words)(byte_totals);
}

/* Writes n counts from the distribution, or n coin flips if it is NULL, and returns their total.
 * A flip needs only one bit of a random byte, so each word then serves eight steps. */
INLINE int64_t NAMED(fill_bytes)(fb_slots *slots, const fb_byte_distribution *distribution,
                                 const int use_tables, uint8_t *out, ptrdiff_t n) {
    /* Totals gather in bytes, and are widened after this many counts, before one can overflow. */
    const ptrdiff_t safe_length = 255 / (FB_N_THRESHOLDS * N_REGISTERS) * FB_STEP_BYTES;
    ptrdiff_t i = 0;
    word_vec random[N_REGISTERS], total = {0};
    generator_registers generator;
    memset(random, 0, sizeof random);
    NAMED(load_generator)(&generator, slots);
    while (i < n) {
        const ptrdiff_t end = i + safe_length < n ? i + safe_length : n;
        word_vec byte_totals = {0};
        for (; i < end; i += FB_STEP_BYTES)
            UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) {
                random[reg] = distribution || i % (8 * FB_STEP_BYTES) == 0
                                  ? NAMED(next_words)(&generator, reg)
                                  : random[reg] >> 1;
                word_vec counts =
                    distribution ? NAMED(bytes_to_counts)(random[reg], distribution, use_tables)
                                 : random[reg] & ONE_IN_EACH_BYTE;
                memcpy(out + i + 8 * reg * WIDTH, &counts, sizeof counts);
                byte_totals += counts;
            }
        total += NAMED(sum_bytes_in_words)(byte_totals);
    }
    NAMED(store_generator)(&generator, slots);
    return NAMED(sum_of_words)(total - NAMED(total_past_end)(out, n));
}

TARGET static int64_t NAMED(byte_counts)(fb_slots *slots, const fb_byte_distribution *distribution,
                                         uint8_t *out, ptrdiff_t n) {
    /* A local copy cannot alias `out`, so it stays in registers. */
    const fb_byte_distribution local_copy = *distribution;
    return local_copy.is_tabulated ? NAMED(fill_bytes)(slots, &local_copy, 1, out, n)
                                   : NAMED(fill_bytes)(slots, &local_copy, 0, out, n);
}

TARGET static int64_t NAMED(coin_flips)(fb_slots *slots, uint8_t *out, ptrdiff_t n) {
    return NAMED(fill_bytes)(slots, NULL, 0, out, n);
}

TARGET static void NAMED(complement)(const uint8_t *indicators, uint8_t *out, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + (ptrdiff_t)sizeof(word_vec) <= n; i += sizeof(word_vec)) {
        word_vec flipped = NAMED(load_words)(indicators + i) ^ ONE_IN_EACH_BYTE;
        memcpy(out + i, &flipped, sizeof flipped);
    }
    for (; i < n; i++) out[i] = indicators[i] ^ 1;
}

/* The body of `count_units`, for units whose counts fit in `n_registers`. Wide levels count in
 * registers, since increments of so few bytes in memory would wait for one another. */
INLINE void NAMED(count_in_registers)(const int n_registers, const uint32_t *units, ptrdiff_t n,
                                      uint8_t *out) {
#if WIDTH >= 4
    byte_vec unit_numbers, counts[N_REGISTERS] = {0};
    UNROLLED for (int i = 0; i < 8 * WIDTH; i++) unit_numbers[i] = i;
    /* Compare the lowest byte of the drawn unit with every unit's number; a match gives -1. */
    UNROLLED for (ptrdiff_t i = 0; i < n; i++)
        UNROLLED for (int reg = 0; reg < n_registers; reg++)
            counts[reg] -= (byte_vec)(unit_numbers + (int8_t)(8 * WIDTH * reg) ==
                                      *(const int8_t *)(units + i));
    memcpy(out, counts, sizeof counts);
#else
    (void)n_registers;
    memset(out, 0, FB_VECTOR_BYTES);
    for (ptrdiff_t i = 0; i < n; i++) out[units[i]]++;
#endif
}

TARGET static void NAMED(count_units)(const uint32_t *units, ptrdiff_t n, uint32_t bound,
                                      uint8_t *out) {
    if (bound <= 8 * WIDTH)
        NAMED(count_in_registers)(1, units, n, out);
    else
        NAMED(count_in_registers)(N_REGISTERS, units, n, out);
}
