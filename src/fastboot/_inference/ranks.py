"""Limits for ranks, from simultaneous tests of all pairs (Mogstad et al. 2024).

An entry ranks below all those that are significantly larger, and above all those that are
significantly smaller. Unless some test has the wrong sign, every true rank lies within such limits.
"""

from typing import NamedTuple

import numpy as np

from fastboot._typing import Floats


class RankEvidence(NamedTuple):
    """Adjusted p-values, with the entries' axes and then one for the entries they are compared to.

    A p-value is 1 if the estimates lie the other way round, and NaN if either is undefined.
    """

    above: Floats  # for the claim that the other entry is larger
    below: Floats  # for the claim that it is smaller

    @property
    def n_ranked(self) -> Floats:
        """How many entries share each one's ranking; NaN for one that has no rank."""
        counts = np.count_nonzero(~np.isnan(self.above), axis=-1)
        return np.where(counts > 0, counts, np.nan)

    def limits(self, level: float, alternative: str) -> Floats:
        """The best and the worst rank, along a last axis."""
        n_above, n_below = (np.count_nonzero(p <= 1 - level, axis=-1) for p in self)
        best = 1 + (0 if alternative == "less" else n_above) + 0 * self.n_ranked
        worst = self.n_ranked - (0 if alternative == "greater" else n_below)
        return np.stack([best, worst], axis=-1)

    def pvalues(self, ranks: Floats, alternative: str) -> Floats:
        """1 less the highest level at which the limits leave out these ranks."""
        n = self.n_ranked
        if np.any((ranks < 1) | (ranks > n) | (ranks % 1 != 0)):
            raise ValueError(
                f"`value` must be a rank, from 1 to {np.nanmax(n):g}. To test whether each entry "
                "is the largest, pass 1."
            )
        is_worse = _kth_smallest(self.above, ranks)
        is_better = _kth_smallest(self.below, np.nan_to_num(n - ranks + 1, nan=1))
        if alternative == "two-sided":
            return np.minimum(is_worse, is_better)
        return is_worse if alternative == "greater" else is_better


def _kth_smallest(values: Floats, k: Floats) -> Floats:
    positions = np.asarray(k, dtype=np.intp)[..., None] - 1
    return np.take_along_axis(np.sort(values, axis=-1), positions, axis=-1)[..., 0]
