"""Statistics that are recognised by name and run in the kernel."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._statistics import formulas, moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression, NotCompiled, Scalar, each_row_once


@dataclass(frozen=True, repr=False)
class Builtin:
    """A formula that can also be called on arrays, like a NumPy reduction."""

    name: str
    formula: Callable[..., Scalar]
    n_arguments: int | None = 1  # None for two or more
    of_pairs: bool = False

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *samples: Any, axis: int = 0) -> Any:
        arrays = [np.moveaxis(as_array(sample), axis, -1) for sample in samples]
        self.check_arguments(len(arrays))
        if not all(map(is_real, arrays)):
            raise TypeError(
                f"{self.name} needs real numbers; turn text labels into booleans, "
                "as in `labels == 'yes'`."
            )
        if self.of_pairs and arrays[0].shape[-1] != arrays[1].shape[-1]:
            raise ValueError(f"{self.name} needs two samples of the same length.")
        if any(array.shape[-1] == 0 for array in arrays):
            return np.full(np.broadcast_shapes(*(each.shape[:-1] for each in arrays)), np.nan)[()]
        columns = (Column(0 if self.of_pairs else i, array) for i, array in enumerate(arrays))
        return Expression(self.formula(*columns)).evaluate({}, each_row_once)[..., 0][()]

    def check_arguments(self, n_given: int) -> None:
        if n_given != (self.n_arguments or max(n_given, 2)):
            raise TypeError(
                f"The `statistic` {self.name} takes {self.n_arguments or '2 or more'} sample(s), "
                f"but `data` has {n_given}. Compare two with a statistic such as "
                "`fb.stat.mean_difference`; for a result on each column of one array, pass "
                "`data=(array,)`."
            )

    def with_options(self, **options: Any) -> "Builtin":
        return replace(self, formula=partial(self.formula, **options))


def _skipping_nan(formula: Callable[..., Scalar]) -> Callable[..., Scalar]:
    def skipping(x: Column, **options: Any) -> Scalar:
        if options.get("ddof", 0) > 1:  # with too few rows, these differ from the plain forms
            raise NotCompiled("`ddof` is above 1")
        return formula(x.without_nan(), **options)

    skipping.__signature__ = inspect.signature(formula)  # type: ignore[attr-defined]
    return skipping


NUMPY_FORMULAS: dict[str, Callable[..., Scalar]] = {
    "mean": moments.mean,
    "sum": moments.total,
    "var": formulas.variance,
    "std": formulas.standard_deviation,
    "median": formulas.median,
    "quantile": formulas.quantile,
    "percentile": formulas.percentile,
    "min": formulas.minimum,
    "max": formulas.maximum,
}
NUMPY_FORMULAS |= {f"nan{name}": _skipping_nan(f) for name, f in NUMPY_FORMULAS.items()}
NUMPY_FORMULAS |= {"amin": formulas.minimum, "amax": formulas.maximum}


def scipy_trim_mean(x: Column, *, proportiontocut: float) -> Scalar:
    """Older versions of SciPy trim NaN away, as if it were the largest value."""
    if np.isnan(x.values).any():
        trim_mean = sys.modules["scipy.stats"].trim_mean
        if not np.isnan(trim_mean([0.0, 1.0, 2.0, np.nan], 0.25)):
            raise NotCompiled("this version of SciPy trims missing values")
    return formulas.trimmed_mean(x, proportiontocut=proportiontocut)


_NUMPY = {id(getattr(np, name)): Builtin(name, formula) for name, formula in NUMPY_FORMULAS.items()}
_SCIPY = [
    Builtin("skew", formulas.skew),
    Builtin("kurtosis", formulas.kurtosis),
    Builtin("trim_mean", scipy_trim_mean),
]


# As in pandas' `agg`.
BY_NAME: dict[str, Any] = {
    name: getattr(np, name) for name in ("mean", "median", "sum", "min", "max")
}
BY_NAME |= {name: partial(getattr(np, name), ddof=1) for name in ("std", "var")}


def recognise(function: Callable[..., Any]) -> Builtin | None:
    """The built-in that this callable is, with its options."""
    options: dict[str, Any] = {}
    if type(function) is partial and not function.args:
        options = {name: value for name, value in function.keywords.items() if name != "axis"}
        function = function.func
    if isinstance(function, Builtin) and not options:
        return function
    # Whoever holds a function of scipy.stats has imported it.
    stats = sys.modules.get("scipy.stats")
    known = _NUMPY.get(id(function)) or next(
        (each for each in _SCIPY if getattr(stats, each.name, None) is function), None
    )
    if known is None:
        return None
    needs_options = known.name.endswith(("quantile", "percentile", "trim_mean"))
    if not options and not needs_options:
        return known
    try:
        inspect.signature(known.formula).bind(None, **options)
    except TypeError:
        return None
    return known.with_options(**options)


_OF_PAIRS = {"corrcoef", "pearsonr", "spearmanr", "kendalltau", "linregress", "roc_auc_score"}
_EXTREMES = {"min", "max", "amin", "amax", "nanmin", "nanmax", "ptp"}


def _identity(function: Any) -> tuple[Any, str, dict[str, Any]]:
    """A function without its `partial`, its name if it is a library's, and its options."""
    options: dict[str, Any] = {}
    while isinstance(function, partial | Builtin):
        options = getattr(function, "keywords", {}) | options
        if isinstance(function, Builtin) and not isinstance(function.formula, partial):
            break
        function = function.func if isinstance(function, partial) else function.formula
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    known = package in ("builtins", "numpy", "scipy", "sklearn", "fastboot")
    return function, getattr(function, "__name__", "") if known else "", options


def is_of_pairs(function: Callable[..., Any]) -> bool:
    function, name, _ = _identity(function)
    known = name in _OF_PAIRS or is_metric(function)
    return known or (isinstance(function, Builtin) and function.of_pairs)


def has_no_sign(function: Callable[..., Any]) -> bool:
    """Whether only its large values are evidence against a null hypothesis."""
    function = _identity(function)[0]
    return isinstance(function, Builtin) and function.formula is formulas.f_oneway


def is_metric(value: Any) -> bool:
    module = getattr(value, "__module__", None) if isinstance(value, FunctionType) else ""
    return str(module).startswith("sklearn.metrics") and "pairwise" not in str(module)


def is_extreme(function: Callable[..., Any]) -> bool:
    _, name, options = _identity(function)
    if name.endswith(("quantile", "percentile")) and "q" in options:
        return bool(np.isin(options["q"], (0, 1 if name.endswith("quantile") else 100)).any())
    return name in _EXTREMES
