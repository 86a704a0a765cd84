"""The allow-list: every library function that a compiled statistic may use, and its twin."""

import functools
import inspect
import itertools
import operator
import sys
import types
from typing import Any

import numpy as np
from scipy import special

from fastboot import stat
from fastboot._compiler.constants import Twin, is_constant, real_value
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.labelled import LABELLED_METHODS
from fastboot._compiler.outside import as_constant
from fastboot._compiler.reasons import RaisedByUser, named
from fastboot._compiler.row_lists import RowList
from fastboot._compiler.rows import ACCESSORS, Rows
from fastboot._compiler.stateless import ForRowFunctions
from fastboot._compiler.symbolic import METHODS, Function, Traced, operate, refuse
from fastboot._compiler.tables import FRAME_METHODS
from fastboot._compiler.twins import (
    arrays,
    basic,
    contingency,
    correlations,
    counting,
    designs,
    distances,
    distributions,
    each_row,
    fits,
    labelled_methods,
    of_lifelines,
    of_optimize,
    of_pandas,
    of_polars,
    of_python,
    of_scipy,
    of_sklearn,
    of_survival,
    orders,
    pandas_joins,
    pca,
    reductions,
    searching,
    table_methods,
)
from fastboot._compiler.twins.basic import row_wise_function, row_wise_method
from fastboot._compiler.twins.models import of_lifelines as lifelines_models
from fastboot._compiler.twins.models import of_sklearn as sklearn_models
from fastboot._compiler.twins.models import of_statsmodels
from fastboot._statistics.builtin import NUMPY_FORMULAS, Builtin
from fastboot._statistics.censored import OfCensoredTimes

LibraryObject = Any  # a function, class or other object, perhaps of an optional library

# The twins by module, then name. A module that the user has not imported is never imported for it.
FUNCTIONS: dict[str, dict[str, Function]] = {
    "numpy": {
        **{name: reductions.numpy_reduction(name) for name in NUMPY_FORMULAS},
        **arrays.FUNCTIONS,
        **counting.FUNCTIONS,
        **designs.FUNCTIONS,
        **distances.NUMPY_FUNCTIONS,
        **orders.FUNCTIONS,
        **searching.FUNCTIONS,
        "all": basic.all_or_any(np.all),
        "any": basic.all_or_any(np.any),
        "array": basic.asarray,
        "asarray": basic.asarray,
        "average": reductions.average,
        "clip": basic.clip,
        "corrcoef": correlations.corrcoef,
        "count_nonzero": basic.count_nonzero,
        "cov": correlations.cov,
        "dot": reductions.dot,
        "errstate": basic.errstate,
        "float64": lambda value: basic.asarray(value, np.float64),
        "isin": basic.isin,
        "isscalar": lambda value: np.isscalar(of_python.example_of(value)),
        "nan_to_num": row_wise_function(np.nan_to_num, max_arguments=0),
        "ndim": lambda value: value.ndim,
        "polyfit": fits.polyfit,
        "ptp": basic.peak_to_peak,
        "round": basic.round_values,
        "size": lambda value: value.size,
    },
    "pandas": of_pandas.FUNCTIONS | pandas_joins.FUNCTIONS,
    "polars": of_polars.FUNCTIONS,
    "scipy.special": {"comb": basic.elementwise_function(special.comb)},
    **of_python.FUNCTIONS,
    **distances.FUNCTIONS,
    **fits.FUNCTIONS,
    **of_lifelines.FUNCTIONS,
    **of_optimize.FUNCTIONS,
    **of_scipy.FUNCTIONS,
    **contingency.FUNCTIONS,
    **of_sklearn.FUNCTIONS,
    **of_statsmodels.FUNCTIONS,
    **pca.FUNCTIONS,
    **lifelines_models.FUNCTIONS,
    **sklearn_models.FUNCTIONS,
}
# These only arrange what they are given, and so need no twin.
_SAFE_AS_THEY_ARE: tuple[object, ...] = (dict, enumerate, range, reversed, tuple, functools.partial)
_ITERTOOLS = ["accumulate", "chain", "combinations", "combinations_with_replacement", "compress"]
_ITERTOOLS += ["count", "cycle", "islice", "pairwise", "permutations", "product", "repeat"]
_ITERTOOLS += ["starmap", "zip_longest"]
_SAFE_AS_THEY_ARE += tuple(getattr(itertools, name) for name in _ITERTOOLS)
# These return no constant even when given constants, so the real ones are never called.
_ALWAYS_TWINNED = {"errstate", *FUNCTIONS["warnings"]}

# The methods of NumPy's arrays whose twins are those of the functions with the same names.
_NUMPY_METHODS = ["mean", "sum", "var", "std", "min", "max", "dot", "any", "all", "clip", "prod"]
_NUMPY_METHODS += ["argmax", "argmin", "argsort", "cumsum", "ravel", "reshape", "searchsorted"]
_NUMPY_METHODS += ["squeeze"]
_SERIES_REDUCTIONS = ["mean", "sum", "var", "std", "min", "max", "median", "quantile"]
_PANDAS_ROW_WISE = ["between", "copy", "fillna", "isin", "round"]
_PANDAS_ROW_WISE += ["eq", "ne", "lt", "le", "gt", "ge", "isna", "isnull", "notna", "notnull"]
_POLARS_ROW_WISE = ["cast", "clip", "exp", "fill_null", "log", "round", "sqrt"]
_POLARS_ROW_WISE += ["is_between", "is_in", "is_not_null", "is_null"]

METHODS["numpy"] |= {
    **{name: FUNCTIONS["numpy"][name] for name in _NUMPY_METHODS},
    "astype": basic.astype,
    "copy": row_wise_method("copy"),
    "flatten": arrays.ravel,
    "round": row_wise_method("round"),
}
METHODS["pandas"] |= {
    **{name: row_wise_method(name) for name in _PANDAS_ROW_WISE},
    **{name: reductions.series_reduction("pandas", name) for name in _SERIES_REDUCTIONS},
    **of_pandas.SERIES_METHODS,
    **pandas_joins.SERIES_METHODS,
    "abs": operator.abs,
    "all": FUNCTIONS["numpy"]["all"],
    "any": FUNCTIONS["numpy"]["any"],
    "astype": basic.astype,
    "clip": basic.clip,
    "corr": correlations.series_correlation,
    "count": lambda rows: rows.notna().sum(),
    "cov": correlations.series_covariance,
    "cumsum": FUNCTIONS["numpy"]["cumsum"],
    "dot": reductions.dot,
    "dropna": lambda rows: rows[rows.notna()],
    "pow": operator.pow,
    "prod": arrays.prod,
    "sem": lambda rows: rows.std() / operate(np.sqrt, rows.count()),
    "sort_values": lambda rows, *, ascending=True: rows._as_varying(rows, ascending),
    "to_numpy": basic.to_numpy,
}
METHODS["polars"] |= {
    **{name: row_wise_method(name) for name in _POLARS_ROW_WISE},
    **{name: reductions.series_reduction("polars", name) for name in _SERIES_REDUCTIONS},
    "abs": operator.abs,
    "count": lambda rows: rows.is_not_null().sum(),
    "drop_nulls": lambda rows: rows[rows.is_not_null()],
    "filter": Rows.__getitem__,
    "len": Rows._count,
    "to_numpy": basic.to_numpy,
    **of_polars.SERIES_METHODS,
}
FRAME_METHODS["numpy"] |= table_methods.MATRIX_METHODS
FRAME_METHODS["pandas"] |= table_methods.PANDAS_METHODS
FRAME_METHODS["pandas"] |= of_pandas.FRAME_METHODS | pandas_joins.FRAME_METHODS
FRAME_METHODS["polars"] |= table_methods.POLARS_METHODS | of_polars.FRAME_METHODS
for _library in METHODS:
    METHODS[_library] |= each_row.METHODS[_library]
    FRAME_METHODS[_library] |= each_row.FRAME_METHODS[_library]
LABELLED_METHODS |= labelled_methods.LABELLED_METHODS | orders.LABELLED_METHODS
ACCESSORS |= {kind: functools.partial(of_pandas.Accessor, kind=kind) for kind in ("str", "dt")}

_twin_cache: dict[tuple[str, str], Twin] = {}  # of the libraries' functions, by module and name


def twin_of(value: LibraryObject) -> Traced:
    """Return what a traced function sees in place of something on the allow-list, or else None."""
    module, name = str(getattr(value, "__module__", "")), str(getattr(value, "__name__", ""))
    cached = _twin_cache.get((module, name))
    if cached is not None and cached._value is value and _loaded(module, name) is value:
        return cached
    if any(value is safe for safe in _SAFE_AS_THEY_ARE):
        return value
    if type(value) is type and value in each_row.BUILTINS:
        return Twin(value, each_row.BUILTINS[value])
    if isinstance(value, type) and issubclass(value, Exception):
        return RaisedByUser
    if value is np.r_:
        return arrays.Joiner("r_", arrays.concatenate)
    if value is np.c_:
        return arrays.Joiner("c_", arrays.column_stack)
    if module.startswith("polars."):
        return _polars_twin(value)
    if module in ("statsmodels.genmod.families.family", "statsmodels.genmod.families.links"):
        return of_statsmodels.setting_twin(value)
    if isinstance(value, types.MethodType) and isinstance(value.__self__, type):
        return _class_method_twin(value.__self__, name)  # such as `smf.ols`
    if module.startswith("scipy.stats.") and not name:  # an instance, such as `norm`
        return distributions.twin_of(value)

    function = _listed_twin(value)
    if function is None:
        return None
    if isinstance(function, type):  # a model
        return Twin(value, function, functools.partial(_member_twin, value))
    if _makes_statistic(value) or name in _ALWAYS_TWINNED:
        return named(f"`{name}`", function)
    twin = _real_on_constants(value, function)
    if _loaded(module, name) is value:
        _twin_cache[module, name] = twin
    return twin


def _class_method_twin(model: type, name: str) -> Function | None:
    """Return the twin of a class method of a model on the allow-list, or else None."""
    twin = _listed_twin(model)
    if not isinstance(inspect.getattr_static(twin, name, None), classmethod):
        return None
    return named(f"`{model.__name__}.{name}`", getattr(twin, name))


def _loaded(module: str, name: str) -> LibraryObject:
    """Return a module's attribute, or None if it is not loaded already. Nothing is imported."""
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _polars_twin(value: LibraryObject) -> Traced:
    """Return the twin of something from polars, or None. Its types may be named, but not called."""
    if type(value).__name__ == "DataTypeClass":
        return Twin(
            value, lambda *arguments, **options: refuse("gives parameters to a polars dtype")
        )
    if value is _loaded("polars", "DataFrame") or value is _loaded("polars", "Series"):
        return Twin(value, lambda *arguments, **options: refuse("makes a polars frame or Series"))
    for name, twin in of_polars.FUNCTIONS.items():
        if _loaded("polars", name) is value:
            return named(f"`pl.{name}`", twin)
    return None


def _makes_statistic(value: LibraryObject) -> bool:
    makers = (stat.quantile, stat.restricted_mean, stat.survival, stat.trimmed_mean)
    return any(value is maker for maker in makers)


def _listed_twin(value: LibraryObject) -> Function | None:
    """Return the function of symbols that stands for a library's function or type, or None."""
    if isinstance(value, OfCensoredTimes):
        return of_survival.survival_twin(value)
    if isinstance(value, Builtin):
        return of_scipy.builtin_twin(value)
    if _makes_statistic(value):
        return lambda *arguments, **options: _listed_twin(
            value(*real_value(arguments), **real_value(options))
        )
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    if isinstance(value, np.ufunc) and value.nout == 1:
        is_known = _loaded("numpy", name) is value or _loaded("scipy.special", name) is value
        if is_known:
            return lambda *operands: _call_ufunc(value, operands)
    if name in METHODS["pandas"] and value is getattr(_loaded("pandas", "Series"), name, None):
        # An unbound method, such as `pd.Series.median`.
        return lambda rows, *arguments, **options: getattr(rows, name)(*arguments, **options)
    for module, twins in FUNCTIONS.items():
        if name in twins and _loaded(module, name) is value:
            return twins[name]
    # These types may be named, as in `astype(np.int64)`, but not called on symbols.
    is_numpy_scalar_type = isinstance(value, type) and issubclass(value, np.generic)
    if is_numpy_scalar_type or value is str or value is np.ndarray:
        return lambda *arguments: refuse(f"converts a value that depends on the resample to {name}")
    return None


def _call_ufunc(ufunc: np.ufunc, operands: tuple[Traced, ...]) -> Traced:
    """Apply `np.matmul` or an elementwise ufunc to symbols, and to lists of them."""
    if ufunc.signature is not None and ufunc is not np.matmul:
        refuse(f"uses `{ufunc.__name__}`, which is not compiled")
    if len(operands) > ufunc.nin:
        refuse("passes `out`, which is not compiled")
    symbols = [
        as_fixed(operand) if isinstance(operand, list | tuple) else operand for operand in operands
    ]
    return operate(ufunc, *symbols)


def _member_twin(original: LibraryObject, name: str) -> Traced:
    twin = twin_of(getattr(original, name))
    if twin is None and original is str:  # as in `.map(str.lower)`
        return ForRowFunctions(getattr(str, name), f"str.{name}")
    if twin is None:
        refuse(f"uses `{original.__name__}.{name}`, which is not compiled")
    return twin


def _list_as_array(value: Traced) -> Traced:
    return value._as_rows() if isinstance(value, RowList) else value


def _real_on_constants(original: LibraryObject, on_symbols: Function) -> Twin:
    """Return a twin that calls `on_symbols`, or the real function if all arguments are constant."""

    @functools.wraps(on_symbols, assigned=(), updated=())  # reasons read its signature
    def call(*arguments: Traced, **options: Traced) -> Traced:
        may_write = "out" in options or "overwrite_input" in options
        if may_write or not is_constant([*arguments, *options.values()]):
            if getattr(original, "__module__", None) != "builtins":  # the others make it an array
                arguments = tuple(map(_list_as_array, arguments))
                options = {name: _list_as_array(value) for name, value in options.items()}
            return on_symbols(*arguments, **options)
        return as_constant(original(*real_value(arguments), **real_value(options)))

    def member_twin(name: str) -> Traced:
        is_accumulation = isinstance(original, np.ufunc) and name == "accumulate"
        if is_accumulation and original in (np.add, np.maximum, np.minimum):
            return arrays.accumulation(original)
        if isinstance(original, np.ufunc) and name == "outer":
            return _real_on_constants(original.outer, distances.outer_of(original))
        return _member_twin(original, name)

    return Twin(original, call, member_twin)
