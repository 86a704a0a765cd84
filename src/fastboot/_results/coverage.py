"""The result of a coverage study."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._inference.distribution import Distribution
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, IntOrArray, Tabular, frozen
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note
from fastboot._typing import Array, Floats, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Stored results hold these names.
_COLUMNS = (
    "coverage",
    "mc_error",
    "too_high",
    "too_high_error",
    "too_low",
    "too_low_error",
    "width",
    "width_error",
    "n_undefined",
)


@dataclass(frozen=True, eq=False, repr=False)
class CoverageResult(Tabular, kind="coverage"):
    """How often each method's intervals held the truth, as `coverage` returns it.

    Each dict maps the name of a method to a number, or to an array of the statistic's shape.

    Attributes
    ----------
    coverage, monte_carlo_error : dict
        The proportion of intervals that hold the truth, and its standard error.
    too_high, too_high_error : dict
        The proportion of intervals that lie wholly above the truth, and its standard error.
    too_low, too_low_error : dict
        The proportion of intervals that lie wholly below the truth, and its standard error.
    width, width_error : dict
        The mean width of the intervals, and its standard error.
    n_undefined : dict
        The number of intervals with a limit that is NaN. They count as not holding the truth.
    methods : tuple of str
        The methods that were studied.
    confidence_level : float
        The nominal level of the intervals.
    n_datasets : int
        The number of data sets that were simulated.
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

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
    _columns: dict[str, Array]  # one of shape (methods, *statistic's shape) for each of `_COLUMNS`
    _labels: Labels

    @property
    def coverage(self) -> dict[str, FloatOrArray]:
        return self._by_method("coverage")

    @property
    def monte_carlo_error(self) -> dict[str, FloatOrArray]:
        return self._by_method("mc_error")

    @property
    def too_high(self) -> dict[str, FloatOrArray]:
        return self._by_method("too_high")

    @property
    def too_high_error(self) -> dict[str, FloatOrArray]:
        return self._by_method("too_high_error")

    @property
    def too_low(self) -> dict[str, FloatOrArray]:
        return self._by_method("too_low")

    @property
    def too_low_error(self) -> dict[str, FloatOrArray]:
        return self._by_method("too_low_error")

    @property
    def width(self) -> dict[str, FloatOrArray]:
        return self._by_method("width")

    @property
    def width_error(self) -> dict[str, FloatOrArray]:
        return self._by_method("width_error")

    @property
    def n_undefined(self) -> dict[str, IntOrArray]:
        return self._by_method("n_undefined")

    def _by_method(self, column: str) -> dict[str, Array | Any]:
        return dict(zip(self.methods, frozen(self._columns[column]), strict=True))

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
        """Summarise simulated `limits`, of shape (2, methods, *statistic's shape, data sets)."""
        low, high = limits
        truth, n_datasets = truth[..., None], limits.shape[-1]
        columns: dict[str, Array] = {}
        columns["coverage"], columns["mc_error"] = _proportion((low <= truth) & (truth <= high))
        columns["too_high"], columns["too_high_error"] = _proportion(low > truth)
        columns["too_low"], columns["too_low_error"] = _proportion(high < truth)
        with np.errstate(all="ignore"):
            widths = Distribution(high - low)
            columns["width"] = widths.mean[..., 0]
            columns["width_error"] = (widths.sd / np.sqrt(widths.count))[..., 0]
        columns["n_undefined"] = np.isnan(limits).any(axis=0).sum(axis=-1)
        # The table shows the methods as it would the groups of `by`.
        groups = tuple((method,) for method in methods)
        return cls(
            methods=methods,
            confidence_level=level,
            n_datasets=n_datasets,
            engine=engine,
            _columns=columns,
            _labels=replace(labels, rows=None, by=("method",), groups=groups),
        )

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
        hidden = ["too_high_error", "too_low_error"]
        if not self._columns["n_undefined"].any():
            hidden.append("n_undefined")
        columns = {name: values for name, values in self._columns.items() if name not in hidden}
        return Table(title, self._labels, columns, [engine_note(self.engine, None)])

    def _plot(self, ax: "Axes", table: Table) -> None:
        coverage, margin = self._columns["coverage"], 2 * self._columns["mc_error"]
        ax.axvline(self.confidence_level, color=plots.ACCENT, linewidth=1.2)
        plots.draw_forest(ax, table.row_names(), coverage, coverage - margin, coverage + margin)
        plots.label_axes(ax, table.title, "coverage, with two standard errors")


def _proportion(happened: Mask) -> tuple[Floats, Floats]:
    """The proportion of True along the last axis, and its binomial standard error."""
    proportion = happened.mean(axis=-1)
    return proportion, np.sqrt(proportion * (1 - proportion) / happened.shape[-1])
