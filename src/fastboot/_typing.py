"""Type aliases for arrays and for users' arguments, and helpers for immutable dataclasses."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Protocol, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # of any dtype
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = tuple[int, int]  # the 128 random bits from which resamples follow; see `_keys.py`
# The `rng` argument.
Seed = int | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
# The `random_state` argument. The only module allowed is `np.random`.
RandomStateLike = int | np.random.RandomState | np.random.Generator | ModuleType | None


class Submitter(Protocol):
    """An executor of `concurrent.futures`, or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any: ...


class Frame(Protocol):
    """A DataFrame of pandas, polars, Dask or any other library that narwhals reads."""

    @property
    def columns(self) -> Any: ...


# The `workers` argument: a number of threads or processes, or an executor to run on.
Workers = int | Submitter | None
# One sample, or a sequence of them.
Samples = ArrayLike | Frame | Iterable[Any]
# A function of the samples, the name of a built-in one, or a dict of those. A `LowLevelCallable`
# is a tuple.
StatisticLike = Callable[..., Any] | str | Mapping[Any, object] | tuple[Any, ...]
# A label or a number for each row, the name of a column that holds them, or a list of those.
RowLabels = ArrayLike | Hashable | Iterable[Any]

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """Make `cls` a hashable dataclass that mypy treats as frozen.

    It is not frozen at run time, since that would slow every small call.
    """
    return dataclass(unsafe_hash=True)(cls)


def having(value: T, **fields: Any) -> T:
    """Return a shallow copy of a dataclass instance, with these `fields` replaced.

    This takes a fraction of the time of `dataclasses.replace`. Unlike that, it does not run
    `__init__` or `__post_init__`, and it keeps the values of cached properties.
    """
    changed = object.__new__(type(value))
    vars(changed).update(vars(value), **fields)
    return changed
