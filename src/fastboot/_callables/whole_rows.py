"""Whether a statistic takes frames and matrices whole or column by column, if nobody said."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any

import numpy as np

from fastboot._callables.caller import Caller, Trial
from fastboot._callables.mentions import metrics_used
from fastboot._callables.outputs import Entries
from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame, series_maker
from fastboot._data.samples import Data, Sample, Variable

SPELLINGS = (
    "Pass `whole_rows=True` to give it each frame whole, or `whole_rows=False` to give it one "
    "column at a time, as SciPy does."
)


def chosen_reading(
    caller: Caller,
    given: Sequence[Any],
    read: Callable[[bool], Data],
    label_columns: Sequence[Any],
    omit: bool,
    has_scheme: bool = False,
) -> Data:
    """`read(whole)` gives the data in either way. The rows are its first axis."""
    frames = list(map(as_frame, given))
    by_column = {member.by_column for member in caller.members}
    if {*map(type, frames)} == {NoneType}:
        columns = read(False)
        if False not in by_column:
            return columns
        if not columns.lanes:
            return _as_given(caller, columns, given)
        if not any(map(_is_metric, caller.members)):
            works = _value(caller, columns.lane((0,) * len(columns.lanes))) is not None
            return columns if works or _value(caller, read(True)) is None else read(True)
        whole = read(True)
        return columns if _value(caller, whole) is None and _value(caller, columns) else whole
    if len(by_column) > 1:
        raise ValueError(
            "Some entries of `statistic` work column by column and others take the whole "
            "frame. Write them all as functions of the frame, as in `lambda d: d['x'].mean()`."
        )
    if True in by_column:
        return read(False)

    whole = read(True)
    if not _takes_a_column(caller, given, frames, label_columns):
        return whole
    try:
        columns = read(False)
    except ValueError:
        return whole
    of_columns, of_whole = _value(caller, columns), _value(caller, whole)
    if of_columns is None or not columns.lanes:
        return whole
    if of_whole is None:
        return columns
    # With a scheme it is no call of SciPy's, so a value for each column has the frame's meaning.
    if has_scheme and of_whole.values.size == of_columns.values.size and of_whole.paths:
        return whole
    if not any(map(_is_metric, caller.members)) and _differ(of_whole, of_columns, columns, omit):
        raise ValueError(f"The `statistic` can be read in two ways, which differ here. {SPELLINGS}")
    return whole


def _as_given(caller: Caller, data: Data, given: Sequence[Any]) -> Data:
    """A Series arrives as an array, as in SciPy, unless the statistic needs a Series' methods."""
    makers = tuple(map(series_maker, given))
    if not any(makers) or caller.weighted or _value(caller, data) is not None:
        return data
    series = replace(data, as_series=makers)
    return data if _value(caller, series) is None else series


def _is_metric(member: Any) -> bool:
    return not member.by_column and bool(metrics_used(member.function))


def _value(caller: Caller, data: Data) -> Entries | None:
    return Trial(caller, data)(data.arguments())


def _takes_a_column(
    caller: Caller, given: Sequence[Any], frames: Sequence[Any], label_columns: Sequence[Any]
) -> bool:
    """A quick first look: most functions of a frame fail at once on an array."""
    arrays = []
    for sample, frame in zip(given, frames, strict=True):
        names = [] if frame is None else [e for e in frame.columns if e not in label_columns]
        arrays.append(as_array(frame.get_column(names[0]) if names else sample))
    samples = tuple(Sample((Variable(each, 0),)) for each in arrays)
    return _value(caller, Data(samples, None)) is not None


def _differ(whole: Entries, columns: Entries, data: Data, omit: bool) -> bool:
    n_columns = int(np.prod(data.lanes or ()))
    if len(columns.values) % n_columns:
        return True
    theirs = columns.values.reshape(n_columns, -1).T  # a line for each output
    if omit and any(np.any(mask != mask[0]) for mask in data.missing()):
        return True  # columns omit their own rows, and a frame whole rows
    if np.isnan(theirs).all() or (n_columns > 1 and np.all(theirs == theirs[:, :1])):
        return False  # it makes nothing of a column, as `len` or a guard does
    ours = whole.values.ravel()
    if whole.paths and data.lane_names and len(ours) > theirs.size:  # it also saw label columns
        ours = ours[[path[-1] in data.lane_names for path in whole.paths]]
    if ours.size != theirs.size:
        return True
    agrees = np.isclose(ours.reshape(theirs.shape), theirs, rtol=1e-9, atol=0) | np.isnan(theirs)
    return not agrees.all()
