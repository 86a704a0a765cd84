"""The exact test of a statistic that is a sum in disguise, such as a difference of means."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data
from fastboot._driver.testing import Outcome
from fastboot._evaluators.base import Evaluator
from fastboot._inference import convolution
from fastboot._inference.pvalues import PValue
from fastboot._parallel.task import in_pieces
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._typing import Array, Floats, Indices

_PROBES = 64
_PADDING: tuple[Any, ...] = (1, "edge"), (2, "constant")  # for a lane's values, and their chances


class _Totals(NamedTuple):
    """Of the scores that go to the first sample."""

    law: Floats | None
    observed: int
    probed: Indices
    ends: Indices  # in the arrangements of `_extreme`


def by_convolution(
    observed: Evaluator,
    source: Evaluator,
    draws: Sequence[Draw],
    strata: Sequence[Indices] | None,
    alternative: str,
) -> Outcome | None:
    """`draws` are random arrangements of the `source`. None if the statistic is no such sum."""
    data, estimate = observed.data, observed.estimate
    if data.lanes is None or len(data.variables) > 2 or not all(map(is_real, data.arrays())):
        return None
    probes, rows = in_pieces(source.replicates(draws), 0, _PROBES), drawn_rows(draws, 0, _PROBES)[0]
    found = []
    for lane in np.ndindex(estimate.shape):
        own = data.lane(lane[len(lane) - len(data.lanes) :])
        totals = _totals(own, rows, strata)
        if totals is None or totals.law is None:
            return None
        # Random arrangements miss rare rows, so the two most extreme ones are tried as well.
        outputs = lane[: len(lane) - len(data.lanes)]
        ends = [observed.estimate_on(_extreme(own, strata, sign))[outputs] for sign in (-1, 1)]
        steps = np.append(totals.probed, totals.ends) - totals.observed
        changes = np.append(probes[lane], ends) - estimate[lane]
        slope = steps @ changes / (steps @ (1.0 * steps) or 1)
        values = np.concatenate(own.arrays(), dtype=np.float64)
        is_rounded = np.any(values % 1) and np.array_equal(values, values.astype(np.float32))
        slack = 1e-6 * (1 + steps.std() / 1e3) + 1e-5 * steps.std() * is_rounded
        if not np.abs(changes - slope * steps).max() <= abs(slope) * slack:
            return None
        possible = np.flatnonzero(totals.law)[:: -1 if slope < 0 else 1]
        changes, chances = slope * (possible - totals.observed), totals.law[possible]
        lower, upper = chances[changes <= 0].sum(), chances[changes >= 0].sum()
        tails = {"less": lower, "greater": upper, "two-sided": 2 * min(lower, upper)}
        found.append((np.clip(tails[alternative], 1e-300, 1), estimate[lane] + changes, chances))
    longest = max(len(each[1]) for each in found)
    null, chances = (
        np.reshape(
            [np.pad(e[i], (0, longest - len(e[i])), how) for e in found], (*estimate.shape, -1)
        )
        for i, how in _PADDING
    )
    pvalue, none = np.reshape([e[0] for e in found], estimate.shape), np.zeros(estimate.shape)
    return Outcome(
        estimate, null, PValue(pvalue, none), none.astype(int), True, probabilities=chances
    )


def _totals(data: Data, rows: Indices, strata: Sequence[Indices] | None) -> _Totals | None:
    whole = convolution.as_whole(np.concatenate(data.arrays(), dtype=np.float64))
    if whole is None:
        return None
    n = data.sizes[0]
    if len(data.samples) == 1:  # a row is swapped if its number is past the data's
        gaps = whole[:n] - whole[n:] if len(whole) > n else whole
        gaps = gaps // (np.gcd.reduce(gaps) or 1)
        probed = ((rows < n) == (gaps > 0)) @ np.abs(gaps)
        ends = np.array([0, np.abs(gaps).sum()])
        return _Totals(convolution.law_of_signs(np.abs(gaps)), gaps[gaps > 0].sum(), probed, ends)
    codes = np.zeros(len(whole), dtype=np.intp) if strata is None else np.concatenate(strata)
    is_first = np.arange(len(whole)) < n
    scores = (whole - whole.min()) // (np.gcd.reduce(whole - whole.min()) or 1)
    probed, observed = scores[np.argsort(codes, kind="stable")][rows].sum(axis=1), scores[:n].sum()
    ends = np.array([scores[_dealt(sign * scores, codes)][:n].sum() for sign in (-1, 1)])
    if 2 * n > len(whole):  # the smaller sample is the quicker to follow
        is_first = ~is_first
        probed, observed, ends = (scores.sum() - each for each in (probed, observed, ends))
    members = [codes == each for each in np.unique(codes)]
    sizes = [int(np.count_nonzero(each & is_first)) for each in members]
    law = convolution.law_of_subsets([scores[each] for each in members], sizes)
    return _Totals(law, observed, probed, ends)


def _dealt(values: Array, codes: Indices) -> Indices:
    """An order of the pooled rows in which each stratum's first places get its largest values."""
    order = np.empty(len(values), dtype=np.intp)
    order[np.argsort(codes, kind="stable")] = np.lexsort([-values, codes])
    return order


def _extreme(data: Data, strata: Sequence[Indices] | None, sign: int) -> Data:
    """Rearranged so that the first sample's sum is greatest, or for a negative `sign` least."""
    values = np.concatenate(data.arrays(), dtype=np.float64)
    n = data.sizes[0]
    if len(data.variables) == 1:
        return data.with_column((0, 0), sign * np.abs(values))
    codes = np.zeros(len(values), dtype=np.intp) if strata is None else np.concatenate(strata)
    dealt = values[_dealt(sign * values, codes if data.samples[1:] else np.arange(2 * n) % n)]
    return data.with_column((0, 0), dealt[:n]).with_column((1, 0), dealt[n:])
