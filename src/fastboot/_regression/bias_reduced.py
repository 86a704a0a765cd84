"""Intervals for estimates that rest on a few rows or clusters (Bell and McCaffrey 2002)."""

import numpy as np

from fastboot._inference.facts import StudentInterval
from fastboot._regression.fit import QRFit
from fastboot._schemes.draw import Draw, stable_order
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats

_FEW_DF = 8  # an estimate with fewer degrees of freedom gets the interval
_MANY_UNITS = 4 * _FEW_DF  # with this effective number of units, they are not worth computing
_SLIGHT_LEVERAGE = 0.02  # a cluster with less needs no correction


def bias_reduced_interval(fit: QRFit, loadings: Floats, draw: Draw) -> StudentInterval | None:
    """The HC2 or CR2 standard error and its degrees of freedom, for estimates that have few.

    Both are 0 for the other estimates, and the result is None if no estimate has few. The standard
    errors are for `loadings` of length 1.
    """
    unit_leverage = draw.by_unit(fit.leverage)
    if not unit_leverage.max() > 1 / _MANY_UNITS:  # no unit can then have much of any variance
        return None
    corrected_basis = _corrected_basis(fit, draw, unit_leverage)
    se, df = np.zeros((2, len(loadings)))
    for i, loading in enumerate(loadings):
        row_weights = np.einsum("i,ij->j", loading, corrected_basis)
        unit_variances = draw.by_unit(row_weights**2)
        if unit_variances.sum() ** 2 > _MANY_UNITS * (unit_variances**2).sum():
            continue
        estimate_df = _satterthwaite_df(unit_variances, draw.by_unit(fit.basis * row_weights))
        if estimate_df < _FEW_DF:
            se[i] = np.linalg.norm(draw.by_unit(row_weights * fit.residuals))
            df[i] = estimate_df
    return StudentInterval(se, df) if se.any() or df.any() else None


def _satterthwaite_df(variances: Floats, projections: Floats) -> float:
    """The degrees of freedom of the sum of the units' squared scores: trace(C)² / trace(C²).

    If the errors have a variance of 1, the scores have the covariance
    `C = diag(variances) - projections.T @ projections`. `projections` has shape (p, units).
    """
    p, n_units = projections.shape
    explained = (projections**2).sum(axis=0)
    # Both products have the same sum of squares, so take the smaller.
    gram = projections @ projections.T if p < n_units else projections.T @ projections
    with np.errstate(all="ignore"):
        trace_of_square = (variances * (variances - 2 * explained)).sum() + (gram**2).sum()
        return (variances - explained).sum() ** 2 / trace_of_square


def _corrected_basis(fit: QRFit, draw: Draw, unit_leverage: Floats) -> Floats:
    """The basis, with each unit's rows times (I - H) ** -1/2; H is its block of the hat matrix."""
    clusters = draw.unit_of_row
    if clusters is None:
        return fit.basis * leverage_correction(fit.leverage)
    basis = fit.basis.copy()
    rows_of_cluster = np.split(stable_order(clusters), np.cumsum(np.bincount(clusters)))
    for cluster in np.flatnonzero(unit_leverage > _SLIGHT_LEVERAGE):
        rows = rows_of_cluster[cluster]
        u, s, vt = np.linalg.svd(basis[:, rows], full_matrices=False)
        basis[:, rows] = u * (s * leverage_correction(s**2)) @ vt
    return basis
