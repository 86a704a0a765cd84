"""Draws the order statistics around a resample's quantiles, without drawing the resample.

They are fast because the order statistics of n uniform numbers are cumulative sums of a few gamma
variates, divided by their total. That costs the same for any n.
"""

import numpy as np

from libc.stdint cimport int64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_hypergeometric, random_standard_gamma

from fastboot._kernel.binomial cimport draw_quick_share
from fastboot._kernel.sampler cimport SHARED_STREAM_SHIFT, Sampler
from fastboot._kernel.stream cimport (
    FOR_ORDER_STATISTICS, Stream, as_bit_generator, draw_binomial, seed_stream,
)


def order_statistics(
    Sampler sampler, bint replaces, const int64_t[::1] group_sizes, const int64_t[::1] level_edges,
    const double[::1] levels, int64_t start, int64_t stop,
):
    """Draw the order statistics on either side of some quantiles, in disjoint groups of units.

    The `sampler` draws its units with equal probabilities, with replacement if it `replaces`.
    Group g has the `levels` from `level_edges[g]` to `level_edges[g + 1]`, in increasing order.
    Returns the draws from each group, of shape (groups, replicates), and the positions among that
    group's sorted units, of shape (levels, 2, replicates). An empty group gives -1.
    """
    cdef Py_ssize_t n_groups = group_sizes.shape[0], group, first, n_levels, j
    cdef double[:, ::1] n_drawn = np.empty((n_groups, stop - start))
    cdef Py_ssize_t[:, ::1] out = np.empty((2 * levels.shape[0], stop - start), dtype=np.intp)
    cdef double[::1] uniforms = np.empty(2 * levels.shape[0])
    cdef int64_t[::1] positions = np.empty(2 * levels.shape[0], dtype=np.int64)
    cdef Stream stream
    cdef int64_t replicate, size, count, draws_left, units_left
    with nogil:
        # Consecutive replicates share a stream, so begin with the first that shares `start`'s.
        for replicate in range(start >> SHARED_STREAM_SHIFT << SHARED_STREAM_SHIFT, stop):
            if replicate % (1 << SHARED_STREAM_SHIFT) == 0:
                seed_stream(&stream, &sampler.key, FOR_ORDER_STATISTICS, replicate)
            draws_left, units_left = sampler.n_draws, sampler.n_units
            for group in range(n_groups):
                first, size = level_edges[group], group_sizes[group]
                n_levels = level_edges[group + 1] - first
                count = draw_group_count(&stream, replaces, draws_left, size, units_left)
                draws_left, units_left = draws_left - count, units_left - size
                if count:
                    draw_neighbours(&stream, count, &levels[first], n_levels, &uniforms[0])
                    if replaces:
                        for j in range(2 * n_levels):
                            positions[j] = min(<int64_t>(uniforms[j] * size), size - 1)
                    else:
                        place_among_undrawn(
                            &stream, count, size, &levels[first], n_levels, &uniforms[0],
                            &positions[0],
                        )
                if replicate < start:
                    continue
                n_drawn[group, replicate - start] = count
                for j in range(2 * n_levels):
                    out[2 * first + j, replicate - start] = positions[j] if count else -1
    return np.asarray(n_drawn), np.asarray(out).reshape(levels.shape[0], 2, stop - start)


cdef inline int64_t draw_group_count(
    Stream* stream, bint replaces, int64_t n_draws, int64_t n_rows, int64_t n_all_rows
) noexcept nogil:
    if n_draws == 0 or n_rows == n_all_rows:
        return n_draws
    if replaces:
        return draw_quick_share(stream, n_draws, n_rows, n_all_rows)
    cdef bitgen_t generator = as_bit_generator(stream)
    return random_hypergeometric(&generator, n_rows, n_all_rows - n_rows, n_draws)


cdef inline int64_t rank_of_neighbour(int64_t n, const double* levels, Py_ssize_t j) noexcept nogil:
    """Return the rank, from 0, of neighbour j. Each level has a lower one and then an upper one.

    The `levels` increase, so no rank is more than one below the highest before it.
    """
    return min(<int64_t>((n - 1) * levels[j >> 1]) + (j & 1), n - 1)


cdef inline void draw_neighbours(
    Stream* stream, int64_t n, const double* levels, Py_ssize_t n_levels, double* out
) noexcept nogil:
    """Write the two order statistics around each quantile of n uniform numbers."""
    cdef bitgen_t generator = as_bit_generator(stream)
    cdef int64_t rank, highest_rank = -1
    cdef double total = 0, previous_total = 0
    cdef Py_ssize_t j
    for j in range(2 * n_levels):
        rank = rank_of_neighbour(n, levels, j)
        if rank > highest_rank:
            previous_total = total
            total += random_standard_gamma(&generator, rank - highest_rank)
            highest_rank = rank
        out[j] = total if rank == highest_rank else previous_total
    total += random_standard_gamma(&generator, n - highest_rank)
    for j in range(2 * n_levels):
        out[j] /= total


cdef void place_among_undrawn(
    Stream* stream, int64_t n, int64_t n_rows, const double* levels, Py_ssize_t n_levels,
    const double* uniforms, int64_t* positions,
) noexcept nogil:
    """Write the positions of the neighbours, if n of the rows are drawn without replacement.

    Give the undrawn rows uniform numbers too. Sorting all the numbers then makes a random subset,
    and a drawn row's position is its rank plus the binomial count of undrawn rows below it.
    """
    cdef int64_t rank, highest_rank = -1, n_below = 0, previous_n_below = 0
    cdef double reached = 0, share
    cdef Py_ssize_t j
    for j in range(2 * n_levels):
        rank = rank_of_neighbour(n, levels, j)
        if rank > highest_rank:
            share = (uniforms[j] - reached) / (1 - reached) if reached < 1 else 1
            previous_n_below = n_below
            n_below += draw_binomial(stream, n_rows - n - n_below, share)
            highest_rank, reached = rank, uniforms[j]
        positions[j] = rank + (n_below if rank == highest_rank else previous_n_below)
