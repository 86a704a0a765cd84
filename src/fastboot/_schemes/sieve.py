"""The sieve bootstrap (Bühlmann 1997), which resamples the residuals of an autoregression."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastboot import _checks, _core
from fastboot._data.samples import Data, TooFewRows
from fastboot._schemes.block_length import block_length_for_coverage
from fastboot._schemes.blocks import disjoint_blocks
from fastboot._schemes.scheme import (
    METHODS_WITHOUT_SE,
    RECENTRED_UNDER_A_MODEL,
    Conventions,
    Design,
    Scheme,
)
from fastboot._schemes.sources import Simulated, has_one_number_per_row
from fastboot._typing import Array, Floats, Key

_ROWS_PER_LAG = 4  # a series needs at least this many rows for each lag of its autoregression
_LEFT_AFTER_BURN_IN = 1e-4  # the proportion of the starting values' effect that may remain
_LEAST_VARIANCE_RATIO = 1e-30  # keeps the log of the variance finite, if a fit is exact


class _Autoregression(NamedTuple):
    """An autoregression that was fitted to one series."""

    mean: float
    polynomial: Floats  # the lag polynomial: 1, and then the negatives of the coefficients
    residuals: Floats  # centred, and inflated for the parameters that were fitted
    burn_in: int  # the number of simulated values to discard

    @property
    def order(self) -> int:
        return len(self.polynomial) - 1

    @classmethod
    def fit(cls, series: Floats, order: int | None) -> "_Autoregression":
        """Fit by Burg's method. If `order` is None, take the one with the least corrected AIC."""
        x, n = series - series.mean(), len(series)
        if order is None:
            highest_order = min(round(10 * math.log10(n)), n // _ROWS_PER_LAG)
            polynomials, criteria = _burg(x, highest_order)
            polynomial = polynomials[int(np.argmin(criteria))]
        else:
            polynomials, _ = _burg(x, order)
            polynomial = polynomials[order]
        residuals = np.convolve(x, polynomial, "valid")
        residuals = (residuals - residuals.mean()) * math.sqrt(n / (n - len(polynomial)))
        # At each step, the effect of the starting values shrinks by the largest root's modulus.
        decay = np.clip(np.abs(np.roots(polynomial)).max(initial=0), 0.5, 1 - 1 / n)
        burn_in = math.ceil(math.log(_LEFT_AFTER_BURN_IN) / math.log(decay))
        return cls(series.mean(), polynomial, residuals, burn_in)


def _burg(x: Floats, highest_order: int) -> tuple[list[Floats], list[float]]:
    """Fit autoregressions of order 0 to `highest_order` to a centred series, by Burg's method.

    Such a fit is always stationary. Returns the lag polynomial of each order, and its corrected AIC
    (Hurvich and Tsai 1989), up to a constant.
    """
    n = len(x)
    forward = backward = x / (np.abs(x).max() or 1)  # the errors of prediction in each direction
    variance = 1.0  # of those errors, relative to the series'
    polynomials, criteria = [np.ones(1)], [2 * n / (n - 2)]
    for order in range(1, highest_order + 1):
        forward, backward = forward[1:], backward[:-1]
        sum_of_squares = forward @ forward + backward @ backward
        reflection = -2 * (forward @ backward) / (sum_of_squares or 1)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        padded = np.append(polynomials[-1], 0)
        polynomials.append(padded + reflection * padded[::-1])
        variance *= max(1 - reflection**2, _LEAST_VARIANCE_RATIO)
        criteria.append(n * math.log(variance) + 2 * (order + 1) * n / (n - order - 2))
    return polynomials, criteria


@dataclass(frozen=True, repr=False)
class Sieve(Scheme):
    """Fit an autoregression to a series, and make new series from its resampled residuals.

    This is the method of Bühlmann (1997). It suits a statistic of lags, since the new series has no
    joins between blocks. It assumes linear dependence, so for returns whose volatility comes in
    clusters, take `Stationary`.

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
    is_time_series = makes_new_values = True

    def __post_init__(self) -> None:
        if self.order is not None:
            object.__setattr__(self, "order", _checks.integer("order", self.order, least=0))

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        self.refuse_extreme(extreme)
        self._check_series(data)
        arrays, lanes = data.arrays(), data.lanes or ()
        fits = []  # for each sample and lane
        for array in arrays:
            series = (array[lane].astype(np.float64) for lane in np.ndindex(lanes))
            fits.append([_Autoregression.fit(x, self.order) for x in series])
        orders = {fit.order for lane_fits in fits for fit in lane_fits}
        scheme = replace(self, order=orders.pop()) if len(orders) == 1 else self
        # The degrees of freedom come from a jackknife of blocks, as under a block scheme.
        length = block_length_for_coverage(arrays, [], min(data.sizes), stationary=False)
        return Design(
            Conventions(scheme, METHODS_WITHOUT_SE, recentred=RECENTRED_UNDER_A_MODEL),
            draws=[],
            jackknife_draws=[disjoint_blocks(n, max(2, round(n / length))) for n in data.sizes],
            source=Simulated.by_lane(partial(_simulate, fits), data, key),
        )

    def _check_series(self, data: Data) -> None:
        """Raise a ValueError unless every lane is a long enough series of continuous values."""
        arrays = data.arrays()
        if not has_one_number_per_row(data):
            raise ValueError(
                "`Sieve` models each series of numbers by itself, so it cannot keep pairs or the "
                "rows of a frame together. Use `fb.Stationary`."
            )
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("`Sieve` cannot fit a series with missing or infinite values.")
        for array in arrays:
            if any(map(_looks_discrete, array.reshape(-1, array.shape[-1]))):
                raise ValueError(
                    "`Sieve` makes continuous values, but this series repeats a few, as counts do. "
                    "Use `fb.Stationary`."
                )
        fewest_rows = _ROWS_PER_LAG * max(self.order or 0, 2)
        if min(data.sizes) < fewest_rows:
            raise TooFewRows(f"{self!r} needs a series of at least {fewest_rows:,} rows.")


def _looks_discrete(series: Array) -> bool:
    """Whether one value occurs more than ten times, and in more than a tenth of the rows."""
    _, counts = np.unique(series, return_counts=True)
    return counts.max() > max(10, len(series) / 10)


def _simulate(
    fits: list[list[_Autoregression]], sample: int, shape: tuple[int, int], rng: np.random.Generator
) -> list[Floats]:
    """For each lane of this sample, new series (data sets, rows) from its autoregression.

    All lanes take the residuals of the same times, which keeps their correlation at each time.
    """
    lane_fits = fits[sample]
    n_data_sets, n_rows = shape
    n_residuals = min(len(fit.residuals) for fit in lane_fits)
    burn_in = max(fit.burn_in for fit in lane_fits)
    # Times count from the end, since a fit of order p has no residuals for its first p rows.
    times = rng.integers(n_residuals, size=(n_data_sets, burn_in + n_rows), dtype=np.int32)
    return [
        _core.autoregressive_series(times, fit.residuals, -fit.polynomial[1:], fit.mean, burn_in)
        for fit in lane_fits
    ]
