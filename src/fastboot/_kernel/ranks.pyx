"""Reducers that read the counts in sorted order. The data is sorted once, before any replicate."""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, floor, isfinite, sqrt
from libc.stdint cimport INT16_MAX, int16_t, int32_t, int64_t, uint8_t

from fastboot._kernel.reducer cimport Reducer, Tile, add_sums
from fastboot._kernel.sampler cimport weight_t
from fastboot._kernel.simd cimport TILE

from fastboot._kernel.reducer import zero_columns


cdef enum:
    FEW_ROWS = 64  # passing over so few costs less than mispredicting where a walk ends

cdef double BYTES[256]
BYTES[:] = range(256)


cdef inline double as_double(weight_t count) noexcept nogil:
    """Looking a byte up is quicker than converting it."""
    if weight_t is double:
        return count
    else:
        return BYTES[count]


cdef struct Place:
    Py_ssize_t position  # among the sorted rows
    double before  # the count of the rows ahead of it


cdef inline void walk_to(
    Place* place, double rank, const weight_t* counts, const int32_t* units, Py_ssize_t last
) noexcept nogil:
    """Move to the sorted row that holds the resample's order statistic of this rank."""
    # Real weights add up with rounding error, and so could walk off either end.
    while place.before > rank and place.position > 0:
        place.position -= 1
        place.before -= counts[units[place.position]]
    while place.before + counts[units[place.position]] <= rank and place.position < last:
        place.before += counts[units[place.position]]
        place.position += 1


cdef inline int16_t place_of(int16_t rank, const int16_t* through) noexcept nogil:
    """The same row, from the running totals of the counts."""
    cdef int16_t position = 0
    cdef Py_ssize_t j
    for j in range(FEW_ROWS):
        position += through[j] <= rank
    return position


cdef class Anchored(Reducer):
    """Counts the rows ahead of some anchors with vector sums, so that only a few are walked."""

    cdef const int32_t[::1] units
    cdef const double[::1] values
    cdef const Py_ssize_t[::1] anchors
    cdef const double[:, ::1] ahead  # a row for each anchor; the last anchor is the end

    def __init__(self, n_units, units, values, fractions):
        anchors = [int(fraction * max(len(units) - 1, 0)) for fraction in fractions] + [len(units)]
        ahead = zero_columns(len(anchors), n_units)
        self.units = as_units(units)
        self.values = values
        self.anchors = np.array(anchors, dtype=np.intp)
        cdef double[:, ::1] lines = ahead
        cdef Py_ssize_t line, j
        for line in range(lines.shape[0]):
            for j in range(self.anchors[line]):
                lines[line, self.units[j]] += 1
        self.ahead = lines
        self.n_units = n_units
        self.n_scratch = len(anchors) * TILE

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r, j
        cdef double size
        add_sums(tile, self.ahead, tile.scratch, TILE)
        for r in range(tile.n_replicates):
            size = tile.scratch[self.n_scratch - TILE + r]
            if size > 0:
                self.finish(tile, r, size, out + r)
            else:
                for j in range(self.n_outputs):
                    out[j * tile.out_stride + r] = NAN

    cdef void finish(self, const Tile* tile, Py_ssize_t r, double size, double* out) noexcept nogil:
        pass

    cdef Place anchor(self, const Tile* tile, Py_ssize_t r, Py_ssize_t which) noexcept nogil:
        return Place(self.anchors[which], tile.scratch[which * TILE + r])

    cdef void walk(self, const Tile* tile, Py_ssize_t r, Place* place, double rank) noexcept nogil:
        cdef Py_ssize_t last = self.values.shape[0] - 1
        if tile.wide:
            walk_to(place, rank, <double*>tile.counts + r * tile.stride, &self.units[0], last)
        else:
            walk_to(place, rank, <uint8_t*>tile.counts + r * tile.stride, &self.units[0], last)


cdef class Neighbours(Anchored):
    """The two order statistics between which a quantile lies.

    Under real weights, both are the value at which the cumulative weight passes the fraction.
    """

    cdef double fraction

    def __init__(self, n_units, units, values, fraction):
        super().__init__(n_units, units, values, [fraction])
        self.fraction = fraction
        self.n_outputs = 2

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t n = self.values.shape[0], r, j
        if tile.wide or not 0 < n <= FEW_ROWS:
            Anchored.reduce(self, tile, out)
            return
        cdef int16_t through[TILE][FEW_ROWS]
        cdef int16_t size, rank
        cdef const int32_t* units = &self.units[0]
        cdef const uint8_t* counts
        for r in range(tile.n_replicates):
            counts, size = <uint8_t*>tile.counts + r * tile.stride, 0
            for j in range(n):
                size += counts[units[j]]
                through[r][j] = size
            for j in range(n, FEW_ROWS):
                through[r][j] = INT16_MAX
        for r in range(tile.n_replicates):
            size = through[r][n - 1]
            rank = <int16_t>((size - 1) * self.fraction)
            for j in range(2):
                out[j * tile.out_stride + r] = (
                    self.values[place_of(min(rank + j, size - 1), through[r])] if size else NAN
                )

    cdef void finish(self, const Tile* tile, Py_ssize_t r, double size, double* out) noexcept nogil:
        cdef Place place = self.anchor(tile, r, 0)
        cdef double rank = size * self.fraction if tile.real else floor((size - 1) * self.fraction)
        self.walk(tile, r, &place, rank)
        out[0] = self.values[place.position]
        self.walk(tile, r, &place, rank if tile.real else min(rank + 1, size - 1))
        out[tile.out_stride] = self.values[place.position]


cdef double sum_between(
    const weight_t* counts, const int32_t* units, const double* values, Py_ssize_t n, double origin
) noexcept nogil:
    cdef double sums[4]  # several chains hide the latency of addition
    cdef Py_ssize_t j, k
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    for j in range(0, n - 3, 4):
        for k in range(4):
            sums[k] += as_double(counts[units[j + k]]) * (values[j + k] - origin)
    for j in range(max(n, 0) & -4, n):
        sums[0] += counts[units[j]] * (values[j] - origin)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef class TrimmedMean(Anchored):
    """The mean after cutting proportion * size, rounded down to whole rows, from each end."""

    cdef double proportion

    def __init__(self, n_units, units, values, proportion):
        super().__init__(n_units, units, values, [proportion, 1 - proportion])
        self.proportion = proportion
        self.n_outputs = 1

    cdef void finish(self, const Tile* tile, Py_ssize_t r, double size, double* out) noexcept nogil:
        cdef double cut = self.proportion * size if tile.real else floor(self.proportion * size)
        cdef double inner = 0
        cdef Place first = self.anchor(tile, r, 0), last = self.anchor(tile, r, 1)
        self.walk(tile, r, &first, cut)
        self.walk(tile, r, &last, size - cut - (not tile.real))
        cdef double low = self.values[first.position], high = self.values[last.position]
        if low == high or not (isfinite(low) and isfinite(high)):
            out[0] = low if low == high else low + high
            return
        # Sum about the kept value nearest zero: an offset drops out, an outlier is no origin.
        cdef double origin = min(max(low, 0.0), high)
        cdef Py_ssize_t j = first.position + 1, n = last.position - j
        cdef const int32_t* units = &self.units[j]
        cdef double at_low
        if tile.wide:
            inner = sum_between(
                <double*>tile.counts + r * tile.stride, units, &self.values[j], n, origin
            )
            at_low = (<double*>tile.counts)[r * tile.stride + self.units[first.position]]
        else:
            inner = sum_between(
                <uint8_t*>tile.counts + r * tile.stride, units, &self.values[j], n, origin
            )
            at_low = (<uint8_t*>tile.counts)[r * tile.stride + self.units[first.position]]
        inner += (first.before + at_low - cut) * (low - origin)
        inner += (size - cut - last.before) * (high - origin)
        out[0] = origin + inner / (size - 2 * cut)


cdef as_units(indices):
    """Indices as the loops read them, with one more so that the first always exists."""
    units = np.zeros(len(indices) + 1, np.int32)
    units[:len(indices)] = indices
    return units


ctypedef fused total_t:  # whole counts add up faster as integers
    int64_t
    double


cdef inline total_t running_counts(
    const weight_t* counts, const int32_t[::1] units, total_t* before
) noexcept nogil:
    cdef Py_ssize_t j, n = units.shape[0] - 1
    cdef const int32_t* own = &units[0]
    cdef total_t total = 0
    for j in range(n):
        before[j] = total
        total += <total_t>counts[own[j]]
    before[n] = total
    return total


cdef class AreaUnderCurve(Reducer):
    """The share of (positive, negative) pairs that the scores put in order, ties as half.

    `negatives` are units in order of score. `lower` and `upper` say, for each positive, how many
    negatives score less than it and no more than it.
    """

    cdef const int32_t[::1] negatives, positives, lower, upper

    def __init__(self, n_units, negatives, positives, lower, upper):
        self.negatives, self.positives = as_units(negatives), as_units(positives)
        self.lower, self.upper = as_units(lower), as_units(upper)
        self.n_units = n_units
        self.n_outputs = 1
        self.n_scratch = len(negatives) + 1

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(tile.n_replicates):
            if tile.wide:
                out[r] = area(self, <double*>tile.counts + r * tile.stride, tile.scratch)
            else:
                out[r] = area(self, <uint8_t*>tile.counts + r * tile.stride, <int64_t*>tile.scratch)


cdef double area(AreaUnderCurve curve, const weight_t* counts, total_t* before) noexcept nogil:
    cdef double n_negative = running_counts(counts, curve.negatives, before)
    cdef total_t n_positive = 0, wins = 0, count
    cdef Py_ssize_t j
    for j in range(curve.positives.shape[0] - 1):
        count = <total_t>counts[curve.positives[j]]
        n_positive += count
        wins += count * (before[curve.lower[j]] + before[curve.upper[j]])
    return wins / (2 * n_positive * n_negative)


cdef class RankCorrelation(Reducer):
    """Spearman's correlation, with midranks taken afresh in each resample.

    `by_x` and `by_y` are units in the order of each column. `ties` has a row for each entry of
    `by_x`: where its run of equal values starts and ends in x's order, then in y's.
    """

    cdef const int32_t[::1] by_x, by_y
    cdef const int32_t[:, ::1] ties

    def __init__(self, n_units, by_x, by_y, ties):
        self.by_x, self.by_y = as_units(by_x), as_units(by_y)
        self.ties = np.ascontiguousarray(ties, dtype=np.int32)
        self.n_units = n_units
        self.n_outputs = 1
        self.n_scratch = 2 * (len(by_x) + 1)

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(tile.n_replicates):
            if tile.wide:
                out[r] = correlate(self, <double*>tile.counts + r * tile.stride, tile.scratch)
            else:
                out[r] = correlate(
                    self, <uint8_t*>tile.counts + r * tile.stride, <int64_t*>tile.scratch
                )


cdef double correlate(
    RankCorrelation ranks, const weight_t* counts, total_t* before_x
) noexcept nogil:
    cdef total_t* before_y = before_x + ranks.by_x.shape[0]
    cdef total_t size = running_counts(counts, ranks.by_x, before_x)
    cdef double xx = 0, xy = 0, yy = 0, x, y, count
    cdef Py_ssize_t j
    running_counts(counts, ranks.by_y, before_y)
    for j in range(ranks.ties.shape[0]):
        count = as_double(counts[ranks.by_x[j]])
        x = before_x[ranks.ties[j, 0]] + before_x[ranks.ties[j, 1]] - size
        y = before_y[ranks.ties[j, 2]] + before_y[ranks.ties[j, 3]] - size
        xx += count * x * x
        xy += count * x * y
        yy += count * y * y
    return xy / sqrt(xx * yy)


cdef class LargestGap(Reducer):
    """The largest distance between a resample's distribution function and the data's.

    `units` are in order of value, and `last_of_ties` is 1 where the next value differs.
    """

    cdef const int32_t[::1] units, last_of_ties

    def __init__(self, n_units, units, last_of_ties):
        self.units, self.last_of_ties = as_units(units), as_units(last_of_ties)
        self.n_units = n_units
        self.n_outputs = 1

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(tile.n_replicates):
            if tile.wide:
                out[r] = largest_gap(self, <double*>tile.counts + r * tile.stride)
            else:
                out[r] = largest_gap(self, <uint8_t*>tile.counts + r * tile.stride)


cdef double largest_gap(LargestGap gaps, const weight_t* counts) noexcept nogil:
    cdef Py_ssize_t n = gaps.units.shape[0] - 1, j, surplus = 0, most = 0, least = 0
    for j in range(n):
        surplus += <Py_ssize_t>counts[gaps.units[j]] - 1
        most = max(most, surplus * gaps.last_of_ties[j])
        least = min(least, surplus * gaps.last_of_ties[j])
    return <double>max(most, -least) / n


cdef class Beyond(Reducer):
    """The rows whose key is above a threshold that each replicate has as its input.

    The outputs are their number, the sum of their values, and the distance from the threshold to
    the nearest key that is drawn. `units`, `keys` and `values` are in order of key. Vector sums
    cover the rows from `anchor` on, so that only those between it and the threshold are walked.
    """

    cdef const int32_t[::1] units
    cdef const double[::1] keys, values
    cdef const double[:, ::1] from_anchor
    cdef Py_ssize_t anchor
    cdef bint inclusive  # a key that equals the threshold is beyond it

    def __init__(self, n_units, units, keys, values, anchor, inclusive):
        from_anchor = zero_columns(2, n_units)
        from_anchor[0, :n_units] = np.bincount(units[anchor:], minlength=n_units)
        from_anchor[1, :n_units] = np.bincount(units[anchor:], values[anchor:], n_units)
        self.units, self.keys, self.values = as_units(units), keys, values
        self.from_anchor, self.anchor, self.inclusive = from_anchor, anchor, inclusive
        self.n_units, self.n_inputs, self.n_outputs = n_units, 1, 3

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r, step = tile.out_stride
        add_sums(tile, self.from_anchor, out, step)
        for r in range(tile.n_replicates):
            if tile.wide:
                cut(self, <double*>tile.counts + r * tile.stride, tile.inputs[r], out + r, step)
            else:
                cut(self, <uint8_t*>tile.counts + r * tile.stride, tile.inputs[r], out + r, step)


cdef void cut(
    Beyond rows, const weight_t* counts, double threshold, double* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t n = rows.keys.shape[0], first = 0, left = n + 1, j
    cdef double count = 0, total = 0, gap = INFINITY, key
    while left > 1:  # find the first row beyond, with no branch to guess; there is none beyond NaN
        key = rows.keys[first + (left >> 1) - 1]
        first += (left >> 1) * (1 - (key >= threshold if rows.inclusive else key > threshold))
        left -= left >> 1
    for j in range(min(first, rows.anchor), max(first, rows.anchor)):
        count += counts[rows.units[j]]
        total += counts[rows.units[j]] * rows.values[j]
    if first <= rows.anchor:
        out[0], out[step] = out[0] + count, out[step] + total
    elif 2 * count < out[0] and 2 * fabs(total) <= fabs(out[step]):
        out[0], out[step] = out[0] - count, out[step] - total
    else:  # taking so much away would leave its rounding error
        out[0] = out[step] = 0
        for j in range(first, n):
            out[0] += counts[rows.units[j]]
            out[step] += counts[rows.units[j]] * rows.values[j]
    for j in range(first, n):
        if counts[rows.units[j]]:
            gap = rows.keys[j] - threshold
            break
    for j in reversed(range(first)):
        if counts[rows.units[j]]:
            gap = min(gap, threshold - rows.keys[j])
            break
    out[2 * step] = gap


def concordance_with_earlier(const Py_ssize_t[::1] n_earlier, const Py_ssize_t[::1] ranks):
    """For each row i, the sum of sign(ranks[i] - ranks[j]) over j < n_earlier[i], which rises.

    A Fenwick tree makes this O(n log n).
    """
    cdef Py_ssize_t n = ranks.shape[0], i, node, added = 0
    cdef int64_t[::1] tree = np.zeros(n + 1, dtype=np.int64), out = np.zeros(n, dtype=np.int64)
    with nogil:
        for i in range(n):
            while added < n_earlier[i]:
                node = ranks[added] + 1
                while node <= n:
                    tree[node] += 1
                    node += node & -node
                added += 1
            out[i] = count_below(tree, ranks[i]) + count_below(tree, ranks[i] + 1) - added
    return np.asarray(out)


cdef inline int64_t count_below(const int64_t[::1] tree, Py_ssize_t node) noexcept nogil:
    cdef int64_t count = 0
    while node > 0:
        count += tree[node]
        node -= node & -node
    return count
