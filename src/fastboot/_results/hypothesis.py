"""The result of a hypothesis test."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastboot import _checks
from fastboot._driver.hypothesis import TestReport
from fastboot._driver.labels import Index, Labels
from fastboot._results import plots
from fastboot._results.base import Labelled, frozen, picked
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note, scheme_note
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Floats

_MOST_LISTED = 10


def under_null(labels: Labels, value: Any, scheme: Scheme) -> Labels:
    """With sentences that say what was tested, and how the data was resampled."""
    values = np.ravel(value).tolist()
    values = values[:1] if len(set(values)) == 1 else values
    listed = ", ".join(f"{each:.12g}" for each in values[:_MOST_LISTED])
    null = f"Null value: {listed}{' and so on' * (len(values) > _MOST_LISTED)}."
    design = scheme_note(None if scheme == ORDINARY else scheme)
    return replace(labels, about=(*labels.about, null, *design))


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTestResult(Labelled, kind="test"):
    """What `permutation_test`, `bootstrap_test` and `monte_carlo_test` return.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    pvalue : float or ndarray
        Never 0. With ``adjust="max-t"``, the family-wise p-value.
    unadjusted_pvalue : float or ndarray
        Each column's own p-value; the same as `pvalue` without ``adjust``.
    null_distribution : ndarray
        The statistic under the null hypothesis, with replicates along the first axis. With
        ``adjust="max-t"``, each replicate's largest standardized value.
    probabilities : ndarray or None
        If an exact distribution was found without listing it, those of its distinct values.
    exact : bool
        Whether every arrangement was used.
    monte_carlo_error : float or ndarray
        The standard deviation of `pvalue` from one seed to the next; 0 if it is exact.
    n_undefined : int or ndarray
        Replicates that were NaN. They count against rejection.
    alternative : str
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.permutation_test(([5, 6, 7, 8], [1, 2, 3, 4]), fb.stat.mean_difference)
    >>> result.exact, float(result.pvalue * 35)
    (True, 1.0)
    """

    statistic: Any
    pvalue: Any
    unadjusted_pvalue: Any
    null_distribution: Floats
    exact: bool
    monte_carlo_error: Any
    n_undefined: Any
    alternative: str
    engine: str
    _title: str
    _has_maxima: bool
    _reason: str | None
    _labels: Labels
    _adjustment: str | None = None  # one under which `null_distribution` keeps every entry
    probabilities: Floats | None = None
    _most_resamples: int | None = None

    @classmethod
    def of(cls, title: str, alternative: str, report: TestReport) -> Self:
        outcome = report.outcome
        unadjusted = outcome.pvalue.value if outcome.unadjusted is None else outcome.unadjusted
        chances = outcome.probabilities
        return cls(
            statistic=frozen(outcome.estimate),
            pvalue=frozen(outcome.pvalue.value),
            unadjusted_pvalue=frozen(unadjusted),
            null_distribution=frozen(np.rollaxis(outcome.null, outcome.null.ndim - 1)),
            exact=outcome.exact,
            monte_carlo_error=frozen(outcome.pvalue.error),
            n_undefined=frozen(outcome.n_undefined),
            alternative=alternative,
            engine=report.engine,
            _title=title,
            _has_maxima=outcome.has_maxima,
            _adjustment=report.adjustment,
            _reason=report.reason,
            _labels=report.labels,
            probabilities=None if chances is None else frozen(np.moveaxis(chances, -1, 0)),
            _most_resamples=outcome.most_resamples,
        )

    def _to_record(self) -> Plain:
        return {
            "statistic": self.statistic,
            "pvalue": self.pvalue,
            "unadjusted_pvalue": self.unadjusted_pvalue,
            "null_distribution": self.null_distribution,
            "probabilities": self.probabilities,
            "exact": self.exact,
            "monte_carlo_error": self.monte_carlo_error,
            "n_undefined": self.n_undefined,
            "alternative": self.alternative,
            "engine": self.engine,
            "why_not_compiled": self._reason,
            "title": self._title,
            "has_maxima": self._has_maxima,
            "adjustment": self._adjustment,
            "most_resamples": self._most_resamples,
            "labels": labels_to_record(self._labels),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        statistic, has_maxima = record.array("statistic"), record.get("has_maxima", bool)
        shape = statistic.shape
        # Entries may share their replicates, so only the number of axes is known.
        null = record.array("null_distribution", (None,) * (1 if has_maxima else 1 + len(shape)))
        probabilities = record.optional_array("probabilities", null.shape)
        return cls(
            statistic=frozen(statistic),
            pvalue=frozen(record.array("pvalue", shape)),
            unadjusted_pvalue=frozen(record.array("unadjusted_pvalue", shape)),
            null_distribution=frozen(null),
            probabilities=None if probabilities is None else frozen(probabilities),
            exact=record.get("exact", bool),
            monte_carlo_error=frozen(record.array("monte_carlo_error", shape)),
            n_undefined=frozen(record.array("n_undefined", shape)),
            alternative=record.choice("alternative", _checks.ALTERNATIVES),
            engine=record.get("engine", str),
            _reason=record.optional("why_not_compiled", str),
            _title=record.get("title", str),
            _has_maxima=has_maxima,
            _adjustment=record.optional("adjustment", str),
            _most_resamples=record.optional("most_resamples", int),
            _labels=labels_from_record(record.part("labels"), shape),
        )

    def _picked(self, index: Index, labels: Labels) -> Self:
        names = ("statistic", "pvalue", "unadjusted_pvalue", "monte_carlo_error", "n_undefined")
        own = {name: picked(getattr(self, name), index) for name in names}
        null = self.null_distribution
        if not self._has_maxima:  # whose largest scores belong to no one entry
            full = np.broadcast_to(np.moveaxis(null, 0, -1), (*self.statistic.shape, len(null)))
            null = frozen(np.moveaxis(full[index], -1, 0))
        if self.probabilities is not None:
            own["probabilities"] = frozen(
                np.moveaxis(np.moveaxis(self.probabilities, 0, -1)[index], -1, 0)
            )
        return replace(self, **own, null_distribution=null, _labels=labels)

    def _table(self) -> Table:
        count = len(self.null_distribution)
        source = f"exact over {count:,} arrangements" if self.exact else f"{count:,} resamples"
        if self.probabilities is not None:
            source = "exact over all arrangements"
        elif not self.exact and (self._most_resamples or 0) > count:
            source = f"{count:,} to {self._most_resamples:,} resamples"
        columns = {"statistic": self.statistic, "pvalue": self.pvalue}
        adjustment = "max-t" if self._has_maxima else self._adjustment
        if adjustment:
            columns["unadjusted_pvalue"] = self.unadjusted_pvalue
        if not self.exact:
            columns["mc_error"] = self.monte_carlo_error
        if np.any(self.n_undefined):
            columns["n_undefined"] = self.n_undefined
        adjusted = f", {adjustment} adjusted" if adjustment else ""
        title = f"{self._title}: {self.alternative}{adjusted}, {source}"
        return Table(title, self._labels, columns, [engine_note(self.engine, self._reason)])

    def _plot(self, ax: Any, table: Table) -> None:
        if np.size(self.pvalue) > 1 or self._has_maxima:
            ax.set_xscale("log")
            reach = np.exp(2 * self.monte_carlo_error / self.pvalue)
            plots.forest(
                ax,
                table.row_names(),
                self.pvalue,
                self.pvalue / reach,
                np.minimum(self.pvalue * reach, 1),
            )
            plots.titled(ax, table.title, "p-value, with its Monte Carlo error")
            return
        null, (observed,), (pvalue,) = map(
            np.ravel, (self.null_distribution, self.statistic, self.pvalue)
        )
        tie = 1e-9 * np.ptp(null[np.isfinite(null)]) if np.isfinite(null).any() else 0
        tails = {"less": null <= observed + tie, "greater": null >= observed - tie}
        marked = tails.get(self.alternative)
        chances = np.ones(len(null)) if self.probabilities is None else self.probabilities.ravel()
        if marked is None:  # the smaller tail, and as much again at the other end
            order = np.argsort(null)[: np.count_nonzero(~np.isnan(null))]
            share = min(chances[each].sum() for each in tails.values()) * (1 + 1e-9)
            ends = [each[np.cumsum(chances[each]) <= share] for each in (order, order[::-1])]
            marked = np.isin(null, null[np.concatenate(ends)])
        plots.distribution(
            ax, null, chances / chances.sum(), marked, f"as extreme: p = {pvalue:.3g}"
        )
        plots.line(ax, observed, f"observed {observed:.4g}")
        plots.titled(
            ax,
            table.title,
            f"{table.row_names()[0]} under the null hypothesis",
            "share of resamples",
        )
