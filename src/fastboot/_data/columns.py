"""Reads, replaces and pools the columns of the arrays and frames that a statistic receives.

A column is known by its position. A matrix whose rows are the observations has the usual columns.
Any other array counts as a single column.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.containers import (
    ColumnName,
    Container,
    NativeFrame,
    is_pandas,
    names_of,
    unwrapped,
    wrapped_frame,
)
from fastboot._typing import Array, Indices

Values = Array | nw.Series[Any]  # the values of one column; an array has its rows on the last axis


def _is_matrix_of_rows(array: Array, axis: int) -> bool:
    """Whether the array has shape (rows, columns), given that its rows lie along `axis`."""
    return array.ndim == 2 and axis in (0, -2)


def columns_of(container: Container, axis: int) -> list[Values]:
    """Return the columns of a frame, or of an array whose rows lie along `axis`."""
    if not isinstance(container, np.ndarray):
        return list(wrapped_frame(container).iter_columns())
    if _is_matrix_of_rows(container, axis):
        return list(container.T)
    return [np.moveaxis(container, axis, -1)]


def numbers_in(column: Values) -> Array | None:
    """Return a numeric column as an array, or None for any other column.

    An array of booleans counts as numeric, but a Series of booleans does not.
    """
    if isinstance(column, np.ndarray):
        return column if column.dtype.kind in "biuf" else None
    return as_array(column) if column.dtype.is_numeric() else None


def gathered(column: Values, rows: Indices) -> Values:
    """Return the column's values in these rows."""
    return column[..., rows] if isinstance(column, np.ndarray) else column[rows]


def with_columns(container: Container, axis: int, changes: Mapping[int, Values]) -> Container:
    """Return an array or native frame like `container`, with some columns replaced.

    `changes` maps positions to new values, and an array has its rows along `axis`. The original
    is not altered, but columns that do not change may share its memory.
    """
    if not changes:
        return container
    if isinstance(container, np.ndarray):
        if not _is_matrix_of_rows(container, axis):
            return np.moveaxis(np.array(changes[0]), -1, axis)
        matrix = container.astype(np.result_type(container, *changes.values()))
        for position, values in changes.items():
            matrix[:, position] = values
        return matrix
    if is_pandas(container):  # its column names need not be text, which narwhals expects here
        frame = container.copy(deep=False)
        for position, values in changes.items():
            array = values if isinstance(values, np.ndarray) else values.to_native().array
            frame.isetitem(position, array.copy())
        return frame
    frame = nw.from_native(container, eager_only=True)
    return frame.with_columns(
        _as_series_for(frame, values).alias(frame.columns[position])
        for position, values in changes.items()
    ).to_native()


def _as_series_for(frame: nw.DataFrame[Any], values: Values) -> nw.Series[Any]:
    """Make an array into a Series of the frame's library. A Series is returned as it is."""
    if isinstance(values, nw.Series):
        return values
    return nw.new_series("", values, backend=frame.implementation)


def without_columns(native: NativeFrame, positions: Sequence[int]) -> NativeFrame:
    """Return a native frame without the columns at these positions."""
    frame = wrapped_frame(native)
    kept = [i for i in range(frame.shape[1]) if i not in positions]
    return unwrapped(selected(frame, kept))


def renamed(native: NativeFrame, positions: Sequence[int]) -> NativeFrame:
    """Return a native frame in which the columns at these positions have other names."""
    frame = wrapped_frame(native)
    new_names = {position: f"renamed column {position}" for position in positions}
    if is_pandas(native):
        names = [new_names.get(position, name) for position, name in enumerate(native.columns)]
        return native.set_axis(np.fromiter(names, dtype=object), axis=1)
    return frame.rename({frame.columns[i]: name for i, name in new_names.items()}).to_native()


def selected(frame: nw.DataFrame[Any], positions: Sequence[int]) -> nw.DataFrame[Any]:
    """Return a frame of only the columns at these positions."""
    native = frame.to_native()
    return nw.from_native(native.iloc[:, positions]) if is_pandas(native) else frame[:, positions]


def widened(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """Return the frame with its float32 columns converted to float64."""
    changes = {
        position: column.cast(nw.Float64)
        for position, column in enumerate(frame.iter_columns())
        if column.dtype == nw.Float32
    }
    if not changes:
        return frame
    return wrapped_frame(with_columns(frame.to_native(), 0, changes))


def pooled_frames(
    frames: Sequence[nw.DataFrame[Any]],
    template: nw.DataFrame[Any],
    which_are_read: Callable[[list[int]], Sequence[int]],
) -> nw.DataFrame[Any]:
    """Concatenate the rows of the frames, under the columns of `template`, matched by name.

    `which_are_read` takes positions of columns in `template`, and returns those that the statistic
    reads. Only those columns must be in every frame, with types that can be joined.
    """
    if len({frame.implementation for frame in frames}) > 1:
        raise ValueError("This test exchanges rows, so the frames must be of one library.")
    lookups = [dict(zip(frame.columns, frame.iter_columns(), strict=True)) for frame in frames]
    # Both map a position in the template to that column of every frame.
    joinable: dict[int, list[nw.Series[Any]]] = {}
    mismatched: dict[int, list[nw.Series[Any]]] = {}
    dtypes = [column.dtype for column in template.iter_columns()]
    for position, name in enumerate(template.columns):
        columns = [lookup[name] for lookup in lookups if name in lookup]
        is_in_every_frame = len(columns) == len(frames)
        if is_in_every_frame and all(column.dtype == dtypes[position] for column in columns):
            joinable[position] = columns
        else:
            mismatched[position] = columns
    if not mismatched and all(frame.columns == template.columns for frame in frames):
        return nw.concat(frames)

    for position in which_are_read(list(mismatched)):
        name = names_of(template)[position]
        if len(mismatched[position]) < len(frames):
            raise ValueError(
                "This test exchanges rows between the frames, but only some have the column "
                f"{name!r}. Give it one name in all of them."
            )
        joinable[position] = _in_common_type(name, mismatched[position])
    conformed = []
    for i, frame in enumerate(frames):
        columns_to_keep = {position: joinable[position][i] for position in sorted(joinable)}
        conformed.append(_laid_out_like(template, frame, columns_to_keep))
    return nw.concat(conformed)


def _laid_out_like(
    template: nw.DataFrame[Any], frame: nw.DataFrame[Any], columns: Mapping[int, Values]
) -> nw.DataFrame[Any]:
    """Return a frame with the column names of `template`, and the length and index of `frame`.

    It holds `columns` at their positions. The other columns are never read, so they are filled
    with any values of the right type: the template's, repeated.
    """
    filler = template[np.arange(len(frame)) % len(template)]
    native = with_columns(filler.to_native(), 0, columns)
    if is_pandas(native):
        native.index = frame.to_native().index
    return nw.from_native(native, eager_only=True)


def _in_common_type(name: ColumnName, columns: list[nw.Series[Any]]) -> list[nw.Series[Any]]:
    """Convert the columns that several frames have under one `name`, so that they can be joined."""
    dtypes = [column.dtype for column in columns]
    if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes):
        common = nw.Int64 if all(dtype.is_integer() for dtype in dtypes) else nw.Float64
        return [column.cast(common) for column in columns]
    if all(isinstance(dtype, nw.String | nw.Categorical | nw.Enum | nw.Object) for dtype in dtypes):
        if is_pandas(columns[0].to_native()):  # pandas joins these by itself, as objects
            return columns
        return [column.cast(nw.String) for column in columns]
    raise ValueError(
        f"This test exchanges rows between the frames, but their column {name!r} holds "
        f"{' and '.join(map(str, dtypes))}. Convert it to one type."
    )
