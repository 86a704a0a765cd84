"""The maximum of a likelihood on the data as given, from which every resample's fit starts."""

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._errors import Unsuitable
from fastboot._fits.group_means import demeaned
from fastboot._fits.likelihoods import GeneralizedLinear, Likelihood
from fastboot._typing import Array, Floats

# As proportions of the information that the predictors would have if nothing explained them:
_SINGULAR = 1e-13  # a direction with no more than this at the start is singular
_FLAT = 1e-7  # one with no more than this where a fit ends is flat


class NoMaximum(Unsuitable):
    """A likelihood has no regular maximum on this data.

    `directions`, of shape (p, any number), are those of the coefficients in which it is flat:
    at the outset if it `is_singular`, and otherwise where the fit ended. With none, it has failed.
    """

    def __init__(self, directions: Floats, is_singular: bool) -> None:
        super().__init__(directions, is_singular)
        self.directions, self.is_singular = directions, is_singular


class KernelMatrix:
    """Predictors of shape (p, rows) and an offset, laid out for the kernel.

    That repays its copy if linear predictors are asked for many times, a few replicates at a time.
    For a single product, `ordered_product` needs none.
    """

    def __init__(self, predictors: Floats, offset: Floats | float = 0.0) -> None:
        p, self.n_rows = predictors.shape
        self._columns = _core.zero_columns(p + 1, self.n_rows)
        self._columns[:p, : self.n_rows] = predictors
        self._columns[p, : self.n_rows] = offset

    def linear_predictors(self, coefficients: Floats) -> Floats:
        """From coefficients of shape (p, replicates), give the shape (replicates, rows)."""
        by_replicate = np.ascontiguousarray(coefficients.T)
        return _core.linear_predictors(by_replicate, self._columns, self.n_rows)


class Maximum:
    """The coefficients that maximise a likelihood, less any penalty `ridge @ coefficients**2 / 2`.

    Attributes
    ----------
    coefficients : (p,)
    linear_predictor : (rows,)
        With the offset, and less its mean within any `effects` of the likelihood.
    per_shift : (p, p)
        The coefficients change by `per_shift @ shift`. In the shift, the information is the
        identity, so the coefficients' textbook covariance is `per_shift @ per_shift.T`.
    newton
        The kernel's likelihood in the shift.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        predictors: Floats,
        offset: Floats,
        ridge: Floats | None = None,
    ) -> None:
        """Fit the model, or raise `NoMaximum`."""
        self._likelihood, self._ridge = likelihood, ridge
        if likelihood.effects is not None:  # no digit is then lost to a large mean
            predictors = demeaned(predictors, likelihood.effects)
            offset = demeaned(offset[None], likelihood.effects)[0]
        self._predictors, self._offset = predictors, offset
        p, n = predictors.shape
        once = np.ones((1, n), dtype=np.uint8)

        # Begin near a constant linear predictor, with each predictor on a scale of its own.
        sizes = likelihood.typical_variance * np.einsum(
            "ij,ij,j->i", predictors, predictors, likelihood.weights
        )
        sizes += 0 if ridge is None else ridge
        self.per_shift = np.diag(np.where(sizes > 0, sizes, 1) ** -0.5)
        self._move_to(np.zeros(p))
        self._move_to(self._least_squares_start())
        self._whiten()

        penalties = () if ridge is None else self.penalties(ridge[:, None], 1)
        shifts, (ending,) = self.newton.maximize(once, None, *penalties)
        if ending == _core.FIT_HAS_FAILED:
            raise NoMaximum(np.empty((p, 0)), is_singular=False)
        if ending == _core.FIT_IS_FLAT:
            flat = flat_directions(self.newton, once[0], shifts[:, 0])
            raise NoMaximum(self.per_shift @ flat, is_singular=False)
        self._move_to(self.coefficients + self.per_shift @ shifts[:, 0])
        self._whiten()

    def _move_to(self, coefficients: Floats) -> None:
        self.coefficients = coefficients
        self.linear_predictor = (
            self._offset + ordered_product(coefficients[None], self._predictors)[0]
        )

    def basis(self) -> Floats:
        """The predictors, of shape (p, rows), whose coefficients are the shift."""
        return ordered_product(self.per_shift.T, self._predictors)

    def _information(self, newton: _core.Newton) -> tuple[Floats, Floats]:
        """The gradient at a shift of 0, and the information with the penalty's own."""
        gradient, information = newton.derivatives(np.ones(newton.n_rows), np.zeros(newton.p))
        if self._ridge is not None:
            information += self.per_shift.T * self._ridge @ self.per_shift
        return gradient, information

    def _least_squares_start(self) -> Floats:
        likelihood = self._likelihood
        target = likelihood.null_predictor(self._offset)
        if not target.any():
            return self.coefficients
        rough = GeneralizedLinear(
            "gaussian", target, likelihood.typical_variance * likelihood.weights
        )
        gradient, information = self._information(rough.newton(self.basis(), 0 * target))
        return self.per_shift @ np.linalg.lstsq(information, gradient, _SINGULAR)[0]

    def _whiten(self) -> None:
        """Choose the shift in which the information is the identity at the present coefficients."""
        _, information = self._information(self.about_maximum(self._likelihood))
        if not np.isfinite(information).all():
            raise NoMaximum(np.empty((len(information), 0)), is_singular=False)
        curvatures, directions = np.linalg.eigh(information)
        if not curvatures[0] > _SINGULAR:
            singular = directions[:, curvatures <= _SINGULAR]
            raise NoMaximum(self.per_shift @ singular, is_singular=True)
        self.per_shift = self.per_shift @ (directions / np.sqrt(curvatures))
        self.newton = self.about_maximum(self._likelihood)

    def about_maximum(self, likelihood: Likelihood) -> _core.Newton:
        """The kernel's form of a likelihood of the same rows, in this fit's shift."""
        return likelihood.newton(self.basis(), self.linear_predictor)

    def penalties(self, ridges: Floats, n_replicates: int) -> tuple[Floats, Floats]:
        """The kernel's slopes and penalties for `ridges`, which broadcast to (p, replicates)."""
        by_replicate = np.broadcast_to(ridges.T, (n_replicates, len(ridges)))
        weighted = np.ascontiguousarray(self.per_shift.T * by_replicate[:, None])
        return (weighted * self.coefficients).sum(axis=-1), weighted @ self.per_shift


def flat_directions(newton: _core.Newton, counts: Array, shift: Floats) -> Floats:
    """The shifts, of shape (p, any number), along which a resample's likelihood is flat here."""
    curvatures, directions = np.linalg.eigh(np.nan_to_num(newton.derivatives(counts, shift)[1]))
    return directions[:, curvatures <= _FLAT * counts.mean()]
