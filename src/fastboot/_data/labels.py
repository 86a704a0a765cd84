"""Labels of strata, clusters and groups, as small integers."""

import copy
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array, is_missing
from fastboot._data.samples import Data, Sample, index_of
from fastboot._typing import Array, Indices


def label_codes(name: str, labels: Any, data: Data) -> list[Indices]:
    """A code for each row in use of each sample; equal labels get equal codes across samples."""
    codes = factorize(name, _labels_in_use(name, labels, data))[0]
    return np.split(codes, np.cumsum(data.sizes)[:-1])


def snapshot(labels: Any) -> Any:
    """A copy that the user's later changes do not reach."""
    return list(map(copy.copy, labels)) if _one_for_each_sample(labels) else copy.copy(labels)


def _one_for_each_sample(labels: Any) -> bool:
    first = labels[0] if isinstance(labels, list | tuple) and labels else None
    return isinstance(first, Sized) and not isinstance(first, str | tuple)


def column_names(*labels: Any) -> list[Any]:
    """Those of the labels that name columns."""
    return [each for each in labels if _is_name(each)]


def groups(columns: Sequence[Any], data: Data) -> dict[tuple[Any, ...], list[Indices]]:
    """For each combination of the columns' values, in order, its rows in each sample."""
    arrays = [_labels_in_use("by", column, data) for column in columns]
    codes = np.zeros(sum(data.sizes), dtype=np.intp)
    for array in arrays:
        codes, first_rows = factorize("by", codes * len(codes) + factorize("by", array)[0])
    keys = list(zip(*(array[first_rows] for array in arrays), strict=True))
    rows = [
        np.split(np.argsort(own, kind="stable"), np.cumsum(np.bincount(own, minlength=len(keys))))
        for own in np.split(codes, np.cumsum(data.sizes)[:-1])
    ]
    order = sorted(range(len(keys)), key=lambda i: [(isinstance(v, str), v) for v in keys[i]])
    return {keys[i]: [of_sample[i] for of_sample in rows] for i in order}


def _labels_in_use(name: str, labels: Any, data: Data) -> Array:
    """`labels` is a column's name, an array for each sample, or one array for all of their rows."""
    samples = data.samples
    if _is_name(labels):
        return np.concatenate([_column(name, labels, sample) for sample in samples])
    if _one_for_each_sample(labels):
        if len(labels) != len(samples):
            raise ValueError(
                f"`{name}` must be one array of labels, or one for each unpaired sample."
            )
        arrays = [_aligned(name, each, [s]) for each, s in zip(labels, samples, strict=True)]
    else:
        edges = np.cumsum([sample.n_given for sample in samples])
        arrays = np.split(_aligned(name, labels, samples), edges[:-1])
    in_use = [a if s.rows is None else a[s.rows] for a, s in zip(arrays, samples, strict=True)]
    return np.concatenate(in_use)


def factorize(name: str, labels: Array) -> tuple[Indices, Indices]:
    """Codes in order of first appearance, so that names do not matter, and those first rows."""
    n_missing = np.count_nonzero(is_missing(labels))
    if n_missing:
        raise ValueError(f"`{name}` has {n_missing:,} missing label(s); drop or label those rows.")
    if labels.dtype == object:
        seen: dict[Any, int] = {}
        labels = np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)
    n_rows = len(labels)
    if not (n_rows and labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < n_rows):
        labels = np.unique(labels, return_inverse=True)[1]
    first_rows = np.full(int(labels.max(initial=0)) + 1, n_rows)
    np.minimum.at(first_rows, labels, np.arange(n_rows))
    order = np.argsort(first_rows)
    return np.argsort(order)[labels], first_rows[order[: np.count_nonzero(first_rows < n_rows)]]


def renumbered(codes: Indices) -> Indices:
    """One sample's codes, without the gaps that the other samples' labels leave."""
    return factorize("labels", codes)[0]


def _is_name(labels: Any) -> bool:
    return isinstance(labels, str | int)


def _column(name: str, column: Any, sample: Sample) -> Array:
    if sample.frame is None or column not in sample.frame.columns:
        raise ValueError(
            f"`{name}` names a column {column!r} that `data` does not have; pass a frame that "
            "has it, or the labels themselves."
        )
    values = sample.frame.get_column(column)
    return as_array(values if sample.rows is None else values[sample.rows])


def _aligned(name: str, labels: Any, samples: Sequence[Sample]) -> Array:
    n_rows = sum(sample.n_given for sample in samples)
    is_list = isinstance(labels, list | tuple)
    # NumPy would turn a list of mixed labels into text, and one of tuples into a matrix.
    array = np.fromiter(labels, dtype=object) if is_list else as_array(labels)
    if array.shape != (n_rows,):
        raise ValueError(
            f"`{name}` needs one label for each of {n_rows:,} rows, not {array.shape}. "
            "To combine several columns, pass a list of tuples, as `list(zip(a, b))` gives."
        )
    own, theirs = index_of(labels), samples[0].index
    if len(samples) == 1 and own is not None and theirs is not None and not own.equals(theirs):
        raise ValueError(
            f"`{name}` and `data` have different indexes. Align them first, or pass "
            "`.to_numpy()` to match them by position."
        )
    return array
