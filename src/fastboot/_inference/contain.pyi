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
def reach_abc_limit(
    limits: Floats,
    tails: Floats,
    centre: Floats,
    se: Floats,
    jackknife_se: Floats,
    acceleration: Floats,
    df: Floats,
    least: float,
) -> Floats: ...
def clip_to_bounds(limits: Floats, tails: Floats, bounds: Floats) -> Floats: ...
def extent(values: Floats) -> tuple[float, float]: ...
