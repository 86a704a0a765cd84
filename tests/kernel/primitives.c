/* Prints, for each level that this processor runs, a digest of the results of its primitives.
 * The digests must all be equal. */
#include <stdio.h>
#include <stdlib.h>

#include "simd_dispatch.h"

enum {
    N = 1003,              /* not a whole number of vectors */
    N_IN_VECTORS = 1000,   /* for the primitives that need whole vectors */
    PADDED = 1152,         /* N, with the slack that the primitives may write in */
    SHORT = 40,            /* the length of a short column */
    N_GROUPS = SHORT / 4,  /* its groups of four rows */
    N_COLUMNS = 7,
    FIRST_ITEM = 1 << 20   /* where a long shuffle is taken up */
};

static uint64_t digest;

/* Each check below works on what the earlier ones leave in these arrays. */
static uint64_t words[PADDED];
static uint8_t counts[FB_DOT_REPLICATES][PADDED];
static double columns[N_COLUMNS][PADDED], weights[FB_TILE][PADDED], sums[N_COLUMNS][FB_TILE];
static int64_t returned[3];

static void add_to_digest(const void *memory, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++) digest = fb_mix(digest + ((const uint8_t *)memory)[i] + 1);
}

static void digest_draws(const fb_primitives *simd, fb_slots *slots, uint64_t seed) {
    static uint32_t integers[PADDED];
    const fb_byte_distribution distribution = {
        .thresholds = {-35, 59, 106, 122},
        .is_tabulated = seed % 2, /* only some levels use the tables */
        .group_least_count = {1, 1, 1, 1, 2, 2, 2, 3, 0, 0, 0, 0, 0, 0, 1, 1},
        .group_threshold = {127, 127, 127, 59, 127, 127, 106, 122,
                            127, 127, 127, 127, 127, -35, 127, 127},
    };
    simd->words(slots, words, N);
    returned[0] = simd->integers_below(slots, 1 + 2601 * seed, integers, N);
    returned[1] = simd->byte_counts(slots, &distribution, counts[0], N);
    returned[2] = simd->coin_flips(slots, counts[1], N);
    simd->complement(counts[1], counts[2], N);
    add_to_digest(words, N * sizeof *words);
    add_to_digest(integers, N * sizeof *integers);
    add_to_digest(returned, sizeof returned);
    for (int r = 0; r < 3; r++) add_to_digest(counts[r], N);
}

/* With this many positions, some draws may be biased, which stops the shuffle early. */
static void digest_shuffle(const fb_primitives *simd, fb_slots *slots) {
    static int32_t items[FIRST_ITEM + N];
    static ptrdiff_t shuffled[FIRST_ITEM + N];
    for (int i = FIRST_ITEM; i < FIRST_ITEM + N; i++) items[i] = i;
    returned[0] = simd->shuffle(slots, 0, items, FIRST_ITEM, FIRST_ITEM + N, words, shuffled);
    add_to_digest(returned, sizeof returned);
    add_to_digest(words, N * sizeof *words);
    for (int i = FIRST_ITEM; i < returned[0]; i++)
        add_to_digest(&shuffled[words[i - FIRST_ITEM] >> 32], sizeof *shuffled);
    memset(shuffled, 0, sizeof shuffled);
}

/* Fills the columns and the weights with small whole numbers, which add up exactly in any order. */
static void make_data(void) {
    for (int i = 0; i < PADDED; i++) {
        for (int c = 0; c < N_COLUMNS; c++) columns[c][i] = (words[i % N] >> 8 * c) & 255;
        for (int r = 0; r < FB_TILE; r++) weights[r][i] = (words[i % N] >> 4 * r) & 15;
    }
}

static void digest_subset_sums(const fb_primitives *simd) {
    static uint16_t offsets[N_GROUPS * FB_TALL_TILE];
    static double tables[N_GROUPS * 16 * FB_VECTOR_DOUBLES];
    for (int i = 0; i < N_GROUPS * FB_TALL_TILE; i++)
        offsets[i] = (i / FB_TALL_TILE * 16 + words[i % N] % 16) * FB_VECTOR_DOUBLES;
    simd->dot_subsets(offsets, FB_TILE - 1, columns[0], N_COLUMNS, SHORT, tables, sums[0], FB_TILE);
    add_to_digest(sums[N_COLUMNS - 1], (FB_TILE - 1) * sizeof **sums);
}

/* Accumulates the other kinds of sum in `sums` and `weights`, which are digested at the end. */
static void accumulate_sums(const fb_primitives *simd) {
    static fb_keyed_row rows[N];
    const uint8_t *tile_counts[FB_TILE];
    simd->dot_transposed(weights, FB_TILE, FB_TILE, columns[0], PADDED, N_COLUMNS, SHORT, sums[0],
                         FB_TILE);
    simd->dot_bytes(counts, PADDED, 3, columns[0], PADDED, N_COLUMNS, N_IN_VECTORS, sums[0],
                    FB_TILE);
    simd->dot_doubles(weights, PADDED, 4, columns[0], PADDED, N_COLUMNS, N_IN_VECTORS, sums[0],
                      FB_TILE);
    simd->tally_squared_errors(weights[0], columns[0], PADDED, N_COLUMNS, counts[0], N_IN_VECTORS,
                               weights[1], weights[2], sums[1]);
    for (int r = 0; r < FB_TILE; r++) tile_counts[r] = counts[r % 3];
    for (int i = 0; i < N; i++) rows[i] = (fb_keyed_row){.row = i, .key = (int32_t)(words[i] % 2)};
    simd->add_by_key(tile_counts, rows, columns[0], 3, N, sums[0]);
}

static void digest_elementwise(const fb_primitives *simd) {
    double *result = weights[3], *maxima = weights[4];
    for (int operation = FB_ADD; operation <= FB_FILL; operation++) {
        simd->elementwise(operation, columns[0], columns[1], result, N);
        simd->count_outside(result, N, 1, 100, returned);
        returned[2] += simd->raise_maxima(result, N, 2, 0.5, -1, 30, maxima);
        add_to_digest(returned, sizeof returned);
    }
    memset(weights[3], 0, sizeof weights[3]);
}

/* Levels round these differently, so each is compared with the C library's logarithm instead. */
static void check_exponentials(const fb_primitives *simd) {
    static double variates[N];
    words[0] = 0, words[1] = UINT64_MAX; /* the least and the greatest uniform number */
    memcpy(variates, words, sizeof variates);
    const double total = simd->to_exponentials(variates, N);
    double expected_total = 0;
    for (int i = 0; i < N; i++) {
        const double expected = -log(((words[i] >> 12) + 0.5) * 0x1p-52);
        if (fabs(variates[i] - expected) > 1e-15 * expected) exit(1);
        expected_total += expected;
    }
    if (fabs(total - expected_total) > 1e-13 * total) exit(1);
}

/* The length varies with the seed, and two of the values are not finite. */
static void digest_scans(const fb_primitives *simd, uint64_t seed) {
    const ptrdiff_t n = N - seed % 9;
    double *values = columns[2];
    values[seed] = NAN;
    values[N - 1 - seed] = seed % 2 ? INFINITY : -INFINITY;
    const fb_extent extent = simd->extent(values, n);
    const fb_moments moments = simd->moments(values, seed % 3 ? columns[3] : NULL, n, 100, 0.5, 3);
    add_to_digest(&extent, sizeof extent);
    add_to_digest(&moments, sizeof moments);
}

int main(void) {
    const fb_primitives *levels[FB_MAX_LEVELS];
    const int n_levels = fb_supported(levels);
    for (int level = 0; level < n_levels; level++) {
        const fb_primitives *simd = levels[level];
        digest = 0;
        for (uint64_t seed = 0; seed < 50; seed++) {
            fb_slots slots;
            simd->seed(&slots, fb_mix(seed + 1), fb_mix(~seed));
            digest_draws(simd, &slots, seed);
            digest_shuffle(simd, &slots);
            make_data();
            digest_subset_sums(simd);
            accumulate_sums(simd);
            digest_elementwise(simd);
            digest_scans(simd, seed);
            check_exponentials(simd);
            add_to_digest(weights, sizeof weights);
            add_to_digest(sums, sizeof sums);
        }
        printf("%s %016llx\n", simd->name, (unsigned long long)digest);
    }
    return 0;
}
