"""Westfall and Young's (1993) step-down max-t, taking a range of replicates at a time.

Both passes return integers, so adding up the ranges in any order gives the same bits.
"""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

cdef enum:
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
    cdef Py_ssize_t i, r, lane, count
    cdef double score, centre, slope, threshold, mirror = -1 if two_sided else 1
    with nogil:
        for i in range(lanes.shape[0]):
            lane, count = lanes[i], 0
            centre, slope, threshold = centres[lane], slopes[lane], thresholds[lane]
            for r in range(values.shape[1]):
                score = (values[lane, r] - centre) * slope
                score = score if score < INFINITY else INFINITY
                largest[r] = max(largest[r], score, mirror * score)
                count += largest[r] >= threshold
            reached[lane] = count
    return counts, maxima
