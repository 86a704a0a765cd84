"""The result of a hypothesis test."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._driver.hypothesis import HypothesisReport
from fastboot._driver.labels import Index, Labels, as_text
from fastboot._driver.shift_interval import ShiftInterval
from fastboot._driver.tallies import Clusters
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, IntOrArray, Labelled, frozen, picked
from fastboot._results.curves_of_entries import Curves
from fastboot._results.interval import ConfidenceInterval, as_interval
from fastboot._results.storage.labels import labels_from_record, labels_to_record
from fastboot._results.storage.record import Plain, Record
from fastboot._results.table import Table, engine_note, scheme_note
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Floats, Indices, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LISTED = 10  # null values in the note below a table
_ROUNDING = 1e-9  # a plot treats a relative difference this small as a tie
_MOST_CLUSTERS_LISTED = 5
_MARKED = 0.05  # a plot picks out the entries whose p-value is no larger
_NOT_A_PERMUTATION_TEST = "only `permutation_test` has one. Use `bootstrap`, or `regression`."
_STORED = "a stored result keeps neither the data nor the statistic. Run the test again."


class EntryCluster(NamedTuple):
    """One cluster of a cluster-mass test."""

    entries: tuple[Indices, ...]  # an index into the statistic, as `np.nonzero` gives
    mass: float  # the sum of the statistic over those entries
    pvalue: float


def under_null(labels: Labels, value: ArrayLike, scheme: Scheme) -> Labels:
    """Add sentences to the labels that give the null value, and the scheme if there is one."""
    values = np.ravel(value).tolist()
    if len(set(values)) == 1:
        values = values[:1]
    listed = ", ".join(f"{number:.12g}" for number in values[:_MOST_LISTED])
    if len(values) > _MOST_LISTED:
        listed += " and so on"
    about_scheme = scheme_note(None if scheme == ORDINARY else scheme)
    return replace(labels, about=(*labels.about, f"Null value: {listed}.", *about_scheme))


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTestResult(Labelled, kind="test"):
    """The p-values that `permutation_test`, `bootstrap_test` and `monte_carlo_test` return.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    pvalue : float or ndarray
        The p-value, which is never 0. With ``adjust``, it is adjusted for multiple testing.
    unadjusted_pvalue : float or ndarray
        Each entry's p-value before that adjustment; the same as `pvalue` without ``adjust``.
    null_distribution : ndarray
        The statistic under the null hypothesis, with replicates along the first axis. With
        ``adjust="max-t"``, each replicate's largest standardized value, and with ``"cluster"`` its
        largest absolute mass.
    clusters : tuple
        With ``adjust="cluster"``, the clusters in order of their p-values. Each has ``entries``, an
        index into `statistic`; its ``mass``; and its ``pvalue``.
    probabilities : ndarray or None
        None, unless the exact null distribution was computed without listing every arrangement.
        `null_distribution` then holds its distinct values, and this the probability of each.
    exact : bool
        Whether every arrangement was used.
    monte_carlo_error : float or ndarray
        The standard deviation of `pvalue` from one seed to the next; 0 if it is exact.
    n_undefined : int or ndarray
        The number of replicates that were NaN. They count as extreme, and so raise the p-value.
    first_error : str or None
        With ``errors="undefined"``, the first error that the statistic raised on a resample.
    alternative : str
        ``"two-sided"``, ``"less"`` or ``"greater"``.
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.permutation_test(([5, 6, 7, 8], [1, 2, 3, 4]), fb.stat.mean_difference)
    >>> result.exact, float(result.pvalue * 35)
    (True, 1.0)
    """

    statistic: FloatOrArray
    pvalue: FloatOrArray
    unadjusted_pvalue: FloatOrArray
    null_distribution: Floats
    exact: bool
    monte_carlo_error: FloatOrArray
    n_undefined: IntOrArray
    alternative: str
    engine: str
    _title: str
    _has_maxima: bool  # `null_distribution` holds only each replicate's largest score, for max-t
    _reason: str | None  # why the statistic is not compiled
    _labels: Labels
    _adjustment: str | None = None  # any other, under which `null_distribution` keeps every entry
    probabilities: Floats | None = None
    _most_resamples: int | None = None  # that any entry had, if some were given more than others
    _clusters: Clusters | None = None
    _interval: ShiftInterval | str = _NOT_A_PERMUTATION_TEST  # or why there is none
    _picks: tuple[Index, ...] = ()  # that led here from the whole test

    @classmethod
    def of(
        cls,
        title: str,
        alternative: str,
        report: HypothesisReport,
        interval: ShiftInterval | str = _NOT_A_PERMUTATION_TEST,
    ) -> Self:
        """Make the result from the driver's report, moving the replicates to the first axis."""
        outcome = report.outcome
        unadjusted = outcome.pvalue.value if outcome.unadjusted is None else outcome.unadjusted
        probabilities = outcome.probabilities
        if probabilities is not None:
            probabilities = frozen(np.moveaxis(probabilities, -1, 0))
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
            probabilities=probabilities,
            _most_resamples=outcome.most_resamples,
            _clusters=outcome.clusters,
            _interval=interval,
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
            "clusters": self._clusters and self._clusters._asdict(),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        statistic, has_maxima = record.array("statistic"), record.get("has_maxima", bool)
        shape = statistic.shape
        # Entries may share their replicates, so only the number of axes is known.
        n_axes = 1 if has_maxima else 1 + len(shape)
        null = record.array("null_distribution", (None,) * n_axes)
        probabilities = record.optional_array("probabilities", null.shape)
        clusters = None
        if part := record.optional_part("clusters"):
            numbers, masses = part.array("numbers", shape), part.array("masses", (None,))
            clusters = Clusters(numbers, masses, part.get("threshold", float))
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
            _clusters=clusters,
            _interval=_STORED,
        )

    def _picked(self, index: Index, labels: Labels) -> Self:
        null, probabilities = self.null_distribution, self.probabilities
        if not self._has_maxima:  # the largest scores belong to no one entry, and are kept whole
            shape = (*self.statistic.shape, len(null))
            by_entry = np.broadcast_to(np.moveaxis(null, 0, -1), shape)
            null = frozen(np.moveaxis(by_entry[index], -1, 0))
        if probabilities is not None:
            by_entry = np.moveaxis(probabilities, 0, -1)
            probabilities = frozen(np.moveaxis(by_entry[index], -1, 0))
        clusters = self._clusters
        if clusters:
            clusters = clusters._replace(numbers=np.asarray(clusters.numbers[index]))
        return replace(
            self,
            _clusters=clusters,
            _picks=(*self._picks, index),
            statistic=picked(self.statistic, index),
            pvalue=picked(self.pvalue, index),
            unadjusted_pvalue=picked(self.unadjusted_pvalue, index),
            null_distribution=null,
            probabilities=probabilities,
            monte_carlo_error=picked(self.monte_carlo_error, index),
            n_undefined=picked(self.n_undefined, index),
            _labels=labels,
        )

    def interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Find the shifts that a permutation test does not reject, on the same arrangements.

        The model is that the first sample is like the second, but for a constant shift. For one
        sample, the shift is its centre of symmetry. It is in the data's units and has the sign of
        the statistic, whether that is a difference of means, a t or a sum of ranks.

        Parameters
        ----------
        confidence_level : float, default 0.95
            A one-sided test gives one finite limit.

        Returns
        -------
        ConfidenceInterval
            A limit is infinite if there are too few arrangements to reject any shift.

        Examples
        --------
        >>> import fastboot as fb
        >>> test = fb.permutation_test(([5, 6, 7, 9], [1, 2, 3, 4]), fb.stat.mean_difference)
        >>> [float(limit) for limit in test.interval()]
        [1.0, 8.0]
        """
        level = _checks.confidence(confidence_level)
        if isinstance(self._interval, str):
            raise ValueError(f"There is no interval, since {self._interval}")
        limits = self._interval.limits(level)
        for index in self._picks:
            limits = limits[index]
        return as_interval(limits)

    @property
    def clusters(self) -> tuple[EntryCluster, ...]:
        if self._clusters is None:
            return ()
        numbers, masses = np.atleast_1d(self._clusters.numbers), self._clusters.masses
        members = np.flatnonzero(numbers >= 0)
        members = members[np.argsort(numbers.flat[members], kind="stable")]
        clusters = [
            EntryCluster(
                np.unravel_index(entries, numbers.shape),
                mass=float(masses[numbers.flat[entries[0]]]),
                pvalue=float(np.ravel(self.pvalue)[entries[0]]),
            )
            for entries in np.split(members, np.flatnonzero(np.diff(numbers.flat[members])) + 1)
            if len(entries)
        ]
        return tuple(sorted(clusters, key=lambda cluster: (cluster.pvalue, -abs(cluster.mass))))

    def _cluster_notes(self, table: Table) -> list[str]:
        if self._clusters is None:
            return []
        clusters, shape = self.clusters, np.shape(self.statistic) or (1,)
        names = np.array(table.row_names(), dtype=object).reshape(shape)
        notes = [
            f"Clusters beyond the threshold of {self._clusters.threshold:g}: {len(clusters):,}."
        ]
        for entries, mass, pvalue in clusters[:_MOST_CLUSTERS_LISTED]:
            members = names[entries]
            span = members[0] if len(members) == 1 else f"{members[0]} to {members[-1]}"
            notes.append(f"  {span}: size {len(members):,}, mass {mass:.4g}, p = {pvalue:.4g}")
        return notes

    def _table(self) -> Table:
        columns = {"statistic": self.statistic, "pvalue": self.pvalue}
        adjustment = self._adjustment or ("max-t" if self._has_maxima else None)
        if adjustment:
            columns["unadjusted_pvalue"] = self.unadjusted_pvalue
        if not self.exact:
            columns["mc_error"] = self.monte_carlo_error
        if np.any(self.n_undefined):
            columns["n_undefined"] = self.n_undefined
        adjusted = f", {adjustment} adjusted" if adjustment else ""
        title = f"{self._title}: {self.alternative}{adjusted}, {self._resamples_text()}"
        table = Table(title, self._labels, columns)
        notes = [*self._cluster_notes(table), engine_note(self.engine, self._reason)]
        return replace(table, notes=notes)

    def _resamples_text(self) -> str:
        """Say, for the title, how many resamples or arrangements the p-values rest on."""
        if self.probabilities is not None:
            return "exact over all arrangements"
        count = len(self.null_distribution) or self._most_resamples or 0
        if self.exact:
            return f"exact over {count:,} arrangements"
        if self._most_resamples is not None and self._most_resamples > count:
            return f"{count:,} to {self._most_resamples:,} resamples"
        return f"{count:,} resamples"

    def plot(self, ax: "Axes | None" = None, *, x: ArrayLike | None = None) -> "Axes":
        """Draw the result. This needs matplotlib, which the ``plot`` extra installs.

        One statistic is shown with its null distribution, and several by their p-values. A
        cluster-mass test is drawn as with `x`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.
        x : array, optional
            For a statistic that is a curve, the points at which it was computed, such as times. The
            curve is drawn against `x`, and shaded where the p-value is at most 0.05.

        Returns
        -------
        matplotlib.axes.Axes
        """
        table, shape = self._table(), np.shape(self.statistic)
        if x is None and self._clusters and shape:
            x = np.arange(shape[-1])
        curves = None if x is None else Curves.of(x, self._labels, shape)
        ax = ax or plots.new_axes()
        if curves:
            self._plot_curves(ax, table, curves)
        elif np.size(self.pvalue) > 1 or self._has_maxima or not len(self.null_distribution):
            self._plot_pvalues(ax, table)
        else:
            self._plot_null_distribution(ax, table)
        return ax

    def _plot_curves(self, ax: "Axes", table: Table, curves: Curves) -> None:
        thresholds = []
        if self._clusters:
            signs = {"greater": [1], "less": [-1]}.get(self.alternative, [-1, 1])
            thresholds = [sign * self._clusters.threshold for sign in signs]
        values, is_marked = curves.arranged(self.statistic), curves.arranged(self.pvalue <= _MARKED)
        label = f"{'cluster ' if self._clusters else ''}p ≤ {_MARKED}"
        plots.draw_marked_curves(
            ax, curves.points, curves.names, values, is_marked, label, thresholds
        )
        plots.label_axes(ax, table.title, curves.x_label, as_text(self._labels.name))

    def _plot_pvalues(self, ax: "Axes", table: Table) -> None:
        """Draw each p-value on a log scale, with two Monte Carlo errors on either side."""
        ax.set_xscale("log")
        factor = np.exp(2 * self.monte_carlo_error / self.pvalue)
        low, high = self.pvalue / factor, np.minimum(self.pvalue * factor, 1)
        plots.draw_forest(ax, table.row_names(), self.pvalue, low, high)
        plots.label_axes(ax, table.title, "p-value, with its Monte Carlo error")

    def _plot_null_distribution(self, ax: "Axes", table: Table) -> None:
        """Draw the null distribution of a single statistic, with its extreme values marked."""
        null = np.ravel(self.null_distribution)
        observed, pvalue = np.ravel(self.statistic)[0], np.ravel(self.pvalue)[0]
        weights = np.ones(len(null)) if self.probabilities is None else self.probabilities.ravel()
        is_extreme = _is_as_extreme(null, weights, observed, self.alternative)
        label = f"as extreme: p = {pvalue:.3g}"
        plots.draw_distribution(ax, null, weights / weights.sum(), is_extreme, label)
        plots.draw_line_and_legend(ax, observed, f"observed {observed:.4g}")
        x_label = f"{table.row_names()[0]} under the null hypothesis"
        plots.label_axes(ax, table.title, x_label, "proportion of resamples")


def _is_as_extreme(null: Floats, weights: Floats, observed: float, alternative: str) -> Mask:
    """Mark the replicates that are at least as extreme as the observed value, for a plot.

    For a two-sided test those are the smaller tail, and as much weight again at the other end.
    """
    finite = null[np.isfinite(null)]
    tolerance = _ROUNDING * np.ptp(finite) if len(finite) else 0
    in_lower_tail, in_upper_tail = null <= observed + tolerance, null >= observed - tolerance
    if alternative == "less":
        return in_lower_tail
    if alternative == "greater":
        return in_upper_tail
    tail_weight = min(weights[in_lower_tail].sum(), weights[in_upper_tail].sum()) * (1 + _ROUNDING)
    ascending = np.argsort(null)[: np.count_nonzero(~np.isnan(null))]  # NaN is sorted last
    descending = ascending[::-1]
    lowest = ascending[np.cumsum(weights[ascending]) <= tail_weight]
    highest = descending[np.cumsum(weights[descending]) <= tail_weight]
    return np.isin(null, null[np.concatenate([lowest, highest])])
