"""Tallies of a refitted model's losses, for out-of-bag error and optimism.

A row is *held out* of a resample if its count is 0. The tallies are fast because one pass with no
branches makes them all, and squared errors are tallied without storing any prediction.
"""

import numpy as np

from libc.stdint cimport uint8_t

from fastboot._kernel.simd cimport (
    FB_DATA_LOSS, FB_HELD_OUT_LOSS, FB_HELD_OUT_SIZE, FB_N_LOSS_SUMS, FB_RESAMPLE_LOSS,
    FB_RESAMPLE_SIZE, FB_VECTOR_DOUBLES, simd,
)


cdef enum:
    STRIP = 256  # rows whose data and tallies stay in the first-level cache


def tally_losses(const double[::1] losses, const uint8_t[::1] counts, double[:, ::1] row_tallies):
    """Tally one fit's losses, and return its mean held-out loss and its optimism.

    The optimism is the mean loss over all rows less that over the resample. `row_tallies` has the
    shape (2, rows). Each held-out row's loss is added to `row_tallies[0]`, and 1 is added to
    `row_tallies[1]`.
    """
    if not losses.shape[0] == counts.shape[0] == row_tallies.shape[1]:
        raise ValueError("`loss` must return one value for each row, or one for them all.")
    cdef Py_ssize_t n = losses.shape[0], i, resample_size = 0, n_held_out = 0
    cdef double data_loss = 0, resample_loss = 0, held_out_loss = 0
    cdef double* held_out_totals = &row_tallies[0, 0]
    cdef double* times_held_out = &row_tallies[1, 0]
    # Indexing this by whether the row is drawn gives its loss if it is held out, and otherwise 0.
    # A branch would be as hard to predict as a coin toss.
    cdef double loss_or_zero[2]
    loss_or_zero[1] = 0
    with nogil:
        for i in range(n):
            loss_or_zero[0] = losses[i]
            data_loss += loss_or_zero[0]
            resample_loss += counts[i] * loss_or_zero[0]
            held_out_loss += loss_or_zero[counts[i] != 0]
            held_out_totals[i] += loss_or_zero[counts[i] != 0]
            times_held_out[i] += counts[i] == 0
            resample_size += counts[i]
            n_held_out += counts[i] == 0
    return held_out_loss / n_held_out, data_loss / n - resample_loss / resample_size


def tally_squared_errors(
    const double[:, ::1] coefficients, const double[:, ::1] columns, const uint8_t[:, ::1] counts,
    double[:, ::1] row_tallies,
):
    """Tally the losses `(coefficients @ columns) ** 2` of several fits, as `tally_losses` does.

    The shapes are (fits, columns) for `coefficients`, (columns, rows) for `columns`, and (fits,
    rows) for `counts`. The result has the shape (2, fits): the mean held-out losses, and then the
    optimisms.
    """
    cdef Py_ssize_t n = columns.shape[1], n_fits = coefficients.shape[0], begin = 0, r, i, j
    cdef Py_ssize_t n_in_vectors = n - n % FB_VECTOR_DOUBLES
    if (
        counts.shape[1] != n
        or row_tallies.shape[1] != n
        or coefficients.shape[1] != columns.shape[0]
    ):
        raise ValueError("The fits, rows and counts do not match.")
    result = np.zeros((n_fits, FB_N_LOSS_SUMS))
    cdef double[:, ::1] sums = result
    cdef double error, loss, is_held_out, mean_held_out, optimism
    with nogil:
        while begin < n_in_vectors:
            for r in range(n_fits):
                simd.tally_squared_errors(
                    &coefficients[r, 0], &columns[0, begin], n, columns.shape[0], &counts[r, begin],
                    min(<Py_ssize_t>STRIP, n_in_vectors - begin), &row_tallies[0, begin],
                    &row_tallies[1, begin], &sums[r, 0],
                )
            begin += STRIP
        for r in range(n_fits):
            for i in range(n_in_vectors, n):  # the rows that do not fill a vector
                error, is_held_out = 0, counts[r, i] == 0
                for j in range(columns.shape[0]):
                    error += coefficients[r, j] * columns[j, i]
                loss = error * error
                row_tallies[0, i] += is_held_out * loss
                row_tallies[1, i] += is_held_out
                sums[r, FB_DATA_LOSS] += loss
                sums[r, FB_RESAMPLE_LOSS] += counts[r, i] * loss
                sums[r, FB_RESAMPLE_SIZE] += counts[r, i]
                sums[r, FB_HELD_OUT_LOSS] += is_held_out * loss
                sums[r, FB_HELD_OUT_SIZE] += is_held_out
            mean_held_out = sums[r, FB_HELD_OUT_LOSS] / sums[r, FB_HELD_OUT_SIZE]
            optimism = (
                sums[r, FB_DATA_LOSS] / n
                - sums[r, FB_RESAMPLE_LOSS] / sums[r, FB_RESAMPLE_SIZE]
            )
            sums[r, 0], sums[r, 1] = mean_held_out, optimism  # the sums are no longer needed
    return result[:, :2].T
