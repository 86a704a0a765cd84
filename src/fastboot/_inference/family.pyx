"""Westfall and Young's (1993) step-down max-t, taking a range of replicates at a time.

A first pass finds each lane's mean and standard deviation under the null hypothesis, and a second
counts. Both return integers, so adding up the ranges in any order gives the same bits.
`values` always has shape (lanes, replicates).
"""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

from fastboot._kernel.simd cimport fb_prefetch, simd

cdef enum:
    TICKS_PER_SCALE = 2048  # replicates are rounded to whole ticks, so that their sums are exact
    MAX_TICKS = 16 * TICKS_PER_SCALE  # they are clipped here, to limit the effect of outliers

    # Lanes come in an order that the processor cannot foresee, so they are fetched in advance.
    PREFETCH_LANES = 12  # how far ahead
    PREFETCH_REPLICATES = 256  # how much of a lane
    DOUBLES_PER_CACHE_LINE = 8


def moment_sums(const double[:, :] values, const double[:] origins, const double[:] scales):
    """Return the count, sum and sum of squares of each lane's defined replicates: (3, lanes).

    Replicates are measured in whole ticks from `origins`. Those and `scales` are a rough location
    and a rough scale for each lane.
    """
    result = np.empty((3, values.shape[0]), dtype=np.int64)
    cdef int64_t[:, ::1] out = result
    cdef int64_t count, total, squares, ticks
    cdef Py_ssize_t lane, r
    cdef double to_ticks, score
    with nogil:
        for lane in range(values.shape[0]):
            count = total = squares = 0
            to_ticks = TICKS_PER_SCALE / scales[lane]
            for r in range(values.shape[1]):
                score = (values[lane, r] - origins[lane]) * to_ticks
                if not isnan(score):
                    # Clip and round. The shift makes it positive, so that the cast rounds down.
                    ticks = <int64_t>(min(max(score + MAX_TICKS, 0), 2 * MAX_TICKS) + 0.5)
                    ticks -= MAX_TICKS
                    count += 1
                    total += ticks
                    squares += ticks * ticks
            out[0, lane], out[1, lane], out[2, lane] = count, total, squares
    return result


def moments(sums, origins, scales):
    """Return each lane's mean and standard deviation, from the totals of `moment_sums`."""
    count, total, squares = sums
    mean_ticks = total / count
    sd_ticks = np.sqrt(squares / count - mean_ticks * mean_ticks)
    return origins + scales * mean_ticks / TICKS_PER_SCALE, scales * sd_ticks / TICKS_PER_SCALE


def step_down(
    const double[:, ::1] values, const double[:] means, const double[:] slopes, bint two_sided,
    const Py_ssize_t[:] order, const double[:] thresholds,
):
    """Count, for each lane, the replicates whose largest score so far reaches its threshold.

    A score is `(value - mean) * slope`, or its absolute value if `two_sided`; an undefined one is
    infinite. `order` lists the lanes from the least extreme to the most, and "so far" means in that
    lane and those before it. Also returns each replicate's largest score of all.
    """
    counts = np.zeros(values.shape[0], np.int64)
    maxima = np.full(values.shape[1], -INFINITY)
    cdef int64_t[::1] n_reached = counts
    cdef double[::1] largest = maxima
    cdef Py_ssize_t n_replicates = values.shape[1], i, block, lane, upcoming
    cdef double mirror = -1 if two_sided else 1  # each score times this is tried too
    with nogil:
        for i in range(order.shape[0]):
            upcoming = order[min(i + PREFETCH_LANES, order.shape[0] - 1)]
            for block in range(
                min(n_replicates, <Py_ssize_t>PREFETCH_REPLICATES) // DOUBLES_PER_CACHE_LINE
            ):
                fb_prefetch(&values[upcoming, DOUBLES_PER_CACHE_LINE * block])
            fb_prefetch(&means[upcoming])
            fb_prefetch(&slopes[upcoming])
            fb_prefetch(&thresholds[upcoming])
            fb_prefetch(&n_reached[upcoming])
            lane = order[i]
            n_reached[lane] = simd.raise_maxima(
                &values[lane, 0], n_replicates, means[lane], slopes[lane], mirror,
                thresholds[lane], &largest[0],
            )
    return counts, maxima
