"""Schemes for regression, which keep the predictors fixed and make new responses.

`perturbation.py` explains the recipes that they give, and the letters in shapes. Sums over the
coefficients use Python's `sum`, which adds along the first axis in a fixed order.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data
from fastboot._inference.methods import METHODS
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.groups import Cluster
from fastboot._schemes.perturbation import LinearFit, NullPerturbation, Perturbation
from fastboot._schemes.scheme import ORDINARY, Conventions, Design, Scheme, with_default
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Indices, Key, RowLabels

_WITHOUT_JACKKNIFE = [
    name for name, method in METHODS.items() if not (method.needs_jackknife or method.needs_df)
]
_RESIDUAL_METHODS = with_default("studentized", _WITHOUT_JACKKNIFE)
_WILD_METHODS = with_default("inverted", _RESIDUAL_METHODS)

_FEW_UNITS = 12  # two-point weights would give only 2 ** 12 distinct resamples
_FEW_COEFFICIENTS = 12  # with more, forming each replicate's residuals is quicker than sums
_ROUNDING_ERROR = 1e-12  # a difference of sums of squares that is relatively smaller counts as 0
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

    def forms_residuals(self, n_coefficients: int) -> bool:
        """Always False: it has no need to form a replicate's residuals."""
        return False

    def perturb(self, fit: LinearFit, units: Draw) -> Perturbation:
        """The recipe in which each row picks a residual, with the classical standard errors."""
        p, n = fit.basis.shape
        # An estimate's variance is its factor times the residual sum of squares.
        variance_factors = (fit.loadings**2).sum(axis=1) / (n - p)
        corrected = fit.residuals * leverage_correction(fit.leverage)

        def finish(shift: Floats, squares: Floats) -> tuple[Floats, Floats]:
            total_squares = squares[0]
            residual_squares = _unless_cancelled(total_squares - sum(shift**2), total_squares)
            return shift, variance_factors[:, None] * residual_squares

        return Perturbation(
            values=corrected - corrected.mean(),
            distribution=None,
            columns=fit.basis,
            for_squares=np.ones((1, n)),
            finish=finish,
            observed_se=np.sqrt(variance_factors * (fit.residuals**2).sum()),
        )

    def perturb_under_null(
        self, fit: LinearFit, units: Draw, direction: Floats
    ) -> NullPerturbation:
        """The recipe in which each row picks a residual of the fit under the null hypothesis."""
        p, n = fit.basis.shape
        # Those residuals are `null_residuals[0] + d * null_residuals[1]`.
        null_leverage = fit.leverage - direction**2
        null_residuals = np.array([fit.residuals, direction]) * leverage_correction(null_leverage)
        null_residuals -= null_residuals.mean(axis=1, keepdims=True)
        squared = _product_in_d(null_residuals[:, None], null_residuals[:, None])
        # Two jobs give the shift, and three the sum of the squared picks: one for each power of d.
        jobs = [(values, fit.basis) for values in null_residuals]
        jobs += [(values, np.ones((1, n))) for values in squared]

        def finish(*sums: Floats) -> tuple[Floats, Floats]:
            shift = np.array(sums[:2])  # (2, p, replicates)
            total_squares = np.concatenate(sums[2:])  # (3, replicates)
            residual_squares = total_squares - _product_in_d(shift, shift)
            change = np.asarray(sum((shift * fit.loadings.T).swapaxes(0, 1)))
            return change, residual_squares / (n - p)

        return NullPerturbation(distribution=None, jobs=jobs, finish=finish)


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
        return Design(conventions, [units], jackknife_draws=None, source=Perturbed(scheme, units))

    def units(self, data: Data, sample: int) -> Indices | None:
        return None if self.clusters is None else Cluster(self.clusters).units(data, sample)

    def forms_residuals(self, n_coefficients: int) -> bool:
        """Whether it forms each replicate's residuals, which is quicker with many coefficients."""
        return self.clusters is None and n_coefficients > _FEW_COEFFICIENTS

    def perturb(self, fit: LinearFit, units: Draw) -> Perturbation:
        """The recipe in which each unit picks a weight, with sandwich standard errors.

        An estimate's variance is the sum of the units' squared scores (HC2, if they are rows). In
        a replicate, a unit with the weight w has the score `w * scores - slopes @ shift`, where the
        second term is what the refit takes out of its residuals. So the variance is

            sum(w^2 scores^2) - 2 sum(w scores slopes) @ shift + shift @ gram @ shift
        """
        values, distribution = _weight_distribution(str(self.weights))
        p, residuals = len(fit.basis), fit.residuals
        influence = fit.loadings @ fit.basis  # (k, n): the effect of each response on each estimate
        if self.clusters is None:
            correction = leverage_correction(fit.leverage)
            residuals, influence = residuals * correction, influence * correction
        observed_se = np.linalg.norm(units.by_unit(influence * fit.residuals), axis=1)
        if self.forms_residuals(p):
            return Perturbation(
                values=values,
                distribution=distribution,
                columns=fit.basis * residuals,
                for_squares=residuals,  # not read, since `finish` gets the picks
                finish=partial(_finish_from_residuals, fit.basis, residuals, influence**2),
                observed_se=observed_se,
                needs_picks=True,
            )
        scores = units.by_unit(influence * residuals)  # (k, units)
        slopes = np.array([units.by_unit(row * fit.basis) for row in influence])  # (k, p, units)
        gram = slopes @ slopes.swapaxes(1, 2)  # (k, p, p)
        cross_products = (scores[:, None] * slopes).reshape(-1, units.n_units)

        def finish(sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
            """Each replicate's shift of the fit, and its sandwich variances."""
            shift, weighted_cross_products = sums[:p], sums[p:].reshape(len(scores), p, -1)
            factors = (
                sum(gram[:, :, j, None] * shift[j] for j in range(p)) - 2 * weighted_cross_products
            )
            variances = squares + sum(factors[:, j] * shift[j] for j in range(p))
            return shift, _unless_cancelled(variances, squares)

        return Perturbation(
            values=values,
            distribution=distribution,
            columns=np.concatenate([units.by_unit(fit.basis * residuals), cross_products]),
            for_squares=scores**2,
            finish=finish,
            observed_se=observed_se,
        )

    def perturb_under_null(
        self, fit: LinearFit, units: Draw, direction: Floats
    ) -> NullPerturbation:
        """The recipe that weights the residuals of the fit under the null hypothesis.

        The variance is as in `perturb`, but the scores and the shift are linear in d. To keep the
        products short, the slopes (units, p) are factored as Q R, which makes the variance

            sum(w^2 scores^2) + (R shift) @ (R shift - 2 Q' (w scores))
        """
        # Those residuals are `null_residuals[0] + d * null_residuals[1]`.
        null_residuals, influence = np.array([fit.residuals, direction]), direction
        if self.clusters is None:
            null_leverage = fit.leverage - direction**2
            null_residuals *= leverage_correction(null_leverage)
            influence = direction * leverage_correction(fit.leverage)
        scores = units.by_unit(influence * null_residuals)[:, None]  # (2, 1, units)
        q, r = np.linalg.qr(units.by_unit(influence * fit.basis).T)
        # Under the weights, these sum to the estimate's change, and to the two factors above.
        for_change = units.by_unit(direction * null_residuals)[:, None]
        for_left = np.array([r @ units.by_unit(fit.basis * part) for part in null_residuals])
        for_right = for_left - 2 * scores * q.T
        columns = np.concatenate([for_change, for_left, for_right], axis=1)

        def finish(sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
            by_power_of_d = sums.reshape(2, -1, sums.shape[1])
            change, left, right = np.split(by_power_of_d, [1, 1 + len(r)], axis=1)
            return change[:, 0], squares + _product_in_d(left, right)

        values, distribution = _weight_distribution(str(self.weights))
        jobs = [
            (values, columns.reshape(-1, units.n_units)),
            (values**2, _product_in_d(scores, scores)),
        ]
        return NullPerturbation(distribution=distribution, jobs=jobs, finish=finish)


def wild_weight_sampler(key: Key, n_units: int, weights: str | None) -> _core.Sampler:
    """The sampler that gives each unit a wild weight of this name, or by default a suitable one."""
    values, distribution = _weight_distribution(weights or _default_weights(n_units))
    return _core.WildWeights(key, n_units, values, distribution)


def _default_weights(n_units: int) -> str:
    return "webb" if n_units <= _FEW_UNITS else "rademacher"


def _weight_distribution(name: str) -> tuple[Floats, _core.DiscreteDistribution | None]:
    """The values of these wild weights, and their distribution unless they are equally likely."""
    values, cumulative = _WILD_WEIGHTS[name]
    return values, None if cumulative is None else _core.DiscreteDistribution(cumulative)


def leverage_correction(leverage: Floats) -> Floats:
    """The factor 1 / sqrt(1 - leverage), which gives a residual the variance of its error.

    It is 0 for a row that is fitted exactly, which has no residual to correct.
    """
    factor = np.maximum(1 - leverage, _LEVERAGE_TOLERANCE) ** -0.5
    return np.where(leverage < 1 - _LEVERAGE_TOLERANCE, factor, 0.0)


def _unless_cancelled(difference: Floats, total: Floats) -> Floats:
    """A sum of squares that was found by subtraction from `total`, or 0 if it is rounding error."""
    return np.where(difference > _ROUNDING_ERROR * total, difference, 0)


def _product_in_d(a: Floats, b: Floats) -> Floats:
    """The coefficients of 1, d and d^2 in the dot product of a[0] + d a[1] and b[0] + d b[1].

    The arguments have shape (2, terms, ...), and the result (3, ...).
    """
    return np.array([sum(a[0] * b[0]), sum(a[0] * b[1] + a[1] * b[0]), sum(a[1] * b[1])])


def _finish_from_residuals(
    basis: Floats, residuals: Floats, squared_influence: Floats, shift: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The `finish` that forms each replicate's residuals, from its `weights` (replicates, n)."""
    squared_residuals = (weights * residuals - shift.T @ basis) ** 2
    return shift, squared_influence @ squared_residuals.T
