/* Prints, for each level that this processor runs, a digest of all that its primitives yield. */
#include <stdio.h>

#include "simd.h"

enum { N = 1003, ROOM = 1152, COLUMNS = 7, FAR = 1 << 20 };

static uint64_t digest;

static void absorb(const void *memory, size_t n_bytes) {
    for (size_t i = 0; i < n_bytes; i++) digest = fb_mix(digest + ((const uint8_t *)memory)[i] + 1);
}

int main(void) {
    fb_grades grades = {{-35, 59, 106, 122}, 0,
                        {1, 1, 1, 1, 2, 2, 2, 3, 0, 0, 0, 0, 0, 0, 1, 1},
                        {127, 127, 127, 59, 127, 127, 106, 122, 127, 127, 127, 127, 127, -35, 127, 127}};
    static uint64_t words[ROOM];
    static uint32_t integers[ROOM];
    static uint8_t counts[FB_DOT_REPLICATES][ROOM];
    static double columns[COLUMNS][ROOM], weights[FB_TILE][ROOM], sums[COLUMNS][FB_TILE];
    const fb_primitives *levels[FB_MAX_LEVELS];
    const int n_levels = fb_supported(levels);

    for (int level = 0; level < n_levels; level++) {
        const fb_primitives *simd = levels[level];
        fb_slots slots;
        digest = 0;
        for (uint64_t seed = 0; seed < 50; seed++) {
            int64_t facts[3];
            simd->seed(&slots, fb_mix(seed + 1), fb_mix(~seed));
            simd->words(&slots, words, N);
            facts[0] = simd->below(&slots, 1 + 2601 * seed, integers, N);
            grades.is_tabulated = seed % 2; /* only some levels use the tables */
            facts[1] = simd->grade(&slots, &grades, counts[0], N);
            facts[2] = simd->coins(&slots, counts[1], N);
            simd->complement(counts[1], counts[2], N);
            absorb(words, N * sizeof *words);
            absorb(integers, N * sizeof *integers);
            absorb(facts, sizeof facts);
            for (int r = 0; r < 3; r++) absorb(counts[r], N);

            /* With this many places, some words may be biased, and stop it early. */
            static int32_t items[FAR + N];
            static ptrdiff_t placed[FAR + N];
            for (int i = FAR; i < FAR + N; i++) items[i] = i;
            facts[0] = simd->shuffle(&slots, 0, items, FAR, FAR + N, words, placed);
            absorb(facts, sizeof facts);
            absorb(words, N * sizeof *words);
            for (int i = FAR; i < facts[0]; i++) absorb(&placed[words[i - FAR] >> 32], sizeof *placed);
            memset(placed, 0, sizeof placed);

            /* Small whole numbers add up exactly in any order. */
            for (int i = 0; i < ROOM; i++) {
                for (int c = 0; c < COLUMNS; c++) columns[c][i] = words[i % N] >> 8 * c & 255;
                for (int r = 0; r < FB_TILE; r++) weights[r][i] = words[i % N] >> 4 * r & 15;
            }
            static uint16_t picks[10 * FB_TALL_TILE];
            static double tables[10 * 16 * FB_SLOTS];
            for (int i = 0; i < 10 * FB_TALL_TILE; i++)
                picks[i] = (i / FB_TALL_TILE * 16 + words[i % N] % 16) * FB_SLOTS;
            simd->dot_subsets(picks, FB_TILE - 1, columns[0], COLUMNS, 40, tables, sums[0], FB_TILE);
            absorb(sums[COLUMNS - 1], (FB_TILE - 1) * sizeof **sums);
            simd->dot_across(weights, FB_TILE, FB_TILE, columns[0], ROOM, COLUMNS, 40, sums[0], FB_TILE);
            simd->dot_bytes(counts, ROOM, 3, columns[0], ROOM, COLUMNS, 1000, sums[0], FB_TILE);
            simd->dot_doubles(weights, ROOM, 4, columns[0], ROOM, COLUMNS, 1000, sums[0], FB_TILE);
            simd->square_errors(weights[0], columns[0], ROOM, COLUMNS, counts[0], 1000, weights[1], weights[2], sums[1]);
            static fb_keyed rows[N];
            const uint8_t *lines[FB_TILE];
            for (int r = 0; r < FB_TILE; r++) lines[r] = counts[r % 3];
            for (int i = 0; i < N; i++) rows[i] = (fb_keyed){i, (int32_t)(words[i] % 2)};
            simd->add_by_key(lines, rows, columns[0], 3, N, sums[0]);
            for (int operation = FB_ADD; operation <= FB_FILL; operation++) {
                simd->operate(operation, columns[0], columns[1], weights[3], N);
                simd->count_outside(weights[3], N, 1, 100, facts);
                facts[2] += simd->raise_maxima(weights[3], N, 2, 0.5, -1, 30, weights[4]);
                absorb(facts, sizeof facts);
            }
            columns[2][seed] = NAN, columns[2][N - 1 - seed] = seed % 2 ? INFINITY : -INFINITY;
            const fb_extent extent = simd->extent(columns[2], N - seed % 9);
            const fb_moments moments = simd->moments(columns[2], seed % 3 ? columns[3] : NULL, N - seed % 9, 100, 0.5, 3);
            absorb(&extent, sizeof extent);
            absorb(&moments, sizeof moments);
            memset(weights[3], 0, sizeof weights[3]);
            absorb(weights, sizeof weights);
            absorb(sums, sizeof sums);
        }
        printf("%s %016llx\n", simd->name, (unsigned long long)digest);
    }
    return 0;
}
