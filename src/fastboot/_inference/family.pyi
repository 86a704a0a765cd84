from fastboot._typing import Array, Floats, Indices

def moment_sums(values: Floats, origins: Floats, units: Floats) -> Array: ...
def moments(sums: Array, origins: Floats, units: Floats) -> tuple[Floats, Floats]: ...
def step_down(
    values: Floats,
    centres: Floats,
    slopes: Floats,
    two_sided: bool,
    lanes: Indices,
    thresholds: Floats,
) -> tuple[Array, Floats]: ...
