"""Summaries of replicates, compiled because a small call would spend most of its time here.

Replicates lie along the last axis, and the axes before it are independent lanes.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport (
    INFINITY, NAN, ceil, erfc, exp, fabs, floor, fmax, frexp, isfinite, isinf, isnan, ldexp, log,
    sqrt,
)
from libc.stdint cimport int64_t

from fastboot._inference.quantiles cimport normal_quantile, t_quantile
from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last
from fastboot._kernel.simd cimport fb_moments, simd


cdef double MOST_SHRINKAGE = 25  # the expansion divides a tail by at most this

cdef enum:
    FEWEST_FOR_PARTIAL_SORT = 4096  # fewer replicates than this are sorted in full
    TAIL_DIVISOR = 12  # a partial sort puts one in this many replicates in order at each end


cdef inline double power_of_two_above(double size) noexcept nogil:
    """Return a power of two by which to divide values of this size, so that cubes are safe."""
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, max(min(exponent, 1000), -1000))


cdef Py_ssize_t sort_tails(values, Py_ssize_t n) except -1:
    """Sort each lane of `n` replicates in place, with NaN last; of many, sort only the tails.

    Most limits lie in the tails. Returns how many values are in order at each end, or 0 if all are.
    """
    cdef Py_ssize_t n_tail = n // TAIL_DIVISOR
    if n >= FEWEST_FOR_PARTIAL_SORT:
        values.partition(n_tail)
        values[..., n_tail:].partition(n - 2 * n_tail)
        values[..., :n_tail].sort()
        values[..., n - n_tail:].sort()
        # If NaNs fill the upper tail, there may be more of them in the unsorted middle.
        if not np.isnan(values[..., n - n_tail]).any():
            return n_tail
    values.sort()
    return 0


cdef class Distribution:
    """The empirical distribution of the replicates in each lane, leaving out NaN.

    `count`, `minimum`, `maximum`, `mean` and `sd` have shape (*lanes, 1). `ordered` is a sorted
    copy of the replicates, but its middle may stay unsorted until a quantile needs it.
    """

    cdef Py_ssize_t n_replicates, n_lanes
    cdef Py_ssize_t n_sorted_in_tail  # at each end of `ordered`; 0 once all of it is sorted
    cdef readonly cnp.ndarray ordered, count, minimum, maximum, mean
    cdef public cnp.ndarray sd

    def __init__(self, cnp.ndarray replicates):
        self.ordered = cnp.PyArray_FROM_OTF(
            replicates, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_DEFAULT | cnp.NPY_ARRAY_ENSURECOPY
        )
        self.n_replicates = last_length(self.ordered)
        self.n_sorted_in_tail = sort_tails(self.ordered, self.n_replicates)
        self.count, self.minimum, self.maximum, self.mean, self.sd = [
            with_last(self.ordered, 1) for _ in range(5)
        ]
        self.n_lanes = self.count.size
        cdef Py_ssize_t lane
        with nogil:
            for lane in range(self.n_lanes):
                self.summarise_lane(lane)

    cdef void summarise_lane(self, Py_ssize_t lane) noexcept nogil:
        """Fill in one lane's count, minimum, maximum, mean and standard deviation.

        The moments are taken about one of the replicates, in units of about their range. So they
        are exact for a constant, and safe at any scale.
        """
        cdef const double* ordered = doubles(self.ordered) + lane * self.n_replicates
        cdef Py_ssize_t n = self.n_replicates
        while n > 0 and isnan(ordered[n - 1]):
            n -= 1
        cdef double minimum = ordered[0], maximum = ordered[max(n - 1, 0)]
        cdef double origin = ordered[n // 2], scale = power_of_two_above(maximum - minimum)
        cdef double mean, sd
        cdef fb_moments sums
        if isfinite(minimum) and isfinite(maximum):
            sums = simd.moments(ordered, NULL, n, origin, 1 / scale, 0)
            mean = origin + scale * (sums.total / n)
            sd = scale * sqrt((sums.squares - sums.total * sums.total / n) / (n - 1))
        else:
            mean = minimum + maximum  # infinite; or NaN, with both infinities or no replicates
            sd = INFINITY if n > 0 else NAN
        doubles(self.count)[lane] = n
        doubles(self.minimum)[lane] = minimum
        doubles(self.maximum)[lane] = maximum
        doubles(self.mean)[lane] = mean
        doubles(self.sd)[lane] = sd

    cdef double lane_quantile(self, Py_ssize_t lane, double level) except? -1:
        """Return one lane's quantile, interpolated linearly. The level is clipped to [0, 1]."""
        cdef const double* ordered = doubles(self.ordered) + lane * self.n_replicates
        cdef double count = doubles(self.count)[lane]
        if count == 0 or isnan(level):
            return NAN
        cdef double position = (count - 1) * min(max(level, 0.0), 1.0)
        cdef Py_ssize_t n_tail = self.n_sorted_in_tail
        if n_tail > 0 and n_tail - 2 < position < self.n_replicates - n_tail + 1:
            self.ordered.sort()  # the quantile needs a value from the unsorted middle
            self.n_sorted_in_tail = 0
        cdef double low = ordered[<Py_ssize_t>position], high = ordered[<Py_ssize_t>ceil(position)]
        if isinf(low):
            return low
        if isinf(high):
            return high
        return low + (high - low) * (position - floor(position))

    def quantile(self, levels):
        """Return quantiles of shape (*lanes, k), for levels of shape (*lanes, k) or (k,)."""
        cdef cnp.ndarray level_array = self.checked_levels(levels)
        cdef Py_ssize_t k = last_length(level_array), n_levels = level_array.size, i
        cdef cnp.ndarray quantiles = with_last(self.ordered, k)
        for i in range(k * self.n_lanes):
            doubles(quantiles)[i] = self.lane_quantile(i // k, doubles(level_array)[i % n_levels])
        return quantiles

    cdef cnp.ndarray checked_levels(self, levels):
        """Return the levels as a contiguous array, if there is one set, or one for each lane."""
        cdef cnp.ndarray level_array = contiguous(levels)
        cdef Py_ssize_t k = last_length(level_array)
        if level_array.size not in (k, k * self.n_lanes):
            raise ValueError("The levels do not match the lanes.")
        return level_array

    def limits(self, levels, variances=None):
        """Return the quantiles at these levels, and their Monte Carlo standard errors.

        `variances` are those of the levels, times the number of replicates. By default they are
        binomial. The slope of the quantile function, over two standard errors on each side of a
        level, turns the level's standard error into the quantile's.
        """
        cdef cnp.ndarray level_array = self.checked_levels(levels)
        cdef cnp.ndarray variance_array = None if variances is None else contiguous(variances)
        cdef Py_ssize_t k = last_length(level_array), n_levels = level_array.size, lane, i
        if variances is not None and variance_array.size != n_levels:
            raise ValueError("The variances do not match the levels.")
        cdef cnp.ndarray limits = with_last(self.ordered, k), mc_errors = with_last(self.ordered, k)
        cdef double level, variance, two_se, high, low
        for i in range(k * self.n_lanes):
            lane, level = i // k, doubles(level_array)[i % n_levels]
            if variances is None:
                variance = level * (1 - level)
            else:
                variance = doubles(variance_array)[i % n_levels]
            two_se = 2 * sqrt(variance / doubles(self.count)[lane])
            doubles(limits)[i] = self.lane_quantile(lane, level)
            high = self.lane_quantile(lane, level + two_se)
            low = self.lane_quantile(lane, level - two_se)
            doubles(mc_errors)[i] = (high - low) / 4
        return limits, mc_errors

    def proportion_below(self, estimate, tolerance):
        """Return the proportion of replicates below the estimate, with shape (*lanes, 1).

        A replicate within `tolerance` of the estimate is a tie, and counts as half.
        """
        cdef cnp.ndarray estimates = contiguous(estimate), tolerances = contiguous(tolerance)
        cdef cnp.ndarray proportions = with_last(self.ordered, 1)
        cdef Py_ssize_t n = self.n_replicates, lane
        cdef int64_t counts[3]  # below, above and NaN
        cdef double low, high
        for lane in range(self.n_lanes):
            low = doubles(estimates)[lane] - doubles(tolerances)[lane]
            high = doubles(estimates)[lane] + doubles(tolerances)[lane]
            simd.count_outside(doubles(self.ordered) + lane * n, n, low, high, counts)
            doubles(proportions)[lane] = (
                0.5 + (counts[0] - counts[1]) / (2 * doubles(self.count)[lane])
            )
        return proportions


cdef inline double bca_level(double z0, double z, double a, double* stretch) noexcept nogil:
    """The level to which BCa moves the normal quantile `z`. It also sets `stretch`."""
    # Past the pole of the transformation, the limit is the end of the distribution.
    stretch[0] = 1 / fmax(1 - a * (z0 + z), 1e-3)
    # The last term makes it NaN if every replicate is on one side of the estimate.
    return erfc(-(z0 + (z0 + z) * stretch[0]) / sqrt(2)) / 2 + 0 * z0 * a


def bca_levels(proportions_below, tails, acceleration, expansion=None):
    """BCa's levels for these tail probabilities, and their variances times the replicates' number.

    `proportions_below` are those of the replicates that lie below the estimate. With an
    `Expansion`, Student's quantile times its `se_factor` takes the place of the normal quantile.
    """
    cdef cnp.ndarray proportions = contiguous(proportions_below), wanted = contiguous(tails)
    cdef cnp.ndarray accelerations = contiguous(acceleration)
    cdef cnp.ndarray se_factors = None if expansion is None else contiguous(expansion.se_factor)
    cdef cnp.ndarray dfs = None if expansion is None else contiguous(expansion.df)
    cdef Py_ssize_t k = last_length(wanted), n_wanted = wanted.size, i, lane
    cdef cnp.ndarray levels = with_last(proportions, k), variances = with_last(proportions, k)
    cdef double below, z0, a, tail, z, stretch, shift, level, slope, expanded
    for i in range(<Py_ssize_t>levels.size):
        lane, tail = i // k, doubles(wanted)[i % n_wanted]
        below, a = doubles(proportions)[lane], doubles(accelerations)[lane]
        z0, z = normal_quantile(below), normal_quantile(tail)
        level = bca_level(z0, z, a, &stretch)
        if expansion is not None and not isnan(level):
            z = doubles(se_factors)[lane] * t_quantile(tail, doubles(dfs)[lane])
            expanded = bca_level(z0, z, a, &stretch)
            # Any farther out, a limit would be the last replicate, and would never settle.
            if tail < 0.5:
                level = max(expanded, min(level, tail / MOST_SHRINKAGE))
            else:
                level = min(expanded, max(level, 1 - (1 - tail) / MOST_SHRINKAGE))
            stretch = stretch if level == expanded else 0
        # z0 comes from the same replicates, so its error counts too, by the level's slope in it.
        shift = (z0 + z) * stretch
        slope = exp(-shift * (z0 + shift / 2)) * (1 + stretch * stretch) if stretch else 0
        doubles(levels)[i] = level
        doubles(variances)[i] = fabs(
            level * (1 - level)
            + slope * (slope * below * (1 - below) - 2 * (min(level, below) - level * below))
        )
    return levels, variances


def bias_and_se(distribution, estimate, tolerance):
    """The bias and standard error, which lanes are a single point, and whether all is regular.

    All is regular if no lane is such a point, no estimate is NaN, and no lane's replicates lie far
    from their estimate or have very long tails.
    """
    cdef cnp.ndarray minima = contiguous(distribution.minimum)
    cdef cnp.ndarray maxima = contiguous(distribution.maximum)
    cdef cnp.ndarray means = contiguous(distribution.mean), sds = contiguous(distribution.sd)
    cdef cnp.ndarray estimates = contiguous(estimate), tolerances = contiguous(tolerance)
    cdef cnp.ndarray biases = with_last(means, -1), ses = with_last(means, -1)
    cdef cnp.ndarray points = cnp.PyArray_ZEROS(biases.ndim, biases.shape, cnp.NPY_BOOL, 0)
    cdef bint is_regular = True, is_undefined, is_point
    # A little more than the range of as many normal variates, in standard deviations.
    cdef double long_range = 2 + 2 * sqrt(2 * log(last_length(distribution.ordered)))
    cdef double low, high, tie, bias, se
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>biases.size):
        low, high, tie = doubles(minima)[i], doubles(maxima)[i], doubles(tolerances)[i]
        is_undefined = isnan(doubles(estimates)[i])
        bias = doubles(biases)[i] = doubles(means)[i] - doubles(estimates)[i]
        se = doubles(ses)[i] = NAN if is_undefined else doubles(sds)[i]
        is_point = high <= low + tie and not is_undefined
        # An estimate that is all but infinite has a tolerance that would make anything a point.
        is_point &= not fabs(bias) > 2 * tie or high - low <= 1e-6 * fabs(doubles(means)[i])
        (<cnp.npy_bool*>cnp.PyArray_DATA(points))[i] = is_point
        is_regular &= not (is_undefined or is_point) and (
            fabs(bias) <= 0.25 * se and high - low < long_range * se
        )
    return biases, ses, points, is_regular


def count_undefined(values):
    """Count the NaNs along the last axis."""
    cdef cnp.ndarray array = contiguous(values)
    cdef cnp.ndarray counts = cnp.PyArray_ZEROS(array.ndim - 1, array.shape, cnp.NPY_INTP, 0)
    cdef Py_ssize_t n = last_length(array), lane
    cdef int64_t outside[3]  # below, above and NaN
    for lane in range(<Py_ssize_t>counts.size):
        simd.count_outside(doubles(array) + lane * n, n, 0, 0, outside)
        (<Py_ssize_t*>cnp.PyArray_DATA(counts))[lane] = outside[2]
    return counts
