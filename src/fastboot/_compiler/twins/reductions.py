"""Twins of the reductions of NumPy, pandas and polars, each with its library's own meaning."""

import functools
import operator
import sys
from collections.abc import Callable

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.derived import DerivedRows, quick_or_general
from fastboot._compiler.drawn import outside_as_rows
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import along_axis, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.labelled import Labelled, labelled_series
from fastboot._compiler.numbers import MAX_EXACT_INTEGER, Number, guard_overflow, sum_type
from fastboot._compiler.pairs import PairProducts, Pairs
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import (
    Container,
    Function,
    Traced,
    operate,
    refuse,
    require_options_among,
)
from fastboot._compiler.tables import LazyTable, Table, Transposed
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    guard_too_few_rows,
    has_varying_length,
    is_older_than,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics.builtin import NUMPY_FORMULAS
from fastboot._statistics.column import Column
from fastboot._statistics.keyed import count_and_sum_where
from fastboot._typing import Mask

# NumPy's functions that, when given a Series, call its own method.
_DELEGATED_TO_SERIES = ("mean", "sum", "var", "std", "min", "max", "amin", "amax")
_MAX_MASK_CELLS = 1 << 20  # rows times masks; beyond these, masks are kept at a bit a row
_FEW_MASKS = 4  # so many get a column each, however many rows there are


def _without_nan(column: Column) -> Column:
    """Return a column without its rows that are NaN, as the same object each time."""

    def make() -> Column:
        return column.without_nan() if np.isnan(column.values).any() else column

    return current_trace().cached(make, column, "nan")


def _reduce(
    name: str, a: Traced, keeps_axis: bool | None, skip_nan: bool, **options: Traced
) -> Number:
    """Apply NumPy's reduction of this name to one-dimensional values of varying length."""
    require_options_among(options, ("ddof", "q", "method", "weights"))
    if not isinstance(a, Rows):
        return _reduce_derived(name, a, keeps_axis, skip_nan, **options)
    if a._where is not None and not options:
        result = _reduce_with_packed_mask(name, a, a._where, skip_nan)
        if result is not None:
            return result
    if "weights" in options:
        level = options.pop("q") / (100 if name == "percentile" else 1)
        return _weighted_quantile(a, level, **options)

    column = _without_nan(a._column()) if skip_nan else a._column()
    if skip_nan and options.get("ddof", 0) > 1:
        refuse("skips NaN with `ddof` above 1")
    scalar_type = _result_type(name, a, options)
    node = NUMPY_FORMULAS[name](column, **options)
    if scalar_type is not np.float64 and (
        name == "sum" or np.abs(column.finite).max() > MAX_EXACT_INTEGER
    ):
        guard_overflow(node, scalar_type)
    return Number(node, scalar_type, keeps_axis, mean_of=column if name == "mean" else None)


def _result_type(name: str, rows: Rows, options: dict[str, Traced]) -> type:
    """Return the scalar type of NumPy's reduction. Refuse to interpolate narrow integers."""
    value_type = rows._value_type()
    picks_a_value = options.get("method") in ("lower", "higher", "nearest")
    if name == "sum":
        return sum_type(value_type)
    if name in ("min", "max") or picks_a_value:
        return value_type
    dtype = np.dtype(value_type)
    if "q" in options and dtype.kind in "bi" and dtype.itemsize < 8:
        refuse(f"interpolates between values of dtype {dtype}")  # their difference may wrap
    return np.float64


def _reduce_derived(
    name: str, a: Traced, keeps_axis: bool | None, skip_nan: bool, **options: Traced
) -> Number:
    """Reduce values that depend on the resample, from their quick form if they have one."""

    def quick() -> Number:
        if isinstance(a, FittedRows):  # in which single rows may be NaN
            return a._reduce(name, keeps_axis, skip_nan, **options)
        result = a._reduce(name, keeps_axis, **options)
        if skip_nan and name == "sum":
            current_trace().add_hazard(
                np.isnan(result._node), "a resample skips undefined deviations"
            )
        return result

    def general() -> Number:
        array = as_varying(a)
        if skip_nan:
            array = varying_arrays.without_nan(array)
        if name == "percentile":
            quantile_options = {**options, "q": options["q"] / 100}
            return varying_arrays.reduce(
                "quantile", array, -1, bool(keeps_axis), **quantile_options
            )
        return varying_arrays.reduce(name, array, -1, bool(keeps_axis), **options)

    return quick_or_general(quick, general) if isinstance(a, DerivedRows) else general()


def _reduce_with_packed_mask(name: str, a: Rows, mask: Mask, skip_nan: bool) -> Number | None:
    """Return the mean or sum inside a mask that is kept at a bit a row, once there are many masks.

    A column for each of hundreds of masks would take far more memory than the data. Return None if
    the reduction should be done the usual way.
    """
    trace = current_trace()
    trace.mask_cells += a._n_rows
    is_few = trace.mask_cells <= max(_MAX_MASK_CELLS, _FEW_MASKS * a._n_rows)
    if is_few or trace.has_lanes or name not in ("mean", "sum"):
        return None
    if a._values.dtype != np.float64 and name == "sum":
        return None
    unmasked = trace.cached(
        lambda: Rows(a._values, a._sample, None, a._n_rows)._column(), a._values, a._sample
    )
    is_all_finite = unmasked.summable is None
    if not is_all_finite and (not skip_nan or np.isinf(unmasked.values).any()):
        return None
    inside = np.logical_and(mask, True if unmasked.summable is None else unmasked.summable)
    count, masked_sum = count_and_sum_where(trace.counts(a._sample), inside, unmasked.finite)
    return Number(masked_sum / count if name == "mean" else masked_sum)


def _weighted_quantile(a: Rows, q: float, weights: Traced, method: str) -> Number:
    """Return the least value at which the cumulative weight reaches the proportion `q`."""
    groups, distinct_values = Groups.by_value(a)
    row_weights = groups.finite_values(as_rows(weights))
    if method != "inverted_cdf":
        refuse(f"takes a weighted quantile by the method {method!r}")
    if not np.all(row_weights > 0):
        refuse("has weights that are not all positive")
    if not 0 < q < 1:
        refuse("takes a weighted minimum or maximum")
    if np.isnan(a._column().values).any():
        refuse("takes a weighted quantile of missing values")
    cumulative = as_varying(groups.sums(row_weights)[0]).cumsum()
    n_below = (cumulative / cumulative[-1] < float(q)).sum()
    return Number(as_varying(distinct_values)[n_below]._node, a._value_type())


def _at_each_level(quantile: Callable[..., Number], q: Traced) -> Traced:
    """Return `quantile(q=level)` for a level or an array of levels, in the shape of `q`."""
    levels = np.asarray(real_value(q))
    if levels.ndim == 0:
        return quantile(q=levels)
    return as_fixed([_at_each_level(quantile, level) for level in levels])


def numpy_reduction(name: str) -> Function:
    """Make the twin of NumPy's reduction of this name, such as "mean" or "nanquantile"."""
    base_name = name.removeprefix("nan").replace("amin", "min").replace("amax", "max")
    skip_nan = name.startswith("nan")

    def call_series_method(series: Traced, options: dict[str, Traced]) -> Traced:
        defaults = {"ddof": 0} if name in ("var", "std") else {}  # NumPy's, not the Series'
        return getattr(series, base_name)(**(defaults | options))

    def reduction(
        a: Traced, axis: Traced = None, *, keepdims: bool = False, **options: Traced
    ) -> Traced:
        if (
            "dtype" in options
            and np.dtype(real_value(options["dtype"])) == np.float64
            and base_name in ("mean", "sum", "var", "std")
            and getattr(a, "_library", None) == "numpy"
        ):
            a = as_floats(a)
            del options["dtype"]
        if isinstance(a, Table | LazyTable) and a._library == "numpy":
            return _reduce_matrix(name, reduction, a, axis, keepdims, options)
        if isinstance(a, Pairs | PairProducts) and not keepdims:
            return a._reduce(name, axis, **options)
        if hasattr(a, "_sum_of_all") and name == "sum" and axis is None and not options:
            return a._sum_of_all()
        if isinstance(a, Labelled) and a._template.ndim == 1 and name in _DELEGATED_TO_SERIES:
            return call_series_method(a, options)
        if not has_varying_length(a):
            return along_axis(getattr(np, name), a, axis, keepdims=keepdims, **options)
        if isinstance(a, Table | LazyTable):
            refuse(f"takes NumPy's {name} of a frame")
        is_series = a._library != "numpy"
        keeps_axis = current_trace().check_axis(axis, keepdims)
        if is_series and name in _DELEGATED_TO_SERIES:
            return call_series_method(a, options)
        a = as_rows(a)
        if base_name in ("min", "max", "quantile", "percentile") and isinstance(a, Rows):
            guard_too_few_rows(a._column(), 1, name)
        return _reduce(base_name, a, keeps_axis, skip_nan, **options)

    def quantiles(a: Traced, q: Traced, axis: Traced = None, **options: Traced) -> Traced:
        return _at_each_level(functools.partial(reduction, a, axis, **options), q)

    return quantiles if base_name in ("quantile", "percentile") else reduction


def _reduce_matrix(
    name: str,
    reduction: Function,
    matrix: Table | LazyTable,
    axis: Traced,
    keepdims: bool,
    options: dict[str, Traced],
) -> Traced:
    """Reduce a matrix of drawn rows by column, as a whole, or by row.

    `reduction` is the twin of NumPy's function of this `name`, and is applied to single columns.
    """
    if axis == 0 and not keepdims:
        return as_fixed([reduction(column, **options) for column in matrix._columns()])
    if axis is None and not keepdims and not options and name in ("sum", "mean", "min", "max"):
        return along_axis(getattr(np, name), [reduction(column) for column in matrix._columns()])
    if axis not in (1, -1):
        refuse(
            "passes `keepdims` for a table" if keepdims else f"takes the {name} of a whole table"
        )
    if not isinstance(matrix, Table):
        refuse(f"takes the {name} of each row of {matrix._description}")

    def reduce_each_row(values: Container) -> Container:
        return getattr(np, name)(values, axis=1, keepdims=keepdims, **real_value(options))

    return matrix._apply_row_wise(reduce_each_row, name, keepdims, options)


def series_reduction(library: str, name: str) -> Function:
    """Make the twin of a reduction method of pandas' or polars' Series.

    Both libraries skip missing values, and default to ddof=1.
    """

    def without_options(a: Traced) -> Number:
        return _reduce_series(library, name, a)

    def with_ddof(a: Traced, *, ddof: int = 1) -> Number:
        return _reduce_series(library, name, a, ddof=ddof)

    def quantile(a: Traced, q: Traced = 0.5, interpolation: str | None = None) -> Traced:
        if library == "pandas" and np.ndim(real_value(q)) > 0:
            levels = np.asarray(real_value(q), dtype=np.float64).tolist()
            quantiles = [quantile(a, level, interpolation) * 1.0 for level in levels]
            return labelled_series(quantiles, levels)
        has_nulls = library == "polars" and isinstance(a, Rows) and a._values.null_count() > 0
        if has_nulls and is_older_than("polars", "1.30.0"):
            refuse("takes a quantile beside nulls, which this version of polars places otherwise")
        method = interpolation or {"pandas": "linear", "polars": "nearest"}[library]
        if library == "polars" and method == "nearest":
            method = "nearest, halves up"
        return _reduce_series(library, name, a, q=float(q), method=method)

    if name == "quantile":
        return quantile
    return with_ddof if name in ("var", "std") else without_options


def _reduce_series(library: str, name: str, series: Traced, **options: Traced) -> Number:
    """Reduce a Series without its missing values, and give the result its library's type."""
    if library == "polars" and isinstance(series, Rows):
        require_no_polars_nan(series)
    result = _reduce(name, series, keeps_axis=None, skip_nan=True, **options)
    # Where NumPy's result is NaN, polars gives None and pandas' nullable dtypes give NA.
    if library == "polars" or _has_extension_dtype(series):
        current_trace().add_hazard(np.isnan(result._node), f"a resample has a missing {name}")
    if library == "pandas":
        return result

    # polars returns Python's numbers.
    if not isinstance(series, Rows):
        if result._scalar_type is not np.float64:
            refuse("adds up integers of polars' that depend on the resample")
    elif not series._values.dtype.is_float() and name in ("sum", "min", "max"):
        guard_overflow(result._node, polars_scalar_type(series, name))
        return Number(result._node, int)
    return Number(result._node, float, mean_of=result._mean_of)


def _has_extension_dtype(series: Traced) -> bool:
    """Return whether a pandas Series comes from any rows whose dtype is not one of NumPy's."""
    if isinstance(series, Polynomial):
        return not all(isinstance(rows._values.dtype, np.dtype) for rows in series._sources)
    return isinstance(series, Rows) and not isinstance(series._values.dtype, np.dtype)


def require_no_polars_nan(rows: Rows) -> None:
    """Refuse a polars column that holds NaN. polars skips only nulls, but a `Column` mixes both."""
    if np.count_nonzero(np.isnan(rows._column().values)) != rows._values.null_count():
        refuse("reduces a polars column that holds NaN")


def polars_scalar_type(rows: Rows, reduction: str) -> type:
    """Return the NumPy type that a reduction of these rows has inside a polars expression."""
    expression = getattr(sys.modules["polars"].first(), reduction)()
    one_row = rows._values.drop_nulls().head(1).to_frame()
    return one_row.select(expression).to_numpy().dtype.type


mean = numpy_reduction("mean")
total = numpy_reduction("sum")


def average(a: Traced, axis: Traced = None, weights: Traced = None) -> Traced:
    """The twin of `np.average`, which raises if the weights sum to zero."""
    if weights is None:
        return mean(as_rows(a), axis)
    if isinstance(a, Table) and axis == 0:
        return as_fixed([average(column, weights=weights) for column in as_rows(a)._columns()])
    if isinstance(a, Rows):
        weights = outside_as_rows(weights, [a])
    total_weight = total(as_floats(weights), axis)
    current_trace().add_hazard(total_weight._node == 0, "a resample's weights sum to zero")
    return total(as_floats(a) * as_floats(weights), axis) / total_weight


def dot(a: Traced, b: Traced) -> Traced:
    """The twin of `np.dot`: a matrix product, or for rows the sum of their products."""
    if isinstance(a, Transposed):
        return operate(operator.matmul, a, b)
    if not has_varying_length(a) and not has_varying_length(b):
        return operate(operator.matmul, as_fixed(a), b)
    if isinstance(a, Table):
        return operate(operator.matmul, as_rows(a), b)
    if any(isinstance(factor, Pairs) and factor._region is None for factor in (a, b)):
        refuse("takes a matrix product of the pairs of rows")
    factors = [factor if is_constant(factor) else as_rows(factor) for factor in (a, b)]
    products = operate(operator.mul, *factors)
    if isinstance(products, Rows | Pairs) and products._values.dtype not in (np.float64, np.int64):
        refuse(f"takes a dot product in {products._values.dtype}")
    if current_trace().vectorized and not isinstance(products, VaryingArray):
        return total(products, axis=None)  # which is refused, since it runs across the batch
    return total(products, axis=-1)
