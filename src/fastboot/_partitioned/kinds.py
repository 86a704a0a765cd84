"""Counts the kinds of row in a block, for the limits of a statistic of few events.

Only the sums of binary columns matter. Two rows are of one kind if they add the same to each of
those. A table with one row of each kind, and its frequency, then has the same sums as the block.
"""

from typing import NamedTuple

import numpy as np

from fastboot._typing import Array, Indices, Mask

_MOST_TERMS = 3  # distinct ones in a binary sum: two values, and 0 for the rows outside a mask
_MOST_KINDS = 64
_MOST_BINARY_SUMS = 64  # each kind takes a comparison of all their terms


class Kinds(NamedTuple):
    is_binary: Mask  # for each sum
    first_rows: Indices
    frequencies: Indices


def kinds_of_row(terms: list[Array], n_rows: int) -> Kinds | None:
    """Count the kinds, given each sum's terms. Returns None if there are too many."""
    is_binary = [_distinct_rows([of_sum], n_rows, _MOST_TERMS) is not None for of_sum in terms]
    binary = [of_sum for of_sum, is_kept in zip(terms, is_binary, strict=True) if is_kept]
    if len(binary) > _MOST_BINARY_SUMS:
        return None
    distinct = _distinct_rows(binary, n_rows, _MOST_KINDS)
    return None if distinct is None else Kinds(np.array(is_binary, dtype=bool), *distinct)


def _distinct_rows(columns: list[Array], n_rows: int, most: int) -> tuple[Indices, Indices] | None:
    """Return the first of each set of equal rows, and their sizes; None if there are over `most`.

    Unlike `np.unique`, this gives up early on continuous data, and never sorts.
    """
    first_rows: list[int] = []
    frequencies = []
    is_left = np.ones(n_rows, dtype=bool)
    while is_left.any():
        if len(first_rows) == most:
            return None
        row = int(is_left.argmax())
        is_equal = is_left.copy()
        for column in columns:
            is_equal &= column == column[row]
        first_rows.append(row)
        frequencies.append(np.count_nonzero(is_equal))
        is_left &= ~is_equal
    return np.array(first_rows), np.array(frequencies)
