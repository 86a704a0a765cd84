"""Finds the zero counts that a Poisson model's fixed effects can fit exactly.

Some effects then run to infinity, and the means of those rows to 0, whatever the slopes are. So the
rows say nothing about the slopes, and a fit that kept them would never converge (Correia, Guimarães
and Zylkin 2019).
"""

from itertools import combinations

import numpy as np
import scipy

from fastboot._typing import Floats, Indices, Mask


def separated_zeros(y: Floats, levels: Indices, is_drawn: Mask) -> Mask:
    """Those of the drawn rows, of shape (replicates, rows), that some two factors separate.

    `levels` has the shape (factors, rows). A zero that only three factors together separate is not
    found.
    """
    is_kept = is_drawn.copy()
    needs_round = not y.all()
    while needs_round:
        n_before = np.count_nonzero(is_kept)
        for first, second in combinations(levels, 2):
            _drop_separated(y, first, second, is_kept)
        # Without the rows that one pair has dropped, another pair may separate more.
        needs_round = len(levels) > 2 and bool(np.count_nonzero(is_kept) < n_before)
    return is_drawn & ~is_kept


def _drop_separated(y: Floats, first: Indices, second: Indices, is_kept: Mask) -> None:
    """Clear the entries of `is_kept` for the zeros that these two factors separate.

    Let the first factor's effects rise by u, and the second's fall by v. The likelihood does not
    fall if u = v in each row with a count, and u <= v in each other row. Draw an arrow for each
    "<=". A zero's mean can fall unless its two levels lie on a cycle of those arrows.
    """
    n_first = first.max() + 1
    n_levels = n_first + second.max() + 1
    replicates, rows = np.nonzero(is_kept)
    # One graph holds all the replicates, each with its own copy of the levels.
    tails = replicates * n_levels + first[rows]
    heads = replicates * n_levels + second[rows] + n_first
    has_count = y[rows] > 0
    arrows = np.r_[tails, heads[has_count]], np.r_[heads, tails[has_count]]
    n_nodes = len(is_kept) * n_levels
    graph = scipy.sparse.csr_array((np.ones(len(arrows[0])), arrows), shape=(n_nodes, n_nodes))
    _, components = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    is_kept[replicates, rows] = components[tails] == components[heads]
