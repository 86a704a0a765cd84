# Writes the products that `solve` takes, `out_stride` apart, from the lower triangle of the Gram
# matrix of k predictors and a response.
cdef void pack_products(
    const double* gram, Py_ssize_t width, Py_ssize_t k, double* out, Py_ssize_t out_stride
) noexcept nogil
