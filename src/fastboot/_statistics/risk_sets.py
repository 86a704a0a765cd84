"""Reductions of censored times. The first column of each has the times, and the second the events.

An event is 1 if the time ends in one, and 0 if it is censored.
"""

from typing import Any

import numpy as np

from fastboot import _core
from fastboot._core import ExtraRow
from fastboot._statistics.column import Column
from fastboot._statistics.expression import RoundingError, Scalar
from fastboot._statistics.keyed import Step
from fastboot._statistics.left_out_curves import LeftOutCurves
from fastboot._statistics.ranks import Ranked
from fastboot._statistics.reordered import partners
from fastboot._typing import Floats, Indices


class KaplanMeier(Ranked):
    """A summary of the Kaplan-Meier curve. A third column, if there is one, has the rows' weights.

    The times must be finite, and none may be negative.
    """

    is_survival_curve = True
    row_cost = 2.0
    is_median = False

    reducer_type: Any  # the kernel's class
    settings: tuple[Floats | float, ...] = ()  # the last arguments of that class

    def __init__(self, *columns: Column, parameter: float = 0.0) -> None:
        super().__init__(*columns, parameter=parameter)
        self.has_quick_jackknife = len(columns) == 2  # its formulas are for rows of equal weight

    def lane_reducer(
        self,
        n_units: int,
        units: Indices,
        *values: Floats,
        extra_row: ExtraRow = ExtraRow.NO_EXTRA_ROW,
    ) -> _core.KaplanMeier:
        times, events = values[:2]
        weights = values[2] if len(values) > 2 else np.ones(len(times))
        return self.reducer_type(
            n_units, units, times, events == 1, weights, extra_row, *self.settings
        )

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        times, events = values
        return self.summarise(LeftOutCurves(times, events == 1))

    def summarise(self, curves: LeftOutCurves) -> Floats:
        """Compute the outputs of each of the curves."""
        raise NotImplementedError

    def times_read(self, outputs: Floats) -> Floats:
        """For each of one lane's `outputs`, the latest time at which it reads the curve."""
        raise NotImplementedError


class SurvivalAt(KaplanMeier):
    """The probability of surviving past each of some `times`."""

    reducer_type = _core.SurvivalAt

    def __init__(self, *columns: Column, times: Floats) -> None:
        super().__init__(*columns)
        self.key = (self.key, times.tobytes())
        self.times = times
        self.settings = (times,)
        self.n_outputs = self.size = len(times)

    def summarise(self, curves: LeftOutCurves) -> Floats:
        return curves.at_times(self.times)

    def times_read(self, outputs: Floats) -> Floats:
        return self.times


class RestrictedMean(KaplanMeier):
    """The area under the curve up to a `limit`, which is kept as `parameter`."""

    reducer_type = _core.RestrictedMean

    def __init__(self, *columns: Column, limit: float) -> None:
        super().__init__(*columns, parameter=limit)
        self.settings = (limit,)

    def rounding(self) -> RoundingError:
        return abs(self) + self.parameter

    def summarise(self, curves: LeftOutCurves) -> Floats:
        return curves.areas(self.parameter)

    def times_read(self, outputs: Floats) -> Floats:
        return np.array([self.parameter])


class MedianCrossing(KaplanMeier):
    """Where the curve crosses a half, as three outputs that the kernel's class describes."""

    REACHES, PASSES, SURVIVAL = range(3)

    reducer_type = _core.MedianCrossing
    n_outputs = 3
    is_median = True

    def rounding(self) -> None:
        return None

    def summarise(self, curves: LeftOutCurves) -> Floats:
        reaches = curves.first_step_below(0.5 + _core.HALF_ROUNDING)
        passes = curves.first_step_below(0.5 - _core.HALF_ROUNDING)
        return np.array([curves.steps[reaches], curves.steps[passes], curves.at_step(reaches)])

    def times_read(self, outputs: Floats) -> Floats:
        return outputs[[self.REACHES, self.PASSES, self.REACHES]]


class Concordance(Ranked):
    """Harrell's C, with a third column of risk scores."""

    row_cost = 4.0

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.Concordance:
        times, events, risks = values
        _, ranks = np.unique(risks, return_inverse=True)
        return _core.Concordance(n_units, units, times, events == 1, ranks)

    def lane_leave_one_out(self, *values: Floats) -> Floats:
        times, events, risks = values
        order = np.lexsort([events == 0, times])  # at one time, the events come first
        times, is_event = times[order], events[order] == 1
        ranks = np.unique(risks, return_inverse=True)[1][order]
        n_rows, event_times = len(times), times[is_event]
        # A row is compared with the events that it outlives, and an event with all who outlive it.
        n_outlived = np.where(
            is_event,
            np.searchsorted(event_times, times, "left"),
            np.searchsorted(event_times, times, "right"),
        )
        n_tied_events = np.searchsorted(event_times, times, "right") - n_outlived
        n_outliving = is_event * (n_rows - np.searchsorted(times, times, "left") - n_tied_events)

        # Each row's concordant pairs, less its discordant ones.
        surplus = -_signs_against_first(ranks, ranks[is_event], n_outlived)
        surplus[is_event] += _signs_against_first(
            ranks[is_event][::-1], ranks[::-1], n_outliving[is_event][::-1]
        )[::-1]
        n_pairs = n_outlived + n_outliving
        left_out = np.empty(n_rows)
        left_out[order] = (surplus.sum() / 2 - surplus) / (n_pairs.sum() / 2 - n_pairs)
        return (1 + left_out) / 2


def _signs_against_first(ranks: Indices, others: Indices, n_first: Indices) -> Indices:
    """For each i, the sum of sign(ranks[i] - other) over the first `n_first[i]` of the `others`.

    `n_first` must not decrease.
    """
    n_earlier = np.append(np.zeros(len(others), np.intp), n_first)
    return _core.concordance_with_earlier(n_earlier, np.append(others, ranks))[len(others) :]


class LogRank(Ranked):
    """The log-rank chi-squared, with a third column that has a number for each group."""

    has_quick_jackknife = False

    def __init__(self, *columns: Column, n_groups: int) -> None:
        super().__init__(*columns)
        # Each row adds to its group's covariances, and then their matrix is factorised.
        self.row_cost = 3.0 + n_groups / 2 + n_groups**3 / 6 / columns[0].values.shape[-1]

    def lane_reducer(self, n_units: int, units: Indices, *values: Floats) -> _core.LogRank:
        times, events, labels = values
        _, groups = np.unique(labels, return_inverse=True)
        return _core.LogRank(n_units, units, times, events == 1, groups)


def across_samples(paired: Concordance | LogRank) -> Scalar:
    """Compute Harrell's C or the log-rank, when the third column is reordered apart from the times.

    `paired` is the same reduction as if its columns were of one sample. No value may be missing.
    """
    time, _, third = paired.columns
    n_rows = time.values.shape[-1]
    reducers: list[Any] = paired.reducers(n_rows, None)

    def under_pairings(partner_rows: Indices) -> Floats:
        by_lane = [reducer.under_pairings(partner_rows) for reducer in reducers]
        return np.reshape(by_lane, (*paired.lanes, -1))

    step = Step("mix", 1, under_pairings, partners(third.sample, time.sample, n_rows))
    step.cost = 4 * paired.row_cost * n_rows  # each replicate has its own pass over the rows
    step.magnitude = 1.0
    return step
