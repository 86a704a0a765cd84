"""Twins of lifelines' Kaplan-Meier curve, concordance index and log-rank tests."""

import operator
from functools import partial

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.labelled import labelled_series
from fastboot._compiler.numbers import Number
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import fitted_scores
from fastboot._compiler.twins.of_survival import censored_columns
from fastboot._compiler.twins.operands import guard_too_few_rows, require_rows
from fastboot._core import LogRank
from fastboot._data.arrays import is_real
from fastboot._errors import UnsuitableData
from fastboot._statistics import censored
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Guarded, Scalar, is_whole
from fastboot._statistics.formulas import within
from fastboot._statistics.keyed import Step
from fastboot._statistics.risk_sets import MedianCrossing
from fastboot._typing import Array, Floats, Indices, Mask

_NEAR_A_HALF = 1e-10  # lifelines' rounding may put such a survival probability on either side


def _complete_columns(
    durations: Traced, events: Traced, *others: Traced, has_groups: bool = False
) -> list[Column]:
    """Return the columns, and refuse missing values. `events` is None if no time is censored."""
    current_trace().check_axis(None)
    if events is None:
        events = require_rows(durations) == require_rows(durations)
    columns = censored_columns(durations, events, *others, has_groups=has_groups)
    if any(column.restricted(np.isnan(column.values)).any() for column in columns):
        refuse("gives missing values to lifelines")
    try:
        censored.check_events(columns[1])
    except UnsuitableData:
        refuse("has an event that is not 0 or 1")
    guard_too_few_rows(columns[0], 1, "lifelines")
    return columns


def _require_valid_times(time: Column) -> None:
    if time.restricted((time.values < 0) | np.isinf(time.values)).any():
        refuse("has a time that is negative or infinite")


def _constant_times(times: Traced) -> Array:
    """Return one time, or a list or vector of them, as an array."""
    real = real_value(times)
    values = np.asarray(real)
    is_vector = isinstance(real, list | np.ndarray) and values.ndim == 1 and values.size > 0
    if not (is_real(values) and (is_vector or np.isscalar(real))):
        refuse(f"reads a curve at {describe(times)}, which is not a number or a list of them")
    if not np.all(np.isfinite(values) & (values >= 0)):
        refuse("reads a curve at a time that is negative or infinite")
    return values


class KaplanMeierFitter(Symbol):
    """The twin of `KaplanMeierFitter`, for right-censored times with no late entry."""

    _description = "a Kaplan-Meier fit"

    def __init__(self, alpha: Traced = None, label: Traced = None) -> None:
        self._label = real_value(label)
        self._columns: list[Column] = []  # the times, the events and any weights

    def fit(
        self,
        durations: Traced,
        event_observed: Traced = None,
        *,
        label: Traced = None,
        weights: Traced = None,
    ) -> "KaplanMeierFitter":
        others = [] if weights is None else [weights]
        if any(require_rows(rows)._value_type() not in (np.float64, np.int64) for rows in others):
            refuse("has weights of a type other than float64 or int64")
        self._columns = _complete_columns(durations, event_observed, *others)
        _require_valid_times(self._columns[0])
        for column in self._columns[2:]:
            if column.restricted(~(column.values > 0) | np.isinf(column.values)).any():
                refuse("has weights that are not all positive and finite")
        self._label = self._label if label is None else real_value(label)
        return self

    def predict(self, times: Traced) -> Traced:
        at = _constant_times(times)
        values = self._survival_at(at)
        return values[0] if at.size == 1 else labelled_series(values, at, self._name(None))

    def survival_function_at_times(self, times: Traced, label: Traced = None) -> Traced:
        at = _constant_times(times)
        return labelled_series(self._survival_at(at), at.ravel(), self._name(label))

    def _attribute(self, name: str) -> Traced:
        return self._median() if name == "median_survival_time_" else super()._attribute(name)

    def _name(self, label: Traced) -> Traced:
        names = (real_value(label), self._label, "KM_estimate")
        return next(name for name in names if name is not None)

    def _fitted_columns(self) -> list[Column]:
        if not self._columns:
            refuse("reads a Kaplan-Meier curve before it is fitted")
        return self._columns

    def _has_fractional_weights(self) -> bool:
        return any(not is_whole(weights.finite) for weights in self._columns[2:])

    def _guard_fall_to_zero(self, survival: Scalar) -> None:
        """Under fractional weights, rounding error can make lifelines skip a curve's last fall."""
        if self._has_fractional_weights():
            current_trace().add_hazard(survival == 0, "a resample's weighted curve falls to 0")

    def _survival_at(self, times: Array) -> Traced:
        nodes = censored.survival(*self._fitted_columns(), times=times.ravel() * 1.0).arguments
        self._guard_fall_to_zero(nodes[times.argmax()])
        return as_fixed(list(map(Number, nodes)))

    def _restricted_mean(self, limit: float) -> Number:
        columns = self._fitted_columns()
        self._guard_fall_to_zero(censored.survival(*columns, times=np.array(limit)))
        return Number(censored.restricted_mean(*columns, limit=limit))

    def _median(self) -> Number:
        """Return the first time at which the curve is at most a half, by lifelines' arithmetic."""
        current_trace().require_no_lanes()
        crossing = censored.median_crossing(*self._fitted_columns())
        median = Apply(operator.itemgetter(MedianCrossing.REACHES), crossing)
        survival = Apply(operator.itemgetter(MedianCrossing.SURVIVAL), crossing)
        self._guard_fall_to_zero(survival)
        is_clear = ~(abs(survival - 0.5) < _NEAR_A_HALF)
        if self._has_fractional_weights():
            current_trace().add_hazard(~is_clear, "rounding error decides a resample's median")
            return Number(within(median, 0, np.inf))
        return Number(within(_MedianByLogarithms(median, is_clear, self._columns), 0, np.inf))


class _MedianByLogarithms(Guarded):
    """A median that is found as lifelines finds it, wherever the curve is exactly a half.

    Lifelines adds up logarithms, so that a half comes out a little above or below. That happens in
    too many resamples to call it for each, and with whole weights the same steps round alike.
    """

    def __init__(self, quick: Scalar, is_clear: Scalar, columns: list[Column]) -> None:
        time, event, *weights = columns
        included = time.restricted(np.ones(len(time.values), dtype=bool))
        rows = np.flatnonzero(included)
        rows = rows[np.argsort(time.values[rows])]
        row_weights = weights[0].values[rows] if weights else np.ones(len(rows))
        from_rows = partial(
            _median_by_logarithms, rows, time.values[rows], event.values[rows], row_weights
        )
        super().__init__(quick, is_clear, from_rows, time.sample, included, columns=[])

    def rounding(self) -> None:
        return None


def _median_by_logarithms(
    rows: Indices, times: Floats, events: Floats, weights: Floats, counts: Array, included: Mask
) -> Floats:
    """Return each replicate's median. The first four arrays are in order of time."""
    steps, first_rows = np.unique(times, return_index=True)
    drawn = np.broadcast_to(counts, included.shape)[:, rows] * weights
    deaths = np.add.reduceat(drawn * events, first_rows, axis=1)
    at_risk = np.flip(np.flip(drawn, axis=1).cumsum(axis=1), axis=1)[:, first_rows]
    is_reached = np.exp(np.cumsum(np.log(at_risk - deaths) - np.log(at_risk), axis=1)) <= 0.5
    return np.where(is_reached.any(axis=1), steps[is_reached.argmax(axis=1)], np.inf)


def restricted_mean_survival_time(model_or_survival_function: Traced, t: Traced = np.inf) -> Number:
    if not isinstance(model_or_survival_function, KaplanMeierFitter):
        refuse(f"takes the restricted mean of {describe(model_or_survival_function)}")
    limit = _constant_times(t)
    if limit.ndim or limit == 0:
        refuse("takes a restricted mean up to something other than one time above 0")
    return model_or_survival_function._restricted_mean(float(limit))


def concordance_index(
    event_times: Traced, predicted_scores: Traced, event_observed: Traced = None
) -> Number:
    """The twin of `concordance_index`, in which a higher score should go with a later event."""
    if fitted_scores.are_of_outside_rows(event_times, predicted_scores):
        return fitted_scores.outside_concordance(event_times, event_observed, -predicted_scores)
    if isinstance(predicted_scores, FittedRows):
        return fitted_scores.concordance(event_times, event_observed, -predicted_scores)
    outcome, event, risk = _complete_columns(event_times, event_observed, predicted_scores)
    risk = Column(risk.sample, -risk.values, risk.where)
    node = censored.concordance_of_any_order(outcome, event, risk)
    current_trace().add_hazard(np.isnan(node), "a resample has no pair to compare")
    return Number(node)


class _LogRankResult(Symbol):
    """The result of a log-rank test, of which only the statistic is compiled."""

    _description = "a test's result"

    def __init__(self, chi_squared: Scalar) -> None:
        current_trace().add_hazard(np.isnan(chi_squared), "a resample's log-rank has no variance")
        self.test_statistic = Number(chi_squared)


def multivariate_logrank_test(
    event_durations: Traced, groups: Traced, event_observed: Traced = None
) -> _LogRankResult:
    columns = _complete_columns(event_durations, event_observed, groups, has_groups=True)
    _require_valid_times(columns[0])
    return _LogRankResult(censored.logrank(*columns))


def logrank_test(
    durations_A: Traced,
    durations_B: Traced,
    event_observed_A: Traced = None,
    event_observed_B: Traced = None,
) -> _LogRankResult:
    """The twin of `logrank_test`. Its arms may be two samples, or any two selections of rows."""
    arms = (durations_A, event_observed_A), (durations_B, event_observed_B)
    counts, rows, times, is_event = [], [], [], []
    for time, event in (_complete_columns(*arm) for arm in arms):
        _require_valid_times(time)
        censored.require_one_sample(time, event)
        counts.append(current_trace().counts(time.sample))
        rows.append(np.flatnonzero(time.restricted(np.ones(len(time.values), dtype=bool))))
        times.append(time.values[rows[-1]])
        is_event.append(event.values[rows[-1]] == 1)
    groups = np.repeat([0, 1], list(map(len, rows)))
    n_rows = len(groups)
    reducer = LogRank(
        n_rows, np.arange(n_rows), np.concatenate(times), np.concatenate(is_event), groups
    )
    step = Step("mix", n_rows / 8, _logrank_of_arms, *counts, *rows, reducer)
    step.cost = 5.0 * n_rows
    return _LogRankResult(within(step, 0, np.inf))


def _logrank_of_arms(
    counts_A: Array, counts_B: Array, rows_A: Indices, rows_B: Indices, reducer: LogRank
) -> Floats:
    n_replicates = max(len(counts_A), len(counts_B))  # in a jackknife, one sample has only one
    by_arm = [
        np.broadcast_to(counts[:, rows], (n_replicates, len(rows)))
        for counts, rows in ((counts_A, rows_A), (counts_B, rows_B))
    ]
    return reducer.under_counts(np.concatenate(by_arm, axis=1))[0]


FUNCTIONS: dict[str, dict[str, Function]] = {
    "lifelines.fitters.kaplan_meier_fitter": {"KaplanMeierFitter": KaplanMeierFitter},
    "lifelines.statistics": {
        "logrank_test": logrank_test,
        "multivariate_logrank_test": multivariate_logrank_test,
    },
    "lifelines.utils": {"restricted_mean_survival_time": restricted_mean_survival_time},
    "lifelines.utils.concordance": {"concordance_index": concordance_index},
}
