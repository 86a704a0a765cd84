"""Refuses to compare the labels of clusters, or the IDs of rows, across a pair of rows.

A called function sees each copy of a cluster under a label of its own. So `g[:, None] == g` is
false for two copies, although it is true in the matrix that is computed once, from the data.
"""

from collections.abc import Sequence

from fastboot._callables.factors import may_hold_labels
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._data.coding import coded
from fastboot._typing import Array

_Values = Sequence[tuple[Traced, Array]]  # each array's rows, and its real values


def require_no_unit_labels(along_first: _Values, along_second: _Values) -> None:
    """Refuse a step that has what may be labels of one sample's units along both axes."""
    trace = current_trace()
    if not (along_first and along_second) or trace.only_reorders or trace.scheme.weighted:
        return  # nothing is compared, or no unit is ever copied
    first, second = (
        {rows._sample for rows, values in arrays if _may_label_units(rows, values)}
        for arrays in (along_first, along_second)
    )
    if first & second:
        refuse("pairs up values that may be labels, each of which belongs to one row or cluster")


def _may_label_units(rows: Drawn, values: Array) -> bool:
    trace, numbers = current_trace(), rows._row_numbers()
    if values.size == 0:
        return False
    has_clusters = trace.scheme.units(trace.data, rows._sample) is not None
    return any(
        may_hold_labels(column, has_clusters)
        and trace.lie_within_units(rows._sample, numbers, coded(column).codes + 1)
        for column in values.reshape(len(numbers), -1).T
    )
