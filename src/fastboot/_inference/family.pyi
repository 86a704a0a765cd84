from fastboot._typing import Array, Floats, Indices

def moment_sums(values: Floats, origins: Floats, scales: Floats) -> Array: ...
def moments(sums: Array, origins: Floats, scales: Floats) -> tuple[Floats, Floats]: ...
def step_down(
    values: Floats,
    means: Floats,
    slopes: Floats,
    two_sided: bool,
    order: Indices,
    thresholds: Floats,
) -> tuple[Array, Floats]: ...
