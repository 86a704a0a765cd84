"""An expression that was built on all of the rows, restated for only some of them.

An expression holds for any counts, and so for those that leave out every row but a group's. It
reads the rows only through a few arrays, so that slicing those gives the group's expression.
"""

import copy
from collections.abc import Sequence

from fastboot._statistics.column import Column
from fastboot._statistics.expression import Argument, Expression, Scalar
from fastboot._typing import Array


class Slices:
    """Stands for a choice of rows. A node's `sliced` asks it for the arrays that it is to read.

    `by_id` has the slice of each array, by the `id` of the whole. An array that it lacks stays
    whole, and is added to `lacking` with its sample.
    """

    def __init__(self, by_id: dict[int, Array], sizes: Sequence[int]) -> None:
        self.sizes = sizes  # the number of rows of each sample
        self.lacking: list[tuple[int, Array]] = []
        self._by_id = by_id
        self._columns: dict[int, Column] = {}
        self._nodes: dict[int, Scalar] = {}

    def array(self, sample: int, whole: Array) -> Array:
        if id(whole) not in self._by_id:
            self._by_id[id(whole)] = whole
            self.lacking.append((sample, whole))
        return self._by_id[id(whole)]

    def column(self, whole: Column) -> Column:
        if id(whole) not in self._columns:
            where = None if whole.where is None else self.array(whole.sample, whole.where)
            column = Column(whole.sample, self.array(whole.sample, whole.values), where)
            column.is_boolean, column.possible_values = whole.is_boolean, whole.possible_values
            self._columns[id(whole)] = column
        return self._columns[id(whole)]

    def node(self, whole: Argument) -> Argument:
        """The node that reads these slices. A constant stays as it is."""
        if not isinstance(whole, Scalar):
            return whole
        if id(whole) not in self._nodes:
            self._nodes[id(whole)] = whole.sliced(self)
        return self._nodes[id(whole)]

    def expression(self, whole: Expression) -> Expression:
        """Raises `NotCompiled` if some node cannot be sliced."""
        sliced = copy.copy(whole)  # which keeps its labels
        Expression.__init__(sliced, self.node(whole.nodes[whole.last]))
        return sliced
