"""The result of a bootstrap."""

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastboot import _checks
from fastboot._driver.hypothesis import TestReport
from fastboot._driver.labels import Index, Labels, as_text
from fastboot._driver.run import PendingFacts, Run
from fastboot._driver.tallies import Outcome
from fastboot._inference.facts import Facts
from fastboot._inference.intervals import IntervalSummary, tail_of
from fastboot._inference.joint import ADJUSTMENTS, Family, stepwise
from fastboot._inference.methods import METHODS
from fastboot._inference.pvalues import PValue, from_intervals
from fastboot._results import plots
from fastboot._results.base import Labelled, frozen
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._results.storage.record import Plain, Record
from fastboot._results.storage.runs import (
    interval_from_record,
    interval_to_record,
    run_from_record,
    run_to_record,
)
from fastboot._results.table import Table, digits_for, engine_note, scheme_note
from fastboot._results.trouble import rule_notes, summary_with_warnings
from fastboot._schemes.scheme import ORDINARY
from fastboot._typing import Array, Floats
from fastboot._warn import warn

_FINEST_EXACT = 10**12  # stands in for the number of resamples, if all were listed


class ConfidenceInterval(NamedTuple):
    """A value for each limit of an interval.

    Attributes
    ----------
    low, high : float or ndarray

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> low, high = fb.bootstrap([4, 5, 6, 7], np.sum, method="BCa", rng=1).confidence_interval
    >>> float(high - low)
    8.0
    """

    low: Any
    high: Any


def interval_of_record(record: Record, shape: tuple[int, ...]) -> ConfidenceInterval:
    """From the keys "low" and "high"."""
    return ConfidenceInterval(
        frozen(record.array("low", shape)), frozen(record.array("high", shape))
    )


def as_interval(limits: Floats) -> ConfidenceInterval:
    """From an array with a last axis of low and high."""
    return ConfidenceInterval(frozen(limits[..., 0]), frozen(limits[..., 1]))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class BootstrapResult(Labelled, kind="bootstrap"):
    """What `bootstrap` returns.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data as given.
    confidence_interval : ConfidenceInterval
        Its ``low`` and ``high`` limits.
    standard_error, bias : float or ndarray
        The replicates' standard deviation, and their mean less `statistic`.
    bootstrap_distribution : ndarray
        The replicates, along the last axis. Undefined ones are NaN.
    probabilities : ndarray or None
        With ``n_resamples=np.inf``, that of each distinct value in `bootstrap_distribution`.
    monte_carlo_error : ConfidenceInterval
        The standard deviation of each limit from one seed to the next.
    n_undefined : int or ndarray
        How many replicates the interval leaves out.
    method, confidence_level, alternative
        The settings of `confidence_interval`.
    scheme : scheme or None
        With any length, size or distribution that was estimated filled in.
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
    standard_error: Any
    statistic: Any
    bias: Any
    method: str
    confidence_level: float
    alternative: str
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
        """Without a `summary`, the run is new, and the user is yet to hear of any trouble."""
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
        """The result has the limits that it was stored with, whatever today's rules would give."""
        run, level = run_from_record(record.part("run")), record.get("confidence_level", float)
        alternative = record.choice("alternative", _checks.ALTERNATIVES)
        summary = interval_from_record(record.part("interval"), run.replicates.estimate.shape)
        if record.part("interval")["rules"] is None:  # an older format does not name them
            again = run.intervals(None).summary(tail_of(level, alternative), alternative)
            if np.allclose(again.limits, summary.limits, rtol=1e-9, atol=0, equal_nan=True):
                summary = summary._replace(rules=again.rules)
        result = object.__new__(cls)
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
            pending=pending and PendingFacts(pick_pending),
        )
        entry = object.__new__(type(self))
        settings = self.method, self.confidence_level, self.alternative
        BootstrapResult.__init__(entry, entry_run, *settings, self._summary.mapped(pick))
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
        method, confidence_level, alternative : optional
            As in `bootstrap`; each defaults to this result's. ``"studentized"`` needs a run that
            was studentized.
        simultaneous : bool, default False
            Widen the limits so that, with this confidence, they hold for all entries at once.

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
        level = self.confidence_level if confidence_level is None else confidence_level
        level, side = _checks.confidence(level), self._alternative(alternative)
        intervals = self._run.intervals(method and _checks.choice("method", method, METHODS))
        is_joint = _checks.flag("simultaneous", simultaneous)
        tail = Family(intervals, side).tail(level) if is_joint else tail_of(level, side)
        return as_interval(summary_with_warnings(intervals, tail, side).limits)

    def _alternative(self, given: Any) -> str:
        return _checks.choice("alternative", given or self.alternative, _checks.ALTERNATIVES)

    def test(
        self, value: Any = 0, *, alternative: str | None = None, adjust: str | None = None
    ) -> HypothesisTestResult:
        """Test that the statistic equals a value, from the same replicates.

        A p-value is one less the level at which the interval just reaches the value.

        Parameters
        ----------
        value : float or array, default 0
        alternative : {"two-sided", "less", "greater"}, optional
            By default, this result's.
        adjust : {"holm", "fdr", "max-t"}, optional
            Allow for testing all of the entries. ``"fdr"`` limits the share of false rejections,
            and the others the chance of any. ``"max-t"`` agrees with the simultaneous interval.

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
        run, side, shape = self._run, self._alternative(alternative), np.shape(self.statistic)
        adjust = adjust and _checks.choice("adjust", adjust, ADJUSTMENTS)
        null = _checks.finite_numbers("value", value, shape)
        intervals = run.intervals(None)
        own = adjusted = from_intervals(intervals, null, side)
        if adjust:
            adjusted = (
                Family(intervals, side).adjusted(own)
                if adjust == "max-t"
                else stepwise(own, adjust)
            )
        count, sides = self.bootstrap_distribution.shape[-1], 1 + (side == "two-sided")
        if run.replicates.probabilities is not None:
            count = _FINEST_EXACT
        own, adjusted = (np.clip(each, min(sides / (count + 1), 1), 1) for each in (own, adjusted))
        with np.errstate(all="ignore"):
            error = np.sqrt(own * (sides - own) / count) * adjusted / own
            moved = intervals.replicates.values + (null - run.replicates.estimate)[..., None]
        outcome = Outcome(
            self.statistic, moved, PValue(adjusted, error), self.n_undefined, False, own
        )
        title = f"Test by the {self._method_title} interval"
        labels = under_null(run.labels, null, run.conventions.scheme)
        return HypothesisTestResult.of(
            title, side, TestReport(outcome, labels, run.engine, run.reason, adjust)
        )

    @property
    def _method_title(self) -> str:
        return METHODS[self.method].title or self.method

    @property
    def probabilities(self) -> Floats | None:
        chances = self._run.replicates.probabilities
        return None if chances is None else frozen(chances)

    @property
    def scheme(self) -> Any:
        scheme = self._run.conventions.scheme
        return None if scheme == ORDINARY else scheme

    @property
    def monte_carlo_error(self) -> ConfidenceInterval:
        return as_interval(self._summary.monte_carlo_errors)

    @property
    def n_undefined(self) -> Any:
        return frozen(self._summary.n_undefined)

    @property
    def engine(self) -> str:
        return self._run.engine

    def _table(self) -> Table:
        side = "" if self.alternative == "two-sided" else " one-sided"
        count = self.bootstrap_distribution.shape[-1] if self.probabilities is None else None
        title = (
            f"Bootstrap: {100 * self.confidence_level:g}%{side} {self._method_title} interval "
            f"from {'all' if count is None else f'{count:,}'} resamples"
        )
        columns = {
            "statistic": self.statistic,
            **self.confidence_interval._asdict(),
            "standard_error": self.standard_error,
            "bias": self.bias,
            "mc_error": self._summary.monte_carlo_errors.max(axis=-1),
        }
        if np.any(self._summary.n_undefined[self._run.labels.usable]):
            columns["n_undefined"] = self.n_undefined
        notes = [*scheme_note(self.scheme), engine_note(self.engine, self._run.reason)]
        table = Table(title, self._run.labels, columns)
        return replace(table, notes=[*rule_notes(self._summary.rules, table), *notes])

    def plot(self, ax: Any = None, *, x: Any = None, simultaneous: bool = False) -> Any:
        """Draw the result. This needs matplotlib, which is the extra ``plot``.

        One statistic is shown with its distribution, and several as a forest plot, in which those
        of very unlike sizes have their own axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, that of a new figure.
        x : array, optional
            A grid along one of the statistic's axes. It is then drawn as a curve with its band.
        simultaneous : bool, default False
            Draw a band that holds at every point at once.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if x is None:
            return super().plot(ax)
        table, shape = self._table(), np.shape(self.statistic)
        limits = self.interval(simultaneous=True) if simultaneous else self.confidence_interval
        axes = [i for i, n in enumerate(shape) if np.shape(x) == (n,)]
        if not axes:
            raise ValueError(
                f"`x` needs a value for each point of the curve, but has shape {np.shape(x)} "
                f"where the statistic has {shape}."
            )
        along: list[Any] = [self._labels.groups] * bool(self._labels.by)
        along += self._labels.axes(shape[len(along) :])
        others = [labels or range(n) for labels, n in zip(along, shape, strict=True)]
        del others[axes[-1]]
        order = np.argsort(np.asarray(x), kind="stable")
        lines = (
            np.moveaxis(each, axes[-1], -1).reshape(-1, len(order))[:, order]
            for each in (self.statistic, *limits)
        )
        ax = ax or plots.new_axes()
        plots.curves(ax, np.asarray(x)[order], list(map(as_text, product(*others))), *lines)
        title = table.title + ", simultaneous" * bool(simultaneous)
        plots.titled(ax, title, str(getattr(x, "name", None) or ""), "estimate")
        return ax

    def _plot(self, ax: Any, table: Table) -> None:
        low, high = self.confidence_interval
        if np.size(low) > 1:
            plots.forests(ax, table, self.statistic, low, high)
            return
        drawn = self._run.replicates.rescaled(self.method in self._run.conventions.recentred)[0]
        weights = None if drawn.probabilities is None else drawn.probabilities.ravel()
        low, high, estimate = (np.ravel(each)[0] for each in (low, high, self.statistic))
        values, tie = drawn.values.ravel(), drawn.tolerance.ravel()
        digits = digits_for(estimate, np.ravel(self.standard_error)[0])
        label = f"outside [{low:.{digits}g}, {high:.{digits}g}]"
        if np.isnan(low + high) and not np.isinf(low):
            label = "the interval is undefined"
        outside = (values < low - tie) | (values > high + tie)
        plots.distribution(ax, values, weights, outside, label)
        plots.line(ax, estimate, f"estimate {estimate:.{digits}g}")
        for limit in filter(np.isfinite, (low, high)):
            ax.axvline(limit, color=plots.ACCENT, linewidth=1, linestyle="--")
        plots.titled(ax, table.title, table.row_names()[0], "share of resamples")
