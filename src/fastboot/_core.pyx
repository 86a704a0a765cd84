"""The kernel's one door: fills replicates [start, stop) without the GIL.

It is fast because a resample is never built. A sampler writes one byte of count a row into a
tile that stays in cache, and reducers pass over the data once for the whole tile.
"""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from fastboot._kernel.arrays cimport doubles
from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.sampler cimport (
    BITS, MEMBERS, SLACK, Cursor, Sampler, fill_whole, padded, seek, weight_bytes,
)
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_SLOTS, FB_STEP_BYTES, FB_TALL_TILE, TILE, simd,
)
from fastboot._kernel.stream cimport FOR_COUNTS, Key, Stream, seed_stream

from fastboot._kernel.derived import AllMultisets, LeaveOut, Nested, Spread
from fastboot._kernel.draws import Blocks, Crowded, Dirichlet, Even, Law, Picks
from fastboot._kernel.fixed_point import MOST_FIXED_POINT_COLUMNS, FixedPointSum
from fastboot._kernel.fused import OPERATIONS, remainders, run_fused
from fastboot._kernel.linear import ScoreProducts, explained_by_each, solve
from fastboot._kernel.losses import tally_losses, tally_squared_errors
from fastboot._kernel.multinomial import Categorical, Multinomial
from fastboot._kernel.newton import Newton
from fastboot._kernel.orders import AllOrders, AllRelabellings, Flips, Relabelling, cross_sums
from fastboot._kernel.ranks import (
    AreaUnderCurve, Beyond, LargestGap, Neighbours, RankCorrelation, TrimmedMean,
    concordance_with_earlier,
)
from fastboot._kernel.reducer import (
    Sums, all_finite, nearest_zero, sums_without_each, totals_of, zero_columns,
)
from fastboot._kernel.sampler import Whole
from fastboot._kernel.sequences import (
    discordant_pairs, kept, keyed_rows, laid_out, running_totals, sums_by_key, totals_of_first,
)
from fastboot._kernel.simd import SIMD_LEVEL, SIMD_LEVELS


__all__ = [
    "AllMultisets", "AllOrders", "AllRelabellings", "AreaUnderCurve", "Beyond", "Blocks",
    "Categorical", "Crowded", "Dirichlet", "Even", "FixedPointSum", "Flips", "LargestGap", "Law",
    "LeaveOut", "MOST_FIXED_POINT_COLUMNS", "Multinomial", "Neighbours", "Nested", "Newton",
    "OPERATIONS", "Picks", "RankCorrelation", "Reducer", "Relabelling", "SIMD_LEVEL", "SIMD_LEVELS",
    "Sampler", "ScoreProducts", "Spread", "Sums", "TILE_REPLICATES", "TrimmedMean", "Whole",
    "all_finite", "call_on_rows", "concordance_with_earlier", "counts", "cross_sums",
    "discordant_pairs", "explained_by_each", "first_words", "kept", "keyed_rows", "laid_out",
    "nearest_zero", "reduce", "remainders", "run_fused", "running_totals", "solve", "sums_by_key",
    "sums_without_each", "tally_losses", "tally_squared_errors", "totals_of", "totals_of_first",
    "units", "zero_columns",
]
globals().update(Reducer=Reducer, Sampler=Sampler)  # a cimport alone hides them from Python

TILE_REPLICATES = TILE

cdef enum:
    TILE_BYTES = 5 << 16  # the counts of a tile stay in the second-level cache
    TILE_OF_BITS = 768
    WHOLE_TILE_BYTES = 1 << 23  # failing that, sums still want four replicates at once


cdef struct Job:
    PyObject* reducer
    Py_ssize_t first_unit
    Py_ssize_t first_input
    Py_ssize_t first_output


cdef void run_tile(
    Sampler sampler, const Job* jobs, Py_ssize_t n_jobs, Tile* tile, bint by_block,
    Cursor* cursors, int64_t first, double* out,
) noexcept nogil:
    cdef Py_ssize_t item = weight_bytes(sampler), r, j
    cdef char* row
    cdef Tile part
    tile.end = 0
    while tile.end < sampler.n_units:
        tile.begin = tile.end
        tile.end = min(tile.begin + sampler.block, sampler.n_units) if by_block else sampler.n_units
        if not by_block:
            sampler.fill_tile(cursors, first, tile.n_replicates, tile.counts, tile.stride * item)
        for r in range(tile.n_replicates if by_block else 0):
            row = tile.counts + r * tile.stride * item
            if tile.begin == 0:
                seek(sampler, cursors + r, first + r, row)
            sampler.fill(cursors + r, tile.begin, tile.end, row)
        for j in range(n_jobs):
            part = tile[0]
            part.counts += jobs[j].first_unit * item
            part.inputs += jobs[j].first_input * tile.out_stride
            (<Reducer>jobs[j].reducer).reduce(&part, out + jobs[j].first_output * tile.out_stride)


def reduce(
    Sampler sampler, list reducers, list first_units, int64_t start, int64_t stop,
    const double[:, ::1] inputs=None,
):
    """The reducers' outputs, stacked, with a column for each replicate.

    Each reducer reads the sampler's units from its entry in `first_units` onwards. `inputs`
    stacks what the reducers take from an earlier stage, also with a column for each replicate.
    """
    cdef Py_ssize_t n_jobs = len(reducers), n_inputs = 0, n_outputs = 0, n_scratch = 1, j
    cdef bytearray job_memory = bytearray((n_jobs + 1) * sizeof(Job))
    cdef Job* jobs = <Job*><char*>job_memory
    cdef bint by_block = sampler.block < sampler.n_units, tabulates = sampler.form == MEMBERS
    cdef Reducer reducer
    for j, reducer in enumerate(reducers):
        jobs[j] = Job(<PyObject*>reducer, first_units[j], n_inputs, n_outputs)
        if not 0 <= jobs[j].first_unit <= sampler.n_units - reducer.n_units:
            raise ValueError("A reducer reads units that the sampler does not draw.")
        n_inputs += reducer.n_inputs
        n_outputs += reducer.n_outputs
        n_scratch = max(n_scratch, reducer.n_scratch)
        tabulates &= reducer.tabulates
        by_block = by_block and reducer.by_block and jobs[j].first_unit == 0
    if n_inputs and np.shape(inputs) != (n_inputs, stop - start):
        raise ValueError("The reducers lack their inputs.")

    cdef cnp.ndarray result = np.empty((n_outputs, stop - start))
    if result.size == 0:
        return result
    cdef Py_ssize_t stride = padded(sampler.block if by_block else sampler.n_units)
    stride += sampler.n_spare
    cdef Py_ssize_t row_bytes = stride * weight_bytes(sampler)
    cdef Py_ssize_t height = min(TILE, TILE_BYTES // row_bytes & -FB_DOT_REPLICATES)
    height = height or max(1, min(FB_DOT_REPLICATES, WHOLE_TILE_BYTES // row_bytes))
    if sampler.form == BITS:
        height = max(1, min(TILE_OF_BITS, WHOLE_TILE_BYTES // row_bytes))
    if tabulates:
        height = max(1, min(FB_TALL_TILE, WHOLE_TILE_BYTES // row_bytes))
    height = min(height, stop - start)
    cdef cnp.ndarray memory = np.zeros(height * row_bytes // sizeof(double) + FB_SLOTS + n_scratch)
    cdef char* rows = <char*>((<uintptr_t>doubles(memory) + FB_STEP_BYTES - 1) & -FB_STEP_BYTES)
    cdef Cursor cursors[TILE]
    cdef Tile tile = Tile(
        rows, sampler.wide, sampler.real, sampler.form, stride, 0, 0, 0,
        <double*>(rows + height * row_bytes), NULL, stop - start,
    )
    cdef int64_t first = start
    cdef double* out
    with nogil:
        for j in range(TILE):
            cursors[j].replicate = -1
        while first < stop:
            tile.n_replicates = min(height, stop - first)
            tile.inputs = &inputs[0, first - start] if n_inputs else NULL
            out = doubles(result) + (first - start)
            run_tile(sampler, jobs, n_jobs, &tile, by_block, cursors, first, out)
            first += height
    return result


def counts(Sampler sampler, const int64_t[::1] replicates):
    """How often each unit is drawn, a row for each of these replicates."""
    cdef Py_ssize_t width = padded(sampler.n_units), r
    result = np.empty((len(replicates), width), np.float64 if sampler.wide else np.uint8)
    cdef uint8_t[:, ::1] out = result.view(np.uint8)
    cdef double[::1] spare = row_memory(sampler) if sampler.n_spare else None
    cdef Cursor cursor
    cursor.replicate = -1
    with nogil:
        for r in range(replicates.shape[0]):
            if spare is None:
                fill_whole(sampler, &cursor, replicates[r], <char*>&out[r, 0])
            else:
                fill_whole(sampler, &cursor, replicates[r], <char*>&spare[0])
                memcpy(&out[r, 0], &spare[0], out.shape[1])
    return result[:, :sampler.n_units]


def units(Sampler sampler, int64_t start, int64_t stop):
    """The drawn units in the order that a callable sees, a row for each replicate."""
    result = np.empty((stop - start, sampler.n_draws), dtype=np.intp)
    cdef Py_ssize_t[:, ::1] out = result
    cdef double[::1] row = row_memory(sampler)
    cdef int32_t[::1] scratch = np.empty(sampler.n_draws + SLACK, dtype=np.int32)
    cdef Cursor cursor
    cdef int64_t replicate
    cursor.replicate = -1
    with nogil:
        for replicate in range(start, stop):
            fill_whole(sampler, &cursor, replicate, <char*>&row[0])
            sampler.arrange(replicate, &row[0], &scratch[0], &out[replicate - start, 0])
    return result


def first_words(const uint64_t[:, ::1] streams, Py_ssize_t n_steps):
    """The generator's raw output, for test batteries. A stream is (key, key, sample, number)."""
    result = np.empty((streams.shape[0], n_steps * FB_SLOTS), dtype=np.uint64)
    cdef uint64_t[:, ::1] out = result
    cdef Stream stream
    cdef Key key
    cdef Py_ssize_t i
    for i in range(streams.shape[0]):
        key = Key(streams[i, 0], streams[i, 1], streams[i, 2])
        seed_stream(&stream, &key, FOR_COUNTS, streams[i, 3])
        simd.words(&stream.slots, &out[i, 0], out.shape[1])
    return result


cdef row_memory(Sampler sampler):
    cdef Py_ssize_t n_units = padded(sampler.n_units) + sampler.n_spare
    return np.zeros(n_units * weight_bytes(sampler) // sizeof(double))


# A statistic that the user compiled is called on each resample without the GIL.
ctypedef double (*OfOne)(double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfOneWithData)(double*, Py_ssize_t, void*) noexcept nogil
ctypedef double (*OfTwo)(double*, Py_ssize_t, double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfTwoWithData)(double*, Py_ssize_t, double*, Py_ssize_t, void*) noexcept nogil


def call_on_rows(capsule, bint with_data, double[:, ::1] x, double[:, ::1] y=None):
    cdef void* function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    cdef void* data = PyCapsule_GetContext(capsule)
    cdef bint two = y is not None
    cdef Py_ssize_t r, m = x.shape[1], n = y.shape[1] if two else 0
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    with nogil:
        for r in range(x.shape[0]):
            if two and with_data:
                out[r] = (<OfTwoWithData>function)(&x[r, 0], m, &y[r, 0], n, data)
            elif two:
                out[r] = (<OfTwo>function)(&x[r, 0], m, &y[r, 0], n)
            elif with_data:
                out[r] = (<OfOneWithData>function)(&x[r, 0], m, data)
            else:
                out[r] = (<OfOne>function)(&x[r, 0], m)
    return result
