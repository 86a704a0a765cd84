"""The pandas frame that a formula sees, and its columns as plain arrays that can be stored."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.coding import coded
from fastboot._data.containers import as_frame, as_series, is_pandas
from fastboot._typing import Array, Mask

PandasObject = Any  # a frame, a Series or an index. pandas is optional, so it has no types.


class PlainColumn(NamedTuple):
    """A column of any library, as an array and what an array cannot say."""

    values: Array  # times are in UTC
    is_null: Mask | None = None  # for integers and booleans, which have no NaN
    time_zone: str | tzinfo | None = None
    categories: tuple[Hashable, ...] | None = None
    is_ordered: bool = False

    @classmethod
    def of(cls, column: object) -> "PlainColumn":
        series = as_series(column)
        assert series is not None
        native, dtype = series.to_native(), series.dtype
        if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
            filled = series.fill_null(False if dtype == nw.Boolean else 0)
            return cls(np.array(as_array(filled)), is_null=series.is_null().to_numpy())
        values = np.array(as_array(series))
        if isinstance(dtype, nw.Datetime):
            return cls(values, time_zone=native.dt.tz if is_pandas(native) else dtype.time_zone)
        if isinstance(dtype, nw.Categorical | nw.Enum):
            categories = coded(series).categories
            return cls(values, categories=categories, is_ordered=nw.is_ordered_categorical(series))
        return cls(values)

    def to_pandas(self) -> PandasObject:
        """A Series, whose rows are numbered from 0."""
        import pandas

        series = pandas.Series(self.values).infer_objects()
        if self.is_null is not None:
            return series.convert_dtypes().mask(self.is_null)
        if self.time_zone is not None:
            return series.dt.tz_localize("UTC").dt.tz_convert(self.time_zone)
        if self.categories:
            return pandas.Series(pandas.Categorical(series, self.categories, self.is_ordered))
        return series


def frame_of(data: object) -> nw.DataFrame[Any]:
    """A formula's data as a frame. A dict of single values is one row."""
    if isinstance(data, Mapping):
        import pandas

        is_one_row = not any(np.ndim(value) for value in data.values())
        data = pandas.DataFrame([data] if is_one_row else data)
    frame = as_frame(data)
    if frame is None:
        raise TypeError(
            f"A formula needs its data as a frame or a dict, not {type(data).__name__}."
        )
    return frame


def copy_to_pandas(frame: nw.DataFrame[Any], names: Sequence[str]) -> PandasObject:
    """Copy these columns, with their types and any index, into a pandas frame."""
    import pandas

    index = nw.maybe_get_index(frame)
    columns = {}
    for name in names:
        column = frame.get_column(name).to_native()
        series = column if is_pandas(column) else PlainColumn.of(column).to_pandas()
        columns[name] = _with_full_precision(series).array
    index = pandas.RangeIndex(len(frame)) if index is None else index
    return pandas.DataFrame(columns, index=index, copy=True)


def is_of_objects(series: PandasObject) -> bool:
    """Whether a Series holds Python objects, which may be numbers or text."""
    return series.dtype == np.dtype(object)


def _with_full_precision(series: PandasObject) -> PandasObject:
    """Numbers in 64 bits, however they were held. No value changes."""
    import pandas

    dtype = series.dtype
    if is_of_objects(series):
        values = as_array(series)
        return pandas.Series(values) if is_real(values) else series.infer_objects()
    if dtype.kind == "f":
        return series.astype(np.float64)
    if dtype.kind in "iu" and getattr(dtype, "itemsize", 8) < 8:
        return series.astype(np.int64 if isinstance(dtype, np.dtype) else "Int64")
    return series
