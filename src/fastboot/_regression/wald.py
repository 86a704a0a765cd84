"""The Wald test of several contrasts at once, with its null distribution from resamples."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._data.labels import renumbered
from fastboot._driver.run import Options
from fastboot._driver.tallies import Outcome, compare
from fastboot._parallel.task import RANGE_CELLS, Task, allocate
from fastboot._regression.coefficients import Coefficients
from fastboot._regression.fit import QRFit, UnitRows, ones_for_zeros
from fastboot._regression.refits import (
    LeastSquaresRefits,
    Refitted,
    gram_matrices,
    group_means_vary,
)
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.residuals import leverage_correction, wild_weight_sampler
from fastboot._typing import Floats, Indices, Key, Mask
from fastboot._warn import silenced

# A small absorbed group gets one wild weight for all its rows, if there are many such groups.
_SMALL_GROUP, _MANY_GROUPS = 5, 12
# An eigenvalue below this proportion of the largest counts as 0.
_NULL_IN_COVARIANCE, _NULL_IN_GRAM = 1e-12, 1e-10


def wald_test(estimates: Coefficients, null_values: Floats, options: Options) -> Outcome:
    """Test that all of the estimates equal their null values."""
    scheme, data, fit = options.scheme, estimates.data, estimates.fitter.linearized
    design = estimates.design(scheme, options.key, extreme=False)
    if not (design.jackknife_draws or scheme.imposes_null) or not options.n_resamples:
        raise ValueError(f"`joint_test` needs random resamples of full size, not {scheme!r}.")

    # Resamples of rows lose rare levels, so the wild bootstrap is used wherever it is valid.
    is_wild = scheme.imposes_null or (scheme.has_independent_units(data) and not data.is_weighted)
    units = estimates.relative_draw(design.draws[0])
    if is_wild and units.unit_of_row is None and fit.groups is not None:
        units = _keep_small_groups_whole(fit.groups, units, options.key)
    (sample,) = data.samples
    wald = _WaldStatistic(
        fit,
        estimates.loadings,
        departures=(estimates.estimate - null_values) / estimates.se_scales,
        units=units,
        frequencies=sample.weights if sample.has_frequencies else None,
        strata=units.strata if is_wild else (),
    )

    with silenced():
        is_unidentified = estimates.unidentified_outputs(design) is not None
    if is_unidentified:
        raise ValueError("One of these coefficients rests on one row or cluster; leave it out.")
    observed = wald.observed()
    if np.isnan(observed):
        raise ValueError(
            "These coefficients cannot be tested together: they depend on one another, or "
            "there are too few clusters for so many."
        )

    if is_wild:
        wild_weights = getattr(scheme, "weights", None) if scheme.imposes_null else None
        task = wald.under_wild_bootstrap(
            wild_weight_sampler(options.key, units.n_units, wild_weights)
        )
    else:
        task = wald.under_resampling(estimates.left_open_by)
    null = options.execution.fill(allocate((), options.n_resamples), task)
    defined = null[~np.isnan(null)] if np.isfinite(null).any() else null
    outcome = compare(observed, defined, [], "greater")
    pvalue = np.maximum(outcome.pvalue.value, estimates.least_joint_pvalue(null_values))
    return replace(
        outcome, pvalue=outcome.pvalue._replace(value=pvalue), n_undefined=np.isnan(null).sum()
    )


def _keep_small_groups_whole(groups: Indices, rows: Draw, key: Key) -> Draw:
    """Make a cluster of each small absorbed group, if there are many; other rows stay single.

    The rows of such a group share their residuals, and so must be flipped together.
    """
    sizes = np.bincount(groups)
    is_small = (sizes > 1) & (sizes <= _SMALL_GROUP)
    if is_small.sum() < _MANY_GROUPS:
        return rows
    labels = renumbered(np.where(is_small[groups], groups, len(sizes) + np.arange(len(groups))))
    return ClusterDraw.of(labels, key, 0)


class _WaldStatistic:
    """Wald's statistic for the k estimates `loadings @ shift`, with a sandwich covariance.

    That is HC2 if the units are rows, and CR0 if they are clusters.
    """

    def __init__(
        self,
        fit: QRFit,
        loadings: Floats,
        departures: Floats,
        units: Draw,
        frequencies: Floats | None,
        strata: tuple[int, ...],
    ) -> None:
        """`departures` are the estimates less their null values, for loadings of length 1.

        `frequencies` say how many observations each row stands for. They matter only if the units
        are rows, when those observations are resampled singly.

        `strata` has the number of units in each, if scores are to be centred within them. That is
        only for the wild bootstrap, since a survey's resample may hold one cluster of a stratum.
        """
        self.fit, self.loadings, self.departures, self.units = fit, loadings, departures, units
        self.stratum_sizes = np.array(strata, dtype=np.intp)
        self.units_are_rows = units.unit_of_row is None
        self.leverage, self.effects_vary = fit.full_leverage, group_means_vary(fit, units)
        rows = (
            UnitRows(fit.basis, fit.residuals, units) if self.effects_vary else fit.by_unit(units)
        )
        self.basis, self.residuals, self.by_row = rows  # the last is `units`, for these rows
        self.residual_factors: Floats | float
        if not self.units_are_rows:
            self.residual_factors = 1.0
        elif frequencies is None:
            self.residual_factors = leverage_correction(self.leverage)
        else:
            correction = leverage_correction(self.leverage / frequencies)
            self.residual_factors = correction / np.sqrt(frequencies)

        k, (p, n) = len(loadings), self.basis.shape
        self.range_length = max(1, 2 * RANGE_CELLS // (k * n))
        self.cost = n * (4 + k * (3 + p)) + 1e4

    def _statistics(
        self, departures: Floats, influence: Floats, residuals: Floats, counts: Floats | None = None
    ) -> Floats:
        """The statistic of each replicate, or NaN if its covariance is singular.

        After a first axis for the replicates, `departures` has shape (k,), `residuals` (n,) and
        `counts` (units,). `influence`, (k, n), is the weight of each row in each estimate.
        """
        scores = influence * (residuals * self.residual_factors)[:, None]
        if len(self.stratum_sizes):
            scores = _centred_in_strata(self.by_row.by_unit(scores), self.stratum_sizes)
        elif not self.units_are_rows:
            scores = self.by_row.by_unit(scores)
        if counts is None:
            counts = np.ones((1, 1))
        covariance = (scores * counts[:, None]) @ scores.swapaxes(1, 2)
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(covariance))
        with np.errstate(all="ignore"):
            terms = (departures[:, None] @ eigenvectors)[:, 0] ** 2 / eigenvalues
        is_regular = eigenvalues[:, 0] > _NULL_IN_COVARIANCE * eigenvalues[:, -1]
        return np.where(is_regular, terms.sum(axis=1), np.nan)

    def observed(self) -> Floats:
        """The statistic of the data as given."""
        influence, residuals = self.loadings[None] @ self.basis, self.residuals[None]
        return self._statistics(self.departures[None], influence, residuals).reshape(())

    def under_resampling(self, left_open_by: Callable[[Refitted], Mask]) -> Task:
        """A task for each resample's statistic, with the data's estimates as its null values.

        It is NaN in a resample that does not determine all of the estimates.
        """
        fit, units = self.fit, self.units
        refits = LeastSquaresRefits(fit, units)

        def finish(span: range) -> Floats:
            refitted, products = refits.solve(span.start, span.stop)
            shifts = (fit.r_factor @ (refitted.coefficients - fit.coefficients[:, None])).T
            gram = np.nan_to_num(gram_matrices(products, len(self.basis)))
            bread = self.loadings @ np.linalg.pinv(gram, _NULL_IN_GRAM, hermitian=True)
            influence, residuals = bread @ self.basis, self.residuals - shifts @ self.basis
            if self.effects_vary:
                for r, counts in enumerate(units.row_counts(np.array(span))):
                    both = self._without_effects(np.vstack([influence[r], residuals[r]]), counts)
                    influence[r], residuals[r] = both[:-1], both[-1]
            counts_of = units.row_counts if self.units_are_rows else units.unit_counts
            changes = shifts @ self.loadings.T
            changes[left_open_by(refitted).T] = np.nan
            return self._statistics(changes, influence, residuals, counts_of(np.array(span)))

        return Task(range, finish, self.cost + refits.cost, self.range_length, self.range_length)

    def under_wild_bootstrap(self, picks: _core.Sampler) -> Task:
        """A task for the statistic under the wild bootstrap of the fit in which the null holds."""
        basis, unit_of_row = self.basis, self.by_row.units_of_rows()
        shift_from_null = np.linalg.lstsq(self.loadings, self.departures)[0]
        null_residuals = self.residuals + shift_from_null @ basis
        if self.units_are_rows:
            tested_basis = np.linalg.qr(self.loadings.T)[0].T @ basis
            null_residuals *= leverage_correction(self.leverage - (tested_basis**2).sum(axis=0))
        influence = self.loadings[None] @ basis

        def finish(span: range) -> Floats:
            errors = _core.counts(picks, np.array(span))[:, unit_of_row] * null_residuals
            if self.effects_vary:
                errors = self._without_effects(errors)
            shifts = errors @ basis.T
            return self._statistics(shifts @ self.loadings.T, influence, errors - shifts @ basis)

        return Task(range, finish, self.cost, self.range_length, self.range_length)

    def _without_effects(self, columns: Floats, counts: Floats | float = 1.0) -> Floats:
        """Take the absorbed effects, under these counts, out of columns that have the weights."""
        roots = self.fit.root_weights
        return self.fit.without_effects(columns / ones_for_zeros(roots), counts * roots**2) * roots


def _centred_in_strata(scores: Floats, sizes: Indices) -> Floats:
    """The units' scores less their stratum's mean, inflated for the degree of freedom it takes."""
    means = np.add.reduceat(scores, np.cumsum(sizes) - sizes, axis=-1) / sizes
    inflation = np.sqrt(sizes / np.maximum(sizes - 1, 1)).repeat(sizes)
    return (scores - means.repeat(sizes, axis=-1)) * inflation
