"""The graph that combines reductions into a statistic, and its evaluation across replicates.

Every value is an array of shape (*lanes, replicates), or broadcasts to it.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastboot._statistics import graph
from fastboot._typing import Array, Floats, Indices, Mask

# How often each row of a sample is drawn, in some (*lane, replicate) cells being evaluated.
RowCounts = Callable[[int, tuple[Indices, ...]], Array]

Reduced = dict[Hashable, Floats]  # the values of reductions, by their keys

_EPSILON = float(np.finfo(np.float64).eps)
_REDO_CELLS = 1 << 18


class NotCompiled(Exception):
    """Says why a statistic must be called instead."""


class Hazard(NotCompiled):
    """The `values` are right but for the replicates in `cells`, on which it must be called."""

    def __init__(self, reason: str, values: Any = None, cells: Any = None) -> None:
        super().__init__(reason)
        self.values, self.cells = values, cells


def _operator(ufunc: np.ufunc) -> Any:
    return lambda a, b: Apply(ufunc, a, b)


def _reflected(ufunc: np.ufunc) -> Any:
    return lambda a, b: Apply(ufunc, b, a)


class Scalar(NDArrayOperatorsMixin):
    """One number for each resample. Arithmetic and ufuncs on it extend the graph."""

    arguments: tuple[Any, ...] = ()  # other nodes, and constants
    function: Callable[..., Any] | None = None  # of the arguments, if that is all that it is
    key: Hashable = None  # of a reduction; those with one key are computed once
    cost = 0.5  # rough nanoseconds a replicate
    size: float = 1  # roughly how many values it has for a replicate
    rule: str | None = None  # of a `Step`
    is_exact = False  # its additions are, since they are of whole numbers
    lays_out_rows = False  # it repeats each row by its count, which must then be whole
    signature: Hashable = None

    # The commonest operators, without the detour through NumPy's dispatch.
    __add__, __sub__ = _operator(np.add), _operator(np.subtract)
    __mul__, __truediv__ = _operator(np.multiply), _operator(np.divide)
    __rmul__, __rtruediv__ = _reflected(np.multiply), _reflected(np.divide)

    def meaning(self, inputs: list[Any]) -> Hashable:
        """Equal for nodes that must have the same value, given their arguments' places."""
        return id(self)

    def rounding(self) -> Any:
        """How far it may be from NumPy's value, in units of epsilon; None if it is exact."""
        return None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Apply(ufunc, *inputs) if method == "__call__" and not options else NotImplemented


class Apply(Scalar):
    """A function of other nodes, which NumPy applies across a range of replicates."""

    function: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments

    def meaning(self, inputs: list[Any]) -> Hashable:
        return self.function, *inputs


class Guarded(Scalar):
    """A quick value, replaced by `careful(counts, *arrays)` wherever it is not trusted."""

    def __init__(
        self,
        quick: Scalar,
        trusted: Scalar,
        careful: Callable[..., Floats],
        sample: int,
        arrays: list[Array],
    ) -> None:
        self.arguments = (quick, trusted)
        self.careful = careful
        self.sample = sample
        self.arrays = arrays

    def meaning(self, inputs: list[Any]) -> Hashable:
        return self.careful, *inputs

    def rounding(self) -> Any:
        # NumPy leaves rounding error in the variance of a constant, unless it is whole.
        columns = self.arrays[1:]
        sizes = [np.abs(each).max(axis=-1, keepdims=True) for each in columns]
        exact_zero = len(columns) == 2 and columns[0] is columns[1] and is_whole(columns[0])
        floor = _EPSILON if all(each is columns[0] for each in columns[1:2]) else 1.0
        return 16 * abs(self) + (0.0 if exact_zero else floor * np.prod(sizes, axis=0))

    def mended(self, row_counts: RowCounts | None, quick: Floats, trusted: Mask) -> Floats:
        """Without the rows, all that can be done is to keep a variance from being negative."""
        if trusted.all():
            return quick
        if row_counts is None:
            is_variance = len(self.arrays) == 3 and self.arrays[1] is self.arrays[2]
            return np.maximum(quick, 0) if is_variance else quick
        value = quick.copy()
        for cells in in_chunks(~trusted, self.arrays[0].shape[-1]):
            arrays = (in_lanes(array, cells, value.shape) for array in self.arrays)
            value[cells] = self.careful(row_counts(self.sample, cells), *arrays)
        return value


def is_whole(values: Array) -> bool:
    return values.dtype.kind == "b" or not np.count_nonzero(values != np.rint(values))


def in_chunks(cells: Mask, n_rows: int) -> Iterator[tuple[Indices, ...]]:
    """The (*lane, replicate) indices of the true cells, few enough at a time to hold their rows."""
    found = np.nonzero(cells)
    step = max(1, _REDO_CELLS // n_rows)
    for start in range(0, len(found[0]), step):
        yield tuple(index[start : start + step] for index in found)


def in_lanes(array: Array, cells: tuple[Indices, ...], shape: tuple[int, ...]) -> Array:
    """The rows of `array` in the lane of each cell."""
    rows = np.broadcast_to(array, (*shape[:-1], array.shape[-1]))[cells[:-1]]
    return np.broadcast_to(rows, (len(cells[-1]), array.shape[-1]))


def where(condition: Scalar, if_true: Any, if_false: Any) -> Scalar:
    return Apply(np.where, condition, if_true, if_false)


def stacked(*parts: Any) -> Floats:
    """The function behind a vector of statistics, whose axis comes first."""
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, parts)))


def unless(value: Floats, reasons: list[tuple[str, bool]], *hazards: Mask) -> Floats:
    """The function behind a value that the real statistic would not give in every resample.

    Each hazard has a reason, and says whether a call for that replicate alone would do.
    """
    met = [i for i, hazard in enumerate(hazards) if np.count_nonzero(hazard)]
    if not met:
        return value
    if fatal := [reasons[i][0] for i in met if not reasons[i][1]]:
        raise NotCompiled(fatal[0])
    raise Hazard(
        reasons[met[0]][0], value, functools.reduce(np.logical_or, (hazards[i] for i in met))
    )


def signature(item: Any) -> Hashable:
    """Equal for nodes that are built alike, and so have the same value."""
    return graph.signature(item, Scalar)


class Expression:
    """A graph in an order in which it can be evaluated, with equal nodes merged.

    `stages` lists its reductions: first those without arguments, then those that need only them,
    and so on. Values live in one list: the nodes' from the front, and the constants from the back.
    """

    paths: list[Any] | None = None  # the labels of its outputs, if it has any
    by_cluster = False  # it is right only for resamples of whole clusters

    def __init__(self, result: Scalar) -> None:
        # `inputs` has the places of each node's arguments.
        self.nodes, self.inputs, self.constants, self.last = graph.in_order(result, Scalar)
        # The cost is in rough nanoseconds a value, and the size is that of the largest node.
        self.cost, self.size, self.lays_out_rows, keyed = graph.totals(self.nodes)
        self.reductions: dict[Hashable, Any] = {}
        self.stages: list[list[Any]] = [[]]
        for node in keyed:
            self.reductions[node.key], stage = node, node.stage if node.arguments else 0
            self.stages += [[]] * (stage == len(self.stages))
            self.stages[stage].append(node)

    @np.errstate(all="ignore")
    def trace(self, reduced: Reduced, row_counts: RowCounts | None) -> list[Any]:
        """The list of values, given those of the reductions. Any that are lacking are observed."""
        return graph.values(self, reduced, row_counts, True)

    @np.errstate(all="ignore")
    def evaluate(self, reduced: Reduced, row_counts: RowCounts | None) -> Floats:
        return graph.values(self, reduced, row_counts, False)[self.last]


def each_row_once(sample: int, cells: tuple[Indices, ...]) -> Array:
    """The row counts of the data as given."""
    return np.ones((len(cells[-1]), 1))
