"""How near two values must be to tie, judged only by the columns that the statistic reads."""

from collections.abc import Sequence

import numpy as np

from fastboot._data.samples import Data
from fastboot._inference import ties
from fastboot._typing import Array, Floats

TieData = Data | Sequence[Array]  # the numbers whose rounding errors decide the ties

_NEGLIGIBLE_CHANGE = 0.5  # the columns do not matter if they change a tolerance by this proportion
_ALIKE_RATIO = 8  # two tolerances are alike if neither is more than this many times the other


def tie_tolerance(estimate: Floats, replicates: Floats, data: TieData) -> Floats:
    """Return the largest difference from each entry of the estimate that counts as a tie.

    A column that the statistic does not read should have no effect. But finding out which it reads
    costs calls of the statistic, so that is done only if the answer matters.
    """
    if not isinstance(data, Data):
        return ties.tolerance(estimate, replicates, data)
    columns = list(data.numeric_columns().values())
    from_all_columns = ties.tolerance(estimate, replicates, columns)
    if data.reads is None:
        return from_all_columns
    from_no_columns = ties.tolerance(estimate, replicates, [])
    if ties.all_near(from_all_columns, from_no_columns, _NEGLIGIBLE_CHANGE):
        return from_all_columns
    if np.all(replicates == estimate[..., None]):
        return from_no_columns
    from_each_column = (ties.tolerance(estimate, replicates, [column]) for column in columns)
    if all(_are_alike(tolerance, from_all_columns) for tolerance in from_each_column):
        return from_all_columns
    return ties.tolerance(estimate, replicates, data.numeric_columns_read())


def _are_alike(a: Floats, b: Floats) -> bool:
    return bool(np.all(np.maximum(a, b) <= _ALIKE_RATIO * np.minimum(a, b)))
