"""What a bootstrap is asked for, and what it drew."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._driver.labels import Labels
from fastboot._inference.default import Form
from fastboot._inference.facts import Facts
from fastboot._inference.intervals import Intervals, SortCache
from fastboot._inference.methods import METHODS
from fastboot._inference.monotone import MonotoneIntervals, MonotoneMaps
from fastboot._inference.replicates import Replicates
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import Conventions, Scheme, as_scheme
from fastboot._typing import Array, Key, RandomStateLike, Seed, Workers, immutable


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


class SeparateResamples(NamedTuple):
    """Entries in different blocks have no joint distribution, and so cannot be combined."""

    blocks: Array  # the block of each entry
    reason: str

    def refuse_if(self, are_combined: bool | np.bool_) -> None:
        if are_combined:
            raise ValueError(f"These entries cannot be combined or compared, since {self.reason}")


class Monotone(NamedTuple):
    """For a function of a result: the outputs whose limits are the images of one entry's."""

    source: "Run"  # of that entry, for each output
    maps: MonotoneMaps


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
    has_independent_groups: bool = False  # those of `by` each have their own resamples and units
    apart: SeparateResamples | None = None
    is_derived: bool = False  # it is a function of another run's entries
    monotone: Monotone | None = None

    @property
    def shown_method(self) -> str:
        """The method behind the limits. If all are mapped from another run's, it is that one's."""
        if self.monotone and self.monotone.maps.directions.all():
            return self.monotone.source.shown_method
        return self.method

    def without_pending(self) -> "Run":
        """The run with the facts that are known by now, which will call no function for more."""
        facts = self.replicates.facts
        if self.pending and facts.expansion is None:
            facts = self.pending.known.get(True) or self.pending.known.get(False) or facts
        return replace(self, replicates=self.replicates.having(facts=facts), pending=None)

    def mapped(self, change: Callable[[Array], Array], labels: Labels) -> "Run":
        """Pick or rearrange the entries, by a change to the first axes of every array."""
        pending, apart, monotone = self.pending, self.apart, self.monotone

        def changed(replicates: Replicates) -> Replicates:
            return replicates.mapped(lambda array, _: change(np.asarray(array)))

        def changed_facts(for_expanded: bool) -> Facts:
            assert pending is not None
            return changed(self.replicates.having(facts=pending.get(for_expanded))).facts

        if monotone:
            maps = MonotoneMaps(*map(change, monotone.maps))
            monotone = Monotone(monotone.source.mapped(change, Labels(None)), maps)
        return replace(
            self,
            replicates=changed(self.replicates),
            labels=labels,
            pending=pending and PendingFacts(changed_facts),
            apart=apart and SeparateResamples(change(apart.blocks), apart.reason),
            monotone=monotone,
        )

    def intervals(self, method: str | None, cache: SortCache | None = None) -> Intervals:
        """The intervals of a method. None stands for the run's own, as it was asked for."""
        if self.monotone is None:
            return self._own_intervals(method, cache)
        source, maps = self.monotone
        own = self._own_intervals(None if maps.directions.all() else method, cache)
        of_entries, _ = source.replicates.rescaled(recentre=False)
        replicates = of_entries.values, self.replicates.values
        return MonotoneIntervals(own, source.intervals(method), maps, replicates)

    def _own_intervals(self, method: str | None, cache: SortCache | None) -> Intervals:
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
            first = " Do that for the result that this one comes from." if self.is_derived else ""
            raise ValueError(
                f"This result lacks what `method={name!r}` needs. Call `bootstrap` again with "
                f"`method={name!r}, bootstrap_result=result, n_resamples=0`.{first}"
            )
        is_default = self.is_default and not method
        return Intervals(
            replicates, name, self.conventions, self.form, is_default, cache, self.has_bias_rule
        )
