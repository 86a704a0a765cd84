"""Conversions and checks of the arguments that twins receive, and of their libraries."""

import sys

import numpy as np

from fastboot._compiler.constants import is_constant
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import outside_as_rows, require_same_rows
from fastboot._compiler.extended_frames import ExtendedFrame
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.numbers import is_narrow_integer
from fastboot._compiler.pairs import Pairs
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.reasons import describe
from fastboot._compiler.row_lists import RowList
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table, Transposed
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics import moments
from fastboot._statistics.column import Column


def is_older_than(library: str, version: str) -> bool:
    """Return whether a library, which the user has imported, is older than this version."""
    return bool(np.lib.NumpyVersion(sys.modules[library].__version__) < version)


def has_varying_length(value: object) -> bool:
    """Return whether a value is a symbol for drawn rows, or another whose length may vary."""
    return hasattr(value, "_count")


def as_rows(value: Traced) -> Traced:
    """Return what `np.asarray` would make of a value.

    Rows and tables lose their pandas or polars type. Lists of statistics become fixed arrays.
    """
    if isinstance(value, Rows):
        return value if value._library == "numpy" else _series_as_array(value)
    if isinstance(value, RowList):
        return value._as_rows()
    if isinstance(value, Table):
        return value if value._library == "numpy" else value.to_numpy()
    if isinstance(value, ExtendedFrame):
        return value.to_numpy()
    if isinstance(value, DerivedRows | VaryingArray):
        if value._library == "numpy":
            return value
        if isinstance(value, FittedRows):
            return value._as_array()
        if isinstance(value, Pooled):
            return Pooled(list(map(as_rows, value._pieces)))
        if isinstance(value, Polynomial):
            return Polynomial(
                value._terms,
                list(map(as_rows, value._sources)),
                lambda: as_rows(value._as_varying()),
            )
        return value._as_varying()._in_library("numpy")
    if isinstance(value, Transposed | Pairs) or (
        isinstance(value, LazyTable) and value._library == "numpy"
    ):
        return value
    return as_fixed(value)


def rows_or_constant(value: Traced) -> Traced:
    """Return a constant unchanged, and anything else as `np.asarray` would."""
    return value if is_constant(value) else as_rows(value)


def _series_as_array(series: Rows) -> Rows:
    """Return a Series as NumPy's rows, in the type that they have in a resample.

    Integers become floats if any is missing. The type of narrow ones, in which arithmetic may wrap
    around, therefore depends on which rows are selected and drawn.
    """
    array = apply_row_wise(np.asarray, series)
    values = series._values
    if array._values.dtype != np.float64 or "int" not in str(values.dtype).lower():
        return array
    present = values.drop_nulls() if series._library == "polars" else values.dropna()
    integer_type = np.asarray(present).dtype.type
    if not is_narrow_integer(integer_type):
        return array
    n_missing = operate(np.isnan, array).sum()._node
    trace = current_trace()
    if trace.observed_value(n_missing) == 0:
        return trace.cached(
            lambda: array._with_values(np.nan_to_num(array._values).astype(integer_type)),
            _series_as_array,
            series,
        )
    trace.add_hazard(n_missing == 0, f"a resample with no missing value is {integer_type.__name__}")
    return array


def as_floats(value: Traced) -> Traced:
    """Return `as_rows(value)`, with booleans and integers converted to float64."""
    value = as_rows(value)
    return value if _is_float_already(value) else operate(np.multiply, value, np.float64(1))


def _is_float_already(value: Traced) -> bool:
    is_fitted_float = isinstance(value, FittedRows) and value._scalar_type is np.float64
    return is_fitted_float or isinstance(value, Polynomial)


def difference(a: Traced, b: Traced) -> Traced:
    """Return `a - b` as floats, for a library that subtracts narrow integers in their own type."""
    a, b = as_rows(a), as_rows(b)
    if all(isinstance(rows, Rows) and is_narrow_integer(rows._value_type()) for rows in (a, b)):
        return as_floats(a - b)
    return as_floats(a) - as_floats(b)


def require_rows(value: Traced) -> Rows:
    """Return one column of drawn rows as NumPy's, and refuse anything else."""
    if not isinstance(value, Rows):
        refuse(f"gives {describe(value)} to a step that is compiled only for one column of rows")
    return as_rows(value)


def column_of(value: Traced) -> Column:
    """Return rows as a `Column` for the built-in formulas, and refuse anything but rows."""
    return require_rows(value)._column()


def paired_columns(*values: Traced) -> list[Column]:
    """Return the columns of variables whose values are paired by position.

    They must belong to the same rows, or be whole samples, whose pairing a test may permute.
    """
    variables = [outside_as_rows(value, values) for value in values]
    columns = list(map(column_of, variables))
    is_one_sample = len({column.sample for column in columns}) == 1
    if is_one_sample or any(column.where is not None for column in columns):
        require_same_rows([as_rows(variable) for variable in variables])
    return columns


def guard_empty_table(X: Traced) -> None:
    """Note the hazard that a mask leaves a table no rows, for which scikit-learn raises."""
    table = X._table if isinstance(X, LazyTable) else X
    if isinstance(table, Table) and table._where is not None:
        current_trace().add_hazard(table._count()._node == 0, "a resample leaves a table no rows")


def guard_too_few_rows(column: Column, min_rows: int, function_name: str) -> None:
    """Note the hazard that a resample has fewer than `min_rows` of a column's rows."""
    if column.where is not None or min_rows > 1:
        current_trace().add_hazard(
            moments.count(column) < min_rows, f"a resample leaves {function_name} too few rows"
        )
