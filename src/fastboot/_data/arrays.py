"""One sample of any container as a NumPy array, with NaN for whatever is missing."""

import numbers
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.partitions import is_dask
from fastboot._typing import Array, Mask

_LAZY = "`data` is lazy; collect it into memory first. Only `bootstrap` takes Dask data as it is."
_NUMBERS = (numbers.Real, Decimal, np.bool_)


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    if isinstance(data, np.ndarray | list | tuple):
        return None
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(_LAZY)
    return frame if isinstance(frame, nw.DataFrame) else None


def as_array(data: Any) -> Array:
    """Keep the dtype, but widen float32, and numbers with gaps, to float64."""
    array = _unpacked(data)
    if array.dtype == object:
        array = _from_objects(array)
    return array.astype(np.float64) if array.dtype.char == "f" else _aligned(array)


def _aligned(array: Array) -> Array:
    return array if array.flags.aligned else array.copy()


def widened(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    narrow = [column for column in frame.iter_columns() if column.dtype == nw.Float32]
    return frame.with_columns(column.cast(nw.Float64) for column in narrow) if narrow else frame


def _unpacked(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.float64 if is_real(data) else object), np.nan)
    if not isinstance(data, np.ndarray | list | tuple):
        if is_dask(data):
            raise TypeError(_LAZY)
        data = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(data, nw.DataFrame):
            columns = [as_array(column) for column in data.iter_columns()]
            if not all(map(is_real, columns)):  # a cast to objects would turn times into integers
                columns = [np.fromiter(column, dtype=object) for column in columns]
            return np.stack(columns, axis=1) if columns else np.empty((len(data), 0))
        if isinstance(data, nw.Series):
            return data.to_numpy()
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("Each sample in `data` must be rectangular; one is ragged.") from error
    if isinstance(data, list | tuple):  # NumPy drops the masks of rows, and spells NaN as text
        if array.ndim > 1 and not all(isinstance(row, list | tuple) for row in data):
            return np.stack([as_array(row) for row in data])
        if array.dtype.kind == "U" and is_missing(objects := np.array(data, dtype=object)).any():
            return objects
    return array


def _from_objects(array: Array) -> Array:
    if array.size and isinstance(array.flat[0], str):
        return array
    missing = is_missing(array)
    present = array[~missing].tolist()
    kinds = set(map(type, present))
    if np.timedelta64 in kinds or not all(issubclass(kind, _NUMBERS) for kind in kinds):
        return array
    values = np.array(present)
    if values.dtype != object and not missing.any():
        return values.reshape(array.shape)
    filled = np.full(array.shape, np.nan)
    filled[~missing] = values
    return filled


def is_real(array: Array) -> bool:
    return array.dtype.kind in "biuf"


def is_missing(array: Array) -> Mask:
    if array.dtype == object:
        return np.vectorize(_is_missing_object, otypes=[bool])(array)
    return np.isnan(array) if array.dtype.kind in "fcmM" else np.zeros(array.shape, dtype=bool)


def _is_missing_object(value: Any) -> bool:
    if isinstance(value, numbers.Number):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
