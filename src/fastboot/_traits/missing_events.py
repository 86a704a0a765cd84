"""Finds the events that the data lacks, such as the first failure of a perfect classifier.

This reads the data, and not the function. A *cell* is some rows in which a column is constant: all
of a sample, or one level of another column that has few values. No resample can show the column
varying there. So one unit of the cell is given another value that the column has, and the statistic
is computed once more. Clopper and Pearson's limit says how many such steps there may be.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.columns import Values, gathered, numbers_in
from fastboot._data.samples import Data, Place
from fastboot._inference.facts import MissingEvents
from fastboot._inference.replicates import Replicates
from fastboot._schemes.draw import Draw
from fastboot._traits.altered import Trials
from fastboot._traits.constant_columns import is_constant_within
from fastboot._traits.typical_values import (
    Lane,
    codes_if_hashable,
    rows_unlike,
    same_column_of_other_samples,
)
from fastboot._typing import Array, Floats, Indices, Mask

_MOST_LEVELS = 50
_MOST_COLUMNS = 24  # that are searched in a sample
_FIRST_ROWS = 200  # if a numeric column repeats no value in so many rows, it is constant nowhere
# A step counts if the cell's own units move the statistic by at most this fraction of it, and no
# other unit moves it about as far.
_NEGLIGIBLE, _AS_FAR = 0.25, 0.9

# Given a column and its constant value, the other values that it has under `by`.
_InOtherGroups = Callable[[Place, Array], list[Array]]


class Units(NamedTuple):
    number: Floats  # effective, by Kish's formula
    total_weight: Floats


def effective_units(draw: Draw, data: Data, sample: int, is_included: Mask) -> Units:
    """The units that hold some rows, which are marked along the last axis."""
    weights = data.samples[sample].weights
    by_unit = draw.by_unit(is_included.astype(np.float64))
    if weights is not None and draw.row_weights is None:
        by_unit = draw.by_unit(is_included * weights)
    total = by_unit.sum(axis=-1)
    if data.samples[sample].has_frequencies and draw.unit_of_row is None:
        return Units(total, total)
    return Units(total**2 / (by_unit**2).sum(axis=-1), total)


class _Cell(NamedTuple):
    """Rows in which a column is constant, and the change that gives one of its units an event."""

    lane: tuple[int, ...]
    sample: int
    place: Place  # of the column
    levels: int  # which column's level the cell is; -1 if it is the whole sample
    units: Indices
    n_units: float  # the effective number
    changed_rows: Indices  # those of one unit
    n_steps: float  # the cell's weight, in such units
    new_value: Array  # of length 1
    source_row: int | None  # a row of the same column that has that value, if there is one
    choice: int  # numbers the values that are tried in this cell


class _Column(NamedTuple):
    values: Values
    codes: Indices  # -1 for a missing value
    numbers: Array | None


@np.errstate(all="ignore")
def missing_events(
    trials: Trials, draws: Sequence[Draw], jackknife: list[Floats] | None, replicates: Replicates
) -> list[MissingEvents]:
    """The events that each column lacks, added up over the levels of each other column.

    `jackknife` has the values of each sample.
    """
    evaluator = trials.evaluator
    data, estimate, tolerance = evaluator.data, evaluator.estimate, replicates.tolerance
    lanes = data.lanes or ()
    if estimate.shape[estimate.ndim - len(lanes) :] != lanes:
        return []
    searched_lanes, response = _lanes_to_search(data), evaluator.response_variable
    if not searched_lanes or not (
        response is None or _has_early_ties(data.variables[response].values)
    ):
        return []
    # An output that no unit moves does not show which columns it reads.
    spreads = [np.ptp(values, axis=-1) for values in jackknife or [replicates.values]]
    reads_all = bool(np.any(sum(spreads) <= tolerance))
    cells_by_lane = [list(_cells(trials, draws, lane, reads_all)) for lane in searched_lanes]
    # Each trial changes a cell of every lane; or several, if there are more cells than calls. Half
    # of the calls are kept for leaving those units out.
    n_trials = int(min(max(map(len, cells_by_lane), default=0), trials.n_left // 2))
    batches = [[c for cells in cells_by_lane for c in cells[i::n_trials]] for i in range(n_trials)]
    changed = trials.estimates([partial(_with_events, batch) for batch in batches])

    # For each pair of columns, by side: the total span, and the sum that gives Kish's formula.
    totals: dict[tuple[Place, int, int], Floats] = defaultdict(
        lambda: np.zeros((2, *estimate.shape, 2))
    )
    for batch, values in zip(batches, changed, strict=True):
        steps = np.nan_to_num(values - estimate, posinf=0, neginf=0)
        for lane, in_lane in groupby(batch, key=lambda cell: cell.lane):
            cells, at = list(in_lane), _in_lane(lane)
            step = np.where(np.abs(steps[at]) > tolerance[at], steps[at], 0)
            if step.any():
                step = step * _is_unseen(step, cells, trials, draws, jackknife, tolerance[at])
            cell = max(cells, key=lambda cell: cell.n_units)
            span = np.maximum(np.stack([-step, step], axis=-1), 0) * cell.n_steps
            total = totals[cell.place, cell.levels, cell.choice]
            total[0][*at, :] += span
            total[1][*at, :] += span**2 / cell.n_units
    return [MissingEvents(span, span**2 / squares) for span, squares in totals.values()]


def _in_lane(lane: tuple[int, ...]) -> Any:
    """The index of one lane's outputs in an array of the estimate's shape."""
    return ..., *lane


def widest(candidates: list[MissingEvents]) -> MissingEvents | None:
    """On each side of each entry, the candidate that reaches farthest at the usual levels."""
    candidates = [events for events in candidates if events.span.any()]
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    spans, counts = np.array(candidates).swapaxes(0, 1)
    best = np.nan_to_num(spans / (counts + 2)).argmax(axis=0)[None]
    return MissingEvents(*(np.take_along_axis(array, best, 0)[0] for array in (spans, counts)))


def _is_unseen(
    step: Floats,
    cells: list[_Cell],
    trials: Trials,
    draws: Sequence[Draw],
    jackknife: list[Floats] | None,
    tolerance: Floats,
) -> Mask:
    """Which outputs the event moves in a way that no resample shows.

    That is so if leaving out a unit of the cell changes nothing. It is also so if that changes
    little, as it does by changing the sample's size, and no unit in the data has such an effect.
    """
    at = _in_lane(cells[0].lane)
    estimate = trials.evaluator.estimate[at]
    with np.errstate(all="ignore"):
        effects = jackknife and [estimate[..., None] - values[*at, :] for values in jackknife]
        own_effect = _effect_of_cells(cells, effects, draws)
        if own_effect is None:
            (without,) = trials.estimates([partial(_without_units, cells)], estimate.shape)
            own_effect = np.abs(estimate - without)
        is_inactive = ~(own_effect > tolerance)  # what is unknown may only widen the interval
        if not effects:
            return is_inactive
        # A total is moved by every unit, but if all move it alike then no resample varies.
        is_inactive |= sum(np.ptp(of_sample, axis=-1) for of_sample in effects) <= tolerance
        largest = np.fmax.reduce(np.concatenate(effects, -1) * np.sign(step)[..., None], -1)
        is_new = (own_effect <= _NEGLIGIBLE * np.abs(step)) & (largest < _AS_FAR * np.abs(step))
    return is_inactive | is_new


def _effect_of_cells(
    cells: list[_Cell], effects: list[Floats] | None, draws: Sequence[Draw]
) -> Floats | None:
    """The largest effect of one of their units, or None if the jackknife does not show it."""
    if not effects:
        return None
    of_cells = []
    for cell in cells:
        of_sample = effects[cell.sample]
        if of_sample.shape[-1] == draws[cell.sample].n_units:
            of_sample = of_sample[..., cell.units]
        elif cell.levels >= 0:
            return None
        of_cells.append(np.abs(of_sample))
    return np.fmax.reduce(np.concatenate(of_cells, axis=-1), axis=-1)


def _with_events(cells: list[_Cell], data: Data) -> Data:
    """The data, with the new value in one unit of each cell."""
    columns = data.columns()
    for place in dict.fromkeys(cell.place for cell in cells):
        in_column, column = [cell for cell in cells if cell.place == place], columns[place]
        if not data.lanes and all(cell.source_row is not None for cell in in_column):
            sources: Array = np.arange(len(column))  # which keeps a Series' type
            for cell in in_column:
                sources[cell.changed_rows] = cell.source_row
            column = gathered(column, sources)
        else:
            column = as_array(column)
            column = column.astype(np.result_type(column, *(c.new_value for c in in_column)))
            for cell in in_column:
                column[cell.lane][cell.changed_rows] = cell.new_value
        data = data.with_column(place, column)
    return data


def _without_units(cells: list[_Cell], data: Data) -> Data:
    """The cells' lane of the data, without the rows that `_with_events` changes."""
    is_kept = [np.ones(n_rows, dtype=bool) for n_rows in data.sizes]
    for cell in cells:
        is_kept[cell.sample][cell.changed_rows] = False
    lane = data.lane(cells[0].lane) if data.lanes else data
    return lane.subset(list(map(np.flatnonzero, is_kept)))


def _lanes_to_search(data: Data) -> list[tuple[int, ...]]:
    """The lanes that may have a cell. A sample of one variable has one only if it is constant."""
    if data.lanes is None or len(data.variables) > len(data.samples):
        return list(np.ndindex(data.lanes or ()))
    has_cell = np.zeros(data.lanes, dtype=bool)
    for values in data.arrays():
        has_cell |= ((values == values[..., :1]) | (values != values)).all(axis=-1)
        has_cell |= values[..., 0] != values[..., 0]  # a missing first value hides the answer
    return list(map(tuple, np.argwhere(has_cell).tolist())) if data.lanes else [()] * bool(has_cell)


def _cells(trials: Trials, draws: Sequence[Draw], lane: Lane, reads_all: bool) -> Iterator[_Cell]:
    """The cells of one lane, in the columns that the statistic reads."""
    evaluator = trials.evaluator
    data = evaluator.data.lane(lane) if lane else evaluator.data
    response = evaluator.response_variable
    columns = {place: column for place, column in data.columns().items() if len(column.shape) == 1}
    tied = [place for place, column in columns.items() if _has_early_ties(column)]
    if not any(response in (None, variable) for variable, _ in tied):
        return
    cells_among = partial(_cells_among, trials, draws, lane, data, columns, tied)
    if reads_all:
        yield from cells_among(list(columns))
    # It takes calls to learn which columns are read, and that matters only if there is some cell.
    elif response is not None or len(tied) > _MOST_COLUMNS or any(cells_among(list(columns))):
        yield from cells_among(data.columns_read(list(columns)))


def _cells_among(
    trials: Trials,
    draws: Sequence[Draw],
    lane: Lane,
    data: Data,
    columns: dict[Place, Values],
    tied: list[Place],
    read: list[Place],
) -> Iterator[_Cell]:
    """The cells of the lane's `data` that these columns make."""
    response = trials.evaluator.response_variable
    in_other_groups = partial(trials.in_other_groups, lane)
    for sample, draw in enumerate(draws):
        places = [place for place in read if data.sample_of(place[0]) == sample]
        coded_columns = {place: _coded(columns[place]) for place in places if place in tied}
        usable = {place: column for place, column in coded_columns.items() if column}
        searched = [place for place in usable if response in (None, place[0])]
        if len(searched) > _MOST_COLUMNS:  # those with the fewest values are the likeliest events
            searched.sort(key=lambda place: usable[place].codes.max())
            del searched[_MOST_COLUMNS:]
        level_codes = {
            place: column.codes
            for place, column in usable.items()
            if 0 < column.codes.max() < _MOST_LEVELS and place[0] != response
        }
        if response is not None and len(level_codes) > 1:  # a baseline has no column of its own
            level_codes[-1, -1] = np.unique([*level_codes.values()], axis=1, return_inverse=True)[1]
        # If the statistic weights its rows, the row with the largest other number may matter most.
        amounts = (numbers_in(columns[place]) for place in places if place not in level_codes)
        sizes = next((a for a in amounts if a is not None and a.min() != a.max()), None)
        for place in searched:
            others = [codes for other, codes in level_codes.items() if other != place]
            for levels, rows in _constant_rows(usable[place].codes, others):
                cell = _cell_of(rows, sizes, draw, data, sample)
                if cell is None:
                    continue
                values = _other_values(place, usable[place], rows[0], data, in_other_groups)
                for choice, (value, source_row) in enumerate(values):
                    yield _Cell(lane, sample, place, levels, *cell, value, source_row, choice)


def _has_early_ties(column: Values) -> bool:
    """Whether a value repeats in the first rows. A column of labels is taken to have ties."""
    numbers = numbers_in(column[:_FIRST_ROWS])
    return numbers is None or len(np.unique(numbers)) < len(numbers)


def _coded(column: Values) -> _Column | None:
    codes = codes_if_hashable(column)
    return None if codes is None else _Column(column, codes, numbers_in(column))


def _constant_rows(codes: Indices, level_codes: list[Indices]) -> Iterator[tuple[int, Indices]]:
    """For each cell of a column, yield its `_Cell.levels` and its rows."""
    if codes.max() < 0:
        return
    if codes.max() == 0:
        yield -1, np.flatnonzero(codes == 0)
    for number, levels in enumerate(level_codes):
        for level in np.flatnonzero(is_constant_within(codes, levels)):
            yield number, np.flatnonzero((levels == level) & (codes >= 0))


def _cell_of(
    rows: Indices, sizes: Array | None, draw: Draw, data: Data, sample: int
) -> tuple[Indices, float, Indices, float] | None:
    """The fields of `_Cell` from `units` to `n_steps`; None if the rows are of a single unit."""
    unit_of_row = draw.units_of_rows()[rows]
    in_cell, in_unit = np.zeros((2, data.sizes[sample]), dtype=bool)
    chosen = len(rows) // 2 if sizes is None else np.nan_to_num(np.abs(1.0 * sizes[rows])).argmax()
    changed_rows = rows[unit_of_row == unit_of_row[chosen]]
    in_cell[rows] = in_unit[changed_rows] = True
    cell, unit = (effective_units(draw, data, sample, mask) for mask in (in_cell, in_unit))
    if not (cell.number > 1 and unit.total_weight > 0):
        return None
    n_steps = float(cell.total_weight / unit.total_weight)
    return np.unique(unit_of_row), float(cell.number), changed_rows, n_steps


def _other_values(
    place: Place, column: _Column, row: int, data: Data, in_other_groups: _InOtherGroups
) -> list[tuple[Array, int | None]]:
    """Values that the column has elsewhere than in this `row`, each with its row, if it has one.

    A constant column takes them from the same column of another sample, or else of the other groups
    of `by`. Failing that, 0 and 1 stand for each other.
    """
    values = as_array(column.values)
    constant = values[row : row + 1]
    if column.codes.max() > 0:
        return [(values[i : i + 1], i) for i in rows_unlike(constant, column.values)]
    for donor in same_column_of_other_samples(data, place):
        if rows := rows_unlike(constant, donor):
            return [(as_array(donor)[i : i + 1], None) for i in rows]
    if elsewhere := in_other_groups(place, constant):
        return [(value, None) for value in elsewhere]
    if constant.dtype.kind in "biuf" and constant[0] in (0, 1):
        return [((constant == 0).astype(constant.dtype), None)]
    return []
