"""The result of a bootstrap."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._derived.covariance import covariance_of
from fastboot._derived.pairs import pairwise, ranked
from fastboot._derived.runs import applied
from fastboot._driver.hypothesis import HypothesisReport
from fastboot._driver.labels import Index, Labels
from fastboot._driver.run import Run
from fastboot._driver.tallies import Outcome
from fastboot._inference.intervals import IntervalSummary, tail_of
from fastboot._inference.joint import ADJUSTMENTS, MaxTCorrection, holm_or_fdr
from fastboot._inference.methods import METHODS
from fastboot._inference.pvalues import PValue, from_intervals
from fastboot._inference.ranks import RankEvidence
from fastboot._inference.replicates import Replicates
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, IntOrArray, Labelled, frozen
from fastboot._results.bootstrap_plots import plot_bands, plot_distribution
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.interval import ConfidenceInterval, as_interval
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.runs import (
    interval_from_record,
    interval_to_record,
    run_from_record,
    run_to_record,
)
from fastboot._results.table import DataFrame, Table, engine_note, scheme_note
from fastboot._results.trouble import rule_notes, summary_with_warnings
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Array, Floats, having
from fastboot._warn import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# If every resample was listed, this stands in for their number in a p-value's floor and its error.
_N_RESAMPLES_IF_EXACT = 10**12


@dataclass(frozen=True, eq=False, repr=False, init=False)
class BootstrapResult(Labelled, kind="bootstrap"):
    """An interval, standard error and bias, as `bootstrap` returns them.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    confidence_interval : ConfidenceInterval
        Its ``low`` and ``high`` limits.
    standard_error : float or ndarray
        The standard deviation of the replicates.
    covariance : ndarray
        The covariance matrix of the entries, in the order of the table's rows. Its diagonal is the
        square of `standard_error`.
    bias : float or ndarray
        The mean of the replicates minus `statistic`.
    bootstrap_distribution : ndarray
        The replicates: the statistic of each resample, along the last axis. Undefined ones are NaN.
    probabilities : ndarray or None
        None, unless ``n_resamples=np.inf``. `bootstrap_distribution` then holds the distinct
        values, and this the probability of each.
    monte_carlo_error : ConfidenceInterval
        The standard deviation of each limit from one seed to the next.
    n_undefined : int or ndarray
        The number of replicates that are undefined, and so are left out of the interval.
    first_error : str or None
        With ``errors="undefined"``, the first error that the statistic raised on a resample.
    method, alternative : str
        The method of `confidence_interval`, and whether it is two-sided.
    confidence_level : float
        The level of `confidence_interval`.
    scheme : scheme or None
        The scheme that was used. Any block length, subsample size or distribution that was
        estimated from the data is filled in.
    engine : str
        ``"native"`` if the statistic ran in the kernel, ``"python"`` if it was called.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.bootstrap([4, 5, 6, 7], np.sum, method="BCa", rng=1)
    >>> [float(limit) for limit in result.confidence_interval]
    [18.0, 26.0]
    """

    # Only what is public is a field, so that `dataclasses.asdict` gives a plain record.
    confidence_interval: ConfidenceInterval
    bootstrap_distribution: Floats
    standard_error: FloatOrArray
    statistic: FloatOrArray
    bias: FloatOrArray
    method: str
    confidence_level: float
    alternative: str
    _null_value: ClassVar[float | None] = None  # what a plot marks by default
    if TYPE_CHECKING:
        _run: Run
        _summary: IntervalSummary

    def __init__(
        self,
        run: Run,
        method: str,
        confidence_level: float,
        alternative: str,
        summary: IntervalSummary | None = None,
    ) -> None:
        """Summarise a run, and warn of any trouble in it. You need not call this.

        A `summary` is passed for a run that the user has already seen, so nothing is warned of.
        """
        if summary is None:
            for message in run.warnings:
                warn(message)
            tail = tail_of(confidence_level, alternative)
            summary = summary_with_warnings(run.intervals(None), tail, alternative)
        vars(self).update(
            _run=run,
            _summary=summary,
            _labels=run.labels,
            method=method,
            confidence_level=confidence_level,
            alternative=alternative,
            confidence_interval=as_interval(summary.limits),
            bootstrap_distribution=frozen(run.replicates.values),
            standard_error=frozen(summary.standard_error),
            statistic=frozen(run.replicates.estimate),
            bias=frozen(summary.bias),
        )

    def _to_record(self) -> Plain:
        return {
            "run": run_to_record(self._run),
            "interval": interval_to_record(self._summary),
            "method": self.method,
            "confidence_level": self.confidence_level,
            "alternative": self.alternative,
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        """Restore a result with the limits that it was stored with, even if the rules differ."""
        run = run_from_record(record.part("run"))
        level = record.get("confidence_level", float)
        alternative = record.choice("alternative", _checks.ALTERNATIVES)
        summary = interval_from_record(record.part("interval"), run.replicates.estimate.shape)
        if record.part("interval")["rules"] is None:
            # An older format does not name the rules that moved a limit. If computing the interval
            # again gives the same limits, the rules that act then are the ones to show.
            recomputed = run.intervals(None).summary(tail_of(level, alternative), alternative)
            if np.allclose(recomputed.limits, summary.limits, rtol=1e-9, atol=0, equal_nan=True):
                summary = summary._replace(rules=recomputed.rules)
        result = object.__new__(cls)  # a subclass's `__init__` takes other arguments
        method = record.choice("method", METHODS)
        BootstrapResult.__init__(result, run, method, level, alternative, summary)
        return result

    def _picked(self, index: Index, labels: Labels) -> Self:
        def pick(values: Array) -> Array:
            return np.array(np.asarray(values)[index])

        entry = object.__new__(type(self))  # a subclass's `__init__` takes other arguments
        BootstrapResult.__init__(
            entry,
            run=self._run.mapped(pick, labels),
            method=self.method,
            confidence_level=self.confidence_level,
            alternative=self.alternative,
            summary=self._summary.mapped(pick),
        )
        return entry

    def interval(
        self,
        *,
        method: str | None = None,
        confidence_level: float | None = None,
        alternative: str | None = None,
        simultaneous: bool = False,
    ) -> ConfidenceInterval:
        """Compute another interval from the same replicates.

        Parameters
        ----------
        method : str, optional
            One of the methods of `bootstrap`; by default, this result's. ``"studentized"`` is
            available only if the result was made with it, since it needs the standard error of
            each resample.
        confidence_level : float, optional
            By default, this result's.
        alternative : {"two-sided", "less", "greater"}, optional
            ``"less"`` gives an upper bound, ``"greater"`` a lower one. By default, this result's.
        simultaneous : bool, default False
            For a statistic with several entries, widen the intervals so that `confidence_level` is
            the probability that all of them hold at once.

        Returns
        -------
        ConfidenceInterval

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> result = fb.bootstrap([4, 5, 6, 7], np.sum, rng=1)
        >>> float(result.interval(method="percentile", confidence_level=0.8).low)
        19.0
        """
        other = self._with_interval(method, confidence_level, alternative, simultaneous)
        return other.confidence_interval

    def to_frame(
        self,
        *,
        method: str | None = None,
        confidence_level: float | None = None,
        alternative: str | None = None,
        simultaneous: bool = False,
    ) -> DataFrame:
        """Return the table as a DataFrame, with this result's interval or another.

        Parameters
        ----------
        method, confidence_level, alternative, simultaneous
            As in `interval`.

        Returns
        -------
        DataFrame
            From the same library as the data, if that was a frame or a Series. Otherwise it is a
            pandas frame, so pandas must be installed.

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> result = fb.bootstrap(np.arange(20), {"mean": np.mean, "sd": np.std}, rng=1)
        >>> result.to_frame(simultaneous=True)["name"].tolist()
        ['mean', 'sd']
        """
        if (method, confidence_level, alternative, simultaneous) == (None, None, None, False):
            return self._table().to_frame()
        other = self._with_interval(method, confidence_level, alternative, simultaneous)
        return other._table().to_frame()

    def _with_interval(
        self, method: str | None, level: float | None, alternative: str | None, simultaneous: bool
    ) -> Self:
        """Check the user's options, and return this result with the interval that they ask for."""
        level = _checks.confidence(self.confidence_level if level is None else level)
        alternative = self._checked_alternative(alternative)
        method = _checks.choice("method", method, METHODS) if method else None
        is_joint = _checks.flag("simultaneous", simultaneous)
        summary = self._summary_for(method, level, alternative, is_joint)
        return having(
            self,
            _summary=summary,
            method=method or self.method,
            confidence_level=level,
            alternative=alternative,
            confidence_interval=as_interval(summary.limits),
            standard_error=frozen(summary.standard_error),
            bias=frozen(summary.bias),
        )

    def _summary_for(
        self, method: str | None, level: float, alternative: str, simultaneous: bool
    ) -> IntervalSummary:
        intervals = self._run.intervals(method)
        if simultaneous:
            tail = MaxTCorrection(intervals, alternative).tail(level)
        else:
            tail = tail_of(level, alternative)
        return summary_with_warnings(intervals, tail, alternative)

    def _checked_alternative(self, given: str | None) -> str:
        """Check the user's `alternative`, which by default is this result's."""
        return _checks.choice("alternative", given or self.alternative, _checks.ALTERNATIVES)

    def test(
        self, value: ArrayLike = 0, *, alternative: str | None = None, adjust: str | None = None
    ) -> HypothesisTestResult:
        """Test that the statistic equals a value, from the same replicates.

        The test agrees with the interval: the p-value is 0.05 if the 95% interval ends exactly at
        `value`, 0.01 if the 99% interval does, and so on.

        Parameters
        ----------
        value : float or array, default 0
            The statistic's value under the null hypothesis: one number, or one for each entry.
        alternative : {"two-sided", "less", "greater"}, optional
            By default, this result's.
        adjust : {"holm", "fdr", "max-t"}, optional
            Adjust the p-values for testing all of the entries. ``"fdr"`` controls the false
            discovery rate, and the others the probability of any false rejection. ``"max-t"``
            agrees with the simultaneous interval.

        Returns
        -------
        HypothesisTestResult

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> result = fb.bootstrap(np.sqrt(np.arange(20)), np.mean, rng=1)
        >>> round(float(result.test(result.confidence_interval.low).pvalue), 3)
        0.05
        """
        run = self._run
        alternative = self._checked_alternative(alternative)
        adjust = _checks.choice("adjust", adjust, ADJUSTMENTS) if adjust else None
        null_value = _checks.finite_numbers("value", value, np.shape(self.statistic))

        unadjusted, adjusted = self._pvalues(null_value, alternative, max_t=adjust == "max-t")

        # No p-value is smaller than this number of resamples can show.
        is_exact = not run.replicates.are_random
        n_resamples = _N_RESAMPLES_IF_EXACT if is_exact else self.bootstrap_distribution.shape[-1]
        n_tails = 2 if alternative == "two-sided" else 1
        least_pvalue = min(n_tails / (n_resamples + 1), 1)
        unadjusted = np.clip(unadjusted, least_pvalue, 1)
        if adjust in ("holm", "fdr"):
            adjusted = holm_or_fdr(unadjusted, adjust)
        adjusted = np.clip(adjusted, least_pvalue, 1)
        with np.errstate(all="ignore"):
            unadjusted_mc_error = np.sqrt(unadjusted * (n_tails - unadjusted) / n_resamples)
            mc_error = unadjusted_mc_error * adjusted / unadjusted
            shift = null_value - run.replicates.estimate
            null_distribution = self._shown_replicates.values + shift[..., None]

        outcome = Outcome(
            estimate=self.statistic,
            null=null_distribution,
            pvalue=PValue(adjusted, mc_error),
            n_undefined=self.n_undefined,
            unadjusted=unadjusted,
        )
        labels = under_null(run.labels, null_value, run.conventions.scheme)
        report = HypothesisReport(outcome, labels, run.engine, run.reason, adjust)
        title = f"Test by the {self._method_title} interval"
        return HypothesisTestResult.of(title, alternative, report)

    def _pvalues(self, null_value: Floats, alternative: str, max_t: bool) -> tuple[Floats, Floats]:
        """Each entry's own p-value, and the same again, with the max-t adjustment if asked."""
        intervals = self._run.intervals(None)
        pvalues = from_intervals(intervals, null_value, alternative)
        if not max_t:
            return pvalues, pvalues
        return pvalues, MaxTCorrection(intervals, alternative).adjusted(pvalues)

    @property
    def _shown_replicates(self) -> Replicates:
        """The replicates as the interval reads them: rescaled or recentred, if the scheme is."""
        run = self._run
        return run.replicates.rescaled(run.method in run.conventions.recentred)[0]

    def apply(self, function: Callable[[Any], Any]) -> "BootstrapResult":
        """Estimate a function of the entries, such as a ratio of two, from the same replicates.

        For a monotone function of one entry, such as ``np.exp``, the limits are that function of
        the entry's limits.

        Parameters
        ----------
        function : callable
            It receives the entries. They index as the result does, as in ``s["b"] / s["a"]``, and
            otherwise act as a NumPy array. It may return a number, an array or a dict.

        Returns
        -------
        BootstrapResult

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> arm = ["a"] * 5 + ["b"] * 5
        >>> means = fb.bootstrap([4, 5, 5, 5, 6, 9, 10, 10, 10, 11], np.mean, by=arm, rng=1)
        >>> float(means.apply(lambda s: s["b"] / s["a"]).statistic)
        2.0
        """
        run = applied(self._run_for_questions, function, self._summary.limits)
        return BootstrapResult(run, run.shown_method, self.confidence_level, self.alternative)

    def pairwise(self, reference: Hashable = None, *, axis: int | None = None) -> "BootstrapResult":
        """Estimate the differences between the entries, from the same replicates.

        For limits that hold for all the pairs at once, call ``.to_frame(simultaneous=True)`` on the
        result, and for p-values ``.test(adjust="max-t")``.

        Parameters
        ----------
        reference : label, optional
            Subtract this entry, such as a control, from each of the others. By default every entry
            is subtracted from each that comes after it.
        axis : int, optional
            Of a statistic with several axes, the one to compare along. By default it is the first,
            which under ``by`` holds the groups; or else the one that has the `reference`.

        Returns
        -------
        BootstrapResult
            Its entries have labels such as ``"b - a"``.

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> means = fb.bootstrap(np.arange(30), np.mean, by=list("abc") * 10, rng=1)
        >>> float(means.pairwise()["c - a"].statistic)
        2.0
        """
        run = pairwise(self._run_for_questions, reference, axis)
        return ContrastResult(run, run.method, self.confidence_level, self.alternative)

    def ranks(self, *, axis: int | None = None) -> "BootstrapResult":
        """Rank the entries, with limits that hold for all of the true ranks at once.

        The largest has rank 1; if the smallest is best, first ``.apply(np.negative)``. The entries
        whose lower limit is 1 are a confidence set for the best.

        Parameters
        ----------
        axis : int, optional
            As in `pairwise`.

        Returns
        -------
        BootstrapResult

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> scores = np.random.default_rng(0).normal(size=(200, 3)) + [0, 0, 1]
        >>> low, high = fb.bootstrap((scores,), np.mean, rng=1).ranks().confidence_interval
        >>> low.tolist(), high.tolist()
        ([2.0, 2.0, 1.0], [3.0, 3.0, 1.0])
        """
        run, evidence = ranked(self._run_for_questions, axis)
        return RankResult(run, evidence, self.confidence_level, self.alternative)

    @property
    def _run_for_questions(self) -> Run:
        return self._run

    @property
    def covariance(self) -> Floats:
        return frozen(covariance_of(self._run, self.standard_error))

    @property
    def _method_title(self) -> str:
        run = self._run
        if run.is_derived and run.is_default and self.method == "percentile":
            return "propagated"  # the limits come from those of the entries, whatever their method
        return METHODS[self.method].title or self.method

    @property
    def probabilities(self) -> Floats | None:
        probabilities = self._run.replicates.probabilities
        return None if probabilities is None else frozen(probabilities)

    @property
    def scheme(self) -> Scheme | None:
        scheme = self._run.conventions.scheme
        return None if scheme == ORDINARY else scheme

    @property
    def monte_carlo_error(self) -> ConfidenceInterval:
        return as_interval(self._summary.monte_carlo_errors)

    @property
    def n_undefined(self) -> IntOrArray:
        return frozen(self._summary.n_undefined)

    @property
    def engine(self) -> str:
        return self._run.engine

    def _table(self) -> Table:
        side = "" if self.alternative == "two-sided" else " one-sided"
        is_exact = self.probabilities is not None
        how_many = "all" if is_exact else f"{self.bootstrap_distribution.shape[-1]:,}"
        title = (
            f"Bootstrap: {100 * self.confidence_level:g}%{side} {self._method_title} interval "
            f"from {how_many} {'replicate weights' if self.method == 't' else 'resamples'}"
        )
        columns = {
            "statistic": self.statistic,
            **self.confidence_interval._asdict(),
            "standard_error": self.standard_error,
            "bias": self.bias,
            "mc_error": self._summary.monte_carlo_errors.max(axis=-1),
        }
        if self.method == "t":  # replicate weights show no bias
            del columns["bias"]
        if np.any(self._summary.n_undefined[self._run.labels.usable]):
            columns["n_undefined"] = self.n_undefined
        notes = [*scheme_note(self.scheme), engine_note(self.engine, self._run.reason)]
        table = Table(title, self._run.labels, columns)
        return replace(table, notes=[*rule_notes(self._summary.rules, table), *notes])

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        x: ArrayLike | None = None,
        simultaneous: bool = False,
        null_value: ArrayLike | None = None,
    ) -> "Axes":
        """Draw the result. This needs matplotlib, which the ``plot`` extra installs.

        One statistic is shown with its distribution, and several as a forest plot. Statistics of
        very different sizes are drawn in separate panels. An infinite limit is an arrow, and an
        estimate that has no interval is a hollow dot.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made, which grows with the number of entries.
            Your own keeps its size, and names only as many entries as can be read.
        x : array, optional
            For a statistic that is a curve, the points at which it was computed. The statistic is
            then drawn against `x`, with its intervals as a band.
        simultaneous : bool, default False
            Draw intervals, or with `x` a band, that hold for all of the entries at once.
        null_value : float or array, optional
            A value to mark, such as 0 for a difference or 1 for a ratio: one number, or one for
            each entry. By default it is 0 for a regression's coefficients and contrasts, and
            otherwise nothing is marked.

        Returns
        -------
        matplotlib.axes.Axes
        """
        table, limits = self._table(), self._summary.limits
        if _checks.flag("simultaneous", simultaneous) and np.size(self.statistic) > 1:
            table = replace(table, title=f"{table.title}, simultaneous")
            limits = self._with_interval(None, None, None, simultaneous=True)._summary.limits
        marked = self._null_value if null_value is None else null_value
        null_values = None
        if marked is not None:
            null_values = _checks.finite_numbers("null_value", marked, np.shape(self.statistic))

        if x is not None:
            return plot_bands(ax, x, table, limits, null_values)
        ax = ax or plots.new_axes()
        if np.size(self.statistic) > 1:
            low, high = as_interval(limits)
            self._plot_forest(ax, table, low, high, null_values)
        else:
            plot_distribution(
                ax,
                table,
                self._shown_replicates,
                null_values,
                must_show_null=null_value is not None,
            )
        return ax

    def _plot_forest(
        self, ax: "Axes", table: Table, low: Floats, high: Floats, null_values: Floats | None
    ) -> None:
        plots.draw_forest_in_panels(ax, table, self.statistic, low, high, null_values)


class ContrastResult(BootstrapResult, kind="contrast"):
    """A `BootstrapResult` for differences or other contrasts, whose null value is 0."""

    _null_value = 0.0


class RankResult(BootstrapResult, kind="ranks"):
    """A `BootstrapResult` for ranks, whose limits and p-values hold for all the entries at once."""

    if TYPE_CHECKING:
        _evidence: RankEvidence

    def __init__(self, run: Run, evidence: RankEvidence, level: float, alternative: str) -> None:
        vars(self).update(_run=run, _evidence=evidence)
        summary = self._summary_for(None, level, alternative, simultaneous=True)
        super().__init__(run, run.method, level, alternative, summary)

    def _to_record(self) -> Plain:
        return super()._to_record() | {"above": self._evidence.above, "below": self._evidence.below}

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        result = super()._from_record(record)
        above = record.array("above", (*np.shape(result.statistic), None))
        vars(result).update(_evidence=RankEvidence(above, record.array("below", above.shape)))
        return result

    def _picked(self, index: Index, labels: Labels) -> Self:
        entry = super()._picked(index, labels)
        vars(entry).update(_evidence=RankEvidence(*(each[index] for each in self._evidence)))
        return entry

    def _summary_for(
        self, method: str | None, level: float, alternative: str, simultaneous: bool
    ) -> IntervalSummary:
        if method:
            raise ValueError("Rank limits come from tests of all the pairs, and take no `method`.")
        summary = self._run.intervals(None).summary(tail_of(level, alternative), alternative)
        limits = self._evidence.limits(level, alternative)
        return summary._replace(limits=limits, monte_carlo_errors=np.nan * limits)

    def _pvalues(self, null_value: Floats, alternative: str, max_t: bool) -> tuple[Floats, Floats]:
        pvalues = self._evidence.pvalues(null_value, alternative)
        return pvalues, pvalues

    @property
    def _run_for_questions(self) -> Run:
        raise TypeError("Call `apply`, `pairwise` or `ranks` on the original result, not on ranks.")

    @property
    def _method_title(self) -> str:
        return "simultaneous rank"

    def _plot_forest(
        self, ax: "Axes", table: Table, low: Floats, high: Floats, null_values: Floats | None
    ) -> None:
        plots.draw_forest(ax, table.row_names(), self.statistic, low, high, null_values)
        plots.label_axes(ax, table.title, "rank")
        ax.locator_params(axis="x", integer=True)

    def _table(self) -> Table:
        table = super()._table()
        columns = {name: table.columns[name] for name in ("statistic", "low", "high")}
        about = "The largest has rank 1. The limits hold for all of the entries at once."
        return replace(table, columns=columns, notes=[about, *table.notes])
