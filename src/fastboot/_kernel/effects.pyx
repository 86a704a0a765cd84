"""Poisson and logistic likelihoods with fixed effects, under the counts.

They are fast because the effects are never among the coefficients. A Poisson fit profiles them out,
by scaling the means until each level has its observed total. A logistic fit conditions on each
group's number of cases, since fitted effects would bias its slopes.
"""

import numpy as np

from libc.math cimport NAN, exp, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastboot._kernel.newton cimport Newton, Work, allow_stop
from fastboot._kernel.simd cimport FB_MULTIPLY, FB_POISSON, simd


cdef enum:
    MOST_FAILURES = 3  # times that the sweeps may not converge in a fit, before it is given up

cdef double TOTALS_AGREE = 1e-11  # relative to each level's observed total
# Sweeps stop once one removes no more than this from a predictor's weighted sum of squares, which
# is about 1. A predictor that is collinear with the effects is then left with less than `FLAT`.
cdef double MEANS_ARE_ZERO = 1e-18


cdef class PoissonEffects(Newton):
    """`levels` has the shape (factors, rows), and numbers the levels of each factor from 0.

    A *sweep* adjusts for each factor in turn. A fit fails if `most_sweeps` do not converge.
    """

    cdef const int32_t[:, ::1] levels
    cdef Py_ssize_t n_levels  # of all the factors together
    cdef const Py_ssize_t[::1] first_levels  # of each factor, and then `n_levels`
    cdef Py_ssize_t most_sweeps

    def __init__(self, predictors, offset, response, weights, levels, most_sweeps):
        super().__init__(predictors, offset, response, weights)
        self.most_sweeps = most_sweeps
        first_levels = np.append(0, np.cumsum(levels.max(axis=1) + 1))
        self.levels = (levels + first_levels[: len(levels), None]).astype(np.int32, order="C")
        self.first_levels, self.n_levels = first_levels.astype(np.intp), first_levels[len(levels)]
        self.n_extra = self.p * self.stride + self.n_padded + 2 * self.n_levels + 1

    def scores(self):
        """Return each row's score for the data as given, of shape (p, rows), at a shift of 0."""
        cdef Work work
        memory = self.differentiated(  # no-cython-lint; it owns the memory
            &work, np.ones(self.n_rows), np.zeros(self.p)
        )
        deviations = np.asarray(<double[:self.p, :self.stride]>work.extra)[:, : self.n_rows]
        return deviations * np.asarray(<double[:self.n_rows]>work.residuals)

    cdef int differentiate(self, Work* work) except -1 nogil:
        # `extra` holds the predictors' deviations from the levels' means; each row's weight times
        # the exponential of its effects; two totals for each level; and the number of failures.
        # Each step of Newton's starts its sweeps from what the step before left there.
        cdef Py_ssize_t n = self.n_rows, i, j
        cdef double* deviations = work.extra
        cdef double* effects = deviations + self.p * self.stride
        cdef double* observed = effects + self.n_padded
        cdef double* totals = observed + self.n_levels
        cdef double* n_failures = totals + self.n_levels
        cdef const double* y = &self.columns[self.p + 1, 0]
        cdef bint has_converged
        if work.is_first:
            memcpy(deviations, &self.columns[0, 0], self.p * self.stride * sizeof(double))
            memcpy(effects, work.weights, n * sizeof(double))
            n_failures[0] = 0
        if n_failures[0] == MOST_FAILURES:
            work.gradient[0] = NAN
            return 0
        self.glm_residuals(work, FB_POISSON, effects, 0, self.n_padded)
        simd.elementwise(FB_MULTIPLY, work.weights, y, work.residuals, n)
        for j in range(self.levels.shape[0]):
            self.add_by_level(j, work.residuals, observed)
        has_converged = self.match_totals(work, effects, observed, totals)
        for i in range(n):
            work.residuals[i] -= work.variances[i]
        if work.wants_information:
            for j in range(self.p):
                has_converged &= self.subtract_means(
                    work, deviations + j * self.stride, observed, totals
                )
        self.add_derivatives(work, deviations, 0, self.n_padded)
        if not has_converged:
            n_failures[0] += 1
            work.gradient[0] = NAN

    cdef void add_by_level(
        self, Py_ssize_t factor, const double* terms, double* totals
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef const int32_t* levels = &self.levels[factor, 0]
        for i in range(self.first_levels[factor], self.first_levels[factor + 1]):
            totals[i] = 0
        for i in range(self.n_rows):
            totals[levels[i]] += terms[i]

    cdef bint match_totals(
        self, Work* work, double* effects, const double* observed, double* ratios
    ) except -1 nogil:
        """Scale the means by iterative proportional fitting, and return whether that converges."""
        cdef Py_ssize_t n_factors = self.levels.shape[0], factor, i, _sweep
        cdef const int32_t* levels
        cdef double* means = work.variances
        cdef bint totals_agree
        for _sweep in range(self.most_sweeps):
            totals_agree = True
            for factor in range(n_factors):
                levels = &self.levels[factor, 0]
                self.add_by_level(factor, means, ratios)
                for i in range(self.first_levels[factor], self.first_levels[factor + 1]):
                    totals_agree &= not fabs(ratios[i] - observed[i]) > TOTALS_AGREE * observed[i]
                    ratios[i] = observed[i] / ratios[i] if observed[i] else 0
                for i in range(self.n_rows):
                    means[i] *= ratios[levels[i]]
                    effects[i] *= ratios[levels[i]]
            allow_stop(work, 20 * n_factors * self.n_rows)
            if totals_agree or n_factors == 1:
                return True
        return False

    cdef bint subtract_means(
        self, Work* work, double* predictor, const double* level_weights, double* means
    ) except -1 nogil:
        """Take out each factor's weighted means in turn, and return whether that converges."""
        cdef Py_ssize_t n_factors = self.levels.shape[0], factor, i, first, end, _sweep
        cdef const int32_t* levels
        cdef const double* weights = work.variances
        cdef double removed
        for _sweep in range(self.most_sweeps):
            removed = 0
            for factor in range(n_factors):
                levels = &self.levels[factor, 0]
                first, end = self.first_levels[factor], self.first_levels[factor + 1]
                memset(means + first, 0, (end - first) * sizeof(double))
                for i in range(self.n_rows):
                    means[levels[i]] += weights[i] * predictor[i]
                for i in range(first, end):
                    means[i] = means[i] / level_weights[i] if level_weights[i] else 0
                    removed += level_weights[i] * means[i] * means[i]
                for i in range(self.n_rows):
                    predictor[i] -= means[levels[i]]
            allow_stop(work, 20 * n_factors * self.n_rows)
            if not removed > MEANS_ARE_ZERO or n_factors == 1:
                return True
        return False


cdef class ConditionalLogistic(Newton):
    """The exact likelihood of which rows are the cases, given how many each group has.

    In the `order`, group g has the rows from `edges[g]` to `edges[g + 1]`. The `response` is 1 for
    a case. A group is drawn whole, so its weight is that of its first row.
    """

    cdef const Py_ssize_t[::1] edges
    cdef const Py_ssize_t[::1] n_cases  # of each group
    cdef Py_ssize_t state_size

    def __init__(self, predictors, offset, response, weights, order, edges):
        super().__init__(predictors, offset, response, weights, order)
        n_cases = np.add.reduceat(response[order], edges[: len(edges) - 1]).astype(np.intp)
        self.edges, self.n_cases = edges, n_cases
        self.state_size = 1 + self.p + self.p * self.p
        self.n_extra = self.p + (n_cases.max() + 1) * self.state_size

    def scores(self):
        """Return each group's score for the data as given, at a shift of 0: (p, groups)."""
        cdef Work work
        cdef Py_ssize_t g
        memory = self.differentiated(  # no-cython-lint; it owns the memory
            &work, np.ones(self.n_rows), np.zeros(self.p)
        )
        cdef double[:, ::1] scores = np.zeros((len(self.n_cases), self.p))
        work.wants_information = False
        for g in range(scores.shape[0]):
            work.gradient = &scores[g, 0]
            self.add_group(&work, g)
        return np.asarray(scores).T

    cdef int differentiate(self, Work* work) except -1 nogil:
        cdef Py_ssize_t g
        simd.linear_predictor(
            &self.columns[0, 0], self.stride, self.p, work.shift, &self.columns[self.p, 0],
            self.n_padded, work.residuals,
        )
        for g in range(self.n_cases.shape[0]):
            if work.weights[self.edges[g]]:
                self.add_group(work, g)

    cdef int add_group(self, Work* work, Py_ssize_t g) except -1 nogil:
        """Add a group's derivatives, by the recursion of Gail, Lubin and Rubinstein (1981).

        Each subset of k rows has the product of their odds as its weight. State k has the ratio of
        the total weight of those subsets to that for k - 1, which cannot overflow as the totals
        would. Then come the mean and the covariance of a subset's sum of the predictors.
        """
        cdef Py_ssize_t p = self.p, first = self.edges[g], end = self.edges[g + 1], i, j, k, c
        cdef Py_ssize_t n_cases = self.n_cases[g], size = self.state_size
        cdef const double* linear_predictor = work.residuals
        cdef double* difference = work.extra
        cdef double* states = difference + p
        cdef double* state
        cdef const double* before  # the state with one case fewer
        cdef double weight = work.weights[first], highest = linear_predictor[first]
        cdef double odds, p_in, p_out  # the probabilities that a subset has and lacks the new row
        for i in range(first, end):
            highest = max(highest, linear_predictor[i])
        memset(states, 0, (n_cases + 1) * size * sizeof(double))
        for i in range(first, end):
            odds = exp(max(linear_predictor[i] - highest, -300))
            for k in range(min(n_cases, i - first + 1), 0, -1):
                state, before = states + k * size, states + (k - 1) * size
                p_in, p_out = odds / (state[0] + odds), state[0] / (state[0] + odds)
                state[0] += odds
                if k > 1:
                    state[0] *= before[0] / (before[0] + odds)
                for j in range(p):
                    difference[j] = before[1 + j] + self.columns[j, i] - state[1 + j]
                    state[1 + j] += p_in * difference[j]
                if work.wants_information:
                    for j in range(p):
                        for c in range(1 + p + j * p + j, 1 + p + j * p + p):
                            state[c] = p_out * state[c] + p_in * (
                                before[c] + p_out * difference[j] * difference[c - 1 - p - j * p]
                            )
            allow_stop(work, 5 * n_cases * size)
            if self.columns[p + 1, i]:
                for j in range(p):
                    work.gradient[j] += weight * self.columns[j, i]
        state = states + n_cases * size
        for j in range(p):
            work.gradient[j] -= weight * state[1 + j]
        if work.wants_information:
            for j in range(p * p):
                work.information[j] += weight * state[1 + p + j]
