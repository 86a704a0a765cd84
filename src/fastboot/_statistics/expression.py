"""The graph that combines reductions into a statistic, and its evaluation across replicates.

Every value is an array of shape (*lanes, replicates), or broadcasts to it. A *cell* is one entry of
such an array: one replicate in one lane.
"""

import copy
import enum
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from fastboot._statistics import graph
from fastboot._typing import Array, Floats, Indices, Mask

# Some cells, as `np.nonzero` gives them: an array of indices for each axis.
Cells = tuple[Indices, ...]
# Given a sample's number and some cells, returns how often each row is drawn: (cells, rows).
RowCounts = Callable[[int, Cells], Array]
# The values of reductions, by their keys.
Reduced = dict[Hashable, Floats]

# An argument of a node is another node, or a constant of any type that its function takes.
Argument = Any
# The value of a node is an array or a NumPy scalar, and that of a constant is itself.
Value = Any
NodeFunction = Callable[..., Value]

_EPSILON = float(np.finfo(np.float64).eps)
_MAX_CHUNK_VALUES = 1 << 18  # cells times rows, when cells are recomputed from their rows


class NotCompiled(Exception):
    """The statistic cannot be compiled, and must be called instead. The message says why."""


class Hazard(NotCompiled):
    """The statistic must be called for some replicates only.

    `cells` is true for those replicates, and `values` is right for all the others.
    """

    def __init__(self, reason: str, values: Value = None, cells: Value = None) -> None:
        super().__init__(reason)
        self.values = values
        self.cells = cells


def _operator(ufunc: np.ufunc) -> Callable[[Argument, Argument], Argument]:
    """Make a method such as `__add__`, which adds a node to the graph."""
    return lambda self, other: Apply(ufunc, self, other)


def _reflected_operator(ufunc: np.ufunc) -> Callable[[Argument, Argument], Argument]:
    """Make a method such as `__rmul__`, for a node on the right of the operator."""
    return lambda self, other: Apply(ufunc, other, self)


Bounds = tuple[float, float]


class SomeRows(Protocol):
    """Gives the part of an array, column or node that has some rows. See `slices.py`."""

    sizes: Sequence[int]

    def array(self, sample: int, whole: Array) -> Array: ...

    def column(self, whole: Any) -> Any: ...

    def node(self, whole: Argument) -> Argument: ...


class Scalar(NDArrayOperatorsMixin):
    """A node of the graph: a number for each resample. Arithmetic and ufuncs on it make new nodes.

    A node is an `Apply`, which has a `function`; a `Reduction`, which has a `key`; or a `Guarded`,
    which has neither.
    """

    arguments: tuple[Argument, ...] = ()
    function: NodeFunction | None = None  # gives its value from the values of its arguments
    key: Hashable = None  # identifies a reduction; those with equal keys are computed once
    cost = 0.5  # rough nanoseconds for each replicate
    size: float = 1  # roughly how many values it has for each replicate
    rule: str | None = None  # what a `Step` does to its first argument
    is_exact = False  # it adds only whole numbers, so it has no rounding error
    lays_out_rows = False  # it repeats each row by its count, so the counts must be whole
    bounds: Bounds | None = None  # the least and greatest possible value, if its formula says
    # If it is a two-sample t that ranks the relabellings as the difference of means does: its
    # columns, and whether that holds only for samples of equal size.
    follows_mean_difference: tuple[Any, Any, bool] | None = None
    cached_signature: Hashable = None  # set by `signature`

    # The commonest operators, without the detour through NumPy's dispatch.
    __add__ = _operator(np.add)
    __sub__ = _operator(np.subtract)
    __mul__ = _operator(np.multiply)
    __truediv__ = _operator(np.divide)
    __rmul__ = _reflected_operator(np.multiply)
    __rtruediv__ = _reflected_operator(np.divide)

    @property
    def moved_arguments(self) -> Sequence[int]:
        """If it only rearranges values: the positions of the arguments that they come from."""
        return range(len(self.arguments)) if self.function is stacked else ()

    def merge_key(self, inputs: list[Hashable]) -> Hashable:
        """Return a key that is equal only for nodes that must have the same value.

        `inputs` identifies each of the arguments, by its position or its signature.
        """
        return id(self)

    def rounding(self) -> "RoundingError":
        """Bound how far its value may be from NumPy's, in units of epsilon; None if it is exact."""
        return None

    def sliced(self, rows: SomeRows) -> "Scalar":
        """Return the same node for only some of the rows, or raise `NotCompiled`."""
        raise NotCompiled("it cannot be sliced")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> "Scalar":
        if method == "__call__" and not options:
            return Apply(ufunc, *inputs)
        return NotImplemented


# A node if the bound varies by replicate, an array if it does not, and None if there is no error.
RoundingError = Scalar | Floats | None


class Apply(Scalar):
    """A function of other nodes and of constants, applied to a range of replicates at once."""

    function: NodeFunction

    def __init__(self, function: NodeFunction, *arguments: object) -> None:
        self.function = function
        self.arguments = arguments

    def merge_key(self, inputs: list[Hashable]) -> Hashable:
        return self.function, *inputs

    def sliced(self, rows: SomeRows) -> Scalar:
        node = copy.copy(self)
        node.arguments, node.cached_signature = tuple(map(rows.node, self.arguments)), None
        return node


class Guarded(Scalar):
    """A central moment by a quick formula, recomputed from the rows wherever that is inaccurate.

    In the cells where `is_accurate` is false, its value is `from_rows(counts, included, *columns)`.
    `columns` are the factors of the moment, and `included` marks the rows that take part.
    """

    def __init__(
        self,
        quick: Scalar,
        is_accurate: Scalar,
        from_rows: Callable[..., Floats],
        sample: int,
        included: Mask,
        columns: list[Floats],
    ) -> None:
        self.arguments = (quick, is_accurate)
        self.from_rows = from_rows
        self.sample = sample
        self.included = included
        self.columns = columns

    def merge_key(self, inputs: list[Hashable]) -> Hashable:
        return self.from_rows, *inputs

    def sliced(self, rows: SomeRows) -> Scalar:
        quick, is_accurate = map(rows.node, self.arguments)
        included, *columns = (rows.array(self.sample, a) for a in (self.included, *self.columns))
        node = Guarded(quick, is_accurate, self.from_rows, self.sample, included, columns)
        node.bounds = self.bounds
        return node

    @property
    def is_variance(self) -> bool:
        return len(self.columns) == 2 and self.columns[0] is self.columns[1]

    def rounding(self) -> RoundingError:
        columns = self.columns
        magnitudes = [np.abs(column).max(axis=-1, keepdims=True) for column in columns]
        # NumPy leaves rounding error in the variance of a constant, unless that is a whole number.
        if self.is_variance and is_whole(columns[0]):
            absolute_error = 0.0
        elif len(columns) > 1 and columns[1] is not columns[0]:
            absolute_error = np.prod(magnitudes, axis=0)
        else:
            absolute_error = _EPSILON * np.prod(magnitudes, axis=0)
        return 16 * abs(self) + absolute_error

    def corrected(self, row_counts: RowCounts | None, quick: Floats, is_accurate: Mask) -> Floats:
        """Return the quick values, with the inaccurate cells recomputed.

        Without `row_counts`, all that can be done is to keep a variance from being negative.
        """
        if is_accurate.all():
            return quick
        if row_counts is None:
            return np.maximum(quick, 0) if self.is_variance else quick
        values = quick.copy()
        for cells in chunks_of_cells(~is_accurate, self.included.shape[-1]):
            included = rows_of_cells(self.included, cells, values.shape)
            columns = [rows_of_cells(column, cells, values.shape) for column in self.columns]
            values[cells] = self.from_rows(row_counts(self.sample, cells), included, *columns)
        return values


def is_whole(values: Array) -> bool:
    """Whether all the values are whole numbers or booleans."""
    return values.dtype.kind == "b" or not np.count_nonzero(values != np.rint(values))


def chunks_of_cells(cells: Mask, n_rows: int) -> Iterator[Cells]:
    """Yield the indices of the true cells, so few at a time that each can hold `n_rows` values."""
    indices = np.nonzero(cells)
    chunk_size = max(1, _MAX_CHUNK_VALUES // n_rows)
    for start in range(0, len(indices[0]), chunk_size):
        yield tuple(along_axis[start : start + chunk_size] for along_axis in indices)


def rows_of_cells(array: Array, cells: Cells, shape: tuple[int, ...]) -> Array:
    """Take the lane of each cell from `array`, turning (*lanes, rows) into (cells, rows).

    `shape` is (*lanes, replicates): that of the array which `cells` indexes.
    """
    n_rows, n_cells = array.shape[-1], len(cells[-1])
    by_cell = np.broadcast_to(array, (*shape[:-1], n_rows))[cells[:-1]]
    return np.broadcast_to(by_cell, (n_cells, n_rows))


def where(condition: Scalar, if_true: object, if_false: object) -> Scalar:
    """Make a node for `np.where`. Each choice is a node or a constant."""
    return Apply(np.where, condition, if_true, if_false)


def stacked(*entries: ArrayLike) -> Floats:
    """Stack the values of several statistics along a new first axis, to make a vector of them."""
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, entries)))


def raise_on_hazards(value: Floats, reasons: list[tuple[str, bool]], *hazards: Mask) -> Floats:
    """Return `value`, unless in some replicate the real statistic might give another.

    Each hazard is true in such replicates. Its entry in `reasons` has a message, and says whether
    it is enough to call the statistic for those replicates. If so, this raises `Hazard`, and
    otherwise `NotCompiled`.
    """
    occurred = [i for i, hazard in enumerate(hazards) if np.count_nonzero(hazard)]
    if not occurred:
        return value
    for i in occurred:
        message, is_recoverable = reasons[i]
        if not is_recoverable:
            raise NotCompiled(message)
    first_message, _ = reasons[occurred[0]]
    cells = functools.reduce(np.logical_or, (hazards[i] for i in occurred))
    raise Hazard(first_message, value, cells)


def signature(item: object) -> Hashable:
    """Return a key that is equal for nodes that are built alike, and so have the same value."""
    return graph.signature(item, Scalar)


class Grouped(enum.IntEnum):
    """How a statistic groups the rows of a time series."""

    NOT_AT_ALL = 0
    POSSIBLY = 1
    BY_PERIODS = 2  # each group is a stretch of neighbouring rows


class Expression:
    """A graph in an order in which it can be evaluated, with equal nodes merged.

    Evaluation fills one list of values: those of the `nodes`, and then the `constants`. A
    *position* is an index into that list, and is negative for a constant.

    Attributes
    ----------
    nodes : the distinct nodes, each after its arguments
    inputs : for each node, the positions of its arguments
    last : the position of the result
    reductions : the nodes that are reductions, by their keys
    stages : the same nodes in lists: those without arguments, those that need only them, and so on
    cost : rough nanoseconds for each replicate in each lane
    size : roughly how many values the largest node has for each replicate
    lays_out_rows : whether any node does so
    """

    paths: list[Any] | None = None  # the labels of its outputs, if they have any
    labels: tuple[Hashable, ...] | None = None  # those that a built-in statistic gives its vector
    # If its outputs have no layout yet, this takes one and returns the expression arranged by it.
    arrange: "Callable[[Any], Expression] | None" = None
    by_cluster = False  # it is right only for resamples of whole clusters
    groups = Grouped.NOT_AT_ALL
    of_censored_times = False  # it is built in, and its first two variables are times and events
    has_iterative_fit = False  # it has a fit that the real library solves only to a tolerance

    def __init__(self, result: Scalar) -> None:
        self.nodes, self.inputs, self.constants, self.last = graph.topological_order(result, Scalar)
        if any(getattr(constant, "__array_ufunc__", True) is None for constant in self.constants):
            raise NotCompiled("it passes a statistic as an option, such as `ddof`")
        self.cost, self.size, self.lays_out_rows, reductions = graph.summarise(self.nodes)
        # These hold `Reduction`s, a class that is defined in a module that imports this one.
        self.reductions: dict[Hashable, Any] = {}
        self.stages: list[list[Any]] = [[]]
        for reduction in reductions:
            self.reductions[reduction.key] = reduction
            stage = reduction.stage if reduction.arguments else 0
            if stage == len(self.stages):
                self.stages.append([])
            self.stages[stage].append(reduction)

    @np.errstate(all="ignore")
    def node_values(self, reduced: Reduced, row_counts: RowCounts | None) -> list[Value]:
        """As `evaluate`, but return every node's value, in order, for the delta method."""
        return graph.evaluate(self, reduced, row_counts, True)

    @np.errstate(all="ignore")
    def evaluate(self, reduced: Reduced, row_counts: RowCounts | None) -> Floats:
        """Return the statistic for a range of replicates, given the values of its reductions.

        A reduction that `reduced` lacks is computed on the data as given, and added to it.
        `row_counts` lets `Guarded` nodes recompute their inaccurate cells.
        """
        return graph.evaluate(self, reduced, row_counts, False)[self.last]


def each_row_once(sample: int, cells: Cells) -> Array:
    """The `RowCounts` of the data as given: ones, which broadcast to (cells, rows)."""
    return np.ones((len(cells[-1]), 1))
