"""What the jackknife says of a statistic's linear part: its skewness, and how well it is known."""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport fmax, fmin, frexp, isfinite, ldexp, pow, sqrt
from libc.stdint cimport int64_t

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last
from fastboot._kernel.simd cimport fb_extent, fb_moments, simd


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
    cdef Py_ssize_t lane, n, i
    cdef double tie, reach, n_units, worth, centre
    cdef double* out
    cdef const double* own
    cdef const double* times
    cdef int exponent
    cdef bint any_silent = False
    cdef Totals totals, even
    cdef fb_extent ends
    for lane in range(<Py_ssize_t>skews.size):
        tie, centre, reach = doubles(widths)[lane], doubles(centres)[lane], 0
        for values in arrays:
            n = last_length(values)
            own = doubles(values) + lane * n
            ends = simd.extent(own, n)
            if ends.count and isfinite(centre):
                reach = max(reach, fmin(max(ends.high - centre, centre - ends.low), DBL_MAX))
                any_silent = any_silent or has_silent(own, n, centre, tie)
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


cdef Py_ssize_t count_within(
    const double* values, Py_ssize_t n, double centre, double width
) noexcept nogil:
    cdef int64_t others[3]
    simd.count_outside(values, n, centre - width, centre + width, others)
    return n - others[0] - others[1] - others[2]


cdef bint has_silent(const double* values, Py_ssize_t n, double centre, double tie) noexcept nogil:
    """Among millions of units, a few tie by chance. Many more then come near."""
    cdef Py_ssize_t n_same = count_within(values, n, centre, tie)
    return n_same > 1 and (
        n_same > 1 + (count_within(values, n, centre, 32 * tie) - n_same) // 8
        or count_within(values, n, centre, 0) > 1
    )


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
    cdef fb_extent ends = simd.extent(values, n)
    cdef Py_ssize_t first = 0
    if ends.count == 0:
        return
    while not isfinite(values[first]):
        first += 1
    cdef double origin = values[first], kurtosis
    if max(ends.high - origin, origin - ends.low) <= tie:
        return
    cdef fb_moments sums = simd.moments(values, times, n, origin, 1, 0)
    scale *= (1 - sums.count) / sums.count
    sums = simd.moments(values, times, n, origin, scale, sums.total / sums.count * scale)
    if sums.squares * sums.squares > 0:
        totals.cubes += sums.cubes
        kurtosis = sums.count * sums.fourths / (sums.squares * sums.squares)
        # Where groups of units were left out, their excess kurtosis is the units' over their size.
        kurtosis = 3 + (kurtosis - 3) * (1 if times else n_units / n)
        add_part(totals, sums.squares, kurtosis, n_units, worth)


def few_units(expansions):
    """Which lanes have too few units for their resamples to reach Student's limits; or None."""
    cdef cnp.ndarray given = contiguous(expansions), few = with_last(given, 1)
    cdef Py_ssize_t lane
    cdef bint found = False
    for lane in range(<Py_ssize_t>few.size):
        doubles(few)[lane] = doubles(given)[3 * lane] > 1.2 or doubles(given)[3 * lane + 2] < 5.5
        found |= doubles(few)[lane] > 0
    return few > 0 if found else None
