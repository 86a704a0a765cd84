"""Refuses a function that groups rows by their time, under a scheme for time series.

Blocks keep their dates. So a day that is drawn twice would be one day with twice the rows, and a
month would hold however many days happened to be drawn from it. The trials here append rows to the
data, once with their own times and once with later ones, as if the series had gone on.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.factors import column_name, index_levels, pandas_indexes, with_index_level
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import as_array
from fastboot._data.columns import Values, with_columns
from fastboot._data.containers import is_pandas
from fastboot._data.labels import count_runs
from fastboot._data.samples import Data, Place
from fastboot._statistics.expression import Grouped
from fastboot._typing import Array, Indices

_FEWEST_PERIODS = 3
_MOST_TRIED_ALONE = 4  # columns of times that are shifted one at a time
# With fewer periods, each is drawn so often that only its total is distorted, and not its mean.
_MANY_PERIODS = 20
# A shift by a multiple of these keeps the day of the week and of the year, and small remainders.
_CALENDAR_CYCLE, _NUMBER_CYCLE = np.timedelta64(10227, "D"), 5040
_LEAST_MERGING_EFFECT = 0.1  # relative to the statistic's value
_MOST_EFFECT_IF_LATER = 0.3  # relative to the effect of merging


class _TimeColumn(NamedTuple):
    """A column, or a level of an index, whose labels follow one another as periods do."""

    place: Place
    name: str
    times: Array  # numbers, dates or text
    n_periods: int

    def shifted(self, rows: Indices, n_spans: Indices, keeps_calendar: bool) -> Array:
        """The labels of these rows, each moved on by so many times the length of the series."""
        times = self.times
        if times.dtype.kind not in "ifmM":
            labels = zip(n_spans.tolist(), times[rows], strict=True)
            return np.array(["~" * n + str(label) if n else str(label) for n, label in labels])
        span = np.ptp(times)
        n_steps = self.n_periods - 1
        span = span + (span / n_steps if times.dtype.kind == "f" else span // n_steps)
        if keeps_calendar:
            cycle: Any = _CALENDAR_CYCLE if times.dtype.kind in "mM" else _NUMBER_CYCLE
            span = (span // cycle + 1) * cycle
        is_newest_first = times[0] > times[-1]
        return times[rows] + n_spans * (-span if is_newest_first else span)


def refuse_merged_periods(caller: Caller, data: Data, groups: Grouped) -> None:
    """Raise ValueError if the caller's one member groups or sorts the rows by their time."""
    if len(data.samples) > 1 or data.lanes:
        return
    trial = Trial(caller, data)
    time_columns = list(_time_columns(trial))
    if not time_columns or trial.on_data is None:
        return
    merged = _merged_in_totals(trial, time_columns, groups)
    if not merged and groups is not Grouped.NOT_AT_ALL:
        merged = _merged_among_many(trial, time_columns)
    if merged:
        names = " or ".join(time.name for time in merged[:3])
        raise ValueError(
            f"The `statistic` seems to group or sort the rows by their time, in {names}. Blocks "
            "keep their own times, so that would merge a period that is drawn twice. Reduce the "
            "data to one row for each period first, and resample those; or go by the rows' "
            "positions."
        )


def _time_columns(trial: Trial) -> Iterator[_TimeColumn]:
    data = trial.data
    columns = {
        place: (column_name(data, place), column) for place, column in data.columns().items()
    }
    if pandas_indexes(data) and _reads_index(trial):
        columns |= index_levels(data)
    for place, (name, column) in columns.items():
        times = _as_times(column)
        if times is not None and _is_in_order(times):
            n_periods = count_runs(times)
            if n_periods >= _FEWEST_PERIODS:
                yield _TimeColumn(place, name, times, n_periods)


def _is_in_order(times: Array) -> bool:
    """Whether the times only rise or only fall. For text, whether equal labels are adjacent."""
    if times.dtype.kind == "U":
        return len(np.unique(times)) == count_runs(times)
    return bool(np.all(times[1:] >= times[:-1]) or np.all(times[1:] <= times[:-1]))


def _as_times(column: Values) -> Array | None:
    """A column as numbers, dates, durations or text; None if it holds anything else."""
    if len(column.shape) != 1:
        return None
    native = None if isinstance(column, np.ndarray) else column.to_native()
    if is_pandas(native) and str(column.dtype).startswith("Datetime"):
        return native.dt.tz_localize(None).to_numpy()  # type: ignore[union-attr]
    values = as_array(column)
    if values.dtype.kind in "iuf":
        if not np.all(np.abs(values) < 2**62):
            return None
        return values.astype(np.float64 if (values % 1).any() else np.int64)
    if values.dtype.kind in "OU":
        return np.array(list(map(str, values)))
    if values.dtype.kind == "M":  # months and years have no fixed length
        return values.astype(np.promote_types(values.dtype, "datetime64[D]"))
    return values if values.dtype.kind == "m" else None


def _reads_index(trial: Trial) -> bool:
    """Whether the index's labels matter. If they only align rows, each resample gets new ones."""
    arguments = trial.data.arguments()
    for i in pandas_indexes(trial.data):
        arguments[i] = arguments[i].set_axis(2 * np.arange(len(arguments[i])) + 1)
    return not agree(trial.on_data, trial(arguments))


def _on_rows(
    trial: Trial,
    time_columns: list[_TimeColumn],
    rows: Indices,
    n_spans: Indices,
    keeps_calendar: bool = True,
) -> Entries | None:
    """The statistic on these rows, whose times are each moved on by so many spans."""
    data = trial.data
    arguments = data.arguments([rows])
    if not any(time.place[1] < 0 for time in time_columns):  # or pandas would align the repeats
        for i, index in pandas_indexes(data).items():
            if index.names == [None]:
                arguments[i] = arguments[i].reset_index(drop=True)
    for time in time_columns if n_spans.any() else ():
        (i, j), labels = time.place, time.shifted(rows, n_spans, keeps_calendar)
        if j < 0:
            arguments[i] = with_index_level(arguments[i], ~j, labels)
        else:
            arguments[i] = with_columns(arguments[i], data.variables[i].axis, {j: labels})
    return trial(arguments)


def _together_and_alone(time_columns: list[_TimeColumn]) -> list[list[_TimeColumn]]:
    """The sets of columns to shift. One that rises may be a price, which must stay as it is."""
    finest_first = sorted(time_columns, key=lambda time: -time.n_periods)
    alone = [[time] for time in finest_first[:_MOST_TRIED_ALONE]]
    return alone if len(time_columns) == 1 else [time_columns, *alone]


def _merged_in_totals(
    trial: Trial, time_columns: list[_TimeColumn], groups: Grouped
) -> list[_TimeColumn]:
    """The columns in which the statistic merges repeated periods, as a mean of daily totals does.

    The series is repeated. That changes such a statistic, unless the repeat is given later times.
    """
    original, (n_rows,) = trial.on_data, trial.data.sizes
    assert original is not None
    is_repeat, rows = np.divmod(np.arange(2 * n_rows), n_rows)

    @np.errstate(all="ignore")
    def change(shifted: list[_TimeColumn], n_spans: Indices) -> Array:
        entries = _on_rows(trial, shifted, rows, n_spans, keeps_calendar=False)
        values = None if entries is None else original.matching_values(entries)
        return np.abs((np.nan if values is None else values) - original.values)

    merging_effect = change(time_columns, 0 * is_repeat)
    is_large = merging_effect > _LEAST_MERGING_EFFECT * np.abs(original.values)
    if not is_large.any() or not agree(original, trial(trial.data.arguments())):  # or it is random
        return []
    if groups is Grouped.BY_PERIODS:  # such as the months of one year, which later times share
        return time_columns
    for shifted in _together_and_alone(time_columns):
        is_merged = is_large & (change(shifted, is_repeat) < _MOST_EFFECT_IF_LATER * merging_effect)
        # The total over some named period would pass so far, but it merges nothing.
        if is_merged.any() and (groups is Grouped.POSSIBLY or _ignores_origin(trial, shifted)):
            return shifted
    return []


def _merged_among_many(trial: Trial, time_columns: list[_TimeColumn]) -> list[_TimeColumn]:
    """The columns in which it matters that repeated rows have later times, but not how much later.

    A trend depends on how much later.
    """
    time_columns = [time for time in time_columns if time.n_periods >= _MANY_PERIODS]
    if not time_columns:
        return []
    (n_rows,) = trial.data.sizes
    is_repeat, rows = np.divmod(np.arange(n_rows + n_rows // 2), n_rows)
    with_own_times = _on_rows(trial, time_columns, rows, 0 * is_repeat)
    for shifted in _together_and_alone(time_columns):
        later = _on_rows(trial, shifted, rows, is_repeat)
        is_unchanged = agree(later, with_own_times)
        if is_unchanged and shifted is time_columns:  # so it reads none of them
            return []
        if (
            later is not None
            and not is_unchanged
            and agree(later, _on_rows(trial, shifted, rows, 2 * is_repeat))
            and _ignores_origin(trial, shifted)
        ):
            return shifted
    return []


def _ignores_origin(trial: Trial, time_columns: list[_TimeColumn]) -> bool:
    """Whether the statistic is unchanged when all times are shifted equally.

    One that selects particular dates is not.
    """
    (n_rows,) = trial.data.sizes
    moved = _on_rows(trial, time_columns, np.arange(n_rows), np.ones(n_rows, np.intp))
    return agree(trial.on_data, moved)
