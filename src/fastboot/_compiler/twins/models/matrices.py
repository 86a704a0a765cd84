"""A model's predictors, and its predictions from each replicate's coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import BareRows, Drawn, require_same_rows
from fastboot._compiler.extended_frames import ExtendedFrame
from fastboot._compiler.fitted_rows import FittedRows, as_array_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Node, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table
from fastboot._compiler.tracing import current_trace, observed
from fastboot._data.arrays import as_array, is_real
from fastboot._fits.maximum import KernelMatrix
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats

# How far from the optimum the kernel may leave a linear predictor, in units of the rounding error
# that the compiler allows for. A comparison that is closer goes to the real function.
_PREDICTOR_ERROR = 1e5


@dataclass(frozen=True)
class ModelMatrix:
    """The predictors of some `rows`. `fixed` has the shape (p, all the sample's rows).

    A predictor that follows the resample, such as a first stage's fitted values, is in `varying`
    under its position. It is added to what `fixed` has there.
    """

    rows: Drawn
    fixed: Floats
    varying: Mapping[int, FittedRows] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Traced) -> "ModelMatrix":
        """Read a table, or a single column."""
        current_trace().require_no_lanes()
        current_trace().require_no_batch()
        if isinstance(X, Table | Rows):
            return cls(X._copy() if isinstance(X, Table) else X, np.atleast_2d(real_numbers(X).T))
        rows: Drawn
        if isinstance(X, ExtendedFrame):
            columns, rows = [X[name] for name in X._names], X._table
        elif isinstance(X, LazyTable) and X._library == "numpy":
            columns, rows = X._columns(), X._table
        elif isinstance(X, FittedRows):
            columns, rows = [X], X._rows
        else:
            refuse(f"fits {describe(X)} as the predictors, where only a table of rows is compiled")
        fixed, varying = np.zeros((len(columns), rows._n_rows)), {}
        for j, column in enumerate(columns):
            if isinstance(column, Rows):
                require_same_rows([as_array_rows(rows), column])
                fixed[j] = real_numbers(column)
            else:
                varying[j] = fitted_column(column, rows)
        return cls(rows, fixed, varying)

    def with_intercept(self) -> "ModelMatrix":
        """Put a column of ones first."""
        fixed = np.vstack([np.ones(self.rows._n_rows), self.fixed])
        return ModelMatrix(self.rows, fixed, {j + 1: column for j, column in self.varying.items()})

    def as_array(self) -> "ModelMatrix":
        """The same, but with predictions that make an array, and not a Series."""
        return replace(self, rows=as_array_rows(self.rows))

    def columns(self) -> list[Traced]:
        """Return each predictor as the rows of an array."""
        columns: list[Traced] = list(map(self.column, self.fixed))
        for j, column in self.varying.items():
            columns[j] = columns[j] + column
        return columns

    def column(self, values: Array) -> Rows:
        """Return a value for each of the sample's rows as a further column of these rows."""
        return Rows(values, self.rows._sample, self.rows._where, self.rows._n_rows)

    def values_of(self, column: Traced) -> Floats:
        """Return a further column, such as the response, as numbers for all the sample's rows."""
        if isinstance(column, Table) and column._values.shape[1] == 1:
            column = self.column(real_numbers(column)[:, 0])
        if not isinstance(column, Rows):
            refuse(f"fits {describe(column)}, where only one column of rows is compiled")
        require_same_rows([self.rows, column])
        return real_numbers(column)

    def linear_predictor(
        self, coefficients: FixedArray, offset: Floats | float = 0.0
    ) -> FittedRows:
        if len(coefficients) != len(self.fixed):
            refuse(f"predicts from {len(self.fixed)} columns, for {len(coefficients)} coefficients")
        design = KernelMatrix(self.fixed, offset)
        node = Step("mix", self.rows._n_rows, _linear_predictors, coefficients._node, design)
        node.magnitude = _PREDICTOR_ERROR
        predictor = FittedRows(node, self.rows)
        for j, column in self.varying.items():
            predictor = predictor + column * coefficients[j]
        return predictor


def predict_fixed_rows(rows: Traced, coefficients: FixedArray) -> FixedArray:
    """Return the linear predictor of rows that are no resample, such as a grid or a test set."""
    if not is_constant(rows):
        return as_fixed(rows).reshape(-1, len(coefficients)) @ coefficients
    matrix = np.asarray(real_value(rows), dtype=np.float64).reshape(-1, len(coefficients))
    node = Step("mix", len(matrix), _linear_predictors, coefficients._node, KernelMatrix(matrix.T))
    node.magnitude = _PREDICTOR_ERROR
    return FixedArray(node, (len(matrix),))


def _linear_predictors(coefficients: Floats, design: KernelMatrix) -> Floats:
    return design.linear_predictors(coefficients).T


def real_numbers(symbol: Drawn) -> Floats:
    """Return the real values of a table or a column as floats, with NaN where they are missing."""
    values = symbol._values
    if symbol._library == "numpy" or len(values.shape) == 1:
        columns = [values if symbol._library == "numpy" else as_array(values)]
    else:
        columns = [as_array(values[name]) for name in values.columns]
    for column in columns:
        if not is_real(column):
            refuse(f"fits values of dtype {column.dtype}")
    if np.result_type(*columns) == np.float32:
        refuse("computes in float32")
    numbers = columns[0] if columns[0].ndim == len(values.shape) else np.column_stack(columns)
    return numbers.astype(np.float64, copy=False)


def fitted_column(column: Traced, rows: Drawn) -> FittedRows:
    """Return a column that follows the resample, which must belong to these rows, as an array."""
    if not isinstance(column, DerivedRows | BareRows):
        refuse(f"gives a fit {describe(column)} as a column")
    fitted = FittedRows._of(column)._as_array()
    if fitted._selection is not None:
        refuse("gives a fit the rows that another fit selects")
    require_same_rows([rows, fitted._rows])
    return fitted


def observed_values(node: Node) -> Floats:
    """Return the value on the data as given of a node that has one axis of its own."""
    return np.array(observed(node)[:, 0], dtype=np.float64)


def inverse_link(link: str, predictor: Traced) -> Traced:
    """Return the mean at a linear predictor, which may be rows or an array of statistics."""
    if link == "logit":  # NumPy's exponential is vectorised, and SciPy's `expit` is not
        mean = 1 / (1 + operate(np.exp, -predictor))
        mean._node.bounds = (0, 1)
        return mean
    if link == "log":
        return operate(np.exp, predictor)
    return 1 / predictor if link == "inverse" else predictor
