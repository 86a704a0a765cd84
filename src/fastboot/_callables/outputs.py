"""Reads what a user's function returns as numbers with labels.

Each number is an *entry*, and has a *path*: the keys, fields, index labels and column names that
lead to it. Each of those is a *step* of the path.
"""

import datetime
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._callables.aliases import LibraryObject, Returned
from fastboot._data.arrays import as_array, is_missing_value, is_real
from fastboot._data.coding import canonical, coded, sorting
from fastboot._data.containers import is_pandas, names_of, wrapped
from fastboot._data.samples import Data, FrameVariable
from fastboot._errors import NotNumbers, ShapeChanged, UnsuitableOutput
from fastboot._typing import Floats

Path = tuple[Hashable, ...]
# The labels along each axis of an array whose paths are all the combinations of those labels.
Grid = tuple[tuple[Hashable, ...], ...]

_AxisLabels = Sequence[Hashable]
_Frame = nw.DataFrame[Any]  # of any library
_Series = nw.Series[Any]

_SECOND = np.timedelta64(1, "s")


class Position(int):
    """A step of a path along an axis that has no labels."""


class Entries(NamedTuple):
    """The numbers that one call of a statistic returned.

    `values` has a first axis with an entry for each path. If nothing that was returned has labels,
    `paths` is None and `values` keeps the shape in which it was returned.
    """

    paths: list[Path] | None
    values: Floats

    def matching_values(self, other: "Entries") -> Floats | None:
        """The other's values in the order of these paths, or None if it has different entries."""
        if self.values.shape != other.values.shape:
            return None
        if self.paths == other.paths:
            return other.values
        index_in_other = {path: i for i, path in enumerate(other.paths or ())}
        if self.paths is None or index_in_other.keys() != set(self.paths):
            return None
        return other.values[[index_in_other[path] for path in self.paths]]


@dataclass(frozen=True)
class Layout:
    """Where each path lies in an array of results.

    Paths that fill a `grid`, as a frame's do, get an axis for each step. Others share one axis.
    """

    paths: list[Path]  # in the order of the flattened array
    grid: Grid | None

    @classmethod
    def of(cls, path_lists: Sequence[list[Path]]) -> "Layout":
        """The layout that has room for every path in these lists."""
        if all(paths == path_lists[0] for paths in path_lists):
            return cls(path_lists[0], _grid_filled_by(path_lists[0]))
        grid = _common_grid([paths for paths in path_lists if paths])
        if grid is None:
            return cls(list(dict.fromkeys(itertools.chain(*path_lists))), None)
        return cls(list(itertools.product(*grid)), grid)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the outputs."""
        return (len(self.paths),) if self.grid is None else tuple(map(len, self.grid))

    @cached_property
    def index_of_path(self) -> dict[Path, int]:
        """The index of each path in the flattened outputs."""
        return {path: i for i, path in enumerate(self.paths)}

    @property
    def labels(self) -> tuple[tuple[Hashable, ...] | None, ...]:
        """The labels along each axis of the outputs, or None where it has only positions."""
        if self.grid is None:
            return (tuple(map(_path_as_label, self.paths)),)
        return tuple(
            None if all(type(step) is Position for step in axis) else axis for axis in self.grid
        )


def _path_as_label(path: Path) -> Hashable:
    """A path as the user sees it: a tuple of plain values, or its only step."""
    steps = tuple([int(step) if type(step) is Position else step for step in path])
    return steps if len(steps) > 1 else steps[0]


def _grid_filled_by(paths: list[Path]) -> Grid | None:
    """The grid whose cells are exactly these paths, in this order, if there is one."""
    if len(set(map(len, paths))) != 1:
        return None
    grid = tuple(tuple(dict.fromkeys(steps)) for steps in zip(*paths, strict=True))
    n_cells = np.prod(list(map(len, grid)))
    return grid if n_cells == len(paths) and list(itertools.product(*grid)) == paths else None


def _common_grid(path_lists: Sequence[list[Path]]) -> Grid | None:
    """The smallest grid that holds each list's grid, if all have one with as many axes."""
    grids = []
    for paths in path_lists:
        grid = _grid_filled_by(paths)
        if grid is None:
            return None
        grids.append(grid)
    if len(set(map(len, grids))) > 1:
        return None
    return tuple(map(_union_of_labels, zip(*grids, strict=True)))


def _union_of_labels(axes: Sequence[tuple[Hashable, ...]]) -> tuple[Hashable, ...]:
    """All the labels of these axes: sorted if each axis is, and otherwise as they first appear."""
    labels = tuple(dict.fromkeys(itertools.chain(*axes)))
    if all(sorting(axis) == list(range(len(axis))) for axis in axes):
        return tuple(labels[i] for i in sorting(labels))
    return labels


class OutputReader:
    """Reads the values that one statistic returns, on some data and its resamples, as `Entries`.

    `trial_values()` gives what the statistic returns on some resamples, if it is known to group
    rows. Those show which columns of a returned frame are the groups' keys.
    """

    def __init__(self, data: Data, trial_values: Callable[[], list[Returned]] = list) -> None:
        self.data = data
        self._trial_values = trial_values
        self.has_read_durations = False  # which it turned into seconds
        # For the frame at each path, the columns that label its rows. The data as given decides.
        self._key_columns: dict[Path, list[int]] = {}

    def __call__(self, value: Returned, n_batch_axes: int | None = None) -> Entries:
        """Read one returned value.

        A vectorized function's arrays end with `n_batch_axes` axes of lanes and resamples. Those
        get no paths, even if a Series' or frame's index labels them.
        """
        if isinstance(value, float):
            return Entries(None, np.array(value))
        if not _has_keys(value) and (n_batch_axes is not None or _as_table(value) is None):
            return Entries(None, self._as_floats(value))
        paths, arrays = [], []
        for leaf_paths, leaf_values in self._read_leaves(value, (), n_batch_axes):
            paths += leaf_paths
            arrays.append(leaf_values)
        if len({array.shape[1:] for array in arrays}) > 1:
            raise UnsuitableOutput(
                "Each entry that `statistic` returns must be reduced along `axis`."
            )
        return Entries(paths, np.concatenate(arrays) if arrays else np.empty(0))

    def _read_leaves(
        self, value: Returned, path: Path, n_batch_axes: int | None
    ) -> Iterator[tuple[list[Path], Floats]]:
        """Yield the paths and values of each number, array or table within the value at `path`.

        The values have shape (paths, *batch axes).
        """
        if _has_keys(value):
            for key, item in _items(value):
                yield from self._read_leaves(item, (*path, canonical(key)), n_batch_axes)
            return
        table = _as_table(value) if n_batch_axes is None else None
        axes: Sequence[_AxisLabels]
        if table is None:
            values = self._as_floats(value)
            n_output_axes = max(values.ndim - (n_batch_axes or 0), 0)
            axes = list(map(_positions, values.shape[:n_output_axes]))
        elif isinstance(table, nw.Series):
            values, axes = self._as_floats(value), [_index_labels(value.index)]
        else:
            values, axes = self._read_frame(table, path)
        paths = [path + steps for steps in itertools.product(*axes)]
        yield paths, values.reshape(len(paths), *values.shape[len(axes) :])

    def _read_frame(self, frame: _Frame, path: Path) -> tuple[Floats, list[_AxisLabels]]:
        """Return a frame's numbers, and the labels along each of their axes.

        The axes are the rows and the columns. A single row without a label loses its axis, and so
        does a single column beside the key columns.
        """
        index, columns = nw.maybe_get_index(frame), list(frame.iter_columns())
        index_has_labels = index is not None and (any(index.names) or index.dtype.kind not in "iu")
        if path not in self._key_columns:
            self._key_columns[path] = [] if index_has_labels else self._find_keys(frame, path)
        keys = self._key_columns[path]
        if keys and (max(keys) >= len(columns) or len(keys) == len(columns)):
            raise ShapeChanged(
                "`statistic` must always return a frame with the same columns, at least one of "
                f"which holds numbers, but one has {names_of(frame)!r:.200}."
            )

        numbers = [self._as_floats(column) for i, column in enumerate(columns) if i not in keys]
        values = np.reshape(numbers, (len(numbers), len(frame))).T
        names = [canonical(name) for i, name in enumerate(names_of(frame)) if i not in keys]
        if not keys:
            row_labels = _positions(len(frame)) if index is None else _index_labels(index)
            if len(row_labels) == 1 and type(row_labels[0]) is Position:
                return values[0], [names]
            return values, [row_labels, names]

        key_rows = zip(*(columns[i].to_list() for i in keys), strict=True)
        row_labels = [canonical(row if len(keys) > 1 else row[0]) for row in key_rows]
        if index is None:  # polars lists groups in another order each time
            order = np.lexsort([coded(columns[i]).ranks() for i in reversed(keys)])
            row_labels, values = [row_labels[i] for i in order], values[order]
        if len(numbers) > 1:
            return values, [row_labels, names]
        return values[:, 0], [row_labels]

    def _find_keys(self, frame: _Frame, path: Path) -> list[int]:
        """The positions of the columns that label a frame's rows.

        These are the columns that are not numbers, and the leading ones that the rows were grouped
        by, as far as they are needed to tell the rows apart.
        """
        keys: list[int] = []
        columns = list(frame.iter_columns())
        for i, column in enumerate(columns):
            is_number = column.dtype.is_numeric() or column.dtype == nw.Boolean
            if not is_number and column.dtype != nw.Duration:
                if not is_real(as_array(column)):  # a column of objects may still hold numbers
                    keys.append(i)
                continue
            follows_only_keys, is_last = len(keys) == i, i == len(columns) - 1
            if is_last or not follows_only_keys:
                continue
            if self._lists_values_in_data(column) or self._gains_no_new_values(column, path):
                labels_so_far = set(zip(*(columns[key].to_list() for key in keys), strict=True))
                if len(labels_so_far) < len(frame):
                    keys.append(i)
        return keys

    def _lists_values_in_data(self, column: _Series) -> bool:
        """Whether a returned column lists the distinct values of the data's column of its name.

        Unless it holds floats, two or more of those values will do.
        """
        returned = set(map(canonical, column.to_list()))
        for variable in self.data.variables:
            if isinstance(variable, FrameVariable) and column.name in variable.names():
                given = set(map(canonical, variable.frame.get_column(column.name).unique()))
                if returned == given:
                    return True
                if returned < given and len(returned) > 1 and not column.dtype.is_float():
                    return True
        return False

    def _gains_no_new_values(self, column: _Series, path: Path) -> bool:
        """Whether no resample brings a new value to a returned column, as with a computed key."""
        returned = set(map(canonical, column.to_list()))
        tables = [_as_table(_item_at(value, path)) for value in self._trial_values()]
        if not tables or len(returned) < 2:
            return False
        return all(
            isinstance(table, nw.DataFrame)
            and column.name in table.columns
            and returned.issuperset(map(canonical, table.get_column(column.name).to_list()))
            for table in tables
        )

    def _as_floats(self, value: Returned) -> Floats:
        """Convert a number, array or column to a new array of floats. Durations become seconds."""
        try:
            array = as_array(value)  # None, which is what polars makes of no rows, becomes NaN
        except ValueError as error:
            message = f"`statistic` must return a rectangular array, but it returned {value!r:.80}."
            raise UnsuitableOutput(message) from error
        if array.dtype == object and any(isinstance(x, datetime.timedelta) for x in array.flat):
            seconds = [np.nan if is_missing_value(x) else x.total_seconds() for x in array.flat]
            array = np.reshape(seconds, array.shape)
            self.has_read_durations = True
        elif array.dtype.kind == "m":
            array = np.asarray(array / _SECOND)
            self.has_read_durations = True
        if not is_real(array):
            raise NotNumbers(
                f"`statistic` must return real numbers, but it returned {value!r:.80}."
            )
        return array.astype(np.float64)  # a copy, since the function may reuse its output


def _has_keys(value: object) -> bool:
    """Whether this is a mapping or a named tuple."""
    return isinstance(value, Mapping) or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _items(value: Returned) -> Iterable[tuple[Hashable, Returned]]:
    """The keys and values of a mapping, or the fields and values of a named tuple."""
    # SciPy's results have more attributes than fields, and unpack as the fields alone.
    return value.items() if isinstance(value, Mapping) else zip(value._fields, value, strict=True)


def _item_at(value: Returned, path: Path) -> Returned:
    """The item that a path of keys leads to within a returned value, or None if it has none."""
    for step in path:
        if not _has_keys(value):
            return None
        value = next((item for key, item in _items(value) if canonical(key) == step), None)
    return value


def _as_table(value: object) -> _Frame | _Series | None:
    """Wrap a frame, or a Series that has an index. Returns None for anything else."""
    table = wrapped(value)
    return None if isinstance(table, nw.Series) and not is_pandas(value) else table


def _positions(length: int) -> _AxisLabels:
    """The steps along an axis that has no labels."""
    return list(map(Position, range(length)))


def _index_labels(index: LibraryObject) -> _AxisLabels:
    """The labels of a pandas index. The default index, 0, 1, 2 and so on, gives positions."""
    is_unnamed_range = type(index).__name__ == "RangeIndex" and index.name is None
    if is_unnamed_range and (index.start, index.step) == (0, 1):
        return _positions(len(index))
    return list(map(canonical, index.tolist()))
