"""Python's only entry to the kernel, which computes the replicates [start, stop) without the GIL.

It is fast because a resample is never built. A *sampler* writes how often each unit is drawn, as
one byte for each unit. The counts of a few replicates make a *tile*, which stays in cache, and
*reducers* pass over the data once for the whole tile.
"""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastboot._kernel.arrays cimport doubles
from fastboot._kernel.reducer cimport Reducer, Tile
from fastboot._kernel.sampler cimport (
    BITS, INDICATORS, SLACK, Cursor, Sampler, bytes_per_count, fill_replicate, padded_length, seek,
)
from fastboot._kernel.simd cimport (
    FB_DOT_REPLICATES, FB_SLOTS, FB_TALL_TILE, FB_VECTOR_DOUBLES, TILE, fb_aligned, simd,
)
from fastboot._kernel.stream cimport FOR_COUNTS, Key, Stream, seed_stream

from fastboot._kernel.cox import PartialLikelihood
from fastboot._kernel.crossed import CrossedSums
from fastboot._kernel.derived import (
    AllMultisets, GivenCounts, GivenWeights, LeaveOut, Nested, WeightsFromCounts,
)
from fastboot._kernel.draws import (
    Blocks, Dirichlet, DiscreteDistribution, EqualWeights, FewUnits, LargeCountMultinomial,
    WildWeights,
)
from fastboot._kernel.effects import ConditionalLogistic, PoissonEffects
from fastboot._kernel.equal_rows import match_rows
from fastboot._kernel.fixed_point import MOST_FIXED_POINT_COLUMNS, FixedPointSum
from fastboot._kernel.fused import OPERATIONS, remainders, run_fused
from fastboot._kernel.linear import ScoreProducts, shapley_r_squared
from fastboot._kernel.losses import tally_losses, tally_squared_errors
from fastboot._kernel.matrices import (
    CrossProducts, divide_by_r_factor, ordered_product, r_factors, solve, totals_of_lines,
)
from fastboot._kernel.multinomial import Categorical, Multinomial
from fastboot._kernel.newton import (
    FIT_HAS_FAILED, FIT_IS_FLAT, FIT_IS_REGULAR, GeneralizedLinear, Newton,
)
from fastboot._kernel.order_statistics import order_statistics
from fastboot._kernel.orders import (
    AllPermutations, AllRelabellings, Relabelling, SignFlips, permuted_dot_products,
    sampler_of_tables,
)
from fastboot._kernel.pairs import permuted_matrix_products, quadratic_forms
from fastboot._kernel.picks import (
    PATTERN_COLUMNS, PickedResiduals, dots_of_runs, patterns_of_picks, sums_by_pattern, zero_blocks,
)
from fastboot._kernel.predictions import auc_of_scores, linear_predictors, sums_of_drawn
from fastboot._kernel.projections import (
    fixed_effects, products_between_levels, products_of_level_sums,
)
from fastboot._kernel.ranks import (
    AboveThreshold, AreaUnderCurve, KolmogorovDistance, QuantileNeighbours, RankCorrelation,
    TrimmedMean, concordance_with_earlier,
)
from fastboot._kernel.reducer import (
    Sums, all_finite, lane_sums, leave_one_out_sums, origins_to_subtract, zero_columns,
)
from fastboot._kernel.sampler import EachUnitOnce
from fastboot._kernel.sequences import (
    autoregressive_series, discordant_pairs, kept, keyed_rows, prefix_sums, repeat_by_counts,
    running_totals, sums_by_key,
)
from fastboot._kernel.simd import SIMD_LEVEL, SIMD_LEVELS
from fastboot._kernel.survival import (
    HALF_ROUNDING, Concordance, ExtraRow, KaplanMeier, LogRank, MedianCrossing, RestrictedMean,
    RiskSets, SurvivalAt, concordance_of_scores,
)


__all__ = [
    "AboveThreshold", "AllMultisets", "AllPermutations", "AllRelabellings", "AreaUnderCurve",
    "Blocks", "Categorical", "Concordance", "ConditionalLogistic", "CrossProducts", "CrossedSums",
    "Dirichlet", "DiscreteDistribution", "EachUnitOnce", "EqualWeights", "ExtraRow",
    "FIT_HAS_FAILED", "FIT_IS_FLAT", "FIT_IS_REGULAR", "FewUnits", "FixedPointSum",
    "GeneralizedLinear", "GivenCounts", "GivenWeights", "HALF_ROUNDING", "KaplanMeier",
    "KolmogorovDistance", "LargeCountMultinomial", "LeaveOut", "LogRank",
    "MOST_FIXED_POINT_COLUMNS", "MedianCrossing", "Multinomial", "Nested", "Newton", "OPERATIONS",
    "PATTERN_COLUMNS", "PartialLikelihood", "PickedResiduals", "PoissonEffects",
    "QuantileNeighbours", "RankCorrelation", "Reducer", "Relabelling", "RestrictedMean", "RiskSets",
    "SIMD_LEVEL", "SIMD_LEVELS", "Sampler", "ScoreProducts", "SignFlips", "Sums", "SurvivalAt",
    "TILE_REPLICATES", "TrimmedMean", "WeightsFromCounts", "WildWeights", "all_finite",
    "auc_of_scores", "autoregressive_series", "call_on_rows", "concordance_of_scores",
    "concordance_with_earlier", "counts", "discordant_pairs", "divide_by_r_factor", "dots_of_runs",
    "first_words", "fixed_effects", "kept", "keyed_rows", "lane_sums", "leave_one_out_sums",
    "linear_predictors", "match_rows", "order_statistics", "ordered_product", "origins_to_subtract",
    "patterns_of_picks", "permuted_dot_products", "permuted_matrix_products", "prefix_sums",
    "products_between_levels", "products_of_level_sums", "quadratic_forms", "r_factors", "reduce",
    "remainders", "repeat_by_counts", "run_fused", "running_totals", "sampler_of_tables",
    "shapley_r_squared", "solve", "sums_by_key", "sums_by_pattern", "sums_of_drawn", "tally_losses",
    "tally_squared_errors", "totals_of_lines", "units", "zero_blocks", "zero_columns",
]
globals().update(Reducer=Reducer, Sampler=Sampler)  # a cimport alone hides them from Python

TILE_REPLICATES = TILE

cdef enum:
    CACHED_TILE_BYTES = 320 * 1024  # a tile of up to this size stays in the second-level cache
    MAX_TILE_BYTES = 8 * 1024 * 1024  # the limit for a tile that gains more by its height
    BITS_TILE_REPLICATES = 768  # the height of a tile whose counts are packed as bits


cdef struct Job:  # a reducer, and where its units, inputs and outputs start
    PyObject* reducer
    Py_ssize_t first_unit
    Py_ssize_t first_input
    Py_ssize_t first_output


cdef void run_tile(
    Sampler sampler, const Job* jobs, Py_ssize_t n_jobs, Tile* tile, bint by_block,
    Cursor* cursors, int64_t first_replicate, double* out,
) noexcept nogil:
    """Draw the counts of one tile of replicates, and run every reducer on them.

    If `by_block`, that is done for one block of units at a time, and each replicate keeps its
    position in a separate cursor. Otherwise the first cursor serves all the replicates in turn.
    """
    cdef Py_ssize_t count_bytes = bytes_per_count(sampler), r, j
    cdef char* buffer
    cdef Tile job_tile
    tile.end = 0
    while tile.end < sampler.n_units:
        tile.begin = tile.end
        if by_block:
            tile.end = min(tile.begin + sampler.block_size, sampler.n_units)
            for r in range(tile.n_replicates):
                buffer = tile.counts + r * tile.stride * count_bytes
                if tile.begin == 0:
                    seek(sampler, cursors + r, first_replicate + r, buffer)
                sampler.fill(cursors + r, tile.begin, tile.end, buffer)
        else:
            tile.end = sampler.n_units
            sampler.fill_tile(
                cursors, first_replicate, tile.n_replicates, tile.counts, tile.stride * count_bytes
            )
        for j in range(n_jobs):
            job_tile = tile[0]
            job_tile.counts += jobs[j].first_unit * count_bytes
            job_tile.inputs += jobs[j].first_input * tile.out_stride
            (<Reducer>jobs[j].reducer).reduce(
                &job_tile, out + jobs[j].first_output * tile.out_stride
            )


cdef inline Py_ssize_t tile_height(
    Sampler sampler, Py_ssize_t buffer_bytes, bint wants_tall_tile
) noexcept:
    """Return how many replicates a tile should hold, if each takes `buffer_bytes`."""
    cdef Py_ssize_t n_in_cache = CACHED_TILE_BYTES // buffer_bytes, wanted
    if wants_tall_tile:
        wanted = FB_TALL_TILE
    elif sampler.form == BITS:
        wanted = BITS_TILE_REPLICATES
    elif n_in_cache >= FB_DOT_REPLICATES:
        return min(<Py_ssize_t>TILE, n_in_cache - n_in_cache % FB_DOT_REPLICATES)
    else:  # even out of the cache, sums are quicker for several replicates at once
        wanted = FB_DOT_REPLICATES
    return max(1, min(wanted, MAX_TILE_BYTES // buffer_bytes))


def reduce(
    Sampler sampler, list reducers, list first_units, int64_t start, int64_t stop,
    const double[:, ::1] inputs=None,
):
    """Run the reducers on the replicates [start, stop), and return all their outputs.

    The result has the shape (outputs, replicates), with one reducer's outputs after another's.
    Each reducer reads the sampler's units from its entry in `first_units` onwards. `inputs` holds
    what the reducers take from an earlier stage, laid out in the same way.
    """
    cdef Py_ssize_t n_jobs = len(reducers), n_inputs = 0, n_outputs = 0, n_scratch = 1, j
    cdef bytearray job_memory = bytearray((n_jobs + 1) * sizeof(Job))
    cdef Job* jobs = <Job*><char*>job_memory
    cdef bint by_block = sampler.block_size < sampler.n_units
    cdef bint wants_tall_tile = sampler.form == INDICATORS
    cdef Reducer reducer
    check_replicate(sampler, stop - 1)
    for j, reducer in enumerate(reducers):
        jobs[j] = Job(
            reducer=<PyObject*>reducer, first_unit=first_units[j], first_input=n_inputs,
            first_output=n_outputs,
        )
        if not 0 <= jobs[j].first_unit <= sampler.n_units - reducer.n_units:
            raise ValueError("A reducer reads units that the sampler does not draw.")
        n_inputs += reducer.n_inputs
        n_outputs += reducer.n_outputs
        n_scratch = max(n_scratch, reducer.n_scratch)
        wants_tall_tile = wants_tall_tile and reducer.wants_tall_tile
        by_block = by_block and reducer.accepts_blocks and jobs[j].first_unit == 0
    if n_inputs and np.shape(inputs) != (n_inputs, stop - start):
        raise ValueError("The reducers lack their inputs.")

    cdef cnp.ndarray result = np.empty((n_outputs, stop - start))
    if result.size == 0:
        return result

    # One allocation holds a buffer of counts for each replicate of a tile, and then the scratch.
    cdef Py_ssize_t n_at_once = sampler.block_size if by_block else sampler.n_units
    cdef Py_ssize_t stride = padded_length(n_at_once) + sampler.n_workspace
    cdef Py_ssize_t buffer_bytes = stride * bytes_per_count(sampler)
    cdef Py_ssize_t height = min(tile_height(sampler, buffer_bytes, wants_tall_tile), stop - start)
    cdef cnp.ndarray memory = np.zeros(
        height * buffer_bytes // sizeof(double) + FB_VECTOR_DOUBLES + n_scratch
    )
    cdef char* buffers = <char*>fb_aligned(doubles(memory))
    cdef Tile tile = Tile(
        counts=buffers, counts_are_doubles=sampler.counts_are_doubles, real=sampler.real,
        form=sampler.form, stride=stride,
        n_replicates=0, begin=0, end=0, scratch=<double*>(buffers + height * buffer_bytes),
        inputs=NULL, out_stride=stop - start,
    )

    cdef Cursor cursors[TILE]
    cdef int64_t first_replicate = start
    cdef double* out
    with nogil:
        for j in range(TILE):
            cursors[j].replicate = -1
        while first_replicate < stop:
            tile.n_replicates = min(height, stop - first_replicate)
            tile.inputs = &inputs[0, first_replicate - start] if n_inputs else NULL
            out = doubles(result) + (first_replicate - start)
            run_tile(sampler, jobs, n_jobs, &tile, by_block, cursors, first_replicate, out)
            first_replicate += height
    return result


def counts(Sampler sampler, const int64_t[::1] replicates):
    """Return how often each unit is drawn in the given replicates, of shape (replicates, units).

    The counts are float64 if the sampler has `counts_are_doubles`, and otherwise uint8.
    """
    cdef Py_ssize_t length = padded_length(sampler.n_units), r
    dtype = np.float64 if sampler.counts_are_doubles else np.uint8
    result = np.empty((len(replicates), length), dtype)
    cdef uint8_t[:, ::1] out = result.view(np.uint8)
    # A sampler that needs workspace after its counts cannot write straight into the result.
    cdef double[::1] buffer = new_buffer(sampler) if sampler.n_workspace else None
    cdef Cursor cursor
    cursor.replicate = -1
    for r in range(replicates.shape[0]):
        check_replicate(sampler, replicates[r])
    with nogil:
        for r in range(replicates.shape[0]):
            if buffer is None:
                fill_replicate(sampler, &cursor, replicates[r], <char*>&out[r, 0])
            else:
                fill_replicate(sampler, &cursor, replicates[r], <char*>&buffer[0])
                memcpy(&out[r, 0], &buffer[0], out.shape[1])
    return result[:, :sampler.n_units]


def units(Sampler sampler, int64_t start, int64_t stop):
    """Return the drawn units in the order that a callable sees, of shape (replicates, draws)."""
    result = np.empty((stop - start, sampler.n_draws), dtype=np.intp)
    cdef Py_ssize_t[:, ::1] out = result
    cdef double[::1] buffer = new_buffer(sampler)
    cdef int32_t[::1] scratch = np.empty(sampler.n_draws + SLACK, dtype=np.int32)
    cdef Cursor cursor
    cdef int64_t replicate
    cursor.replicate = -1
    check_replicate(sampler, stop - 1)
    with nogil:
        for replicate in range(start, stop):
            fill_replicate(sampler, &cursor, replicate, <char*>&buffer[0])
            sampler.list_units(replicate, &buffer[0], &scratch[0], &out[replicate - start, 0])
    return result


def first_words(const uint64_t[:, ::1] streams, Py_ssize_t n_steps):
    """Return the first 8 * n_steps raw words of each stream, for batteries of randomness tests.

    `streams` has the shape (streams, 4). Its columns are the two words of a key, the number of a
    sample, and the number of a stream.
    """
    result = np.empty((streams.shape[0], n_steps * FB_SLOTS), dtype=np.uint64)
    cdef uint64_t[:, ::1] out = result
    cdef Stream stream
    cdef Key key
    cdef Py_ssize_t i
    for i in range(streams.shape[0]):
        key = Key(low=streams[i, 0], high=streams[i, 1], sample=streams[i, 2])
        seed_stream(&stream, &key, FOR_COUNTS, streams[i, 3])
        simd.words(&stream.slots, &out[i, 0], out.shape[1])
    return result


cdef inline int check_replicate(Sampler sampler, int64_t replicate) except -1:
    """Refuse a replicate for which the sampler would read past the end of its table."""
    if replicate >= sampler.n_replicates:
        raise IndexError(f"The sampler has only {sampler.n_replicates} replicates.")
    return 0


cdef new_buffer(Sampler sampler):
    """Return zeroed memory for the counts of one replicate and the sampler's workspace."""
    cdef Py_ssize_t length = padded_length(sampler.n_units) + sampler.n_workspace
    return np.zeros(length * bytes_per_count(sampler) // sizeof(double))


# The signatures that a statistic may have if the user has compiled it. Each array comes with its
# length, and a last pointer is the user's data.
ctypedef double (*OfOneArray)(double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfOneArrayWithData)(double*, Py_ssize_t, void*) noexcept nogil
ctypedef double (*OfTwoArrays)(double*, Py_ssize_t, double*, Py_ssize_t) noexcept nogil
ctypedef double (*OfTwoArraysWithData)(
    double*, Py_ssize_t, double*, Py_ssize_t, void*
) noexcept nogil


def call_on_rows(capsule, bint with_data, double[:, ::1] x, double[:, ::1] y=None):
    """Call a user's compiled statistic on each resample without the GIL, and return its values.

    `x` and `y` have the shape (resamples, observations). The capsule holds the function. If
    `with_data`, the capsule's context is passed as the function's last argument.
    """
    cdef void* function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    cdef void* data = PyCapsule_GetContext(capsule)
    cdef bint has_y = y is not None
    cdef Py_ssize_t r, n_x = x.shape[1], n_y = y.shape[1] if has_y else 0
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    with nogil:
        for r in range(x.shape[0]):
            if has_y and with_data:
                out[r] = (<OfTwoArraysWithData>function)(&x[r, 0], n_x, &y[r, 0], n_y, data)
            elif has_y:
                out[r] = (<OfTwoArrays>function)(&x[r, 0], n_x, &y[r, 0], n_y)
            elif with_data:
                out[r] = (<OfOneArrayWithData>function)(&x[r, 0], n_x, data)
            else:
                out[r] = (<OfOneArray>function)(&x[r, 0], n_x)
    return result
