"""The `data` argument as samples: sets of variables whose rows are drawn together."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array, as_frame, is_missing, is_real, widened
from fastboot._typing import Array, Indices, Mask

MAX_ROWS = 2**31 - 1024


class TooFewRows(ValueError):
    """Ends a call, but only marks a group of `by`."""


@dataclass(frozen=True)
class Variable:
    """One argument of the statistic: an array with its rows along `axis`."""

    values: Array
    axis: int = -1

    @property
    def n_rows(self) -> int:
        return self.values.shape[self.axis]

    @property
    def n_cells(self) -> int:
        return self.values.size

    def take(self, rows: Indices) -> Any:
        """These rows as a callable receives them, in new memory."""
        return self.values.take(rows, axis=self.axis)

    def subset(self, rows: Indices) -> "Variable":
        return Variable(self.take(rows), self.axis)

    def copy(self) -> "Variable":
        return replace(self, values=self.values.copy())

    def arrays(self) -> list[Array]:
        """Its values, with rows along the last axis."""
        return [self.values if self.axis == -1 else np.moveaxis(self.values, self.axis, -1)]

    def numbers(self) -> list[Array]:
        return [array for array in self.arrays() if is_real(array)]


@dataclass(frozen=True)
class FrameVariable(Variable):
    """A frame that the statistic receives whole. `values` only numbers its rows."""

    frame: Any = None

    @classmethod
    def of(cls, frame: Any) -> "FrameVariable":
        return cls(np.arange(len(frame)), frame=frame)

    @property
    def n_cells(self) -> int:
        return self.n_rows * len(self.frame.columns)

    def take(self, rows: Indices) -> Any:
        return self.frame[rows].to_native()

    def subset(self, rows: Indices) -> Variable:
        return FrameVariable.of(self.frame[rows])

    def copy(self) -> Variable:
        return FrameVariable.of(self.frame.clone())

    def arrays(self) -> list[Array]:
        return [as_array(column) for column in self.frame.iter_columns()]

    def numbers(self) -> list[Array]:
        return [as_array(each) for each in self.frame.iter_columns() if each.dtype.is_numeric()]


@dataclass(frozen=True)
class Sample:
    """Besides its variables, what labels need in order to find their rows."""

    variables: tuple[Variable, ...]
    n_given: int = 0
    rows: Indices | None = None  # those in use, of the rows given
    frame: Any = None
    index: Any = None

    @property
    def n_rows(self) -> int:
        return self.variables[0].n_rows

    def subset(self, rows: Indices) -> "Sample":
        variables = tuple(variable.subset(rows) for variable in self.variables)
        return replace(
            self, variables=variables, rows=rows if self.rows is None else self.rows[rows]
        )


@dataclass(frozen=True)
class Data:
    """With `lanes`, every variable has shape (*lanes, rows), and lanes are independent problems.

    Without, the statistic takes whole rows, and the variables keep their own shapes.
    """

    samples: tuple[Sample, ...]
    lanes: tuple[int, ...] | None
    lane_names: tuple[Any, ...] | None = None
    library: str | None = None  # of the first frame or Series among the samples

    @property
    def variables(self) -> list[Variable]:
        return [variable for sample in self.samples for variable in sample.variables]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(sample.n_rows for sample in self.samples)

    def arrays(self) -> list[Array]:
        return [array for variable in self.variables for array in variable.arrays()]

    def numbers(self) -> list[Array]:
        return [array for variable in self.variables for array in variable.numbers()]

    def of(self, samples: Sequence[Sample]) -> "Data":
        return replace(self, samples=tuple(samples))

    def copy(self) -> "Data":
        copies = (tuple(each.copy() for each in sample.variables) for sample in self.samples)
        return self.of([replace(s, variables=v) for s, v in zip(self.samples, copies, strict=True)])

    def unpaired(self) -> "Data":
        return self.of([replace(s, variables=(v,)) for s in self.samples for v in s.variables])

    def subset(self, rows: list[Indices]) -> "Data":
        return replace(self, samples=tuple(map(Sample.subset, self.samples, rows)))

    def mapped(self, change: Callable[[Array], Array]) -> "Data":
        """The same samples with each array changed, keeping its rows last."""
        changed = (tuple(Variable(change(v.values)) for v in s.variables) for s in self.samples)
        return self.of(
            [replace(s, variables=v) for s, v in zip(self.samples, changed, strict=True)]
        )

    def lane(self, index: tuple[int, ...]) -> "Data":
        return replace(self.mapped(lambda values: values[index]), lanes=(), lane_names=None)

    def lanes_between(self, start: int, stop: int) -> "Data":
        """A stretch of the last axis of lanes."""
        part = self.mapped(lambda values: values[..., start:stop, :])
        return replace(part, lanes=part.variables[0].values.shape[:-1])

    def missing(self) -> list[Mask]:
        """For each sample, the rows of each lane in which something is missing."""
        masks = []
        for sample in self.samples:
            mask = np.zeros((*(self.lanes or ()), sample.n_rows), dtype=bool)
            for variable in sample.variables:
                for array in variable.arrays():
                    mask |= is_missing(array).any(axis=tuple(range(array.ndim - mask.ndim)))
            masks.append(mask)
        return masks


def pooled(variables: Sequence[Variable]) -> Variable:
    """The rows of each variable in turn."""
    first = variables[0]
    frames = [each.frame for each in variables if isinstance(each, FrameVariable)]
    if len(frames) == len(variables):
        return FrameVariable.of(nw.concat(frames))
    shapes = {each.arrays()[0].shape[:-1] for each in variables}
    if len(shapes) > 1 or frames:
        raise ValueError("This test exchanges rows between samples, so `data` needs them alike.")
    return Variable(np.concatenate([each.values for each in variables], first.axis), first.axis)


def read_data(
    data: Any, paired: bool, axis: int, whole_frames: bool, label_columns: Sequence[Any] = ()
) -> Data:
    """A frame that is reduced column by column loses its `label_columns`."""
    given = _split(data)
    frames = [as_frame(sample) for sample in given]
    frame = next((each for each in frames if each is not None), None)
    indexes = [index_of(sample) for sample in given]
    index = next((each for each in indexes if each is not None), None)
    if paired and any(each is not None and not each.equals(index) for each in indexes):
        raise ValueError(
            "The paired samples in `data` have different indexes. Align them first, or pass "
            "`.to_numpy()` to pair them by position."
        )

    lanes = None
    if frame is not None and whole_frames:
        if axis != 0:
            raise ValueError("A frame is resampled by rows; leave `axis` at 0.")
        variables = [
            _with_rows_along(as_array(sample), axis)
            if each is None
            else FrameVariable.of(widened(each))
            for sample, each in zip(given, frames, strict=True)
        ]
    else:
        reduced = [_columns_of(each, frame, label_columns) for each in frames]
        arrays = [as_array(a if b is None else b) for a, b in zip(given, reduced, strict=True)]
        variables, lanes = _lay_out(arrays, axis, paired)

    sizes = [variable.n_rows for variable in variables]
    if paired and len(set(sizes)) > 1:
        raise ValueError(f"With `paired=True`, samples need one length along `axis`, not {sizes}.")
    if max(sizes) > MAX_ROWS:
        raise ValueError(f"`data` has {max(sizes):,} rows; the limit is {MAX_ROWS:,}.")
    samples = [Sample(tuple(variables), sizes[0], None, frame, index)]
    if not paired:
        origins = zip(variables, frames, indexes, strict=True)
        samples = [Sample((each,), each.n_rows, None, *origin) for each, *origin in origins]
    names = _column_names(reduced) if lanes and axis in (0, -2) and len(lanes) == 1 else None
    return Data(
        tuple(samples),
        lanes,
        names if names and lanes == (len(names),) else None,
        library_of(*given),
    )


def _split(data: Any) -> list[Any]:
    """The samples in `data`, which may be one bare sample."""
    if not isinstance(data, list | tuple):
        if as_frame(data) is not None or np.ndim(data) == 1:
            return [data]
        if isinstance(data, str | Mapping | Set) or np.ndim(data) == 0:
            raise ValueError(
                f"`data` must be a sample or a sequence of samples, not {type(data).__name__}; "
                "pass a list, an array or a tuple of them."
            )
    if len(data) == 0:
        raise ValueError("`data` must contain at least one sample.")
    is_sample = hasattr(data[0], "__len__") and getattr(data[0], "shape", None) != ()
    return list(data) if is_sample and not isinstance(data[0], str) else [data]


def library_of(*containers: Any) -> str | None:
    others = (each for each in containers if not isinstance(each, np.ndarray | list | tuple))
    wrapped = (nw.from_native(each, allow_series=True, pass_through=True) for each in others)
    return next(
        (e.implementation.value for e in wrapped if isinstance(e, nw.Series | nw.DataFrame)), None
    )


def index_of(container: Any) -> Any:
    """The index of a pandas object, or None."""
    if isinstance(container, np.ndarray | list | tuple | float):
        return None
    wrapped = nw.from_native(container, allow_series=True, pass_through=True)
    return nw.maybe_get_index(wrapped) if isinstance(wrapped, nw.Series | nw.DataFrame) else None


def _columns_of(frame: Any, first: Any, label_columns: Sequence[Any]) -> Any:
    """A frame without its labels. Frames with the same columns are matched by name."""
    if frame is None:
        return None
    order = first.columns if set(frame.columns) == set(first.columns) else frame.columns
    return frame[:, [frame.columns.index(name) for name in order if name not in label_columns]]


def _column_names(frames: list[Any]) -> tuple[Any, ...] | None:
    names = {tuple(frame.columns) for frame in frames if frame is not None}
    return names.pop() if len(names) == 1 else None


def _with_rows_along(array: Array, axis: int) -> Variable:
    if not -array.ndim <= axis < array.ndim:
        raise np.exceptions.AxisError(axis, array.ndim, "`axis` does not fit a sample in `data`")
    return Variable(array, axis)


def _lay_out(
    arrays: list[Array], axis: int, paired: bool
) -> tuple[list[Variable], tuple[int, ...] | None]:
    """Broadcast as SciPy does. Paired arrays that do not broadcast are taken as whole rows."""
    if any(array.ndim == 0 for array in arrays):
        raise ValueError("`data` mixes samples with single values; each sample needs two or more.")
    ndim = max(array.ndim for array in arrays)
    if ndim == 1 and axis in (0, -1):
        return [Variable(array) for array in arrays], ()
    padded = (array.reshape((1,) * (ndim - array.ndim) + array.shape) for array in arrays)
    moved = [_with_rows_along(array, axis).arrays()[0] for array in padded]
    lanes = _broadcast_shape([array.shape[:-1] for array in moved])
    if paired and (lanes is None or len({array.shape[-1] for array in moved}) > 1):
        return [_with_rows_along(array, axis) for array in arrays], None
    if lanes is None or math.prod(lanes) == 0:
        raise ValueError(
            f"The samples in `data` have shapes {[array.shape for array in arrays]}, which are "
            "empty or do not broadcast outside `axis`. If they share rows, pass `paired=True`."
        )
    # A copy in this order keeps each resample's rows together in memory.
    full = (np.ascontiguousarray(np.broadcast_to(a, (*lanes, a.shape[-1]))) for a in moved)
    return [Variable(array) for array in full], lanes


def _broadcast_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
