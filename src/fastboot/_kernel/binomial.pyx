"""Binomial draws for when the probability changes from each draw to the next.

They are fast because they need little set-up, and most are accepted without a logarithm.
"""

import math

from libc.math cimport fabs, log, log1p, sqrt
from libc.stdint cimport int64_t

from fastboot._kernel.stream cimport Stream, draw_share, next_uniform


cdef enum:
    LEAST_MEAN = 10  # for which the method is valid
    N_STIRLING_ERRORS = 64  # that are tabulated; beyond them, three terms of a series are exact


cdef int64_t draw_quick_share(
    Stream* stream, int64_t n, int64_t n_rows, int64_t n_all_rows
) noexcept nogil:
    """As `draw_share`, by transformed rejection with a squeeze (Hormann 1993, algorithm BTRS).

    That takes half the time of NumPy's method. The names a, b, u and v are the paper's.
    """
    cdef double p = <double>n_rows / n_all_rows
    if p > 0.5 or n * p < LEAST_MEAN:
        return draw_share(stream, n, n_rows, n_all_rows)
    cdef double sd = sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * sd
    cdef double a = -0.0873 + 0.0248 * b + 0.01 * p, centre = n * p + 0.5
    cdef double u, v, from_edge, position
    while True:
        u, v = next_uniform(stream) - 0.5, next_uniform(stream)
        from_edge = 0.5 - fabs(u)
        position = (2 * a / from_edge + b) * u + centre
        if not 0 <= position < n + 1:
            continue
        if from_edge >= 0.07 and v * b <= 0.92 * b - 4.2:
            return <int64_t>position
        v *= (2.83 + 5.1 / b) * sd / (a / (from_edge * from_edge) + b)
        if log(v) <= log_ratio_to_mode(<int64_t>position, n, p):
            return <int64_t>position


cdef inline double log_ratio_to_mode(double k, double n, double p) noexcept nogil:
    """Return the log of the binomial probability of k, over that of the mode."""
    cdef double mode = <int64_t>((n + 1) * p), odds = p / (1 - p)
    return (
        (mode + 0.5) * log((mode + 1) / (odds * (n - mode + 1)))
        + (n + 1) * log1p((k - mode) / (n - k + 1))
        + (k + 0.5) * log(odds * (n - k + 1) / (k + 1))
        + stirling_error(mode) + stirling_error(n - mode)
        - stirling_error(k) - stirling_error(n - k)
    )


cdef double STIRLING_ERRORS[N_STIRLING_ERRORS]
STIRLING_ERRORS[:] = [
    math.lgamma(k + 1) - (k + 0.5) * log(k + 1) + k + 1 - log(2 * math.pi) / 2
    for k in range(N_STIRLING_ERRORS)
]


cdef inline double stirling_error(double k) noexcept nogil:
    """Return log(k!), less (k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2."""
    if k < N_STIRLING_ERRORS:
        return STIRLING_ERRORS[<int>k]
    cdef double x = 1 / (k + 1)
    return x * (1.0 / 12 - x * x * (1.0 / 360 - x * x / 1260))
