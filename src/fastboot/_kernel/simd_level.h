/* The body of every primitive. simd.h includes it once for each level. */

#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define NAMED(name) JOIN(name, LEVEL)
#define QUOTE_(a) #a
#define QUOTE(a) QUOTE_(a)
#define PARTS (FB_SLOTS / WIDTH) /* registers to a step */
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)
#define words NAMED(words)
#define reals NAMED(reals)
#define bytes NAMED(bytes)
#define generator NAMED(generator)

#ifdef __GNUC__
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#ifdef __clang__ /* given a number, it unrolls by that before it knows the loop's length */
#define UNROLLED_FULLY _Pragma("clang loop unroll(full)")
#else
#define UNROLLED_FULLY _Pragma("GCC unroll 24")
#endif
#define RARELY(test) __builtin_expect(test, 0)
#else
#define INLINE static inline
#define UNROLLED
#define UNROLLED_FULLY
#define RARELY(test) (test)
#endif

#ifdef X86 /* GCC would otherwise load a value again for each use, or copy a sum at each step */
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define IN_REGISTER(v) (void)0
#endif

/* Words as two halves of 32 bits. Only the low half of LEAST_LOW means anything. */
#ifdef X86
#define MULTIPLY_LOW(a, b) X86(mul_epu32, a, b)
#define LEAST_LOW(a, b) X86(min_epu32, a, b)
#else
#define MULTIPLY_LOW(a, b) (((a) & 0xffffffffu) * (b))
#define LEAST_LOW(a, b) ((a) ^ (((a) ^ (b)) & (((b) & 0xffffffffu) - ((a) & 0xffffffffu)) >> 32))
#define HIGH_HALVES(a, b) ((a) >> 32 | (b) >> 32 << 32)
#endif

#if WIDTH > 1
typedef uint64_t words __attribute__((vector_size(8 * WIDTH)));
typedef double reals __attribute__((vector_size(8 * WIDTH)));
typedef int8_t bytes __attribute__((vector_size(8 * WIDTH)));

#define WHERE_ZERO(test, v) ((reals)((words)(v) & (words)((test) == 0)))
#ifndef COUNT_IF_ABOVE
#define COUNT_IF_ABOVE(n, v, cut) ((n) - (bytes)((v) > (cut)))
#endif

INLINE words NAMED(cuts_exceeded)(words random, const int8_t *cuts) {
    bytes grade = {0};
    UNROLLED for (int c = 0; c < FB_CUTS; c++) grade = COUNT_IF_ABOVE(grade, (bytes)random, cuts[c]);
    return (words)grade;
}
#else
typedef uint64_t words;
typedef double reals;

#define WHERE_ZERO(test, v) ((test) == 0 ? (v) : 0)

INLINE words NAMED(cuts_exceeded)(words random, const int8_t *cuts) {
    words grade = 0;
    for (int shift = 0; shift < 64; shift += 8)
        for (int c = 0; c < FB_CUTS; c++)
            grade += (words)((int8_t)(random >> shift) > cuts[c]) << shift;
    return grade;
}
#endif

typedef struct {
    words s[4][PARTS];
} generator;

INLINE words NAMED(load_words)(const void *at) {
    words v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE reals NAMED(load_reals)(const double *at) {
    reals v;
    memcpy(&v, at, sizeof v);
    return v;
}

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

/* Fills bytes with grades, or with no cuts, with one bit each of a word used eight times. */
INLINE int64_t NAMED(fill_bytes)(fb_slots *slots, const int8_t *cuts, uint8_t *out, ptrdiff_t n) {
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
                random[p] = cuts || i % (8 * FB_STEP_BYTES) == 0 ? NAMED(next)(&g, p) : random[p] >> 1;
                words filled = cuts ? NAMED(cuts_exceeded)(random[p], cuts)
                                    : random[p] & ONE_IN_EACH_BYTE;
                memcpy(out + i + 8 * p * WIDTH, &filled, sizeof filled);
                tally += filled;
            }
        total += NAMED(add_bytes)(tally);
    }
    NAMED(store)(&g, slots);
    return NAMED(add_words)(total - NAMED(surplus)(out, n));
}

TARGET static int64_t NAMED(grade)(fb_slots *slots, const int8_t *given, uint8_t *out, ptrdiff_t n) {
    int8_t cuts[FB_CUTS]; /* a local copy cannot alias `out`, so it stays in registers */
    memcpy(cuts, given, sizeof cuts);
    return NAMED(fill_bytes)(slots, cuts, out, n);
}

TARGET static int64_t NAMED(coins)(fb_slots *slots, uint8_t *out, ptrdiff_t n) {
    return NAMED(fill_bytes)(slots, NULL, out, n);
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

/* `height` replicates against `n_columns` columns, all held in registers. Each sum is added in the
 * same order whatever its neighbours, so the split into ranges changes no bit. */
INLINE void NAMED(dot_panel)(const int in_bytes, const int height, const int n_columns,
                             const void *const *weights, ptrdiff_t n_replicates,
                             const double *columns, ptrdiff_t column_stride, ptrdiff_t n,
                             double *out, ptrdiff_t out_stride) {
    const reals zero = {0};
    reals sums[FB_DOT_REPLICATES][6];
    UNROLLED_FULLY for (int r = 0; r < height; r++)
        UNROLLED_FULLY for (int c = 0; c < n_columns; c++) sums[r][c] = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        reals weight[FB_DOT_REPLICATES], value[6];
        /* Whichever side is the shorter stays in registers while the other passes. */
        UNROLLED_FULLY for (int k = 0; k < height * n_columns; k++) {
            const int r = height < n_columns ? k % height : k / n_columns;
            const int c = height < n_columns ? k / height : k % n_columns;
            if (c == 0)
                weight[r] = in_bytes ? WIDEN((const uint8_t *)weights[r] + i)
                                     : NAMED(load_reals)((const double *)weights[r] + i);
            if (r == 0) {
                value[c] = NAMED(load_reals)(columns + c * column_stride + i);
                IN_REGISTER(value[c]);
            }
            sums[r][c] += weight[r] * value[c];
        }
    }
    UNROLLED_FULLY for (int r = 0; r < height; r++)
        if (r < n_replicates)
            UNROLLED_FULLY for (int c = 0; c < n_columns; c++)
                out[c * out_stride + r] += ADD_ACROSS(sums[r][c]);
}

/* Turning bytes into doubles costs more than loading a column, so where registers are few, bytes
 * take half as many replicates against twice as many columns. */
#define PANELS_OF(width)                                                                          \
    for (; width <= COLUMNS << in_bytes && n_columns - c >= width; c += width)                    \
        for (int r = 0; r < n_replicates; r += FB_DOT_REPLICATES >> (width > COLUMNS))            \
            NAMED(dot_panel)(in_bytes, FB_DOT_REPLICATES >> (width > COLUMNS), width, rows + r,   \
                             n_replicates - r, columns + c * column_stride, column_stride, n,     \
                             out + c * out_stride + r, out_stride);

#define DEFINE_DOT(name, type)                                                                \
    TARGET static void NAMED(name)(const void *weights, ptrdiff_t weight_stride,              \
                                   ptrdiff_t n_replicates, const double *columns,             \
                                   ptrdiff_t column_stride, ptrdiff_t n_columns, ptrdiff_t n, \
                                   double *out, ptrdiff_t out_stride) {                       \
        const int in_bytes = sizeof(type) == 1;                                               \
        const void *rows[FB_DOT_REPLICATES];                                                  \
        ptrdiff_t c = 0;                                                                      \
        for (int r = 0; r < FB_DOT_REPLICATES; r++)                                           \
            rows[r] = (const type *)weights + (r < n_replicates ? r : 0) * weight_stride;     \
        PANELS_OF(6) PANELS_OF(5) PANELS_OF(4) PANELS_OF(3) PANELS_OF(2) PANELS_OF(1)         \
    }

DEFINE_DOT(dot_bytes, uint8_t)
DEFINE_DOT(dot_doubles, double)

TARGET static void NAMED(dot_across)(const void *weights, ptrdiff_t weight_stride,
                                     ptrdiff_t n_replicates, const double *columns,
                                     ptrdiff_t column_stride, ptrdiff_t n_columns, ptrdiff_t n,
                                     double *out, ptrdiff_t out_stride) {
    const reals zero = {0};
    for (ptrdiff_t first = 0; first < n_columns; first += COLUMNS) {
        const double *column[COLUMNS];
        reals sums[COLUMNS][FB_TILE / WIDTH], weight;
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            column[c] = columns + (first + c < n_columns ? first + c : first) * column_stride;
            UNROLLED for (int v = 0; v < FB_TILE / WIDTH; v++) sums[c][v] = zero;
        }
        for (ptrdiff_t i = 0; i < n; i++)
            UNROLLED for (int v = 0; v < FB_TILE / WIDTH; v++) {
                /* The processor does not foresee columns this short. */
                if (v == 0) fb_prefetch((const void *)((uintptr_t)column[0] + sizeof(double) * COLUMNS * (2 * column_stride + i)));
                memcpy(&weight, (const double *)weights + i * weight_stride + v * WIDTH, sizeof weight);
                UNROLLED for (int c = 0; c < COLUMNS; c++) sums[c][v] += weight * column[c][i];
            }
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            double spare[FB_TILE], *row = out + (first + c) * out_stride;
            const int wanted = first + c < n_columns, whole = wanted && n_replicates == FB_TILE;
            UNROLLED for (int v = 0; v < FB_TILE / WIDTH; v++) {
                reals sum = sums[c][v];
                memcpy((whole ? row : spare) + v * WIDTH, &sum, sizeof sum);
            }
            if (wanted && !whole) memcpy(row, spare, n_replicates * sizeof(double));
        }
    }
}

INLINE void NAMED(add_to)(double *at, reals v) {
    v += NAMED(load_reals)(at);
    memcpy(at, &v, sizeof v);
}

TARGET static void NAMED(square_errors)(const double *factors, const double *lines,
                                        ptrdiff_t line_stride, ptrdiff_t n_lines,
                                        const uint8_t *counts, ptrdiff_t n, double *totals,
                                        double *times, double *sums) {
    const reals zero = {0};
    reals sum[5] = {zero, zero, zero, zero, zero};
    for (ptrdiff_t i = 0; i < n; i += FB_SLOTS) {
        reals error[PARTS];
        UNROLLED for (int p = 0; p < PARTS; p++) error[p] = zero;
        for (ptrdiff_t j = 0; j < n_lines; j++)
            UNROLLED for (int p = 0; p < PARTS; p++)
                error[p] += factors[j] * NAMED(load_reals)(lines + j * line_stride + i + p * WIDTH);
        UNROLLED for (int p = 0; p < PARTS; p++) {
            const reals count = WIDEN(counts + i + p * WIDTH), loss = error[p] * error[p];
            const reals held_out = WHERE_ZERO(count, loss), once = WHERE_ZERO(count, zero + 1);
            NAMED(add_to)(totals + i + p * WIDTH, held_out);
            NAMED(add_to)(times + i + p * WIDTH, once);
            sum[0] += loss, sum[1] += count * loss, sum[2] += count;
            sum[3] += held_out, sum[4] += once;
        }
    }
    UNROLLED for (int k = 0; k < 5; k++) sums[k] += ADD_ACROSS(sum[k]);
}

/* Transposes the squares of 8 by 8 bytes that eight registers hold, by swapping ever smaller corners. */
INLINE void NAMED(transpose_bytes)(words *lines) {
    static const uint64_t lower[] = {0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff};
    UNROLLED for (int level = 0; level < 3; level++)
        UNROLLED for (int i = 0; i < 8; i++) {
            const int apart = 1 << level;
            if (i & apart) continue;
            const words differing = ((lines[i] >> 8 * apart) ^ lines[i + apart]) & lower[level];
            lines[i + apart] ^= differing;
            lines[i] ^= differing << 8 * apart;
        }
}

/* One or two columns of a stretch. The rows of one key follow each other, and add up in registers. */
INLINE void NAMED(add_runs)(const int n_own, const words *lines, const fb_keyed *rows,
                            const double *terms, ptrdiff_t n_columns, ptrdiff_t n, double *totals) {
    const reals zero = {0};
    for (ptrdiff_t i = 0; i < n;) {
        const int32_t key = rows[i].key;
        reals sums[2][FB_TILE / WIDTH];
        UNROLLED for (int c = 0; c < n_own; c++)
            UNROLLED for (int v = 0; v < FB_TILE / WIDTH; v++) sums[c][v] = zero;
        do {
            const size_t row = (uint32_t)rows[i].row % FB_KEYED_ROWS;
            const uint8_t *counts = (const uint8_t *)(lines + row / (8 * WIDTH) * FB_TILE + row % 8);
            counts += row % (8 * WIDTH) / 8 * 8;
            UNROLLED for (int r = 0; r < FB_TILE; r += WIDTH) {
                const reals weights = WIDEN(counts + r / 8 * 8 * sizeof(words) + r % 8);
                UNROLLED for (int c = 0; c < n_own; c++)
                    sums[c][r / WIDTH] += weights * terms[i * n_columns + c];
            }
        } while (++i < n && rows[i].key == key);
        UNROLLED for (int c = 0; c < n_own; c++)
            UNROLLED for (int v = 0; v < FB_TILE / WIDTH; v++)
                NAMED(add_to)(totals + (key * n_columns + c) * FB_TILE + v * WIDTH, sums[c][v]);
    }
}

/* With a row's counts side by side, one lookup of its key serves the whole tile. */
TARGET static void NAMED(add_by_key)(const uint8_t *const *counts, const fb_keyed *rows,
                                     const double *terms, ptrdiff_t n_columns, ptrdiff_t n,
                                     double *totals) {
    words lines[FB_KEYED_ROWS * FB_TILE / sizeof(words)];
    for (ptrdiff_t first = 0; first < n; first += FB_KEYED_ROWS) {
        const ptrdiff_t length = n - first < FB_KEYED_ROWS ? n - first : FB_KEYED_ROWS;
        for (ptrdiff_t i = 0; i < length; i += 8 * WIDTH) {
            words *own = lines + i / (8 * WIDTH) * FB_TILE;
            if (length - i >= 8 * WIDTH) {
                UNROLLED for (int r = 0; r < FB_TILE; r++) own[r] = NAMED(load_words)(counts[r] + first + i);
            } else {
                memset(own, 0, FB_TILE * sizeof(words));
                for (int r = 0; r < FB_TILE; r++) memcpy(own + r, counts[r] + first + i, length - i);
            }
            NAMED(transpose_bytes)(own);
            NAMED(transpose_bytes)(own + 8);
        }
        for (ptrdiff_t c = 0; c < n_columns; c += 2) {
            const double *own = terms + first * n_columns + c;
            if (c + 1 < n_columns)
                NAMED(add_runs)(2, lines, rows + first, own, n_columns, length, totals + c * FB_TILE);
            else
                NAMED(add_runs)(1, lines, rows + first, own, n_columns, length, totals + c * FB_TILE);
        }
    }
}

#include "simd_lines.h"
#include "simd_subsets.h"

#ifdef X86
#include "planes.h"
#define DOT_PLANES NAMED(dot_planes)
#else
#define DOT_PLANES NULL
#endif

static const fb_primitives NAMED(primitives) = {
    QUOTE(LEVEL), NAMED(seed), NAMED(fill_words), NAMED(below), NAMED(shuffle), NAMED(grade),
    NAMED(coins), NAMED(complement), NAMED(dot_bytes), NAMED(dot_doubles), NAMED(dot_across),
    NAMED(dot_subsets), NAMED(square_errors), NAMED(tally), NAMED(add_by_key), DOT_PLANES,
    NAMED(operate), NAMED(count_outside), NAMED(raise_maxima), NAMED(score_rows),
};

#undef words
#undef reals
#undef bytes
#undef COUNT_IF_ABOVE
#undef WHERE_ZERO
#undef generator
#undef LEVEL
#undef TARGET
#undef WIDTH
#undef COLUMNS
#undef X86
#undef IN_REGISTER
#undef MULTIPLY_LOW
#undef LEAST_LOW
#undef HIGH_HALVES
#undef FOLDED
#undef ANY_NEGATIVE
#undef DOT_PLANES
#undef WIDEN
#undef ADD_ACROSS
