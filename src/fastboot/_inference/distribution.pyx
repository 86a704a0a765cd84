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


cdef inline double unit_above(double size) noexcept nogil:
    """A power of two in which values of this size can be cubed safely."""
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, max(min(exponent, 1000), -1000))


cdef Py_ssize_t sort_tails(values, Py_ssize_t n) except -1:
    """Most limits lie in the tails, so of many replicates only those are sorted. NaN goes last."""
    cdef Py_ssize_t tail = n // 12
    if n >= 1 << 12:
        values.partition(tail)
        values[..., tail:].partition(n - 2 * tail)
        values[..., :tail].sort()
        values[..., n - tail:].sort()
        if not np.isnan(values[..., n - tail]).any():
            return tail
    values.sort()
    return 0


cdef class Distribution:
    """The replicates that are not NaN. Each summary has shape (*lanes, 1)."""

    cdef Py_ssize_t n, n_lanes
    cdef Py_ssize_t tail  # if not 0, only so many values at each end of `ordered` are in order
    cdef readonly cnp.ndarray ordered, count, minimum, maximum, mean
    cdef public cnp.ndarray sd

    def __init__(self, cnp.ndarray replicates):
        self.ordered = cnp.PyArray_FROM_OTF(
            replicates, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_DEFAULT | cnp.NPY_ARRAY_ENSURECOPY
        )
        self.n = last_length(self.ordered)
        self.tail = sort_tails(self.ordered, self.n)
        self.count, self.minimum, self.maximum, self.mean, self.sd = [
            with_last(self.ordered, 1) for _ in range(5)
        ]
        self.n_lanes = self.count.size
        cdef Py_ssize_t lane
        with nogil:
            for lane in range(self.n_lanes):
                self.describe(lane)

    cdef void describe(self, Py_ssize_t lane) noexcept nogil:
        """Count, ends, mean and standard deviation: exact for a constant, and safe at any scale."""
        cdef const double* ordered = doubles(self.ordered) + lane * self.n
        cdef Py_ssize_t n = self.n
        while n > 0 and isnan(ordered[n - 1]):
            n -= 1
        cdef double first = ordered[0], last = ordered[max(n - 1, 0)], origin = ordered[n // 2]
        cdef double unit = unit_above(last - first)
        cdef double mean = first + last, sd = INFINITY if n else NAN
        cdef fb_moments sums
        if isfinite(first) and isfinite(last):
            sums = simd.moments(ordered, NULL, n, origin, 1 / unit, 0)
            mean = origin + unit * (sums.total / n)
            sd = unit * sqrt((sums.squares - sums.total * sums.total / n) / (n - 1))
        doubles(self.count)[lane], doubles(self.minimum)[lane] = n, first
        doubles(self.maximum)[lane], doubles(self.mean)[lane] = last, mean
        doubles(self.sd)[lane] = sd

    cdef double at(self, Py_ssize_t lane, double level) except? -1:
        """The quantile, linear between order statistics."""
        cdef const double* ordered = doubles(self.ordered) + lane * self.n
        cdef double count = doubles(self.count)[lane]
        if count == 0 or isnan(level):
            return NAN
        cdef double position = (count - 1) * min(max(level, 0.0), 1.0)
        if self.tail and self.tail - 2 < position < self.n - self.tail + 1:
            self.ordered.sort()
            self.tail = 0
        cdef double low = ordered[<Py_ssize_t>position], high = ordered[<Py_ssize_t>ceil(position)]
        if isinf(low) or isinf(high):
            return low if isinf(low) else high
        return low + (high - low) * (position - floor(position))

    def quantile(self, levels):
        """At levels of shape (*lanes, k) or (k,)."""
        cdef cnp.ndarray given = self.matching(levels)
        cdef Py_ssize_t k = last_length(given), n_given = given.size, i
        cdef cnp.ndarray found = with_last(self.ordered, k)
        for i in range(k * self.n_lanes):
            doubles(found)[i] = self.at(i // k, doubles(given)[i % n_given])
        return found

    cdef cnp.ndarray matching(self, levels):
        cdef cnp.ndarray given = contiguous(levels)
        if given.size not in (last_length(given), last_length(given) * self.n_lanes):
            raise ValueError("The levels do not match the lanes.")
        return given

    def limits(self, levels, variances=None):
        """Quantiles, and their Monte Carlo errors.

        A level's own error, whose variance is by default binomial, becomes one in the limit through
        the slope of the quantiles there.
        """
        cdef cnp.ndarray given = self.matching(levels)
        cdef cnp.ndarray spread = given if variances is None else contiguous(variances)
        cdef Py_ssize_t k = last_length(given), n_given = given.size, lane, i
        if spread.size != n_given:
            raise ValueError("The variances do not match the levels.")
        cdef cnp.ndarray limits = with_last(self.ordered, k), errors = with_last(self.ordered, k)
        cdef double level, reach
        for i in range(k * self.n_lanes):
            lane, level = i // k, doubles(given)[i % n_given]
            reach = level * (1 - level) if variances is None else doubles(spread)[i % n_given]
            reach = 2 * sqrt(reach / doubles(self.count)[lane])
            doubles(limits)[i] = self.at(lane, level)
            doubles(errors)[i] = (self.at(lane, level + reach) - self.at(lane, level - reach)) / 4
        return limits, errors

    def proportion_below(self, estimate, tolerance):
        """Ties count as half."""
        cdef cnp.ndarray centres = contiguous(estimate), widths = contiguous(tolerance)
        cdef cnp.ndarray proportions = with_last(self.ordered, 1)
        cdef const double* values = doubles(self.ordered)
        cdef Py_ssize_t lane
        cdef int64_t counts[3]
        cdef double centre, width
        for lane in range(self.n_lanes):
            centre, width = doubles(centres)[lane], doubles(widths)[lane]
            simd.count_outside(values, self.n, centre - width, centre + width, counts)
            values += self.n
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
            fabs(bias) < 0.3 * se and high - low < long_range * se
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
