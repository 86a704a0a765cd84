"""From callables and data to an expression."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler.namespace import Seal, describe
from fastboot._compiler.numbers import items_of, node_of
from fastboot._compiler.paths import Trace
from fastboot._compiler.rows import Drawn, Rows
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tables import Table
from fastboot._data.containers import unwrapped
from fastboot._data.samples import Data, FrameVariable, Variable
from fastboot._statistics.expression import Apply, NotCompiled, Scalar, stacked
from fastboot._typing import Array


class Compiler:
    """Functions compiled by one of these share their columns."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._trace = Trace(describe)
        self._seal = Seal()
        self._arguments: list[Drawn] = []

    def __call__(self, function: Callable[..., Any], name: str, vectorized: bool) -> Scalar:
        """Raises NotCompiled, with the reason, unless the function is wholly understood."""
        if vectorized and self._data.lanes is None:
            raise NotCompiled("it takes an `axis` of samples whose shapes do not broadcast")

        def run() -> Array:
            twin = self._seal(function, name)
            self._arguments = self._arguments or [
                _symbol(variable, i, self._data)
                for i, sample in enumerate(self._data.samples)
                for variable in sample.variables
            ]
            items = items_of(twin(*self._arguments, **{"axis": -1} if vectorized else {}))
            for index in np.ndindex(items.shape):
                items[index] = node_of(items[index])
            return items

        self._trace.vectorized = vectorized
        nodes = self._trace.explore(run)
        if not any(isinstance(node, Scalar) for node in nodes.flat):
            raise NotCompiled(self._trace.last_hazard or "it ignores the data")
        return self._trace.guarded(_nested(nodes))


def _symbol(variable: Variable, sample: int, data: Data) -> Drawn:
    n_rows = variable.n_rows
    if isinstance(variable, FrameVariable):
        return Table(unwrapped(variable.frame), sample, None, n_rows)
    values = np.broadcast_to(variable.values, variable.values.shape)  # read-only
    if data.lanes is not None or values.ndim == 1:
        return Rows(values, sample, None, n_rows)
    if values.ndim > 2 or variable.axis not in (0, -2):
        refuse("takes rows along a later axis")
    return Table(values, sample, None, n_rows)


def _nested(nodes: Array) -> Any:
    if nodes.ndim == 0:
        return nodes[()]
    return Apply(stacked, *(_nested(nodes[i, ...]) for i in range(len(nodes))))
