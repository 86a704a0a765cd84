# Lets Ctrl-C stop a long loop that runs without the GIL.

from cpython.exc cimport PyErr_CheckSignals


cdef inline bint is_time_to_check(double* work, double more) noexcept nogil:
    """Add to a count of arithmetic operations, and say if some milliseconds' worth have passed."""
    work[0] += more
    if work[0] < 1e8:
        return False
    work[0] = 0
    return True


cdef inline int allow_interrupt(double* work, double more) except -1 nogil:
    """Count more operations, and now and then raise the exception of any pending signal."""
    if is_time_to_check(work, more):
        with gil:
            PyErr_CheckSignals()
    return 0
