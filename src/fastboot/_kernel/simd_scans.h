/* Single passes over a line of doubles, which skip the values that are not finite. */

#if WIDTH > 1
#define CHOSEN(test, a, b) ((reals)(((words)(a) & (words)(test)) | ((words)(b) & ~(words)(test))))
#else
#define CHOSEN(test, a, b) ((test) ? (a) : (b))
#endif

#ifdef X86
#define LESSER(a, b) ((reals)X86_REALS(min_pd, a, b))
#define GREATER(a, b) ((reals)X86_REALS(max_pd, a, b))
#else /* as on x86, they give `b` if `a` is NaN */
#define LESSER(a, b) CHOSEN((a) < (b), a, b)
#define GREATER(a, b) CHOSEN((a) > (b), a, b)
#endif

/* The next values of the n that are left, padded with NaN. */
INLINE reals NAMED(load_next)(const double *values, ptrdiff_t n) {
    double own[WIDTH];
    if (!RARELY(n < WIDTH)) return NAMED(load_reals)(values);
    UNROLLED for (int k = 0; k < WIDTH; k++) own[k] = k < n ? values[k] : NAN;
    return NAMED(load_reals)(own);
}

TARGET static fb_extent NAMED(extent)(const double *values, ptrdiff_t n) {
    const reals zero = {0};
    reals low = zero + INFINITY, high = zero - INFINITY, count = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const reals v = NAMED(load_next)(values + i, n - i), doubt = v - v; /* NaN unless it is finite */
        low = LESSER(v + doubt, low), high = GREATER(v + doubt, high);
        count += WHERE_ZERO(doubt, zero + 1);
    }
    double lows[WIDTH], highs[WIDTH];
    memcpy(lows, &low, sizeof low), memcpy(highs, &high, sizeof high);
    fb_extent found = {INFINITY, -INFINITY, (ptrdiff_t)ADD_ACROSS(count)};
    UNROLLED for (int k = 0; k < WIDTH; k++) {
        found.low = lows[k] < found.low ? lows[k] : found.low;
        found.high = highs[k] > found.high ? highs[k] : found.high;
    }
    return found;
}

TARGET static fb_moments NAMED(moments)(const double *values, const double *weights, ptrdiff_t n,
                                        double origin, double scale, double shift) {
    const reals zero = {0};
    reals count = zero, magnitude = zero, total = zero, squares = zero, cubes = zero, fourths = zero;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) {
        const reals v = NAMED(load_next)(values + i, n - i), doubt = v - v;
        const reals weight = WHERE_ZERO(doubt, weights ? NAMED(load_next)(weights + i, n - i) : zero + 1);
        const reals gap = WHERE_ZERO(doubt, (v - origin) * scale - shift);
        const reals first = weight * gap, second = first * gap, third = second * gap;
        count += weight, magnitude += WHERE_ZERO(doubt, GREATER(-v, v));
        total += first, squares += second, cubes += third, fourths += third * gap;
    }
    const fb_moments found = {ADD_ACROSS(count),   ADD_ACROSS(magnitude), ADD_ACROSS(total),
                              ADD_ACROSS(squares), ADD_ACROSS(cubes),     ADD_ACROSS(fourths)};
    return found;
}
