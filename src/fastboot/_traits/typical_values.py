"""Picks a value for a trial that gives one unit an event: one that the data has elsewhere."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.coding import coded
from fastboot._data.columns import Values
from fastboot._data.samples import Data, Place
from fastboot._typing import Array, Indices

Lane = tuple[int, ...]


class OtherGroups:
    """Under `by`, all of the data, from which a group with a constant column takes another value.

    `rows_by_group` has each group's rows of each sample.
    """

    def __init__(self, data: Data, rows_by_group: Sequence[Sequence[Indices]]) -> None:
        self._data, self._rows_by_group = data, rows_by_group
        self._known: dict[tuple[Lane, Place, object], list[Array]] = {}
        self._varying: dict[tuple[Lane, Place], Values | None] = {}

    def copy(self) -> "OtherGroups":
        return OtherGroups(self._data.copy(), self._rows_by_group)

    def in_lane(self, lane: Lane | None) -> "OtherGroups":
        return OtherGroups(self._data.lane(lane), self._rows_by_group) if lane else self

    def values_unlike(self, lane: Lane, place: Place, constant: Array) -> list[Array]:
        """Typical values of the column, other than the constant.

        A column that is constant within every group, such as a store's area, is not an outcome, so
        nothing is returned for it.
        """
        if (lane, place) not in self._varying:
            column = (self._data.lane(lane) if lane else self._data).columns()[place]
            self._varying[lane, place] = column if self._varies_in_a_group(place, column) else None
        varying = self._varying[lane, place]
        if varying is None:
            return []
        key = lane, place, constant.tolist()[0]
        if key not in self._known:
            rows = rows_unlike(constant, varying)
            self._known[key] = [as_array(varying)[row : row + 1] for row in rows]
        return self._known[key]

    def _varies_in_a_group(self, place: Place, column: Values) -> bool:
        codes, sample = codes_if_hashable(column), self._data.sample_of(place[0])
        if codes is None:
            return False
        by_group = (codes[rows[sample]] for rows in self._rows_by_group)
        return any(len(np.unique(in_group[in_group >= 0])) > 1 for in_group in by_group)


def codes_if_hashable(column: Values) -> Indices | None:
    """A code for each row's value, or None if the values cannot be hashed, as lists cannot."""
    try:
        return coded(column).codes
    except TypeError:
        return None


def same_column_of_other_samples(data: Data, place: Place) -> Iterator[Values]:
    names = [variable.names() for variable in data.variables]
    for (i, j), values in data.columns().items():
        is_other_sample = data.sample_of(i) != data.sample_of(place[0])
        if is_other_sample and names[i][j] == names[place[0]][place[1]]:
            yield values


def rows_unlike(constant: Array, column: Values) -> list[int]:
    """Up to two rows of the column with typical values other than the constant.

    Of numbers, a typical one on each side. Of labels, the two commonest.
    """
    values = as_array(column)
    if values.dtype.kind in "biuf" and constant.dtype.kind in "biuf":
        differences = values.astype(np.float64) - constant
        differences[~np.isfinite(differences)] = 0
        sides = [rows for sign in (-1, 1) if len(rows := np.flatnonzero(sign * differences > 0))]
        return [int(r[np.abs(differences[r] - differences[r].mean()).argmin()]) for r in sides]
    if (values.dtype.kind in "OU") != (constant.dtype.kind in "OU"):
        return []
    codes = codes_if_hashable(column)
    if codes is None:
        return []
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:3]
    examples = [int(np.argmax(codes == code)) for code in commonest]
    return [row for row in examples if values[row] != constant[0]][:2]
