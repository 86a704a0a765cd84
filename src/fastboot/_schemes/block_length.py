"""Choose a block length that gives good coverage.

The rule of Politis and White (2004), as corrected by Patton, Politis and White (2009), minimises
the mean squared error of a variance. An interval suffers more from that variance's bias than from
its noise, which the degrees of freedom allow for, so it needs longer blocks.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastboot._typing import Array, Floats

_FACTOR_FOR_COVERAGE = 3  # multiplies Politis and White's length
_FEWEST_BLOCKS = 4  # that must fit in the series
_MOST_OUTPUTS = 64  # of the statistic, whose jackknife values are examined
_ROUNDING_ERROR = 1e-12  # jackknife values with a smaller relative range count as constant


def block_length_for_coverage(
    arrays: Sequence[Array], jackknives: Sequence[tuple[Floats, int]], n_rows: int, stationary: bool
) -> int:
    """The longest block that the series, their squares or the statistic's influence values need.

    `arrays` hold the series, with their rows last. Each of the `jackknives` is a sample's jackknife
    values (..., values), and the number of consecutive rows that each value leaves out.
    `stationary` asks for the mean length of the stationary bootstrap, and not a fixed length.
    """
    series = [x for array in arrays for x in _finite_lanes(array) if not _is_row_counter(x)]
    if arrays and not series:
        raise ValueError(
            "The dependence is estimated from the values of a series, but `data` has none, "
            "or only row numbers. For blocks, pass `length`."
        )
    lengths = [_length(x, stationary) for x in series]
    for x in series:
        squares = ((x - x.mean()) / (np.ptp(x) or 1)) ** 2
        lengths.append(_length(squares, stationary))
    for values, rows_per_value in jackknives:
        outputs = values.reshape(-1, values.shape[-1])
        stride = math.ceil(len(outputs) / _MOST_OUTPUTS)
        for x in _finite_lanes(outputs[::stride]):
            if np.ptp(x) > _ROUNDING_ERROR * np.abs(x).max():
                lengths.append(rows_per_value * _length(x, stationary))
    length = round(_FACTOR_FOR_COVERAGE * max([1, *lengths]))
    return max(1, min(length, n_rows // _FEWEST_BLOCKS))


def _finite_lanes(array: Array) -> list[Floats]:
    """The finite values of each lane of an array (..., rows), if it has at least three."""
    lanes = (lane[np.isfinite(lane)] for lane in array.reshape(-1, array.shape[-1]))
    return [lane.astype(np.float64) for lane in lanes if len(lane) > 2]


def _is_row_counter(x: Floats) -> bool:
    """Whether the values rise or fall in equal steps, as row numbers do. That is no time series."""
    return bool(x[1] != x[0] and np.allclose(np.diff(x), x[1] - x[0], rtol=1e-6, atol=0))


def _length(x: Floats, stationary: bool) -> float:
    """Politis and White's optimal length for one series, for stationary or circular blocks."""
    n = len(x)
    if x.min() == x.max():
        return 1.0
    run_length = max(5, math.ceil(math.sqrt(math.log10(n))))  # their K_N
    most_lags = min(math.ceil(math.sqrt(n)) + run_length, n - 1)
    correlations = _autocorrelations(x, most_lags)

    # The lag window reaches twice as far as the first run of insignificant autocorrelations.
    is_small = np.abs(correlations) < 2 * math.sqrt(math.log10(n) / n)
    run_starts = np.flatnonzero(np.convolve(is_small, np.ones(run_length), "valid") == run_length)
    window = min(2 * (int(run_starts[0]) + 1), most_lags) if len(run_starts) else most_lags
    lags = np.arange(1, window + 1)
    flat_top_kernel = np.minimum(1, 2 * (1 - lags / window))
    weighted = flat_top_kernel * correlations[:window]
    with np.errstate(all="ignore"):
        ratio = 2 * (lags * weighted).sum() / (1 + 2 * weighted.sum())  # their G / g(0)
    length = (n * ratio**2 * (1 if stationary else 1.5)) ** (1 / 3)
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    return float(np.fmin(length, longest))


def _autocorrelations(x: Floats, most_lags: int) -> Floats:
    """The autocorrelations of a series that is not constant, at lags 1 to `most_lags`."""
    x = (x - x.mean()) / np.ptp(x)
    padded_length = 1 << (len(x) + most_lags).bit_length()  # so that no lag wraps around
    lagged_products = np.fft.irfft(np.abs(np.fft.rfft(x, padded_length)) ** 2)[: most_lags + 1]
    return lagged_products[1:] / lagged_products[0]
