"""Schemes for regression, which keep the predictors fixed and make new responses.

A new response moves the coefficients by a sum over rows, so no replicate is refitted.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data
from fastboot._inference.methods import METHODS
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.groups import Cluster
from fastboot._schemes.scheme import ORDINARY, Conventions, Design, Scheme, preferring
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Indices, Key

_METHODS = preferring("studentized", [k for k, v in METHODS.items() if not v.needs_jackknife])
_FEW_UNITS = 12  # two-point weights would give only 2 ** 12 distinct resamples
_NARROW = 12
_CANCELLED = 1e-12
_GOLDEN = (1 + math.sqrt(5)) / 2
# Values with mean 0 and variance 1, and their cumulative probabilities unless those are equal.
_WEIGHTS: dict[str, tuple[Floats, Floats | None]] = {
    "rademacher": (np.array([-1.0, 1.0]), None),
    "mammen": (np.array([1 - _GOLDEN, _GOLDEN]), np.array([_GOLDEN / math.sqrt(5), 1.0])),
    "webb": (np.outer([-1, 1], np.sqrt([0.5, 1, 1.5])).ravel(), None),
}


@dataclass(frozen=True)
class Linear:
    """A fit with an orthonormal `basis`, whose estimates are `loadings @ basis @ y`."""

    basis: Floats
    loadings: Floats
    leverage: Floats
    residuals: Floats


@dataclass(frozen=True)
class Perturbation:
    """Each unit picks one of `values`. Columns are summed under the picks, and their squares.

    From those sums, `finish` gives the projection on the basis and each estimate's variance.
    """

    values: Floats
    law: _core.Law | None
    columns: Floats
    for_squares: Floats
    finish: Callable[[Floats, Floats], tuple[Floats, Floats]]
    observed_error: Floats
    needs_picks: bool = False  # `finish` gets the picks themselves, in place of the squares' sums


class Imposed(NamedTuple):
    """Replicates of one estimate under null values, which add `own` to the residuals.

    Each of the `jobs` is some values and columns, as in `Perturbation`. From their sums, `finish`
    gives the estimate's change (2, replicates) and its variance (3, replicates), as polynomials in
    the multiple of `own`.
    """

    law: _core.Law | None
    jobs: list[tuple[Floats, Floats]]
    finish: Callable[..., tuple[Floats, Floats]]


class ResidualScheme(Scheme):
    imposes_null = True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        units = with_replacement(key, 0, data.sizes[0])
        return Design(Conventions(self, _METHODS), [units], None, Perturbed(self, units))

    def is_dense(self, n_coefficients: int) -> bool:
        """Whether it makes each replicate's residuals, as is quicker with many coefficients."""
        return False

    def perturb(self, fit: Linear, units: Draw) -> Perturbation:
        raise NotImplementedError

    def impose(self, fit: Linear, units: Draw, own: Floats) -> Imposed:
        """`fit` has one loading, and `own` is the part of its column that no other explains."""
        raise NotImplementedError


def _products(a: Floats, b: Floats) -> Floats:
    """The terms of (a[0] + d a[1]) . (b[0] + d b[1]), for arrays of shape (2, lines, ...)."""
    return np.array([sum(a[0] * b[0]), sum(a[0] * b[1] + a[1] * b[0]), sum(a[1] * b[1])])


def _from_residuals(
    basis: Floats, drawn: Floats, squares: Floats, shift: Floats, picks: Floats
) -> tuple[Floats, Floats]:
    return shift, squares @ ((picks * drawn - shift.T @ basis) ** 2).T


def wild_picks(key: Key, n_units: int, weights: str | None) -> _core.Sampler:
    wild = Wild(weights or _default_weights(n_units))
    return _core.Picks(key, n_units, *wild._weights())


def _default_weights(n_units: int) -> str:
    return "webb" if n_units <= _FEW_UNITS else "rademacher"


def leverage_correction(leverage: Floats) -> Floats:
    """A row that is fitted exactly has no residual to correct."""
    return np.where(leverage < 1 - 1e-10, np.maximum(1 - leverage, 1e-10) ** -0.5, 0.0)


@dataclass(frozen=True, repr=False)
class Residual(ResidualScheme):
    """In `regression`, add resampled residuals to the fitted values.

    The residuals are corrected for leverage and centred. It assumes that the errors are
    independent and share one distribution; if their spread varies, use `Wild`.

    Examples
    --------
    >>> import fastboot as fb
    >>> x, y = [1, 2, 3, 4, 5, 6, 7, 8], [1.2, 1.9, 3.3, 3.8, 5.4, 5.9, 7.1, 7.7]
    >>> fb.regression(x, y, scheme=fb.Residual(), rng=1).standard_error.round(2)
    array([0.19, 0.04])
    """

    pools_residuals = True

    def perturb(self, fit: Linear, units: Draw) -> Perturbation:
        p, n = fit.basis.shape
        factors = (fit.loadings**2).sum(axis=1) / (n - p)
        values = fit.residuals * leverage_correction(fit.leverage)

        def finish(shift: Floats, squares: Floats) -> tuple[Floats, Floats]:
            left = squares[0] - sum(shift**2)
            return shift, factors[:, None] * np.where(left > _CANCELLED * squares[0], left, 0)

        error = np.sqrt(factors * (fit.residuals**2).sum())
        return Perturbation(values - values.mean(), None, fit.basis, np.ones((1, n)), finish, error)

    def impose(self, fit: Linear, units: Draw, own: Floats) -> Imposed:
        p, n = fit.basis.shape
        values = np.array([fit.residuals, own]) * leverage_correction(fit.leverage - own**2)
        values -= values.mean(axis=1, keepdims=True)

        def finish(*sums: Floats) -> tuple[Floats, Floats]:
            shifts = np.array(sums[:2])
            left = np.concatenate(sums[2:]) - _products(shifts, shifts)
            return np.asarray(sum((shifts * fit.loadings.T).swapaxes(0, 1))), left / (n - p)

        squares = [(each, np.ones((1, n))) for each in _products(values[:, None], values[:, None])]
        return Imposed(None, [*((each, fit.basis) for each in values), *squares], finish)


@dataclass(frozen=True, repr=False, eq=False)
class Wild(ResidualScheme):
    """In `regression`, multiply each residual by a random weight of mean 0 and variance 1.

    It allows the errors' spread to vary, and with `clusters` any dependence within a cluster.

    Parameters
    ----------
    weights : {"rademacher", "mammen", "webb"}, optional
        Random signs by default, or with at most 12 clusters or rows, Webb's six points. Mammen's
        two points also keep the residuals' skewness.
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
    clusters: Any = None
    label_fields = ("clusters",)

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = self.weights
        if weights is not None and not (isinstance(weights, str) and weights.lower() in _WEIGHTS):
            raise ValueError(
                f"`weights` must be one of {list(_WEIGHTS)}, not {weights!r:.60}. Pass labels as "
                "`clusters=`."
            )

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        rows: Scheme = ORDINARY if self.clusters is None else Cluster(self.clusters)
        if rows.crossed(data):
            raise ValueError(
                "`Wild` takes one kind of cluster. For crossed ones, use `fb.Cluster`."
            )
        units = rows.design(data, key, extreme).draws[0]
        scheme = replace(self, weights=(self.weights or _default_weights(units.n_units)).lower())
        return Design(
            Conventions(scheme, preferring("inverted", _METHODS)),
            [units],
            None,
            Perturbed(scheme, units),
        )

    def units(self, data: Data, sample: int) -> Indices | None:
        return None if self.clusters is None else Cluster(self.clusters).units(data, sample)

    def is_dense(self, n_coefficients: int) -> bool:
        return self.clusters is None and n_coefficients > _NARROW

    def perturb(self, fit: Linear, units: Draw) -> Perturbation:
        """A unit's part in an estimate's error is its weight times `own`, less `pulls @ shift`."""
        p, influence, drawn = len(fit.basis), fit.loadings @ fit.basis, fit.residuals
        if self.clusters is None:
            drawn, influence = (
                each * leverage_correction(fit.leverage) for each in (drawn, influence)
            )
        error = np.linalg.norm(units.by_unit(influence * fit.residuals), axis=1)
        if self.is_dense(p):
            finish_densely = partial(_from_residuals, fit.basis, drawn, influence**2)
            return Perturbation(
                *self._weights(), fit.basis * drawn, drawn, finish_densely, error, True
            )
        own = units.by_unit(influence * drawn)
        pulls = np.array([units.by_unit(line * fit.basis) for line in influence])
        gram = pulls @ pulls.swapaxes(1, 2)
        crossed = (own[:, None] * pulls).reshape(-1, units.n_units)

        def finish(sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
            shift, crossed = sums[:p], sums[p:].reshape(len(own), p, -1)
            pulled = sum(gram[:, :, k, None] * shift[k] for k in range(p)) - 2 * crossed
            left = squares + sum(pulled[:, k] * shift[k] for k in range(p))
            return shift, np.where(left > _CANCELLED * squares, left, 0)

        return Perturbation(
            *self._weights(),
            np.concatenate([units.by_unit(fit.basis * drawn), crossed]),
            own**2,
            finish,
            error,
        )

    def impose(self, fit: Linear, units: Draw, own: Floats) -> Imposed:
        """As in `perturb`. The pulls are turned to orthonormal lines, to keep products short."""
        drawn, influence = np.array([fit.residuals, own]), own
        if self.clusters is None:
            drawn *= leverage_correction(fit.leverage - own**2)
            influence = own * leverage_correction(fit.leverage)
        parts = units.by_unit(influence * drawn)[:, None]
        lines, triangle = np.linalg.qr(units.by_unit(influence * fit.basis).T)
        pulled = np.array([triangle @ units.by_unit(fit.basis * each) for each in drawn])
        changes = units.by_unit(own * drawn)[:, None]
        columns = np.concatenate([changes, pulled, pulled - 2 * parts * lines.T], axis=1)

        def finish(sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
            change, *pair = np.split(sums.reshape(2, -1, sums.shape[1]), [1, 1 + len(triangle)], 1)
            return change[:, 0], squares + _products(*pair)

        values, law = self._weights()
        jobs = [(values, columns.reshape(-1, units.n_units)), (values**2, _products(parts, parts))]
        return Imposed(law, jobs, finish)

    def _weights(self) -> tuple[Floats, _core.Law | None]:
        values, cumulative = _WEIGHTS[str(self.weights)]
        return values, None if cumulative is None else _core.Law(cumulative)
