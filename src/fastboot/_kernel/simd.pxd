# The vector primitives of `simd.h`, at the best level that this processor runs.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        FB_SLOTS
        FB_STEP_BYTES
        FB_CUTS
        FB_DOT_REPLICATES
        TILE "FB_TILE"
        FB_TALL_TILE
        FB_PLANE_STEP
        FB_PLANE_ROWS
        FB_KEYED_ROWS
        FB_MAX_LEVELS

    enum:
        FB_ADD
        FB_SUBTRACT
        FB_MULTIPLY
        FB_DIVIDE
        FB_SQRT
        FB_MINIMUM
        FB_MAXIMUM
        FB_AT_LEAST
        FB_FILL
        FB_ALL

    ctypedef struct fb_keyed:
        int32_t row
        int32_t key

    ctypedef struct fb_grades:
        int8_t cuts[FB_CUTS]
        int8_t is_tabulated
        int8_t least[16]
        int8_t within[16]

    ctypedef struct fb_extent:
        double low, high
        Py_ssize_t count

    ctypedef struct fb_moments:
        double count, magnitude, total, squares, cubes, fourths

    ctypedef struct fb_rounding:
        double error, total, largest
        Py_ssize_t n_large

    ctypedef struct fb_slots:
        pass

    ctypedef void fb_dot(
        const void*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t,
        Py_ssize_t, double*, Py_ssize_t
    ) noexcept nogil

    ctypedef struct fb_primitives:
        const char* name
        void (*seed)(fb_slots*, uint64_t, uint64_t) noexcept nogil
        void (*words)(fb_slots*, uint64_t*, Py_ssize_t) noexcept nogil
        bint (*below)(fb_slots*, uint32_t, uint32_t*, Py_ssize_t) noexcept nogil
        Py_ssize_t (*shuffle)(
            fb_slots*, bint, const void*, Py_ssize_t, Py_ssize_t, uint64_t*, void*
        ) noexcept nogil
        int64_t (*grade)(fb_slots*, const fb_grades*, uint8_t*, Py_ssize_t) noexcept nogil
        int64_t (*coins)(fb_slots*, uint8_t*, Py_ssize_t) noexcept nogil
        void (*complement)(const uint8_t*, uint8_t*, Py_ssize_t) noexcept nogil
        fb_dot* dot_bytes
        fb_dot* dot_doubles
        fb_dot* dot_across
        void (*dot_subsets)(
            const uint16_t*, Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t, double*, double*,
            Py_ssize_t
        ) noexcept nogil
        void (*square_errors)(
            const double*, const double*, Py_ssize_t, Py_ssize_t, const uint8_t*, Py_ssize_t,
            double*, double*, double*
        ) noexcept nogil
        void (*tally)(const uint32_t*, Py_ssize_t, uint32_t, uint8_t*) noexcept nogil
        void (*add_by_key)(
            const uint8_t**, const fb_keyed*, const double*, Py_ssize_t, Py_ssize_t, double*
        ) noexcept nogil
        void (*dot_planes)(
            const uint8_t*, Py_ssize_t, Py_ssize_t, const int8_t*, Py_ssize_t, Py_ssize_t, bint,
            double*
        ) noexcept nogil
        fb_rounding (*rounding)(const double*, Py_ssize_t, double, double) noexcept nogil
        uint64_t (*split_planes)(const double*, double, double, Py_ssize_t, int8_t*) noexcept nogil
        fb_extent (*extent)(const double*, Py_ssize_t) noexcept nogil
        fb_moments (*moments)(
            const double*, const double*, Py_ssize_t, double, double, double
        ) noexcept nogil
        bint (*operate)(int, const double*, const double*, double*, Py_ssize_t) noexcept nogil
        void (*count_outside)(const double*, Py_ssize_t, double, double, int64_t*) noexcept nogil
        int64_t (*raise_maxima)(
            const double*, Py_ssize_t, double, double, double, double, double*
        ) noexcept nogil
        void (*score_rows)(
            const double*, Py_ssize_t, Py_ssize_t, const double*, bint, Py_ssize_t, double*, double*
        ) noexcept nogil

    void fb_prefetch(const void*)
    bint unlikely(bint)  # Cython's own macro; it keeps rare code out of a loop's way
    uint64_t fb_mix(uint64_t)
    int fb_supported(const fb_primitives**)


cdef const fb_primitives* simd  # chosen once, at import
