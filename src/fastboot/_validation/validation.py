"""Validates one model: refits it to a method's training sets, and estimates its error."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fastboot import _checks
from fastboot._data.arrays import is_missing, is_real
from fastboot._parallel.task import Task, allocate
from fastboot._regression.families import COX, FAMILIES
from fastboot._regression.model import MODEL_HAS_MISSING, Model
from fastboot._regression.predictors import Predictors
from fastboot._typing import Floats
from fastboot._validation.called import CalledLearner
from fastboot._validation.estimates import (
    BOOTSTRAP_METHODS,
    METHODS,
    Estimate,
    Losses,
    estimate_errors,
)
from fastboot._validation.estimators import (
    Cox,
    ModelLike,
    NativeModel,
    WithIntercept,
    classifies,
    default_loss,
    tunes_itself,
)
from fastboot._validation.learners import Learner
from fastboot._validation.losses import LOSSES, Loss, Predictions
from fastboot._validation.native import NativeClassifier, NativeCox, NativeRegression
from fastboot._validation.reading import LossLike, Subject, read_loss
from fastboot._validation.splits import Splits, TrainingSets
from fastboot._warn import warn

# Each batch of fits keeps a tally for every row, so more rows get fewer batches.
_BATCH_CELLS = 1 << 16
_FEWEST_BATCHES, _MOST_BATCHES = 8, 64
_FITS_TO_HOLD_OUT_ALL = 50  # with fewer, a row that is never held out needs no warning


class Validation:
    """One model and one loss, on shared splits."""

    def __init__(self, model: ModelLike, given: LossLike | None, splits: Splits) -> None:
        loss = _loss_for(model, given, splits)
        self.loss, self.splits = loss, splits
        self.learner = _learner_for(model, loss.needs, splits)
        self.predicted = self.learner.predictions()
        # The losses of the fit to all the data: one for each row, or one for the set.
        self.apparent = np.asarray(loss.function(self.learner.y, self.predicted), dtype=np.float64)
        if self.apparent.shape not in ((), self.learner.y.shape):
            raise ValueError("`loss` must return one value for each row, or one for them all.")
        self.is_by_row = self.apparent.ndim > 0
        self.n_undefined = 0  # of the fits that `estimates` last made
        self.tunes_itself = tunes_itself(model, splits.data.sizes[0])

    @cached_property
    def no_information(self) -> float:
        """The loss if the predictions were unrelated to the outcomes."""
        return self.loss.no_information(self.learner.y, self.predicted)

    def estimates(self, method: str) -> dict[str, Estimate]:
        """Estimate the prediction error by this method, and by any others that share its fits."""
        self._check(method)
        if self._leaves_out_single_rows(method):
            predicted = self.learner.leave_one_out_predictions()
            if predicted is not None:
                terms = np.asarray(self.loss.function(self.learner.y, predicted), dtype=np.float64)
                return {method: Estimate(terms.mean(), monte_carlo_error=0.0, terms=terms)}

        training_sets = self.splits.training_sets(method)
        losses = self._losses(training_sets)
        self._report_omissions(losses, training_sets.n_fits, method)
        if method in BOOTSTRAP_METHODS:
            return estimate_errors(losses, BOOTSTRAP_METHODS, self.apparent, self.no_information)
        estimate = estimate_errors(losses, (method,), self.apparent, no_information=np.nan)[method]
        if not training_sets.is_random:
            estimate = estimate._replace(monte_carlo_error=0.0)
        return {method: estimate}

    def _leaves_out_single_rows(self, method: str) -> bool:
        return method == "leave-one-out" and self.splits.draw.unit_of_row is None

    def _check(self, method: str) -> None:
        """Refuse a method that does not suit the loss or the model."""
        if self._leaves_out_single_rows(method) and not self.is_by_row:
            raise ValueError(
                f"The loss {self.loss.name} needs several rows to be held out; use 'k-fold'."
            )
        if method == "k-fold" and self.loss is LOSSES["slope"]:
            raise ValueError(
                "A small fold's calibration slope is too steep; use 'optimism' or 'split-half'."
            )
        if method in BOOTSTRAP_METHODS and self.tunes_itself:
            raise ValueError(
                f"This model holds rows out to tune itself, and under {method!r} the copies of a "
                "row would land on both sides of its splits. Leave `method` out, or pass 'k-fold'."
            )

    def _losses(self, training_sets: TrainingSets) -> Losses:
        """Refit the model to every training set, and tally the losses in batches of fits.

        The batches are fixed, which keeps the sums the same on any workers. Each is one value of a
        task, and holds the fields of `Losses` end to end.
        """
        learner, n_fits = self.learner, training_sets.n_fits
        batch_length = _batch_length(training_sets, len(learner.y))
        n_tallied = len(learner.y) if self.is_by_row else 0  # rows
        batch_size = 2 * n_tallied + 2 * batch_length
        score = learner.scorer(training_sets.draw, self.loss, self.splits.failures)

        def finish(numbers: range) -> Floats:
            batches = np.zeros((len(numbers), batch_size))
            for number, batch in zip(numbers, batches, strict=True):
                by_row = batch[: 2 * n_tallied].reshape(2, -1)
                by_fit = batch[2 * n_tallied :].reshape(2, -1)
                by_fit[:] = np.nan
                first = number * batch_length
                score(range(first, min(first + batch_length, n_fits)), by_row, by_fit)
            return batches.T

        is_native = learner.engine == "native"
        task = Task(range, finish, learner.cost * batch_length, longest=1, thread_safe=is_native)
        batches = allocate((math.ceil(n_fits / batch_length),), batch_size)
        self.splits.execution.fill(batches.T, task)
        return Losses(*np.split(batches, np.cumsum([n_tallied, n_tallied, batch_length]), axis=1))

    def _report_omissions(self, losses: Losses, n_fits: int, method: str) -> None:
        """Count the undefined fits, and warn of them and of rows that were never held out."""
        # A fit that holds no row out has no held-out loss, but a loss by row does not need one.
        by_fit = losses.optimism if self.is_by_row else losses.held_out
        self.n_undefined = n_fits - int(np.count_nonzero(~np.isnan(by_fit)))
        if self.n_undefined:
            warn(
                f"{self.n_undefined:,} of {n_fits:,} fits for {method!r} are undefined (a single "
                "class, no convergence, an error, or a loss that is NaN), and are left out."
            )
        n_unscored = np.count_nonzero(losses.row_counts.sum(axis=0) == 0)
        if n_unscored and n_fits >= _FITS_TO_HOLD_OUT_ALL:
            warn(f"{n_unscored:,} row(s) were never held out by {method!r}, and are not scored.")


def choose_method(given: str | None, validations: Sequence[Validation]) -> str:
    """The method that was given, or else the default that suits all of the models."""
    if given is not None:
        return _checks.choice("method", given, METHODS)
    return "k-fold" if any(validation.tunes_itself for validation in validations) else ".632+"


def _batch_length(training_sets: TrainingSets, n_rows: int) -> int:
    """The number of fits in a batch. It holds whole repeats, so that batches are independent."""
    n_batches = min(_MOST_BATCHES, max(_FEWEST_BATCHES, _BATCH_CELLS // n_rows))
    per_repeat = training_sets.fits_per_repeat
    return per_repeat * math.ceil(training_sets.n_fits / (per_repeat * n_batches))


def _loss_for(model: ModelLike, given: LossLike | None, splits: Splits) -> Loss:
    """The loss that was given, or else the default for all of the models, as it applies to one."""
    y = splits.data.variables[1].values
    if is_missing(y).any():
        raise ValueError(MODEL_HAS_MISSING)
    if isinstance(model, Cox) and given not in (None, "concordance"):
        raise ValueError("The only `loss` of a Cox model is 'concordance'.")
    subject = Subject(y, classifies(model), partial(_learner_for, model, "values", splits))
    loss = read_loss(default_loss(splits.models) if given is None else given, subject)
    if loss.needs == "risks" and not isinstance(model, Cox):
        raise ValueError("The loss 'concordance' is for `fb.Cox()`. For two classes, use 'auc'.")
    is_builtin_distance = loss.no_information_formula is not None and loss.needs == "values"
    if is_builtin_distance and not is_real(y):
        raise ValueError(f"The {loss.name} loss needs `y` to hold numbers.")
    return loss


def _learner_for(model: ModelLike, needs: Predictions, splits: Splits) -> Learner:
    """Bind the model to the data. An estimator may have its own way with missing predictors."""
    data = splits.data
    table = data.variables[0]
    if not isinstance(model, NativeModel):
        return CalledLearner(data, needs, model, splits.key, splits.failures)
    if not isinstance(model, WithIntercept):
        predictors = Predictors.of(table, intercept=True, columns=model.columns)
        if not predictors.terms:
            raise ValueError("The model has no predictor beside the baseline hazard.")
        return NativeCox(
            data, Model(predictors, COX, ("event",), splits.scheme, splits.response_name)
        )
    predictors = Predictors.of(table, model.intercept, model.columns)
    family = FAMILIES[model.family]
    if classifies(model):
        named = Model(predictors, family, response_name=splits.response_name)
        return NativeClassifier(data, needs, named)
    return NativeRegression(data, needs, Model(predictors, family))
