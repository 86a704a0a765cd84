# Helpers that reach NumPy's arrays through plain pointers. A typed memoryview costs a microsecond
# or two to set up, and a small call would spend a fifth of its time on those.

cimport numpy as cnp


cdef inline cnp.ndarray contiguous(values):
    """Return the values as a float64 array in C order, without a copy if they are one already."""
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, flags)


cdef inline double* doubles(cnp.ndarray array) noexcept nogil:
    """Return a pointer to the data of a `contiguous` array, valid while the array is alive."""
    return <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t last_length(cnp.ndarray array) noexcept:
    """Return the length of the last axis."""
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1)


cdef inline cnp.ndarray with_last(cnp.ndarray like, Py_ssize_t length):
    """Return an uninitialised float64 array of shape (*like.shape[:-1], length).

    A negative length drops the last axis.
    """
    cdef cnp.npy_intp shape[64]  # NumPy allows no more axes
    cdef int n_axes = cnp.PyArray_NDIM(like), axis
    for axis in range(n_axes):
        shape[axis] = length if axis == n_axes - 1 else cnp.PyArray_DIM(like, axis)
    if length < 0:
        n_axes -= 1
    return cnp.PyArray_EMPTY(n_axes, shape, cnp.NPY_DOUBLE, 0)
