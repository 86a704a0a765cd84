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


cdef double FARTHEST = 25  # an expanded level stays within this fraction of its tail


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
    cdef readonly cnp.ndarray ordered, count, first, last, mean
    cdef public cnp.ndarray deviation

    def __init__(self, cnp.ndarray replicates):
        self.ordered = cnp.PyArray_FROM_OTF(
            replicates, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_DEFAULT | cnp.NPY_ARRAY_ENSURECOPY
        )
        self.n = last_length(self.ordered)
        self.tail = sort_tails(self.ordered, self.n)
        self.count, self.first, self.last, self.mean, self.deviation = [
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
        cdef double mean = first + last, deviation = INFINITY if n else NAN
        cdef fb_moments sums
        if isfinite(first) and isfinite(last):
            sums = simd.moments(ordered, NULL, n, origin, 1 / unit, 0)
            mean = origin + unit * (sums.total / n)
            deviation = unit * sqrt((sums.squares - sums.total * sums.total / n) / (n - 1))
        doubles(self.count)[lane], doubles(self.first)[lane] = n, first
        doubles(self.last)[lane], doubles(self.mean)[lane] = last, mean
        doubles(self.deviation)[lane] = deviation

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

    def share_below(self, estimate, tolerance):
        """Ties count as half."""
        cdef cnp.ndarray centres = contiguous(estimate), widths = contiguous(tolerance)
        cdef cnp.ndarray shares = with_last(self.ordered, 1)
        cdef const double* values = doubles(self.ordered)
        cdef Py_ssize_t lane
        cdef int64_t counts[3]
        cdef double centre, width
        for lane in range(self.n_lanes):
            centre, width = doubles(centres)[lane], doubles(widths)[lane]
            simd.count_outside(values, self.n, centre - width, centre + width, counts)
            values += self.n
            doubles(shares)[lane] = 0.5 + (counts[0] - counts[1]) / (2 * doubles(self.count)[lane])
        return shares


cdef inline double corrected(double bias, double z, double a, double* stretch) noexcept nogil:
    """The level to which BCa moves the normal quantile `z`."""
    # Past the pole of the transformation, the limit is the end of the distribution.
    stretch[0] = 1 / fmax(1 - a * (bias + z), 1e-3)
    # With every replicate on one side of the estimate, there is no level.
    return erfc(-(bias + (bias + z) * stretch[0]) / sqrt(2)) / 2 + 0 * bias * a


def corrected_levels(shares, tails, accelerations, expansions=None):
    """BCa's levels for these tail probabilities, and their variances times the replicates' number.

    `shares` of the replicates are below the estimate. With `expansions`, as `influence` gives them,
    Student's quantile takes the place of the normal one.
    """
    cdef cnp.ndarray below = contiguous(shares), wanted = contiguous(tails)
    cdef cnp.ndarray skews = contiguous(accelerations)
    cdef cnp.ndarray wider = below if expansions is None else contiguous(expansions)
    cdef Py_ssize_t k = last_length(wanted), n_wanted = wanted.size, i
    cdef cnp.ndarray levels = with_last(below, k), variances = with_last(below, k)
    cdef double share, bias, a, tail, z, stretch, shift, level, pull, wide, farthest
    cdef const double* own
    for i in range(<Py_ssize_t>levels.size):
        share, a = doubles(below)[i // k], doubles(skews)[i // k]
        tail = doubles(wanted)[i % n_wanted]
        bias, z = normal_quantile(share), normal_quantile(tail)
        level = corrected(bias, z, a, &stretch)
        if expansions is not None and not isnan(level):
            own = doubles(wider) + 3 * (i // k)
            z = own[0] * t_quantile(tail, own[1])
            wide = corrected(bias, z, a, &stretch)
            # Any farther out, a limit would be the last replicate, and would never settle.
            farthest = tail / FARTHEST if tail < 0.5 else 1 - (1 - tail) / FARTHEST
            if tail < 0.5:
                level = max(wide, min(level, farthest))
            else:
                level = min(wide, max(level, farthest))
            stretch = stretch if level == wide else 0
        # The bias is estimated from the same replicates; `pull` is the level's slope in the share.
        shift = (bias + z) * stretch
        pull = exp(-shift * (bias + shift / 2)) * (1 + stretch * stretch) if stretch else 0
        doubles(levels)[i] = level
        doubles(variances)[i] = fabs(
            level * (1 - level)
            + pull * (pull * share * (1 - share) - 2 * (min(level, share) - level * share))
        )
    return levels, variances


def centre_and_spread(law, estimate, tolerance):
    """The bias and standard error, which lanes are a single point, and whether all is regular.

    It is regular if no lane is such a point, no estimate is NaN, and no lane's replicates lie far
    from their estimate or have very long tails.
    """
    cdef cnp.ndarray first = contiguous(law.first), last = contiguous(law.last)
    cdef cnp.ndarray mean = contiguous(law.mean), deviation = contiguous(law.deviation)
    cdef cnp.ndarray centres = contiguous(estimate), widths = contiguous(tolerance)
    cdef cnp.ndarray bias = with_last(mean, -1), error = with_last(mean, -1)
    cdef cnp.ndarray points = cnp.PyArray_ZEROS(bias.ndim, bias.shape, cnp.NPY_BOOL, 0)
    cdef bint regular = True, unknown, point
    cdef double long_range = 2 + 2 * sqrt(2 * log(last_length(law.ordered)))  # in deviations
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>bias.size):
        unknown = isnan(doubles(centres)[i])
        point = doubles(last)[i] <= doubles(first)[i] + doubles(widths)[i] and not unknown
        doubles(bias)[i] = doubles(mean)[i] - doubles(centres)[i]
        # An estimate that is all but infinite has a tolerance that would make anything a point.
        point &= not fabs(doubles(bias)[i]) > 2 * doubles(widths)[i] or (
            doubles(last)[i] - doubles(first)[i] <= 1e-6 * fabs(doubles(mean)[i])
        )
        doubles(error)[i] = NAN if unknown else doubles(deviation)[i]
        (<cnp.npy_bool*>cnp.PyArray_DATA(points))[i] = point
        regular &= not (unknown or point) and (
            fabs(doubles(bias)[i]) < 0.3 * doubles(error)[i]
            and doubles(last)[i] - doubles(first)[i] < long_range * doubles(error)[i]
        )
    return bias, error, points, regular


def count_undefined(values):
    """The NaNs along the last axis."""
    cdef cnp.ndarray array = contiguous(values)
    cdef cnp.ndarray counts = cnp.PyArray_ZEROS(array.ndim - 1, array.shape, cnp.NPY_INTP, 0)
    cdef Py_ssize_t n = last_length(array), lane
    cdef int64_t found[3]
    for lane in range(<Py_ssize_t>counts.size):
        simd.count_outside(doubles(array) + lane * n, n, 0, 0, found)
        (<Py_ssize_t*>cnp.PyArray_DATA(counts))[lane] = found[2]
    return counts
