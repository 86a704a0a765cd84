/* Plain loops along lines of doubles, which the compiler vectorises for each level. */

#define EACH(formula)                     \
    UNROLLED for (ptrdiff_t i = 0; i < n; i++) { \
        const double a = x[i], b = y[i];  \
        (void)b, out[i] = (formula);      \
    }                                     \
    return 1

TARGET static int NAMED(operate)(int operation, const double *x, const double *y,
                                 double *__restrict out, ptrdiff_t n) {
    int64_t n_false = 0;
    switch (operation) {
    case FB_ADD: EACH(a + b);
    case FB_SUBTRACT: EACH(a - b);
    case FB_MULTIPLY: EACH(a * b);
    case FB_DIVIDE: EACH(a / b);
    case FB_SQRT: EACH(sqrt(a));
    case FB_MINIMUM: EACH((a <= b) | (a != a) ? a : b);
    case FB_MAXIMUM: EACH((a >= b) | (a != a) ? a : b);
    case FB_AT_LEAST: EACH(a >= b ? 1.0 : 0.0);
    case FB_FILL:
        UNROLLED for (ptrdiff_t i = 0; i < n; i++) out[i] = *x;
        return 1;
    default:
        UNROLLED for (ptrdiff_t i = 0; i < n; i++) n_false += x[i] == 0;
        return n_false == 0;
    }
}

TARGET static void NAMED(count_outside)(const double *values, ptrdiff_t n, double low, double high,
                                        int64_t *counts) {
    int64_t below = 0, above = 0, undefined = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        below += values[i] < low, above += values[i] > high, undefined += values[i] != values[i];
    counts[0] = below, counts[1] = above, counts[2] = undefined;
}

TARGET static int64_t NAMED(raise_maxima)(const double *values, ptrdiff_t n, double centre,
                                          double slope, double mirror, double threshold,
                                          double *__restrict maxima) {
    int64_t count = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        double score = (values[i] - centre) * slope, mirrored = mirror * score;
        score = mirrored > score ? mirrored : score;
        score = score < INFINITY ? score : INFINITY;
        maxima[i] = score = score > maxima[i] ? score : maxima[i];
        count += score >= threshold;
    }
    return count;
}

#undef EACH
