/* Loops that treat each value of an array alike: arithmetic, comparisons, and a GLM's residuals.
 *
 * They are plain C without branches or library calls, so the compiler vectorises them for each
 * level. simd.h says what each primitive does.
 */

/* Writes a formula of a = x[i] and b = y[i] to each out[i], and returns success. */
#define RETURN_ELEMENTWISE(formula)              \
    UNROLLED for (ptrdiff_t i = 0; i < n; i++) { \
        const double a = x[i], b = y[i];         \
        (void)b;                                 \
        out[i] = (formula);                      \
    }                                            \
    return 1

TARGET static int NAMED(elementwise)(int operation, const double *x, const double *y,
                                     double *__restrict out, ptrdiff_t n) {
    int64_t n_zeros = 0;
    switch (operation) {
    case FB_ADD: RETURN_ELEMENTWISE(a + b);
    case FB_SUBTRACT: RETURN_ELEMENTWISE(a - b);
    case FB_MULTIPLY: RETURN_ELEMENTWISE(a * b);
    case FB_DIVIDE: RETURN_ELEMENTWISE(a / b);
    case FB_SQRT: RETURN_ELEMENTWISE(sqrt(a));
    /* As in NumPy, these two give NaN if either value is NaN. `a != a` tests for it. */
    case FB_MINIMUM: RETURN_ELEMENTWISE(((a <= b) | (a != a)) ? a : b);
    case FB_MAXIMUM: RETURN_ELEMENTWISE(((a >= b) | (a != a)) ? a : b);
    case FB_GREATER_EQUAL: RETURN_ELEMENTWISE(a >= b ? 1.0 : 0.0);
    case FB_FILL:
        UNROLLED for (ptrdiff_t i = 0; i < n; i++) out[i] = *x;
        return 1;
    default: /* FB_ALL_NONZERO */
        UNROLLED for (ptrdiff_t i = 0; i < n; i++) n_zeros += x[i] == 0;
        return n_zeros == 0;
    }
}

TARGET static void NAMED(count_outside)(const double *values, ptrdiff_t n, double low, double high,
                                        int64_t *counts) {
    int64_t n_below = 0, n_above = 0, n_nan = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        n_below += values[i] < low;
        n_above += values[i] > high;
        n_nan += values[i] != values[i];
    }
    counts[0] = n_below;
    counts[1] = n_above;
    counts[2] = n_nan;
}

TARGET static int64_t NAMED(raise_maxima)(const double *values, ptrdiff_t n, double centre,
                                          double slope, double mirror, double threshold,
                                          double *__restrict maxima) {
    int64_t n_reached = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        double score = (values[i] - centre) * slope, mirrored = mirror * score;
        score = mirrored > score ? mirrored : score;
        score = score < INFINITY ? score : INFINITY; /* NaN becomes infinite */
        score = score > maxima[i] ? score : maxima[i];
        maxima[i] = score;
        n_reached += score >= threshold;
    }
    return n_reached;
}

TARGET static void NAMED(t_of_fits)(const double *fits, const double *direction,
                                    const double *loadings, ptrdiff_t p, ptrdiff_t n,
                                    double departure, double squares, double df,
                                    double *__restrict out) {
    double estimates[FB_MOST_PERMUTED] = {0}, explained[FB_MOST_PERMUTED] = {0};
    for (ptrdiff_t j = 0; j < p; j++)
        for (ptrdiff_t r = 0; r < n; r++) {
            double fit = fits[j * n + r] + departure * direction[j * n + r];
            estimates[r] += loadings[j] * fit;
            explained[r] += fit * fit;
        }
    double total = squares + departure * departure, root_df = sqrt(df);
    /* A sum of squares below this is rounding error. A perfect fit then has an infinite t, or an
     * undefined one if its estimate is 0 too. */
    double negligible = 1e-12 * total;
    for (ptrdiff_t r = 0; r < n; r++) {
        double unexplained = total - explained[r], estimate = estimates[r];
        double if_perfect = estimate * estimate > negligible ? estimate : 0;
        estimate = unexplained > negligible ? estimate : if_perfect;
        unexplained = unexplained > negligible ? unexplained : 0;
        out[r] = root_df * estimate / sqrt(unexplained);
    }
}

/* Returns exp(x), with x clipped to [-700, 600]. It is 2^k e^r, where k is an integer and
 * |r| <= ln(2) / 2, and e^r comes from its Taylor series to degree 13. A call of the C library's
 * exp would keep a loop from being vectorised. */
INLINE double NAMED(exponential)(double x) {
    static const double inverse_factorials[] = { /* from 1 / 12! down to 1 / 0! */
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120, 1. / 24, 1. / 6, 0.5, 1, 1};
    const double log2_e = 1.4426950408889634;
    /* ln(2) is split in two, so that k times the first piece is exact. */
    const double ln2_high = 0x1.62e42fee00000p-1, ln2_low = 0x1.a39ef35793c76p-33;
    x = x < -700 ? -700 : x > 600 ? 600 : x;
    double k = x * log2_e + ROUNDING_CONSTANT;
    double series = 1. / 6227020800; /* 1 / 13! */
    double two_to_the_k;
    uint64_t bits;
    memcpy(&bits, &k, sizeof bits);
    bits = (bits + 1023) << 52; /* moves the integer into a double's exponent, with its bias */
    memcpy(&two_to_the_k, &bits, sizeof two_to_the_k);
    k -= ROUNDING_CONSTANT;
    const double r = x - k * ln2_high - k * ln2_low;
    UNROLLED_FULLY for (int i = 0; i < 13; i++) series = series * r + inverse_factorials[i];
    return series * two_to_the_k;
}

INLINE double NAMED(from_bits)(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Returns log(x), for a positive normal x. It is k ln(2) + log(m), where m lies within a factor of
 * sqrt(2) of 1, and log(m) comes from the series of 2 atanh(s), with s = (m - 1) / (m + 1). */
INLINE double NAMED(logarithm)(double x) {
    const uint64_t one = 0x3ff0000000000000, root_of_half = 0x3fe6a09e667f3bcd;
    const uint64_t mantissa = 0x000fffffffffffff, two_to_the_52 = 0x4330000000000000;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits += one - root_of_half; /* carries into the exponent if the mantissa is sqrt(2) or more */
    const double k = NAMED(from_bits)(two_to_the_52 | bits >> 52) - (0x1p52 + 1023);
    const double m = NAMED(from_bits)((bits & mantissa) + root_of_half), s = (m - 1) / (m + 1);
    double series = 2. / 19;
    UNROLLED_FULLY for (int power = 17; power > 0; power -= 2)
        series = series * (s * s) + 2. / power;
    return k * 0.6931471805599453 + s * series;
}

TARGET static double NAMED(to_exponentials)(double *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        uint64_t word;
        memcpy(&word, values + i, sizeof word);
        /* 52 random bits make a number from 1 up to 2, which is then moved inside (0, 1). */
        const double uniform = NAMED(from_bits)(0x3ff0000000000000 | word >> 12) - (1 - 0x1p-53);
        values[i] = -NAMED(logarithm)(uniform);
    }
    double_vec sums = {0};
    ptrdiff_t i = 0;
    for (; i + WIDTH <= n; i += WIDTH) sums += NAMED(load_doubles)(values + i);
    double total = ADD_ACROSS(sums);
    for (; i < n; i++) total += values[i];
    return total;
}

TARGET static void NAMED(linear_predictor)(const double *columns, ptrdiff_t stride, ptrdiff_t p,
                                           const double *coefficients, const double *offset,
                                           ptrdiff_t n, double *out) {
    for (ptrdiff_t i = 0; i < n; i += FB_VECTOR_DOUBLES) {
        double_vec sums[N_REGISTERS];
        UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
            sums[reg] = NAMED(load_doubles)(offset + i + reg * WIDTH);
        for (ptrdiff_t j = 0; j < p; j++)
            UNROLLED for (int reg = 0; reg < N_REGISTERS; reg++)
                sums[reg] +=
                    coefficients[j] * NAMED(load_doubles)(columns + j * stride + i + reg * WIDTH);
        memcpy(out + i, sums, sizeof sums);
    }
}

TARGET static void NAMED(glm_residuals)(int family, const double *y, const double *weights,
                                        ptrdiff_t n, double *__restrict residuals,
                                        double *__restrict variances) {
    switch (family) {
    case FB_GAUSSIAN:
        for (ptrdiff_t i = 0; i < n; i++) {
            residuals[i] = weights[i] * (y[i] - residuals[i]);
            variances[i] = weights[i];
        }
        break;
    case FB_BINOMIAL:
        for (ptrdiff_t i = 0; i < n; i++) {
            const double odds = NAMED(exponential)(residuals[i]);
            const double p_failure = 1 / (1 + odds), p_success = odds * p_failure;
            /* This is y - p_success, in a form that does not cancel when p_success is near 1. */
            residuals[i] = weights[i] * (y[i] * p_failure - (1 - y[i]) * p_success);
            variances[i] = weights[i] * p_success * p_failure;
        }
        break;
    case FB_POISSON:
        for (ptrdiff_t i = 0; i < n; i++) {
            const double mean = NAMED(exponential)(residuals[i]);
            residuals[i] = weights[i] * (y[i] - mean);
            variances[i] = weights[i] * mean;
        }
        break;
    case FB_GAMMA_LOG:
        for (ptrdiff_t i = 0; i < n; i++) {
            const double y_over_mean = y[i] * NAMED(exponential)(-residuals[i]);
            residuals[i] = weights[i] * (y_over_mean - 1);
            variances[i] = weights[i] * y_over_mean;
        }
        break;
    default: /* FB_GAMMA_INVERSE */
        for (ptrdiff_t i = 0; i < n; i++) {
            /* A row that is drawn must have a positive mean. */
            const double if_not_positive = weights[i] == 0 ? 0 : NAN;
            const double mean = residuals[i] > 0 ? 1 / residuals[i] : if_not_positive;
            residuals[i] = weights[i] * (mean - y[i]);
            variances[i] = weights[i] * mean * mean;
        }
    }
}

#undef RETURN_ELEMENTWISE
