"""The one place that decides whether a replicate is below an estimate, above it, or neither.

Rounding error scales with the data, not with the statistic: a difference of means near 0 carries
the error of values near 1e9. The replicates' spread over the data's converts the one into the
other, in any units.
"""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, floor, fmax, fmin, fmod, frexp, isfinite, ldexp, sqrt
from libc.stdint cimport int64_t

from fastboot._kernel.arrays cimport contiguous, doubles, last_length
from fastboot._kernel.simd cimport fb_moments, simd

cdef enum:
    PILOT = 63  # values enough to judge a scale

cdef double MAD_TO_SD = 1.4826
cdef double NOISE_ULPS = 8
# If any larger, a few ulps of the data could be the real steps of a share.
cdef double LARGEST_NOISE = 1e-5
# A column whose own variation is rounding error must not make everything a tie.
cdef double WIDEST_SHARE_OF_SPREAD = 1e-3
# Squares and ratios magnify rounding error, so this share of the estimate's distance from the
# null is a tie too; unless an outlier this far out sets that distance and dwarfs the real steps.
cdef double MAGNIFIED = 1e-10
cdef double OUTLIER = 1e4
# Replicates within this share of their centre, and this many times nearer than any others, are one.
cdef double BLUR = 1e-12, GAP = 1e6


cdef struct Scale:
    double size  # the median magnitude
    double mean_size  # which sparse data has too
    double by_moments  # sqrt(n) * mean magnitude / standard deviation
    double by_medians  # the same with medians, which an outlier does not hide
    bint has_outlier
    bint single  # its values were rounded to float32


def all_near(values, references, double share):
    """Whether each is within this share of its reference, which is finite and of the same shape."""
    cdef cnp.ndarray own = contiguous(values), other = contiguous(references)
    cdef bint is_near = cnp.PyArray_SAMESHAPE(own, other)
    cdef double reference
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>own.size if is_near else 0):
        reference = doubles(other)[i]
        is_near &= fabs(doubles(own)[i] - reference) <= share * fabs(reference) < INFINITY
    return is_near


def tally(replicates, estimate, tolerance):
    """How many replicates are below the estimate, above it, and undefined; the rest are ties."""
    cdef const double[:] estimates = estimate.reshape(-1), tolerances = tolerance.reshape(-1)
    cdef Py_ssize_t n_lanes = estimates.shape[0], n = replicates.shape[estimate.ndim], lane
    lines = replicates.reshape(n_lanes, n)
    cdef const double[:, :] draws = lines if lines.strides[1] == 8 else lines.copy()
    result = np.empty((3, n_lanes), dtype=np.intp)
    cdef Py_ssize_t[:, ::1] out = result
    cdef int64_t counts[3]
    with nogil:
        for lane in range(n_lanes):
            simd.count_outside(
                &draws[lane, 0], n, estimates[lane] - tolerances[lane],
                estimates[lane] + tolerances[lane], counts,
            )
            out[0, lane], out[1, lane], out[2, lane] = counts[0], counts[1], counts[2]
    return result.reshape(3, *estimate.shape)


def tolerance(estimate, replicates, data):
    """The largest difference from `estimate` that is a tie.

    `data` lists arrays of numbers, with rows last. If an array's other axes are the last ones
    of `estimate`, each lane is judged by its own data.
    """
    cdef cnp.ndarray result = np.array(estimate, np.float64, order="C"), values
    cdef cnp.ndarray draws = contiguous(replicates)
    cdef Py_ssize_t n_lanes = result.size, lane, i, n, n_lines, n_own
    cdef bytearray memory = bytearray(n_lanes * sizeof(Scale))
    cdef Scale* scales = <Scale*><char*>memory
    cdef Scale scale
    for array in {id(each): each for each in data}.values():
        values, shape = contiguous(array), array.shape
        n, lanes = last_length(values), shape[:values.ndim - 1]
        n_lines = values.size // n
        n_own = n_lines if estimate.shape[max(0, result.ndim - len(lanes)):] == lanes else 1
        with nogil:
            for i in range(n_lines):
                scale = scale_of(doubles(values) + i * n, n)
                lane = i % n_own
                while lane < n_lanes:
                    widen(&scales[lane], scale)
                    lane += n_own
    n = last_length(draws)
    with nogil:
        for lane in range(n_lanes):
            doubles(result)[lane] = lane_tolerance(
                doubles(result)[lane], doubles(draws) + lane * n, n, scales[lane]
            )
    return result


cdef inline void widen(Scale* scale, Scale other) noexcept nogil:
    scale.size = fmax(scale.size, other.size)
    scale.mean_size = fmax(scale.mean_size, other.mean_size)
    scale.by_moments = fmax(scale.by_moments, other.by_moments)
    scale.by_medians = fmax(scale.by_medians, other.by_medians)
    scale.has_outlier |= other.has_outlier
    scale.single |= other.single


cdef double lane_tolerance(
    double estimate, const double* draws, Py_ssize_t count, Scale data
) noexcept nogil:
    cdef double size = fabs(estimate) if isfinite(estimate) else 0
    cdef double noise = NOISE_ULPS * DBL_EPSILON * fmax(data.size or data.mean_size, size)
    if noise > LARGEST_NOISE:
        noise = NOISE_ULPS * DBL_EPSILON * size
    cdef double pilot[PILOT]
    cdef Py_ssize_t n = gather(draws, count, pilot)
    cdef double centre = median(pilot, n)
    cdef double spread = typical_distance(draws, count, centre, noise)
    if spread == 0:
        return 2 * noise
    cdef double blur = BLUR * fmax(fabs(centre), fmin(data.mean_size, 1e3))
    cdef bint may_be_blurred = spread <= blur and not data.has_outlier
    blur = width_of_atom(draws, count, centre, blur) if may_be_blurred else 0
    spread *= MAD_TO_SD
    cdef double carried = fmin(2 * DBL_EPSILON * data.by_moments, WIDEST_SHARE_OF_SPREAD) * spread
    cdef double level = fmin(spread * data.by_medians, data.size)
    if data.single:
        carried += fmin(FLT_EPSILON * level, WIDEST_SHARE_OF_SPREAD * spread)
    cdef double reach = fmax(spread, fabs(estimate - centre)) if isfinite(estimate) else 0
    if data.has_outlier:  # still far below the steps of the other values
        carried += fmin(64 * DBL_EPSILON * reach, 1e-6 * data.size)
    else:
        carried += MAGNIFIED * reach
    return blur + carried + 2 * DBL_EPSILON * (size + level)


cdef double width_of_atom(
    const double* draws, Py_ssize_t count, double centre, double blur
) noexcept nogil:
    """If most replicates are one value but for rounding, their spread says nothing of its steps.

    A wide gap before the others shows that. Without one, the width is 0.
    """
    cdef double widest = 0, step = INFINITY, distance
    cdef Py_ssize_t n_others = 0, i
    for i in range(count):
        distance = fabs(draws[i] - centre)
        if distance <= blur:
            widest = max(widest, distance)
        elif distance < INFINITY:
            step, n_others = min(step, distance), n_others + 1
    return fmin(blur, step / GAP) if 50 * n_others > count and step > GAP * widest else 0


cdef Scale scale_of(const double* values, Py_ssize_t length) noexcept nogil:
    cdef double pilot[PILOT]
    cdef Py_ssize_t n = gather(values, length, pilot), i
    cdef double centre = median(pilot, n), distance = typical_distance(values, length, centre, 0)
    cdef fb_moments sums
    cdef Scale scale
    for i in range(n):
        pilot[i] = fabs(pilot[i])
    scale = Scale(median(pilot, n), 0, 0, 0, False, rounded_to_single(pilot, n))
    if distance > 0:
        sums = simd.moments(values, NULL, length, centre, 1 / distance, 0)
        scale.mean_size = sums.magnitude / sums.count
        scale.by_moments = (
            sums.magnitude / distance / sqrt(sums.squares - sums.total * sums.total / sums.count)
        )
        scale.by_medians = sqrt(sums.count) * scale.size / distance
        scale.has_outlier = not sums.squares < sums.count * OUTLIER * OUTLIER
    return scale


cdef bint rounded_to_single(const double* values, Py_ssize_t n) noexcept nogil:
    """Whether all fit float32, and some fraction needs nearly all of its 24 bits."""
    cdef bint full = False
    cdef int exponent
    cdef Py_ssize_t i
    for i in range(n):
        if values[i] != <float>values[i]:
            return False
        if values[i] != floor(values[i]):
            full |= fmod(ldexp(frexp(values[i], &exponent), 20), 1) != 0
    return full


cdef Py_ssize_t gather(const double* values, Py_ssize_t length, double* pilot) noexcept nogil:
    """Copy finite values from along the whole array, and return how many."""
    cdef Py_ssize_t step = length // PILOT + 1, i = 0, n = 0
    while i < length and n < PILOT:
        if isfinite(values[i]):
            pilot[n] = values[i]
            n += 1
            i += step
        else:
            i += 1
    return n


cdef double typical_distance(
    const double* values, Py_ssize_t length, double centre, double noise
) noexcept nogil:
    """A median of the distances from `centre` that are not noise; 0 if there are none.

    What is left when large values cancel is a few of their ulps, exactly. A small number that
    has all its digits is real.
    """
    cdef double pilot[PILOT]
    cdef Py_ssize_t step = length // PILOT + 1, i = 0, n = 0
    cdef double distance
    cdef int exponent
    frexp(noise, &exponent)
    cdef double grain = ldexp(1, exponent - 8)
    while i < length and n < PILOT:
        distance = fabs(values[i] - centre)
        if noise < distance < INFINITY or (0 < distance <= noise and fmod(distance, grain) > 0):
            pilot[n] = distance
            n += 1
            i += step - 1
        i += 1
    return median(pilot, n)


cdef double median(const double* values, Py_ssize_t n) noexcept nogil:
    """The lower median of up to PILOT values, by a selection with few branches; 0 of none."""
    cdef double sides[2][2][PILOT]
    cdef Py_ssize_t rank = (n - 1) // 2, turn = 0, i, n_below, n_above
    cdef double pivot = 0, value
    while n:
        pivot, n_below, n_above = values[rank], 0, 0
        for i in range(n):
            value = values[i]
            sides[turn][0][n_below] = sides[turn][1][n_above] = value
            n_below += value < pivot
            n_above += value > pivot
        if rank < n_below:
            values, n = sides[turn][0], n_below
        elif rank >= n - n_above:
            values, n, rank = sides[turn][1], n_above, rank - (n - n_above)
        else:
            break
        turn = 1 - turn
    return pivot
