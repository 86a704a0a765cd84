# Both take the probability below the quantile. They are infinite at 0 and 1, and NaN beyond those.
cdef double normal_quantile(double level) noexcept nogil
cdef double t_quantile(double level, double df) noexcept nogil
