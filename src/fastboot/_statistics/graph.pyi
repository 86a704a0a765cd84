from collections.abc import Hashable
from typing import Any

from fastboot._typing import Floats

def in_order(result: Any, node_type: type) -> tuple[list[Any], list[list[int]], list[Any], int]: ...
def values(
    expression: Any, reduced: dict[Hashable, Floats], row_counts: Any, keep: bool
) -> list[Any]: ...
