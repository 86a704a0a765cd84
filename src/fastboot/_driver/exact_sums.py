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
from fastboot._typing import Floats, Indices

_PROBES = 64
_PADDING: tuple[Any, ...] = (1, "edge"), (2, "constant")  # for a lane's values, and their chances


class _Totals(NamedTuple):
    """Of the scores that go to the first sample."""

    law: Floats | None
    observed: int
    probed: Indices


def by_convolution(
    observed: Evaluator,
    source: Evaluator,
    draws: Sequence[Draw],
    strata: Sequence[Indices] | None,
    alternative: str,
) -> Outcome | None:
    """`draws` are random arrangements of the `source`. None if the statistic is no such sum."""
    data, estimate = observed.data, observed.estimate
    if (
        data.lanes != estimate.shape
        or len(data.variables) > 2
        or not all(map(is_real, data.arrays()))
    ):
        return None
    probes, rows = in_pieces(source.replicates(draws), 0, _PROBES), drawn_rows(draws, 0, _PROBES)[0]
    found = []
    for lane in np.ndindex(estimate.shape):
        totals = _totals(data.lane(lane), rows, strata)
        if totals is None or totals.law is None:
            return None
        steps, changes = totals.probed - totals.observed, probes[lane] - estimate[lane]
        slope = steps @ changes / (steps @ (1.0 * steps) or 1)
        if not np.abs(changes - slope * steps).max() <= 1e-6 * abs(slope) * (1 + steps.std() / 1e3):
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
        return _Totals(convolution.law_of_signs(np.abs(gaps)), gaps[gaps > 0].sum(), probed)
    codes = np.zeros(len(whole), dtype=np.intp) if strata is None else np.concatenate(strata)
    is_first = np.arange(len(whole)) < n
    scores = (whole - whole.min()) // (np.gcd.reduce(whole - whole.min()) or 1)
    probed, observed = scores[np.argsort(codes, kind="stable")][rows].sum(axis=1), scores[:n].sum()
    if 2 * n > len(whole):  # the smaller sample is the quicker to follow
        is_first, probed, observed = ~is_first, scores.sum() - probed, scores.sum() - observed
    members = [codes == each for each in np.unique(codes)]
    sizes = [int(np.count_nonzero(each & is_first)) for each in members]
    return _Totals(
        convolution.law_of_subsets([scores[e] for e in members], sizes), observed, probed
    )
