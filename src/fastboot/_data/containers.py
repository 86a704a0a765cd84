"""Frames and Series of any library, handled through narwhals.

A *native* frame or Series is the object of its own library, such as pandas or polars. A *wrapped*
one is narwhals' view of it.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._typing import Array

# Objects of libraries that fastboot does not import, and knows only by what they can do.
Container = Any  # whatever holds a user's values: an array, a list, a native frame or Series
NativeFrame = Any
NativeSeries = Any
PandasIndex = Any
# pandas allows any hashable name, while narwhals declares every name to be text.
ColumnName = Any
_Backend = Any  # an `nw.Implementation`, of which `nw.new_series` is declared to take only some

_NEVER_FRAMES = (np.ndarray, np.generic, list, tuple, float)  # common, and quick to rule out
DATA_IS_LAZY = (
    "`data` is lazy; collect it into memory first. Only `bootstrap` takes Dask data as it is."
)


class UnmatchedRows(ValueError):
    """An argument cannot be matched, row by row, with the data."""


@dataclass(frozen=True)
class _DuplicateName:
    """A unique stand-in for a column name that a pandas frame repeats, which narwhals forbids."""

    name: Hashable
    position: int


def is_dask(value: object) -> bool:
    """Whether `value` is an object of Dask's. This does not import Dask."""
    return type(value).__module__.startswith("dask")


def is_pandas(value: object) -> bool:
    """Whether `value` is an object of pandas'. This does not import pandas."""
    return type(value).__module__.startswith("pandas")


def wrapped(container: Container) -> nw.DataFrame[Any] | nw.Series[Any] | None:
    """Wrap a frame or Series in narwhals, or return None for anything else.

    A lazy frame raises a TypeError.
    """
    if isinstance(container, _NEVER_FRAMES):
        return None
    if isinstance(container, nw.DataFrame | nw.Series):
        return container
    if nw.dependencies.is_pandas_dataframe(container) and not container.columns.is_unique:
        container = _with_unique_names(container)
    wrapper = nw.from_native(container, allow_series=True, pass_through=True)
    if isinstance(wrapper, nw.LazyFrame):
        raise TypeError(DATA_IS_LAZY)
    return wrapper if isinstance(wrapper, nw.DataFrame | nw.Series) else None


def _with_unique_names(frame: NativeFrame) -> NativeFrame:
    """Return a pandas frame with a `_DuplicateName` in place of each repeated column name."""
    is_duplicate = frame.columns.duplicated(keep=False)
    names = [
        _DuplicateName(name, position) if is_duplicate[position] else name
        for position, name in enumerate(frame.columns)
    ]
    return frame.set_axis(np.fromiter(names, dtype=object), axis=1)


def as_frame(container: object) -> nw.DataFrame[Any] | None:
    """Wrap a frame in narwhals, or return None for anything else."""
    wrapper = wrapped(container)
    return wrapper if wrapper is None or isinstance(wrapper, nw.DataFrame) else None


def wrapped_frame(native: NativeFrame) -> nw.DataFrame[Any]:
    """Wrap in narwhals what is known to be a frame."""
    frame = wrapped(native)
    assert isinstance(frame, nw.DataFrame)
    return frame


def as_series(container: Container) -> nw.Series[Any] | None:
    """Wrap a Series in narwhals, or return None for anything else.

    A pandas Index, Categorical or extension array counts as a Series.
    """
    wrapper = wrapped(container)
    if wrapper is None and is_pandas(container) and getattr(container, "ndim", 0) == 1:
        if hasattr(container, "to_flat_index"):  # the labels of a MultiIndex become tuples
            container = container.to_flat_index()
        wrapper = wrapped(nw.dependencies.get_pandas().Series(container))
    return wrapper if isinstance(wrapper, nw.Series) else None


def series_maker(container: object) -> Callable[[Array], NativeSeries] | None:
    """Return a function that makes an array into a Series with this one's name and library.

    Returns None if `container` is not a Series.
    """
    series = as_series(container)
    if series is None:
        return None
    # In a plain pandas Series, a missing value is the same NaN as in an array.
    is_plain = isinstance(getattr(container, "dtype", None), np.dtype)
    has_nulls = not is_plain and series.dtype.is_numeric() and series.null_count() > 0
    return partial(_new_series, series.name, series.implementation, has_nulls)


def _new_series(
    name: ColumnName, library: _Backend, has_nulls: bool, values: Array
) -> NativeSeries:
    series = nw.new_series(name, values, backend=library)
    if not has_nulls:
        return series.to_native()
    native = series.to_native()
    return native.astype("Float64") if is_pandas(native) else series.fill_nan(None).to_native()


def names_of(frame: nw.DataFrame[Any]) -> list[ColumnName]:
    """Return the names of a frame's columns as the user gave them, duplicates included."""
    return [name.name if isinstance(name, _DuplicateName) else name for name in frame.columns]


def unwrapped(frame: nw.DataFrame[Any]) -> NativeFrame:
    """Return the native frame, with any duplicate column names restored."""
    native = frame.to_native()
    if is_pandas(native) and _DuplicateName in map(type, native.columns.to_numpy()):
        return native.set_axis(names_of(frame), axis=1)
    return native


def library_of(*containers: object) -> str | None:
    """Return the name of the library of the first frame or Series, or None if there is none."""
    for container in containers:
        wrapper = wrapped(container)
        if wrapper is not None:
            return wrapper.implementation.value
    return None


def index_of(container: object) -> PandasIndex:
    """Return the index of a pandas frame or Series, or None for anything else."""
    wrapper = wrapped(container)
    return None if wrapper is None else nw.maybe_get_index(wrapper)


def check_indexes(description: str, first: PandasIndex, second: PandasIndex) -> None:
    """Refuse two pandas indexes that would match rows differently from their positions.

    fastboot matches rows by position. Indexes with no label in common say nothing against that,
    and are accepted. `description` names the two arguments in the message.
    """
    if first is None or second is None or first.equals(second):
        return
    if first.nlevels == second.nlevels and first.isin(second).any():
        raise UnmatchedRows(
            f"{description} have different indexes. Align them first, as "
            "`a.align(b, join='inner')` does. Only if their rows are in matching order already, "
            "pass `.to_numpy()` instead."
        )
