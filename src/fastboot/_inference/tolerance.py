"""How near two values must be to tie, judged only by the columns that the statistic reads."""

from collections.abc import Sequence

import numpy as np

from fastboot._data.samples import Data
from fastboot._inference import ties
from fastboot._typing import Array, Floats

TieData = Data | Sequence[Array]  # the numbers whose rounding errors decide the ties


def tie_tolerance(estimate: Floats, replicates: Floats, data: TieData) -> Floats:
    if not isinstance(data, Data):
        return ties.tolerance(estimate, replicates, data)
    columns = data.numbers(unread_too=True)
    by_all = ties.tolerance(estimate, replicates, columns)
    if data.reads is None:
        return by_all
    # Finding what is read costs calls of the statistic, and most columns change nothing here.
    by_none = ties.tolerance(estimate, replicates, [])
    if ties.all_near(by_all, by_none, 0.5):
        return by_all
    if np.all(replicates == estimate[..., None]):
        return by_none
    by_each = (ties.tolerance(estimate, replicates, [column]) for column in columns)
    if all(np.all(np.maximum(e, by_all) <= 8 * np.minimum(e, by_all)) for e in by_each):
        return by_all  # the columns are alike, so it does not matter which are read
    return ties.tolerance(estimate, replicates, data.numbers())
