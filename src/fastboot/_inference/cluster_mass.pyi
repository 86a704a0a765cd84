from fastboot._typing import Array, Floats

def largest_masses(
    values: Floats, lows: Floats, highs: Floats, starts: Array, neighbours: Array, parents: Array
) -> Floats: ...
