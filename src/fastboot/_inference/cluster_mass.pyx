"""Finds the clusters of neighbouring entries that lie beyond a threshold, in many replicates.

The entries are taken in order. Each one beyond the threshold joins the clusters of its earlier
neighbours, by union-find, so one pass over the values is enough.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport int32_t


cdef inline int32_t root_of(int32_t* parents, Py_ssize_t stride, int32_t entry) noexcept nogil:
    """Return the entry that stands for this one's cluster, and shorten the path to it."""
    while parents[entry * stride] != entry:
        parents[entry * stride] = parents[parents[entry * stride] * stride]
        entry = parents[entry * stride]
    return entry


def largest_masses(
    const double[:, ::1] values, const double[::1] lows, const double[::1] highs,
    const int32_t[::1] starts, const int32_t[::1] neighbours, int32_t[:, ::1] parents,
):
    """Return each replicate's largest absolute mass: the sum of the values in one cluster.

    `values` has shape (entries, replicates). An entry takes part unless its `lows` and `highs` are
    NaN, and is in a cluster if it lies outside them. A cluster has only one sign. An undefined
    value makes the mass infinite. Entry i's earlier neighbours are those from `starts[i]` to
    `starts[i + 1]`. For each value in a cluster, `parents` receives the same entry or a later one
    of that cluster. Its other items are left as they are.
    """
    cdef Py_ssize_t n_replicates = values.shape[1], r, k
    result = np.zeros(n_replicates)
    cdef double[::1] largest = result
    cdef double[:, ::1] masses = np.empty((values.shape[0], n_replicates))
    cdef double value, low, high, mass, other
    cdef int32_t entry, neighbour, root
    with nogil:
        for entry in range(values.shape[0]):
            low, high = lows[entry], highs[entry]
            if isnan(low):
                continue
            for r in range(n_replicates):
                value = values[entry, r]
                if low <= value <= high:
                    continue
                if isnan(value):
                    largest[r] = INFINITY
                    continue
                parents[entry, r], mass = entry, fabs(value)
                for k in range(starts[entry], starts[entry + 1]):
                    neighbour = neighbours[k]
                    other = values[neighbour, r]
                    if other > highs[neighbour] if value > high else other < lows[neighbour]:
                        root = root_of(&parents[0, r], n_replicates, neighbour)
                        if root != entry:
                            parents[root, r] = entry
                            mass += masses[root, r]
                masses[entry, r] = mass
                if mass > largest[r]:
                    largest[r] = mass
    return result
