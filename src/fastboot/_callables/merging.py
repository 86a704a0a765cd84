"""Refuses a function that would merge the copies of a cluster even after they are relabelled.

Copies still share any label that the function looks up, or that it computes for itself.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fastboot._callables.caller import Trial
from fastboot._callables.factors import CopySeparator, UnitsOfRows, is_nested
from fastboot._callables.mentions import groups_rows, keys_grouped_by
from fastboot._callables.outputs import Entries
from fastboot._data.coding import coded
from fastboot._data.samples import Data, FrameVariable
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
    trial: Trial, separator: CopySeparator, units: UnitsOfRows, looked_up_names: list[str]
) -> None:
    """Raise ValueError if the trial's one function seems to merge copies, despite the separator.

    `looked_up_names` are those of the factors that keep their labels because it looks them up.
    """
    function = trial.caller.members[0].function
    keys = keys_grouped_by(function)
    if looked_up_names:
        also_grouped = [repr(name) for key in keys for name in key if repr(name) in looked_up_names]
        if also_grouped or _merges_copies(trial, separator, units):
            name = also_grouped[0] if also_grouped else looked_up_names[0]
            raise ValueError(
                f"The `statistic` seems both to look up the labels in {name} "
                "and to group or count by them, which would merge the copies of a cluster that is "
                "drawn twice. Put what it looks up into a column of `data` first, and seed it if "
                "it is random."
            )
        return
    has_clusters = any(unit_of_row is not None for unit_of_row in units)
    if separator.factors or not has_clusters or not groups_rows(function):
        return
    if keys and all(_groups_span_units(key, trial.data, units) for key in keys):
        return
    if _merges_copies(trial, separator, units):
        raise ValueError(
            "The `statistic` seems to group or count by something that would merge the copies of "
            "a cluster that is drawn twice. Pass it a frame with one column that names those "
            "groups, and group by that column: each copy then gets labels of its own."
        )


def try_on_rows(trial: Trial, separator: CopySeparator, rows: Sequence[Indices]) -> Entries | None:
    """Try one function on these rows of each sample, with their copies told apart."""
    return trial(trial.data.arguments(rows), [partial(separator, rows)])


def _groups_span_units(key: Sequence[str], data: Data, units: UnitsOfRows) -> bool:
    """Whether the columns named in `key` make groups that span clusters.

    It is right that the copies of a cluster share such a group.
    """
    for i, variable in enumerate(data.variables):
        if key and isinstance(variable, FrameVariable) and set(key) <= set(variable.frame.columns):
            codes = [coded(variable.frame.get_column(name)).codes for name in key]
            group_of_row = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
            return not is_nested(group_of_row, units[data.sample_of(i)])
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
    return bool(np.any(ignores_copies | changes_only_if_doubled))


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
        rows = [
            np.repeat(np.arange(len(unit_of_row)), unit_counts[unit_of_row])
            for unit_counts, unit_of_row in zip(counts, self.units_of_rows, strict=True)
        ]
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
            if not ignores.any():
                return ignores
        ignores &= np.mean(np.abs(self.halves - original) > tolerance, axis=(0, 1)) > _MOST_HALVES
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
        return is_large & (halving_bound < _MOST_HALVING_EFFECT * doubling_effect)
