"""Finds, for all the groups of `by` at once, those that may lack an event.

`missing_events.py` looks for one only where a column is constant: in a whole sample, or within a
level of another column.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from fastboot._data.columns import Values, numbers_in
from fastboot._data.labels import renumbered
from fastboot._data.samples import Data
from fastboot._statistics.expression import Expression
from fastboot._traits.two_values import two_values
from fastboot._traits.typical_values import codes_if_hashable
from fastboot._typing import Floats, Indices, Mask

_MOST_TIED_COLUMNS = 6  # of a sample; with more, every group is taken to have a constant


def has_constant_column(
    data: Data, group_of_row: Sequence[Indices], n_groups: int, outcome: Floats | None
) -> Mask:
    """Whether each group has a constant among the columns that are read, other than the `outcome`.

    `group_of_row` has an array for each sample.
    """
    columns = data.columns()
    tied = data.columns_read(
        [place for place, x in columns.items() if _has_ties(x) and not _equals(x, outcome)]
    )
    has_constant = np.zeros(n_groups, dtype=bool)
    for sample, groups in enumerate(group_of_row):
        places = [place for place in tied if data.sample_of(place[0]) == sample]
        if len(places) > _MOST_TIED_COLUMNS:
            return np.ones(n_groups, dtype=bool)
        coded = [codes_if_hashable(columns[place]) for place in places]
        usable = [codes for codes in coded if codes is not None]
        for codes in usable:
            has_constant |= is_constant_within(codes, groups)
        for codes, levels in itertools.permutations(usable, 2):
            cells = renumbered(levels * n_groups + groups + n_groups)  # a missing level is -1
            has_constant[groups[is_constant_within(codes, cells)[cells]]] = True
    return has_constant


def _equals(column: Values, outcome: Floats | None) -> bool:
    numbers = None if outcome is None else numbers_in(column)
    return numbers is not None and outcome is not None and np.array_equal(numbers, outcome, True)


def _has_ties(column: Values) -> bool:
    if len(column.shape) > 1:
        return False
    numbers = numbers_in(column)
    if numbers is None:
        return True
    ordered = np.sort(numbers)
    return bool(np.any(ordered[1:] == ordered[:-1]))


def is_constant_within(codes: Indices, levels: Indices) -> Mask:
    """Whether each level has one code, in two rows or more. Rows with -1 in either are skipped."""
    n_levels = levels.max() + 1
    if min(codes.min(), levels.min()) < 0:
        is_present = (codes >= 0) & (levels >= 0)
        codes, levels = codes[is_present], levels[is_present]
    a_code = np.zeros(n_levels, dtype=np.intp)
    a_code[levels] = codes
    is_constant = np.bincount(levels, minlength=n_levels) > 1
    is_constant[levels[codes != a_code[levels]]] = False
    return is_constant


def declare_single_outcome(
    expression: Expression, data: Data, group_of_row: Sequence[Indices]
) -> Floats | None:
    """If the expression sums only one column, which has two values, return that outcome.

    This also records the two as its `possible_values`. The expression then shows the effect of an
    event that a group lacks, with no trial.
    """
    sums = [r for r in expression.reductions.values() if not (r.is_size or r.counts_rows)]
    columns = [total.column for total in sums]
    if len(group_of_row) > 1 or not columns or any(column is None for column in columns):
        return None
    values = columns[0].values
    if not all(np.array_equal(column.values, values, equal_nan=True) for column in columns[1:]):
        return None
    low, high = (end.item() for end in two_values(values))
    if not low < high:
        return None
    if (low, high) != (0, 1):
        if not any(_equals(column, values) for column in data.columns().values()):
            return None  # the function made these values, and a group by itself would not know them
        codes = np.where(np.isnan(values), -1, values == high)
        if is_constant_within(codes, group_of_row[0]).all():
            return None  # it describes the groups, as a store's area does, and is no outcome
    for column in columns:
        column.possible_values = (low, high)
    return values
