"""The result of a hypothesis test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._results.table import Labels, Table, Tabular, engine_note
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTestResult(Tabular):
    """What `permutation_test`, `bootstrap_test` and `monte_carlo_test` return.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    pvalue : float or ndarray
        Never 0. With ``adjust="max-t"``, the family-wise p-value.
    unadjusted_pvalue : float or ndarray
        Each column's own p-value; the same as `pvalue` without ``adjust``.
    null_distribution : ndarray
        The statistic under the null hypothesis, with replicates along the first axis. With
        ``adjust="max-t"``, each replicate's largest standardized value.
    exact : bool
        Whether every arrangement was used.
    monte_carlo_error : float or ndarray
        The standard deviation of `pvalue` from one seed to the next; 0 if it is exact.
    n_undefined : int or ndarray
        Replicates that were NaN. They count against rejection.
    alternative : str
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.permutation_test(([5, 6, 7, 8], [1, 2, 3, 4]), fb.stat.mean_difference)
    >>> result.exact, float(result.pvalue * 35)
    (True, 1.0)
    """

    statistic: Any
    pvalue: Any
    unadjusted_pvalue: Any
    null_distribution: Floats
    exact: bool
    monte_carlo_error: Any
    n_undefined: Any
    alternative: str
    engine: str
    _kind: str
    _adjusted: bool
    _reason: str | None
    _labels: Labels

    def _table(self) -> Table:
        count = len(self.null_distribution)
        source = f"exact over {count:,} arrangements" if self.exact else f"{count:,} resamples"
        columns = {"statistic": self.statistic, "pvalue": self.pvalue}
        if self._adjusted:
            columns["unadjusted_pvalue"] = self.unadjusted_pvalue
        if not self.exact:
            columns["mc_error"] = self.monte_carlo_error
        if np.any(self.n_undefined):
            columns["n_undefined"] = self.n_undefined
        adjusted = ", max-t adjusted" if self._adjusted else ""
        title = f"{self._kind}: {self.alternative}{adjusted}, {source}"
        return Table(title, self._labels, columns, [engine_note(self.engine, self._reason)])
