"""Normal and Student quantiles. SciPy's would cost a tenth of a small call, and a slow import."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, NAN, copysign, erfc, exp, fabs, lgamma, log, log1p, sqrt

from fastboot._kernel.arrays cimport contiguous, doubles


cdef double normal_quantile(double level) noexcept nogil:
    """By Halley's method, from the first terms of the tail's expansion."""
    cdef double tail = min(level, 1 - level), z, step
    if not 0 < tail < 0.5:
        return copysign(INFINITY, level - 0.5) if tail == 0 else 0 if tail == 0.5 else NAN
    z = -2 * log(tail)
    z = sqrt(z - log(2 * M_PI * z)) if tail < 0.1 else 2.8 * (0.5 - tail)
    for _ in range(3):
        step = (erfc(z / sqrt(2)) / 2 - tail) * sqrt(2 * M_PI) * exp(z * z / 2)
        z += step / (1 - z * step / 2)
    return copysign(z, level - 0.5)


cdef double beta_fraction(double x, double a, double b) noexcept nogil:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    cdef double value = 1, upper = 1, lower = 0, term, m
    cdef int step
    for step in range(1, 2000):
        m = step // 2
        term = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term *= x / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if fabs(upper * lower - 1) < 1e-14:
            break
    return 1 / value


cdef double t_quantile(double level, double df) noexcept nogil:
    """The series in 1 / df, which Newton's method on logarithms refines if it must."""
    cdef double z = normal_quantile(level), s = z * z, a = df / 2
    cdef double t = fabs(z) * (1 + (
        (s + 1) / 4 + (((5 * s + 16) * s + 3) / 96 + (((3 * s + 19) * s + 17) * s - 15)
                       / (384 * df)) / df
    ) / df)
    if not 2e-3 * df < s + 1 < INFINITY or z == 0:
        return copysign(t, z) if s < INFINITY else z
    cdef double constant = lgamma(a + 0.5) - lgamma(a) - log(M_PI) / 2, odds, front, tail, step
    for _ in range(50):
        odds = t * t / df
        front = exp(constant + log(odds) / 2 - (a + 0.5) * log1p(odds))  # t times its density
        if t * t > 3:
            tail = front / df * beta_fraction(1 / (1 + odds), a, 0.5)
        else:
            tail = 0.5 - front * beta_fraction(odds / (1 + odds), 0.5, a)
        step = log(tail / min(level, 1 - level)) * tail / front
        t *= exp(step)
        if fabs(step) < 1e-6:
            break
    return copysign(t, z)


def student_quantiles(levels, df):
    """For arrays that broadcast. With infinite `df`, they are the normal distribution's."""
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
