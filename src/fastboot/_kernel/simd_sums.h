/* Sums of columns of doubles under the counts of a few replicates.
 *
 * They are fast because each value that is loaded serves several replicates, each count serves
 * several columns, and the running sums stay in registers. simd.h says what each primitive does.
 */

#define WIDEST_PANEL 6 /* the most columns in one call of `dot_panel`, at any level */

/* Adds to `out` the dot products of a *panel*: `height` replicates against `n_columns` columns, all
 * held in registers. Only the first `n_replicates` are written. Each sum is added in the same order
 * whatever its neighbours are, so the way that replicates are split into ranges changes no bit. */
INLINE void NAMED(dot_panel)(const int weights_are_bytes, const int height, const int n_columns,
                             const void *const *weights, ptrdiff_t n_replicates,
                             const double *columns, ptrdiff_t column_stride, ptrdiff_t n,
                             double *out, ptrdiff_t out_stride) {
    const double_vec zero = {0};
    double_vec sums[FB_DOT_REPLICATES][WIDEST_PANEL];
    UNROLLED_FULLY for (int r = 0; r < height; r++)
        UNROLLED_FULLY for (int c = 0; c < n_columns; c++) sums[r][c] = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        double_vec weight[FB_DOT_REPLICATES], value[WIDEST_PANEL];
        /* k visits every pair of a replicate and a column. The shorter side of the panel varies
         * fastest, so that it stays in registers while the other passes. */
        UNROLLED_FULLY for (int k = 0; k < height * n_columns; k++) {
            const int r = height < n_columns ? k % height : k / n_columns;
            const int c = height < n_columns ? k / height : k % n_columns;
            if (c == 0)
                weight[r] = weights_are_bytes
                                ? BYTES_TO_DOUBLES((const uint8_t *)weights[r] + i)
                                : NAMED(load_doubles)((const double *)weights[r] + i);
            if (r == 0) {
                value[c] = NAMED(load_doubles)(columns + c * column_stride + i);
                KEEP_IN_REGISTER(value[c]);
            }
            sums[r][c] += weight[r] * value[c];
        }
    }
    UNROLLED_FULLY for (int r = 0; r < height; r++)
        if (r < n_replicates)
            UNROLLED_FULLY for (int c = 0; c < n_columns; c++)
                out[c * out_stride + r] += ADD_ACROSS(sums[r][c]);
}

/* Turning bytes into doubles costs more than loading a column, so where registers are few, a panel
 * of bytes takes half as many replicates against up to twice as many columns. */
#define MAX_PANEL_WIDTH (weights_are_bytes ? 2 * COLUMNS_AT_ONCE : COLUMNS_AT_ONCE)
#define PANEL_HEIGHT(width) (width > COLUMNS_AT_ONCE ? FB_DOT_REPLICATES / 2 : FB_DOT_REPLICATES)

/* Sums as many panels of this width as fit in the columns from c on, and advances c past them. The
 * width is a constant, so each use compiles to its own unrolled loop. */
#define SUM_PANELS(width)                                                                          \
    for (; width <= MAX_PANEL_WIDTH && n_columns - c >= width; c += width)                         \
        for (int r = 0; r < n_replicates; r += PANEL_HEIGHT(width))                                \
            NAMED(dot_panel)(weights_are_bytes, PANEL_HEIGHT(width), width, replicate_weights + r, \
                             n_replicates - r, columns + c * column_stride, column_stride, n,      \
                             out + c * out_stride + r, out_stride);

/* Defines an `fb_dot` for weights of this type. If there are too few replicates to fill a panel,
 * the first stands in for the others. */
#define DEFINE_DOT(name, type)                                                                \
    TARGET static void NAMED(name)(const void *weights, ptrdiff_t weight_stride,              \
                                   ptrdiff_t n_replicates, const double *columns,             \
                                   ptrdiff_t column_stride, ptrdiff_t n_columns, ptrdiff_t n, \
                                   double *out, ptrdiff_t out_stride) {                       \
        const int weights_are_bytes = sizeof(type) == 1;                                      \
        const void *replicate_weights[FB_DOT_REPLICATES];                                     \
        ptrdiff_t c = 0;                                                                      \
        for (int r = 0; r < FB_DOT_REPLICATES; r++)                                           \
            replicate_weights[r] =                                                            \
                (const type *)weights + (r < n_replicates ? r : 0) * weight_stride;           \
        SUM_PANELS(6) SUM_PANELS(5) SUM_PANELS(4) SUM_PANELS(3) SUM_PANELS(2) SUM_PANELS(1)   \
    }

DEFINE_DOT(dot_bytes, uint8_t)
DEFINE_DOT(dot_doubles, double)

TARGET static void NAMED(dot_transposed)(const void *weights, ptrdiff_t weight_stride,
                                         ptrdiff_t n_replicates, const double *columns,
                                         ptrdiff_t column_stride, ptrdiff_t n_columns, ptrdiff_t n,
                                         double *out, ptrdiff_t out_stride) {
    const double_vec zero = {0};
    for (ptrdiff_t first = 0; first < n_columns; first += COLUMNS_AT_ONCE) {
        const double *panel[COLUMNS_AT_ONCE];
        double_vec sums[COLUMNS_AT_ONCE][FB_TILE / WIDTH], weight;
        UNROLLED for (int c = 0; c < COLUMNS_AT_ONCE; c++) {
            /* A short last panel is filled up with copies of its first column. */
            panel[c] = columns + (first + c < n_columns ? first + c : first) * column_stride;
            UNROLLED for (int reg = 0; reg < FB_TILE / WIDTH; reg++) sums[c][reg] = zero;
        }
        for (ptrdiff_t i = 0; i < n; i++)
            UNROLLED for (int reg = 0; reg < FB_TILE / WIDTH; reg++) {
                /* Fetch the panel after next: the processor does not foresee columns this short. */
                if (reg == 0)
                    fb_prefetch((const void *)((uintptr_t)panel[0] +
                                               sizeof(double) * COLUMNS_AT_ONCE *
                                                   (2 * column_stride + i)));
                memcpy(&weight, (const double *)weights + i * weight_stride + reg * WIDTH,
                       sizeof weight);
                UNROLLED for (int c = 0; c < COLUMNS_AT_ONCE; c++)
                    sums[c][reg] += weight * panel[c][i];
            }
        UNROLLED for (int c = 0; c < COLUMNS_AT_ONCE; c++) {
            /* The sums of a full tile go straight to `out`, and any others through a buffer. */
            double buffer[FB_TILE], *column_out = out + (first + c) * out_stride;
            const int is_wanted = first + c < n_columns;
            const int is_full_tile = is_wanted && n_replicates == FB_TILE;
            UNROLLED for (int reg = 0; reg < FB_TILE / WIDTH; reg++) {
                double_vec sum = sums[c][reg];
                memcpy((is_full_tile ? column_out : buffer) + reg * WIDTH, &sum, sizeof sum);
            }
            if (is_wanted && !is_full_tile)
                memcpy(column_out, buffer, n_replicates * sizeof(double));
        }
    }
}

/* Adds a register to the doubles at an address. */
INLINE void NAMED(add_to)(double *address, double_vec v) {
    v += NAMED(load_doubles)(address);
    memcpy(address, &v, sizeof v);
}

TARGET static void NAMED(tally_squared_errors)(const double *coefficients, const double *columns,
                                               ptrdiff_t column_stride, ptrdiff_t n_columns,
                                               const uint8_t *counts, ptrdiff_t n,
                                               double *held_out_totals, double *times_held_out,
                                               double *sums) {
    const double_vec zero = {0};
    double_vec running[FB_N_LOSS_SUMS] = {zero, zero, zero, zero, zero};
    for (ptrdiff_t i = 0; i < n; i += FB_VECTOR_DOUBLES) {
        double_vec error[N_REGISTERS];
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) error[reg] = zero;
        for (ptrdiff_t j = 0; j < n_columns; j++)
            UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
                error[reg] += coefficients[j] *
                              NAMED(load_doubles)(columns + j * column_stride + i + reg * WIDTH);
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++) {
            const double_vec count = BYTES_TO_DOUBLES(counts + i + reg * WIDTH);
            const double_vec loss = error[reg] * error[reg];
            const double_vec held_out_loss = WHERE_ZERO(count, loss);
            const double_vec is_held_out = WHERE_ZERO(count, zero + 1);
            NAMED(add_to)(held_out_totals + i + reg * WIDTH, held_out_loss);
            NAMED(add_to)(times_held_out + i + reg * WIDTH, is_held_out);
            running[FB_DATA_LOSS] += loss;
            running[FB_RESAMPLE_LOSS] += count * loss;
            running[FB_RESAMPLE_SIZE] += count;
            running[FB_HELD_OUT_LOSS] += held_out_loss;
            running[FB_HELD_OUT_SIZE] += is_held_out;
        }
    }
    UNROLLED for (int k = 0; k < FB_N_LOSS_SUMS; k++) sums[k] += ADD_ACROSS(running[k]);
}

/* Transposes, in place, each 8 by 8 matrix of bytes whose rows are the same word of eight
 * registers. It swaps the off-diagonal corners of the 2 by 2, the 4 by 4 and then the 8 by 8
 * squares. Each swap flips, in both rows, the bits in which the two corners differ. */
INLINE void NAMED(transpose_bytes)(word_vec *matrix) {
    static const uint64_t low_corners[] = {0x00ff00ff00ff00ff, 0x0000ffff0000ffff,
                                           0x00000000ffffffff};
    UNROLLED for (int pass = 0; pass < 3; pass++)
        UNROLLED for (int i = 0; i < 8; i++) {
            const int distance = 1 << pass;
            if (i & distance) continue;
            const word_vec differing =
                ((matrix[i] >> 8 * distance) ^ matrix[i + distance]) & low_corners[pass];
            matrix[i + distance] ^= differing;
            matrix[i] ^= differing << 8 * distance;
        }
}

/* Adds one or two columns of a strip to their keys' totals. A run of rows with the same key adds up
 * in registers. `transposed` holds the strip's counts, as `add_by_key` lays them out. */
INLINE void NAMED(add_runs)(const int n_at_once, const word_vec *transposed,
                            const fb_keyed_row *rows, const double *terms, ptrdiff_t n_columns,
                            ptrdiff_t n, double *totals) {
    const double_vec zero = {0};
    for (ptrdiff_t i = 0; i < n;) {
        const int32_t key = rows[i].key;
        double_vec sums[2][FB_TILE / WIDTH];
        UNROLLED for (int c = 0; c < n_at_once; c++)
            UNROLLED for (int reg = 0; reg < FB_TILE / WIDTH; reg++) sums[c][reg] = zero;
        do {
            const size_t row = (uint32_t)rows[i].row % FB_KEYED_ROWS; /* within the strip */
            /* Find the row's group, its register in the group, and its word in the register. */
            const uint8_t *counts =
                (const uint8_t *)(transposed + row / (8 * WIDTH) * FB_TILE + row % 8);
            counts += row % (8 * WIDTH) / 8 * 8;
            UNROLLED for (int r = 0; r < FB_TILE; r += WIDTH) {
                const double_vec weights =
                    BYTES_TO_DOUBLES(counts + r / 8 * 8 * sizeof(word_vec) + r % 8);
                UNROLLED for (int c = 0; c < n_at_once; c++)
                    sums[c][r / WIDTH] += weights * terms[i * n_columns + c];
            }
        } while (++i < n && rows[i].key == key);
        UNROLLED for (int c = 0; c < n_at_once; c++)
            UNROLLED for (int reg = 0; reg < FB_TILE / WIDTH; reg++)
                NAMED(add_to)(totals + (key * n_columns + c) * FB_TILE + reg * WIDTH, sums[c][reg]);
    }
}

/* The counts of each strip are first transposed, so that one lookup of a row's key serves the whole
 * tile. Each group of 8 * WIDTH rows then takes FB_TILE registers. Word w of register j holds the
 * counts of row 8 w + j in replicates 0 to 7, and word w of register j + 8 holds the rest. */
TARGET static void NAMED(add_by_key)(const uint8_t *const *counts, const fb_keyed_row *rows,
                                     const double *terms, ptrdiff_t n_columns, ptrdiff_t n,
                                     double *totals) {
    word_vec transposed[FB_KEYED_ROWS * FB_TILE / sizeof(word_vec)];
    for (ptrdiff_t first = 0; first < n; first += FB_KEYED_ROWS) {
        const ptrdiff_t length = n - first < FB_KEYED_ROWS ? n - first : FB_KEYED_ROWS;
        for (ptrdiff_t i = 0; i < length; i += 8 * WIDTH) {
            word_vec *group = transposed + i / (8 * WIDTH) * FB_TILE;
            if (length - i >= 8 * WIDTH) {
                UNROLLED for (int r = 0; r < FB_TILE; r++)
                    group[r] = NAMED(load_words)(counts[r] + first + i);
            } else {
                memset(group, 0, FB_TILE * sizeof(word_vec));
                for (int r = 0; r < FB_TILE; r++)
                    memcpy(group + r, counts[r] + first + i, length - i);
            }
            NAMED(transpose_bytes)(group);
            NAMED(transpose_bytes)(group + 8);
        }
        for (ptrdiff_t c = 0; c < n_columns; c += 2) {
            const double *strip_terms = terms + first * n_columns + c;
            if (c + 1 < n_columns)
                NAMED(add_runs)(2, transposed, rows + first, strip_terms, n_columns, length,
                                totals + c * FB_TILE);
            else
                NAMED(add_runs)(1, transposed, rows + first, strip_terms, n_columns, length,
                                totals + c * FB_TILE);
        }
    }
}
