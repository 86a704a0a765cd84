"""Names for the array types that every floor uses."""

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
