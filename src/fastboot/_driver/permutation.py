"""The permutation test: by drawing or listing arrangements, or for a sum by convolution."""

import math
from dataclasses import replace

import numpy as np

from fastboot._data.labels import label_codes
from fastboot._data.samples import Data
from fastboot._driver.exact_sums import by_convolution
from fastboot._driver.hypothesis import ResamplingTest
from fastboot._driver.joint import Adjustment
from fastboot._driver.many_tests import Test
from fastboot._driver.nulls import Permuted
from fastboot._driver.tallies import Outcome
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.convolution import MOST_DECIMALS
from fastboot._keys import FIXED_KEY
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import MAX_VALUES
from fastboot._schemes import permutations
from fastboot._schemes.censored import of_last_variable
from fastboot._schemes.permutations import Arrangements
from fastboot._schemes.shuffled_column import of_columns
from fastboot._traits.traits import Traits
from fastboot._typing import Indices, Key, RowLabels, immutable
from fastboot._warn import warn
from fastboot.stat import mean_difference

MOST_LISTED = 10**7  # arrangements, if there is another way to their distribution


@immutable
class PermutationTest:
    """A `Test`. `kind` is the user's `permutation_type`."""

    kind: str
    strata: RowLabels | None
    clusters: RowLabels | None
    alternative: str
    execution: Execution
    adjustment: Adjustment  # only max-t and cluster mass are applied here
    permuted_columns: tuple[int, ...] = ()  # their positions in a long frame
    copies_frame: bool = False  # as in `shuffled_column.py`
    keeps_replicates: bool = True

    def without_replicates(self) -> Test:
        return replace(self, keeps_replicates=False)

    def _strata(self, data: Data) -> list[Indices] | None:
        return None if self.strata is None else label_codes("strata", self.strata, data)

    def arrangements(self, data: Data, of_censored_times: bool = False) -> Arrangements:
        strata = self._strata(data)
        if of_censored_times:
            return of_last_variable(self.kind, data, strata, self.clusters is not None)
        clusters = None if self.clusters is None else label_codes("clusters", self.clusters, data)
        if self.permuted_columns:
            labels = (None if codes is None else codes[0] for codes in (strata, clusters))
            return of_columns(data, self.permuted_columns, self.copies_frame, *labels)
        if clusters is None:
            return permutations.TYPES[self.kind](data, strata)
        return permutations.of_clusters(self.kind, data, strata, clusters)

    def __call__(self, traits: Traits, n_resamples: float, key: Key) -> Outcome:
        data = traits.evaluator.data
        deals_rows = self.kind == "independent" and self.clusters is None
        if not self.keeps_replicates and deals_rows and traits.follows_mean_difference:
            traits = Traits(Statistic.of(mean_difference).bind(data))  # a quicker equivalent
        arrangements = self.arrangements(data, traits.of_censored_times)
        if n_resamples == math.inf and arrangements.total() > MOST_LISTED:
            outcome = self._by_convolution(traits, arrangements)
            if outcome:
                return outcome
        if n_resamples > MAX_VALUES and MAX_VALUES < arrangements.total() <= n_resamples:
            raise MemoryError(
                f"There are about 10^{arrangements.log_count / math.log(10):,.0f} arrangements, "
                f"and the limit is {MAX_VALUES:,}. Only a sum or a difference of means can do "
                f"without listing them, for arrays or Series with up to {MOST_DECIMALS} decimals "
                "and few enough possible totals. Pass a smaller `n_resamples`."
            )
        test = ResamplingTest(
            Permuted(arrangements),
            self.alternative,
            self.execution,
            self.adjustment,
            self.keeps_replicates,
        )
        outcome = test(traits, n_resamples, key)
        moves_rows = self.kind == "pairings" and data.lanes is None and len(data.variables) == 1
        if (
            moves_rows
            and self.keeps_replicates
            and np.allclose(outcome.null, outcome.null[..., :1], 1e-9, 0)
        ):
            warn(
                "Reordering a single sample moves whole rows, and this statistic does not depend "
                "on their order. To test two columns for independence, pass them as two samples."
            )
        return outcome

    def _by_convolution(self, traits: Traits, arrangements: Arrangements) -> Outcome | None:
        if (
            self.kind == "pairings"
            or self.clusters is not None
            or self.adjustment.is_joint
            or self.permuted_columns
        ):
            return None
        source = traits.evaluator.drawing_from(arrangements.source)
        sums = traits.as_sums(
            source, arrangements.draws(FIXED_KEY), self._strata(traits.evaluator.data)
        )
        return by_convolution(traits.evaluator.estimate, sums, self.alternative) if sums else None
