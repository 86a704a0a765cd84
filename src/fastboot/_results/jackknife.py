"""The result of a jackknife."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboot._driver.labels import Index, Labels
from fastboot._results import plots
from fastboot._results.base import Labelled, frozen, picked
from fastboot._results.bootstrap import ConfidenceInterval, interval_of_record
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.schemes import scheme_from_record, scheme_to_record
from fastboot._results.table import Table, engine_note, scheme_note
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class JackknifeResult(Labelled, kind="jackknife"):
    """What `jackknife` returns.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    values : ndarray
        The statistic with each row, cluster or block left out, along the last axis; sample after
        sample, and stratum after stratum.
    bias, standard_error : float or ndarray
        Within strata there is no estimate of the bias, which is NaN.
    confidence_interval : ConfidenceInterval
        `statistic` plus and minus a t quantile times `standard_error`.
    confidence_level : float
    scheme : scheme or None
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> fb.jackknife([1, 2, 6], np.mean).values
    array([4. , 3.5, 1.5])
    """

    statistic: Any
    values: Floats
    bias: Any
    standard_error: Any
    confidence_interval: ConfidenceInterval
    confidence_level: float
    scheme: Any
    engine: str
    _reason: str | None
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
            confidence_interval=interval_of_record(record, shape),
            confidence_level=record.get("confidence_level", float),
            scheme=None if scheme is None else scheme_from_record(scheme),
            engine=record.get("engine", str),
            _reason=record.optional("why_not_compiled", str),
            _labels=labels_from_record(record.part("labels"), shape),
        )

    def _picked(self, index: Index, labels: Labels) -> Self:
        names = ("statistic", "values", "bias", "standard_error")
        limits = ConfidenceInterval(*(picked(each, index) for each in self.confidence_interval))
        own = {name: picked(getattr(self, name), index) for name in names}
        return replace(self, **own, confidence_interval=limits, _labels=labels)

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

    def _plot(self, ax: Any, table: Table) -> None:
        if np.size(self.statistic) > 1:
            plots.forests(ax, table, self.statistic, *self.confidence_interval)
            return
        ax.axhline(np.ravel(self.statistic)[0], color=plots.INK, linewidth=1.2)
        ax.plot(self.values.ravel(), "o", color=plots.MAIN, markersize=4)
        plots.titled(ax, table.title, "unit left out", table.row_names()[0])
