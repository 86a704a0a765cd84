"""The limits that the safeguards make of a formula's. `safeguards.py` names their places."""

cimport numpy as cnp
from libc.math cimport INFINITY, expm1, hypot, log

from fastboot._inference.quantiles cimport normal_quantile, t_quantile
from fastboot._kernel.arrays cimport contiguous, doubles, last_length


cdef struct Safeguards:  # of one lane; a pair is for the lower limit and then the upper
    double least_error
    double freedom
    double unbounded[2]
    double unseen_span[2]
    double unseen_units[2]
    double range_ends[2]


def safeguarded(limits, tails, replicates, law, few):
    """`tails` is of shape (k,) or that of `limits`. `few` marks the lanes with very few units."""
    cdef cnp.ndarray result = contiguous(limits).copy(), levels = contiguous(tails)
    cdef cnp.ndarray estimates = contiguous(replicates.estimate)
    cdef cnp.ndarray counts = contiguous(law.count), deviations = contiguous(law.deviation)
    cdef cnp.ndarray expansions = optional(replicates.expansion), are_few = optional(few)
    cdef cnp.ndarray known = optional(replicates.safeguards)
    cdef Py_ssize_t k = last_length(result), n_levels = levels.size, i, lane
    cdef double limit, tail, sign, estimate, z
    cdef const double* expansion
    cdef Py_ssize_t n_safeguards = sizeof(Safeguards) // sizeof(double)
    for array, size in (estimates, 1), (expansions, 3), (are_few, 1), (known, n_safeguards):
        if array is not None and array.size * k != size * result.size:
            raise ValueError("The safeguards do not match the limits.")
    for i in range(<Py_ssize_t>result.size):
        lane, limit, tail = i // k, doubles(result)[i], doubles(levels)[i % n_levels]
        estimate, sign = doubles(estimates)[lane], 1 if tail > 0.5 else -1
        tail = min(tail, 1 - tail)
        if expansions is not None:
            expansion = doubles(expansions) + 3 * lane
            z = expansion[0] * t_quantile(1 - tail, expansion[2])
            # Even the last replicate may fall short of Student's limit.
            if z > normal_quantile(1 - 1 / doubles(counts)[lane]) or (
                are_few is not None and doubles(are_few)[lane]
            ):
                limit = at_least(limit, estimate, sign, z * doubles(deviations)[lane])
        if known is not None:
            limit = guarded(limit, estimate, sign, tail, <Safeguards*>doubles(known) + lane)
        doubles(result)[i] = limit
    return result


cdef inline cnp.ndarray optional(values):
    return None if values is None else contiguous(values)


cdef inline double at_least(double limit, double estimate, double sign, double reach) noexcept:
    cdef double wider = estimate + sign * reach
    return wider if reach > 0 and sign * wider > sign * limit else limit


cdef double guarded(
    double limit, double estimate, double sign, double tail, const Safeguards* known
) noexcept:
    cdef bint side = sign > 0
    cdef double freedom = 1 if known.freedom < 1 else known.freedom
    if known.least_error:
        limit = at_least(limit, estimate, sign, known.least_error * t_quantile(1 - tail, freedom))
    # Clopper and Pearson's limit, added in quadrature to the other samples' doubt (Newcombe 1998).
    cdef double unseen = known.unseen_span[side] * -expm1(log(tail) / known.unseen_units[side])
    if unseen > 0:
        limit = estimate + sign * hypot(limit - estimate, unseen)
    if known.unbounded[side] > tail:
        limit = sign * INFINITY
    cdef double end = sign if known.range_ends[side] == 1 else 0
    return end if known.range_ends[side] > 0 and sign * limit > sign * end else limit
