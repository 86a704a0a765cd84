# The contract of a reducer, which turns the counts of each replicate into a few numbers.
#
# It is given a *tile*, the counts of several replicates at once. That is fast because one pass over
# the data then serves them all.

from fastboot._kernel.sampler cimport Form, PickledAsArguments


cdef struct Tile:  # the counts of a few replicates, for the units [begin, end)
    char* counts  # a buffer for each replicate, which starts at unit `begin`
    bint counts_are_doubles  # this and the next two are copied from the sampler
    bint real
    Form form
    Py_ssize_t stride  # from one replicate's buffer to the next, in counts
    Py_ssize_t n_replicates
    Py_ssize_t begin
    Py_ssize_t end
    double* scratch  # `n_scratch` values that the reducer may use as it likes
    const double* inputs  # each replicate's values from an earlier stage, laid out as the outputs
    Py_ssize_t out_stride  # output j of replicate r goes to out[j * out_stride + r]


cdef class Reducer(PickledAsArguments):
    cdef readonly Py_ssize_t n_outputs  # for each replicate
    cdef Py_ssize_t n_inputs  # for each replicate
    cdef Py_ssize_t n_units  # how many units' counts it reads
    cdef Py_ssize_t n_scratch  # how many doubles of working memory it needs
    cdef bint accepts_blocks  # whether it can take the units one block at a time
    cdef bint wants_tall_tile  # whether it is quicker with a tall tile of INDICATORS

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil


# Writes the sum of each column of data under each replicate's counts. `columns` has the shape
# (columns, padded units), and comes from `zero_columns`.
cdef void sum_under_counts(
    const Tile* tile, const double[:, ::1] columns, double* out, Py_ssize_t out_stride
) noexcept nogil

# Returns the sum of n terms, added in the same order as NumPy adds them.
cdef double pairwise_sum(const double* terms, Py_ssize_t n) noexcept nogil
