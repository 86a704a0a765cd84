"""Data that is never held whole: Dask collections, and large memory maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

BLOCK_CELLS = 1 << 20


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def _is_large(value: Any) -> bool:
    if isinstance(value, np.memmap):  # a copy in memory keeps the type, and loses the file
        return value.filename is not None and value.size > BLOCK_CELLS
    return is_dask(value)


@dataclass(frozen=True)
class Partitions:
    """For each sample, its partitions; each holds a part of every variable, with rows first."""

    samples: list[list[tuple[Any, ...]]]
    lazy: bool  # some parts are Dask's delayed values

    @classmethod
    def of(cls, data: Any, paired: bool, axis: int) -> "Partitions | None":
        """None for data that is simply in memory."""
        several = isinstance(data, list | tuple)
        given = data if several and len(data) and hasattr(data[0], "__len__") else [data]
        if not any(map(_is_large, given)):
            return None
        if any(
            is_dask(each)
            and not (hasattr(each, "to_delayed") and hasattr(type(each), "ndim") and each.ndim)
            for each in given
        ):
            raise TypeError(
                "A Dask sample in `data` must be an array with rows, or a frame or Series."
            )
        if not several and not hasattr(data, "columns") and data.ndim > 1:
            raise ValueError("Pass a large array with several axes as one sample: `(array,)`.")
        given = [_rows_first(each, axis) for each in given]
        samples = [given] if paired else [[each] for each in given]
        return cls(list(map(_partitioned, samples)), any(map(is_dask, given)))


def _rows_first(value: Any, axis: int) -> Any:
    return value if normalize_axis_index(axis, np.ndim(value)) == 0 else np.moveaxis(value, axis, 0)


def _partitioned(variables: Sequence[Any]) -> list[tuple[Any, ...]]:
    if not any(map(is_dask, variables)):
        if len({len(each) for each in variables}) > 1:
            raise ValueError("With `paired=True`, samples need one length along `axis`.")
        return list(blocks(variables))
    chunks = next((each.chunks[0] for each in variables if hasattr(each, "chunks")), None)
    parts = [_delayed_parts(each, chunks) for each in variables]
    if len(set(map(len, parts))) > 1:
        raise ValueError("Paired samples need the same partitions; put them in one Dask frame.")
    return list(zip(*parts, strict=True))


def _delayed_parts(variable: Any, chunks: tuple[float, ...] | None) -> list[Any]:
    if is_dask(variable) and not hasattr(variable, "chunks"):
        return list(variable.to_delayed())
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
