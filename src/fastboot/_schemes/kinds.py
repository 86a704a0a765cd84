"""Splits off the common kinds of row, such as the users who paid nothing.

Rows that agree in all that a statistic reads need only their total count, which is one variate:
binomial in the bootstrap, hypergeometric in a permutation, and gamma under Bayesian weights. The
other rows are drawn one by one, as usual.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.distinct import as_lines_of_floats
from fastboot._data.labels import stable_order
from fastboot._keys import FIXED_KEY, generator
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats, Indices

# The time to draw a kind's count, and that of a row in no kind. A row of the ordinary draw takes 1.
_KIND_COST, _SINGLE_ROW_COST = 300, 3
_FEWEST_IN_KIND = _KIND_COST // _SINGLE_ROW_COST
_ROWS_PER_EXAMPLE = 16  # the kinds are sought among one row in so many
# A quick first look at sqrt(n) rows rules out most data: common kinds would give dozens of repeats
# among them. These are the rows' positions, as fractions of the way through the data.
_FIRST_LOOK, _FEWEST_REPEATS = generator(FIXED_KEY, 1).random(4096), 5

_SamplerOfKinds = _core.Multinomial | _core.Dirichlet | _core.Relabelling


class Kinds(NamedTuple):
    """The units of a quicker draw: in each stratum, its kinds and then its other rows."""

    rows: Indices  # for each unit, one of its rows
    multiplicities: Indices
    n_in_stratum: list[int]


def over_common_kinds(draws: Sequence[Draw], arrays: Sequence[Array]) -> list[Draw] | None:
    """Quicker versions of draws that share a sampler, or None if too few rows are alike.

    The `arrays`, of shape (..., rows), are all that is read under any of these draws.
    """
    sampler = draws[0].sampler
    if not arrays or not isinstance(sampler, _SamplerOfKinds):
        return None
    n_copies = draws[0].n_copies
    if n_copies > 1:  # two rows are alike only if they are so in every copy
        arrays = [array.reshape(*array.shape[:-1], n_copies, -1) for array in arrays]
    kinds = _common_kinds(arrays, draws[0].row_of_unit, sampler.stratum_sizes())
    if kinds is None:
        return None
    of_kinds = sampler.over(kinds.multiplicities, kinds.n_in_stratum)
    first_rows = np.arange(n_copies)[:, None] * (draws[0].n_rows // n_copies)
    return [
        replace(
            draw,
            sampler=of_kinds,
            row_of_unit=(first_rows + kinds.rows).ravel(),
            first_unit=draw.first_unit // draw.n_units * len(kinds.rows),
            gets_remaining_rows=False,
        )
        for draw in draws
    ]


def _common_kinds(
    arrays: Sequence[Array], order: Indices | None, stratum_sizes: list[int]
) -> Kinds | None:
    """Find the kinds that are worth drawing whole, or return None if they would save no time.

    `order` lists the rows stratum by stratum, and is None if they are in that order already.
    """
    n_rows, n_strata = sum(stratum_sizes), len(stratum_sizes)

    def columns_at(places: Indices | slice, strata: Indices | None) -> Floats:
        rows = places if order is None else order[places]
        of_strata = [] if strata is None else [strata]
        return as_lines_of_floats([array[..., rows] for array in arrays] + of_strata)

    places = (_FIRST_LOOK[: math.isqrt(n_rows)] * n_rows).astype(np.intp)
    examples = columns_at(places, None)
    first_alike = _core.match_rows(examples, examples)
    if np.count_nonzero(first_alike != np.arange(len(places))) < _FEWEST_REPEATS:
        return None

    stratum_ends = np.cumsum(stratum_sizes)
    # Evenly spaced rows could miss a kind that recurs with the same period.
    places = np.arange(n_rows // _ROWS_PER_EXAMPLE) * _ROWS_PER_EXAMPLE
    places += generator(FIXED_KEY, 0).integers(_ROWS_PER_EXAMPLE, size=len(places))
    strata = np.searchsorted(stratum_ends, places, "right") if n_strata > 1 else None
    examples = columns_at(places, strata)
    n_alike = np.bincount(_core.match_rows(examples, examples))
    is_repeated = n_alike > 1
    if 2 * n_alike[is_repeated].sum() < len(places):
        return None

    strata = np.repeat(np.arange(n_strata), stratum_sizes) if n_strata > 1 else None
    repeated = np.flatnonzero(is_repeated)
    repeated = repeated[np.lexsort(examples[::-1, repeated])]  # as in a sorted table of counts
    matches = _core.match_rows(columns_at(slice(None), strata), examples.take(repeated, axis=1))
    sizes = np.bincount(matches + 1)[1:]
    is_common = sizes >= _FEWEST_IN_KIND
    n_single = n_rows - sizes[is_common].sum()
    if _KIND_COST * is_common.sum() + _SINGLE_ROW_COST * n_single > n_rows:
        return None

    single = np.flatnonzero(~np.append(is_common, False)[matches])  # no match is -1, the last
    units = np.concatenate([places[repeated[is_common]], single])
    multiplicities = np.concatenate([sizes[is_common], np.ones(n_single, dtype=np.intp)])
    stratum_of_unit = np.searchsorted(stratum_ends, units, "right")
    by_stratum = stable_order(stratum_of_unit)
    return Kinds(
        rows=units[by_stratum] if order is None else order[units[by_stratum]],
        multiplicities=multiplicities[by_stratum],
        n_in_stratum=np.bincount(stratum_of_unit).tolist(),
    )
