"""The result of a regression of many responses on one design."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._driver.cluster_mass import Adjacency
from fastboot._driver.hypothesis import HypothesisReport, outcome_of_null
from fastboot._driver.joint import Adjustment
from fastboot._driver.labels import Index, Labels
from fastboot._driver.nulls import BoundNull
from fastboot._regression.formulas.formula import Formula
from fastboot._regression.responses import ManyResponses
from fastboot._regression.terms import ToTest, levels_held, matrix_to_test
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, Labelled, frozen
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.storage.formulas import formula_from_record, formula_to_record
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import DamagedRecord, Plain, Record
from fastboot._results.storage.responses import responses_from_record, responses_to_record
from fastboot._results.table import Table, scheme_note
from fastboot._typing import Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class MultipleResponseResult(Labelled, kind="responses"):
    """What `regression` returns for a matrix of responses, under `Permutation`.

    Its arrays have a row for each coefficient and a column for each response. It keeps no
    replicates and has no intervals: each test draws the same permutations again.

    Attributes
    ----------
    statistic : ndarray
        The coefficients.
    names : tuple of str
        Those of the model's coefficients.
    pvalue : ndarray
        The two-sided permutation p-value of each, with no adjustment for testing many.
    classical_standard_error, classical_t : ndarray
        The textbook values.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> noise = np.random.default_rng(0).normal(size=(40, 4))
    >>> x, y = noise[:, 0], noise[:, 1:] + np.outer(noise[:, 0], [2, 0, 0])
    >>> fit = fb.regression(x, y, scheme=fb.Permutation(), rng=1)
    >>> (fit["x0"].test(adjust="max-t").pvalue < 0.05).tolist()
    [True, False, False]
    """

    _fits: ManyResponses
    _entries: Indices  # the flat position of each entry among those of all the fits
    _labels: Labels
    _formula: Formula | None

    @property
    def statistic(self) -> FloatOrArray:  # type: ignore[override]
        return frozen(self._fits.coefficients.take(self._entries))

    @property
    def names(self) -> tuple[str, ...]:
        return self._fits.names

    @property
    def classical_standard_error(self) -> FloatOrArray:
        return frozen(self._fits.classical_se.take(self._entries))

    @property
    def classical_t(self) -> FloatOrArray:
        with np.errstate(all="ignore"):
            return frozen(self.statistic / self.classical_standard_error)

    @cached_property
    def pvalue(self) -> FloatOrArray:
        return self.test().pvalue

    def _picked(self, index: Index, labels: Labels) -> Self:
        return replace(self, _entries=np.asarray(self._entries[index]), _labels=labels)

    @property
    def _grid(self) -> tuple[Indices, Indices]:
        """The coefficients and the responses whose combinations are the entries."""
        rows, columns = np.divmod(self._entries, self._fits.coefficients.shape[1])
        return np.unique(rows), np.unique(columns)

    def test(
        self,
        value: ArrayLike = 0,
        *,
        alternative: str = "two-sided",
        adjust: str | None = None,
        threshold: float | None = None,
        adjacency: Adjacency | None = None,
    ) -> HypothesisTestResult:
        """Test each coefficient of each response, by permutations of its t statistic.

        An adjustment covers all of the entries. For one coefficient across the responses, pick it
        first, as in ``fit["dose"].test(adjust="max-t")``.

        Parameters
        ----------
        value : float or array, default 0
            The coefficients under the null hypothesis.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
        adjust, threshold, adjacency
            As in `permutation_test`. Clusters join the responses of one coefficient.

        Returns
        -------
        HypothesisTestResult
        """
        alternative = _checks.choice("alternative", alternative, _checks.ALTERNATIVES)
        (rows, columns), shape = self._grid, self._entries.shape
        values = _checks.finite_numbers("value", value, shape).reshape(len(rows), len(columns))
        null = self._fits.null(np.eye(len(self.names))[rows], columns, values, is_joint=False)
        adjustment = Adjustment.of(adjust, threshold, adjacency, alternative)
        adjustment = adjustment.with_unordered_axes(int(len(rows) > 1))
        labels = replace(self._labels, about=(*self._labels.about, "The statistic is t."))
        return self._run(null.reshaped(shape), alternative, adjustment, labels, value)

    def joint_test(
        self,
        names: ToTest,
        value: ArrayLike = 0,
        *,
        adjust: str | None = None,
        threshold: float | None = None,
        adjacency: Adjacency | None = None,
    ) -> HypothesisTestResult:
        """Test several coefficients together in each response, by permutations of their F.

        Parameters
        ----------
        names, value
            As in `RegressionResult.joint_test`.
        adjust, threshold, adjacency
            As in `permutation_test`. The adjustment is across the responses.

        Returns
        -------
        HypothesisTestResult
        """
        matrix, (_, columns) = matrix_to_test(names, self.names), self._grid
        values = _checks.finite_numbers("value", value, (len(matrix),))
        null = self._fits.null(matrix, columns, values[:, None], is_joint=True)
        all_names = self._fits.response_names
        labels = Labels(
            "F",
            all_names and tuple(all_names[i] for i in columns),
            library=self._labels.library,
            about=levels_held(matrix, self.names, self._formula),
        )
        adjustment = Adjustment.of(adjust, threshold, adjacency, "greater")
        return self._run(null, "greater", adjustment, labels, value)

    def _run(
        self,
        null: BoundNull,
        alternative: str,
        adjustment: Adjustment,
        labels: Labels,
        value: ArrayLike,
    ) -> HypothesisTestResult:
        options = self._fits.options
        outcome = outcome_of_null(null, alternative, options.execution, adjustment)
        labels = under_null(labels, value, options.scheme)
        report = HypothesisReport(outcome, labels, "native", None, adjustment.name)
        return HypothesisTestResult.of("Freedman-Lane test", alternative, report)

    def _table(self) -> Table:
        columns = {
            "statistic": self.statistic,
            "pvalue": self.pvalue,
            "classical_se": self.classical_standard_error,
            "classical_t": self.classical_t,
        }
        options = self._fits.options
        title = f"Regression: unadjusted p-values from {options.n_resamples:,} permutations"
        return Table(title, self._labels, columns, scheme_note(options.scheme))

    def _plot(self, ax: "Axes", table: Table) -> None:
        t = np.ravel(self.classical_t)
        plots.draw_forest(ax, table.row_names(), t, t, t, null_values=0)
        plots.label_axes(ax, "Regression of each response", "t")

    def _to_record(self) -> Plain:
        return {
            "fits": responses_to_record(self._fits),
            "entries": self._entries,
            "labels": labels_to_record(self._labels),
            "formula": None if self._formula is None else formula_to_record(self._formula),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        fits, entries = responses_from_record(record.part("fits")), record.array("entries")
        if entries.dtype.kind != "i" or np.any((entries < 0) | (entries >= fits.coefficients.size)):
            raise DamagedRecord("its entries are not those of its fits")
        labels = labels_from_record(record.part("labels"), entries.shape)
        formula = record.optional_part("formula")
        return cls(fits, entries, labels, None if formula is None else formula_from_record(formula))
