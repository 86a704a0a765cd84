from fastboot._typing import Floats

MOST_REPLICATES: int

def fill_t_statistics(
    fits: Floats,
    squares: Floats,
    departures: Floats,
    loadings: Floats,
    of_direction: Floats,
    residual_df: float,
    out: Floats,
) -> None: ...
