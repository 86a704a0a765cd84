from collections.abc import Sequence

from fastboot._typing import Floats, Mask

def influence(
    jackknives: Sequence[Floats],
    units: Sequence[tuple[float, float]],
    estimate: Floats,
    tolerance: Floats,
    multiplicities: Sequence[Floats] | None = ...,
) -> tuple[Floats, Floats, bool]: ...
def few_units(expansions: Floats) -> Mask | None: ...
