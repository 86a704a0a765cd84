"""Summaries of replicates, compiled because a small call would spend most of its time here.

Replicates lie along the last axis, and the axes before it are independent lanes.
"""

import numpy as np

from fastboot._inference import ties

from libc.math cimport (
    INFINITY, NAN, ceil, erfc, exp, fabs, floor, fmax, frexp, isfinite, isinf, isnan, ldexp, pow,
    sqrt,
)


cdef inline double unit_above(double size) noexcept nogil:
    """A power of two in which values of this size can be cubed safely."""
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1, max(min(exponent, 1000), -1000))


cdef Py_ssize_t sort_tails(values) except -1:
    """Most limits lie in the tails, so of many replicates only those are sorted. NaN goes last."""
    cdef Py_ssize_t n = values.shape[values.ndim - 1], tail = n // 12
    if n >= 1 << 16:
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

    cdef const double[:, ::1] rows
    cdef const double[:, ::1] facts
    cdef tuple lanes
    cdef Py_ssize_t tail  # if not 0, only so many values at each end of `ordered` are in order
    cdef readonly object ordered, count, first, last, mean
    cdef public object deviation

    def __init__(self, replicates):
        self.ordered = np.array(replicates, order="C")
        self.tail = sort_tails(self.ordered)
        self.lanes = self.ordered.shape[:self.ordered.ndim - 1]
        self.rows = self.ordered.reshape(-1, self.ordered.shape[self.ordered.ndim - 1])
        facts = np.empty((5, self.rows.shape[0]))
        cdef double[:, ::1] out = facts
        cdef Py_ssize_t lane
        with nogil:
            for lane in range(out.shape[1]):
                describe(&self.rows[lane, 0], self.rows.shape[1], &out[0, lane], out.shape[1])
        self.facts = out
        self.count, self.first, self.last, self.mean, self.deviation = facts.reshape(
            5, *self.lanes, 1
        )

    def limits(self, levels, variances=None):
        """Quantiles, and their Monte Carlo errors.

        A level's own error, whose variance is by default binomial, becomes one in the limit through
        the slope of the quantiles there.
        """
        cdef Py_ssize_t k = levels.shape[levels.ndim - 1], lane, j
        around = np.empty(self.lanes + (3 * k,))
        around[..., :k] = levels
        around[..., k:2 * k] = levels * (1 - levels) if variances is None else variances
        cdef double[:, ::1] out = around.reshape(-1, 3 * k)
        cdef double reach
        for lane in range(out.shape[0]):
            for j in range(k):
                reach = 2 * sqrt(out[lane, k + j] / self.facts[0, lane])
                out[lane, k + j], out[lane, 2 * k + j] = out[lane, j] - reach, out[lane, j] + reach
        found = self.quantile(around)
        return found[..., :k], (found[..., 2 * k:] - found[..., k:2 * k]) / 4

    def share_below(self, estimate, tolerance):
        """Ties count as half."""
        below, above, _ = ties.tally(self.ordered, estimate, tolerance)
        return 0.5 + (below - above)[..., None] / (2 * self.count)

    def quantile(self, levels):
        """Linear between order statistics, at levels of shape (*lanes, k) or (k,)."""
        result = np.empty(self.lanes + levels.shape[levels.ndim - 1:])
        result[...] = levels
        cdef double[:, ::1] out = result.reshape(-1, result.shape[result.ndim - 1])
        cdef Py_ssize_t lane, k, n = self.rows.shape[1]
        if self.tail:
            positions = result * (self.count - 1)
            if np.any((positions > self.tail - 2) & (positions < n - self.tail + 1)):
                self.ordered.sort()
                self.tail = 0
        for lane in range(out.shape[0]):
            for k in range(out.shape[1]):
                out[lane, k] = quantile(&self.rows[lane, 0], self.facts[0, lane], out[lane, k])
        return result


cdef double quantile(const double* ordered, double count, double level) noexcept nogil:
    if count == 0 or isnan(level):
        return NAN
    cdef double position = (count - 1) * min(max(level, 0.0), 1.0)
    cdef double lower = ordered[<Py_ssize_t>position], upper = ordered[<Py_ssize_t>ceil(position)]
    if isinf(lower) or isinf(upper):
        return lower if isinf(lower) else upper
    return lower + (upper - lower) * (position - floor(position))


cdef void describe(
    const double* ordered, Py_ssize_t n, double* out, Py_ssize_t step
) noexcept nogil:
    """Count, ends, mean and standard deviation: exact for a constant, and safe at any scale."""
    while n > 0 and isnan(ordered[n - 1]):
        n -= 1
    cdef double first = ordered[0], last = ordered[max(n - 1, 0)], origin = ordered[n // 2]
    cdef double unit = unit_above(last - first), scale = 1 / unit, total = 0, squares = 0, scaled
    cdef Py_ssize_t i
    out[0], out[step], out[2 * step] = n, first, last
    if not (isfinite(first) and isfinite(last)):
        out[3 * step], out[4 * step] = first + last, INFINITY if n else NAN
        return
    for i in range(n):
        scaled = (ordered[i] - origin) * scale
        total += scaled
        squares += scaled * scaled
    out[3 * step] = origin + unit * (total / n)
    out[4 * step] = unit * sqrt((squares - total * total / n) / (n - 1))


def corrected_levels(shares, z0, z, accelerations):
    """BCa's levels for the normal quantiles `z`, and their variances times the replicates' number.

    `shares` of the replicates are below the estimate, and `z0` are the normal quantiles of those.
    """
    result = np.empty((2, *shares.shape[:shares.ndim - 1], z.shape[z.ndim - 1]))
    result[0] = z
    cdef const double[:] share = shares.reshape(-1), bias = z0.reshape(-1)
    cdef const double[:] a = accelerations.reshape(-1)
    cdef double[:, :, ::1] out = result.reshape(2, share.shape[0], -1)
    cdef double total, stretch, shift, level, pull, covariance
    cdef Py_ssize_t lane, j
    for lane in range(out.shape[1]):
        for j in range(out.shape[2]):
            total = bias[lane] + out[0, lane, j]
            # Past the pole of the transformation, the limit is the end of the distribution.
            stretch = 1 / fmax(1 - a[lane] * total, 1e-3)
            shift = total * stretch
            # With every replicate on one side of the estimate, there is no level.
            level = erfc(-(bias[lane] + shift) / sqrt(2)) / 2 + 0 * bias[lane] * a[lane]
            # z0 is estimated from the same replicates; `pull` is the level's slope in the share.
            pull = exp(-shift * (bias[lane] + shift / 2)) * (1 + stretch * stretch)
            covariance = min(level, share[lane]) - level * share[lane]
            out[0, lane, j] = level
            out[1, lane, j] = fabs(
                level * (1 - level)
                + pull * (pull * share[lane] * (1 - share[lane]) - 2 * covariance)
            )
    return result


def acceleration(jackknives, tolerance):
    """A sixth of the skewness of the statistic's linear part, from each sample's jackknife.

    Values that are not finite are left out. If the rest are all tied, the result is 0.
    """
    cdef const double[:] tolerances = tolerance.reshape(-1)
    cdef Py_ssize_t n_lanes = tolerances.shape[0], lane
    cdef double[:, ::1] sums = np.zeros((n_lanes, 3))
    cdef const double[:, ::1] values
    for jackknife in map(np.ascontiguousarray, jackknives):
        values = jackknife.reshape(n_lanes, jackknife.shape[jackknife.ndim - 1])
        with nogil:
            for lane in range(n_lanes):
                add_effects(&values[lane, 0], values.shape[1], tolerances[lane], &sums[lane, 0])
    result = np.zeros(n_lanes)
    cdef double[::1] out = result
    for lane in range(n_lanes):
        if sums[lane, 1] > 0:
            out[lane] = sums[lane, 2] / (6 * pow(sums[lane, 1], 1.5))
    return result.reshape(tolerance.shape)


cdef void add_effects(const double* values, Py_ssize_t n, double tie, double* sums) noexcept nogil:
    """`sums` holds a unit, and in that unit the totals of the effects squared and cubed."""
    cdef double origin = NAN, count = 0, total = 0, reach = 0, effect
    cdef Py_ssize_t i
    for i in range(n):
        if isfinite(values[i]):
            if count == 0:
                origin = values[i]
            count += 1
            total += values[i] - origin
            reach = max(reach, fabs(values[i] - origin))
    if reach <= tie:
        return
    cdef double unit = fmax(sums[0], unit_above(reach)), scale = (count - 1) / count / unit
    cdef double second = sums[1] * pow(sums[0] / unit, 2), third = sums[2] * pow(sums[0] / unit, 3)
    cdef double centre = total / count
    for i in range(n):
        if isfinite(values[i]):
            effect = (centre - (values[i] - origin)) * scale
            second += effect * effect
            third += effect * effect * effect
    sums[0], sums[1], sums[2] = unit, second, third
