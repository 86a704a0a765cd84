"""The labels of strata, clusters and groups, matched to the rows that are in use."""

import copy
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.coding import Coded, as_labels, coded, in_order_of_appearance, joined
from fastboot._data.columns import Values
from fastboot._data.containers import as_frame, check_indexes, index_of
from fastboot._data.samples import Data, Sample
from fastboot._typing import Floats, Indices

ZIP_THEM = "To combine several columns, pass a list of tuples, as `list(zip(a, b))` gives."
_MOST_FACTORS = 6


def label_codes(name: str, labels: Any, data: Data, if_several: str = ZIP_THEM) -> list[Indices]:
    """A code for each row in use of each sample; equal labels get equal codes across samples.

    `if_several` is the advice to someone who passes more than one column of labels.
    """
    return _by_sample(_coded(name, labels, data, if_several).codes, data)


def numbers_by_row(name: str, given: Any, data: Data) -> list[Floats]:
    """Of each sample's rows in use. They are given as labels are; a missing one is NaN."""
    try:
        return [np.array(as_array(each), np.float64) for each in _in_use(name, given, data, "")]
    except (TypeError, ValueError) as error:
        if name in str(error):
            raise
        raise TypeError(f"`{name}` must hold numbers.") from None


def snapshot(labels: Any) -> Any:
    """A copy that the user's later changes do not reach."""
    return list(map(copy.copy, labels)) if is_several(labels) else copy.copy(labels)


def column_names(*labels: Any) -> list[Any]:
    """Those of the labels that name columns."""
    return list(filter(_is_name, labels))


def is_list_of_factors(labels: Any) -> bool:
    """Whether it is a few arrays or distinct names, and so not the labels of rows."""
    if not isinstance(labels, list | tuple) or is_several(labels):
        return is_several(labels)
    return {*map(type, labels)} == {str} and len(set(labels)) == len(labels) <= _MOST_FACTORS


def renumbered(codes: Indices) -> Indices:
    """One sample's codes, without the gaps that the other samples' labels leave."""
    return in_order_of_appearance(codes)[0]


@dataclass(frozen=True)
class Groups:
    """The groups of `by`, in the order in which they are shown."""

    titles: tuple[Any, ...]  # of the columns that make them
    categories: tuple[tuple[Any, ...] | None, ...]  # each column's declared order
    keys: tuple[tuple[Any, ...], ...]
    rows: list[list[Indices]]  # of each group, in each sample
    streams: list[int]  # each group's place in sorted order, which numbers its random stream


def by_columns(by: Any, data: Any) -> list[Any]:
    """The names in `by`. A list in which some are no column of `data` is one of labels."""
    if not isinstance(by, list | tuple):
        return column_names(by)
    frame = as_frame(data[0] if isinstance(data, list | tuple) and data else data)
    known = [] if frame is None else [*frame.columns, *getattr(index_of(frame), "names", ())]
    return column_names(*by) if all(name in known for name in column_names(*by)) else []


def groups(by: Any, data: Data) -> Groups:
    """`by` is a name, an array or list of labels, or a list of names and arrays."""
    first, given = data.samples[0], [by]
    if isinstance(by, list | tuple):
        names = [] if first.frame is None else first.frame.columns
        sizes = [sample.n_given for sample in data.samples]
        is_by_sample = sizes[1:] and is_several(by) and list(map(length_hint, by)) == sizes
        is_listing = len(by) != sum(sizes) or is_several(by) or all(e in names for e in by)
        if is_listing and not is_by_sample:
            given = list(by)
    if not given:
        raise ValueError("`by` must be a column's name, an array of labels, or a list of those.")
    columns = [_coded("by", each, data, "") for each in given]
    codes = np.zeros(sum(data.sizes), dtype=np.intp)
    for column in columns:
        codes, first_rows = in_order_of_appearance(codes * len(codes) + column.codes)

    def order(declared: bool) -> Indices:
        return np.lexsort([each.ranks(declared)[first_rows] for each in reversed(columns)])

    shown, count = order(declared=True), len(first_rows)
    rows = [
        np.split(np.argsort(own, kind="stable"), np.cumsum(np.bincount(own, minlength=count)))
        for own in _by_sample(codes, data)
    ]
    return Groups(
        tuple(_title(each, i, len(given)) for i, each in enumerate(given)),
        tuple(column.categories for column in columns),
        tuple(tuple(c.labels[c.codes[first_rows[i]]] for c in columns) for i in shown),
        [[of_sample[i] for of_sample in rows] for i in shown],
        np.argsort(order(declared=False))[shown].tolist(),
    )


def _title(given: Any, position: int, count: int) -> Any:
    name = given if _is_name(given) else getattr(given, "name", None)
    return name if name not in (None, "") else "group" if count == 1 else f"group_{position}"


def _by_sample(codes: Indices, data: Data) -> list[Indices]:
    return np.split(codes, np.cumsum(data.sizes)[:-1])


def _is_name(labels: Any) -> bool:
    return isinstance(labels, str) or not (labels is None or isinstance(labels, Sized))


def is_several(labels: Any) -> bool:
    first = labels[0] if isinstance(labels, list | tuple) and labels else None
    return isinstance(first, Sized) and not isinstance(first, str | bytes | tuple)


def _coded(name: str, labels: Any, data: Data, if_several: str) -> Coded:
    found = joined(list(map(coded, _in_use(name, labels, data, if_several))))
    if n_missing := np.count_nonzero(found.codes < 0):
        raise ValueError(f"`{name}` has {n_missing:,} missing label(s); drop or label those rows.")
    return found


def _in_use(name: str, labels: Any, data: Data, if_several: str) -> list[Values]:
    """`labels` is a column's name, an array for each sample, or one array for all of their rows."""
    samples = data.samples
    if _is_name(labels):
        given = [_column(name, labels, sample) for sample in samples]
    elif is_several(labels):
        if len(labels) != len(samples):
            raise ValueError(
                f"`{name}` must be one array of labels, or one for each unpaired sample. "
                + if_several
            )
        given = [_aligned(name, e, [s], if_several) for e, s in zip(labels, samples, strict=True)]
    else:
        whole = _aligned(name, labels, samples, if_several)
        ends = np.cumsum([sample.n_given for sample in samples]).tolist()
        given = [whole[end - s.n_given : end] for end, s in zip(ends, samples, strict=True)]
    return [a if s.rows is None else a[s.rows] for a, s in zip(given, samples, strict=True)]


def _column(name: str, column: Any, sample: Sample) -> Values:
    if sample.frame is not None and column in sample.frame.columns:
        return sample.frame.get_column(column)
    if sample.index is not None and column in sample.index.names:
        return as_labels(sample.index.get_level_values(column))
    raise ValueError(
        f"`{name}` names a column {column!r} that `data` does not have, or has twice; pass a frame "
        "that has it, or the labels themselves."
    )


def _aligned(name: str, labels: Any, samples: Sequence[Sample], if_several: str) -> Values:
    n_rows, values = sum(sample.n_given for sample in samples), as_labels(labels)
    if values.shape != (n_rows,):
        raise ValueError(
            f"`{name}` needs one value for each of {n_rows:,} rows, not {values.shape}. "
            + if_several
        )
    if len(samples) == 1:
        check_indexes(f"`{name}` and `data`", index_of(labels), samples[0].index)
    elif (own := index_of(labels)) is not None and all(s.index is not None for s in samples):
        joint = samples[0].index.append([each.index for each in samples[1:]])
        if joint.is_unique and not joint.equals(own) and joint.isin(own).all():
            raise ValueError(
                f"`{name}` lists the rows in another order than the samples do. Pass one for each "
                "sample, as in `(a['g'], b['g'])`."
            )
    return values


def lies_within(inner: Indices, outer: Indices) -> bool:
    of_inner = np.empty(inner.max() + 1, dtype=np.intp)
    of_inner[inner] = outer
    return bool(np.all(of_inner[inner] == outer))
