"""Compares the entries along one axis of a result: by their differences, or by their ranks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from fastboot import _checks
from fastboot._derived.runs import differences
from fastboot._driver.labels import Label, Labels, as_text
from fastboot._driver.run import Run
from fastboot._inference.joint import MaxTCorrection
from fastboot._inference.pvalues import from_intervals
from fastboot._inference.ranks import RankEvidence
from fastboot._inference.replicates import Replicates
from fastboot._schemes.scheme import Conventions
from fastboot._typing import Floats, Indices

_MOST_VALUES = 1 << 28  # pairs times replicates


class _Compared(NamedTuple):
    """The axis of a result along which entries are compared."""

    axis: int
    names: list[Label]
    positions: Indices  # the flat position of every entry, in the result's shape

    @classmethod
    def of(cls, run: Run, axis: int | None, reference: Label = None) -> "_Compared":
        """By default, it is the first axis that has the `reference`, or else several entries."""
        labels, shape = run.labels, run.replicates.estimate.shape
        axes = labels.axes(shape[1:] if labels.by else shape)
        if labels.by:
            axes.insert(0, tuple(key if len(key) > 1 else key[0] for key in labels.groups))
        candidates = [i for i, length in enumerate(shape) if length > 1]
        if axis is not None:
            axis = np.lib.array_utils.normalize_axis_index(
                _checks.integer("axis", axis), len(shape)
            )
            candidates = [i for i in candidates if i == axis]
        if not candidates:
            raise ValueError(
                "There is only one entry, so nothing to compare it with. Bootstrap several "
                "columns, a dict of statistics, or the groups of `by`."
            )
        names = {i: list(axes[i] or range(shape[i])) for i in candidates}
        if reference is not None:
            candidates.sort(key=lambda i: axes[i] is None)  # a label comes before a position
            candidates = [i for i in candidates if names[i].count(reference) == 1]
            if not candidates:
                known = [name for of_axis in names.values() for name in of_axis]
                raise KeyError(
                    f"The result has no single entry {reference!r} to be the `reference`; its "
                    f"labels are {known!r:.300}."
                )
        chosen = candidates[0]
        return cls(chosen, names[chosen], np.arange(np.prod(shape)).reshape(shape))

    def differences(self, run: Run, first: Indices, second: Indices) -> Run:
        n_values = len(first) * run.replicates.values.size // len(self.names)
        if n_values > _MOST_VALUES:
            raise ValueError(
                f"These {len(first):,} pairs have {n_values:,} replicates in all, and the limit is "
                f"{_MOST_VALUES:,}. Compare fewer entries, or use fewer resamples."
            )
        labels = run.labels
        is_labelled = bool(labels.by) or labels.axes(self.positions.shape)[self.axis] is not None
        texts = [as_text(x) if is_labelled else f"[{x}]" for x in self.names]
        pairs = tuple(f"{texts[i]} - {texts[j]}" for i, j in zip(first, second, strict=True))
        return differences(
            run,
            self.positions.take(first, self.axis),
            self.positions.take(second, self.axis),
            self._labels_with(labels, pairs),
        )

    def _labels_with(self, labels: Labels, pairs: tuple[str, ...]) -> Labels:
        shape = self.positions.shape
        axes = labels.axes(shape[1:] if labels.by else shape)
        rows = labels.rows if labels.rows is not None and labels.rows.ndim == 2 else None
        if labels.by and self.axis == 0:
            axes.insert(0, pairs)
            about = labels.about
            if len(axes) == 1 and labels.name != "statistic":
                about = (*about, f"Statistic: {labels.name}.")
            labels = replace(labels, by=(), groups=(), notes=(), categories=(), about=about)
        else:
            axes[self.axis - bool(labels.by)] = pairs
        return replace(
            labels, outputs=axes[0], further=tuple(axes[1:]), lanes=None, rows=rows, index_names=()
        )


def pairwise(run: Run, reference: Label, axis: int | None) -> Run:
    """Each entry less the `reference`; or without one, less each entry that comes before it."""
    compared = _Compared.of(run, axis, reference)
    n = len(compared.names)
    if reference is None:
        earlier, later = np.triu_indices(n, 1)
        return compared.differences(run, later, earlier)
    position = compared.names.index(reference)
    return compared.differences(run, np.delete(np.arange(n), position), np.full(n - 1, position))


def ranked(run: Run, axis: int | None) -> tuple[Run, RankEvidence]:
    """The run of the entries' ranks, and the simultaneous tests that set limits on those."""
    compared = _Compared.of(run, axis)
    axis, n = compared.axis, len(compared.names)
    earlier, later = np.triu_indices(n, 1)
    intervals = compared.differences(run, later, earlier).intervals(None)
    estimate = intervals.replicates.estimate
    unadjusted = from_intervals(intervals, np.zeros(estimate.shape), "two-sided")
    pvalues = MaxTCorrection(intervals, "two-sided").adjusted(unadjusted)
    pvalues, signs = (np.moveaxis(x, axis, -1) for x in (np.nan_to_num(pvalues, nan=1), estimate))

    # At [..., i, j], the p-value for the claim that entry j is larger than entry i.
    is_larger = np.ones((*pvalues.shape[:-1], n, n))
    is_larger[..., earlier, later] = np.where(signs > 0, pvalues, 1)
    is_larger[..., later, earlier] = np.where(signs < 0, pvalues, 1)
    is_undefined = np.moveaxis(np.isnan(run.replicates.estimate), axis, -1)
    is_larger[is_undefined[..., None] | is_undefined[..., None, :]] = np.nan
    evidence = RankEvidence(
        above=np.moveaxis(is_larger, -2, axis), below=np.moveaxis(is_larger, -1, axis)
    )

    entries, _ = run.replicates.rescaled(recentre=False)
    replicates = Replicates(
        estimate=_ranks(entries.estimate, axis),
        values=_ranks(entries.values, axis),
        tolerance=np.zeros(entries.estimate.shape),
    )
    labels = replace(run.labels, in_seconds=False)
    conventions = Conventions(run.conventions.scheme, ("percentile",))
    of_ranks = Run(replicates, conventions, "percentile", run.key, run.engine, labels, run.reason)
    return replace(of_ranks, is_derived=True), evidence


def _ranks(values: Floats, axis: int) -> Floats:
    """The largest has rank 1. Tied values share the best of their ranks, and NaN has none."""
    return scipy.stats.rankdata(-values, "min", axis=axis, nan_policy="omit").astype(np.float64)
