"""Labels of any type as small integers, without changing what they are.

Labels never pass through floats or a common dtype, which would merge long integers, drop time
zones and turn mixed types into text.
"""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import is_missing, is_missing_value
from fastboot._data.columns import Values
from fastboot._data.containers import as_series, is_pandas
from fastboot._typing import Array, Indices

_CHUNK = 1 << 16  # labels coded between two chances for Ctrl-C


@dataclass(frozen=True)
class Coded:
    """Codes count the distinct labels in order of first appearance; a missing label is -1."""

    codes: Indices
    firsts: Values  # the label behind each code
    categories: tuple[Any, ...] | None = None  # their declared order, if they have one

    @cached_property
    def labels(self) -> list[Any]:
        return _listed(self.firsts)

    def order(self, declared: bool = True) -> list[int]:
        """The codes, by the labels' declared order or else sorted."""
        if self.categories is None or not declared:
            return sorting(self.labels)
        places = {label: i for i, label in enumerate(self.categories)}
        return sorting([places[label] for label in self.labels])

    def ranks(self, declared: bool = True) -> Indices:
        """Each row's place in that order, or -1."""
        return np.append(np.argsort(self.order(declared)), -1)[self.codes]


def as_labels(container: Any) -> Values:
    if isinstance(container, list | tuple):  # NumPy would make a matrix of tuples
        return np.fromiter(container, dtype=object, count=len(container))
    if isinstance(container, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(container), np.array(None), container.data.astype(object)
        )
    series = as_series(container)
    return np.asarray(container) if series is None else series


def coded(labels: Values) -> Coded:
    missing = is_missing(labels)
    present = labels[np.flatnonzero(~missing)] if missing.any() else labels
    own, first_rows = in_order_of_appearance(_as_integers(present))
    codes = np.full(len(missing), -1, dtype=np.intp)
    codes[~missing] = own
    return Coded(codes, present[first_rows], _categories(labels))


def joined(parts: Sequence[Coded]) -> Coded:
    """Equal labels get equal codes, whatever dtype each part holds them in."""
    if len(parts) == 1:
        return parts[0]
    seen: dict[Any, int] = {}
    codes = [
        np.array([*(seen.setdefault(label, len(seen)) for label in part.labels), -1])[part.codes]
        for part in parts
    ]
    declared = [part.categories for part in parts if part.categories is not None]
    categories = tuple(dict.fromkeys(sum(declared, ()))) if len(declared) == len(parts) else None
    return Coded(np.concatenate(codes), np.fromiter(seen, dtype=object), categories)


def in_order_of_appearance(labels: Array) -> tuple[Indices, Indices]:
    """Codes for numbers, which then do not depend on the names, and the first row of each."""
    n_rows = len(labels)
    if not (n_rows and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < n_rows):
        labels = np.unique(labels, return_inverse=True)[1]
    first_rows = np.full(int(labels.max(initial=0)) + 1, n_rows)
    np.minimum.at(first_rows, labels, np.arange(n_rows))
    order = np.argsort(first_rows)
    return np.argsort(order)[labels], first_rows[order[: np.count_nonzero(first_rows < n_rows)]]


def canonical(label: Any) -> Any:
    """NaN does not equal itself, so a missing label is None."""
    if type(label) is tuple:
        return tuple(map(canonical, label))
    return None if type(label) is not int and is_missing_value(label) else label


def sorting(labels: Sequence[Any]) -> list[int]:
    """The positions that sort labels of any types: numbers first, and text last."""
    try:
        return sorted(range(len(labels)), key=lambda i: _sort_key(labels[i]))
    except TypeError:  # some objects have no order
        return list(range(len(labels)))


def _sort_key(label: Any) -> tuple[int, str, Any]:
    if isinstance(label, str):
        return 2, "", label
    if isinstance(label, numbers.Real | Decimal | np.bool_):
        return 0, "", label
    inner = tuple(map(_sort_key, label)) if isinstance(label, tuple) else label
    return 1, type(label).__name__, inner


def _as_integers(labels: Values) -> Array:
    """Numbers or times that are equal just where the labels are."""
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind in "biufmM":
            return labels
    elif is_pandas(labels.to_native()) and hasattr(labels.to_native(), "cat"):
        return labels.to_native().cat.codes.to_numpy()
    elif labels.dtype not in (nw.Int128, nw.UInt128) and (
        labels.dtype.is_integer() or labels.dtype.is_float() or labels.dtype == nw.Datetime
    ):
        return labels.to_numpy()
    seen: dict[Any, int] = {}
    chunks = (_listed(labels[i : i + _CHUNK]) for i in range(0, len(labels), _CHUNK))
    codes = (seen.setdefault(label, len(seen)) for chunk in chunks for label in chunk)
    return np.fromiter(codes, dtype=np.intp, count=len(labels))


def _listed(labels: Values) -> list[Any]:
    if isinstance(labels, nw.Series):
        return labels.to_list()
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _categories(labels: Values) -> tuple[Any, ...] | None:
    if isinstance(labels, np.ndarray):
        return None
    native = labels.to_native()
    declared: Iterable[Any] | None = None
    if is_pandas(native):
        declared = native.cat.categories.tolist() if hasattr(native, "cat") else None
    elif isinstance(labels.dtype, nw.Enum):
        declared = labels.dtype.categories
    return None if declared is None else tuple(declared)
