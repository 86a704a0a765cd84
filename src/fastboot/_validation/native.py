"""The learners that the kernel refits: a `Fitter`, read as a regression or as a classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, Variable
from fastboot._parallel.failures import Failures
from fastboot._regression.fitter import Fitter, fit_model
from fastboot._regression.model import MODEL_HAS_MISSING, Model
from fastboot._schemes.draw import Draw
from fastboot._traits.losses import ResponseMethod
from fastboot._typing import Array, Floats
from fastboot._validation.learners import Criteria, Learner, Refitter, Scorer, counts_in_pieces
from fastboot._validation.losses import LOSSES, Loss, Predictions
from fastboot._validation.metric import RESPONSE_METHODS


class NativeLearner(Learner):
    """A learner whose predictions follow from its fitter's linear predictor."""

    engine = "native"
    fitter: Fitter

    def _from_linear_predictor(self, linear_predictor: Floats) -> Array:
        """Turn a linear predictor into the form that the loss needs."""
        raise NotImplementedError

    def _is_defined(self, counts: Array) -> bool:
        """Whether the fit under these counts is to be scored."""
        return True

    def predictions(self) -> Array:
        return self._from_linear_predictor(self.fitter.linear_predictor())

    def leave_one_out_predictions(self) -> Array | None:
        linear_predictor = self.fitter.leave_one_out_predictor()
        return None if linear_predictor is None else self._from_linear_predictor(linear_predictor)

    def refitter(self, draw: Draw) -> Refitter:
        linear_predictors = self.fitter.refitted_predictors(draw)

        def refit(span: range) -> Iterator[tuple[Array, Array | None]]:
            for piece, counts_of_fits in counts_in_pieces(draw, span):
                for counts, predictor in zip(counts_of_fits, linear_predictors(piece), strict=True):
                    if self._is_defined(counts) and not np.isnan(predictor[0]):
                        yield counts, self._from_linear_predictor(predictor)
                    else:
                        yield counts, None

        return refit


class NativeRegression(NativeLearner):
    """A model of a numerical response, which predicts its mean."""

    def __init__(self, data: Data, needs: Predictions, model: Model) -> None:
        super().__init__(data, needs)
        self.fitter = fit_model(model, data)
        if np.isnan(self.fitter.coefficients).any():
            raise ValueError(MODEL_HAS_MISSING)
        self.cost = 0.5 * len(self.fitter.coefficients) * len(self.y) + 5e3

    def _from_linear_predictor(self, linear_predictor: Floats) -> Array:
        return self._from_values(self.fitter.inverse_link(linear_predictor))

    def criteria(self) -> Criteria:
        """The criteria for normal errors, whose variance counts as a parameter, as in R."""
        fit = self.fitter.linearized
        p, n = len(fit.coefficients), len(fit.residuals)
        with np.errstate(all="ignore"):
            variance = np.mean(fit.residuals**2)
            deviance = n * (np.log(2 * np.pi * variance) + 2 * np.log(fit.response_scale) + 1)
            r_squared = 1 - variance / fit.response.var()
            return _information_criteria(deviance, p + 1, n)._replace(r_squared=r_squared)

    def scorer(self, draw: Draw, loss: Loss, failures: Failures) -> Scorer:
        """Where it can, the kernel tallies squared errors without storing the predictions."""
        residuals = self.fitter.refitted_residuals(draw) if loss is LOSSES["squared"] else None
        if residuals is None:
            return super().scorer(draw, loss, failures)

        def score(span: range, by_row: Floats, by_fit: Floats) -> None:
            for piece, counts in counts_in_pieces(draw, span):
                fits = slice(piece.start - span.start, piece.stop - span.start)
                by_fit[:, fits] = _core.tally_squared_errors(
                    residuals.factors(piece), residuals.columns, counts, by_row
                )

        return score


class NativeClassifier(NativeLearner):
    """A model of two classes, whose linear predictor is the log odds of the second."""

    def __init__(self, data: Data, needs: Predictions, model: Model) -> None:
        super().__init__(data, needs)
        self.classes, codes = np.unique(self.response, return_inverse=True)
        if len(self.classes) != 2:
            raise ValueError(
                f"`Logistic` needs two classes in {model.response_name}, not {len(self.classes):,}."
            )
        self.is_second_class = codes == 1
        with_codes = replace(data.samples[0], variables=(self.table, Variable(codes, 0)))
        self.fitter = fit_model(model, data.of([with_codes]))
        self.cost = 5.0 * self.fitter.linearized.basis.size + 5e4

    def response_methods(self) -> Sequence[ResponseMethod]:
        return RESPONSE_METHODS

    def _from_linear_predictor(self, linear_predictor: Floats) -> Array:
        if self.needs in ("scores", "decision_function"):
            return linear_predictor
        if self.needs in ("classes", "values"):
            codes = (linear_predictor > 0).astype(np.intp)
            return codes if self.needs == "classes" else self.classes[codes]
        log_odds_of_each = np.column_stack([-linear_predictor, linear_predictor])
        return self.fitter.inverse_link(log_odds_of_each)

    def _is_defined(self, counts: Array) -> bool:
        """A fit needs rows of both classes."""
        n_of_second_class = counts @ self.is_second_class.astype(np.float64)
        return 0 < n_of_second_class < counts.sum()

    def criteria(self) -> Criteria:
        log_odds = self.fitter.linear_predictor()
        against_outcome = np.where(self.is_second_class, -log_odds, log_odds)
        deviance = 2 * np.logaddexp(0, against_outcome).sum()
        return _information_criteria(deviance, len(self.fitter.coefficients), len(log_odds))


class NativeCox(NativeLearner):
    """A Cox model, whose linear predictor is the log of a row's relative hazard."""

    def __init__(self, data: Data, model: Model) -> None:
        super().__init__(data, "values")
        self.fitter = fit_model(model, data)
        self.y = np.column_stack([model.response(data), model.events(data)])
        self.cost = (200 + 5.0 * len(self.fitter.coefficients)) * len(self.y) + 1e5

    def _from_linear_predictor(self, linear_predictor: Floats) -> Array:
        return linear_predictor

    def _is_defined(self, counts: Array) -> bool:
        """A fit needs an event."""
        return bool(counts @ self.y[:, 1])


def _information_criteria(deviance: float, k: int, n: int) -> Criteria:
    """AIC, AICc and BIC, for k parameters and n rows. `deviance` is -2 log likelihood."""
    aic = deviance + 2 * k
    correction = 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf
    return Criteria(aic=aic, aicc=aic + correction, bic=deviance + k * np.log(n))
