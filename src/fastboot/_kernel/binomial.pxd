from libc.stdint cimport int64_t

from fastboot._kernel.stream cimport Stream


cdef int64_t draw_quick_share(
    Stream* stream, int64_t n, int64_t n_rows, int64_t n_all_rows
) noexcept nogil
