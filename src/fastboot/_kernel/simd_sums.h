/* Sums of columns of doubles under the counts of a few replicates. */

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
