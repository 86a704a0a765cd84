# Cython's declarations of the vector primitives. `simd.h` says what each one does, and why it is
# fast. Call them through `simd`, which points to the best level that this processor runs.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        FB_SLOTS
        FB_STEP_BYTES
        FB_VECTOR_DOUBLES
        FB_VECTOR_BYTES
        FB_N_THRESHOLDS
        FB_DOT_REPLICATES
        TILE "FB_TILE"
        FB_TALL_TILE
        FB_MOST_PERMUTED
        FB_MAX_PLANES
        FB_PLANE_STEP
        FB_PLANE_ROWS
        FB_KEYED_ROWS
        FB_REFLECTED_ROWS
        FB_PATTERN_GROUPS
        FB_PATTERN_COLUMNS

    enum:  # the operations of `elementwise`
        FB_ADD
        FB_SUBTRACT
        FB_MULTIPLY
        FB_DIVIDE
        FB_SQRT
        FB_MINIMUM
        FB_MAXIMUM
        FB_GREATER_EQUAL
        FB_FILL
        FB_ALL_NONZERO

    enum:  # the families of `glm_residuals`
        FB_GAUSSIAN
        FB_BINOMIAL
        FB_POISSON
        FB_GAMMA_LOG
        FB_GAMMA_INVERSE

    enum:  # the sums of `tally_squared_errors`
        FB_DATA_LOSS
        FB_RESAMPLE_LOSS
        FB_RESAMPLE_SIZE
        FB_HELD_OUT_LOSS
        FB_HELD_OUT_SIZE
        FB_N_LOSS_SUMS

    ctypedef struct fb_keyed_row:
        int32_t row
        int32_t key

    ctypedef struct fb_byte_distribution:
        int8_t thresholds[FB_N_THRESHOLDS]
        int8_t is_tabulated
        int8_t group_least_count[16]
        int8_t group_threshold[16]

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
        const void* weights, Py_ssize_t weight_stride, Py_ssize_t n_replicates,
        const double* columns, Py_ssize_t column_stride, Py_ssize_t n_columns, Py_ssize_t n,
        double* out, Py_ssize_t out_stride
    ) noexcept nogil

    ctypedef struct fb_primitives:
        const char* name
        void (*seed)(fb_slots* slots, uint64_t low, uint64_t high) noexcept nogil
        void (*words)(fb_slots* slots, uint64_t* out, Py_ssize_t n) noexcept nogil
        bint (*integers_below)(
            fb_slots* slots, uint32_t bound, uint32_t* out, Py_ssize_t n
        ) noexcept nogil
        Py_ssize_t (*shuffle)(
            fb_slots* slots, bint of_doubles, const void* source, Py_ssize_t begin, Py_ssize_t end,
            uint64_t* products, void* out
        ) noexcept nogil
        int64_t (*byte_counts)(
            fb_slots* slots, const fb_byte_distribution* distribution, uint8_t* out, Py_ssize_t n
        ) noexcept nogil
        int64_t (*coin_flips)(fb_slots* slots, uint8_t* out, Py_ssize_t n) noexcept nogil
        void (*complement)(const uint8_t* indicators, uint8_t* out, Py_ssize_t n) noexcept nogil
        fb_dot* dot_bytes
        fb_dot* dot_doubles
        fb_dot* dot_transposed
        void (*dot_subsets)(
            const uint16_t* offsets, Py_ssize_t n_replicates, const double* columns,
            Py_ssize_t n_columns, Py_ssize_t n, double* tables, double* out, Py_ssize_t out_stride
        ) noexcept nogil
        void (*tally_squared_errors)(
            const double* coefficients, const double* columns, Py_ssize_t column_stride,
            Py_ssize_t n_columns, const uint8_t* counts, Py_ssize_t n, double* held_out_totals,
            double* times_held_out, double* sums
        ) noexcept nogil
        void (*count_units)(
            const uint32_t* units, Py_ssize_t n, uint32_t bound, uint8_t* out
        ) noexcept nogil
        void (*add_by_key)(
            const uint8_t** counts, const fb_keyed_row* rows, const double* terms,
            Py_ssize_t n_columns, Py_ssize_t n, double* totals
        ) noexcept nogil
        void (*dot_planes)(
            const uint8_t* counts, Py_ssize_t stride, Py_ssize_t n_replicates, const int8_t* planes,
            Py_ssize_t n_planes, Py_ssize_t n, bint prefetch, double* out
        ) noexcept nogil
        fb_rounding (*measure_rounding)(
            const double* column, Py_ssize_t n, double limit, double scale
        ) noexcept nogil
        uint64_t (*split_planes)(
            const double* values, double limit, double scale, Py_ssize_t n_planes, int8_t* planes
        ) noexcept nogil
        fb_extent (*extent)(const double* values, Py_ssize_t n) noexcept nogil
        fb_moments (*moments)(
            const double* values, const double* weights, Py_ssize_t n, double origin, double scale,
            double shift
        ) noexcept nogil
        bint (*elementwise)(
            int operation, const double* x, const double* y, double* out, Py_ssize_t n
        ) noexcept nogil
        void (*count_outside)(
            const double* values, Py_ssize_t n, double low, double high, int64_t* counts
        ) noexcept nogil
        void (*t_of_fits)(
            const double* fits, const double* direction, const double* loadings, Py_ssize_t p,
            Py_ssize_t n, double departure, double squares, double df, double* out
        ) noexcept nogil
        int64_t (*raise_maxima)(
            const double* values, Py_ssize_t n, double centre, double slope, double mirror,
            double threshold, double* maxima
        ) noexcept nogil
        void (*linear_predictor)(
            const double* columns, Py_ssize_t stride, Py_ssize_t p, const double* coefficients,
            const double* offset, Py_ssize_t n, double* out
        ) noexcept nogil
        void (*glm_residuals)(
            int family, const double* y, const double* weights, Py_ssize_t n, double* residuals,
            double* variances
        ) noexcept nogil
        double (*to_exponentials)(double* values, Py_ssize_t n) noexcept nogil
        void (*add_matrix_product)(
            const double* left, Py_ssize_t left_stride, const double* right,
            Py_ssize_t right_stride, Py_ssize_t height, Py_ssize_t n, Py_ssize_t width, double* out,
            Py_ssize_t out_stride
        ) noexcept nogil
        void (*add_cross_products)(
            const double* left, Py_ssize_t left_width, const double* right, Py_ssize_t right_width,
            bint only_lower, const int32_t* rows, const double* weights, Py_ssize_t n, double* out
        ) noexcept nogil
        void (*add_products_of_halves)(
            const double* values, Py_ssize_t half, const int32_t* rows, const double* weights,
            Py_ssize_t n, double* out
        ) noexcept nogil
        void (*add_rows)(
            const double* values, Py_ssize_t width, const int32_t* sources, const int32_t* targets,
            const double* weights, Py_ssize_t n, double* out
        ) noexcept nogil
        void (*reflect_into_triangle)(double* strip, Py_ssize_t k, double* triangle) noexcept nogil
        void (*solve_systems)(
            double* systems, Py_ssize_t k, double least_pivot, Py_ssize_t n_optional,
            double null_pivot
        ) noexcept nogil
        void (*add_by_pattern)(
            const double* rows, Py_ssize_t group_size, const double* values, Py_ssize_t n_values,
            const uint8_t* patterns, Py_ssize_t n_replicates, double* tables, double* out
        ) noexcept nogil

    void fb_prefetch(const void* address)
    void* fb_aligned(void* address)
    Py_ssize_t fb_round_up_to_vector(Py_ssize_t n)
    bint unlikely(bint condition)  # Cython's own macro; it keeps rare code out of a loop's way
    uint64_t fb_mix(uint64_t z)


cdef const fb_primitives* simd  # chosen once, at import
