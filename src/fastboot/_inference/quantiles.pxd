cdef double normal_quantile(double level) noexcept nogil
cdef double t_quantile(double level, double df) noexcept nogil
