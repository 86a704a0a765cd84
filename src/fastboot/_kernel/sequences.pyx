"""Steps for statistics that start from an array of counts: sums by key, and resamples as sequences.

Each is fast because it is one compiled pass, mostly without branches, where NumPy would need
several. The first axis of `counts`, and of a matrix of `values`, is the replicates.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport pairwise_sum
from fastboot._kernel.sampler cimport count_t
from fastboot._kernel.simd cimport (
    FB_KEYED_ROWS, FB_VECTOR_DOUBLES, TILE, fb_aligned, fb_keyed_row, simd, unlikely,
)


cdef enum:
    KEY_BATCH = 32  # keys whose totals stay in cache while they are copied out
    MOST_TILED_TOTALS = 1 << 15  # in a replicate; a tile of more would not stay in cache


def keyed_rows(keys):
    """Return pairs of a row's number and its key, of shape (rows, 2), for `sums_by_key`.

    Within each strip of FB_KEYED_ROWS consecutive rows, they are sorted by key and then by row.
    """
    row_numbers = np.arange(len(keys))
    strip_then_key = row_numbers // FB_KEYED_ROWS * (keys.max() + 1) + keys
    order = np.argsort(strip_then_key * FB_KEYED_ROWS + row_numbers % FB_KEYED_ROWS)
    return np.column_stack([order, keys[order]]).astype(np.int32)


def sums_by_key(
    const count_t[:, :] counts, const int32_t[:, ::1] pairs, const double[:, ::1] terms,
    Py_ssize_t n_keys,
):
    """Return each key's sums of `terms` under the counts, of shape (columns, replicates, keys).

    `pairs` comes from `keyed_rows`, and `terms`, of shape (rows, columns), is in the same order.
    The keys run from 0 up to `n_keys`, which marks a row that belongs to none. Each replicate's
    counts must be adjacent in memory.
    """
    cdef const fb_keyed_row* rows = <fb_keyed_row*>&pairs[0, 0]
    cdef Py_ssize_t n_replicates = counts.shape[0], n_columns = terms.shape[1]
    cdef Py_ssize_t tile, first, height, batch, i, c, r, key, index
    if n_keys * n_columns > MOST_TILED_TOTALS:
        return sums_by_many_keys(counts, pairs, terms, n_keys)
    result = np.empty((n_columns, n_replicates, n_keys))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t n_totals = TILE * n_columns * (n_keys + 1)
    cdef double[::1] memory = np.empty(n_totals + FB_VECTOR_DOUBLES)
    cdef double* totals = <double*>fb_aligned(&memory[0])  # of shape (n_keys + 1, columns, TILE)
    cdef const count_t* tile_counts[TILE]
    with nogil:
        for tile in range((n_replicates + TILE - 1) // TILE):
            first, height = tile * TILE, min(<Py_ssize_t>TILE, n_replicates - tile * TILE)
            memset(totals, 0, n_totals * sizeof(double))
            for r in range(TILE):  # a short tile is filled up with copies of its last replicate
                tile_counts[r] = &counts[first + min(r, height - 1), 0]
            if count_t is double:
                for i in range(pairs.shape[0]):
                    for c in range(n_columns):
                        index = n_columns * rows[i].key + c
                        for r in range(height):
                            totals[TILE * index + r] += tile_counts[r][rows[i].row] * terms[i, c]
            else:
                simd.add_by_key(tile_counts, rows, &terms[0, 0], n_columns, pairs.shape[0], totals)
            for batch in range((n_keys + KEY_BATCH - 1) // KEY_BATCH):
                for c in range(n_columns):
                    for r in range(height):
                        for key in range(batch * KEY_BATCH, min((batch + 1) * KEY_BATCH, n_keys)):
                            out[c, first + r, key] = totals[TILE * (n_columns * key + c) + r]
    return result


cdef sums_by_many_keys(
    const count_t[:, :] counts, const int32_t[:, ::1] pairs, const double[:, ::1] terms,
    Py_ssize_t n_keys,
):
    """As `sums_by_key`, for one replicate and column at a time."""
    result = np.zeros((terms.shape[1], counts.shape[0], n_keys + 1))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t r, c, i
    with nogil:
        for r in range(counts.shape[0]):
            for c in range(terms.shape[1]):
                for i in range(pairs.shape[0]):
                    out[c, r, pairs[i, 1]] += counts[r, pairs[i, 0]] * terms[i, c]
    return result[..., :n_keys]


def running_totals(const double[:, :] values):
    """Return `np.cumsum(values, axis=1)`, at a third of its cost."""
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


def repeat_by_counts(
    const count_t[:, :] counts, const int32_t[::1] rows, const double[::1] values,
    Py_ssize_t longest,
):
    """Return each resample as a sequence, in which `values[i]` occurs `counts[r, rows[i]]` times.

    The result has the shape (replicates, longest). What follows a shorter resample is arbitrary.
    """
    result = np.zeros((counts.shape[0], longest + 4))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r, i, count, copy, end
    cdef double* resample
    cdef double value
    with nogil:
        for r in range(counts.shape[0]):
            resample, end = &out[r, 0], 0
            for i in range(rows.shape[0]):
                count, value = <Py_ssize_t>counts[r, rows[i]], values[i]
                # Always writing four copies spares an unpredictable branch. Later values overwrite
                # the surplus.
                resample[end] = resample[end + 1] = resample[end + 2] = resample[end + 3] = value
                if unlikely(count > 4 or end + count > longest):
                    count = min(count, longest - end)
                    for copy in range(4, count):
                        resample[end + copy] = value
                end += count
    return result[:, :longest]


def kept(const double[:, :] values, const unsigned char[:, :] keep, Py_ssize_t longest):
    """Return each replicate's values where `keep` is 1, moved to the front.

    The result has the shape (replicates, longest). What follows the kept values is arbitrary.
    """
    result = np.zeros((values.shape[0], longest + 1))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r, i, n_kept
    with nogil:
        for r in range(values.shape[0]):
            n_kept = 0
            for i in range(values.shape[1]):
                # To avoid a branch, write every value, and let the next overwrite one not kept.
                out[r, min(n_kept, longest)] = values[r, i]
                n_kept += keep[r, i]
    return result[:, :longest]


def prefix_sums(const double[:, :] values, const Py_ssize_t[::1] lengths):
    """Return the sum of `values[r, :lengths[r]]` for each r. Those must be adjacent in memory."""
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t r
    with nogil:
        for r in range(values.shape[0]):
            out[r] = pairwise_sum(&values[r, 0], min(lengths[r], values.shape[1]))
    return result


def discordant_pairs(
    const count_t[:, :] counts, const int32_t[::1] rows, const int32_t[::1] ranks
):
    """Return each resample's number of discordant pairs, as Kendall's tau needs.

    A pair of drawn rows is discordant if the one that is later in `rows` has the lower of their
    `ranks`. A Fenwick tree holds the counts so far by descending rank, which makes this O(n log n).
    """
    result = np.zeros(counts.shape[0])
    cdef double[::1] out = result, tree = np.empty(ranks.shape[0] + 1)
    cdef Py_ssize_t n = ranks.shape[0], r, i, node
    cdef double count, n_higher, total
    with nogil:
        for r in range(counts.shape[0]):
            memset(&tree[0], 0, (n + 1) * sizeof(double))
            total = 0
            for i in range(n):
                count, n_higher, node = counts[r, rows[i]], 0, n - ranks[i] - 1
                if count == 0:
                    continue
                while node > 0:  # count the earlier rows of higher rank
                    n_higher += tree[node]
                    node &= node - 1  # clears the lowest set bit
                total += count * n_higher
                node = n - ranks[i]
                while node <= n:  # add this row to the tree
                    tree[node] += count
                    node += node & -node  # adds the lowest set bit
            out[r] = total
    return result


def autoregressive_series(
    const int32_t[:, ::1] times, const double[::1] residuals, const double[::1] coefficients,
    double mean, Py_ssize_t burn_in,
):
    """Return the series that start from 0, and have the innovations `residuals[-1 - times]`.

    Each has the `mean` added, and lacks its first `burn_in` values.
    """
    cdef Py_ssize_t length = times.shape[1], order = coefficients.shape[0], s, t, lag
    result = np.empty((times.shape[0], length - burn_in))
    cdef double[:, ::1] out = result
    cdef double[::1] memory = np.zeros(order + length)
    cdef double* series = &memory[order]  # led by zeros
    cdef const double* last_residual = &residuals[residuals.shape[0] - 1]
    cdef double value, previous, first_coefficient = coefficients[0] if order else 0
    with nogil:
        for s in range(times.shape[0]):
            for t in range(length):  # by itself, so that the lookups overlap
                series[t] = last_residual[-times[s, t]]
            previous = 0
            for t in range(length):
                value = series[t]
                for lag in range(order, 1, -1):  # the latest value comes last, as it is ready last
                    value += coefficients[lag - 1] * series[t - lag]
                previous = series[t] = value + first_coefficient * previous
            for t in range(length - burn_in):
                out[s, t] = mean + series[burn_in + t]
    return result
