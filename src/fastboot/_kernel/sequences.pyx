"""Steps that take the counts of a range as an array: sums by key, and resamples laid out in order.

Each array has a line for each replicate.
"""

import numpy as np

from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport pairwise_sum
from fastboot._kernel.sampler cimport weight_t
from fastboot._kernel.simd cimport (
    FB_KEYED_ROWS, FB_SLOTS, FB_STEP_BYTES, TILE, fb_keyed, simd, unlikely,
)


cdef enum:
    STRETCH = 32  # keys whose totals stay in cache while they are copied out


def keyed_rows(keys):
    """Pairs of a row and its key, as `sums_by_key` needs them: sorted by key within stretches."""
    ranks = np.arange(len(keys)) // FB_KEYED_ROWS * (keys.max() + 1) + keys
    rows = np.argsort(ranks * FB_KEYED_ROWS + np.arange(len(keys)) % FB_KEYED_ROWS)
    return np.column_stack([rows, keys[rows]]).astype(np.int32)


def sums_by_key(
    const weight_t[:, :] counts, const int32_t[:, ::1] pairs, const double[:, ::1] terms,
    Py_ssize_t n_keys,
):
    """Of shape (columns, replicates, keys). `terms` has a line for each of `keyed_rows`' pairs.

    The keys run from 0 up to `n_keys`, which stands for none. A replicate's counts are adjacent.
    """
    cdef const fb_keyed* rows = <fb_keyed*>&pairs[0, 0]
    cdef Py_ssize_t n_replicates = counts.shape[0], width = terms.shape[1]
    cdef Py_ssize_t tile, first, height, part, i, c, r, key
    result = np.empty((width, n_replicates, n_keys))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t size = TILE * width * (n_keys + 1)
    cdef double[::1] memory = np.empty(size + FB_SLOTS)
    cdef double* totals = <double*>((<uintptr_t>&memory[0] + FB_STEP_BYTES - 1) & -FB_STEP_BYTES)
    cdef const weight_t* lines[TILE]
    with nogil:
        for tile in range((n_replicates + TILE - 1) // TILE):
            first, height = tile * TILE, min(<Py_ssize_t>TILE, n_replicates - tile * TILE)
            memset(totals, 0, size * sizeof(double))
            for r in range(TILE):
                lines[r] = &counts[first + min(r, height - 1), 0]
            if weight_t is double:
                for i in range(pairs.shape[0]):
                    for c in range(width):
                        key = width * rows[i].key + c
                        for r in range(height):
                            totals[TILE * key + r] += lines[r][rows[i].row] * terms[i, c]
            else:
                simd.add_by_key(lines, rows, &terms[0, 0], width, pairs.shape[0], totals)
            for part in range((n_keys + STRETCH - 1) // STRETCH):
                for c in range(width):
                    for r in range(height):
                        for key in range(part * STRETCH, min((part + 1) * STRETCH, n_keys)):
                            out[c, first + r, key] = totals[TILE * (width * key + c) + r]
    return result


def running_totals(const double[:, :] values):
    """np.cumsum along each line, at a third of its cost."""
    result = np.empty((values.shape[0], values.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r, i
    cdef double total
    with nogil:
        for r in range(values.shape[0]):
            total = 0
            for i in range(values.shape[1]):
                total += values[r, i]
                out[r, i] = total
    return result


def laid_out(
    const weight_t[:, :] counts, const int32_t[::1] rows, const double[::1] values,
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
    const weight_t[:, :] counts, const int32_t[::1] rows, const int32_t[::1] ranks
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
