"""Twins of the reductions of NumPy, pandas and polars, each with its library's own meaning."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler.cuts import Cut
from fastboot._compiler.numbers import Number, Vector, items_of, must_fit
from fastboot._compiler.paths import trace
from fastboot._compiler.rows import Polynomial, Rows, row_wise, same_rows
from fastboot._compiler.symbolic import Symbol, operate, refuse
from fastboot._compiler.tables import Table, Transposed, polars_kind, real
from fastboot._statistics import formulas, moments
from fastboot._statistics.builtin import NUMPY_FORMULAS
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar, where


def shape_after(axis: Any, keepdims: bool = False) -> bool | None:
    """`Number.kept` for a reduction, which must run along the rows."""
    if trace().vectorized:
        return bool(keepdims) if axis == -1 else refuse("reduces across a batch, not along `axis`")
    return None if axis in (None, 0, -1) and not keepdims else refuse("reduces along another axis")


def as_rows(value: Any) -> Any:
    """What np.asarray would make of it."""
    if isinstance(value, Rows):
        return value if value._library == "numpy" else row_wise(np.asarray, value)
    if isinstance(value, Table):
        return value if value._library == "numpy" else value.to_numpy()
    if isinstance(value, Polynomial):
        return Polynomial(value._terms, list(map(as_rows, value._sources)))
    return Vector._of(value)


def column_of(value: Any) -> Column:
    if not isinstance(value, Rows):
        refuse(f"ranks or correlates {getattr(value, '_noun', 'a constant')}")
    return as_rows(value)._column()


def paired_columns(*values: Any) -> list[Column]:
    """Columns of the same rows, or whole columns of samples that might be re-paired."""
    columns = list(map(column_of, values))
    if len({x.sample for x in columns}) == 1 or any(x.where is not None for x in columns):
        same_rows([as_rows(value) for value in values])
    return columns


def needs_rows(x: Column, fewest: int, name: str) -> None:
    if x.where is not None or fewest > 1:
        trace().hazard(moments.count(x) < fewest, f"a resample leaves {name} too few rows")


def _without_nan(x: Column) -> Column:
    return trace().remember(lambda: x.without_nan() if np.isnan(x.values).any() else x, x, "nan")


def _of_polynomial(name: str, a: Polynomial, ddof: float = 0) -> Scalar:
    n = a._count()._node
    if name == "sum":
        return where(n > 0, a._mean() * n, 0.0)
    if name not in ("mean", "var", "std"):
        refuse(f"takes the {name} of {a._noun}")
    if name == "mean":
        return a._mean()
    variance = a._variance() * n / np.maximum(n - ddof, 0)
    return variance if name == "var" else np.sqrt(variance)


def _reduced(name: str, a: Any, kept: bool | None, skip_nan: bool, **options: Any) -> Number:
    if isinstance(a, Polynomial):
        node = _of_polynomial(name, a, **options)
        if skip_nan and name == "sum":
            trace().hazard(np.isnan(node), "a resample skips undefined deviations")
        return Number(node, kept=kept)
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
    if name == "sum" or np.abs(x.finite).max() > 2**53:
        must_fit(node, kind)
    return Number(node, kind, kept, mean_of=x if name == "mean" else None)


def _over_levels(reduce: Callable[..., Number], q: Any) -> Any:
    q = np.asarray(real(q))
    return reduce(q=q) if np.ndim(q) == 0 else Vector._of([_over_levels(reduce, e) for e in q])


def numpy_reduction(name: str) -> Callable[..., Any]:
    base = name.removeprefix("nan").replace("amin", "min").replace("amax", "max")
    skip_nan = name.startswith("nan")

    def reduction(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        if (
            "dtype" in options
            and np.dtype(real(options["dtype"])) == np.float64
            and base in ("mean", "sum", "var", "std")
            and getattr(a, "_library", None) == "numpy"
        ):
            a, _ = as_floats(a), options.pop("dtype")
        if isinstance(a, Table) and a._library == "numpy" and not keepdims:
            return _of_table(name, reduction, a, axis, options)
        if isinstance(a, Cut) and not options:
            return a._reduced(base, shape_after(axis, keepdims))
        if isinstance(a, list | tuple | Vector):
            return _of_numbers(name, a, axis, keepdims, **options)
        library = (
            a._library if isinstance(a, Rows | Polynomial) else refuse(f"takes a {name} of a frame")
        )
        kept = shape_after(axis, keepdims)
        if library != "numpy" and name in (
            "mean",
            "sum",
            "var",
            "std",
            "min",
            "max",
            "amin",
            "amax",
        ):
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


def _of_table(name: str, reduction: Callable[..., Any], a: Table, axis: Any, options: Any) -> Any:
    if axis == 0:
        return Vector._of([reduction(column, **options) for column in a._columns()])
    if axis not in (1, -1) or options:
        refuse("reduces a whole table")
    return a._derived(lambda values: getattr(np, name)(values, axis=1), name)


def _of_numbers(name: str, numbers: Any, axis: Any, keepdims: bool) -> Any:
    items = items_of(Vector._of(numbers))
    combine = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}.get(name)
    if (
        combine is None
        or items.ndim != 1
        or keepdims
        or axis not in (0, 0 if trace().vectorized else None)
    ):
        refuse(f"takes a {name} of several statistics")
    result = functools.reduce(functools.partial(operate, combine), items)
    return result / len(items) if name == "mean" else result


def series_reduction(library: str, name: str) -> Callable[..., Any]:
    """Both libraries skip what is missing and default to ddof=1. To polars, NaN is not missing."""

    def reduce(a: Any, **options: Any) -> Number:
        in_polars = library == "polars" and isinstance(a, Rows)
        if in_polars and np.count_nonzero(np.isnan(a._column().values)) != a._values.null_count():
            refuse("reduces a polars column that holds NaN")
        number = _reduced(name, a, None, skip_nan=True, **options)
        sources = a._sources if isinstance(a, Polynomial) else [a]
        if not all(isinstance(each._values.dtype, np.dtype) for each in sources):
            trace().hazard(np.isnan(number._node), f"a resample has a missing {name}")
        if library == "pandas":
            return number
        if (
            isinstance(a, Polynomial)
            or a._values.dtype.is_float()
            or name not in ("sum", "min", "max")
        ):
            return Number(number._node, float, mean_of=number._mean_of)
        must_fit(number._node, polars_kind(a, name))
        return Number(number._node, int)

    def spread(a: Any, *, ddof: int = 1) -> Number:
        return reduce(a, ddof=ddof)

    def quantile(a: Any, q: float = 0.5, interpolation: str | None = None) -> Number:
        if library == "polars" and isinstance(a, Rows) and a._values.null_count() and _old_polars():
            refuse("takes a quantile beside nulls, which this version of polars places otherwise")
        method = interpolation or {"pandas": "linear", "polars": "nearest"}[library]
        if (library, method) == ("polars", "nearest"):
            method = "nearest, halves up"
        return reduce(a, q=float(q), method=method)

    if name == "quantile":
        return quantile
    return spread if name in ("var", "std") else lambda a: reduce(a)


def _old_polars() -> bool:
    return np.lib.NumpyVersion(sys.modules["polars"].__version__) < "1.30.0"


mean, total = numpy_reduction("mean"), numpy_reduction("sum")


def as_floats(value: Any) -> Any:
    value = as_rows(value)
    return value if isinstance(value, Polynomial) else row_wise(np.multiply, value, np.float64(1))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(as_rows(a), axis)
    weight = total(as_floats(weights), axis)
    trace().hazard(weight._node == 0, "a resample's weights sum to zero")
    return total(as_floats(a) * as_floats(weights), axis) / weight


def dot(a: Any, b: Any) -> Any:
    if isinstance(a, Table):
        return operate(operator.matmul, as_rows(a), b)
    product = as_rows(a) * as_rows(b)
    if isinstance(product, Rows) and product._values.dtype not in (np.float64, np.int64):
        refuse(f"takes a dot product in {product._values.dtype}")
    return total(product)


def _variables(m: Any, y: Any, rowvar: bool) -> list[Column]:
    shape_after(None)
    if isinstance(m, Table) and not rowvar:
        m = as_rows(m)._columns()
    elif not rowvar and not isinstance(m, Rows):
        refuse("correlates rows with each other")
    given = list(m) if isinstance(m, list | tuple | Transposed) else [m]
    return paired_columns(*given, *([] if y is None else [y]))


def _matrix(columns: list[Column], entry: Callable[[Column, Column], Scalar]) -> Any:
    entries = [[Number(entry(x, y)) for y in columns] for x in columns]
    return Vector._of(entries) if len(columns) > 1 else entries[0][0]


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    return _matrix(_variables(x, y, rowvar), formulas.pearson)


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    def entry(a: Column, b: Column) -> Scalar:
        n = moments.count(a)
        return (
            moments.central_moment(a, b)
            * n
            / np.maximum(n - (not bias if ddof is None else ddof), 0)
        )

    return _matrix(_variables(m, y, rowvar), entry)


def line(x: Any, y: Any) -> tuple[Number, Number]:
    """The slope and intercept of least squares."""
    shape_after(None)
    u, v = paired_columns(x, y)
    spread = formulas.variance(u)
    trace().hazard(~(spread > 0), "a resample has too few distinct values to fit a line")
    slope = moments.central_moment(u, v) / spread
    return Number(slope), Number(moments.mean(v) - slope * moments.mean(u))


def polyfit(x: Any, y: Any, deg: int) -> Any:
    return Vector._of(line(x, y)) if deg == 1 else refuse("fits more than a straight line")


def series_correlation(a: Any, b: Any, method: str = "pearson") -> Number:
    """pandas uses the pairs that are complete."""
    same_rows([a, b])
    x, y = paired_columns(a, b)
    complete = x.restricted(~np.isnan(x.values) & ~np.isnan(y.values))
    if not complete.all():
        x, y = (Column(each.sample, each.values, complete) for each in (x, y))
    return Number({"pearson": formulas.pearson, "spearman": formulas.spearman}[method](x, y))


def series_covariance(a: Any, b: Any) -> Any:
    complete = a.notna() & b.notna()
    return cov(a[complete], b[complete])[0, 1]


class Distinct(Symbol):
    """What np.unique gives for rows of two values: enough for a guard against a single class."""

    _noun = "the distinct values"

    def __init__(self, rows: Any) -> None:
        x = column_of(rows).ordinal
        values = np.unique(x.values)
        if len(values) > 2 or np.isnan(values).any() or trace().vectorized:
            refuse("lists the distinct values of more than two classes")
        present = [moments.if_drawn(x, x.values == value, 1.0, 0.0) for value in values]
        self._length = Number(sum(present, 0 * moments.count(x)), int)

    def _count(self) -> Number:
        return self._length

    def _attribute(self, name: str) -> Any:
        return self._length if name == "size" else super()._attribute(name)
