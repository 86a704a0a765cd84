"""Logistic regression of a table, in which each row has a proportion and its number of trials.

The rows are too few to resample, so the trials are resampled. That gives the binomial error. If the
rows vary more than it allows, each estimate's replicates are spread out to the rows' own sandwich
error, and the interval contains Student's t interval from that.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from fastboot._core import ordered_product
from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data, Variable
from fastboot._inference.facts import StudentInterval
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import Task
from fastboot._regression.bias_reduced import bias_reduced_errors
from fastboot._regression.coefficients import Coefficients, Contrasts, StoredReplicates
from fastboot._regression.families import BINOMIAL
from fastboot._regression.model import Model
from fastboot._regression.refits import Refitted
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.scheme import ORDINARY, Design
from fastboot._typing import Floats, Indices, RowLabels

_MANY_DF = 30  # with these, Student's interval adds nothing to the spread of the replicates
_LEAST_DF = 0.5  # with fewer, the fit passes through the rows, so they show no overdispersion
_SEVERAL_TRIALS = 5  # a few rows with such weights are a table, even if the counts are not whole
_ROUNDING = 0.00501  # of a proportion that is given to two decimals


def table_cells(model: Model, data: Data) -> Indices | None:
    """Each row's cell, if the data is a binomial table, with the numbers of trials as weights.

    A cell is a row with a proportion, or a row of successes and one of failures.
    """
    if model.family != BINOMIAL or "weights" not in model.extras or "absorb" in model.extras:
        return None
    (trials,), y = model.extra(data, "weights"), model.response(data)
    has_few_rows = len(y) - len(model.names) < _MANY_DF
    if not (_are_whole_counts(y, trials) or (has_few_rows and trials.mean() >= _SEVERAL_TRIALS)):
        return None
    if np.any((y > 0) & (y < 1)):
        return np.arange(len(y))
    patterns = np.vstack([model.design_matrix(data), model.offset(data)])
    cell_of_row = np.unique(patterns, axis=1, return_inverse=True)[1].ravel()
    has_repeated_rows = np.bincount(2 * cell_of_row + (y > 0)).max() > 1
    has_pairs = np.mean(np.bincount(cell_of_row) > 1) >= 0.5
    return cell_of_row if has_pairs and not has_repeated_rows and trials.max() > 1 else None


def _are_whole_counts(proportions: Floats, trials: Floats) -> bool:
    successes = proportions * trials
    is_whole = np.abs(successes - successes.round()) <= _ROUNDING * trials
    return bool(is_whole.all()) and np.allclose(trials, trials.round(), rtol=1e-12)


def refuse_trials_as_frequencies(model: Model, data: Data, frequencies: RowLabels | None) -> None:
    """Numbers of trials that are passed as `frequencies` would give far too short an interval."""
    if model.family != BINOMIAL or "weights" in model.extras or frequencies is None:
        return
    y, (counts,) = model.response(data), numbers_by_row("frequencies", frequencies, data)
    if np.any((y > 0) & (y < 1)) and _are_whole_counts(y, counts):
        raise ValueError(
            "Pass the numbers of trials of these proportions as `weights`. As `frequencies`, they "
            "would count rows that each have exactly that proportion. If that is meant, pass "
            "`weights` of 1 too."
        )


def resamples_trials(model: Model, frequencies: RowLabels | None) -> bool:
    """Whether to resample a table's trials: only if no `scheme` or `frequencies` was given."""
    return model.scheme == ORDINARY and frequencies is None


class TableByRows(Coefficients):
    """A binomial table whose rows are resampled.

    A few rows that lie near the fitted curve would understate the binomial standard error.
    """

    @property
    def _has_few_rows(self) -> bool:
        return self.data.sizes[0] - len(self.fitter.coefficients) < _MANY_DF

    def least_joint_pvalue(self, null_values: Floats) -> float:
        """That of the textbook Wald test, if the rows are few."""
        if not self._has_few_rows:
            return 0.0
        _, departures = _independent_departures(self, null_values)
        return scipy.special.chdtrc(len(departures), np.sum(departures**2))

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        """The wider of the usual interval and the binomial one, if the rows are few."""
        usual = super().bias_reduced_interval(design)
        if not self._has_few_rows:
            return usual
        se, df = _binomial_se(self), np.full(len(self.loadings), float(_MANY_DF))
        if usual is not None:
            widths = scipy.special.stdtrit([usual.df, df], 0.975) * [usual.se, se]
            is_wider = widths[0] > widths[1]
            se, df = np.where(is_wider, usual, [se, df])
        return StudentInterval(se, df)


def _independent_departures(estimates: Coefficients, null_values: Floats) -> tuple[Floats, Floats]:
    """Orthonormal combinations of the estimates, and each one's textbook z statistic."""
    directions, triangle = np.linalg.qr(estimates.loadings.T)
    z = (estimates.estimate - null_values) / estimates.classical_se
    return directions, np.linalg.solve(triangle.T, z)


def _binomial_se(estimates: Coefficients) -> Floats:
    """The textbook standard errors; for fitted proportions, by the delta method."""
    if estimates.are_fitted_values:
        return estimates.classical_se * estimates.estimate * (1 - estimates.estimate)
    return estimates.classical_se


class BinomialTable(Coefficients):
    """A binomial table whose trials are resampled.

    Its `data` has a row for each cell's successes and one for its failures, with frequencies.
    """

    def __init__(self, table: Data, contrasts: Contrasts, cell_of_row: Indices) -> None:
        model = contrasts.model
        (trials,), proportions = model.extra(table, "weights"), model.response(table)
        counts = np.column_stack([proportions * trials, (1 - proportions) * trials]).ravel()
        kept = np.flatnonzero(counts)
        rows, is_failure = np.divmod(kept, 2)
        (sample,) = table.subset([rows]).samples
        predictors, _, *extras = sample.variables
        # Frequencies must be whole. Weights make up the difference, so that the fit is unchanged.
        frequencies = np.maximum(counts[kept].round(), 1)
        extras[model.extras.index("weights")] = Variable(counts[kept] / frequencies, 0)
        sample = replace(sample, variables=(predictors, Variable(1.0 - is_failure, 0), *extras))
        super().__init__(
            table.of([sample]).weighted([frequencies], are_frequencies=True), contrasts
        )
        self._cells = ClusterDraw.of(cell_of_row[rows], FIXED_KEY, 0)

    def of_contrasts(self, contrasts: Contrasts, stored: StoredReplicates | None) -> Self:
        """Each coefficient's replicates were spread out by its own factor, so they do not serve."""
        other = super().of_contrasts(contrasts, None)
        vars(other).pop("_among_cells", None)
        return other

    def _errors_among_cells(self, loadings: Floats) -> StudentInterval:
        """The cells' HC2 standard errors, as multiples of the binomial ones; 0 if there is none."""
        fit = self.fitter.linearized
        se, df = bias_reduced_errors(fit, loadings, self._cells, _MANY_DF)
        return StudentInterval(np.where(df > _LEAST_DF, se * fit.response_scale, 0), df)

    @cached_property
    def _among_cells(self) -> StudentInterval:
        return self._errors_among_cells(self.loadings)

    def in_slices(self) -> Iterator[tuple[slice, Coefficients]]:
        among_cells = self._among_cells
        for outputs, sliced in super().in_slices():
            vars(sliced)["_among_cells"] = StudentInterval(*(x[outputs] for x in among_cells))
            yield outputs, sliced

    def _linear_predictors(self, coefficients: Floats) -> Floats:
        estimate = super()._linear_predictors(self.fitter.coefficients[:, None])
        errors = super()._linear_predictors(coefficients) - estimate
        return estimate + errors * np.maximum(self._among_cells.se, 1)[:, None]

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        """One trial moves the fit so little that a single Newton step gives its effect."""
        fit, frequencies = self.fitter.linearized, self.data.samples[0].weights
        assert frequencies is not None
        residuals = fit.residuals * draw.step / frequencies

        def without_each(rows: slice) -> Floats:
            changes = ordered_product(fit.r_inverse, fit.basis[:, rows] * residuals[rows])
            return self._estimates(Refitted(fit.coefficients[:, None] - changes, {}, {}))

        task = Task(slice, without_each, fit.r_inverse.size, self._longest_range())
        return task, Deletions(len(frequencies), n_values=len(frequencies))

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        ratio, df = self._among_cells
        is_few = (ratio > 0) & (df < _MANY_DF)
        if not is_few.any():
            return None
        se = ratio * _binomial_se(self)
        return StudentInterval(np.where(is_few, se, 0), np.where(is_few, df, 0))

    def least_joint_pvalue(self, null_values: Floats) -> float:
        """The joint test by Rao and Scott's F, which divides Wald's statistic by the dispersion."""
        directions, departures = _independent_departures(self, null_values)
        ratio, df = self._errors_among_cells(directions.T)
        if not ratio.any():
            return 0.0
        f = np.mean(departures**2) / np.mean(ratio[ratio > 0] ** 2)
        return scipy.special.fdtrc(len(departures), df[ratio > 0].mean(), f)
