"""Finds the estimates that rest on one row or cluster, through which the fit passes."""

from collections.abc import Iterator

import numpy as np

from fastboot import _core
from fastboot._keys import FIXED_KEY
from fastboot._regression.fit import QRFit
from fastboot._regression.refits import LeastSquaresRefits, gram_matrices, group_means_vary
from fastboot._regression.swept import SweptFit
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.groups import ClusterDraw
from fastboot._typing import Floats, Indices

_EXACT_FIT = 1e-8  # a direction with less of its information outside a unit is fitted exactly
# Absorbed effects hold some of a unit's leverage, but not so much that less than this is left.
_LEAST_WITHIN_LEVERAGE = 0.02


def unidentified_proportion(
    fit: QRFit, loadings: Floats, unit_of_row: Indices | None, omits_units: bool
) -> Floats:
    """The proportion of each estimate's variance from units that the fit passes through.

    Such a unit has no residual to resample. If resamples also omit units, that shows its error,
    unless the design is singular without it. `loadings` are as in `Coefficients`.
    """
    proportion = np.zeros(len(loadings))
    if isinstance(fit, SweptFit):
        units = np.arange(len(fit.levels)) if unit_of_row is None else unit_of_row
        one_unit = np.empty(fit.n_dummies, dtype=np.intp)
        one_unit[fit.levels] = units
        is_in_one_unit = np.bincount(fit.levels, one_unit[fit.levels] != units) == 0
        proportion += (loadings[:, : fit.n_dummies][:, is_in_one_unit] ** 2).sum(axis=1)
    for directions in _exactly_fitted(fit, unit_of_row, omits_units):
        proportion += ((loadings @ directions) ** 2).sum(axis=1)
    return proportion


def _exactly_fitted(
    whole: QRFit, unit_of_row: Indices | None, omits_units: bool
) -> Iterator[Floats]:
    """For each unit that has any, the orthonormal shifts of the fit that change no other unit."""
    fit = whole.within if isinstance(whole, SweptFit) else whole
    leverage = fit.leverage if unit_of_row is None else np.bincount(unit_of_row, fit.leverage)
    least = 1 - _EXACT_FIT if fit.groups is None else _LEAST_WITHIN_LEVERAGE
    if not leverage.max() > least:
        return
    draw = _draw_of_units(unit_of_row, len(fit.residuals))
    if fit is whole and not group_means_vary(fit, draw):
        basis, _, rows = fit.by_unit(draw)
        unit_of_line = rows.units_of_rows()
        suspects = [
            unit
            for unit in np.flatnonzero(leverage > 1 - _EXACT_FIT).tolist()
            if _has_eigenvalue_one(basis[:, unit_of_line == unit])
        ]
    else:
        suspects = np.flatnonzero(leverage > _least_exact_leverage(fit, draw)).tolist()
    if not suspects:
        return

    # Leave out each of those units, and see which directions the others do not determine.
    groups = np.array(suspects, dtype=np.intp), np.arange(len(suspects) + 1)
    without_each = draw.leaving_out(Deletions(draw.n_units, len(suspects), groups=groups))
    refits = LeastSquaresRefits(fit, without_each, sums_levels=fit is not whole)
    step = min(refits.longest, _core.TILE_REPLICATES)
    for start in range(0, len(suspects), step):
        stop = min(start + step, len(suspects))
        sums = None if fit is whole else np.empty((stop - start, whole.n_dummies, refits.width))
        refitted, products = refits.solve(start, stop, sums)
        for r, undetermined in refitted.undetermined.items():
            if undetermined.size or not omits_units:
                (gram,) = gram_matrices(products[:, r, None], len(fit.basis))
                eigenvalues, eigenvectors = np.linalg.eigh(gram)
                shifts = eigenvectors[:, eigenvalues < _EXACT_FIT]
                yield shifts if sums is None else _with_levels(whole, sums[r], shifts)


def _least_exact_leverage(fit: QRFit, draw: Draw) -> Floats | float:
    """The least leverage, beside the absorbed effects', of a unit that the fit passes through.

    One factor holds no more than the largest share of a level that the unit has only in part.
    """
    assert fit.factors is not None
    if len(fit.factors.levels) > 1:
        return _LEAST_WITHIN_LEVERAGE
    shares, largest = fit.cell_shares(draw), np.zeros(draw.n_units)
    np.maximum.at(largest, draw.units_of_rows(), np.where(shares < 1 - _EXACT_FIT, shares, 0))
    return 1 - largest - _EXACT_FIT


def _draw_of_units(unit_of_row: Indices | None, n_rows: int) -> Draw:
    if unit_of_row is None:
        return with_replacement(FIXED_KEY, 0, n_rows)
    return ClusterDraw.of(unit_of_row, FIXED_KEY, 0)


def _has_eigenvalue_one(unit_basis: Floats) -> bool:
    """Whether a unit's block of the hat matrix has an eigenvalue of 1."""
    p, n = unit_basis.shape
    gram = unit_basis @ unit_basis.T if p < n else unit_basis.T @ unit_basis
    may_have = np.linalg.norm(gram) > 1 - _EXACT_FIT  # a quick bound on the largest
    return bool(may_have and np.linalg.eigvalsh(gram)[-1] > 1 - _EXACT_FIT)


def _with_levels(fit: QRFit, level_sums: Floats, shifts: Floats) -> Floats:
    """Add to shifts of a swept fit's slopes the shifts of its levels that move no other unit.

    `level_sums` are over those other units, as in `BetweenLevels.products`.
    """
    q = len(shifts)
    totals = np.where(level_sums[:, q + 1] > 0, level_sums[:, q + 1], np.inf)
    means = level_sums[:, :q] @ shifts / totals[:, None]
    of_levels = -fit.r_factor.diagonal()[: fit.n_dummies, None] * means
    return np.linalg.qr(np.vstack([of_levels, shifts]))[0]
