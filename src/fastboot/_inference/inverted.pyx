"""Inverts a bootstrap t test whose replicates depend on the null value (Roodman et al. 2019).

Let the null value lie `t` standard errors below the estimate. A replicate's t is then
(a + b t) / sqrt(c + d t + e t^2), so those five coefficients serve every null value. They are
the rows of `coefficients`, which has a column for each replicate.
"""

from libc.math cimport INFINITY, NAN, fabs, fmax, isnan

N_COEFFICIENTS = 5

cdef double TIE = 1e-9  # the weights that are all 1 give the data itself
cdef double STEP = 0.5
cdef double FARTHEST = 1e5


cdef Py_ssize_t count_reaching(
    const double[:, ::1] coefficients, double t, double side
) noexcept nogil:
    """The replicates at or above `t`, or for a negative `side` at or below it."""
    cdef Py_ssize_t i, count = 0
    cdef double top, bound = side * t * fabs(t) - TIE * (1 + t * t)
    for i in range(coefficients.shape[1]):
        top = coefficients[0, i] + coefficients[1, i] * t
        count += not side * top * fabs(top) < bound * fmax(
            coefficients[2, i] + (coefficients[3, i] + coefficients[4, i] * t) * t, 0
        )
    return count


def tail_counts(const double[:, ::1] coefficients, double t):
    """How many replicates are at or below the observed `t`, and how many at or above it."""
    return count_reaching(coefficients, t, -1), count_reaching(coefficients, t, 1)


def critical_t(const double[:, ::1] coefficients, double tail, int n_halvings):
    """The last `t`, going out from the estimate, that the test does not reject at this level.

    A `tail` below a half gives a positive one, for the lower limit. With few clusters the p-value
    can rise again after a dip, so the search goes on until it is far below the level.
    """
    cdef double side = 1 if tail < 0.5 else -1, inner = 0, outer = STEP, t = STEP, following
    cdef double most = min(tail, 1 - tail) * (coefficients.shape[1] + 1) - 1 + 1e-9
    cdef Py_ssize_t count
    if isnan(coefficients[0, 0]):
        return NAN
    with nogil:
        while t < FARTHEST:
            count, following = count_reaching(coefficients, side * t, side), fmax(t + STEP, 1.1 * t)
            if count > most:
                inner, outer = t, following
            elif count <= most / 5:
                break
            t = following
        for _ in range(n_halvings if outer < FARTHEST else 0):
            t = (inner + outer) / 2
            if count_reaching(coefficients, side * t, side) > most:
                inner = t
            else:
                outer = t
    return side * ((inner + outer) / 2 if outer < FARTHEST else INFINITY)
