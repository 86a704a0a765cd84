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
    case FB_MINIMUM: EACH(((a <= b) | (a != a)) ? a : b);
    case FB_MAXIMUM: EACH(((a >= b) | (a != a)) ? a : b);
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

/* 2^k e^r with |r| <= ln(2) / 2, by a series. libm's would keep a loop from being vectorised. */
INLINE double NAMED(exponential)(double x) {
    static const double terms[] = {1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880,
                                   1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6,
                                   0.5, 1, 1};
    const double rounder = 0x1.8p52; /* adding it leaves a whole number in the lowest bits */
    x = x < -700 ? -700 : x > 600 ? 600 : x;
    double k = x * 1.4426950408889634 + rounder, sum = 1. / 6227020800, scale;
    uint64_t bits;
    memcpy(&bits, &k, sizeof bits);
    bits = (bits + 1023) << 52;
    memcpy(&scale, &bits, sizeof scale);
    k -= rounder;
    const double r = x - k * 0x1.62e42fee00000p-1 - k * 0x1.a39ef35793c76p-33;
    UNROLLED_FULLY for (int i = 0; i < 13; i++) sum = sum * r + terms[i];
    return sum * scale;
}

TARGET static void NAMED(score_rows)(const double *lines, ptrdiff_t stride, ptrdiff_t p,
                                     const double *fit, int is_poisson, ptrdiff_t n,
                                     double *__restrict scores, double *__restrict variances) {
    const double *y = lines + (p + 1) * stride, *weights = y + stride;
    memcpy(scores, lines + p * stride, n * sizeof *scores);
    for (ptrdiff_t j = 0; j < p; j++)
        for (ptrdiff_t i = 0; i < n; i++) scores[i] += fit[j] * lines[j * stride + i];
    if (is_poisson) {
        for (ptrdiff_t i = 0; i < n; i++) {
            const double mean = NAMED(exponential)(scores[i]);
            scores[i] = weights[i] * (y[i] - mean), variances[i] = weights[i] * mean;
        }
        return;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double odds = NAMED(exponential)(scores[i]), no = 1 / (1 + odds), yes = odds * no;
        scores[i] = weights[i] * (y[i] * no - (1 - y[i]) * yes);
        variances[i] = weights[i] * yes * no;
    }
}

#undef EACH
