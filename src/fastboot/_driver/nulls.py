"""Null hypotheses under which the data is rearranged, pooled or simulated. Each is a `Null`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._data.labels import label_codes
from fastboot._data.samples import Sample
from fastboot._driver.exact_sums import by_convolution
from fastboot._driver.testing import Outcome, Tally, UnderNull
from fastboot._evaluators.base import Evaluator
from fastboot._inference.convolution import MOST_DECIMALS
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import MAX_VALUES, Task
from fastboot._schemes import permutations
from fastboot._schemes.draw import with_replacement
from fastboot._typing import Key, immutable
from fastboot._warn import warn

SOURCES = {"pooled": slice(None), "first": slice(1), "second": slice(1, 2)}
_MOST_LISTED = 10**7  # if there is another way to their distribution


@immutable
class Permuted:
    """Rearranging the data changes nothing. If it has up to `count` ways, all are used."""

    kind: str
    strata: Any
    clusters: Any

    def __call__(self, observed: Evaluator, tally: Tally, count: Any, key: Key) -> Outcome:
        data = observed.data
        codes = None if self.strata is None else label_codes("strata", self.strata, data)
        if self.clusters is None:
            arrangements = permutations.TYPES[self.kind](data, codes)
        else:
            clusters = label_codes("clusters", self.clusters, data)
            arrangements = permutations.of_clusters(self.kind, data, codes, clusters)
        total, source = arrangements.total(), observed.drawing_from(arrangements.source)
        exact, may_convolve = total <= count, self.kind != "pairings" and self.clusters is None
        if (
            exact
            and total > _MOST_LISTED
            and count == math.inf
            and may_convolve
            and tally.keeps_all
        ):
            probes = arrangements.draws(FIXED_KEY)
            if found := by_convolution(observed, source, probes, codes, tally.alternative):
                return found
        if exact and total > MAX_VALUES:
            raise MemoryError(
                f"There are about 10^{arrangements.log_count / math.log(10):,.0f} arrangements, "
                f"and the limit is {MAX_VALUES:,}. Only a sum or a difference of means can do "
                f"without listing them, for arrays or Series with up to {MOST_DECIMALS} decimals "
                "and few enough possible totals. Pass a smaller `n_resamples`."
            )
        task = source.replicates(arrangements.draws(None if exact else key))

        def pilot() -> Task:  # the first arrangements in turn are all much like the data
            return source.replicates(arrangements.draws(FIXED_KEY)) if exact else task

        outcome = tally(
            UnderNull(observed, task, int(min(count, total)), source.data, exact, pilot)
        )
        moves_rows = self.kind == "pairings" and data.lanes is None and len(data.variables) == 1
        if moves_rows and np.allclose(outcome.null, outcome.null[..., :1], 1e-9, 0):
            warn(
                "Reordering a single sample moves whole rows, and this statistic does not depend "
                "on their order. To test two columns for independence, pass them as two samples."
            )
        return outcome


@dataclass(frozen=True)
class Pooled:
    """The samples share one distribution, so all are drawn from one of the `SOURCES`."""

    source: str

    def __call__(self, observed: Evaluator, tally: Tally, count: Any, key: Key) -> Outcome:
        data = observed.data
        pools = data.of([Sample((pool,)) for pool in data.pools(SOURCES[self.source])])
        task = drawn_like(observed, observed.drawing_from(pools), key)
        return tally(UnderNull(observed, task, count, pools))


@dataclass(frozen=True)
class FromDistribution:
    """Each sample comes from its own of the `samplers`. All lanes share the simulated data."""

    samplers: Sequence[Callable[..., Any]]

    def __call__(self, observed: Any, tally: Tally, count: Any, key: Key) -> Outcome:
        shape = observed.estimate.shape[: observed.estimate.ndim - len(observed.data.lanes)]
        task = observed.simulated(self.samplers, shape)
        return tally(UnderNull(observed, task, count, observed.data, shape=shape))


def drawn_like(observed: Evaluator, source: Evaluator, key: Key) -> Task:
    """Replicates of resamples of `source` that have the observed samples' sizes."""
    sizes = enumerate(zip(source.data.sizes, observed.data.sizes, strict=True))
    return source.replicates(
        [with_replacement(key, i, n_rows, size) for i, (n_rows, size) in sizes]
    )
