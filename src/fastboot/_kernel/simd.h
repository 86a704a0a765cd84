/* The kernel's vector (SIMD) primitives: their table, and what each one does.
 *
 * They are fast because each is written once and compiled for several *levels*, or instruction
 * sets, and the best level that the processor runs is chosen at import (simd_dispatch.h).
 *
 * The random generator is always eight copies, called *slots*, of xoshiro256++ (Blackman and
 * Vigna), however many of them a register holds, so every level draws the same bits. One *step* of
 * the generator yields a 64-bit *word* from each slot.
 *
 * A *column* is one variable of the data, with its values adjacent in memory. A *tile* is the
 * counts of the few replicates that pass over the data together. A *strip* is a run of consecutive
 * rows that is short enough to stay in cache meanwhile.
 */
#ifndef FASTBOOT_SIMD_H
#define FASTBOOT_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Whether the compiler has GCC's extensions. clang-cl has them, but does not define __GNUC__. */
#if defined(__GNUC__) || defined(__clang__)
#define FB_GNU_C
#endif

enum {
    FB_SLOTS = 8,                 /* copies of the generator */
    FB_STEP_BYTES = 8 * FB_SLOTS, /* random bytes from one step of the generator */
    FB_VECTOR_DOUBLES = 8,        /* doubles in the widest vector; columns are padded to this */
    FB_VECTOR_BYTES = 64,         /* bytes in the widest vector, and in a cache line */
    FB_N_THRESHOLDS = 4,          /* also the largest count that one random byte can give */
    FB_DOT_REPLICATES = 4,        /* the most replicates in one call of an `fb_dot` */
    FB_MAX_PLANES = 7,            /* bytes in each integer of a fixed-point column */
    FB_PLANE_STEP = 64,           /* rows whose byte planes are stored together */
    FB_PLANE_ROWS = 2048, /* rows whose planes stay in the first-level cache; divides a block */
    FB_KEYED_ROWS = 1024, /* rows whose counts for a tile stay in the first-level cache */
    FB_TALL_TILE = 128,   /* replicates that share a table of subset sums */
    FB_REFLECTED_ROWS = 64,  /* rows that are reflected into a triangular factor together */
    FB_PATTERN_GROUPS = 8,   /* groups of rows whose tables stay in the first-level cache */
    FB_PATTERN_COLUMNS = 32, /* columns in each of those tables */
    FB_MOST_PERMUTED = 64,   /* replicates in one call of `t_of_fits` */
    FB_TILE = 16          /* replicates in an ordinary tile */
};

/* The operations of `elementwise`. */
enum {
    FB_ADD, FB_SUBTRACT, FB_MULTIPLY, FB_DIVIDE, FB_SQRT, FB_MINIMUM, FB_MAXIMUM, FB_GREATER_EQUAL,
    FB_FILL,       /* fills the output with x[0] */
    FB_ALL_NONZERO /* writes nothing, and returns 0 if any x is 0 */
};

/* The families of `glm_residuals`. The first three have their canonical links. */
enum { FB_GAUSSIAN, FB_BINOMIAL, FB_POISSON, FB_GAMMA_LOG, FB_GAMMA_INVERSE };

/* Where `tally_squared_errors` keeps each of its sums. */
enum {
    FB_DATA_LOSS,     /* the total loss of all rows */
    FB_RESAMPLE_LOSS, /* the total of the losses times the counts */
    FB_RESAMPLE_SIZE, /* the total of the counts */
    FB_HELD_OUT_LOSS, /* the total loss of the rows whose count is 0 */
    FB_HELD_OUT_SIZE, /* the number of those rows */
    FB_N_LOSS_SUMS
};

/* The state of the generator: four words for each slot. */
typedef struct {
    uint64_t state[4][FB_SLOTS];
} fb_slots;

/* A row of the data, and the group whose total it adds to. */
typedef struct {
    int32_t row, key;
} fb_keyed_row;

/* A distribution on 0 to FB_N_THRESHOLDS with probabilities in 256ths. A random signed byte gives
 * a count from it: the number of thresholds that the byte exceeds. */
typedef struct {
    int8_t thresholds[FB_N_THRESHOLDS];
    /* Group the bytes by their upper four bits. If no group is divided by two thresholds, those
     * bits can look up the group's least count and its one threshold (127 for none), so that a
     * single comparison is left. That is a quarter less work. */
    int8_t is_tabulated, group_least_count[16], group_threshold[16];
} fb_byte_distribution;

/* The minimum, the maximum and the number of the finite values. */
typedef struct {
    double low, high;
    ptrdiff_t count;
} fb_extent;

/* The sums that `moments` returns: of the weights, of the absolute values, and of the first to
 * fourth powers. */
typedef struct {
    double count, magnitude, total, squares, cubes, fourths;
} fb_moments;

/* The effect of scaling a column and rounding it to integers. The first three are in those
 * integers' units, and leave out the large values. */
typedef struct {
    double error;      /* the sum of the absolute rounding errors */
    double total;      /* the sum of the absolute values */
    double largest;    /* the largest absolute value, once rounded */
    ptrdiff_t n_large; /* values that are too large to be made integers */
} fb_rounding;

/* Adds the dot product of weights[r] and column c to out[c * out_stride + r], for each column and
 * each r < n_replicates, which is at most FB_DOT_REPLICATES. Strides are in elements, and the
 * length n is a multiple of FB_VECTOR_DOUBLES. */
typedef void fb_dot(const void *weights, ptrdiff_t weight_stride, ptrdiff_t n_replicates,
                    const double *columns, ptrdiff_t column_stride, ptrdiff_t n_columns,
                    ptrdiff_t n, double *out, ptrdiff_t out_stride);

/* The primitives of one level. */
typedef struct {
    const char *name;

    /* Random draws (simd_draws.h). */

    /* Expands 128 well-mixed bits into the state of every slot. */
    void (*seed)(fb_slots *, uint64_t low, uint64_t high);
    /* Writes n random words. This and the next four primitives write whole steps, so the arrays
     * that they fill need FB_STEP_BYTES of slack at the end. */
    void (*words)(fb_slots *, uint64_t *out, ptrdiff_t n);
    /* Writes n uniform integers below `bound`. Returns 0 if the batch is biased and must be
     * redrawn. */
    int (*integers_below)(fb_slots *, uint32_t bound, uint32_t *out, ptrdiff_t n);
    /* Continues a Fisher-Yates shuffle with the items [begin, end) of `source`, which holds doubles
     * or else int32_t; `out` holds doubles or else ptrdiff_t. It draws a word for each item while
     * it places earlier ones, and writes to `products` the upper half of that word times the number
     * of positions that the item can take. Returns the first item that it has not placed: one near
     * the end, or one whose draw may be biased. The caller places the rest from `products`. */
    ptrdiff_t (*shuffle)(fb_slots *, int of_doubles, const void *source, ptrdiff_t begin,
                         ptrdiff_t end, uint64_t *products, void *out);
    /* Writes n independent counts from the distribution, and returns their total. */
    int64_t (*byte_counts)(fb_slots *, const fb_byte_distribution *, uint8_t *out, ptrdiff_t n);
    /* Writes n fair coin flips as bytes of 0 or 1, and returns their total. */
    int64_t (*coin_flips)(fb_slots *, uint8_t *out, ptrdiff_t n);
    /* Writes 1 - x for n bytes of 0 or 1. */
    void (*complement)(const uint8_t *indicators, uint8_t *out, ptrdiff_t n);

    /* Sums under counts (simd_sums.h and simd_subsets.h). */

    fb_dot *dot_bytes;   /* the weights are bytes */
    fb_dot *dot_doubles; /* the weights are doubles */
    /* Dot products for many short columns. The weights are doubles, transposed so that a unit's
     * FB_TILE replicates are adjacent, and so no sum is added across a register. It takes a whole
     * tile at once, and overwrites `out`. */
    fb_dot *dot_transposed;
    /* Dot products for many short columns under counts of 0 or 1. Each group of four rows has 16
     * subset sums, which it tabulates in `tables` for FB_VECTOR_DOUBLES columns at a time.
     * `offsets[k * FB_TALL_TILE + r]` says where in the tables replicate r finds its sum for group
     * k. The length n is a multiple of FB_VECTOR_DOUBLES. It overwrites `out`. */
    void (*dot_subsets)(const uint16_t *offsets, ptrdiff_t n_replicates, const double *columns,
                        ptrdiff_t n_columns, ptrdiff_t n, double *tables, double *out,
                        ptrdiff_t out_stride);
    /* Tallies the squared errors of one linear fit on n rows, a multiple of FB_VECTOR_DOUBLES. Row
     * i's error is the sum over j of coefficients[j] * columns[j][i]. A row whose count is 0 is
     * held out: its loss is added to `held_out_totals`, and 1 to `times_held_out`. It also adds to
     * each of the FB_N_LOSS_SUMS `sums`. */
    void (*tally_squared_errors)(const double *coefficients, const double *columns,
                                 ptrdiff_t column_stride, ptrdiff_t n_columns,
                                 const uint8_t *counts, ptrdiff_t n, double *held_out_totals,
                                 double *times_held_out, double *sums);
    /* Counts how often each unit occurs in a list of n, and writes FB_VECTOR_BYTES counts. The
     * units are below `bound`, which is at most FB_VECTOR_BYTES. It is in simd_draws.h. */
    void (*count_units)(const uint32_t *units, ptrdiff_t n, uint32_t bound, uint8_t *out);
    /* Adds counts[r][rows[i].row] * terms[i][c] to totals[rows[i].key][c][r], for r < FB_TILE.
     * Each strip of FB_KEYED_ROWS entries of `rows` must list that same strip of the data's rows.
     * It is quickest if they are sorted by key. */
    void (*add_by_key)(const uint8_t *const *counts, const fb_keyed_row *rows, const double *terms,
                       ptrdiff_t n_columns, ptrdiff_t n, double *totals);

    /* Sums in integers (simd_planes.h). All three are NULL at a level where doubles are quicker. */

    /* Writes each replicate's sum of n <= FB_PLANE_ROWS integers under its counts. The integers are
     * in byte planes, as fixed_point.pyx lays them out, and are read in whole groups of
     * FB_PLANE_STEP rows. With `prefetch`, it also brings the next strip into the cache. */
    void (*dot_planes)(const uint8_t *counts, ptrdiff_t stride, ptrdiff_t n_replicates,
                       const int8_t *planes, ptrdiff_t n_planes, ptrdiff_t n, int prefetch,
                       double *out);
    /* Measures the effect of rounding each value times `scale` to an integer. A value is *large*,
     * and is left out, unless its absolute value is below `limit`. */
    fb_rounding (*measure_rounding)(const double *column, ptrdiff_t n, double limit, double scale);
    /* Rounds FB_PLANE_STEP values in that way and writes their byte planes, with 0 for a large
     * value. Returns a mask with a bit set for each large value. */
    uint64_t (*split_planes)(const double *values, double limit, double scale, ptrdiff_t n_planes,
                             int8_t *planes);

    /* Summaries of the finite values (simd_scans.h). */

    /* Returns the minimum, the maximum and the number of the finite values. */
    fb_extent (*extent)(const double *values, ptrdiff_t n);
    /* Over the finite values v, returns the plain sum of |v|, and the weighted sums of the powers 0
     * to 4 of (v - origin) * scale - shift. If `weights` is NULL, every weight is 1. */
    fb_moments (*moments)(const double *values, const double *weights, ptrdiff_t n, double origin,
                          double scale, double shift);

    /* Loops over values (simd_elementwise.h). */

    /* Applies one of the operations above to n values. Returns 0 only if FB_ALL_NONZERO fails. */
    int (*elementwise)(int operation, const double *x, const double *y, double *out, ptrdiff_t n);
    /* Writes three counts: of the values below `low`, of those above `high`, and of the NaNs. */
    void (*count_outside)(const double *values, ptrdiff_t n, double low, double high,
                          int64_t *counts);
    /* Updates running maxima, for max-t tests. A value's score is (value - centre) * slope, or that
     * times `mirror` if it is larger so; NaN scores infinity. Each of `maxima` is raised to its
     * score. Returns how many of them are then at least `threshold`. */
    int64_t (*raise_maxima)(const double *values, ptrdiff_t n, double centre, double slope,
                            double mirror, double threshold, double *maxima);
    /* Writes n t statistics. On basis vector j, replicate r has the fit fits[j * n + r] +
     * departure * direction[j * n + r]. The total sum of squares is squares + departure^2. */
    void (*t_of_fits)(const double *fits, const double *direction, const double *loadings,
                      ptrdiff_t p, ptrdiff_t n, double departure, double squares, double df,
                      double *out);
    /* Writes offset + coefficients @ columns for n rows, a multiple of FB_VECTOR_DOUBLES. */
    void (*linear_predictor)(const double *columns, ptrdiff_t stride, ptrdiff_t p,
                             const double *coefficients, const double *offset, ptrdiff_t n,
                             double *out);
    /* On entry, `residuals` holds the linear predictor of a generalised linear model. It is given
     * the derivative of each row's weighted log-likelihood in that, and `variances` minus the second
     * derivative. Under a canonical link those are the weighted residual and variance. */
    void (*glm_residuals)(int family, const double *y, const double *weights, ptrdiff_t n,
                          double *residuals, double *variances);
    /* Turns n random words, in place, into standard exponential variates, and returns their sum. */
    double (*to_exponentials)(double *values, ptrdiff_t n);

    /* Products and factors of matrices (simd_products.h). A *width* is the length of a matrix's
     * lines, and is a multiple of FB_VECTOR_DOUBLES. */

    /* Adds the product of `left` (height, n) and `right` (n, width) to `out`. */
    void (*add_matrix_product)(const double *left, ptrdiff_t left_stride, const double *right,
                               ptrdiff_t right_stride, ptrdiff_t height, ptrdiff_t n,
                               ptrdiff_t width, double *out, ptrdiff_t out_stride);
    /* Adds weights[t] * left[rows[t]][a] * right[rows[t]][b] to out[a][b], for each t < n. With
     * `only_lower`, the widths are equal, and entries above the diagonal may be left out. */
    void (*add_cross_products)(const double *left, ptrdiff_t left_width, const double *right,
                               ptrdiff_t right_width, int only_lower, const int32_t *rows,
                               const double *weights, ptrdiff_t n, double *out);
    /* Each line of `values` has two halves x and y, of this width. Adds the weighted sums of x * x,
     * x * y and y * y over the listed rows to `out`, of shape (3, half). */
    void (*add_products_of_halves)(const double *values, ptrdiff_t half, const int32_t *rows,
                                   const double *weights, ptrdiff_t n, double *out);
    /* Adds weights[t] times the line values[sources[t]] to the line out[targets[t]]. */
    void (*add_rows)(const double *values, ptrdiff_t width, const int32_t *sources,
                     const int32_t *targets, const double *weights, ptrdiff_t n, double *out);
    /* Updates the R factor `triangle` (k, k) for the further rows in `strip`, which has the shape
     * (k, FB_REFLECTED_ROWS) and is overwritten. It uses Householder's reflections. */
    void (*reflect_into_triangle)(double *strip, ptrdiff_t k, double *triangle);
    /* Solves FB_VECTOR_DOUBLES symmetric systems of k equations, whose entries are interleaved.
     * They come as the lower triangle, line by line, and then the right-hand side, which becomes
     * the solution. That is NaN if a pivot is not above `least_pivot`, except that each of the
     * first `n_optional` unknowns is set to 0 if its pivot is within `null_pivot` of 0. */
    void (*solve_systems)(double *systems, ptrdiff_t k, double least_pivot, ptrdiff_t n_optional,
                          double null_pivot);
    /* Adds up FB_PATTERN_GROUPS groups of rows, each row times one of a few `values`. It fills
     * `tables` with the sums of each group under every choice, and patterns[r][group] is the line
     * of `tables` that replicate r takes. All three matrices are FB_PATTERN_COLUMNS wide. */
    void (*add_by_pattern)(const double *rows, ptrdiff_t group_size, const double *values,
                           ptrdiff_t n_values, const uint8_t *patterns, ptrdiff_t n_replicates,
                           double *tables, double *out);
} fb_primitives;

/* SplitMix64's increment: 2^64 over the golden ratio. */
#define FB_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Scrambles the bits of z, a scalar or a vector, in place: SplitMix64's finaliser (Steele, Lea and
 * Flood). */
#define FB_MIX(z)                                              \
    ((z) = ((z) ^ ((z) >> 30)) * UINT64_C(0xbf58476d1ce4e5b9), \
     (z) = ((z) ^ ((z) >> 27)) * UINT64_C(0x94d049bb133111eb), (z) ^= (z) >> 31)

static inline uint64_t fb_mix(uint64_t z) { return FB_MIX(z); }

/* Asks the processor to bring an address into the cache. The address need not be valid. */
static inline void fb_prefetch(const void *address) {
#ifdef FB_GNU_C
    __builtin_prefetch(address);
#else
    (void)address;
#endif
}

/* Rounds an address up to the start of a vector. Allocate a spare vector to allow for it. */
static inline void *fb_aligned(void *address) {
    return (void *)(((uintptr_t)address + FB_VECTOR_BYTES - 1) & -FB_VECTOR_BYTES);
}

/* Rounds a number of doubles up to a whole number of vectors. */
static inline ptrdiff_t fb_round_up_to_vector(ptrdiff_t n) {
    return (n + FB_VECTOR_DOUBLES - 1) / FB_VECTOR_DOUBLES * FB_VECTOR_DOUBLES;
}

static inline int32_t fb_load_four_bytes(const uint8_t *address) {
    int32_t bytes;
    memcpy(&bytes, address, sizeof bytes);
    return bytes;
}

#endif
