"""Data that is never held whole: Dask collections, and large memory maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fastboot import _checks
from fastboot._data.containers import is_dask

BLOCK_CELLS = 1 << 20
_LOADABLE_CELLS = 1 << 27


class NeedsMemory(ValueError):
    """What was asked cannot be done partition by partition."""


def _is_large(value: Any) -> bool:
    if not isinstance(value, np.memmap):
        return is_dask(value)
    # A copy in memory keeps the type, and loses the file. joblib maps an ordinary array by
    # itself on the way to a worker, which must not change the result.
    on_disk = value.filename is not None and "joblib_memmapping" not in str(value.filename)
    return on_disk and value.size > BLOCK_CELLS


@dataclass(frozen=True)
class Partitions:
    """For each sample, its partitions; each holds a part of every variable, with rows first."""

    samples: list[list[tuple[Any, ...]]]
    lazy: bool  # some parts are Dask's delayed values
    loadable: bool  # it is small enough to be used as ordinary arrays, if that is the only way

    @classmethod
    def of(cls, data: Any, paired: Any, axis: Any, whole_rows: Any) -> "Partitions | None":
        """None for data that is simply in memory."""
        several = isinstance(data, list | tuple)
        given = data if several and len(data) and hasattr(data[0], "__len__") else [data]
        if not any(map(_is_large, given)):
            return None
        paired, axis = _checks.flag("paired", paired), _checks.integer("axis", axis)
        if any(
            is_dask(each)
            and not (hasattr(each, "to_delayed") and hasattr(type(each), "ndim") and each.ndim)
            for each in given
        ):
            raise TypeError(
                "A Dask sample in `data` must be an array with rows, or a frame or Series."
            )
        if not (several or whole_rows or hasattr(data, "columns")) and data.ndim > 1:
            raise ValueError("Pass a large array with several axes as one sample: `(array,)`.")
        given = [_rows_first(each, axis) for each in given]
        samples = [given] if paired else [[each] for each in given]
        lazy = any(map(is_dask, given))
        loadable = not lazy and sum(map(np.size, given)) <= _LOADABLE_CELLS
        return cls(list(map(_partitioned, samples)), lazy, loadable)


def _rows_first(value: Any, axis: int) -> Any:
    return value if normalize_axis_index(axis, np.ndim(value)) == 0 else np.moveaxis(value, axis, 0)


def _partitioned(variables: Sequence[Any]) -> list[tuple[Any, ...]]:
    if not any(map(is_dask, variables)):
        if len({len(each) for each in variables}) > 1:
            raise ValueError("With `paired=True`, samples need one length along `axis`.")
        return list(blocks(variables))
    chunks = next((each.chunks[0] for each in variables if _has_chunks(each)), None)
    parts = [_delayed_parts(each, chunks) for each in variables]
    # Dask merges small files, the more the fewer columns it reads.
    if len(set(map(len, parts))) > 1:
        parts = [_delayed_parts(each, chunks, optimize=False) for each in variables]
    if len(set(map(len, parts))) > 1:
        raise ValueError("Paired samples need the same partitions; put them in one Dask frame.")
    return list(zip(*parts, strict=True))


def _has_chunks(variable: Any) -> bool:
    """A frame may have a column of that name."""
    return is_dask(variable) and hasattr(type(variable), "chunks")


def _delayed_parts(
    variable: Any, chunks: tuple[float, ...] | None, optimize: bool = True
) -> list[Any]:
    if is_dask(variable) and not _has_chunks(variable):
        return list(variable.to_delayed(optimize_graph=optimize))
    import dask.array

    array = dask.array.asarray(variable)
    rows = {0: chunks} if chunks and not np.isnan([*chunks, array.shape[0]]).any() else {}
    if rows and sum(chunks or ()) != len(array):
        raise ValueError("With `paired=True`, samples need one length along `axis`.")
    if layout := rows | dict.fromkeys(range(1, array.ndim), -1):
        array = array.rechunk(layout)
    return list(array.to_delayed().ravel())


def blocks(variables: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Views of a few rows at a time."""
    width = sum(math.prod(np.shape(each)[1:]) for each in variables)
    step = max(1, BLOCK_CELLS // max(width, 1))
    for start in range(0, max(map(len, variables)), step):
        yield tuple(getattr(each, "iloc", each)[start : start + step] for each in variables)
