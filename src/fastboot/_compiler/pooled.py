"""The rows of several samples or selections, joined as by np.concatenate."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._compiler.derived import Derived
from fastboot._compiler.numbers import Number
from fastboot._compiler.paths import trace
from fastboot._compiler.sequences import concatenated
from fastboot._compiler.symbolic import refuse
from fastboot._statistics import moments
from fastboot._statistics.expression import Scalar


class Pooled(Derived):
    """Its moments follow from those of its parts."""

    _library = "numpy"

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts

    def _dense(self) -> Any:
        return concatenated(self._parts)

    def _count(self) -> Number:
        return Number(functools.reduce(np.add, [each._count()._node for each in self._parts]), int)

    def _reduced(self, name: str, kept: bool | None, ddof: float = 0, **options: Any) -> Number:
        if name not in ("mean", "var", "std") or options:
            refuse(f"takes the {name} of joined rows")
        n = self._count()._node
        if name == "mean":
            return Number(sum(moments.total(e._column()) for e in self._parts) / n, kept=kept)
        variance = self._products(self) / np.maximum(n - ddof, 0)
        return Number(variance if name == "var" else np.sqrt(variance), kept=kept)

    def _products(self, other: "Pooled") -> Scalar:
        """The sum of the products of deviations: that within the parts, and that between them."""
        pairs = [(a._column(), b._column()) for a, b in zip(self._parts, other._parts, strict=True)]
        if any(x.summable is not None and x.where is None for pair in pairs for x in pair):
            refuse("joins values that are missing or infinite")
        sizes = [moments.count(x) for x, _ in pairs]
        for size, (x, _) in zip(sizes, pairs, strict=True):
            if x.where is not None:
                trace().hazard(size == 0, "a resample leaves a joined part no rows")
        total: Any = sum(
            n * moments.central_moment(*pair) for n, pair in zip(sizes, pairs, strict=True)
        )
        for i, (x, y) in enumerate(pairs):
            for size, (u, v) in zip(sizes, pairs[:i], strict=False):
                gaps = (moments.mean(x) - moments.mean(u)) * (moments.mean(y) - moments.mean(v))
                total = total + gaps * (sizes[i] * size / sum(sizes))
        return total
