"""Schemes for regression, which keep the predictors fixed and make new responses.

They only say which rows share a random pick, and from what. `_regression/perturbed.py` runs them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastboot import _core
from fastboot._data.labels import label_codes, renumbered, stable_order
from fastboot._data.samples import Data
from fastboot._inference.methods import METHODS
from fastboot._schemes.draw import Draw, positions_keeping_strata, with_replacement
from fastboot._schemes.groups import Cluster
from fastboot._schemes.scheme import ORDINARY, Conventions, Design, Scheme, with_default
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Indices, Key, RowLabels

_WITHOUT_JACKKNIFE = [
    name for name, method in METHODS.items() if not (method.needs_jackknife or method.needs_df)
]
_RESIDUAL_METHODS = with_default("studentized", _WITHOUT_JACKKNIFE)
_WILD_METHODS = with_default("inverted", _RESIDUAL_METHODS)

_FEW_UNITS = 12  # two-point weights would give only 2 ** 12 distinct resamples
_LEVERAGE_TOLERANCE = 1e-10  # a row whose leverage is this close to 1 is fitted exactly
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# The wild bootstrap's weights, which have mean 0 and variance 1: their values, and their cumulative
# probabilities unless the values are equally likely.
_WILD_WEIGHTS: dict[str, tuple[Floats, Floats | None]] = {
    "rademacher": (np.array([-1.0, 1.0]), None),
    "mammen": (
        np.array([1 - _GOLDEN_RATIO, _GOLDEN_RATIO]),
        np.array([_GOLDEN_RATIO / math.sqrt(5), 1.0]),
    ),
    "webb": (np.outer([-1, 1], np.sqrt([0.5, 1, 1.5])).ravel(), None),
}


@dataclass(frozen=True, repr=False)
class Residual(Scheme):
    """In `regression`, add resampled residuals to the fitted values.

    The residuals are corrected for leverage and centred (Davison and Hinkley 1997, section 6.2). It
    assumes that the errors are independent and share one distribution; if their variance is not
    constant, use `Wild`.

    Examples
    --------
    >>> import fastboot as fb
    >>> x, y = [1, 2, 3, 4, 5, 6, 7, 8], [1.2, 1.9, 3.3, 3.8, 5.4, 5.9, 7.1, 7.7]
    >>> fb.regression(x, y, scheme=fb.Residual(), rng=1).standard_error.round(2)
    array([0.19, 0.04])
    """

    imposes_null = True
    pools_residuals = True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        units = with_replacement(key, 0, data.sizes[0])
        conventions = Conventions(self, _RESIDUAL_METHODS)
        return Design(conventions, [units], jackknife_draws=None, source=Perturbed(self, units))


@dataclass(frozen=True, repr=False, eq=False)
class Wild(Scheme):
    """In `regression`, multiply each residual by a random weight of mean 0 and variance 1.

    It allows the errors to have unequal variances (Wu 1986; Liu 1988), and with `clusters` any
    dependence within a cluster (Cameron, Gelbach and Miller 2008).

    Parameters
    ----------
    weights : {"rademacher", "mammen", "webb"}, optional
        Random signs by default, or with at most 12 clusters or rows, Webb's (2023) six points.
        Mammen's (1993) two points also keep the residuals' skewness.
    clusters : array or column name, optional
        The rows of a cluster share a weight. Without it, residuals are corrected for leverage.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, y = np.random.default_rng(0).normal(size=(2, 80))
    >>> fb.regression(x, y, scheme=fb.Wild(clusters=np.arange(80) % 8), rng=1).scheme
    Wild(weights='webb', clusters=...)
    """

    weights: str | None = None
    clusters: RowLabels | None = None
    imposes_null = True
    label_fields = ("clusters",)

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self.weights
        if name is not None and not (isinstance(name, str) and name.lower() in _WILD_WEIGHTS):
            raise ValueError(
                f"`weights` must be one of {list(_WILD_WEIGHTS)}, not {name!r:.60}. Pass labels as "
                "`clusters=`."
            )

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        scheme_of_units: Scheme = ORDINARY if self.clusters is None else Cluster(self.clusters)
        if scheme_of_units.crossed_clusters(data):
            raise ValueError(
                "`Wild` takes one kind of cluster. For crossed ones, use `fb.Cluster`."
            )
        units = scheme_of_units.design(data, key, extreme).draws[0]
        scheme = replace(self, weights=(self.weights or _default_weights(units.n_units)).lower())
        conventions = Conventions(scheme, _WILD_METHODS)
        source = Perturbed(scheme, units, scheme.weights)
        return Design(conventions, [units], jackknife_draws=None, source=source)

    def units(self, data: Data, sample: int) -> Indices | None:
        return None if self.clusters is None else Cluster(self.clusters).units(data, sample)


@dataclass(frozen=True, repr=False, eq=False)
class Permutation(Scheme):
    """In `regression`, test coefficients by permuting the residuals of the model without them.

    This is Freedman and Lane's (1983) test, of the classical t or F. It assumes that the errors are
    exchangeable; if their variance is not constant, use `Wild`. An interval holds the values that
    the test does not reject. The response may be a matrix.

    Parameters
    ----------
    strata : array or column name, optional
        Permute only among rows with the same label, such as a block or a site.

    Examples
    --------
    >>> import fastboot as fb
    >>> x, y = [1, 2, 3, 4, 5, 6, 7, 8], [1.2, 1.9, 3.3, 3.8, 5.4, 5.9, 7.1, 7.7]
    >>> bool(fb.regression(x, y, scheme=fb.Permutation(), rng=1).pvalue[1] < 0.001)
    True
    """

    strata: RowLabels | None = None
    imposes_null = pools_residuals = permutes_residuals = True
    label_fields = ("strata",)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        strata = np.zeros(data.sizes[0], dtype=np.intp)
        if self.strata is not None:
            strata = renumbered(label_codes("strata", self.strata, data)[0])
        if strata.max() + 1 == len(strata):
            raise ValueError("Each of the `strata` has a single row, so nothing can be permuted.")
        shuffle = shuffle_within(strata, key)
        conventions = Conventions(self, _WILD_METHODS)
        return Design(conventions, [shuffle], jackknife_draws=None, source=Perturbed(self, shuffle))


def shuffle_within(strata: Indices, key: Key) -> Draw:
    """The draw that gives each row another of its own stratum, and takes every row once."""
    sizes, positions = np.bincount(strata).tolist(), positions_keeping_strata(strata)
    return Draw(
        _core.EachUnitOnce(sizes, key),
        len(strata),
        size=len(strata),
        positions=positions,
        row_of_unit=None if positions is None else stable_order(strata),
        strata=tuple(sizes),
    )


def wild_weight_sampler(key: Key, n_units: int, weights: str | None) -> _core.Sampler:
    """The sampler that gives each unit a wild weight of this name, or by default a suitable one."""
    values, distribution = weight_distribution(weights or _default_weights(n_units))
    return _core.WildWeights(key, n_units, values, distribution)


def _default_weights(n_units: int) -> str:
    return "webb" if n_units <= _FEW_UNITS else "rademacher"


def weight_distribution(name: str) -> tuple[Floats, _core.DiscreteDistribution | None]:
    """The values of these wild weights, and their distribution unless they are equally likely."""
    values, cumulative = _WILD_WEIGHTS[name]
    return values, None if cumulative is None else _core.DiscreteDistribution(cumulative)


def leverage_correction(leverage: Floats) -> Floats:
    """The factor 1 / sqrt(1 - leverage), which gives a residual the variance of its error.

    It is 0 for a row that is fitted exactly, which has no residual to correct.
    """
    factor = np.maximum(1 - leverage, _LEVERAGE_TOLERANCE) ** -0.5
    return np.where(leverage < 1 - _LEVERAGE_TOLERANCE, factor, 0.0)
