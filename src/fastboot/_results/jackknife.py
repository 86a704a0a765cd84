"""The result of a jackknife."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastboot._driver.labels import Index, Labels
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, Labelled, frozen, picked
from fastboot._results.interval import ConfidenceInterval, confidence_interval_from_record
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.schemes import scheme_from_record, scheme_to_record
from fastboot._results.table import Table, engine_note, scheme_note
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class JackknifeResult(Labelled, kind="jackknife"):
    """A standard error, bias and interval, as `jackknife` returns them.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    values : ndarray
        The statistic with each row, cluster or block left out, along the last axis. With several
        samples or strata, the values of each follow those of the one before.
    bias, standard_error : float or ndarray
        The jackknife's estimates of these. With strata the bias is not estimated, and is NaN.
    confidence_interval : ConfidenceInterval
        `statistic` plus and minus a t quantile times `standard_error`.
    confidence_level : float
        The level of `confidence_interval`.
    scheme : scheme or None
        The scheme that was used, with any setting that was estimated filled in.
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> fb.jackknife([1, 2, 6], np.mean).values
    array([4. , 3.5, 1.5])
    """

    statistic: FloatOrArray
    values: Floats
    bias: FloatOrArray
    standard_error: FloatOrArray
    confidence_interval: ConfidenceInterval
    confidence_level: float
    scheme: Scheme | None
    engine: str
    _reason: str | None  # why the statistic is not compiled
    _labels: Labels

    def _to_record(self) -> Plain:
        return {
            "statistic": self.statistic,
            "values": self.values,
            "bias": self.bias,
            "standard_error": self.standard_error,
            "low": self.confidence_interval.low,
            "high": self.confidence_interval.high,
            "confidence_level": self.confidence_level,
            "scheme": scheme_to_record(self.scheme),
            "engine": self.engine,
            "why_not_compiled": self._reason,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        statistic, scheme = record.array("statistic"), record.optional_part("scheme")
        shape = statistic.shape
        return cls(
            statistic=frozen(statistic),
            values=frozen(record.array("values", (*shape, None))),
            bias=frozen(record.array("bias", shape)),
            standard_error=frozen(record.array("standard_error", shape)),
            confidence_interval=confidence_interval_from_record(record, shape),
            confidence_level=record.get("confidence_level", float),
            scheme=None if scheme is None else scheme_from_record(scheme),
            engine=record.get("engine", str),
            _reason=record.optional("why_not_compiled", str),
            _labels=labels_from_record(record.part("labels"), shape),
        )

    def _picked(self, index: Index, labels: Labels) -> Self:
        low, high = self.confidence_interval
        return replace(
            self,
            statistic=picked(self.statistic, index),
            values=picked(self.values, index),
            bias=picked(self.bias, index),
            standard_error=picked(self.standard_error, index),
            confidence_interval=ConfidenceInterval(picked(low, index), picked(high, index)),
            _labels=labels,
        )

    def _table(self) -> Table:
        title = (
            f"Jackknife: {100 * self.confidence_level:g}% t interval "
            f"from {self.values.shape[-1]:,} values"
        )
        columns = {
            "statistic": self.statistic,
            **self.confidence_interval._asdict(),
            "standard_error": self.standard_error,
            "bias": self.bias,
        }
        notes = [*scheme_note(self.scheme), engine_note(self.engine, self._reason)]
        return Table(title, self._labels, columns, notes)

    def _plot(self, ax: "Axes", table: Table) -> None:
        if np.size(self.statistic) > 1:
            low, high = self.confidence_interval
            plots.draw_forest_in_panels(ax, table, self.statistic, low, high)
            return
        ax.axhline(np.ravel(self.statistic)[0], color=plots.INK, linewidth=1.2)
        ax.plot(self.values.ravel(), "o", color=plots.MAIN, markersize=4)
        plots.label_axes(ax, table.title, "unit left out", table.row_names()[0])
