"""The symbol for a triangle or the diagonal of a matrix with an entry for each pair of rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.pair_labels import require_no_unit_labels
from fastboot._compiler.symbolic import Function, Symbol, Traced, as_ufunc, refuse
from fastboot._typing import Mask


class Region(NamedTuple):
    """Which entries of a square matrix are meant: those above, on and below its diagonal."""

    above: bool = True
    diagonal: bool = True
    below: bool = True

    def mask(self, n: int) -> Mask:
        is_below = np.tri(n, k=-1, dtype=bool)
        is_diagonal = np.eye(n, dtype=bool)
        return self.above & is_below.T | self.diagonal & is_diagonal | self.below & is_below


WHOLE = Region()
DIAGONAL = Region(above=False, below=False)
UPPER_TRIANGLE = Region(diagonal=False, below=False)
_SIDES = (np.less, np.equal, np.greater)  # how the two indices compare in each part of a `Region`


def triangle(is_upper: bool, k: Traced) -> Region:
    """Return the region of `np.triu` or `np.tril`, which must reach the diagonal or its side."""
    if k not in (0, 1 if is_upper else -1):
        refuse(f"takes a triangle with `k={k}`, which depends on the order of the rows")
    return Region(above=is_upper, diagonal=k == 0, below=not is_upper)


class PairPositions(Symbol):
    """A region of a matrix of this `size`: as a mask, or as the indices of `np.triu_indices`.

    Unpacking the indices gives those along each `axis`.
    """

    _description = "positions in a matrix of pairs of rows"
    _picks_several_rows = False

    def __init__(
        self, region: Region, size: Traced, is_mask: bool = False, axis: int | None = None
    ) -> None:
        self._region = region
        self._size = size
        self._is_mask = is_mask
        self._axis = axis

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        mask = operands[0]
        if as_ufunc(function) is not np.logical_not or not mask._is_mask:
            return super()._operate(function, operands)
        return cls(Region(*(not is_inside for is_inside in mask._region)), mask._size, is_mask=True)

    def __iter__(self) -> Iterator["PairPositions"]:
        if self._is_mask or self._axis is not None:
            refuse(f"loops over {self._description}")
        return (PairPositions(self._region, self._size, axis=axis) for axis in (0, 1))

    def __getitem__(self, axis: Traced) -> "PairPositions":
        return list(self)[axis]

    def _pick_rows(self, rows: Traced) -> Traced:
        """Return `rows[i]`, where `i, j = np.triu_indices(len(rows), 1)`."""
        if self._axis is None:
            refuse("picks the rows by position")
        along_rows = rows[None, :]
        # Once they are spread over the pairs, a later step could not tell that these are labels.
        labels = [(rows, along_rows._values)]
        require_no_unit_labels(labels, labels)
        spread = along_rows if self._axis else along_rows.T
        return spread._in_region(self._region, self._size)


def as_positions(key: Traced) -> PairPositions:
    """Return an index of a square matrix as a region, and refuse any that picks other positions."""
    if isinstance(key, PairPositions) and key._axis is None:
        return key
    if type(key) is tuple and all(isinstance(index, PairPositions) for index in key):
        first, second = key
        is_one_region = first._region == second._region and first._size is second._size
        if is_one_region and (first._axis, second._axis) == (0, 1):
            return PairPositions(first._region, first._size)
    elif is_constant(key):
        index = np.asarray(real_value(key))
        is_mask = index.dtype == bool and index.ndim == 2
        are_indices = type(key) is tuple and index.dtype.kind == "i" and index.ndim == 2
        if (is_mask or are_indices) and index.size > 0:
            size = len(index) if is_mask else int(index.max()) + 1
            entries = np.array(np.nonzero(index)) if is_mask else index
            region = Region(*(bool(np.any(side(*entries))) for side in _SIDES))
            if np.array_equal(entries, np.nonzero(region.mask(size))):
                return PairPositions(region, size)
    refuse("picks from a matrix of pairs of rows by position")
