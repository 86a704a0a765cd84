# Samplers whose counts do not fit a byte: real weights, and many draws from few units.

cdef class Dirichlet(Sampler):
    """Rubin's (1981) weights, scaled to add up to the number of units."""

    def __init__(self, key, sample, n_units):
        super().__init__(key, sample, [n_units], [n_units])
        self.wide = self.real = True
        self.cost = 4

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef bitgen_t generator = as_bit_generator(&at.stream)
        cdef double* weights = <double*>out
        cdef double total = 0
        cdef Py_ssize_t unit
        for unit in range(end):
            weights[unit] = random_standard_exponential(&generator)
            total += weights[unit]
        total = end / total
        for unit in range(end):
            weights[unit] *= total


cdef class Even(Sampler):
    """Shares the draws equally among the units."""

    def __init__(self, n_units, draws):
        super().__init__((0, 0), 0, [n_units], [draws])
        self.wide = self.real = True

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef Py_ssize_t unit
        for unit in range(end):
            (<double*>out)[unit] = <double>self.n_draws / end


cdef class Crowded(Sampler):
    """Multinomial counts of any size, from a Poisson law whose total falls just short."""

    cdef Law poisson

    def __init__(self, key, sample, n_units, draws, poisson):
        super().__init__(key, sample, [n_units], [draws])
        self.poisson = poisson
        self.wide = True
        self.cost = 1.5

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef double* counts = <double*>out
        cdef uint32_t drawn[BATCH]
        cdef const uint32_t* units
        cdef int64_t left = -1
        cdef Py_ssize_t first, batch, i
        while left < 0:
            left, first = self.n_draws, 0
            while first < end:
                batch = min(<Py_ssize_t>BATCH, end - first)
                draw_from(self.poisson, &at.stream, drawn, batch)
                for i in range(batch):
                    counts[first + i] = drawn[i]
                    left -= drawn[i]
                first += batch
        while left > 0:
            batch = min(<int64_t>BATCH, left)
            units = draw_below(&at.stream, end, batch, 0)
            for i in range(batch):
                counts[units[i]] += 1
            left -= batch


cdef class Picks(Sampler):
    """Gives each unit one of `values`, with equal chances or else by a law."""

    cdef const double[::1] values
    cdef Law law

    def __init__(self, key, n_units, values, law):
        super().__init__(key, 0, [n_units], [n_units])
        self.values, self.law = values, law
        self.wide = self.real = True
        self.block = BLOCK
        self.cost = 1

    cdef void fill(self, Cursor* at, Py_ssize_t begin, Py_ssize_t end, void* out) noexcept nogil:
        cdef double* weights = <double*>out
        cdef const double* values = &self.values[0]
        cdef uint32_t drawn[BATCH]
        cdef const uint32_t* picked = drawn
        cdef Py_ssize_t batch, i
        while begin < end:
            batch = min(<Py_ssize_t>BATCH, end - begin)
            if self.law is None:
                picked = draw_below(&at.stream, self.values.shape[0], batch, 0)
            else:
                draw_from(self.law, &at.stream, drawn, batch)
            for i in range(batch):
                weights[i] = values[picked[i]]
            weights += batch
            begin += batch
