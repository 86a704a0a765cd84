"""The result of a coverage study."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._inference.distribution import Distribution
from fastboot._results import plots
from fastboot._results.base import Tabular, frozen
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note
from fastboot._typing import Array, Floats

_COLUMNS = ["coverage", "mc_error", "too_high", "too_high_error", "too_low", "too_low_error"]
_COLUMNS += ["width", "width_error", "n_undefined"]


def _by_method(column: str) -> property:
    def get(self: "CoverageResult") -> dict[str, Any]:
        return dict(zip(self.methods, frozen(self._columns[column]), strict=True))

    return property(get)


@dataclass(frozen=True, eq=False, repr=False)
class CoverageResult(Tabular, kind="coverage"):
    """What `coverage` returns. The dicts have an entry for each method.

    Attributes
    ----------
    coverage, monte_carlo_error : dict
        The share of intervals that hold the truth, and its standard error.
    too_high, too_low, too_high_error, too_low_error : dict
        The shares that lie wholly above the truth and wholly below it, and their standard errors.
    width, width_error : dict
        The mean width, and its standard error.
    n_undefined : dict
        Intervals that were NaN. They do not cover.
    methods, confidence_level, n_datasets, engine

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> from scipy import stats
    >>> study = fb.coverage(stats.expon(), np.mean, 1, n=10, methods="basic", rng=1)
    >>> bool(study.too_low["basic"] > 10 * study.too_high["basic"])
    True
    """

    methods: tuple[str, ...]
    confidence_level: float
    n_datasets: int
    engine: str
    _columns: dict[str, Array]
    _labels: Labels

    coverage = _by_method("coverage")
    monte_carlo_error = _by_method("mc_error")
    too_high = _by_method("too_high")
    too_low = _by_method("too_low")
    too_high_error = _by_method("too_high_error")
    too_low_error = _by_method("too_low_error")
    width = _by_method("width")
    width_error = _by_method("width_error")
    n_undefined = _by_method("n_undefined")

    @classmethod
    def of(
        cls,
        limits: Floats,
        truth: Floats,
        methods: tuple[str, ...],
        level: float,
        engine: str,
        labels: Labels,
    ) -> "CoverageResult":
        (low, high), truth, count = limits, truth[..., None], limits.shape[-1]
        columns: dict[str, Array] = {}
        for name, error, happened in (
            ("coverage", "mc_error", (low <= truth) & (truth <= high)),
            ("too_high", "too_high_error", low > truth),
            ("too_low", "too_low_error", high < truth),
        ):
            share = happened.mean(axis=-1)
            columns |= {name: share, error: np.sqrt(share * (1 - share) / count)}
        with np.errstate(all="ignore"):
            widths = Distribution(high - low)
            columns["width"] = widths.mean[..., 0]
            columns["width_error"] = (widths.sd / np.sqrt(widths.count))[..., 0]
        columns["n_undefined"] = np.isnan(limits).any(axis=0).sum(axis=-1)
        labels = replace(
            labels, rows=None, by=("method",), groups=tuple((each,) for each in methods)
        )
        return cls(methods, level, count, engine, columns, labels)

    def _to_record(self) -> Plain:
        return {
            "methods": self.methods,
            "confidence_level": self.confidence_level,
            "n_datasets": self.n_datasets,
            "engine": self.engine,
            "columns": self._columns,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        methods, columns = record.get("methods", tuple), record.part("columns")
        shape = (len(methods), *columns.array("coverage").shape[1:])
        return cls(
            methods=methods,
            confidence_level=record.get("confidence_level", float),
            n_datasets=record.get("n_datasets", int),
            engine=record.get("engine", str),
            _columns={name: columns.array(name, shape) for name in _COLUMNS},
            _labels=labels_from_record(record.part("labels"), shape),
        )

    def _table(self) -> Table:
        title = (
            f"Coverage of {100 * self.confidence_level:g}% intervals, {self.n_datasets:,} data sets"
        )
        hidden = ["too_high_error", "too_low_error"] + ["n_undefined"] * (
            not self._columns["n_undefined"].any()
        )
        columns = {name: values for name, values in self._columns.items() if name not in hidden}
        return Table(title, self._labels, columns, [engine_note(self.engine, None)])

    def _plot(self, ax: Any, table: Table) -> None:
        share, reach = self._columns["coverage"], 2 * self._columns["mc_error"]
        ax.axvline(self.confidence_level, color=plots.ACCENT, linewidth=1.2)
        plots.forest(ax, table.row_names(), share, share - reach, share + reach)
        plots.titled(ax, table.title, "coverage, with two standard errors")
