"""Limits for a statistic of Kaplan-Meier curves, where events are few or few rows are at risk.

No resample has an event before the first, or follows anyone past the last observation. Fay,
Brittain and Proschan's (2013) beta product limits allow for both, and without censoring they are
Clopper and Pearson's. Like those, they are quantiles of the curve under random gamma weights, with
one more row that goes against the limit. The variates pass through the statistic's finish, as those
of `few_events.py` do, so a difference of two curves gets limits too.

A *summary* is one output of a curve's reduction, such as the survival at one time. Arrays here
start with an axis for the summaries, and then have the lanes'.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._core import ExtraRow
from fastboot._data.samples import Data, Sample
from fastboot._evaluators.base import Traced
from fastboot._inference.facts import EVENT_RANKS, N_EVENT_VARIATES
from fastboot._keys import FIXED_KEY, generator
from fastboot._parallel.task import RANGE_CELLS
from fastboot._schemes.draw import Draw
from fastboot._statistics.expression import Expression, raise_on_hazards
from fastboot._statistics.risk_sets import KaplanMeier
from fastboot._traits.few_events import FEW
from fastboot._traits.missing_events import effective_units
from fastboot._typing import Floats, Indices, Mask

_NUDGE = 1e-6  # relative to a summary
_FEWEST_AT_A_TIME = 8  # variates, which share a pass over the rows
_EXPONENTIAL_QUANTILES = -np.log((np.arange(N_EVENT_VARIATES) + 0.5) / N_EVENT_VARIATES)


class _Rows(NamedTuple):
    """The rows of one curve, in one lane."""

    numbers: Indices  # in their sample
    times: Floats
    events: Floats
    frequencies: Floats  # the number of observations that each stands for
    weights: Floats  # of each of those observations


class _Support(NamedTuple):
    """How much data each summary rests on."""

    times: Floats  # the last time at which it reads the curve
    n_events: Floats  # up to that time
    n_surviving: Floats  # the observations that are known to outlive that time

    @property
    def is_sparse(self) -> Mask:
        is_certain = (self.times == 0) & (self.n_events == 0)  # a curve starts at 1
        return (np.minimum(self.n_events, self.n_surviving) <= FEW) & ~is_certain


@np.errstate(all="ignore")
def limits(traced: Traced, data: Data, draws: Sequence[Draw]) -> Floats | None:
    """As `Facts.beta_product`; None if no entry rests on a sparse part of a curve."""
    by_curve: dict[Hashable, list[KaplanMeier]] = defaultdict(list)
    for reduction in traced.expression.reductions.values():
        if reduction.is_survival_curve:
            by_curve[reduction.columns].append(reduction)
    curves = [_Curve(reductions, traced, data) for reductions in by_curve.values()]
    if not any(curve.is_sparse.any() for curve in curves):
        return None
    is_sparse = np.concatenate([curve.is_sparse for curve in curves])
    by_side = [curve.variates(number, draws) for number, curve in enumerate(curves)]
    lower, upper = np.concatenate(by_side, axis=1)
    finish = _Finish(traced, [reduction for curve in curves for reduction in curve.reductions])

    directions = finish.directions(lower, upper)  # (*estimate's shape, summaries)
    applies = ((directions != 0) & np.moveaxis(is_sparse, 0, -1)).any(axis=-1)
    if not applies.any():
        return None
    found = np.full((*applies.shape, 2, len(EVENT_RANKS)), np.nan)
    falls = directions < 0
    for pattern in np.unique(falls[applies], axis=0):
        entries = applies & (falls == pattern).all(axis=-1)
        is_reversed = pattern.reshape(-1, *[1] * (lower.ndim - 1))
        for side, sign in enumerate((-1, 1)):
            variates = finish(np.where(is_reversed == (sign < 0), upper, lower))[entries]
            # An undefined one, such as a difference of two infinite medians, could be anything.
            variates = np.where(np.isnan(variates), sign * np.inf, variates)
            found[..., side, :][entries] = -sign * np.sort(-sign * variates)[..., EVENT_RANKS]
    return found


class _Curve:
    """The reductions that summarise one curve."""

    def __init__(self, reductions: list[KaplanMeier], traced: Traced, data: Data) -> None:
        self.reductions, self.data = reductions, data
        self.sample, self.lanes = reductions[0].sample, reductions[0].lanes
        self.observed = np.concatenate([traced.observed[r.key][..., 0] for r in reductions])
        self.rows_and_support: dict[Any, tuple[_Rows, _Support]] = {}  # by the lane's index
        self.is_sparse = np.zeros(self.observed.shape, dtype=bool)
        by_lane = zip(np.ndindex(self.lanes), reductions[0].rows_by_lane(), strict=True)
        for lane, (numbers, values) in by_lane:
            rows = _weighted_rows(data.samples[self.sample], numbers, *values)
            times = [r.times_read(traced.observed[r.key][:, *lane, 0]) for r in reductions]
            if len(rows.times):
                support = _support(rows, np.concatenate(times))
                self.rows_and_support[lane] = rows, support
                self.is_sparse[:, *lane] = support.is_sparse

    def variates(self, number: int, draws: Sequence[Draw]) -> Floats:
        """The summaries of the lower curve and the upper: (2, summaries, *lanes, variates).

        Each `number` has its own random stream.
        """
        variates = np.full((2, *self.observed.shape, N_EVENT_VARIATES), np.nan)
        is_median = np.concatenate([[r.is_median] * r.n_outputs for r in self.reductions])
        for lane, (rows, support) in self.rows_and_support.items():
            # The curve up to a time does not depend on what follows, but a median's may lie later.
            horizon = np.inf if is_median.any() else support.times.max()
            lower, upper = self._under_gamma_weights(rows, horizon, generator(FIXED_KEY, number))
            has_no_events = (support.n_events == 0) & ~is_median
            if draws[self.sample].unit_of_row is not None and has_no_events.any():
                # Events might come a cluster at a time, so the clusters are what to count.
                # A power turns Beta(rows, 1) variates into Beta(clusters, 1) ones.
                power = _effective_rows(rows) / self._effective_clusters(rows, draws[self.sample])
                greatest = self.observed[:, *lane][has_no_events, None]
                lower[has_no_events] = greatest * (lower[has_no_events] / greatest) ** power
            variates[:, :, *lane] = lower, upper
        return variates

    def _effective_clusters(self, rows: _Rows, draw: Draw) -> Floats:
        is_included = np.zeros(self.data.sizes[self.sample], dtype=bool)
        is_included[rows.numbers] = True
        return effective_units(draw, self.data, self.sample, is_included).number

    def _under_gamma_weights(self, rows: _Rows, horizon: float, rng: np.random.Generator) -> Floats:
        """One lane's variates. Rows that are alike up to the `horizon` share one gamma weight."""
        is_later = rows.times > horizon
        times = np.where(is_later, horizon, rows.times)
        distinct_times, time_of_row = np.unique(times, return_inverse=True)
        is_event = (rows.events == 1) & ~is_later
        kinds, kind_of_row = np.unique(2 * time_of_row + is_event, return_inverse=True)
        totals = np.bincount(kind_of_row, rows.frequencies * rows.weights)
        squares = np.bincount(kind_of_row, rows.frequencies * rows.weights**2)
        # These give each kind's weight the mean and the variance of the sum of its rows' weights.
        shapes, scales = totals**2 / squares, squares / totals
        extra_weights = rng.permutation(_EXPONENTIAL_QUANTILES) * squares.sum() / totals.sum()

        n_kinds, columns = len(kinds), (distinct_times[kinds // 2], kinds % 2 * 1.0, scales)
        reducers = [
            reduction.lane_reducer(n_kinds, np.arange(n_kinds), *columns, extra_row=extra_row)
            for extra_row in (ExtraRow.FAILS, ExtraRow.SURVIVES)
            for reduction in self.reductions
        ]
        pieces, step = [], max(_FEWEST_AT_A_TIME, RANGE_CELLS // n_kinds)
        for first in range(0, N_EVENT_VARIATES, step):
            extra = extra_weights[first : first + step]
            weights = rng.standard_gamma(shapes, (len(extra), n_kinds))
            pieces.append(np.concatenate([r.under_counts(weights, extra) for r in reducers]))
        return np.concatenate(pieces, axis=-1).reshape(2, -1, N_EVENT_VARIATES)


def _weighted_rows(
    sample: Sample, numbers: Indices, times: Floats, events: Floats, weights: Floats | None = None
) -> _Rows:
    """The rows that have any weight. `weights` are the curve's own, apart from the sample's."""
    frequencies = np.ones(len(numbers))
    weights = frequencies if weights is None else weights
    if sample.weights is not None:
        if sample.has_frequencies:
            frequencies = sample.weights[numbers]
        else:
            weights = weights * sample.weights[numbers]
    kept = frequencies * weights > 0
    relative_weights = weights[kept] / weights.max(initial=0)
    return _Rows(numbers[kept], times[kept], events[kept], frequencies[kept], relative_weights)


def _effective_rows(rows: _Rows) -> Floats:
    """Kish's effective sample size."""
    return (rows.frequencies @ rows.weights) ** 2 / (rows.frequencies @ rows.weights**2)


def _support(rows: _Rows, times: Floats) -> _Support:
    order = np.argsort(rows.times)
    n_before, n_up_to = (np.searchsorted(rows.times[order], times, s) for s in ("left", "right"))
    events = np.append(0, np.cumsum((rows.frequencies * rows.events)[order]))
    censored = np.append(0, np.cumsum(rows.frequencies[order])) - events
    n_surviving = rows.frequencies.sum() - events[n_up_to] - censored[n_before]
    return _Support(times, events[n_up_to], n_surviving)


class _Finish:
    """The statistic as a function of its curves' summaries. All else stays as it is in the data."""

    def __init__(self, traced: Traced, reductions: list[KaplanMeier]) -> None:
        root = traced.expression.nodes[traced.expression.last]
        if root.function is raise_on_hazards:  # those concern the real function, on real resamples
            root = root.arguments[0]
        self.expression, self.observed = Expression(root), traced.observed
        self.keys = [reduction.key for reduction in reductions]
        self.splits = np.cumsum([reduction.n_outputs for reduction in reductions])[:-1]

    def __call__(self, summaries: Floats) -> Floats:
        """From (summaries, *lanes, k) to (*estimate's shape, k)."""
        pieces, step = [], max(1, int(RANGE_CELLS // self.expression.size))
        for first in range(0, summaries.shape[-1], step):
            chosen = summaries[..., first : first + step]
            changes = dict(zip(self.keys, np.split(chosen, self.splits), strict=True))
            values = self.expression.evaluate(self.observed | changes, None)
            pieces.append(np.broadcast_to(values, (*values.shape[:-1], chosen.shape[-1])))
        return np.concatenate(pieces, axis=-1)

    def directions(self, lower: Floats, upper: Floats) -> Floats:
        """Whether each entry rises (1) or falls (-1) with each summary, or does neither (0).

        That is found between the two curves, where no probability is 0 and no median infinite.
        """
        between = np.where(np.isinf(upper), lower, (lower + upper) / 2).mean(axis=-1, keepdims=True)
        n_summaries = len(between)
        # The last point is not nudged.
        nudges = _NUDGE * np.eye(n_summaries, n_summaries + 1)
        values = self(between * (1 + nudges.reshape(n_summaries, *[1] * (lower.ndim - 2), -1)))
        return np.sign(np.nan_to_num(values[..., :-1] - values[..., -1:]))
