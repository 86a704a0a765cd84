"""Cross-validation as counts: 1 for the rows that a fit sees, and 0 for those held out.

Each function keeps the units and strata of the draw that it is given. A *partition* is an array
that gives the fold of each unit.
"""

from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._data.labels import stable_order
from fastboot._keys import generator
from fastboot._schemes.draw import Draw
from fastboot._typing import Indices, Key


def halves(draw: Draw, key: Key) -> Draw:
    """The draw whose replicates each keep a random half of the units of every stratum."""
    sizes = np.array(draw.stratum_sizes)
    n_kept = np.diff(np.cumsum(sizes) // 2, prepend=0)  # odd strata round down and up in turn
    sampler = _core.Relabelling(key, np.array([n_kept, sizes - n_kept]), 1)
    return replace(draw, sampler=sampler, size=None, shortcuts=False)


def leaving_out(draw: Draw, partitions: list[Indices]) -> Draw:
    """The draw whose replicates hold out each fold of each partition in turn."""
    members = np.concatenate([stable_order(partition) for partition in partitions])
    fold_sizes = [np.bincount(partition) for partition in partitions]
    ends = np.cumsum(np.concatenate([[0], *fold_sizes]))
    sampler = _core.LeaveOut(draw.n_units, members, ends, None)
    return replace(draw, sampler=sampler, size=None, shortcuts=False)


def random_partitions(draw: Draw, key: Key, n_folds: int, repeats: int) -> list[Indices]:
    """Make `repeats` random partitions. Each deals every stratum evenly among the folds."""
    rng = generator(key)
    sizes = draw.stratum_sizes
    stratum_of_unit = np.repeat(np.arange(len(sizes)), sizes)
    partitions = np.empty((repeats, draw.n_units), dtype=np.intp)
    for partition in partitions:
        shuffled = rng.permutation(draw.n_units)
        shuffled_within_strata = shuffled[stable_order(stratum_of_unit[shuffled])]
        partition[shuffled_within_strata] = np.arange(draw.n_units) % n_folds
    return list(partitions)


def given_partition(draw: Draw, fold_of_row: Indices) -> Indices:
    """Turn the user's fold for each row into a partition. It must not split any cluster."""
    unit_sizes = draw.by_unit(np.ones(draw.n_rows))
    partition = (draw.by_unit(fold_of_row) // unit_sizes).astype(np.intp)  # each unit's mean fold
    if draw.unit_of_row is not None and np.any(partition[draw.unit_of_row] != fold_of_row):
        raise ValueError("`folds` splits a cluster of `scheme`; give its rows one fold.")
    return partition
