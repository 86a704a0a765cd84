"""The Kaplan-Meier curve without each row in turn, for a jackknife in O(n log n)."""

import numpy as np

from fastboot._typing import Floats, Indices, Mask


class LeftOutCurves:
    """All n curves, as pieces of two.

    While the row that is left out would have survived, every risk set has one row fewer. That gives
    the `reduced` curve, whichever row it is. From the row's `own_step` onwards the risk sets are
    those of the data, so there its curve is a `multiple` of the `whole` curve.

    A step is time 0 or the time of an event. An extra, infinite one follows them all.
    """

    def __init__(self, times: Floats, is_event: Mask) -> None:
        self.steps = np.unique(np.concatenate([[0.0, np.inf], times[is_event]]))
        order = np.argsort(times)  # a search for sorted values stays in cache
        self.own_step = np.empty(len(times), dtype=np.intp)
        self.own_step[order] = np.searchsorted(self.steps, times[order], "right")
        self.own_step -= is_event  # an event is at its own step, and any other time before it
        at_risk = len(times) - np.searchsorted(times[order], self.steps)
        events = np.bincount(self.own_step[is_event], minlength=len(self.steps))
        self.whole = np.cumprod(_surviving(events, at_risk))
        self.reduced = np.cumprod(_surviving(events, at_risk - 1))

        own = self.own_step
        before_own_step = np.append(1.0, self.reduced)[own]
        self.at_own_step = before_own_step * _surviving(
            events[own] - is_event, at_risk[own] - is_event
        )
        # If the whole curve falls to 0 at a row's own step, no event follows.
        self.is_last = self.whole[own] == 0
        self.multiple = self.at_own_step / np.where(self.is_last, 1, self.whole[own])

    def at_step(self, step: Indices) -> Floats:
        """Each curve's height at a step. `step` broadcasts against the rows."""
        later = np.where(self.is_last, self.at_own_step, self.multiple * self.whole[step])
        return np.where(step < self.own_step, self.reduced[step], later)

    def at_times(self, times: Floats) -> Floats:
        """The heights at these times, with shape (times, rows)."""
        return self.at_step(np.searchsorted(self.steps, times, "right")[:, None] - 1)

    def areas(self, limit: float) -> Floats:
        """The area under each curve up to the limit."""
        starts = np.minimum(self.steps, limit)
        durations, own = np.diff(starts, append=limit), self.own_step
        up_to_step = np.append(0.0, np.cumsum(durations * self.reduced))
        from_step = np.cumsum((durations * self.whole)[::-1])[::-1]
        later = np.where(self.is_last, limit - starts[own], from_step[own])
        return up_to_step[own] + self.multiple * later

    def first_step_below(self, height: float) -> Indices:
        """The first step at which each curve is below a height; the infinite one if it never is."""
        last = len(self.steps) - 1
        of_reduced = np.searchsorted(-self.reduced, -height, "right")
        of_whole = np.searchsorted(-self.whole, -height / self.multiple, "right")
        later = np.where(self.is_last, last, np.minimum(of_whole, last))
        from_own_step = np.where(self.at_own_step < height, self.own_step, later)
        return np.where(of_reduced < self.own_step, of_reduced, from_own_step)


def _surviving(events: Indices, at_risk: Indices) -> Floats:
    """The proportion that survives each step. With nobody at risk, the curve stays where it is."""
    return np.where(at_risk > 0, np.maximum(at_risk - events, 0) / np.maximum(at_risk, 1), 1.0)
