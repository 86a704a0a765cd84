"""Names for the array types that every floor uses, and the making of plain values."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Protocol, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = tuple[int, int]
Seed = int | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
RandomStateLike = int | np.random.RandomState | np.random.Generator | ModuleType | None


class Submitter(Protocol):
    """An executor of `concurrent.futures`, or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any: ...


class Frame(Protocol):
    """A DataFrame of pandas, polars, Dask or any other library that narwhals reads."""

    @property
    def columns(self) -> Any: ...


Workers = int | Submitter | None
# One sample, or a sequence of them.
Samples = ArrayLike | Frame | Iterable[Any]
# A function of the samples, the name of a built-in one, or a dict of those. A `LowLevelCallable`
# is a tuple.
StatisticLike = Callable[..., Any] | str | Mapping[Any, Callable[..., Any] | str] | tuple[Any, ...]
# A label or a number for each row, the name of a column that holds them, or a list of those.
RowLabels = ArrayLike | Hashable | Iterable[Any]

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """A dataclass that mypy holds frozen. Freezing it at run time would slow every small call."""
    return dataclass(unsafe_hash=True)(cls)


def having(value: T, **fields: Any) -> T:
    """As `dataclasses.replace`, in a fraction of the time, but keeping whatever is cached."""
    changed = object.__new__(type(value))
    vars(changed).update(vars(value), **fields)
    return changed
