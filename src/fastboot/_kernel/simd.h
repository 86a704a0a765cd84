/* The vector primitives, built once for each instruction set, and their dispatcher.
 *
 * The generator is always eight logical slots of xoshiro256++ (Blackman and Vigna), however
 * many of them a register holds, so every level draws the same bits.
 */
#ifndef FASTBOOT_SIMD_H
#define FASTBOOT_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    FB_SLOTS = 8,
    FB_STEP_BYTES = 8 * FB_SLOTS, /* what one step of the generator yields */
    FB_CUTS = 4,
    FB_DOT_REPLICATES = 4,
    FB_PLANE_STEP = 64,
    FB_PLANE_ROWS = 2048, /* whose bytes stay in the first-level cache; divides a block */
    FB_KEYED_ROWS = 1024, /* whose counts for a tile stay in the first-level cache */
    FB_TALL_TILE = 128, /* replicates that share a table of sums */
    FB_TILE = 16 /* replicates that pass over the data together */
};

enum {
    FB_ADD, FB_SUBTRACT, FB_MULTIPLY, FB_DIVIDE, FB_SQRT, FB_MINIMUM, FB_MAXIMUM, FB_AT_LEAST,
    FB_FILL, /* with x[0] */
    FB_ALL   /* writes nothing, and returns 0 if any x is 0 */
};

typedef struct {
    uint64_t state[4][FB_SLOTS];
} fb_slots;

typedef struct {
    int32_t row, key;
} fb_keyed;

/* A signed byte's grade is the number of cuts that it exceeds. */
typedef struct {
    int8_t cuts[FB_CUTS];
    /* If no two cuts divide the bytes that share their upper four bits, those bits can look up
     * the least grade among them and their cut. That is a quarter less work. */
    int8_t is_tabulated, least[16], within[16];
} fb_grades;

typedef struct {
    double low, high;
    ptrdiff_t count;
} fb_extent;

typedef struct {
    double count, magnitude, total, squares, cubes, fourths;
} fb_moments;

typedef struct {
    double error, total, largest; /* of the magnitudes that are kept, once scaled and rounded */
    ptrdiff_t n_large;            /* that are not kept */
} fb_rounding;

/* Adds weights[r] . column[c] to out[c * out_stride + r], for r < n_replicates, which is at most
 * FB_DOT_REPLICATES. Strides count elements, and n is a multiple of FB_SLOTS. */
typedef void fb_dot(const void *weights, ptrdiff_t weight_stride, ptrdiff_t n_replicates,
                    const double *columns, ptrdiff_t column_stride, ptrdiff_t n_columns,
                    ptrdiff_t n, double *out, ptrdiff_t out_stride);

typedef struct {
    const char *name;
    /* Expands 128 well-mixed bits into the state of every slot. */
    void (*seed)(fb_slots *, uint64_t low, uint64_t high);
    /* The next five write whole steps, so what they fill needs FB_STEP_BYTES of slack. */
    void (*words)(fb_slots *, uint64_t *out, ptrdiff_t n);
    /* Uniform integers below `bound`. Returns 0 if the batch is biased and must be redrawn. */
    int (*below)(fb_slots *, uint32_t bound, uint32_t *out, ptrdiff_t n);
    /* Continues a shuffle with items [begin, end), drawing a word for each while it places earlier
     * ones. Writes to `products` the upper half of each word times the item's number of places.
     * Returns the first item that it has not placed: one near the end, or one that may be biased.
     * It moves doubles, or else int32_t to ptrdiff_t. */
    ptrdiff_t (*shuffle)(fb_slots *, int of_doubles, const void *source, ptrdiff_t begin,
                         ptrdiff_t end, uint64_t *products, void *out);
    /* The grades of n random bytes. Returns their total. */
    int64_t (*grade)(fb_slots *, const fb_grades *, uint8_t *out, ptrdiff_t n);
    /* n fair bits, one to a byte. Returns their total. */
    int64_t (*coins)(fb_slots *, uint8_t *out, ptrdiff_t n);
    void (*complement)(const uint8_t *bits, uint8_t *out, ptrdiff_t n);
    fb_dot *dot_bytes;
    fb_dot *dot_doubles;
    /* For many short columns: weights are doubles, with FB_TILE replicates side by side for each
     * unit, so that no sum is added across a register. It overwrites `out`. */
    fb_dot *dot_across;
    /* For many short columns under counts of 0 or 1. Each four rows have 16 sums, which it tabulates
     * in `tables` for FB_SLOTS columns at a time. `picks[k * FB_TALL_TILE + r]` says where in
     * them replicate r finds its sum of the k-th four. n is a multiple of FB_SLOTS. It overwrites `out`. */
    void (*dot_subsets)(const uint16_t *picks, ptrdiff_t n_replicates, const double *columns,
                        ptrdiff_t n_columns, ptrdiff_t n, double *tables, double *out,
                        ptrdiff_t out_stride);
    /* Squares the errors factors . lines[:, i] of n rows, a multiple of FB_SLOTS. Those whose count
     * is 0 are added to `totals` and tallied in `times`. Adds to `sums` the sum of all, that under
     * the counts, that of the counts, and the sum and number of those held out. */
    void (*square_errors)(const double *factors, const double *lines, ptrdiff_t line_stride,
                          ptrdiff_t n_lines, const uint8_t *counts, ptrdiff_t n, double *totals,
                          double *times, double *sums);
    /* Writes FB_STEP_BYTES counts, of n units that are below `bound`, which is at most that. */
    void (*tally)(const uint32_t *units, ptrdiff_t n, uint32_t bound, uint8_t *out);
    /* Adds counts[r][rows[i].row] * terms[i][c] to totals[rows[i].key][c][r], for r < FB_TILE.
     * Each stretch of FB_KEYED_ROWS entries lists that same stretch of the rows, best by key. */
    void (*add_by_key)(const uint8_t *const *counts, const fb_keyed *rows, const double *terms,
                       ptrdiff_t n_columns, ptrdiff_t n, double *totals);
    /* Each replicate's sum of up to FB_PLANE_ROWS whole numbers, laid out as in fixed_point.pyx.
     * It reads whole steps, and if the column `is_far` from the cache, fetches the next stretch.
     * NULL at a level where doubles are quicker. */
    void (*dot_planes)(const uint8_t *counts, ptrdiff_t stride, ptrdiff_t n_replicates,
                       const int8_t *planes, ptrdiff_t n_planes, ptrdiff_t n, int is_far,
                       double *out);
    /* What comes of rounding each value times `scale`, apart from those that reach `limit`. */
    fb_rounding (*rounding)(const double *column, ptrdiff_t n, double limit, double scale);
    /* Writes the planes of one step of those whole numbers, with 0 for a value that reaches
     * `limit`. Returns a bit for each such row. These two are NULL if `dot_planes` is. */
    uint64_t (*split_planes)(const double *step, double limit, double scale, ptrdiff_t n_planes,
                             int8_t *planes);
    /* The least and the greatest of the finite values, and their number. */
    fb_extent (*extent)(const double *values, ptrdiff_t n);
    /* Over the finite values v, the sum of |v|, and those of the powers of
     * (v - origin) * scale - shift, under the weights unless they are NULL. */
    fb_moments (*moments)(const double *values, const double *weights, ptrdiff_t n, double origin,
                          double scale, double shift);
    /* Applies one of the operations above, value by value. */
    int (*operate)(int operation, const double *x, const double *y, double *out, ptrdiff_t n);
    /* How many values are below `low`, above `high`, and NaN. */
    void (*count_outside)(const double *values, ptrdiff_t n, double low, double high,
                          int64_t *counts);
    /* Raises each of `maxima` to its score, or to that times `mirror`; NaN is infinite. Returns how
     * many then reach the threshold. */
    int64_t (*raise_maxima)(const double *values, ptrdiff_t n, double centre, double slope,
                            double mirror, double threshold, double *maxima);
    /* For a logistic or Poisson `fit` on p lines, which a start, a response and weights follow:
     * each row's weighted residual and variance. */
    void (*score_rows)(const double *lines, ptrdiff_t stride, ptrdiff_t p, const double *fit,
                       int is_poisson, ptrdiff_t n, double *scores, double *variances);
} fb_primitives;

#define FB_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's finaliser (Steele, Lea and Flood), on a scalar or a vector. */
#define FB_MIX(z)                                           \
    ((z) = ((z) ^ ((z) >> 30)) * UINT64_C(0xbf58476d1ce4e5b9), \
     (z) = ((z) ^ ((z) >> 27)) * UINT64_C(0x94d049bb133111eb), (z) ^= (z) >> 31)

static inline uint64_t fb_mix(uint64_t z) { return FB_MIX(z); }

static inline void fb_prefetch(const void *address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#else
    (void)address;
#endif
}

static inline int32_t fb_four_bytes(const uint8_t *at) {
    int32_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* Each level names its width, the columns that its registers can sum at once, and the few
 * operations for which compilers do not find the right instruction by themselves. */

#define LEVEL plain
#define TARGET
#define WIDTH 1
#define COLUMNS 2
#define WIDEN(at) ((double)*(at))
#define ADD_ACROSS(v) (v)
#include "simd_level.h"

#ifdef __GNUC__
#define LEVEL baseline
#define TARGET
#define WIDTH 2
#define COLUMNS 2
#define WIDEN(at) ((reals){(at)[0], (at)[1]})
#define ADD_ACROSS(v) ((v)[0] + (v)[1])
#include "simd_level.h"
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define FB_X86
#include <immintrin.h>

#define LEVEL avx2
#define TARGET __attribute__((target("avx2,fma")))
#define WIDTH 4
#define COLUMNS 3
#define X86(name, a, b) ((words)_mm256_##name((__m256i)(a), (__m256i)(b)))
#define X86_REALS(name, ...) _mm256_##name(__VA_ARGS__)
#define ROUNDED(v) _mm256_round_pd(v, _MM_FROUND_NO_EXC)
#define BITS_BELOW(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#define IN_EACH_LANE(table) _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table)))
#define HIGH_HALVES(a, b) ((words)_mm256_blend_epi32(_mm256_shuffle_epi32((__m256i)(a), 0xf5), (__m256i)(b), 0xaa))
#define FOLDED(v) ((__m256i)(v))
#define ANY_NEGATIVE(v) _mm256_movemask_epi8((__m256i)(v))
#define WIDEN(at) ((reals)_mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(fb_four_bytes(at)))))
#define ADD_ACROSS(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#include "simd_level.h"

#define LEVEL avx512
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma")))
#define WIDTH 8
#define COLUMNS 6
#define X86(name, a, b) ((words)_mm512_##name((__m512i)(a), (__m512i)(b)))
#define X86_REALS(name, ...) _mm512_##name(__VA_ARGS__)
#define ROUNDED(v) _mm512_roundscale_pd(v, _MM_FROUND_NO_EXC)
#define BITS_BELOW(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define IN_EACH_LANE(table) _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table)))
#define HIGH_HALVES(a, b) ((words)_mm512_mask_shuffle_epi32((__m512i)(b), 0x5555, (__m512i)(a), 0xf5))
#define FOLDED(v) _mm256_add_epi32(_mm512_castsi512_si256((__m512i)(v)), _mm512_extracti64x4_epi64((__m512i)(v), 1))
#define ANY_NEGATIVE(v) (_mm512_movepi8_mask((__m512i)(v)) != 0)
#define WIDEN(at) ((reals)_mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const void *)(at)))))
#define COUNT_IF_ABOVE(n, v, cut) ((bytes)_mm512_mask_sub_epi8((__m512i)(n), _mm512_cmpgt_epi8_mask((__m512i)(v), (__m512i)(cut)), (__m512i)(n), _mm512_set1_epi8(-1)))
#define ADD_ACROSS(v) _mm512_reduce_add_pd((__m512d)(v))
#include "simd_level.h"
#endif

enum { FB_MAX_LEVELS = 4 };

/* Lists the levels that this processor runs, the fastest first, and returns how many. */
static inline int fb_supported(const fb_primitives **levels) {
    int n = 0;
#ifdef FB_X86
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        levels[n++] = &primitives_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        levels[n++] = &primitives_avx2;
#endif
#ifdef __GNUC__
    levels[n++] = &primitives_baseline;
#endif
    levels[n++] = &primitives_plain;
    return n;
}

#endif
