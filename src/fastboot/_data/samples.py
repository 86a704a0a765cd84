"""Data as samples: sets of variables whose rows are drawn together."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from itertools import islice
from typing import Any

import numpy as np

from fastboot._data.arrays import is_missing
from fastboot._data.columns import Values, columns_of, numbers_in, pooled_frames, with_columns
from fastboot._data.containers import unwrapped, wrapped
from fastboot._typing import Array, Floats, Indices, Mask, immutable

MAX_ROWS = 2**31 - 1024
HAS_MISSING = "`data` has missing values; pass `nan_policy='omit'` to leave them out."

Place = tuple[int, int]  # of a column: its variable, and its position there


class TooFewRows(ValueError):
    """Ends a call, but only marks a group of `by`, with its `note`."""

    note = "too few rows"


class TooFewClusters(TooFewRows):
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
        return self.values.size

    def take(self, rows: Indices) -> Any:
        """These rows as a callable receives them, in new memory."""
        return self.values.take(rows, axis=self.axis)

    def subset(self, rows: Indices) -> "Variable":
        return Variable(self.take(rows), self.axis)

    def copy(self) -> "Variable":
        return replace(self, values=self.values.copy())

    def columns(self) -> list[Values]:
        return [self.values] if self.axis == -1 else columns_of(self.values, self.axis)

    def names(self) -> Sequence[Any]:
        return range(len(self.columns()))


@immutable
class FrameVariable(Variable):
    """A frame that the statistic receives whole. `values` only numbers its rows."""

    frame: Any = None

    @classmethod
    def of(cls, frame: Any) -> "FrameVariable":
        return cls(np.arange(len(frame)), 0, frame)

    @property
    def n_cells(self) -> int:
        return self.n_rows * len(self.frame.columns)

    def take(self, rows: Indices) -> Any:
        return unwrapped(self.frame[rows])

    def subset(self, rows: Indices) -> Variable:
        return FrameVariable.of(self.frame[rows])

    def copy(self) -> Variable:
        return FrameVariable.of(self.frame.clone())

    def columns(self) -> list[Values]:
        return list(self.frame.iter_columns())

    def names(self) -> Sequence[Any]:
        return self.frame.columns


@immutable
class Sample:
    """Variables whose rows are drawn together, and what labels need in order to find those rows."""

    variables: tuple[Variable, ...]
    n_given: int = 0  # rows, before any were omitted
    rows: Indices | None = None  # those in use, of the rows given
    frame: Any = None
    index: Any = None
    weights: Floats | None = None  # the counts of the rows in the data as given, if not ones
    has_frequencies: bool = False  # those are numbers of observations

    @property
    def n_rows(self) -> int:
        return self.variables[0].n_rows

    def copy(self) -> "Sample":
        variables = tuple(variable.copy() for variable in self.variables)
        frame = None if self.frame is None else self.frame.clone()
        return replace(self, variables=variables, frame=frame)

    def subset(self, rows: Indices) -> "Sample":
        variables = tuple(variable.subset(rows) for variable in self.variables)
        weights = None if self.weights is None else self.weights[rows]
        rows = rows if self.rows is None else self.rows[rows]
        return replace(self, variables=variables, rows=rows, weights=weights)


@immutable
class Data:
    """With `lanes`, every variable has shape (*lanes, rows), and lanes are independent problems.

    Without, the statistic takes whole rows, and the variables keep their own shapes.
    """

    samples: tuple[Sample, ...]
    lanes: tuple[int, ...] | None
    lane_names: tuple[Any, ...] | None = None
    library: str | None = None  # of the first frame or Series among the samples
    # Picks the columns that the statistic reads out of those given; None if it reads them all.
    reads: Callable[[list[Place]], list[Place]] | None = None
    # For a statistic that needs Series: what makes each variable's array one again, if it was one.
    as_series: tuple[Callable[[Array], Any] | None, ...] = ()
    variables: list[Variable] = field(init=False)  # of all samples
    sizes: tuple[int, ...] = field(init=False)  # the rows of each sample
    is_weighted: bool = field(init=False)

    def __post_init__(self) -> None:
        variables: list[Variable] = []
        sizes = []
        for sample in self.samples:
            variables += sample.variables
            sizes.append(sample.variables[0].n_rows)
        is_weighted = self.samples[0].weights is not None
        vars(self).update(variables=variables, sizes=tuple(sizes), is_weighted=is_weighted)

    def sample_of(self, variable: int) -> int:
        return [i for i, sample in enumerate(self.samples) for _ in sample.variables][variable]

    def arrays(self) -> list[Array]:
        return [variable.values for variable in self.variables]

    def arguments(self, rows: Sequence[Indices] | None = None) -> list[Any]:
        """What a callable receives for these rows of each sample, or for all of them."""
        pairs = zip(self.samples, rows or map(np.arange, self.sizes), strict=True)
        return [variable.take(each) for sample, each in pairs for variable in sample.variables]

    def columns(self) -> dict[Place, Values]:
        numbered = (enumerate(variable.columns()) for variable in self.variables)
        return {(i, j): column for i, columns in enumerate(numbered) for j, column in columns}

    def read(self, places: list[Place]) -> list[Place]:
        """Those that the statistic reads. Finding out may take calls of it."""
        return places if self.reads is None or not places else self.reads(places)

    def numbers(self, unread_too: bool = False) -> list[Array]:
        """The columns of numbers that the statistic reads."""
        if unread_too or self.reads is None:
            found = [numbers_in(each) for v in self.variables for each in v.columns()]
        else:
            numeric = {place: numbers_in(column) for place, column in self.columns().items()}
            places = self.read([place for place, each in numeric.items() if each is not None])
            found = [numeric[place] for place in places]
        return [values for values in found if values is not None]

    def of(self, samples: Sequence[Sample]) -> "Data":
        return Data(
            tuple(samples), self.lanes, self.lane_names, self.library, self.reads, self.as_series
        )

    def copy(self) -> "Data":
        return self.of([sample.copy() for sample in self.samples])

    def weighted(self, weights: Sequence[Floats | None], are_frequencies: bool = False) -> "Data":
        pairs = zip(self.samples, weights, strict=True)
        return self.of([replace(s, weights=w, has_frequencies=are_frequencies) for s, w in pairs])

    def unweighted(self) -> "Data":
        return self.weighted([None] * len(self.samples))

    def as_given(self) -> "Data":
        """With every row that the user gave, as its number: enough to look up labels."""
        numbered = ((s, Variable(np.arange(s.n_given))) for s in self.samples)
        return self.of([replace(s, variables=(v,), rows=None, weights=None) for s, v in numbered])

    def of_lanes(self, chosen: Indices | slice) -> "Data":
        """Some of the last axis of lanes, with the rows' labels."""
        own = self.mapped(lambda values: values[..., chosen, :])
        return replace(own, lanes=own.variables[0].values.shape[:-1], lane_names=None)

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

    def with_column(self, place: Place, values: Values) -> "Data":
        i, position = place
        old = self.variables[i]
        if isinstance(old, FrameVariable):
            new: Variable = FrameVariable.of(
                wrapped(with_columns(unwrapped(old.frame), 0, {position: values}))
            )
        else:
            new = Variable(with_columns(old.values, old.axis, {position: values}), old.axis)
        variables = iter([*self.variables[:i], new, *self.variables[i + 1 :]])
        changed = (tuple(islice(variables, len(s.variables))) for s in self.samples)
        return self.of(
            [replace(s, variables=v) for s, v in zip(self.samples, changed, strict=True)]
        )

    def lane(self, index: tuple[int, ...]) -> "Data":
        return replace(self.mapped(lambda values: values[index]), lanes=(), lane_names=None)

    def gathered(self, indexes: Sequence[Any]) -> "Data":
        """With each sample's arrays indexed by its entry, which leaves the rows last."""
        pairs = zip(self.samples, indexes, strict=True)
        samples = [Sample(tuple(Variable(v.values[i]) for v in s.variables)) for s, i in pairs]
        return Data(
            tuple(samples),
            samples[0].variables[0].values.shape[:-1],
            reads=self.reads,
            as_series=self.as_series,
        )

    def gaps(self) -> dict[Place, Mask]:
        """Where values are missing, in each column that has such gaps and is read."""
        masks = {place: is_missing(column) for place, column in self.columns().items()}
        gappy = [place for place, mask in masks.items() if mask.any()]
        return {place: masks[place] for place in self.read(gappy)}

    def missing(self) -> list[Mask]:
        """For each sample, the rows of each lane in which the statistic meets a missing value."""
        masks = [np.zeros((*(self.lanes or ()), n_rows), dtype=bool) for n_rows in self.sizes]
        for (variable, _), gaps in self.gaps().items():
            mask = masks[self.sample_of(variable)]
            mask |= gaps.any(axis=tuple(range(gaps.ndim - mask.ndim)))
        return masks

    def pools(self, chosen: slice = slice(None)) -> list[Variable]:
        """For each variable, the rows of the chosen ones in turn, under its own columns."""
        variables = self.variables
        if self.lanes is not None:
            return [pooled(variables[chosen])] * len(variables)

        def pool(i: int) -> Variable:
            def read(positions: list[int]) -> list[int]:
                return [j for _, j in self.read([(i, j) for j in positions])]

            return pooled(variables[chosen], variables[i], read)

        return list(map(pool, range(len(variables))))


def pooled(
    variables: Sequence[Variable],
    like: Variable | None = None,
    read: Callable[[list[int]], list[int]] = list,
) -> Variable:
    """The rows of each variable in turn. Frames are joined by name, in the columns of `like`."""
    first = like or variables[0]
    frames = [each.frame for each in (first, *variables) if isinstance(each, FrameVariable)]
    if len(frames) > len(variables):
        return FrameVariable.of(pooled_frames(frames[1:], frames[0], read))
    shapes = {each.values.swapaxes(each.axis, -1).shape[:-1] for each in (first, *variables)}
    if len(shapes) > 1 or frames:
        raise ValueError("This test exchanges rows between samples, so `data` needs them alike.")
    return Variable(np.concatenate([each.values for each in variables], first.axis), first.axis)
