"""Cox's partial likelihood under the counts, with strata, and Efron's or Breslow's rule for ties.

It is fast because the rows are sorted once, from the latest time to the earliest. Each risk set is
then the one before with some more rows, so its sums are running totals. The gradient is the product
of the predictors with the martingale residuals (Therneau and Grambsch 2000, chapters 3 and 4).
"""

import numpy as np

from libc.math cimport NAN
from libc.string cimport memset

from fastboot._kernel.newton cimport STRIP, Newton, Work, allow_stop
from fastboot._kernel.simd cimport FB_POISSON, fb_round_up_to_vector


cdef double LARGEST_RISK = 1e250  # a little beyond this, the vector exponential is clipped


cdef struct EventTime:  # a distinct time of events within a stratum, as a range of the sorted rows
    Py_ssize_t first_new  # the first row that is at risk now, and not at the next time of events
    Py_ssize_t first_event
    Py_ssize_t end  # past the last event, which ends the risk set too
    Py_ssize_t is_latest  # in its stratum, so that the risk set starts at `first_new`


cdef struct TiedEvents:  # what the events at one time add, with risks as fractions of the set's
    double hazard  # to the cumulative hazard of a row that outlives them
    double own_hazard  # to that of one of them, which is at risk for only a part of the tie
    # To the information: minus `weight` times the outer product of the mean predictors of the risk
    # set, in which the events count `part` each, and minus `spread` times that of the events' sum.
    double weight
    double part
    double spread


cdef class PartialLikelihood(Newton):
    """The `response` is 1 for an event, and `times` has a row of `EventTime` for each time.

    An event in row i stands for `copies[i]` tied events, times the row's count if
    `counts_are_copies`. With `copies` of 0, ties are treated by Breslow's rule.
    """

    cdef const Py_ssize_t[:, ::1] times
    cdef const double[::1] copies
    cdef bint counts_are_copies

    def __init__(
        self, predictors, offset, response, weights, order, times, copies, counts_are_copies
    ):
        super().__init__(predictors, offset, response, weights, order)
        self.times = np.ascontiguousarray(times, dtype=np.intp)
        self.copies, self.counts_are_copies = copies[order], counts_are_copies
        self.n_extra = (self.p + 1) * STRIP + self.p + 2 * len(times)

    cdef int differentiate(self, Work* work) except -1 nogil:
        # `extra` holds a strip of vectors whose outer products are to be subtracted from the
        # information, with their weights; then the predictors' running sums; then the hazards.
        cdef Py_ssize_t p = self.p, n_times = self.times.shape[0], t, i, n_vectors = 0
        cdef double* sums = work.extra + (p + 1) * STRIP
        cdef double* hazards = sums + p
        cdef const EventTime* times = <const EventTime*>&self.times[0, 0]
        cdef const double* is_event = &self.columns[p + 1, 0]
        cdef double* risks = work.variances  # weight times the exponential of the linear predictor
        cdef double survivors_risk = 0, events_risk, events_weight, n_events, total_risk
        cdef double cumulative = 0
        cdef TiedEvents tie
        self.glm_residuals(work, FB_POISSON, work.weights, 0, self.n_padded)

        for t in range(n_times):
            if times[t].is_latest:
                survivors_risk = 0
                memset(sums, 0, p * sizeof(double))
            for i in range(times[t].first_new, times[t].first_event):
                survivors_risk += risks[i]
            events_risk = events_weight = n_events = 0
            for i in range(times[t].first_event, times[t].end):
                events_risk += risks[i]
                events_weight += work.weights[i]
                if self.counts_are_copies:
                    n_events += self.copies[i] * work.counts[i]
                else:
                    n_events += self.copies[i] * (work.counts[i] > 0)
            total_risk = survivors_risk + events_risk if events_weight else 1
            if not 1 / LARGEST_RISK < total_risk < LARGEST_RISK:
                work.gradient[0] = NAN
            tie = tied_events(survivors_risk / total_risk, events_weight, n_events)
            allow_stop(work, 20 * n_events + p * p)  # with frequencies, a tie may be of millions
            hazards[2 * t] = tie.hazard / total_risk
            hazards[2 * t + 1] = tie.own_hazard / total_risk
            survivors_risk += events_risk
            if work.wants_information:
                n_vectors = self.add_vectors(work, times + t, &tie, total_risk, n_vectors)
        if n_vectors:
            self.subtract_vectors(work, n_vectors)

        # Forward in time, turn each row's risk into its expected number of events.
        i = self.n_padded
        for t in reversed(range(n_times)):
            memset(risks + times[t].end, 0, (i - times[t].end) * sizeof(double))  # never at risk
            for i in range(times[t].first_event, times[t].end):
                risks[i] *= cumulative + hazards[2 * t + 1]
            cumulative += hazards[2 * t]
            for i in range(times[t].first_new, times[t].first_event):
                risks[i] *= cumulative
            i = times[t].first_new
            if times[t].is_latest:
                cumulative = 0
        memset(risks, 0, i * sizeof(double))
        for i in range(self.n_padded):
            work.residuals[i] = work.weights[i] * is_event[i] - work.variances[i]
        self.add_derivatives(work, &self.columns[0, 0], 0, self.n_padded)

    cdef inline Py_ssize_t add_vectors(
        self, Work* work, const EventTime* time, const TiedEvents* tie, double total_risk,
        Py_ssize_t n_vectors,
    ) noexcept nogil:
        """Update the running sums, and add this time's vectors to the strip. Returns its length."""
        cdef Py_ssize_t p = self.p, i, j
        cdef double* vectors = work.extra + n_vectors
        cdef double* sums = work.extra + (p + 1) * STRIP
        cdef const double* risks = work.variances
        cdef const double* predictor
        cdef double of_survivors, of_events, scale = 1 / total_risk
        for j in range(p):
            predictor, of_survivors, of_events = &self.columns[j, 0], sums[j], 0
            for i in range(time.first_new, time.first_event):
                of_survivors += risks[i] * predictor[i]
            for i in range(time.first_event, time.end):
                of_events += risks[i] * predictor[i]
            sums[j] = of_survivors + of_events
            vectors[j * STRIP] = (of_survivors + tie.part * of_events) * scale
            vectors[j * STRIP + 1] = of_events * scale
        vectors[p * STRIP], vectors[p * STRIP + 1] = -tie.weight, -tie.spread
        n_vectors += (tie.weight > 0) + (tie.spread > 0)
        if n_vectors < STRIP - 1:
            return n_vectors
        self.subtract_vectors(work, n_vectors)
        return 0

    cdef void subtract_vectors(self, Work* work, Py_ssize_t n_vectors) noexcept nogil:
        cdef Py_ssize_t n_padded = fb_round_up_to_vector(n_vectors), j
        for j in range(self.p + 1):
            memset(work.extra + j * STRIP + n_vectors, 0, (n_padded - n_vectors) * sizeof(double))
        self.add_information(work, work.extra, STRIP, work.extra + self.p * STRIP, n_padded)


cdef inline TiedEvents tied_events(
    double survivors, double events_weight, double n_events
) noexcept nogil:
    """Apply Efron's rule, given the fraction of the total risk that the `survivors` have.

    The d tied events happen one after another. At each, all of them are still at risk in part: 1 at
    the first, then 1 - 1 / d, and so on down to 1 / d.
    """
    cdef Py_ssize_t d = <Py_ssize_t>(n_events + 0.5), k
    if d <= 1:
        return TiedEvents(
            hazard=events_weight, own_hazard=events_weight, weight=events_weight, part=1, spread=0
        )
    cdef double hazard = 0, own_hazard = 0, squares = 0, with_part = 0, with_part_squared = 0
    cdef double inverse_d = 1.0 / d, mean_weight = events_weight * inverse_d, part, inverse_risk
    for k in range(1, d + 1):
        part = k * inverse_d
        inverse_risk = 1 / (survivors + part * (1 - survivors))
        hazard += inverse_risk
        own_hazard += part * inverse_risk
        squares += inverse_risk * inverse_risk
        with_part += part * inverse_risk * inverse_risk
        with_part_squared += part * inverse_risk * part * inverse_risk
    part = with_part / squares
    return TiedEvents(
        hazard=mean_weight * hazard, own_hazard=mean_weight * own_hazard,
        weight=mean_weight * squares, part=part,
        spread=mean_weight * (with_part_squared - part * with_part),
    )
