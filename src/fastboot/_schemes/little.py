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
_SIZE_EXPONENT = 0.7  # by default a subset has n ** 0.7 rows, as Kleiner and others suggest
_FEWEST_ROWS = 100  # a smaller subset would understate the variance
_GROUP_BITS = 16  # the lower bits of a stream's number are left for the groups of `by`
_SHORTFALL_IN_SDS = 2  # by which the Poisson counts' expected total is below the resample's size


@dataclass(frozen=True, repr=False)
class BagOfLittleBootstraps(Scheme):
    """Resample small subsets up to the full size, and average their results.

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
    weighted = True
    needs_only_sizes = True

    def __post_init__(self) -> None:
        _check_whole_number("subset_size", self.subset_size, least=2)
        _check_whole_number("n_subsets", self.n_subsets, least=1)

    def design_for_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        self.refuse_extreme(extreme)
        subset_sizes = tuple(self._subset_size_for(n_rows) for n_rows in sizes)
        n_subsets = None if self.n_subsets is None else int(self.n_subsets)
        scheme = replace(self, subset_size=max(subset_sizes))
        return Design(
            Conventions(scheme, methods=("percentile",)),
            draws=[],
            jackknife_draws=None,
            source=_RandomSubsets(sizes, subset_sizes, n_subsets, key),
        )

    def _subset_size_for(self, n_rows: int) -> int:
        wanted = self.subset_size or max(_FEWEST_ROWS, round(n_rows**_SIZE_EXPONENT))
        return int(min(n_rows, wanted))


def _check_whole_number(name: str, value: int | None, least: int) -> None:
    """Raise a ValueError unless the setting is None, or a whole number of at least `least`."""
    if value is None:
        return
    if not (isinstance(value, numbers.Real) and value % 1 == 0 and value >= least):
        raise ValueError(f"`{name}` must be a whole number, at least {least}, not {value!r}.")


@dataclass(frozen=True)
class _RandomSubsets(Subsets):
    """Subsets that are each drawn without replacement, independently of each other."""

    key: Key

    def resamples_per_subset(self, n_resamples: int) -> int:
        if self.n_subsets is None:
            return _FEWEST_RESAMPLES
        return max(_FEWEST_RESAMPLES, math.ceil(n_resamples / self.n_subsets))

    def rows(self, subset: int) -> list[Indices]:
        rng = generator(self.key, subset)
        return [
            np.sort(rng.choice(n_rows, subset_size, replace=False, shuffle=False))
            for n_rows, subset_size in zip(self.sizes, self.subset_sizes, strict=True)
        ]

    def draws(self, subset: int) -> list[Draw]:
        key = substream(self.key, subset << _GROUP_BITS)
        draws = []
        for sample, size in enumerate(self.sizes):
            n_rows = self.subset_sizes[sample]
            sampler = _core.LargeCountMultinomial(
                key, sample, n_rows, size, _poisson_counts(n_rows, size)
            )
            draws.append(Draw(sampler, n_rows, size))
        return draws

    def equal_weights(self) -> list[Draw]:
        return [
            Draw(_core.EqualWeights(n_rows, size), n_rows, size)
            for n_rows, size in zip(self.subset_sizes, self.sizes, strict=True)
        ]


def _poisson_counts(n_units: int, n_draws: int) -> _core.DiscreteDistribution:
    """The Poisson distribution of each unit's first count, for a total just short of `n_draws`.

    The sampler then tops the counts up to an exact multinomial.
    """
    mean = max(n_draws - _SHORTFALL_IN_SDS * math.sqrt(n_draws), 0) / n_units
    counts = np.arange(mean + 10 * math.sqrt(mean) + 30)  # larger ones have negligible probability
    return _core.DiscreteDistribution(scipy.special.pdtr(counts, mean))
