"""Elementwise arithmetic on the reductions of many lanes, run as one small program.

It is fast because every step is applied to one short chunk of values before the next chunk is
begun, so no intermediate result leaves the cache.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uintptr_t

from fastboot._kernel.arrays cimport doubles
from fastboot._kernel.simd cimport (
    FB_ADD, FB_ALL_NONZERO, FB_DIVIDE, FB_FILL, FB_GREATER_EQUAL, FB_MAXIMUM, FB_MINIMUM,
    FB_MULTIPLY, FB_SQRT, FB_SUBTRACT, FB_VECTOR_DOUBLES, fb_prefetch, simd,
)

from fastboot._kernel.reducer import zero_columns

# The code of each NumPy function that a step can apply. Truth values are 0 and 1, so "and" is a
# product. `np.all` is a check, which ends the run if it meets a 0.
OPERATIONS = {
    np.add: FB_ADD,
    np.subtract: FB_SUBTRACT,
    np.multiply: FB_MULTIPLY,
    np.divide: FB_DIVIDE,
    np.sqrt: FB_SQRT,
    np.minimum: FB_MINIMUM,
    np.maximum: FB_MAXIMUM,
    np.greater_equal: FB_GREATER_EQUAL,
    np.bitwise_and: FB_MULTIPLY,
    np.all: FB_ALL_NONZERO,
}

cdef enum:
    CHUNK = 128  # values that pass through all the steps together


def run_fused(
    const int32_t[:, ::1] steps, list varying, const double[:, ::1] fixed, Py_ssize_t n_constant
):
    """Run a program of elementwise steps. Return the last step's values, or None if a check fails.

    Each row of `steps` is an operation's code and the numbers of its two operands. The operands are
    numbered in this order:

    1. the `varying` arrays, each of shape (lanes, replicates), as the result is;
    2. the rows of `fixed`, each with one value for each lane. In the first `n_constant` of them,
       all lanes have the same value;
    3. the results of the steps.
    """
    cdef Py_ssize_t n_varying = len(varying), n_given = n_varying + fixed.shape[0]
    cdef Py_ssize_t n_operands = n_given + steps.shape[0], n_lanes = fixed.shape[1]
    arrays = [np.ascontiguousarray(array, dtype=np.float64) for array in varying]
    cdef cnp.ndarray result = np.empty_like(arrays[0]), scratch = zero_columns(n_operands, CHUNK)
    cdef uintptr_t[::1] addresses = np.empty(n_operands, np.uintp)
    cdef double** operands = <double**>&addresses[0]  # each one's values for the current chunk
    cdef Py_ssize_t size = result.size, n_replicates = size // n_lanes, first = 0, n, i, k, end
    cdef Py_ssize_t prefetch_per_step = CHUNK // steps.shape[0] + 1, prefetched, next_end, lane
    cdef bint checks_pass = True
    if any(array.shape != (n_lanes, n_replicates) for array in arrays):
        raise ValueError("The arrays differ in shape.")
    for k in range(n_operands):
        operands[k] = doubles(arrays[k]) if k < n_varying else doubles(scratch) + k * CHUNK
    with nogil:
        while first < size and checks_pass:
            n = min(<Py_ssize_t>CHUNK, size - first)

            # Broadcast the fixed values over the chunk, lane by lane. The constant ones need that
            # only for the first chunk.
            i, lane = 0, first // n_replicates
            while i < n:
                end = min(n, (lane + 1) * n_replicates - first)
                for k in range(n_constant if first else 0, fixed.shape[0]):
                    simd.elementwise(
                        FB_FILL, &fixed[k, lane], NULL, operands[n_varying + k] + i, end - i
                    )
                i, lane = end, lane + 1

            operands[n_operands - 1] = doubles(result) + first  # the last step writes the result
            prefetched, next_end = first + n, min(first + 2 * n, size)
            for k in range(steps.shape[0]):
                # Prefetch a little of the next chunk at each step, while the arithmetic goes on.
                end = min(prefetched + prefetch_per_step, next_end)
                while prefetched < end:
                    fb_prefetch(doubles(result) + prefetched)
                    for i in range(n_varying):
                        fb_prefetch(operands[i] + prefetched - first)
                    prefetched += FB_VECTOR_DOUBLES
                checks_pass &= simd.elementwise(
                    steps[k, 0], operands[steps[k, 1]], operands[steps[k, 2]],
                    operands[n_given + k], n,
                )
            for k in range(n_varying):
                operands[k] += n
            first += n
    return result if checks_pass else None


def remainders(const double[::1] totals, const double[:, ::1] partial_sums):
    """Return `totals[:, None] - partial_sums`. NumPy is slow to broadcast along a short axis."""
    result = np.empty((totals.shape[0], partial_sums.shape[1]))
    cdef double[:, ::1] out = result
    cdef double total
    cdef Py_ssize_t i, r
    with nogil:
        for i in range(totals.shape[0]):
            total = totals[i]
            for r in range(partial_sums.shape[1]):
                out[i, r] = total - partial_sums[i, r]
    return result
