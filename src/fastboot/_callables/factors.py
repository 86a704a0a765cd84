"""Finds the columns of labels in the data, and writes other labels in their place.

A *factor* is a named column that could label groups of rows, together with the columns of the same
name in any other frames. A level of a pandas index can be one too. `copies.py` decides which
factors need new labels in a resample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np

from fastboot._callables.aliases import Argument, LibraryObject
from fastboot._data.coding import as_labels, coded, joined
from fastboot._data.columns import Values, numbers_in, with_columns
from fastboot._data.containers import is_pandas
from fastboot._data.labels import is_nested_in
from fastboot._data.samples import Data, FrameVariable, Place
from fastboot._typing import Array, Indices

_N_RENAMINGS = 4
_SPARSE_CODES = 4  # in every other renaming, there are this many possible codes for each label
_MISSING = -1  # the code of a missing label

# For each sample, the cluster of each row, or None if the units are the rows.
UnitsOfRows = Sequence[Indices | None]
# The name, as messages show it, and the values of each column. Level j of an index has the
# position ~j, which is negative.
NamedColumns = dict[Place, tuple[str, Values]]


@dataclass(frozen=True)
class FactorColumn:
    """One column, or one level of a pandas index, that holds a factor's labels."""

    sample: int
    variable: int
    position: int  # among the variable's columns, or ~j for level j of its index
    axis: int  # of the variable's rows
    first_label: Values  # as a column of one row, which shows the labels' type
    codes: Indices  # the rank of each row's label among the factor's labels, or -1 if it is missing

    @property
    def is_index_level(self) -> bool:
        return self.position < 0


@dataclass(frozen=True, eq=False)
class Factor:
    """The columns of one name, whose labels are replaced alike in every frame that has them.

    Its methods pass labels around as *codes*: an array of integers for each of its columns.
    """

    name: str
    columns: tuple[FactorColumn, ...]

    @property
    def n_labels(self) -> int:
        """The number of distinct labels."""
        return max(int(column.codes.max()) for column in self.columns) + 1

    @property
    def n_rows(self) -> int:
        """The number of rows in all of its columns together."""
        return sum(len(column.codes) for column in self.columns)

    def is_nested_in(self, units: UnitsOfRows) -> bool:
        """Whether each of its labels lies within one unit, in each of its columns."""
        return all(is_nested(column.codes, units[column.sample]) for column in self.columns)

    def relabel(self, arguments: Sequence[Argument], codes: Sequence[Indices]) -> list[Argument]:
        """Return the arguments with this factor's labels replaced by labels for these codes."""
        relabelled = list(arguments)
        for column, column_codes in zip(self.columns, codes, strict=True):
            labels = _labels_like(column.first_label, column_codes)
            argument = relabelled[column.variable]
            if column.is_index_level:
                argument = with_index_level(argument, ~column.position, labels)
            else:
                argument = with_columns(argument, column.axis, {column.position: labels})
            relabelled[column.variable] = argument
        return relabelled

    def renamings(self, rows: Sequence[Indices]) -> Iterator[list[Indices]]:
        """Yield codes for these rows of each sample, which rename the labels one to one.

        The first renaming reverses their order. The others are random, alternately into a wide
        range of codes and into a narrow one.
        """
        rng, n_labels = np.random.default_rng(0), self.n_labels
        for i in range(_N_RENAMINGS):
            n_codes = _SPARSE_CODES * n_labels if i % 2 else n_labels
            new_codes = rng.permutation(n_codes)[:n_labels]
            if i == 0:
                new_codes = np.arange(n_labels)[::-1]
            new_codes = np.append(new_codes, _MISSING)  # at the index -1, so that it stays missing
            yield [new_codes[column.codes[rows[column.sample]]] for column in self.columns]

    def codes_of_copies(
        self, rows: Sequence[Indices], copy_numbers: Sequence[Indices]
    ) -> list[Indices]:
        """Codes for a resample, with a different one for each copy of each label.

        For each sample, `rows` has the drawn rows, and `copy_numbers` says which copy each of them
        is. The new codes keep the order of the labels.
        """
        drawn = [
            (column.codes[rows[column.sample]], copy_numbers[column.sample])
            for column in self.columns
        ]
        n_copies = np.zeros(self.n_labels + 1, dtype=np.intp)  # the last is for missing labels
        for codes, copies in drawn:
            np.maximum.at(n_copies, codes, copies + 1)
        first_codes = np.cumsum(n_copies) - n_copies
        return [
            np.where(codes < 0, _MISSING, first_codes[codes] + copies) for codes, copies in drawn
        ]


@dataclass(frozen=True)
class CopySeparator:
    """Changes a resample's arguments so that one function can tell the copies of a unit apart.

    It is false if it changes nothing.
    """

    factors: tuple[Factor, ...] = ()  # in these, each copy gets labels of its own
    resets_index: bool = False  # pandas objects get a new index, since pandas aligns rows by it

    def __bool__(self) -> bool:
        return bool(self.factors) or self.resets_index

    def __call__(
        self, rows: Sequence[Indices], arguments: Sequence[Argument]
    ) -> Sequence[Argument]:
        """Return changed arguments, given the drawn `rows` of each sample that they hold."""
        if self.resets_index:
            arguments = [_with_default_index(x) if is_pandas(x) else x for x in arguments]
        if self.factors:
            copy_numbers = list(map(_copy_numbers, rows))
            first_code = 0  # each factor has codes of its own, so that no two columns come to match
            for factor in self.factors:
                by_column = factor.codes_of_copies(rows, copy_numbers)
                by_column = [np.where(codes < 0, codes, codes + first_code) for codes in by_column]
                arguments = factor.relabel(arguments, by_column)
                first_code = max(
                    first_code, *(int(codes.max(initial=-1)) + 1 for codes in by_column)
                )
        return arguments


def pandas_indexes(data: Data) -> dict[int, LibraryObject]:
    """The index of each variable that is a pandas frame, by the variable's number."""
    indexes = {}
    for i, variable in enumerate(data.variables):
        if isinstance(variable, FrameVariable):
            index = nw.maybe_get_index(variable.frame)
            if index is not None:
                indexes[i] = index
    return indexes


def index_levels(data: Data) -> NamedColumns:
    """Each level j of each pandas index, as a column at (variable, ~j), where no real one is."""
    levels: NamedColumns = {}
    for i, index in pandas_indexes(data).items():
        for j in range(index.nlevels):
            levels[i, ~j] = f"level {j} of the index", as_labels(index.get_level_values(j))
    return levels


def column_name(data: Data, place: Place) -> str:
    """How a message refers to a column: by its name in a frame, or else by its position."""
    i, j = place
    variable = data.variables[i]
    if isinstance(variable, FrameVariable):
        return repr(variable.names()[j])
    return f"column {j} of argument {i}"


def possible_label_columns(data: Data, units: UnitsOfRows) -> NamedColumns:
    """The columns that could hold labels.

    An array's columns count only under clusters. Otherwise, arrays stay as SciPy passes them.
    """
    columns: NamedColumns = {}
    for (i, j), column in data.columns().items():
        is_frame = isinstance(data.variables[i], FrameVariable)
        has_clusters = units[data.sample_of(i)] is not None
        if (is_frame or has_clusters) and may_hold_labels(column, has_clusters):
            columns[i, j] = column_name(data, (i, j)), column
    return columns


def may_hold_labels(column: Values, has_clusters: bool) -> bool:
    """Whether a column has a single value for each row, and is not plainly a measurement.

    Fractional numbers can only be the labels of clusters, and some rows then share one.
    """
    if len(column.shape) > 1 or isinstance(column.dtype, nw.Struct | nw.List | nw.Array):
        return False
    numbers = numbers_in(column)
    if numbers is None or not _has_fractions(numbers):
        return True
    return has_clusters and len(np.unique(numbers, equal_nan=False)) < len(numbers)


def _has_fractions(numbers: Array) -> bool:
    return numbers.dtype.kind == "f" and not np.array_equal(
        np.rint(numbers), numbers, equal_nan=True
    )


def as_factors(data: Data, named_columns: NamedColumns) -> list[Factor]:
    """Make a factor of the columns of each name, with codes that those columns share."""
    columns_by_name: dict[str, dict[Place, Values]] = {}
    for place, (name, column) in named_columns.items():
        columns_by_name.setdefault(name, {})[place] = column

    factors = []
    for name, columns in columns_by_name.items():
        try:
            all_codes = joined(list(map(coded, columns.values()))).ranks()
        except TypeError:  # values that cannot be hashed, such as lists, label nothing
            continue
        ends = np.cumsum([len(column) for column in columns.values()])
        codes_by_column = np.split(all_codes, ends[:-1])
        factor_columns = [
            FactorColumn(
                sample=data.sample_of(variable),
                variable=variable,
                position=position,
                axis=data.variables[variable].axis,
                first_label=columns[variable, position][:1],
                codes=codes,
            )
            for (variable, position), codes in zip(columns, codes_by_column, strict=True)
        ]
        factors.append(Factor(name, tuple(factor_columns)))
    return factors


def is_nested(codes: Indices, unit_of_row: Indices | None) -> bool:
    """Whether the rows of each code lie within one unit. At least two rows must have a code."""
    rows = np.flatnonzero(codes >= 0)
    units = rows if unit_of_row is None else unit_of_row[rows]
    return len(rows) > 1 and is_nested_in(codes[rows], units)


def _copy_numbers(rows: Indices) -> Indices:
    """For each drawn row, how many times the same row has come before it."""
    order, counts = np.argsort(rows, kind="stable"), np.bincount(rows)
    numbers = np.empty(len(rows), dtype=np.intp)
    numbers[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return numbers


def _labels_like(example: Values, codes: Indices) -> Values:
    """Make a label for each code: numbers, times or text, as the example is. They sort as codes."""
    is_missing = codes < 0
    if isinstance(example, np.ndarray):
        is_float, is_time = example.dtype.kind == "f", example.dtype.kind == "M"
    else:
        is_float = example.dtype.is_float()
        is_time = isinstance(example.dtype, nw.Datetime | nw.Date)
    if numbers_in(example) is not None:
        return np.where(is_missing, np.nan, codes) if is_float or is_missing.any() else codes
    if is_time:
        days = np.where(is_missing, np.datetime64("NaT", "D"), codes.astype("M8[D]"))
        return days.astype("M8[us]")

    # Zeros in front make the text sort as the codes do. The code -1 picks the None at the end.
    text_of_code = [f"{code:09}" for code in range(int(codes.max()) + 1)]
    text = np.array([*text_of_code, None], dtype=object)[codes]
    if isinstance(example, np.ndarray):
        return text if is_missing.any() or example.dtype == object else text.astype(str)
    series = nw.new_series("", text.tolist(), nw.String, backend=example.implementation)
    if isinstance(example.dtype, nw.Categorical | nw.Enum) and is_pandas(example.to_native()):
        return series.cast(nw.Categorical)
    return series


def with_index_level(frame: LibraryObject, level: int, labels: Values) -> LibraryObject:
    """A pandas frame with these labels in one level of its index."""
    pandas, index = nw.dependencies.get_pandas(), frame.index
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    native_labels = labels if isinstance(labels, np.ndarray) else labels.to_native().array
    levels[level] = pandas.Index(native_labels, name=index.names[level])
    return frame.set_axis(pandas.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])


def _with_default_index(frame: LibraryObject) -> LibraryObject:
    """A pandas frame or Series with its rows numbered from 0. The index keeps its name."""
    pandas = nw.dependencies.get_pandas()
    return frame.set_axis(pandas.RangeIndex(len(frame), name=frame.index.name))
