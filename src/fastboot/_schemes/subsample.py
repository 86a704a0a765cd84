"""Resamples smaller than the data, for statistics on which the ordinary bootstrap fails."""

import math
import numbers
from dataclasses import dataclass, replace

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, TooFewRows
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw, with_replacement
from fastboot._schemes.scheme import Conventions, Design, Scheme
from fastboot._typing import Key

_DEFAULT_RATE = 0.5  # the standard error of a mean or a quantile shrinks like n ** -0.5
_ROWS_PER_DRAW = 16  # with more, listing the drawn rows is quicker than a count for every row


@dataclass(frozen=True, repr=False)
class Subsample(Scheme):
    """Draw fewer rows than the data has, and rescale the result to the data's size.

    This is subsampling (Politis and Romano 1994), or with `replace` the m-out-of-n bootstrap
    (Bickel, Götze and van Zwet 1997). The replicates are kept as drawn. The interval, standard
    error and bias are rescaled.

    Parameters
    ----------
    size : int, optional
        Rows in a resample; by default n ** (2 / 3). Several samples share them in proportion.
    replace : bool, default False
        Draw with replacement: the m-out-of-n bootstrap.
    rate : float, optional
        The statistic's error shrinks like ``n ** -rate``. The default, 1/2, fits means and
        quantiles. A minimum or maximum must be given its rate: 1 at the edge of a density that
        stops abruptly, such as the uniform's.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x = np.random.default_rng(0).uniform(0, 5, 1000)
    >>> low, high = fb.bootstrap(x, np.max, scheme=fb.Subsample(rate=1), rng=1).confidence_interval
    >>> bool(low < 5 < high)
    True
    """

    size: int | None = None
    replace: bool = False
    rate: float | None = None

    def __post_init__(self) -> None:
        size, rate = self.size, self.rate
        if size is not None and not (
            isinstance(size, numbers.Real) and size >= 2 and size % 1 == 0
        ):
            raise ValueError(f"`size` must be a whole number of rows, at least 2, not {size!r}.")
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 < rate < math.inf):
            raise ValueError(f"`rate` must be a positive number, such as 0.5 or 1, not {rate!r}.")
        if self.replace not in (True, False):
            raise ValueError(f"`replace` must be True or False, not {self.replace!r}.")

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if extreme and self.rate is None:
            raise ValueError(
                "A minimum or maximum converges at its own rate, so `Subsample` needs `rate`: "
                "1 at the edge of a density that stops abruptly, such as the uniform's."
            )
        sizes = self._resample_sizes(data.sizes)
        draws = [self._draw(key, i, n_rows, sizes[i]) for i, n_rows in enumerate(data.sizes)]
        m, n, rate = sum(sizes), sum(data.sizes), self.rate or _DEFAULT_RATE
        # Without replacement, a subsample shares rows with the data, and so strays less from it.
        scale = (m / (n if self.replace else n - m)) ** rate
        conventions = Conventions(replace(self, size=m, rate=rate), methods=("basic",))
        return Design(conventions, draws, jackknife_draws=None, scale=scale)

    def _draw(self, key: Key, sample: int, n_rows: int, size: int) -> Draw:
        if n_rows > max(SHORTCUT_ROWS, _ROWS_PER_DRAW * size):
            sampler = _core.FewUnits(key, sample, n_rows, size, self.replace)
            return Draw(sampler, n_rows, size, shortcuts=True)
        if self.replace:
            return with_replacement(key, sample, n_rows, size)
        # The subsample is the first of two groups among which the rows are dealt.
        sizes = np.array([[size], [n_rows - size]])
        return Draw(_core.Relabelling(key, sizes, sample), n_rows, size)

    def _resample_sizes(self, sample_sizes: tuple[int, ...]) -> list[int]:
        """How many rows to draw from each sample: the same proportion of all of them."""
        proportion = self.size / sum(sample_sizes) if self.size else min(sample_sizes) ** (-1 / 3)
        sizes = [round(proportion * n_rows) for n_rows in sample_sizes]
        for size, n_rows in zip(sizes, sample_sizes, strict=True):
            largest = n_rows if self.replace else n_rows - 1
            if not 2 <= size <= largest:
                raise TooFewRows(
                    f"`Subsample` would draw {sizes} of {list(sample_sizes)} rows. It needs at "
                    f"least 2 of each sample, and {'at most' if self.replace else 'fewer than'} "
                    "all of them; change `size`."
                )
        return sizes
