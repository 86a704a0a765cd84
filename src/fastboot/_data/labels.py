"""Matches the labels of strata, clusters and groups to the rows that are in use.

The user gives labels as the name of a column or index level, as one array for the rows of all the
samples in turn, or as one array for each sample. They cover every row that was given, whereas the
rows *in use* leave out any that have since been omitted.
"""

import copy
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from operator import length_hint
from typing import TypeGuard

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.coding import Coded, Label, as_labels, coded, codes_by_first_appearance, joined
from fastboot._data.columns import Values
from fastboot._data.containers import (
    ColumnName,
    Container,
    PandasIndex,
    UnmatchedRows,
    as_frame,
    check_indexes,
    index_of,
)
from fastboot._data.samples import Data, Sample
from fastboot._typing import Array, Floats, Indices, RowLabels, Samples

_ADVICE_TO_ZIP = "To combine several columns, pass a list of tuples, as `list(zip(a, b))` gives."
_MAX_FACTOR_NAMES = 6  # a longer list of strings is taken to be the labels of rows


def label_codes(
    name: str, labels: RowLabels, data: Data, advice: str = _ADVICE_TO_ZIP
) -> list[Indices]:
    """Return, for each sample, an integer code for the label of each row in use.

    Equal labels get equal codes across samples. For messages, `name` is the name of the argument,
    and `advice` is for a user who has passed more than one column of labels.
    """
    return _split_by_sample(_coded_labels(name, labels, data, advice).codes, data)


def numbers_by_row(name: str, values: RowLabels, data: Data) -> list[Floats]:
    """Return, for each sample, a number such as a weight for each row in use.

    The argument called `name` may give its `values` in any way that labels are given. A missing
    value becomes NaN.
    """
    try:
        columns = _labels_in_use(name, values, data, advice="")
        return [np.array(as_array(column), np.float64) for column in columns]
    except UnmatchedRows:
        raise
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` must hold numbers.") from None


def copy_labels(labels: RowLabels) -> RowLabels:
    """Copy the labels, so that the user's later changes to them have no effect."""
    return list(map(copy.copy, labels)) if is_list_of_arrays(labels) else copy.copy(labels)


def column_names(*arguments: object) -> list[ColumnName]:
    """Return those arguments that are names of columns, as opposed to arrays of labels or None."""
    return list(filter(_is_column_name, arguments))


def _is_column_name(argument: object) -> bool:
    """Whether an argument names a column: it is text, or a single value other than None."""
    if isinstance(argument, str):
        return True
    return argument is not None and not isinstance(argument, Sized)


def is_list_of_arrays(labels: object) -> TypeGuard[Sequence[Container]]:
    """Whether `labels` is a list or tuple of arrays, and not of single labels.

    Only the first item is looked at. Text and tuples count as single labels.
    """
    if not isinstance(labels, list | tuple) or not labels:
        return False
    first = labels[0]
    return isinstance(first, Sized) and not isinstance(first, str | bytes | tuple)


def is_list_of_factors(labels: object) -> bool:
    """Whether `labels` lists factors, as arrays or a few distinct names, and not rows' labels."""
    if not isinstance(labels, list | tuple):
        return False
    if is_list_of_arrays(labels):
        return True
    is_all_text = set(map(type, labels)) == {str}
    return is_all_text and len(set(labels)) == len(labels) <= _MAX_FACTOR_NAMES


def renumbered(codes: Indices) -> Indices:
    """Renumber codes as 0, 1, 2, ... in order of first appearance.

    One sample's codes skip the numbers of any labels that only other samples have.
    """
    new_codes, _ = codes_by_first_appearance(codes)
    return new_codes


def stable_order(codes: Indices) -> Indices:
    """A stable argsort of codes of 0 or more. They are narrowed, so that NumPy sorts by radix."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def crossed_levels(factors: Sequence[Indices], n_rows: int) -> Indices:
    """A code from 0 for each combination of the factors' levels."""
    levels = np.zeros(n_rows, dtype=np.intp)
    for factor in factors:
        levels = renumbered(levels * (factor.max() + 1) + factor)
    return levels


def is_nested_in(inner: Indices, outer: Indices) -> bool:
    """Whether one factor is nested in another: rows with one `inner` code share an `outer` code."""
    outer_of_inner = np.empty(inner.max() + 1, dtype=np.intp)
    outer_of_inner[inner] = outer
    return bool(np.all(outer_of_inner[inner] == outer))


@dataclass(frozen=True)
class Groups:
    """The groups that `by` makes, in the order in which they are shown."""

    titles: tuple[ColumnName, ...]  # the heading of each grouping column
    categories: tuple[tuple[Label, ...] | None, ...]  # each grouping column's declared order
    keys: tuple[tuple[Label, ...], ...]  # for each group, its label in each grouping column
    rows: list[list[Indices]]  # for each group, its rows in each sample
    streams: list[int]  # each group's position in sorted order, which numbers its random stream


def grouping_column_names(by: RowLabels, data: Samples) -> list[ColumnName]:
    """Return the names of the columns that `by` refers to, before `data` has been read.

    A list with any item that is not a column or index level of `data` is taken to be the labels of
    rows, and so names no columns.
    """
    if not isinstance(by, list | tuple):
        return column_names(by)
    first_sample = data[0] if isinstance(data, list | tuple) and data else data
    frame = as_frame(first_sample)
    available = []
    if frame is not None:
        available = [*frame.columns, *getattr(index_of(frame), "names", ())]
    names = column_names(*by)
    return names if all(name in available for name in names) else []


def groups(by: RowLabels, data: Data) -> Groups:
    """Split the rows in use into a group for each combination of labels that occurs.

    `by` is a column's name, an array or list of labels, or a list of names and arrays.
    """
    factors = _grouping_factors(by, data)
    if not factors:
        raise ValueError("`by` must be a column's name, an array of labels, or a list of those.")
    columns = [_coded_labels("by", factor, data, advice="") for factor in factors]

    n_rows = sum(data.sizes)
    group_of_row = np.zeros(n_rows, dtype=np.intp)
    for column in columns:
        pairs = group_of_row * len(column.distinct) + column.codes
        group_of_row, first_rows = codes_by_first_appearance(pairs)

    shown_order = _group_order(columns, first_rows, use_categories=True)
    sorted_order = shown_order
    if any(column.categories for column in columns):
        sorted_order = _group_order(columns, first_rows, use_categories=False)
    rows_by_sample = [
        _rows_of_each_code(codes, n_codes=len(first_rows))
        for codes in _split_by_sample(group_of_row, data)
    ]
    keys, rows = [], []
    for group in shown_order:
        first_row = first_rows[group]
        keys.append(tuple(column.labels[column.codes[first_row]] for column in columns))
        rows.append([rows_by_group[group] for rows_by_group in rows_by_sample])
    return Groups(
        titles=tuple(_title(factor, i, len(factors)) for i, factor in enumerate(factors)),
        categories=tuple(column.categories for column in columns),
        keys=tuple(keys),
        rows=rows,
        streams=np.argsort(sorted_order)[shown_order].tolist(),
    )


def _grouping_factors(by: RowLabels, data: Data) -> list[RowLabels]:
    """Return `by` as a list with one item for each grouping column.

    A list is ambiguous. It is a single column if it has an array of the right length for each of
    several samples, or a label for each row.
    """
    if not isinstance(by, list | tuple):
        return [by]
    sizes = [sample.n_given for sample in data.samples]
    if is_list_of_arrays(by):
        is_one_per_sample = len(sizes) > 1 and list(map(length_hint, by)) == sizes
        return [by] if is_one_per_sample else list(by)
    frame = data.samples[0].frame
    names = [] if frame is None else frame.columns
    is_one_per_row = len(by) == sum(sizes) and not all(item in names for item in by)
    return [by] if is_one_per_row else list(by)


def _group_order(columns: Sequence[Coded], first_rows: Indices, use_categories: bool) -> Indices:
    """Order the groups by their labels in the first column, then in the second, and so on."""
    ranks = [column.ranks(use_categories)[first_rows] for column in columns]
    return np.lexsort(ranks[::-1])  # which sorts by its last key first


def _rows_of_each_code(codes: Indices, n_codes: int) -> list[Indices]:
    """Return a list whose entry `i` holds the rows with code `i`, in their original order."""
    ends = np.cumsum(np.bincount(codes, minlength=n_codes))
    return np.split(stable_order(codes), ends)


def _title(factor: RowLabels, position: int, n_factors: int) -> ColumnName:
    """Return the heading of a grouping column: its name if it has one, and otherwise a default."""
    name = factor if _is_column_name(factor) else getattr(factor, "name", None)
    if name not in (None, ""):
        return name
    return "group" if n_factors == 1 else f"group_{position}"


def _split_by_sample(codes: Indices, data: Data) -> list[Indices]:
    return np.split(codes, np.cumsum(data.sizes)[:-1])


def _coded_labels(name: str, labels: RowLabels, data: Data, advice: str) -> Coded:
    """Code the labels of the rows in use, for all the samples in turn. None may be missing."""
    column = joined(list(map(coded, _labels_in_use(name, labels, data, advice))))
    if n_missing := np.count_nonzero(column.codes < 0):
        raise ValueError(f"`{name}` has {n_missing:,} missing label(s); drop or label those rows.")
    return column


def _labels_in_use(name: str, labels: RowLabels, data: Data, advice: str) -> list[Values]:
    """Return, for each sample, the labels of the rows in use."""
    columns = _labels_as_given(name, labels, data.samples, advice)
    return [
        column if sample.rows is None else column[sample.rows]
        for column, sample in zip(columns, data.samples, strict=True)
    ]


def _labels_as_given(
    name: str, labels: RowLabels, samples: Sequence[Sample], advice: str
) -> list[Values]:
    """Return, for each sample, the labels of every row that the user gave."""
    if _is_column_name(labels):
        return [_named_column(name, labels, sample) for sample in samples]
    if is_list_of_arrays(labels):
        if len(labels) != len(samples):
            raise UnmatchedRows(
                f"`{name}` must be one array of labels, or one for each unpaired sample. {advice}"
            )
        return [
            _checked_labels(name, array, [sample], advice)
            for array, sample in zip(labels, samples, strict=True)
        ]
    all_labels = _checked_labels(name, labels, samples, advice)
    ends = np.cumsum([sample.n_given for sample in samples]).tolist()
    return [
        all_labels[end - sample.n_given : end] for end, sample in zip(ends, samples, strict=True)
    ]


def _named_column(name: str, column: ColumnName, sample: Sample) -> Values:
    """Look up a column of the sample's frame, or else a level of its pandas index."""
    if sample.frame is not None and column in sample.frame.columns:
        return sample.frame.get_column(column)
    if sample.index is not None and column in sample.index.names:
        return as_labels(sample.index.get_level_values(column))
    raise UnmatchedRows(
        f"`{name}` names a column {column!r} that `data` does not have, or has twice; pass a frame "
        "that has it, or the labels themselves."
    )


def _checked_labels(name: str, labels: RowLabels, samples: Sequence[Sample], advice: str) -> Values:
    """Convert an array of labels, and check that it lines up with these samples' rows in turn."""
    n_rows = sum(sample.n_given for sample in samples)
    values = as_labels(labels)
    if values.shape != (n_rows,):
        raise UnmatchedRows(
            f"`{name}` needs one value for each of {n_rows:,} rows, not {values.shape}. {advice}"
        )
    index = index_of(labels)
    if len(samples) == 1:
        check_indexes(f"`{name}` and `data`", index, samples[0].index)
    elif _has_rows_in_another_order(index, samples):
        raise UnmatchedRows(
            f"`{name}` lists the rows in another order than the samples do. Pass one for each "
            "sample, as in `(a['g'], b['g'])`."
        )
    return values


def _has_rows_in_another_order(index: PandasIndex, samples: Sequence[Sample]) -> bool:
    """Whether a pandas index holds the same labels as the samples' indexes in turn, reordered."""
    if index is None or any(sample.index is None for sample in samples):
        return False
    joint = samples[0].index.append([sample.index for sample in samples[1:]])
    return joint.is_unique and not joint.equals(index) and joint.isin(index).all()


def count_runs(labels: Array) -> int:
    """The number of stretches of equal neighbouring labels."""
    return 1 + int(np.count_nonzero(labels[1:] != labels[:-1]))
