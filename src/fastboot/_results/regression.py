"""The result of a regression."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastboot import _checks
from fastboot._driver.hypothesis import TestReport
from fastboot._driver.labels import Index, Labels
from fastboot._driver.run import Run
from fastboot._inference import pvalues
from fastboot._regression.fitted import Fitted
from fastboot._results.base import frozen, picked
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.storage.fits import fit_from_record, fit_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table
from fastboot._typing import Floats


@dataclass(frozen=True, eq=False, repr=False, init=False)
class RegressionResult(BootstrapResult, kind="regression"):
    """What `regression` returns: a `BootstrapResult` over the coefficients, intercept first.

    Attributes
    ----------
    names : tuple of str
    pvalue : ndarray
        Two-sided, for each coefficient being 0.
    classical_standard_error, classical_t : ndarray
        The textbook values, which assume independent errors of one variance.
    n_infinite : ndarray
        The resamples that separate, so that this coefficient is infinite.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
    >>> result.names, result.statistic.round(2)
    (('intercept', 'x0'), array([0.9 , 2.01]))
    """

    classical_standard_error: Floats
    if TYPE_CHECKING:
        _imposed_pvalue: Floats | None
        _fitted: Fitted

    def __init__(
        self, classical: Floats, imposed_pvalue: Floats | None, fitted: Fitted, **bootstrap: Any
    ) -> None:
        super().__init__(**bootstrap)
        vars(self).update(
            classical_standard_error=frozen(classical),
            _imposed_pvalue=imposed_pvalue,
            _fitted=fitted,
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
            _fitted=fit_from_record(record.part("fit")),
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
        if values is None:
            intervals = self._run.intervals(None)
            if intervals.has_rules:
                return self.test(0, alternative="two-sided").pvalue
            values = pvalues.by_inversion(intervals, 0.0, "two-sided")[0].value
        return frozen(np.where(np.isnan(replicates.values).all(axis=-1), np.nan, values))

    @property
    def n_infinite(self) -> Any:
        return frozen(np.isinf(self.bootstrap_distribution).sum(axis=-1))

    def _rows(self, contrasts: Any) -> Floats:
        """From names, or from dicts of a weight for each name."""
        names = self._fitted.model.names
        rows = np.zeros((len(contrasts), len(names)))
        for row, given in zip(rows, contrasts, strict=True):
            for name, weight in (given if isinstance(given, Mapping) else {given: 1}).items():
                if name not in names:
                    raise KeyError(f"The fit has no coefficient {name!r}; it has {names!r:.300}.")
                row[names.index(name)] = weight
        if not len(rows) or not np.isfinite(rows).all() or not rows.any(axis=1).all():
            raise ValueError("A contrast needs finite weights, at least one of which is not 0.")
        return rows

    def _result_of(self, run: Run) -> BootstrapResult:
        conventions = replace(run.conventions, scheme=self._run.conventions.scheme)
        run = replace(
            run, conventions=conventions, labels=replace(run.labels, rows=self._labels.rows)
        )
        return BootstrapResult(run, run.method, self.confidence_level, "two-sided")

    def contrast(self, weights: Any) -> BootstrapResult:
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
        listed = [weights] if isinstance(weights, Mapping) else list(weights)
        if not all(isinstance(each, Mapping) for each in listed):
            raise TypeError("A contrast is a dict of names and weights, as `{'a': 1, 'b': -1}` is.")
        rows, method = self._rows(listed), None if self._run.is_default else self.method
        names = [_spelled(row, self._fitted.model.names) for row in rows]
        result = self._result_of(self._fitted.combined(rows, names, method)[0])
        return result[names[0]] if isinstance(weights, Mapping) else result

    def joint_test(self, names: Any, value: Any = 0) -> HypothesisTestResult:
        """Test that several coefficients all equal a value, by a robust Wald statistic.

        Its null distribution comes from a wild bootstrap, of the scheme's rows or clusters, in
        which the null holds. Other designs, such as surveys and series, use their own resamples.

        Parameters
        ----------
        names : list
            Names of coefficients, or contrasts as in `contrast`. The name of a factor, or of a
            term of a formula such as ``"C(g)"``, stands for all of its levels.
        value : float or array, default 0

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
        known = self._fitted.model.names
        listed: list[Any] = []
        for each in [names] if isinstance(names, str | Mapping) else names:
            levels = [name for name in known if _term(name) == _term(str(each))]
            listed += [each] if each in known or "[" in str(each) else levels or [each]
        rows = self._rows(listed)
        outcome = self._fitted.wald_test(rows, _checks.finite_numbers("value", value, (len(rows),)))
        labels = Labels("Wald", library=self._labels.library)
        labels = under_null(labels, value, self._run.conventions.scheme)
        title = f"Joint test of {len(rows)} coefficient(s)"
        return HypothesisTestResult.of(
            title, "greater", TestReport(outcome, labels, self.engine, self._run.reason)
        )

    def predict(self, X: Any, *, observation: bool = False, offset: Any = None) -> BootstrapResult:
        """Compute the fitted value of each new row, with an interval, from the same resamples.

        Parameters
        ----------
        X : array or DataFrame
            A frame's columns are matched by name.
        observation : bool, default False
            Give the interval for one new response, and not for the mean. It assumes that the errors
            have one distribution.
        offset : array or column name, optional
            Of the new rows, if the model has one. By default the column that the fit named.

        Returns
        -------
        BootstrapResult
            Its ``statistic`` holds the fitted values: chances or means, under a `family`.

        Examples
        --------
        >>> import fastboot as fb
        >>> result = fb.regression(range(20), [2 * x + x % 3 for x in range(20)], rng=1)
        >>> result.predict([0, 100]).statistic.round(1)
        array([  0.9, 201.4])
        """
        fitted = self._fitted
        rows, offsets = fitted.rows_of(X), fitted.offsets_of(X, offset)
        offsets = _checks.finite_numbers("offset", offsets, (len(rows),))
        if _checks.flag("observation", observation):
            return self._result_of(fitted.observations(rows, offsets))
        method = None if self._run.is_default else self.method
        return self._result_of(fitted.combined(rows, None, method, offsets)[0])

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


def _term(name: str) -> str:
    """That of a coefficient, however the user spaces it and whether or not inside C()."""
    return re.sub(r"\bC\((\w+)\)", r"\1", re.sub(r"\[.*?\](?=:|$)|\s", "", name))


def _spelled(row: Floats, names: Sequence[str]) -> str:
    """As in "a - 2 b"."""
    pairs = [(weight, name) for weight, name in zip(row, names, strict=True) if weight]
    pairs.sort(key=lambda pair: pair[0] < 0)
    terms = (f"{'+-'[int(w < 0)]} {f'{abs(w):g} ' * int(abs(w) != 1)}{name}" for w, name in pairs)
    return " ".join(terms).removeprefix("+ ")
