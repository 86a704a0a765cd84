# Reducers turn a tile of counts into numbers.

from fastboot._kernel.sampler cimport Form, Remade


cdef struct Tile:  # the counts of a few replicates, for the units [begin, end)
    char* counts  # one row a replicate, starting at unit `begin`
    bint wide  # these three are the sampler's
    bint real
    Form form
    Py_ssize_t stride  # from one row of counts to the next, in units
    Py_ssize_t n_replicates
    Py_ssize_t begin
    Py_ssize_t end
    double* scratch  # the reducer's `n_scratch` values, for any use
    const double* inputs  # what an earlier stage found in each replicate, laid out as the outputs
    Py_ssize_t out_stride  # output j of replicate r goes to out[j * out_stride + r]


cdef class Reducer(Remade):
    cdef readonly Py_ssize_t n_outputs
    cdef Py_ssize_t n_inputs
    cdef Py_ssize_t n_units  # that it reads
    cdef Py_ssize_t n_scratch
    cdef bint by_block  # it can take the units a block at a time
    cdef bint tabulates  # it is quicker with a tall tile of MEMBERS

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil


# Writes the sum of each line of `columns` under each replicate's counts.
cdef void add_sums(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil

cdef double pairwise_sum(const double* terms, Py_ssize_t n) noexcept nogil
