"""Merges rows of one *kind*: those with equal predictors, such as the wells at one dose.

A curve then needs to be evaluated only once for each kind.
"""

import numpy as np

from fastboot import _core
from fastboot._typing import Array, Floats, Indices


class SumsByKind:
    """Adds up some columns under the counts, within each kind of row. A kind of -1 is left out."""

    def __init__(self, kinds: Indices, n_kinds: int, *columns: Floats) -> None:
        self._n_kinds = n_kinds
        self._keyed_rows = _core.keyed_rows(np.where(kinds < 0, n_kinds, kinds))
        self._terms = np.column_stack(columns)[self._keyed_rows[:, 0]]

    def __call__(self, counts: Array) -> Floats:
        """Turn counts of shape (replicates, rows) into sums of (columns, replicates, kinds)."""
        counts = np.ascontiguousarray(counts, np.uint8 if counts.dtype == np.uint8 else np.float64)
        return _core.sums_by_key(counts, self._keyed_rows, self._terms, self._n_kinds)


class MergedResponses:
    """Each kind's mean response and total weight, which have the rows' own least-squares fit."""

    def __init__(self, kinds: Indices, n_kinds: int, responses: Floats, weights: Floats) -> None:
        self._sums = SumsByKind(kinds, n_kinds, weights * responses, weights)

    def __call__(self, counts: Array) -> tuple[Floats, Floats]:
        """Both have shape (replicates, kinds), for counts of shape (replicates, rows)."""
        totals, weights = self._sums(counts)
        return totals / np.where(weights == 0, 1.0, weights), weights
