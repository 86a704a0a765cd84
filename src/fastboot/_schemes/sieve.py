"""The sieve bootstrap (Bühlmann 1997), which resamples the residuals of an autoregression."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, TooFewRows
from fastboot._schemes.block_length import covering_length
from fastboot._schemes.blocks import stretches
from fastboot._schemes.scheme import ABOUT_A_MODEL, WITHOUT_ERRORS, Conventions, Design, Scheme
from fastboot._schemes.sources import Simulated
from fastboot._typing import Array, Floats, Key

_ROWS_PER_LAG = 4
_FORGOTTEN = 1e-4  # what may be left of the start, once the series is kept


class _Autoregression(NamedTuple):
    mean: float
    polynomial: Floats  # 1, and the negatives of the coefficients
    residuals: Floats
    run_in: int

    @classmethod
    def of(cls, series: Array, order: int | None) -> "_Autoregression":
        """By Burg's method, whose fit is always stationary, and Akaike's corrected criterion."""
        x, n = series - series.mean(), len(series)
        most = min(round(10 * math.log10(n)), n // _ROWS_PER_LAG) if order is None else order
        forward = backward = x / (np.abs(x).max() or 1)
        polynomials, scores, variance = [np.ones(1)], [2 * n / (n - 2)], 1.0
        for lag in range(1, most + 1):
            forward, backward = forward[1:], backward[:-1]
            reflection = -2 * (forward @ backward) / (forward @ forward + backward @ backward or 1)
            forward, backward = forward + reflection * backward, backward + reflection * forward
            longer = np.append(polynomials[-1], 0)
            polynomials.append(longer + reflection * longer[::-1])
            variance *= max(1 - reflection**2, 1e-30)
            scores.append(n * math.log(variance) + 2 * (lag + 1) * n / (n - lag - 2))
        polynomial = polynomials[int(np.argmin(scores)) if order is None else order]
        residuals, memory = np.convolve(x, polynomial, "valid"), np.abs(np.roots(polynomial))
        residuals = (residuals - residuals.mean()) * math.sqrt(n / (n - len(polynomial)))
        run_in = math.log(_FORGOTTEN) / math.log(np.clip(memory.max(initial=0), 0.5, 1 - 1 / n))
        return cls(series.mean(), polynomial, residuals, math.ceil(run_in))


@dataclass(frozen=True, repr=False)
class Sieve(Scheme):
    """Fit an autoregression to a series, and make new series from its resampled residuals.

    It suits a statistic of lags, since it has no joins. It assumes linear dependence, so for
    returns whose volatility comes in clusters, take `Stationary`.

    Parameters
    ----------
    order : int, optional
        By default chosen by Akaike's criterion; the result's ``scheme`` then has it.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> noise = np.random.default_rng(0).normal(size=300)
    >>> series = np.convolve(noise, 0.8 ** np.arange(50), "valid")
    >>> fb.bootstrap(series, np.mean, scheme=fb.Sieve(), rng=1).scheme
    Sieve(order=1)
    """

    order: int | None = None
    in_order = True

    def __post_init__(self) -> None:
        if self.order is not None:
            object.__setattr__(self, "order", _checks.integer("order", self.order, least=0))

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        self.refuse_extreme(extreme)
        arrays, lanes = data.arrays(), data.lanes
        if lanes is None or len(arrays) > len(data.samples) or not all(map(is_real, arrays)):
            raise ValueError(
                "`Sieve` models each series of numbers by itself, so it cannot keep pairs or the "
                "rows of a frame together. Use `fb.Stationary`."
            )
        if not all(np.isfinite(each).all() for each in arrays):
            raise ValueError("`Sieve` cannot fit a series with missing or infinite values.")
        lines = (line for each in arrays for line in each.reshape(-1, each.shape[-1]))
        if any(np.unique(e, return_counts=True)[1].max() > max(10, len(e) / 10) for e in lines):
            raise ValueError(
                "`Sieve` makes continuous values, but this series repeats a few, as counts do. "
                "Use `fb.Stationary`."
            )
        if min(data.sizes) < (fewest := _ROWS_PER_LAG * max(self.order or 0, 2)):
            raise TooFewRows(f"{self!r} needs a series of at least {fewest:,} rows.")
        fits = [
            [
                _Autoregression.of(array[lane].astype(np.float64), self.order)
                for lane in np.ndindex(lanes)
            ]
            for array in arrays
        ]
        orders = {len(fit.polynomial) - 1 for each in fits for fit in each}
        scheme = replace(self, order=orders.pop()) if len(orders) == 1 else self
        # How well the dependence is known is judged as under blocks.
        length = covering_length(arrays, [], min(data.sizes), stationary=False)
        jackknifed = [stretches(n, max(2, round(n / length))) for n in data.sizes]
        source = Simulated.by_lane(partial(_simulate, fits), data, key)
        return Design(Conventions(scheme, WITHOUT_ERRORS, ABOUT_A_MODEL), [], jackknifed, source)


def _simulate(
    fits: list[list[_Autoregression]], sample: int, shape: tuple[int, int], rng: np.random.Generator
) -> list[Floats]:
    """Columns take the residuals of the same times, and so keep what they share at each."""
    from scipy.signal import lfilter

    own, (batch, n_rows) = fits[sample], shape
    count, run_in = min(len(e.residuals) for e in own), max(e.run_in for e in own)
    times = -1 - rng.integers(count, size=(batch, run_in + n_rows))
    return [e.mean + lfilter([1], e.polynomial, e.residuals[times])[:, run_in:] for e in own]
