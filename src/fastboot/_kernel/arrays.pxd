# Plain pointers to NumPy's arrays. A typed memoryview costs a microsecond or two to set up, and a
# small call would spend a fifth of its time on those.

cimport numpy as cnp


cdef inline cnp.ndarray contiguous(values):
    """As float64 in C order; itself if it is that already."""
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, flags)


cdef inline double* doubles(cnp.ndarray array) noexcept nogil:
    """Valid while the array, which must be `contiguous`, is kept."""
    return <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t last_length(cnp.ndarray array) noexcept:
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1)


cdef inline cnp.ndarray with_last(cnp.ndarray like, Py_ssize_t length):
    """An empty array whose last axis has another length; or is dropped, for a negative one."""
    cdef cnp.npy_intp shape[64]
    cdef int n_axes = cnp.PyArray_NDIM(like), axis
    for axis in range(n_axes):
        shape[axis] = length if axis == n_axes - 1 else cnp.PyArray_DIM(like, axis)
    return cnp.PyArray_EMPTY(n_axes - (length < 0), shape, cnp.NPY_DOUBLE, 0)
