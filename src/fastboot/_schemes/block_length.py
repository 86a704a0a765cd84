"""Politis and White's (2004) block length, as corrected by Patton, Politis and White (2009)."""

import math
from collections.abc import Sequence

import numpy as np

from fastboot._typing import Array, Floats


def estimated_length(arrays: Sequence[Array], stationary: bool) -> float:
    """The longest over the series. One that only counts off the rows is not a series."""
    lanes = (lane for array in arrays for lane in array.reshape(-1, array.shape[-1]))
    finite = (lane[np.isfinite(lane)].astype(np.float64) for lane in lanes)
    lengths = [_length(x, stationary) for x in finite if len(x) > 2 and not _is_ramp(x)]
    if not lengths:
        raise ValueError(
            "The block length is estimated from the values of a series, but `data` has none, "
            "or only row numbers; pass `length`."
        )
    return max(1.0, *lengths)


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
