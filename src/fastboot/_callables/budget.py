"""The calls of a user's function that a default bootstrap may make beyond its resamples."""

import math

_FIXED_CALLS = 60
_UNCOUNTED = 5  # the estimate itself, and the check of a compiled form


class CallBudget:
    """Each group of `by` has `n_resamples / 10 + 60` calls. There is no limit until `allow`.

    The trials that learn how to call the function come first, and are counted here. The jackknife
    and the default interval's trials then share what is `spare`.
    """

    def __init__(self) -> None:
        self.limit: float = math.inf
        self.n_groups = 1
        self.n_spent = 0  # in all of the groups together

    def allow(self, n_resamples: float) -> None:
        self.limit = n_resamples // 10 + _FIXED_CALLS

    def spend(self) -> None:
        self.n_spent += 1

    @property
    def spare(self) -> float:
        """The calls that each group has left."""
        return self.limit - _UNCOUNTED - math.ceil(self.n_spent / self.n_groups)
