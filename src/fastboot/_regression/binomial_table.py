"""Logistic regression of a table, in which each row has a proportion and its number of trials.

The rows are too few to resample, so the trials are resampled. That gives the binomial error. If the
rows vary more than it allows, each estimate's replicates are spread out to the rows' own sandwich
error, and the interval contains Student's t interval from that.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from fastboot._data.samples import Data, Variable
from fastboot._inference.facts import StudentInterval
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import Task
from fastboot._regression.bias_reduced import bias_reduced_errors
from fastboot._regression.coefficients import Coefficients, Contrasts
from fastboot._regression.families import BINOMIAL
from fastboot._regression.fit import ordered_product
from fastboot._regression.model import Model
from fastboot._regression.refits import Refitted
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.scheme import ORDINARY, Design
from fastboot._typing import Floats

_MANY_DF = 30  # with these, Student's interval adds nothing to the spread of the replicates
_LEAST_DF = 0.5  # with fewer, the fit passes through the rows, so they show no overdispersion


def is_binomial_table(model: Model, data: Data) -> bool:
    """Whether some responses are proportions, and the weights are whole numbers of trials.

    A scheme or frequencies name the units to resample, and are obeyed.
    """
    if model.family != BINOMIAL or "weights" not in model.extras or model.scheme != ORDINARY:
        return False
    (trials,), y = model.extra(data, "weights"), model.response(data)
    return not (trials % 1).any() and bool(((y > 0) & (y < 1)).any())


class BinomialTable(Coefficients):
    """Its `data` has a row for each cell's successes and one for its failures, with frequencies."""

    def __init__(self, table: Data, contrasts: Contrasts) -> None:
        model = contrasts.model
        (trials,), proportions = model.extra(table, "weights"), model.response(table)
        counts = np.column_stack([proportions * trials, (1 - proportions) * trials]).ravel()
        counts = np.where(np.isclose(counts, counts.round(), rtol=1e-12), counts.round(), counts)
        kept = np.flatnonzero(counts)
        cell_of_row, is_failure = np.divmod(kept, 2)
        (sample,) = table.subset([cell_of_row]).samples
        predictors, _, *extras = sample.variables
        extras[model.extras.index("weights")] = Variable(np.ones(len(kept)), 0)
        sample = replace(sample, variables=(predictors, Variable(1.0 - is_failure, 0), *extras))
        super().__init__(
            table.of([sample]).weighted([counts[kept]], are_frequencies=True), contrasts
        )
        self._cells = ClusterDraw.of(cell_of_row, FIXED_KEY, 0, np.array([len(trials)]))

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
        se = ratio * self.classical_se
        if self.are_fitted_values:  # by the delta method
            se = se * self.estimate * (1 - self.estimate)
        return StudentInterval(np.where(is_few, se, 0), np.where(is_few, df, 0))

    def overdispersed_pvalue(self, null_values: Floats) -> float:
        """The joint test by Rao and Scott's F, which divides Wald's statistic by the dispersion."""
        directions, triangle = np.linalg.qr(self.loadings.T)
        departures = np.linalg.solve(triangle.T, (self.estimate - null_values) / self.classical_se)
        ratio, df = self._errors_among_cells(directions.T)
        if not ratio.any():
            return 0.0
        f = np.mean(departures**2) / np.mean(ratio[ratio > 0] ** 2)
        return scipy.special.fdtrc(len(departures), df[ratio > 0].mean(), f)
