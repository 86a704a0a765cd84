/* Counts times a column of whole numbers, which are held as signed bytes, in AVX2. */

#define PLANES_INLINE __attribute__((target("avx2"), always_inline)) static inline

/* The same sum, for counts so large that 16 bits would overflow. */
static double fb_planes_slowly(const uint8_t *counts, const int8_t *planes, ptrdiff_t n_planes,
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

PLANES_INLINE double fb_planes_of(const int n_planes, const uint8_t *counts, const int8_t *planes,
                                  ptrdiff_t n) {
    __m256i sums[8] = {{0}}, pairs[4], drawn = {0};
    const int8_t *digits = planes;
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < n; i += FB_PLANE_STEP) {
        const __m256i weights = _mm256_loadu_si256((const __m256i *)(counts + i));
        drawn = _mm256_adds_epu8(drawn, weights);
        _Pragma("GCC unroll 8") for (int p = 0; p < n_planes; p++, digits += FB_PLANE_STEP) {
            const __m256i own = _mm256_loadu_si256((const __m256i *)digits);
            sums[p] = _mm256_add_epi16(sums[p], _mm256_maddubs_epi16(weights, own));
        }
    }
    /* Each 16-bit sum serves two bytes of `drawn`. While those stay below 128, it cannot overflow. */
    if (__builtin_expect(_mm256_movemask_epi8(drawn), 0))
        return fb_planes_slowly(counts, planes, n_planes, n);
    _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++)
        pairs[k] = _mm256_add_epi32(_mm256_madd_epi16(sums[2 * k], _mm256_set1_epi16(1)),
                                    _mm256_madd_epi16(sums[2 * k + 1], _mm256_set1_epi16(256)));
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(pairs[0], pairs[1]),
                                             _mm256_hadd_epi32(pairs[2], pairs[3]));
    const __m256d parts = _mm256_set_pd(0x1p48, 0x1p32, 0x1p16, 1) * _mm256_cvtepi32_pd(
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    return parts[0] + parts[1] + parts[2] + parts[3];
}

__attribute__((target("avx2"))) static double fb_dot_planes(const uint8_t *counts,
                                                            const int8_t *planes,
                                                            ptrdiff_t n_planes, ptrdiff_t n) {
    switch (n_planes) {
    case 1: return fb_planes_of(1, counts, planes, n);
    case 2: return fb_planes_of(2, counts, planes, n);
    case 3: return fb_planes_of(3, counts, planes, n);
    case 4: return fb_planes_of(4, counts, planes, n);
    case 5: return fb_planes_of(5, counts, planes, n);
    case 6: return fb_planes_of(6, counts, planes, n);
    default: return fb_planes_of(7, counts, planes, n);
    }
}
