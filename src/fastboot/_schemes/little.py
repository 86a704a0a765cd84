"""The bag of little bootstraps."""

import math
import numbers
from dataclasses import dataclass, replace

import numpy as np
import scipy

from fastboot import _core
from fastboot._keys import generator, substream
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Conventions, Design, Scheme
from fastboot._schemes.sources import Subsets
from fastboot._typing import Indices, Key

_FEWEST_RESAMPLES = 200  # of a subset
_FEWEST_ROWS = 100  # a smaller subset would understate the variance
_SHORTFALL = 2  # standard deviations by which the Poisson total aims below the draws


@dataclass(frozen=True, repr=False)
class BagOfLittleBootstraps(Scheme):
    """Resample small subsets up to the full size, and average what they say.

    This is the method of Kleiner, Talwalkar, Sarkar and Jordan (2014). A statistic only ever sees
    a subset's rows, with counts, so it must be compiled or have a ``weights`` parameter.

    Parameters
    ----------
    subset_size : int, optional
        Rows of each sample in a subset; by default n ** 0.7, and at least 100.
    n_subsets : int, optional
        They share `n_resamples`, but each gets at least 200. By default subsets of 200 are added
        ten at a time, until the mean standard error is known to 2% or `n_resamples` is used up.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x = np.random.default_rng(0).normal(size=40_000)
    >>> result = fb.bootstrap(x, np.mean, scheme=fb.BagOfLittleBootstraps(), rng=1)
    >>> round(float(result.standard_error), 3), result.scheme.subset_size
    (0.005, 1665)
    """

    subset_size: int | None = None
    n_subsets: int | None = None
    weighted = by_size = True

    def __post_init__(self) -> None:
        for name, least in (("subset_size", 2), ("n_subsets", 1)):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Real) and value % 1 == 0 and not value < least
            ):
                raise ValueError(
                    f"`{name}` must be a whole number, at least {least}, not {value!r}."
                )

    def of_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        self.refuse_extreme(extreme)
        own = tuple(
            int(min(n, self.subset_size or max(_FEWEST_ROWS, round(n**0.7)))) for n in sizes
        )
        subsets = _Little(sizes, own, int(self.n_subsets or 0), key)
        return Design(
            Conventions(replace(self, subset_size=max(own)), ("percentile",)), [], None, subsets
        )


@dataclass(frozen=True)
class _Little(Subsets):
    key: Key

    def period(self, n_resamples: int) -> int:
        return max(_FEWEST_RESAMPLES, math.ceil(n_resamples / self.count) if self.count else 0)

    def rows(self, subset: int) -> list[Indices]:
        rng = generator(self.key, subset)
        pairs = zip(self.sizes, self.own_sizes, strict=True)
        return [np.sort(rng.choice(n, m, replace=False, shuffle=False)) for n, m in pairs]

    def draws(self, subset: int | None) -> list[Draw]:
        pairs = list(zip(self.own_sizes, self.sizes, strict=True))
        if subset is None:
            return [Draw(_core.Even(m, n), m, n) for m, n in pairs]
        key = substream(self.key, subset << 16)
        return [
            Draw(_core.Crowded(key, i, m, n, _poisson(m, n)), m, n)
            for i, (m, n) in enumerate(pairs)
        ]


def _poisson(n_units: int, draws: int) -> _core.Law:
    rate = max(draws - _SHORTFALL * math.sqrt(draws), 0) / n_units
    return _core.Law(scipy.special.pdtr(np.arange(rate + 10 * math.sqrt(rate) + 30), rate))
