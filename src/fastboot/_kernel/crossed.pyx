"""Sums under crossed clusters, in which a row's count is the product of its clusters' counts.

They are fast because no row's count is written. Rows are summed by *cell*, once. Each cell then
adds a multiple of one vector, which holds a whole tile's counts, to another.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport FB_VECTOR_DOUBLES, TILE, fb_aligned, simd


cdef class CrossedSums(Reducer):
    """The sum of each line of `terms`, which has a column for each cell. Counts must be bytes.

    One kind of cluster has the units from `first_inner`, and cell c lies in its number `inner[c]`.
    The cell's clusters of all the other kinds are the units `outer_units[outer[c]]`.
    """

    cdef const double[:, ::1] terms
    cdef const int32_t[::1] inner, outer
    cdef const int32_t[:, ::1] outer_units
    cdef Py_ssize_t first_inner, n_inner

    def __init__(self, terms, inner, first_inner, outer, outer_units, n_units):
        self.terms = np.ascontiguousarray(terms)
        self.inner, self.outer = inner.astype(np.int32), outer.astype(np.int32)
        self.outer_units = np.ascontiguousarray(outer_units, dtype=np.int32)
        self.first_inner, self.n_inner = first_inner, inner.max() + 1
        self.n_units, self.n_outputs = n_units, len(terms)
        self.n_scratch = (len(outer_units) + self.n_inner) * TILE + FB_VECTOR_DOUBLES

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef Py_ssize_t n_outer = self.outer_units.shape[0], line, i, r
        cdef double* outer_counts = <double*>fb_aligned(tile.scratch)  # of shape (n_outer, TILE)
        cdef double* totals = outer_counts + n_outer * TILE  # of shape (n_inner, TILE)
        cdef const uint8_t* counts
        cdef double total
        write_outer_counts(tile, self.outer_units, outer_counts)
        for line in range(self.n_outputs):
            memset(totals, 0, self.n_inner * TILE * sizeof(double))
            simd.add_rows(
                outer_counts, TILE, &self.outer[0], &self.inner[0], &self.terms[line, 0],
                self.inner.shape[0], totals,
            )
            for r in range(tile.n_replicates):
                counts, total = <uint8_t*>tile.counts + r * tile.stride + self.first_inner, 0
                for i in range(self.n_inner):
                    total += counts[i] * totals[i * TILE + r]
                out[line * tile.out_stride + r] = total


cdef void write_outer_counts(
    const Tile* tile, const int32_t[:, ::1] units, double* out
) noexcept nogil:
    """Write the product of the counts of each line of `units`, in each of a tile's replicates."""
    cdef const uint8_t* counts = <uint8_t*>tile.counts
    cdef Py_ssize_t n_replicates = tile.n_replicates, stride = tile.stride, i, kind, r
    for i in range(units.shape[0]):
        for r in range(TILE):  # a short tile is filled up with zeros
            out[r] = counts[r * stride + units[i, 0]] if r < n_replicates else 0
        for kind in range(1, units.shape[1]):
            for r in range(n_replicates):
                out[r] *= counts[r * stride + units[i, kind]]
        out += TILE
