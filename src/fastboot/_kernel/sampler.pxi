# What every sampler has in common. A sampler says how often each unit is drawn, and no more.

ctypedef fused weight_t:
    uint8_t
    double


cdef enum:
    BLOCK = 16384  # units whose counts stay in the first-level cache while they are drawn
    SLACK = 2 * FB_STEP_BYTES  # units that a primitive may touch past the end of a row
    FEW_UNITS = 2048
    SHARED_SHIFT = 4


cdef struct Cursor:
    Stream stream
    int64_t replicate
    Py_ssize_t segment  # where a sampler that works block by block has got to
    int64_t draws_left


cdef enum Form:  # what a sampler writes in a row; only `Sums` reads the last two
    COUNTS
    SPANS  # a list of them, up to an empty one
    BITS  # eight units to a byte


cdef struct Span:
    int32_t first
    int32_t end


cdef class Remade:
    """Pickles as the arguments that it was made from, to reach another process."""

    cdef tuple arguments

    def __cinit__(self, *arguments):
        self.arguments = arguments

    def __reduce__(self):
        return type(self), self.arguments


cdef class Sampler(Remade):
    """Units lie in consecutive segments, each with a fixed number of draws."""

    cdef Key key
    cdef const int64_t[::1] edges
    cdef const int64_t[::1] draws
    cdef readonly Py_ssize_t n_units
    cdef readonly Py_ssize_t n_draws
    cdef readonly bint wide  # counts are doubles, not bytes
    cdef readonly bint real  # and need not be whole
    cdef Form form
    cdef readonly double cost  # rough nanoseconds a unit
    cdef Py_ssize_t n_spare  # bytes of its own that it needs after each row
    cdef Py_ssize_t block  # units that one call of `fill` covers
    # With few units, seeding would cost as much as drawing, so 2**shift consecutive replicates
    # read one stream in turn.
    cdef int shift

    def __init__(self, key, sample, sizes, draws):
        if min(sizes) < 1:
            raise ValueError("There are no rows to draw from.")
        edges = [0, *accumulate(sizes)]
        self.key.low, self.key.high = key
        self.key.sample = sample
        self.edges = np.array(edges, dtype=np.int64)
        self.draws = np.array(draws, dtype=np.int64)
        self.n_units = self.block = edges[len(sizes)]
        self.n_draws = sum(draws)
        self.cost = 0.1
        self.shift = SHARED_SHIFT if self.n_units < FEW_UNITS else 0

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        """Write the counts of units [begin, end), the next block of the cursor's replicate."""

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        """List the drawn units as a callable sees them: each segment in random order."""
        cdef Stream stream
        cdef Py_ssize_t segment
        if self.wide:
            expand(<double*>counts, self.n_units, scratch)
        else:
            expand(<uint8_t*>counts, self.n_units, scratch)
        seed_stream(&stream, &self.key, FOR_ORDER, replicate)
        for segment in range(self.draws.shape[0]):
            shuffle_into(&stream, scratch, self.draws[segment], out)
            scratch += self.draws[segment]
            out += self.draws[segment]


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


cdef void expand(const weight_t* counts, Py_ssize_t n_units, int32_t* out) noexcept nogil:
    """Repeat each unit by its count. Writing four ahead spares an unpredictable branch."""
    cdef Py_ssize_t unit, copy, count
    for unit in range(n_units):
        count = <Py_ssize_t>counts[unit]
        out[0] = out[1] = out[2] = out[3] = unit
        for copy in range(4, count):
            out[copy] = unit
        out += count


cdef class Whole(Sampler):
    """Every unit once: the data as observed, or for a callable, shuffled within segments."""

    def __init__(self, sizes, key=(0, 0), sample=0):
        super().__init__(key, sample, sizes, sizes)
        self.block = BLOCK

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        memset(out, 1, end - begin)
