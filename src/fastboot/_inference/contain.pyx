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

    An entry is left alone unless its `se` and `se_factor` are positive. Given `n_replicates`, a
    limit is also left alone if so many normal replicates would reach as far.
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
        if not (z > 0 and doubles(ses)[entry] > 0):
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
