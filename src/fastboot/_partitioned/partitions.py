"""Recognises Dask collections and large memory maps, and cuts them into partitions and blocks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fastboot import _checks
from fastboot._data.containers import Container, is_dask

# One variable's rows in one partition: an array, a frame or a Series, or Dask's delayed form of it.
Piece = Any
Partition = tuple[Piece, ...]  # a piece of each variable of a sample, with rows on the first axis

_BLOCK_CELLS = 1 << 20  # the most values in a block, unless a single row has more
_LOADABLE_CELLS = 1 << 27  # the most values that may be loaded into memory as a last resort
_UNEQUAL_LENGTHS = "With `paired=True`, samples need one length along `axis`."


class NeedsMemory(ValueError):
    """What was asked cannot be done partition by partition."""


@dataclass(frozen=True)
class Partitions:
    """The user's data, cut into partitions."""

    samples: list[list[Partition]]  # the partitions of each sample
    lazy: bool  # whether some pieces are Dask's delayed values
    loadable: bool  # whether it is small enough to use as ordinary arrays, if there is no other way

    @classmethod
    def of(
        cls, data: object, paired: bool, axis: int, whole_rows: bool | None
    ) -> "Partitions | None":
        """Check the user's arguments and partition `data`. Returns None for ordinary data."""
        variables: Sequence[Container] = [data]
        if isinstance(data, list | tuple) and len(data) > 0 and hasattr(data[0], "__len__"):
            variables = data
        if not any(map(_needs_partitions, variables)):
            return None
        paired, axis = _checks.flag("paired", paired), _checks.integer("axis", axis)
        if any(is_dask(variable) and not _is_dask_with_rows(variable) for variable in variables):
            raise TypeError(
                "A Dask sample in `data` must be an array with rows, or a frame or Series."
            )
        is_bare_array = not isinstance(data, list | tuple) and not hasattr(data, "columns")
        if is_bare_array and not whole_rows and variables[0].ndim > 1:
            raise ValueError("Pass a large array with several axes as one sample: `(array,)`.")
        variables = [_with_rows_first(variable, axis) for variable in variables]
        samples = [variables] if paired else [[variable] for variable in variables]
        lazy = any(map(is_dask, variables))
        loadable = not lazy and sum(map(np.size, variables)) <= _LOADABLE_CELLS
        return cls(list(map(_partitions_of, samples)), lazy, loadable)


def _needs_partitions(variable: object) -> bool:
    """Whether a variable is Dask's, or is a user's memory map that is larger than a block."""
    if not isinstance(variable, np.memmap):
        return is_dask(variable)
    # A copy in memory keeps the type, but has no file name. And joblib maps an ordinary array by
    # itself on the way to a worker, which must not change the result.
    filename = variable.filename
    is_users_file = filename is not None and "joblib_memmapping" not in str(filename)
    return is_users_file and variable.size > _BLOCK_CELLS


def _is_dask_with_rows(value: Container) -> bool:
    """Whether a Dask object is an array, frame or Series, and not a scalar or a delayed value."""
    # A delayed value pretends to have every attribute, so `ndim` is looked for on the type.
    return hasattr(value, "to_delayed") and hasattr(type(value), "ndim") and value.ndim > 0


def _is_dask_array(variable: object) -> bool:
    # The type is asked, since a frame may have a column called "chunks".
    return is_dask(variable) and hasattr(type(variable), "chunks")


def _with_rows_first(variable: Container, axis: int) -> Container:
    if normalize_axis_index(axis, np.ndim(variable)) == 0:
        return variable
    return np.moveaxis(variable, axis, 0)


def _partitions_of(variables: Sequence[Container]) -> list[Partition]:
    """Cut the variables of one sample into partitions, all at the same rows.

    Dask data keeps its own partitions. Otherwise each block is a partition.
    """
    if not any(map(is_dask, variables)):
        if len(set(map(len, variables))) > 1:
            raise ValueError(_UNEQUAL_LENGTHS)
        return list(blocks(variables))
    dask_arrays = list(filter(_is_dask_array, variables))
    row_chunks = dask_arrays[0].chunks[0] if dask_arrays else ()
    pieces = [_delayed_pieces(variable, row_chunks, optimize=True) for variable in variables]
    if len(set(map(len, pieces))) > 1:
        # Dask's optimiser merges small files, and merges more of them when fewer columns are read.
        # So two Series of one frame may have come out with different partitions.
        pieces = [_delayed_pieces(variable, row_chunks, optimize=False) for variable in variables]
    if len(set(map(len, pieces))) > 1:
        raise ValueError("Paired samples need the same partitions; put them in one Dask frame.")
    return list(zip(*pieces, strict=True))


def _delayed_pieces(
    variable: Container, row_chunks: tuple[float, ...], optimize: bool
) -> list[Piece]:
    """Return one of Dask's delayed values for each partition of a variable.

    A Dask frame or Series keeps its partitions. An array is cut into whole rows, with `row_chunks`
    rows in each piece if those numbers are known. Dask gives an unknown length as NaN.
    """
    if is_dask(variable) and not _is_dask_array(variable):
        return list(variable.to_delayed(optimize_graph=optimize))
    import dask.array

    array = dask.array.asarray(variable)
    chunks_by_axis: dict[int, tuple[float, ...] | int] = {}
    if row_chunks and not np.isnan([*row_chunks, array.shape[0]]).any():
        if sum(row_chunks) != len(array):
            raise ValueError(_UNEQUAL_LENGTHS)
        chunks_by_axis[0] = row_chunks
    for axis in range(1, array.ndim):
        chunks_by_axis[axis] = -1  # the whole axis in one chunk
    if chunks_by_axis:
        array = array.rechunk(chunks_by_axis)
    return list(array.to_delayed().ravel())


def blocks(variables: Sequence[Container]) -> Iterator[tuple[Container, ...]]:
    """Cut paired variables into blocks of rows, and yield a view of each variable in each block."""
    cells_per_row = sum(math.prod(np.shape(variable)[1:]) for variable in variables)
    rows_per_block = max(1, _BLOCK_CELLS // max(cells_per_row, 1))
    for start in range(0, max(map(len, variables)), rows_per_block):
        yield tuple(_view(variable, start, start + rows_per_block) for variable in variables)


def _view(variable: Container, start: int, stop: int) -> Container:
    """Slice rows by position, which pandas does through `iloc`."""
    return variable.iloc[start:stop] if hasattr(variable, "iloc") else variable[start:stop]
