"""Cox's partial likelihood: the order of its rows, and their score residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._typing import Floats, Indices


class _EventTimes(NamedTuple):
    """The distinct times of events in each stratum, as in the kernel's `EventTime`."""

    first_new: Indices
    first_event: Indices
    end: Indices
    is_latest: Indices


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Right-censored times, with at least one event. The `effects` are the strata.

    For Efron's rule, a row with an event stands for its entry of `copies` tied events. If
    `counts_are_copies`, drawing it twice doubles those, and otherwise only its weight. With
    `copies` of 0, the rule is Breslow's.
    """

    time: Floats
    event: Floats
    weights: Floats
    effects: Indices
    copies: Floats
    counts_are_copies: bool

    @property
    def typical_variance(self) -> float:
        return float(np.average(self.event, weights=self.weights))

    @cached_property
    def _order(self) -> Indices:
        """By stratum, and then from the latest time to the earliest, with a time's events last."""
        return np.lexsort([self.event, -self.time, self.effects])

    @cached_property
    def _times(self) -> _EventTimes:
        keys = np.array([self.effects, self.time, self.event])[:, self._order]
        strata, _, event = keys
        edges = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0), True])
        has_events = event[edges[:-1]] == 1
        first_event, end = edges[:-1][has_events], edges[1:][has_events]
        is_latest = np.diff(strata[first_event], prepend=-1) != 0
        first_of_stratum = np.searchsorted(strata, strata[first_event])
        first_new = np.where(is_latest, first_of_stratum, np.roll(end, 1))
        return _EventTimes(first_new, first_event, end, is_latest.astype(np.intp))

    def null_predictor(self, offset: Floats) -> Floats:
        return np.zeros(len(offset))

    def newton(self, predictors: Floats, offset: Floats) -> _core.Newton:
        return _core.PartialLikelihood(
            predictors,
            offset,
            self.event,
            self.weights,
            self._order,
            np.column_stack(self._times),
            self.copies,
            self.counts_are_copies,
        )

    def scores(self, predictors: Floats, linear_predictor: Floats) -> Floats:
        """Each row's weighted score residual, of shape (p, rows).

        They follow Therneau and Grambsch (2000), section 4.5.
        """
        scores = np.zeros(predictors.shape)
        edges = np.flatnonzero(np.diff(self.effects[self._order])) + 1
        for rows in np.split(self._order, edges):
            scores[:, rows] = self._scores_in_stratum(rows, predictors, linear_predictor)
        return scores

    def _scores_in_stratum(self, rows: Indices, predictors: Floats, predictor: Floats) -> Floats:
        x, weights, is_event = predictors[:, rows], self.weights[rows], self.event[rows] == 1
        risks = weights * np.exp(predictor[rows] - predictor[rows].max())
        _, time_of_row = np.unique(self.time[rows], return_inverse=True)

        def by_time(terms: Floats, times: Indices = time_of_row) -> Floats:
            n_times = time_of_row.max() + 1
            return np.array([np.bincount(times, line, n_times) for line in np.atleast_2d(terms)])

        # The total risk, and then its products with the predictors.
        terms = np.vstack([risks, risks * x])
        at_risk, tied = by_time(terms)[:, ::-1].cumsum(axis=1)[:, ::-1], by_time(terms * is_event)

        # Efron's rule takes d tied events in d steps. At step k, the part k / d of each is gone.
        (event_weights,) = by_time(weights * is_event)
        (copies,) = by_time(self.copies[rows] * is_event)
        n_steps = np.maximum(copies.round(), event_weights > 0).astype(np.intp)
        time_of_step = np.repeat(np.arange(len(n_steps)), n_steps)
        step_in_time = np.arange(len(time_of_step)) - (n_steps.cumsum() - n_steps)[time_of_step]
        part_gone = step_in_time / n_steps[time_of_step]
        totals = at_risk[:, time_of_step] - part_gone * tied[:, time_of_step]
        means = totals / totals[0]  # 1, and then the mean of each predictor in the risk set
        hazards = means * (event_weights[time_of_step] / n_steps[time_of_step] / totals[0])

        # A score is the row's deviation from those means, at its event less at its expected events.
        cumulative = by_time(hazards, time_of_step).cumsum(axis=1)[:, time_of_row]
        cumulative -= is_event * by_time(hazards * part_gone, time_of_step)[:, time_of_row]
        own_means = by_time(means[1:] / n_steps[time_of_step], time_of_step)[:, time_of_row]
        return weights * is_event * (x - own_means) - risks * (x * cumulative[0] - cumulative[1:])
