"""The result of a regression."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastboot._driver.labels import Index, Labels
from fastboot._driver.regression import Fitted
from fastboot._inference import pvalues
from fastboot._results.base import frozen, picked
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.table import Table
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False, init=False)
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
    if TYPE_CHECKING:
        _imposed_pvalue: Floats | None
        _fitted: Fitted

    def __init__(
        self, classical: Floats, imposed_pvalue: Floats | None, fitted: Fitted, **bootstrap: Any
    ) -> None:
        super().__init__(**bootstrap)
        vars(self).update(
            classical_standard_error=frozen(classical),
            _imposed_pvalue=imposed_pvalue,
            _fitted=fitted,
        )

    def _arguments(self) -> dict[str, Any]:
        own = {"classical": self.classical_standard_error, "imposed_pvalue": self._imposed_pvalue}
        return super()._arguments() | own | {"fitted": self._fitted}

    def _picked(self, index: Index, labels: Labels) -> Self:
        entry, imposed = super()._picked(index, labels), self._imposed_pvalue
        vars(entry).update(
            classical_standard_error=picked(self.classical_standard_error, index),
            _imposed_pvalue=None if imposed is None else picked(imposed, index),
        )
        return entry

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._labels.names(np.shape(self.statistic)))

    @property
    def classical_t(self) -> Floats:
        with np.errstate(all="ignore"):
            return frozen(self.statistic / self.classical_standard_error)

    @property
    def pvalue(self) -> Floats:
        values, replicates = self._imposed_pvalue, self._run.replicates
        if values is None:
            intervals = self._run.intervals(None)
            if intervals.promised:
                return self.test(0, alternative="two-sided").pvalue
            values = pvalues.by_inversion(intervals, 0.0, "two-sided")[0].value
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
        run = self._fitted.predict(X, None if self._run.is_default else self.method)
        run = replace(run, rules=replace(run.rules, scheme=self._run.rules.scheme))
        return BootstrapResult(run, run.method, self.confidence_level, "two-sided")

    def _table(self) -> Table:
        table = super()._table()
        columns = {name: value for name, value in table.columns.items() if name != "bias"}
        columns |= {
            "pvalue": self.pvalue,
            "classical_se": self.classical_standard_error,
            "classical_t": self.classical_t,
        }
        return replace(table, title=table.title.replace("Bootstrap", "Regression"), columns=columns)
