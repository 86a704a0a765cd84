"""The rows of several samples or selections, joined as by `np.concatenate`."""

import functools
from collections.abc import Sequence

import numpy as np

from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import BareRows
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import Node, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, concatenate
from fastboot._statistics import moments
from fastboot._statistics.expression import Scalar


class Pooled(DerivedRows):
    """Several sets of rows, one after another. Its mean and variance follow from theirs."""

    _description = "joined rows"
    _library = "numpy"

    def __init__(self, pieces: Sequence[BareRows]) -> None:
        self._pieces = pieces

    def _as_varying(self) -> VaryingArray:
        return concatenate(self._pieces)

    def _count(self) -> Number:
        sizes: list[Node] = [piece._count()._node for piece in self._pieces]
        return Number(functools.reduce(np.add, sizes), int)

    def _reduce(
        self, name: str, keeps_axis: bool | None, ddof: float = 0, **options: Traced
    ) -> Number:
        if name not in ("mean", "var", "std") or options:
            refuse(f"takes the {name} of joined rows")
        n = self._count()._node
        if name == "mean":
            total = sum(moments.total(piece._column()) for piece in self._pieces)
            return Number(total / n, keeps_axis=keeps_axis)
        variance = self._sum_of_cross_products(self) / np.maximum(n - ddof, 0)
        return Number(variance if name == "var" else np.sqrt(variance), keeps_axis=keeps_axis)

    def _sum_of_cross_products(self, other: "Pooled") -> Scalar:
        """Return the sum of the products of two pooled variables' deviations from their means.

        It is the sum within the pieces, plus that between them, to which each pair of pieces adds
        (n_i n_j / n) (mean x_i - mean x_j) (mean y_i - mean y_j).
        """
        pairs = [
            (x_piece._column(), y_piece._column())
            for x_piece, y_piece in zip(self._pieces, other._pieces, strict=True)
        ]
        for pair in pairs:
            if any(column.summable is not None and column.where is None for column in pair):
                refuse("joins values that are missing or infinite")
        sizes = [moments.count(x) for x, _ in pairs]

        total: Node = 0
        for size, (x, y) in zip(sizes, pairs, strict=True):
            if x.where is not None:
                current_trace().add_hazard(size == 0, "a resample leaves a joined part no rows")
            total = total + size * moments.central_moment(x, y)
        for i, (x_i, y_i) in enumerate(pairs):
            for j, (x_j, y_j) in enumerate(pairs[:i]):
                x_difference = moments.mean(x_i) - moments.mean(x_j)
                y_difference = moments.mean(y_i) - moments.mean(y_j)
                total = total + x_difference * y_difference * (sizes[i] * sizes[j] / sum(sizes))
        return total
