/* Products and factors of matrices, for least squares.
 *
 * They are fast because a block of the result stays in registers while the data passes. Each entry
 * is added up in the same order whatever its neighbours are, which BLAS does not promise. simd.h
 * says what each primitive does.
 */

#define BLOCK_HEIGHT (WIDTH == 8 ? 8 : 4) /* lines of the result that the registers hold */
#define BLOCK_REGISTERS 3                 /* the most registers in each of those lines */

INLINE void NAMED(store_doubles)(double *address, double_vec v) { memcpy(address, &v, sizeof v); }

/* Adds to one block of `out` the outer products of n pairs of vectors. Pair t is at position t, or
 * if `is_listed` at position rows[t] and with the weight weights[t]. */
INLINE void NAMED(add_outer_products)(const int is_listed, const int n_registers, ptrdiff_t height,
                                      const double *left, ptrdiff_t left_step,
                                      ptrdiff_t left_stride, const double *right,
                                      ptrdiff_t right_stride, const int32_t *rows,
                                      const double *weights, ptrdiff_t n, double *out,
                                      ptrdiff_t out_stride) {
    double_vec sums[BLOCK_HEIGHT][BLOCK_REGISTERS];
    ptrdiff_t offsets[BLOCK_HEIGHT];
    UNROLLED_FULLY for (int a = 0; a < BLOCK_HEIGHT; a++) {
        const ptrdiff_t line = a < height ? a : 0; /* the first stands in for any that lack */
        offsets[a] = line * left_step;
        UNROLLED_FULLY for (int b = 0; b < n_registers; b++)
            sums[a][b] = NAMED(load_doubles)(out + line * out_stride + b * WIDTH);
    }
    for (ptrdiff_t t = 0; t < n; t++) {
        const ptrdiff_t row = is_listed ? rows[t] : t;
        double_vec values[BLOCK_REGISTERS];
        UNROLLED_FULLY for (int b = 0; b < n_registers; b++) {
            values[b] = NAMED(load_doubles)(right + row * right_stride + b * WIDTH);
            if (is_listed) values[b] *= weights[t];
        }
        UNROLLED_FULLY for (int a = 0; a < BLOCK_HEIGHT; a++) {
            const double factor = left[row * left_stride + offsets[a]];
            UNROLLED_FULLY for (int b = 0; b < n_registers; b++) sums[a][b] += factor * values[b];
        }
    }
    UNROLLED_FULLY for (int a = 0; a < BLOCK_HEIGHT; a++)
        if (a < height)
            UNROLLED_FULLY for (int b = 0; b < n_registers; b++)
                NAMED(store_doubles)(out + a * out_stride + b * WIDTH, sums[a][b]);
}

/* The same for a whole band of `out`, which it cuts into blocks. */
INLINE void NAMED(add_to_band)(const int is_listed, ptrdiff_t height, ptrdiff_t width,
                               const double *left, ptrdiff_t left_step, ptrdiff_t left_stride,
                               const double *right, ptrdiff_t right_stride, const int32_t *rows,
                               const double *weights, ptrdiff_t n, double *out,
                               ptrdiff_t out_stride) {
#define ADD_BLOCK(n_registers)                                                                   \
    (NAMED(add_outer_products)(is_listed, n_registers, height, left, left_step, left_stride,     \
                               right + b, right_stride, rows, weights, n, out + b, out_stride), \
     b += n_registers * WIDTH)
    for (ptrdiff_t b = 0; b < width;) {
        const ptrdiff_t n_left = (width - b) / WIDTH;
        if (n_left == 1) ADD_BLOCK(1);
        else if (n_left == 2 || n_left == 4) ADD_BLOCK(2); /* a block of one is the slowest */
        else ADD_BLOCK(3);
    }
#undef ADD_BLOCK
}

TARGET static void NAMED(add_matrix_product)(const double *left, ptrdiff_t left_stride,
                                             const double *right, ptrdiff_t right_stride,
                                             ptrdiff_t height, ptrdiff_t n, ptrdiff_t width,
                                             double *out, ptrdiff_t out_stride) {
    for (ptrdiff_t a = 0; a < height; a += BLOCK_HEIGHT)
        NAMED(add_to_band)(0, height - a, width, left + a * left_stride, left_stride, 1, right,
                           right_stride, NULL, NULL, n, out + a * out_stride, out_stride);
}

TARGET static void NAMED(add_cross_products)(const double *left, ptrdiff_t left_width,
                                             const double *right, ptrdiff_t right_width,
                                             int only_lower, const int32_t *rows,
                                             const double *weights, ptrdiff_t n, double *out) {
    for (ptrdiff_t a = 0; a < left_width; a += BLOCK_HEIGHT)
        NAMED(add_to_band)(1, BLOCK_HEIGHT, only_lower ? a + BLOCK_HEIGHT : right_width, left + a,
                           1, left_width, right, right_width, rows, weights, n,
                           out + a * right_width, right_width);
}

TARGET static void NAMED(add_products_of_halves)(const double *values, ptrdiff_t half,
                                                 const int32_t *rows, const double *weights,
                                                 ptrdiff_t n, double *out) {
    for (ptrdiff_t j = 0; j < half; j += WIDTH) {
        double_vec firsts = {0}, mixed = {0}, seconds = {0};
        for (ptrdiff_t t = 0; t < n; t++) {
            const double_vec first = NAMED(load_doubles)(values + 2 * half * rows[t] + j);
            const double_vec second = NAMED(load_doubles)(values + 2 * half * rows[t] + half + j);
            firsts += weights[t] * first * first;
            mixed += weights[t] * first * second;
            seconds += weights[t] * second * second;
        }
        NAMED(add_to)(out + j, firsts);
        NAMED(add_to)(out + half + j, mixed);
        NAMED(add_to)(out + 2 * half + j, seconds);
    }
}

INLINE void NAMED(add_rows_of_width)(const double *values, const ptrdiff_t width,
                                     const int32_t *sources, const int32_t *targets,
                                     const double *weights, ptrdiff_t n, double *out) {
    enum { AHEAD = 16 }; /* the processor cannot foresee the rows, so they are fetched early */
    for (ptrdiff_t t = 0; t < n; t++) {
        const double *source = values + sources[t] * width;
        const double *later = values + sources[t + AHEAD < n ? t + AHEAD : t] * width;
        double *target = out + targets[t] * width;
        const double weight = weights[t];
        for (ptrdiff_t j = 0; j < width; j += FB_VECTOR_DOUBLES) {
            if (width > 2 * FB_VECTOR_DOUBLES) fb_prefetch(later + j);
            UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
                NAMED(add_to)(target + j + reg * WIDTH,
                              weight * NAMED(load_doubles)(source + j + reg * WIDTH));
        }
    }
}

TARGET static void NAMED(add_rows)(const double *values, ptrdiff_t width, const int32_t *sources,
                                   const int32_t *targets, const double *weights, ptrdiff_t n,
                                   double *out) {
    if (width == FB_VECTOR_DOUBLES) /* the usual widths get loops of their own */
        NAMED(add_rows_of_width)(values, FB_VECTOR_DOUBLES, sources, targets, weights, n, out);
    else if (width == 2 * FB_VECTOR_DOUBLES)
        NAMED(add_rows_of_width)(values, 2 * FB_VECTOR_DOUBLES, sources, targets, weights, n, out);
    else
        NAMED(add_rows_of_width)(values, width, sources, targets, weights, n, out);
}

INLINE double NAMED(dot_in_strip)(const double *x, const double *y) {
    double_vec even = {0}, odd = {0};
    UNROLLED for (int i = 0; i < FB_REFLECTED_ROWS; i += 2 * WIDTH) {
        even += NAMED(load_doubles)(x + i) * NAMED(load_doubles)(y + i);
        odd += NAMED(load_doubles)(x + i + WIDTH) * NAMED(load_doubles)(y + i + WIDTH);
    }
    even += odd;
    return ADD_ACROSS(even);
}

/* Reflection j takes column j of the strip into the diagonal of the triangle. Its vector is that
 * column, with `head` in the place of the diagonal (Golub and Van Loan, section 5.1). */
TARGET static void NAMED(reflect_into_triangle)(double *strip, ptrdiff_t k, double *triangle) {
    const double least_squares = 1e-280; /* smaller sums have lost digits to underflow */
    for (ptrdiff_t j = 0; j < k; j++) {
        double column[FB_REFLECTED_ROWS], *line = triangle + j * k;
        memcpy(column, strip + j * FB_REFLECTED_ROWS, sizeof column);
        const double squares = NAMED(dot_in_strip)(column, column);
        if (squares < least_squares) continue;
        const double norm = copysign(sqrt(line[j] * line[j] + squares), line[j]);
        const double head = line[j] + norm, scale = -1 / (norm * head);
        line[j] = -norm;
        for (ptrdiff_t c = j + 1; c < k; c++) {
            double *other = strip + c * FB_REFLECTED_ROWS;
            const double step = scale * (head * line[c] + NAMED(dot_in_strip)(column, other));
            line[c] += step * head;
            UNROLLED for (int i = 0; i < FB_REFLECTED_ROWS; i += WIDTH)
                NAMED(add_to)(other + i, step * NAMED(load_doubles)(column + i));
        }
    }
}

/* One register of entry (i, j), in a packed triangle of FB_VECTOR_DOUBLES systems. */
#define ENTRY(i, j) (systems + ((i) * ((i) + 1) / 2 + (j)) * FB_VECTOR_DOUBLES)

/* Takes the first j columns of the factor out of the 4 by 4 block at (i, j). */
INLINE void NAMED(update_block)(double *systems, ptrdiff_t k, ptrdiff_t i, ptrdiff_t j) {
    const double_vec zero = {0};
    const double *left[4], *right[4];
    double_vec sums[4][4];
    UNROLLED for (int a = 0; a < 4; a++) {
        left[a] = ENTRY(i + a <= k ? i + a : k, 0);
        right[a] = ENTRY(j + a <= k ? j + a : k, 0);
        UNROLLED for (int b = 0; b < 4; b++) sums[a][b] = zero;
    }
    for (ptrdiff_t t = 0; t < j * FB_VECTOR_DOUBLES; t += FB_VECTOR_DOUBLES)
        UNROLLED for (int a = 0; a < 4; a++)
            UNROLLED for (int b = 0; b < 4; b++)
                sums[a][b] -= NAMED(load_doubles)(left[a] + t) * NAMED(load_doubles)(right[b] + t);
    UNROLLED for (int a = 0; a < 4; a++)
        UNROLLED for (int b = 0; b < 4; b++)
            if (i + a <= k && j + b < k && j + b <= i + a)
                NAMED(add_to)(ENTRY(i + a, j + b), sums[a][b]);
}

/* Cholesky's method, four columns at a time. The diagonal of the factor is stored inverted. */
TARGET static void NAMED(solve_systems)(double *all_systems, ptrdiff_t k, double least_pivot,
                                        ptrdiff_t n_optional, double null_pivot) {
    for (int reg = 0; reg < N_REGISTERS; reg++) {
        double *systems = all_systems + reg * WIDTH;
        for (ptrdiff_t j = 0; j < k; j++) {
            const ptrdiff_t first = j - j % 4;
            if (j == first && j > 0)
                for (ptrdiff_t i = j; i <= k; i += 4) NAMED(update_block)(systems, k, i, j);
            double *diagonal = ENTRY(j, j);
            for (ptrdiff_t i = j; i <= k; i++) {
                double_vec v = NAMED(load_doubles)(ENTRY(i, j));
                for (ptrdiff_t t = first; t < j; t++)
                    v -= NAMED(load_doubles)(ENTRY(i, t)) * NAMED(load_doubles)(ENTRY(j, t));
                NAMED(store_doubles)(ENTRY(i, j), i == j ? v : v * NAMED(load_doubles)(diagonal));
                if (i > j) continue;
                for (int lane = 0; lane < WIDTH; lane++) {
                    const double pivot = diagonal[lane];
                    const double failed = j < n_optional && fabs(pivot) < null_pivot ? 0 : NAN;
                    diagonal[lane] = pivot > least_pivot ? 1 / sqrt(pivot) : failed;
                }
            }
        }
        for (ptrdiff_t j = k - 1; j >= 0; j--) { /* back substitution */
            const double_vec x =
                NAMED(load_doubles)(ENTRY(k, j)) * NAMED(load_doubles)(ENTRY(j, j));
            NAMED(store_doubles)(ENTRY(k, j), x);
            for (ptrdiff_t t = 0; t < j; t++)
                NAMED(add_to)(ENTRY(k, t), -x * NAMED(load_doubles)(ENTRY(j, t)));
        }
    }
}

TARGET static void NAMED(add_by_pattern)(const double *rows, ptrdiff_t group_size,
                                         const double *values, ptrdiff_t n_values,
                                         const uint8_t *patterns, ptrdiff_t n_replicates,
                                         double *tables, double *out) {
    enum { N_VECTORS = FB_PATTERN_COLUMNS / WIDTH, AT_ONCE = N_VECTORS < 8 ? N_VECTORS : 8 };
    /* Each further row of a group multiplies the length of its table by the number of values. */
    ptrdiff_t length = 1;
    double *table = tables;
    for (int group = 0; group < FB_PATTERN_GROUPS; group++, table += length * FB_PATTERN_COLUMNS) {
        memset(table, 0, FB_PATTERN_COLUMNS * sizeof(double));
        length = 1;
        for (ptrdiff_t i = 0; i < group_size; i++, rows += FB_PATTERN_COLUMNS, length *= n_values)
            for (ptrdiff_t v = n_values - 1; v >= 0; v--)
                for (ptrdiff_t entry = 0; entry < length; entry++)
                    UNROLLED for (int j = 0; j < FB_PATTERN_COLUMNS; j += WIDTH)
                        NAMED(store_doubles)(
                            table + (v * length + entry) * FB_PATTERN_COLUMNS + j,
                            NAMED(load_doubles)(table + entry * FB_PATTERN_COLUMNS + j) +
                                values[v] * NAMED(load_doubles)(rows + j));
    }
    for (ptrdiff_t r = 0; r < n_replicates; r++) {
        if (r * FB_VECTOR_DOUBLES < FB_PATTERN_GROUPS * group_size * FB_PATTERN_COLUMNS)
            fb_prefetch((const void *)((uintptr_t)rows + r * FB_VECTOR_BYTES)); /* the next rows */
        for (int first = 0; first < FB_PATTERN_COLUMNS; first += AT_ONCE * WIDTH) {
            double *totals = out + r * FB_PATTERN_COLUMNS + first;
            double_vec sums[AT_ONCE];
            UNROLLED for (int j = 0; j < AT_ONCE; j++)
                sums[j] = NAMED(load_doubles)(totals + j * WIDTH);
            UNROLLED for (int group = 0; group < FB_PATTERN_GROUPS; group++) {
                const double *entry =
                    tables + patterns[r * FB_PATTERN_GROUPS + group] * FB_PATTERN_COLUMNS + first;
                UNROLLED for (int j = 0; j < AT_ONCE; j++)
                    sums[j] += NAMED(load_doubles)(entry + j * WIDTH);
            }
            UNROLLED for (int j = 0; j < AT_ONCE; j++)
                NAMED(store_doubles)(totals + j * WIDTH, sums[j]);
        }
    }
}

#undef BLOCK_HEIGHT
#undef BLOCK_REGISTERS
#undef ENTRY
