"""Schemes for time series, which draw blocks of consecutive rows."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, TooFewRows
from fastboot._keys import FIXED_KEY
from fastboot._schemes.block_length import block_length_for_coverage
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.draw import Draw, QuickSums, drawn_rows, with_replacement
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.scheme import EVERY_METHOD, Conventions, Design, Jackknife, Scheme
from fastboot._typing import Array, Floats, Indices, Key, immutable

# Running totals save time if a block has enough rows for each column that is summed.
_ROWS_PER_COLUMN, _MOST_COLUMNS_COUNTED = 1.5, 8
# They are accurate if there are many blocks, and no term is far above the median.
_FEWEST_BLOCKS = 64
_LARGEST_RATIO_TO_MEDIAN = 1e5
_EXACT_INTEGERS = 2**53  # float64 holds every whole number below this
# Past this many times its mean, a geometric distribution has no probability that float64 can see.
_LONGEST_IN_MEANS = 40
_FEWEST_STRETCHES = 4  # of a series, for a jackknife that is to show its dependence


@immutable
class _BlockDraw(Draw):
    """Draws blocks of consecutive rows. The sampler's units are still the rows."""

    sampler: _core.Blocks
    length: float = 1.0  # of a block, or the mean length if that is random
    has_independent_units = False

    def quick_sums(self, terms: list[Array]) -> QuickSums | None:
        """Sum each block as the difference of two running totals, if that is quick and accurate."""
        n_columns = sum(array.size for array in terms) / self.n_rows
        shortest = _ROWS_PER_COLUMN * min(n_columns, _MOST_COLUMNS_COUNTED)
        if not shortest <= self.length <= self.n_rows / _FEWEST_BLOCKS:
            return None
        running_totals, bases = [], []
        for array in terms:
            magnitudes = np.abs(array, dtype=np.float64)
            is_whole = np.all(magnitudes == np.rint(magnitudes))
            is_exact = is_whole and magnitudes.sum() < _EXACT_INTEGERS
            if not is_exact and _has_huge_term(magnitudes):
                return None
            # Centring keeps the running totals small, but would spoil exact ones.
            centre = array.mean(axis=-1, keepdims=True)
            if is_exact:
                centre[...] = 0
            running_totals.append(np.cumsum(np.insert(array - centre, 0, 0, axis=-1), axis=-1))
            bases.append(centre * self.n_rows)
        return QuickSums(self.sampler.as_spans(), running_totals, bases)

    def variance_of_sum(self, effects: Floats, replicates: Indices | None) -> Floats:
        """Estimate the variance of a sum from each resample's own blocks (Götze and Künsch 1996).

        The data itself has no blocks, so without `replicates` it is NaN.
        """
        if replicates is None:
            return np.full(effects.shape[:-1], np.nan)
        first = replicates.min()
        rows = drawn_rows([self], first, replicates.max() + 1)[0][replicates - first]
        drawn = np.take_along_axis(effects, rows, axis=-1)
        centred = drawn - drawn.mean(axis=-1, keepdims=True)
        # With the replicates laid end to end, a block starts where a row does not follow the last.
        steps = np.diff(rows, prepend=rows[:, :1]) % self.n_rows
        block_starts = np.flatnonzero(steps != 1)
        block_sums = np.add.reduceat(centred.ravel(), block_starts)
        replicate_of_block = block_starts // self.n_rows
        return np.bincount(replicate_of_block, weights=block_sums**2).astype(np.float64)

    def nested(self, key: Key, sample: int, period: int) -> Draw:
        inner = self.sampler.with_stream(key, sample)
        return Draw(_core.Nested(self.sampler, inner, period), self.n_rows, self.size)


def _has_huge_term(magnitudes: Floats) -> bool:
    """Whether some lane has a term so large that running totals would lose the usual ones."""
    return bool(np.any(magnitudes.max(-1) > _LARGEST_RATIO_TO_MEDIAN * np.median(magnitudes, -1)))


@dataclass(frozen=True, repr=False)
class _BlockScheme(Scheme):
    """What the moving, circular and stationary block bootstraps share."""

    length: float | None = None
    is_time_series = True
    _wraps: ClassVar[bool] = True  # a block may run past the last row, and on from the first
    _geometric: ClassVar[bool] = False  # the lengths are random, with the mean `length`

    def __post_init__(self) -> None:
        length = self.length
        if length is None:
            return
        is_in_range = isinstance(length, numbers.Real) and 1 <= length < math.inf
        if not is_in_range or (length % 1 != 0 and not self._geometric):
            kind = "number" if self._geometric else "whole number"
            raise ValueError(f"The block `length` must be a {kind} of at least 1, not {length!r}.")

    def with_estimated_settings(
        self, data: Data, jackknife: Jackknife, most_values: int = JACKKNIFE_GROUPS
    ) -> Self:
        """Estimate the block length from the series and the statistic, unless it was given.

        The jackknife leaves out at most `most_values` stretches, in all of the samples together.
        If that is too few to show any dependence, only the series count.
        """
        if self.length is not None:
            return self
        jackknives = []
        most_per_sample = most_values // len(data.sizes)
        for sample, n_rows in enumerate(data.sizes):
            if most_per_sample < _FEWEST_STRETCHES:
                break
            rows_per_value = math.ceil(n_rows / most_per_sample)
            if rows_per_value > 1:  # a long series is left out a block at a time
                units = disjoint_blocks(n_rows, n_rows // rows_per_value)
            else:
                units = with_replacement(FIXED_KEY, 0, n_rows)
            jackknives.append((jackknife(sample, units), rows_per_value))
        length = block_length_for_coverage(
            data.numeric_columns_read(), jackknives, min(data.sizes), stationary=self._geometric
        )
        return replace(self, length=length)

    def continuing(self, earlier: Scheme) -> Scheme:
        return earlier if self.length is None and type(earlier) is type(self) else self

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if self.length is None:
            raise ValueError(
                "There is no series here to estimate a block length from; pass `length`."
            )
        length = self.length if self._geometric else round(self.length)
        if length >= min(data.sizes):
            raise TooFewRows(
                f"The block `length` ({length:g}) must be below the number of rows "
                f"({min(data.sizes):,}), and should be far below it."
            )
        draws, jackknife_draws = [], []
        for sample, n_rows in enumerate(data.sizes):
            n_starts = n_rows if self._wraps else n_rows - round(length) + 1
            extra_rows = _geometric_distribution(length, n_rows) if self._geometric else None
            sampler = _core.Blocks(key, sample, n_rows, n_starts, int(length), extra_rows)
            draws.append(_BlockDraw(sampler, n_rows, size=n_rows, length=length))
            n_blocks = max(2, round(n_rows / length))
            jackknife_draws.append(disjoint_blocks(n_rows, n_blocks, self._geometric))
        # The replicates need not centre on the estimate. The joins between blocks weaken any
        # statistic of lags, and moving blocks also hold the rows at either end less often.
        recentred = ("expanded",) if self._wraps else EVERY_METHOD
        conventions = Conventions(replace(self, length=length), EVERY_METHOD, recentred)
        return Design(conventions, draws, jackknife_draws)


class _DisjointBlocks(ClusterDraw):
    """The jackknife's units, if the bootstrap's blocks have a fixed length.

    The blocks that are drawn overlap, and so estimate a variance better than these would: each is
    worth 1.5 degrees of freedom.
    """

    def units_and_df(self) -> list[tuple[float, float]]:
        return [(self.n_units, 1.5)]


class _DisjointBlocksOfMeanLength(ClusterDraw):
    """The jackknife's units, if the bootstrap's blocks have random lengths.

    Such blocks reach twice as far as their mean length, so only half as many are independent.
    """

    def units_and_df(self) -> list[tuple[float, float]]:
        return [(self.n_units / 2, 2.0)]


def disjoint_blocks(n_rows: int, n_blocks: int, geometric: bool = False) -> Draw:
    """Cut a series into blocks of nearly equal length, for the jackknife to leave out."""
    kind = _DisjointBlocksOfMeanLength if geometric else _DisjointBlocks
    block_of_row = np.arange(n_rows) * n_blocks // n_rows
    return kind.of(block_of_row, FIXED_KEY, 0, np.array([n_blocks]))


def _geometric_distribution(mean_length: float, n_rows: int) -> _core.DiscreteDistribution:
    """The distribution of the number of rows after a block's first, in the stationary bootstrap."""
    lengths = np.arange(1, min(n_rows, _LONGEST_IN_MEANS * mean_length) + 1)
    return _core.DiscreteDistribution(1 - (1 - 1 / mean_length) ** lengths)


@dataclass(frozen=True, repr=False)
class MovingBlock(_BlockScheme):
    """Join blocks of consecutive rows that lie wholly within the series (Künsch 1989).

    Parameters
    ----------
    length : int, optional
        Estimated from the data by default; the result's ``scheme`` then has it.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> rows = next(fb.indices(12, 1, scheme=fb.MovingBlock(4), rng=1))
    >>> np.diff(rows.reshape(3, 4)).tolist()
    [[1, 1, 1], [1, 1, 1], [1, 1, 1]]
    """

    _wraps = False


@dataclass(frozen=True, repr=False)
class CircularBlock(_BlockScheme):
    """Join blocks that may wrap around the end, so that every row is as likely to be drawn.

    This is the method of Politis and Romano (1992).

    Parameters
    ----------
    length : int, optional
        Estimated from the data by default; the result's ``scheme`` then has it.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> wave = np.sin(np.arange(200) / 3)
    >>> fb.bootstrap(wave, np.mean, scheme=fb.CircularBlock(), rng=1).scheme.length > 5
    True
    """


@dataclass(frozen=True, repr=False)
class Stationary(_BlockScheme):
    """Join circular blocks of random, geometric lengths (Politis and Romano 1994).

    Parameters
    ----------
    length : float, optional
        The mean length. Estimated from the data by default; the result's ``scheme`` then has it.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> rows = next(fb.indices(10_000, 1, scheme=fb.Stationary(10), rng=1))
    >>> round(float(np.mean(np.diff(rows) != 1)), 1)
    0.1
    """

    _geometric = True
