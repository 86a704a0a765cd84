"""Finds whether large samples have so few distinct rows that a table of them is quicker.

That serves the statistics which read every row's count, such as Kendall's tau of two ratings.
"""

from typing import NamedTuple

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.coding import coded
from fastboot._data.columns import Values, gathered
from fastboot._data.distinct import DistinctRows
from fastboot._data.samples import Data
from fastboot._schemes.draw import SHORTCUT_ROWS
from fastboot._typing import Array

_ROWS_PER_KIND = 50  # with fewer, a variate for each kind costs more than the rows do
_MOST_KINDS = 2000  # the jackknife takes their square
_MOST_ROWS = 10**7  # beyond this, a table's jackknife leaves out several at a time


class FrequencyTable(NamedTuple):
    data: Data  # each distinct row once, with its frequency
    kinds: list[DistinctRows]  # of each sample


def as_table(data: Data) -> FrequencyTable | None:
    """None unless every sample is large, and has few distinct rows."""
    if data.is_weighted or data.lanes:
        return None
    if not SHORTCUT_ROWS < min(data.sizes) <= max(data.sizes) <= _MOST_ROWS:
        return None
    by_sample: list[list[Values]] = [[] for _ in data.samples]
    for (variable, _), column in data.columns().items():
        by_sample[data.sample_of(variable)].append(column)

    kinds = []
    for columns, n_rows in zip(by_sample, data.sizes, strict=True):
        most_kinds = min(n_rows // _ROWS_PER_KIND, _MOST_KINDS)
        first_look = np.linspace(0, n_rows - 1, 2 * most_kinds).astype(np.intp)
        for rows in (first_look, None):
            distinct = _distinct_rows([c if rows is None else gathered(c, rows) for c in columns])
            if distinct is None or len(distinct.first_rows) > most_kinds:
                return None
        assert distinct is not None
        kinds.append(distinct)
    table = data.subset([distinct.first_rows for distinct in kinds])
    frequencies = [distinct.multiplicities.astype(np.float64) for distinct in kinds]
    return FrequencyTable(table.weighted(frequencies, are_frequencies=True), kinds)


def _distinct_rows(columns: list[Values]) -> DistinctRows | None:
    """None if some values, such as lists, cannot be compared."""
    try:
        arrays = list(map(_as_numbers, columns))
    except TypeError:
        return None
    return DistinctRows.of(arrays, arrays[0].shape[-1])


def _as_numbers(column: Values) -> Array:
    if isinstance(column, np.ndarray) and is_real(column):
        return column
    if len(column.shape) > 1:
        raise TypeError
    return coded(column).codes
