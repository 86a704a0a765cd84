/* Builds the primitives for one level: its vector types, its functions, and their table.
 *
 * simd_dispatch.h includes this once for each level, so that one source is compiled to each
 * instruction set's widest registers. It ends by undefining the macros that differ between levels.
 */

/* NAMED(f) is f with the level's name appended, such as f_avx2. The inner macros make the
 * preprocessor expand LEVEL before it joins or quotes it. */
#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define NAMED(name) JOIN(name, LEVEL)
#define QUOTE_(a) #a
#define QUOTE(a) QUOTE_(a)

/* The registers that hold 64 bytes: one step of the generator, or one widest vector. */
#define N_REGISTERS (FB_SLOTS / WIDTH)
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)
/* Adding this to a double rounds it to an integer, which is left in the lowest bits of the sum. */
#define ROUNDING_CONSTANT 0x1.8p52

#define word_vec NAMED(word_vec)
#define double_vec NAMED(double_vec)
#define byte_vec NAMED(byte_vec)
#define generator_registers NAMED(generator_registers)

#ifdef FB_GNU_C
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#ifdef __clang__ /* given a number, Clang unrolls by that before it knows the loop's length */
#define UNROLLED_FULLY _Pragma("clang loop unroll(full)")
#else
#define UNROLLED_FULLY _Pragma("GCC unroll 24")
#endif
#define RARELY(test) __builtin_expect(test, 0)
#else
#define INLINE static inline
#define UNROLLED
#define UNROLLED_FULLY
#define RARELY(test) (test)
#endif

#ifdef X86 /* GCC would otherwise load a value again for each use, or copy a sum at each step */
#define KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define KEEP_IN_REGISTER(v) (void)0
#endif

/* Operations on the 32-bit halves of words. MULTIPLY_LOW is the 64-bit product of the low halves.
 * MINIMUM_LOW is their minimum, and the upper half of its result means nothing. Its portable form
 * uses the borrow of b - a as a mask that picks b. */
#ifdef X86
#define MULTIPLY_LOW(a, b) X86(mul_epu32, a, b)
#define MINIMUM_LOW(a, b) X86(min_epu32, a, b)
#else
#define MULTIPLY_LOW(a, b) (((a) & 0xffffffffu) * (b))
#define MINIMUM_LOW(a, b) ((a) ^ (((a) ^ (b)) & (((b) & 0xffffffffu) - ((a) & 0xffffffffu)) >> 32))
#define HIGH_HALVES(a, b) ((a) >> 32 | (b) >> 32 << 32)
#endif

/* One register of words, of doubles, and of signed bytes. WHERE_ZERO(test, v) is v where `test` is
 * 0, and 0 elsewhere. */
#if WIDTH > 1
typedef uint64_t word_vec __attribute__((vector_size(8 * WIDTH)));
typedef double double_vec __attribute__((vector_size(8 * WIDTH)));
typedef int8_t byte_vec __attribute__((vector_size(8 * WIDTH)));

#define WHERE_ZERO(test, v) ((double_vec)((word_vec)(v) & (word_vec)((test) == 0)))
#else
typedef uint64_t word_vec;
typedef double double_vec;

#define WHERE_ZERO(test, v) ((test) == 0 ? (v) : 0)
#endif

/* Loads and stores go through memcpy, which allows any alignment and compiles to one move. */
INLINE word_vec NAMED(load_words)(const void *address) {
    word_vec v;
    memcpy(&v, address, sizeof v);
    return v;
}

INLINE double_vec NAMED(load_doubles)(const double *address) {
    double_vec v;
    memcpy(&v, address, sizeof v);
    return v;
}

#include "simd_draws.h"
#include "simd_sums.h"
#include "simd_elementwise.h"
#include "simd_scans.h"
#include "simd_subsets.h"
#include "simd_products.h"
#ifdef X86
#include "simd_planes.h"
#endif

static const fb_primitives NAMED(primitives) = {
    .name = QUOTE(LEVEL),
    .seed = NAMED(seed),
    .words = NAMED(words),
    .integers_below = NAMED(integers_below),
    .shuffle = NAMED(shuffle),
    .byte_counts = NAMED(byte_counts),
    .coin_flips = NAMED(coin_flips),
    .complement = NAMED(complement),
    .dot_bytes = NAMED(dot_bytes),
    .dot_doubles = NAMED(dot_doubles),
    .dot_transposed = NAMED(dot_transposed),
    .dot_subsets = NAMED(dot_subsets),
    .tally_squared_errors = NAMED(tally_squared_errors),
    .count_units = NAMED(count_units),
    .add_by_key = NAMED(add_by_key),
#ifdef X86
    .dot_planes = NAMED(dot_planes),
    .measure_rounding = NAMED(measure_rounding),
    .split_planes = NAMED(split_planes),
#endif
    .extent = NAMED(extent),
    .moments = NAMED(moments),
    .elementwise = NAMED(elementwise),
    .count_outside = NAMED(count_outside),
    .raise_maxima = NAMED(raise_maxima),
    .t_of_fits = NAMED(t_of_fits),
    .linear_predictor = NAMED(linear_predictor),
    .glm_residuals = NAMED(glm_residuals),
    .to_exponentials = NAMED(to_exponentials),
    .add_matrix_product = NAMED(add_matrix_product),
    .add_cross_products = NAMED(add_cross_products),
    .add_products_of_halves = NAMED(add_products_of_halves),
    .add_rows = NAMED(add_rows),
    .reflect_into_triangle = NAMED(reflect_into_triangle),
    .solve_systems = NAMED(solve_systems),
    .add_by_pattern = NAMED(add_by_pattern),
};

/* From simd_dispatch.h. */
#undef LEVEL
#undef TARGET
#undef WIDTH
#undef COLUMNS_AT_ONCE
#undef BYTES_TO_DOUBLES
#undef ADD_ACROSS
#undef X86
#undef X86_DOUBLES
#undef ROUNDED
#undef MASK_LESS_THAN
#undef REPEAT_TABLE
#undef HIGH_HALVES
#undef FOLD_TO_256_BITS
#undef ANY_HIGH_BIT
#undef COUNT_IF_ABOVE
/* From this file. */
#undef word_vec
#undef double_vec
#undef byte_vec
#undef generator_registers
#undef KEEP_IN_REGISTER
#undef MULTIPLY_LOW
#undef MINIMUM_LOW
#undef WHERE_ZERO
/* From simd_scans.h. */
#undef SELECT
#undef MINIMUM
#undef MAXIMUM
