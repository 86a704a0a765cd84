"""Honest errors for estimates that rest on a few rows or clusters (Bell and McCaffrey 2002)."""

import numpy as np

from fastboot._regression.fit import Fit
from fastboot._schemes.draw import Draw, order_of
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats

_FEW_DEGREES = 8
_SLIGHT = 0.02  # a unit with less leverage needs no correction


def bias_reduced_errors(fit: Fit, loadings: Floats, draw: Draw) -> Floats | None:
    """The HC2 or CR2 error and its degrees of freedom, where those are few, and otherwise 0.

    The errors are for `loadings` of length 1.
    """
    leverage = draw.by_unit(fit.leverage)
    if not leverage.max() > 1 / (4 * _FEW_DEGREES):  # no unit can then have much of any variance
        return None
    found, corrected = np.zeros((len(loadings), 2)), _corrected_basis(fit, draw, leverage)
    for i, loading in enumerate(loadings):
        weights = np.einsum("i,ij->j", loading, corrected)
        own = draw.by_unit(weights**2)
        if own.sum() ** 2 > 4 * _FEW_DEGREES * (own**2).sum():
            continue
        # Under equal errors, the units' scores have the covariance diag(own) - pulls.T @ pulls.
        pulls = draw.by_unit(fit.basis * weights)
        lost = (pulls**2).sum(axis=0)
        gram = pulls @ pulls.T if len(pulls) < len(own) else pulls.T @ pulls
        with np.errstate(all="ignore"):
            freedom = (own - lost).sum() ** 2 / ((own * (own - 2 * lost)).sum() + (gram**2).sum())
        if freedom < _FEW_DEGREES:
            found[i] = np.linalg.norm(draw.by_unit(weights * fit.residuals)), freedom
    return found


def _corrected_basis(fit: Fit, draw: Draw, leverage: Floats) -> Floats:
    """Each unit's columns times the inverse square root of one less its block of the hat matrix."""
    if draw.unit_of_row is None:
        return fit.basis * leverage_correction(fit.leverage)
    basis = fit.basis.copy()
    members = np.split(order_of(draw.unit_of_row), np.cumsum(np.bincount(draw.unit_of_row)))
    for rows in (members[unit] for unit in np.flatnonzero(leverage > _SLIGHT)):
        left, values, right = np.linalg.svd(basis[:, rows], full_matrices=False)
        basis[:, rows] = left * (values * leverage_correction(values**2)) @ right
    return basis
