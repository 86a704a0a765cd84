"""The allow-list: every library function that a compiled statistic may use, and its twin."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fastboot import stat
from fastboot._compiler.constants import Twin, is_constant, real_value
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed
from fastboot._compiler.numbers import (
    NUMBER_TYPES,
    Number,
)
from fastboot._compiler.outside import as_constant
from fastboot._compiler.rows import ACCESSORS, Rows, apply_row_wise
from fastboot._compiler.symbolic import METHODS, operate, refuse
from fastboot._compiler.tables import FRAME_METHODS
from fastboot._compiler.tracing import RaisedByUser, current_trace
from fastboot._compiler.twins import (
    arrays,
    fits,
    of_pandas,
    of_polars,
    of_python,
    of_scipy,
    of_sklearn,
    reductions,
)
from fastboot._compiler.twins.reductions import as_rows
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics.builtin import NUMPY_FORMULAS, Builtin

_SINGLE = (*NUMBER_TYPES, str, type, np.generic, type(None))
_HARMLESS_OPTIONS = {"dtype", "decimals", "min", "max", "a_min", "a_max", "lower", "upper"}
_HARMLESS_OPTIONS |= {"inclusive", "closed", "invert", "nan", "value"}


def _row_wise(
    function: Callable[..., Any], most: int = 1, of_set: bool = False
) -> Callable[..., Any]:
    """A function of the rows and up to `most` constants, after which come unsafe options.

    Only a test of membership may take a sequence.
    """

    def twin(rows: Any, *arguments: Any, **options: Any) -> Rows:
        if not isinstance(rows, Rows) or arguments[most:] or options.keys() - _HARMLESS_OPTIONS:
            raise TypeError
        key = (*arguments, *options, *options.values())
        if not of_set and not all(isinstance(real_value(each), _SINGLE) for each in key):
            refuse("pairs the rows with a sequence")
        given = {name: real_value(value) for name, value in options.items()}

        def make() -> Rows:
            return rows._with_values(function(rows._values, *map(real_value, arguments), **given))

        return current_trace().cached(make, twin, rows, *key)

    return twin


def _method(name: str) -> Callable[..., Any]:
    def call(values: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(values, name)(*arguments, **options)

    return _row_wise(
        call, 2 if name.endswith(("clip", "between")) else 1, name in ("isin", "is_in")
    )


def _array(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, Rows) and dtype is not None:
        return as_rows(a).astype(dtype)
    if dtype is not None and np.dtype(real_value(dtype)) != np.float64:
        raise TypeError
    if isinstance(a, FixedArray):
        a._is_shared = True  # the real one may or may not be a copy
    return as_rows(a) if dtype is None else as_rows(a) * np.float64(1)


def _clip(a: Any, *bounds: Any, **options: Any) -> Any:
    if isinstance(a, Rows) and is_constant([bounds, options]):
        return (_clip_rows if a._library == "numpy" else _clip_series)(a, *bounds, **options)
    sides = (("a_min", "min", "lower"), ("a_max", "max", "upper"))
    named = [next((options.pop(k) for k in names if k in options), None) for names in sides]
    if options:
        raise TypeError
    return arrays.clip(a, *bounds, *named[len(bounds) :])


_clip_series = _method("clip")
_clip_rows = _row_wise(np.clip, 2)


def _count_nonzero(a: Any, axis: Any = None) -> Any:
    counted = reductions.total(as_rows(a) != 0, axis)
    return counted if axis is not None else Number(counted._node, type(np.count_nonzero([1])))


def _quantifier(every: bool) -> Callable[..., Any]:
    def twin(a: Any, axis: Any = None) -> Any:
        if not arrays.is_line(a):
            return along_axis(np.all if every else np.any, a, axis)
        a = a._as_varying() if isinstance(a, DerivedRows) else a
        dtype = np.dtype(a._scalar_type) if isinstance(a, VaryingArray) else a._values.dtype
        if a._library != "numpy" and dtype.kind not in "biu":
            raise TypeError
        a = a if dtype.kind == "b" else a != 0
        return reductions.total(~a, axis) == 0 if every else reductions.total(a, axis) > 0

    return twin


def _peak_to_peak(a: Any, axis: Any = None) -> Any:
    return as_rows(a).max(axis) - as_rows(a).min(axis)


def _astype(values: Any, dtype: Any) -> Any:
    if isinstance(values, Rows):
        return _cast_rows(values, dtype)
    if np.dtype(real_value(dtype)) != float:
        refuse("casts values that depend on the resample")
    return values * 1.0


_cast_rows = _method("astype")


def _round(a: Any, decimals: int = 0) -> Any:
    return _round_rows(a, decimals) if isinstance(a, Rows) else round(a * np.float64(1), decimals)


_round_rows = _row_wise(np.round)


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands, **options: apply_row_wise(
        functools.partial(function, **real_value(options)), *operands
    )


def _errstate(**settings: str) -> Any:
    if {*settings.values()} != {"ignore"}:
        refuse("traps errors")
    return contextlib.nullcontext()


# Module, then name. A module that the user has not imported is never imported for this.
FUNCTIONS: dict[str, dict[str, Any]] = {
    "numpy": {
        **{name: reductions.numpy_reduction(name) for name in NUMPY_FORMULAS},
        **arrays.FUNCTIONS,
        "all": _quantifier(every=True),
        "any": _quantifier(every=False),
        "array": _array,
        "asarray": _array,
        "average": reductions.average,
        "clip": _clip,
        "corrcoef": reductions.corrcoef,
        "count_nonzero": _count_nonzero,
        "cov": reductions.cov,
        "dot": reductions.dot,
        "errstate": _errstate,
        "eye": np.eye,
        "float64": lambda value: _array(value, np.float64),
        "isin": _row_wise(np.isin, of_set=True),
        "isscalar": lambda value: np.isscalar(of_python.example_of(value)),
        "nan_to_num": _row_wise(np.nan_to_num, 0),
        "ndim": lambda value: value.ndim,
        "polyfit": fits.polyfit,
        "ptp": _peak_to_peak,
        "round": _round,
        "size": lambda value: value.size,
        "triu_indices": np.triu_indices,
    },
    "pandas": of_pandas.FUNCTIONS,
    "polars": of_polars.FUNCTIONS,
    "scipy.special": {"comb": _elementwise(special.comb)},
    **of_python.FUNCTIONS,
    **fits.FUNCTIONS,
    **of_scipy.FUNCTIONS,
    **of_sklearn.FUNCTIONS,
}
# These only arrange what they are given, and so need no twin.
_CONTAINERS = (dict, enumerate, list, range, reversed, tuple, zip, functools.partial)
# What these return is no constant, even when their arguments are.
_NEVER_REAL = {"errstate", "LinearRegression", *FUNCTIONS["warnings"]}

_NUMPY_METHODS = ["mean", "sum", "var", "std", "min", "max", "dot", "any", "all", "clip", "prod"]
_NUMPY_METHODS += ["argmax", "argsort", "cumsum", "ravel", "reshape", "searchsorted", "squeeze"]
_SERIES_REDUCTIONS = ("mean", "sum", "var", "std", "min", "max", "median", "quantile")
_SERIES_ROW_WISE = {
    "pandas": "between copy eq fillna ge gt isin isna isnull le lt ne notna notnull round to_numpy",
    "polars": "cast clip exp fill_null is_between is_in is_not_null is_null log round sqrt"
    " to_numpy",
}
METHODS["numpy"] |= {name: FUNCTIONS["numpy"][name] for name in _NUMPY_METHODS}
METHODS["numpy"] |= {name: _method(name) for name in ("round", "copy")}
METHODS["numpy"] |= {"astype": _astype, "flatten": arrays.flat}
for _library, _names in _SERIES_ROW_WISE.items():
    METHODS[_library] |= {name: _method(name) for name in _names.split()}
    METHODS[_library] |= {n: reductions.series_reduction(_library, n) for n in _SERIES_REDUCTIONS}
METHODS["pandas"] |= {
    **of_pandas.SERIES_METHODS,
    "abs": operator.abs,
    "astype": _astype,
    "clip": _clip,
    "cumsum": FUNCTIONS["numpy"]["cumsum"],
    "pow": operator.pow,
    "prod": arrays.prod,
    "sort_values": lambda rows, ascending=True: rows._as_varying(rows, ascending),
    "all": FUNCTIONS["numpy"]["all"],
    "any": FUNCTIONS["numpy"]["any"],
    "corr": reductions.series_correlation,
    "count": lambda rows: rows.notna().sum(),
    "cov": reductions.series_covariance,
    "dot": reductions.dot,
    "sem": lambda rows: rows.std() / operate(np.sqrt, rows.count()),
    "dropna": lambda rows: rows[rows.notna()],
}
METHODS["polars"] |= {
    "count": lambda rows: rows.is_not_null().sum(),
    "drop_nulls": lambda rows: rows[rows.is_not_null()],
    "filter": Rows.__getitem__,
    "abs": operator.abs,
    "len": Rows._count,
    **of_polars.SERIES_METHODS,
}
FRAME_METHODS["pandas"] |= of_pandas.FRAME_METHODS
FRAME_METHODS["polars"] |= of_polars.FRAME_METHODS
ACCESSORS |= {kind: functools.partial(of_pandas.Accessor, kind=kind) for kind in ("str", "dt")}

_twins: dict[tuple[str, str], Twin] = {}  # of the libraries' functions, by module and name


def _imported(module: str, name: str) -> Any:
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _listed(value: Any) -> Callable[..., Any] | None:
    if isinstance(value, Builtin):
        return of_scipy.of_statistic(value)
    if value is stat.quantile or value is stat.trimmed_mean:
        return lambda level: of_scipy.of_statistic(value(real_value(level)))
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    is_known = any(_imported(module, name) is value for module in ("numpy", "scipy.special"))
    if is_known and isinstance(value, np.ufunc) and value.nout == 1:
        return lambda *operands: _ufunc(value, operands)
    if name in METHODS["pandas"] and value is getattr(_imported("pandas", "Series"), name, None):
        return lambda rows, *arguments, **options: getattr(rows, name)(*arguments, **options)
    for module, twins in FUNCTIONS.items():
        if name in twins and _imported(module, name) is value:
            return twins[name]
    if (
        value is str
        or value is np.ndarray
        or (isinstance(value, type) and issubclass(value, np.generic))
    ):
        return lambda *arguments: refuse(f"converts to {name}")
    return None


def _ufunc(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    if len(operands) != ufunc.nin or (ufunc.signature and ufunc is not np.matmul):
        raise TypeError  # one more operand would be `out`
    return operate(ufunc, *(as_fixed(e) if isinstance(e, list | tuple) else e for e in operands))


def twin_of(value: Any) -> Any:
    """The twin of something on the allow-list, or None."""
    home = str(getattr(value, "__module__", "")), str(getattr(value, "__name__", ""))
    if home in _twins and _twins[home]._value is value is _imported(*home):
        return _twins[home]
    if any(value is each for each in _CONTAINERS):
        return value
    if isinstance(value, type) and issubclass(value, Exception):
        return RaisedByUser
    if value is np.r_ or value is np.c_:
        return arrays.Joiner(arrays.concatenate if value is np.r_ else arrays.column_stack)
    if home[0].startswith("polars."):
        if type(value).__name__ == "DataTypeClass":
            return Twin(value, lambda: refuse("makes a polars dtype"))
        if any(value is _imported("polars", name) for name in ("DataFrame", "Series")):
            return Twin(value, lambda *given: refuse("makes a polars object"))
        listed = of_polars.FUNCTIONS.items()
        return next((twin for name, twin in listed if _imported("polars", name) is value), None)
    twin = _listed(value)
    is_statistic = value is stat.quantile or value is stat.trimmed_mean
    if twin is None or is_statistic or home[1] in _NEVER_REAL:
        return twin

    def call(*arguments: Any, **options: Any) -> Any:
        writes = "out" in options or "overwrite_input" in options
        if writes or not is_constant([*arguments, *options.values()]):
            return twin(*arguments, **options)
        return as_constant(
            value(*real_value(arguments), **{k: real_value(v) for k, v in options.items()})
        )

    def member(name: str) -> Any:
        if (
            isinstance(value, np.ufunc)
            and name == "accumulate"
            and value in (np.add, np.maximum, np.minimum)
        ):
            return arrays.accumulation(value)
        found = twin_of(getattr(value, name))
        return refuse(f"uses `.{name}` of {value.__name__}") if found is None else found

    found = Twin(value, call, member)
    if value is _imported(*home):
        _twins[home] = found
    return found
