"""Finds exact order statistics in two passes, without gathering all the values in one place.

In the first pass, each block reports a sketch of its sorted values. The sketches give a narrow
bracket around the order statistics. In the second pass, each block reports how many of its values
lie below the bracket, and which lie inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastboot._typing import Array, Floats, Indices

_SKETCH_STEP = 1024  # a sketch keeps one sorted value in this many


@dataclass(frozen=True)
class Sketch:
    """A summary of one block's values, leaving out NaN."""

    points: Array  # the smallest value, and every `_SKETCH_STEP`-th one after it
    n_values: int

    @classmethod
    def of(cls, values: Array) -> "Sketch":
        ordered = np.sort(values[~np.isnan(values)])
        # A view would keep the whole sorted block in memory.
        return cls(ordered[::_SKETCH_STEP].copy(), len(ordered))


@dataclass(frozen=True)
class Bracketed:
    """How one block's values lie against a bracket (low, high)."""

    n_below: int  # the number that are at most `low`
    inside: Array  # those strictly between `low` and `high`

    @classmethod
    def of(cls, values: Array, bracket: Floats) -> "Bracketed":
        low, high = bracket
        return cls(int(np.sum(values <= low)), values[(values > low) & (values < high)])


def bracket_around(ranks: Indices, sketches: Sequence[Sketch]) -> Floats:
    """Return limits (low, high) that enclose two neighbouring order statistics of all the blocks.

    Their `ranks` count from 0.
    """
    points = np.sort(np.concatenate([[-np.inf, np.inf], *(sketch.points for sketch in sketches)]))
    # Each block's sketch can misplace a rank by up to one step, so the upper limit is moved out by
    # a point for each block.
    positions = ranks // _SKETCH_STEP + np.array([0, len(sketches) + 2])
    return points[np.clip(positions, 0, len(points) - 1)]


def order_statistics(ranks: Indices, bracket: Floats, blocks: Sequence[Bracketed]) -> Floats:
    """Return the two order statistics with these `ranks`, or NaN if there are no values."""
    if ranks.min() < 0:
        return np.full(2, np.nan)
    # A rank that falls outside the values inside the bracket belongs to a value tied with a limit.
    candidates = np.sort(np.concatenate([bracket, *(block.inside for block in blocks)]))
    n_below = sum(block.n_below for block in blocks)
    positions = ranks - n_below + 1  # since the lower limit is candidate 0
    return candidates[np.clip(positions, 0, len(candidates) - 1)]
