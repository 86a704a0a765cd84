"""Refuses a function that groups rows by their time, under a scheme for time series.

Blocks keep their dates. So a day that is drawn twice would be one day with twice the rows, and a
month would hold however many days happened to be drawn from it. The trials here append rows to the
data, once with their own times and once with later ones, as if the series had gone on.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.factors import index_levels, pandas_indexes, with_index_level
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import as_array
from fastboot._data.columns import Values, with_columns
from fastboot._data.containers import is_pandas
from fastboot._data.samples import Data, FrameVariable, Place
from fastboot._typing import Array, Indices

_FEWEST_PERIODS = 3
# With fewer periods, each is drawn so often that only its total is distorted, and not its mean.
_MANY_PERIODS = 20
# A shift by a multiple of these keeps the day of the week and of the year, and small remainders.
_CALENDAR_CYCLE, _NUMBER_CYCLE = np.timedelta64(10227, "D"), 5040
_LEAST_PILING = 0.1  # relative to the statistic's value
_MOST_WITHOUT_PILING = 0.3  # relative to the effect of piling


class _Clock(NamedTuple):
    """A column, or a level of an index, whose labels run in the order of the rows."""

    place: Place
    name: str
    times: Array  # numbers, dates or text
    n_periods: int

    def shifted(self, rows: Indices, n_spans: Indices, keeps_calendar: bool) -> Array:
        """The labels of these rows, each moved on by so many times the length of the series."""
        times = self.times
        if times.dtype.kind not in "iufM":
            labels = zip(n_spans.tolist(), times[rows], strict=True)
            return np.array(["~" * n + str(label) if n else str(label) for n, label in labels])
        span = times[-1] - times[0]
        span = span + span // (self.n_periods - 1)
        if keeps_calendar:
            cycle: Any = _CALENDAR_CYCLE if times.dtype.kind == "M" else _NUMBER_CYCLE
            span = (span // cycle + 1) * cycle
        return times[rows] + n_spans * span


def refuse_merged_periods(caller: Caller, data: Data) -> None:
    """Raise ValueError if the caller's one member groups or sorts the rows by their time."""
    if len(data.samples) > 1 or data.lanes:
        return
    trial = Trial(caller, data)
    clocks = list(_clocks(trial))
    if not clocks or trial.on_data is None:
        return
    if _piles_up(trial, clocks) or _merges_many(trial, clocks):
        raise ValueError(
            f"The `statistic` seems to group or sort the rows by their time, in "
            f"{' or '.join(clock.name for clock in clocks[:3])}. Blocks keep their own times, so "
            "that would merge a period that is drawn twice. Reduce the data to one row for each "
            "period first, and resample those; or go by the rows' positions."
        )


def _clocks(trial: Trial) -> Iterator[_Clock]:
    data = trial.data
    columns: dict[Place, tuple[str, Values]] = {}
    for (i, j), column in data.columns().items():
        is_frame = isinstance(data.variables[i], FrameVariable)
        name = repr(data.variables[i].names()[j]) if is_frame else f"column {j} of argument {i}"
        columns[i, j] = name, column
    if pandas_indexes(data) and _reads_index(trial):
        columns |= index_levels(data)
    for place, (name, column) in columns.items():
        times = _as_times(column)
        if times is not None and np.all(times[1:] >= times[:-1]):
            n_periods = 1 + np.count_nonzero(times[1:] > times[:-1])
            if n_periods >= _FEWEST_PERIODS:
                yield _Clock(place, name, times, int(n_periods))


def _as_times(column: Values) -> Array | None:
    """A column as whole numbers, dates or text; None if it holds anything else."""
    if len(column.shape) != 1:
        return None
    native = None if isinstance(column, np.ndarray) else column.to_native()
    if is_pandas(native) and str(column.dtype).startswith("Datetime"):
        return native.dt.tz_localize(None).to_numpy()  # type: ignore[union-attr]
    values = as_array(column)
    if values.dtype.kind in "iuf":
        is_whole = np.all(np.abs(values) < 2**62) and not (values % 1).any()
        return values.astype(np.int64) if is_whole else None
    if values.dtype.kind in "OU":  # Python's dates and pandas' periods sort as their text does
        return np.array(list(map(str, values)))
    return values if values.dtype.kind == "M" else None


def _reads_index(trial: Trial) -> bool:
    """Whether the index's labels matter. If they only align rows, each resample gets new ones."""
    arguments = trial.data.arguments()
    for i in pandas_indexes(trial.data):
        arguments[i] = arguments[i].set_axis(2 * np.arange(len(arguments[i])) + 1)
    return not agree(trial.on_data, trial(arguments))


def _on_rows(
    trial: Trial, clocks: list[_Clock], rows: Indices, n_spans: Indices, keeps_calendar: bool = True
) -> Entries | None:
    """The statistic on these rows, whose times are each moved on by so many spans."""
    data = trial.data
    arguments = data.arguments([rows])
    if not any(clock.place[1] < 0 for clock in clocks):  # or pandas would align the repeats
        for i, index in pandas_indexes(data).items():
            if index.names == [None]:
                arguments[i] = arguments[i].reset_index(drop=True)
    for clock in clocks if n_spans.any() else ():
        (i, j), labels = clock.place, clock.shifted(rows, n_spans, keeps_calendar)
        if j < 0:
            arguments[i] = with_index_level(arguments[i], ~j, labels)
        else:
            arguments[i] = with_columns(arguments[i], data.variables[i].axis, {j: labels})
    return trial(arguments)


def _piles_up(trial: Trial, clocks: list[_Clock]) -> bool:
    """Whether repeating the series changes the statistic, unless the repeat has later times."""
    original, (n_rows,) = trial.on_data, trial.data.sizes
    assert original is not None
    is_repeat, rows = np.divmod(np.arange(2 * n_rows), n_rows)

    def change(n_spans: Indices) -> Array:
        entries = _on_rows(trial, clocks, rows, n_spans, keeps_calendar=False)
        values = None if entries is None else original.matching_values(entries)
        return np.abs((np.nan if values is None else values) - original.values)

    with np.errstate(all="ignore"):
        piling = change(0 * is_repeat)
        is_large = piling > _LEAST_PILING * np.abs(original.values)
        if not is_large.any():
            return False
        is_piled = is_large & (change(is_repeat) < _MOST_WITHOUT_PILING * piling)
    return bool(is_piled.any()) and agree(original, trial(trial.data.arguments()))  # not random


def _merges_many(trial: Trial, clocks: list[_Clock]) -> bool:
    """Whether it matters that repeated rows have later times, but not how much later.

    A trend depends on how much later. A date that is looked up shows when all of the times move.
    """
    clocks, (n_rows,) = [c for c in clocks if c.n_periods >= _MANY_PERIODS], trial.data.sizes
    if not clocks:
        return False
    is_repeat, rows = np.divmod(np.arange(n_rows + n_rows // 2), n_rows)
    later = _on_rows(trial, clocks, rows, is_repeat)
    return (
        later is not None
        and not agree(later, _on_rows(trial, clocks, rows, 0 * is_repeat))
        and agree(later, _on_rows(trial, clocks, rows, 2 * is_repeat))
        and agree(trial.on_data, _on_rows(trial, clocks, rows[:n_rows], np.ones(n_rows, np.intp)))
    )
