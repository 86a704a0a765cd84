"""Lets the search for unseen events work on data in partitions, with no further pass.

The search changes a row and computes the statistic again. Here it changes a row of the pilot, and
the resulting change in each sum is added to the sum over the whole data.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Traced
from fastboot._statistics.expression import NotCompiled, Reduced
from fastboot._typing import Floats


class Pilot(Evaluator):
    """A statistic of the whole data, of which only the pilot's rows can be seen and changed.

    `traced` has the sums over the whole data. `sums_over(rows)` gives them over some rows that
    have the pilot's form. `varies_outside_pilot` is 1 for the sums whose terms are constant in the
    pilot, but not in the whole data.
    """

    def __init__(
        self,
        data: Data,
        traced: Traced,
        sums_over: Callable[[Data], Reduced],
        varies_outside_pilot: Reduced,
    ) -> None:
        self.data, self._traced = data, traced
        self._sums_over, self._varies_outside_pilot = sums_over, varies_outside_pilot

    @property
    def traced(self) -> Traced:
        return self._traced

    @cached_property
    def estimate(self) -> Floats:
        return self._traced.estimate_with({})

    def estimate_on(self, data: Data) -> Floats:
        """The statistic of the whole data, with these rows in place of the pilot's."""
        if data.lanes != self.data.lanes:
            raise NotCompiled("the sums over the whole data are of all its columns")
        changes = {
            key: self._traced.observed[key] + (sums - self._sums_over_pilot[key])
            for key, sums in self._sums_over(data).items()
        }
        return self.estimate_with(changes)

    def estimate_with(self, changes: Reduced) -> Floats:
        """The estimate with these sums.

        An event that occurs outside the pilot is not unseen. It gives NaN, so that the search
        ignores it.
        """
        sums: Reduced = {}
        for key, values in changes.items():
            is_changed = values != self._traced.observed[key]
            is_seen = is_changed & (self._varies_outside_pilot[key] == 1)
            sums[key] = np.where(is_seen, np.nan, values)
        return self._traced.estimate_with(sums)

    @cached_property
    def _sums_over_pilot(self) -> Reduced:
        return self._sums_over(self.data)
