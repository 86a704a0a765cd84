"""Twins of np.linalg and np.polyfit."""

import numpy as np

from fastboot._compiler.array_functions import (
    is_singular,
    linalg_twin,
)
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed
from fastboot._compiler.symbolic import Function, Traced, operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import correlations, reductions
from fastboot._compiler.twins.arrays import column_stack
from fastboot._compiler.twins.models.least_squares import least_squares, rounding_cutoff
from fastboot._compiler.twins.models.matrices import ModelMatrix
from fastboot._compiler.twins.operands import as_floats, as_rows, has_varying_length, paired_columns
from fastboot._compiler.twins.scipy_results import ResultTuple
from fastboot._statistics import formulas, moments


def lstsq(a: Traced, b: Traced, rcond: Traced = None) -> ResultTuple:
    """The twin of `np.linalg.lstsq`, of whose four results only the coefficients are compiled."""
    if isinstance(b, Table):
        refuse("fits a table of responses")
    if rcond not in (None, -1):
        refuse("sets `rcond`")
    return ResultTuple(
        ["residuals", "rank", "s"], x=least_squares(ModelMatrix.of(as_rows(a)), as_rows(b))
    )


def polyfit(x: Traced, y: Traced, deg: int) -> FixedArray:
    """The twin of `np.polyfit`, whose coefficients run from the highest power down."""
    if deg == 1:
        line = correlations.fit_line(x, y)
        # NumPy scales both columns to length 1. The ratio of their singular values is then about
        # half the coefficient of variation of x.
        predictor = paired_columns(x, y)[0]
        least_spread = 2 * rounding_cutoff(predictor.values.shape[-1]) * moments.mean(predictor)
        current_trace().add_hazard(
            formulas.variance(predictor) < least_spread**2,
            "a resample's x varies too little for polyfit",
        )
        return as_fixed(line)
    powers = [as_floats(x) ** k for k in range(deg, -1, -1)]
    return least_squares(ModelMatrix.of(column_stack(powers)), as_rows(y))


def norm(x: Traced, ord: Traced = None, axis: Traced = None) -> Traced:
    """The twin of `np.linalg.norm`, for the Euclidean norm."""
    if ord is not None:
        refuse("passes `ord`, which is not compiled")
    if has_varying_length(x) and not isinstance(x, Table):
        return operate(np.sqrt, reductions.total(operate(np.square, x * 1.0), axis))
    return along_axis(np.linalg.norm, x, axis)


def eigh(a: Traced) -> ResultTuple:
    """The twin of `np.linalg.eigh`, without the eigenvectors."""
    return ResultTuple(["eigenvectors"], eigenvalues=linalg_twin(np.linalg.eigvalsh)(a))


_LINALG: dict[str, Function] = {
    "det": linalg_twin(np.linalg.det),
    "eigh": eigh,
    "eigvalsh": linalg_twin(np.linalg.eigvalsh),
    "inv": linalg_twin(np.linalg.inv, is_singular),
    "lstsq": lstsq,
    "norm": norm,
    "solve": linalg_twin(np.linalg.solve, is_singular),
}
FUNCTIONS: dict[str, dict[str, Function]] = {"numpy.linalg": _LINALG}
