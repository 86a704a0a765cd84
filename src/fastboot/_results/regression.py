"""The result of a regression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._data.containers import PandasIndex, index_of
from fastboot._driver.hypothesis import HypothesisReport
from fastboot._driver.labels import Index, Labels
from fastboot._driver.run import Run
from fastboot._inference import pvalues
from fastboot._regression.fitted import FittedModel
from fastboot._regression.tables import PredictorsLike
from fastboot._regression.terms import (
    Contrast,
    ToTest,
    contrast_matrix,
    levels_held,
    matrix_to_test,
)
from fastboot._results.base import frozen, picked
from fastboot._results.bootstrap import BootstrapResult, ContrastResult
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.storage.fits import fit_from_record, fit_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table
from fastboot._typing import Floats, Indices, RowLabels


@dataclass(frozen=True, eq=False, repr=False, init=False)
class RegressionResult(BootstrapResult, kind="regression"):
    """What `regression` returns: a `BootstrapResult` over the coefficients, intercept first.

    Attributes
    ----------
    names : tuple of str
        The names of the coefficients.
    pvalue : ndarray
        The two-sided p-value for the null hypothesis that each coefficient is 0.
    classical_standard_error, classical_t : ndarray
        The textbook values, which assume independent errors of one variance.
    n_infinite : ndarray
        How many resamples separate, so that this coefficient is infinite.
    n_groups_dropped : int
        How many absorbed groups were left out, because they carry no information.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
    >>> result.names, result.statistic.round(2)
    (('intercept', 'x0'), array([0.9 , 2.01]))
    """

    _null_value = 0.0
    classical_standard_error: Floats
    if TYPE_CHECKING:
        _imposed_pvalue: Floats | None  # from the scheme's own test, if it imposes the null
        _fitted: FittedModel

    def __init__(
        self,
        run: Run,
        confidence_level: float,
        classical_se: Floats,
        imposed_pvalue: Floats | None,
        fitted: FittedModel,
    ) -> None:
        super().__init__(run, run.method, confidence_level, "two-sided")
        vars(self).update(
            classical_standard_error=frozen(classical_se),
            _imposed_pvalue=imposed_pvalue,
            _fitted=fitted.with_replicates(run),
        )

    def _to_record(self) -> Plain:
        return super()._to_record() | {
            "classical_standard_error": self.classical_standard_error,
            "imposed_pvalue": self._imposed_pvalue,
            "fit": fit_to_record(self._fitted),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        result = super()._from_record(record)
        shape = np.shape(result.statistic)
        vars(result).update(
            classical_standard_error=frozen(record.array("classical_standard_error", shape)),
            _imposed_pvalue=record.optional_array("imposed_pvalue", shape),
            _fitted=fit_from_record(record.part("fit")).with_replicates(result._run),
        )
        return result

    def _picked(self, index: Index, labels: Labels) -> Self:
        entry, imposed = super()._picked(index, labels), self._imposed_pvalue
        vars(entry).update(
            classical_standard_error=picked(self.classical_standard_error, index),
            _imposed_pvalue=None if imposed is None else picked(imposed, index),
            _fitted=self._fitted,
        )
        return entry

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._labels.names(np.shape(self.statistic)))

    @property
    def classical_t(self) -> Floats:
        with np.errstate(all="ignore"):
            return frozen(self.statistic / self.classical_standard_error)

    @property
    def pvalue(self) -> Floats:
        values, replicates = self._imposed_pvalue, self._run.replicates
        if values is not None and replicates.facts.missing_events is not None:
            values = np.fmax(values, self.test(0, alternative="two-sided").pvalue)
        if values is None:
            intervals = self._run.intervals(None)
            if intervals.has_rules:
                return self.test(0, alternative="two-sided").pvalue
            values = pvalues.by_inversion(intervals, 0.0, "two-sided")[0].value
        return frozen(np.where(np.isnan(replicates.values).all(axis=-1), np.nan, values))

    @property
    def n_infinite(self) -> Indices:
        return frozen(np.isinf(self.bootstrap_distribution).sum(axis=-1))

    @property
    def n_groups_dropped(self) -> int:
        return self._fitted.n_groups_dropped

    @property
    def _requested_method(self) -> str | None:
        """The method that the user named, or None for the default."""
        return None if self._run.is_default else self.method

    def _result_of(
        self, run: Run, kind: type[BootstrapResult] = BootstrapResult
    ) -> BootstrapResult:
        """The result of a later question, which shows this fit's scheme and numbers of rows."""
        conventions = replace(run.conventions, scheme=self._run.conventions.scheme)
        labels = replace(run.labels, rows=self._labels.rows)
        run = replace(run, conventions=conventions, labels=labels)
        return kind(run, run.method, self.confidence_level, "two-sided")

    def contrast(self, weights: Contrast | Iterable[Contrast]) -> BootstrapResult:
        """Estimate a weighted sum of the coefficients, from the same resamples.

        Parameters
        ----------
        weights : dict, or list of dicts
            A weight for some of the `names`.

        Returns
        -------
        BootstrapResult
            Its ``test`` gives a p-value.

        Examples
        --------
        >>> import fastboot as fb
        >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
        >>> float(result.contrast({"x0": 10, "intercept": -1}).statistic.round(1))
        19.2
        """
        contrasts = [weights] if isinstance(weights, Mapping) else list(weights)
        if not all(isinstance(contrast, Mapping) for contrast in contrasts):
            raise TypeError("A contrast is a dict of names and weights, as `{'a': 1, 'b': -1}` is.")
        fitted, matrix = self._fitted, contrast_matrix(contrasts, self._fitted.model.names)
        names = [_contrast_name(row, fitted.model.names) for row in matrix]
        result = self._result_of(self._bootstrap_contrasts(matrix, names), ContrastResult)
        return result[names[0]] if isinstance(weights, Mapping) else result

    def _bootstrap_contrasts(self, matrix: Floats, names: Sequence[str]) -> Run:
        return self._fitted.bootstrap_contrasts(matrix, names, self._requested_method)

    def joint_test(self, names: ToTest, value: ArrayLike = 0) -> HypothesisTestResult:
        """Test that several coefficients all equal a value, by a robust Wald statistic.

        Its null distribution comes from a wild bootstrap, of the scheme's rows or clusters, in
        which the null holds. Other designs, such as surveys and series, use their own resamples.
        Under `Permutation` the statistic is the classical F, and the residuals are permuted.

        A main effect that is part of an interaction is tested at one level of the other factor.
        The result says which.

        Parameters
        ----------
        names : list
            Names of coefficients, or contrasts as in `contrast`. The name of a factor, or of a
            term of a formula such as ``"C(g)"``, stands for all of its levels.
        value : float or array, default 0
            Their values under the null hypothesis.

        Returns
        -------
        HypothesisTestResult

        Examples
        --------
        >>> import fastboot as fb
        >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
        >>> bool(result.joint_test(["intercept", "x0"], [1, 2]).pvalue > 0.5)
        True
        """
        all_names, scheme = self._fitted.model.names, self._run.conventions.scheme
        matrix = matrix_to_test(names, all_names)
        null_values = _checks.finite_numbers("value", value, (len(matrix),))
        outcome = self._fitted.joint_test(matrix, null_values)
        name = "F" if scheme.permutes_residuals else "Wald"
        about = levels_held(matrix, all_names, self._fitted.formula)
        labels = under_null(Labels(name, library=self._labels.library, about=about), value, scheme)
        title = f"Joint test of {len(matrix)} coefficient(s)"
        return HypothesisTestResult.of(
            title, "greater", HypothesisReport(outcome, labels, self.engine, self._run.reason)
        )

    def predict(
        self, X: PredictorsLike, *, observation: bool = False, offset: RowLabels | None = None
    ) -> BootstrapResult:
        """Compute the fitted value of each new row, with an interval, from the same resamples.

        Parameters
        ----------
        X : array or DataFrame
            A frame's columns are matched by name.
        observation : bool, default False
            Give the interval for one new response, and not for the mean. It assumes that the errors
            have one distribution.
        offset : array or column name, optional
            The new rows' offsets, if the model has one. By default the column that the fit named.

        Returns
        -------
        BootstrapResult
            Its ``statistic`` holds the fitted values: probabilities or means, under a `family`.
            A Cox model gives hazard ratios, against a row that has the mean of each predictor.
            The entries keep the labels of a pandas index, and so does ``.to_frame()``.

        Examples
        --------
        >>> import fastboot as fb
        >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
        >>> result.predict([0, 100]).statistic.round(1)
        array([  0.9, 201.4])
        """
        fitted = self._fitted
        new_rows, offsets = fitted.new_rows(X, offset)
        if _checks.flag("observation", observation):
            run = fitted.bootstrap_observations(new_rows, offsets, self._requested_method)
        else:
            run = fitted.bootstrap_means(new_rows, offsets, self._requested_method)
        return self._result_of(replace(run, labels=with_row_index(run.labels, index_of(X))))

    def _table(self) -> Table:
        table = super()._table()
        columns = {name: value for name, value in table.columns.items() if name != "bias"}
        columns |= {
            "pvalue": self.pvalue,
            "classical_se": self.classical_standard_error,
            "classical_t": self.classical_t,
        }
        if np.any(self.n_infinite):
            columns["n_infinite"] = self.n_infinite
        return replace(table, title=table.title.replace("Bootstrap", "Regression"), columns=columns)


def with_row_index(labels: Labels, index: PandasIndex) -> Labels:
    """Name predictions by their rows' pandas index, unless that only numbers them."""
    if index is None or (index.dtype.kind == "i" and index.tolist() == list(range(len(index)))):
        return labels
    return replace(labels, outputs=tuple(index), index_names=tuple(index.names), library="pandas")


def _contrast_name(weights: Floats, names: Sequence[str]) -> str:
    """Write out a contrast, with its positive weights first, as in "a - 2 b"."""
    added, subtracted = [], []
    for weight, name in zip(weights, names, strict=True):
        term = name if abs(weight) == 1 else f"{abs(weight):g} {name}"
        if weight > 0:
            added.append(f"+ {term}")
        elif weight < 0:
            subtracted.append(f"- {term}")
    return " ".join(added + subtracted).removeprefix("+ ")
