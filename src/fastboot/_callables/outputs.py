"""What a callable returns, as numbers with labels.

Each number has a *path*: the keys, fields, index labels and column names that lead to it.
"""

import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._callables.attempt import call_user
from fastboot._data.arrays import as_array, is_missing_value, is_real
from fastboot._data.coding import canonical, coded, sorting
from fastboot._data.containers import is_pandas, names_of, wrapped
from fastboot._data.samples import Data, FrameVariable
from fastboot._errors import NotNumbers, UnsuitableOutput
from fastboot._typing import Floats

Path = tuple[Any, ...]

_SECOND = np.timedelta64(1, "s")


class Position(int):
    """A step of a path along an axis that has no labels."""


class Entries(NamedTuple):
    """`values` has a first axis with an entry for each path. Without paths, it is as returned."""

    paths: list[Path] | None
    values: Floats

    def matched(self, other: "Entries") -> Floats | None:
        """The other's values in the order of these, or None if they are not the same entries."""
        if self.values.shape != other.values.shape:
            return None
        if self.paths == other.paths:
            return other.values
        places = {path: i for i, path in enumerate(other.paths or ())}
        if self.paths is None or places.keys() != set(self.paths):
            return None
        return other.values[[places[path] for path in self.paths]]


@dataclass(frozen=True)
class Layout:
    """Where each path lies in an array of results.

    Paths that fill a grid, as a frame's do, get an axis for each step. Others share one axis.
    """

    paths: list[Path]
    grid: tuple[tuple[Any, ...], ...] | None

    @classmethod
    def of(cls, listings: Sequence[list[Path]]) -> "Layout":
        """With room for all of these lists of paths."""
        if all(each == listings[0] for each in listings):
            return cls(listings[0], _grid(listings[0]))
        grids = [_grid(each) for each in listings if each]
        if len({grid and len(grid) for grid in grids}) > 1 or grids[0] is None:
            return cls(list(dict.fromkeys(itertools.chain(*listings))), None)
        axes = tuple(map(_merged, zip(*filter(None, grids), strict=True)))
        return cls(list(itertools.product(*axes)), axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths),) if self.grid is None else tuple(map(len, self.grid))

    @cached_property
    def places(self) -> dict[Path, int]:
        return {path: i for i, path in enumerate(self.paths)}

    @property
    def labels(self) -> tuple[tuple[Any, ...] | None, ...]:
        """Those of each axis, or None where it has only positions."""
        if self.grid is None:
            plain = ([int(e) if type(e) is Position else e for e in path] for path in self.paths)
            return (tuple(tuple(path) if path[1:] else path[0] for path in plain),)
        return tuple(
            None if all(type(each) is Position for each in axis) else axis for axis in self.grid
        )


def _grid(paths: list[Path]) -> tuple[tuple[Any, ...], ...] | None:
    if len(set(map(len, paths))) != 1:
        return None
    axes = tuple(tuple(dict.fromkeys(steps)) for steps in zip(*paths, strict=True))
    fills = np.prod(list(map(len, axes))) == len(paths) and list(itertools.product(*axes)) == paths
    return axes if fills else None


def _merged(axes: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """All of the labels: sorted if each axis is, and otherwise as they first appear."""
    labels = tuple(dict.fromkeys(itertools.chain(*axes)))
    if all(sorting(axis) == list(range(len(axis))) for axis in axes):
        return tuple(labels[i] for i in sorting(labels))
    return labels


class OutputReader:
    """Reads the values that one statistic returns on some data and its resamples.

    `regrouped` gives what it returns on some resamples, if it is known to group rows.
    """

    def __init__(self, data: Data, regrouped: Callable[[], list[Any]] = list) -> None:
        self.data, self._regrouped = data, regrouped
        self.met_durations = False
        # Which columns label the rows of a returned frame. The data as given decides.
        self._key_columns: dict[Path, list[int]] = {}

    def __call__(self, value: Any, n_batch_axes: int | None = None) -> Entries:
        """A vectorized function's arrays end with `n_batch_axes`, which an index would label."""
        if isinstance(value, float):
            return Entries(None, np.array(value))
        if not _has_keys(value) and (n_batch_axes is not None or _as_table(value) is None):
            return Entries(None, self._numbers(value))
        parts = list(self._parts(value, (), n_batch_axes))
        if len({values.shape[1:] for _, values in parts}) > 1:
            raise UnsuitableOutput(
                "Each entry that `statistic` returns must be reduced along `axis`."
            )
        paths = [path for some, _ in parts for path in some]
        return Entries(paths, np.concatenate([v for _, v in parts]) if parts else np.empty(0))

    def _parts(
        self, value: Any, path: Path, n_batch_axes: int | None
    ) -> Iterator[tuple[list[Path], Floats]]:
        if _has_keys(value):
            for key, item in _items(value):
                yield from self._parts(item, (*path, canonical(key)), n_batch_axes)
            return
        table = None if n_batch_axes is not None else _as_table(value)
        if table is None:
            values = self._numbers(value)
            own = values.shape[: max(values.ndim - (n_batch_axes or 0), 0)]
            axes: list[Any] = list(map(_positions, own))
        elif isinstance(table, nw.Series):
            values, axes = self._numbers(value), [_index_labels(value.index)]
        else:
            values, axes = self._of_frame(table, path)
        paths = [path + steps for steps in itertools.product(*axes)]
        yield paths, values.reshape(len(paths), *values.shape[len(axes) :])

    def _of_frame(self, frame: nw.DataFrame[Any], path: Path) -> tuple[Floats, list[Any]]:
        index, columns = nw.maybe_get_index(frame), list(frame.iter_columns())
        is_labelled = index is not None and (any(index.names) or index.dtype.kind not in "iu")
        if path not in self._key_columns:
            self._key_columns[path] = [] if is_labelled else self._find_keys(frame, path)
        keys = self._key_columns[path]
        others = [i for i in range(len(columns)) if i not in keys]
        values = np.reshape(
            [self._numbers(columns[i]) for i in others], (len(others), len(frame))
        ).T
        names = [canonical(name) for i, name in enumerate(names_of(frame)) if i not in keys]
        if not keys:
            rows = _positions(len(frame)) if index is None else _index_labels(index)
            is_one_row = len(rows) == 1 and type(rows[0]) is Position
            return (values[0], [names]) if is_one_row else (values, [rows, names])
        labels = zip(*(columns[i].to_list() for i in keys), strict=True)
        rows = [canonical(each if keys[1:] else each[0]) for each in labels]
        if index is None:  # polars lists groups in another order each time
            order = np.lexsort([coded(columns[i]).ranks() for i in reversed(keys)])
            rows, values = [rows[i] for i in order], values[order]
        return (values, [rows, names]) if others[1:] else (values[:, 0], [rows])

    def _find_keys(self, frame: nw.DataFrame[Any], path: Path) -> list[int]:
        """Columns that are not numbers, and the leading ones that the rows were grouped by."""
        keys: list[int] = []
        columns = list(frame.iter_columns())
        for i, column in enumerate(columns):
            is_number = column.dtype.is_numeric() or column.dtype == nw.Boolean
            if not is_number and column.dtype != nw.Duration:
                keys += [i] * (not is_real(as_array(column)))
            elif len(keys) == i < len(columns) - 1 and (
                self._is_grouped_by(column) or self._keeps_values(column, path)
            ):
                rows = set(zip(*(columns[key].to_list() for key in keys), strict=True))
                keys += [i] * (len(rows) < len(frame))
        return keys

    def _is_grouped_by(self, column: nw.Series[Any]) -> bool:
        """Whether it lists the distinct values of the data's column of its name."""
        own = set(map(canonical, column.to_list()))
        for variable in self.data.variables:
            if isinstance(variable, FrameVariable) and column.name in variable.names():
                given = set(map(canonical, variable.frame.get_column(column.name).unique()))
                if own == given or (own < given and len(own) > 1 and not column.dtype.is_float()):
                    return True
        return False

    def _keeps_values(self, column: nw.Series[Any], path: Path) -> bool:
        """Whether no resample brings a new value to it, as with a key that was worked out."""
        own = set(map(canonical, column.to_list()))
        tables = [_as_table(_item_at(value, path)) for value in self._regrouped()]
        return (
            bool(tables)
            and len(own) > 1
            and all(
                isinstance(table, nw.DataFrame)
                and column.name in table.columns
                and own.issuperset(map(canonical, table.get_column(column.name).to_list()))
                for table in tables
            )
        )

    def _numbers(self, value: Any) -> Floats:
        # None, which is what polars makes of no rows, becomes NaN. Converting an object of the
        # user's runs its own methods, and fails if it is ragged.
        array = call_user(as_array, value)
        if array.dtype == object and any(isinstance(e, datetime.timedelta) for e in array.flat):
            seconds = [np.nan if is_missing_value(e) else e.total_seconds() for e in array.flat]
            self.met_durations, array = True, np.reshape(seconds, array.shape)
        elif array.dtype.kind == "m":
            self.met_durations, array = True, np.asarray(array / _SECOND)
        if not is_real(array):
            raise NotNumbers(
                f"`statistic` must return real numbers, but it returned {value!r:.80}."
            )
        return array.astype(np.float64)  # a copy, since the function may reuse its output


def _has_keys(value: Any) -> bool:
    return isinstance(value, Mapping) or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    """SciPy's results have more attributes than fields, and unpack as the fields alone."""
    return value.items() if isinstance(value, Mapping) else zip(value._fields, value, strict=True)


def _item_at(value: Any, path: Path) -> Any:
    for step in path:
        items = _items(value) if _has_keys(value) else ()
        value = next((item for key, item in items if canonical(key) == step), None)
    return value


def _as_table(value: Any) -> nw.DataFrame[Any] | nw.Series[Any] | None:
    """A frame, or a Series that has an index."""
    found = wrapped(value)
    return None if isinstance(found, nw.Series) and not is_pandas(value) else found


def _positions(length: int) -> list[Any]:
    return list(map(Position, range(length)))


def _index_labels(index: Any) -> list[Any]:
    is_default = type(index).__name__ == "RangeIndex" and index.name is None
    if is_default and (index.start, index.step) == (0, 1):
        return _positions(len(index))
    return list(map(canonical, index.tolist()))
