# Any distribution on 0, 1, 2, ..., by inverting its cumulative probabilities.
#
# Twelve random bits settle all but a few draws through a table. The rest take 53 more.

cdef enum:
    CELLS = 4096
    UNSETTLED = 65535


cdef class Law(Remade):
    cdef const double[::1] cumulative  # in cells; the last outcome takes whatever is left
    cdef uint16_t outcomes[CELLS]

    def __init__(self, cumulative):
        scaled = np.append(cumulative[:len(cumulative) - 1] * CELLS, INFINITY)
        first = np.searchsorted(scaled, np.arange(CELLS), "right")
        last = np.searchsorted(scaled, np.arange(1, CELLS + 1), "left")
        settled = np.where(first == last, np.minimum(first, UNSETTLED), UNSETTLED)
        cdef const uint16_t[::1] outcomes = settled.astype(np.uint16)
        memcpy(self.outcomes, &outcomes[0], sizeof(self.outcomes))
        self.cumulative = scaled


cdef uint32_t settle(Law law, double position) noexcept nogil:
    cdef Py_ssize_t low = 0, high = law.cumulative.shape[0] - 1, middle
    while low < high:
        middle = (low + high) // 2
        if law.cumulative[middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void draw_from(Law law, Stream* stream, uint32_t* out, Py_ssize_t n) noexcept nogil:
    """n <= BATCH outcomes."""
    cdef uint64_t random[BATCH >> 2]
    cdef uint16_t cells[BATCH]
    cdef Py_ssize_t i
    simd.words(&stream.lanes, random, (n + 3) // 4)
    memcpy(cells, random, n * sizeof(uint16_t))
    for i in range(n):
        out[i] = law.outcomes[cells[i] % CELLS]
        if out[i] == UNSETTLED:
            out[i] = settle(law, cells[i] % CELLS + next_fraction(stream))
