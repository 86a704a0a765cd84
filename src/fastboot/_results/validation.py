"""The results of estimating prediction error."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._results import plots
from fastboot._results.base import Tabular, frozen
from fastboot._results.interval import ConfidenceInterval, confidence_interval_from_record
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note
from fastboot._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class PredictionErrorResult(Tabular, kind="prediction error"):
    """A model's estimated loss on new data, as `prediction_error` returns it.

    Attributes
    ----------
    error : float
        The estimated loss on new data, or for a score or a scorer the estimated score.
    apparent : float
        The loss on the data that the model was fitted to.
    monte_carlo_error : float
        The standard deviation of `error` from one seed to the next. It is not a standard error, and
        says nothing of how `error` would vary from one data set to another.
    errors : dict
        The estimate of each method that was computed. The four bootstrap methods share their fits,
        so asking for one of them gives all four.
    no_information : float or None
        The loss if the predictions were unrelated to the outcomes. It is None unless `method` is
        one of the bootstrap methods.
    n_undefined : int
        The number of fits that were left out, since their loss was undefined.
    method, loss : str
        The names of the method behind `error`, and of the loss.
    engine : str
        ``"native"`` if the model was refitted in the kernel, and otherwise ``"python"``.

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
    _estimates: dict[str, tuple[float, float]]  # each method's error and Monte Carlo error
    _labels: Labels
    _is_score: bool = False  # the loss is a score such as the AUC, of which more is better

    @property
    def error(self) -> float:
        error, _ = self._estimates[self.method]
        return error

    @property
    def monte_carlo_error(self) -> float:
        _, mc_error = self._estimates[self.method]
        return mc_error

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
        errors, mc_errors = np.transpose(list(self._estimates.values()))
        if self._is_score:
            title = f"Validated {self.loss}: {self.error:.4g} by {self.method}"
        else:
            title = f"Prediction error: {self.error:.4g} by {self.method}, in {self.loss} loss"
        columns = {"error": errors, "apparent": np.array(self.apparent), "mc_error": mc_errors}
        return Table(title, self._labels, columns, [engine_note(self.engine, None)])

    def _plot(self, ax: "Axes", table: Table) -> None:
        errors, margin = table.columns["error"], 2 * table.columns["mc_error"]
        plots.draw_line_and_legend(ax, self.apparent, "apparent")
        plots.draw_forest(ax, table.row_names(), errors, errors - margin, errors + margin)
        plots.label_axes(ax, table.title, "error, with two Monte Carlo errors")


@dataclass(frozen=True, eq=False, repr=False)
class PredictionErrors(Tabular, kind="prediction errors"):
    """What `prediction_error` returns for a list or dict of losses.

    Index it by the name of a loss, as in ``result["auc"]``, for that one's `PredictionErrorResult`.

    Attributes
    ----------
    error, apparent : dict
        For the name of each loss, its estimate on new data and its value on the fitted data.
    results : tuple of PredictionErrorResult
        The full result for each loss, in the order given.

    Examples
    --------
    >>> import fastboot as fb
    >>> mean_only, losses = fb.LeastSquares(columns=[]), ["squared", "absolute"]
    >>> result = fb.prediction_error(mean_only, [0, 0, 0], [1, 2, 6], loss=losses, rng=1)
    >>> round(result["absolute"].apparent, 6)
    2.0
    """

    results: tuple[PredictionErrorResult, ...]
    __iter__ = None  # `__getitem__` does not make it a sequence

    def __getitem__(self, loss: str) -> PredictionErrorResult:
        """Pick the result of one loss.

        Parameters
        ----------
        loss : str
            The name of the loss, as the table shows it.
        """
        result_of_loss = {result.loss: result for result in self.results}
        return result_of_loss[loss]

    @property
    def error(self) -> dict[str, float]:
        return {result.loss: result.error for result in self.results}

    @property
    def apparent(self) -> dict[str, float]:
        return {result.loss: result.apparent for result in self.results}

    def _to_record(self) -> Plain:
        return {"results": [result._to_record() for result in self.results]}

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls(tuple(map(PredictionErrorResult._from_record, record.parts("results"))))

    def _table(self) -> Table:
        first = self.results[0]
        title = f"Prediction errors by {first.method}"
        labels = replace(first._labels, outputs=tuple(result.loss for result in self.results))
        columns = {
            "error": np.array([result.error for result in self.results]),
            "apparent": np.array([result.apparent for result in self.results]),
            "mc_error": np.array([result.monte_carlo_error for result in self.results]),
        }
        return Table(title, labels, columns, [engine_note(first.engine, None)])

    def _plot(self, ax: "Axes", table: Table) -> None:
        errors, margin = table.columns["error"], 2 * table.columns["mc_error"]
        plots.draw_forest_in_panels(ax, table, errors, errors - margin, errors + margin)


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Tabular, kind="comparison"):
    """The prediction errors of several models, as `compare_models` returns them.

    Each array has a value for each model, in the order of `names`.

    Attributes
    ----------
    names : tuple
        The names of the models.
    best : hashable
        The name of the model with the least `error`, or for a score the highest.
    error, apparent, monte_carlo_error : ndarray
        As in `PredictionErrorResult`. `error` is the estimate that `method` gives.
    errors : dict of ndarray
        The estimates of each method that was computed.
    difference : ndarray
        Each model's `error` minus that of the best model. For a score it is 0 or negative.
    confidence_interval : ConfidenceInterval
        The interval for each `difference`.
    aic, aicc, bic : ndarray
        Information criteria for least squares and `Logistic`, and NaN for any other model.
    r_squared : ndarray
        R^2 for least squares, and NaN for any other model. It compares the model with the mean of
        the response, even if the model has no intercept.
    method, loss : str
        The names of the method behind `error`, and of the loss.
    confidence_level : float
        The level of `confidence_interval`.

    Examples
    --------
    >>> import fastboot as fb
    >>> models = {"line": fb.LeastSquares(), "flat": fb.LeastSquares(columns=[])}
    >>> result = fb.compare_models(models, range(30), [x + x % 4 for x in range(30)], rng=1)
    >>> result.r_squared.round(2)
    array([0.98, 0.  ])
    """

    names: tuple[Hashable, ...]
    best: Hashable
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
            confidence_interval=confidence_interval_from_record(record, shape),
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
            f"Models by {self.loss!r}: {self.method} differences from {self.best}, with "
            f"{100 * self.confidence_level:g}% intervals"
        )
        columns = {"apparent": self.apparent, **self._errors, "difference": self.difference}
        columns |= self.confidence_interval._asdict()
        if not np.isnan(self.aic).all():
            columns.update(aic=self.aic, aicc=self.aicc, bic=self.bic, r_squared=self.r_squared)
        return Table(title, self._labels, columns)

    def _plot(self, ax: "Axes", table: Table) -> None:
        low, high = self.confidence_interval
        plots.draw_forest(ax, table.row_names(), self.difference, low, high, null_values=0)
        plots.label_axes(ax, table.title, "difference from the best model")
