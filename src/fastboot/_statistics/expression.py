"""The graph that combines reductions into a statistic, and its evaluation across replicates.

Every value is an array of shape (*lanes, replicates), or broadcasts to it.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastboot._typing import Array, Floats, Indices, Mask

# How often each row of a sample is drawn, in some (*lane, replicate) cells being evaluated.
RowCounts = Callable[[int, tuple[Indices, ...]], Array]

_REDO_CELLS = 1 << 18


class NotCompiled(Exception):
    """Says why a statistic must be called instead."""


class Scalar(NDArrayOperatorsMixin):
    """One number for each resample. Arithmetic and ufuncs on it extend the graph."""

    arguments: tuple[Any, ...] = ()
    cost = 0.5  # rough nanoseconds a value

    def meaning(self, inputs: list[int]) -> Hashable:
        """Equal for nodes that must have the same value, given their arguments' places."""
        return id(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Apply(ufunc, *inputs) if method == "__call__" and not options else NotImplemented


class Apply(Scalar):
    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments

    def meaning(self, inputs: list[int]) -> Hashable:
        return self.function, *inputs


class Reduction(Scalar):
    """A leaf of the graph. Leaves with one key are computed once."""

    sample: int
    key: Hashable

    def meaning(self, inputs: list[int]) -> Hashable:
        return self.key

    def observed(self) -> Floats:
        """Its value on the data as given, as a single replicate."""
        raise NotImplementedError


class Size(Reduction):
    """The number of rows in a resample."""

    def __init__(self, sample: int, n_rows: int) -> None:
        self.sample = sample
        self.key = (Size, sample)
        self.n_rows = n_rows

    def terms(self) -> Array:
        return np.ones(self.n_rows)

    def observed(self) -> Floats:
        return np.array([self.n_rows], dtype=np.float64)


class Sum(Reduction):
    """The sum over rows of a product of finite arrays."""

    def __init__(self, sample: int, *factors: Array) -> None:
        self.sample = sample
        self.key = (Sum, sample, *sorted(map(id, factors)))
        self.factors = factors

    def terms(self) -> Array:
        product = self.factors[0]
        for factor in self.factors[1:]:
            product = product * factor
        return product

    def observed(self) -> Floats:
        return self.terms().sum(axis=-1, keepdims=True, dtype=np.float64)


class CrossSum(Reduction):
    """The sum of products of two samples' columns, when each sample is only reordered."""

    sample = -1  # it belongs to neither

    def __init__(self, samples: tuple[int, int], x: Floats, y: Floats) -> None:
        self.samples = samples
        self.key = (CrossSum, samples, id(x), id(y))
        self.factors = x, y

    def terms(self) -> Floats:
        return np.multiply(*self.factors)

    def observed(self) -> Floats:
        return self.terms().sum(axis=-1, keepdims=True)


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

    def meaning(self, inputs: list[int]) -> Hashable:
        return self.careful, *inputs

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


def unless(value: Floats, hazard: Mask, reason: str) -> Floats:
    """The function behind a value that the real statistic would not give in every resample."""
    if hazard.any():
        raise NotCompiled(reason)
    return value


class Expression:
    """A graph in an order in which it can be evaluated, with equal nodes merged.

    Values live in one list: the nodes' from the front, and the constants from the back.
    """

    def __init__(self, result: Scalar) -> None:
        self.nodes: list[Scalar] = []
        self.inputs: list[list[int]] = []  # the places of each node's arguments
        self._constants: list[Any] = []
        self.last = self._place(result, {}, {})
        self.reductions = {node.key: node for node in self.nodes if isinstance(node, Reduction)}
        last_users = {place: user for user, places in enumerate(self.inputs) for place in places}
        self._done_after: list[list[int]] = [[] for _ in self.nodes]
        for place, user in last_users.items():
            self._done_after[user].append(place)

    def _place(self, item: Any, by_id: dict[int, int], by_meaning: dict[Hashable, int]) -> int:
        if id(item) in by_id:
            return by_id[id(item)]
        is_node = isinstance(item, Scalar)
        inputs = (
            [self._place(each, by_id, by_meaning) for each in item.arguments] if is_node else []
        )
        meaning = (
            item.meaning(inputs)
            if is_node
            else repr(item)
            if type(item) in (int, float)
            else id(item)
        )
        if meaning not in by_meaning and is_node:
            by_meaning[meaning] = len(self.nodes)
            self.nodes.append(item)
            self.inputs.append(inputs)
        elif meaning not in by_meaning:
            self._constants.insert(0, item)
            by_meaning[meaning] = -len(self._constants)
        return by_id.setdefault(id(item), by_meaning[meaning])

    def trace(
        self, reduced: Mapping[Hashable, Floats], row_counts: RowCounts | None, keep: bool = True
    ) -> list[Any]:
        """The list of values, given those of the reductions."""
        values: list[Any] = [None] * len(self.nodes) + self._constants
        with np.errstate(all="ignore"):
            for place, node in enumerate(self.nodes):
                arguments = map(values.__getitem__, self.inputs[place])
                if isinstance(node, Apply):
                    values[place] = node.function(*arguments)
                elif isinstance(node, Reduction):
                    values[place] = reduced[node.key]
                elif isinstance(node, Guarded):
                    values[place] = node.mended(row_counts, *arguments)
                for done in () if keep else self._done_after[place]:
                    values[done] = None  # so that its memory is reused while it is in cache
        return values

    def evaluate(self, reduced: Mapping[Hashable, Floats], row_counts: RowCounts | None) -> Floats:
        return self.trace(reduced, row_counts, keep=False)[self.last]

    def observed_reductions(self) -> dict[Hashable, Floats]:
        with np.errstate(all="ignore"):
            return {key: reduction.observed() for key, reduction in self.reductions.items()}


def each_row_once(sample: int, cells: tuple[Indices, ...]) -> Array:
    """The row counts of the data as given."""
    return np.ones((len(cells[-1]), 1))
