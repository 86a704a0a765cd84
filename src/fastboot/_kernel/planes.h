/* Counts times a column of whole numbers, which are held as signed bytes. For each x86 level. */

#define shorts NAMED(shorts)
typedef uint16_t shorts __attribute__((vector_size(8 * WIDTH)));

TARGET static fb_rounding NAMED(rounding)(const double *column, ptrdiff_t n, double limit,
                                          double scale) {
    const reals zero = {0};
    reals error = zero, total = zero, largest = zero, n_kept = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const reals v = NAMED(load_next)(column + i, n - i), size = GREATER(-v, v);
        const reals kept = CHOSEN(size < limit, size, zero), scaled = kept * scale;
        const reals whole = ROUNDED(scaled), gap = scaled - whole;
        error += GREATER(-gap, gap) + WHERE_ZERO(scaled, CHOSEN(kept > 0, zero + 1, zero));
        total += scaled, largest = GREATER(whole, largest);
        n_kept += CHOSEN(size < limit, zero + 1, zero);
    }
    fb_rounding found = {ADD_ACROSS(error), ADD_ACROSS(total), 0, n - (ptrdiff_t)ADD_ACROSS(n_kept)};
    UNROLLED for (int k = 0; k < WIDTH; k++)
        found.largest = largest[k] > found.largest ? largest[k] : found.largest;
    return found;
}

/* The nearest whole number, in two parts, since AVX2 cannot convert it at once. */
INLINE words NAMED(as_integers)(reals v) {
    const reals rounder = (reals){0} + 0x1.8p52; /* adding it leaves a whole number in the lowest bits */
    const reals upper = v * 0x1p-32 + rounder, lower = (v - (upper - rounder) * 0x1p32) + rounder;
    return ((words)upper << 32) + ((words)lower - (words)rounder);
}

TARGET static uint64_t NAMED(split_planes)(const double *step, double limit, double scale,
                                           ptrdiff_t n_planes, int8_t *planes) {
    const uint64_t halves = ONE_IN_EACH_BYTE << 7;
    const reals zero = {0};
    uint64_t kept = 0, wholes[FB_PLANE_STEP], across[8][8];
    UNROLLED for (int i = 0; i < FB_PLANE_STEP; i += WIDTH) {
        const reals v = NAMED(load_reals)(step + i), size = GREATER(-v, v);
        /* Adding 128 to every byte settles the carries between signed digits. */
        const words digits = (NAMED(as_integers)(CHOSEN(size < limit, v, zero) * scale) + halves) ^ halves;
        kept |= (uint64_t)BITS_BELOW(size, zero + limit) << i;
        memcpy(wholes + i, &digits, sizeof digits);
    }
    UNROLLED for (int i = 0; i < 8; i++)
        UNROLLED for (int k = 0; k < 8; k++) across[i][k] = wholes[8 * k + i];
    UNROLLED for (int k = 0; k < 8; k += WIDTH) {
        words lines[8];
        UNROLLED for (int i = 0; i < 8; i++) lines[i] = NAMED(load_words)(&across[i][k]);
        NAMED(transpose_bytes)(lines);
        UNROLLED for (int p = 0; p < 7; p++)
            if (p < n_planes) memcpy(planes + p * FB_PLANE_STEP + 8 * k, &lines[p], sizeof(words));
    }
    return ~kept;
}

/* A replicate's sum, for counts so large that 16 bits would overflow. */
static double NAMED(planes_slowly)(const uint8_t *counts, const int8_t *planes, ptrdiff_t n_planes,
                                   ptrdiff_t n) {
    double total = 0, scale = 1;
    for (ptrdiff_t p = 0; p < n_planes; p++, scale *= 256) {
        int32_t sum = 0;
        for (ptrdiff_t i = 0; i < n; i += FB_PLANE_STEP)
            for (int j = 0; j < FB_PLANE_STEP; j++)
                sum += counts[i + j] * planes[i * n_planes + p * FB_PLANE_STEP + j];
        total += sum * scale;
    }
    return total;
}

/* Leaves sums of 32 bits in `pairs`, one register for each two planes. Returns 0 on an overflow. */
INLINE int NAMED(planes_of)(const int n_planes, const uint8_t *counts, const int8_t *digits,
                            ptrdiff_t n, __m256i *pairs) {
    const shorts zero = {0};
    shorts sums[8] = {{0}};
    words drawn = {0};
    for (ptrdiff_t i = 0; i < n; i += FB_PLANE_STEP, digits += n_planes * FB_PLANE_STEP)
        UNROLLED for (int at = 0; at < FB_PLANE_STEP; at += 8 * WIDTH) {
            const words weights = NAMED(load_words)(counts + i + at);
            drawn = X86(adds_epu8, drawn, weights);
            IN_REGISTER(drawn);
            UNROLLED for (int p = 0; p < 7; p++) {
                if (p >= n_planes) continue;
                const words own = NAMED(load_words)(digits + p * FB_PLANE_STEP + at);
                sums[p] += (shorts)X86(maddubs_epi16, weights, own);
                IN_REGISTER(sums[p]);
            }
        }
    UNROLLED for (int k = 0; k < 4; k++)
        pairs[k] = FOLDED(X86(add_epi32, X86(madd_epi16, sums[2 * k], zero + 1),
                              X86(madd_epi16, sums[2 * k + 1], zero + 256)));
    /* Each 16-bit sum serves two bytes of `drawn`. While those stay below 128, it cannot overflow. */
    return !ANY_NEGATIVE(drawn);
}

INLINE double NAMED(add_pairs)(const __m256i *pairs) {
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(pairs[0], pairs[1]),
                                             _mm256_hadd_epi32(pairs[2], pairs[3]));
    const __m256d parts = _mm256_set_pd(0x1p48, 0x1p32, 0x1p16, 1) * _mm256_cvtepi32_pd(
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    return parts[0] + parts[1] + parts[2] + parts[3];
}

/* Each replicate of a tile fetches a share of the next stretch, which may be far from the cache. */
INLINE void NAMED(fetch_share)(const int n_planes, const int8_t *planes, ptrdiff_t replicate) {
    const ptrdiff_t share = n_planes * FB_PLANE_ROWS / FB_TILE;
    const uintptr_t first = (uintptr_t)planes + (FB_TILE + replicate) * share;
    UNROLLED_FULLY for (int at = 0; at < share; at += FB_STEP_BYTES)
        _mm_prefetch((const char *)(first + at), _MM_HINT_T1);
}

#define PLANES_OF(k)                                                             \
    for (ptrdiff_t r = 0; n_planes == k && r < n_replicates; r++) {              \
        if (is_far) NAMED(fetch_share)(k, planes, r);                            \
        fits[r] = NAMED(planes_of)(k, counts + r * stride, planes, n, pairs[r]); \
    }

TARGET static void NAMED(dot_planes)(const uint8_t *counts, ptrdiff_t stride, ptrdiff_t n_replicates,
                                     const int8_t *planes, ptrdiff_t n_planes, ptrdiff_t n,
                                     int is_far, double *out) {
    __m256i pairs[FB_TILE][4];
    int fits[FB_TILE] = {0};
    PLANES_OF(1) PLANES_OF(2) PLANES_OF(3) PLANES_OF(4) PLANES_OF(5) PLANES_OF(6) PLANES_OF(7)
    /* Together at the end, the replicates hide one another's long waits. */
    for (ptrdiff_t r = 0; r < n_replicates; r++)
        out[r] = RARELY(!fits[r]) ? NAMED(planes_slowly)(counts + r * stride, planes, n_planes, n)
                                  : NAMED(add_pairs)(pairs[r]);
}

#undef shorts
#undef PLANES_OF
