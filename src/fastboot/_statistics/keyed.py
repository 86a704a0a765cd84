"""Values with a shape: sums by key, and the counts that they and laid-out resamples are made of.

Such a value has its own axes first, as in (keys, replicates). They are for data without lanes.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Apply, Scalar, is_whole
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices


class Step(Apply):
    """A function that changes a value's shape. `rule` says what it does to its first argument.

    It may only "move" values about, "add" some of them up, "pick" among them, or "mix" them.
    `size` is about how many values it makes for a replicate.
    """

    magnitude: Any = None  # of the terms of a sum, if they may cancel

    def __init__(
        self, rule: str, size: float, function: Callable[..., Any], *arguments: Any
    ) -> None:
        super().__init__(function, *arguments)
        self.rule, self.size, self.cost = rule, size, 2.0 * size


class Counts(Reduction):
    """How often each row is drawn, with shape (replicates, rows). Later steps do the reducing."""

    is_counts = True
    allows_shortcuts = has_quick_jackknife = False

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample, self.n_rows, self.key = sample, n_rows, (Counts, sample)
        self.size, self.cost = n_rows / 8, 0.2 * n_rows

    def meaning(self, inputs: list[int]) -> Hashable:
        return self.key

    def observed(self, *inputs: Floats) -> Any:
        return np.ones((1, self.n_rows), dtype=np.uint8)


def as_counts(counts: Array) -> Array:
    """As the kernel takes them: bytes or doubles, and those of a replicate side by side."""
    if counts.dtype != np.uint8:
        return np.ascontiguousarray(counts, dtype=np.float64)
    return counts if counts.strides[1] == 1 else np.ascontiguousarray(counts)


def _pairs(keys: Indices, n_keys: int) -> Array:
    return _core.keyed_rows(np.where(keys < 0, n_keys, keys))


def _by_key(counts: Array, pairs: Array, terms: Floats, n_keys: int) -> Floats:
    return _core.sums_by_key(as_counts(counts), pairs, terms, n_keys).swapaxes(1, 2)


def _line(values: Floats, line: int) -> Floats:
    return values[line]


def _column(sums: Step, line: int, terms: Floats, keys: Array, n_keys: int) -> Step:
    step = Step("pick" if is_whole(terms) else "mix", 0, _line, sums, line)
    if step.rule == "mix" and terms.min() < 0:
        step.magnitude = 4 * np.bincount(keys, np.abs(terms), n_keys)[:n_keys, None]
    return step


def sums_by_key(counts: Scalar, keys: Indices, n_keys: int, *columns: Any) -> list[Scalar]:
    """For each column of finite terms, its sums of shape (keys, replicates), all in one pass.

    A negative key skips its row.
    """
    own = _pairs(keys, n_keys)
    terms = np.column_stack([np.where(keys < 0, 0.0, each)[own[:, 0]] for each in columns])
    both = Step("pick", n_keys * len(columns), _by_key, counts, own, terms, n_keys)
    both.cost += len(keys) * (0.3 + 0.1 * len(columns))
    return [_column(both, i, each, own[:, 1], n_keys) for i, each in enumerate(terms.T)]


def regrouped(sums: Scalar, keys: Indices, n_keys: int) -> Scalar:
    """Sums by key, added up under coarser keys."""
    own, ones = _pairs(keys, n_keys), np.ones((len(keys), 1))
    return Step("add", len(keys) + n_keys, _regrouped, sums, own, ones, n_keys)


def _regrouped(sums: Floats, pairs: Array, ones: Floats, n_keys: int) -> Floats:
    return _by_key(sums.T, pairs, ones, n_keys)[0]


def _inside(counts: Array, packed: Array, values: Floats) -> Floats:
    rows = np.arange(len(values), dtype=np.int32)
    inside = np.unpackbits(packed, count=len(values))
    pairs, terms = np.column_stack([rows, 0 * rows]), np.column_stack([inside, inside * values])
    return _by_key(counts, pairs, terms, 1)[:, 0]


def sums_inside(counts: Scalar, inside: Array, values: Floats) -> tuple[Scalar, Scalar]:
    """The number and the sum of the finite values inside a mask, which is kept at a bit a row."""
    both = Step("pick", len(values) / 8, _inside, counts, np.packbits(inside), values)
    total = Step("mix", 0, _line, both, 1)
    total.magnitude = 4 * np.abs(values[inside]).sum()
    return Step("pick", 0, _line, both, 0), total


def _discordant(counts: Array, rows: Array, ranks: Array) -> Floats:
    return _core.discordant_pairs(as_counts(counts), rows, ranks)


def discordant_pairs(counts: Scalar, rows: Indices, ranks: Indices) -> Scalar:
    step = Step("pick", 1, _discordant, counts, rows.astype(np.int32), ranks.astype(np.int32))
    step.cost = 30.0 * len(rows)
    return step
