"""The result of a regression with a `model`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.containers import index_of
from fastboot._driver.labels import Index, Labels
from fastboot._driver.run import Run
from fastboot._regression.curves.fitted import FittedCurve
from fastboot._regression.fitted import FittedModel
from fastboot._regression.tables import PredictorsLike
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.regression import RegressionResult, with_row_index
from fastboot._results.storage.curves import curve_from_record, curve_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._typing import Floats, RowLabels


class CurveResult(RegressionResult, kind="curve"):
    """A `RegressionResult` over a curve's parameters. Its `joint_test` is of the tangent model."""

    if TYPE_CHECKING:
        _curve: FittedCurve

    def __init__(
        self,
        run: Run,
        confidence_level: float,
        classical_se: Floats,
        tangent: FittedModel,
        curve: FittedCurve,
    ) -> None:
        super().__init__(run, confidence_level, classical_se, None, tangent)
        vars(self).update(_curve=curve)

    def _to_record(self) -> Plain:
        return super()._to_record() | {"curve": curve_to_record(self._curve)}

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        result = super()._from_record(record)
        vars(result).update(_curve=curve_from_record(record.part("curve")))
        return result

    def _picked(self, index: Index, labels: Labels) -> Self:
        entry = super()._picked(index, labels)
        vars(entry).update(_curve=self._curve)
        return entry

    def _bootstrap_contrasts(self, matrix: Floats, names: Sequence[str]) -> Run:
        return self._curve.bootstrap_contrasts(self._fitted, matrix, names, self._requested_method)

    def predict(
        self,
        X: PredictorsLike,
        *,
        observation: bool = False,
        offset: RowLabels | None = None,
        model: Callable[..., ArrayLike] | None = None,
    ) -> BootstrapResult:
        """Compute the curve at each new row, with an interval, from the same fits.

        Parameters
        ----------
        X : array or DataFrame
            Laid out as the data was. A frame's columns are matched by name.
        observation : bool, default False
            Give the interval for one new response, and not for the curve. It assumes that the
            errors have one distribution.
        offset : None
            A curve has none.
        model : callable, optional
            The function that was fitted. A stored result needs it, unless it can find that
            function under its name, in a module that is imported.

        Returns
        -------
        BootstrapResult

        Examples
        --------
        >>> import fastboot as fb
        >>> x, y = [1, 2, 3, 4, 5, 6, 7, 8], [1.1, 3.8, 9.2, 16.1, 24.7, 36.3, 48.8, 64.1]
        >>> fit = fb.regression(x, y, model=lambda x, a, b: a * x**b, start=(1, 1), rng=1)
        >>> fit.predict([10]).statistic.round()
        array([100.])
        """
        if offset is not None:
            raise ValueError("A curve has no offset, so `predict` takes none.")
        of_observations = _checks.flag("observation", observation)
        run = self._curve.bootstrap_predictions(
            self._fitted, self._curve.curve_at(X, model), self._requested_method, of_observations
        )
        return self._result_of(replace(run, labels=with_row_index(run.labels, index_of(X))))
