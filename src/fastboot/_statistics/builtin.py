"""Statistics that are recognised by name and run in the kernel."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._statistics import formulas, moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression, NotCompiled, Scalar, each_row_once


@dataclass(frozen=True, repr=False)
class Statistic:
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
        expression = Expression(self.formula(*columns))
        return expression.evaluate(expression.observed_reductions(), each_row_once)[..., 0][()]

    def check_arguments(self, n_given: int) -> None:
        if n_given != (self.n_arguments or max(n_given, 2)):
            raise TypeError(
                f"The `statistic` {self.name} takes {self.n_arguments or '2 or more'} sample(s), "
                f"but `data` has {n_given}. Compare two with a statistic such as "
                "`fb.stat.mean_difference`; for a result on each column of one array, pass "
                "`data=(array,)`."
            )

    def with_options(self, **options: Any) -> "Statistic":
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

_NUMPY = {
    id(getattr(np, name)): Statistic(name, formula) for name, formula in NUMPY_FORMULAS.items()
}
_SCIPY = [
    Statistic("skew", formulas.skew),
    Statistic("kurtosis", formulas.kurtosis),
    Statistic("trim_mean", formulas.trimmed_mean),
]


def recognise(function: Callable[..., Any]) -> Statistic | None:
    """The built-in that this callable is, with its options."""
    options: dict[str, Any] = {}
    if type(function) is partial and not function.args:
        options = {name: value for name, value in function.keywords.items() if name != "axis"}
        function = function.func
    if isinstance(function, Statistic) and not options:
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
    while isinstance(function, partial | Statistic):
        options = getattr(function, "keywords", {}) | options
        if isinstance(function, Statistic) and not isinstance(function.formula, partial):
            break
        function = function.func if isinstance(function, partial) else function.formula
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    known = package in ("builtins", "numpy", "scipy", "sklearn", "fastboot")
    return function, getattr(function, "__name__", "") if known else "", options


def is_of_pairs(function: Callable[..., Any]) -> bool:
    function, name, _ = _identity(function)
    return name in _OF_PAIRS or (isinstance(function, Statistic) and function.of_pairs)


def is_extreme(function: Callable[..., Any]) -> bool:
    _, name, options = _identity(function)
    if name.endswith(("quantile", "percentile")) and "q" in options:
        return bool(np.isin(options["q"], (0, 1 if name.endswith("quantile") else 100)).any())
    return name in _EXTREMES
