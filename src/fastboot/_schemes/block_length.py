"""A block length for coverage, from that of Politis and White (2004; corrected in 2009).

Theirs makes a variance's mean squared error least. An interval suffers more from that variance's
bias than from its noise, which the degrees of freedom allow for, so it needs longer blocks.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastboot._typing import Array, Floats

_FOR_COVERAGE = 3
_FEWEST_BLOCKS = 4
_MOST_OUTPUTS = 64


def covering_length(
    arrays: Sequence[Array], influences: Sequence[tuple[Floats, int]], n_rows: int, stationary: bool
) -> int:
    """The longest that the series, their squares or the statistic's influence values ask for.

    Each influence value stands for some rows. A column that only counts off the rows is no series.
    """
    series = [x for array in arrays for x in _finite_lanes(array) if not _is_ramp(x)]
    if arrays and not series:
        raise ValueError(
            "The dependence is estimated from the values of a series, but `data` has none, "
            "or only row numbers. For blocks, pass `length`."
        )
    squares = (((x - x.mean()) / (np.ptp(x) or 1)) ** 2 for x in series)
    lengths = [_length(x, stationary) for x in (*series, *squares)]
    for values, width in influences:
        lanes = values.reshape(-1, values.shape[-1])
        for x in _finite_lanes(lanes[:: -(-len(lanes) // _MOST_OUTPUTS)]):
            if np.ptp(x) > 1e-12 * np.abs(x).max():
                lengths.append(width * _length(x, stationary))
    return max(1, min(round(_FOR_COVERAGE * max([1, *lengths])), n_rows // _FEWEST_BLOCKS))


def _finite_lanes(array: Array) -> list[Floats]:
    lanes = (lane[np.isfinite(lane)] for lane in array.reshape(-1, array.shape[-1]))
    return [lane.astype(np.float64) for lane in lanes if len(lane) > 2]


def _is_ramp(x: Floats) -> bool:
    return bool(x[1] != x[0] and np.allclose(np.diff(x), x[1] - x[0], rtol=1e-6, atol=0))


def _length(x: Floats, stationary: bool) -> float:
    n = len(x)
    if x.min() == x.max():
        return 1.0
    x = (x - x.mean()) / np.ptp(x)
    run = max(5, math.ceil(math.sqrt(math.log10(n))))
    most_lags = min(math.ceil(math.sqrt(n)) + run, n - 1)
    padded = 1 << (n + most_lags).bit_length()
    sums = np.fft.irfft(np.abs(np.fft.rfft(x, padded)) ** 2)[: most_lags + 1]
    correlations = sums[1:] / sums[0]

    # The window reaches twice as far as the first run of correlations that could be chance.
    small = np.abs(correlations) < 2 * math.sqrt(math.log10(n) / n)
    runs = np.flatnonzero(np.convolve(small, np.ones(run), "valid") == run)
    window = min(2 * (int(runs[0]) + 1), most_lags) if len(runs) else most_lags
    lags = np.arange(1, window + 1)
    weighted = np.minimum(1, 2 * (1 - lags / window)) * correlations[:window]
    with np.errstate(all="ignore"):
        ratio = 2 * (lags * weighted).sum() / (1 + 2 * weighted.sum())
    length = (n * ratio**2 * (1 if stationary else 1.5)) ** (1 / 3)
    return float(np.fmin(length, math.ceil(min(3 * math.sqrt(n), n / 3))))
