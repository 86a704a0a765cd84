"""Chooses the level, or instruction set, whose vector primitives the kernel calls.

The choice is made once, at import, so that a call of a primitive tests nothing. It is the fastest
level that the processor runs, unless the environment variable FASTBOOT_SIMD names another.
"""

import os


cdef extern from "simd_dispatch.h":
    enum:
        FB_MAX_LEVELS

    int fb_supported(const fb_primitives** levels)


cdef const fb_primitives* levels[FB_MAX_LEVELS]
SIMD_LEVELS = tuple(levels[i].name.decode() for i in range(fb_supported(levels)))
SIMD_LEVEL = os.environ.get("FASTBOOT_SIMD", "").lower() or SIMD_LEVELS[0]
if SIMD_LEVEL not in SIMD_LEVELS:
    raise ImportError(
        f"FASTBOOT_SIMD={SIMD_LEVEL} is not a level that this processor runs; "
        f"unset it, or choose from {', '.join(SIMD_LEVELS)}."
    )
simd = levels[SIMD_LEVELS.index(SIMD_LEVEL)]
