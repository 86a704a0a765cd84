"""Schemes for time series, which draw blocks of consecutive rows."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, TooFewRows
from fastboot._keys import FIXED_KEY
from fastboot._schemes.block_length import covering_length
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.draw import Draw, Summed, drawn_rows, with_replacement
from fastboot._schemes.groups import Clusters
from fastboot._schemes.scheme import EVERY_METHOD, Conventions, Design, Scheme
from fastboot._typing import Array, Floats, Indices, Key, immutable

# Running totals pay while blocks have this many rows for each column. They are accurate when
# there are many blocks, and no term is far above the usual one.
_ROWS_PER_COLUMN = 1.5
_FEWEST_BLOCKS = 64
_WIDEST_RANGE = 1e5


@immutable
class Blocks(Draw):
    sampler: _core.Blocks
    length: float = 1.0
    has_independent_units = False

    def summed(self, terms: list[Array]) -> Summed | None:
        n_columns = sum(each.size for each in terms) / self.n_rows
        usual = _ROWS_PER_COLUMN * min(n_columns, 8) <= self.length <= self.n_rows / _FEWEST_BLOCKS
        if not usual:
            return None
        columns, bases = [], []
        for each in terms:
            sizes = np.abs(each, dtype=np.float64)
            whole = np.all(sizes == np.rint(sizes)) and sizes.sum() < 2**53
            if not whole and np.any(sizes.max(-1) > _WIDEST_RANGE * np.median(sizes, -1)):
                return None
            centre = each.mean(axis=-1, keepdims=True) * (not whole)
            columns.append(np.cumsum(np.insert(each - centre, 0, 0, axis=-1), axis=-1))
            bases.append(centre * self.n_rows)
        return Summed(self.sampler.as_spans(), columns, bases)

    def spread(self, effects: Floats, replicates: Indices | None) -> Floats:
        """From each resample's own blocks (Götze and Künsch 1996). The data has none."""
        if replicates is None:
            return np.full(effects.shape[:-1], np.nan)
        first = replicates.min()
        rows = drawn_rows([self], first, replicates.max() + 1)[0][replicates - first]
        drawn = np.take_along_axis(effects, rows, axis=-1)
        starts = np.flatnonzero(np.diff(rows, prepend=rows[:, :1]) % self.n_rows != 1)
        sums = np.add.reduceat((drawn - drawn.mean(axis=-1, keepdims=True)).ravel(), starts)
        return np.bincount(starts // self.n_rows, sums**2).astype(np.float64)

    def nested(self, key: Key, sample: int, period: int) -> Draw:
        sampler = _core.Nested(self.sampler, self.sampler.with_stream(key, sample), period)
        return Draw(sampler, self.n_rows, self.size)


@dataclass(frozen=True, repr=False)
class _BlockScheme(Scheme):
    length: float | None = None
    in_order = True
    _wraps: ClassVar[bool] = True
    _geometric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        length = self.length
        if length is None:
            return
        is_length = isinstance(length, numbers.Real) and 1 <= length < math.inf
        if not is_length or (length % 1 and not self._geometric):
            kind = "number" if self._geometric else "whole number"
            raise ValueError(f"The block `length` must be a {kind} of at least 1, not {length!r}.")

    def informed(self, data: Data, jackknife: Callable[[int, Draw], Floats]) -> Self:
        if self.length:
            return self
        influences = []
        for sample, n in enumerate(data.sizes):
            width = -(-n // JACKKNIFE_GROUPS)  # a long series is left out a stretch at a time
            units = stretches(n, n // width)
            values = jackknife(sample, units if width > 1 else with_replacement(FIXED_KEY, 0, n))
            influences.append((values, width))
        length = covering_length(data.numbers(), influences, min(data.sizes), self._geometric)
        return replace(self, length=length)

    def continuing(self, earlier: Scheme) -> Scheme:
        return earlier if self.length is None and type(earlier) is type(self) else self

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if (length := self.length) is None:
            raise ValueError(
                "There is no series here to estimate a block length from; pass `length`."
            )
        length = length if self._geometric else round(length)
        if length >= min(data.sizes):
            raise TooFewRows(
                f"The block `length` ({length:g}) must be below the number of rows "
                f"({min(data.sizes):,}), and should be far below it."
            )
        draws, jackknifed = [], []
        for sample, n in enumerate(data.sizes):
            n_starts = n if self._wraps else n - round(length) + 1
            law = _geometric_law(length, n) if self._geometric else None
            sampler = _core.Blocks(key, sample, n, n_starts, int(length), law)
            draws.append(Blocks(sampler, n, n, length=length))
            jackknifed.append(stretches(n, max(2, round(n / length)), self._geometric))
        # The joins weaken any statistic of lags. Also, moving blocks hold the end rows less often.
        recentred = ("expanded",) if self._wraps else EVERY_METHOD
        conventions = Conventions(replace(self, length=length), EVERY_METHOD, recentred)
        return Design(conventions, draws, jackknifed)


class _Stretches(Clusters):
    """Disjoint blocks, for the jackknife. Those that are drawn overlap, and so say more."""

    def freedom(self) -> list[tuple[float, float]]:
        return [(self.n_units, 1.5)]


class _GeometricStretches(Clusters):
    """Blocks of random lengths reach twice as far as their mean."""

    def freedom(self) -> list[tuple[float, float]]:
        return [(self.n_units / 2, 2.0)]


def stretches(n_rows: int, count: int, geometric: bool = False) -> Draw:
    kind = _GeometricStretches if geometric else _Stretches
    return kind.of(np.arange(n_rows) * count // n_rows, FIXED_KEY, 0, np.array([count]))


def _geometric_law(mean: float, n_rows: int) -> _core.Law:
    """Of the rows after a block's first. Past 40 means, float64 sees no probability left."""
    return _core.Law(1 - (1 - 1 / mean) ** np.arange(1, min(n_rows, 40 * mean) + 1))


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
