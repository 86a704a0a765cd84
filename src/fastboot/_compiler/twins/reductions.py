"""Twins of the reductions of NumPy, pandas and polars, each with its library's own meaning."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler import varying_arrays
from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.derived import DerivedRows, quick_or_general
from fastboot._compiler.drawn import outside_as_rows, require_same_rows
from fastboot._compiler.fixed_arrays import along_axis, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.labelled import Labelled, labelled_series
from fastboot._compiler.numbers import Number, guard_overflow, node_of
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import operate, refuse
from fastboot._compiler.tables import LazyTable, Table, Transposed
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas, moments
from fastboot._statistics.builtin import NUMPY_FORMULAS
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar
from fastboot._statistics.keyed import count_and_sum_where
from fastboot._typing import Mask

_HANDED_ON = ("mean", "sum", "var", "std", "min", "max", "amin", "amax")
_MOST_MASK_CELLS = 1 << 20  # beyond these, masks are kept at a bit a row


def as_rows(value: Any) -> Any:
    """What np.asarray would make of it."""
    if isinstance(value, Rows):
        return value if value._library == "numpy" else apply_row_wise(np.asarray, value)
    if isinstance(value, Table):
        return value if value._library == "numpy" else value.to_numpy()
    if isinstance(value, DerivedRows | VaryingArray):
        if value._library == "numpy":
            return value
        if isinstance(value, Polynomial):
            return Polynomial(
                value._terms,
                list(map(as_rows, value._sources)),
                lambda: as_rows(value._as_varying()),
            )
        return value._as_varying()._with_node(value._as_varying()._node, library="numpy")
    return value if isinstance(value, LazyTable) and value._library == "numpy" else as_fixed(value)


def column_of(value: Any) -> Column:
    if not isinstance(value, Rows):
        refuse(f"ranks or correlates {getattr(value, '_description', 'a constant')}")
    return as_rows(value)._column()


def paired_columns(*values: Any) -> list[Column]:
    """Columns of the same rows, or whole columns of samples that might be re-paired."""
    values = tuple(outside_as_rows(each, values) for each in values)
    columns = list(map(column_of, values))
    if len({x.sample for x in columns}) == 1 or any(x.where is not None for x in columns):
        require_same_rows([as_rows(value) for value in values])
    return columns


def needs_rows(x: Column, fewest: int, name: str) -> None:
    if x.where is not None or fewest > 1:
        current_trace().add_hazard(
            moments.count(x) < fewest, f"a resample leaves {name} too few rows"
        )


def _without_nan(x: Column) -> Column:
    return current_trace().cached(
        lambda: x.without_nan() if np.isnan(x.values).any() else x, x, "nan"
    )


def _of_derived(name: str, a: Any, kept: bool | None, skip_nan: bool, **options: Any) -> Number:
    def quick() -> Number:
        found = a._reduce(name, kept, **options) if isinstance(a, DerivedRows) else refuse("")
        if skip_nan and name == "sum":
            current_trace().add_hazard(
                np.isnan(found._node), "a resample skips undefined deviations"
            )
        return found

    def general() -> Number:
        line = varying_arrays.without_nan(as_varying(a)) if skip_nan else as_varying(a)
        own = {**options, "q": options["q"] / 100} if name == "percentile" else options
        return varying_arrays.reduce(
            name.replace("percentile", "quantile"), line, -1, bool(kept), **own
        )

    return quick_or_general(quick, general)


def _among_many_masks(name: str, a: Rows, mask: Mask, skip_nan: bool) -> Number | None:
    """A column for each of hundreds of masks would take far more memory than the data."""
    current_trace().mask_cells += a._n_rows
    if (
        current_trace().mask_cells < _MOST_MASK_CELLS
        or current_trace().n_trailing_axes > 1
        or name not in ("mean", "sum")
    ):
        return None
    if a._values.dtype != np.float64 and name == "sum":
        return None
    whole = current_trace().cached(
        lambda: Rows(a._values, a._sample, None, a._n_rows)._column(), a._values, a._sample
    )
    if whole.summable is not None and not (skip_nan and not np.isinf(whole.values).any()):
        return None
    inside = np.logical_and(mask, True if whole.summable is None else whole.summable)
    count, total = count_and_sum_where(current_trace().counts(a._sample), inside, whole.finite)
    return Number(total / count if name == "mean" else total)


def _reduced(name: str, a: Any, kept: bool | None, skip_nan: bool, **options: Any) -> Number:
    if not isinstance(a, Rows):
        return _of_derived(name, a, kept, skip_nan, **options)
    if (
        a._where is not None
        and not options
        and (found := _among_many_masks(name, a, a._where, skip_nan)) is not None
    ):
        return found
    if "weights" in options:
        return _weighted_quantile(
            a, options.pop("q") / (100 if name == "percentile" else 1), **options
        )
    x = _without_nan(a._column()) if skip_nan else a._column()
    if skip_nan and options.get("ddof", 0) > 1:
        refuse("skips NaN with `ddof` above 1")
    dtype = getattr(a._values.dtype, "numpy_dtype", a._values.dtype)
    kind: type = np.float64
    if name in ("sum", "min", "max") or options.get("method") in ("lower", "higher", "nearest"):
        if isinstance(dtype, np.dtype):
            kind = type(np.ones(1, dtype).sum()) if name == "sum" else dtype.type
    elif (
        "q" in options and isinstance(dtype, np.dtype) and dtype.kind in "bi" and dtype.itemsize < 8
    ):
        refuse(f"interpolates between values of dtype {dtype}")  # their difference may wrap
    node = NUMPY_FORMULAS[name](x, **options)
    if kind is not np.float64 and (name == "sum" or np.abs(x.finite).max() > 2**53):
        guard_overflow(node, kind)
    return Number(node, kind, kept, mean_of=x if name == "mean" else None)


def _weighted_quantile(a: Rows, q: float, weights: Any, method: str) -> Number:
    """The first value at which the weights so far reach their share."""
    groups, values = Groups.by_value(a)
    own = groups.finite_values(as_rows(weights))
    if (
        method != "inverted_cdf"
        or not np.all(own > 0)
        or not 0 < q < 1
        or np.isnan(a._column().values).any()
    ):
        refuse("takes such a weighted quantile")
    running = as_varying(groups.sums(own)[0]).cumsum()
    return as_varying(values)[(running / running[-1] < float(q)).sum()]


def _over_levels(reduce: Callable[..., Number], q: Any) -> Any:
    q = np.asarray(real_value(q))
    return reduce(q=q) if np.ndim(q) == 0 else as_fixed([_over_levels(reduce, e) for e in q])


def numpy_reduction(name: str) -> Callable[..., Any]:
    base = name.removeprefix("nan").replace("amin", "min").replace("amax", "max")
    skip_nan = name.startswith("nan")

    def reduction(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        if (
            "dtype" in options
            and np.dtype(real_value(options["dtype"])) == np.float64
            and base in ("mean", "sum", "var", "std")
            and getattr(a, "_library", None) == "numpy"
        ):
            a, _ = as_floats(a), options.pop("dtype")
        if isinstance(a, Table | LazyTable) and a._library == "numpy":
            return _of_table(name, reduction, a, axis, keepdims, options)
        if isinstance(a, Labelled) and a._template.ndim == 1 and name in _HANDED_ON:
            return getattr(a, base)(**({"ddof": 0} if name in ("var", "std") else {}) | options)
        if not hasattr(a, "_count"):
            return along_axis(getattr(np, name), a, axis, keepdims=keepdims, **options)
        if isinstance(a, Table | LazyTable):
            refuse(f"takes a {name} of a frame")
        library = a._library
        kept = current_trace().check_axis(axis, keepdims)
        if library != "numpy" and name in _HANDED_ON:
            # NumPy hands these to the object's own method.
            spread = {"ddof": 0} if name in ("var", "std") else {}
            return getattr(a, base)(**spread | options)
        a = as_rows(a)
        if base in ("min", "max", "quantile", "percentile") and isinstance(a, Rows):
            needs_rows(a._column(), 1, name)
        return _reduced(base, a, kept, skip_nan, **options)

    def of_levels(a: Any, q: Any, axis: Any = None, **options: Any) -> Any:
        return _over_levels(functools.partial(reduction, a, axis, **options), q)

    return of_levels if base in ("quantile", "percentile") else reduction


def _of_table(
    name: str, reduction: Callable[..., Any], a: Any, axis: Any, keepdims: bool, options: Any
) -> Any:
    if axis == 0 and not keepdims:
        return as_fixed([reduction(column, **options) for column in a._columns()])
    if axis is None and not keepdims and not options and name in ("sum", "mean", "min", "max"):
        return along_axis(getattr(np, name), [reduction(column) for column in a._columns()])
    if axis not in (1, -1) or not isinstance(a, Table):
        refuse("reduces a whole table")
    return a._apply_row_wise(
        lambda e: getattr(np, name)(e, axis=1, keepdims=keepdims, **real_value(options)),
        name,
        keepdims,
        options,
    )


def series_reduction(library: str, name: str) -> Callable[..., Any]:
    """Both libraries skip what is missing and default to ddof=1. To polars, NaN is not missing."""

    def reduce(a: Any, **options: Any) -> Number:
        in_polars = library == "polars" and isinstance(a, Rows)
        if in_polars and np.count_nonzero(np.isnan(a._column().values)) != a._values.null_count():
            refuse("reduces a polars column that holds NaN")
        number = _reduced(name, a, None, skip_nan=True, **options)
        sources = a._sources if isinstance(a, Polynomial) else [a] * isinstance(a, Rows)
        if library == "polars" or not all(
            isinstance(each._values.dtype, np.dtype) for each in sources
        ):
            current_trace().add_hazard(np.isnan(number._node), f"a resample has a missing {name}")
        if library == "pandas":
            return number
        if not isinstance(a, Rows) and number._scalar_type is not np.float64:
            refuse("adds up integers of polars' that depend on the resample")
        if (
            not isinstance(a, Rows)
            or a._values.dtype.is_float()
            or name not in ("sum", "min", "max")
        ):
            return Number(number._node, float, mean_of=number._mean_of)
        guard_overflow(number._node, polars_kind(a, name))
        return Number(number._node, int)

    def spread(a: Any, *, ddof: int = 1) -> Number:
        return reduce(a, ddof=ddof)

    def quantile(a: Any, q: Any = 0.5, interpolation: str | None = None) -> Any:
        if library == "pandas" and np.ndim(real_value(q)):
            levels = np.asarray(real_value(q), dtype=np.float64).tolist()
            return labelled_series(
                [quantile(a, each, interpolation) * 1.0 for each in levels], levels
            )
        if library == "polars" and isinstance(a, Rows) and a._values.null_count() and _old_polars():
            refuse("takes a quantile beside nulls, which this version of polars places otherwise")
        method = interpolation or {"pandas": "linear", "polars": "nearest"}[library]
        if (library, method) == ("polars", "nearest"):
            method = "nearest, halves up"
        return reduce(a, q=float(q), method=method)

    if name == "quantile":
        return quantile
    return spread if name in ("var", "std") else lambda a: reduce(a)


def polars_kind(rows: Rows, reduction: str) -> type:
    """The type of a reduction inside a polars expression."""
    expression = getattr(sys.modules["polars"].first(), reduction)()
    return rows._values.drop_nulls().head(1).to_frame().select(expression).to_numpy().dtype.type


def _old_polars() -> bool:
    return np.lib.NumpyVersion(sys.modules["polars"].__version__) < "1.30.0"


mean, total = numpy_reduction("mean"), numpy_reduction("sum")


def as_floats(value: Any) -> Any:
    value = as_rows(value)
    return value if isinstance(value, Polynomial) else operate(np.multiply, value, np.float64(1))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(as_rows(a), axis)
    if isinstance(a, Table) and axis == 0:
        return as_fixed([average(column, weights=weights) for column in as_rows(a)._columns()])
    weights = outside_as_rows(weights, [a]) if isinstance(a, Rows) else weights
    weight = total(as_floats(weights), axis)
    current_trace().add_hazard(weight._node == 0, "a resample's weights sum to zero")
    return total(as_floats(a) * as_floats(weights), axis) / weight


def dot(a: Any, b: Any) -> Any:
    if isinstance(a, Transposed) or not any(hasattr(e, "_count") for e in (a, b)):
        return operate(operator.matmul, a if isinstance(a, Transposed) else as_fixed(a), b)
    if isinstance(a, Table):
        return operate(operator.matmul, as_rows(a), b)
    product = operate(operator.mul, *(e if is_constant(e) else as_rows(e) for e in (a, b)))
    if isinstance(product, Rows) and product._values.dtype not in (np.float64, np.int64):
        refuse(f"takes a dot product in {product._values.dtype}")
    return total(
        product, -1 if not current_trace().vectorized or isinstance(product, VaryingArray) else None
    )


def _variables(m: Any, y: Any, rowvar: bool) -> list[Any]:
    current_trace().check_axis(None)
    if isinstance(m, Table | LazyTable) and not rowvar:
        m = as_rows(m)._columns()
    elif not rowvar and not isinstance(m, Rows):
        refuse("correlates rows with each other")
    given = list(m) if isinstance(m, list | tuple | Transposed) else [m]
    return [*given, *([] if y is None else [y])]


def _products(a: Any, b: Any) -> tuple[Scalar, Scalar]:
    """The mean product of two variables' deviations, and their number."""
    if isinstance(a, Pooled) and isinstance(b, Pooled):
        for pair in zip(a._pieces, b._pieces, strict=True):
            require_same_rows(pair)
        return a._sum_of_cross_products(b) / a._count()._node, a._count()._node
    if all(isinstance(each, Rows) or is_constant(each) for each in (a, b)):
        x, y = paired_columns(a, b)
        return moments.central_moment(x, y), moments.count(x)
    a, b = as_floats(a), as_floats(b)
    return mean((a - mean(a)) * (b - mean(b)))._node, node_of(a._count())


def _matrix(variables: list[Any], entry: Callable[[Any, Any], Scalar]) -> Any:
    lower = [[Number(entry(a, b)) for b in variables[: i + 1]] for i, a in enumerate(variables)]
    count = range(len(lower))
    if lower[1:]:
        return as_fixed([[lower[max(i, j)][min(i, j)] for j in count] for i in count])
    return lower[0][0]


def correlation(a: Any, b: Any) -> Scalar:
    if is_constant(a) and is_constant(b):
        return Apply(np.float64, 1.0)
    if all(isinstance(each, Rows) or is_constant(each) for each in (a, b)):
        return formulas.pearson(*paired_columns(a, b))
    spreads = [_products(each, each)[0] for each in (a, b)]
    for each, spread in zip((a, b), spreads, strict=True):
        current_trace().add_hazard(
            ~(spread > 1e-20 * mean(as_floats(each))._node ** 2), "a resample is constant"
        )
    return Apply(np.clip, _products(a, b)[0] / np.sqrt(spreads[0] * spreads[1]), -1.0, 1.0)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    return _matrix(_variables(x, y, rowvar), correlation)


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    def entry(a: Any, b: Any) -> Scalar:
        products, n = _products(a, b)
        return products * n / Apply(np.maximum, n - (not bias if ddof is None else ddof), 0)

    return _matrix(_variables(m, y, rowvar), entry)


def line(x: Any, y: Any) -> tuple[Number, Number]:
    """The slope and intercept of least squares."""
    current_trace().check_axis(None)
    u, v = paired_columns(x, y)
    spread = formulas.variance(u)
    current_trace().add_hazard(
        ~(spread > 0), "a resample has too few distinct values to fit a line"
    )
    slope = moments.central_moment(u, v) / spread
    return Number(slope), Number(moments.mean(v) - slope * moments.mean(u))


def series_correlation(a: Any, b: Any, method: str = "pearson") -> Number:
    """pandas uses the pairs that are complete."""
    require_same_rows([a, b])
    x, y = paired_columns(a, b)
    complete = x.restricted(~np.isnan(x.values) & ~np.isnan(y.values))
    if not complete.all():
        x, y = (Column(each.sample, each.values, complete) for each in (x, y))
    return Number({"pearson": formulas.pearson, "spearman": formulas.spearman}[method](x, y))


def series_covariance(a: Any, b: Any) -> Any:
    complete = a.notna() & b.notna()
    return cov(a[complete], b[complete])[0, 1]
