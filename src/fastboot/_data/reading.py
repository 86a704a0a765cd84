"""Reads the user's `data` argument into a `Data`."""

import math
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.columns import selected, widened
from fastboot._data.containers import (
    ColumnName,
    Container,
    PandasIndex,
    as_frame,
    check_indexes,
    index_of,
    names_of,
    wrapped,
)
from fastboot._data.samples import MAX_ROWS, Data, FrameVariable, Sample, Variable
from fastboot._typing import Array

_FrameOrNone = nw.DataFrame[Any] | None


def read_data(
    containers: Sequence[Container],
    paired: bool,
    axis: int,
    whole: bool,
    label_columns: Sequence[ColumnName] = (),
) -> Data:
    """Read one container for each argument of the statistic, with its rows along `axis`.

    If `paired`, they are the variables of one sample; otherwise each is a sample of its own. With
    `whole`, the statistic takes whole rows, so frames and matrices stay as they are. Without it,
    each column is a lane, except for the `label_columns` of frames, which are dropped.
    """
    if not containers:
        raise ValueError("`data` must contain at least one sample.")
    # The frame and the pandas index of each container, where it has them.
    frames: list[_FrameOrNone] = [None] * len(containers)
    indexes: list[PandasIndex] = [None] * len(containers)
    first_frame = first_index = library = None
    for i, container in enumerate(containers):
        wrapper = wrapped(container)
        if wrapper is None:
            continue
        frames[i], indexes[i] = as_frame(wrapper), index_of(wrapper)
        if first_frame is None:
            first_frame = frames[i]
        if first_index is None:
            first_index = indexes[i]
        if library is None:
            library = wrapper.implementation.value
    if paired and first_index is not None:
        _check_paired_indexes(indexes)

    lanes = lane_names = None
    if first_frame is not None and whole:
        variables = _whole_row_variables(containers, frames, axis)
    else:
        if first_frame is not None:
            containers = _without_label_columns(containers, frames, label_columns)
        variables, lanes = _variables_and_lanes(
            list(map(as_array, containers)), axis, paired, whole
        )
        if lanes and axis in (0, -2):
            lane_names = _lane_names(containers, lanes)

    sizes = [variable.n_rows for variable in variables]
    if paired and len(set(sizes)) > 1:
        raise ValueError(f"With `paired=True`, samples need one length along `axis`, not {sizes}.")
    if max(sizes) > MAX_ROWS:
        raise ValueError(f"`data` has {max(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    samples = []
    if paired:
        samples.append(Sample(tuple(variables), sizes[0], frame=first_frame, index=first_index))
    else:
        for i, variable in enumerate(variables):
            samples.append(Sample((variable,), sizes[i], frame=frames[i], index=indexes[i]))
    return Data(tuple(samples), lanes, lane_names, library)


def samples_in(data: Container, matrix_is_rows: bool = False) -> list[Container]:
    """Return the list of samples in `data`, which is either one sample or a sequence of them.

    A matrix or a list of lists is a sequence of samples, as in SciPy. With `matrix_is_rows`, it is
    instead the rows of one sample.
    """
    if isinstance(data, list | tuple):
        if len(data) == 0:
            raise ValueError("`data` must contain at least one sample.")
        if matrix_is_rows and isinstance(data, list) and isinstance(data[0], list | tuple):
            return [data]
        return list(data) if _is_sample(data[0]) else [data]
    if as_frame(data) is not None or _is_plain_vector(data):
        return [data]

    is_array = hasattr(data, "shape") or hasattr(data, "__array__")
    if is_array and np.ndim(data) > 0:
        return _samples_in_array(data, matrix_is_rows)
    if is_array or not isinstance(data, Collection) or isinstance(data, str | Mapping | Set):
        raise ValueError(
            f"`data` must be a sample or a sequence of samples, not {type(data).__name__}; "
            "pass a list, an array or a tuple of them."
        )
    items = list(data)
    return items if items and _is_sample(items[0]) else [items]


def _samples_in_array(array: Container, matrix_is_rows: bool) -> list[Container]:
    """Return the list of samples in an array or Series of any library, as `samples_in` does."""
    if np.ndim(array) > 1:
        return [array] if matrix_is_rows else list(as_array(array))
    # Each object may itself be a sample, as in the result of `groupby(...).apply(np.array)`.
    holds_objects = str(getattr(array, "dtype", "")).lower().startswith(("object", "list"))
    if holds_objects:
        items = list(array)
        if items and _is_sample(items[0]):
            return items
    return [array]


def _is_plain_vector(data: object) -> bool:
    """Whether `data` is a NumPy array with one axis that does not hold objects."""
    return type(data) is np.ndarray and data.ndim == 1 and not data.dtype.hasobject


def _is_sample(item: object) -> bool:
    """Whether an item of `data` is a collection of values, as opposed to a single value."""
    if hasattr(item, "shape"):
        return item.shape != ()
    return isinstance(item, Collection) and not isinstance(item, str | bytes | Mapping)


def _check_paired_indexes(indexes: Sequence[PandasIndex]) -> None:
    """Refuse paired variables if the pandas indexes of any two disagree."""
    for i, index in enumerate(indexes):
        for earlier_index in indexes[:i]:
            check_indexes("The paired samples in `data`", index, earlier_index)


def _whole_row_variables(
    containers: Sequence[Container], frames: Sequence[_FrameOrNone], axis: int
) -> list[Variable]:
    """Make the variables of a statistic that takes whole rows, when at least one is a frame."""
    if axis != 0:
        raise ValueError("A frame is resampled by rows; leave `axis` at 0.")
    variables = []
    for container, frame in zip(containers, frames, strict=True):
        if frame is None:
            variables.append(_checked_variable(as_array(container), axis))
        else:
            variables.append(FrameVariable.of(widened(frame)))
    return variables


def _without_label_columns(
    containers: Sequence[Container],
    frames: Sequence[_FrameOrNone],
    label_columns: Sequence[ColumnName],
) -> list[Container]:
    """Return the containers, with the `label_columns` dropped from each frame.

    Frames that have the same columns are matched by name: all take the first frame's order.
    """
    reduced = list(containers)
    first_names = None
    for i, frame in enumerate(frames):
        if frame is None:
            continue
        names = [name for name in frame.columns if name not in label_columns]
        if first_names is None:
            first_names = names
        elif set(names) == set(first_names):
            names = first_names
        else:
            _check_shared_columns(first_names, names)
        reduced[i] = selected(frame, list(map(frame.columns.index, names)))
    return reduced


def _check_shared_columns(first_names: list[ColumnName], names: list[ColumnName]) -> None:
    """Refuse two frames that will be matched by position, if a shared name would be mismatched."""
    if min(len(names), len(first_names)) <= 1:  # a single column is broadcast against the others
        return
    for position, name in enumerate(names):
        if name in first_names and first_names.index(name) != position:
            raise ValueError(
                f"The frames in `data` share only some of their columns, {first_names!r:.80} and "
                f"{names!r:.80}, in different places. Give them the same names."
            )


def _lane_names(
    containers: Sequence[Container], lanes: tuple[int, ...]
) -> tuple[ColumnName, ...] | None:
    """Return the column names that all the frames share, if there is one name for each lane."""
    distinct = {tuple(names_of(frame)) for frame in map(as_frame, containers) if frame is not None}
    if len(distinct) != 1:
        return None
    names = distinct.pop()
    return names if lanes == (len(names),) else None


def _checked_variable(array: Array, axis: int) -> Variable:
    """Make a variable with its rows along `axis`, after checking that the array has that axis."""
    if not -array.ndim <= axis < array.ndim:
        raise np.exceptions.AxisError(axis, array.ndim, "`axis` does not fit a sample in `data`")
    return Variable(array, axis)


def _variables_and_lanes(
    arrays: list[Array], axis: int, paired: bool, whole: bool
) -> tuple[list[Variable], tuple[int, ...] | None]:
    """Broadcast the arrays outside `axis`, as SciPy does, to variables of shape (*lanes, rows).

    Returns the variables and `lanes`. If the statistic takes whole rows, the arrays keep their
    shapes and `lanes` is None. Paired arrays that do not broadcast are taken as whole rows too.
    """
    ndims = [array.ndim for array in arrays]
    ndim = max(ndims)
    if 0 in ndims:
        raise ValueError("`data` mixes samples with single values; each sample needs two or more.")
    if ndim == 1 and axis in (0, -1):
        return list(map(Variable, arrays)), ()
    if whole:
        return [_checked_variable(array, axis) for array in arrays], None

    rows_last = []
    for array in arrays:
        padded = array.reshape((1,) * (ndim - array.ndim) + array.shape)
        rows_last.append(np.moveaxis(_checked_variable(padded, axis).values, axis, -1))
    lanes = _broadcast_shape([array.shape[:-1] for array in rows_last])
    if paired and (lanes is None or len({array.shape[-1] for array in rows_last}) > 1):
        return [_checked_variable(array, axis) for array in arrays], None
    if lanes is None or math.prod(lanes) == 0:
        raise ValueError(
            f"The samples in `data` have shapes {[array.shape for array in arrays]}, which are "
            "empty or do not broadcast outside `axis`. If they share rows, pass `paired=True`."
        )
    variables = []
    for array in rows_last:
        broadcast = np.broadcast_to(array, (*lanes, array.shape[-1]))
        # A copy in this order keeps each resample's rows together in memory.
        variables.append(Variable(np.ascontiguousarray(broadcast)))
    return variables, lanes


def _broadcast_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    """Return the shape that these broadcast to, or None if they do not broadcast."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
