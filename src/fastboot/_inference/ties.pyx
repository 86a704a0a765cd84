"""The one place that decides whether a replicate is below an estimate, above it, or tied with it.

Rounding error scales with the data, not with the statistic: a difference of means near 0 carries
the error of values near 1e9. The ratio of the replicates' standard deviation to the data's converts
the data's error into the statistic's, in any units. "Ties" in docs/architecture.md has the formula.
An ulp is the distance between adjacent floats.
"""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, floor, fmax, fmin, fmod, frexp, isfinite, ldexp, sqrt
from libc.stdint cimport int64_t

from fastboot._kernel.arrays cimport contiguous, doubles, last_length
from fastboot._kernel.simd cimport fb_moments, simd

cdef enum:
    PILOT_SIZE = 63  # medians are taken of at most this many values, which is enough for a scale

cdef double MAD_TO_SD = 1.4826  # for a normal distribution

# Differences within this many ulps of the data's magnitude may be nothing but rounding noise.
cdef double NOISE_ULPS = 8
# If that came to more than this, it could be the real step between two values of a proportion.
cdef double MAX_NOISE = 1e-5
# A column whose own variation is rounding error must not make everything a tie. So the error that
# it passes on is at most this proportion of the replicates' standard deviation.
cdef double MAX_PROPORTION_OF_SD = 1e-3

# Squares and ratios magnify rounding error, so this proportion of the estimate's distance from the
# centre of the replicates is a tie too.
cdef double MAGNIFIED_ERROR = 1e-10
# But a huge outlier sets that distance, and dwarfs the real steps between the other values. Data
# has one if its root mean square deviation is this many times its median absolute deviation.
cdef double OUTLIER_RATIO = 1e4
# The allowance is then this many ulps of the distance, up to this proportion of the data's size.
cdef double OUTLIER_ULPS = 64, OUTLIER_MAX_PROPORTION = 1e-6

# An atom is a value that many replicates share, but for rounding. They must lie within this
# proportion of their magnitude, or of the data's up to a cap.
cdef double ATOM_RELATIVE_WIDTH = 1e-12, ATOM_MAX_DATA_MAGNITUDE = 1e3
# The other replicates must be this many times farther off, and be more than one in this many.
cdef double ATOM_SEPARATION = 1e6
cdef Py_ssize_t ATOM_OTHERS_ONE_IN = 50


# What the tolerance needs to know about the data x in one lane.
cdef struct DataScale:
    double median_magnitude  # the median of |x|
    double mean_magnitude  # the mean of |x|, which is above 0 for sparse data too
    double mean_over_se  # sqrt(n) * mean |x| / standard deviation
    double median_over_se  # sqrt(n) * median |x| / MAD, which an outlier cannot shrink
    bint has_outlier
    bint is_float32  # the values were rounded to single precision


def all_near(values, references, double relative_tolerance):
    """Whether every value is within a relative tolerance of its reference.

    It is false if the shapes differ, or if any reference is not finite.
    """
    cdef cnp.ndarray actual = contiguous(values), expected = contiguous(references)
    if not cnp.PyArray_SAMESHAPE(actual, expected):
        return False
    cdef double reference, allowed
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>actual.size):
        reference = doubles(expected)[i]
        allowed = relative_tolerance * fabs(reference)
        if not fabs(doubles(actual)[i] - reference) <= allowed < INFINITY:
            return False
    return True


def tally(replicates, estimate, tolerance):
    """Count the replicates that are below the estimate, above it, and NaN. The rest are ties.

    `replicates` has shape (*lanes, replicates), and the result (3, *lanes).
    """
    cdef const double[:] estimates = estimate.reshape(-1), tolerances = tolerance.reshape(-1)
    cdef Py_ssize_t n_lanes = estimates.shape[0], lane
    cdef Py_ssize_t n_replicates = replicates.shape[estimate.ndim]
    by_lane = replicates.reshape(n_lanes, n_replicates)
    if by_lane.strides[1] != sizeof(double):
        by_lane = by_lane.copy()
    cdef const double[:, :] values = by_lane
    result = np.empty((3, n_lanes), dtype=np.intp)
    cdef Py_ssize_t[:, ::1] out = result
    cdef int64_t counts[3]
    with nogil:
        for lane in range(n_lanes):
            simd.count_outside(
                &values[lane, 0], n_replicates, estimates[lane] - tolerances[lane],
                estimates[lane] + tolerances[lane], counts,
            )
            out[0, lane], out[1, lane], out[2, lane] = counts[0], counts[1], counts[2]
    return result.reshape(3, *estimate.shape)


def tolerance(estimate, replicates, data):
    """Return the largest difference from each entry of `estimate` that counts as a tie.

    `data` lists arrays of numbers, with rows last. If an array's other axes are the last ones of
    `estimate`, each lane is judged by its own data, and otherwise by all of the array.
    """
    # This starts as a copy of the estimate, and each entry is replaced by its tolerance.
    cdef cnp.ndarray result = np.array(estimate, np.float64, order="C")
    cdef cnp.ndarray values = contiguous(replicates), columns
    cdef Py_ssize_t n_lanes = result.size, n_replicates = last_length(values)
    cdef Py_ssize_t lane, column, n_rows, n_columns, lane_step
    cdef bytearray memory = bytearray(n_lanes * sizeof(DataScale))  # all zeros
    cdef DataScale* scales = <DataScale*><char*>memory
    cdef DataScale scale
    distinct_arrays = {id(array): array for array in data}
    for array in distinct_arrays.values():
        columns = contiguous(array)
        n_rows = last_length(columns)
        n_columns = columns.size // n_rows
        data_lanes = array.shape[:columns.ndim - 1]
        last_axes = estimate.shape[max(0, result.ndim - len(data_lanes)):]
        # A column bears on every `lane_step`-th lane of the estimate.
        lane_step = n_columns if last_axes == data_lanes else 1
        with nogil:
            for column in range(n_columns):
                scale = measure_scale(doubles(columns) + column * n_rows, n_rows)
                lane = column % lane_step
                while lane < n_lanes:
                    take_maxima(&scales[lane], scale)
                    lane += lane_step
    with nogil:
        for lane in range(n_lanes):
            doubles(result)[lane] = lane_tolerance(
                doubles(result)[lane], doubles(values) + lane * n_replicates, n_replicates,
                scales[lane],
            )
    return result


cdef inline void take_maxima(DataScale* scale, DataScale other) noexcept nogil:
    """Raise each field of `scale` to that of `other`, so that it covers both columns."""
    scale.median_magnitude = fmax(scale.median_magnitude, other.median_magnitude)
    scale.mean_magnitude = fmax(scale.mean_magnitude, other.mean_magnitude)
    scale.mean_over_se = fmax(scale.mean_over_se, other.mean_over_se)
    scale.median_over_se = fmax(scale.median_over_se, other.median_over_se)
    scale.has_outlier |= other.has_outlier
    scale.is_float32 |= other.is_float32


cdef double lane_tolerance(
    double estimate, const double* replicates, Py_ssize_t n_replicates, DataScale data
) noexcept nogil:
    """Return the tolerance for one lane, by adding up the sources of rounding error."""
    cdef double magnitude = fabs(estimate) if isfinite(estimate) else 0
    cdef double noise = noise_level(magnitude, data)
    cdef double pilot[PILOT_SIZE]
    cdef Py_ssize_t n_pilot = fill_pilot(replicates, n_replicates, pilot)
    cdef double centre = lower_median(pilot, n_pilot)
    cdef double mad = median_distance(replicates, n_replicates, centre, noise)
    if mad == 0:  # the replicates differ by nothing but noise, so they all tie
        return 2 * noise

    cdef double atom_width = 0
    cdef double max_atom_width = ATOM_RELATIVE_WIDTH * fmax(
        fabs(centre), fmin(data.mean_magnitude, ATOM_MAX_DATA_MAGNITUDE)
    )
    if mad <= max_atom_width and not data.has_outlier:
        atom_width = width_of_atom(replicates, n_replicates, centre, max_atom_width)

    # The data's rounding error, and its typical magnitude, in the units of the statistic.
    cdef double sd = mad * MAD_TO_SD
    cdef double error = fmin(2 * DBL_EPSILON * data.mean_over_se, MAX_PROPORTION_OF_SD) * sd
    cdef double data_magnitude = fmin(sd * data.median_over_se, data.median_magnitude)
    if data.is_float32:
        error += fmin(FLT_EPSILON * data_magnitude, MAX_PROPORTION_OF_SD * sd)

    cdef double distance = fmax(sd, fabs(estimate - centre)) if isfinite(estimate) else 0
    if data.has_outlier:  # this is still far below the steps between the other values
        error += fmin(
            OUTLIER_ULPS * DBL_EPSILON * distance, OUTLIER_MAX_PROPORTION * data.median_magnitude
        )
    else:
        error += MAGNIFIED_ERROR * distance
    return atom_width + error + 2 * DBL_EPSILON * (magnitude + data_magnitude)


cdef inline double noise_level(double estimate_magnitude, DataScale data) noexcept nogil:
    """Return a few ulps of the data or of the estimate: what cancellation may leave behind."""
    cdef double data_magnitude = data.median_magnitude
    if data_magnitude == 0:
        data_magnitude = data.mean_magnitude
    cdef double noise = NOISE_ULPS * DBL_EPSILON * fmax(data_magnitude, estimate_magnitude)
    if noise > MAX_NOISE:
        return NOISE_ULPS * DBL_EPSILON * estimate_magnitude
    return noise


cdef double width_of_atom(
    const double* replicates, Py_ssize_t n_replicates, double centre, double max_width
) noexcept nogil:
    """Return a tolerance that makes the replicates of an atom at `centre` tie; 0 if there is none.

    If most replicates are one value but for rounding, their MAD says nothing of the statistic's
    real steps. A wide gap between them and the others shows that this is so.
    """
    cdef double farthest_inside = 0, nearest_outside = INFINITY, distance
    cdef Py_ssize_t n_outside = 0, i
    for i in range(n_replicates):
        distance = fabs(replicates[i] - centre)
        if distance <= max_width:
            farthest_inside = max(farthest_inside, distance)
        elif distance < INFINITY:
            nearest_outside = min(nearest_outside, distance)
            n_outside += 1
    cdef bint has_enough_others = ATOM_OTHERS_ONE_IN * n_outside > n_replicates
    if has_enough_others and nearest_outside > ATOM_SEPARATION * farthest_inside:
        return fmin(max_width, nearest_outside / ATOM_SEPARATION)
    return 0


cdef DataScale measure_scale(const double* values, Py_ssize_t n_rows) noexcept nogil:
    """Describe the finite values of one column. For a constant, only the median is measured."""
    cdef double pilot[PILOT_SIZE]
    cdef Py_ssize_t n_pilot = fill_pilot(values, n_rows, pilot), i
    cdef double centre = lower_median(pilot, n_pilot)
    cdef double mad = median_distance(values, n_rows, centre, 0)
    for i in range(n_pilot):
        pilot[i] = fabs(pilot[i])
    cdef DataScale scale = DataScale(
        median_magnitude=lower_median(pilot, n_pilot),
        mean_magnitude=0,
        mean_over_se=0,
        median_over_se=0,
        has_outlier=False,
        is_float32=was_rounded_to_float32(pilot, n_pilot),
    )
    cdef fb_moments sums
    cdef double centred_squares
    if mad > 0:
        # `magnitude` is the sum of |x|, and `total` and `squares` are of (x - centre) / mad.
        sums = simd.moments(values, NULL, n_rows, centre, 1 / mad, 0)
        centred_squares = sums.squares - sums.total * sums.total / sums.count
        scale.mean_magnitude = sums.magnitude / sums.count
        scale.mean_over_se = sums.magnitude / mad / sqrt(centred_squares)
        scale.median_over_se = sqrt(sums.count) * scale.median_magnitude / mad
        scale.has_outlier = not sums.squares < sums.count * OUTLIER_RATIO * OUTLIER_RATIO
    return scale


cdef bint was_rounded_to_float32(const double* values, Py_ssize_t n) noexcept nogil:
    """Whether all values fit float32, and some fraction needs more than 20 of its 24 bits.

    Whole numbers and short fractions, such as 0.25, fit it without having been rounded.
    """
    cdef bint has_long_fraction = False
    cdef double mantissa
    cdef int exponent
    cdef Py_ssize_t i
    for i in range(n):
        if values[i] != <float>values[i]:
            return False
        if values[i] != floor(values[i]):
            mantissa = frexp(values[i], &exponent)
            has_long_fraction |= fmod(ldexp(mantissa, 20), 1) != 0
    return has_long_fraction


cdef Py_ssize_t fill_pilot(const double* values, Py_ssize_t length, double* pilot) noexcept nogil:
    """Copy up to PILOT_SIZE finite values from along the whole array, and return how many."""
    cdef Py_ssize_t step = length // PILOT_SIZE + 1, i = 0, n_pilot = 0
    while i < length and n_pilot < PILOT_SIZE:
        if isfinite(values[i]):
            pilot[n_pilot] = values[i]
            n_pilot += 1
            i += step
        else:
            i += 1
    return n_pilot


cdef double median_distance(
    const double* values, Py_ssize_t length, double centre, double noise
) noexcept nogil:
    """Estimate the median distance from `centre`, among those that are finite and not 0 or noise.

    It is 0 if there are none. What is left when large values cancel is exactly a few of their ulps,
    so a distance within `noise` is still real if it has finer digits than that.
    """
    cdef double pilot[PILOT_SIZE]
    cdef Py_ssize_t step = length // PILOT_SIZE + 1, i = 0, n_pilot = 0
    cdef double distance
    cdef int exponent
    frexp(noise, &exponent)
    cdef double grain = ldexp(1, exponent - 8)  # noise is a whole multiple of this power of two
    while i < length and n_pilot < PILOT_SIZE:
        distance = fabs(values[i] - centre)
        if noise < distance < INFINITY or (0 < distance <= noise and fmod(distance, grain) > 0):
            pilot[n_pilot] = distance
            n_pilot += 1
            i += step
        else:
            i += 1
    return lower_median(pilot, n_pilot)


cdef double lower_median(const double* values, Py_ssize_t n) noexcept nogil:
    """Return the lower median of up to PILOT_SIZE values, or 0 if there are none.

    This is quickselect with few branches: each value is written to both sides of the partition, and
    only the side on which it belongs moves on.
    """
    # Two pairs of buffers take turns, since each round reads what the one before it wrote.
    cdef double below[2][PILOT_SIZE]
    cdef double above[2][PILOT_SIZE]
    cdef Py_ssize_t rank = (n - 1) // 2, turn = 0, i, n_below, n_above
    cdef double pivot = 0, value
    while n > 0:
        pivot = values[rank]
        n_below = n_above = 0
        for i in range(n):
            value = values[i]
            below[turn][n_below] = above[turn][n_above] = value
            n_below += value < pivot
            n_above += value > pivot
        if rank < n_below:
            values, n = below[turn], n_below
        elif rank >= n - n_above:
            rank -= n - n_above
            values, n = above[turn], n_above
        else:  # the value of that rank equals the pivot
            break
        turn = 1 - turn
    return pivot
