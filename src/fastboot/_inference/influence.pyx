"""What the jackknife says of a statistic's linear part: its skewness, and how well it is known."""

cimport numpy as cnp
from libc.math cimport NAN, fabs, fmax, fmin, frexp, isfinite, ldexp, pow, sqrt

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last


cdef struct Totals:  # over samples and strata
    double variance  # the plug-in one, which the bootstrap has
    double unbiased
    double cubes
    double by_tails  # Satterthwaite's denominator, with each part's own kurtosis
    double by_size  # and as if they were normal


def influence(jackknives, units, estimate, tolerance, multiplicities=None):
    """BCa's acceleration, the expansion, and whether any units leave an estimate as it is.

    `jackknives` has the values of each sample or stratum, and `units` for each its number of units
    and the degrees of freedom that one of them is worth. The expansion has a last axis of three:
    the factor that the standard error lacks, its degrees of freedom, and those for normal data.
    `multiplicities` may say, for each sample, how many units each value stands for.
    """
    cdef cnp.ndarray widths = contiguous(tolerance), centres = contiguous(estimate), values
    cdef cnp.ndarray skews = widths.copy(), expansions = with_last(widths[..., None], 3)
    cdef list arrays = [contiguous(each) for each in jackknives]
    cdef Py_ssize_t lane, n, i, n_equal, n_same, n_near
    cdef double tie, reach, n_units, worth, centre
    cdef double* out
    cdef const double* own
    cdef const double* times
    cdef int exponent
    cdef bint any_silent = False
    cdef Totals totals, even
    for lane in range(<Py_ssize_t>skews.size):
        tie, centre, reach = doubles(widths)[lane], doubles(centres)[lane], 0
        for values in arrays:
            n, n_equal, n_same, n_near = last_length(values), 0, 0, 0
            own = doubles(values) + lane * n
            for i in range(n):
                if isfinite(own[i] - centre):
                    reach = max(reach, fabs(own[i] - centre))
                    n_same += fabs(own[i] - centre) <= tie
                    n_near += fabs(own[i] - centre) <= 32 * tie
                    n_equal += own[i] == centre
            # Among millions of units, a few tie by chance. Many more then come near.
            any_silent |= n_equal > 1 or n_same > 1 + (n_near - n_same) // 8
        frexp(reach, &exponent)  # in units of this power of two, fourth powers are safe
        totals = even = Totals(0, 0, 0, 0, 0)
        for i, (values, (n_units, worth)) in enumerate(zip(arrays, units)):
            times = NULL if multiplicities is None else doubles(multiplicities[i])
            n = last_length(values)
            own = doubles(values) + lane * n
            add_effects(
                own, times, n, tie, ldexp(1, -max(exponent, -1000)), n_units, worth, &totals
            )
            add_part(&even, 1, 1, n_units, worth)
        doubles(skews)[lane] = totals.cubes / (6 * pow(totals.variance, 1.5)) if totals.cubes else 0
        if not totals.variance > 0:  # the jackknife is blind to it, as to a tied median
            totals = even
        out = doubles(expansions) + 3 * lane
        out[0] = sqrt(totals.unbiased / totals.variance)
        out[1] = totals.unbiased * totals.unbiased / totals.by_tails
        out[2] = totals.unbiased * totals.unbiased / totals.by_size
    return skews, expansions, any_silent


cdef void add_part(
    Totals* totals, double variance, double kurtosis, double n_units, double worth
) noexcept nogil:
    cdef double spare = fmax(n_units - 1, 1), unbiased = variance * (spare + 1) / spare
    totals.variance += variance
    totals.unbiased += unbiased
    totals.by_size += unbiased * unbiased / (worth * spare)
    spare = fmin(spare, 2 * n_units / fmax(kurtosis - 1, 1e-9))
    totals.by_tails += unbiased * unbiased / (worth * spare)


cdef void add_effects(
    const double* values, const double* times, Py_ssize_t n, double tie, double scale,
    double n_units, double worth, Totals* totals,
) noexcept nogil:
    """Values that are not finite are left out. If the rest are all tied, they add nothing."""
    cdef double origin = NAN, count = 0, total = 0, reach = 0, effect
    cdef double squares = 0, cubes = 0, fourths = 0, kurtosis, weight
    cdef Py_ssize_t i
    for i in range(n):
        if isfinite(values[i]):
            if count == 0:
                origin = values[i]
            weight = times[i] if times else 1
            count += weight
            total += weight * (values[i] - origin)
            reach = max(reach, fabs(values[i] - origin))
    if reach <= tie:
        return
    scale *= (count - 1) / count
    total /= count
    for i in range(n):
        if isfinite(values[i]):
            effect = (total - (values[i] - origin)) * scale
            weight = (times[i] if times else 1) * effect * effect
            squares += weight
            cubes += weight * effect
            fourths += weight * effect * effect
    if squares * squares > 0:
        totals.cubes += cubes
        # Where groups of units were left out, their excess kurtosis is the units' over their size.
        kurtosis = 3 + (count * fourths / (squares * squares) - 3) * (1 if times else n_units / n)
        add_part(totals, squares, kurtosis, n_units, worth)


def few_units(expansions):
    """Which lanes have too few units for their resamples to reach Student's limits; or None."""
    cdef cnp.ndarray given = contiguous(expansions), few = with_last(given, 1)
    cdef Py_ssize_t lane
    cdef bint found = False
    for lane in range(<Py_ssize_t>few.size):
        doubles(few)[lane] = doubles(given)[3 * lane] > 1.2 or doubles(given)[3 * lane + 2] < 5.5
        found |= doubles(few)[lane] > 0
    return few > 0 if found else None
