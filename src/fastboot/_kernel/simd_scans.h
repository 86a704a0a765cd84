/* The range and the moments of an array of doubles, skipping the values that are not finite.
 *
 * Each takes a single pass, and skips a value by masking it rather than by a branch. The test is
 * v - v, which is 0 for a finite value and NaN for any other. simd.h says what each primitive does.
 */

/* SELECT(test, a, b) is a where the test holds, and b elsewhere. */
#if WIDTH > 1
#define SELECT(test, a, b) \
    ((double_vec)(((word_vec)(a) & (word_vec)(test)) | ((word_vec)(b) & ~(word_vec)(test))))
#else
#define SELECT(test, a, b) ((test) ? (a) : (b))
#endif

/* At every level, these give `b` if `a` is NaN, as the x86 instructions do. */
#ifdef X86
#define MINIMUM(a, b) ((double_vec)X86_DOUBLES(min_pd, a, b))
#define MAXIMUM(a, b) ((double_vec)X86_DOUBLES(max_pd, a, b))
#else
#define MINIMUM(a, b) SELECT((a) < (b), a, b)
#define MAXIMUM(a, b) SELECT((a) > (b), a, b)
#endif

/* Loads a register of values, and pads it with NaN if fewer than that are left. */
INLINE double_vec NAMED(load_padded)(const double *values, ptrdiff_t n_left) {
    double padded[WIDTH];
    if (!RARELY(n_left < WIDTH)) return NAMED(load_doubles)(values);
    UNROLLED for (int k = 0; k < WIDTH; k++) padded[k] = k < n_left ? values[k] : NAN;
    return NAMED(load_doubles)(padded);
}

TARGET static fb_extent NAMED(extent)(const double *values, ptrdiff_t n) {
    const double_vec zero = {0};
    double_vec low = zero + INFINITY, high = zero - INFINITY, count = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const double_vec v = NAMED(load_padded)(values + i, n - i), zero_if_finite = v - v;
        /* The addition turns an infinity into NaN, which MINIMUM and MAXIMUM pass over. */
        low = MINIMUM(v + zero_if_finite, low);
        high = MAXIMUM(v + zero_if_finite, high);
        count += WHERE_ZERO(zero_if_finite, zero + 1);
    }
    double lows[WIDTH], highs[WIDTH];
    memcpy(lows, &low, sizeof low);
    memcpy(highs, &high, sizeof high);
    fb_extent result = {INFINITY, -INFINITY, (ptrdiff_t)ADD_ACROSS(count)};
    UNROLLED for (int k = 0; k < WIDTH; k++) {
        result.low = lows[k] < result.low ? lows[k] : result.low;
        result.high = highs[k] > result.high ? highs[k] : result.high;
    }
    return result;
}

TARGET static fb_moments NAMED(moments)(const double *values, const double *weights, ptrdiff_t n,
                                        double origin, double scale, double shift) {
    const double_vec zero = {0};
    double_vec count = zero, magnitude = zero;
    double_vec total = zero, squares = zero, cubes = zero, fourths = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const double_vec v = NAMED(load_padded)(values + i, n - i), zero_if_finite = v - v;
        const double_vec weight =
            WHERE_ZERO(zero_if_finite, weights ? NAMED(load_padded)(weights + i, n - i) : zero + 1);
        const double_vec z = WHERE_ZERO(zero_if_finite, (v - origin) * scale - shift);
        const double_vec first_power = weight * z;
        const double_vec second_power = first_power * z;
        const double_vec third_power = second_power * z;
        count += weight;
        magnitude += WHERE_ZERO(zero_if_finite, MAXIMUM(-v, v));
        total += first_power;
        squares += second_power;
        cubes += third_power;
        fourths += third_power * z;
    }
    const fb_moments result = {ADD_ACROSS(count),   ADD_ACROSS(magnitude), ADD_ACROSS(total),
                               ADD_ACROSS(squares), ADD_ACROSS(cubes),     ADD_ACROSS(fourths)};
    return result;
}
