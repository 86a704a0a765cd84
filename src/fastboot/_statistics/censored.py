"""The statistics of censored times: their formulas, and the checks of their data."""

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar, ParamSpec, TypeVar

import numpy as np

from fastboot._data.arrays import describe_non_numbers, is_real
from fastboot._data.coding import coded
from fastboot._errors import EventsApartFromTimes, UnsuitableData
from fastboot._statistics import risk_sets
from fastboot._statistics.builtin import Builtin
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, NotCompiled, Scalar, stacked
from fastboot._statistics.formulas import propagating_nan, single_output, within
from fastboot._statistics.risk_sets import MedianCrossing
from fastboot._typing import Array, Floats

P = ParamSpec("P")
T = TypeVar("T")

_MOST_GROUPS = 1000  # of the log-rank, whose work grows with the cube of their number

_is_resample = ContextVar("is_resample", default=False)


def on_resample(function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    """Call a function on a resample, which unlike the data may have no events by chance."""
    token = _is_resample.set(True)
    try:
        return function(*arguments, **options)
    finally:
        _is_resample.reset(token)


@dataclass(frozen=True, repr=False)
class OfCensoredTimes(Builtin):
    """A built-in statistic of times and events, and perhaps of risk scores or groups."""

    of_pairs: bool = True
    takes_groups: bool = False  # its third argument has labels, of any type

    of_censored_times: ClassVar[bool] = True

    def check_arguments(self, n_given: int) -> None:
        if n_given != self.n_arguments:
            names = ["time", "event", "group" if self.takes_groups else "risk"][: self.n_arguments]
            raise TypeError(
                f"The `statistic` {self.name} takes {self.n_arguments} paired samples, "
                f"`({', '.join(names)})`, but `data` has {n_given}."
            )

    def as_numbers(self, arrays: Sequence[Array]) -> list[Array]:
        time, event, *others = arrays
        if not is_real(time):
            raise TypeError(
                f"{self.name} needs each time as a number, but they hold "
                f"{describe_non_numbers(time)}. Convert durations as in "
                "`time / np.timedelta64(1, 'D')`."
            )
        if not is_real(event):
            raise UnsuitableData(
                f"An event must be 0 or 1, but these hold {describe_non_numbers(event)}. Convert "
                "them as in `status == 'dead'`."
            )
        return [time, event, *(map(group_numbers, others) if self.takes_groups else others)]

    def check_whole_data(self, arrays: Sequence[Array]) -> None:
        event = arrays[1]
        if _is_resample.get() or not is_real(event):
            return
        if np.any(event == 0) and not np.any(np.abs(event) > 0):
            raise UnsuitableData(
                f"There are no events: every time is censored, so {self.name} has nothing to "
                "estimate. An event is 1 where the time ends in one, and 0 where it is censored."
            )


def group_numbers(labels: Array) -> Array:
    """Return a number for each label, which equal labels share, or NaN if it is missing."""
    if is_real(labels):
        return labels
    codes = coded(labels.ravel()).codes.reshape(labels.shape)
    return np.where(codes < 0, np.nan, codes)


def check_events(event: Column) -> None:
    """Raise unless each event is 0, 1 or missing."""
    values = event.values
    is_wrong = event.restricted((values != 0) & (values != 1) & ~np.isnan(values))
    if is_wrong.any():
        raise UnsuitableData(
            f"An event must be 0 or 1, but one is {values[is_wrong][0]:g}. Pass the times first "
            "and the events second, and convert other codes as in `status == 2`."
        )


def check_times_and_events(time: Column, event: Column) -> None:
    """Raise unless each time and event is valid or missing."""
    check_events(event)
    is_negative = time.restricted(time.values < 0)
    if is_negative.any():
        raise UnsuitableData(
            f"A time cannot be negative, but one is {time.values[is_negative][0]:g}. Measure each "
            "from the start of its own follow-up."
        )
    if time.restricted(np.isinf(time.values)).any():
        raise UnsuitableData(
            "A time cannot be infinite. Give a censored row the time at which it was last seen."
        )


def _check_curve(time: Column, event: Column, *weights: Column) -> None:
    check_times_and_events(time, event)
    require_one_sample(time, event, *weights)


def require_one_sample(time: Column, event: Column, *weights: Column) -> None:
    """Refuse times and events that are resampled or shuffled separately."""
    if time.sample != event.sample and np.any(event.values == 0) and np.any(event.values == 1):
        raise EventsApartFromTimes(
            "The times and the events are separate samples, so resampling would part them. Pass "
            "them as two columns of one frame, or to a bootstrap with `paired=True`."
        )
    if any(column.sample != time.sample for column in (event, *weights)):
        raise NotCompiled("it shuffles the times apart from their events or weights")


def survival(time: Column, event: Column, *weights: Column, times: Floats) -> Scalar:
    """Compute the Kaplan-Meier curve at one time, or at a vector of them."""
    _check_curve(time, event, *weights)
    curve = propagating_nan(risk_sets.SurvivalAt(time, event, *weights, times=times.ravel()))
    entries = [within(Apply(operator.itemgetter(i), curve), 0, 1) for i in range(times.size)]
    return Apply(stacked, *entries) if times.ndim else entries[0]


def restricted_mean(time: Column, event: Column, *weights: Column, limit: float) -> Scalar:
    """Compute the area under the Kaplan-Meier curve, from time 0 to the limit."""
    _check_curve(time, event, *weights)
    area = risk_sets.RestrictedMean(time, event, *weights, limit=limit)
    return within(single_output(area), 0, limit)


def median_crossing(time: Column, event: Column, *weights: Column) -> Scalar:
    """Compute the outputs of `MedianCrossing`."""
    _check_curve(time, event, *weights)
    return propagating_nan(MedianCrossing(time, event, *weights))


def median_survival(time: Column, event: Column) -> Scalar:
    """Compute the time at which the Kaplan-Meier curve falls to a half; infinite if it never does.

    If the curve is exactly a half from one event to the next, the median lies midway between them.
    So without censoring it is the ordinary median.
    """
    return within(Apply(_midway, median_crossing(time, event)), 0, np.inf)


def _midway(crossing: Floats) -> Floats:
    reaches, passes = crossing[MedianCrossing.REACHES], crossing[MedianCrossing.PASSES]
    return np.where(np.isinf(passes), reaches, (reaches + passes) / 2)


def concordance(time: Column, event: Column, risk: Column) -> Scalar:
    """Compute Harrell's C."""
    check_times_and_events(time, event)
    return concordance_of_any_order(time, event, risk.ordinal)


def concordance_of_any_order(outcome: Column, event: Column, risk: Column) -> Scalar:
    """Compute Harrell's C, of outcomes that need only be ordered and so may be negative."""
    return within(_as_statistic(risk_sets.Concordance(outcome, event, risk)), 0, 1)


def logrank(time: Column, event: Column, group: Column) -> Scalar:
    """Compute the log-rank chi-squared. `group` has a number for each label."""
    check_times_and_events(time, event)
    group = group.ordinal
    labels = np.sort(np.where(group.restricted(np.array(True)), group.values, np.nan))
    n_groups = 1 + int((labels[..., 1:] > labels[..., :-1]).sum(axis=-1).max())
    if n_groups > _MOST_GROUPS:
        raise UnsuitableData(
            f"The log-rank compares at most {_MOST_GROUPS:,} groups, but these labels have "
            f"{n_groups:,} values. For a score, use `fb.stat.concordance`."
        )
    chi_squared = risk_sets.LogRank(time, event, group, n_groups=n_groups)
    return within(_as_statistic(chi_squared), 0, np.inf)


def _as_statistic(reduction: risk_sets.Concordance | risk_sets.LogRank) -> Scalar:
    """Return the reduction's value, whether or not its third column is of the times' own sample."""
    time, event, third = reduction.columns
    require_one_sample(time, event)
    if third.sample == time.sample:
        return single_output(reduction)
    if any(np.isnan(column.values).any() for column in reduction.columns):
        raise NotCompiled("it shuffles missing values")
    return risk_sets.across_samples(reduction)
