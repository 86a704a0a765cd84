/* The generator, and the integers, shuffles and counts that are made of its words. */

#if WIDTH > 1
#ifndef COUNT_IF_ABOVE
#define COUNT_IF_ABOVE(n, v, cut) ((n) - (bytes)((v) > (cut)))
#endif

INLINE words NAMED(cuts_exceeded)(words random, const int8_t *cuts) {
    const bytes zero = {0};
    bytes grade = zero;
    UNROLLED for (int c = 0; c < FB_CUTS; c++)
        grade = COUNT_IF_ABOVE(grade, (bytes)random, zero + cuts[c]);
    return (words)grade;
}
#else
INLINE words NAMED(cuts_exceeded)(words random, const int8_t *cuts) {
    words grade = 0;
    for (int shift = 0; shift < 64; shift += 8)
        for (int c = 0; c < FB_CUTS; c++)
            grade += (words)((int8_t)(random >> shift) > cuts[c]) << shift;
    return grade;
}
#endif

INLINE words NAMED(graded)(words random, const fb_grades *grades, const int by_table) {
#ifdef X86
    if (by_table) {
        const words upper = (random >> 4) & 15 * ONE_IN_EACH_BYTE;
        const bytes least = (bytes)X86(shuffle_epi8, IN_EACH_LANE(grades->least), upper);
        const bytes cut = (bytes)X86(shuffle_epi8, IN_EACH_LANE(grades->within), upper);
        return (words)COUNT_IF_ABOVE(least, (bytes)random, cut);
    }
#endif
    (void)by_table;
    return NAMED(cuts_exceeded)(random, grades->cuts);
}

typedef struct {
    words s[4][PARTS];
} generator;

INLINE void NAMED(load)(generator *g, const fb_slots *slots) {
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int p = 0; p < PARTS; p++)
            g->s[i][p] = NAMED(load_words)(&slots->state[i][p * WIDTH]);
}

INLINE void NAMED(store)(const generator *g, fb_slots *slots) {
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int p = 0; p < PARTS; p++)
            memcpy(&slots->state[i][p * WIDTH], &g->s[i][p], sizeof(words));
}

INLINE words NAMED(next)(generator *g, int p) {
    words a = g->s[0][p], b = g->s[1][p], c = g->s[2][p], d = g->s[3][p];
    words sum = a + d, turned = d ^ b;
    g->s[0][p] = a ^ turned;
    g->s[1][p] = a ^ b ^ c;
    g->s[2][p] = a ^ c ^ (b << 17);
    g->s[3][p] = (turned << 45) | (turned >> 19);
    return ((sum << 23) | (sum >> 41)) + a;
}

INLINE uint64_t NAMED(add_words)(words v) {
    uint64_t slot[WIDTH], total = 0;
    memcpy(slot, &v, sizeof v);
    for (int i = 0; i < WIDTH; i++) total += slot[i];
    return total;
}

TARGET static void NAMED(seed)(fb_slots *slots, uint64_t low, uint64_t high) {
    static const uint64_t position[2 * FB_SLOTS] = {1, 2,  3,  4,  5,  6,  7,  8,
                                                    9, 10, 11, 12, 13, 14, 15, 16};
    UNROLLED for (int i = 0; i < 4; i++)
        UNROLLED for (int p = 0; p < PARTS; p++) {
            words z = NAMED(load_words)(&position[i / 2 * FB_SLOTS + p * WIDTH]);
            z = z * FB_GOLDEN + (i % 2 ? high : low);
            FB_MIX(z);
            memcpy(&slots->state[i][p * WIDTH], &z, sizeof z);
        }
}

TARGET static void NAMED(fill_words)(fb_slots *slots, uint64_t *out, ptrdiff_t n) {
    generator g;
    NAMED(load)(&g, slots);
    for (ptrdiff_t i = 0; i < n; i += FB_SLOTS)
        UNROLLED for (int p = 0; p < PARTS; p++) {
            words random = NAMED(next)(&g, p);
            memcpy(out + i + p * WIDTH, &random, sizeof random);
        }
    NAMED(store)(&g, slots);
}

/* Lemire's multiply-and-reject on both halves of each word. Rejecting the whole batch keeps
 * the loop free of branches, and what is accepted is still independent and uniform. */
TARGET static int NAMED(below)(fb_slots *slots, uint32_t bound, uint32_t *out, ptrdiff_t n) {
    const uint64_t threshold = (uint32_t)(0u - bound) % bound;
    const words zero = {0}, bounds = zero + (uint64_t)bound;
    words least = ~zero;
    generator g;
    NAMED(load)(&g, slots);
    for (ptrdiff_t i = 0; i < n; i += 2 * FB_SLOTS)
        UNROLLED for (int p = 0; p < PARTS; p++) {
            words random = NAMED(next)(&g, p);
            words even = MULTIPLY_LOW(random, bounds), odd = MULTIPLY_LOW(random >> 32, bounds);
            words pair = HIGH_HALVES(even, odd);
            least = LEAST_LOW(least, LEAST_LOW(even, odd));
            memcpy(out + i + 2 * p * WIDTH, &pair, sizeof pair);
        }
    NAMED(store)(&g, slots);
    return NAMED(add_words)(((least & 0xffffffffu) - threshold) >> 63) == 0;
}

/* Inside out: item i takes place j, whose holder moves to place i. */
INLINE void NAMED(place)(const int of_doubles, const void *source, ptrdiff_t i, ptrdiff_t j, void *out) {
    if (of_doubles) { /* as bits, which stay clear of the vector units */
        memmove((double *)out + i, (double *)out + j, sizeof(double));
        memcpy((double *)out + j, (const double *)source + i, sizeof(double));
    } else {
        ((ptrdiff_t *)out)[i] = ((ptrdiff_t *)out)[j];
        ((ptrdiff_t *)out)[j] = ((const int32_t *)source)[i];
    }
}

/* The generator keeps the vector units busy and the swaps the scalar ones, so they run together. */
INLINE ptrdiff_t NAMED(shuffle_as)(fb_slots *slots, const int of_doubles, const void *source,
                                   ptrdiff_t begin, ptrdiff_t end, uint64_t *products, void *out) {
    static const uint64_t position[FB_SLOTS] = {1, 2, 3, 4, 5, 6, 7, 8};
    const ptrdiff_t lag = 4 * FB_SLOTS;
    words places = NAMED(load_words)(position) + (uint64_t)begin;
    ptrdiff_t first_left = end;
    generator g;
    NAMED(load)(&g, slots);
    for (ptrdiff_t i = begin; i < end; i += FB_SLOTS, products += FB_SLOTS) {
        UNROLLED for (int p = 0; p < PARTS; p++, places += WIDTH) {
            words product = MULTIPLY_LOW(NAMED(next)(&g, p) >> 32, places);
            memcpy(products + p * WIDTH, &product, sizeof product);
        }
        if (i < begin + lag || first_left < end) continue;
        UNROLLED for (int k = 0; k < FB_SLOTS; k++) {
            const uint64_t product = products[k - lag];
            if (RARELY((uint32_t)product < (uint32_t)end)) {
                first_left = i - lag + k;
                break;
            }
            NAMED(place)(of_doubles, source, i - lag + k, product >> 32, out);
        }
    }
    NAMED(store)(&g, slots);
    const ptrdiff_t placed = (end - begin + FB_SLOTS - 1) / FB_SLOTS * FB_SLOTS - lag;
    return first_left < end ? first_left : begin + (placed > 0 ? placed : 0);
}

TARGET static ptrdiff_t NAMED(shuffle)(fb_slots *slots, int of_doubles, const void *source,
                                       ptrdiff_t begin, ptrdiff_t end, uint64_t *products, void *out) {
    return of_doubles ? NAMED(shuffle_as)(slots, 1, source, begin, end, products, out)
                      : NAMED(shuffle_as)(slots, 0, source, begin, end, products, out);
}

/* The bytes of each word, added up. */
INLINE words NAMED(add_bytes)(words v) {
#ifdef X86
    return X86(sad_epu8, v, v ^ v);
#else
    v = (v & UINT64_C(0x00ff00ff00ff00ff)) + ((v >> 8) & UINT64_C(0x00ff00ff00ff00ff));
    v += v >> 16;
    return (v + (v >> 32)) & 0xffff;
#endif
}

/* The total of the bytes that the last step wrote past the end. */
INLINE words NAMED(surplus)(const uint8_t *out, ptrdiff_t n) {
    static const uint64_t past[2 * FB_SLOTS] = {0, 0, 0, 0, 0, 0, 0, 0, ~0ull, ~0ull, ~0ull, ~0ull,
                                                ~0ull, ~0ull, ~0ull, ~0ull};
    const ptrdiff_t used = n % FB_STEP_BYTES;
    words tally = {0};
    UNROLLED for (int at = 0; used && at < FB_STEP_BYTES; at += 8 * WIDTH)
        tally += NAMED(load_words)(out + n - used + at) &
                 NAMED(load_words)((const uint8_t *)past + FB_STEP_BYTES - used + at);
    return NAMED(add_bytes)(tally);
}

/* Fills bytes with grades, or given none, with one bit each of a word used eight times. */
INLINE int64_t NAMED(fill_bytes)(fb_slots *slots, const fb_grades *grades, const int by_table,
                                 uint8_t *out, ptrdiff_t n) {
    /* Totals gather in bytes, and are widened before a byte can overflow. */
    const ptrdiff_t stretch = 255 / (FB_CUTS * PARTS) * FB_STEP_BYTES;
    ptrdiff_t i = 0;
    words random[PARTS], total = {0};
    generator g;
    memset(random, 0, sizeof random);
    NAMED(load)(&g, slots);
    while (i < n) {
        const ptrdiff_t end = i + stretch < n ? i + stretch : n;
        words tally = {0};
        for (; i < end; i += FB_STEP_BYTES)
            UNROLLED for (int p = 0; p < PARTS; p++) {
                random[p] = grades || i % (8 * FB_STEP_BYTES) == 0 ? NAMED(next)(&g, p) : random[p] >> 1;
                words filled = grades ? NAMED(graded)(random[p], grades, by_table)
                                      : random[p] & ONE_IN_EACH_BYTE;
                memcpy(out + i + 8 * p * WIDTH, &filled, sizeof filled);
                tally += filled;
            }
        total += NAMED(add_bytes)(tally);
    }
    NAMED(store)(&g, slots);
    return NAMED(add_words)(total - NAMED(surplus)(out, n));
}

TARGET static int64_t NAMED(grade)(fb_slots *slots, const fb_grades *given, uint8_t *out, ptrdiff_t n) {
    const fb_grades own = *given; /* a local copy cannot alias `out`, so it stays in registers */
    return own.is_tabulated ? NAMED(fill_bytes)(slots, &own, 1, out, n)
                            : NAMED(fill_bytes)(slots, &own, 0, out, n);
}

TARGET static int64_t NAMED(coins)(fb_slots *slots, uint8_t *out, ptrdiff_t n) {
    return NAMED(fill_bytes)(slots, NULL, 0, out, n);
}

TARGET static void NAMED(complement)(const uint8_t *bits, uint8_t *out, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + (ptrdiff_t)sizeof(words) <= n; i += sizeof(words)) {
        words flipped = NAMED(load_words)(bits + i) ^ ONE_IN_EACH_BYTE;
        memcpy(out + i, &flipped, sizeof flipped);
    }
    for (; i < n; i++) out[i] = bits[i] ^ 1;
}

/* Counts in registers, since increments of so few bytes in memory would wait for one another. */
INLINE void NAMED(tally_parts)(const int n_parts, const uint32_t *units, ptrdiff_t n, uint8_t *out) {
#if WIDTH >= 4
    bytes place, counts[PARTS] = {0};
    UNROLLED for (int i = 0; i < 8 * WIDTH; i++) place[i] = i;
    UNROLLED for (ptrdiff_t i = 0; i < n; i++)
        UNROLLED for (int p = 0; p < n_parts; p++)
            counts[p] -= (bytes)(place + (int8_t)(8 * WIDTH * p) == *(const int8_t *)(units + i));
    memcpy(out, counts, sizeof counts);
#else
    (void)n_parts;
    memset(out, 0, FB_STEP_BYTES);
    for (ptrdiff_t i = 0; i < n; i++) out[units[i]]++;
#endif
}

TARGET static void NAMED(tally)(const uint32_t *units, ptrdiff_t n, uint32_t bound, uint8_t *out) {
    if (bound <= 8 * WIDTH)
        NAMED(tally_parts)(1, units, n, out);
    else
        NAMED(tally_parts)(PARTS, units, n, out);
}
