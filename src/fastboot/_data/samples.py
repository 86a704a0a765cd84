"""The data of a call: samples, each a set of variables whose rows are drawn together."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from types import EllipsisType
from typing import Any, Literal, Protocol

import narwhals as nw
import numpy as np

from fastboot._data.arrays import is_missing
from fastboot._data.columns import Values, columns_of, numbers_in, pooled_frames, with_columns
from fastboot._data.containers import (
    ColumnName,
    Container,
    NativeFrame,
    NativeSeries,
    PandasIndex,
    unwrapped,
    wrapped_frame,
)
from fastboot._typing import Array, Floats, Indices, Mask, immutable

MAX_ROWS = 2**31 - 1024  # in one sample
HAS_MISSING = "`data` has missing values; pass `nan_policy='omit'` to leave them out."

# Identifies a column: the number of its variable in `Data.variables`, and its position there.
Place = tuple[int, int]
_ArrayIndex = Indices | tuple[Indices | slice | EllipsisType, ...]


class Reads(Protocol):
    """Finds which columns a statistic reads."""

    def __call__(self, places: list[Place]) -> list[Place]: ...

    def within(self, data: "Data") -> "Reads":
        """The same, but judged on other data, such as one group's."""


class TooFewRows(ValueError):
    """A sample is too small to resample.

    This ends an ordinary call. Under `by`, it only marks the one group with the `note`.
    """

    note = "too few rows"


class TooFewClusters(TooFewRows):
    """A sample has too few clusters to resample."""

    note = "too few clusters"


@immutable
class Variable:
    """One argument of the statistic: an array with its rows along `axis`."""

    values: Array
    axis: int = -1

    @property
    def n_rows(self) -> int:
        return self.values.shape[self.axis]

    @property
    def n_cells(self) -> int:
        """The number of values, in all rows and columns."""
        return self.values.size

    def take(self, rows: Indices) -> Container:
        """Return a copy of these rows, in the form in which the user's function receives them."""
        return self.values.take(rows, axis=self.axis)

    def subset(self, rows: Indices) -> "Variable":
        """Return a variable of only these rows."""
        return Variable(self.take(rows), self.axis)

    def copy(self) -> "Variable":
        return replace(self, values=self.values.copy())

    def columns(self) -> list[Values]:
        """Return the columns of a matrix of rows. Any other array is a single column."""
        return [self.values] if self.axis == -1 else columns_of(self.values, self.axis)

    def names(self) -> Sequence[ColumnName]:
        """Return the name of each column, which for an array is its position."""
        return range(len(self.columns()))


@immutable
class FrameVariable(Variable):
    """A frame that the statistic receives whole. `values` holds only the numbers of its rows."""

    frame: nw.DataFrame[Any] = field(kw_only=True)

    @classmethod
    def of(cls, frame: nw.DataFrame[Any]) -> "FrameVariable":
        """Make a variable of all the rows of a wrapped frame."""
        return cls(values=np.arange(len(frame)), axis=0, frame=frame)

    @property
    def n_cells(self) -> int:
        return self.n_rows * len(self.frame.columns)

    def take(self, rows: Indices) -> NativeFrame:
        return unwrapped(self.frame[rows])

    def subset(self, rows: Indices) -> Variable:
        return FrameVariable.of(self.frame[rows])

    def copy(self) -> Variable:
        return FrameVariable.of(self.frame.clone())

    def columns(self) -> list[Values]:
        return list(self.frame.iter_columns())

    def names(self) -> Sequence[ColumnName]:
        return self.frame.columns


@immutable
class Sample:
    """Variables whose rows are drawn together, and what is needed to match labels to those rows.

    The variables and weights hold only the rows in use. The frame and index hold every row that
    the user gave.
    """

    variables: tuple[Variable, ...]
    n_given: int = 0  # the number of rows, before any were omitted
    rows: Indices | None = None  # which of the given rows are in use; None if all are
    frame: nw.DataFrame[Any] | None = None  # the user's frame, in which labels are found by name
    index: PandasIndex = None
    weights: Floats | None = None  # the count of each row before resampling; None if all are 1
    has_frequencies: bool = False  # whether the weights are numbers of observations

    @property
    def n_rows(self) -> int:
        """The number of rows in use."""
        return self.variables[0].n_rows

    def copy(self) -> "Sample":
        """Return a sample with its own copies of the variables and the frame."""
        variables = tuple(variable.copy() for variable in self.variables)
        frame = None if self.frame is None else self.frame.clone()
        return replace(self, variables=variables, frame=frame)

    def subset(self, rows: Indices) -> "Sample":
        """Return a sample of only these rows, which are positions among the rows in use."""
        variables = tuple(variable.subset(rows) for variable in self.variables)
        weights = None if self.weights is None else self.weights[rows]
        given_rows = rows if self.rows is None else self.rows[rows]
        return replace(self, variables=variables, rows=given_rows, weights=weights)


@immutable
class Data:
    """All the samples that a statistic is applied to.

    If `lanes` is a shape, every variable has shape (*lanes, rows), and each lane is an independent
    problem. If it is None, the statistic takes whole rows, and the variables keep their own shapes.

    `reads` finds out which columns the statistic reads, by calling it on altered data. So the
    methods that use it may call the user's function, and each of them says so.
    """

    samples: tuple[Sample, ...]
    lanes: tuple[int, ...] | None
    lane_names: tuple[ColumnName, ...] | None = None  # if the lanes are the columns of a frame
    library: str | None = None  # that of the first frame or Series among the samples
    # Given some columns, returns those that the statistic reads. None if it reads them all.
    reads: Reads | None = None
    # Only for a statistic that needs Series. For each variable, a function that turns its array,
    # or its frame of one column, back into a Series; or None if it was not given as one.
    as_series: tuple[Callable[[Container], NativeSeries] | None, ...] = ()
    # Only for the rows that a permutation test draws from. "dealt": every sample holds all the
    # pooled rows, and a replicate gives each to exactly one. "flipped": the rows are followed by
    # their mirror images, and a replicate takes one of each pair.
    rearrangement: Literal["dealt", "flipped"] | None = None
    # Only for a permutation test that shuffles these columns of a frame. A second sample holds
    # their values, and the statistic receives the one frame with those in place of its own.
    shuffled_columns: tuple[int, ...] = ()
    variables: list[Variable] = field(init=False)  # those of all the samples, in turn
    sizes: tuple[int, ...] = field(init=False)  # the number of rows in use in each sample
    is_weighted: bool = field(init=False)

    def __post_init__(self) -> None:
        variables: list[Variable] = []
        sizes = []
        for sample in self.samples:
            variables += sample.variables
            sizes.append(sample.variables[0].n_rows)
        is_weighted = self.samples[0].weights is not None
        # mypy treats the class as frozen, and would refuse plain assignments.
        vars(self).update(variables=variables, sizes=tuple(sizes), is_weighted=is_weighted)

    def sample_of(self, variable: int) -> int:
        """Return the number of the sample that holds `self.variables[variable]`."""
        sample_numbers = []
        for i, sample in enumerate(self.samples):
            sample_numbers += [i] * len(sample.variables)
        return sample_numbers[variable]

    def arrays(self) -> list[Array]:
        """Return the `values` of every variable."""
        return [variable.values for variable in self.variables]

    def arguments(self, rows: Sequence[Indices] | None = None) -> list[Container]:
        """Return the arguments of the user's function for these rows of each sample, or for all."""
        rows_by_sample = rows or map(np.arange, self.sizes)
        arguments = []
        for sample, sample_rows in zip(self.samples, rows_by_sample, strict=True):
            for variable in sample.variables:
                arguments.append(variable.take(sample_rows))
        if self.shuffled_columns:
            frame, moved = arguments
            columns = wrapped_frame(moved).iter_columns()
            return [with_columns(frame, 0, dict(zip(self.shuffled_columns, columns, strict=True)))]
        return arguments

    def columns(self) -> dict[Place, Values]:
        """Return every column of every variable, by its place."""
        columns = {}
        for i, variable in enumerate(self.variables):
            for position, column in enumerate(variable.columns()):
                columns[i, position] = column
        return columns

    def columns_read(self, places: list[Place]) -> list[Place]:
        """Return those of these columns that the statistic reads. May call the user's function."""
        if self.reads is None or not places:
            return places
        return self.reads(places)

    def numeric_columns(self) -> dict[Place, Array]:
        """Return every column of numbers, whether or not the statistic reads it."""
        numeric = {}
        for place, column in self.columns().items():
            values = numbers_in(column)
            if values is not None:
                numeric[place] = values
        return numeric

    def numeric_columns_read(self) -> list[Array]:
        """Return the numeric columns that the statistic reads. May call the user's function."""
        numeric = self.numeric_columns()
        return [numeric[place] for place in self.columns_read(list(numeric))]

    def missing_by_column(self) -> dict[Place, Mask]:
        """Return a mask of the missing values of each column that has any and is read.

        May call the user's function, if some value is missing.
        """
        masks = {place: is_missing(column) for place, column in self.columns().items()}
        incomplete = [place for place, mask in masks.items() if mask.any()]
        return {place: masks[place] for place in self.columns_read(incomplete)}

    def missing(self) -> list[Mask]:
        """Return, for each sample, a mask of the rows in which the statistic reads a missing value.

        Each mask has shape (*lanes, rows). May call the user's function, if some value is missing.
        """
        lanes = self.lanes or ()
        masks = [np.zeros((*lanes, n_rows), dtype=bool) for n_rows in self.sizes]
        for (variable, _), column_mask in self.missing_by_column().items():
            sample_mask = masks[self.sample_of(variable)]
            axes_within_a_row = tuple(range(column_mask.ndim - sample_mask.ndim))
            sample_mask |= column_mask.any(axis=axes_within_a_row)
        return masks

    def pools(self, chosen: slice = slice(None)) -> list[Variable]:
        """Pool the rows of the `chosen` variables, once for each variable that they may stand for.

        Entry `i` has the columns of variable `i`. May call the user's function, if the variables
        are frames whose columns differ.
        """
        sources = self.variables[chosen]
        if self.lanes is not None:
            return [pooled(sources)] * len(self.variables)
        return [
            pooled(sources, template, partial(self._positions_read, i))
            for i, template in enumerate(self.variables)
        ]

    def _positions_read(self, variable: int, positions: list[int]) -> list[int]:
        """Return those columns of one variable that are read. May call the user's function."""
        places = [(variable, position) for position in positions]
        return [position for _, position in self.columns_read(places)]

    def of(self, samples: Sequence[Sample]) -> "Data":
        """Return data with these samples, to be read in the same way."""
        return Data(
            tuple(samples), self.lanes, self.lane_names, self.library, self.reads, self.as_series
        )

    def copy(self) -> "Data":
        """Return a copy that the user's later changes to their arrays and frames do not affect."""
        return self.of([sample.copy() for sample in self.samples])

    def weighted(self, weights: Sequence[Floats | None], are_frequencies: bool = False) -> "Data":
        """Return the data with these weights for each sample's rows, in place of any others."""
        samples = [
            replace(sample, weights=sample_weights, has_frequencies=are_frequencies)
            for sample, sample_weights in zip(self.samples, weights, strict=True)
        ]
        return self.of(samples)

    def unweighted(self) -> "Data":
        """Return the data without its weights or frequencies."""
        return self.weighted([None] * len(self.samples))

    def as_given(self) -> "Data":
        """Return a stand-in that has every row that the user gave, for looking up labels.

        Omitted rows are included. Each sample's only variable holds the numbers of its rows.
        """
        samples = []
        for sample in self.samples:
            row_numbers = Variable(np.arange(sample.n_given))
            samples.append(replace(sample, variables=(row_numbers,), rows=None, weights=None))
        return self.of(samples)

    def unpaired(self) -> "Data":
        """Return the data with each variable as a sample of its own."""
        samples = []
        for sample in self.samples:
            for variable in sample.variables:
                samples.append(replace(sample, variables=(variable,)))
        return self.of(samples)

    def subset(self, rows: list[Indices]) -> "Data":
        """Return the data with only these rows of each sample."""
        return replace(self, samples=tuple(map(Sample.subset, self.samples, rows)))

    def mapped(self, change: Callable[[Array], Array]) -> "Data":
        """Return the data with `change` applied to each array. It must keep the rows last."""
        samples = []
        for sample in self.samples:
            variables = [Variable(change(variable.values)) for variable in sample.variables]
            samples.append(replace(sample, variables=tuple(variables)))
        return self.of(samples)

    def lane(self, index: tuple[int, ...]) -> "Data":
        """Return the data of one lane, in which each variable has shape (rows,)."""
        return replace(self.mapped(lambda values: values[index]), lanes=(), lane_names=None)

    def select_lanes(self, chosen: Indices | slice) -> "Data":
        """Return the data of the `chosen` positions along the last lane axis.

        Labels can still be matched to its rows.
        """
        selection = self.mapped(lambda values: values[..., chosen, :])
        return replace(selection, lanes=selection.variables[0].values.shape[:-1], lane_names=None)

    def gathered(self, indexes: Sequence[_ArrayIndex]) -> "Data":
        """Return the data with the arrays of sample `i` replaced by `array[indexes[i]]`.

        Each index must leave the rows last, and the axes before them become the lanes. The result
        has no weights, and labels cannot be matched to its rows.
        """
        samples = []
        for sample, index in zip(self.samples, indexes, strict=True):
            variables = [Variable(variable.values[index]) for variable in sample.variables]
            samples.append(Sample(tuple(variables)))
        lanes = samples[0].variables[0].values.shape[:-1]
        return Data(tuple(samples), lanes, reads=self.reads, as_series=self.as_series)

    def with_column(self, place: Place, values: Values) -> "Data":
        """Return the data with these values in the column at `place`."""
        i, position = place
        changes = {position: values}
        variables = self.variables.copy()
        old = variables[i]
        if isinstance(old, FrameVariable):
            native = with_columns(unwrapped(old.frame), 0, changes)
            variables[i] = FrameVariable.of(wrapped_frame(native))
        else:
            variables[i] = Variable(with_columns(old.values, old.axis, changes), old.axis)
        samples = []
        start = 0
        for sample in self.samples:
            stop = start + len(sample.variables)
            samples.append(replace(sample, variables=tuple(variables[start:stop])))
            start = stop
        return self.of(samples)


def pooled(
    variables: Sequence[Variable],
    template: Variable | None = None,
    which_are_read: Callable[[list[int]], list[int]] = list,
) -> Variable:
    """Concatenate the rows of several variables into one, laid out like `template`.

    The template is by default the first of them. Frames are joined by the names of their columns,
    as `pooled_frames` describes; by default every column counts as read.
    """
    if template is None:
        template = variables[0]
    frames = [variable.frame for variable in variables if isinstance(variable, FrameVariable)]
    if isinstance(template, FrameVariable) and len(frames) == len(variables):
        return FrameVariable.of(pooled_frames(frames, template.frame, which_are_read))
    row_shapes = {
        variable.values.swapaxes(variable.axis, -1).shape[:-1]
        for variable in (template, *variables)
    }
    if len(row_shapes) > 1 or frames or isinstance(template, FrameVariable):
        raise ValueError(
            "This test exchanges rows between the samples in `data`, so they must all be frames, "
            "or all be arrays whose rows have the same shape."
        )
    arrays = [variable.values for variable in variables]
    return Variable(np.concatenate(arrays, axis=template.axis), template.axis)
