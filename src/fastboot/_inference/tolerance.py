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
    numeric = data.numeric_columns()
    from_all_columns = ties.tolerance(estimate, replicates, list(numeric.values()))
    if data.reads is None:
        return from_all_columns
    from_no_columns = ties.tolerance(estimate, replicates, [])
    if ties.all_near(from_all_columns, from_no_columns, _NEGLIGIBLE_CHANGE):
        return from_all_columns
    if np.all(replicates == estimate[..., None]):
        return from_no_columns
    by_column = {place: ties.tolerance(estimate, replicates, [x]) for place, x in numeric.items()}
    if all(_are_alike(tolerance, from_all_columns) for tolerance in by_column.values()):
        return from_all_columns
    # The columns that matter most come first, in case the budget of calls then runs out.
    data.columns_read(
        [place for place in numeric if _are_alike(by_column[place], from_all_columns)]
    )
    read = data.columns_read(list(numeric))
    return ties.tolerance(estimate, replicates, [numeric[place] for place in read])


def _are_alike(a: Floats, b: Floats) -> bool:
    return bool(np.all(np.maximum(a, b) <= _ALIKE_RATIO * np.minimum(a, b)))
