"""Names for the array types that every floor uses, and the making of plain values."""

from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = tuple[int, int]
Seed = int | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None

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
