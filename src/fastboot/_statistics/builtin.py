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
from fastboot._statistics.expression import Expression, Scalar, each_row_once


@dataclass(frozen=True, repr=False)
class Statistic:
    """A formula that can also be called on arrays, like a NumPy reduction."""

    name: str
    formula: Callable[..., Scalar]
    n_arguments: int = 1
    of_pairs: bool = False
    extreme: bool = False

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
        columns = (Column(0 if self.of_pairs else i, array) for i, array in enumerate(arrays))
        expression = Expression(self.formula(*columns))
        return expression.evaluate(expression.observed_reductions(), each_row_once)[..., 0][()]

    def check_arguments(self, n_given: int) -> None:
        if n_given != self.n_arguments:
            raise TypeError(
                f"The `statistic` {self.name} takes {self.n_arguments} sample(s), but `data` has "
                f"{n_given}. Compare two with a statistic such as `fb.stat.mean_difference`; for "
                "a result on each column of one array, pass `data=(array,)`."
            )

    def with_options(self, **options: Any) -> "Statistic":
        try:
            inspect.signature(self.formula).bind(None, **options)
        except TypeError as error:
            raise formulas.NotCompiled(f"{self.name}: {error}") from None
        top = 100 if "percentile" in self.name else 1
        extreme = self.extreme or bool(np.isin(options.get("q", ()), (0, top)).any())
        return replace(self, formula=partial(self.formula, **options), extreme=extreme)


def _skipping_nan(formula: Callable[..., Scalar]) -> Callable[..., Scalar]:
    def skipping(x: Column, **options: Any) -> Scalar:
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
    id(getattr(np, name)): Statistic(name, formula, extreme=name.endswith(("min", "max")))
    for name, formula in NUMPY_FORMULAS.items()
}
_SCIPY = [
    Statistic("skew", formulas.skew),
    Statistic("kurtosis", formulas.kurtosis),
    Statistic("trim_mean", formulas.trimmed_mean),
]


def recognise(function: Callable[..., Any]) -> Statistic:
    """The built-in that this callable is. Raises NotCompiled if there is none."""
    options: dict[str, Any] = {}
    if type(function) is partial and not function.args:
        options = function.keywords
        function = function.func
    if isinstance(function, Statistic) and not options:
        return function
    # Whoever holds a function of scipy.stats has imported it.
    stats = sys.modules.get("scipy.stats")
    known = _NUMPY.get(id(function)) or next(
        (each for each in _SCIPY if getattr(stats, each.name, None) is function), None
    )
    if known is None:
        raise formulas.NotCompiled("it is not a recognised reduction")
    needs_options = known.name.endswith(("quantile", "percentile", "trim_mean"))
    return known.with_options(**options) if options or needs_options else known
