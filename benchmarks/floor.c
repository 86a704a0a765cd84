/* The least that a resampled mean can cost: one random byte and one multiply-add a row, with the
 * kernel's own primitives and tiling, and nothing to make the counts multinomial. */
#include <stdlib.h>

#include "simd_dispatch.h"

enum { TILE = FB_TILE, STRIP = 2048 };

double run_floor(int level, const double *column, ptrdiff_t n, ptrdiff_t n_replicates) {
    static _Alignas(64) uint64_t bytes[TILE][STRIP / 8 + 8];
    const fb_primitives *levels[FB_MAX_LEVELS];
    double sums[TILE] = {0};
    fb_slots slots;
    fb_supported(levels);
    const fb_primitives *simd = levels[level];
    simd->seed(&slots, 1, 2);
    for (ptrdiff_t done = 0; done < n_replicates; done += TILE)
        for (ptrdiff_t begin = 0; begin < n; begin += STRIP) {
            const ptrdiff_t rows = n - begin < STRIP ? n - begin : STRIP;
            for (int r = 0; r < TILE; r++) simd->words(&slots, bytes[r], rows / 8);
            for (int r = 0; r < TILE; r += FB_DOT_REPLICATES)
                simd->dot_bytes(bytes[r], sizeof bytes[r], FB_DOT_REPLICATES, column + begin, n, 1,
                                rows, sums + r, TILE);
        }
    return sums[0];
}
