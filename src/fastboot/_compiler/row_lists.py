"""The symbol for a Python list with an item for each drawn row, such as a comprehension gives.

Its items are real values, each computed once for a row of the data. `row_functions` says why that
is the same as computing them in each resample.
"""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.numbers import Number
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import Container, Function, Symbol, Traced, refuse
from fastboot._compiler.tables import drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._statistics import moments
from fastboot._typing import Array, Indices

Item = Any  # a real value, of any type

_FLOATS = {float, np.float64}
# Beside floats, these make no difference to the dtype that NumPy or pandas infers.
_ABSORBED_BY_FLOATS = {int, np.int64, type(None)}
_ROW_REDUCTIONS = {"all", "any", "count", "max", "mean", "median", "min", "std", "sum", "var"}


class RowList(Symbol):
    """A list with an item for each drawn row of `rows`. `items` has those inside their mask."""

    _description = "a list with an item for each row"

    def __init__(self, items: list[Item], rows: Drawn) -> None:
        trace = current_trace()
        trace.require_no_batch()
        trace.require_no_lanes()
        if not items:
            refuse("selects no rows")
        if rows._where is not None:
            trace.add_hazard(rows._count()._node == 0, "a resample leaves a list empty")
        self._items = items
        # A list has no labels, and is not changed when the frame that it came from is.
        self._rows = Drawn(np.empty(rows._n_rows), rows._sample, rows._where, rows._n_rows)

    def _count(self) -> Number:
        return self._rows._count()

    def __bool__(self) -> bool:
        return True  # an empty one is a hazard

    def _item_of_each_row(self) -> Indices:
        """Return the position of each row's item. A row outside the mask gets the first."""
        return np.searchsorted(self._rows._row_numbers(), self._rows._stand_ins())

    def _guard_types(self) -> None:
        """Note the hazard that a resample lacks a type of item, and so gets another dtype."""
        types = list(map(_type_of, self._items))
        distinct = dict.fromkeys(types)
        if len(distinct) == 1:
            return
        if distinct.keys() <= _FLOATS | _ABSORBED_BY_FLOATS and distinct.keys() & _FLOATS:
            needed = [_FLOATS]
        else:
            needed = [{item_type} for item_type in distinct]
        rows = self._rows
        for kinds in needed:
            has_type = np.zeros(rows._n_rows, bool)
            has_type[rows._row_numbers()] = [item_type in kinds for item_type in types]
            current_trace().add_hazard(
                moments.count_of(rows._sample, rows._n_rows, has_type) == 0,
                "a resample lacks one of the types that a function of a row returns",
            )

    def _as_rows(self) -> Drawn:
        """Return what `np.array` would make of it."""
        self._guard_types()
        return drawn_like(np.array(self._items)[self._item_of_each_row()], self._rows)

    def _as_series(self, series: Container, like: Drawn) -> Drawn:
        """Return a real Series of the items as rows, with the index of `like`."""
        return drawn_like(series.take(self._item_of_each_row()).set_axis(like._values.index), like)


def _type_of(item: Item) -> Any:
    """Return an item's type, or for a sequence, the types in it."""
    if isinstance(item, Symbol):
        refuse("returns a whole row from a function of one row")
    if isinstance(item, list | tuple):
        return frozenset(map(_type_of, item))
    return item.dtype if isinstance(item, np.ndarray) else type(item)


def sealed_for_rows(function: Traced, /, *arguments: Traced, **options: Traced) -> Function:
    """Return a function of a row's real values that can neither change them nor keep any state.

    It passes these further arguments after the values.
    """
    seal = current_trace().new_row_sealer()
    name = describe(function).strip("`") if isinstance(function, Symbol) else "function"
    sealed_function = seal(function, name)
    arguments, options = seal((arguments, options), "args")

    def call(*values: Item) -> Item:
        return sealed_function(*[seal(value, "row") for value in values], *arguments, **options)

    return call


def selected(rows: Drawn) -> Container:
    """Return the real array, Series or frame of only the rows inside the mask."""
    current_trace().require_no_lanes()
    numbers = rows._row_numbers()
    return rows._values.take(numbers) if rows._library == "pandas" else rows._values[numbers]


def as_row_list(iterable: Traced) -> RowList | None:
    """Return what a loop over drawn rows yields, or None for a loop over anything else."""
    if isinstance(iterable, RowList):
        return iterable
    if not isinstance(iterable, Drawn):
        return None
    is_frame = iterable._library != "numpy" and len(iterable._values.shape) > 1
    return None if is_frame else RowList(list(selected(iterable)), iterable)


def zipped(iterables: Sequence[Traced]) -> RowList | None:
    """Return `zip(*iterables)` if they are all loops over the same rows, and otherwise None."""
    lists = [row_list for row_list in map(as_row_list, iterables) if row_list is not None]
    if not lists or len(lists) < len(iterables):
        return None
    require_same_rows([row_list._rows for row_list in lists])
    return RowList(list(zip(*(row_list._items for row_list in lists), strict=True)), lists[0]._rows)


def run_comprehension(comprehension: Function, iterable: Traced) -> Traced:
    """Run a comprehension, which is given as a function of its outermost iterable.

    Over drawn rows, it is run on each by itself, and must give one item, or none if it filters.
    """
    source = as_row_list(iterable)
    if source is None:
        return comprehension(iterable)
    call = sealed_for_rows(comprehension)
    results = [list(call([item])) for item in source._items]
    if any(len(result) > 1 for result in results):
        refuse("makes several items from one row")
    rows = source._rows
    if not all(results):
        is_kept = np.zeros(rows._n_rows, bool)
        is_kept[rows._row_numbers()] = list(map(bool, results))
        rows = Drawn(rows._values, rows._sample, is_kept, rows._n_rows)
    return RowList([result[0] for result in results if result], rows)


class FrameRow(Symbol):
    """One row of a pandas frame, as a function of one row sees it.

    The real one is a Series, which can be changed, and has methods such as `sample`. This has its
    real `cells`, which can only be read and reduced. `positions` has the position of each column.
    """

    _description = "a row of a frame"

    def __init__(self, cells: Array, positions: dict[Hashable, int], label: Item) -> None:
        self._cells = cells
        self._positions = positions
        self._label = label

    def _with_cells(self, cells: Array) -> "FrameRow":
        return FrameRow(cells, self._positions, self._label)

    def __getitem__(self, key: Traced) -> Item:
        if not isinstance(key, list):
            return self._cells[self._positions[key]]
        cells = self._cells[[self._positions[name] for name in key]]
        return FrameRow(cells, {name: i for i, name in enumerate(key)}, self._label)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[Item]:
        return iter(self._cells.tolist())

    def __len__(self) -> int:
        return len(self._cells)

    def _attribute(self, name: str) -> Item:
        series_type = sys.modules["pandas"].Series
        if name in _ROW_REDUCTIONS:
            return getattr(series_type(self._cells), name)
        if name == "get":
            return lambda key, default=None: self[key] if key in self._positions else default
        if name in ("name", "values"):
            return self._label if name == "name" else self._cells
        if name in self._positions and not hasattr(series_type, name):
            return self[name]
        return super()._attribute(name)
