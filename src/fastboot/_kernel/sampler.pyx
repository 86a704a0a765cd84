"""The base class of every sampler, and `EachUnitOnce`, which takes each unit once.

A replicate's stream is seeded from its number, so any thread can draw any range of replicates
without waiting for another. `sampler.pxd` documents the fields.
"""

import numpy as np

from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from fastboot._kernel.stream cimport FOR_ORDER, shuffle_in_t, shuffle_into, shuffle_out_t


cdef class PickledAsArguments:
    """A base class that pickles as its constructor's arguments, to reach another process.

    Those arguments can only be passed by position.
    """

    def __cinit__(self, *arguments):
        self.arguments = arguments

    def __reduce__(self):
        return type(self), self.arguments


cdef void shuffle_segments(
    Sampler sampler, int64_t replicate, const shuffle_in_t* items, shuffle_out_t* out
) noexcept nogil:
    """Write the items, one for each draw, in this replicate's random order within each segment."""
    cdef Stream stream
    cdef Py_ssize_t segment
    seed_stream(&stream, &sampler.key, FOR_ORDER, replicate)
    for segment in range(sampler.n_segments):
        shuffle_into(&stream, items, sampler.segment_draws[segment], out)
        items += sampler.segment_draws[segment]
        out += sampler.segment_draws[segment]


cdef class Sampler(PickledAsArguments):
    """Says how often each unit is drawn, in any replicate that it is asked for.

    The units lie in consecutive segments, such as strata. Segment i has `sizes[i]` units, from
    which `draws[i]` draws are made. `key` and the number of the `sample` fix the random streams.
    """

    def __init__(self, key, sample, sizes, draws):
        cdef Py_ssize_t i, n_segments = len(sizes)
        if min(sizes) < 1:
            raise ValueError("There are no rows to draw from.")
        self.n_segments = n_segments
        self.segment_memory = bytearray((2 * n_segments + 1) * sizeof(int64_t))
        self.segment_edges = <int64_t*><char*>self.segment_memory
        self.segment_draws = self.segment_edges + n_segments + 1
        for i in range(n_segments):
            self.segment_edges[i + 1] = self.segment_edges[i] + sizes[i]
            self.segment_draws[i] = draws[i]
            self.n_draws += self.segment_draws[i]
        self.key.low, self.key.high = key
        self.key.sample = sample
        self.n_units = self.block_size = self.segment_edges[n_segments]
        self.n_replicates = INT64_MAX
        self.cost = 0.1
        self.stream_shift = SHARED_STREAM_SHIFT if self.n_units < SHARE_STREAMS_BELOW else 0

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        """Write the counts of the units [begin, end), the next block of the cursor's replicate.

        Every subclass implements this. Unless it sets `block_size`, `begin` is 0 and `end` is
        `n_units`.
        """

    cdef void fill_tile(
        self, Cursor* cursor, int64_t first_replicate, Py_ssize_t n_replicates, char* buffers,
        Py_ssize_t buffer_bytes,
    ) noexcept nogil:
        """Write all the counts of some consecutive replicates, each into the next buffer."""
        cdef Py_ssize_t r
        for r in range(n_replicates):
            fill_replicate(self, cursor, first_replicate + r, buffers + r * buffer_bytes)

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """Write the `n_draws` units behind a replicate's counts, in the order a callable sees.

        By default, that order is random within each segment. `scratch` has room for `n_draws`
        values and some slack.
        """
        if self.counts_are_doubles:
            repeat_units(<double*>counts, self.n_units, scratch)
        else:
            repeat_units(<uint8_t*>counts, self.n_units, scratch)
        shuffle_segments(self, replicate, scratch, out)


cdef class EachUnitOnce(Sampler):
    """Takes every unit once, which is the data as observed.

    A list of its units is a random permutation within each segment.
    """

    def __init__(self, sizes, key=(0, 0), sample=0):
        super().__init__(key, sample, sizes, sizes)
        self.block_size = BLOCK
        self.unit_numbers = np.arange(self.n_units, dtype=np.int32)

    cdef void fill(
        self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out
    ) noexcept nogil:
        memset(out, 1, end - begin)

    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """Write the replicate's permutation of the units. `counts` and `scratch` may be NULL."""
        shuffle_segments(self, replicate, &self.unit_numbers[0], out)

    cdef void shuffle_values(
        self, int64_t replicate, const double* values, double* out
    ) noexcept nogil:
        """Write the values in the order in which `EachUnitOnce.list_units` puts their units."""
        shuffle_segments(self, replicate, values, out)
