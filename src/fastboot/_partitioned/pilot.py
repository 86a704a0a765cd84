"""Lets the search for unseen events work on data in partitions, with no further pass.

The search changes a row and computes the statistic again. Here it changes a row of the pilot, and
the resulting change in each sum is added to the sum over the whole data. The limit for the number
of unseen events is nearly the same for a thousand rows as for a billion, so the pilot's size can
stand in for the data's.
"""

from collections.abc import Callable

import numpy as np

from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Traced
from fastboot._statistics.expression import NotCompiled, Reduced
from fastboot._typing import Floats


class Pilot(Evaluator):
    """A statistic of the whole data, of which only the pilot's rows can be seen and changed.

    `traced` has the sums over the whole data. `sums_over(rows)` gives them over some rows that
    have the pilot's form. `varies_elsewhere` is 1 for the sums whose terms are constant in the
    pilot, but not in the whole data.
    """

    def __init__(
        self,
        data: Data,
        traced: Traced,
        sums_over: Callable[[Data], Reduced],
        varies_elsewhere: Reduced,
    ) -> None:
        self.data, self._traced = data, traced
        self._sums_over, self._varies_elsewhere = sums_over, varies_elsewhere

    @property
    def traced(self) -> Traced:
        return self._traced

    @property
    def estimate(self) -> Floats:
        return self._traced.estimate_with({})

    def estimate_on(self, data: Data) -> Floats:
        """The statistic of the whole data, with these rows in place of the pilot's."""
        if data.lanes != self.data.lanes:
            raise NotCompiled("the sums over the whole data are of all its columns")
        before, after = self._sums_over(self.data), self._sums_over(data)
        observed = self._traced.observed
        return self.estimate_with(
            {key: observed[key] + (after[key] - before[key]) for key in after}
        )

    def estimate_with(self, changes: Reduced) -> Floats:
        """The estimate with these sums. It is NaN for an event that occurs outside the pilot."""
        unseen: Reduced = {}
        for key, values in changes.items():
            is_changed = values != self._traced.observed[key]
            is_seen = is_changed & (self._varies_elsewhere[key] == 1)
            unseen[key] = np.where(is_seen, np.nan, values)
        return self._traced.estimate_with(unseen)
