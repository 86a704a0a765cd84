"""Nodes that have an array for each replicate: the counts themselves, and sums by key.

A key is the number of a row's group. These values have their own axes first, as in (keys,
replicates), and are only for data without lanes.
"""

from collections.abc import Sequence

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Apply, NodeFunction, Scalar, is_whole
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices


class Step(Apply):
    """A function that changes a value's shape. It makes about `size` values for each replicate.

    `rule` says what it does to its first argument, which decides whether it can be differentiated
    and how it carries rounding error:

    - "move" rearranges the values. It is linear and exact.
    - "add" adds up some of the values. It is linear.
    - "pick" selects or counts. It is exact if its arguments are.
    - "mix" does any other arithmetic.
    """

    # If it is a sum whose terms may cancel, a generous total of their absolute values.
    magnitude: Array | float | None = None
    gives_positions = False  # they are exact, since a hazard covers any that rounding could move
    joined_arguments: Sequence[int] = ()  # if it puts some of its arguments end to end, which

    def __init__(self, rule: str, size: float, function: NodeFunction, *arguments: object) -> None:
        super().__init__(function, *arguments)
        self.rule = rule
        self.size = size
        self.cost = 2.0 * size

    @property
    def moved_arguments(self) -> Sequence[int]:
        return (0,) if self.rule == "move" else self.joined_arguments


class Counts(Reduction):
    """How often each row is drawn, with shape (replicates, rows). Later steps do the reducing."""

    is_counts = True
    allows_shortcuts = False
    has_quick_jackknife = False

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample = sample
        self.n_rows = n_rows
        self.key = (Counts, sample)
        self.size = n_rows / 8  # a count is a byte, where other values take eight
        self.cost = 0.2 * n_rows

    def observed(self, *inputs: Floats) -> Array:
        return np.ones((1, self.n_rows), dtype=np.uint8)


def as_counts(counts: Array) -> Array:
    """Convert (replicates, rows) counts for the kernel: bytes or doubles, contiguous along rows."""
    if counts.dtype != np.uint8:
        return np.ascontiguousarray(counts, dtype=np.float64)
    return counts if counts.strides[1] == 1 else np.ascontiguousarray(counts)


def _row_key_pairs(keys: Indices, n_keys: int) -> Array:
    """Return a (row, key) pair for each row, in the order in which the kernel reads them.

    A negative key becomes `n_keys`, which the kernel takes to mean no key.
    """
    return _core.keyed_rows(np.where(keys < 0, n_keys, keys))


def _add_by_key(counts: Array, pairs: Array, terms: Floats, n_keys: int) -> Floats:
    """Sum (pairs, columns) terms under the counts, to shape (columns, keys, replicates)."""
    return _core.sums_by_key(as_counts(counts), pairs, terms, n_keys).swapaxes(1, 2)


def _select_column(sums: Floats, column: int) -> Floats:
    return sums[column]


def _sums_of_column(all_sums: Step, column: int, terms: Floats, keys: Array, n_keys: int) -> Step:
    """Make the node for one column of `all_sums`. Its `terms` decide its rounding error."""
    if is_whole(terms):
        return Step("pick", 0, _select_column, all_sums, column)
    step = Step("mix", 0, _select_column, all_sums, column)
    if terms.min() < 0:
        step.magnitude = 4 * np.bincount(keys, np.abs(terms), n_keys)[:n_keys, None]
    return step


def sums_by_key(
    counts: Scalar, keys: Indices, n_keys: int, *columns: Array | float
) -> list[Scalar]:
    """Sum each column of finite terms by key, in one pass. Each node has shape (keys, replicates).

    `keys` has the key of each row. A row with a negative key is skipped.
    """
    pairs = _row_key_pairs(keys, n_keys)
    rows, keys_of_pairs = pairs[:, 0], pairs[:, 1]
    terms = np.column_stack([np.where(keys < 0, 0.0, column)[rows] for column in columns])
    all_sums = Step("pick", n_keys * len(columns), _add_by_key, counts, pairs, terms, n_keys)
    all_sums.cost += len(keys) * (0.3 + 0.1 * len(columns))
    return [
        _sums_of_column(all_sums, column, column_terms, keys_of_pairs, n_keys)
        for column, column_terms in enumerate(terms.T)
    ]


def regrouped(sums: Scalar, keys: Indices, n_keys: int) -> Scalar:
    """Add up sums by key under coarser keys. `keys` has the new key of each old one."""
    pairs, ones = _row_key_pairs(keys, n_keys), np.ones((len(keys), 1))
    return Step("add", len(keys) + n_keys, _add_under_new_keys, sums, pairs, ones, n_keys)


def _add_under_new_keys(sums: Floats, pairs: Array, ones: Floats, n_keys: int) -> Floats:
    # The old sums take the place of the counts, and every term is 1.
    return _add_by_key(sums.T, pairs, ones, n_keys)[0]


def _count_and_sum(counts: Array, packed_mask: Array, values: Floats) -> Floats:
    """Count and sum the drawn values inside a mask, to shape (2, replicates)."""
    rows = np.arange(len(values), dtype=np.int32)
    mask = np.unpackbits(packed_mask, count=len(values))
    pairs = np.column_stack([rows, 0 * rows])  # every row has the key 0
    terms = np.column_stack([mask, mask * values])
    return _add_by_key(counts, pairs, terms, 1)[:, 0]


def count_and_sum_where(counts: Scalar, inside: Array, values: Floats) -> tuple[Scalar, Scalar]:
    """Make nodes for the number and the sum of the drawn finite values inside a mask.

    The mask is kept as one bit for each row, to save memory.
    """
    both = Step("pick", len(values) / 8, _count_and_sum, counts, np.packbits(inside), values)
    number = Step("pick", 0, _select_column, both, 0)
    total = Step("mix", 0, _select_column, both, 1)
    total.magnitude = 4 * np.abs(values[inside]).sum()
    return number, total


def _count_discordant(counts: Array, rows: Array, ranks: Array) -> Floats:
    return _core.discordant_pairs(as_counts(counts), rows, ranks)


def discordant_pairs(counts: Scalar, rows: Indices, ranks: Indices) -> Scalar:
    """Count the pairs of drawn rows in which the later of `rows` has the lower of `ranks`.

    For Kendall's tau, `rows` are sorted by one variable, and `ranks` are those of the other.
    """
    step = Step("pick", 1, _count_discordant, counts, rows.astype(np.int32), ranks.astype(np.int32))
    step.cost = 30.0 * len(rows)
    return step
