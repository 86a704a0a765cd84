"""Recognises a test statistic that is a sum in disguise, as a difference of means is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.arrays import is_real
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator
from fastboot._inference.convolution import as_scaled_integers, is_within_limits
from fastboot._parallel.task import run_serially
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._typing import Array, Floats, Indices

_N_PROBES = 64


class ScoreSum(NamedTuple):
    """The sum of the whole, non-negative scores that an arrangement picks."""

    scores: list[Indices]  # of each stratum
    n_picked: list[int] | None  # from each stratum; None if each score is picked by a coin's flip
    observed: int


class LinearInSum(NamedTuple):
    """An output that changes by `slope` for each unit by which `total` does."""

    total: ScoreSum
    slope: float


def as_sums(
    observed: Evaluator, source: Evaluator, draws: Sequence[Draw], strata: Sequence[Indices] | None
) -> list[LinearInSum] | None:
    """Each output in flat order, or None if any is no such sum, or has too many possible values.

    `draws` are random arrangements of the rows of `source`.
    """
    data, estimate = observed.data, observed.estimate
    if data.lanes is None or len(data.variables) > 2 or not all(map(is_real, data.arrays())):
        return None
    whole_by_lane = {}
    for index in np.ndindex(data.lanes):
        whole = as_scaled_integers(np.concatenate(data.lane(index).arrays(), dtype=np.float64))
        if whole is None:
            return None
        total, _ = _as_total(whole, data, np.empty((0, data.sizes[0]), np.intp), strata)
        if not is_within_limits(total.scores, total.n_picked):  # before any probe takes memory
            return None
        whole_by_lane[index] = whole

    probes = run_serially(source.replicates(draws), 0, _N_PROBES)
    probed_rows = drawn_rows(draws, 0, _N_PROBES)[0]
    n_output_axes = estimate.ndim - len(data.lanes)
    outputs = []
    for index in np.ndindex(estimate.shape):
        lane = data.lane(index[n_output_axes:])
        values = np.concatenate(lane.arrays(), dtype=np.float64)
        whole = whole_by_lane[index[n_output_axes:]]
        total, tried_totals = _as_total(whole, data, probed_rows, strata)
        # Random arrangements miss rare rows, so the two most extreme ones are tried as well.
        tried = probes[index]
        for sign in (-1, 1):
            extreme = attempt(observed.estimate_on, _most_extreme(lane, strata, sign))
            if extreme is UNKNOWN:
                return None
            tried = np.append(tried, extreme[index[:n_output_axes]])
        slope = _exact_slope(tried_totals - total.observed, tried - estimate[index], values)
        if slope is None:
            return None
        outputs.append(LinearInSum(total, slope))
    return outputs


def _as_total(
    whole: Array, data: Data, rows: Indices, strata: Sequence[Indices] | None
) -> tuple[ScoreSum, Indices]:
    if len(data.samples) == 1:
        return _under_sign_flips(whole, data.sizes[0], rows)
    return _under_relabelling(whole, data.sizes[0], rows, strata)


def _exact_slope(steps: Indices, changes: Floats, values: Floats) -> float | None:
    """The slope of `changes` on `steps`, if they are proportional up to the `values`' rounding."""
    slope = steps @ changes / (steps @ steps.astype(np.float64) or 1)
    tolerance = 1e-6 * (1 + steps.std() / 1e3)
    if np.any(values % 1) and np.array_equal(values, values.astype(np.float32)):
        tolerance += 1e-5 * steps.std()
    is_linear = np.abs(changes - slope * steps).max() <= abs(slope) * tolerance
    return float(slope) if is_linear else None


def _under_sign_flips(whole: Array, n: int, rows: Indices) -> tuple[ScoreSum, Indices]:
    """The sum of the positive differences, and its values: under `rows`, least and greatest."""
    differences = whole[:n] - whole[n:] if len(whole) > n else whole
    differences = differences // (np.gcd.reduce(differences) or 1)
    scores = np.abs(differences)
    # A row is flipped if its number is past the data's.
    probed = ((rows < n) == (differences > 0)) @ scores
    total = ScoreSum([scores], None, differences[differences > 0].sum())
    return total, np.append(probed, [0, scores.sum()])


def _under_relabelling(
    whole: Array, n_first: int, rows: Indices, strata: Sequence[Indices] | None
) -> tuple[ScoreSum, Indices]:
    """The sum of one sample's scores, and its values: under `rows` and the two extremes."""
    codes = np.zeros(len(whole), dtype=np.intp) if strata is None else np.concatenate(strata)
    scores = (whole - whole.min()) // (np.gcd.reduce(whole - whole.min()) or 1)
    is_picked, observed = np.arange(len(whole)) < n_first, scores[:n_first].sum()
    probed = scores[np.argsort(codes, kind="stable")][rows].sum(axis=1)
    extremes = [scores[_largest_first(sign * scores, codes)][:n_first].sum() for sign in (-1, 1)]
    tried = np.append(probed, extremes)
    if 2 * n_first > len(whole):  # the smaller sample's distribution is the quicker to find
        is_picked, observed, tried = ~is_picked, scores.sum() - observed, scores.sum() - tried
    members = [codes == code for code in np.unique(codes)]
    n_picked = [int(np.count_nonzero(stratum & is_picked)) for stratum in members]
    return ScoreSum([scores[stratum] for stratum in members], n_picked, observed), tried


def _largest_first(values: Array, codes: Indices) -> Indices:
    """An order of the pooled rows in which each stratum's first places get its largest values."""
    order = np.empty(len(values), dtype=np.intp)
    order[np.argsort(codes, kind="stable")] = np.lexsort([-values, codes])
    return order


def _most_extreme(data: Data, strata: Sequence[Indices] | None, sign: int) -> Data:
    """The arrangement in which the first sample's sum is greatest, or for `sign` -1 least."""
    values, n = np.concatenate(data.arrays(), dtype=np.float64), data.sizes[0]
    if len(data.variables) == 1:
        return data.with_column((0, 0), sign * np.abs(values))
    if len(data.samples) == 1:  # values move only within their pair
        codes = np.arange(2 * n) % n
    else:
        codes = np.zeros(len(values), dtype=np.intp) if strata is None else np.concatenate(strata)
    arranged = values[_largest_first(sign * values, codes)]
    return data.with_column((0, 0), arranged[:n]).with_column((1, 0), arranged[n:])
