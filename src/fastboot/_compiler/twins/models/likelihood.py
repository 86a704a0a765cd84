"""A fit by maximum likelihood as a step of an expression: from the counts to the coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.models.matrices import ModelMatrix, fitted_column, observed_values
from fastboot._data.arrays import as_array
from fastboot._data.coding import coded
from fastboot._data.labels import crossed_levels, is_nested_in, renumbered
from fastboot._fits.cox import PartialLikelihood
from fastboot._fits.likelihoods import GeneralizedLinear, Likelihood
from fastboot._fits.maximum import KernelMatrix, Maximum, NoMaximum
from fastboot._statistics import by_replicate
from fastboot._statistics.expression import Apply
from fastboot._statistics.keyed import Step, as_counts
from fastboot._typing import Array, Floats, Indices

# Given the numbers of the rows that are fitted, and their weights, it returns their likelihood.
LikelihoodOf = Callable[[Indices, Floats], Likelihood]

_COEFFICIENT_ERROR = 1e5  # times a standard error, in the units of a step's `magnitude`
_VALID_RESPONSES: dict[str, Callable[[Floats], Array]] = {
    "gaussian": np.isfinite,
    "binomial": lambda y: (y >= 0) & (y <= 1),
    "poisson": lambda y: (y >= 0) & (y < np.inf),
    "gamma": lambda y: (y > 0) & (y < np.inf),
}


class StoppingRule(NamedTuple):
    """When a library stops its search by default."""

    max_iterations: int
    tolerance: float

    def require_no_earlier(self, max_iterations: float, tolerance: float) -> None:
        """Refuse a search that is cut short. It may miss the optimum in only a few resamples."""
        if max_iterations < self.max_iterations or tolerance > self.tolerance:
            refuse(
                f"stops its fit early, with under {self.max_iterations} iterations or a `tol` "
                f"above {self.tolerance:g}"
            )


def glm(
    family: str,
    matrix: ModelMatrix,
    y: Floats,
    weights: Traced = None,
    offset: Floats | None = None,
    ridge: Traced = None,
) -> FixedArray:
    """Return the coefficients of a generalised linear model, of a `GeneralizedLinear` family."""

    def likelihood_of(rows: Indices, row_weights: Floats) -> Likelihood:
        if not _VALID_RESPONSES[family.partition(",")[0]](y[rows]).all():
            refuse(f"fits a {family.partition(',')[0]} model to responses that it does not allow")
        return GeneralizedLinear(family, y[rows], row_weights)

    current_trace().has_iterative_fit |= family != "gaussian"
    return _maximum_likelihood(likelihood_of, matrix, weights, offset, ridge)


def cox(
    matrix: ModelMatrix,
    time: Floats,
    event: Floats | None,
    strata_labels: Sequence[Traced],
    is_efron: bool,
    weights: Traced = None,
    offset: Floats | None = None,
    ridge: Traced = None,
) -> FixedArray:
    """Return the coefficients of a Cox model, with Efron's or Breslow's rule for ties."""
    trace, strata = current_trace(), _strata(matrix, strata_labels)
    event = np.ones(len(time)) if event is None else event
    clusters = trace.scheme.units(trace.data, matrix.rows._sample)
    # A called function is given a new label for each copy of a cluster, and so a new stratum.
    copies_strata = bool(strata_labels) and clusters is not None and is_nested_in(strata, clusters)
    trace.by_cluster |= copies_strata
    trace.has_iterative_fit = True

    def likelihood_of(rows: Indices, row_weights: Floats) -> Likelihood:
        if not (np.isin(event[rows], (0, 1)).all() and event[rows].any()):
            refuse("fits a Cox model to events that are not 0 or 1, or to none")
        if not (np.isfinite(time[rows]) & (time[rows] >= 0)).all():
            refuse("fits a Cox model to times that are negative or missing")
        return PartialLikelihood(
            time[rows],
            event[rows],
            row_weights,
            renumbered(strata[rows]),
            copies=np.full(len(rows), float(is_efron)),
            counts_are_copies=not copies_strata,
        )

    return _maximum_likelihood(likelihood_of, matrix, weights, offset, ridge)


def _strata(matrix: ModelMatrix, strata_labels: Sequence[Traced]) -> Indices:
    """Return a code for each row's combination of labels."""
    factors = []
    for labels in strata_labels:
        if not isinstance(labels, Rows):
            refuse(f"has {describe(labels)} as strata, where only a column of rows is compiled")
        require_same_rows([matrix.rows, labels])
        factors.append(coded(as_array(labels._values)).codes + 1)
        if not factors[-1][labels._row_numbers()].all():
            refuse("has strata that are missing")
    return crossed_levels(factors, matrix.rows._n_rows)


def _maximum_likelihood(
    likelihood_of: LikelihoodOf,
    matrix: ModelMatrix,
    weights: Traced,
    offset: Floats | None,
    ridge: Traced,
) -> FixedArray:
    """Return the coefficients. A resample that has no regular maximum is a hazard.

    The `weights` and the `ridge`, which is as in `Maximum`, may follow the resample.
    """
    if matrix.varying:
        refuse("fits another fit's predictions as a predictor, other than by least squares")
    trace, rows = current_trace(), matrix.rows._row_numbers()
    p, n = matrix.fixed.shape
    predictors = matrix.fixed[:, rows]
    offset = np.zeros(len(rows)) if offset is None else offset[rows]
    varying_weights = None
    if weights is None or isinstance(weights, NUMBER_TYPES):
        row_weights = np.full(len(rows), 1.0 if weights is None else weights, dtype=np.float64)
    elif isinstance(weights, Rows):
        row_weights = matrix.values_of(weights)[rows]
    else:
        varying_weights = fitted_column(weights, matrix.rows)._node
        row_weights = observed_values(varying_weights)[rows]
    if not all(np.isfinite(values).all() for values in (predictors, offset, row_weights)):
        refuse("fits values that are missing or infinite")
    if not (len(rows) and row_weights.min() >= 0 and row_weights.any()):
        refuse("fits no rows, or rows whose weights are negative or all 0")
    ridges = None if ridge is None else as_fixed(ridge)._node
    observed_ridge = None if ridges is None else observed_values(ridges)
    if (
        observed_ridge is not None
        and not (np.isfinite(observed_ridge) & (observed_ridge >= 0)).all()
    ):
        refuse("has a penalty that is negative or infinite")

    likelihood = likelihood_of(rows, row_weights)
    try:
        maximum = Maximum(likelihood, predictors, offset, observed_ridge)
    except NoMaximum as error:
        refuse(
            "fits a singular or ill-conditioned design"
            if error.is_singular
            else "fits a likelihood that has no maximum, as when the data separates"
        )
    refits = _Refits(
        maximum, likelihood, None if len(rows) == n else rows, varying_weights is not None
    )
    node = Step(
        "mix", p, refits.coefficients, trace.counts(matrix.rows._sample), varying_weights, ridges
    )
    node.cost = len(rows) * (5 + p + 0.03 * p * p) + p**3
    node.magnitude = _COEFFICIENT_ERROR * np.hypot.reduce(maximum.per_shift, axis=1)[:, None]
    coefficients = FixedArray(node, (p,))
    trace.add_hazard(
        Apply(np.isnan, coefficients[0]._node),
        "a resample's fit separates, is singular or does not converge",
    )
    return coefficients


class _Refits:
    """Maximises a likelihood of some `rows`, or of all, under each replicate's counts."""

    def __init__(
        self, maximum: Maximum, likelihood: Any, rows: Indices | None, has_varying_weights: bool
    ) -> None:
        self._maximum, self._rows = maximum, rows
        self._change = KernelMatrix(maximum.per_shift.T, maximum.coefficients)
        self._newton = maximum.newton
        if has_varying_weights:  # each replicate then brings its own
            likelihood = replace(likelihood, weights=np.ones(len(likelihood.weights)))
            self._newton = maximum.about_maximum(likelihood)
        # A scheme's weights make no tied copies of a row, as the counts of a resample do.
        self._under_weights = self._newton
        if isinstance(likelihood, PartialLikelihood) and current_trace().scheme.weighted:
            self._under_weights = maximum.about_maximum(
                replace(likelihood, counts_are_copies=False)
            )

    def coefficients(self, counts: Array, weights: Floats | None, ridges: Floats | None) -> Floats:
        """Return the shape (p, replicates), with NaN for a fit that is not regular."""
        counts = as_counts(counts)
        if weights is not None:
            counts, weights = by_replicate.aligned(counts, weights)
        if self._rows is not None:
            counts = counts[:, self._rows]
            weights = None if weights is None else weights[:, self._rows]
        penalties = () if ridges is None else self._maximum.penalties(ridges, len(counts))
        newton = self._newton if counts.dtype == np.uint8 else self._under_weights
        shifts, endings = newton.maximize(counts, weights, *penalties)
        shifts[:, endings != _core.FIT_IS_REGULAR] = np.nan
        return self._change.linear_predictors(shifts).T
