# The contract of a likelihood that Newton's method maximises under each replicate's counts.
#
# The linear predictor is `offset + shift @ predictors`. The caller makes the offset that of the fit
# to all the data, and chooses predictors in which that fit's information is about the identity. A
# subclass supplies the derivatives of its log-likelihood in the *shift*.

from cpython.object cimport PyObject

from fastboot._kernel.interrupts cimport allow_interrupt
from fastboot._kernel.sampler cimport PickledAsArguments


cdef enum:
    STRIP = 256  # rows whose weighted predictors stay in the first-level cache


cdef struct Work:  # one thread's memory; the rows are in the likelihood's own order
    double* counts  # by row
    double* weights  # by row: its count times its weight
    double* residuals  # by row: the log-likelihood's derivative in its linear predictor
    double* variances  # by row: its weight in the information
    double* shift  # p values
    double* step  # p values: the last change in the shift
    double* gradient  # p values
    double* information  # (p, p), of which only the upper triangle is used
    double* weighted  # a strip of a few predictors, times the variances
    double* extra  # `n_extra` values for the subclass, which start as 0
    bint wants_information  # otherwise only the gradient is needed
    bint is_first  # the first call for this replicate
    double operations  # since Ctrl-C was last allowed
    PyObject* check  # as in `allow_interrupt`


cdef inline int allow_stop(Work* work, double more_operations) except -1 nogil:
    return allow_interrupt(&work.operations, more_operations, work.check)


cdef class Newton(PickledAsArguments):
    cdef readonly Py_ssize_t p
    cdef readonly Py_ssize_t n_rows
    cdef Py_ssize_t n_padded  # the rows in whole vectors; the extra ones have a weight of 0
    cdef Py_ssize_t stride  # from one predictor to the next
    cdef Py_ssize_t n_extra
    cdef const double[:, ::1] columns  # the p predictors, the offset, the response and the weights
    cdef const Py_ssize_t[::1] order  # for each of its rows, that of the data; None if the same
    cdef const double[::1] largest_magnitudes  # of each predictor, in units of the tolerance

    # Adds the derivatives at `work.shift` to `work.gradient` and perhaps `work.information`. A
    # gradient of NaN says that the shift is out of bounds.
    cdef int differentiate(self, Work* work) except -1 nogil

    # `newton.pyx` says what these methods do.
    cdef void glm_residuals(
        self, Work* work, int family, const double* weights, Py_ssize_t first, Py_ssize_t n
    ) noexcept nogil
    cdef int add_derivatives(
        self, Work* work, const double* predictors, Py_ssize_t first, Py_ssize_t n
    ) except -1 nogil
    cdef void add_information(
        self, Work* work, const double* vectors, Py_ssize_t stride, const double* weights,
        Py_ssize_t n,
    ) noexcept nogil
    cdef object allocate(self, Work* work)
    cdef object differentiated(self, Work* work, counts, shift)
    cdef int iterate(
        self, Work* work, double least_pivot, const double* penalty_slope, const double* penalty
    ) except -1 nogil
