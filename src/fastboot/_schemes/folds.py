"""Cross-validation as counts: 1 for the rows that a fit sees, and 0 for those held out.

Each function keeps the units and strata of the draw that it is given.
"""

from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._keys import generator
from fastboot._schemes.draw import Draw, order_of
from fastboot._typing import Indices, Key


def _sizes(draw: Draw) -> Indices:
    return np.array(draw.strata or [draw.n_units])


def halves(draw: Draw, key: Key) -> Draw:
    seen = np.diff(np.cumsum(_sizes(draw)) // 2, prepend=0)
    sampler = _core.Relabelling(key, np.array([seen, _sizes(draw) - seen]), 1)
    return replace(draw, sampler=sampler, size=None, shortcuts=False)


def leaving_out(draw: Draw, partitions: list[Indices]) -> Draw:
    """Each partition gives the fold of each unit. A replicate holds out one fold."""
    members = np.concatenate(list(map(order_of, partitions)))
    ends = np.cumsum(np.concatenate([[0], *map(np.bincount, partitions)]))
    sampler = _core.LeaveOut(draw.n_units, members, ends, None)
    return replace(draw, sampler=sampler, size=None, shortcuts=False)


def random_partitions(draw: Draw, key: Key, n_folds: int, repeats: int) -> list[Indices]:
    """Each stratum is dealt evenly among the folds."""
    rng = generator(key)
    strata = np.repeat(np.arange(len(_sizes(draw))), _sizes(draw))
    partitions = np.empty((repeats, draw.n_units), dtype=np.intp)
    for folds in partitions:
        shuffled = rng.permutation(draw.n_units)
        folds[shuffled[order_of(strata[shuffled])]] = np.arange(draw.n_units) % n_folds
    return list(partitions)


def given_partition(draw: Draw, fold_of_row: Indices) -> Indices:
    ones = draw.by_unit(np.ones(draw.n_rows))
    folds = (draw.by_unit(fold_of_row) // ones).astype(np.intp)
    if draw.unit_of_row is not None and np.any(folds[draw.unit_of_row] != fold_of_row):
        raise ValueError("`folds` splits a cluster of `scheme`; give its rows one fold.")
    return folds
