"""The `data` argument, read into samples."""

import math
from collections.abc import Collection, Mapping, Sequence, Set
from itertools import repeat
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.columns import selected, widened
from fastboot._data.containers import as_frame, check_indexes, index_of, names_of, wrapped
from fastboot._data.samples import MAX_ROWS, Data, FrameVariable, Sample, Variable
from fastboot._typing import Array


def read_data(
    given: Sequence[Any], paired: bool, axis: int, whole: bool, label_columns: Sequence[Any] = ()
) -> Data:
    """With `whole`, frames and matrices stay so. Otherwise frames lose their `label_columns`."""
    found = list(map(wrapped, given))
    frames: list[Any] = [None] * len(given)
    indexes = frames.copy()
    frame = index = library = None
    for i, each in enumerate(found):
        if each is None:
            continue
        frames[i], indexes[i] = as_frame(each), index_of(each)
        for other in indexes[:i] if paired else ():
            check_indexes("The paired samples in `data`", indexes[i], other)
        frame, index = frames[i] if frame is None else frame, indexes[i] if index is None else index
        library = library or each.implementation.value

    lanes = names = None
    if frame is not None and whole:
        if axis != 0:
            raise ValueError("A frame is resampled by rows; leave `axis` at 0.")
        variables = [
            _with_rows_along(as_array(sample), axis)
            if each is None
            else FrameVariable.of(widened(each))
            for sample, each in zip(given, frames, strict=True)
        ]
    else:
        reduced = given if frame is None else _matched(given, frames, label_columns)
        variables, lanes = _lay_out(list(map(as_array, reduced)), axis, paired, whole)
        names = _column_names(reduced) if lanes and axis in (0, -2) else None

    sizes = [variable.n_rows for variable in variables]
    if paired and len(set(sizes)) > 1:
        raise ValueError(f"With `paired=True`, samples need one length along `axis`, not {sizes}.")
    if max(sizes) > MAX_ROWS:
        raise ValueError(f"`data` has {max(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    if paired:
        samples = [Sample(tuple(variables), sizes[0], None, frame, index)]
    else:
        samples = list(map(Sample, zip(variables), sizes, repeat(None), frames, indexes))
    return Data(tuple(samples), lanes, names if names and lanes == (len(names),) else None, library)


def samples_in(data: Any, matrix_is_rows: bool = False) -> list[Any]:
    """The samples in `data`, which may be one bare sample."""
    if not isinstance(data, list | tuple):
        if as_frame(data) is not None or _is_line_of_values(data):
            return [data]
        is_array = hasattr(data, "shape") or hasattr(data, "__array__")
        is_collection = isinstance(data, Collection) and not isinstance(data, str | Mapping | Set)
        if not (np.ndim(data) if is_array else is_collection):
            raise ValueError(
                f"`data` must be a sample or a sequence of samples, not {type(data).__name__}; "
                "pass a list, an array or a tuple of them."
            )
        if is_array and np.ndim(data) > 1:
            return [data] if matrix_is_rows else list(as_array(data))
        if is_array:  # it may hold samples, as `groupby(...).apply(np.array)` does
            holds_objects = str(getattr(data, "dtype", "")).lower().startswith(("object", "list"))
            if not holds_objects:
                return [data]
        items = list(data)
        return items if items and _is_sample(items[0]) else [data if is_array else items]
    if len(data) == 0:
        raise ValueError("`data` must contain at least one sample.")
    is_matrix = matrix_is_rows and isinstance(data, list) and isinstance(data[0], list | tuple)
    return list(data) if _is_sample(data[0]) and not is_matrix else [data]


def _is_line_of_values(data: Any) -> bool:
    return type(data) is np.ndarray and data.ndim == 1 and not data.dtype.hasobject


def _is_sample(item: Any) -> bool:
    if hasattr(item, "shape"):
        return item.shape != ()
    return isinstance(item, Collection) and not isinstance(item, str | bytes | Mapping)


def _matched(given: Sequence[Any], frames: list[Any], label_columns: Sequence[Any]) -> list[Any]:
    """Frames without their labels. Those with the same columns are matched by name."""
    kept = {
        i: [name for name in frame.columns if name not in label_columns]
        for i, frame in enumerate(frames)
        if frame is not None
    }
    first = next(iter(kept.values()))
    for i, names in kept.items():
        if set(names) == set(first):
            kept[i] = first
        elif min(len(names), len(first)) > 1 and any(
            name in first and first.index(name) != j for j, name in enumerate(names)
        ):
            raise ValueError(
                f"The frames in `data` share only some of their columns, {first!r:.80} and "
                f"{names!r:.80}, in different places. Give them the same names."
            )
    return [
        given[i] if frame is None else selected(frame, list(map(frame.columns.index, kept[i])))
        for i, frame in enumerate(frames)
    ]


def _column_names(samples: Sequence[Any]) -> tuple[Any, ...] | None:
    names = {tuple(names_of(frame)) for frame in map(as_frame, samples) if frame is not None}
    return names.pop() if len(names) == 1 else None


def _with_rows_along(array: Array, axis: int) -> Variable:
    if not -array.ndim <= axis < array.ndim:
        raise np.exceptions.AxisError(axis, array.ndim, "`axis` does not fit a sample in `data`")
    return Variable(array, axis)


def _lay_out(
    arrays: list[Array], axis: int, paired: bool, whole: bool
) -> tuple[list[Variable], tuple[int, ...] | None]:
    """Broadcast as SciPy does. Paired arrays that do not broadcast are taken as whole rows."""
    ndim = max(n_axes := [array.ndim for array in arrays])
    if 0 in n_axes:
        raise ValueError("`data` mixes samples with single values; each sample needs two or more.")
    if ndim == 1 and axis in (0, -1):
        return list(map(Variable, arrays)), ()
    if whole:
        return [_with_rows_along(array, axis) for array in arrays], None
    padded = (array.reshape((1,) * (ndim - array.ndim) + array.shape) for array in arrays)
    moved = [np.moveaxis(_with_rows_along(array, axis).values, axis, -1) for array in padded]
    lanes = _broadcast_shape([array.shape[:-1] for array in moved])
    if paired and (lanes is None or len({array.shape[-1] for array in moved}) > 1):
        return [_with_rows_along(array, axis) for array in arrays], None
    if lanes is None or math.prod(lanes) == 0:
        raise ValueError(
            f"The samples in `data` have shapes {[array.shape for array in arrays]}, which are "
            "empty or do not broadcast outside `axis`. If they share rows, pass `paired=True`."
        )
    # A copy in this order keeps each resample's rows together in memory.
    full = (np.ascontiguousarray(np.broadcast_to(a, (*lanes, a.shape[-1]))) for a in moved)
    return [Variable(array) for array in full], lanes


def _broadcast_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
