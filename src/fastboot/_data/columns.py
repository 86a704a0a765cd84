"""The columns of what a statistic receives: read, replaced, and pooled by name.

A column is known by its position. An array that is not a matrix of rows is a single column.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame, is_pandas, names_of, unwrapped, wrapped
from fastboot._typing import Array, Indices

Values = Array | nw.Series[Any]  # of one column; an array has its rows last


def _is_matrix(array: Array, axis: int) -> bool:
    return array.ndim == 2 and axis in (0, -2)


def columns_of(container: Any, axis: int) -> list[Values]:
    if not isinstance(container, np.ndarray):
        frame = as_frame(container)
        assert frame is not None
        return list(frame.iter_columns())
    return list(container.T) if _is_matrix(container, axis) else [np.moveaxis(container, axis, -1)]


def numbers_in(column: Values) -> Array | None:
    if isinstance(column, np.ndarray):
        return column if column.dtype.kind in "biuf" else None
    return as_array(column) if column.dtype.is_numeric() else None


def gathered(column: Values, rows: Indices) -> Values:
    return column[..., rows] if isinstance(column, np.ndarray) else column[rows]


def with_columns(container: Any, axis: int, changes: Mapping[int, Values]) -> Any:
    """A new container of the same kind. Columns that do not change may share their memory."""
    if not changes:
        return container
    if isinstance(container, np.ndarray):
        if not _is_matrix(container, axis):
            return np.moveaxis(np.array(changes[0]), -1, axis)
        matrix = container.astype(np.result_type(container, *changes.values()))
        for position, values in changes.items():
            matrix[:, position] = values
        return matrix
    if is_pandas(container):  # its names need not be text, which narwhals expects here
        frame = container.copy(deep=False)
        for position, values in changes.items():
            own = values if isinstance(values, np.ndarray) else values.to_native().array
            frame.isetitem(position, own.copy())
        return frame
    frame = nw.from_native(container, eager_only=True)
    return frame.with_columns(
        series_like(frame, values).alias(frame.columns[position])
        for position, values in changes.items()
    ).to_native()


def series_like(like: nw.DataFrame[Any] | nw.Series[Any], values: Values) -> nw.Series[Any]:
    if isinstance(values, nw.Series):
        return values
    return nw.new_series("", values, backend=like.implementation)


def without_columns(frame: Any, positions: Sequence[int]) -> Any:
    found = as_frame(frame)
    assert found is not None
    return unwrapped(selected(found, [i for i in range(found.shape[1]) if i not in positions]))


def selected(frame: nw.DataFrame[Any], positions: Sequence[int]) -> nw.DataFrame[Any]:
    native = frame.to_native()
    return nw.from_native(native.iloc[:, positions]) if is_pandas(native) else frame[:, positions]


def _recast(frame: nw.DataFrame[Any], changes: Mapping[int, Values]) -> Any:
    return wrapped(with_columns(frame.to_native(), 0, changes)) if changes else frame


def widened(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    narrow = {i: each for i, each in enumerate(frame.iter_columns()) if each.dtype == nw.Float32}
    return _recast(frame, {i: each.cast(nw.Float64) for i, each in narrow.items()})


def pooled_frames(
    frames: Sequence[nw.DataFrame[Any]],
    like: nw.DataFrame[Any],
    read: Callable[[list[int]], Sequence[int]],
) -> nw.DataFrame[Any]:
    """The rows of each frame in turn, under the columns of `like`.

    `read` says which of some of those columns the statistic reads. Only they must be in every
    frame, with types that can be joined.
    """
    if len({frame.implementation for frame in frames}) > 1:
        raise ValueError("This test exchanges rows, so the frames must be of one library.")
    own = list(like.iter_columns())
    tables = [dict(zip(frame.columns, frame.iter_columns(), strict=True)) for frame in frames]
    parts: list[list[Any]] = [[table.get(name) for table in tables] for name in like.columns]
    odd = [
        i
        for i, columns in enumerate(parts)
        if any(each is None or each.dtype != own[i].dtype for each in columns)
    ]
    if not odd and all(frame.columns == like.columns for frame in frames):
        return nw.concat(frames)
    for i in read(odd.copy()):
        parts[i] = _in_one_type(names_of(like)[i], parts[i])
        odd.remove(i)
    conformed = []
    for j, frame in enumerate(frames):
        # What nothing reads is filled with any values of the right type.
        filler = np.arange(len(frame)) % len(like)
        changes = {i: each[j] for i, each in enumerate(parts) if i not in odd}
        shaped = with_columns(like[filler].to_native(), 0, changes)
        if is_pandas(shaped):
            shaped.index = frame.to_native().index
        conformed.append(nw.from_native(shaped, eager_only=True))
    return nw.concat(conformed)


def _in_one_type(name: Any, columns: list[Any]) -> list[Any]:
    if any(each is None for each in columns):
        raise ValueError(
            f"This test exchanges rows between the frames, but only some have the column {name!r}. "
            "Give it one name in all of them."
        )
    types = [each.dtype for each in columns]
    if all(each.is_numeric() or each == nw.Boolean for each in types):
        common = nw.Int64 if all(each.is_integer() for each in types) else nw.Float64
        return [each.cast(common) for each in columns]
    if all(isinstance(each, nw.String | nw.Categorical | nw.Enum | nw.Object) for each in types):
        by_itself = is_pandas(columns[0].to_native())  # pandas joins these as objects
        return columns if by_itself else [each.cast(nw.String) for each in columns]
    raise ValueError(
        f"This test exchanges rows between the frames, but their column {name!r} holds "
        f"{' and '.join(map(str, types))}. Convert it to one type."
    )
