"""Refuses a function that would merge the copies of a cluster even after they are relabelled.

Copies still share any label that the function looks up, or that it computes for itself.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from fastboot._callables.caller import Trial, agree
from fastboot._callables.factors import CopySeparator, Factor, UnitsOfRows, is_nested
from fastboot._callables.outputs import Entries
from fastboot._typing import Floats, Indices, Mask

_N_SPLITS = 8  # of the units into random halves; as many trials draw uneven numbers of copies
_MOST_COPIES = 4  # of a unit in such a trial
_N_LEFT_OUT = 16  # trials with one unit left out
_ROUNDING = 1e-9  # relative to the statistic's value
# An entry depends on most units if it changes in more than these proportions of the halves, and of
# the trials that leave one unit out.
_MOST_HALVES, _MOST_LEFT_OUT = 0.75, 0.6
_LEAST_DOUBLING_EFFECT = 0.1  # relative to the statistic's value
_MOST_HALVING_EFFECT = 0.3  # relative to the effect of doubling


def refuse_merged_copies(
    trial: Trial,
    separator: CopySeparator,
    units: UnitsOfRows,
    looked_up_names: list[str],
    used_factors: Callable[[], list[Factor]],
) -> None:
    """Raise ValueError if the trial's one function seems to merge copies, despite the separator.

    `looked_up_names` are those of the factors that keep their labels because it looks them up.
    `used_factors` finds, by more trials, all the columns of labels that the function may use.
    """
    has_clusters = any(unit_of_row is not None for unit_of_row in units)
    if not (has_clusters or looked_up_names) or not _merges_copies(trial, separator, units):
        return
    if looked_up_names:
        raise ValueError(
            f"The `statistic` seems both to look up the labels in {looked_up_names[0]} "
            "and to group or count by them, which would merge the copies of a cluster that is "
            "drawn twice. Put what it looks up into a column of `data` first, and seed it if "
            "it is random."
        )
    shared = [factor for factor in used_factors() if factor not in separator.factors]
    if _can_tell_units_apart(shared, units):
        raise ValueError(
            "The `statistic` seems to group or count by something that would merge the copies of "
            "a cluster that is drawn twice. Pass it a frame with one column that names those "
            "groups, and group by that column: each copy then gets labels of its own."
        )


def try_on_rows(trial: Trial, separator: CopySeparator, rows: Sequence[Indices]) -> Entries | None:
    """Try one function on these rows of each sample, with their copies told apart."""
    return trial(trial.data.arguments(rows), [partial(separator, rows)])


def _can_tell_units_apart(factors: list[Factor], units: UnitsOfRows) -> bool:
    """Whether the combinations of these factors' labels lie within units, in some sample.

    If not, any groups that they make span clusters, and it is right that copies share those.
    """
    for sample, unit_of_row in enumerate(units):
        codes = [c.codes for factor in factors for c in factor.columns if c.sample == sample]
        if codes and is_nested(
            np.unique(codes, axis=1, return_inverse=True)[1].ravel(), unit_of_row
        ):
            return True
    return False


def _merges_copies(trial: Trial, separator: CopySeparator, units: UnitsOfRows) -> bool:
    """Whether the statistic groups by something that the copies of a cluster still share.

    One that does gives itself away in one of two ways. Further copies of clusters change nothing,
    though leaving clusters out does. Or doubling them all changes it, though halving does not.
    """
    original = trial.on_data
    if original is None:
        return False
    counted = _TrialsOfCounts(trial, separator, units, original)
    with np.errstate(all="ignore"):
        ignores_copies = counted.ignores_copies()
        changes_only_if_doubled = counted.changes_only_if_doubled()
    if not np.any(ignores_copies | changes_only_if_doubled):
        return False
    return agree(original, trial(trial.data.arguments()))  # or else it is only random


def _rows_of_copies(unit_counts: Indices, unit_of_row: Indices) -> Indices:
    """The rows of each unit's first copy, then those of the second copies, and so on.

    A unit's rows keep their order, as they do in a resample.
    """
    counts = unit_counts[unit_of_row]
    return np.concatenate([np.flatnonzero(counts > copy) for copy in range(max(counts.max(), 1))])


class _TrialsOfCounts:
    """Trials in which each unit is taken some number of times. `original` is with each once."""

    def __init__(
        self, trial: Trial, separator: CopySeparator, units: UnitsOfRows, original: Entries
    ) -> None:
        self.trial = trial
        self.separator = separator
        self.original = original
        self.rng = np.random.default_rng(0)
        self.units_of_rows = [
            np.arange(n_rows) if unit_of_row is None else unit_of_row
            for unit_of_row, n_rows in zip(units, trial.data.sizes, strict=True)
        ]
        self.n_units = [int(unit_of_row.max()) + 1 for unit_of_row in self.units_of_rows]

    def values_with(self, counts: Sequence[Indices]) -> Floats:
        """The statistic given the count of each unit in each sample, or NaN if it fails."""
        rows = list(map(_rows_of_copies, counts, self.units_of_rows))
        entries = try_on_rows(self.trial, self.separator, rows)
        values = None if entries is None else self.original.matching_values(entries)
        return np.full(self.original.values.shape, np.nan) if values is None else values

    def on_random_halves(self) -> Floats:
        """The statistic on both halves of a random split of the units: (2, *entries)."""
        first_half = [self.rng.permutation(n) % 2 for n in self.n_units]
        second_half = [1 - counts for counts in first_half]
        return np.array([self.values_with(first_half), self.values_with(second_half)])

    @cached_property
    def first_halves(self) -> Floats:
        return self.on_random_halves()

    @cached_property
    def halves(self) -> Floats:
        """The statistic on both halves of several splits: (splits, 2, *entries)."""
        others = [self.on_random_halves() for _ in range(_N_SPLITS - 1)]
        return np.array([self.first_halves, *others])

    def ignores_copies(self) -> Mask:
        """Which entries depend on most units, but not on how many copies of them there are."""
        original, rng = self.original.values, np.random.default_rng(1)
        tolerance = _ROUNDING * np.abs(original)
        ignores = np.ones(original.shape, dtype=bool)
        for _ in range(_N_SPLITS):
            counts = [rng.integers(1, _MOST_COPIES + 1, n) for n in self.n_units]
            ignores &= np.abs(self.values_with(counts) - original) <= tolerance
            if ignores.any():  # as the mean of a group in one cluster does, which no half changes
                ignores &= np.any(np.abs(self.first_halves - original) > tolerance, axis=0)
            if not ignores.any():
                return ignores
        ignores &= np.mean(np.abs(self.halves - original) > tolerance, axis=(0, 1)) > _MOST_HALVES
        # A count of species ignores copies under any labels. It is known by growing with the
        # clusters, yet more slowly than a total.
        grows = np.all(self.halves <= original + tolerance, axis=(0, 1))
        ignores &= ~(grows & np.all(self.halves.sum(axis=1) > original + tolerance, axis=0))
        if ignores.any():  # a range would pass so far, but it rests on only two clusters
            without_one = [
                self.values_with([np.where(rng.permutation(n) == 0, 0, 1) for n in self.n_units])
                for _ in range(_N_LEFT_OUT)
            ]
            is_changed = np.abs(np.array(without_one) - original) > tolerance
            ignores &= np.mean(is_changed, axis=0) > _MOST_LEFT_OUT
        return ignores

    def changes_only_if_doubled(self) -> Mask:
        """Which entries change when every unit is doubled, but hardly when half are left out."""
        original = self.original.values
        doubled = self.values_with([np.full(n, 2) for n in self.n_units])
        doubling_effect = np.abs(doubled - original)
        is_large = doubling_effect > _LEAST_DOUBLING_EFFECT * np.abs(original)
        if is_large.any():  # one split shows a total, which halving changes as much as doubling
            sum_of_halves = np.nansum(self.first_halves, axis=0)
            is_large &= ~(np.abs(sum_of_halves - original) <= _ROUNDING * np.abs(original))
        if not is_large.any():
            return is_large
        halving_effects = self.halves.mean(axis=1) - original
        two_se = 2 * halving_effects.std(axis=0) / np.sqrt(_N_SPLITS)
        halving_bound = np.abs(halving_effects.mean(axis=0)) + two_se
        is_large &= np.ptp(self.halves, axis=(0, 1)) > 0  # a lasso's 0 may change only if doubled
        return is_large & (halving_bound < _MOST_HALVING_EFFECT * doubling_effect)
