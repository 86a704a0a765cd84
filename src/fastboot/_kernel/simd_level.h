/* One level's vector types, and the table of its primitives. simd.h includes it once for each level. */

#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define NAMED(name) JOIN(name, LEVEL)
#define QUOTE_(a) #a
#define QUOTE(a) QUOTE_(a)
#define PARTS (FB_SLOTS / WIDTH) /* registers to a step */
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)
#define words NAMED(words)
#define reals NAMED(reals)
#define bytes NAMED(bytes)
#define generator NAMED(generator)

#ifdef __GNUC__
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#ifdef __clang__ /* given a number, it unrolls by that before it knows the loop's length */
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
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define IN_REGISTER(v) (void)0
#endif

/* Words as two halves of 32 bits. Only the low half of LEAST_LOW means anything. */
#ifdef X86
#define MULTIPLY_LOW(a, b) X86(mul_epu32, a, b)
#define LEAST_LOW(a, b) X86(min_epu32, a, b)
#else
#define MULTIPLY_LOW(a, b) (((a) & 0xffffffffu) * (b))
#define LEAST_LOW(a, b) ((a) ^ (((a) ^ (b)) & (((b) & 0xffffffffu) - ((a) & 0xffffffffu)) >> 32))
#define HIGH_HALVES(a, b) ((a) >> 32 | (b) >> 32 << 32)
#endif

#if WIDTH > 1
typedef uint64_t words __attribute__((vector_size(8 * WIDTH)));
typedef double reals __attribute__((vector_size(8 * WIDTH)));
typedef int8_t bytes __attribute__((vector_size(8 * WIDTH)));

#define WHERE_ZERO(test, v) ((reals)((words)(v) & (words)((test) == 0)))
#else
typedef uint64_t words;
typedef double reals;

#define WHERE_ZERO(test, v) ((test) == 0 ? (v) : 0)
#endif

INLINE words NAMED(load_words)(const void *at) {
    words v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE reals NAMED(load_reals)(const double *at) {
    reals v;
    memcpy(&v, at, sizeof v);
    return v;
}

#include "simd_draws.h"
#include "simd_sums.h"
#include "simd_lines.h"
#include "simd_scans.h"
#include "simd_subsets.h"

#ifdef X86
#include "planes.h"
#define PLANES NAMED(dot_planes), NAMED(rounding), NAMED(split_planes)
#else
#define PLANES NULL, NULL, NULL
#endif

static const fb_primitives NAMED(primitives) = {
    QUOTE(LEVEL), NAMED(seed), NAMED(fill_words), NAMED(below), NAMED(shuffle), NAMED(grade),
    NAMED(coins), NAMED(complement), NAMED(dot_bytes), NAMED(dot_doubles), NAMED(dot_across),
    NAMED(dot_subsets), NAMED(square_errors), NAMED(tally), NAMED(add_by_key), PLANES,
    NAMED(extent), NAMED(moments), NAMED(operate), NAMED(count_outside), NAMED(raise_maxima),
    NAMED(score_rows),
};

#undef words
#undef reals
#undef bytes
#undef COUNT_IF_ABOVE
#undef WHERE_ZERO
#undef generator
#undef LEVEL
#undef TARGET
#undef WIDTH
#undef COLUMNS
#undef X86
#undef IN_REGISTER
#undef MULTIPLY_LOW
#undef LEAST_LOW
#undef HIGH_HALVES
#undef FOLDED
#undef ANY_NEGATIVE
#undef PLANES
#undef X86_REALS
#undef ROUNDED
#undef BITS_BELOW
#undef IN_EACH_LANE
#undef CHOSEN
#undef LESSER
#undef GREATER
#undef WIDEN
#undef ADD_ACROSS
