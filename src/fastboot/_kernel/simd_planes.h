/* Sums, under the counts, of a column of integers that is stored in byte planes. Only for x86.
 *
 * Each integer has up to seven signed digits in base 256, and a *plane* is the same digit of every
 * row (see fixed_point.pyx). It is fast because one instruction multiplies 32 or 64 counts by their
 * digits, and no count is turned into a double. simd.h says what each primitive does.
 */

#define short_vec NAMED(short_vec)
typedef uint16_t short_vec __attribute__((vector_size(8 * WIDTH)));

TARGET static fb_rounding NAMED(measure_rounding)(const double *column, ptrdiff_t n, double limit,
                                                  double scale) {
    const double_vec zero = {0};
    double_vec error = zero, total = zero, largest = zero, n_kept = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const double_vec v = NAMED(load_padded)(column + i, n - i), magnitude = MAXIMUM(-v, v);
        const double_vec kept = SELECT(magnitude < limit, magnitude, zero), scaled = kept * scale;
        const double_vec rounded = ROUNDED(scaled), difference = scaled - rounded;
        /* A value that scaling makes underflow to 0 counts as an error of 1. */
        error += MAXIMUM(-difference, difference) +
                 WHERE_ZERO(scaled, SELECT(kept > 0, zero + 1, zero));
        total += scaled;
        largest = MAXIMUM(rounded, largest);
        n_kept += SELECT(magnitude < limit, zero + 1, zero);
    }
    fb_rounding result = {ADD_ACROSS(error), ADD_ACROSS(total), 0,
                          n - (ptrdiff_t)ADD_ACROSS(n_kept)};
    UNROLLED for (int k = 0; k < WIDTH; k++)
        result.largest = largest[k] > result.largest ? largest[k] : result.largest;
    return result;
}

/* Rounds doubles to the nearest 64-bit integers. AVX2 has no instruction for that, so it rounds the
 * multiple of 2^32 and the remainder separately. */
INLINE word_vec NAMED(round_to_integers)(double_vec v) {
    const double_vec rounder = (double_vec){0} + ROUNDING_CONSTANT;
    const double_vec upper = v * 0x1p-32 + rounder;
    const double_vec lower = (v - (upper - rounder) * 0x1p32) + rounder;
    return ((word_vec)upper << 32) + ((word_vec)lower - (word_vec)rounder);
}

TARGET static uint64_t NAMED(split_planes)(const double *values, double limit, double scale,
                                           ptrdiff_t n_planes, int8_t *planes) {
    const uint64_t top_bits = ONE_IN_EACH_BYTE << 7; /* 128 in each byte */
    const double_vec zero = {0};
    uint64_t kept_mask = 0, row_digits[FB_PLANE_STEP], regrouped[8][8];
    UNROLLED for (int i = 0; i < FB_PLANE_STEP; i += WIDTH) {
        const double_vec v = NAMED(load_doubles)(values + i), magnitude = MAXIMUM(-v, v);
        const word_vec integers =
            NAMED(round_to_integers)(SELECT(magnitude < limit, v, zero) * scale);
        /* Adding 128 to every byte settles the carries between signed digits. Flipping each top
         * bit then takes the 128 off again, without a carry. */
        const word_vec digits = (integers + top_bits) ^ top_bits;
        kept_mask |= (uint64_t)MASK_LESS_THAN(magnitude, zero + limit) << i;
        memcpy(row_digits + i, &digits, sizeof digits);
    }
    /* Transpose from a word for each row to a run of bytes for each plane. */
    UNROLLED for (int i = 0; i < 8; i++)
        UNROLLED for (int k = 0; k < 8; k++) regrouped[i][k] = row_digits[8 * k + i];
    UNROLLED for (int k = 0; k < 8; k += WIDTH) {
        word_vec matrix[8];
        UNROLLED for (int i = 0; i < 8; i++) matrix[i] = NAMED(load_words)(&regrouped[i][k]);
        NAMED(transpose_bytes)(matrix);
        UNROLLED for (int plane = 0; plane < FB_MAX_PLANES; plane++)
            if (plane < n_planes)
                memcpy(planes + plane * FB_PLANE_STEP + 8 * k, &matrix[plane], sizeof(word_vec));
    }
    return ~kept_mask;
}

/* Returns one replicate's sum by plain loops, for counts so large that 16 bits could overflow. */
static double NAMED(sum_planes_slowly)(const uint8_t *counts, const int8_t *planes,
                                       ptrdiff_t n_planes, ptrdiff_t n) {
    double total = 0, place_value = 1;
    for (ptrdiff_t plane = 0; plane < n_planes; plane++, place_value *= 256) {
        int32_t sum = 0;
        for (ptrdiff_t i = 0; i < n; i += FB_PLANE_STEP)
            for (int j = 0; j < FB_PLANE_STEP; j++)
                sum += counts[i + j] * planes[i * n_planes + plane * FB_PLANE_STEP + j];
        total += sum * place_value;
    }
    return total;
}

/* Sums each plane under one replicate's counts, in 16 bits. It leaves partial sums of 32 bits in
 * `pair_sums`, with one register for each two planes. Returns 0 if a sum may have overflowed. */
INLINE int NAMED(sum_planes)(const int n_planes, const uint8_t *counts, const int8_t *planes,
                             ptrdiff_t n, __m256i *pair_sums) {
    const short_vec zero = {0};
    short_vec sums[8] = {{0}};
    word_vec count_totals = {0}; /* in bytes, which stop at 255 */
    for (ptrdiff_t i = 0; i < n; i += FB_PLANE_STEP, planes += n_planes * FB_PLANE_STEP)
        UNROLLED for (int offset = 0; offset < FB_PLANE_STEP; offset += 8 * WIDTH) {
            const word_vec weights = NAMED(load_words)(counts + i + offset);
            count_totals = X86(adds_epu8, count_totals, weights);
            KEEP_IN_REGISTER(count_totals);
            UNROLLED for (int plane = 0; plane < FB_MAX_PLANES; plane++) {
                if (plane >= n_planes) continue;
                const word_vec digits = NAMED(load_words)(planes + plane * FB_PLANE_STEP + offset);
                /* This multiplies unsigned bytes by signed ones, and adds neighbouring products. */
                sums[plane] += (short_vec)X86(maddubs_epi16, weights, digits);
                KEEP_IN_REGISTER(sums[plane]);
            }
        }
    /* Widen to 32 bits, as one plane plus 256 times the next. */
    UNROLLED for (int k = 0; k < 4; k++)
        pair_sums[k] = FOLD_TO_256_BITS(X86(add_epi32, X86(madd_epi16, sums[2 * k], zero + 1),
                                            X86(madd_epi16, sums[2 * k + 1], zero + 256)));
    /* Each 16-bit sum serves two bytes of `count_totals`. While those stay below 128, it cannot
     * overflow. */
    return !ANY_HIGH_BIT(count_totals);
}

/* Returns the total of the partial sums from `sum_planes`, each times its place value. */
INLINE double NAMED(combine_pair_sums)(const __m256i *pair_sums) {
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(pair_sums[0], pair_sums[1]),
                                             _mm256_hadd_epi32(pair_sums[2], pair_sums[3]));
    const __m256d terms = _mm256_set_pd(0x1p48, 0x1p32, 0x1p16, 1) * _mm256_cvtepi32_pd(
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    return terms[0] + terms[1] + terms[2] + terms[3];
}

/* Prefetches one replicate's portion of the next strip, so that a whole tile fetches all of it. */
INLINE void NAMED(prefetch_next_strip)(const int n_planes, const int8_t *planes,
                                       ptrdiff_t replicate) {
    const ptrdiff_t portion_bytes = n_planes * FB_PLANE_ROWS / FB_TILE;
    const uintptr_t first = (uintptr_t)planes + (FB_TILE + replicate) * portion_bytes;
    UNROLLED_FULLY for (int offset = 0; offset < portion_bytes; offset += FB_VECTOR_BYTES)
        _mm_prefetch((const char *)(first + offset), _MM_HINT_T1);
}

/* Sums every replicate if there are k planes. As k is a constant, the loop over planes unrolls. */
#define SUM_IF_N_PLANES_IS(k)                                                             \
    for (ptrdiff_t r = 0; n_planes == k && r < n_replicates; r++) {                       \
        if (prefetch) NAMED(prefetch_next_strip)(k, planes, r);                           \
        is_valid[r] = NAMED(sum_planes)(k, counts + r * stride, planes, n, pair_sums[r]); \
    }

TARGET static void NAMED(dot_planes)(const uint8_t *counts, ptrdiff_t stride,
                                     ptrdiff_t n_replicates, const int8_t *planes,
                                     ptrdiff_t n_planes, ptrdiff_t n, int prefetch, double *out) {
    __m256i pair_sums[FB_TILE][4];
    int is_valid[FB_TILE] = {0};
    SUM_IF_N_PLANES_IS(1)
    SUM_IF_N_PLANES_IS(2)
    SUM_IF_N_PLANES_IS(3)
    SUM_IF_N_PLANES_IS(4)
    SUM_IF_N_PLANES_IS(5)
    SUM_IF_N_PLANES_IS(6)
    SUM_IF_N_PLANES_IS(7)
    /* Combining is a chain of slow instructions. Done together, the replicates' chains overlap. */
    for (ptrdiff_t r = 0; r < n_replicates; r++)
        out[r] = RARELY(!is_valid[r])
                     ? NAMED(sum_planes_slowly)(counts + r * stride, planes, n_planes, n)
                     : NAMED(combine_pair_sums)(pair_sums[r]);
}

#undef short_vec
#undef SUM_IF_N_PLANES_IS
