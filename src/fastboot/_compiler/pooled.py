"""The rows of several samples or selections, joined as by np.concatenate."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import concatenate
from fastboot._statistics import moments
from fastboot._statistics.expression import Scalar


class Pooled(DerivedRows):
    """Its moments follow from those of its parts."""

    _library = "numpy"

    def __init__(self, parts: Sequence[Any]) -> None:
        self._pieces = parts

    def _as_varying(self) -> Any:
        return concatenate(self._pieces)

    def _count(self) -> Number:
        return Number(functools.reduce(np.add, [each._count()._node for each in self._pieces]), int)

    def _reduce(self, name: str, kept: bool | None, ddof: float = 0, **options: Any) -> Number:
        if name not in ("mean", "var", "std") or options:
            refuse(f"takes the {name} of joined rows")
        n = self._count()._node
        if name == "mean":
            return Number(
                sum(moments.total(e._column()) for e in self._pieces) / n, keeps_axis=kept
            )
        variance = self._sum_of_cross_products(self) / np.maximum(n - ddof, 0)
        return Number(variance if name == "var" else np.sqrt(variance), keeps_axis=kept)

    def _sum_of_cross_products(self, other: "Pooled") -> Scalar:
        """The sum of the products of deviations: that within the parts, and that between them."""
        pairs = [
            (a._column(), b._column()) for a, b in zip(self._pieces, other._pieces, strict=True)
        ]
        if any(x.summable is not None and x.where is None for pair in pairs for x in pair):
            refuse("joins values that are missing or infinite")
        sizes = [moments.count(x) for x, _ in pairs]
        for size, (x, _) in zip(sizes, pairs, strict=True):
            if x.where is not None:
                current_trace().add_hazard(size == 0, "a resample leaves a joined part no rows")
        total: Any = sum(
            n * moments.central_moment(*pair) for n, pair in zip(sizes, pairs, strict=True)
        )
        for i, (x, y) in enumerate(pairs):
            for size, (u, v) in zip(sizes, pairs[:i], strict=False):
                gaps = (moments.mean(x) - moments.mean(u)) * (moments.mean(y) - moments.mean(v))
                total = total + gaps * (sizes[i] * size / sum(sizes))
        return total
