"""Frames and Series of any library, seen through narwhals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

_PLAIN = (np.ndarray, np.generic, list, tuple, float)
LAZY = "`data` is lazy; collect it into memory first. Only `bootstrap` takes Dask data as it is."


@dataclass(frozen=True)
class _Repeated:
    """Stands for a column's name that pandas holds twice, which narwhals does not allow."""

    name: Any
    position: int


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask")


def is_pandas(value: Any) -> bool:
    return type(value).__module__.startswith("pandas")


def wrapped(container: Any) -> nw.DataFrame[Any] | nw.Series[Any] | None:
    """None for anything but a frame or a Series."""
    if isinstance(container, _PLAIN):
        return None
    if isinstance(container, nw.DataFrame | nw.Series):
        return container
    if nw.dependencies.is_pandas_dataframe(container) and not container.columns.is_unique:
        repeats = zip(container.columns, container.columns.duplicated(keep=False), strict=True)
        names = [_Repeated(name, i) if twice else name for i, (name, twice) in enumerate(repeats)]
        container = container.set_axis(np.fromiter(names, dtype=object), axis=1)
    found = nw.from_native(container, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        raise TypeError(LAZY)
    return found if isinstance(found, nw.DataFrame | nw.Series) else None


def as_frame(container: Any) -> nw.DataFrame[Any] | None:
    found = wrapped(container)
    return found if found is None or isinstance(found, nw.DataFrame) else None


def as_series(container: Any) -> nw.Series[Any] | None:
    """A pandas Index, Categorical or extension array counts as a Series."""
    found = wrapped(container)
    if found is None and is_pandas(container) and getattr(container, "ndim", 0) == 1:
        flat = container.to_flat_index() if hasattr(container, "to_flat_index") else container
        found = wrapped(nw.dependencies.get_pandas().Series(flat))
    return found if isinstance(found, nw.Series) else None


def series_maker(container: Any) -> Callable[[Any], Any] | None:
    """What makes an array into a Series like this one."""
    series = as_series(container)
    return None if series is None else partial(_new_series, series.name, series.implementation)


def _new_series(name: Any, library: Any, values: Any) -> Any:
    return nw.new_series(name, values, backend=library).to_native()


def names_of(frame: nw.DataFrame[Any]) -> list[Any]:
    return [name.name if isinstance(name, _Repeated) else name for name in frame.columns]


def unwrapped(frame: nw.DataFrame[Any]) -> Any:
    """The frame as its own library holds it."""
    native = frame.to_native()
    if is_pandas(native) and _Repeated in map(type, native.columns.to_numpy()):
        return native.set_axis(names_of(frame), axis=1)
    return native


def library_of(*containers: Any) -> str | None:
    """That of the first frame or Series."""
    found = (each for each in map(wrapped, containers) if each is not None)
    return next((each.implementation.value for each in found), None)


def index_of(container: Any) -> Any:
    """The index of a pandas frame or Series, or None."""
    found = wrapped(container)
    return None if found is None else nw.maybe_get_index(found)


def check_indexes(what: str, first: Any, second: Any) -> None:
    """Rows are matched by position, so refuse indexes that would match them in another way."""
    if first is None or second is None or first.equals(second):
        return
    if first.nlevels == second.nlevels and first.isin(second).any():
        raise ValueError(
            f"{what} have different indexes. Align them first, as `a.align(b, join='inner')` does. "
            "Only if their rows are in matching order already, pass `.to_numpy()` instead."
        )
