# Small linear algebra, once for each replicate, on sums of cross products.
#
# A symmetric matrix comes packed: the rows of its lower triangle, with a column a replicate.

cdef inline void unpack(
    const double[:, :] packed, Py_ssize_t r, Py_ssize_t k, double* matrix
) noexcept nogil:
    cdef Py_ssize_t i, j, at = 0
    for i in range(k):
        for j in range(i + 1):
            matrix[i * k + j] = packed[at, r]
            at += 1


cdef inline void eliminate(
    const double* matrix, Py_ssize_t k, Py_ssize_t pivot, double* out
) noexcept nogil:
    """What is left of the later variables once they are regressed on this one."""
    cdef Py_ssize_t i, j
    cdef double slope, inverse = 1 / matrix[pivot * k + pivot]
    for i in range(k - 1, pivot, -1):
        slope = matrix[i * k + pivot] * inverse
        for j in range(pivot + 1, i + 1):
            out[i * k + j] = matrix[i * k + j] - slope * matrix[j * k + pivot]


def solve(const double[:, :] gram, const double[:, :] right, double least_pivot):
    """The solution for each replicate, or NaN if a pivot is not above `least_pivot`."""
    cdef Py_ssize_t k = right.shape[0], r, i, j
    result = np.array(right, order="C")
    cdef double[:, ::1] x = result, matrix = np.empty((k, k))
    with nogil:
        for r in range(right.shape[1]):
            unpack(gram, r, k, &matrix[0, 0])
            for j in range(k):
                if not matrix[j, j] > least_pivot:
                    matrix[j, j] = NAN
                eliminate(&matrix[0, 0], k, j, &matrix[0, 0])
                x[j, r] /= matrix[j, j]
                for i in range(j + 1, k):
                    x[i, r] -= matrix[i, j] * x[j, r]
            for j in reversed(range(k)):
                for i in range(j + 1, k):
                    x[j, r] -= matrix[i, j] * x[i, r] / matrix[j, j]
    return result


cdef struct Subsets:
    const Py_ssize_t* edges  # of the groups of variables; the response comes after them
    Py_ssize_t n_groups
    Py_ssize_t k
    const double* chances  # that exactly a given set of this size comes just before a group
    double* shares
    const double* floors  # a pivot not above its floor is singular


cdef void visit(
    Subsets* sets, double* matrix, Py_ssize_t first, Py_ssize_t size, double* within
) noexcept nogil:
    """Credit a set of groups, and each that adds later groups to it.

    `within` gathers, over all of those, the weight of a group that they contain.
    """
    cdef Py_ssize_t k = sets.k, group, pivot
    cdef double unexplained = matrix[k * k - 1], inside
    cdef double* source
    # Every group first counts as absent from this set; being present adds the difference.
    sets.shares[sets.n_groups] += unexplained * sets.chances[size + 1]
    within[0] = unexplained * (sets.chances[size] + sets.chances[size + 1])
    for group in range(first, sets.n_groups):
        source = matrix
        for pivot in range(sets.edges[group], sets.edges[group + 1]):
            if not source[pivot * k + pivot] > sets.floors[pivot]:
                sets.shares[sets.n_groups] = NAN
            eliminate(source, k, pivot, matrix + k * k)
            source = matrix + k * k
        visit(sets, source, group + 1, size + 1, &inside)
        sets.shares[group] -= inside
        within[0] += inside


def explained_by_each(const double[:, :] covariances, const Py_ssize_t[::1] edges):
    """Each group's gain in R^2, averaged over every order of the groups (Shapley's value)."""
    cdef Py_ssize_t n_groups = edges.shape[0] - 1, k = edges[n_groups] + 1, r, i
    chances = [1 / (n_groups * comb(n_groups - 1, size)) for size in range(n_groups)]
    cdef double[::1] weights = np.array([0.0, *chances, 0.0]), shares = np.empty(n_groups + 1)
    cdef double[::1] matrices = np.empty((n_groups + 1) * k * k), floors = np.empty(k)
    cdef Subsets sets = Subsets(&edges[0], n_groups, k, &weights[0], &shares[0], &floors[0])
    result = np.empty((n_groups, covariances.shape[1]))
    cdef double[:, ::1] out = result
    cdef double unused
    with nogil:
        for r in range(covariances.shape[1]):
            unpack(covariances, r, k, &matrices[0])
            for i in range(k):
                floors[i] = 1e-12 * matrices[i * k + i]
            shares[:] = 0
            visit(&sets, &matrices[0], 0, 0, &unused)
            for i in range(n_groups):
                out[i, r] = (shares[i] + shares[n_groups]) / matrices[k * k - 1]
    return result
