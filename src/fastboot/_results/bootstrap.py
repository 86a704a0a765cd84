"""The result of a bootstrap."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot import _checks
from fastboot._driver.hypothesis import HypothesisReport
from fastboot._driver.labels import Axis, Index, Labels, as_text
from fastboot._driver.run import PendingFacts, Run
from fastboot._driver.tallies import Outcome
from fastboot._inference.facts import Facts
from fastboot._inference.intervals import IntervalSummary, tail_of
from fastboot._inference.joint import ADJUSTMENTS, MaxTCorrection, holm_or_fdr
from fastboot._inference.methods import METHODS
from fastboot._inference.pvalues import PValue, from_intervals
from fastboot._results import plots
from fastboot._results.base import FloatOrArray, IntOrArray, Labelled, frozen
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.runs import (
    interval_from_record,
    interval_to_record,
    run_from_record,
    run_to_record,
)
from fastboot._results.table import Table, engine_note, scheme_note, significant_digits
from fastboot._results.trouble import rule_notes, summary_with_warnings
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Array, Floats
from fastboot._warn import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# If every resample was listed, this stands in for their number in a p-value's floor and its error.
_N_RESAMPLES_IF_EXACT = 10**12


class ConfidenceInterval(NamedTuple):
    """The lower and upper limits of an interval, as a named tuple.

    Attributes
    ----------
    low, high : float or ndarray
        Each has the shape of the statistic.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> low, high = fb.bootstrap([4, 5, 6, 7], np.sum, method="BCa", rng=1).confidence_interval
    >>> float(high - low)
    8.0
    """

    low: FloatOrArray
    high: FloatOrArray


def confidence_interval_from_record(record: Record, shape: tuple[int, ...]) -> ConfidenceInterval:
    """Read the limits that a record holds under the keys "low" and "high"."""
    low, high = record.array("low", shape), record.array("high", shape)
    return ConfidenceInterval(frozen(low), frozen(high))


def as_interval(limits: Floats) -> ConfidenceInterval:
    """Split an array of shape (..., 2) into its lower and upper limits, which are read-only."""
    return ConfidenceInterval(frozen(limits[..., 0]), frozen(limits[..., 1]))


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
        def pick(values: Array, n_last_axes: int = 0) -> Array:
            return np.array(np.asarray(values)[index])

        run, pending = self._run, self._run.pending

        def pick_pending(for_expanded: bool) -> Facts:
            assert pending is not None
            return run.replicates.having(facts=pending.get(for_expanded)).mapped(pick).facts

        entry_run = replace(
            run,
            replicates=run.replicates.mapped(pick),
            labels=labels,
            pending=None if pending is None else PendingFacts(pick_pending),
        )
        entry = object.__new__(type(self))  # a subclass's `__init__` takes other arguments
        BootstrapResult.__init__(
            entry,
            run=entry_run,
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
        if confidence_level is None:
            confidence_level = self.confidence_level
        level = _checks.confidence(confidence_level)
        alternative = self._checked_alternative(alternative)
        if method:
            method = _checks.choice("method", method, METHODS)
        intervals = self._run.intervals(method)
        if _checks.flag("simultaneous", simultaneous):
            tail = MaxTCorrection(intervals, alternative).tail(level)
        else:
            tail = tail_of(level, alternative)
        return as_interval(summary_with_warnings(intervals, tail, alternative).limits)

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

        intervals = run.intervals(None)
        unadjusted = adjusted = from_intervals(intervals, null_value, alternative)
        if adjust == "max-t":
            adjusted = MaxTCorrection(intervals, alternative).adjusted(unadjusted)
        elif adjust:
            adjusted = holm_or_fdr(unadjusted, adjust)

        # No p-value is smaller than this number of resamples can show.
        is_exact = not run.replicates.are_random
        n_resamples = _N_RESAMPLES_IF_EXACT if is_exact else self.bootstrap_distribution.shape[-1]
        n_tails = 2 if alternative == "two-sided" else 1
        least_pvalue = min(n_tails / (n_resamples + 1), 1)
        unadjusted = np.clip(unadjusted, least_pvalue, 1)
        adjusted = np.clip(adjusted, least_pvalue, 1)
        with np.errstate(all="ignore"):
            unadjusted_mc_error = np.sqrt(unadjusted * (n_tails - unadjusted) / n_resamples)
            mc_error = unadjusted_mc_error * adjusted / unadjusted
            shift = null_value - run.replicates.estimate
            null_distribution = intervals.replicates.values + shift[..., None]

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

    @property
    def _method_title(self) -> str:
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
        table, interval = self._table(), self.confidence_interval
        if _checks.flag("simultaneous", simultaneous) and np.size(self.statistic) > 1:
            table = replace(table, title=f"{table.title}, simultaneous")
            interval = self.interval(simultaneous=True)
        marked = self._null_value if null_value is None else null_value
        null_values = None
        if marked is not None:
            null_values = _checks.finite_numbers("null_value", marked, np.shape(self.statistic))

        if x is not None:
            return self._plot_curves(ax, x, table.title, interval, null_values)
        ax = ax or plots.new_axes()
        if np.size(self.statistic) > 1:
            low, high = interval
            plots.draw_forest_in_panels(ax, table, self.statistic, low, high, null_values)
        else:
            self._plot_distribution(ax, table, null_values, must_show_null=null_value is not None)
        return ax

    def _plot_curves(
        self,
        ax: "Axes | None",
        x: ArrayLike,
        title: str,
        interval: ConfidenceInterval,
        null_values: Floats | None,
    ) -> "Axes":
        """Draw the statistic against `x`, along the last of its axes that has the same length."""
        shape, (low, high) = np.shape(self.statistic), interval
        matching_axes = [axis for axis, length in enumerate(shape) if np.shape(x) == (length,)]
        if not matching_axes:
            raise ValueError(
                f"`x` needs a value for each point of the curve, but has shape {np.shape(x)} "
                f"where the statistic has {shape}."
            )
        curve_axis, points = matching_axes[-1], np.asarray(x)
        order = np.argsort(points, kind="stable")

        def as_curves(values: Floats) -> Floats:
            """Reshape to (curves, points), with the points in increasing order."""
            return np.moveaxis(values, curve_axis, -1).reshape(-1, len(order))[:, order]

        names = _curve_names(self._labels, shape, curve_axis)
        ax = ax or plots.new_axes()
        curves = as_curves(self.statistic), as_curves(low), as_curves(high)
        null_curves = None if null_values is None else as_curves(null_values)
        plots.draw_curves(ax, points[order], names, *curves, null_curves)
        plots.label_axes(ax, title, str(getattr(x, "name", None) or ""), "estimate")
        return ax

    def _plot_distribution(
        self, ax: "Axes", table: Table, null_values: Floats | None, must_show_null: bool
    ) -> None:
        """Draw the replicates of a single statistic, with those outside the interval marked.

        A distant null value would squeeze them into one bar, so it is marked only on request.
        """
        is_recentred = self.method in self._run.conventions.recentred
        replicates, _ = self._run.replicates.rescaled(is_recentred)
        values, tolerance = replicates.values.ravel(), replicates.tolerance.ravel()
        weights = None if replicates.probabilities is None else replicates.probabilities.ravel()
        low, high = np.ravel(self.confidence_interval)
        estimate = np.ravel(self.statistic)[0]
        digits = significant_digits(estimate, np.ravel(self.standard_error)[0])
        if np.isnan(low + high) and not np.isinf(low):
            label = "the interval is undefined"
        else:
            label = f"outside [{low:.{digits}g}, {high:.{digits}g}]"
        is_outside = (values < low - tolerance) | (values > high + tolerance)
        plots.draw_distribution(ax, values, weights, is_outside, label)
        if null_values is not None:
            left, right = ax.get_xlim()
            if must_show_null or left <= null_values.item() <= right:
                plots.draw_null_line(ax, null_values.item())
        plots.draw_line_and_legend(ax, estimate, f"estimate {estimate:.{digits}g}")
        for limit in (low, high):
            if np.isfinite(limit):
                ax.axvline(limit, color=plots.ACCENT, linewidth=1, linestyle="--")
        plots.label_axes(ax, table.title, table.row_names()[0], "proportion of resamples")


class ContrastResult(BootstrapResult, kind="contrast"):
    """A `BootstrapResult` for contrasts of a regression's coefficients, whose null value is 0."""

    _null_value = 0.0


def _curve_names(labels: Labels, shape: tuple[int, ...], curve_axis: int) -> list[str]:
    """Name each curve by its labels, or else its positions, on the statistic's other axes."""
    axes: list[Axis] = [labels.groups, *labels.axes(shape[1:])] if labels.by else labels.axes(shape)
    other_axes = [axis or range(length) for axis, length in zip(axes, shape, strict=True)]
    del other_axes[curve_axis]
    return [as_text(combination) for combination in product(*other_axes)]
