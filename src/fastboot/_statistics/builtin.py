"""Built-in statistics, which run in the kernel, and what is known of other libraries' functions."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastboot._data.arrays import as_array, is_real
from fastboot._statistics import formulas, moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Expression, NotCompiled, Scalar, each_row_once
from fastboot._typing import Array, Floats

Formula = Callable[..., Scalar]  # takes a column for each sample, and options by keyword
Option = Any  # the value of a keyword argument that a user gave to a statistic


@dataclass(frozen=True, repr=False)
class Builtin:
    """A statistic that runs in the kernel, and can also be called on arrays as NumPy's can."""

    name: str
    formula: Formula
    n_arguments: int | None = 1  # the number of samples that it takes; None for two or more
    of_pairs: bool = False  # its arguments are variables of one sample, matched row by row
    is_upper_tailed: bool = False  # only its large values are evidence against a null hypothesis
    labels: tuple[float, ...] | None = None  # of its outputs, if they are a vector that has any

    of_censored_times: ClassVar[bool] = False  # its first two arguments are times and events

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *samples: ArrayLike, axis: int = 0) -> np.float64 | Floats:
        """Compute the statistic of the samples along `axis`. It is NaN if any sample is empty."""
        arrays = [np.moveaxis(as_array(sample), axis, -1) for sample in samples]
        self.check_arguments(len(arrays))
        arrays = self.as_numbers(arrays)
        if not all(map(is_real, arrays)):
            raise TypeError(
                f"{self.name} needs real numbers; turn text labels into booleans, "
                "as in `labels == 'yes'`."
            )
        if self.of_pairs and len({array.shape[-1] for array in arrays}) > 1:
            how_many = "two samples" if len(arrays) == 2 else "samples"
            raise ValueError(f"{self.name} needs {how_many} of the same length.")
        self.check_whole_data(arrays)
        if any(array.shape[-1] == 0 for array in arrays):
            lanes = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
            result = np.full(lanes, np.nan)
        else:
            columns = (Column(0 if self.of_pairs else i, array) for i, array in enumerate(arrays))
            result = Expression(self.formula(*columns)).evaluate({}, each_row_once)[..., 0]
        return result[()]  # an array with no axes becomes a scalar

    def check_arguments(self, n_given: int) -> None:
        """Raise TypeError unless the statistic takes this number of samples."""
        is_valid = n_given >= 2 if self.n_arguments is None else n_given == self.n_arguments
        if not is_valid:
            expected = "2 or more" if self.n_arguments is None else self.n_arguments
            raise TypeError(
                f"The `statistic` {self.name} takes {expected} sample(s), "
                f"but `data` has {n_given}. Compare two with a statistic such as "
                "`fb.stat.mean_difference`; for a result on each column of one array, pass "
                "`data=(array,)`."
            )

    def as_numbers(self, arrays: Sequence[Array]) -> list[Array]:
        """Return its arguments, with any labels that it takes coded as numbers."""
        return list(arrays)

    def check_whole_data(self, arrays: Sequence[Array]) -> None:
        """Raise if the user's data is of no use. Its resamples and groups are not checked."""

    def with_options(self, **options: object) -> "Builtin":
        """Return the same statistic, with these keyword arguments bound to its formula."""
        return replace(self, formula=partial(self.formula, **options))


def _skipping_nan(formula: Formula) -> Formula:
    """Make the form of a formula that ignores missing values, as `np.nanmean` is of `np.mean`."""

    def without_nan(x: Column, **options: Option) -> Scalar:
        if options.get("ddof", 0) > 1:  # with too few rows, `np.nanvar` differs from `np.var`
            raise NotCompiled("it skips NaN with `ddof` above 1")
        return formula(x.without_nan(), **options)

    # `recognise` reads the signature, to see which options are compiled.
    without_nan.__signature__ = inspect.signature(formula)  # type: ignore[attr-defined]
    return without_nan


# By the name of the function in NumPy.
NUMPY_FORMULAS: dict[str, Formula] = {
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
NUMPY_FORMULAS |= {f"nan{name}": _skipping_nan(formula) for name, formula in NUMPY_FORMULAS.items()}
NUMPY_FORMULAS |= {"amin": formulas.minimum, "amax": formulas.maximum}


def scipy_trim_mean(x: Column, *, proportiontocut: float) -> Scalar:
    """Compute the trimmed mean, unless the installed SciPy would treat missing values otherwise.

    Older versions of SciPy trim NaN away, as if it were the largest value.
    """
    if np.isnan(x.values).any():
        trim_mean = sys.modules["scipy.stats"].trim_mean
        if not np.isnan(trim_mean([0.0, 1.0, 2.0, np.nan], 0.25)):
            raise NotCompiled("this version of SciPy trims missing values")
    return formulas.trimmed_mean(x, proportiontocut=proportiontocut)


_NUMPY_BUILTINS_BY_ID = {
    id(getattr(np, name)): Builtin(name, formula) for name, formula in NUMPY_FORMULAS.items()
}
_SCIPY_BUILTINS = [
    Builtin("skew", formulas.skew),
    Builtin("kurtosis", formulas.kurtosis),
    Builtin("trim_mean", scipy_trim_mean),
]

# The statistics that a user may name with a string. They mean what they do in pandas' `agg`.
BY_NAME: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "std": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
}


def recognise(function: Callable[..., object]) -> Builtin | None:
    """Return the built-in statistic that equals `function`, or None if there is none.

    `function` may be a `partial` with keyword arguments, if the built-in takes all of them.
    """
    options: dict[str, Option] = {}
    if type(function) is partial and not function.args:
        options = {name: value for name, value in function.keywords.items() if name != "axis"}
        function = function.func
    if isinstance(function, Builtin) and not options:
        return function
    builtin = _NUMPY_BUILTINS_BY_ID.get(id(function))
    if builtin is None:
        builtin = _recognise_scipy(function)
    if builtin is None:
        return None
    needs_options = builtin.name.endswith(("quantile", "percentile", "trim_mean"))
    if not options and not needs_options:
        return builtin
    try:
        inspect.signature(builtin.formula).bind(None, **options)
    except TypeError:  # an option is missing, or is not compiled
        return None
    return builtin.with_options(**options)


def _recognise_scipy(function: object) -> Builtin | None:
    # Whoever holds a function of scipy.stats has imported it, so it need not be imported here.
    stats = sys.modules.get("scipy.stats")
    for builtin in _SCIPY_BUILTINS:
        if getattr(stats, builtin.name, None) is function:
            return builtin
    return None


_KNOWN_PACKAGES = ("builtins", "numpy", "scipy", "sklearn", "fastboot")
_PAIRED_NAMES = {"corrcoef", "pearsonr", "spearmanr", "kendalltau", "linregress", "roc_auc_score"}
_EXTREME_NAMES = {"min", "max", "amin", "amax", "nanmin", "nanmax", "ptp"}


def _unwrap(function: object) -> tuple[object, str, dict[str, Option]]:
    """Take a function out of any `partial`s, and return it with its name and their keywords.

    A plain `Builtin` with options is unwrapped to its formula. The name is empty unless the
    function comes from a known package, since a user's own `max` could do anything.
    """
    options: dict[str, Option] = {}
    while True:
        if isinstance(function, partial):
            options = function.keywords | options
            function = function.func
        elif type(function) is Builtin and isinstance(function.formula, partial):
            function = function.formula
        else:
            break
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    name = getattr(function, "__name__", "") if package in _KNOWN_PACKAGES else ""
    return function, name, options


def is_of_pairs(function: object) -> bool:
    """Whether it is known to match up its arguments row by row, as a correlation does."""
    unwrapped, name, _ = _unwrap(function)
    if name in _PAIRED_NAMES or is_metric(unwrapped):
        return True
    return isinstance(unwrapped, Builtin) and unwrapped.of_pairs


def is_upper_tailed(function: object) -> bool:
    """Whether only its large values are evidence against a null hypothesis, as with F."""
    unwrapped, _, _ = _unwrap(function)
    return isinstance(unwrapped, Builtin) and unwrapped.is_upper_tailed


def is_of_censored_times(function: object) -> bool:
    """Whether it is a built-in statistic whose first two arguments are times and events."""
    unwrapped, _, _ = _unwrap(function)
    return isinstance(unwrapped, Builtin) and unwrapped.of_censored_times


def is_metric(value: object) -> bool:
    """Whether it is a function of `sklearn.metrics`, other than the pairwise distances."""
    if not isinstance(value, FunctionType):
        return False
    module = str(value.__module__)
    return module.startswith("sklearn.metrics") and "pairwise" not in module


def is_extreme(function: object) -> bool:
    """Whether it is known to be a minimum, a maximum or a range, or a quantile at either end."""
    _, name, options = _unwrap(function)
    if name.endswith(("quantile", "percentile")) and "q" in options:
        highest_level = 1 if name.endswith("quantile") else 100
        return bool(np.isin(options["q"], (0, highest_level)).any())
    return name in _EXTREME_NAMES
