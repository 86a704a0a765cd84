"""Finds by trials which entries are 0, and not undefined, in a resample that lacks their label.

If a resample has no rows of some group, then that group's count, total or proportion is 0, but its
mean is undefined. To tell these apart, the data is doubled, and copies of a few of its rows are
added to it. A total grows by the total of those rows. A proportion whose label they lack is
diluted: its reciprocal grows in equal steps each time that they are added.

The rows are chosen with a fixed seed, so one `AbsentRule` serves every resample.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from fastboot._callables.budget import CallBudget
from fastboot._callables.caller import Trial
from fastboot._callables.copies import separator_of_every_factor
from fastboot._callables.factors import CopySeparator
from fastboot._callables.observed import AbsentRule, Observed, PathPattern, data_in_lane, flattened
from fastboot._callables.outputs import Path
from fastboot._data.samples import Data, Sample, pooled
from fastboot._typing import Floats, Indices, Mask

_SINGLE_PRECISION = 1e-5  # the relative rounding error of a sum in single precision
_EQUAL_STEPS_RTOL = 1e-6  # between the two steps of a proportion's reciprocal
_MOST_DECIMALS = 6  # to which the statistic may have rounded its values
_CLEARLY_SHRUNK = 0.75  # a value shrinks if doubling the data takes it below this factor
_MOST_SUBSETS = 4  # that are tried, in search of one that has some of the labels but not all
_GROWTH = 6  # a subset that has no labels is followed by one with this many times the rows
_MOST_FIXED_STEPS = 3  # of the paths that the parts of one whole have in common

_Lane = tuple[int, ...]


def decide_for_every_lane(observed: Observed, separators: Sequence[CopySeparator]) -> None:
    """Find the rules before any resample needs them, and count their trials against the budget.

    So no thread or process repeats the trials, and what they leave of the budget is always the
    same. Only the first call for this `observed` does anything.
    """
    if observed.counted_absent_rules:
        return
    lanes = observed.caller.looped_lanes(observed.data)
    rules = {lane: absent_rule(observed, lane, separators) for lane in np.ndindex(lanes)}
    observed.counted_absent_rules.update(rules)
    observed.caller.budget.spend(max(rule.n_calls for rule in rules.values()))


def absent_rule(
    observed: Observed, lane: _Lane = (), separators: Sequence[CopySeparator] = ()
) -> AbsentRule:
    """The rule for this lane of the observed data. `separators` has none, or one a member."""
    if lane in observed.counted_absent_rules:
        return observed.counted_absent_rules[lane]
    key = (lane, bool(separators))
    if key not in observed.absent_rules:
        observed.absent_rules[key] = _Trials(observed, lane, separators).rule()
    return observed.absent_rules[key]


def zero_if_absent(
    observed: Observed,
    source: Data,
    lane: _Lane,
    separators: Sequence[CopySeparator],
    paths: list[Path],
) -> Mask:
    """For each observed path, whether it is 0 if absent from a call that returned these `paths`.

    That call was on rows of `source`, in this `lane`. The `separators` are those of `source`.
    """
    if source is not observed.data:
        lane, separators = _corresponding_lane(observed.data, source, lane), ()
    return absent_rule(observed, lane, separators).zeros(paths)


def zero_in_other_group(observed: Observed, other: Data, other_paths: list[Path]) -> Mask:
    """For each observed path, whether it is 0 if another group's data lacks its label."""
    rule = absent_rule(observed)
    is_zero = rule.zeros(other_paths)
    if rule.has_seen_absence or is_zero.all():
        return is_zero
    # No rows of this group lacked a label, as when it has only one. The other group's rows do.
    trials = _Trials(observed, (), ())
    is_zero |= trials.is_diluted_by(other)
    observed.caller.budget.spend(trials.budget.n_spent)
    return is_zero


def _corresponding_lane(data: Data, source: Data, lane: _Lane) -> _Lane:
    """The lane of `data` that this lane of `source` stands for, or the first if there is none."""
    n_lane_axes = len(data.lanes or ())
    if (source.lanes or ())[:n_lane_axes] == data.lanes:
        return lane[:n_lane_axes]
    return (0,) * n_lane_axes


class _Subset(NamedTuple):
    """A few rows of each sample, and the statistic on them alone."""

    rows: list[Indices]
    values: Floats  # for each observed path; 0 if it is absent
    is_present: Mask


class _Trials:
    """The trials on one lane of the data. They are counted apart, in their own `budget`."""

    def __init__(
        self, observed: Observed, lane: _Lane, separators: Sequence[CopySeparator]
    ) -> None:
        assert observed.layout is not None
        self.paths, self.reader = observed.layout.paths, observed.reader
        self.budget = CallBudget()
        self.caller = observed.caller._replace(budget=self.budget)
        self.data, self.separators = data_in_lane(observed.data, lane), separators
        in_lane: tuple[EllipsisType | int, ...] = (..., *lane)
        self.estimate = observed.estimate[in_lane].ravel()
        rounding = _last_decimal_place(self.estimate)
        self.rounding = 0.0 if rounding == 1 else rounding  # whole numbers are taken to be exact
        self.rng = np.random.default_rng(0)

    @np.errstate(all="ignore")
    def rule(self) -> AbsentRule:
        """Run the trials, and return what they show."""
        doubled = self._on_doubled(self.separators)
        subset = self._subset_with_some_labels()
        is_total = self._are_totals(doubled, subset)
        parts_of_wholes: dict[PathPattern, Indices] = {}
        if subset is not None:
            is_total |= self._are_counts_of_labels(doubled, subset)
            shrinks = np.abs(doubled) < _CLEARLY_SHRUNK * np.abs(self.estimate)
            may_be_part = np.isfinite(self.estimate) & ~is_total & ~shrinks
            parts_of_wholes = self._parts_of_wholes(subset, may_be_part)
        has_seen_absence = subset is not None and not subset.is_present.all()
        return AbsentRule(is_total, parts_of_wholes, has_seen_absence, self.budget.n_spent)

    @np.errstate(all="ignore")
    def is_diluted_by(self, other: Data) -> Mask:
        """Which entries fall as a proportion does, when other data without their label is added."""
        sizes, both = self.data.sizes, _concatenated(self.data, other)
        own_rows = [np.arange(n_rows) for n_rows in sizes]
        added = [n + np.arange(n_other) for n, n_other in zip(sizes, other.sizes, strict=True)]
        rows_once = list(map(np.concatenate, zip(own_rows, added, strict=True)))
        rows_twice = list(map(np.concatenate, zip(rows_once, added, strict=True)))
        once = self._values_on(rows_once, (), both)[0]
        if _is_close(once, self.estimate).all():
            return np.zeros(len(once), dtype=bool)
        shrinks = np.abs(self._on_doubled(())) < _CLEARLY_SHRUNK * np.abs(self.estimate)
        return self._is_diluted(once, self._values_on(rows_twice, (), both)[0]) & ~shrinks

    # Calls of the statistic

    def _values_on(
        self, rows: Sequence[Indices], separators: Sequence[CopySeparator], data: Data | None = None
    ) -> tuple[Floats, Mask]:
        """Try these rows. Returns each observed path's value or NaN, and whether it was there."""
        data = self.data if data is None else data
        changes = [partial(separator, rows) for separator in separators]
        entries = Trial(self.caller, data, self.reader)(data.arguments(rows), changes)
        value_of_path = {}
        if entries is not None and entries.paths:
            value_of_path = dict(zip(entries.paths, entries.values, strict=True))
        values = np.array([value_of_path.get(path, np.nan) for path in self.paths])
        return values, np.array([path in value_of_path for path in self.paths], dtype=bool)

    def _on_doubled(self, separators: Sequence[CopySeparator]) -> Floats:
        return self._values_on([np.tile(np.arange(n), 2) for n in self.data.sizes], separators)[0]

    def _n_copies(self, subset: _Subset) -> int:
        """How many copies of the subset have about as many rows as the data."""
        return max(1, sum(self.data.sizes) // sum(map(len, subset.rows)))

    def _with_copies_of(self, subset: _Subset, n_copies: int) -> Floats:
        """The statistic on the data together with this many copies of the subset."""
        rows = [
            np.concatenate([np.arange(n_rows), np.tile(added, n_copies)])
            for n_rows, added in zip(self.data.sizes, subset.rows, strict=True)
        ]
        return self._values_on(rows, self.separators)[0]

    def _random_subset(self, n_rows: int) -> _Subset:
        rows = [self.rng.choice(n, min(n, n_rows), replace=False) for n in self.data.sizes]
        values, is_present = self._values_on(rows, self.separators)
        return _Subset(rows, np.where(is_present, values, 0), is_present)

    def _subset_with_some_labels(self) -> _Subset | None:
        """A small subset that has some labels, and if possible lacks others. None if none has any.

        One row will do, unless the statistic filters its rows, fails on so few, or gives only 0.
        """
        too_few, n_rows, complete = 0, 1, None
        for _ in range(_MOST_SUBSETS):
            subset = self._random_subset(n_rows)
            has_values = np.any(np.isfinite(subset.values) & (subset.values != 0))
            if subset.is_present.all() and has_values:
                if n_rows <= too_few + 1 or complete is not None:
                    return subset
                complete, n_rows = subset, max(too_few + 1, n_rows // 2)
            elif has_values:
                return subset
            else:
                too_few = n_rows
                n_rows = max(1, min(n_rows * _GROWTH, max(self.data.sizes) // 2))
        return complete

    # Totals

    def _doubles(self, doubled: Floats) -> Mask:
        tolerance = _SINGLE_PRECISION * np.abs(self.estimate) + 1.5 * self.rounding
        return np.isfinite(self.estimate) & (np.abs(doubled - 2 * self.estimate) <= tolerance)

    def _are_totals(self, doubled: Floats, subset: _Subset | None) -> Mask:
        """Which entries double with the data, and add up over its rows.

        A mean of daily totals doubles too. Only the labels in a subset can show that it does not
        add up, so if one of them does show that, the labels that were not tried stay unknown.
        """
        doubles = self._doubles(doubled)
        is_total = doubles & (doubled != self.estimate)
        if not is_total.any():
            return is_total
        subsets = [] if subset is None else [subset]
        subsets.append(self._random_subset(math.isqrt(max(self.data.sizes)) + 1))
        fails, was_tried = np.zeros_like(doubles), np.zeros_like(doubles)
        for added in subsets:
            if added.is_present.any():
                fails |= ~self._adds_up(added)
                was_tried |= added.values != 0
        if np.any(is_total & fails):
            return is_total & ~fails & was_tried
        # A value of 0 passes every test, so it is a total only if all of the entries are.
        return doubles if np.array_equal(doubles, np.isfinite(self.estimate)) else is_total

    def _adds_up(self, subset: _Subset) -> Mask:
        """Which entries grow by the subset's own value, with each copy of it that is added."""
        n_copies = self._n_copies(subset)
        added = n_copies * subset.values
        discrepancy = np.abs(self._with_copies_of(subset, n_copies) - self.estimate - added)
        # Sums in single precision lose more when one value is added many times.
        tolerance = 10 * _SINGLE_PRECISION * (np.abs(self.estimate) + np.abs(added))
        return discrepancy <= tolerance + (1 + n_copies / 2) * self.rounding

    def _are_counts_of_labels(self, doubled: Floats, subset: _Subset) -> Mask:
        """Which entries count distinct labels: they double only if the copies get new labels."""
        estimate = self.estimate
        may_count = (doubled == estimate) & (estimate >= 1) & (estimate == estimate.round())
        fits_subset = (subset.values >= 1) & (subset.values <= sum(map(len, subset.rows)))
        has_factors = any(separator.factors for separator in self.separators)
        if has_factors or not np.any(may_count & fits_subset) or subset.is_present.all():
            return np.zeros_like(may_count)
        separators = [
            separator_of_every_factor(self.caller.for_member(member), self.data)
            for member in self.caller.members
        ]
        if not any(separators):
            return np.zeros_like(may_count)
        return may_count & self._doubles(self._on_doubled(separators))

    # Proportions

    def _is_diluted(self, once: Floats, twice: Floats) -> Mask:
        """Which entries fall as a proportion does, when rows without their label are added."""
        estimate = self.estimate
        has_equal_steps = _is_close(
            1 / twice - 1 / once, 1 / once - 1 / estimate, _EQUAL_STEPS_RTOL
        )
        # Rounded values can only show that to within their last decimal place.
        predicted = 1 / (2 / once - 1 / estimate)
        is_within_rounding = np.abs(twice - predicted) <= _last_decimal_place(estimate)
        is_within_rounding &= np.abs(once) < np.abs(estimate)
        return (has_equal_steps | is_within_rounding) & ~_is_close(once, estimate)

    def _parts_of_wholes(self, subset: _Subset, may_be_part: Mask) -> dict[PathPattern, Indices]:
        """The sets of entries that are proportions with one denominator, by their common steps.

        Adding the subset dilutes all of a whole's parts by one factor, and gives what they lose to
        the labels in the subset. That shows only the wholes that the subset has rows of. Others
        whose paths have the same pattern and whose parts have the same sum are wholes too, as the
        rows of a table of row proportions are.
        """
        estimate = self.estimate
        is_lacking = may_be_part & ~subset.is_present & (estimate != 0)
        if not is_lacking.any():
            return {}
        n_copies = self._n_copies(subset)
        once = self._with_copies_of(subset, n_copies)
        if _is_close(once, estimate)[is_lacking].all():
            return {}
        is_diluted = self._is_diluted(once, self._with_copies_of(subset, 2 * n_copies))
        step = _last_decimal_place(np.concatenate([estimate, once]))
        rounding = step if step < 1 or np.abs(estimate[is_lacking]).max() > 1 else 0.0

        def parts_among(entries: Indices) -> Indices:
            """Those of these entries that make up a whole, or none."""
            lacking = entries[is_lacking[entries]]
            if not is_diluted[lacking].any():
                return entries[:0]
            largest = lacking[np.abs(estimate[lacking]).argmax()]
            factor = once[largest] / estimate[largest]
            mixed = factor * estimate + (1 - factor) * subset.values
            error_of_factor = rounding / abs(estimate[largest])
            tolerance = _SINGLE_PRECISION * np.abs(once) + 1.5 * rounding
            tolerance += error_of_factor * np.abs(estimate - subset.values)
            fits = np.abs(once - mixed) <= tolerance
            is_whole = is_diluted[largest] and fits[lacking].all()
            is_whole = is_whole and np.any((fits & subset.is_present)[entries])
            return entries[fits[entries]] if is_whole else entries[:0]

        def both_sum_to(entries: Indices, total: float) -> bool:
            tolerance = _SINGLE_PRECISION * abs(total) + len(entries) * rounding
            return all(abs(x[entries].sum() - total) <= tolerance for x in (estimate, once))

        wholes: dict[PathPattern, Indices] = {}
        is_free = may_be_part.copy()
        for sets in _sets_with_common_steps(list(map(flattened, self.paths)), is_free):
            shown = {pattern: parts_among(entries) for pattern, entries in sets.items()}
            shown = {pattern: parts for pattern, parts in shown.items() if len(parts)}
            totals = [estimate[parts].sum() for parts in shown.values()]
            for pattern, entries in sets.items():
                if pattern in shown:
                    wholes[pattern] = shown[pattern]
                elif any(both_sum_to(entries, total) for total in totals):
                    wholes[pattern] = entries
                else:
                    continue
                is_free[wholes[pattern]] = False
        return wholes


def _sets_with_common_steps(
    paths: list[Path], is_free: Mask
) -> Iterator[dict[PathPattern, Indices]]:
    """Yield each way to split the paths of one length by some of their steps, the coarsest first.

    Only the entries that are free at that moment are included.
    """
    for length in sorted(set(map(len, paths))):
        for n_fixed in range(min(length - 1, _MOST_FIXED_STEPS) + 1):
            for depths in itertools.combinations(range(length), n_fixed):
                sets: dict[PathPattern, list[int]] = {}
                for i, path in enumerate(paths):
                    if is_free[i] and len(path) == length:
                        sets.setdefault(PathPattern.of(path, depths), []).append(i)
                yield {pattern: np.array(entries) for pattern, entries in sets.items()}


def _concatenated(first: Data, second: Data) -> Data:
    """Data in which each sample has the rows of `first`, and then those of `second`."""
    samples = []
    for first_sample, second_sample in zip(first.samples, second.samples, strict=True):
        pairs = zip(first_sample.variables, second_sample.variables, strict=True)
        samples.append(Sample(tuple(map(pooled, pairs))))
    return first.of(samples)


def _is_close(values: Floats, references: Floats, rtol: float = 1e-9) -> Mask:
    return np.abs(values - references) <= rtol * np.abs(references)


def _last_decimal_place(values: Floats) -> float:
    """The step, such as 0.01, to which the values were rounded; 0 if they have many decimals."""
    finite = values[np.isfinite(values)]
    for n_decimals in range(_MOST_DECIMALS + 1):
        if np.array_equal(finite.round(n_decimals), finite):
            return 10.0**-n_decimals
    return 0.0
