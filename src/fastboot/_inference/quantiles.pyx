"""Normal and Student quantiles. SciPy's would cost a tenth of a small call, and a slow import."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, NAN, copysign, erfc, exp, fabs, lgamma, log, log1p, sqrt

from fastboot._kernel.arrays cimport contiguous, doubles

cdef enum:
    HALLEY_STEPS = 3
    MAX_NEWTON_STEPS = 50
    MAX_FRACTION_TERMS = 2000


cdef double normal_quantile(double level) noexcept nogil:
    """Return the standard normal quantile, by Halley's method."""
    cdef double tail = min(level, 1 - level), z, newton_step
    if tail == 0:
        return copysign(INFINITY, level - 0.5)
    if tail == 0.5:
        return 0
    if not 0 < tail < 0.5:
        return NAN
    # Start from the first terms of the tail's expansion, or near the centre from a straight line.
    cdef double rough_square = -2 * log(tail)
    if tail < 0.1:
        z = sqrt(rough_square - log(2 * M_PI * rough_square))
    else:
        z = 2.8 * (0.5 - tail)
    for _ in range(HALLEY_STEPS):
        newton_step = (erfc(z / sqrt(2)) / 2 - tail) * sqrt(2 * M_PI) * exp(z * z / 2)
        z += newton_step / (1 - z * newton_step / 2)
    return copysign(z, level - 0.5)


cdef double beta_continued_fraction(double x, double a, double b) noexcept nogil:
    """Evaluate the continued fraction of the incomplete beta function (DLMF 8.17.22).

    This is Lentz's method, whose C and D are the ratios of successive numerators and denominators.
    """
    cdef double value = 1, C = 1, D = 0, term, m
    cdef int i
    for i in range(1, MAX_FRACTION_TERMS):
        m = i // 2
        term = -(a + m) * (a + b + m) if i % 2 else m * (b - m)
        term *= x / ((a + i - 1) * (a + i))
        C = 1 + term / C
        D = 1 / (1 + term * D)
        value *= C * D
        if fabs(C * D - 1) < 1e-14:
            break
    return 1 / value


cdef double t_quantile(double level, double df) noexcept nogil:
    """Return Student's quantile, from its series in 1 / df (Abramowitz and Stegun 26.7.5).

    Where the series is not accurate enough, it is the start for Newton's method.
    """
    cdef double z = normal_quantile(level), z2 = z * z
    if not z2 < INFINITY:
        return z
    cdef double t = fabs(z) * (1 + (
        (z2 + 1) / 4
        + (((5 * z2 + 16) * z2 + 3) / 96 + (((3 * z2 + 19) * z2 + 17) * z2 - 15) / (384 * df)) / df
    ) / df)
    if z != 0 and 2e-3 * df < z2 + 1:  # the terms of the series shrink too slowly
        t = refine_t_quantile(t, min(level, 1 - level), df)
    return copysign(t, z)


cdef inline double refine_t_quantile(double t, double wanted_tail, double df) noexcept nogil:
    """Improve a positive `t` until P(T > t) is `wanted_tail`, by Newton's method on logarithms."""
    cdef double half_df = df / 2
    cdef double log_constant = lgamma(half_df + 0.5) - lgamma(half_df) - log(M_PI) / 2
    cdef double ratio, t_times_density, tail, log_step
    for _ in range(MAX_NEWTON_STEPS):
        ratio = t * t / df
        t_times_density = exp(log_constant + log(ratio) / 2 - (half_df + 0.5) * log1p(ratio))
        # The tail is an incomplete beta function, in whichever form converges more quickly.
        if t * t > 3:
            tail = t_times_density / df * beta_continued_fraction(1 / (1 + ratio), half_df, 0.5)
        else:
            tail = 0.5 - t_times_density * beta_continued_fraction(
                ratio / (1 + ratio), 0.5, half_df
            )
        log_step = log(tail / wanted_tail) * tail / t_times_density
        t *= exp(log_step)
        if fabs(log_step) < 1e-6:
            break
    return t


def student_quantiles(levels, df):
    """Return Student's quantiles for arrays that broadcast. Infinite `df` gives the normal's."""
    cdef cnp.broadcast pairs = cnp.PyArray_MultiIterNew2(contiguous(levels), contiguous(df))
    cdef cnp.ndarray result = np.empty(pairs.shape)
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>result.size):
        doubles(result)[i] = t_quantile(
            (<double*>cnp.PyArray_MultiIter_DATA(pairs, 0))[0],
            (<double*>cnp.PyArray_MultiIter_DATA(pairs, 1))[0],
        )
        cnp.PyArray_MultiIter_NEXT(pairs)
    return result
