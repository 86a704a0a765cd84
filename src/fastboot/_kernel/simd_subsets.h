/* Sums of many short columns over subsets of their rows, as permutation tests on wide data need.
 *
 * It is fast because the 16 subset sums of each group of four rows are tabulated once for a tall
 * tile, after which one lookup adds four rows of eight columns. simd.h describes `dot_subsets`.
 */

/* GATHER(arrays, i) is a register of arrays[0][i], arrays[1][i] and so on. */
#if WIDTH == 1
#define GATHER(arrays, i) ((arrays)[0][i])
#elif WIDTH == 2
#define GATHER(arrays, i) ((double_vec){(arrays)[0][i], (arrays)[1][i]})
#elif WIDTH == 4
#define GATHER(arrays, i) \
    ((double_vec){(arrays)[0][i], (arrays)[1][i], (arrays)[2][i], (arrays)[3][i]})
#else
#define GATHER(arrays, i)                                                         \
    ((double_vec){(arrays)[0][i], (arrays)[1][i], (arrays)[2][i], (arrays)[3][i], \
                  (arrays)[4][i], (arrays)[5][i], (arrays)[6][i], (arrays)[7][i]})
#endif

/* Writes the 16 subset sums of four rows, for FB_VECTOR_DOUBLES columns. Bit k of a subset's number
 * says whether it holds row first_row + k. Its sum for column c is at
 * table[subset * FB_VECTOR_DOUBLES + c]. */
INLINE void NAMED(tabulate_subsets)(const double *const *columns, ptrdiff_t first_row,
                                    double *table) {
    UNROLLED_FULLY for (int reg = 0; reg < N_REGISTERS; reg++) {
        double_vec sums[16] = {0};
        UNROLLED_FULLY for (int bit = 0; bit < 4; bit++) {
            /* Each row doubles the table: add it to every subset of the earlier rows. */
            const double_vec term = GATHER(columns + reg * WIDTH, first_row + bit);
            UNROLLED_FULLY for (int subset = 0; subset < 1 << bit; subset++)
                sums[(1 << bit) + subset] = subset ? sums[subset] + term : term;
        }
        UNROLLED_FULLY for (int subset = 0; subset < 16; subset++) {
            const double_vec sum = sums[subset];
            memcpy(table + subset * FB_VECTOR_DOUBLES + reg * WIDTH, &sum, sizeof sum);
        }
    }
}

/* Copies by_replicate[r][c] to out[c * out_stride + r]. */
INLINE void NAMED(write_transposed)(double (*by_replicate)[FB_VECTOR_DOUBLES], ptrdiff_t n_columns,
                                    ptrdiff_t n_replicates, double *out, ptrdiff_t out_stride) {
    for (ptrdiff_t c = 0; c < n_columns; c++, out += out_stride) {
        ptrdiff_t r = 0;
        for (; r + WIDTH <= n_replicates; r += WIDTH) {
            const double_vec sums = GATHER(by_replicate + r, c);
            memcpy(out + r, &sums, sizeof sums);
        }
        for (; r < n_replicates; r++) out[r] = by_replicate[r][c];
    }
}

/* It takes a *panel* of FB_VECTOR_DOUBLES columns at a time, and four replicates at a time. */
TARGET static void NAMED(dot_subsets)(const uint16_t *offsets, ptrdiff_t n_replicates,
                                      const double *columns, ptrdiff_t n_columns, ptrdiff_t n,
                                      double *tables, double *out, ptrdiff_t out_stride) {
    const ptrdiff_t n_groups = n / 4;
    /* The next panel is prefetched meanwhile, this many values with each four replicates. */
    const ptrdiff_t prefetch_length = 4 * FB_VECTOR_DOUBLES * n / n_replicates;
    double by_replicate[FB_TALL_TILE][FB_VECTOR_DOUBLES];
    for (ptrdiff_t first = 0; first < n_columns; first += FB_VECTOR_DOUBLES) {
        const ptrdiff_t n_in_panel =
            n_columns - first < FB_VECTOR_DOUBLES ? n_columns - first : FB_VECTOR_DOUBLES;
        const double *panel[FB_VECTOR_DOUBLES];
        ptrdiff_t prefetched = (first + FB_VECTOR_DOUBLES) * n;
        /* A short last panel is filled up with copies of its first column. */
        for (int c = 0; c < FB_VECTOR_DOUBLES; c++)
            panel[c] = columns + (first + (c < n_in_panel ? c : 0)) * n;
        for (ptrdiff_t group = 0; group < n_groups; group++)
            NAMED(tabulate_subsets)(panel, 4 * group, tables + 16 * FB_VECTOR_DOUBLES * group);
        for (ptrdiff_t r = 0; r < n_replicates; r += 4) {
            double_vec sums[4][N_REGISTERS] = {0};
            const ptrdiff_t prefetch_end = prefetched + prefetch_length < n_columns * n
                                               ? prefetched + prefetch_length
                                               : n_columns * n;
            for (; prefetched < prefetch_end; prefetched += FB_VECTOR_DOUBLES)
                fb_prefetch(columns + prefetched);
            for (ptrdiff_t group = 0; group < n_groups; group++)
                UNROLLED_FULLY for (int j = 0; j < 4; j++) {
                    const double *subset_sums = tables + offsets[group * FB_TALL_TILE + r + j];
                    UNROLLED_FULLY for (int reg = 0; reg < N_REGISTERS; reg++)
                        sums[j][reg] += NAMED(load_doubles)(subset_sums + reg * WIDTH);
                }
            UNROLLED_FULLY for (int j = 0; j < 4; j++)
                UNROLLED_FULLY for (int reg = 0; reg < N_REGISTERS; reg++) {
                    const double_vec sum = sums[j][reg];
                    memcpy(by_replicate[r + j] + reg * WIDTH, &sum, sizeof sum);
                }
        }
        NAMED(write_transposed)(by_replicate, n_in_panel, n_replicates, out + first * out_stride,
                                out_stride);
    }
}

#undef GATHER
