"""Bootstraps a least-squares fit: its coefficients at once, and its fitted values later."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options, Run
from fastboot._evaluators.base import Ready
from fastboot._inference.pvalues import from_intervals
from fastboot._models.least_squares import Coefficients
from fastboot._models.predictors import Predictors, as_table
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Floats


def regress(
    data: Data, predictors: Predictors, options: Options
) -> tuple[Run, Floats, Floats | None]:
    """The coefficients' run and classical errors, and their p-values if the scheme has its own."""
    model = Coefficients(data, predictors, np.eye(len(predictors.names)), predictors.names)
    if imposes_null := options.scheme.imposes_null:
        options = options._replace(methods=(*options.methods, "inverted"))
    run = resample(Problem(Ready(model, "row", predictors.names), data), options)
    p, n = model.fit.basis.shape
    classical = np.linalg.norm(model.fit.residuals) / np.sqrt(n - p) * model.sizes_of_errors
    if not imposes_null:
        return run, classical, None
    return run, classical, from_intervals(run.intervals("inverted"), np.zeros(p), "two-sided")


@dataclass(frozen=True)
class Fitted:
    """All that `.predict` needs, as plain arrays that no change to the user's data can reach.

    `table` has a row for each row in use and a column for each term, with factors as codes. The
    labels of the options' scheme are codes too.
    """

    table: Floats
    y: Floats
    n_given: int
    library: str | None
    predictors: Predictors
    options: Options

    @classmethod
    def of(cls, data: Data, predictors: Predictors, options: Options, scheme: Scheme) -> "Fitted":
        """`scheme` has what was estimated filled in."""
        (table, y), execution = data.variables, options.execution.local()
        options = options._replace(scheme=scheme.coded_for(data), execution=execution)
        given = data.samples[0].n_given
        return cls(
            predictors.coded(table),
            y.values.astype(np.float64),
            given,
            data.library,
            predictors,
            options,
        )

    def predict(self, X: Any, method: str | None) -> Run:
        """From the same resamples as the coefficients."""
        rows = self.predictors.matrix(as_table(X)).T
        if not len(rows):
            raise ValueError("`X` has no rows.")
        sample = Sample((Variable(self.table, 0), Variable(self.y, 0)), len(self.y))
        data = Data((sample,), None, library=self.library)
        model = Coefficients(data, self.predictors.of_codes(), rows)
        run = resample(Problem(Ready(model, "row"), data), self.options._replace(methods=(method,)))
        counts = np.array([[len(self.y)], [self.n_given - len(self.y)]])
        return replace(run, labels=replace(run.labels, rows=counts))
