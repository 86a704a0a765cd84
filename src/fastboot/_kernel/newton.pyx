"""Logistic and Poisson regression under the counts, by Newton's method."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.simd cimport FB_DOT_REPLICATES, FB_MULTIPLY, FB_SLOTS, FB_STEP_BYTES, simd


cdef enum:
    STRIP = 256  # rows whose weighted lines stay in the first-level cache
    MOST_STEPS = 100

cdef double SETTLED = 1e-6  # after a step this short in the linear predictor, the next is ~1e-12
cdef double FLAT = 1e-12  # a curvature this far below the usual one is none


cdef class Newton(Reducer):
    """The coefficients on `lines` that fit best, when the linear predictor starts at `start`.

    The counts must be doubles. A last output is 1 if the fit is regular. It is 0 if the likelihood
    is flat in some direction, as when rows separate; the others are then where the steps stopped.
    """

    cdef const double[:, ::1] lines  # then the start, the response and the rows' own weights
    cdef const double[::1] reach  # the largest size in each line
    cdef Py_ssize_t p, width
    cdef bint is_poisson

    def __init__(self, lines, start, response, weights, is_poisson):
        self.p, self.n_units = lines.shape
        self.lines = np.ascontiguousarray(np.vstack([lines, start, response, weights]))
        self.reach, self.is_poisson = np.abs(lines).max(axis=1), is_poisson
        self.width = (self.n_units + FB_SLOTS) // FB_SLOTS * FB_SLOTS
        self.n_outputs = self.p + 1
        self.n_scratch = (self.p + 3) * (self.width + STRIP + self.p) + FB_SLOTS

    cdef void reduce(self, const Tile* tile, double* out) noexcept nogil:
        cdef double* rows = tile.scratch + -<uintptr_t>tile.scratch % FB_STEP_BYTES // 8
        cdef double* strip = rows + (self.p + 3) * self.width
        cdef double* fit = strip + (self.p + 3) * STRIP
        cdef Py_ssize_t r, j, n
        for r in range(tile.n_replicates):
            n = self.gather(<double*>tile.counts + r * tile.stride, rows)
            out[self.p * tile.out_stride + r] = self.solve(rows, n, strip, fit)
            for j in range(self.p):
                out[j * tile.out_stride + r] = fit[j]

    cdef Py_ssize_t gather(self, const double* counts, double* rows) noexcept nogil:
        """Copy the rows that are drawn, padded to whole vectors, and return how many there are."""
        cdef Py_ssize_t n = 0, j, i
        cdef const double* line
        cdef double* own
        for j in range(self.p + 3):
            line, own, n = &self.lines[j, 0], rows + j * self.width, 0
            for i in range(self.n_units):
                own[n] = line[i] * counts[i] if j == self.p + 2 else line[i]
                n += counts[i] != 0
            memset(own + n, 0, (-n & FB_SLOTS - 1) * sizeof(double))
        return n + (-n & FB_SLOTS - 1)

    cdef bint solve(
        self, const double* rows, Py_ssize_t n, double* strip, double* fit
    ) noexcept nogil:
        cdef Py_ssize_t p = self.p, j, turn
        cdef double* step = fit + p
        cdef double* slopes = step + p  # for each line, the gradient and then its curvatures
        cdef double promised = 0, usual = 0, along, moved
        cdef bint is_regular
        memset(fit, 0, 2 * p * sizeof(double))
        for turn in range(MOST_STEPS):
            self.differentiate(rows, n, fit, strip, slopes)
            along = 0
            for j in range(p):
                along += slopes[j * (p + 1)] * step[j]
                usual += slopes[j * (p + 2) + 1] / p if turn == 0 else 0
            if not along >= -promised / 2:  # it went far past the top
                promised /= 2
                for j in range(p):
                    step[j] /= 2
                    fit[j] -= step[j]
                continue
            is_regular, promised, moved = newton_step(slopes, p, FLAT * usual, step), 0, 0
            for j in range(p):
                fit[j] += step[j]
                promised += slopes[j * (p + 1)] * step[j]
                moved += fabs(step[j]) * self.reach[j]
            if moved < SETTLED:
                return is_regular
        return False

    cdef void differentiate(
        self, const double* rows, Py_ssize_t n, const double* fit, double* strip, double* slopes
    ) noexcept nogil:
        cdef Py_ssize_t p = self.p, width = self.width, first = 0, length, panel, j, k
        cdef const double* line
        cdef double* variances = strip + (p + 1) * STRIP
        memset(slopes, 0, (p + 1) * p * sizeof(double))
        while first < n:
            length = min(<Py_ssize_t>STRIP, n - first)
            simd.score_rows(rows + first, width, p, fit, self.is_poisson, length, strip, variances)
            for j in range(p):
                line = rows + j * width + first
                simd.operate(FB_MULTIPLY, variances, line, strip + (j + 1) * STRIP, length)
            for panel in range(p // FB_DOT_REPLICATES + 1):
                j = panel * FB_DOT_REPLICATES
                k = min(<Py_ssize_t>FB_DOT_REPLICATES, p + 1 - j)
                simd.dot_doubles(
                    strip + j * STRIP, STRIP, k, rows + first, width, p, length, slopes + j, p + 1
                )
            first += length


cdef bint newton_step(double* slopes, Py_ssize_t p, double flat, double* step) noexcept nogil:
    """Solve by elimination. A coefficient along which it is flat stays, and makes it irregular."""
    cdef Py_ssize_t i, j, k
    cdef double* line
    cdef double factor
    cdef bint is_regular = True
    for j in range(p):
        step[j] = slopes[j * (p + 1)]
    for j in range(p):
        line = slopes + j * (p + 1) + 1
        is_regular &= line[j] > flat
        line[j] = 1 / line[j] if line[j] > flat else 0
        for i in range(j + 1, p):
            factor = line[i] * line[j]
            step[i] -= factor * step[j]
            for k in range(i, p):
                slopes[i * (p + 1) + 1 + k] -= factor * line[k]
    for j in reversed(range(p)):
        line = slopes + j * (p + 1) + 1
        for i in range(j + 1, p):
            step[j] -= line[i] * step[i]
        step[j] *= line[j]
    return is_regular
