"""Decides whether a statistic takes frames and matrices whole, or one column at a time.

These are the two *readings* of the data. The user can choose one with `whole_rows`. Otherwise the
statistic is tried both ways, where that could matter.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any, Protocol

import narwhals as nw
import numpy as np

from fastboot._callables.caller import Caller, Trial
from fastboot._callables.mentions import metrics_used
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame, series_maker
from fastboot._data.samples import Data, Sample, Variable
from fastboot._typing import Floats

_N_COLUMNS_TRIED = 3  # of a wider frame, before all of them are

WHOLE_ROWS_ADVICE = (
    "Pass `whole_rows=True` to give it each frame whole, or `whole_rows=False` to give it one "
    "column at a time, as SciPy does."
)


class _Reader(Protocol):
    """Makes either reading of the user's samples."""

    def __call__(self, whole: bool) -> Data: ...


def choose_reading(
    caller: Caller,
    samples: Sequence[object],
    read: _Reader,
    label_columns: Sequence[Hashable],
    omits_missing: bool,
    has_scheme: bool,
) -> Data:
    """Return the user's samples as `Data`, in the reading that the statistic calls for.

    The rows lie along the samples' first axis. `label_columns` name the columns that hold the
    labels of a scheme or of groups.
    """
    frames = list(map(as_frame, samples))
    by_column = {member.by_column for member in caller.members}
    if by_column == {True}:
        return read(whole=False)
    if set(map(type, frames)) == {NoneType}:
        return _reading_of_arrays(caller, samples, read)
    if len(by_column) > 1:
        raise ValueError(
            "Some entries of `statistic` work column by column and others take the whole "
            "frame. Write them all as functions of the frame, as in `lambda d: d['x'].mean()`."
        )
    whole = read(whole=True)
    if not _works_on_first_column(caller, samples, frames, label_columns):
        return whole
    try:
        columns = read(whole=False)
    except ValueError:
        return whole
    return _reading_of_frames(caller, whole, columns, omits_missing, has_scheme)


def _reading_of_arrays(caller: Caller, samples: Sequence[object], read: _Reader) -> Data:
    """Choose for samples without frames: by column as in SciPy, but whole for a metric.

    The other reading is taken if the statistic works only with that one.
    """
    columns = read(whole=False)
    if not columns.lanes:
        return _with_series_if_needed(caller, columns, samples)
    if _uses_metric(caller):
        whole = read(whole=True)
        return columns if not _works_on(caller, whole) and _works_on(caller, columns) else whole
    first_column = columns.lane((0,) * len(columns.lanes))
    if _works_on(caller, first_column):
        return columns
    whole = read(whole=True)
    return whole if _works_on(caller, whole) else columns


def _reading_of_frames(
    caller: Caller, whole: Data, columns: Data, omits_missing: bool, has_scheme: bool
) -> Data:
    """Choose for frames: whole, unless the statistic works only by column.

    Raises ValueError if it works both ways, with different values.
    """
    if not columns.lanes:
        return whole
    whole_entries = _try_on(caller, whole)
    if whole_entries is None:
        return columns if _works_on(caller, columns) else whole
    if _uses_metric(caller):
        return whole
    omits_unlike_rows = omits_missing and any(np.any(mask != mask[0]) for mask in columns.missing())
    if not omits_unlike_rows and _agrees_on_a_few_columns(caller, whole_entries, columns):
        return whole
    column_entries = _try_on(caller, columns)
    caller.budget.spend(int(np.prod(caller.looped_lanes(columns))) - 1)  # each column took a call
    if column_entries is None:
        return whole
    # A call with a scheme was not written for SciPy. So if the frame gives as many labelled values
    # as its columns do, those are what the user means.
    has_as_many_values = whole_entries.values.size == column_entries.values.size
    if has_scheme and has_as_many_values and whole_entries.paths:
        return whole
    if _readings_differ(whole_entries, column_entries, columns, omits_unlike_rows):
        raise ValueError(
            f"The `statistic` can be read in two ways, which differ here. {WHOLE_ROWS_ADVICE}"
        )
    return whole


def _with_series_if_needed(caller: Caller, data: Data, samples: Sequence[object]) -> Data:
    """Pass each Series as an array, as SciPy does, unless the statistic works only on a Series."""
    makers = tuple(map(series_maker, samples))
    if not any(makers) or caller.weighted or _works_on(caller, data):
        return data
    with_series = replace(data, as_series=makers)
    return with_series if _works_on(caller, with_series) else data


def _uses_metric(caller: Caller) -> bool:
    """Whether a member that may take whole rows uses a metric, such as scikit-learn's."""
    return any(not member.by_column and metrics_used(member.function) for member in caller.members)


def _try_on(caller: Caller, data: Data) -> Entries | None:
    """The statistic's entries on all the rows of this data, or None if it fails."""
    return Trial(caller, data)(data.arguments())


def _works_on(caller: Caller, data: Data) -> bool:
    return _try_on(caller, data) is not None


def _works_on_first_column(
    caller: Caller,
    samples: Sequence[object],
    frames: Sequence[nw.DataFrame[Any] | None],
    label_columns: Sequence[Hashable],
) -> bool:
    """Whether the statistic works when each frame is replaced by its first column of data.

    This is a quick first look: most functions of a frame fail at once on an array.
    """
    as_arrays = []
    for sample, frame in zip(samples, frames, strict=True):
        values = sample
        if frame is not None:
            names = [name for name in frame.columns if name not in label_columns]
            if names:
                values = frame.get_column(names[0])
        as_arrays.append(Sample((Variable(as_array(values), axis=0),)))
    return _works_on(caller, Data(tuple(as_arrays), lanes=None))


def _agrees_on_a_few_columns(caller: Caller, whole_entries: Entries, columns: Data) -> bool:
    """Whether a few columns of a wide frame, one at a time, give what the whole frame gave them."""
    lanes = columns.lanes or ()
    if len(lanes) != 1 or lanes[0] <= _N_COLUMNS_TRIED:
        return False
    n_columns = lanes[0]
    for position in np.linspace(0, n_columns - 1, _N_COLUMNS_TRIED).astype(int):
        entries = _try_on(caller, columns.lane((int(position),)))
        if entries is None:
            return True  # it cannot go by column at all
        expected = entries.values.ravel()
        whole_values = _values_of_data(whole_entries, columns, expected.size * n_columns)
        if whole_values.size != expected.size * n_columns:
            return False
        actual = whole_values.reshape(expected.size, n_columns)[:, position]
        if not np.allclose(actual, expected, rtol=1e-9, atol=0):
            return False
    return True


def _values_of_data(whole_entries: Entries, columns: Data, n_expected: int) -> Floats:
    """The values on a whole frame. If there are too many, those of its columns of labels go."""
    values = whole_entries.values.ravel()
    if whole_entries.paths and columns.lane_names and len(values) > n_expected:
        return values[[path[-1] in columns.lane_names for path in whole_entries.paths]]
    return values


def _readings_differ(
    whole_entries: Entries, column_entries: Entries, columns: Data, omits_unlike_rows: bool
) -> bool:
    """Whether the statistic of whole frames really differs from that of each of `columns`."""
    n_columns = int(np.prod(columns.lanes or ()))
    if len(column_entries.values) % n_columns != 0:
        return True
    column_values = column_entries.values.reshape(n_columns, -1).T  # (outputs, columns)
    if omits_unlike_rows:
        return True  # each column would omit different rows, whereas a frame omits whole rows
    if np.isnan(column_values).all():
        return False  # a guard in the function gives up on a single column
    if n_columns > 1 and np.all(column_values == column_values[:, :1]):
        return False  # it takes no notice of a column's values, as with `len`

    whole_values = _values_of_data(whole_entries, columns, column_values.size)
    if whole_values.size != column_values.size:
        return True
    whole_values = whole_values.reshape(column_values.shape)
    agrees = np.isclose(whole_values, column_values, rtol=1e-9, atol=0) | np.isnan(column_values)
    return not agrees.all()
