# The contract of a sampler, which says how often each unit is drawn in a replicate, and no more.
#
# A sampler writes a replicate's counts into a *buffer*, usually as one byte for each unit. That is
# fast because the buffer stays in cache and no data is copied. A sampler never changes once it is
# made, so threads can share it; each thread keeps its position in a `Cursor`.

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboot._kernel.simd cimport FB_STEP_BYTES, FB_VECTOR_BYTES, unlikely
from fastboot._kernel.stream cimport FOR_COUNTS, Key, Stream, seed_stream

ctypedef fused count_t:  # counts are bytes, or doubles if the sampler has `counts_are_doubles`
    uint8_t
    double


cdef enum:
    BLOCK = 16384  # units whose counts stay in the first-level cache while they are drawn
    SLACK = 2 * FB_STEP_BYTES  # counts past the last unit that a vector primitive may touch
    SHARE_STREAMS_BELOW = 2048  # with fewer units than this, consecutive replicates share a stream
    SHARED_STREAM_SHIFT = 4  # 2**4 replicates then share each stream


cdef struct Cursor:  # a thread's position in one replicate
    Stream stream
    int64_t replicate  # -1 before the first
    Py_ssize_t segment  # the current one, for a sampler that works block by block
    int64_t draws_left  # the draws of that segment that are still to be made
    double weight_left  # the same, for a sampler of fractional weights


cdef enum Form:  # what a sampler writes in a buffer; only `Sums` can read the last three
    COUNTS  # a count for each unit
    INDICATORS  # a count for each unit, which is 0 or 1
    SPANS  # a list of `Span`, which an empty one ends
    BITS  # counts of 0 or 1, packed eight to a byte
    UNIT_LIST  # the numbers of the drawn units, of which there are as many as there are units


cdef struct Span:  # the rows [first, end), each drawn once
    int32_t first
    int32_t end


cdef class PickledAsArguments:
    cdef tuple arguments  # those of the constructor


cdef class Sampler(PickledAsArguments):
    cdef Key key
    cdef Py_ssize_t n_segments  # runs of consecutive units that are drawn from separately
    cdef bytearray segment_memory  # holds the next two arrays
    cdef int64_t* segment_edges  # the first unit of each segment, and then the end of the last
    cdef int64_t* segment_draws  # the number of draws from each segment
    cdef readonly Py_ssize_t n_units
    cdef readonly Py_ssize_t n_draws  # the total over all segments
    cdef int64_t n_replicates  # how many it can draw, which is limited only if it reads a table
    cdef readonly bint counts_are_doubles  # whether counts are stored as doubles, not bytes
    cdef readonly bint real  # whether they may be fractional weights
    cdef Form form
    cdef readonly double cost  # the rough time to draw a replicate, in nanoseconds for each unit
    cdef Py_ssize_t n_workspace  # extra room that it needs at the end of a buffer, in counts
    cdef Py_ssize_t block_size  # the most units that one call of `fill` covers
    # With few units, seeding would cost as much as drawing, so 2**stream_shift consecutive
    # replicates read one stream in turn.
    cdef int stream_shift

    # `sampler.pyx` says what these methods do.
    cdef void fill(self, Cursor* cursor, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil
    cdef void fill_tile(
        self, Cursor* cursor, int64_t first_replicate, Py_ssize_t n_replicates, char* buffers,
        Py_ssize_t buffer_bytes,
    ) noexcept nogil
    cdef void list_units(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil


cdef class EachUnitOnce(Sampler):
    cdef const int32_t[::1] unit_numbers  # 0, 1, 2 and so on

    cdef void shuffle_values(
        self, int64_t replicate, const double* values, double* out
    ) noexcept nogil


cdef inline Py_ssize_t padded_length(Py_ssize_t n_units) noexcept nogil:
    """Return the length of a buffer for this many units, with slack for the vector primitives."""
    # `| 1` makes the number of cache lines odd, which keeps the buffers of a tile out of each
    # other's cache sets.
    return ((n_units + SLACK) // FB_VECTOR_BYTES | 1) * FB_VECTOR_BYTES


cdef inline Py_ssize_t bytes_per_count(Sampler sampler) noexcept nogil:
    return sizeof(double) if sampler.counts_are_doubles else 1


cdef inline void seek(
    Sampler sampler, Cursor* cursor, int64_t replicate, void* buffer
) noexcept nogil:
    """Move a cursor to the start of a replicate. This may overwrite `buffer`."""
    cdef int64_t first_in_stream = replicate >> sampler.stream_shift << sampler.stream_shift
    # Seed afresh, unless the cursor is at an earlier replicate of the same stream.
    if replicate == first_in_stream or not first_in_stream <= cursor.replicate < replicate:
        seed_stream(&cursor.stream, &sampler.key, FOR_COUNTS, replicate >> sampler.stream_shift)
        cursor.replicate = first_in_stream - 1
    cursor.replicate += 1
    while cursor.replicate < replicate:  # draw and discard the replicates in between
        sampler.fill(cursor, 0, sampler.n_units, buffer)
        cursor.replicate += 1


cdef inline void fill_replicate(
    Sampler sampler, Cursor* cursor, int64_t replicate, char* buffer
) noexcept nogil:
    """Move a cursor to a replicate, and write the counts of all its units."""
    seek(sampler, cursor, replicate, buffer)
    fill_all_blocks(sampler, cursor, buffer)


cdef inline void fill_all_blocks(Sampler sampler, Cursor* cursor, char* buffer) noexcept nogil:
    """Write the counts of all units, for the replicate at whose start the cursor stands."""
    cdef Py_ssize_t begin = 0, end
    while begin < sampler.n_units:
        end = min(begin + sampler.block_size, sampler.n_units)
        sampler.fill(cursor, begin, end, buffer + begin * bytes_per_count(sampler))
        begin = end


cdef inline void repeat_units(
    const count_t* counts, Py_ssize_t n_units, int32_t* out
) noexcept nogil:
    """Write each unit's number as often as its count. `out` needs room for four more."""
    cdef Py_ssize_t unit, copy, count
    for unit in range(n_units):
        count = <Py_ssize_t>counts[unit]
        # Always writing four copies spares an unpredictable branch. Later units overwrite the
        # surplus.
        out[0] = out[1] = out[2] = out[3] = unit
        if unlikely(count > 4):
            for copy in range(4, count):
                out[copy] = unit
        out += count
