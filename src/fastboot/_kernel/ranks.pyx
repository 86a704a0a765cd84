"""Reducers that read the counts in sorted order: quantiles, trimmed means and rank statistics.

They are fast because the data is sorted once, before any replicate. A resample's ranks are then
cumulative sums of its counts, so no resample is ever sorted.

An array of `units` gives the unit of each sorted row, so that `counts[units[j]]` is the count of
the row at *position* j. The *size* of a resample is the total of its counts.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, floor, isfinite, sqrt
from libc.stdint cimport INT16_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t

from fastboot._kernel.reducer cimport Reducer, Tile, sum_under_counts
from fastboot._kernel.sampler cimport count_t
from fastboot._kernel.simd cimport TILE, fb_prefetch

from fastboot._kernel.reducer import zero_columns

ctypedef fused total_t:  # a sum of counts; whole counts add up faster as integers
    uint32_t
    int64_t
    double


cdef enum:
    FEW_ROWS = 64  # passing over so few costs less than mispredicting where a walk ends
    ROWS_IN_CACHE = 50_000  # with more, a lookup in random order is prefetched
    PREFETCH_AHEAD = 32  # rows

cdef double WEIGHT_ROUNDING = 1e-11  # of a sum of weights, as a proportion of their total
cdef double BYTE_AS_DOUBLE[256]
BYTE_AS_DOUBLE[:] = range(256)


cdef inline double as_double(count_t count) noexcept nogil:
    """Return a count as a double. Looking a byte up is quicker than converting it."""
    if count_t is double:
        return count
    else:
        return BYTE_AS_DOUBLE[count]


cdef padded_int32(values):
    """Return the values as int32, with an extra 0 at the end so that element 0 always exists."""
    padded = np.zeros(len(values) + 1, np.int32)
    padded[:len(values)] = values
    return padded


cdef struct SortedRow:
    Py_ssize_t position
    double count_before  # the total count of the rows at lower positions


cdef inline double count_at(
    Py_ssize_t position, const count_t* counts, const int32_t* units, const double* weights
) noexcept nogil:
    """Return a row's count: its unit's, times its weight unless `weights` is NULL."""
    return counts[units[position]] * weights[position] if weights else counts[units[position]]


cdef inline void walk_to_rank(
    SortedRow* row, double rank, const count_t* counts, const int32_t* units,
    const double* weights, Py_ssize_t last,
) noexcept nogil:
    """Move `row` to the one that holds the resample's order statistic of this rank, from 0."""
    cdef double count
    # Fractional weights add up with rounding error, so the walk must stop at positions 0 and last.
    while row.count_before > rank and row.position > 0:
        row.position -= 1
        row.count_before -= count_at(row.position, counts, units, weights)
    while row.position < last:
        count = count_at(row.position, counts, units, weights)
        if row.count_before + count > rank:
            break
        row.count_before += count
        row.position += 1


cdef inline int16_t position_of_rank(int16_t rank, const int16_t* cumulative) noexcept nogil:
    """Return the position of the order statistic of this rank, given FEW_ROWS cumulative counts."""
    cdef int16_t position = 0
    cdef Py_ssize_t j
    for j in range(FEW_ROWS):  # counting, unlike searching, has no branch and is vectorised
        position += cumulative[j] <= rank
    return position


cdef class OrderStatistics(Reducer):
    """The base of the reducers that need a few order statistics of the sorted `values`.

    An *anchor* is the position of one of the data's quantiles, at these `fractions`. Vector sums
    give the count before each anchor. The resample's quantile is near, so only a few rows need to
    be walked from there. If there are `weights`, they multiply the counts of the sorted rows.
    """

    cdef const int32_t[::1] units
    cdef const double[::1] values, weights
    cdef const Py_ssize_t[::1] anchors  # an extra, last anchor is the end, and so gives the size
    cdef const double[:, ::1] rows_before  # at [a, u], how many of unit u's rows precede anchor a

    def __init__(self, n_units, units, values, fractions, weights=None):
        last = max(len(units) - 1, 0)
        anchors = [int(fraction * last) for fraction in fractions] + [len(units)]
        if weights is not None and len(units):
            cumulative = np.cumsum(weights)
            positions = np.searchsorted(cumulative, np.multiply(fractions, cumulative[last]))
            anchors[:len(fractions)] = np.minimum(positions, last)
        self.weights = weights
        self.units = padded_int32(units)
        self.values = values
        self.anchors = np.array(anchors, dtype=np.intp)
        cdef double[:, ::1] rows_before = zero_columns(len(anchors), n_units)
        cdef Py_ssize_t anchor, j
        for anchor in range(rows_before.shape[0]):
            for j in range(self.anchors[anchor]):
                rows_before[anchor, self.units[j]] += 1 if weights is None else self.weights[j]
        self.rows_before = rows_before
        self.n_units = n_units
        self.n_scratch = len(anchors) * TILE  # the counts before them, of shape (anchors, TILE)

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r, j
        cdef double size
        sum_under_counts(tile, self.rows_before, tile.scratch, TILE)
        for r in range(tile.n_replicates):
            size = tile.scratch[self.n_scratch - TILE + r]
            if size > 0:
                self.write_outputs(tile, r, size, out + r)
            else:
                for j in range(self.n_outputs):
                    out[j * tile.out_stride + r] = NAN

    cdef void write_outputs(
        self, const Tile* tile, Py_ssize_t r, double size, double* out
    ) noexcept nogil:
        """Write the outputs of replicate r, whose size is positive. Subclasses implement this."""

    cdef SortedRow anchor_row(
        self, const Tile* tile, Py_ssize_t r, Py_ssize_t anchor
    ) noexcept nogil:
        """Return the row at an anchor, with the count before it in replicate r."""
        return SortedRow(self.anchors[anchor], tile.scratch[anchor * TILE + r])

    cdef void walk(
        self, const Tile* tile, Py_ssize_t r, SortedRow* row, double rank
    ) noexcept nogil:
        """Move `row` to replicate r's order statistic of this rank."""
        cdef Py_ssize_t last = self.values.shape[0] - 1
        cdef const int32_t* units = &self.units[0]
        cdef const double* weights = NULL
        if self.weights is not None:
            weights = &self.weights[0]
        if tile.counts_are_doubles:
            walk_to_rank(row, rank, <double*>tile.counts + r * tile.stride, units, weights, last)
        elif weights:
            walk_to_rank(row, rank, <uint8_t*>tile.counts + r * tile.stride, units, weights, last)
        else:  # the commonest case gets a loop of its own
            walk_to_rank(row, rank, <uint8_t*>tile.counts + r * tile.stride, units, NULL, last)


cdef class QuantileNeighbours(OrderStatistics):
    """The two order statistics between which the quantile at this `fraction` lies.

    Under fractional weights, both are the value at which the cumulative weight passes the fraction.
    If it just reaches it, they are the midpoint of that value and the next (Hyndman and Fan's
    type 2), so that neither the weights' scale nor the data's sign matters.
    """

    cdef double fraction
    cdef bint has_fractional_weights  # of the rows, whatever the sampler's counts are

    def __init__(self, n_units, units, values, fraction, weights=None, are_fractional=False):
        super().__init__(n_units, units, values, [fraction], weights)
        self.fraction, self.has_fractional_weights = fraction, are_fractional
        self.n_outputs = 2

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        """Write the outputs. With few rows and byte counts, use cumulative counts, not a walk."""
        cdef Py_ssize_t n = self.values.shape[0], r, j
        if tile.counts_are_doubles or self.weights is not None or not 0 < n <= FEW_ROWS:
            OrderStatistics.reduce(self, tile, out)
            return
        cdef int16_t cumulative[TILE][FEW_ROWS]
        cdef int16_t size, rank
        cdef const int32_t* units = &self.units[0]
        cdef const uint8_t* counts
        for r in range(tile.n_replicates):
            counts, size = <uint8_t*>tile.counts + r * tile.stride, 0
            for j in range(n):
                size += counts[units[j]]
                cumulative[r][j] = size
            for j in range(n, FEW_ROWS):
                cumulative[r][j] = INT16_MAX
        for r in range(tile.n_replicates):
            size = cumulative[r][n - 1]
            rank = <int16_t>((size - 1) * self.fraction)
            for j in range(2):
                out[j * tile.out_stride + r] = (
                    self.values[position_of_rank(min(rank + j, size - 1), cumulative[r])]
                    if size else NAN
                )

    cdef void write_outputs(
        self, const Tile* tile, Py_ssize_t r, double size, double* out
    ) noexcept nogil:
        cdef SortedRow row = self.anchor_row(tile, r, 0)
        cdef double lower, upper, slack = size * WEIGHT_ROUNDING  # the first two are ranks
        cdef bint is_real = tile.real or self.has_fractional_weights
        if is_real:
            lower = min(max(size * self.fraction - slack, slack), size - slack)
            upper = min(size * self.fraction + slack, size - slack)
        else:
            lower = floor((size - 1) * self.fraction)
            upper = min(lower + 1, size - 1)
        self.walk(tile, r, &row, lower)
        out[0] = self.values[row.position]
        self.walk(tile, r, &row, upper)
        out[tile.out_stride] = self.values[row.position]
        if is_real and out[0] != out[tile.out_stride]:
            out[0] = out[tile.out_stride] = out[0] / 2 + out[tile.out_stride] / 2


cdef double sum_about_origin(
    const count_t* counts, const int32_t* units, const double* values, Py_ssize_t n, double origin
) noexcept nogil:
    """Return the sum of `values[j] - origin` under the counts, over n sorted rows."""
    cdef double sums[4]  # with several sums, one addition need not wait for the last
    cdef Py_ssize_t j, k
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    for j in range(0, n - 3, 4):
        for k in range(4):
            sums[k] += as_double(counts[units[j + k]]) * (values[j + k] - origin)
    for j in range(max(n, 0) & -4, n):  # those after the last multiple of 4
        sums[0] += counts[units[j]] * (values[j] - origin)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef class TrimmedMean(OrderStatistics):
    """The mean after cutting `proportion` times the size from each end.

    The amount cut is rounded down to whole rows, unless the weights are fractional.
    """

    cdef double proportion

    def __init__(self, n_units, units, values, proportion):
        super().__init__(n_units, units, values, [proportion, 1 - proportion])
        self.proportion = proportion
        self.n_outputs = 1

    cdef void write_outputs(
        self, const Tile* tile, Py_ssize_t r, double size, double* out
    ) noexcept nogil:
        cdef double n_cut = self.proportion * size if tile.real else floor(self.proportion * size)
        cdef double total = 0

        # Find the first and the last row that are kept. With whole counts, the last rank that is
        # kept is 1 less than the count up to the cut.
        cdef SortedRow first = self.anchor_row(tile, r, 0), last = self.anchor_row(tile, r, 1)
        self.walk(tile, r, &first, n_cut)
        self.walk(tile, r, &last, size - n_cut - (not tile.real))
        cdef double low = self.values[first.position], high = self.values[last.position]
        if low == high or not (isfinite(low) and isfinite(high)):
            out[0] = low if low == high else low + high  # infinite or NaN, as the mean is
            return

        # Sum about the point of [low, high] nearest zero. That removes a large offset, and never
        # makes an outlier the origin.
        cdef double origin = min(max(low, 0.0), high)
        cdef Py_ssize_t j = first.position + 1, n_between = last.position - j
        cdef const int32_t* units = &self.units[j]
        cdef double first_count
        if tile.counts_are_doubles:
            total = sum_about_origin(
                <double*>tile.counts + r * tile.stride, units, &self.values[j], n_between, origin
            )
            first_count = (<double*>tile.counts)[r * tile.stride + self.units[first.position]]
        else:
            total = sum_about_origin(
                <uint8_t*>tile.counts + r * tile.stride, units, &self.values[j], n_between, origin
            )
            first_count = (<uint8_t*>tile.counts)[r * tile.stride + self.units[first.position]]

        # The first and the last row count only as far as they are not cut.
        total += (first.count_before + first_count - n_cut) * (low - origin)
        total += (size - n_cut - last.count_before) * (high - origin)
        out[0] = origin + total / (size - 2 * n_cut)


cdef inline total_t accumulate_counts(
    const count_t* counts, const int32_t[::1] padded_units, total_t* count_before
) noexcept nogil:
    """Write the total count before each position and before the end, and return the last."""
    cdef Py_ssize_t j, n = padded_units.shape[0] - 1
    cdef const int32_t* units = &padded_units[0]
    cdef total_t total = 0
    for j in range(n):
        count_before[j] = total
        total += <total_t>counts[units[j]]
    count_before[n] = total
    return total


cdef class AreaUnderCurve(Reducer):
    """The area under the ROC curve.

    It is the proportion of (positive, negative) pairs in which the positive scores higher, with
    ties counted as a half. `negatives` and `positives` are units, the former in order of score. For
    each positive, `n_below` says how many negatives score less, and `n_at_most` how many no more.
    """

    cdef const int32_t[::1] negatives, positives, n_below, n_at_most

    def __init__(self, n_units, negatives, positives, n_below, n_at_most):
        self.negatives, self.positives = padded_int32(negatives), padded_int32(positives)
        self.n_below, self.n_at_most = padded_int32(n_below), padded_int32(n_at_most)
        self.n_units = n_units
        self.n_outputs = 1
        self.n_scratch = len(negatives) + 1

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(tile.n_replicates):
            if tile.counts_are_doubles:
                out[r] = auc(self, <double*>tile.counts + r * tile.stride, tile.scratch)
            else:
                out[r] = auc(self, <uint8_t*>tile.counts + r * tile.stride, <int64_t*>tile.scratch)


cdef double auc(
    AreaUnderCurve reducer, const count_t* counts, total_t* count_before
) noexcept nogil:
    """Return one resample's area under the ROC curve. `count_before` is scratch."""
    cdef double n_negative = accumulate_counts(counts, reducer.negatives, count_before)
    cdef total_t n_positive = 0, twice_wins = 0, count
    cdef Py_ssize_t j
    for j in range(reducer.positives.shape[0] - 1):
        count = <total_t>counts[reducer.positives[j]]
        n_positive += count
        twice_wins += count * (
            count_before[reducer.n_below[j]] + count_before[reducer.n_at_most[j]]
        )
    return twice_wins / (2 * n_positive * n_negative)


cdef class RankCorrelation(Reducer):
    """Spearman's correlation, with midranks taken afresh in each resample.

    `by_x` and `by_y` are the units in the sorted order of each variable. `ties` has the shape
    (rows, 4), in the order of `by_x`. It holds the start and the end of the row's run of tied
    values among the sorted x, and then among the sorted y.
    """

    cdef const int32_t[::1] by_x, by_y
    cdef const int32_t[:, ::1] ties

    def __init__(self, n_units, by_x, by_y, ties):
        self.by_x, self.by_y = padded_int32(by_x), padded_int32(by_y)
        self.ties = np.ascontiguousarray(ties, dtype=np.int32)
        self.n_units = n_units
        self.n_outputs = 1
        self.n_scratch = 2 * (len(by_x) + 1)

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        for r in range(tile.n_replicates):
            if tile.counts_are_doubles:
                out[r] = spearman(self, <double*>tile.counts + r * tile.stride, tile.scratch)
            else:
                out[r] = spearman(
                    self, <uint8_t*>tile.counts + r * tile.stride, <uint32_t*>tile.scratch
                )


cdef double spearman(
    RankCorrelation reducer, const count_t* counts, total_t* before_x
) noexcept nogil:
    """Return one resample's rank correlation. `before_x` is scratch for both cumulative counts."""
    cdef total_t* before_y = before_x + reducer.by_x.shape[0]
    cdef double size = accumulate_counts(counts, reducer.by_x, before_x)
    cdef Py_ssize_t n = reducer.ties.shape[0]
    cdef double sum_xx = 0, sum_xy = 0, sum_yy = 0, x, y, count
    cdef Py_ssize_t j
    accumulate_counts(counts, reducer.by_y, before_y)
    for j in range(n):
        if n > ROWS_IN_CACHE and j + PREFETCH_AHEAD < n:
            fb_prefetch(before_y + reducer.ties[j + PREFETCH_AHEAD, 2])
        count = counts[reducer.by_x[j]] if total_t is double else before_x[j + 1] - before_x[j]
        # Each is twice the row's midrank, less twice the mean rank.
        x = <double>before_x[reducer.ties[j, 0]] + before_x[reducer.ties[j, 1]] - size
        y = <double>before_y[reducer.ties[j, 2]] + before_y[reducer.ties[j, 3]] - size
        sum_xx += count * x * x
        sum_xy += count * x * y
        sum_yy += count * y * y
    return sum_xy / sqrt(sum_xx * sum_yy)


cdef class KolmogorovDistance(Reducer):
    """The Kolmogorov-Smirnov distance between the data and a resample, whose counts are whole.

    `units` are in order of value, and `is_last_of_ties` is 1 where the next value differs.
    """

    cdef const int32_t[::1] units, is_last_of_ties
    cdef const double[:, ::1] rows_in_unit

    def __init__(self, n_units, units, is_last_of_ties):
        self.units, self.is_last_of_ties = padded_int32(units), padded_int32(is_last_of_ties)
        rows_in_unit = zero_columns(1, n_units)
        rows_in_unit[0, :n_units] = np.bincount(units, minlength=n_units)
        self.rows_in_unit, self.n_units = rows_in_unit, n_units
        self.n_outputs = 1

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r
        sum_under_counts(tile, self.rows_in_unit, out, tile.out_stride)  # the sizes, for now
        for r in range(tile.n_replicates):
            if tile.counts_are_doubles:
                out[r] = ks_distance(self, <double*>tile.counts + r * tile.stride, <int64_t>out[r])
            else:
                out[r] = ks_distance(self, <uint8_t*>tile.counts + r * tile.stride, <int64_t>out[r])


cdef double ks_distance(
    KolmogorovDistance reducer, const count_t* counts, int64_t size
) noexcept nogil:
    """Return the largest distance between one resample's distribution function and the data's."""
    cdef int64_t n = reducer.units.shape[0] - 1, j, surplus = 0, highest = 0, lowest = 0
    for j in range(n):
        surplus += <int64_t>counts[reducer.units[j]] * n - size  # the distance, times n and size
        # Only the end of a run of ties counts. Multiplying by the flag spares a branch.
        highest = max(highest, surplus * reducer.is_last_of_ties[j])
        lowest = min(lowest, surplus * reducer.is_last_of_ties[j])
    return <double>max(highest, -lowest) / (<double>n * size)


cdef class AboveThreshold(Reducer):
    """Summarises the rows whose key is above a threshold, which is each replicate's one input.

    The three outputs are the total count of those rows, the sum of their values, and the distance
    from the threshold to the nearest key that is drawn, on either side. `units`, `keys` and
    `values` are in order of key. Vector sums cover the positions from `anchor` on, so that only the
    rows between it and the threshold are walked.
    """

    cdef const int32_t[::1] units
    cdef const double[::1] keys, values
    cdef const double[:, ::1] from_anchor  # each unit's number of rows from there on, and their sum
    cdef Py_ssize_t anchor
    cdef bint inclusive  # whether a key that equals the threshold is above it

    def __init__(self, n_units, units, keys, values, anchor, inclusive):
        from_anchor = zero_columns(2, n_units)
        from_anchor[0, :n_units] = np.bincount(units[anchor:], minlength=n_units)
        from_anchor[1, :n_units] = np.bincount(units[anchor:], values[anchor:], n_units)
        self.units, self.keys, self.values = padded_int32(units), keys, values
        self.from_anchor, self.anchor, self.inclusive = from_anchor, anchor, inclusive
        self.n_units = n_units
        self.n_inputs = 1
        self.n_outputs = 3

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t r, stride = tile.out_stride
        sum_under_counts(tile, self.from_anchor, out, stride)
        for r in range(tile.n_replicates):
            if tile.counts_are_doubles:
                move_to_threshold(
                    self, <double*>tile.counts + r * tile.stride, tile.inputs[r], out + r, stride
                )
            else:
                move_to_threshold(
                    self, <uint8_t*>tile.counts + r * tile.stride, tile.inputs[r], out + r, stride
                )


cdef void move_to_threshold(
    AboveThreshold reducer, const count_t* counts, double threshold, double* out, Py_ssize_t stride
) noexcept nogil:
    """Turn one replicate's count and sum from the anchor on into those above the threshold.

    They are `out[0]` and `out[stride]`. The distance to the nearest key goes to `out[2 * stride]`.
    """
    cdef Py_ssize_t n = reducer.keys.shape[0], first_above = 0, n_candidates = n + 1, j
    cdef double count = 0, total = 0, distance = INFINITY, key

    # A binary search for the first row above the threshold. It multiplies by the comparison, so
    # that there is no branch to mispredict. No row is above a threshold of NaN.
    while n_candidates > 1:
        key = reducer.keys[first_above + (n_candidates >> 1) - 1]
        first_above += (n_candidates >> 1) * (
            1 - (key >= threshold if reducer.inclusive else key > threshold)
        )
        n_candidates -= n_candidates >> 1

    # Add or subtract the rows between that one and the anchor.
    for j in range(min(first_above, reducer.anchor), max(first_above, reducer.anchor)):
        count += counts[reducer.units[j]]
        total += counts[reducer.units[j]] * reducer.values[j]
    if first_above <= reducer.anchor:
        out[0], out[stride] = out[0] + count, out[stride] + total
    elif 2 * count < out[0] and 2 * fabs(total) <= fabs(out[stride]):
        out[0], out[stride] = out[0] - count, out[stride] - total
    else:  # subtracting so much would leave mostly rounding error, so sum afresh
        out[0] = out[stride] = 0
        for j in range(first_above, n):
            out[0] += counts[reducer.units[j]]
            out[stride] += counts[reducer.units[j]] * reducer.values[j]

    # Find the nearest drawn key above, and then below.
    for j in range(first_above, n):
        if counts[reducer.units[j]]:
            distance = reducer.keys[j] - threshold
            break
    for j in reversed(range(first_above)):
        if counts[reducer.units[j]]:
            distance = min(distance, threshold - reducer.keys[j])
            break
    out[2 * stride] = distance


def concordance_with_earlier(const Py_ssize_t[::1] n_earlier, const Py_ssize_t[::1] ranks):
    """Return, for each row i, the sum of sign(ranks[i] - ranks[j]) over j < n_earlier[i].

    `n_earlier` must not decrease. A Fenwick tree of the ranks so far makes this O(n log n).
    """
    cdef Py_ssize_t n = ranks.shape[0], i, node, n_added = 0
    cdef int64_t[::1] tree = np.zeros(n + 1, dtype=np.int64), out = np.zeros(n, dtype=np.int64)
    with nogil:
        for i in range(n):
            while n_added < n_earlier[i]:
                node = ranks[n_added] + 1
                while node <= n:
                    tree[node] += 1
                    node += node & -node  # adds the lowest set bit
                n_added += 1
            # The number below less the number above, which is n_added less the number not above.
            out[i] = count_below(tree, ranks[i]) + count_below(tree, ranks[i] + 1) - n_added
    return np.asarray(out)


cdef inline int64_t count_below(const int64_t[::1] tree, Py_ssize_t rank) noexcept nogil:
    """Return how many of the ranks in a Fenwick tree are below this one."""
    cdef int64_t count = 0
    cdef Py_ssize_t node = rank
    while node > 0:
        count += tree[node]
        node -= node & -node  # clears the lowest set bit
    return count
