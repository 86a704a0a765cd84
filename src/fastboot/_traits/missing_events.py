"""Finds the events that the data lacks, such as the first failure of a perfect classifier.

No resample holds such an event, so the interval has to allow for it as Clopper and Pearson's does.
That needs two numbers, which come from trials on altered data:

- The *span* is how far the statistic would move if every unit had the event. The statistic is tried
  with the event in half of the units, and then in the other half; the two changes add up to it.
- The *effective sample size* is the number of units for which a proportion would have the jackknife
  variance that the statistic has in the first of those trials.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import narwhals as nw
import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.coding import coded
from fastboot._data.columns import Values, gathered, numbers_in
from fastboot._data.samples import Data, Place
from fastboot._evaluators.base import Evaluator
from fastboot._inference.facts import MissingEvents
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import run_serially
from fastboot._schemes.deletions import Grouping
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats, Indices, Mask

_MOST_ARMS = 4  # a column with up to so many labels may name the arms of an experiment
_MOST_CLASSES = 50  # a column with up to so many distinct whole numbers may hold labels
_MOST_VARYING_COLUMNS = 8  # so many are tried, besides all of the constant columns
_FEW_OUTPUTS = 4  # more than these are screened together, before each gets its own trials
_FAR = 1e6  # a value so many times the size of the largest is taken to pass any threshold
_LEAST_DILUTION = 1.2  # see `_Search._is_diluted`


class Event(NamedTuple):
    """A change to one column, which any of the `rows` can be given.

    A row gets the new `value`, or if there are `donors`, the label of the row that those name.
    """

    place: Place
    rows: Mask
    value: Array | float = np.nan  # one for all rows, or one for each
    donors: Indices | None = None


def missing_events(
    evaluator: Evaluator,
    draws: Sequence[Draw],
    is_inactive: list[Mask],
    is_constant: Mask,
    tolerance: Floats,
) -> MissingEvents | None:
    """Search each sample of each lane for events that it lacks. Returns None if there are none.

    `is_inactive` has an array of shape (*estimate's shape, units) for each sample. It marks the
    units whose removal leaves an output as it is. An output `is_constant` if no resample changes
    it, and a change within its `tolerance` is only rounding error.
    """
    estimate, lanes = evaluator.estimate, evaluator.data.lanes or ()
    if estimate.shape[max(estimate.ndim - len(lanes), 0) :] != lanes:
        return None
    spans, n_units = np.zeros((2, *estimate.shape, 2))
    for lane in np.ndindex(lanes):
        in_lane = (..., *lane)
        data = evaluator.data.lane(lane) if lane else evaluator.data
        widest = _WidestEvents(estimate[in_lane].size)
        for sample, (draw, in_sample) in enumerate(zip(draws, is_inactive, strict=True)):
            inactive_units = in_sample[*in_lane, :].reshape(-1, in_sample.shape[-1])
            if inactive_units.sum(axis=-1).max() > 1:
                search = _Search(
                    evaluator,
                    data,
                    sample,
                    draw,
                    estimate=estimate[in_lane].ravel(),
                    tolerance=tolerance[in_lane].ravel(),
                    widest=widest,
                )
                search.run(inactive_units, is_constant[in_lane].ravel())
        shape = (*estimate[in_lane].shape, 2)
        spans[*in_lane, :] = widest.spans.reshape(shape)
        n_units[*in_lane, :] = widest.n_units.reshape(shape)
    return MissingEvents(spans, n_units) if spans.any() else None


class _WidestEvents:
    """Of the events found so far, the one that moves each limit of each output farthest.

    Both arrays have shape (outputs, 2), for the lower and the upper limit. They start at 0.
    """

    def __init__(self, n_outputs: int) -> None:
        self.spans, self.n_units = np.zeros((2, n_outputs, 2))

    def has_none(self) -> Mask:
        """Which outputs have no event on either side."""
        return np.count_nonzero(self.spans, axis=1) == 0

    def add(self, signed_spans: Floats, n_units: Floats | float) -> None:
        """Keep a new event wherever it is the widest. A negative span is for the lower limit.

        Clopper and Pearson's limit moves by roughly a multiple of span / (units + 2).
        """
        n_units = np.broadcast_to(n_units, signed_spans.shape)
        for side, spans in enumerate((-signed_spans, signed_spans)):
            is_wider = spans / (n_units + 2) > self.spans[:, side] / (self.n_units[:, side] + 2)
            self.spans[is_wider, side] = spans[is_wider]
            self.n_units[is_wider, side] = n_units[is_wider]


class _Search:
    """The search in one sample of one lane. It adds the events that it finds to `widest`.

    The lane's outputs are flattened, so `estimate` and `tolerance` have shape (outputs,).
    """

    def __init__(
        self,
        evaluator: Evaluator,
        data: Data,
        sample: int,
        draw: Draw,
        estimate: Floats,
        tolerance: Floats,
        widest: _WidestEvents,
    ) -> None:
        self.evaluator, self.data, self.sample, self.draw = evaluator, data, sample, draw
        self.estimate, self.tolerance, self.widest = estimate, tolerance, widest
        self.unit_of_row = draw.units_of_rows()
        self.all_rows = np.ones(len(self.unit_of_row), dtype=bool)
        self.all_columns = {
            place: column
            for place, column in data.columns().items()
            if len(column.shape) == 1 and data.sample_of(place[0]) == sample
        }
        # Only the columns that the statistic reads are given events.
        self.columns = {
            place: self.all_columns[place] for place in data.columns_read([*self.all_columns])
        }
        self.codes = {place: _label_codes(column) for place, column in self.columns.items()}
        self.row_order = self._rows_in_sorted_order()

    def _rows_in_sorted_order(self) -> Indices:
        """Sort the rows by each column in turn, and last by the size of their unit."""
        keys: list[Array] = []
        for place, codes in self.codes.items():
            key = numbers_in(self.columns[place]) if codes is None else codes
            if key is not None:
                keys.append(key)
        keys.append(np.bincount(self.unit_of_row)[self.unit_of_row])
        return np.lexsort(keys[::-1])

    def run(self, is_inactive: Mask, is_constant: Mask) -> None:
        """Search for every output. The masks have shapes (outputs, units) and (outputs,)."""
        if is_constant.any():
            for event in self._candidates(self.all_rows, swap_labels=True):
                self._measure(event, is_constant, check_dilution=False)
            self._search_each_arm(is_constant & self.widest.has_none())
            self._allow_for_absent_label(is_constant & self.widest.has_none())
        self._search_inactive_units(is_inactive, ~is_constant & (is_inactive.sum(axis=-1) > 1))

    def _search_each_arm(self, outputs: Mask) -> None:
        """Try events in one arm at a time, since events in all alike leave a difference at 0."""
        if not outputs.any():
            return
        for codes in self.codes.values():
            if codes is None or not 0 < codes.max() < _MOST_ARMS:
                continue
            for arm in range(codes.max() + 1):
                for event in self._candidates(codes == arm):
                    self._measure(event, outputs, check_dilution=False)

    def _allow_for_absent_label(self, outputs: Mask) -> None:
        """Take a constant 0 or 1 for a proportion, if the data has labels and no number is read.

        The label that it counts may be nowhere in the data, so that no trial can give it to a row.
        """
        has_labels = any(numbers_in(column) is None for column in self.all_columns.values())
        if has_labels and all(numbers_in(column) is None for column in self.columns.values()):
            spans = np.zeros(len(self.estimate))
            spans[outputs & (self.estimate == 0)] = 1.0
            spans[outputs & (self.estimate == 1)] = -1.0
            n_units, _ = np.sum(self.draw.units_and_df(), axis=0)
            self.widest.add(spans, float(n_units))

    def _search_inactive_units(self, is_inactive: Mask, outputs: Mask) -> None:
        """For outputs that vary, try events in just the units that have no effect on each."""
        if outputs.sum() > _FEW_OUTPUTS:
            outputs = outputs & self._screen_outputs(is_inactive)
        for output in np.flatnonzero(outputs):
            only_this_output = np.arange(len(outputs)) == output
            for event in self._candidates(is_inactive[output][self.unit_of_row]):
                self._measure(event, only_this_output, check_dilution=True)

    def _screen_outputs(self, is_inactive: Mask) -> Mask:
        """Find the outputs whose inactive units start to count once some 0 or 1 is changed."""
        may_have_event = np.zeros(len(is_inactive), dtype=bool)
        for event in self._candidates(self.all_rows, try_far_values=False):
            altered = self._data_with(event, self._half_of(event.rows))
            is_active = np.abs(self._jackknife_effects(altered)) > self.tolerance[:, None]
            if is_active.shape == is_inactive.shape:
                may_have_event |= (is_inactive & is_active).any(axis=1)
            else:  # the jackknife failed or left out groups, so no output can be ruled out
                may_have_event |= is_inactive.any(axis=1)
        return may_have_event

    def _candidates(
        self, rows: Mask, swap_labels: bool = False, try_far_values: bool = True
    ) -> Iterator[Event]:
        """Yield the events that these rows might lack, column by column.

        A column of 0s and 1s has them flipped. In any other, `swap_labels` gives each row the next
        label, and `try_far_values` gives it a number far outside the data.
        """
        n_varying = 0
        for place, column in self.columns.items():
            codes, numbers = self.codes[place], _numbers_or_booleans(column)
            if codes is None or codes.max() > 0:
                n_varying += 1
                if n_varying > _MOST_VARYING_COLUMNS:
                    continue
            if codes is not None and _is_fixed_by_strata(codes, self.draw):
                continue
            if numbers is not None:
                is_present = numbers == numbers  # only NaN differs from itself
                if np.isin(numbers[is_present], (0, 1)).all():
                    flipped = (numbers == 0).astype(numbers.dtype)
                    yield Event(place, rows & is_present, value=flipped)
                    continue
            if swap_labels and codes is not None and codes.max() > 0:
                yield Event(place, rows & (codes >= 0), donors=_rows_with_next_label(codes))
            if try_far_values and numbers is not None:
                yield from self._threshold_events(place, numbers, rows)

    def _threshold_events(self, place: Place, numbers: Array, rows: Mask) -> Iterator[Event]:
        """Yield a value far below or far above the data, if the statistic treats it as an event.

        A proportion beyond a threshold moves by the same step however far the rows go, where a mean
        would go on moving.
        """
        size = 1 + np.abs(numbers, dtype=float).max(where=np.isfinite(numbers), initial=0)
        half = self._half_of(rows)
        for far_value in (-_FAR * size, _FAR * size):
            event = Event(place, rows, value=far_value)
            step = self._change_on(self._data_with(event, half))
            if not step.any():
                continue
            twice_as_far = Event(place, rows, value=2 * far_value)
            farther_step = self._change_on(self._data_with(twice_as_far, half))
            if np.allclose(farther_step, step, rtol=1e-9, atol=0):
                yield event

    def _measure(self, event: Event, outputs: Mask, check_dilution: bool) -> None:
        """Find an event's span and effective sample size for these outputs, and record them."""
        first_half = self._half_of(event.rows)
        second_half = event.rows & ~first_half
        altered = self._data_with(event, first_half)
        first_change = np.where(outputs, self._change_on(altered), 0.0)
        if check_dilution and first_change.any():
            first_change[~self._is_diluted(first_change, altered, second_half)] = 0.0
        if not first_change.any():
            return
        second_change = self._change_on(self._data_with(event, second_half))
        sum_of_squares, most_units = self._jackknife_sum_of_squares(altered, event.rows)
        with np.errstate(all="ignore"):
            # For a proportion of m units this ratio is (m - 1)^2 / m, which is solved for m.
            ratio = first_change * second_change / sum_of_squares
            n_units = np.fmin((ratio + 2 + np.sqrt(ratio * (ratio + 4))) / 2, most_units)
        self.widest.add(np.where(ratio > 0, first_change + second_change, 0.0), n_units)

    def _is_diluted(self, change: Floats, altered: Data, without_event: Mask) -> Mask:
        """Which outputs change by more once the rows `without_event` are dropped.

        That shows them to be in the denominator of a proportion. Rows that the statistic only
        masks out are inactive too, but dropping those makes no difference.
        """
        kept_rows = [np.arange(n_rows) for n_rows in altered.sizes]
        kept_rows[self.sample] = np.flatnonzero(~without_event)
        undiluted = self._change_on(altered.subset(kept_rows))
        return (np.abs(undiluted) > _LEAST_DILUTION * np.abs(change)) & (undiluted * change > 0)

    def _jackknife_sum_of_squares(self, data: Data, rows: Mask) -> tuple[Floats, float]:
        """Sum, for each output, the squared and centred effects of the units of these rows.

        Also returns the number of those units, or of their observations in a table of frequencies.
        """
        effects, units = self._jackknife_effects(data), np.unique(self.unit_of_row[rows])
        if effects.shape[1] == self.draw.n_units:
            effects = effects[:, units]
        multiplicities = self.draw.multiplicities()
        weights = np.ones(effects.shape[1]) if multiplicities is None else multiplicities[units]
        with np.errstate(all="ignore"):
            mean = np.average(effects, axis=1, weights=weights, keepdims=True)
            centred = (effects - mean) / self.draw.step
            return centred**2 @ weights, max(len(units), weights.sum())

    def _jackknife_effects(self, data: Data) -> Floats:
        """The change in each output of `data` when each unit, or each group of many, is left out.

        It has shape (outputs, units or groups), or is one column of 0 if the statistic fails.
        """

        def effects_under(evaluator: Evaluator) -> Floats:
            on_data = evaluator.on(data)
            task, deletions = on_data.jackknife(self.sample, self.draw, Grouping(FIXED_KEY))
            values = deletions.by_stratum(
                run_serially(task, 0, deletions.n_values), on_data.estimate
            )
            changes = np.concatenate(values, axis=-1) - on_data.estimate[..., None]
            return np.nan_to_num(changes, posinf=0, neginf=0).reshape(len(self.estimate), -1)

        evaluator = self.evaluator
        effects = attempt(effects_under, evaluator)
        if effects is UNKNOWN and evaluator.traced and evaluator.called:
            effects = attempt(effects_under, evaluator.called)  # the altered data may not compile
        return np.zeros((len(self.estimate), 1)) if effects is UNKNOWN else effects

    def _change_on(self, data: Data) -> Floats:
        """Each output on this data less its estimate; 0 if that is unknown, infinite or a tie."""
        values = attempt(self.evaluator.estimate_on, data)
        if values is UNKNOWN or values.size != self.estimate.size:
            return np.zeros(self.estimate.shape)
        with np.errstate(all="ignore"):
            change = values.reshape(self.estimate.shape) - self.estimate
        return np.where(np.isfinite(change) & (np.abs(change) > self.tolerance), change, 0.0)

    def _data_with(self, event: Event, rows: Mask) -> Data:
        """A copy of the data in which these rows have had the event."""
        column = self.columns[event.place]
        if event.donors is not None:
            sources = np.where(rows, event.donors, np.arange(len(rows)))
            return self.data.with_column(event.place, gathered(column, sources))
        numbers = _numbers_or_booleans(column)
        assert numbers is not None
        return self.data.with_column(event.place, np.where(rows, event.value, numbers))

    def _half_of(self, rows: Mask) -> Mask:
        """Pick those of the rows that belong to every other unit.

        The units are taken in sorted order, which splits each group and range of weights evenly.
        """
        sorted_rows = self.row_order[rows[self.row_order]]
        units = self.unit_of_row[sorted_rows]
        _, first_appearances = np.unique(units, return_index=True)
        distinct_units = units[np.sort(first_appearances)]
        return rows & np.isin(self.unit_of_row, distinct_units[::2])


def _numbers_or_booleans(column: Values) -> Array | None:
    """The column as an array, if it holds numbers, or booleans of which none is missing."""
    if isinstance(column, np.ndarray) or column.dtype != nw.Boolean or column.null_count():
        return numbers_in(column)
    return np.asarray(column)


def _label_codes(column: Values) -> Indices | None:
    """Number the labels of a column from 0, with -1 for a missing value.

    A few distinct whole numbers count as labels. Returns None for any other numbers.
    """
    numbers = numbers_in(column)
    if numbers is not None:
        with np.errstate(invalid="ignore"):  # infinity has no remainder
            if np.any(numbers % 1 > 0) or len(np.unique(numbers)) > _MOST_CLASSES:
                return None
    try:
        return coded(column).codes
    except TypeError:  # its values cannot be hashed
        return None


def _rows_with_next_label(codes: Indices) -> Indices:
    """For each row, the first row that has the next label. The last label's next is the first."""
    distinct_codes, first_rows = np.unique(codes, return_index=True)
    first_rows = first_rows[distinct_codes >= 0]
    return first_rows[(codes + 1) % len(first_rows)]


def _is_fixed_by_strata(codes: Indices, draw: Draw) -> bool:
    """Whether a column varies, but only between strata. It is then part of the design."""
    if not draw.strata or codes.max() < 1:
        return False
    stratum_of_row = np.repeat(np.arange(len(draw.strata)), draw.strata)[draw.units_of_rows()]
    n_codes = codes.max() + 2  # with the one for a missing value
    n_combinations = len(np.unique(stratum_of_row * n_codes + codes))
    return n_combinations == len(draw.strata)
