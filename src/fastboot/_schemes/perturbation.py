"""What the residual and wild bootstraps exchange with a least-squares fit.

These schemes keep the predictors fixed, and add random errors to the fitted values. The new
coefficients and their variances are functions of a few sums over the units, so no replicate is
refitted (as in Roodman, MacKinnon, Nielsen and Webb 2019).

In shapes, n is the number of rows, p that of coefficients, and k that of the estimates wanted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fastboot import _core
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats


@dataclass(frozen=True)
class LinearFit:
    """A least-squares fit, whose estimates are `loadings @ basis @ y`."""

    basis: Floats  # (p, n); its rows are orthonormal, and span the predictors
    loadings: Floats  # (k, p); its rows have length 1
    leverage: Floats  # (n,)
    residuals: Floats  # (n,)


@dataclass(frozen=True)
class Perturbation:
    """A recipe for the replicates of a fit, in each of which every unit picks one of `values`.

    The kernel sums `columns` times the picks, and `for_squares` times the squared picks. From
    these two arrays of sums, `finish` gives the *shift* (p, replicates), which is the new errors'
    projection on the basis, and the variance of each estimate (k, replicates).
    """

    values: Floats
    distribution: (
        _core.DiscreteDistribution | None
    )  # the distribution of the picks; None if all values are equally likely
    columns: Floats  # (sums, units)
    for_squares: Floats  # (sums, units)
    finish: Callable[[Floats, Floats], tuple[Floats, Floats]]
    observed_se: Floats  # (k,); the standard errors in the data
    # `finish` gets the picks themselves (replicates, units), in place of the second array of sums.
    needs_picks: bool = False


class NullPerturbation(NamedTuple):
    """A recipe for the replicates of one estimate, under every null value at once.

    The fit under a null value has the residuals `residuals + d * direction`, where d is the
    estimate less that value; see `PerturbingScheme.impose`. In each replicate, the estimate then
    changes by a + b d, and has the variance c + e d + f d^2.

    Each of the `jobs` is a pair of values and columns, which are summed as in `Perturbation`.
    `finish` takes the sums of each job, and returns (a, b) and (c, e, f), with the replicates last.
    """

    distribution: _core.DiscreteDistribution | None  # as in `Perturbation`
    jobs: list[tuple[Floats, Floats]]
    finish: Callable[..., tuple[Floats, Floats]]


class PerturbingScheme(Protocol):
    """A scheme that makes new responses from the residuals of a fit: `Residual` or `Wild`."""

    def forms_residuals(self, n_coefficients: int) -> bool:
        """Whether it forms each replicate's residuals, which is quicker with many coefficients."""

    def perturb(self, fit: LinearFit, units: Draw) -> Perturbation:
        """The recipe for replicates of the fit. The rows of one of the `units` share a pick."""

    def perturb_under_null(
        self, fit: LinearFit, units: Draw, direction: Floats
    ) -> NullPerturbation:
        """The recipe for replicates of the fit's only estimate, under any null value.

        `direction` (n,) is `loadings[0] @ basis`. For a coefficient, that is the part of its
        predictor that the other predictors do not explain, scaled to length 1.
        """
