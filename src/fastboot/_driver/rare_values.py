"""A floor for the p-value of a test of means, when nearly all of a sample has one value.

Resamples of such a sample lack the events that it lacks, so the studentized test rejects too often.
"""

from typing import NamedTuple

import numpy as np
import scipy

from fastboot._data.samples import Data
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options
from fastboot._evaluators.base import Rebindable
from fastboot._evaluators.statistic import Statistic
from fastboot._inference import pvalues
from fastboot._parallel.execution import Execution
from fastboot._schemes.scheme import ORDINARY
from fastboot._traits.few_events import FEW
from fastboot._traits.typical_values import OtherGroups
from fastboot._typing import Floats, Key, Mask
from fastboot.stat import mean_difference

_N_RESAMPLES = 999
_BITS = 30  # values that were worked out from a jackknife are accurate to so many


def has_rare_values(arrays: list[Floats], is_paired: bool) -> bool:
    """Whether some sample has one value in most of its rows, and other values in only a few."""
    for x in [arrays[0] - arrays[1]] if is_paired and len(arrays) == 2 else arrays:
        ordered = np.sort(x)
        n_others = min(x.shape[-1] // 2, FEW)
        # A run of all but `n_others` values starts at one of these positions.
        starts, ends = ordered[..., : n_others + 1], ordered[..., -n_others - 1 :]
        if (ends - starts <= np.abs(ordered).max() / 2**_BITS).any():
            return True
    return False


def rounded(arrays: list[Floats]) -> list[Floats]:
    """Make equal the values that differ only by rounding error."""
    size = np.max([np.abs(x).max(axis=-1, keepdims=True) for x in arrays], axis=0)
    unit = np.ldexp(1.0, np.frexp(size)[1] - _BITS)
    return [np.round(x / unit) * unit for x in arrays]


class CountTest(NamedTuple):
    """A lower bound for the p-value: the larger of rule 4's and the sign test's."""

    pvalue: Floats  # NaN where neither applies
    can_stand_alone: Mask  # rule 4 applies, and knows the size of an event


def count_test(
    data: Data,
    other_groups: OtherGroups | None,
    value: float,
    alternative: str,
    key: Key,
    execution: Execution,
) -> CountTest:
    """Test that the mean of one variable, or the difference of two means, is this `value`."""
    arrays = data.arrays()
    observed = Statistic.of(np.mean if len(arrays) == 1 else mean_difference).bind(data)
    options = Options(ORDINARY, (None,), _N_RESAMPLES, key, execution)
    run = resample(Problem(Rebindable(observed), data, other_groups=other_groups), options)
    facts, estimate = run.replicates.facts, observed.estimate
    follows_count = np.zeros(estimate.shape, dtype=bool)
    can_stand_alone = np.ptp(run.replicates.values, axis=-1) > 0
    if facts.event_limits is not None:
        follows_count |= facts.event_limits.applies
    if facts.missing_events is not None:
        span = np.nan_to_num(facts.missing_events.span)
        follows_count |= span.any(axis=-1)
        # If no number of such events gives the null value, the real ones have another size.
        reach = np.where(value < estimate, span[..., 0], span[..., 1]) * (1 + 2.0**-_BITS)
        can_stand_alone = can_stand_alone | (np.abs(value - estimate) <= reach)
    pvalue = np.full(estimate.shape, np.nan)
    if follows_count.any():
        values = np.full(estimate.shape, value)
        of_interval = pvalues.from_intervals(run.intervals(None), values, alternative)
        pvalue = np.where(follows_count, of_interval, np.nan)
    if len(data.samples) == 1:
        differences = arrays[0] - (arrays[1] if len(arrays) == 2 else 0) - value
        n_rows = differences.shape[-1]
        most_nonzero = min(FEW, n_rows if len(arrays) == 2 else n_rows // 2)
        pvalue = np.fmax(pvalue, _sign_test(differences, most_nonzero, alternative))
    return CountTest(pvalue, can_stand_alone & follows_count)


def _sign_test(differences: Floats, most_nonzero: int, alternative: str) -> Floats:
    """The exact p-value if only a few differences are not 0, as in McNemar's test, or else NaN."""
    n_above, n_below = (differences > 0).sum(axis=-1), (differences < 0).sum(axis=-1)
    n = n_above + n_below
    of_greater, of_less = (scipy.special.bdtr(k, n, 0.5) for k in (n_below, n_above))
    pvalue = {"greater": of_greater, "less": of_less}.get(alternative)
    if pvalue is None:
        pvalue = np.minimum(2 * np.minimum(of_greater, of_less), 1)
    return np.where(n <= most_nonzero, pvalue, np.nan)
