"""The library values that a function of one row may use: those with no state and no randomness.

Each is immutable, or is a function whose result depends on its arguments alone. None of them gives
access to a value that is not of this kind. The real ones are used, since a row holds real values.
"""

import sys
from typing import NoReturn

import numpy as np

from fastboot._compiler.symbolic import Symbol, Traced, refuse

# By module, the names of functions and classes. A module that is not loaded is never imported.
_FUNCTIONS = {
    "builtins": "abs all any bin bool bytes chr complex dict divmod enumerate filter float format "
    "frozenset int isinstance iter len list map max min next ord pow range reversed round set "
    "slice sorted str sum tuple zip",
    "collections": "Counter OrderedDict defaultdict deque",
    "difflib": "SequenceMatcher get_close_matches",
    "fractions": "Fraction",
    "functools": "partial reduce",
    "json": "dumps loads",
    "numpy": "all allclose any append arange argmax argmin argsort around array array_equal "
    "asarray average clip concatenate corrcoef count_nonzero cov cumprod cumsum diff dot "
    "flatnonzero full interp intersect1d isclose isin linspace max mean median min nan_to_num "
    "nanmax nanmean nanmedian nanmin nanstd nansum nonzero ones percentile prod ptp quantile round "
    "searchsorted setdiff1d sort std sum union1d unique var where zeros",
    "numpy.linalg": "norm",
    "operator": "add contains eq ge gt itemgetter le lt mul ne neg not_ sub truediv",
    "pandas": "NA NaT isna notna",
    "re": "compile escape findall finditer fullmatch match search split sub subn",
    "scipy.spatial.distance": "cityblock cosine euclidean hamming jaccard",
    "statistics": "fmean geometric_mean harmonic_mean mean median mode pstdev stdev variance",
    "string": "capwords",
}
_WHOLE_MODULES = ("cmath", "itertools", "math", "unicodedata")
# By module, the classes whose instances are immutable.
_IMMUTABLE_CLASSES = {
    "builtins": "bytes complex",
    "datetime": "date datetime time timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pandas": "Timedelta Timestamp",
    "re": "Pattern RegexFlag",
}


def _is_listed(value: object, names_by_module: dict[str, str]) -> bool:
    for module, names in names_by_module.items():
        members = vars(sys.modules[module]) if module in sys.modules else {}
        if any(name in members and members[name] is value for name in names.split()):
            return True
    return False


def is_stateless(value: object) -> bool:
    """Return whether a function of one row may use this value as it is."""
    if _is_listed(type(value), _IMMUTABLE_CLASSES) or _is_listed(value, _FUNCTIONS):
        return True
    if isinstance(value, type) and issubclass(value, np.generic | BaseException):
        return value.__module__ in ("numpy", "builtins")
    name = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(name, str) or name.startswith("_"):
        return False
    # A ufunc may also be made from any function, so only those of the two libraries count.
    modules = ("numpy", "scipy.special") if isinstance(value, np.ufunc) else _WHOLE_MODULES
    owners = [str, *(sys.modules[module] for module in modules if module in sys.modules)]
    return any(vars(owner).get(name) is value for owner in owners)


class ForRowFunctions(Symbol):
    """A value without a twin, which may only serve in a function of one row, or as one."""

    def __init__(self, value: object, name: str) -> None:
        self._real = value
        self._description = f"`{name}`"

    def _refuse(self, *arguments: Traced, **options: Traced) -> NoReturn:
        refuse(f"uses {self._description}, which is not compiled")

    __call__ = _attribute = _refuse
