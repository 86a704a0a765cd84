"""A confidence band for a distribution function."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._results.table import Labels, Table, Tabular, frozen
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class DistributionBand(Tabular):
    """What `ecdf_band` returns.

    Attributes
    ----------
    x : ndarray
        The distinct values, in order.
    ecdf, low, high : ndarray
        The empirical distribution function and the band, from each `x` up to the next. Below the
        first, the band runs from 0 to `half_width`.
    half_width : float
    bootstrap_distribution : ndarray
        Each resample's largest gap.
    confidence_level : float

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.ecdf_band([1, 2, 2, 5] * 25, rng=1).ecdf
    array([0.25, 0.75, 1.  ])
    """

    x: Floats
    ecdf: Floats
    half_width: Any
    bootstrap_distribution: Floats
    confidence_level: float
    _labels: Labels

    @property
    def low(self) -> Floats:
        return frozen(np.maximum(self.ecdf - self.half_width, 0))

    @property
    def high(self) -> Floats:
        return frozen(np.minimum(self.ecdf + self.half_width, 1))

    def _table(self) -> Table:
        title = (
            f"Distribution function: {100 * self.confidence_level:g}% simultaneous band of "
            f"half-width {self.half_width:.4g}, from {len(self.bootstrap_distribution):,} resamples"
        )
        columns = {"x": self.x, "ecdf": self.ecdf, "low": self.low, "high": self.high}
        return Table(title, replace(self._labels, name=None), columns)
