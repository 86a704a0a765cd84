# Lets Ctrl-C stop a long loop that runs without the GIL.

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject


cdef inline int allow_interrupt(double* work, double more, PyObject* check=NULL) except -1 nogil:
    """Add to a count of arithmetic operations. Every few milliseconds, raise any pending signal.

    Signals reach only the main thread, so others need a function to `check`, which may raise.
    """
    work[0] += more
    if work[0] < 1e8:
        return 0
    work[0] = 0
    with gil:
        PyErr_CheckSignals()
        if check != NULL and <object>check is not None:
            (<object>check)()
    return 0
