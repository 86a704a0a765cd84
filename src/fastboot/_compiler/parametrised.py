"""The function that an optimiser is given, as an expression that can be run at any parameters.

It is traced as any other function is, with a symbol for each parameter. In that graph each
resample is written out, row by row. Here it is rewritten, so that each *kind* of row appears once
and its count is a weight. Rows are of one kind if they are equal in every column that is read. The
parts that do not depend on the parameters are left to the outer expression, whose values arrive
as *inputs*.
"""

import copy
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.symbolic import Node, refuse
from fastboot._compiler.tracing import Output, current_trace
from fastboot._data.distinct import DistinctRows
from fastboot._fits.objectives import row_sums
from fastboot._statistics import lines
from fastboot._statistics.expression import (
    Apply,
    Expression,
    NotCompiled,
    Reduced,
    Scalar,
    signature,
    stacked,
)
from fastboot._typing import Array, Floats, Indices, Mask

_NOT_ROW_BY_ROW = "gives an optimiser a function that is more than row-wise steps and their sums"


class _Given(Scalar):
    """A value that is supplied at each evaluation, as that of a reduction is."""

    def __init__(self, *key: Hashable) -> None:
        self.key = key

    def merge_key(self, inputs: list[Hashable]) -> Hashable:
        return self.key


class RowSet:
    """Some rows of one sample, and the columns of them that the function reads."""

    def __init__(self, sample: int, rows: Indices) -> None:
        self.sample, self.rows = sample, rows
        self.weights = _Given("weights", sample, hash(rows.tobytes()))  # of (kinds, replicates)
        self.columns: Reduced = {}

    def column(self, values: Floats) -> _Given:
        node = _Given("column", self.weights.key, hash(values.tobytes()))
        self.columns[node.key] = values
        return node

    def merge(self) -> None:
        """Keep one row of each kind. `kinds` is -1 for the sample's rows outside the set."""
        first_rows, kinds = DistinctRows.of(self.columns.values(), len(self.rows))
        self.columns = {key: values[None, first_rows] for key, values in self.columns.items()}
        self.n_kinds = len(first_rows)
        self.kinds = np.full(current_trace().data.sizes[self.sample], -1)
        self.kinds[self.rows] = kinds


class _RowValues(NamedTuple):
    """A rewritten node of shape (replicates, kinds), of which a mask may keep only some."""

    node: Scalar
    row_set: RowSet
    mask: Scalar | None = None


class Parametrised:
    """A traced function of p parameters, which gives a number or a value for each row.

    Attributes
    ----------
    inputs : the outer expression's nodes that it reads
    row_sets : the rows that it reads, by their sample and row numbers
    summed : those that it adds up
    result_rows : those that it gives a value for, or None if it gives a number
    """

    def __init__(self, run: Callable[[FixedArray], Node], n_parameters: int) -> None:
        """Trace `run`, which takes the symbol for the parameters and returns a node."""
        self._parameters = [_Given("parameter", j) for j in range(n_parameters)]
        self.inputs: list[Scalar] = []
        self._input_keys: list[Hashable] = []
        self.row_sets: dict[Hashable, RowSet] = {}
        self.summed: list[RowSet] = []
        self._rewritten: dict[int, Scalar | _RowValues | None] = {}  # by the id of the original

        node, hazards = _trace(run, self._parameters)
        result = self._rewrite(node)
        if result is None:
            refuse("gives an optimiser a function that ignores its parameters")
        self.result_rows = None
        if isinstance(result, _RowValues):
            if result.mask is not None:
                refuse("fits rows that its parameters or a statistic select")
            self.result_rows = result.row_set
            result = result.node
        self._result = Expression(result)
        self.has_hazards, self._hazards = bool(hazards), None
        if hazards:
            self._hazards = Expression(self._number(functools.reduce(operator.or_, hazards)))
        self._rewritten.clear()
        self._columns: Reduced = {}
        for row_set in self.row_sets.values():
            row_set.merge()
            self._columns |= row_set.columns

        self.signature = signature(result)  # equal for functions that are traced alike
        self.n_kinds = sum(row_set.n_kinds for row_set in self.row_sets.values())
        self.n_steps = len(self._result.nodes)
        weights = [row_set.weights for row_set in self.summed]
        self._keys = [node.key for node in (*self._parameters, *weights)] + self._input_keys

    def __call__(self, parameters: Floats, *arguments: Array) -> Floats:
        """Its values, of shape (replicates,) or (replicates, kinds).

        The `arguments` are the weights of the `summed` rows, and then the values of the `inputs`.
        """
        return self._result.evaluate(self._given(parameters, arguments), None)

    def meets_hazard(self, parameters: Floats, *arguments: Array) -> Mask:
        """Whether the real function might give another value, if this one `has_hazards`."""
        assert self._hazards is not None
        return self._hazards.evaluate(self._given(parameters, arguments), None) != 0

    def _given(self, parameters: Floats, arguments: Sequence[Array]) -> Reduced:
        return self._columns | dict(zip(self._keys, (*parameters, *arguments), strict=True))

    def _number(self, node: Node) -> Node:
        """The rewritten form of a constant, or of a node that has no value for each row."""
        if not isinstance(node, Scalar):
            return node
        rewritten = self._rewrite(node)
        if isinstance(rewritten, _RowValues):
            refuse(_NOT_ROW_BY_ROW)
        if rewritten is not None:
            return rewritten
        given = _Given("input", signature(node))
        if given.key not in self._input_keys:
            self._input_keys.append(given.key)
            self.inputs.append(node)
        return given

    def _rewrite(self, node: Node) -> Scalar | _RowValues | None:
        """The node's new form, or None if it reads no parameter and has no value for each row."""
        if not isinstance(node, Scalar):
            return None
        if id(node) not in self._rewritten:
            self._rewritten[id(node)] = self._new_form(node)
        return self._rewritten[id(node)]

    def _new_form(self, node: Scalar) -> Scalar | _RowValues | None:
        if isinstance(node, _Given):
            return node
        if node.function is lines.repeat_by_counts:
            counts, rows, values, _ = node.arguments
            key = counts.sample, rows.tobytes()
            row_set = self.row_sets.setdefault(key, RowSet(counts.sample, rows))
            return _RowValues(row_set.column(values), row_set)

        rewritten = [self._rewrite(argument) for argument in node.arguments]
        of_rows = [form for form in rewritten if isinstance(form, _RowValues)]
        if of_rows and (isinstance(node.function, np.ufunc) or node.function is np.where):
            return self._row_by_row(node, of_rows)
        if of_rows and node.function is lines.kept:
            return self._kept(rewritten[0], rewritten[2])
        if of_rows and node.function in _REDUCTIONS:
            return self._reduced(_REDUCTIONS[node.function], of_rows[0])
        if not self._reads_parameters(node):
            return None
        if of_rows or node.function is None:  # it is a reduction of the kernel's
            refuse(_NOT_ROW_BY_ROW)
        return Apply(node.function, *map(self._number, node.arguments))

    @staticmethod
    def _reads_parameters(node: Scalar) -> bool:
        return any(isinstance(part, _Given) for part in Expression(node).nodes)

    def _row_by_row(self, node: Scalar, of_rows: list[_RowValues]) -> _RowValues:
        first = of_rows[0]
        for other in of_rows[1:]:
            if other.row_set is not first.row_set or signature(other.mask) != signature(first.mask):
                refuse("combines different sets of rows")
        arguments: list[Node] = []
        for argument in node.arguments:
            rewritten = self._rewrite(argument)
            if isinstance(rewritten, _RowValues):
                arguments.append(rewritten.node)
            elif isinstance(argument, int | float):
                arguments.append(argument)
            else:
                arguments.append(Apply(_for_every_row, self._number(argument)))
        assert node.function is not None
        return first._replace(node=Apply(node.function, *arguments))

    @staticmethod
    def _kept(values: object, mask: object) -> _RowValues:
        if not (isinstance(values, _RowValues) and isinstance(mask, _RowValues)):
            refuse(_NOT_ROW_BY_ROW)
        is_kept = mask.node != 0
        return values._replace(mask=is_kept if values.mask is None else is_kept & values.mask)

    def _reduced(self, function: Callable[[Floats, Floats], Array], values: _RowValues) -> Scalar:
        node, row_set, mask = values
        if row_set not in self.summed:
            self.summed.append(row_set)
        inside = node if mask is None else Apply(np.where, mask, node, 0.0)
        return Apply(function, inside, row_set.weights)


def _trace(
    run: Callable[[FixedArray], Node], parameters: Sequence[Scalar]
) -> tuple[Node, list[Scalar]]:
    """Follow every branch of the function. Return its node, and the conditions of its hazards."""
    outer = current_trace()
    inner = copy.copy(outer)  # it shares the columns, but its branches and hazards are its own
    inner._hazards = []

    def run_on_symbols() -> Output:
        return Output(run(FixedArray(Apply(stacked, *parameters), (len(parameters),))), ())

    node = inner.explore(run_on_symbols).node
    for _, (reason, is_understood) in inner._hazards:
        if not is_understood:  # the library may pass that way, even if it ends elsewhere
            raise NotCompiled(reason)
    outer.by_cluster, outer.groups = inner.by_cluster, inner.groups
    return node, [condition for condition, _ in inner._hazards]


def _for_every_row(value: Array) -> Array:
    """Give a number of each replicate an axis for the rows."""
    if np.ndim(value) > 1:
        refuse(_NOT_ROW_BY_ROW)
    return np.reshape(value, (-1, 1))


def _total(values: Floats, weights: Floats) -> Floats:
    return row_sums(values, weights.T)


def _any_true(conditions: Floats, weights: Floats) -> Array:
    return np.count_nonzero(np.logical_and(conditions, weights.T), axis=1) > 0


# The reductions of written-out rows, each with the one that takes weights.
_REDUCTIONS: dict[object, Callable[[Floats, Floats], Array]] = {
    lines.total: _total,
    lines.any_true: _any_true,
}
