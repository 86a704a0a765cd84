# Blocks of consecutive rows, for time series. A block that wraps around is two spans.

cdef class Blocks(Sampler):
    """Joins blocks that start anywhere among the first `n_starts` rows, and cuts them to length.

    Each has `length` rows, or given a law, one more than a draw from it. With `spans`, the sampler
    lists each span's first row and end, over units that are the n + 1 gaps around the rows.
    """

    cdef Py_ssize_t n_starts, length
    cdef Law extra

    def __init__(self, key, sample, n_rows, n_starts, length, extra, spans=False):
        super().__init__(key, sample, [n_rows + spans], [n_rows])
        self.n_starts, self.length, self.extra = n_starts, length, extra
        self.form, self.wide = SPANS if spans else COUNTS, spans
        self.shift = 0
        self.cost = 2.0 / length + (0 if spans else 0.4)

    def as_spans(self):
        return Blocks(*self.arguments, True)

    def with_stream(self, key, sample):
        return Blocks(key, sample, *self.arguments[2:])

    cdef Py_ssize_t next_spans(self, Stream* stream, Py_ssize_t* left, Span* out) noexcept nogil:
        """Write up to 2 * BATCH spans towards the rows `left`, and return how many."""
        cdef uint32_t extra[BATCH]
        cdef Py_ssize_t n = self.n_draws, rows = left[0], count = 0, i, end, length
        cdef Py_ssize_t batch = min(<Py_ssize_t>BATCH, rows // self.length + 4)
        cdef const uint32_t* starts = draw_below(stream, self.n_starts, batch, 0)
        if self.extra is None:
            for i in range(batch):
                extra[i] = self.length - 1
        else:
            draw_from(self.extra, stream, extra, batch)
        for i in range(batch):
            length = <Py_ssize_t>extra[i] + 1
            end = starts[i] + length
            if end > n or length >= rows:
                length = min(length, rows)
                end = starts[i] + length
                if end > n:
                    out[count], out[count + 1] = Span(starts[i], n), Span(0, end - n)
                else:
                    out[count] = Span(starts[i], end)
                count += 1 + (end > n)
                rows -= length
                if rows == 0:
                    break
            else:
                out[count] = Span(starts[i], end)
                count += 1
                rows -= length
        left[0] = rows
        return count

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Span spans[2 * BATCH]
        cdef Span* listed = <Span*>out
        cdef uint8_t* counts = <uint8_t*>out
        cdef uint8_t running = 0
        cdef Py_ssize_t left = self.n_draws, i
        if self.form == SPANS:
            while left:
                listed += self.next_spans(&at.stream, &left, listed)
            listed[0] = Span(0, 0)
            return
        memset(counts, 0, end + 1)
        while left:
            for i in range(self.next_spans(&at.stream, &left, spans)):
                counts[spans[i].first] += 1
                counts[spans[i].end] -= 1
        for i in range(end):
            running += counts[i]
            counts[i] = running

    cdef void arrange(
        self, int64_t replicate, void* counts, int32_t* scratch, Py_ssize_t* out
    ) noexcept nogil:
        cdef Span spans[2 * BATCH]
        cdef Stream stream
        cdef Py_ssize_t left = self.n_draws, i, row
        seed_stream(&stream, &self.key, FOR_COUNTS, replicate)
        while left:
            for i in range(self.next_spans(&stream, &left, spans)):
                for row in range(spans[i].first, spans[i].end):
                    out[0] = row
                    out += 1
