from fastboot._inference.facts import Expansion
from fastboot._typing import Floats, Indices, Mask

class Distribution:
    ordered: Floats
    count: Floats
    minimum: Floats
    maximum: Floats
    mean: Floats
    sd: Floats
    def __init__(self, replicates: Floats) -> None: ...
    def proportion_below(self, estimate: Floats, tolerance: Floats) -> Floats: ...
    def limits(self, levels: Floats, variances: Floats | None = ...) -> tuple[Floats, Floats]: ...
    def quantile(self, levels: Floats) -> Floats: ...

def bca_levels(
    proportions_below: Floats,
    tails: Floats,
    acceleration: Floats,
    expansion: Expansion | None = ...,
) -> tuple[Floats, Floats]: ...
def bias_and_se(
    distribution: object, estimate: Floats, tolerance: Floats
) -> tuple[Floats, Floats, Mask, bool]: ...
def count_undefined(values: Floats) -> Indices: ...
