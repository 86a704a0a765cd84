"""The results of estimating prediction error."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._results import plots
from fastboot._results.base import Tabular, frozen
from fastboot._results.bootstrap import ConfidenceInterval, interval_of_record
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False)
class PredictionErrorResult(Tabular, kind="prediction error"):
    """What `prediction_error` returns.

    Attributes
    ----------
    error : float
        The estimated loss on new data.
    apparent : float
        The loss on the data that the model was fitted to.
    monte_carlo_error : float
        The standard deviation of `error` from one seed to the next; not its sampling error.
    errors : dict
        By method. The four bootstrap methods share their fits, so asking for one gives all.
    no_information : float or None
        With those methods, the loss if the predictions were unrelated to the outcomes.
    n_undefined : int
        Fits that were left out.
    method, loss, engine : str

    Examples
    --------
    >>> import fastboot as fb
    >>> mean_only = fb.LeastSquares(columns=[])
    >>> result = fb.prediction_error(mean_only, [0, 0, 0], [1, 2, 6], method="leave-one-out")
    >>> round(result.error, 6)
    10.5
    """

    method: str
    loss: str
    apparent: float
    no_information: float | None
    n_undefined: int
    engine: str
    _estimates: dict[str, tuple[float, float]]
    _labels: Labels
    _is_score: bool = False

    @property
    def error(self) -> float:
        return self._estimates[self.method][0]

    @property
    def monte_carlo_error(self) -> float:
        return self._estimates[self.method][1]

    @property
    def errors(self) -> dict[str, float]:
        return {method: error for method, (error, _) in self._estimates.items()}

    def _to_record(self) -> Plain:
        return {
            "method": self.method,
            "loss": self.loss,
            "apparent": self.apparent,
            "no_information": self.no_information,
            "n_undefined": self.n_undefined,
            "engine": self.engine,
            "estimates": {method: np.array(pair) for method, pair in self._estimates.items()},
            "is_score": self._is_score,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        estimates = record.arrays("estimates", (2,))
        return cls(
            method=record.choice("method", estimates),
            loss=record.get("loss", str),
            apparent=record.get("apparent", float),
            no_information=record.optional("no_information", float),
            n_undefined=record.get("n_undefined", int),
            engine=record.get("engine", str),
            _estimates={method: tuple(pair.tolist()) for method, pair in estimates.items()},
            _is_score=record.get("is_score", bool),
            _labels=labels_from_record(record.part("labels"), (len(estimates),)),
        )

    def _table(self) -> Table:
        errors, noise = np.transpose(list(self._estimates.values()))
        title = f"Prediction error: {self.error:.4g} by {self.method}, in {self.loss} loss"
        if self._is_score:
            title = f"Validated {self.loss}: {self.error:.4g} by {self.method}"
        columns = {"error": errors, "apparent": np.array(self.apparent), "mc_error": noise}
        return Table(title, self._labels, columns, [engine_note(self.engine, None)])

    def _plot(self, ax: Any, table: Table) -> None:
        errors, reach = table.columns["error"], 2 * table.columns["mc_error"]
        plots.line(ax, self.apparent, "apparent")
        plots.forest(ax, table.row_names(), errors, errors - reach, errors + reach)
        plots.titled(ax, table.title, "error, with two Monte Carlo errors")


@dataclass(frozen=True, eq=False, repr=False)
class PredictionErrors(Tabular, kind="prediction errors"):
    """What `prediction_error` returns for several losses. ``result["auc"]`` is one's own result.

    Attributes
    ----------
    error, apparent : dict
        By loss.

    Examples
    --------
    >>> import fastboot as fb
    >>> mean_only, losses = fb.LeastSquares(columns=[]), ["squared", "absolute"]
    >>> result = fb.prediction_error(mean_only, [0, 0, 0], [1, 2, 6], loss=losses, rng=1)
    >>> round(result["absolute"].apparent, 6)
    2.0
    """

    results: tuple[PredictionErrorResult, ...]
    __iter__ = None

    def __getitem__(self, loss: str) -> PredictionErrorResult:
        return {each.loss: each for each in self.results}[loss]

    @property
    def error(self) -> dict[str, float]:
        return {each.loss: each.error for each in self.results}

    @property
    def apparent(self) -> dict[str, float]:
        return {each.loss: each.apparent for each in self.results}

    def _to_record(self) -> Plain:
        return {"results": [result._to_record() for result in self.results]}

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls(tuple(map(PredictionErrorResult._from_record, record.parts("results"))))

    def _table(self) -> Table:
        first = self.results[0]
        found = np.transpose([(e.error, e.apparent, e.monte_carlo_error) for e in self.results])
        labels = replace(first._labels, outputs=tuple(each.loss for each in self.results))
        columns = dict(zip(("error", "apparent", "mc_error"), found, strict=True))
        return Table(
            f"Prediction errors by {first.method}",
            labels,
            columns,
            [engine_note(first.engine, None)],
        )

    def _plot(self, ax: Any, table: Table) -> None:
        errors, reach = table.columns["error"], 2 * table.columns["mc_error"]
        plots.forests(ax, table, errors, errors - reach, errors + reach)


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Tabular, kind="comparison"):
    """What `compare_models` returns. Each array has a value for each model.

    Attributes
    ----------
    names : tuple
    best
        The name of the model with the least `error`.
    error, apparent, monte_carlo_error : ndarray
        As in `PredictionErrorResult`, for `method`.
    errors : dict of ndarray
        By method.
    difference : ndarray
        `error` less the best model's.
    confidence_interval : ConfidenceInterval
        For `difference`.
    aic, aicc, bic, r_squared : ndarray
        For least squares, and else NaN. R^2 is centred, with or without an intercept.
    method, loss, confidence_level

    Examples
    --------
    >>> import fastboot as fb
    >>> models = {"line": fb.LeastSquares(), "flat": fb.LeastSquares(columns=[])}
    >>> result = fb.compare_models(models, range(30), [x + x % 4 for x in range(30)], rng=1)
    >>> result.r_squared.round(2)
    array([0.98, 0.  ])
    """

    names: tuple[Any, ...]
    best: Any
    method: str
    loss: str
    apparent: Floats
    monte_carlo_error: Floats
    difference: Floats
    confidence_interval: ConfidenceInterval
    confidence_level: float
    aic: Floats
    aicc: Floats
    bic: Floats
    r_squared: Floats
    _errors: dict[str, Floats]
    _labels: Labels

    @property
    def errors(self) -> dict[str, Floats]:
        return {method: frozen(values) for method, values in self._errors.items()}

    @property
    def error(self) -> Floats:
        return self.errors[self.method]

    def _to_record(self) -> Plain:
        return {
            "names": self.names,
            "best": self.best,
            "method": self.method,
            "loss": self.loss,
            "apparent": self.apparent,
            "errors": self._errors,
            "monte_carlo_error": self.monte_carlo_error,
            "difference": self.difference,
            "low": self.confidence_interval.low,
            "high": self.confidence_interval.high,
            "confidence_level": self.confidence_level,
            "aic": self.aic,
            "aicc": self.aicc,
            "bic": self.bic,
            "r_squared": self.r_squared,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        names = record.get("names", tuple)
        shape = (len(names),)
        errors = record.arrays("errors", shape)
        return cls(
            names=names,
            best=record["best"],
            method=record.choice("method", errors),
            loss=record.get("loss", str),
            apparent=frozen(record.array("apparent", shape)),
            monte_carlo_error=frozen(record.array("monte_carlo_error", shape)),
            difference=frozen(record.array("difference", shape)),
            confidence_interval=interval_of_record(record, shape),
            confidence_level=record.get("confidence_level", float),
            aic=frozen(record.array("aic", shape)),
            aicc=frozen(record.array("aicc", shape)),
            bic=frozen(record.array("bic", shape)),
            r_squared=frozen(record.array("r_squared", shape)),
            _errors=errors,
            _labels=labels_from_record(record.part("labels"), shape),
        )

    def _table(self) -> Table:
        title = (
            f"Models in {self.loss} loss: {self.method} differences from {self.best}, with "
            f"{100 * self.confidence_level:g}% intervals"
        )
        columns = {"apparent": self.apparent, **self._errors, "difference": self.difference}
        columns |= self.confidence_interval._asdict()
        if not np.isnan(self.aic).all():
            columns |= {name: getattr(self, name) for name in ("aic", "aicc", "bic", "r_squared")}
        return Table(title, self._labels, columns)

    def _plot(self, ax: Any, table: Table) -> None:
        ax.axvline(0, color=plots.ACCENT, linewidth=1.2)
        plots.forest(ax, table.row_names(), self.difference, *self.confidence_interval)
        plots.titled(ax, table.title, "error less the best model's")
