from collections.abc import Sequence

from fastboot._typing import Floats

class Distribution:
    ordered: Floats
    count: Floats
    first: Floats
    last: Floats
    mean: Floats
    deviation: Floats
    def __init__(self, replicates: Floats) -> None: ...
    def share_below(self, estimate: Floats, tolerance: Floats) -> Floats: ...
    def quantile(self, levels: Floats) -> Floats: ...

def acceleration(jackknives: Sequence[Floats], tolerance: Floats) -> Floats: ...
