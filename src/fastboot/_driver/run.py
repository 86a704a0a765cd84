"""What a bootstrap is asked for, and what it drew."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._driver.labels import Labels
from fastboot._inference.intervals import Replicates
from fastboot._inference.methods import METHODS
from fastboot._inference.summaries import Intervals
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import Rules, Scheme, as_scheme
from fastboot._typing import Key, immutable


class Options(NamedTuple):
    """How to bootstrap. The run has what all of its `methods` need; None is the default one."""

    scheme: Scheme
    methods: tuple[str | None, ...]
    n_resamples: int | None  # None for every distinct resample
    key: Key
    execution: Execution

    @classmethod
    def of(
        cls,
        scheme: Any,
        method: Any,
        n_resamples: Any,
        rng: Any,
        random_state: Any,
        workers: Any,
        progress: Any,
        fewest: int = 1,
    ) -> "Options":
        """From the user's arguments."""
        every = isinstance(n_resamples, float) and n_resamples == np.inf
        return cls(
            as_scheme(scheme),
            (None if method is None else _checks.choice("method", method, METHODS),),
            None if every else _checks.integer("n_resamples", n_resamples, fewest),
            draw_key(rng, random_state),
            Execution.of(workers, progress),
        )

    @property
    def needs_rows(self) -> str | None:
        """Why the observations behind a table must be written out."""
        if self.n_resamples is None:
            return "every resample is to be listed"
        return "it is studentized" if "studentized" in self.methods else None


class Deferred:
    """A value that costs calls of the user's function, and so waits until it is needed."""

    def __init__(self, compute: Callable[[], Any] | None = None, value: Any = None):
        self.compute, self.value = compute, value

    def get(self) -> Any:
        if (compute := self.compute) is not None:
            self.value, self.compute = compute(), None
        return self.value


NOTHING_DEFERRED = Deferred()


@immutable
class Run:
    """What a bootstrap drew, apart from how it is summarised, in the result's shape."""

    replicates: Replicates
    late_acceleration: Deferred
    rules: Rules
    method: str  # the default, if that was asked for, and otherwise the first that was
    key: Key
    engine: str
    labels: Labels
    reason: str | None = None  # why the statistic is not compiled
    n_foreign: int = 0  # leading replicates that came from another stream or library
    resumed_by: tuple[Key, ...] = ()  # marks of the generators that go on with its stream
    warnings: tuple[str, ...] = ()  # for whoever shows it to the user
    is_default: bool = False  # no method was named, so its interval is promised to cover
    late_widening: Deferred = NOTHING_DEFERRED  # gives fields of `Replicates`

    def intervals(self, method: str | None, sorts: dict[bool, Any] | None = None) -> Intervals:
        """None stands for the run's own method, as it was asked for."""
        replicates, name = self.replicates, method or self.method
        self.rules.check(name)
        needs = METHODS[name]
        if needs.needs_expansion and replicates.expansion is None:
            replicates = replicates.having(**self.late_widening.get() or {})
        if needs.needs_jackknife and replicates.acceleration is None:
            replicates = replicates.having(acceleration=self.late_acceleration.get())
        if (
            (needs.needs_jackknife and replicates.acceleration is None)
            or (needs.needs_expansion and replicates.expansion is None)
            or (needs.needs_errors and replicates.errors is None)
            or (needs.needs_null and replicates.under_null is None)
        ):
            raise ValueError(
                f"This result lacks what `method={name!r}` needs. Call `bootstrap` again with "
                f"`method={name!r}, bootstrap_result=result, n_resamples=0`."
            )
        return Intervals(replicates, name, self.rules, self.is_default and not method, sorts)
