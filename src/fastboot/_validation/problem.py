"""What `prediction_error` and `compare_models` share: refitting on common resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.arrays import is_missing, is_real
from fastboot._data.labels import label_codes
from fastboot._data.samples import Data
from fastboot._driver.problem import complete_rows
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate
from fastboot._regression.formula import Encoded, Formula
from fastboot._regression.model import HAS_GAPS
from fastboot._regression.predictors import (
    Predictors,
    of_columns,
    read_model_or_formula,
    with_columns,
)
from fastboot._schemes import folds
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Scheme, as_scheme
from fastboot._typing import Key
from fastboot._validation.estimates import FROM_BOOTSTRAP, METHODS, Estimate, Losses, estimates
from fastboot._validation.estimators import (
    LeastSquares,
    NativeModel,
    chosen_loss,
    columns_used,
    tunes_itself,
)
from fastboot._validation.learners import (
    CalledLearner,
    Learner,
    LinearLearner,
    LogisticLearner,
    batches_of_losses,
)
from fastboot._validation.losses import LOSSES, Loss
from fastboot._warn import warn

_BATCH_CELLS = 1 << 16


@dataclass(frozen=True)
class Splits:
    """The resamples and folds of some data, which every model shares."""

    data: Data
    scheme: Scheme
    folds: Any
    count: int
    key: Key
    execution: Execution
    models: Sequence[Any]  # with any formula made into its columns
    response: str

    def loss(self, given: Any) -> Loss:
        return chosen_loss(given, self.models, self.data.variables[1].values)

    @classmethod
    def read(
        cls,
        models: Sequence[Any],
        X: Any,
        y: Any,
        scheme: Any,
        folds: Any,
        count: Any,
        nan_policy: Any,
        key: Key,
        execution: Execution,
    ) -> "Splits":
        """Gaps matter only in the columns that some model uses."""
        scheme = as_scheme(scheme)
        labels = [*scheme.columns, *[folds] * isinstance(folds, str)]
        if any(isinstance(model, str) for model in models):
            data, response, models = _of_formulas(models, X, y, labels)
        elif y is None:
            raise TypeError("`y` is needed, unless the models are formulas.")
        else:
            keep_text = not any(isinstance(model, NativeModel) for model in models)
            data, response, _, encoded = read_model_or_formula(X, y, labels, keep_text)
            if encoded:
                X, models = encoded.predictors, [_under(encoded, model) for model in models]
        used = [columns_used(model, X) for model in models]
        checked = (
            data
            if None in used
            else with_columns(data, [*dict.fromkeys(c for each in used for c in each or ())])
        )
        rows = complete_rows(checked, nan_policy).samples[0].rows
        count = _checks.integer("n_resamples", count, least=1)
        return cls(
            data if rows is None else data.subset([rows]),
            scheme,
            folds,
            count,
            key,
            execution,
            models,
            response,
        )

    @cached_property
    def draw(self) -> Draw:
        if not self.scheme.has_independent_units(self.data):
            raise ValueError(
                f"{self.scheme!r} cannot hold rows out; use `Cluster`, `Stratified` or None."
            )
        return self.scheme.design(self.data, self.key, extreme=False).draws[0]

    def of(self, method: str) -> tuple[Draw, int, int]:
        """A draw, its number of fits, and how many make one random repeat (or else 0)."""
        draw = self.draw
        if method in FROM_BOOTSTRAP:
            return draw, self.count, 1
        if method == "split-half":
            return folds.halves(draw, self.key), self.count, 1
        if method == "leave-one-out":
            return folds.leaving_out(draw, [np.arange(draw.n_units)]), draw.n_units, 0
        if isinstance(self.folds, str) or np.ndim(self.folds):
            given = folds.given_partition(draw, label_codes("folds", self.folds, self.data)[0])
            if given.max() == 0:
                raise ValueError("`folds` needs at least two different labels.")
            return folds.leaving_out(draw, [given]), int(given.max()) + 1, 0
        k = min(_checks.integer("folds", self.folds, least=2), draw.n_units)
        partitions = folds.random_partitions(
            draw, self.key, k, 1 if k == draw.n_units else max(1, self.count // k)
        )
        return folds.leaving_out(draw, partitions), k * len(partitions), k * (k < draw.n_units)


def _under(encoded: Encoded, model: Any) -> Any:
    """A native model's `columns` may name terms of the formula."""
    if not isinstance(model, NativeModel):
        return model
    named = model.columns and [c for e in model.columns for c in encoded.terms.get(e, [e])]
    return replace(model, columns=named, intercept=model.intercept and encoded.intercept)


def _of_formulas(
    texts: Sequence[Any], source: Any, y: Any, labels: Sequence[Any]
) -> tuple[Data, str, list[LeastSquares]]:
    """One table with the columns of them all, and a least-squares model for each."""
    if y is not None or not all(isinstance(each, str) for each in texts):
        raise TypeError(
            "If one model is a formula, all must be; pass their data as `X`, and no `y`."
        )
    every = [Formula.of(text, source, labels).encoded() for text in texts]
    if len({each.response.name for each in every}) > 1:
        raise ValueError("The formulas have different responses, whose errors cannot be compared.")
    columns = {name: each.predictors[name] for each in every for name in each.predictors}
    data = of_columns(every[0].predictors.assign(**columns), every[0].response, source)
    models = [LeastSquares(columns=list(e.predictors), intercept=e.intercept) for e in every]
    return data, str(every[0].response.name), models


class Validation:
    """One model on shared splits."""

    def __init__(self, model: Any, loss: Loss, splits: Splits) -> None:
        self.loss, self.splits = loss, splits
        self.learner = _learner(model, loss, splits)
        self.predicted = self.learner.predicted()
        self.apparent = np.asarray(loss.of(self.learner.y, self.predicted), dtype=np.float64)
        if self.apparent.shape not in ((), self.learner.y.shape):
            raise ValueError("`loss` must return one value for each row, or one for them all.")
        self.by_row = self.apparent.ndim > 0
        self.n_undefined = 0
        self.tunes_itself = tunes_itself(model, splits.data.sizes[0])

    @cached_property
    def no_information(self) -> float:
        return self.loss.no_information(self.learner.y, self.predicted)

    def estimates(self, method: str) -> dict[str, Estimate]:
        """Of this method, and of the others that its fits give."""
        splits, learner, n = self.splits, self.learner, len(self.learner.y)
        if method == "leave-one-out" and splits.draw.unit_of_row is None:
            if not self.by_row:
                raise ValueError(
                    f"The loss {self.loss.name} needs several rows to be held out; use 'k-fold'."
                )
            if (predicted := learner.without_each_row()) is not None:
                terms = np.asarray(self.loss.of(learner.y, predicted), dtype=np.float64)
                return {method: Estimate(terms.mean(), 0.0, terms)}

        if method == "k-fold" and self.loss is LOSSES["slope"]:
            raise ValueError(
                "A small fold's calibration slope is too steep; use 'optimism' or 'split-half'."
            )
        if method in FROM_BOOTSTRAP and self.tunes_itself:
            raise ValueError(
                f"This model holds rows out to tune itself, and under {method!r} the copies of a "
                "row would land on both sides of its splits. Leave `method` out, or pass 'k-fold'."
            )
        draw, count, repeat = splits.of(method)
        step = max(repeat, 1)
        length = step * -(-count // (step * min(64, max(8, _BATCH_CELLS // n))))
        width = n * self.by_row
        scorer = learner.scorer(draw, self.loss.of, self.loss is LOSSES["squared"])
        task = batches_of_losses(learner, scorer, width, count, length)
        batches = allocate((-(-count // length),), 2 * width + 2 * length)
        splits.execution.fill(batches.T, task)
        losses = Losses(*np.split(batches, np.cumsum([width, width, length]), axis=1))
        n_defined = np.count_nonzero(~np.isnan(losses.optimism if self.by_row else losses.held_out))
        if n_defined < count:
            warn(
                f"{count - n_defined:,} of {count:,} fits for {method!r} are undefined (a single "
                "class, or a loss that is NaN), and are left out."
            )
        self.n_undefined = count - int(n_defined)
        if n_unscored := np.count_nonzero(losses.row_counts.sum(axis=0) == 0) * (count >= 50):
            warn(f"{n_unscored:,} row(s) were never held out by {method!r}, and are not scored.")
        if method in FROM_BOOTSTRAP:
            return estimates(losses, FROM_BOOTSTRAP, self.apparent, self.no_information)
        found = estimates(losses, (method,), self.apparent, np.nan)[method]
        return {method: found if repeat else found._replace(monte_carlo_error=0.0)}


def chosen_method(method: Any, validations: Sequence[Validation]) -> str:
    if method is not None:
        return _checks.choice("method", method, METHODS)
    return "k-fold" if any(each.tunes_itself for each in validations) else ".632+"


def _learner(model: Any, loss: Loss, splits: Splits) -> Learner:
    """An estimator may have its own way with missing predictors."""
    data = splits.data
    table, y = data.variables[0], data.variables[1].values
    if loss.formula and loss.needs == "values" and not is_real(y):
        raise ValueError(f"The {loss.name} loss needs `y` to hold numbers.")
    if not is_missing(y).any():
        if not isinstance(model, NativeModel):
            return CalledLearner(data, loss.needs, model, splits.key)
        predictors = Predictors.of(table, model.intercept, model.columns)
        if model.family == "binomial":
            return LogisticLearner(data, loss.needs, predictors, splits.response)
        learner = LinearLearner(data, loss.needs, predictors)
        if not np.isnan(learner.fit.inner).any():
            return learner
    raise ValueError(HAS_GAPS)
