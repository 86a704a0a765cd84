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
from fastboot._compiler import metrics, reductions
from fastboot._compiler.cuts import Cut
from fastboot._compiler.numbers import (
    REAL_TYPES,
    Number,
    Vector,
    choose,
    condition_of,
    must_fit,
    must_stay_finite,
    node_of,
)
from fastboot._compiler.paths import trace
from fastboot._compiler.reductions import as_rows
from fastboot._compiler.rows import Drawn, Polynomial, Rows, row_wise
from fastboot._compiler.symbolic import METHODS, Symbol, operate, refuse
from fastboot._compiler.tables import Lazy, Twin, constant, is_constant, real
from fastboot._statistics.builtin import NUMPY_FORMULAS, Builtin
from fastboot._statistics.expression import Apply

_SINGLE = (*REAL_TYPES, str, type, np.generic, type(None))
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
        if not of_set and not all(isinstance(real(each), _SINGLE) for each in key):
            refuse("pairs the rows with a sequence")
        given = {name: real(value) for name, value in options.items()}

        def make() -> Rows:
            return rows._with(function(rows._values, *map(real, arguments), **given))

        return trace().remember(make, twin, rows, *key)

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
    if dtype is not None and np.dtype(real(dtype)) != np.float64:
        raise TypeError
    return as_rows(a) if dtype is None else as_rows(a) * np.float64(1)


def _where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(condition, Rows):
        return row_wise(np.where, condition, x, y)
    if not isinstance(condition, Number):
        raise TypeError
    return choose(condition_of(condition), *Vector._of([x, y]), condition)


def _clip(a: Any, *bounds: Any, **options: Any) -> Any:
    if isinstance(a, Rows):
        return _clip_rows(a, *bounds, **options)
    low, high = *bounds, *(options.pop(k) for k in ("a_min", "a_max") if k in options)
    if options:
        raise TypeError
    a = a if low is None else operate(np.maximum, a, low)
    return a if high is None else operate(np.minimum, a, high)


_clip_rows = _row_wise(np.clip, 2)


def _count_nonzero(a: Any, axis: Any = None) -> Any:
    counted = reductions.total(as_rows(a) != 0, axis)
    return counted if axis is not None else Number(counted._node, type(np.count_nonzero([1])))


def _quantifier(every: bool) -> Callable[..., Any]:
    def twin(a: Any, axis: Any = None) -> Any:
        if a._library != "numpy" and a._values.dtype.kind not in "biu":
            raise TypeError
        a = a if a._values.dtype == bool else a != 0
        return reductions.total(~a, axis) == 0 if every else reductions.total(a, axis) > 0

    return twin


def _peak_to_peak(a: Any, axis: Any = None) -> Any:
    return as_rows(a).max(axis) - as_rows(a).min(axis)


def _len(value: Any) -> Any:
    if not isinstance(value, Drawn | Polynomial | Cut | reductions.Distinct):
        return len(value)
    return refuse("takes the length of a batch") if trace().vectorized else value._count()


def _python_number(kind: type) -> Callable[[Any], Number]:
    def twin(value: Any) -> Number:
        node = node_of(value)
        if value._kept is not None or (kind is int and issubclass(value._kind, float)):
            raise TypeError
        if kind is int:  # pandas gives NaN for the largest of no integers
            trace().hazard(np.isnan(node), "a resample turns NaN into an integer")
        return Number(condition_of(value) * 1.0 if kind is bool else node, kind)

    return twin


def _sum(values: Any, start: Any = 0) -> Any:
    if not isinstance(values, Rows | Polynomial):
        return sum(values, start)
    if values._library != "numpy" and isinstance(values, Rows):  # these yield Python numbers
        _require_complete(values)
    total = reductions.total(as_rows(values))
    kind = float if values._library != "numpy" else total._kind
    if values._library == "numpy" and isinstance(values, Rows):
        kind = type(0 + values._values.dtype.type(1))
        must_fit(total._node, kind)
    return start + Number(total._node, kind)


def _require_complete(rows: Rows) -> None:
    if np.isnan(rows._column().values).any():
        refuse("gives missing values to a built-in function")


def _extreme(name: str, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def twin(*values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Rows):
            _require_complete(values[0])
            found = getattr(as_rows(values[0]), name)()
            return found if values[0]._library == "numpy" else Number(found._node, float)

        def better(best: Any, other: Any) -> Any:
            if not isinstance(best, Number) and not isinstance(other, Number):
                return other if beats(other, best) else best
            if any(getattr(each, "_kept", None) is not None for each in (best, other)):
                raise TypeError
            return choose(beats(node_of(other), node_of(best)), other, best)

        return functools.reduce(better, values[0] if len(values) == 1 else values)

    return twin


def _math(ufunc: np.ufunc) -> Callable[..., Any]:
    def twin(*values: Any) -> Number:
        nodes = [_python_number(float)(e)._node if isinstance(e, Symbol) else e for e in values]
        if len(nodes) != ufunc.nin:
            raise TypeError
        node = Apply(ufunc, *nodes)
        if ufunc.__name__.startswith("is"):
            return Number(node * 1.0, bool)
        must_stay_finite(node, nodes, "a function of `math`")
        return Number(node, float)

    return twin


def _errstate(**settings: str) -> Any:
    return (
        contextlib.nullcontext() if {*settings.values()} == {"ignore"} else refuse("traps errors")
    )


_MATH = {"sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "tanh", "sin", "cos", "hypot"}
_MATH |= {"isnan", "isinf", "isfinite", "cbrt"}
_MATH |= {"tan", "sinh", "cosh", "exp2", "degrees", "radians"}
_RENAMED_MATH = {
    name: getattr(np, "arc" + name[1:])
    for name in ("asin", "acos", "atan", "atan2", "asinh", "atanh")
}
_RENAMED_MATH |= {"pow": np.power, "fabs": np.absolute, "erf": special.erf}

# Module, then name. A module that the user has not imported is never imported for this.
FUNCTIONS: dict[str, dict[str, Any]] = {
    "builtins": {
        "abs": operator.abs,
        "bool": _python_number(bool),
        "float": _python_number(float),
        "int": _python_number(int),
        "len": _len,
        "max": _extreme("max", operator.gt),
        "min": _extreme("min", operator.lt),
        "pow": operator.pow,
        "sum": _sum,
    },
    "math": {
        **{name: _math(getattr(np, name)) for name in _MATH},
        **{name: _math(ufunc) for name, ufunc in _RENAMED_MATH.items()},
    },
    "numpy": {
        **{name: reductions.numpy_reduction(name) for name in NUMPY_FORMULAS},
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
        "float64": lambda value: _array(value, np.float64),
        "isin": _row_wise(np.isin, of_set=True),
        "nan_to_num": _row_wise(np.nan_to_num, 0),
        "polyfit": reductions.polyfit,
        "ptp": _peak_to_peak,
        "round": _row_wise(np.round),
        "stack": lambda arrays: Vector._of(arrays),
        "unique": reductions.Distinct,
        "where": _where,
    },
    "scipy.stats": {
        "f_oneway": metrics.f_oneway,
        "iqr": metrics.iqr,
        "kurtosis": metrics.kurtosis,
        "linregress": metrics.linregress,
        "pearsonr": metrics.pearsonr,
        "sem": metrics.sem,
        "skew": metrics.skew,
        "spearmanr": metrics.spearmanr,
        "trim_mean": metrics.trim_mean,
        "ttest_1samp": metrics.ttest_1samp,
        "ttest_ind": metrics.ttest_ind,
        "ttest_rel": metrics.ttest_rel,
    },
    "sklearn.metrics": {
        "accuracy_score": metrics.accuracy_score,
        "f1_score": metrics.f1_score,
        "mean_absolute_error": metrics.mean_absolute_error,
        "mean_squared_error": metrics.mean_squared_error,
        "precision_score": metrics.precision_score,
        "recall_score": metrics.recall_score,
        "roc_auc_score": metrics.roc_auc_score,
        "root_mean_squared_error": metrics.root_mean_squared_error,
    },
}

# These only arrange what they are given, and so need no twin.
_CONTAINERS = (dict, enumerate, list, range, reversed, tuple, zip, functools.partial)
# What these return is no constant, even when their arguments are.
_NEVER_REAL = (np.errstate, stat.quantile, stat.trimmed_mean)

_NUMPY_METHODS = ("mean", "sum", "var", "std", "min", "max", "dot", "any", "all", "clip")
_SERIES_REDUCTIONS = ("mean", "sum", "var", "std", "min", "max", "median", "quantile")
_SERIES_ROW_WISE = {
    "pandas": "abs astype between clip eq fillna ge gt isin isna isnull le lt ne notna notnull pow"
    " round to_numpy",
    "polars": "abs cast clip exp fill_null is_between is_in is_not_null is_null log round sqrt"
    " to_numpy",
}
METHODS["numpy"] |= {name: FUNCTIONS["numpy"][name] for name in _NUMPY_METHODS}
METHODS["numpy"] |= {name: _method(name) for name in ("astype", "round", "copy")}
for _library, _names in _SERIES_ROW_WISE.items():
    METHODS[_library] |= {name: _method(name) for name in _names.split()}
    METHODS[_library] |= {n: reductions.series_reduction(_library, n) for n in _SERIES_REDUCTIONS}
METHODS["pandas"] |= {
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
    "len": Rows._count,
}


def _imported(module: str, name: str) -> Any:
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _listed(value: Any) -> Callable[..., Any] | None:
    if isinstance(value, Builtin):
        return metrics.of_statistic(value)
    if value is stat.quantile or value is stat.trimmed_mean:
        return lambda level: metrics.of_statistic(value(real(level)))
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    is_known = any(_imported(module, name) is value for module in ("numpy", "scipy.special"))
    if is_known and isinstance(value, np.ufunc) and value.nout == 1:
        return lambda *operands: _ufunc(value, operands)
    for module, twins in FUNCTIONS.items():
        if name in twins and _imported(module, name) is value:
            return twins[name]
    if value is str or (
        isinstance(value, type) and issubclass(value, REAL_TYPES) and value.__module__ == "numpy"
    ):
        return lambda *arguments: refuse(f"converts to {name}")
    return None


def _ufunc(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    if len(operands) != ufunc.nin or (ufunc.signature and ufunc is not np.matmul):
        raise TypeError  # one more operand would be `out`
    return operate(ufunc, *(Vector._of(e) if isinstance(e, list | tuple) else e for e in operands))


def twin_of(value: Any) -> Any:
    """The twin of something on the allow-list, or None."""
    if any(value is each for each in _CONTAINERS):
        return value
    if str(getattr(value, "__module__", "")).startswith("polars."):
        if value is _imported("polars", "col"):
            return lambda name: Lazy(lambda table: table[name])
        if any(value is _imported("polars", name) for name in ("mean", "sum", "std", "median")):
            return lambda name: getattr(Lazy(lambda table: table[name]), value.__name__)()
        if type(value).__name__ == "DataTypeClass":
            return Twin(value, lambda: refuse("makes a polars dtype"))
    twin = _listed(value)
    if twin is None or any(value is each for each in _NEVER_REAL):
        return twin

    def call(*arguments: Any, **options: Any) -> Any:
        writes = "out" in options or "overwrite_input" in options
        if writes or not is_constant([*arguments, *options.values()]):
            return twin(*arguments, **options)
        return constant(value(*real(arguments), **{k: real(v) for k, v in options.items()}))

    return Twin(value, call)
