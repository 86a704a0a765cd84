"""Steps that take the counts of a range as an array: sums by key, and resamples laid out in order.

Each array has a line for each replicate.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport pairwise_sum
from fastboot._kernel.sampler cimport weight_t
from fastboot._kernel.simd cimport unlikely


def sums_by_key(
    const weight_t[:, ::1] counts, const int32_t[::1] keys, const double[:, ::1] terms,
    Py_ssize_t n_keys,
):
    """Of shape (columns, replicates, keys). `terms` has a line for each row.

    The keys run from 0 up to `n_keys`, which stands for none.
    """
    cdef Py_ssize_t n_replicates = counts.shape[0], width = terms.shape[1], first, i, c, r, key
    result = np.empty((width, n_replicates, n_keys))
    cdef double[:, :, ::1] out = result
    cdef double[::1] totals = np.empty(4 * width * (n_keys + 1))  # four replicates side by side
    cdef const weight_t* lines[4]
    cdef double weights[4]
    cdef double* own
    cdef double term
    with nogil:
        for first in range(0, n_replicates, 4):
            memset(&totals[0], 0, totals.shape[0] * sizeof(double))
            for r in range(4):
                lines[r] = &counts[min(first + r, n_replicates - 1), 0]
            for i in range(keys.shape[0]):
                own = &totals[4 * width * keys[i]]
                for r in range(4):
                    weights[r] = lines[r][i]
                for c in range(width):
                    term = terms[i, c]
                    for r in range(4):
                        own[4 * c + r] += weights[r] * term
            for r in range(min(4, n_replicates - first)):
                for c in range(width):
                    for key in range(n_keys):
                        out[c, first + r, key] = totals[4 * (width * key + c) + r]
    return result


def laid_out(
    const weight_t[:, ::1] counts, const int32_t[::1] rows, const double[::1] values,
    Py_ssize_t longest,
):
    """Each of `values` as often as its row is drawn. What follows a shorter resample is unset."""
    result = np.zeros((counts.shape[0], longest + 4))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r, i, count, copy, done
    cdef double* line
    cdef double value
    with nogil:
        for r in range(counts.shape[0]):
            line, done = &out[r, 0], 0
            for i in range(rows.shape[0]):
                count, value = <Py_ssize_t>counts[r, rows[i]], values[i]
                line[done] = line[done + 1] = line[done + 2] = line[done + 3] = value
                if unlikely(count > 4 or done + count > longest):
                    count = min(count, longest - done)
                    for copy in range(4, count):
                        line[done + copy] = value
                done += count
    return result[:, :longest]


def kept(const double[:, :] values, const unsigned char[:, :] keep, Py_ssize_t longest):
    """The values to keep, moved to the front of their lines."""
    result = np.zeros((values.shape[0], longest + 1))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r, i, done
    with nogil:
        for r in range(values.shape[0]):
            done = 0
            for i in range(values.shape[1]):
                out[r, min(done, longest)] = values[r, i]
                done += keep[r, i]
    return result[:, :longest]


def totals_of_first(const double[:, :] values, const Py_ssize_t[::1] lengths):
    """The sum of the first values of each line, which must lie side by side."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t r
    with nogil:
        for r in range(values.shape[0]):
            out[r] = pairwise_sum(&values[r, 0], min(lengths[r], values.shape[1]))
    return result


def discordant_pairs(
    const weight_t[:, ::1] counts, const int32_t[::1] rows, const int32_t[::1] ranks
):
    """The drawn pairs in which the later of `rows` has the lower rank, by Fenwick's tree."""
    result = np.zeros(counts.shape[0])
    cdef double[::1] out = result, tree = np.empty(ranks.shape[0] + 1)
    cdef Py_ssize_t n = ranks.shape[0], r, i, node
    cdef double count, higher, total
    with nogil:
        for r in range(counts.shape[0]):
            memset(&tree[0], 0, (n + 1) * sizeof(double))
            total = 0
            for i in range(n):
                count, higher, node = counts[r, rows[i]], 0, n - ranks[i] - 1
                if count == 0:
                    continue
                while node > 0:
                    higher += tree[node]
                    node &= node - 1
                total += count * higher
                node = n - ranks[i]
                while node <= n:
                    tree[node] += count
                    node += node & -node
            out[r] = total
    return result
