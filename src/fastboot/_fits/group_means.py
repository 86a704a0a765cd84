"""Takes the means of groups out of some columns, as a fit with fixed effects does."""

import numpy as np

from fastboot._typing import Floats, Indices

_ROUNDING = 8 * float(np.finfo(np.float64).eps)  # a relatively smaller difference counts as 0


def demeaned(columns: Floats, groups: Indices, weights: Floats | None = None) -> Floats:
    """Each column less its weighted mean in each group, for `columns` of shape (any number, n).

    A column that is constant within the groups becomes exactly 0, since one row of each group is
    subtracted first.
    """
    weights = np.ones(len(groups)) if weights is None else weights
    group_weights = np.bincount(groups, weights)
    group_weights[group_weights == 0] = 1
    one_row_of_group = np.empty(groups.max() + 1, dtype=np.intp)
    one_row_of_group[groups] = np.arange(len(groups))
    deviations = np.subtract(columns, columns.take(one_row_of_group[groups], axis=1), order="C")
    deviations[np.abs(deviations) <= _ROUNDING * np.abs(columns)] = 0
    for column in deviations:
        column -= (np.bincount(groups, weights * column) / group_weights)[groups]
    return deviations
