from collections.abc import Sequence

from fastboot._typing import Floats

def influence(
    jackknives: Sequence[Floats],
    units: Sequence[tuple[float, float]],
    estimate: Floats,
    tolerance: Floats,
    multiplicities: Sequence[Floats] | None = ...,
) -> tuple[Floats, Floats, Floats, Floats, Floats, bool]: ...
def add_to_groups(
    sums: Floats, jackknife: Floats, multiplicities: Floats | None, first_number: int
) -> Floats: ...
