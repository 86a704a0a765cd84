"""Intervals for estimates that rest on a few rows or clusters (Bell and McCaffrey 2002)."""

import numpy as np

from fastboot._inference.facts import StudentInterval
from fastboot._regression.fit import QRFit
from fastboot._schemes.draw import Draw, stable_order
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats

_FEW_DF = 8  # an estimate with fewer degrees of freedom gets the interval
_UNITS_PER_DF = 4  # so many effective units give an estimate at least one degree of freedom
_MANY_UNITS = _UNITS_PER_DF * _FEW_DF
_SLIGHT_LEVERAGE = 0.02  # a cluster with less needs no correction


def bias_reduced_interval(fit: QRFit, loadings: Floats, draw: Draw) -> StudentInterval | None:
    """The HC2 or CR2 standard error and its degrees of freedom, for estimates that have few.

    Both are 0 for the other estimates, and the result is None if no estimate has few. The standard
    errors are for `loadings` of length 1.
    """
    if not draw.by_unit(fit.leverage).max() > 1 / _MANY_UNITS:  # no unit has much of any variance
        return None
    se, df = bias_reduced_errors(fit, loadings, draw, _FEW_DF)
    is_few = df < _FEW_DF
    if not is_few.any():
        return None
    return StudentInterval(np.where(is_few, se, 0), np.where(is_few, df, 0))


def bias_reduced_errors(fit: QRFit, loadings: Floats, draw: Draw, most_df: int) -> StudentInterval:
    """The HC2 or CR2 standard error of every estimate, and its degrees of freedom.

    Where those are surely above `most_df`, the effective number of units stands in for them.
    """
    corrected_basis = _corrected_basis(fit, draw, draw.by_unit(fit.leverage))
    se, df = np.zeros((2, len(loadings)))
    for i, loading in enumerate(loadings):
        row_weights = np.einsum("i,ij->j", loading, corrected_basis)
        unit_variances = draw.by_unit(row_weights**2)
        se[i] = np.linalg.norm(draw.by_unit(row_weights * fit.residuals))
        with np.errstate(all="ignore"):
            df[i] = unit_variances.sum() ** 2 / (unit_variances**2).sum()
        if not df[i] > _UNITS_PER_DF * most_df:
            df[i] = _satterthwaite_df(unit_variances, draw.by_unit(fit.basis * row_weights))
    return StudentInterval(se, df)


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
