"""The symbol for a frame in which a permutation test shuffles some columns against the others."""

from fastboot._compiler.drawn import is_column_attribute
from fastboot._compiler.symbolic import Symbol, Traced, refuse
from fastboot._compiler.tables import Table


class ShuffledFrame(Symbol):
    """Its columns come from two samples, so they can only be picked one at a time."""

    _description = "a frame whose shuffled column has many values"

    def __init__(self, frame: Table, shuffled: Table) -> None:
        self._frame, self._shuffled = frame, shuffled

    def __getitem__(self, name: Traced) -> Traced:
        if not isinstance(name, str):
            refuse(f"picks more than one column's name from {self._description}")
        table = self._shuffled if name in self._shuffled._values.columns else self._frame
        return table[name]

    def _attribute(self, name: str) -> Traced:
        if self._frame._library == "pandas" and is_column_attribute(self._frame._values, name):
            return self[name]
        return super()._attribute(name)
