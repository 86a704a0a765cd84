"""What a bootstrap's result says when something is unusual: warnings, and notes on the rules."""

import numpy as np

from fastboot._inference.default import NOTES
from fastboot._inference.intervals import Intervals, IntervalSummary
from fastboot._results.table import Table
from fastboot._typing import Mask
from fastboot._warn import warn

_MOST_NAMED = 5  # entries in a note


def rule_notes(rules: dict[str, Mask], table: Table) -> list[str]:
    """A line for each rule that moved a limit. It names the entries, unless that is all of them."""
    notes, row_names = [], table.row_names() if rules else []
    for rule, is_moved in rules.items():
        names = [row_names[i] for i in np.flatnonzero(is_moved)]
        if not names:
            continue
        listed = "; ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            listed += f"; and {len(names) - _MOST_NAMED:,} more"
        entries = "" if len(names) == len(row_names) else f" ({listed})"
        notes.append(f"{rule.capitalize()}{entries}: {NOTES[rule]}.")
    return notes


def summary_with_warnings(intervals: Intervals, tail: float, alternative: str) -> IntervalSummary:
    """Compute an interval, and warn if it is a point, is undefined, or leaves replicates out."""
    summary = intervals.summary(tail, alternative)
    if intervals.is_regular and not any(summary.n_undefined.flat):
        return summary
    # An undefined estimate has its own warning, and a single point has no pivots to lose.
    is_ordinary = ~np.isnan(intervals.replicates.estimate) & ~summary.is_point
    _warn_of_points(summary, intervals)
    _warn_of_undefined_replicates(summary, intervals, is_ordinary)
    is_one_sided = intervals.irregular.is_one_sided
    if is_one_sided is not None and (is_one_sided & is_ordinary).any():
        outcome = "it has no limits" if intervals.has_rules else "its interval cannot be trusted"
        warn(
            f"The replicates do not surround the estimate, so {outcome}. Most likely the statistic "
            "means something else on a resample, in which rows repeat, as a count of distinct "
            "values or a nearest neighbour does. Or the estimate lies at the edge of its range."
        )
    elif (np.isnan(summary.limits).any(axis=-1) & is_ordinary & (summary.n_undefined == 0)).any():
        warn(
            "The interval is undefined, since the replicates are infinite, or are so few that all "
            "lie on one side of the estimate."
        )
    return summary


def _warn_of_points(summary: IntervalSummary, intervals: Intervals) -> None:
    replicates, is_point = intervals.replicates, summary.is_point
    if not np.count_nonzero(is_point):
        return
    if intervals.has_rules:  # a rule may have found a real limit
        with np.errstate(invalid="ignore"):
            distances = np.abs(summary.limits - intervals.distribution.minimum)
        is_moved = (distances > replicates.tolerance[..., None]) & np.isfinite(summary.limits)
        is_moved |= np.asarray(summary.rules.get("few events", False))[..., None]
        is_point = is_point & ~is_moved.any(axis=-1) & np.isfinite(replicates.estimate)
        is_point = is_point & ~summary.rules.get("one active unit", np.False_)
    could_vary = replicates.values.shape[-1] > 1 or replicates.probabilities is not None
    if could_vary and is_point.any():
        from scipy.stats import DegenerateDataWarning

        warn(
            "Every replicate has the same value, so the interval is a single point. "
            "The data cannot show how this statistic varies.",
            DegenerateDataWarning,
        )


def _warn_of_undefined_replicates(
    summary: IntervalSummary, intervals: Intervals, is_ordinary: Mask
) -> None:
    n_undefined = np.where(is_ordinary, summary.n_undefined, 0)
    if not n_undefined.any():
        return
    how_many, where = f"{n_undefined.max():,} of {intervals.replicates.values.shape[-1]:,}", ""
    if n_undefined.size > 1:
        how_many = f"Up to {how_many}"
        where = f" in {np.count_nonzero(n_undefined):,} of the {n_undefined.size:,} entries"
    if intervals.replicates.probabilities is not None:
        how_many = "Some"
    warn(
        f"{how_many} replicates are undefined{where}, and are left out of the interval; "
        "see `n_undefined`."
    )
