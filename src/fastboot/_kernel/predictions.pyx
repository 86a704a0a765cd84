"""The predictions of each replicate's own fit, and their sums and AUC under its counts.

Each replicate is computed alone, so that no bit depends on how many others share its range, as it
would in a matrix product by BLAS.
"""

import numpy as np

from libc.math cimport NAN, isfinite
from libc.stdint cimport uint8_t

from fastboot._kernel.sampler cimport count_t
from fastboot._kernel.simd cimport FB_VECTOR_DOUBLES, fb_round_up_to_vector, simd


cdef enum:
    STRIP = 512  # rows whose predictors stay in cache while the replicates pass


def linear_predictors(
    const double[:, ::1] coefficients, const double[:, ::1] columns, Py_ssize_t n_rows
):
    """Return each replicate's linear predictor, of shape (replicates, rows).

    `coefficients` has the shape (replicates, p). `columns` comes from `zero_columns`, and holds the
    p predictors and then the offset.
    """
    cdef Py_ssize_t p = coefficients.shape[1], n = fb_round_up_to_vector(n_rows), first = 0, r
    if columns.shape[0] != p + 1 or columns.shape[1] < n:
        raise ValueError("The coefficients do not match the predictors.")
    result = np.empty((coefficients.shape[0], n))
    cdef double[:, ::1] out = result
    with nogil:
        while first < n:
            for r in range(out.shape[0]):
                simd.linear_predictor(
                    &columns[0, first], columns.shape[1], p, &coefficients[r, 0],
                    &columns[p, first], min(<Py_ssize_t>STRIP, n - first), &out[r, first],
                )
            first += STRIP
    return result[:, :n_rows]


def sums_of_drawn(const count_t[:, :] counts, const double[:, :] values):
    """Return each replicate's sum of counts times values, which both have (replicates, rows).

    Their rows must be contiguous. A row that is not drawn adds nothing, whatever its value.
    """
    cdef Py_ssize_t n = counts.shape[1], n_in_vectors = n - n % FB_VECTOR_DOUBLES, r, i, first
    is_contiguous = counts.strides[1] == sizeof(count_t) and values.strides[1] == sizeof(double)
    if np.shape(counts) != np.shape(values) or not (is_contiguous or n == 1):
        raise ValueError("The counts and the values do not match.")
    result = np.zeros(counts.shape[0])
    cdef double[::1] out = result
    with nogil:
        for r in range(counts.shape[0]):
            if count_t is uint8_t:
                simd.dot_bytes(&counts[r, 0], 0, 1, &values[r, 0], 0, 1, n_in_vectors, &out[r], 0)
            else:
                simd.dot_doubles(&counts[r, 0], 0, 1, &values[r, 0], 0, 1, n_in_vectors, &out[r], 0)
            first = n_in_vectors
            if not isfinite(out[r]):  # perhaps from 0 times a value that is not finite
                out[r], first = 0, 0
            for i in range(first, n):
                out[r] += counts[r, i] * (values[r, i] if counts[r, i] else 0)
    return result


def auc_of_scores(
    const count_t[:, :] counts, const double[:, :] scores, const Py_ssize_t[:, :] sorted_rows,
    const uint8_t[::1] is_positive,
):
    """Return each replicate's area under the ROC curve of its own scores, none of which is NaN.

    The first three have the shape (replicates, rows), and `sorted_rows` is the scores' argsort.
    """
    cdef Py_ssize_t n = is_positive.shape[0], r, i, row
    if not np.shape(counts) == np.shape(scores) == np.shape(sorted_rows) == (len(counts), n):
        raise ValueError("The counts, scores and classes do not match.")
    result = np.empty(counts.shape[0])
    cdef double[::1] out = result
    # The totals so far, and the negatives and positives that have a lower score than this row.
    cdef double negatives, positives, negatives_below, positives_below
    cdef double twice_wins, last_score, count
    with nogil:
        for r in range(counts.shape[0]):
            negatives = positives = negatives_below = positives_below = twice_wins = 0
            last_score = NAN
            for i in range(n):
                row = sorted_rows[r, i]
                if scores[r, row] != last_score:
                    twice_wins += (positives - positives_below) * (negatives + negatives_below)
                    negatives_below, positives_below = negatives, positives
                    last_score = scores[r, row]
                count = counts[r, row]
                positives += count * is_positive[row]
                negatives += count * (1 - is_positive[row])
            twice_wins += (positives - positives_below) * (negatives + negatives_below)
            out[r] = twice_wins / (2 * positives * negatives)
    return result
