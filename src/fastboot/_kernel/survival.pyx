"""Reducers of censored times: the Kaplan-Meier curve, Harrell's C and the log-rank statistic.

They are fast because the rows are sorted once, from the last time to the first. A resample's risk
sets are then running totals of its counts. A *batch* of replicates passes over the rows together,
so they share every branch, and their arithmetic is vectorised.

A *step* is a time at which the statistic may change, which is usually the time of an event. A row
that is censored at a step is still at risk there.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport Reducer, Tile


cdef enum:
    BATCH = 8
    MOST_BATCHED_SLOTS = 1 << 17  # with more working memory, replicates go one at a time

cpdef enum ExtraRow:  # a row that is added to a curve, to give one of its confidence limits
    NO_EXTRA_ROW
    SURVIVES  # it outlives all the others
    FAILS  # it has its event at whatever time the curve is read

cdef double TINY = 1e-300
cdef double HALF_ROUNDING = 1e-11  # a survival probability this near to a half is a half
globals().update(HALF_ROUNDING=HALF_ROUNDING)  # `cdef` alone hides it from Python

cdef struct Single:  # a number for each replicate
    double of[1]

cdef struct Batch:
    double of[BATCH]

ctypedef fused batch_t:
    Single
    Batch


cdef struct Replicates:  # one replicate, or a batch of them
    Py_ssize_t number
    const char* counts[BATCH]  # a short batch is filled up with copies of its last replicate
    bint counts_are_doubles
    bint counts_are_as_before  # so what the last call worked out from them is still in the scratch
    const int32_t* codes  # of the sorted rows: their groups, or the ranks of their risk scores
    const double* inputs
    Py_ssize_t out_stride  # output j of replicate r goes to out[j * out_stride + r]


cdef inline Py_ssize_t width(const batch_t* batch) noexcept nogil:
    return sizeof(batch_t) // sizeof(double)


cdef inline void clear(batch_t* batches, Py_ssize_t n) noexcept nogil:
    memset(batches, 0, n * sizeof(batch_t))


cdef inline void add(batch_t* total, const batch_t* term, double factor) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(width(total)):
        total.of[r] += factor * term.of[r]


cdef inline void add_product(batch_t* total, batch_t a, batch_t b) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(width(total)):
        total.of[r] += a.of[r] * b.of[r]


cdef inline void read_counts(
    batch_t* counts, const Replicates* replicates, Py_ssize_t unit
) noexcept nogil:
    cdef Py_ssize_t r
    if replicates.counts_are_doubles:
        for r in range(width(counts)):
            counts.of[r] = (<const double*>replicates.counts[r])[unit]
    else:
        for r in range(width(counts)):
            counts.of[r] = (<const uint8_t*>replicates.counts[r])[unit]


cdef class RiskSets(Reducer):
    """The base of these reducers. `units`, `times` and `is_event` have an entry for each row.

    The rows that join the risk set at step j are those at the sorted positions from `edges[j]` up
    to `edges[j + 1]`. The ones from `first_event[j]` onwards have their event at that step.
    """

    cdef object order  # the rows, from the last time to the first
    cdef const int32_t[::1] units, codes
    cdef const Py_ssize_t[::1] edges, first_event
    cdef Py_ssize_t n_steps
    cdef bint takes_batches

    cdef sort_rows(self, n_units, units, times, is_event, steps):
        """Sort the rows. `steps` must ascend, and include the time of every event."""
        self.order = np.lexsort([is_event, -times])
        n_from_step = len(times) - np.searchsorted(times[np.flip(self.order)], steps)
        n_events = np.bincount(np.searchsorted(steps, times[is_event]), minlength=len(steps))
        self.units = units[self.order].astype(np.int32)
        self.edges = np.append(0, n_from_step[::-1]).astype(np.intp)
        self.first_event = np.ascontiguousarray((n_from_step - n_events)[::-1], dtype=np.intp)
        self.n_steps = len(steps)
        self.n_units = n_units
        self.n_outputs = 1
        self.codes = np.zeros(1, np.int32)  # a curve has none

    cdef set_codes(self, codes):
        # An extra entry at the end ensures that element 0 exists, even with no rows.
        self.codes = np.append(codes[self.order], 0).astype(np.int32)

    cdef reserve(self, Py_ssize_t n_slots):
        """Ask for working memory of so many numbers for each replicate."""
        self.takes_batches = n_slots <= MOST_BATCHED_SLOTS
        self.n_scratch = n_slots * (BATCH if self.takes_batches else 1)

    cdef void compute(
        self, const Replicates* replicates, double* scratch, double* out
    ) noexcept nogil:
        """Write the outputs of these replicates. Subclasses implement this."""

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t first = 0, r, number
        cdef Py_ssize_t stride = tile.stride * (sizeof(double) if tile.counts_are_doubles else 1)
        cdef Replicates replicates
        replicates.counts_are_doubles = tile.counts_are_doubles
        replicates.counts_are_as_before = False
        replicates.codes = &self.codes[0]
        replicates.out_stride = tile.out_stride
        while first < tile.n_replicates:
            number = min(BATCH if self.takes_batches else 1, tile.n_replicates - first)
            replicates.number = number
            replicates.inputs = tile.inputs + first if self.n_inputs else NULL
            for r in range(BATCH):
                replicates.counts[r] = tile.counts + (first + min(r, number - 1)) * stride
            self.compute(&replicates, tile.scratch, out + first)
            first += number

    def under_counts(self, counts, const double[::1] inputs=None):
        """Return the outputs under counts (replicates, units), with shape (outputs, replicates).

        A reducer that takes an input needs one for each replicate.
        """
        if counts.shape[1] != self.n_units or self.n_inputs and np.size(inputs) != len(counts):
            raise ValueError("The counts or the inputs do not match the reducer.")
        counts = as_bytes_or_doubles(counts)
        result = np.empty((self.n_outputs, len(counts)))
        cdef const uint8_t[:, :] count_bytes = counts.view(np.uint8)
        cdef double[:, ::1] out = result
        cdef double[::1] scratch = np.empty(self.n_scratch)
        cdef Tile tile
        tile.counts, tile.scratch = <char*>&count_bytes[0, 0], &scratch[0]
        tile.inputs = &inputs[0] if self.n_inputs else NULL
        tile.counts_are_doubles = counts.dtype != np.uint8
        tile.stride = counts.strides[0] // counts.itemsize
        tile.n_replicates = tile.out_stride = len(counts)
        with nogil:
            self.reduce(&tile, &out[0, 0])
        return result

    def under_pairings(self, const Py_ssize_t[:, :] partners):
        """Return the statistic when row i has the code of row `partners[r, i]`, for each r.

        The units must be the rows. Each of them is taken once.
        """
        cdef const Py_ssize_t[::1] order = self.order
        cdef Py_ssize_t n_rows = order.shape[0], r, j
        if not partners.shape[1] == n_rows == self.n_units:
            raise ValueError("The pairings do not match the reducer.")
        result = np.empty(partners.shape[0])
        cdef double[::1] out = result, scratch = np.empty(self.n_scratch)
        cdef int32_t[::1] code_of_row = np.empty(n_rows, np.int32), codes = code_of_row.copy()
        cdef const uint8_t[::1] ones = np.ones(n_rows, np.uint8)
        cdef Replicates replicate = one_replicate(&ones[0], False, &codes[0])
        with nogil:
            for j in range(n_rows):
                code_of_row[order[j]] = self.codes[j]
            for r in range(partners.shape[0]):
                for j in range(n_rows):
                    codes[j] = code_of_row[partners[r, order[j]]]
                self.compute(&replicate, &scratch[0], &out[r])
                replicate.counts_are_as_before = True
        return result


cdef Replicates one_replicate(
    const uint8_t* counts, bint counts_are_doubles, const int32_t* codes
) noexcept nogil:
    cdef Replicates replicate
    memset(&replicate, 0, sizeof(replicate))
    replicate.number = replicate.out_stride = 1
    replicate.counts[0] = <const char*>counts
    replicate.counts_are_doubles = counts_are_doubles
    replicate.codes = codes
    return replicate


cdef as_bytes_or_doubles(counts):
    """Return counts of shape (replicates, units), with those of each replicate adjacent."""
    if counts.dtype not in (np.uint8, np.float64):
        counts = counts.astype(np.float64)
    return counts if counts.strides[1] == counts.itemsize else np.ascontiguousarray(counts)


cdef class KaplanMeier(RiskSets):
    """The base of the reducers that summarise the Kaplan-Meier curve. Each row has a weight.

    With an `extra_row`, each replicate has one input, which is that row's weight.
    """

    cdef const double[::1] weights  # of the sorted rows
    cdef const double[::1] steps  # from the first to the last
    cdef ExtraRow extra_row

    def __init__(self, n_units, units, times, is_event, weights, ExtraRow extra_row):
        steps = np.append(times[is_event], 0.0)  # every row is at risk at time 0
        if extra_row == FAILS:  # the curve then also falls just after a row is censored
            steps = np.append(steps, np.nextafter(times[~is_event], np.inf))
        steps = np.unique(steps)
        self.sort_rows(n_units, units, times, is_event, steps)
        self.weights, self.steps = weights[self.order], steps
        self.extra_row = extra_row
        self.n_inputs = extra_row != NO_EXTRA_ROW
        self.reserve(2 * len(steps))

    cdef void compute(
        self, const Replicates* replicates, double* scratch, double* out
    ) noexcept nogil:
        cdef Py_ssize_t r, j, stride = 1 if replicates.number == 1 else BATCH
        if replicates.number == 1:
            product_limit(self, replicates, <Single*>scratch)
        else:
            product_limit(self, replicates, <Batch*>scratch)
        for r in range(replicates.number):
            if isnan(scratch[r]):
                for j in range(self.n_outputs):
                    out[j * replicates.out_stride + r] = NAN
            else:
                self.summarise(scratch + r, stride, out + r, replicates.out_stride)

    cdef void summarise(
        self, const double* curve, Py_ssize_t stride, double* out, Py_ssize_t out_stride
    ) noexcept nogil:
        """Write one replicate's outputs. From step j to the next, survival is curve[j * stride]."""


cdef void product_limit(
    KaplanMeier reducer, const Replicates* replicates, batch_t* curve
) noexcept nogil:
    """Write the survival at each step, from the first to the last. With no rows it is NaN."""
    cdef Py_ssize_t n_steps = reducer.n_steps, step, j, r
    cdef batch_t* survivors = curve + n_steps  # those at risk at each step, less its events
    cdef batch_t at_risk, count, extra, surviving
    cdef double outliving, total
    clear(&at_risk, 1)
    clear(&extra, 1)
    if reducer.extra_row != NO_EXTRA_ROW:
        for r in range(replicates.number):
            extra.of[r] = replicates.inputs[r]

    # Going back in time only ever adds to the risk set, so no digits are lost to subtraction.
    for step in range(n_steps):
        for j in range(reducer.edges[step], reducer.first_event[step]):
            read_counts(&count, replicates, reducer.units[j])
            add(&at_risk, &count, reducer.weights[j])
        surviving = at_risk
        for j in range(reducer.first_event[step], reducer.edges[step + 1]):
            read_counts(&count, replicates, reducer.units[j])
            add(&at_risk, &count, reducer.weights[j])
        for r in range(width(curve)):
            outliving, total = surviving.of[r] + extra.of[r], at_risk.of[r] + extra.of[r]
            # With nobody at risk, the curve stays where it is.
            curve[n_steps - 1 - step].of[r] = outliving / total if total > 0 else 1.0
        if reducer.extra_row == FAILS:
            survivors[n_steps - 1 - step] = surviving

    for r in range(width(curve)):
        if not at_risk.of[r] > 0:
            curve[0].of[r] = NAN
    for step in range(1, n_steps):
        for r in range(width(curve)):
            curve[step].of[r] *= curve[step - 1].of[r]
    if reducer.extra_row == FAILS:
        for step in range(n_steps):
            for r in range(width(curve)):
                curve[step].of[r] *= survivors[step].of[r] / (survivors[step].of[r] + extra.of[r])


cdef class SurvivalAt(KaplanMeier):
    """The probability of surviving past each of the times `at`, none of which is negative."""

    cdef const Py_ssize_t[::1] step_of_time

    def __init__(self, n_units, units, times, is_event, weights, extra_row, at):
        super().__init__(n_units, units, times, is_event, weights, extra_row)
        self.step_of_time = np.searchsorted(self.steps, at, "right") - 1
        self.n_outputs = len(at)

    cdef void summarise(
        self, const double* curve, Py_ssize_t stride, double* out, Py_ssize_t out_stride
    ) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_outputs):
            out[j * out_stride] = curve[self.step_of_time[j] * stride]


cdef class RestrictedMean(KaplanMeier):
    """The area under the curve, from time 0 to the `limit`."""

    cdef const double[::1] durations  # of the steps before the limit
    cdef double limit

    def __init__(self, n_units, units, times, is_event, weights, extra_row, limit):
        super().__init__(n_units, units, times, is_event, weights, extra_row)
        steps = np.asarray(self.steps)
        self.durations = np.diff(steps[steps < limit], append=limit)
        self.limit = limit

    cdef void summarise(
        self, const double* curve, Py_ssize_t stride, double* out, Py_ssize_t out_stride
    ) noexcept nogil:
        cdef Py_ssize_t step, n_before_limit = self.durations.shape[0]
        cdef double area = 0
        for step in range(n_before_limit):
            area += self.durations[step] * curve[step * stride]
        # The durations add up to the limit only within rounding error.
        out[0] = self.limit if curve[(n_before_limit - 1) * stride] == 1 else min(area, self.limit)


cdef class MedianCrossing(KaplanMeier):
    """Where the curve crosses a half.

    The outputs are the first time at which it is at most a half, the first at which it is less, and
    its value at the former. A time that never comes is infinite.
    """

    def __init__(self, n_units, units, times, is_event, weights, extra_row):
        super().__init__(n_units, units, times, is_event, weights, extra_row)
        self.n_outputs = 3

    cdef void summarise(
        self, const double* curve, Py_ssize_t stride, double* out, Py_ssize_t out_stride
    ) noexcept nogil:
        cdef Py_ssize_t step = 0
        while step < self.n_steps and curve[step * stride] > 0.5 + HALF_ROUNDING:
            step += 1
        out[0] = self.steps[step] if step < self.n_steps else INFINITY
        out[2 * out_stride] = curve[min(step, self.n_steps - 1) * stride]
        while step < self.n_steps and curve[step * stride] >= 0.5 - HALF_ROUNDING:
            step += 1
        out[out_stride] = self.steps[step] if step < self.n_steps else INFINITY


cdef class Concordance(RiskSets):
    """Harrell's C. `ranks` has the rank of each row's risk score, from 0; equal scores share one.

    A pair is comparable if one row has its event while the other is at risk and has none. It is
    concordant if the former has the higher risk, and a tie counts as half. Without such a pair, C
    is NaN.
    """

    cdef Py_ssize_t n_ranks

    def __init__(self, n_units, units, times, is_event, ranks):
        self.sort_rows(n_units, units, times, is_event, np.unique(times[is_event]))
        self.set_codes(ranks)
        self.n_ranks = ranks.max(initial=0) + 1
        self.reserve(self.n_ranks + 1)

    cdef void compute(
        self, const Replicates* replicates, double* scratch, double* out
    ) noexcept nogil:
        if replicates.number == 1:
            count_pairs(self, replicates, <Single*>scratch, out)
        else:
            count_pairs(self, replicates, <Batch*>scratch, out)


cdef void count_pairs(
    Concordance reducer, const Replicates* replicates, batch_t* tree, double* out
) noexcept nogil:
    """Write C. A Fenwick tree holds the risk set by rank, which makes this O(n log n)."""
    cdef Py_ssize_t n_joined = 0, step, j, r, node
    cdef batch_t count, at_risk, below, twice_concordant, comparable
    clear(tree, reducer.n_ranks + 1)
    clear(&at_risk, 1)
    twice_concordant = comparable = at_risk
    for step in range(reducer.n_steps):
        # The events of a step join only at the next, since they are not comparable with each other.
        for j in range(n_joined, reducer.first_event[step]):
            read_counts(&count, replicates, reducer.units[j])
            if batch_t is Single and count.of[0] == 0:
                continue
            add(&at_risk, &count, 1)
            node = replicates.codes[j] + 1
            while node <= reducer.n_ranks:
                add(tree + node, &count, 1)
                node += node & -node  # adds the lowest set bit
        n_joined = reducer.first_event[step]
        for j in range(n_joined, reducer.edges[step + 1]):
            read_counts(&count, replicates, reducer.units[j])
            if batch_t is Single and count.of[0] == 0:
                continue
            twice_the_count_below(tree, replicates.codes[j], &below)
            add_product(&twice_concordant, count, below)
            add_product(&comparable, count, at_risk)
    for r in range(replicates.number):
        out[r] = twice_concordant.of[r] / (2 * comparable.of[r])
        if out[r] > 1:  # by the rounding of fractional weights
            out[r] = 1


cdef inline void twice_the_count_below(
    const batch_t* tree, Py_ssize_t rank, batch_t* total
) noexcept nogil:
    """Write the count below this rank, plus the count at or below it."""
    # The paths of the two sums meet at this node, and are the same from there on.
    cdef Py_ssize_t node = rank, meeting = (rank + 1) & rank
    total[0] = tree[rank + 1]
    while node > 0:
        add(total, tree + node, 1 + (node <= meeting))
        node &= node - 1  # clears the lowest set bit


def concordance_of_scores(counts, scores, times, events):
    """Return Harrell's C in each replicate, when each has its own risk scores.

    `counts` and `scores` broadcast to the shape (replicates, rows). `times` and `events` have a
    value for each row, and none is missing. C is NaN if no pair is comparable, or if a row that is
    drawn has a score of NaN.
    """
    cdef Py_ssize_t n_rows = len(times), r, i, row
    scores = np.ascontiguousarray(scores, dtype=np.float64)
    counts, scores, by_score = np.broadcast_arrays(counts, scores, np.argsort(scores))
    if scores.shape[1:] != (n_rows,) or len(events) != n_rows:
        raise ValueError("The counts, scores, times and events must have the same rows.")
    counts = as_bytes_or_doubles(counts)
    rows = np.arange(n_rows)
    cdef Concordance reducer = Concordance(
        n_rows, rows, np.asarray(times, dtype=np.float64), np.asarray(events) != 0, rows
    )
    result = np.empty(len(scores))
    cdef double[::1] out = result, tree = np.empty(n_rows + 1)
    cdef const uint8_t[:, :] count_bytes = counts.view(np.uint8)
    cdef const double[:, :] score = scores
    cdef const Py_ssize_t[:, :] sorted_rows = by_score
    cdef const Py_ssize_t[::1] position_of_row = np.argsort(reducer.order)
    cdef int32_t[::1] ranks = np.empty(n_rows, np.int32)
    cdef bint are_doubles = counts.dtype != np.uint8
    cdef int32_t rank
    cdef Replicates replicate
    cdef Single count
    with nogil:
        for r in range(out.shape[0]):
            replicate, rank = one_replicate(&count_bytes[r, 0], are_doubles, &ranks[0]), 0
            for i in range(n_rows):
                row = sorted_rows[r, i]
                rank += i > 0 and score[r, row] != score[r, sorted_rows[r, i - 1]]
                ranks[position_of_row[row]] = rank
            reducer.compute(&replicate, &tree[0], &out[r])
            for i in reversed(range(n_rows)):  # NaN is sorted last
                if not isnan(score[r, sorted_rows[r, i]]):
                    break
                read_counts(&count, &replicate, sorted_rows[r, i])
                if count.of[0] != 0:
                    out[r] = NAN
    return result


cdef class LogRank(RiskSets):
    """The log-rank chi-squared. `groups` has the number of each row's group, from 0.

    It is NaN unless two groups are at risk at some event that some row survives.
    """

    cdef Py_ssize_t n_groups

    def __init__(self, n_units, units, times, is_event, groups):
        self.sort_rows(n_units, units, times, is_event, np.unique(times[is_event]))
        self.set_codes(groups)
        self.n_groups = groups.max(initial=0) + 1
        self.reserve(self.n_groups * (self.n_groups + 2) + 2 * self.n_steps)

    cdef void compute(
        self, const Replicates* replicates, double* scratch, double* out
    ) noexcept nogil:
        if replicates.number == 1:
            log_rank(self, replicates, <Single*>scratch, out)
        else:
            log_rank(self, replicates, <Batch*>scratch, out)


cdef void log_rank(
    LogRank reducer, const Replicates* replicates, batch_t* scratch, double* out
) noexcept nogil:
    """Write the chi-squared.

    A group's expected events are the sum of its rows' cumulative hazards. The *link* of two groups,
    which is minus their covariance, is a sum over the pairs of their rows. Each pair adds the
    cumulative variance factor at the earlier of its two times.
    """
    cdef Py_ssize_t n_groups = reducer.n_groups, step, j, g, h, r
    cdef batch_t* in_group = scratch  # those at risk
    cdef batch_t* excess = in_group + n_groups  # observed less expected events
    cdef batch_t* links = excess + n_groups  # of shape (groups, groups)
    cdef batch_t* hazards = links + n_groups * n_groups
    cdef batch_t* factors = hazards + reducer.n_steps
    cdef batch_t count, share, expected
    cdef double observed
    if not replicates.counts_are_as_before:
        cumulative_hazards(reducer, replicates, hazards, factors)
    clear(scratch, n_groups * (n_groups + 2))
    for step in range(reducer.n_steps):
        for j in range(reducer.edges[step], reducer.edges[step + 1]):
            read_counts(&count, replicates, reducer.units[j])
            g, observed = replicates.codes[j], j >= reducer.first_event[step]
            expected, share = hazards[step], factors[step]
            for r in range(width(scratch)):
                share.of[r] *= count.of[r]
                excess[g].of[r] += count.of[r] * (observed - expected.of[r])
            for h in range(n_groups):
                add_product(links + g * n_groups + h, share, in_group[h])
            add(in_group + g, &count, 1)
    for g in range(n_groups):  # either row of a pair may have been the earlier
        for h in range(g + 1, n_groups):
            add(links + g * n_groups + h, links + h * n_groups + g, 1)
    for r in range(replicates.number):
        out[r] = chi_squared(excess, links, n_groups, r)


cdef void cumulative_hazards(
    LogRank reducer, const Replicates* replicates, batch_t* hazards, batch_t* factors
) noexcept nogil:
    """Write two sums over the steps up to each one, of d events among n at risk.

    The hazard is d / n, and the factor of the hypergeometric variance d (n - d) / (n^2 (n - 1)).
    """
    cdef Py_ssize_t step, j, r
    cdef batch_t count, survivors, events
    cdef double inverse, n_less_one
    clear(&survivors, 1)
    for step in range(reducer.n_steps):
        for j in range(reducer.edges[step], reducer.first_event[step]):
            read_counts(&count, replicates, reducer.units[j])
            add(&survivors, &count, 1)
        clear(&events, 1)
        for j in range(reducer.first_event[step], reducer.edges[step + 1]):
            read_counts(&count, replicates, reducer.units[j])
            add(&events, &count, 1)
        for r in range(width(hazards)):
            # TINY turns 0 / 0 into 0 without a branch.
            inverse = 1 / (survivors.of[r] + events.of[r] + TINY)
            # Events that weigh less than one row, as fractional weights may, count as one here.
            n_less_one = survivors.of[r] + (events.of[r] - 1 + fabs(events.of[r] - 1)) / 2
            hazards[step].of[r] = events.of[r] * inverse
            factors[step].of[r] = (
                events.of[r] * inverse * inverse * survivors.of[r] / (n_less_one + TINY)
            )
        add(&survivors, &events, 1)
    for step in reversed(range(reducer.n_steps - 1)):
        add(hazards + step, hazards + step + 1, 1)
        add(factors + step, factors + step + 1, 1)


cdef double chi_squared(
    batch_t* excess, batch_t* links, Py_ssize_t n_groups, Py_ssize_t r
) noexcept nogil:
    """Return replicate r's quadratic form, by eliminating one group after another.

    The groups' excesses add up to 0, so each one's variance is the sum of its links. No step then
    subtracts, and a group that is absent has a variance of exactly 0. Only the links at [g, h] for
    g < h are used.
    """
    cdef Py_ssize_t g, h, k, degrees_of_freedom = 0
    cdef double total = 0, variance, share
    for g in range(n_groups - 1):
        variance = 0
        for h in range(g + 1, n_groups):
            variance += links[g * n_groups + h].of[r]
        if variance == 0:
            continue
        degrees_of_freedom += 1
        total += excess[g].of[r] * excess[g].of[r] / variance
        for h in range(g + 1, n_groups):
            share = links[g * n_groups + h].of[r] / variance
            excess[h].of[r] += share * excess[g].of[r]
            for k in range(h + 1, n_groups):
                links[h * n_groups + k].of[r] += share * links[g * n_groups + k].of[r]
    return total if degrees_of_freedom else NAN
