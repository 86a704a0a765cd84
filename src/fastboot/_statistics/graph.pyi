from collections.abc import Hashable
from typing import Any

from fastboot._typing import Floats

# `expression.py` imports this module, so its classes cannot be named here.
_Node = Any
_Value = Any  # an array, or a constant of any type

def topological_order(
    result: object, node_type: type
) -> tuple[list[_Node], list[list[int]], list[_Value], int]: ...
def summarise(nodes: list[_Node]) -> tuple[float, float, bool, list[_Node]]: ...
def signature(item: object, node_type: type) -> Hashable: ...
def evaluate(
    expression: object, reduced: dict[Hashable, Floats], row_counts: object, keep_all: bool
) -> list[_Value]: ...
