"""The result of a regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._inference import pvalues
from fastboot._results.base import frozen
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.table import Table
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResult(BootstrapResult):
    """What `regression` returns: a `BootstrapResult` over the coefficients, intercept first.

    Attributes
    ----------
    names : tuple of str
    pvalue : ndarray
        Two-sided, for each coefficient being 0.
    classical_standard_error, classical_t : ndarray
        The textbook values, which assume independent errors of one variance.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
    >>> result.names, result.statistic.round(2)
    (('intercept', 'x0'), array([0.9 , 2.01]))
    """

    classical_standard_error: Floats
    _imposed_pvalue: Floats | None
    _predict: Callable[[Any], BootstrapResult]

    @property
    def names(self) -> tuple[str, ...]:
        return self._run.labels.outputs or ()

    @property
    def classical_t(self) -> Floats:
        with np.errstate(all="ignore"):
            return frozen(self.statistic / self.classical_standard_error)

    @property
    def pvalue(self) -> Floats:
        values, replicates = self._imposed_pvalue, self._run.replicates
        if values is None:
            recentre = self.method in self._run.rules.recentred
            values = pvalues.by_inversion(replicates, self.method, 0.0, "two-sided", recentre)[
                0
            ].value
        return frozen(np.where(np.isnan(replicates.values).all(axis=-1), np.nan, values))

    def predict(self, X: Any) -> BootstrapResult:
        """Compute the fitted value of each new row, with an interval, from the same resamples.

        The interval is for the mean response there, not for one new observation.

        Parameters
        ----------
        X : array or DataFrame
            A frame's columns are matched by name.

        Returns
        -------
        BootstrapResult
            Its ``statistic`` holds the fitted values.

        Examples
        --------
        >>> import fastboot as fb
        >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
        >>> result.predict([0, 100]).statistic.round(1)
        array([  0.9, 201.4])
        """
        return self._predict(X)

    def _table(self) -> Table:
        table = super()._table()
        columns = {name: value for name, value in table.columns.items() if name != "bias"}
        columns |= {
            "pvalue": self.pvalue,
            "classical_se": self.classical_standard_error,
            "classical_t": self.classical_t,
        }
        return replace(table, title=table.title.replace("Bootstrap", "Regression"), columns=columns)
