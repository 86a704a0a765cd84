/* Builds the primitives of simd.h at every level, and finds the levels that the processor runs.
 *
 * Only simd.pyx includes this. The other modules call through its table, and so are spared the time
 * that it takes to compile.
 */
#ifndef FASTBOOT_SIMD_DISPATCH_H
#define FASTBOOT_SIMD_DISPATCH_H

#include <math.h>

#include "simd.h"

/* Two compilers for Windows cannot build the AVX levels. GCC does not align the stack for their
 * registers (its bug 54412), and clang-cl before 19 hides the intrinsics of any instruction set
 * that is not enabled for the whole file. */
#if defined(_WIN32) && !defined(__clang__)
/* no AVX with GCC, or with MSVC */
#elif defined(_MSC_VER) && __clang_major__ < 19
/* no AVX with an old clang-cl */
#elif defined(FB_GNU_C) && defined(__x86_64__)
#define FB_X86
#endif

/* Each level defines some macros and then includes simd_level.h, which builds its primitives.
 *
 *   LEVEL                 its name
 *   TARGET                the attribute that lets a function use its instructions
 *   WIDTH                 the doubles, or words, in one register
 *   COLUMNS_AT_ONCE       the columns whose sums its registers can hold together
 *   BYTES_TO_DOUBLES(at)  loads WIDTH bytes, and converts them to doubles
 *   ADD_ACROSS(v)         the sum of a register's doubles
 *
 * The x86 levels add the operations for which compilers do not find the right instruction.
 *
 *   X86(name, a, b)       the integer instruction of that name, at this width
 *   X86_DOUBLES(name, ..) the floating-point instruction of that name
 *   ROUNDED(v)            each double rounded to the nearest integer
 *   MASK_LESS_THAN(a, b)  an integer with a bit set for each element where a < b
 *   REPEAT_TABLE(table)   a table of 16 bytes, repeated to fill a register
 *   HIGH_HALVES(a, b)     words made of the upper 32 bits of a's (below) and of b's (above)
 *   FOLD_TO_256_BITS(v)   a register of 32-bit integers, with its halves added if it is wider
 *   ANY_HIGH_BIT(v)       whether any byte is 128 or more
 *   COUNT_IF_ABOVE        as in simd_draws.h, which has the usual version
 */

#define LEVEL plain
#define TARGET
#define WIDTH 1
#define COLUMNS_AT_ONCE 2
#define BYTES_TO_DOUBLES(at) ((double)*(at))
#define ADD_ACROSS(v) (v)
#include "simd_level.h"

#ifdef FB_GNU_C
#define LEVEL baseline
#define TARGET
#define WIDTH 2
#define COLUMNS_AT_ONCE 2
#define BYTES_TO_DOUBLES(at) ((double_vec){(at)[0], (at)[1]})
#define ADD_ACROSS(v) ((v)[0] + (v)[1])
#include "simd_level.h"
#endif

#ifdef FB_X86
#include <cpuid.h>
#include <immintrin.h>

#define LEVEL avx2
#define TARGET __attribute__((target("avx2,fma")))
#define WIDTH 4
#define COLUMNS_AT_ONCE 3
#define BYTES_TO_DOUBLES(at) \
    ((double_vec)_mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(fb_load_four_bytes(at)))))
#define ADD_ACROSS(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#define X86(name, a, b) ((word_vec)_mm256_##name((__m256i)(a), (__m256i)(b)))
#define X86_DOUBLES(name, ...) _mm256_##name(__VA_ARGS__)
#define ROUNDED(v) _mm256_round_pd(v, _MM_FROUND_NO_EXC)
#define MASK_LESS_THAN(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#define REPEAT_TABLE(table) _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table)))
#define HIGH_HALVES(a, b) \
    ((word_vec)_mm256_blend_epi32(_mm256_shuffle_epi32((__m256i)(a), 0xf5), (__m256i)(b), 0xaa))
#define FOLD_TO_256_BITS(v) ((__m256i)(v))
#define ANY_HIGH_BIT(v) _mm256_movemask_epi8((__m256i)(v))
#include "simd_level.h"

#define LEVEL avx512
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma")))
#define WIDTH 8
#define COLUMNS_AT_ONCE 6
#define BYTES_TO_DOUBLES(at) \
    ((double_vec)_mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const void *)(at)))))
#define ADD_ACROSS(v) _mm512_reduce_add_pd((__m512d)(v))
#define X86(name, a, b) ((word_vec)_mm512_##name((__m512i)(a), (__m512i)(b)))
#define X86_DOUBLES(name, ...) _mm512_##name(__VA_ARGS__)
#define ROUNDED(v) _mm512_roundscale_pd(v, _MM_FROUND_NO_EXC)
#define MASK_LESS_THAN(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define REPEAT_TABLE(table) _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table)))
#define HIGH_HALVES(a, b) \
    ((word_vec)_mm512_mask_shuffle_epi32((__m512i)(b), 0x5555, (__m512i)(a), 0xf5))
#define FOLD_TO_256_BITS(v)                                \
    _mm256_add_epi32(_mm512_castsi512_si256((__m512i)(v)), \
                     _mm512_extracti64x4_epi64((__m512i)(v), 1))
#define ANY_HIGH_BIT(v) (_mm512_movepi8_mask((__m512i)(v)) != 0)
#define COUNT_IF_ABOVE(counts, v, threshold)                                           \
    ((byte_vec)_mm512_mask_sub_epi8(                                                   \
        (__m512i)(counts), _mm512_cmpgt_epi8_mask((__m512i)(v), (__m512i)(threshold)), \
        (__m512i)(counts), _mm512_set1_epi8(-1)))
#include "simd_level.h"

/* These ask the processor itself. __builtin_cpu_supports would need the compiler's run-time
 * library, which Microsoft's linker does not bring in. */

static inline int fb_has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Whether the processor has AVX, FMA and these `features`, which are bits of CPUID's leaf 7, and
 * the operating system saves these `registers`, which are bits of XCR0, when it changes threads. */
static inline int fb_runs(unsigned features, unsigned registers) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !fb_has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA))
        return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (!fb_has_all(a, registers)) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && fb_has_all(b, features);
}

enum { FB_AVX_REGISTERS = 0x06, FB_AVX512_REGISTERS = 0xe6 };
#endif

enum { FB_MAX_LEVELS = 4 };

/* Lists the levels that this processor runs, the fastest first, and returns how many. */
static inline int fb_supported(const fb_primitives **levels) {
    int n = 0;
#ifdef FB_X86
    if (fb_runs(bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL, FB_AVX512_REGISTERS))
        levels[n++] = &primitives_avx512;
    if (fb_runs(bit_AVX2, FB_AVX_REGISTERS)) levels[n++] = &primitives_avx2;
#endif
#ifdef FB_GNU_C
    levels[n++] = &primitives_baseline;
#endif
    levels[n++] = &primitives_plain;
    return n;
}

#endif
