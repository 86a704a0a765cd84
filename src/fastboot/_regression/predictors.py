"""The predictors and response of a model, as one sample of rows and as a matrix of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.coding import coded
from fastboot._data.columns import Values, selected, widened
from fastboot._data.containers import (
    as_frame,
    as_series,
    check_indexes,
    index_of,
    library_of,
    names_of,
)
from fastboot._data.labels import column_names
from fastboot._data.samples import Data, FrameVariable, Sample, Variable
from fastboot._regression.formula import Encoded, Formula, frame_of
from fastboot._typing import Array, Floats, Indices, immutable

MOST_LEVELS = 1000


@immutable
class _Sparse(Variable):
    """A sparse matrix, for an estimator. `values` only numbers its rows."""

    matrix: Any = None

    def take(self, rows: Indices) -> Any:
        return self.matrix[rows]

    def subset(self, rows: Indices) -> Variable:
        return _Sparse(np.arange(len(rows)), matrix=self.matrix[rows])


def as_table(X: Any, without: Sequence[Any] = (), keep_text: bool = False) -> Variable:
    """A frame, or else a matrix with a row on each line. Documents may stay one-dimensional."""
    if hasattr(X, "tocsr"):
        return _Sparse(np.arange(X.shape[0]), matrix=X.tocsr())
    frame = as_frame(X)
    if frame is None:
        matrix = as_array(X)
        if matrix.dtype.kind == "U" and isinstance(X, list | tuple):  # its numbers became text
            matrix = np.array(X, dtype=object)
        if matrix.ndim not in (1, 2):
            raise ValueError(f"`X` must be a frame or a matrix, not {X!r:.60}.")
        if matrix.ndim == 2 or (keep_text and not is_real(matrix)):
            return Variable(matrix, 0)
        series = as_series(X)
        if series is None or (series.name in (None, "") and not _is_categorical(series)):
            return Variable(matrix[:, None], 0)
        frame = (series.alias("x0") if series.name in (None, "") else series).to_frame()
    kept = [i for i, name in enumerate(frame.columns) if name not in without]
    if not kept:  # a frame without columns forgets its rows
        return Variable(np.empty((len(frame), 0)), 0)
    return FrameVariable.of(widened(selected(frame, kept)))


def _is_categorical(values: Values) -> bool:
    return isinstance(values.dtype, nw.Categorical | nw.Enum)


def read_model(X: Any, y: Any, label_columns: Sequence[Any], keep_text: bool = False) -> Data:
    """`y` may name a column of `X`. Neither that nor a column of labels is a predictor."""
    frame, named = as_frame(X), column_names(y)
    if named and (frame is None or y not in frame.columns):
        raise ValueError(f"`y` names a column {y!r} that `X` does not have.")
    table = as_table(X, [*named, *label_columns], keep_text)
    response = as_array(frame.get_column(y) if frame is not None and named else y)
    if response.shape not in ((table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"`y` needs one value for each of {table.n_rows:,} rows, not {response.shape}."
        )
    index, own = index_of(X), None if named else index_of(y)
    check_indexes("`X` and `y`", index, own)
    sample = Sample(
        (table, Variable(response.ravel(), 0)),
        table.n_rows,
        None,
        frame,
        own if index is None else index,
    )
    return Data((sample,), None, None, library_of(X, y))


class Read(NamedTuple):
    """A model's data, and what its formula says if it has one."""

    data: Data
    response: str  # what to call it
    formula: Formula | None = None
    encoded: Encoded | None = None


def read_model_or_formula(
    X: Any, y: Any, label_columns: Sequence[Any], keep_text: bool = False
) -> Read:
    """A formula comes first, and its data second."""
    if not isinstance(X, str):
        name = y if isinstance(y, str) else getattr(y, "name", None)
        return Read(read_model(X, y, label_columns, keep_text), f"`y` ({name})" if name else "`y`")
    formula = Formula.of(X, y, label_columns)
    encoded = formula.encoded()
    data = of_columns(encoded.predictors, encoded.response, y)
    return Read(data, str(encoded.response.name), formula.fitted_as(encoded), encoded)


def of_columns(predictors: Any, response: Any, source: Any) -> Data:
    """Labels are looked up in the `source` from which the predictors were made."""
    data = read_model(predictors, response.to_numpy(), ())
    sample = replace(data.samples[0], frame=frame_of(source), index=index_of(source))
    return Data((sample,), None, None, library_of(source))


def _columns(table: Variable) -> dict[Any, Any]:
    if isinstance(table, FrameVariable):
        if len(set(names := names_of(table.frame))) < len(names):
            raise ValueError(f"`X` has two columns of one name, among {names!r:.200}.")
        return dict(zip(names, table.columns(), strict=True))
    if isinstance(table, _Sparse):
        raise TypeError("Least squares needs a dense `X`; pass `X.toarray()`.")
    return dict(enumerate(np.atleast_2d(table.values.T)))


def with_columns(data: Data, columns: Sequence[Any]) -> Data:
    """The same rows, with each of these predictors as a variable of its own."""
    (sample,), available = data.samples, _columns(data.variables[0])
    chosen = (Variable(as_array(available[each])) for each in columns if each in available)
    return data.of([replace(sample, variables=(*chosen, sample.variables[1]))])


@dataclass(frozen=True)
class Term:
    """One predictor. With `levels` it is a factor, and each from `first` on gets a column."""

    column: Any
    name: str
    levels: tuple[Any, ...] | None = None
    first: int = 1

    @classmethod
    def of(cls, column: Any, values: Any) -> "Term":
        name = f"x{column}" if isinstance(column, int) else str(column)
        if not _is_categorical(values):
            array = as_array(values)
            if array.dtype.kind in "mMc":
                raise TypeError(
                    f"The predictor {name} holds {array.dtype}; convert it to real numbers."
                )
            if is_real(array):
                return cls(column, name)
        found = coded(values)
        levels = tuple(found.labels[code] for code in found.order())
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise ValueError(
                f"The predictor {name} is a factor with {len(levels):,} level(s), but needs 2 to "
                f"{MOST_LEVELS:,}. Drop it, or convert it to numbers."
            )
        return cls(column, name, levels)

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.first :]]

    def coded(self, values: Values) -> Array:
        """Its numbers, or each row's place among the levels; NaN where it is missing."""
        if self.levels is None:
            array = as_array(values)
            if not is_real(array) or np.isinf(array).any():
                raise ValueError(f"The predictor {self.name} must hold finite numbers.")
            return array
        found, places = coded(values), {level: i for i, level in enumerate(self.levels)}
        if unknown := [label for label in found.labels if label not in places]:
            raise ValueError(f"The predictor {self.name} has a new level, {unknown[0]!r}.")
        return np.array([*map(places.get, found.labels), np.nan])[found.codes]

    def lines(self, codes: Floats) -> Array:
        """One for each of its coefficients."""
        if self.levels is None:
            return codes[None]
        return np.where(
            np.isnan(codes), np.nan, codes == np.arange(self.first, len(self.levels))[:, None]
        )


@dataclass(frozen=True)
class Predictors:
    """How a table becomes a design matrix, for the data and for new rows alike."""

    terms: tuple[Term, ...]
    intercept: bool
    columns: tuple[Any, ...]  # all that the table had
    by_name: bool

    @classmethod
    def of(
        cls, table: Variable, intercept: bool, columns: Sequence[Any] | None = None
    ) -> "Predictors":
        available = _columns(table)
        if unknown := [each for each in columns or () if each not in available]:
            raise ValueError(f"`columns` names {unknown}, but `X` has {list(available)!r:.200}.")
        terms = [
            Term.of(each, available[each]) for each in (available if columns is None else columns)
        ]
        if not terms and not intercept:
            raise ValueError("The model has no predictor and no intercept.")
        factors = [i for i, term in enumerate(terms) if term.levels]
        if factors and not intercept:  # then one factor needs no level to measure from
            terms[factors[0]] = replace(terms[factors[0]], first=0)
        return cls(tuple(terms), intercept, tuple(available), isinstance(table, FrameVariable))

    @property
    def names(self) -> tuple[str, ...]:
        return *["intercept"] * self.intercept, *(n for term in self.terms for n in term.names)

    def matrix(self, table: Variable) -> Floats:
        """With a line for each coefficient."""
        lines = map(Term.lines, self.terms, self.coded(table).T)
        return np.concatenate([np.ones((int(self.intercept), table.n_rows)), *lines])

    def of_codes(self) -> "Predictors":
        """The same, for a table that `coded` has made."""
        terms = (
            replace(t, column=i, levels=t.levels and tuple(range(len(t.levels))))
            for i, t in enumerate(self.terms)
        )
        return Predictors(tuple(terms), self.intercept, tuple(range(len(self.terms))), False)

    def coded(self, table: Variable) -> Floats:
        """With a column for each term. A frame is matched by name, an array by position."""
        available = _columns(table)
        if self.terms and not (self.by_name and isinstance(table, FrameVariable)):
            if len(available) != len(self.columns):
                raise ValueError(f"`X` needs {len(self.columns)} column(s), not {len(available)}.")
            available = dict(zip(self.columns, available.values(), strict=True))
        if lacking := [term.column for term in self.terms if term.column not in available]:
            raise ValueError(f"`X` lacks the column(s) {lacking}.")
        lines = [term.coded(available[term.column]) for term in self.terms]
        return np.array(lines, dtype=np.float64).reshape(len(lines), table.n_rows).T
