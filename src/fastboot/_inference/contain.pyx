"""The arithmetic that the default interval's rules share, compiled so that small calls stay quick.

`limits` has shape (*entries, k), and `tails` that shape or (k,). Other arrays have one value for
each entry.
"""

cimport numpy as cnp
from libc.math cimport INFINITY

from fastboot._inference.quantiles cimport normal_quantile, t_quantile
from fastboot._kernel.arrays cimport contiguous, doubles, last_length


def contain_t_interval(limits, tails, centre, se, df, se_factor=None, n_replicates=None):
    """Widen the limits to contain `centre ± se_factor t(df) se`. Returns `limits` if none moves.

    An entry is left alone unless its `se` and `se_factor` are positive and finite. Given
    `n_replicates`, a limit is also left alone if so many normal replicates would reach as far.
    """
    cdef cnp.ndarray old = contiguous(limits), new = None, levels = contiguous(tails)
    cdef Py_ssize_t k = last_length(old), n_entries = old.size // k, n_levels = levels.size, i
    cdef cnp.ndarray centres = by_entry(centre, n_entries), ses = by_entry(se, n_entries)
    cdef cnp.ndarray dfs = by_entry(df, n_entries), factors = by_entry(se_factor, n_entries)
    cdef cnp.ndarray counts = by_entry(n_replicates, n_entries)
    cdef double tail, sign, z, limit
    cdef Py_ssize_t entry
    for i in range(k * n_entries):
        entry, tail = i // k, doubles(levels)[i % n_levels]
        z = 1 if factors is None else doubles(factors)[entry]
        if not (z > 0 and 0 < doubles(ses)[entry] < INFINITY):
            continue
        z *= t_quantile(1 - min(tail, 1 - tail), doubles(dfs)[entry])
        if counts is not None and not z > normal_quantile(1 - 1 / doubles(counts)[entry]):
            continue
        sign = 1 if tail > 0.5 else -1
        limit = doubles(centres)[entry] + sign * (z * doubles(ses)[entry])
        if z > 0 and sign * limit > sign * doubles(old)[i]:
            if new is None:
                new = old.copy()
            doubles(new)[i] = limit
    return limits if new is None else new


def reach_abc_limit(limits, tails, centre, se, jackknife_se, acceleration, df, double least):
    """Move the limit on the long side out to the ABC limit. Returns `limits` if none moves.

    That is `centre + s w / max(1 - a w, 1/4) ** 2`, where `w = a + sign(a) t(df)`, and `s` is the
    jackknife's standard error, kept between `se` and `1.5 se` (after DiCiccio and Efron 1992). An
    entry is left alone unless the acceleration's size is above `least`, and both errors are finite.
    """
    cdef cnp.ndarray old = contiguous(limits), new = None, levels = contiguous(tails)
    cdef Py_ssize_t k = last_length(old), n_entries = old.size // k, n_levels = levels.size, i
    cdef cnp.ndarray centres = by_entry(centre, n_entries), ses = by_entry(se, n_entries)
    cdef cnp.ndarray jackknife_ses = by_entry(jackknife_se, n_entries)
    cdef cnp.ndarray accelerations = by_entry(acceleration, n_entries)
    cdef cnp.ndarray dfs = by_entry(df, n_entries)
    cdef double tail, sign, a, w, s, divisor, limit
    cdef Py_ssize_t entry
    for i in range(k * n_entries):
        entry, tail = i // k, doubles(levels)[i % n_levels]
        sign, a, s = 1 if tail > 0.5 else -1, doubles(accelerations)[entry], doubles(ses)[entry]
        if not (sign * a > least and s + doubles(jackknife_ses)[entry] < INFINITY):
            continue
        s = min(max(doubles(jackknife_ses)[entry], s), 1.5 * s)
        w = a + t_quantile(tail, doubles(dfs)[entry])
        divisor = max(1 - a * w, 0.25)
        limit = doubles(centres)[entry] + s * w / (divisor * divisor)
        if sign * limit > sign * doubles(old)[i]:
            if new is None:
                new = old.copy()
            doubles(new)[i] = limit
    return limits if new is None else new


def clip_to_bounds(limits, tails, bounds):
    """Stop each limit at its side's bound, from the last axis of `bounds`. Returns `limits` if none
    passes one.
    """
    cdef cnp.ndarray old = contiguous(limits), new = None, levels = contiguous(tails)
    cdef Py_ssize_t k = last_length(old), n_levels = levels.size, i
    cdef cnp.ndarray pairs = by_entry(bounds, 2 * (old.size // k))
    cdef double bound
    cdef bint is_upper
    for i in range(<Py_ssize_t>old.size):
        is_upper = doubles(levels)[i % n_levels] > 0.5
        bound = doubles(pairs)[2 * (i // k) + is_upper]
        if doubles(old)[i] > bound if is_upper else doubles(old)[i] < bound:
            if new is None:
                new = old.copy()
            doubles(new)[i] = bound
    return limits if new is None else new


def extent(values):
    """The least and the greatest of an array's values that are not NaN."""
    cdef cnp.ndarray array = contiguous(values)
    cdef double least = INFINITY, greatest = -least, value
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>array.size):
        value = doubles(array)[i]
        least = value if value < least else least
        greatest = value if value > greatest else greatest
    return least, greatest


cdef cnp.ndarray by_entry(values, Py_ssize_t n_entries):
    if values is None:
        return None
    cdef cnp.ndarray array = contiguous(values)
    if array.size != n_entries:
        raise ValueError("An array does not have one value for each entry.")
    return array
