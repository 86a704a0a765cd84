"""A confidence band for a distribution function."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._results import plots
from fastboot._results.base import Tabular, frozen
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table
from fastboot._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class DistributionBand(Tabular, kind="band"):
    """A confidence band for a distribution function, as `ecdf_band` returns it.

    Attributes
    ----------
    x : ndarray
        The distinct values of the data, in increasing order.
    ecdf, low, high : ndarray
        The empirical distribution function and the band's limits. These are step functions, so each
        value holds from its `x` up to the next. Below the first `x`, the band runs from 0 to
        `half_width`.
    half_width : float
        How far the band extends on each side of `ecdf`, unless it meets 0 or 1.
    bootstrap_distribution : ndarray
        For each resample, the largest distance between its distribution function and `ecdf`.
    confidence_level : float
        The probability with which the band is meant to hold the whole distribution function.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.ecdf_band([1, 2, 2, 5] * 25, rng=1).ecdf
    array([0.25, 0.75, 1.  ])
    """

    x: Floats
    ecdf: Floats
    half_width: np.float64
    bootstrap_distribution: Floats
    confidence_level: float
    _labels: Labels

    @property
    def low(self) -> Floats:
        return frozen(np.maximum(self.ecdf - self.half_width, 0))

    @property
    def high(self) -> Floats:
        return frozen(np.minimum(self.ecdf + self.half_width, 1))

    def _to_record(self) -> Plain:
        return {
            "x": self.x,
            "ecdf": self.ecdf,
            "half_width": self.half_width,
            "bootstrap_distribution": self.bootstrap_distribution,
            "confidence_level": self.confidence_level,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        x = record.array("x", (None,))
        return cls(
            x=frozen(x),
            ecdf=frozen(record.array("ecdf", x.shape)),
            half_width=np.float64(record.array("half_width", ())),
            bootstrap_distribution=frozen(record.array("bootstrap_distribution", (None,))),
            confidence_level=record.get("confidence_level", float),
            _labels=labels_from_record(record.part("labels")),
        )

    def _table(self) -> Table:
        title = (
            f"Distribution function: {100 * self.confidence_level:g}% simultaneous band of "
            f"half-width {self.half_width:.4g}, from {len(self.bootstrap_distribution):,} resamples"
        )
        columns = {"x": self.x, "ecdf": self.ecdf, "low": self.low, "high": self.high}
        return Table(title, replace(self._labels, name=None), columns)

    def _plot(self, ax: "Axes", table: Table) -> None:
        # A step is added at each end, to show the band outside the range of the data.
        margin = 0.04 * np.ptp(self.x[np.isfinite(self.x)]) or 1.0
        x = np.r_[self.x[0] - margin, self.x, self.x[-1] + margin]
        low = np.r_[0, self.low, self.low[-1]]
        high = np.r_[self.half_width, self.high, 1]
        ax.fill_between(x, low, high, step="post", color=plots.MAIN, alpha=0.6, linewidth=0)
        ax.step(x, np.r_[0, self.ecdf, 1], where="post", color=plots.INK, linewidth=1.2)
        plots.label_axes(ax, table.title, "x", "proportion at or below x")
