"""Finds the lanes that have at most two values. A third ends the search, so it is nearly free."""

cimport numpy as cnp
from libc.math cimport NAN, isnan

from fastboot._kernel.arrays cimport contiguous, doubles, last_length, with_last


def two_values(values):
    """Return the lower and the higher value of each lane, on a last axis of length 1.

    Both are NaN if the lane has a third value, or none. Missing values are skipped.
    """
    cdef cnp.ndarray array = contiguous(values)
    cdef cnp.ndarray lows = with_last(array, 1), highs = with_last(array, 1)
    cdef Py_ssize_t n_rows = last_length(array), lane, row
    cdef double low, high, value
    for lane in range(<Py_ssize_t>lows.size):
        low = high = NAN
        for row in range(n_rows):
            value = doubles(array)[lane * n_rows + row]
            if value == low or value == high or isnan(value):
                continue
            if isnan(low):
                low = high = value
            elif low == high:
                low, high = min(low, value), max(high, value)
            else:
                low = high = NAN
                break
        doubles(lows)[lane], doubles(highs)[lane] = low, high
    return lows, highs
