"""A refitted model's losses, split between the rows that it saw and those that it did not."""

import numpy as np

from libc.stdint cimport uint8_t

from fastboot._kernel.simd cimport FB_SLOTS, simd


def tally_losses(const double[::1] losses, const uint8_t[::1] counts, double[:, ::1] rows):
    """Add the unseen rows' losses to `rows[0]`, and count them in `rows[1]`.

    Returns their mean, and the mean over all rows less that over the resample.
    """
    if not losses.shape[0] == counts.shape[0] == rows.shape[1]:
        raise ValueError("`loss` must return one value for each row, or one for them all.")
    cdef Py_ssize_t n = losses.shape[0], i, n_seen = 0, n_unseen = 0
    cdef double every = 0, seen = 0, unseen = 0
    cdef double* totals = &rows[0, 0]
    cdef double* times = &rows[1, 0]
    cdef double held[2]
    held[1] = 0
    with nogil:
        for i in range(n):
            held[0] = losses[i]  # picked by an index, since a branch here is a coin toss
            every += held[0]
            seen += counts[i] * held[0]
            unseen += held[counts[i] != 0]
            totals[i] += held[counts[i] != 0]
            times[i] += counts[i] == 0
            n_seen += counts[i]
            n_unseen += counts[i] == 0
    return unseen / n_unseen, every / n - seen / n_seen


cdef enum:
    LOSS_STRIP = 256  # rows whose lines and tallies stay in the first-level cache


def tally_squared_errors(
    const double[:, ::1] factors, const double[:, ::1] lines, const uint8_t[:, ::1] counts,
    double[:, ::1] rows,
):
    """As `tally_losses` of `(factors @ lines) ** 2`, for several fits at once."""
    cdef Py_ssize_t n = lines.shape[1], whole = n - n % FB_SLOTS, begin = 0, r, i, j
    if counts.shape[1] != n or rows.shape[1] != n or factors.shape[1] != lines.shape[0]:
        raise ValueError("The fits, rows and counts do not match.")
    result = np.zeros((factors.shape[0], 5))
    cdef double[:, ::1] sums = result
    cdef double loss, unseen
    with nogil:
        while begin < whole:
            for r in range(factors.shape[0]):
                simd.square_errors(
                    &factors[r, 0], &lines[0, begin], n, lines.shape[0], &counts[r, begin],
                    min(<Py_ssize_t>LOSS_STRIP, whole - begin), &rows[0, begin], &rows[1, begin],
                    &sums[r, 0],
                )
            begin += LOSS_STRIP
        for r in range(factors.shape[0]):
            for i in range(whole, n):
                loss, unseen = 0, counts[r, i] == 0
                for j in range(lines.shape[0]):
                    loss += factors[r, j] * lines[j, i]
                loss *= loss
                rows[0, i] += unseen * loss
                rows[1, i] += unseen
                sums[r, 0] += loss
                sums[r, 1] += counts[r, i] * loss
                sums[r, 2] += counts[r, i]
                sums[r, 3] += unseen * loss
                sums[r, 4] += unseen
            sums[r, 0], sums[r, 1] = (
                sums[r, 3] / sums[r, 4], sums[r, 0] / n - sums[r, 1] / sums[r, 2]
            )
    return result[:, :2].T
