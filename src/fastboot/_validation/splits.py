"""The data, resamples and folds that all the models of a validation share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._data.labels import column_names, label_codes
from fastboot._data.samples import Data
from fastboot._driver.problem import complete_rows
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._regression.formulas.formula import Encoded, Formula
from fastboot._regression.formulas.frames import PandasObject
from fastboot._regression.reading import (
    ResponseLike,
    read_encoded,
    read_model_data,
    with_events,
    with_only_predictors,
)
from fastboot._regression.tables import PredictorsLike
from fastboot._schemes import folds
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Scheme, as_scheme
from fastboot._typing import Key, RowLabels
from fastboot._validation.estimates import BOOTSTRAP_METHODS
from fastboot._validation.estimators import (
    Cox,
    LeastSquares,
    ModelLike,
    NativeModel,
    WithIntercept,
    check_models,
    columns_used,
)


class TrainingSets(NamedTuple):
    """The sets of rows that one method fits a model to. A row whose count is 0 is held out."""

    draw: Draw
    n_fits: int
    fits_per_repeat: int = 1  # the consecutive fits that come from one random split: k, for k folds
    is_random: bool = True  # if not, the estimate has no Monte Carlo error


@dataclass(frozen=True)
class Splits:
    """Some data and the models to validate on it, with the resamples and folds that they share."""

    data: Data
    response_name: str  # in error messages
    models: Sequence[ModelLike]  # a formula has become a `LeastSquares` of its columns
    scheme: Scheme
    folds: Any  # not yet checked: how many, the fold of each row, or the name of such a column
    n_resamples: int
    key: Key
    execution: Execution
    failures: Failures

    @classmethod
    def read(
        cls,
        models: Sequence[ModelLike],
        X: PredictorsLike,
        y: ResponseLike | None,
        *,
        event: RowLabels | None,
        scheme: Scheme | None,
        folds: int | RowLabels,
        n_resamples: float,
        nan_policy: str,
        key: Key,
        execution: Execution,
        failures: Failures,
    ) -> "Splits":
        """Check the user's arguments, and read the data."""
        scheme = as_scheme(scheme)
        label_columns = [*scheme.columns, folds] if isinstance(folds, str) else scheme.columns
        label_columns = [*label_columns, *column_names(event)]
        if any(isinstance(model, Cox) != (event is not None) for model in models):
            raise ValueError("`fb.Cox()` and `event` go together: it says which times are events.")
        if any(isinstance(model, str) for model in models):
            data, response_name, models = _read_formulas(models, X, y, label_columns)
        elif y is None:
            raise TypeError("`y` is needed, unless the models are formulas.")
        else:
            keep_text = not any(isinstance(model, NativeModel) for model in models)
            data, response_name, _, encoded, _ = read_model_data(X, y, label_columns, keep_text)
            if encoded:
                X = encoded.predictors
                models = [_adapt_to_formula(model, encoded) for model in models]
        check_models(models)
        if event is not None:
            data = with_events(data, event)
        return cls(
            data=_apply_nan_policy(data, nan_policy, [columns_used(model, X) for model in models]),
            response_name=response_name,
            models=models,
            scheme=scheme,
            folds=folds,
            n_resamples=_checks.integer("n_resamples", n_resamples, least=1),
            key=key,
            execution=execution.reporting_to(failures),
            failures=failures,
        )

    @cached_property
    def draw(self) -> Draw:
        """The bootstrap's draw. Halves and folds keep its units and strata."""
        if not self.scheme.has_independent_units(self.data):
            raise ValueError(
                f"{self.scheme!r} cannot hold rows out; use `Cluster`, `Stratified` or None."
            )
        return self.scheme.design(self.data, self.key, extreme=False).draws[0]

    def training_sets(self, method: str) -> TrainingSets:
        draw = self.draw
        if method in BOOTSTRAP_METHODS:
            return TrainingSets(draw, self.n_resamples)
        if method == "split-half":
            return TrainingSets(folds.halves(draw, self.key), self.n_resamples)
        if method == "leave-one-out":
            without_each = folds.leaving_out(draw, [np.arange(draw.n_units)])
            return TrainingSets(without_each, draw.n_units, is_random=False)
        if hasattr(self.folds, "get_n_splits"):
            raise TypeError("`folds` takes their number, or each row's fold, and not a splitter.")
        are_labels = isinstance(self.folds, str) or np.ndim(self.folds) > 0
        return self._given_folds() if are_labels else self._random_folds()

    def _given_folds(self) -> TrainingSets:
        fold_of_row = label_codes("folds", self.folds, self.data)[0]
        fold_of_unit = folds.given_partition(self.draw, fold_of_row)
        n_folds = int(fold_of_unit.max()) + 1
        if n_folds == 1:
            raise ValueError("`folds` needs at least two different labels.")
        return TrainingSets(folds.leaving_out(self.draw, [fold_of_unit]), n_folds, is_random=False)

    def _random_folds(self) -> TrainingSets:
        """K-fold, repeated to about `n_resamples` fits, unless each fold is a single unit."""
        draw = self.draw
        k = min(_checks.integer("folds", self.folds, least=2), draw.n_units)
        if k == draw.n_units:
            partitions = folds.random_partitions(draw, self.key, k, 1)
            return TrainingSets(folds.leaving_out(draw, partitions), k, is_random=False)
        n_repeats = max(1, self.n_resamples // k)
        partitions = folds.random_partitions(draw, self.key, k, n_repeats)
        return TrainingSets(folds.leaving_out(draw, partitions), k * n_repeats, fits_per_repeat=k)


def _apply_nan_policy(
    data: Data, nan_policy: str, columns_of_models: Sequence[Sequence[Hashable] | None]
) -> Data:
    """Missing values matter only in the response and the columns that some model uses.

    A model's columns are None if it may use them all.
    """
    checked = data
    if None not in columns_of_models:
        used = [column for columns in columns_of_models for column in columns or ()]
        checked = with_only_predictors(data, list(dict.fromkeys(used)))
    rows = complete_rows(checked, nan_policy).samples[0].rows
    return data if rows is None else data.subset([rows])


def _adapt_to_formula(model: ModelLike, encoded: Encoded) -> ModelLike:
    """When `X` is a formula, a native model's `columns` may name its terms.

    The model then has an intercept only if the formula has one too.
    """
    if not isinstance(model, NativeModel):
        return model
    columns: list[Hashable] | None = None
    if model.columns is not None:
        columns = []
        for name in model.columns:
            columns += encoded.terms.get(name, [name]) if isinstance(name, str) else [name]
    if not isinstance(model, WithIntercept):
        return replace(model, columns=columns)
    return replace(model, columns=columns, intercept=model.intercept and encoded.intercept)


def _read_formulas(
    models: Sequence[ModelLike], source: object, y: object, label_columns: Sequence[Hashable]
) -> tuple[Data, str, list[LeastSquares]]:
    """Data with the columns of all the formulas, the response's name, and a model for each."""
    texts = [model for model in models if isinstance(model, str)]
    if y is not None or len(texts) < len(models):
        raise TypeError(
            "If one model is a formula, all must be; pass their data as `X`, and no `y`."
        )
    encodings = [Formula.of(text, source, label_columns).encode() for text in texts]
    if len({encoded.response.name for encoded in encodings}) > 1:
        raise ValueError("The formulas have different responses, whose errors cannot be compared.")
    columns: dict[str, PandasObject] = {}
    least_squares = []
    for encoded in encodings:
        columns |= {name: encoded.predictors[name] for name in encoded.predictors}
        names = list(encoded.predictors)
        least_squares.append(LeastSquares(columns=names, intercept=encoded.intercept))
    first = encodings[0]
    data = read_encoded(first.predictors.assign(**columns), first.response, source)
    return data, str(first.response.name), least_squares
