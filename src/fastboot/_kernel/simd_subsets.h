/* Sums of many short columns over subsets of their rows: one lookup adds four rows. */

#if WIDTH == 1
#define ONE_OF_EACH(lines, i) ((lines)[0][i])
#elif WIDTH == 2
#define ONE_OF_EACH(lines, i) ((reals){(lines)[0][i], (lines)[1][i]})
#elif WIDTH == 4
#define ONE_OF_EACH(lines, i) ((reals){(lines)[0][i], (lines)[1][i], (lines)[2][i], (lines)[3][i]})
#else
#define ONE_OF_EACH(lines, i)                                            \
    ((reals){(lines)[0][i], (lines)[1][i], (lines)[2][i], (lines)[3][i], \
             (lines)[4][i], (lines)[5][i], (lines)[6][i], (lines)[7][i]})
#endif

/* The 16 sums of four rows of each column. A column's sums lie FB_SLOTS apart. */
INLINE void NAMED(tabulate)(const double *const *columns, ptrdiff_t first_row, double *table) {
    UNROLLED_FULLY for (int p = 0; p < PARTS; p++) {
        reals sums[16] = {0};
        UNROLLED_FULLY for (int bit = 0; bit < 4; bit++) {
            const reals term = ONE_OF_EACH(columns + p * WIDTH, first_row + bit);
            UNROLLED_FULLY for (int i = 0; i < 1 << bit; i++)
                sums[(1 << bit) + i] = i ? sums[i] + term : term;
        }
        UNROLLED_FULLY for (int i = 0; i < 16; i++) {
            const reals sum = sums[i];
            memcpy(table + i * FB_SLOTS + p * WIDTH, &sum, sizeof sum);
        }
    }
}

/* From a line for each replicate to one for each column. */
INLINE void NAMED(transposed)(double (*found)[FB_SLOTS], ptrdiff_t n_columns, ptrdiff_t n_replicates,
                              double *out, ptrdiff_t out_stride) {
    for (ptrdiff_t c = 0; c < n_columns; c++, out += out_stride) {
        ptrdiff_t r = 0;
        for (; r + WIDTH <= n_replicates; r += WIDTH) {
            const reals sums = ONE_OF_EACH(found + r, c);
            memcpy(out + r, &sums, sizeof sums);
        }
        for (; r < n_replicates; r++) out[r] = found[r][c];
    }
}

TARGET static void NAMED(dot_subsets)(const uint16_t *picks, ptrdiff_t n_replicates,
                                      const double *columns, ptrdiff_t n_columns, ptrdiff_t n,
                                      double *tables, double *out, ptrdiff_t out_stride) {
    const ptrdiff_t n_fours = n / 4, share = 4 * FB_SLOTS * n / n_replicates;
    double found[FB_TALL_TILE][FB_SLOTS];
    for (ptrdiff_t first = 0; first < n_columns; first += FB_SLOTS) {
        const ptrdiff_t n_own = n_columns - first < FB_SLOTS ? n_columns - first : FB_SLOTS;
        const double *own[FB_SLOTS];
        ptrdiff_t ahead = (first + FB_SLOTS) * n;
        for (int c = 0; c < FB_SLOTS; c++) own[c] = columns + (first + (c < n_own ? c : 0)) * n;
        for (ptrdiff_t k = 0; k < n_fours; k++) NAMED(tabulate)(own, 4 * k, tables + 16 * FB_SLOTS * k);
        for (ptrdiff_t r = 0; r < n_replicates; r += 4) {
            reals sums[4][PARTS] = {0};
            /* The next columns arrive meanwhile, a share of them with each four replicates. */
            const ptrdiff_t until = ahead + share < n_columns * n ? ahead + share : n_columns * n;
            for (; ahead < until; ahead += FB_SLOTS) fb_prefetch(columns + ahead);
            for (ptrdiff_t k = 0; k < n_fours; k++)
                UNROLLED_FULLY for (int j = 0; j < 4; j++) {
                    const double *picked = tables + picks[k * FB_TALL_TILE + r + j];
                    UNROLLED_FULLY for (int p = 0; p < PARTS; p++)
                        sums[j][p] += NAMED(load_reals)(picked + p * WIDTH);
                }
            UNROLLED_FULLY for (int j = 0; j < 4; j++)
                UNROLLED_FULLY for (int p = 0; p < PARTS; p++) {
                    const reals sum = sums[j][p];
                    memcpy(found[r + j] + p * WIDTH, &sum, sizeof sum);
                }
        }
        NAMED(transposed)(found, n_own, n_replicates, out + first * out_stride, out_stride);
    }
}

#undef ONE_OF_EACH
