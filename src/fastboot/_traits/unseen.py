"""Finds the events that the data lacks, such as the first failure of a perfect classifier.

No resample holds one, so the statistic is tried on data in which half of the units have it, and
then the other half. The two changes add up to its span. The jackknife of the first says how many
units that rests on, as the variance of a share does.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.coding import coded
from fastboot._data.columns import Values, gathered, numbers_in
from fastboot._data.samples import Data, Place
from fastboot._evaluators.base import Evaluator
from fastboot._inference.facts import MissingEvents
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import in_pieces
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Mask

_MOST_ARMS = 4
_MOST_CLASSES = 50
_MOST_VARIED = 8  # columns that are tried although they vary
_FEW_OUTPUTS = 4  # more than these are screened together, before each gets its own trials
_FAR = 1e6


class Trial(NamedTuple):
    """An event for some of a column's `rows`: a new value, or the labels of the rows `like`."""

    place: Place
    rows: Mask
    value: Any = None
    like: Indices | None = None


def missing_events(
    evaluator: Evaluator,
    draws: Sequence[Draw],
    is_inactive: list[Mask],
    is_constant: Mask,
    tolerance: Floats,
) -> MissingEvents | None:
    """Search each sample of each lane. Returns None if no event is found.

    `is_inactive` marks, for each sample, the units whose removal leaves an output as it is. An
    output `is_constant` if no resample changes it.
    """
    estimate, lanes = evaluator.estimate, evaluator.data.lanes or ()
    if estimate.shape[max(estimate.ndim - len(lanes), 0) :] != lanes:
        return None
    events = np.zeros((*estimate.shape, 4))  # the spans of the two sides, and then their units
    for lane in np.ndindex(lanes):
        at = (..., *lane)
        data = evaluator.data.lane(lane) if lane else evaluator.data
        for sample, (draw, in_sample) in enumerate(zip(draws, is_inactive, strict=True)):
            inactive = in_sample[*at, :].reshape(-1, in_sample.shape[-1])
            if inactive.sum(axis=-1).max() > 1:
                search = _Search(
                    evaluator, data, sample, draw, estimate[at].ravel(), tolerance[at].ravel()
                )
                search.found = events[*at, :].reshape(-1, 4)
                search.run(inactive, is_constant[at].ravel())
                events[*at, :] = search.found.reshape(*estimate[at].shape, 4)
    return MissingEvents(events[..., :2], events[..., 2:]) if events.any() else None


class _Search:
    """In one sample of one lane. Its arrays have an entry for each output."""

    found: Floats

    def __init__(
        self,
        evaluator: Evaluator,
        data: Data,
        sample: int,
        draw: Draw,
        estimate: Floats,
        ties: Floats,
    ) -> None:
        self.evaluator, self.data, self.sample, self.draw = evaluator, data, sample, draw
        self.estimate, self.ties, self.units = estimate, ties, draw.units_of_rows()
        every = data.columns().items()
        self.every = {
            k: v for k, v in every if len(v.shape) == 1 and data.sample_of(k[0]) == sample
        }
        self.columns = {place: self.every[place] for place in data.read([*self.every])}
        self.codes = {place: _codes(column) for place, column in self.columns.items()}
        keys = [numbers_in(self.columns[k]) if v is None else v for k, v in self.codes.items()]
        sizes = np.bincount(self.units)[self.units]
        self.order = np.lexsort([sizes, *(each for each in keys[::-1] if each is not None)])

    def run(self, inactive: Mask, constant: Mask) -> None:
        if constant.any():
            everywhere = np.ones(len(self.units), dtype=bool)
            for trial in self._trials(everywhere, any_labels=True):
                self._measure(trial, constant, is_certain=True)
            # Events in every arm alike would leave a difference between the arms at 0.
            lacking = constant & ~self.found.any(axis=1)
            arms = [e for e in self.codes.values() if e is not None and 0 < e.max() < _MOST_ARMS]
            for rows in (e == arm for e in arms for arm in range(e.max() + 1) if lacking.any()):
                for trial in self._trials(rows, any_labels=False):
                    self._measure(trial, lacking, is_certain=True)
            has_text = any(numbers_in(each) is None for each in self.every.values())
            if has_text and all(numbers_in(each) is None for each in self.columns.values()):
                # The label that it counts is nowhere in the data.
                spans = (self.estimate == 0) * 1.0 - (self.estimate == 1)
                self._note(
                    spans * (constant & ~self.found.any(axis=1)),
                    float(np.sum(self.draw.freedom(), axis=0)[0]),
                )
        varying = ~constant & (inactive.sum(axis=-1) > 1)
        if varying.sum() > _FEW_OUTPUTS:
            varying &= self._screened(inactive)
        for output in np.flatnonzero(varying):
            for trial in self._trials(inactive[output][self.units], any_labels=False):
                self._measure(trial, np.arange(len(varying)) == output, is_certain=False)

    def _change(self, data: Data) -> Floats:
        """How far each output is from its estimate on this data; 0 if that is unknown."""
        values = attempt(self.evaluator.estimate_on, data)
        if values is UNKNOWN or values.size != self.estimate.size:
            return np.zeros(self.estimate.shape)
        with np.errstate(all="ignore"):
            change = values.reshape(self.estimate.shape) - self.estimate
        return np.where(np.isfinite(change) & (np.abs(change) > self.ties), change, 0.0)

    def _with_events(self, trial: Trial, rows: Mask) -> Data:
        old = self.columns[trial.place]
        if trial.like is None:
            return self.data.with_column(trial.place, np.where(rows, trial.value, _numbers(old)))
        sources = np.where(rows, trial.like, np.arange(len(rows)))
        return self.data.with_column(trial.place, gathered(old, sources))

    def _half(self, rows: Mask) -> Mask:
        """Every other unit, in an order that splits each group and range of weights evenly."""
        units = self.units[self.order[rows[self.order]]]
        return rows & np.isin(
            self.units, units[np.sort(np.unique(units, return_index=True)[1])][::2]
        )

    def _effects(self, data: Data) -> Floats:
        """The effect on each output of leaving out each unit, or each group of many."""

        def effects(evaluator: Evaluator) -> Floats:
            bound = evaluator.on(data)
            task, deletions = bound.jackknife(self.sample, self.draw, FIXED_KEY)
            values = deletions.by_stratum(in_pieces(task, 0, deletions.n_values), bound.estimate)
            shifts = np.concatenate(values, axis=-1) - bound.estimate[..., None]
            return np.nan_to_num(shifts, posinf=0, neginf=0).reshape(len(self.estimate), -1)

        evaluator = self.evaluator
        values = attempt(effects, evaluator)
        if values is UNKNOWN and evaluator.traced and evaluator.called:
            values = attempt(effects, evaluator.called)  # the altered data may not compile
        return np.zeros((len(self.estimate), 1)) if values is UNKNOWN else values

    def _screened(self, inactive: Mask) -> Mask:
        """The outputs whose inactive units start to count once some 0 or 1 is changed."""
        gains = np.zeros(len(inactive), dtype=bool)
        for trial in self._trials(np.ones(len(self.units), dtype=bool), False, far=False):
            effects = np.abs(self._effects(self._with_events(trial, self._half(trial.rows))))
            is_felt = effects > self.ties[:, None]
            gains |= (inactive & is_felt if is_felt.shape == inactive.shape else inactive).any(
                axis=1
            )
        return gains

    def _measure(self, trial: Trial, outputs: Mask, is_certain: bool) -> None:
        rows = trial.rows
        half = self._half(rows)
        first = self._change(changed := self._with_events(trial, half)) * outputs
        if not is_certain and first.any():
            # In a share, the units without the event dilute it. Rows outside a mask do not.
            kept = list(map(np.arange, changed.sizes))
            kept[self.sample] = np.flatnonzero(half | ~rows)
            undiluted = self._change(changed.subset(kept))
            first *= (np.abs(undiluted) > 1.2 * np.abs(first)) & (undiluted * first > 0)
        if not first.any():
            return
        second = self._change(self._with_events(trial, rows & ~half))
        effects, own = self._effects(changed), np.unique(self.units[rows])
        effects = effects[:, own] if effects.shape[1] == self.draw.n_units else effects
        times = self.draw.multiplicities()
        times = np.ones(effects.shape[1]) if times is None else times[own]
        with np.errstate(all="ignore"):
            effects = (effects - np.average(effects, 1, times, keepdims=True)) / self.draw.step
            ratio = first * second / (effects**2 @ times)  # for m units, (m - 1) ** 2 / m
            counts = np.fmin(
                (ratio + 2 + np.sqrt(ratio * (ratio + 4))) / 2, max(len(own), times.sum())
            )
        self._note((first + second) * (ratio > 0), counts)

    def _note(self, spans: Floats, counts: Floats | float) -> None:
        for side, own in enumerate((-spans, spans)):
            is_wider = own / (counts + 2) > self.found[:, side] / (self.found[:, 2 + side] + 2)
            self.found[is_wider, side::2] = np.column_stack([own, counts + 0 * own])[is_wider]

    def _trials(self, rows: Mask, any_labels: bool, far: bool = True) -> Iterator[Trial]:
        n_varied = 0
        for place, column in self.columns.items():
            codes, numbers = self.codes[place], _numbers(column)
            n_varied += codes is None or codes.max() > 0
            if n_varied > _MOST_VARIED and (codes is None or codes.max() > 0):
                continue
            if codes is not None and _is_fixed_by_strata(codes, self.draw):
                continue
            if numbers is not None and np.isin(numbers[numbers == numbers], (0, 1)).all():
                yield Trial(
                    place, rows & (numbers == numbers), (numbers == 0).astype(numbers.dtype)
                )
                continue
            if any_labels and codes is not None and codes.max() > 0:
                firsts = np.unique(codes, return_index=True)[1][int(codes.min() < 0) :]
                yield Trial(place, rows & (codes >= 0), like=firsts[(codes + 1) % len(firsts)])
            if far and numbers is not None:
                yield from self._far_out(place, numbers, rows)

    def _far_out(self, place: Place, numbers: Floats, rows: Mask) -> Iterator[Trial]:
        """A share above a threshold moves by the same step, however far the rows go."""
        size = 1 + np.abs(numbers, dtype=float).max(where=np.isfinite(numbers), initial=0)
        half = self._half(rows)
        for far in (-_FAR * size, _FAR * size):
            trial, farther = (Trial(place, rows, k * far) for k in (1, 2))
            step = self._change(self._with_events(trial, half))
            if step.any() and np.allclose(
                self._change(self._with_events(farther, half)), step, 1e-9, 0
            ):
                yield trial


def _numbers(column: Any) -> Any:
    is_boolean = not isinstance(column, np.ndarray) and column.dtype == nw.Boolean
    return np.asarray(column) if is_boolean and not column.null_count() else numbers_in(column)


def _codes(column: Values) -> Indices | None:
    """Of labels, or of a few whole numbers."""
    numbers = numbers_in(column)
    if numbers is not None:
        with np.errstate(invalid="ignore"):  # of infinity
            if np.any(numbers % 1 > 0) or len(np.unique(numbers)) > _MOST_CLASSES:
                return None
    try:
        return coded(column).codes
    except TypeError:  # its values cannot be hashed
        return None


def _is_fixed_by_strata(codes: Indices, draw: Draw) -> bool:
    """A column that only tells the strata apart is part of the design."""
    if not draw.strata or codes.max() < 1:
        return False
    strata = np.repeat(np.arange(len(draw.strata)), draw.strata)[draw.units_of_rows()]
    return len(np.unique(strata * (codes.max() + 2) + codes)) == len(draw.strata)
