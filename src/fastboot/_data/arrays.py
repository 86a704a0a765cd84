"""One sample of any container as a NumPy array, with NaN for whatever is missing."""

import numbers
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.containers import LAZY, is_dask, wrapped
from fastboot._typing import Array, Mask

_NUMBERS = (numbers.Real, Decimal, np.bool_)
# NumPy has no dtype for these.
_AS_OBJECTS = (nw.Int128, nw.UInt128, nw.Struct, nw.List, nw.Unknown)


def as_array(data: Any) -> Array:
    """Keep the dtype, but widen short floats, and numbers with gaps, to float64."""
    array = data if type(data) is np.ndarray else _unpacked(data)
    if array.dtype.kind == "O":
        array = _from_objects(array)
    if array.dtype.char in "ef":
        return array.astype(np.float64)
    return array if array.flags.aligned else array.copy()


def _unpacked(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.float64 if is_real(data) else object), np.nan)
    if not isinstance(data, np.ndarray | list | tuple):
        if is_dask(data):
            raise TypeError(LAZY)
        found = wrapped(data)
        if isinstance(found, nw.DataFrame):
            columns = [as_array(column) for column in found.iter_columns()]
            if len({each.dtype for each in columns}) > 1 and not all(map(is_real, columns)):
                # A cast to objects would turn times into integers.
                columns = [np.fromiter(column, dtype=object) for column in columns]
            return np.stack(columns, axis=1) if columns else np.empty((len(found), 0))
        if found is not None:
            return _of_series(found)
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


def _of_series(series: nw.Series[Any]) -> Array:
    if isinstance(series.dtype, _AS_OBJECTS):
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return series.to_numpy()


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


def is_missing(values: Array | nw.Series[Any]) -> Mask:
    if isinstance(values, nw.Series):
        nulls = values.is_null().to_numpy()
        return nulls | is_missing(as_array(values)) if values.dtype.is_float() else nulls
    if values.dtype == object:
        return np.vectorize(is_missing_value, otypes=[bool])(values)
    return np.isnan(values) if values.dtype.kind in "fcmM" else np.zeros(values.shape, dtype=bool)


def is_missing_value(value: Any) -> bool:
    if type(value) is str:
        return False
    if isinstance(value, numbers.Number | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")
