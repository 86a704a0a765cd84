"""The base of every sampler. `sampler.pxd` documents its fields."""

import numpy as np

from libc.string cimport memset

from fastboot._kernel.stream cimport FOR_ORDER, item_t, placed_t, shuffle_into


cdef class Remade:
    """Pickles as the arguments that it was made from, to reach another process."""

    def __cinit__(self, *arguments):
        self.arguments = arguments

    def __reduce__(self):
        return type(self), self.arguments


cdef void shuffle_segments(
    Sampler sampler, int64_t replicate, const item_t* units, placed_t* out
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t segment
    seed_stream(&stream, &sampler.key, FOR_ORDER, replicate)
    for segment in range(sampler.n_segments):
        shuffle_into(&stream, units, sampler.draws[segment], out)
        units += sampler.draws[segment]
        out += sampler.draws[segment]


cdef class Sampler(Remade):
    """Says how often each unit is drawn in any replicate that it is asked for.

    Units lie in consecutive segments, such as strata: `sizes` units each, with `draws` draws.
    """

    def __init__(self, key, sample, sizes, draws):
        cdef Py_ssize_t i, n = len(sizes)
        if min(sizes) < 1:
            raise ValueError("There are no rows to draw from.")
        self.n_segments, self.segments = n, bytearray((2 * n + 1) * sizeof(int64_t))
        self.edges = <int64_t*><char*>self.segments
        self.draws = self.edges + n + 1
        for i in range(n):
            self.edges[i + 1], self.draws[i] = self.edges[i] + sizes[i], draws[i]
            self.n_draws += self.draws[i]
        self.key.low, self.key.high = key
        self.key.sample = sample
        self.n_units = self.block = self.edges[n]
        self.cost = 0.1
        self.shift = SHARED_SHIFT if self.n_units < FEW_UNITS else 0

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        """Write the counts of units [begin, end), the next block of the cursor's replicate."""

    cdef void fill_tile(
        self, Cursor* at, int64_t first, Py_ssize_t n_replicates, char* rows, Py_ssize_t row_bytes
    ) noexcept nogil:
        """Write a whole row for each replicate from `first` on."""
        cdef Py_ssize_t r
        for r in range(n_replicates):
            fill_whole(self, at, first + r, rows + r * row_bytes)

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the drawn units as a callable sees them: each segment in random order."""
        if self.wide:
            expand(<double*>counts, self.n_units, scratch)
        else:
            expand(<uint8_t*>counts, self.n_units, scratch)
        shuffle_segments(self, replicate, scratch, out)


cdef class Whole(Sampler):
    """Every unit once: the data as observed, or for a callable, shuffled within segments."""

    def __init__(self, sizes, key=(0, 0), sample=0):
        super().__init__(key, sample, sizes, sizes)
        self.block = BLOCK
        self.in_order = np.arange(self.n_units, dtype=np.int32)

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        memset(out, 1, end - begin)

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """It needs neither counts nor scratch."""
        shuffle_segments(self, replicate, &self.in_order[0], out)

    cdef void reorder(self, int64_t replicate, const double* values, double* out) noexcept nogil:
        """Shuffle values as this class's `arrange` shuffles the units."""
        shuffle_segments(self, replicate, values, out)
