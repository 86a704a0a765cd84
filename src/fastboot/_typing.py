"""Names for the array types that every floor uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = tuple[int, int]
Seed = int | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
