"""Westfall and Young's (1993) step-down max-t, taking a range of replicates at a time.

Both passes return integers, so adding up the ranges in any order gives the same bits.
"""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

from fastboot._kernel.simd cimport fb_prefetch, simd

cdef enum:
    AHEAD = 12  # lanes come in an order that the processor cannot foresee
    STEPS = 2048  # to one rough unit
    REACH = 16 * STEPS  # beyond this, a replicate does not stretch the scale


def moment_sums(const double[:, :] values, const double[:] origins, const double[:] units):
    """For each lane: the defined replicates, and the sum of their steps and of its squares."""
    result = np.empty((3, values.shape[0]), dtype=np.int64)
    cdef int64_t[:, ::1] out = result
    cdef int64_t count, total, squares, steps
    cdef Py_ssize_t lane, r
    cdef double scale, score
    with nogil:
        for lane in range(values.shape[0]):
            count = total = squares = 0
            scale = STEPS / units[lane]
            for r in range(values.shape[1]):
                score = (values[lane, r] - origins[lane]) * scale
                if not isnan(score):
                    steps = <int64_t>(min(max(score + REACH, 0), 2 * REACH) + 0.5) - REACH
                    count += 1
                    total += steps
                    squares += steps * steps
            out[0, lane], out[1, lane], out[2, lane] = count, total, squares
    return result


def moments(sums, origins, units):
    """Each lane's mean and standard deviation, from the totals of `moment_sums`."""
    count, total, squares = sums
    mean = total / count
    return origins + units * mean / STEPS, units * np.sqrt(squares / count - mean * mean) / STEPS


def step_down(
    const double[:, ::1] values, const double[:] centres, const double[:] slopes, bint two_sided,
    const Py_ssize_t[:] lanes, const double[:] thresholds,
):
    """Going up `lanes`, how often the largest score so far reaches each one's threshold.

    Also returns each replicate's largest score. An undefined one is infinite.
    """
    counts, maxima = np.zeros(values.shape[0], np.int64), np.full(values.shape[1], -INFINITY)
    cdef int64_t[::1] reached = counts
    cdef double[::1] largest = maxima
    cdef Py_ssize_t n = values.shape[1], i, r, lane
    with nogil:
        for i in range(lanes.shape[0]):
            lane = lanes[min(i + AHEAD, lanes.shape[0] - 1)]
            for r in range(min(n, 256) // 8):
                fb_prefetch(&values[lane, 8 * r])
            fb_prefetch(&centres[lane])
            fb_prefetch(&slopes[lane])
            fb_prefetch(&thresholds[lane])
            fb_prefetch(&reached[lane])
            lane = lanes[i]
            reached[lane] = simd.raise_maxima(
                &values[lane, 0], n, centres[lane], slopes[lane], -1 if two_sided else 1,
                thresholds[lane], &largest[0],
            )
    return counts, maxima
