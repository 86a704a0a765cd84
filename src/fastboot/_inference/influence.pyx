"""Moments of the jackknife's influence values, which give BCa's acceleration and the expansion.

This is compiled because a small call would otherwise spend much of its time here.
"""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport NAN, fmax, fmin, frexp, isfinite, ldexp, pow, sqrt
from libc.stdint cimport int64_t, uint64_t

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last
from fastboot._kernel.simd cimport fb_extent, fb_moments, simd


cdef struct Totals:  # over samples and strata
    double variance  # the plug-in one, which the bootstrap has
    double unbiased_variance
    double cubes  # of the influence values
    double satterthwaite  # the denominator of the df, with each stratum's own kurtosis
    double satterthwaite_if_normal


def influence(jackknives, units, estimate, tolerance, multiplicities=None):
    """Return the acceleration, the three fields of `Expansion`, the jackknife's standard error,
    and whether any unit is inactive.

    `jackknives` has the jackknife values of each sample or stratum. `units` has, for each of those,
    its number of units and the degrees of freedom that one of them is worth. `multiplicities` may
    say, for each sample, how many units each value stands for. A unit is inactive if leaving it
    out does not change the estimate.
    """
    cdef cnp.ndarray tolerances = contiguous(tolerance), estimates = contiguous(estimate), values
    cdef cnp.ndarray accelerations = tolerances.copy(), se_factors = tolerances.copy()
    cdef cnp.ndarray dfs = tolerances.copy(), dfs_if_normal = tolerances.copy()
    cdef cnp.ndarray ses = tolerances.copy()
    cdef list arrays = [contiguous(stratum) for stratum in jackknives]
    cdef Py_ssize_t lane, n, i
    cdef double tie, farthest, n_units, df_per_unit, centre, scale, squared_variance
    cdef const double* lane_values
    cdef const double* counts
    cdef int exponent
    cdef bint any_inactive = False
    cdef Totals totals, equal_strata
    cdef fb_extent extent
    for lane in range(<Py_ssize_t>accelerations.size):
        tie, centre, farthest = doubles(tolerances)[lane], doubles(estimates)[lane], 0
        for values in arrays:
            n = last_length(values)
            lane_values = doubles(values) + lane * n
            extent = simd.extent(lane_values, n)
            if extent.count and isfinite(centre):
                farthest = max(
                    farthest, fmin(max(extent.high - centre, centre - extent.low), DBL_MAX)
                )
                any_inactive = any_inactive or has_inactive(lane_values, n, centre, tie)
        frexp(farthest, &exponent)
        scale = ldexp(1, -max(exponent, -1000))  # after this, fourth powers cannot overflow
        totals = equal_strata = Totals(0, 0, 0, 0, 0)
        for i, (values, (n_units, df_per_unit)) in enumerate(zip(arrays, units)):
            counts = NULL if multiplicities is None else doubles(multiplicities[i])
            n = last_length(values)
            lane_values = doubles(values) + lane * n
            add_influence(lane_values, counts, n, tie, scale, n_units, df_per_unit, &totals)
            add_stratum(&equal_strata, 1, 1, n_units, df_per_unit)
        doubles(accelerations)[lane] = (
            totals.cubes / (6 * pow(totals.variance, 1.5)) if totals.cubes else 0
        )
        doubles(ses)[lane] = sqrt(totals.unbiased_variance) / scale
        if not totals.variance > 0:  # no unit has any influence, as with a tied median
            totals = equal_strata
        squared_variance = totals.unbiased_variance * totals.unbiased_variance
        doubles(se_factors)[lane] = sqrt(totals.unbiased_variance / totals.variance)
        doubles(dfs)[lane] = squared_variance / totals.satterthwaite
        doubles(dfs_if_normal)[lane] = squared_variance / totals.satterthwaite_if_normal
    return accelerations, se_factors, dfs, dfs_if_normal, ses, any_inactive


cdef Py_ssize_t count_within(
    const double* values, Py_ssize_t n, double centre, double distance
) noexcept nogil:
    cdef int64_t outside[3]  # below, above and NaN
    simd.count_outside(values, n, centre - distance, centre + distance, outside)
    return n - outside[0] - outside[1] - outside[2]


cdef bint has_inactive(
    const double* values, Py_ssize_t n, double estimate, double tie
) noexcept nogil:
    """Whether two or more jackknife values tie the estimate, other than by chance.

    Among millions of units a few tie by chance, but then many more come near.
    """
    cdef Py_ssize_t n_tied = count_within(values, n, estimate, tie)
    return n_tied > 1 and (
        n_tied > 1 + (count_within(values, n, estimate, 32 * tie) - n_tied) // 8
        or count_within(values, n, estimate, 0) > 1
    )


cdef void add_stratum(
    Totals* totals, double variance, double kurtosis, double n_units, double df_per_unit
) noexcept nogil:
    """Add one stratum's variance to the totals, with its term of Satterthwaite's formula."""
    cdef double df = fmax(n_units - 1, 1), unbiased = variance * (df + 1) / df
    totals.variance += variance
    totals.unbiased_variance += unbiased
    totals.satterthwaite_if_normal += unbiased * unbiased / (df_per_unit * df)
    df = fmin(df, 2 * n_units / fmax(kurtosis - 1, 1e-9))  # heavy tails make a variance less sure
    totals.satterthwaite += unbiased * unbiased / (df_per_unit * df)


cdef void add_influence(
    const double* values, const double* counts, Py_ssize_t n, double tie, double scale,
    double n_units, double df_per_unit, Totals* totals,
) noexcept nogil:
    """Add the moments of one stratum's influence values, from its `n` jackknife values.

    Values that are not finite are left out. If the rest are all tied, they add nothing.
    """
    cdef fb_extent extent = simd.extent(values, n)
    cdef Py_ssize_t first = 0
    if extent.count == 0:
        return
    while not isfinite(values[first]):
        first += 1
    cdef double origin = values[first], kurtosis
    if max(extent.high - origin, origin - extent.low) <= tie:
        return
    cdef fb_moments sums = simd.moments(values, counts, n, origin, 1, 0)
    scale *= (1 - sums.count) / sums.count
    sums = simd.moments(values, counts, n, origin, scale, sums.total / sums.count * scale)
    if sums.squares * sums.squares > 0:
        totals.cubes += sums.cubes
        kurtosis = sums.count * sums.fourths / (sums.squares * sums.squares)
        # Where groups of units were left out, their excess kurtosis is the units' over their size.
        kurtosis = 3 + (kurtosis - 3) * (1 if counts else n_units / n)
        add_stratum(totals, sums.squares, kurtosis, n_units, df_per_unit)


def add_to_groups(cnp.ndarray sums, jackknife, multiplicities, uint64_t first_number):
    """Add each unit's jackknife value, less their mean, to the sum of a pseudo-random group.

    `sums` has a last axis for the groups, and must be contiguous. A unit's group depends only on
    its number, counted from `first_number`. A value that stands for m units adds as much variance
    as they would. Returns the mean of each lane, which leaves out the values that are not finite.
    """
    cdef cnp.ndarray values = contiguous(jackknife), means = with_last(values, 1)
    cdef Py_ssize_t n = last_length(values), lane, i
    cdef uint64_t n_groups = last_length(sums), mixed
    cdef const double* counts = NULL if multiplicities is None else doubles(multiplicities)
    cdef const double* lane_values
    cdef double* lane_sums
    cdef double mean, origin
    cdef fb_extent extent
    cdef fb_moments moments
    for lane in range(<Py_ssize_t>means.size):
        lane_values, lane_sums = doubles(values) + lane * n, doubles(sums) + lane * n_groups
        extent = simd.extent(lane_values, n)
        origin = extent.low if extent.count else NAN
        moments = simd.moments(lane_values, counts, n, origin, 1, 0)
        mean = doubles(means)[lane] = origin + moments.total / moments.count
        for i in range(n):
            # Two rounds of multiplying and folding scatter neighbours, even in sorted data.
            mixed = (first_number + i) * 0x9E3779B97F4A7C15ULL
            mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL
            if isfinite(lane_values[i]):
                lane_sums[(mixed >> 32) * n_groups >> 32] += (lane_values[i] - mean) * (
                    sqrt(counts[i]) if counts else 1
                )
    return means
