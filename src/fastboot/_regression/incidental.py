"""Refuses a logistic fit with a dummy for each of many small groups.

With m observations to a group, such dummies inflate the other slopes by about 1 / (m - 1), however
many groups there are (Neyman and Scott 1948; Andersen 1973).
"""

from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data
from fastboot._regression.families import BINOMIAL
from fastboot._regression.model import Model
from fastboot._typing import Floats, Mask, RowLabels

_ADVICE = "Pass the groups as `absorb`, for a conditional logistic fit, which has no such bias."
_MANY_GROUPS = 10
_TINY = 5  # observations to a group, on average
_MOST_BIAS = 0.5  # standard errors


class SmallGroups(NamedTuple):
    """The factor with the most levels, in a logistic model that has other slopes too."""

    first_name: str  # of its dummies
    n_groups: int
    mean_size: float  # in observations
    is_other_slope: Mask  # for each coefficient

    @classmethod
    def of(cls, model: Model, data: Data, frequencies: RowLabels | None) -> "SmallGroups | None":
        """None unless the model has such a factor, with many levels."""
        names = model.names
        if model.family != BINOMIAL or "absorb" in model.extras or len(names) <= _MANY_GROUPS:
            return None
        matrix = model.design_matrix(data)
        dummies, n_groups = max(_factors(matrix), key=lambda factor: factor[1])
        is_other_slope = np.ptp(matrix, axis=1) > 0
        is_other_slope[dummies] = False
        if n_groups < _MANY_GROUPS or not is_other_slope.any():
            return None
        counts = [
            np.ones(data.sizes[0]),
            *(w for w in model.extra(data, "weights") if not (w % 1).any()),
        ]
        if frequencies is not None:
            counts += numbers_by_row("frequencies", frequencies, data)
        n_observations = np.prod(counts, axis=0).sum()
        return cls(names[dummies[0]], n_groups, n_observations / n_groups, is_other_slope)

    def refuse_if_tiny(self) -> None:
        if self.mean_size <= _TINY:
            self._refuse()

    def refuse_if_biased(self, z: Floats) -> None:
        """For resamples of clusters, which all share the bias, and so cannot show it."""
        if np.abs(z[self.is_other_slope]).max() / (self.mean_size - 1) > _MOST_BIAS:
            self._refuse()

    def _refuse(self) -> NoReturn:
        raise ValueError(
            f"The dummies that start at {self.first_name} represent {self.n_groups:,} groups of "
            f"about {self.mean_size:.3g} observations, and would inflate the other slopes by "
            f"roughly {1 / max(self.mean_size - 1, 1):.0%}. {_ADVICE}"
        )


def _factors(matrix: Floats) -> Iterator[tuple[range, int]]:
    """The runs of neighbouring columns that encode a factor, each with its number of levels.

    Whatever the contrasts, a factor's k columns have at most k + 1 different rows.
    """
    start = 0
    while start < len(matrix):
        stop, n_levels = start + 1, 0
        level_of_row = np.zeros(matrix.shape[1], dtype=np.intp)
        for j in range(start, len(matrix)):
            values, codes = np.unique(matrix[j], return_inverse=True)
            levels, level_of_row = np.unique(
                level_of_row * len(values) + codes, return_inverse=True
            )
            if len(values) == 1 or len(levels) > len(matrix) - start + 1:
                break
            if len(levels) <= j - start + 2:
                stop, n_levels = j + 1, len(levels)
        yield range(start, stop), n_levels
        start = stop
