"""Runs a chain of arithmetic on a few hundred values at a time, so that none leaves the cache."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uintptr_t

from fastboot._kernel.arrays cimport doubles
from fastboot._kernel.simd cimport (
    FB_ADD, FB_ALL, FB_AT_LEAST, FB_DIVIDE, FB_FILL, FB_MAXIMUM, FB_MINIMUM, FB_MULTIPLY, FB_SLOTS,
    FB_SQRT, FB_SUBTRACT, fb_prefetch, simd,
)

from fastboot._kernel.reducer import zero_columns

# Truth values are 0 and 1. `np.all` ends the run if it meets a 0.
OPERATIONS = {
    np.add: FB_ADD, np.subtract: FB_SUBTRACT, np.multiply: FB_MULTIPLY, np.divide: FB_DIVIDE,
    np.sqrt: FB_SQRT, np.minimum: FB_MINIMUM, np.maximum: FB_MAXIMUM,
    np.greater_equal: FB_AT_LEAST, np.bitwise_and: FB_MULTIPLY, np.all: FB_ALL,
}

cdef enum:
    CHUNK = 128


def run_fused(
    const int32_t[:, ::1] steps, list varying, const double[:, ::1] fixed, Py_ssize_t n_even
):
    """The last step's values, or None if a check fails. Each step is (operation, slot, slot).

    Slots number the `varying` arrays, of shape (lanes, replicates), then the lines of `fixed`,
    which hold a value for each lane, and then the steps. The first `n_even` lines are constant.
    """
    cdef Py_ssize_t n_varying = len(varying), n_given = n_varying + fixed.shape[0]
    cdef Py_ssize_t n_slots = n_given + steps.shape[0], n_lanes = fixed.shape[1]
    arrays = [np.ascontiguousarray(each, dtype=np.float64) for each in varying]
    cdef cnp.ndarray result = np.empty_like(arrays[0]), scratch = zero_columns(n_slots, CHUNK)
    cdef uintptr_t[::1] addresses = np.empty(n_slots, np.uintp)
    cdef double** slots = <double**>&addresses[0]
    cdef Py_ssize_t size = result.size, width = size // n_lanes, first = 0, n, i, k, end
    cdef Py_ssize_t per_step = CHUNK // steps.shape[0] + 1, ahead, last, lane
    cdef bint passed = True
    if any(each.shape != (n_lanes, width) for each in arrays):
        raise ValueError("The arrays differ in shape.")
    for k in range(n_slots):
        slots[k] = doubles(arrays[k]) if k < n_varying else doubles(scratch) + k * CHUNK
    with nogil:
        while first < size and passed:
            n = min(<Py_ssize_t>CHUNK, size - first)
            i, lane = 0, first // width
            while i < n:
                end = min(n, (lane + 1) * width - first)
                for k in range(n_even if first else 0, fixed.shape[0]):
                    simd.operate(FB_FILL, &fixed[k, lane], NULL, slots[n_varying + k] + i, end - i)
                i, lane = end, lane + 1
            slots[n_slots - 1] = doubles(result) + first
            ahead, last = first + n, min(first + 2 * n, size)
            for k in range(steps.shape[0]):
                # The next chunk arrives a little at each step, while the arithmetic goes on.
                end = min(ahead + per_step, last)
                while ahead < end:
                    fb_prefetch(doubles(result) + ahead)
                    for i in range(n_varying):
                        fb_prefetch(slots[i] + ahead - first)
                    ahead += FB_SLOTS
                passed &= simd.operate(
                    steps[k, 0], slots[steps[k, 1]], slots[steps[k, 2]], slots[n_given + k], n
                )
            for k in range(n_varying):
                slots[k] += n
            first += n
    return result if passed else None


def remainders(const double[::1] totals, const double[:, ::1] parts):
    """Each line's total less its parts. NumPy is slow to broadcast along short lines."""
    result = np.empty((totals.shape[0], parts.shape[1]))
    cdef double[:, ::1] out = result
    cdef double total
    cdef Py_ssize_t line, r
    with nogil:
        for line in range(totals.shape[0]):
            total = totals[line]
            for r in range(parts.shape[1]):
                out[line, r] = total - parts[line, r]
    return result
