"""Finds the rows that agree in every column. Each set of such rows is a *kind*."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.coding import codes_by_first_appearance
from fastboot._typing import Array, Floats, Indices


class DistinctRows(NamedTuple):
    """The kinds of row, in order of first appearance."""

    first_rows: Indices
    kind_of_row: Indices

    @classmethod
    def of(cls, columns: Iterable[Array], n_rows: int) -> "DistinctRows":
        """The `columns` hold real numbers. Each is an array with the rows on its last axis."""
        matrix = as_lines_of_floats(list(columns) or [np.zeros(n_rows)])
        kind_of_row, first_rows = codes_by_first_appearance(_core.match_rows(matrix, matrix))
        return cls(first_rows, kind_of_row)

    @property
    def multiplicities(self) -> Indices:
        return np.bincount(self.kind_of_row)


def as_lines_of_floats(arrays: Iterable[Array]) -> Floats:
    """A matrix (lines, rows) for `_core.match_rows`, whose rows differ if they do in any array.

    Long integers get an extra line for their lowest bits, which a float would round away.
    """
    lines = []
    for array in arrays:
        lines.append(array.reshape(-1, array.shape[-1]))
        if array.dtype.kind in "iu" and array.itemsize > 4:
            lines.append(lines[-1] & 0xFFFFFFFF)
    return np.ascontiguousarray(np.concatenate(lines, dtype=np.float64))
