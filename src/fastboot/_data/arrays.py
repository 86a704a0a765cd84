"""Converts one sample, in any container, to a NumPy array, and finds its missing values."""

import numbers
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.containers import DATA_IS_LAZY, Container, is_dask, wrapped
from fastboot._typing import Array, Mask

_NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)
_DTYPES_THAT_NUMPY_LACKS = (nw.Int128, nw.UInt128, nw.Struct, nw.List, nw.Unknown)
_SHORT_FLOATS = "ef"  # NumPy's character codes for float16 and float32
# The types of `pd.NA`, `pd.NaT` and `np.ma.masked`. Going by name avoids importing pandas.
_MISSING_TYPE_NAMES = ("NAType", "NaTType", "MaskedConstant")


def as_array(data: object) -> Array:
    """Convert any container to an aligned NumPy array, without a copy where possible.

    The dtype is kept, with two exceptions that become float64: shorter floats, and numbers with
    missing values, which become NaN.
    """
    array = data if type(data) is np.ndarray else _from_container(data)
    if array.dtype.kind == "O":
        array = _objects_as_numbers(array)
    if array.dtype.char in _SHORT_FLOATS:
        return array.astype(np.float64)
    return array if array.flags.aligned else array.copy()


def _from_container(data: Container) -> Array:
    """Convert anything but a plain ndarray to one, keeping missing values missing."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.float64 if is_real(data) else object), np.nan)
    if not isinstance(data, np.ndarray | list | tuple):
        native = data.to_native() if type(data) is nw.Series else data
        if nw.dependencies.is_pandas_series(native) and isinstance(native.dtype, np.dtype):
            return native.to_numpy()  # a plain Series needs no wrapping, which is slow
        if is_dask(data):
            raise TypeError(DATA_IS_LAZY)
        wrapper = wrapped(data)
        if isinstance(wrapper, nw.DataFrame):
            return _from_frame(wrapper)
        if wrapper is not None:
            return _from_series(wrapper)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("Each sample in `data` must be rectangular; one is ragged.") from error
    if isinstance(data, list | tuple):
        if array.ndim > 1 and not all(isinstance(row, list | tuple) for row in data):
            # The rows may be masked arrays, whose masks NumPy has dropped.
            return np.stack([as_array(row) for row in data])
        if array.dtype.kind == "U":
            # Among text, NumPy has turned any NaN into the word "nan".
            objects = np.array(data, dtype=object)
            if is_missing(objects).any():
                return objects
    return array


def _from_frame(frame: nw.DataFrame[Any]) -> Array:
    """Convert a frame to a matrix of shape (rows, columns)."""
    columns = [as_array(column) for column in frame.iter_columns()]
    if not columns:
        return np.empty((len(frame), 0))
    if len({column.dtype for column in columns}) > 1 and not all(map(is_real, columns)):
        # Not `astype(object)`, which would turn times into integers.
        columns = [np.fromiter(column, dtype=object) for column in columns]
    return np.stack(columns, axis=1)


def _from_series(series: nw.Series[Any]) -> Array:
    if isinstance(series.dtype, _DTYPES_THAT_NUMPY_LACKS):
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return series.to_numpy()


def _objects_as_numbers(array: Array) -> Array:
    """Give an array of objects a numeric dtype if every value is a number or missing.

    Any other array is returned as it is.
    """
    if array.size and isinstance(array.flat[0], str):
        return array
    missing = is_missing(array)
    present = array[~missing].tolist()
    types = set(map(type, present))
    # NumPy's durations are a subclass of its integers, and so would pass for numbers.
    if np.timedelta64 in types or not all(issubclass(cls, _NUMBER_TYPES) for cls in types):
        return array
    values = np.array(present)
    if values.dtype != object and not missing.any():
        return values.reshape(array.shape)
    floats = np.full(array.shape, np.nan)
    floats[~missing] = values
    return floats


def is_real(array: Array) -> bool:
    """Whether the array holds booleans, integers or floats."""
    return array.dtype.kind in "biuf"


def is_missing(values: Array | nw.Series[Any]) -> Mask:
    """Return a mask of the missing values, with the shape of `values`."""
    if isinstance(values, nw.Series):
        is_null = values.is_null().to_numpy()
        if values.dtype.is_float():  # some libraries do not count NaN as null
            return is_null | is_missing(as_array(values))
        return is_null
    if values.dtype == object or hasattr(values.dtype, "na_object"):
        return np.vectorize(is_missing_value, otypes=[bool])(values.astype(object, copy=False))
    if values.dtype.kind in "fcmM":  # floats, complex numbers, durations and dates
        return np.isnan(values)
    return np.zeros(values.shape, dtype=bool)


def is_missing_value(value: object) -> bool:
    """Whether one value is missing: None, NaN, NaT, `pd.NA` or `np.ma.masked`."""
    if type(value) is str:
        return False
    if isinstance(value, numbers.Number | np.datetime64):
        return bool(value != value)  # only NaN and NaT differ from themselves
    return value is None or type(value).__name__ in _MISSING_TYPE_NAMES


def reads_as_number(cell: Any) -> bool:
    """Whether it is a number, or text that spells one."""
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def describe_non_numbers(values: Array) -> str:
    """Say what keeps a column from being numbers, to follow the words "it holds"."""
    if values.dtype.kind not in "OU":
        return str(values.dtype)
    for cell in values[~is_missing(values)].tolist():
        if not reads_as_number(cell):
            return f"text or other objects, such as {cell!r:.40}"
    return "them as text"
