from fastboot._typing import Floats

def contain_t_interval(
    limits: Floats,
    tails: Floats,
    centre: Floats,
    se: Floats,
    df: Floats,
    se_factor: Floats | None = ...,
    n_replicates: Floats | None = ...,
) -> Floats: ...
def extent(values: Floats) -> tuple[float, float]: ...
