"""Finds the rows that equal some examples, in one pass, by hashing their bits."""

import numpy as np

from libc.stdint cimport int32_t, uint64_t

cdef uint64_t MULTIPLIER = 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio (Knuth)


cdef inline Py_ssize_t find_slot(
    const uint64_t[:, ::1] columns, Py_ssize_t row, const uint64_t[:, ::1] examples,
    const int32_t* table, int n_bits,
) noexcept nogil:
    """Return the slot of the table that holds an example equal to the row, or else an empty one."""
    cdef uint64_t mixed = 0
    cdef Py_ssize_t j, slot
    for j in range(columns.shape[0]):
        mixed ^= columns[j, row]
        mixed = (mixed ^ (mixed >> 32)) * MULTIPLIER
    slot = mixed >> (64 - n_bits)
    while table[slot] >= 0:
        for j in range(columns.shape[0]):
            if columns[j, row] != examples[j, table[slot]]:
                break
        else:
            return slot
        slot = (slot + 1) & ((<Py_ssize_t>1 << n_bits) - 1)
    return slot


def match_rows(columns, examples):
    """Return, for each row, the number of the first example that equals it, or -1.

    Both arguments are contiguous floats, with a line for each column. Equal means the same bits.
    """
    cdef const uint64_t[:, ::1] row_bits = columns.view(np.uint64)
    cdef const uint64_t[:, ::1] example_bits = examples.view(np.uint64)
    cdef int n_bits = int(4 * examples.shape[1] + 256).bit_length()  # so most slots stay empty
    cdef int32_t[::1] table = np.full(<Py_ssize_t>1 << n_bits, -1, dtype=np.int32)
    cdef Py_ssize_t[::1] matches = np.empty(row_bits.shape[1], dtype=np.intp)
    cdef Py_ssize_t i, slot
    with nogil:
        for i in range(example_bits.shape[1]):
            slot = find_slot(example_bits, i, example_bits, &table[0], n_bits)
            if table[slot] < 0:
                table[slot] = i
        for i in range(row_bits.shape[1]):
            matches[i] = table[find_slot(row_bits, i, example_bits, &table[0], n_bits)]
    return np.asarray(matches)
