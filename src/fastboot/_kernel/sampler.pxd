# What every sampler has in common. A sampler says how often each unit is drawn, and no more.

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboot._kernel.simd cimport FB_STEP_BYTES, unlikely
from fastboot._kernel.stream cimport FOR_COUNTS, Key, Stream, seed_stream

ctypedef fused weight_t:
    uint8_t
    double


cdef enum:
    BLOCK = 16384  # units whose counts stay in the first-level cache while they are drawn
    SLACK = 2 * FB_STEP_BYTES  # units that a primitive may touch past the end of a row
    FEW_UNITS = 2048  # below this, replicates share streams
    SHARED_SHIFT = 4  # and 2 ** this many share each


cdef struct Cursor:  # a thread's place in one replicate; the sampler itself never changes
    Stream stream
    int64_t replicate  # -1 before the first
    Py_ssize_t segment  # where a sampler that works block by block has got to
    int64_t draws_left  # in that segment


cdef enum Form:  # what a sampler writes in a row; only `Sums` reads any but the first two
    COUNTS  # one for each unit
    MEMBERS  # the same, and each is 0 or 1
    SPANS  # a list of them, up to an empty one
    BITS  # eight units to a byte
    LISTED  # the drawn units, which are as many as the units


cdef struct Span:  # the rows [first, end), each drawn once
    int32_t first
    int32_t end


cdef class Remade:
    cdef tuple arguments  # that it was made from


cdef class Sampler(Remade):
    cdef Key key
    cdef Py_ssize_t n_segments
    cdef bytearray segments  # holds the next two
    cdef int64_t* edges  # where each segment of units starts, and the last one's end
    cdef int64_t* draws  # of each segment
    cdef readonly Py_ssize_t n_units
    cdef readonly Py_ssize_t n_draws  # of all segments
    cdef readonly bint wide  # counts are doubles, not bytes
    cdef readonly bint real  # and need not be whole
    cdef Form form
    cdef readonly double cost  # rough nanoseconds a unit
    cdef Py_ssize_t n_spare  # room of its own that it needs after each row, in counts
    cdef Py_ssize_t block  # units that one call of `fill` covers
    # With few units, seeding would cost as much as drawing, so 2**shift consecutive replicates
    # read one stream in turn.
    cdef int shift

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil
    cdef void fill_tile(
        self, Cursor* at, int64_t first, Py_ssize_t n_replicates, char* rows, Py_ssize_t row_bytes
    ) noexcept nogil
    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil


cdef class Whole(Sampler):
    cdef const int32_t[::1] in_order  # 0, 1, 2 and so on

    cdef void reorder(self, int64_t replicate, const double* values, double* out) noexcept nogil


cdef inline Py_ssize_t padded(Py_ssize_t n_units) noexcept nogil:
    # An odd number of cache lines keeps the rows of a tile out of each other's cache sets.
    return ((n_units + SLACK) // FB_STEP_BYTES | 1) * FB_STEP_BYTES


cdef inline Py_ssize_t weight_bytes(Sampler sampler) noexcept nogil:
    return sizeof(double) if sampler.wide else 1


cdef inline void seek(Sampler sampler, Cursor* cursor, int64_t replicate, void* row) noexcept nogil:
    """Move a cursor to the start of a replicate. `row` may be overwritten."""
    cdef int64_t first = replicate >> sampler.shift << sampler.shift
    if replicate == first or not first <= cursor.replicate < replicate:
        seed_stream(&cursor.stream, &sampler.key, FOR_COUNTS, replicate >> sampler.shift)
        cursor.replicate = first - 1
    cursor.replicate += 1
    while cursor.replicate < replicate:
        sampler.fill(cursor, 0, sampler.n_units, row)
        cursor.replicate += 1


cdef inline void fill_whole(
    Sampler sampler, Cursor* cursor, int64_t replicate, char* row
) noexcept nogil:
    seek(sampler, cursor, replicate, row)
    fill_blocks(sampler, cursor, row)


cdef inline void fill_blocks(Sampler sampler, Cursor* cursor, char* row) noexcept nogil:
    cdef Py_ssize_t begin = 0, end
    while begin < sampler.n_units:
        end = min(begin + sampler.block, sampler.n_units)
        sampler.fill(cursor, begin, end, row + begin * weight_bytes(sampler))
        begin = end


cdef inline void expand(const weight_t* counts, Py_ssize_t n_units, int32_t* out) noexcept nogil:
    """Repeat each unit by its count. Writing four ahead spares an unpredictable branch."""
    cdef Py_ssize_t unit, copy, count
    for unit in range(n_units):
        count = <Py_ssize_t>counts[unit]
        out[0] = out[1] = out[2] = out[3] = unit
        if unlikely(count > 4):
            for copy in range(4, count):
                out[copy] = unit
        out += count
