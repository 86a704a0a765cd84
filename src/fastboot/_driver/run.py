"""What a bootstrap is asked for, and what it drew."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._driver.labels import Labels
from fastboot._inference.default import Form
from fastboot._inference.facts import Facts
from fastboot._inference.intervals import Intervals, SortCache
from fastboot._inference.methods import METHODS
from fastboot._inference.replicates import Replicates
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import Conventions, Scheme, as_scheme
from fastboot._typing import Key, RandomStateLike, Seed, Workers, immutable


class Options(NamedTuple):
    """How to bootstrap. The run has what all of its `methods` need; None is the default method."""

    scheme: Scheme
    methods: tuple[str | None, ...]
    n_resamples: int | None  # None for every distinct resample
    key: Key
    execution: Execution

    @classmethod
    def of(
        cls,
        scheme: Scheme | None,
        method: str | None,
        n_resamples: float,
        rng: Seed,
        random_state: RandomStateLike,
        workers: Workers,
        progress: bool | None,
        fewest_resamples: int = 1,
    ) -> "Options":
        """Check the user's arguments, and draw the key."""
        lists_all = isinstance(n_resamples, float) and n_resamples == np.inf
        return cls(
            as_scheme(scheme),
            (None if method is None else _checks.choice("method", method, METHODS),),
            None if lists_all else _checks.integer("n_resamples", n_resamples, fewest_resamples),
            draw_key(rng, random_state),
            Execution.of(workers, progress),
        )

    @property
    def needs_rows(self) -> str | None:
        """Why the observations behind a table of frequencies must be written out, if they must."""
        if self.n_resamples is None:
            return "every resample is to be listed"
        return "it is studentized" if "studentized" in self.methods else None


class PendingFacts:
    """Facts that cost calls of the user's function, and so wait until an interval needs them.

    `compute(True)` gives all that the expanded interval needs, and `compute(False)` only BCa's,
    from the textbook jackknife.
    """

    def __init__(self, compute: Callable[[bool], Facts]) -> None:
        self._compute = compute
        self.known: dict[bool, Facts] = {}

    def get(self, for_expanded: bool) -> Facts:
        if for_expanded not in self.known:
            self.known[for_expanded] = self._compute(for_expanded)
        return self.known[for_expanded]


@immutable
class Run:
    """What a bootstrap drew, in the result's shape, apart from how it is summarised."""

    replicates: Replicates
    conventions: Conventions
    method: str  # the default, if that was asked for, and otherwise the first that was
    key: Key
    engine: str
    labels: Labels
    reason: str | None = None  # why the statistic is not compiled
    form: Form = "any"
    is_default: bool = False  # no method was named, so the default interval's rules apply
    has_bias_rule: bool = True  # false for a result that 0.2.0 stored
    has_rough_jackknife: bool = False  # it was cut to the budget, so a named BCa makes its own
    n_foreign: int = 0  # leading replicates that came from another stream or library
    resumed_by: tuple[Key, ...] = ()  # marks of the generators that go on with its stream
    warnings: tuple[str, ...] = ()  # for whoever shows it to the user
    pending: PendingFacts | None = None

    def intervals(self, method: str | None, cache: SortCache | None = None) -> Intervals:
        """The intervals of a method. None stands for the run's own, as it was asked for."""
        replicates, name = self.replicates, method or self.method
        self.conventions.check(name)
        needs, facts = METHODS[name], replicates.facts
        lacks_facts = (needs.needs_jackknife and facts.acceleration is None) or (
            needs.needs_expansion and facts.expansion is None
        )
        is_too_rough = self.has_rough_jackknife and name == "BCa"
        if (lacks_facts or is_too_rough) and self.pending:
            replicates = replicates.having(facts=self.pending.get(needs.needs_expansion))
        elif (
            lacks_facts
            or (needs.needs_se and replicates.standard_errors is None)
            or (needs.needs_null and replicates.null_coefficients is None)
        ):
            raise ValueError(
                f"This result lacks what `method={name!r}` needs. Call `bootstrap` again with "
                f"`method={name!r}, bootstrap_result=result, n_resamples=0`."
            )
        is_default = self.is_default and not method
        return Intervals(
            replicates, name, self.conventions, self.form, is_default, cache, self.has_bias_rule
        )
