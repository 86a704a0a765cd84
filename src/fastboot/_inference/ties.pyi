from collections.abc import Sequence

from fastboot._typing import Array, Floats

def tolerance(estimate: Floats, replicates: Floats, data: Sequence[Array]) -> Floats: ...
