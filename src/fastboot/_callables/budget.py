"""The calls of a user's function that a default bootstrap may make beyond its resamples."""

import math

# These are all numbers of calls.
_FIXED_CALLS = 60
_FOR_ALL_TRIALS = 40
_FOR_INTERVAL_TRIALS = 12  # those that the default interval makes
_FEWEST_GROUPS = 20  # of a jackknife; their coverage is within two points of that of 100 groups
_UNCOUNTED = 5  # the estimate itself, and the check of a compiled form or of the workers
# An optional trial is skipped unless it leaves this many for the jackknife and the interval.
KEPT_FOR_INTERVAL = 44
LEAST_FOR_INTERVAL = _FEWEST_GROUPS + _FOR_INTERVAL_TRIALS  # the same, for a more important trial


class CallBudget:
    """Each group of `by` has `n_resamples / 10 + 60` calls. There is no limit until `allow`.

    The trials that learn how to call the function come first, and are counted here. The jackknife
    and the default interval's trials then share what is `spare`.

    Trials on all of the data are shared out among the groups. Those on one group's data are counted
    in that group's own budget, from `for_group`.
    """

    def __init__(self, shared: "CallBudget | None" = None) -> None:
        self.limit: float = math.inf
        self.n_groups = 1
        self.n_spent = 0
        self.has_groups = False  # the data is settled, and the statistic has been bound to it
        self._shared = shared
        self._most_spent_by_a_group = 0

    def allow(self, n_resamples: float) -> None:
        self.limit = n_resamples // 10 + _FIXED_CALLS

    def for_group(self) -> "CallBudget":
        """A budget for the trials on one group's data, or on the only group's."""
        self.has_groups = True
        return CallBudget(shared=self)

    def spend(self, n_calls: int = 1) -> None:
        self.n_spent += n_calls
        self.report_to_shared()

    def report_to_shared(self, n_for_interval: int = 0) -> None:
        """Keep later trials on all of the data from taking the calls that this group has used."""
        if shared := self._shared:
            n_spent = self.n_spent + n_for_interval
            shared._most_spent_by_a_group = max(shared._most_spent_by_a_group, n_spent)

    def for_jackknife(self, spare: float) -> float:
        """The most jackknife values. As a rule they depend on `n_resamples` alone."""
        limit = (self._shared or self).limit
        affordable = max(spare - _FOR_INTERVAL_TRIALS, min(spare, _FEWEST_GROUPS))
        return min(limit - _FOR_ALL_TRIALS, affordable)

    @property
    def spare(self) -> float:
        """The calls that this group has left; or, of the shared budget, that every group has."""
        if self._shared:
            return self._shared._after_shared_trials - self.n_spent
        return self._after_shared_trials - self._most_spent_by_a_group

    @property
    def _after_shared_trials(self) -> float:
        return self.limit - _UNCOUNTED - math.ceil(self.n_spent / self.n_groups)
