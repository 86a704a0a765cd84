"""The Bayesian bootstrap."""

from dataclasses import dataclass

from fastboot import _core
from fastboot._data.samples import Data
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw
from fastboot._schemes.scheme import Conventions, Design, Scheme
from fastboot._typing import Key


@dataclass(frozen=True, repr=False)
class Bayesian(Scheme):
    """Give the rows Dirichlet weights, which add up to their number (Rubin 1981).

    The replicates are draws from a posterior, and the percentile interval is a credible interval.
    The statistic must be compiled, or have a ``weights`` parameter. A compiled quantile is the
    value at which the cumulative weight passes its level.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.bootstrap([0, 1], np.mean, scheme=fb.Bayesian(), rng=1)
    >>> [round(float(limit), 2) for limit in result.interval(confidence_level=0.9)]
    [0.05, 0.95]
    """

    weighted = True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        self.refuse_extreme(extreme)
        draws = []
        for sample, n_rows in enumerate(data.sizes):
            sampler = _core.Dirichlet(key, sample, n_rows, n_rows > SHORTCUT_ROWS)
            draws.append(Draw(sampler, n_rows, size=n_rows, shortcuts=True))
        return Design(Conventions(self, methods=("percentile",)), draws, jackknife_draws=None)
