"""The rows of several samples or selections, joined as by `np.concatenate` or `pd.concat`."""

import functools
from collections.abc import Sequence

import numpy as np

from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import BareRows
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.symbolic import Function, Node, Traced, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, concatenate
from fastboot._statistics import moments
from fastboot._statistics.expression import Scalar


class Pooled(DerivedRows):
    """Several sets of rows, one after another. Its mean and variance follow from theirs.

    If the pieces are Series, so is the whole, and `has_new_index` says that it lost their labels.
    """

    _description = "joined rows"

    def __init__(self, pieces: Sequence[BareRows], has_new_index: bool = False) -> None:
        self._pieces = pieces
        self._has_new_index = has_new_index
        self._library = pieces[0]._library

    def _as_varying(self) -> VaryingArray:
        joined = concatenate(self._pieces)
        row_identity = (joined._row_identity, self._has_new_index)
        return joined._with_node(joined._node, library=self._library, row_identity=row_identity)

    def _pieces_meeting(self, operand: Traced) -> Sequence[Traced] | None:
        """Return what each piece meets of an operand, or None if that cannot be told apart."""
        if isinstance(operand, (str, *NUMBER_TYPES)):
            return [operand] * len(self._pieces)
        if not isinstance(operand, Pooled) or operand._has_new_index != self._has_new_index:
            return None
        pieces = operand._pieces
        has_one_dtype = all(piece._values.dtype == pieces[0]._values.dtype for piece in pieces)
        if not has_one_dtype or len(pieces) != len(self._pieces):
            return None
        is_paired = all(
            mine._has_count(theirs._count())
            for mine, theirs in zip(self._pieces, pieces, strict=True)
        )
        return pieces if is_paired else None

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        first = next(operand for operand in operands if isinstance(operand, Pooled))
        by_operand = [first._pieces_meeting(operand) for operand in operands]
        if as_ufunc(function) is np.matmul or any(pieces is None for pieces in by_operand):
            return super()._operate(function, operands)
        results = [operate(function, *pieces) for pieces in zip(*by_operand, strict=True)]
        return cls(results, first._has_new_index)

    def __getitem__(self, key: Traced) -> Traced:
        masks = self._pieces_meeting(key) if isinstance(key, Pooled) else None
        if masks is None:
            return super().__getitem__(key)
        selected = [rows._filter_rows(mask) for rows, mask in zip(self._pieces, masks, strict=True)]
        return Pooled(selected, self._has_new_index)

    def _count(self) -> Number:
        sizes: list[Node] = [piece._count()._node for piece in self._pieces]
        return Number(functools.reduce(np.add, sizes), int)

    def _reduce(
        self, name: str, keeps_axis: bool | None, ddof: float = 0, **options: Traced
    ) -> Number:
        if name not in ("mean", "var", "std") or options:
            refuse(f"takes the {name} of joined rows")
        if self._library != "numpy" and any(
            np.isnan(piece._column().values).any() for piece in self._pieces
        ):
            refuse("skips missing values among joined rows")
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
