"""A user's `X` as a table of predictors: a frame, a dense matrix or a sparse one."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from fastboot._data.arrays import as_array, is_real
from fastboot._data.columns import Values, selected, widened
from fastboot._data.containers import as_frame, as_series, names_of
from fastboot._data.samples import FrameVariable, Variable
from fastboot._typing import Frame, Indices, immutable

# A matrix, a frame, a Series or a list of rows; with a formula, its text or a dict of columns.
PredictorsLike = ArrayLike | Frame | Iterable[Any]
SparseMatrix = Any  # one of SciPy's, which has no types


@immutable
class _SparseTable(Variable):
    """A sparse matrix, for an estimator. `values` only numbers its rows."""

    matrix: SparseMatrix = None

    def take(self, rows: Indices) -> SparseMatrix:
        return self.matrix[rows]

    def subset(self, rows: Indices) -> Variable:
        return _SparseTable(np.arange(len(rows)), matrix=self.matrix[rows])


def as_table(X: object, without: Sequence[Hashable] = (), keep_text: bool = False) -> Variable:
    """Read `X` as a frame `without` some columns, or else as a matrix of shape (rows, columns).

    With `keep_text`, a list of documents stays one-dimensional, as a text pipeline needs it.
    """
    if hasattr(X, "tocsr"):
        sparse: SparseMatrix = X
        return _SparseTable(np.arange(sparse.shape[0]), matrix=sparse.tocsr())
    frame = as_frame(X)
    if frame is None:
        matrix = as_array(X)
        if matrix.dtype.kind == "U" and isinstance(X, list | tuple):  # its numbers became text
            matrix = np.array(X, dtype=object)
        if matrix.ndim not in (1, 2):
            raise ValueError(f"`X` must be a frame or a matrix, not {X!r:.60}.")
        if matrix.ndim == 2 or (keep_text and not is_real(matrix)):
            return Variable(matrix, 0)
        frame = _series_as_frame(X)
        if frame is None:
            return Variable(matrix[:, None], 0)
    kept = [i for i, name in enumerate(frame.columns) if name not in without]
    if not kept:  # a frame without columns forgets its rows
        return Variable(np.empty((len(frame), 0)), 0)
    return FrameVariable.of(widened(selected(frame, kept)))


def _series_as_frame(X: object) -> nw.DataFrame[Any] | None:
    """A frame of one column, if `X` is a Series whose name or categories an array would lose."""
    series = as_series(X)
    if series is None:
        return None
    if series.name not in (None, ""):
        return series.to_frame()
    return series.alias("x0").to_frame() if is_categorical(series) else None


def is_categorical(values: Values) -> bool:
    return isinstance(values.dtype, nw.Categorical | nw.Enum)


def columns_of_table(table: Variable) -> dict[Hashable, Values]:
    """The columns of a frame by name, or of a dense matrix by position."""
    if isinstance(table, FrameVariable):
        names = names_of(table.frame)
        if len(set(names)) < len(names):
            raise ValueError(f"`X` has two columns of one name, among {names!r:.200}.")
        return dict(zip(names, table.columns(), strict=True))
    if isinstance(table, _SparseTable):
        raise TypeError("This model needs a dense `X`; pass `X.toarray()`.")
    return dict(enumerate(np.atleast_2d(table.values.T)))
