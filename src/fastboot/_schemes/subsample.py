"""Resamples smaller than the data, for statistics on which the ordinary bootstrap fails."""

import math
import numbers
from dataclasses import dataclass, replace

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, TooFewRows
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.scheme import Conventions, Design, Scheme
from fastboot._typing import Key


@dataclass(frozen=True, repr=False)
class Subsample(Scheme):
    """Draw fewer rows than the data has, and rescale their errors to its size.

    The replicates are kept as drawn. The interval, standard error and bias are rescaled.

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
        n_rows, rate = sum(data.sizes), self.rate or 0.5
        share = self.size / n_rows if self.size else min(data.sizes) ** (-1 / 3)
        sizes = [round(share * n) for n in data.sizes]
        pairs = list(zip(sizes, data.sizes, strict=True))
        if any(not 2 <= m <= n - (not self.replace) for m, n in pairs):
            raise TooFewRows(
                f"`Subsample` would draw {sizes} of {list(data.sizes)} rows, but needs at least 2 "
                "and no more than it can spare; change `size`."
            )
        draw = with_replacement if self.replace else _without_replacement
        draws = [draw(key, sample, n, m) for sample, (m, n) in enumerate(pairs)]
        # Without replacement, a subsample shares rows with the data, and so strays less from it.
        scale = (sum(sizes) / (n_rows if self.replace else n_rows - sum(sizes))) ** rate
        conventions = Conventions(replace(self, size=sum(sizes), rate=rate), ("basic",))
        return Design(conventions, draws, None, scale=scale)


def _without_replacement(key: Key, sample: int, n_rows: int, size: int) -> Draw:
    sampler = _core.Relabelling(key, np.array([[size], [n_rows - size]]), sample)
    return Draw(sampler, n_rows, size)
