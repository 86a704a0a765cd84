"""Codes labels of any type as small integers, without changing the labels themselves.

Labels never pass through floats or a common dtype, which would merge long integers, drop time
zones and turn mixed types into text.
"""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import is_missing, is_missing_value
from fastboot._data.columns import Values
from fastboot._data.containers import Container, as_series, is_pandas
from fastboot._typing import Array, Indices

Label = Any  # a hashable value of any type, such as text, a number, a date or a tuple

_MISSING_CODE = -1
_LABELS_PER_CHUNK = 1 << 16  # few enough that Ctrl-C is soon noticed, between two chunks
_NUMBERS, _OTHER_TYPES, _TEXT = range(3)  # the order in which labels of mixed types are sorted


@dataclass(frozen=True)
class Coded:
    """A column of labels as integer codes, much like a factor in R.

    The distinct labels are numbered from 0 in order of first appearance. A missing label is -1.
    """

    codes: Indices  # one for each row
    distinct: Values  # the label of each code
    categories: tuple[Label, ...] | None = None  # the declared order, if the column is categorical

    @cached_property
    def labels(self) -> list[Label]:
        """The label of each code, as a list."""
        return _to_list(self.distinct)

    def order(self, use_categories: bool = True) -> list[int]:
        """Return the codes in the order of their labels: the declared order, or else sorted."""
        if self.categories is None or not use_categories:
            return sorting(self.labels)
        position_of = {label: i for i, label in enumerate(self.categories)}
        return sorting([position_of[label] for label in self.labels])

    def ranks(self, use_categories: bool = True) -> Indices:
        """Return, for each row, the position of its label in `order`, or -1 if it is missing."""
        rank_of_code = np.argsort(self.order(use_categories))
        # A code of -1 picks the last entry.
        return np.append(rank_of_code, _MISSING_CODE)[self.codes]


def as_labels(container: Container) -> Values:
    """Convert a container of labels to an array or a wrapped Series, keeping each label's type."""
    if isinstance(container, list | tuple):  # `np.asarray` would make tuples into a matrix
        return np.fromiter(container, dtype=object, count=len(container))
    if isinstance(container, np.ma.MaskedArray):
        is_masked = np.ma.getmaskarray(container)
        return np.where(is_masked, np.array(None), container.data.astype(object))
    series = as_series(container)
    return np.asarray(container) if series is None else series


def coded(labels: Values) -> Coded:
    """Code one column of labels as integers."""
    codes, first_rows = codes_by_first_appearance(_numeric_stand_ins(labels))
    distinct = labels[first_rows]
    missing = is_missing(distinct)
    if missing.any():
        codes = np.where(missing, _MISSING_CODE, np.cumsum(~missing) - 1)[codes]
        distinct = distinct[np.flatnonzero(~missing)]
    return Coded(codes, distinct, _declared_categories(labels))


def joined(columns: Sequence[Coded]) -> Coded:
    """Concatenate coded columns. Equal labels get equal codes, whatever each column's dtype.

    The result has a declared order only if every column has one.
    """
    if len(columns) == 1:
        return columns[0]
    code_of: dict[Hashable, int] = {}
    codes = []
    for column in columns:
        new_codes = [code_of.setdefault(label, len(code_of)) for label in column.labels]
        # A code of -1 picks the last entry.
        codes.append(np.array([*new_codes, _MISSING_CODE])[column.codes])
    orders = [column.categories for column in columns if column.categories is not None]
    categories = None
    if len(orders) == len(columns):
        categories = tuple(dict.fromkeys(itertools.chain(*orders)))  # each label once
    return Coded(np.concatenate(codes), np.fromiter(code_of, dtype=object), categories)


def codes_by_first_appearance(labels: Array) -> tuple[Indices, Indices]:
    """Number the distinct values of an array of numbers or times, in order of first appearance.

    Returns the code of each row, and the first row of each code. Such codes stay the same if the
    labels are renamed.
    """
    n_rows = len(labels)
    are_small_integers = (
        n_rows > 0 and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < n_rows
    )
    if not are_small_integers:
        _, labels = np.unique(labels, return_inverse=True)
    # An integer that never appears keeps `n_rows` as its first row, and so is sorted last.
    first_rows = np.full(int(labels.max(initial=0)) + 1, n_rows)
    np.minimum.at(first_rows, labels, np.arange(n_rows))
    order = np.argsort(first_rows)
    n_distinct = np.count_nonzero(first_rows < n_rows)
    return np.argsort(order)[labels], first_rows[order[:n_distinct]]


def sorted_codes(numbers: Indices) -> tuple[Indices, Indices]:
    """As `np.unique` with `return_inverse`, for integers from 0. Small ones need no sort."""
    if numbers.max() > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    occurs = np.zeros(numbers.max() + 1, dtype=bool)
    occurs[numbers] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[numbers]


def canonical(label: Label) -> Label:
    """Return the label with None for any missing value in it, since NaN does not equal itself."""
    if type(label) is tuple:
        return tuple(map(canonical, label))
    if type(label) is int:  # common, and never missing
        return label
    return None if is_missing_value(label) else label


def sorting(labels: Sequence[Label]) -> list[int]:
    """Return the positions that sort labels of any types: numbers first, and text last.

    Labels that cannot be compared are all left in their order.
    """
    try:
        return sorted(range(len(labels)), key=lambda i: _sort_key(labels[i]))
    except TypeError:
        return list(range(len(labels)))


def _sort_key(label: object) -> tuple[int, str, object]:
    """Return a key under which a label is compared only with labels of its own kind."""
    if isinstance(label, str):
        return _TEXT, "", label
    if isinstance(label, numbers.Real | Decimal | np.bool_):
        return _NUMBERS, "", label
    value = tuple(map(_sort_key, label)) if isinstance(label, tuple) else label
    return _OTHER_TYPES, type(label).__name__, value


def _numeric_stand_ins(labels: Values) -> Array:
    """Return an array of numbers or times that are equal exactly where the labels are equal.

    Missing labels may be equal to each other or not.
    """
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind in "biufmM":  # real numbers, durations and dates
            return labels
    elif is_pandas(labels.to_native()):
        if labels.to_native().dtype != object:  # among objects, pandas cuts text at a null byte
            return labels.to_native().factorize()[0] + 1
    elif isinstance(labels.dtype, nw.String | nw.Categorical | nw.Enum):
        text = labels.cast(nw.String)
        distinct = text.unique().to_list()
        return text.replace_strict(distinct, list(range(len(distinct)))).to_numpy()
    elif labels.dtype.is_float() or labels.dtype in (nw.Datetime, nw.Duration):
        return labels.to_numpy()
    elif labels.dtype == nw.Time:  # Python's times have no nanoseconds
        return _codes_by_hashing(labels.cast(nw.Int64))
    elif labels.dtype.is_integer() and labels.dtype not in (nw.Int128, nw.UInt128):
        return _codes_by_hashing(labels) if labels.null_count() else labels.to_numpy()
    return _codes_by_hashing(labels)


def _codes_by_hashing(labels: Values) -> Indices:
    """Code labels of any hashable type, one at a time."""
    starts = range(0, len(labels), _LABELS_PER_CHUNK)
    chunks = (_to_list(labels[start : start + _LABELS_PER_CHUNK]) for start in starts)
    code_of: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    codes = map(code_of.__getitem__, itertools.chain.from_iterable(chunks))
    return np.fromiter(codes, dtype=np.intp, count=len(labels))


def _to_list(labels: Values) -> list[Label]:
    if isinstance(labels, nw.Series):
        return labels.to_list()
    if labels.dtype.kind in "mM":  # `tolist` would turn some times into integers
        return list(labels)
    return labels.tolist()


def _declared_categories(labels: Values) -> tuple[Label, ...] | None:
    """Return the categories of a pandas Categorical or an Enum, in order; otherwise None."""
    if isinstance(labels, np.ndarray):
        return None
    native = labels.to_native()
    if is_pandas(native):
        return tuple(native.cat.categories.tolist()) if hasattr(native, "cat") else None
    if isinstance(labels.dtype, nw.Enum):
        return tuple(labels.dtype.categories)
    return None
