"""The fitter of likelihoods from which the intercept, or many fixed effects, are eliminated.

They are Cox's partial likelihood, the conditional logistic one, and the Poisson one with its
effects profiled out.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fastboot._core import ordered_product
from fastboot._data.labels import crossed_levels, is_nested_in, renumbered
from fastboot._data.samples import Data
from fastboot._errors import UnsuitableData
from fastboot._fits.cox import PartialLikelihood
from fastboot._fits.likelihoods import ConditionalLogistic, PoissonEffects
from fastboot._fits.maximum import KernelMatrix, Maximum, NoMaximum
from fastboot._fits.separation import separated_zeros
from fastboot._regression.families import BINOMIAL, COX
from fastboot._regression.fit import QRFit, ones_for_zeros
from fastboot._regression.glm import LikelihoodFitter, names_along, refuse_separation
from fastboot._regression.model import MODEL_HAS_MISSING, Model
from fastboot._regression.newton_refits import CrossedEffects, NewtonRefits
from fastboot._typing import Floats, Indices

_MOST_CASES = 100  # in a group of a conditional fit, or controls if those are fewer
_FEW_SWEEPS = 100  # enough for factors whose levels many rows link
_NEGLIGIBLE_VARIANCE = 1e-10  # of the scores in some direction, against the largest
# Rough nanoseconds for a row in a replicate.
_COX_COST, _SWEEP_COST, _RECURSION_COST = 15.0, 30.0, 10.0


class PartialFitter(LikelihoodFitter):
    """A `Fitter` in which, unlike in a GLM, a row's score is not a multiple of its predictors.

    So the `linearized` fit is one of made-up rows, whose scores have the same influence on the
    coefficients as the real ones.
    """

    def __init__(self, model: Model, data: Data) -> None:
        matrix, y = model.design_matrix(data), model.response(data)
        matrix = matrix[1:] if model.predictors.intercept else matrix
        if np.isnan(matrix).any() or np.isnan(y).any():
            raise ValueError(MODEL_HAS_MISSING)
        self._model = model
        likelihood, row_cost = _likelihood_of(model, data, y)

        # Least squares checks the design, and gives a basis in which no digits are lost.
        groups = likelihood.effects if "absorb" in model.extras else None
        centred = matrix - matrix.mean(axis=1, keepdims=True) * (groups is None)
        centred[np.ptp(matrix, axis=1) == 0] = 0
        rough = QRFit(centred, y, model.names, False, likelihood.weights, groups)
        on_basis = rough.r_inverse / rough.column_scales[:, None]
        try:
            maximum = Maximum(likelihood, ordered_product(on_basis.T, centred), model.offset(data))
        except NoMaximum as error:
            directions = rough.r_inverse @ error.directions
            if not error.is_singular:
                refuse_separation(model, directions)
            within = "the risk sets" if model.family == COX else "the absorbed groups"
            raise UnsuitableData(
                f"The design is singular: {names_along(model, directions)} cannot be told apart "
                f"from a constant within {within}. Drop one."
            ) from None
        self._maximum, self._linear_predictor = maximum, maximum.linear_predictor

        coefficients, per_shift = on_basis @ maximum.coefficients, on_basis @ maximum.per_shift
        scores = likelihood.scores(maximum.basis(), maximum.linear_predictor)
        fit = _with_same_influence(model, coefficients, per_shift, scores, likelihood.weights)
        scaling = fit.column_scales / fit.response_scale
        self.linearized, self.coefficients = fit, scaling * coefficients
        crossed = None
        if isinstance(likelihood, PoissonEffects) and len(likelihood.levels) > 1:
            first_try = maximum.about_maximum(replace(likelihood, most_sweeps=_FEW_SWEEPS))
            crossed = CrossedEffects(first_try, partial(separated_zeros, y, likelihood.levels))
        self._refits = NewtonRefits(
            maximum.newton,
            self.coefficients,
            scaling[:, None] * per_shift,
            crossed=crossed,
            row_cost=row_cost,
        )

    def _design_of_shifts(self) -> KernelMatrix:
        return KernelMatrix(self._maximum.basis(), self._linear_predictor)


def _with_same_influence(
    model: Model, coefficients: Floats, per_shift: Floats, scores: Floats, weights: Floats
) -> QRFit:
    """A least-squares fit with these coefficients, in which each row's influence is as given.

    That is `per_shift @ scores`. With the influence values D, it takes the design (D D')⁻¹ D and a
    residual of 1 in every row.
    """
    per_observation = scores / ones_for_zeros(weights)
    covariance = np.einsum("in,jn->ij", per_observation, scores)
    variances = np.linalg.eigvalsh(covariance)
    if not variances[0] > _NEGLIGIBLE_VARIANCE * variances[-1]:
        raise UnsuitableData(
            f"The data has too few events or groups for {len(coefficients)} coefficient(s)."
        )
    to_design = np.linalg.solve(covariance, np.linalg.inv(per_shift))
    design = ordered_product(to_design.T, per_observation)
    response = 1 + np.einsum("i,ij->j", coefficients, design)
    return QRFit(design, response, model.names, False, weights)


def _likelihood_of(
    model: Model, data: Data, y: Floats
) -> tuple[PartialLikelihood | ConditionalLogistic | PoissonEffects, float]:
    """The model's likelihood, and what a row of it costs."""
    weights, p = model.weights(data), len(model.names)
    weights = np.ones(len(y)) if weights is None else weights
    factors = [renumbered(codes) for codes in model.extra(data, "absorb")]
    if model.family == COX:
        cox = _partial_likelihood(model, data, y, weights, factors)
        return cox, _COX_COST * max(1.0, float(np.mean(cox.copies * cox.event)))
    if model.family == BINOMIAL:
        likelihood = _conditional_likelihood(model, data, y, weights, *factors)
        return likelihood, _RECURSION_COST * p * p * _fewer_of_two(y, *factors).max()
    n_sweeps = 1 if len(factors) == 1 else 10 * len(factors)
    return PoissonEffects(y, weights, np.array(factors)), _SWEEP_COST * n_sweeps


def _partial_likelihood(
    model: Model, data: Data, time: Floats, weights: Floats, factors: list[Indices]
) -> PartialLikelihood:
    """Cox's likelihood. A row that is drawn twice ties with its copy, if they share a stratum."""
    (sample,) = data.samples
    strata, clusters = crossed_levels(factors, len(time)), model.scheme.units(data, 0)
    copies_strata = bool(factors) and clusters is not None and is_nested_in(strata, clusters)
    has_frequencies = sample.has_frequencies and sample.weights is not None
    return PartialLikelihood(
        time,
        model.events(data),
        weights,
        strata,
        copies=np.asarray(sample.weights) if has_frequencies else np.ones(len(time)),
        counts_are_copies=not (model.scheme.weighted or copies_strata),
    )


def _conditional_likelihood(
    model: Model, data: Data, y: Floats, weights: Floats, groups: Indices
) -> ConditionalLogistic:
    fit = "A logistic fit with `absorb` is conditional on each group's number of cases, so"
    if ((y > 0) & (y < 1)).any() or data.samples[0].has_frequencies:
        raise ValueError(f"{fit} it needs a row for each observation, with a response of 0 or 1.")
    if not is_nested_in(groups, np.unique(weights, return_inverse=True)[1]):
        raise ValueError(f"{fit} the rows of a group must have one weight.")
    units: list[Indices | None]
    units = [*model.scheme.crossed_clusters(data)] or [model.scheme.units(data, 0)]
    if not all(each is not None and is_nested_in(groups, each) for each in units):
        raise ValueError(
            f"{fit} the groups must be resampled whole. Leave out `scheme` and `frequencies`, or "
            "give a scheme whose clusters contain them."
        )
    if (most := _fewer_of_two(y, groups).max()) > _MOST_CASES:
        raise ValueError(
            f"{fit} its work grows with them. One group has at least {most:,.0f} cases and as "
            f"many controls, and the limit is {_MOST_CASES}. For such large groups, give the "
            "factor as a predictor."
        )
    return ConditionalLogistic(y, weights, groups)


def _fewer_of_two(y: Floats, groups: Indices) -> Floats:
    """Each group's number of cases, or of controls if those are fewer."""
    return np.minimum(np.bincount(groups, y), np.bincount(groups, 1 - y))
