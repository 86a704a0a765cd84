# A statistic that the user compiled, called on each resample without the GIL.

ctypedef double (*OfOne)(double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfOneWithData)(double*, Py_ssize_t, void*) noexcept nogil
ctypedef double (*OfTwo)(double*, Py_ssize_t, double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfTwoWithData)(double*, Py_ssize_t, double*, Py_ssize_t, void*) noexcept nogil


def call_on_rows(capsule, bint with_data, double[:, ::1] x, double[:, ::1] y=None):
    cdef void* function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    cdef void* data = PyCapsule_GetContext(capsule)
    cdef bint two = y is not None
    cdef Py_ssize_t r, m = x.shape[1], n = y.shape[1] if two else 0
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    with nogil:
        for r in range(x.shape[0]):
            if two and with_data:
                out[r] = (<OfTwoWithData>function)(&x[r, 0], m, &y[r, 0], n, data)
            elif two:
                out[r] = (<OfTwo>function)(&x[r, 0], m, &y[r, 0], n)
            elif with_data:
                out[r] = (<OfOneWithData>function)(&x[r, 0], m, data)
            else:
                out[r] = (<OfOne>function)(&x[r, 0], m)
    return result
