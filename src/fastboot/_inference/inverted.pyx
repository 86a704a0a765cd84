"""Inverts a bootstrap t test whose replicates depend on the null value (Roodman et al. 2019).

Let the null value lie `t` standard errors below the estimate, so that `t` is the observed
statistic. A replicate's statistic is then t* = (a + b t) / sqrt(c + d t + e t^2), so those five
coefficients serve every null value. They are the rows of `coefficients`, which has a column for
each replicate.
"""

from libc.math cimport INFINITY, NAN, fabs, fmax, isnan

N_COEFFICIENTS = 5

# The weights that are all 1 give the data itself, whose t* must tie with `t` despite rounding.
cdef double TIE_TOLERANCE = 1e-9
# The search for a critical value goes out by this step or by this factor, whichever is farther.
cdef double SEARCH_STEP = 0.5, SEARCH_FACTOR = 1.1
cdef double MAX_T = 1e5  # if the test has not rejected by here, the limit is infinite
cdef double CLEAR_REJECTION = 5  # the search ends at a count this many times below the critical one


cdef Py_ssize_t count_as_extreme(
    const double[:, ::1] coefficients, double t, double side
) noexcept nogil:
    """Count the replicates with t* at or above `t`, or for a `side` of -1 at or below it.

    An undefined t* counts too. Signed squares are compared, to avoid a root and a division.
    """
    cdef Py_ssize_t i
    cdef double numerator, squared_denominator, count = 0  # a double lets the loop be vectorised
    cdef double bound = side * t * fabs(t) - TIE_TOLERANCE * (1 + t * t)
    for i in range(coefficients.shape[1]):
        numerator = coefficients[0, i] + coefficients[1, i] * t
        squared_denominator = coefficients[2, i] + (coefficients[3, i] + coefficients[4, i] * t) * t
        squared_denominator = squared_denominator if squared_denominator > 0 else 0
        count += 0.0 if side * numerator * fabs(numerator) < bound * squared_denominator else 1.0
    return <Py_ssize_t>count


def tail_counts(const double[:, ::1] coefficients, double t):
    """Count the replicates at or below the observed `t`, and those at or above it."""
    return count_as_extreme(coefficients, t, -1), count_as_extreme(coefficients, t, 1)


def critical_t(const double[:, ::1] coefficients, double tail, int n_halvings):
    """Find the farthest `t` from 0 that the one-sided test does not reject.

    A `tail` below a half is the level of the test, and gives a positive `t`, for the lower limit.
    One above a half is 1 less the level, and gives a negative `t`. The result is bracketed by
    stepping outwards, and then refined by `n_halvings` bisections.
    """
    if isnan(coefficients[0, 0]):
        return NAN
    cdef double side = 1 if tail < 0.5 else -1
    # The test rejects if at most this many replicates are as extreme as the data.
    cdef double critical_count = min(tail, 1 - tail) * (coefficients.shape[1] + 1) - 1 + 1e-9
    cdef double accepted = 0, rejected = SEARCH_STEP  # these bracket the absolute value
    cdef double t = SEARCH_STEP, next_t
    cdef Py_ssize_t count
    with nogil:
        # With few clusters the p-value can rise again after a dip, so the search goes on until it
        # is far below the level.
        while t < MAX_T:
            count = count_as_extreme(coefficients, side * t, side)
            next_t = fmax(t + SEARCH_STEP, SEARCH_FACTOR * t)
            if count > critical_count:
                accepted, rejected = t, next_t
            elif count <= critical_count / CLEAR_REJECTION:
                break
            t = next_t
    if rejected >= MAX_T:
        return side * INFINITY
    with nogil:
        for _ in range(n_halvings):
            t = (accepted + rejected) / 2
            if count_as_extreme(coefficients, side * t, side) > critical_count:
                accepted = t
            else:
                rejected = t
    return side * ((accepted + rejected) / 2)
