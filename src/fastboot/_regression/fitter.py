"""What the bootstrap and validation ask of a fitted model, whichever way it is fitted.

To add a kind of model, write a class with the members of `Fitter`, and list it in `FITTERS`.
"""

from collections.abc import Callable, Iterable
from typing import ClassVar, Protocol

from fastboot._data.samples import Data, Sample
from fastboot._parallel.task import Task
from fastboot._regression.families import BINOMIAL, COX, GAUSSIAN, POISSON
from fastboot._regression.fit import QRFit
from fastboot._regression.glm import GLMFitter
from fastboot._regression.least_squares import LeastSquaresFitter
from fastboot._regression.model import Model
from fastboot._regression.partial import PartialFitter
from fastboot._regression.refits import FactoredResiduals, Refitted
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Floats, Mask


class Fitter(Protocol):
    """A model fitted to the data as given, which can be refitted under any counts."""

    # Whether the response is the linear predictor plus an error. Only then can a new response be
    # made by adding a residual.
    is_linear: ClassVar[bool]

    # The weighted least squares that has this fit's coefficients, and in which each row has the
    # same influence on them. A row's score is its entries of the `basis` times its residual. The
    # sandwich estimates, the Wald test and the residual and wild bootstraps all work on this.
    linearized: QRFit

    # Of shape (p,), in the scaled units of `linearized`.
    coefficients: Floats

    def __init__(self, model: Model, data: Data) -> None:
        """Fit the model, or raise a ValueError that says why it cannot be fitted."""

    def inverse_link(self, linear_predictor: Floats) -> Floats:
        """The mean of the response at each value of the linear predictor."""

    def classical_se(self, se_scales: Floats, loadings: Floats, sample: Sample) -> Floats:
        """The textbook standard errors, for independent rows that have the family's variance.

        `se_scales` and `loadings` are as in `Coefficients`.
        """

    def check_scheme(self, scheme: Scheme) -> None:
        """Raise a ValueError if the scheme is not valid for this model."""

    def allowed_methods(self, scheme: Scheme, methods: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the scheme's interval methods that are valid for this model, in order.

        Studentizing refits `linearized`, so it is valid only if that is the model itself.
        """

    def refits(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        """A task that refits the model to a range of the draw's replicates, and calls `finish`."""

    def changes_along(self, contrasts: Floats, directions: Floats) -> Mask:
        """Which contrasts, of shape (k, p), change by more than the error in these directions.

        The `directions`, of shape (p, any number), are some that a `Refitted` gave.
        """

    def jackknife_shortcut(self) -> Callable[[slice], Floats] | None:
        """A formula for the effect of leaving out each row, or None if that takes a refit.

        The formula takes some rows. It returns this fit less the fit without each of them, in the
        basis of `linearized`, with shape (p, rows).
        """

    # The rest serves validation, whose models have no weights, offset or absorbed effects.

    def linear_predictor(self) -> Floats:
        """Each row's linear predictor, from the fit to all the data."""

    def leave_one_out_predictor(self) -> Floats | None:
        """Each row's linear predictor from the fit to the others; None if that takes a refit."""

    def refitted_predictors(self, draw: Draw) -> Callable[[range], Iterable[Floats]]:
        """A function of a range of replicates, which gives each refit's linear predictor."""

    def refitted_residuals(self, draw: Draw) -> FactoredResiduals | None:
        """The refits' residuals as a product of matrices, or None if they are not one."""


FITTERS: dict[str, type[Fitter]] = {
    GAUSSIAN.name: LeastSquaresFitter,
    BINOMIAL.name: GLMFitter,
    POISSON.name: GLMFitter,
    COX.name: PartialFitter,
}


def fit_model(model: Model, data: Data) -> Fitter:
    """Fit the model to the data as given, with the fitter of its family."""
    fitter = FITTERS[model.family.name]
    if "absorb" in model.extras and not fitter.is_linear:
        fitter = PartialFitter
    return fitter(model, data)
